//! Expectations and their answers.
//!
//! An answer has a row in the same table until it has met its expectation, since it may come before the acknowledgement
//! that opens that. One that is for a group keeps its row.

mod listing;
mod reporting;

use foldhash::{HashMap, HashSet};
pub(super) use listing::of_messages;
pub(super) use reporting::{has_due_alerts, raise_due_alerts};

use super::queues::Queue;
use super::sql::values;
use super::tx::{Lock, Tx};
use crate::clock::millis;
use crate::stream::Awaited;
use crate::{ExpectationState, Result};

/// It follows each part of a stored key. No part has a control character.
const SEPARATOR: char = '\u{1f}';
/// How long a row is kept once it is no longer open: 90 days.
const KEPT_MILLIS: i64 = 90 * 24 * 3600 * 1000;
const PAGE: usize = 1000;

/// What an expectation and an answer both have.
struct Side {
    queue: i64,
    message: i64,
    key: String,
    alert: String,
}

impl Side {
    fn new(queue: &Queue, message: i64, Awaited { name, key, alert }: Awaited) -> Self {
        let parts = [queue.name.value_chain.to_string(), name].into_iter().chain(key);
        Self { queue: queue.id, message, key: parts.map(|part| format!("{part}{SEPARATOR}")).collect(), alert }
    }

    /// The keys of the answers that would meet it, shortest first.
    fn prefixes(&self) -> impl DoubleEndedIterator<Item = &str> {
        let ends: Vec<usize> = self.key.match_indices(SEPARATOR).skip(2).map(|(at, _)| at).collect();
        ends.into_iter().map(|end| &self.key[..=end])
    }
}

pub(super) struct NewExpectation {
    side: Side,
    within_ms: i64,
}

impl NewExpectation {
    pub fn new(queue: &Queue, message: i64, awaited: Awaited, within_ms: i64) -> Self {
        Self { side: Side::new(queue, message, awaited), within_ms }
    }
}

pub(super) struct NewAnswer {
    side: Side,
    is_accepted: bool,
    reason: Option<String>,
    /// How long its expectation has to turn up before it is reported.
    grace_ms: i64,
}

impl NewAnswer {
    pub fn new(queue: &Queue, message: i64, awaited: Awaited, is_accepted: bool, reason: Option<String>) -> Self {
        Self {
            side: Side::new(queue, message, awaited),
            is_accepted,
            reason,
            grace_ms: millis(queue.settings.alert_after),
        }
    }
}

fn state_after(is_accepted: bool) -> &'static str {
    if is_accepted { ExpectationState::Accepted } else { ExpectationState::Rejected }.name()
}

const COLUMNS: [&str; 13] = [
    "queue_id",
    "lookup_key",
    "state",
    "message_id",
    "opened_at",
    "due_at",
    "answer_id",
    "answered_at",
    "is_accepted",
    "reason",
    "alert",
    "alert_at",
    "expires_at",
];

/// Answers go first, so that a message which answers one key and expects the same does not answer itself.
pub(super) fn record(tx: &mut Tx, answers: &[NewAnswer], expectations: &[NewExpectation]) -> Result<()> {
    let sides = answers.iter().map(|it| &it.side).chain(expectations.iter().map(|it| &it.side));
    // Otherwise an expectation and its answer that commit at once would miss each other.
    tx.lock(sides.filter_map(|side| side.prefixes().next()).map(Lock::named))?;
    let mut has_rejection = answers.iter().any(|answer| !answer.is_accepted);
    answers.iter().try_for_each(|answer| fulfil(tx, answer))?;
    for page in expectations.chunks(PAGE) {
        has_rejection |= open(tx, page)?;
    }
    while has_rejection && raise_due_alerts(tx)? {}
    Ok(())
}

