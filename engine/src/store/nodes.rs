//! The long-running processes that use the database, and the connectors that they run.

use std::collections::BTreeMap;

use super::Store;
use super::sql::{Row, values};
use super::tx::Tx;
use crate::{ConnectorInfo, NodeInfo, Result, process};

const ALIVE_MILLIS: i64 = 20_000;
/// How long a node that died stays in the list.
const LISTED_MILLIS: i64 = 3_600_000;

/// What a node says of itself.
#[derive(Debug)]
pub(crate) struct Heartbeat {
    pub id: i64,
    pub role: String,
    pub host: String,
    pub process: Option<String>,
    pub libraries: BTreeMap<String, String>,
    pub connectors: Vec<ConnectorInfo>,
}

impl Store {
    pub fn save_heartbeat(
        &self,
        Heartbeat { id, role, host, process, libraries, connectors }: &Heartbeat,
    ) -> Result<()> {
        let libraries = serde_json::to_string(libraries).expect("names are plain data");
        let connectors = serde_json::to_string(connectors).expect("states are plain data");
        let pid = std::process::id();
        let version = env!("CARGO_PKG_VERSION");
        self.write(|tx| {
            let now = tx.now()?;
            tx.change(
                "INSERT INTO node (id, role, host, pid, version, started_at, seen_at, libraries, process, connectors)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, ?7, ?8, ?9) ON CONFLICT (id)
                 DO UPDATE SET seen_at = excluded.seen_at, libraries = excluded.libraries, connectors = excluded.connectors",
                &values![*id, role, host, pid, version, now, &libraries, process.as_ref(), &connectors],
            )?;
            // Only now and then, since an enqueue under the lease has its row locked.
            let update = "UPDATE source_lease SET seen_at = ?2 WHERE node_id = ?1 AND seen_at < ?3";
            tx.change(update, &values![*id, now, now - LISTED_MILLIS])?;
            tx.change("DELETE FROM node WHERE seen_at < ?1", &values![now - LISTED_MILLIS])
        })
    }

    pub fn remove_node(&self, id: i64) -> Result<()> {
        self.write(|tx| tx.change("DELETE FROM node WHERE id = ?1", &values![id]))
    }

    pub fn nodes(&self) -> Result<Vec<NodeInfo>> {
        self.quick_read(listed)
    }

    pub fn connectors(&self) -> Result<Vec<ConnectorInfo>> {
        self.quick_read(connectors)
    }

    pub fn pause_connector(&self, value_chain: i64, name: &str, paused: bool) -> Result<()> {
        let statement = match paused {
            true => "INSERT INTO paused_connector (value_chain_id, name) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
            false => "DELETE FROM paused_connector WHERE value_chain_id = ?1 AND name = ?2",
        };
        self.write(|tx| tx.change(statement, &values![value_chain, name]))
    }

    pub fn paused_connectors(&self) -> Result<Vec<(i64, String)>> {
        let select = "SELECT value_chain_id, name FROM paused_connector ORDER BY 1, 2";
        self.quick_read(|tx| tx.rows(select, &[], |row| Ok((row.take()?, row.take()?))))
    }
}

/// Takes `seen_at` and `process` from a row.
fn take_is_alive(row: &mut Row, now: i64) -> Result<bool> {
    let (seen_at, process): (i64, Option<&str>) = (row.take()?, row.take()?);
    Ok(seen_at >= now - ALIVE_MILLIS && !process.is_some_and(process::has_ended))
}

pub(super) fn is_alive(tx: &mut Tx, node: i64) -> Result<bool> {
    let select = "SELECT seen_at, process FROM node WHERE id = ?1";
    let now = tx.now()?;
    Ok(tx.row(select, &values![node], |row| take_is_alive(row, now))?.unwrap_or(false))
}

/// Those of the living nodes.
pub(super) fn connectors(tx: &mut Tx) -> Result<Vec<ConnectorInfo>> {
    let select = "SELECT seen_at, process, connectors FROM node ORDER BY started_at, id";
    let now = tx.now()?;
    let own = |row: &mut Row| if take_is_alive(row, now)? { row.take_json() } else { Ok(Vec::new()) };
    Ok(tx.rows(select, &[], own)?.concat())
}

pub(super) fn listed(tx: &mut Tx) -> Result<Vec<NodeInfo>> {
    let now = tx.now()?;
    tx.rows(
        "SELECT role, host, pid, version, started_at, seen_at, seen_at, process, libraries FROM node WHERE seen_at >= ?1
         ORDER BY started_at, role",
        &values![now - LISTED_MILLIS],
        |row| {
            Ok(NodeInfo {
                role: row.take()?,
                host: row.take()?,
                pid: row.take()?,
                version: row.take()?,
                started_at: row.take()?,
                seen_at: row.take()?,
                alive: take_is_alive(row, now)?,
                libraries: row.take_json()?,
            })
        },
    )
}
