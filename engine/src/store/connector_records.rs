//! What connectors remember for a while, and the evidence that they keep with messages.
//!
//! Both tables are cleared by those who write to them, so that a database without such connectors pays nothing.

use std::time::Duration;

use super::Store;
use super::sql::{Row, values};
use super::tx::{Tx, index_key};
use crate::clock::millis;
use crate::{ConnectorRecord, Evidence, Result};

/// Each write looks at this many rows for each that it adds, so clearing keeps up.
const CLEARED_PER_ROW: usize = 20;
const SELECT: &str =
    "SELECT record_key, content, expires_at FROM connector_record WHERE scope = ?1 AND expires_at > ?2";

fn read_record(row: &mut Row) -> Result<ConnectorRecord> {
    Ok(ConnectorRecord { key: row.take()?, content: row.take()?, expires_at: row.take()? })
}

pub(super) fn evidence(tx: &mut Tx, message: i64) -> Result<Vec<Evidence>> {
    let select = "SELECT name, recorded_at, content FROM evidence WHERE message_id = ?1 ORDER BY recorded_at, name";
    tx.rows(select, &values![message], |row| Ok(Evidence { name: row.take()?, at: row.take()?, content: row.take()? }))
}

impl Store {
    pub fn connector_records(&self, scope: &str, key: Option<&str>) -> Result<Vec<ConnectorRecord>> {
        self.read(|tx| match (tx.now()?, key) {
            (now, Some(key)) => {
                tx.rows(&format!("{SELECT} AND record_key = ?3"), &values![scope, now, key], read_record)
            }
            (now, None) => tx.rows(SELECT, &values![scope, now], read_record),
        })
    }

    /// With `expected`, it saves nothing and gives false unless the first record is absent or has that content.
    pub fn save_connector_records(
        &self,
        scope: &str,
        records: &[(String, Vec<u8>)],
        keep: Duration,
        expected: Option<&[u8]>,
    ) -> Result<bool> {
        self.write(|tx| {
            let now = tx.now()?;
            if let Some((expected, (key, content))) = expected.zip(records.first()) {
                let claim = "INSERT INTO connector_record (scope, record_key, expires_at, content) VALUES (?1, ?2, ?3, ?4)
                     ON CONFLICT (scope, record_key) DO UPDATE SET content = excluded.content
                     WHERE connector_record.expires_at <= ?3 OR connector_record.content = ?5";
                if tx.execute(claim, &values![scope, key, now, &content[..], expected])? == 0 {
                    return Ok(false);
                }
            }
            for (key, content) in records {
                tx.change(
                    "INSERT INTO connector_record (scope, record_key, expires_at, content) VALUES (?1, ?2, ?3, ?4)
                     ON CONFLICT (scope, record_key) DO UPDATE SET expires_at = excluded.expires_at, content = excluded.content",
                    &values![scope, key, now + millis(keep), &content[..]],
                )?;
            }
            tx.change(
                "DELETE FROM connector_record WHERE expires_at <= (SELECT max(expires_at) FROM
                 (SELECT expires_at FROM connector_record WHERE expires_at <= ?1 ORDER BY expires_at LIMIT ?2) oldest)",
                &values![now, records.len() * CLEARED_PER_ROW],
            )?;
            Ok(true)
        })
    }

    pub fn save_evidence(&self, message: i64, name: &str, content: &[u8]) -> Result<()> {
        self.write(|tx| {
            let now = tx.now()?;
            tx.change(
                "INSERT INTO evidence (message_id, name, recorded_at, content) VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT (message_id, name) DO UPDATE SET recorded_at = excluded.recorded_at, content = excluded.content",
                &values![message, &*index_key(name), now, content],
            )?;
            // From a random place on, since the oldest messages may be kept for ever.
            let oldest = tx.row("SELECT min(message_id) FROM evidence", &[], |row| row.take())?.unwrap_or(message);
            for start in [oldest, fastrand::i64(oldest..=message)] {
                tx.change(
                    "DELETE FROM evidence WHERE message_id IN
                     (SELECT message_id FROM evidence WHERE message_id >= ?1 ORDER BY message_id LIMIT ?2)
                     AND (SELECT 1 FROM message m WHERE m.id = evidence.message_id) IS NULL",
                    &values![start, CLEARED_PER_ROW],
                )?;
            }
            Ok(())
        })
    }
}
