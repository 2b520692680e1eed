//! Leases the oldest ready messages of a queue in which nothing else needs doing first.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::CLOCK;
use crate::store::Store;
use crate::store::claim::{Claim, MAX_BATCH_BYTES, Unread};
use crate::store::contents::{ContentRows, Rows};
use crate::store::leases::new_nonce;
use crate::store::queues::{COLUMNS, Queue};
use crate::store::sql::{Value, values};
use crate::store::tx::Tx;
use crate::{LeaseToken, QueueName, Result};

/// The server holds a run's locks until its socket has taken all of it, so a run is small enough for a usual buffer.
const MAX_RUN_BYTES: u64 = 256 << 10;
/// About what a row of a run has beside its payload.
const ROW_BYTES: u64 = 200;
/// Whether the server would give up on a node that stops reading. The setting reads as 0 on a Unix socket.
const CAN_TIME_OUT: &str = "current_setting('tcp_user_timeout') <> '0'";

/// Rows are updated by their place, which saves an index search each. One that changed after the statement began has
/// a place that the statement cannot see, and so is passed over as if it were locked.
///
/// A `run` is a batch of unchanged messages with consecutive ids, at their first attempt. Its originals follow the
/// claim's own row, and take up the first three columns. Any other batch is listed, to be read after the commit.
static CLAIM: LazyLock<String> = LazyLock::new(|| {
    let none_due = |state| {
        format!(
            "coalesce((SELECT min(due_at) FROM message WHERE queue_id = q.id AND state = '{state}' AND blocked = 0) > now, true)"
        )
    };
    let (no_wait_is_over, no_lease_is_over) = (none_due("waiting"), none_due("leased"));
    let padding = ", NULL".repeat(COLUMNS.split(',').count());
    format!(
        "WITH q AS (
            SELECT q.*, now FROM queue q, (SELECT coalesce(?7, {CLOCK}) AS now) clock
            WHERE value_chain_id = ?1 AND name = ?2 AND paused = 0 AND (SELECT generation FROM installation) = ?3
            AND (SELECT 1 FROM hold WHERE queue_id = q.id LIMIT 1) IS NULL AND {no_wait_is_over} AND {no_lease_is_over}
            AND num_nonnulls(depends_on, batch_size, batch_wait_ms, batch_at) = 0
            AND (SELECT 1 FROM batch WHERE queue_id = q.id LIMIT 1) IS NULL
        ), chosen AS (
            SELECT array_agg(ctid) AS places FROM (
                SELECT ctid, size FROM message WHERE queue_id = (SELECT id FROM q) AND state = 'ready' AND blocked = 0
                ORDER BY due_at, id LIMIT ?4 FOR UPDATE SKIP LOCKED
            ) oldest HAVING sum(size) <= {MAX_BATCH_BYTES}
        ), leased AS (
            UPDATE message SET state = 'leased', due_at = (SELECT now + lease_ms FROM q),
                nonce = (SELECT CASE retention_ms WHEN 0 THEN ?5 ELSE ?6 END FROM q),
                alone = (SELECT (cardinality(places) = 1)::int FROM chosen), attempts = attempts + 1
            WHERE ctid = ANY((SELECT places FROM chosen)::tid[]) RETURNING id, attempts, submission_id, has_body, size
        ), claimed AS (
            SELECT min(id) AS first, max(id) AS last, max(id) - min(id) < count(*)
                AND bool_and(attempts = 1 AND submission_id = id AND has_body = 0)
                AND sum(size) + count(*) * {ROW_BYTES} <= {MAX_RUN_BYTES} AND {CAN_TIME_OUT} AS is_run
            FROM leased HAVING count(*) > 0
        )
        SELECT NULL::bigint, NULL::text, NULL::bytea, {COLUMNS}, CASE WHEN is_run THEN ARRAY[first, last] ELSE (
            SELECT array_agg(id) || array_agg(attempts) || array_agg(submission_id) || array_agg(has_body::bigint)
            FROM leased
        ) END FROM q, claimed
        UNION ALL SELECT id, envelope, stored_payload{padding}, NULL FROM submission
        WHERE id BETWEEN (SELECT first FROM claimed WHERE is_run) AND (SELECT last FROM claimed)"
    )
});

/// A leased message's id, attempt and content.
type Listed = (i64, u32, ContentRows);

enum Batch {
    Run(RangeInclusive<i64>),
    /// Oldest first.
    Listed(Vec<Listed>),
}

impl Batch {
    /// `numbers` are the two ends of a run, or else four lists of one length.
    fn new(numbers: &[i64]) -> Self {
        if let [first, last] = *numbers {
            return Self::Run(first..=last);
        }
        let count = numbers.len() / 4;
        let message = |at: usize| {
            let [id, attempt, submission, has_body] = [0, 1, 2, 3].map(|list| numbers[list * count + at]);
            (id, attempt as u32, ContentRows { submission, body: (has_body != 0).then_some(id) })
        };
        let mut leased: Vec<_> = (0..count).map(message).collect();
        leased.sort_unstable_by_key(|(id, ..)| *id);
        Self::Listed(leased)
    }
}

fn claim(tx: &mut Tx, parameters: &[Value]) -> Result<Option<(Queue, Batch, Rows)>> {
    let mut own_row = None;
    let mut originals = Rows::default();
    tx.rows(&CLAIM, parameters, |row| {
        if let Some(id) = row.take()? {
            return originals.add(id, row);
        }
        row.skip(2);
        own_row = Some((Queue::read(row)?, Batch::new(row.take()?)));
        Ok(())
    })?;
    Ok(own_row.map(|(queue, batch)| (queue, batch, originals)))
}

impl Store {
    /// None if no message is ready, the rules are not of this `generation`, or the queue is paused or has holds, dependencies, batches, or
    /// waits or leases that are over.
    pub fn claim_express(&self, name: &QueueName, max: usize, generation: i64) -> Result<Option<Claim>> {
        if !self.has_express() {
            return Ok(None);
        }
        let nonces = [false, true].map(new_nonce);
        let found = self.express(|tx, now| {
            claim(tx, &values![name.value_chain, &name.name, generation, max, nonces[0], nonces[1], now])
        })?;
        let Some((queue, batch, originals)) = found else { return Ok(None) };
        let nonce = nonces[usize::from(!queue.settings.retention.is_zero())];
        let unread = |(id, attempt, place): Listed| Unread {
            token: LeaseToken { message: id, nonce, chain: None },
            attempt,
            batch: None,
            place,
        };
        let failed = Vec::new();
        Ok(Some(match batch {
            Batch::Run(ids) => {
                let whole =
                    |id| unread((id, 1, ContentRows { submission: id, body: None })).with(originals.unchanged(id));
                Claim { queue, generation, leased: ids.map(whole).collect(), failed }
            }
            Batch::Listed(listed) => self.read_contents(Claim {
                queue,
                generation,
                leased: listed.into_iter().map(unread).collect(),
                failed,
            })?,
        }))
    }
}
