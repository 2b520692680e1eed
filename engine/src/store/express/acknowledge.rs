//! Finishes messages of one claim that succeeded at their first attempt, and have no order key, log or port output.

use std::sync::LazyLock;

use super::CLOCK;
use crate::store::sql::{Value, values};
use crate::store::{End, Settlement, Store};
use crate::{Error, Result, State};

/// The changes ask for the nonce again, as a lease may be lost while they wait for its row.
/// `IS TRUE` keeps the test against `gone` from becoming a join.
static ACKNOWLEDGE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH batch AS (
            SELECT (SELECT retention_ms > 0 FROM queue WHERE id = min(m.queue_id)) AS is_kept,
                max(has_siblings) AS has_siblings, max(has_body) AS has_body
            FROM message m WHERE id IN ?1 AND nonce = ?2 AND attempts = 1 AND entries = 0 AND has_staged = 0
                AND order_key IS NULL AND log IS NULL
            HAVING count(*) = cardinality(?3)
        ), plain AS (
            SELECT *, coalesce(?6, {CLOCK}) AS now FROM batch WHERE is_kept OR has_siblings = 0
        ), gone AS (
            DELETE FROM message WHERE (SELECT NOT is_kept FROM plain) AND id IN ?1 AND nonce = ?2 RETURNING id
        ), originals AS (
            DELETE FROM submission WHERE (SELECT NOT is_kept FROM plain)
            AND id IN ?1 AND (id IN (SELECT id FROM gone)) IS TRUE
        ), bodies AS (
            DELETE FROM body WHERE (SELECT NOT is_kept AND has_body = 1 FROM plain)
            AND message_id IN ?1 AND (message_id IN (SELECT id FROM gone)) IS TRUE
        ), kept AS (
            UPDATE message SET state = 'done', due_at = (SELECT now FROM plain), nonce = 0, entries = 1, error = NULL
            WHERE (SELECT is_kept FROM plain) AND id IN ?1 AND nonce = ?2 RETURNING id, due_at
        ), trail AS (
            INSERT INTO audit_entry (message_id, entry, recorded_at, attempt, event, chain_id)
            SELECT id, 1, due_at, 1, ?5, (?4)[width_bucket(id, ?3)] FROM kept
        )
        SELECT ARRAY(SELECT id FROM gone UNION ALL SELECT id FROM kept ORDER BY 1) FROM plain"
    )
});

impl Store {
    /// None unless all the settlements are of that kind, with tokens that are good.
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
                let done: &[i64] = row.take()?;
                let state = |id| done.binary_search(&id).map(|_| State::Done).map_err(|_| Error::StaleToken(id));
                Ok(settlements.iter().map(|each| state(each.token.message)).collect())
            });
            Ok(states?.pop())
        })
    }
}
