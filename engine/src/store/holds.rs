//! Why messages are held. Those with one cause share a row, so a claim checks each cause only once.

use super::Store;
use super::queues::Queue;
use super::sql::values;
use super::tx::{Lock, Tx, hash};
use crate::Result;

pub(crate) struct Hold {
    pub id: i64,
    pub cause: String,
    /// Whether the wait that came with it has passed.
    pub is_due: bool,
}

/// A hold whose messages an engine can run.
pub(crate) struct SatisfiedHold {
    pub hold: i64,
    /// They were held again after it last freed them, as happens while another node lacks a class. It then frees only as
    /// many as it claims, or the two nodes would pass the whole backlog to and fro at each claim.
    pub is_contested: bool,
}

impl Store {
    pub fn holds(&self, queue: &Queue) -> Result<Vec<Hold>> {
        self.quick_read(|tx| {
            let parameters = values![queue.id, tx.now()?];
            tx.rows("SELECT id, cause, until_at <= ?2 FROM hold WHERE queue_id = ?1", &parameters, |row| {
                Ok(Hold { id: row.take()?, cause: row.take()?, is_due: row.take()? })
            })
        })
    }
}

/// Gives the id of the hold.
pub(super) fn record(tx: &mut Tx, queue: i64, cause: &str, until: i64) -> Result<i64> {
    let id = hash(cause);
    tx.lock([Lock::holds(queue)])?;
    tx.change(
        "INSERT INTO hold (queue_id, id, cause, until_at) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (queue_id, id) DO UPDATE SET until_at = excluded.until_at",
        &values![queue, id, cause, until],
    )?;
    Ok(id)
}

pub(super) fn release(tx: &mut Tx, queue: &Queue, holds: &[SatisfiedHold], max: usize) -> Result<()> {
    if holds.is_empty() {
        return Ok(());
    }
    tx.lock([Lock::holds(queue.id)])?;
    let mut oldest = Vec::<i64>::new();
    for SatisfiedHold { hold, is_contested } in holds {
        if *is_contested {
            let some = tx.rows(
                "SELECT id FROM message WHERE queue_id = ?1 AND state = 'held' AND blocked = 0 AND due_at = ?2
                 ORDER BY due_at, id LIMIT ?3",
                &values![queue.id, *hold, max + 1],
                |row| row.take::<i64>(),
            )?;
            if some.len() > max {
                oldest.extend(some);
                continue;
            }
        }
        tx.change(
            "UPDATE message SET state = 'ready', due_at = 0, error = NULL
             WHERE queue_id = ?1 AND state = 'held' AND blocked IN (0, 1) AND due_at = ?2",
            &values![queue.id, *hold],
        )?;
        tx.change("DELETE FROM hold WHERE queue_id = ?1 AND id = ?2", &values![queue.id, *hold])?;
        tx.wake(&queue.name);
    }
    if oldest.is_empty() {
        return Ok(());
    }
    oldest.sort_unstable();
    oldest.truncate(max);
    tx.change(
        "UPDATE message SET state = 'ready', due_at = 0, error = NULL WHERE id IN ?1 AND state = 'held'",
        &values![&oldest],
    )
}