fn fulfil(tx: &mut Tx, NewAnswer { side, is_accepted, reason, grace_ms }: &NewAnswer) -> Result<()> {
    let now = tx.now()?;
    let end = format!("{} ", side.key.strip_suffix(SEPARATOR).unwrap_or_default());
    let met = tx.rows(
        "SELECT id, lookup_key = ?1, answer_id FROM expectation
         WHERE lookup_key >= ?1 AND lookup_key < ?2 AND message_id + 0 IS NOT NULL FOR UPDATE",
        &values![&side.key, &end],
        |row| Ok((row.take::<i64>()?, row.take::<bool>()?, row.take::<Option<i64>>()?)),
    )?;
    let mut ids: Vec<i64> = met.iter().filter(|(.., answer)| answer.is_none()).map(|(id, ..)| *id).collect();
    let is_used_up = !ids.is_empty() && met.iter().all(|(_, is_exact, _)| *is_exact);
    if ids.is_empty() {
        // A later answer replaces an earlier one, but what it says of a group does not replace what it has said of one.
        let newest = met.iter().filter(|(_, is_exact, _)| *is_exact).max();
        let revised = met.iter().filter(|each| newest.map_or(each.2 != Some(side.message), |newest| newest == *each));
        ids.extend(revised.map(|(id, ..)| *id));
    }
    let expires_at = now + KEPT_MILLIS;
    tx.change_for(
        "UPDATE expectation SET state = ?2, answer_id = ?3, is_accepted = ?5, reason = ?6, expires_at = ?7,
         answered_at = CASE WHEN is_accepted = ?5 THEN answered_at ELSE ?4 END,
         alert_at = CASE WHEN alert IS NOT NULL AND ?5 = 0 THEN ?4 END WHERE id IN ?1",
        &ids,
        &values![state_after(*is_accepted), side.message, now, *is_accepted, reason.as_ref(), expires_at],
    )?;
    if is_used_up {
        return Ok(());
    }
    let is_unmatched = met.is_empty();
    let row = values![
        side.queue,
        &side.key,
        if is_unmatched { "unmatched" } else { "matched" },
        None::<i64>,
        now,
        now,
        side.message,
        now,
        *is_accepted,
        reason.as_ref(),
        is_unmatched.then_some(&side.alert),
        is_unmatched.then_some(now + grace_ms),
        expires_at
    ];
    tx.insert("expectation", &COLUMNS, &[row])
}

/// A stored answer.
struct Early {
    row: i64,
    answer: i64,
    at: i64,
    is_accepted: bool,
    reason: Option<String>,
}

/// Says whether one was rejected by an answer that had come already.
fn open(tx: &mut Tx, expectations: &[NewExpectation]) -> Result<bool> {
    let now = tx.now()?;
    let keys: HashSet<&str> = expectations.iter().flat_map(|it| it.side.prefixes()).collect();
    let (mut known, mut answers) = (HashSet::default(), HashMap::<String, Early>::default());
    tx.rows(
        "SELECT lookup_key, message_id, id, answer_id, answered_at, is_accepted, reason FROM expectation WHERE lookup_key IN ?1",
        &values![&keys.into_iter().collect::<Vec<_>>()],
        |row| {
            let key: String = row.take()?;
            if let Some(message) = row.take::<Option<i64>>()? {
                known.insert((key, message));
                return Ok(());
            }
            let early =
                Early { row: row.take()?, answer: row.take()?, at: row.take()?, is_accepted: row.take()?, reason: row.take()? };
            if answers.get(&key).is_none_or(|other| other.answer < early.answer) {
                answers.insert(key, early);
            }
            Ok(())
        },
    )?;
    let (mut rows, mut matched, mut used_up, mut has_rejection) = (Vec::new(), Vec::new(), Vec::new(), false);
    for NewExpectation { side, within_ms } in expectations {
        // A redelivery opens nothing again.
        if !known.insert((side.key.clone(), side.message)) {
            continue;
        }
        let early = side.prefixes().rev().filter_map(|key| answers.get(key)).find(|it| it.answer > side.message);
        let due_at = now + within_ms;
        let is_exact = early.map(|it| it.row) == answers.get(&side.key).map(|it| it.row);
        if is_exact { &mut used_up } else { &mut matched }.extend(early.map(|it| it.row));
        has_rejection |= early.is_some_and(|it| !it.is_accepted);
        rows.push(values![
            side.queue,
            &side.key,
            early.map_or("open", |it| state_after(it.is_accepted)),
            side.message,
            now,
            due_at,
            early.map(|it| it.answer),
            early.map(|it| it.at),
            early.map(|it| it.is_accepted),
            early.and_then(|it| it.reason.as_ref()),
            &side.alert,
            early.map_or(Some(due_at), |it| (!it.is_accepted).then_some(now)),
            early.map(|_| now + KEPT_MILLIS)
        ]);
    }
    tx.insert("expectation", &COLUMNS, &rows)?;
    tx.change_for("DELETE FROM expectation WHERE id IN ?1", &used_up, &[])?;
    let update = "UPDATE expectation SET state = 'matched', alert = NULL, alert_at = NULL WHERE id IN ?1";
    tx.change_for(update, &matched, &[]).map(|()| has_rejection)
}

const CLOSE: &str = "UPDATE expectation SET state = 'closed', alert = NULL, alert_at = NULL, expires_at = ?2";

/// No answer is due for messages that will never be delivered.
pub(super) fn close_unanswered(tx: &mut Tx, messages: &[i64]) -> Result<()> {
    let expires_at = tx.now()? + KEPT_MILLIS;
    tx.change_for(&format!("{CLOSE} WHERE message_id IN ?1 AND is_accepted IS NULL"), messages, &values![expires_at])
}
