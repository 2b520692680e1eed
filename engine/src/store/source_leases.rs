//! Leases on sources that run on one node at a time, each with its cursor. A lease lasts while its node is alive.

use super::sql::values;
use super::tx::{Lock, Tx, index_key};
use super::{Store, nodes};
use crate::{Error, Result, SourceLease};

/// How long the cursor of a source that no node runs is kept: a year.
const KEPT_MILLIS: i64 = 366 * 24 * 3600 * 1000;

/// The node and fence of a lease that has not been released.
fn holder(tx: &mut Tx, lease: &SourceLease, lock: &str) -> Result<Option<(i64, i64)>> {
    let select = format!("SELECT node_id, fence FROM source_lease WHERE name = ?1 AND node_id IS NOT NULL{lock}");
    tx.row(&select, &values![&*index_key(&lease.name)], |row| Ok((row.take()?, row.take()?)))
}

fn is_available(tx: &mut Tx, lease: &SourceLease, lock: &str) -> Result<bool> {
    match holder(tx, lease, lock)? {
        Some((node, fence)) if fence != lease.fence => Ok(!nodes::is_alive(tx, node)?),
        _ => Ok(true),
    }
}

/// Refuses a lease that has been lost, and otherwise keeps it from being taken over until the commit.
pub(super) fn check(tx: &mut Tx, lease: &SourceLease) -> Result<()> {
    match holder(tx, lease, " FOR UPDATE")? {
        Some((_, fence)) if fence == lease.fence => Ok(()),
        _ => Err(Error::System { reason: "another node has taken the source over".to_owned(), retryable: true }),
    }
}

impl Store {
    /// Gives the source's cursor, if it has one, or `None` while another holds the lease.
    pub fn acquire_source(&self, node: i64, lease: &SourceLease) -> Result<Option<Option<String>>> {
        if !self.quick_read(|tx| is_available(tx, lease, ""))? {
            return Ok(None);
        }
        self.write(|tx| {
            // There may be no row to lock yet.
            tx.lock([Lock::named("source leases")])?;
            if !is_available(tx, lease, " FOR UPDATE")? {
                return Ok(None);
            }
            let now = tx.now()?;
            let cursor = tx.row(
                "INSERT INTO source_lease (name, node_id, fence, seen_at) VALUES (?1, ?2, ?3, ?4) ON CONFLICT (name)
                 DO UPDATE SET node_id = excluded.node_id, fence = excluded.fence, seen_at = excluded.seen_at RETURNING cursor",
                &values![&*index_key(&lease.name), node, lease.fence, now],
                |row| row.take(),
            )?;
            tx.change("DELETE FROM source_lease WHERE seen_at < ?1", &values![now - KEPT_MILLIS])?;
            Ok(cursor)
        })
    }

    pub fn holds_source(&self, lease: &SourceLease) -> Result<bool> {
        self.quick_read(|tx| Ok(holder(tx, lease, "")?.is_some_and(|(_, fence)| fence == lease.fence)))
    }

    pub fn save_cursor(&self, lease: &SourceLease, cursor: &str) -> Result<()> {
        self.write(|tx| {
            check(tx, lease)?;
            tx.change("UPDATE source_lease SET cursor = ?2 WHERE name = ?1", &values![&*index_key(&lease.name), cursor])
        })
    }

    pub fn release_source(&self, lease: &SourceLease) -> Result<()> {
        let update = "UPDATE source_lease SET node_id = NULL WHERE name = ?1 AND fence = ?2";
        self.write(|tx| tx.change(update, &values![&*index_key(&lease.name), lease.fence]))
    }
}
