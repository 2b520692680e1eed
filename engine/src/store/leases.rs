//! Checks tokens against their leases, and extends those.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::Store;
use super::queues::{Queue, Queues};
use super::sql::values;
use super::tx::Tx;
use crate::clock::millis;
use crate::{Error, LeaseToken, Result};

/// A message whose lease token is valid.
pub(super) struct Lease {
    pub id: i64,
    pub queue: Arc<Queue>,
    pub submission: i64,
    pub attempts: u32,
    pub entries: i64,
    pub order_key: Option<String>,
    pub has_body: bool,
    pub has_siblings: bool,
    pub was_alone: bool,
    pub has_staged: bool,
    pub has_references: bool,
    /// The batch that it leads.
    pub batch: Option<i64>,
    pub log: Option<String>,
}

/// The secret of a claim's tokens. It is odd if the queue keeps what is done, which lets an acknowledgement choose its
/// statement before it has seen the queue.
pub(super) fn new_nonce(is_kept: bool) -> i64 {
    fastrand::i64(2..) & !1 | i64::from(is_kept)
}

/// Only likely, as the retention may have changed since the claim.
pub(super) fn is_likely_kept(token: &LeaseToken) -> bool {
    token.nonce & 1 == 1
}

/// Locks the leases, in the order of `tokens`. A token that comes twice is stale the second time.
pub(super) fn find_leases(tx: &mut Tx, tokens: &[LeaseToken]) -> Result<Vec<Result<Lease>>> {
    let ids: Vec<i64> = tokens.iter().map(LeaseToken::message).collect();
    let rows = tx.rows_for(
        "SELECT id, nonce, queue_id, submission_id, attempts, entries, order_key, has_body, has_siblings, alone, has_staged,
         has_references, batch_id, log
         FROM message WHERE id IN ?1 AND nonce <> 0 ORDER BY id FOR UPDATE",
        &ids,
        &[],
        |row| {
            let (id, nonce, queue): (i64, i64, i64) = (row.take()?, row.take()?, row.take()?);
            let submission = row.take()?;
            let attempts = row.take()?;
            let entries = row.take()?;
            let order_key = row.take()?;
            let has_body = row.take()?;
            let has_siblings = row.take()?;
            let was_alone = row.take()?;
            let has_staged = row.take()?;
            let has_references = row.take()?;
            let batch = row.take()?;
            let log = row.take()?;
            let lease = move |queue| Lease {
                id, queue, submission, attempts, entries, order_key, has_body, has_siblings, was_alone, has_staged,
                has_references, batch, log,
            };
            Ok(((id, nonce), queue, lease))
        },
    )?;
    let mut queues = Queues::default();
    let leases = rows.into_iter().map(|(key, queue, lease)| Ok((key, lease(queues.by_id(tx, queue)?))));
    let mut leases = leases.collect::<Result<HashMap<_, _>>>()?;
    let take =
        |token: &LeaseToken| leases.remove(&(token.message, token.nonce)).ok_or(Error::StaleToken(token.message));
    Ok(tokens.iter().map(take).collect())
}

impl Store {
    /// Has each lease end `by` from now, or else its queue's lease from now.
    pub fn extend(&self, tokens: &[LeaseToken], by: Option<Duration>) -> Result<Vec<Result<()>>> {
        self.write(|tx| {
            let leases = find_leases(tx, tokens)?;
            let now = tx.now()?;
            let live: Vec<&Lease> = leases.iter().flatten().collect();
            for run in live.chunk_by(|one, next| one.queue.id == next.queue.id) {
                let ids: Vec<i64> = run.iter().map(|lease| lease.id).collect();
                let until = now + millis(by.unwrap_or(run[0].queue.settings.lease));
                tx.change_for("UPDATE message SET due_at = ?2 WHERE id IN ?1", &ids, &values![until])?;
            }
            Ok(leases.into_iter().map(|lease| lease.map(drop)).collect())
        })
    }
}
