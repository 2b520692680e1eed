//! Leases the oldest ready messages of a queue in which nothing else needs doing first.

use std::sync::LazyLock;

use super::CLOCK;
use crate::store::claim::{Claim, Claimed, MAX_BATCH_BYTES};
use crate::store::contents::{self, Place};
use crate::store::leases::new_nonce;
use crate::store::queues::{COLUMNS, Queue};
use crate::store::sql::{Row, values};
use crate::store::{End, Settlement, Store};
use crate::{LeaseToken, QueueName, Result};

/// Rows are updated by their place, which saves an index search each. One that changed after the statement began has
/// a place that the statement cannot see, and so is passed over as if it were locked.
static CLAIM: LazyLock<String> = LazyLock::new(|| {
    let none_due = |state| {
        format!(
            "coalesce((SELECT min(due_at) FROM message WHERE queue_id = q.id AND state = '{state}' AND blocked = 0) > now, true)"
        )
    };
    let (no_wait_is_over, no_lease_is_over) = (none_due("waiting"), none_due("leased"));
    format!(
        "WITH q AS (
            SELECT q.*, now FROM queue q, (SELECT coalesce(?7, {CLOCK}) AS now) clock
            WHERE value_chain_id = ?1 AND name = ?2 AND paused = 0 AND (SELECT generation FROM installation) = ?3
            AND (SELECT 1 FROM hold WHERE queue_id = q.id LIMIT 1) IS NULL AND {no_wait_is_over} AND {no_lease_is_over}
        ), chosen AS (
            SELECT array_agg(ctid) AS places FROM (
                SELECT ctid, size FROM message WHERE queue_id = (SELECT id FROM q) AND state = 'ready' AND blocked = 0
                ORDER BY due_at, id LIMIT ?4 FOR UPDATE SKIP LOCKED
            ) oldest HAVING sum(size) <= {MAX_BATCH_BYTES}
        ), leased AS (
            UPDATE message SET state = 'leased', due_at = (SELECT now + lease_ms FROM q),
                nonce = (SELECT CASE retention_ms WHEN 0 THEN ?5 ELSE ?6 END FROM q),
                alone = (SELECT (cardinality(places) = 1)::int FROM chosen), attempts = attempts + 1
            WHERE ctid = ANY((SELECT places FROM chosen)::tid[]) RETURNING id, attempts, submission_id, has_body
        )
        SELECT {COLUMNS}, lists.* FROM q, (
            SELECT array_agg(id), array_agg(attempts), array_agg(submission_id), array_agg(has_body::bigint)
            FROM leased HAVING count(*) > 0
        ) lists"
    )
});

/// Each leased message's id, attempt and content, oldest first.
fn read_leased(row: &mut Row) -> Result<Vec<(i64, u32, Place)>> {
    let [ids, attempts, submissions, has_body]: [&[i64]; 4] = [row.take()?, row.take()?, row.take()?, row.take()?];
    let message = |(at, &id): (usize, &i64)| {
        (id, attempts[at] as u32, Place { submission: submissions[at], body: (has_body[at] != 0).then_some(id) })
    };
    let mut leased: Vec<_> = ids.iter().enumerate().map(message).collect();
    leased.sort_unstable_by_key(|(id, ..)| *id);
    Ok(leased)
}

impl Store {
    /// None if no message is ready, the rules are not of this `generation`, or the queue is paused or has holds, or
    /// waits or leases that are over.
    pub fn claim_express(&self, name: &QueueName, max: usize, generation: i64) -> Result<Option<Claim>> {
        if !self.has_express() {
            return Ok(None);
        }
        let nonces = [false, true].map(new_nonce);
        let found = self.express(|tx, now| {
            let parameters = values![name.value_chain, &name.name, generation, max, nonces[0], nonces[1], now];
            tx.row(&CLAIM, &parameters, |row| Ok((Queue::read(row)?, read_leased(row)?)))
        })?;
        let Some((queue, leased)) = found else { return Ok(None) };
        let nonce = nonces[usize::from(!queue.settings.retention.is_zero())];
        let token = |id| LeaseToken { message: id, nonce, chain: None };
        let places: Vec<Place> = leased.iter().map(|(.., place)| *place).collect();
        let contents = self.glance(|tx| contents::read(tx, &places)).inspect_err(|_| {
            // The messages are not at fault. If this fails, their leases expire.
            let release = |(id, ..): &(i64, _, _)| Settlement { token: token(*id), end: End::Release, log: None };
            let _ = self.settle(&leased.iter().map(release).collect::<Vec<_>>());
        })?;
        let claimed = |((id, attempt, _), content)| Claimed { token: token(id), attempt, content };
        let leased = leased.into_iter().zip(contents).map(claimed).collect();
        Ok(Some(Claim { queue, generation, leased, failed: Vec::new() }))
    }
}
