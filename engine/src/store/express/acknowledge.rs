//! Finishes messages of one claim that succeeded at their first attempt, and have no order key, log or port output.

use std::sync::LazyLock;

use foldhash::HashSet;

use super::CLOCK;
use crate::store::sql::{Value, values};
use crate::store::{End, Settlement, Store};
use crate::{Error, Result, State};

/// The changes ask for the nonce again, as a lease may be lost while they wait for its row.
/// `IS TRUE` keeps the test against `gone` from becoming a join.
static ACKNOWLEDGE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH plain AS (
            SELECT retention_ms > 0 AS is_kept FROM queue
            WHERE id = (SELECT queue_id FROM message WHERE id = (?3)[1] AND nonce = ?2) AND (
                SELECT 1 FROM message WHERE id IN ?1 AND (attempts <> 1 OR entries <> 0 OR has_staged <> 0
                    OR order_key IS NOT NULL OR log IS NOT NULL OR has_siblings <> 0 AND retention_ms = 0) LIMIT 1
            ) IS NULL
        ), gone AS (
            DELETE FROM message WHERE (SELECT NOT is_kept FROM plain) AND id IN ?1 AND nonce = ?2 RETURNING id
        ), originals AS (
            DELETE FROM submission WHERE (SELECT NOT is_kept FROM plain)
            AND id IN ?1 AND (id IN (SELECT id FROM gone)) IS TRUE
        ), bodies AS (
            DELETE FROM body WHERE (SELECT NOT is_kept FROM plain)
            AND message_id IN ?1 AND (message_id IN (SELECT id FROM gone)) IS TRUE
        ), kept AS (
            UPDATE message SET state = 'done', due_at = (SELECT coalesce(?6, {CLOCK})), nonce = 0, entries = 1, error = NULL
            WHERE (SELECT is_kept FROM plain) AND id IN ?1 AND nonce = ?2 RETURNING id, due_at
        ), trail AS (
            INSERT INTO audit_entry (message_id, entry, recorded_at, attempt, event, chain_id)
            SELECT id, 1, due_at, 1, ?5, (?4)[width_bucket(id, ?3)] FROM kept
        )
        SELECT ARRAY(SELECT id FROM gone UNION ALL SELECT id FROM kept) FROM plain"
    )
});

impl Store {
    /// None unless all the settlements are of that kind.
    pub(in crate::store) fn acknowledge_express(
        &self,
        settlements: &[Settlement],
    ) -> Result<Option<Vec<Result<State>>>> {
        let Some(Settlement { token: first, end: End::Done(event), .. }) = settlements.first() else { return Ok(None) };
        let is_alike = |Settlement { token, end, log }: &Settlement| {
            token.nonce == first.nonce && log.is_none() && matches!(end, End::Done(own) if own == event)
        };
        if !self.has_express() || !settlements.iter().all(is_alike) {
            return Ok(None);
        }
        let mut tokens: Vec<_> = settlements.iter().map(|each| each.token).collect();
        tokens.sort_unstable_by_key(|token| token.message);
        let (ids, chains): (Vec<i64>, Vec<Value>) =
            tokens.iter().map(|token| (token.message, Value::from(token.chain))).unzip();
        self.express(|tx, now| {
            let others = values![first.nonce, &ids, Value::Column(&chains), event.name(), now];
            let states = tx.rows_for(&ACKNOWLEDGE, &ids, &others, |row| {
                // A token that comes twice is stale the second time.
                let mut done: HashSet<i64> = row.take::<&[i64]>()?.iter().copied().collect();
                let mut state = |id| if done.remove(&id) { Ok(State::Done) } else { Err(Error::StaleToken(id)) };
                Ok(settlements.iter().map(|each| state(each.token.message)).collect())
            });
            Ok(states?.pop())
        })
    }
}
