//! Deletes what has outlived its retention.

use super::sql::{Row, values};
use super::tx::{Lock, Tx};
use super::{Store, references};
use crate::Result;

/// A message to delete, with flags for the other tables in which it has rows.
pub(super) struct MessageRows {
    pub id: i64,
    pub submission: i64,
    pub has_body: bool,
    pub has_siblings: bool,
    pub has_references: bool,
    pub has_trail: bool,
}

impl MessageRows {
    pub const COLUMNS: &str = "id, submission_id, has_body, has_siblings, has_references, entries";

    pub fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            id: row.take()?,
            submission: row.take()?,
            has_body: row.take()?,
            has_siblings: row.take()?,
            has_references: row.take()?,
            has_trail: row.take()?,
        })
    }
}

/// A submission is deleted together with the last of its messages.
pub(super) fn delete(tx: &mut Tx, messages: &[MessageRows]) -> Result<()> {
    let list = |pick: fn(&MessageRows) -> Option<i64>| messages.iter().filter_map(pick).collect::<Vec<_>>();
    tx.change_for("DELETE FROM message WHERE id IN ?1", &list(|each| Some(each.id)), &[])?;
    tx.change_for("DELETE FROM body WHERE message_id IN ?1", &list(|each| each.has_body.then_some(each.id)), &[])?;
    references::delete(tx, &list(|each| each.has_references.then_some(each.id)))?;
    let with_trail = list(|each| each.has_trail.then_some(each.id));
    tx.change_for("DELETE FROM audit_entry WHERE message_id IN ?1", &with_trail, &[])?;
    tx.change_for("DELETE FROM delivered WHERE message_id IN ?1", &with_trail, &[])?;
    tx.change_for(
        "DELETE FROM submission WHERE id IN ?1",
        &list(|each| (!each.has_siblings).then_some(each.submission)),
        &[],
    )?;
    let mut shared = list(|each| each.has_siblings.then_some(each.submission));
    shared.dedup();
    // Two writers that each delete one of the last two messages would each see the other's still there.
    tx.lock(shared.iter().map(|id| Lock::submission(*id)))?;
    tx.change_for(
        "DELETE FROM submission WHERE id IN ?1 AND (SELECT 1 FROM message m WHERE m.id = submission.id) IS NULL
         AND (SELECT 1 FROM message m WHERE m.submission_id = submission.id AND m.submission_id <> m.id LIMIT 1) IS NULL",
        &shared, &[],
    )?;
    Ok(())
}

impl Store {
    /// Deletes up to `limit` of each kind of thing, and says whether there may be more.
    pub fn purge_expired(&self, limit: usize) -> Result<bool> {
        self.write(|tx| {
            let now = tx.now()?;
            let queues = tx.rows(
                "SELECT id, ?1 - retention_ms FROM queue q WHERE
                 (SELECT min(due_at) FROM message WHERE queue_id = q.id AND state = 'done' AND blocked = 0) <= ?1 - retention_ms OR
                 (SELECT min(received_at) FROM submission WHERE queue_id = q.id AND outcome <> 'queued') <= ?1 - retention_ms",
                &values![now],
                |row| Ok((row.take::<i64>()?, row.take::<i64>()?)),
            )?;
            let mut left = limit;
            for (queue, cutoff) in queues {
                left -= purge_queue(tx, queue, cutoff, left)?;
            }
            let receipts = purge_keys(tx, "receipt", limit)?.max(purge_keys(tx, "mark", limit)?);
            let select = "SELECT id FROM expectation WHERE expires_at <= ?1 ORDER BY expires_at LIMIT ?2 FOR UPDATE SKIP LOCKED";
            let expectations = tx.rows(select, &values![now, limit], |row| row.take())?;
            tx.change_for("DELETE FROM expectation WHERE id IN ?1", &expectations, &[])?;
            let grants = tx.execute(
                "DELETE FROM counter_grant WHERE expires_at <= (SELECT max(expires_at) FROM
                 (SELECT expires_at FROM counter_grant WHERE expires_at <= ?1 ORDER BY expires_at LIMIT ?2) oldest)",
                &values![now, limit],
            )?;
            Ok(left == 0 || receipts.max(grants as usize).max(expectations.len()) >= limit)
        })
    }
}

/// Deletes expired receipts or marks. It passes over those that a submission is renewing, as waiting for them could deadlock.
fn purge_keys(tx: &mut Tx, table: &str, limit: usize) -> Result<usize> {
    let parameters = values![tx.now()?, limit];
    let select = format!(
        "SELECT {table}_key FROM {table} WHERE expires_at <= ?1 ORDER BY expires_at LIMIT ?2 FOR UPDATE SKIP LOCKED"
    );
    let expired = tx.rows(&select, &parameters, |row| row.take::<String>())?;
    if !expired.is_empty() {
        let keys: Vec<&str> = expired.iter().map(String::as_str).collect();
        tx.change(&format!("DELETE FROM {table} WHERE {table}_key IN ?1"), &values![&keys])?;
    }
    Ok(expired.len())
}

/// Gives how many messages and journalled submissions it deleted.
fn purge_queue(tx: &mut Tx, queue: i64, cutoff: i64, limit: usize) -> Result<usize> {
    let select = format!(
        "SELECT {} FROM message WHERE queue_id = ?1 AND state = 'done' AND blocked = 0 AND due_at <= ?2
         ORDER BY due_at LIMIT ?3 FOR UPDATE SKIP LOCKED",
        MessageRows::COLUMNS
    );
    let messages = tx.rows(&select, &values![queue, cutoff, limit], MessageRows::read)?;
    delete(tx, &messages)?;
    let journalled = tx.rows(
        "SELECT id FROM submission WHERE queue_id = ?1 AND outcome <> 'queued' AND received_at <= ?2 LIMIT ?3 FOR UPDATE SKIP LOCKED",
        &values![queue, cutoff, limit - messages.len()],
        |row| row.take(),
    )?;
    tx.change_for("DELETE FROM submission WHERE id IN ?1", &journalled, &[])?;
    references::delete(tx, &journalled)?;
    Ok(messages.len() + journalled.len())
}
