//! Lists, counts and closes expectations for operators.

use std::collections::BTreeMap;

use super::{CLOSE, KEPT_MILLIS, SEPARATOR};
use crate::store::Store;
use crate::store::sql::{Row, values};
use crate::store::tx::Tx;
use crate::{Expectation, ExpectationFilter, ExpectationState, QueueName, Result};

pub(super) const COLUMNS: &str = "id, lookup_key, (SELECT name FROM queue WHERE id = queue_id), state, message_id, \
    opened_at, due_at, answer_id, answered_at, reason";

pub(super) fn read(row: &mut Row, now: i64) -> Result<Expectation> {
    let id = row.take()?;
    let mut parts = row.take::<&str>()?.split_terminator(SEPARATOR).map(str::to_owned);
    let value_chain = parts.next().and_then(|number| number.parse().ok()).unwrap_or_default();
    let queue = QueueName::new(value_chain, row.take::<&str>()?);
    let state = row.take::<&str>()?.parse()?;
    let (message, opened_at, due_at): (Option<i64>, _, i64) = (row.take()?, row.take()?, row.take()?);
    Ok(Expectation {
        id,
        queue,
        name: parts.next().unwrap_or_default(),
        key: parts.collect(),
        // Only raising its alert rewrites one whose time has passed.
        state: if state == ExpectationState::Open && due_at <= now { ExpectationState::Overdue } else { state },
        message,
        opened_at,
        due_at: message.map(|_| crate::clock::time(due_at)),
        answer: row.take()?,
        answered_at: row.take()?,
        reason: row.take()?,
    })
}

/// Those that these messages opened or answered.
pub(in crate::store) fn of_messages(tx: &mut Tx, ids: &[i64]) -> Result<Vec<Expectation>> {
    let select = format!(
        "SELECT {COLUMNS} FROM expectation WHERE message_id IN ?1
         UNION SELECT {COLUMNS} FROM expectation WHERE answer_id IN ?1 AND state <> 'matched' ORDER BY 1 LIMIT 10000"
    );
    let now = tx.now()?;
    tx.rows(&select, &values![ids], |row| read(row, now))
}

fn list(tx: &mut Tx, filter: &ExpectationFilter) -> Result<Vec<Expectation>> {
    let now = tx.now()?;
    let states = if filter.states.is_empty() { ExpectationState::ALL } else { &filter.states };
    let in_state = |state: &ExpectationState| match state {
        ExpectationState::Open => format!("state = 'open' AND due_at > {now}"),
        ExpectationState::Overdue => format!("state = 'overdue' OR state = 'open' AND due_at <= {now}"),
        state => format!("state = '{state}'"),
    };
    let states = states.iter().map(in_state).collect::<Vec<_>>().join(" OR ");
    let of_ids = if filter.ids.is_some() { "id IN ?6" } else { "id NOT IN ?6" };
    let select = format!(
        "SELECT {COLUMNS} FROM expectation WHERE ({states}) AND id > ?1 AND {of_ids} AND queue_id IN
         (SELECT id FROM queue WHERE (value_chain_id = ?2) IS NOT FALSE AND (name = ?3) IS NOT FALSE
          AND substr(lookup_key, 1, length(value_chain_id || ?4)) = value_chain_id || ?4) ORDER BY id LIMIT ?5"
    );
    let name =
        format!("{SEPARATOR}{}", filter.name.iter().map(|name| format!("{name}{SEPARATOR}")).collect::<String>());
    let (ids, limit) = (filter.ids.as_deref().unwrap_or_default(), filter.limit.unwrap_or(usize::MAX));
    let parameters = values![filter.after.unwrap_or(0), filter.value_chain, filter.queue.as_ref(), &name, limit, ids];
    tx.rows(&select, &parameters, |row| read(row, now))
}

impl Store {
    pub fn expectations(&self, filter: &ExpectationFilter) -> Result<Vec<Expectation>> {
        self.read(|tx| list(tx, filter))
    }

    pub fn count_expectations(&self) -> Result<BTreeMap<(QueueName, ExpectationState), u64>> {
        let select = "SELECT q.value_chain_id, q.name, shown, number FROM queue q JOIN (
                SELECT queue_id, CASE WHEN state = 'open' AND due_at <= ?1 THEN 'overdue' ELSE state END AS shown, count(*) AS number
                FROM expectation WHERE state IN ('open', 'overdue', 'rejected', 'unmatched') GROUP BY 1, 2
            ) counted ON q.id = queue_id";
        let read = |row: &mut Row| {
            Ok(((QueueName::new(row.take()?, row.take::<&str>()?), row.take::<&str>()?.parse()?), row.take()?))
        };
        self.read(|tx| tx.now().and_then(|now| tx.rows(select, &values![now], read))).map(BTreeMap::from_iter)
    }

    /// Gives those that it closed.
    pub fn close_expectations(&self, ids: &[i64]) -> Result<Vec<i64>> {
        let update = format!("{CLOSE} WHERE id IN ?1 AND state NOT IN ('accepted', 'closed', 'matched') RETURNING id");
        self.write(|tx| {
            let expires_at = tx.now()? + KEPT_MILLIS;
            tx.rows(&update, &values![ids, expires_at], |row| row.take())
        })
    }
}
