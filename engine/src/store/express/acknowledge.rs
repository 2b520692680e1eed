//! Finishes messages of one claim that succeeded at their first attempt, and have no order key, batch, dependant or port output.

use std::sync::LazyLock;

use foldhash::HashSet;

use super::CLOCK;
use crate::store::leases::is_likely_kept;
use crate::store::sql::{Row, Value, values};
use crate::store::{End, Settlement, Store};
use crate::{Error, Result, State};

/// Defines `plain`, which has a row if the queue is as `queue_is` says and no message is `unusual`. The changes ask
/// for the nonce themselves, as a lease may be lost while they wait for its row.
fn plain(queue_is: &str, unusual: &str) -> String {
    format!(
        "plain AS (
            SELECT FROM queue WHERE id = (SELECT queue_id FROM message WHERE id = ?3 AND nonce = ?2) AND {queue_is} AND (
                SELECT 1 FROM message WHERE id IN ?1
                AND (entries <> 0 OR has_staged <> 0 OR order_key IS NOT NULL OR batch_id IS NOT NULL OR is_awaited <> 0 OR {unusual}) LIMIT 1
            ) IS NULL
        )"
    )
}

/// A message without siblings has its submission's id. Ids are looked up in `gone` only if some token was stale.
/// The `OR` also keeps those look-ups from becoming joins.
static DELETE: LazyLock<String> = LazyLock::new(|| {
    let is_gone = |id| format!("((SELECT count(*) = ?4 FROM gone) OR {id} IN (SELECT id FROM gone))");
    format!(
        "WITH {}, gone AS (
            DELETE FROM message WHERE EXISTS (SELECT FROM plain) AND id IN ?1 AND nonce = ?2 RETURNING id
        ), originals AS (
            DELETE FROM submission WHERE id IN ?1 AND {}
        ), bodies AS (
            DELETE FROM body WHERE message_id IN ?1 AND {}
        )
        SELECT ARRAY(SELECT id FROM gone) FROM plain",
        plain("retention_ms = 0", "has_siblings <> 0 OR has_references <> 0"),
        is_gone("id"),
        is_gone("message_id")
    )
});

/// `width_bucket` finds an id's place in the sorted list, and so its chain.
static KEEP: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH {}, kept AS (
            UPDATE message SET state = 'done', due_at = (SELECT coalesce(?4, {CLOCK})), nonce = 0, entries = 1, error = NULL
            WHERE EXISTS (SELECT FROM plain) AND id IN ?1 AND nonce = ?2 RETURNING id, due_at, attempts
        ), trail AS (
            INSERT INTO audit_entry (message_id, entry, recorded_at, attempt, event, chain_id)
            SELECT id, 1, due_at, attempts, ?5, (?6)[width_bucket(id, ?7)] FROM kept
        )
        SELECT ARRAY(SELECT id FROM kept) FROM plain",
        plain("retention_ms > 0", "log IS NOT NULL")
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
        // Messages that are not leased have the nonce 0.
        if !self.has_express() || first.nonce == 0 || !settlements.iter().all(is_alike) {
            return Ok(None);
        }
        let mut tokens: Vec<_> = settlements.iter().map(|each| each.token).collect();
        tokens.sort_by_key(|token| token.message);
        tokens.dedup_by_key(|token| token.message);
        let (ids, chains): (Vec<i64>, Vec<Value>) =
            tokens.iter().map(|token| (token.message, Value::from(token.chain))).unzip();
        let states = |row: &mut Row| {
            // A token that comes twice is stale the second time.
            let mut done: HashSet<i64> = row.take::<&[i64]>()?.iter().copied().collect();
            let mut state = |id| if done.remove(&id) { Ok(State::Done) } else { Err(Error::StaleToken(id)) };
            Ok(settlements.iter().map(|each| state(each.token.message)).collect())
        };
        self.express(|tx, now| {
            let mut rows = if is_likely_kept(first) {
                let others = values![first.nonce, first.message, now, event.name(), Value::Column(&chains), &ids];
                tx.rows_for(&KEEP, &ids, &others, states)?
            } else {
                tx.rows_for(&DELETE, &ids, &values![first.nonce, first.message, ids.len()], states)?
            };
            Ok(rows.pop())
        })
    }
}
