//! What operators do to stored messages, a page at a time.

use super::Store;
use super::audit::{self, NewEntry};
use super::notifier::QueueNotifier;
use super::order::OrderKeys;
use super::purge::{self, MessageRows};
use super::selection::{MESSAGES, Selection};
use super::sql::values;
use super::tx::Tx;
use crate::{Event, MessageFilter, Remedy, Result, State};

/// PostgreSQL expects few rows to pass a filter. So for each page it would sort all that remain, or start workers.
const FOLLOW_IDS: &str =
    "SELECT set_config('enable_sort', 'off', true), set_config('max_parallel_workers_per_gather', '0', true)";

/// A message that this transaction has locked.
pub(super) struct LockedMessage {
    pub rows: MessageRows,
    pub state: State,
    /// A consumer has it, and its lease has not run out.
    pub is_busy: bool,
    pub parent: Option<i64>,
    pub port: Option<String>,
    queue: i64,
    order_key: Option<String>,
    entries: i64,
    pub attempts: u32,
    has_staged: bool,
}

impl LockedMessage {
    /// Locks those of `ids` that exist, and gives them by id.
    pub fn lock(tx: &mut Tx, ids: &[i64]) -> Result<Vec<Self>> {
        let now = tx.now()?;
        let columns = MessageRows::COLUMNS;
        let select = format!(
            "SELECT {columns}, state, due_at, parent_id, port, queue_id, order_key, entries, attempts, has_staged
             FROM message WHERE id IN ?1 ORDER BY id FOR UPDATE"
        );
        tx.rows(&select, &values![ids], |row| {
            let rows = MessageRows::read(row)?;
            let state = row.take::<&str>()?.parse()?;
            let due_at = row.take::<i64>()?;
            Ok(Self {
                rows,
                state,
                is_busy: state == State::Leased && due_at > now,
                parent: row.take()?,
                port: row.take()?,
                queue: row.take()?,
                order_key: row.take()?,
                entries: row.take()?,
                attempts: row.take()?,
                has_staged: row.take()?,
            })
        })
    }
}

fn ids_of(messages: &[LockedMessage]) -> Vec<i64> {
    messages.iter().map(|message| message.rows.id).collect()
}

fn keys_of(messages: &[LockedMessage]) -> OrderKeys<'_> {
    OrderKeys::new(messages.iter().map(|message| (message.queue, message.order_key.as_deref())))
}

/// The messages that pass a filter and that a remedy applies to.
fn remediable<'a>(tx: &mut Tx, remedy: Remedy, filter: &'a MessageFilter) -> Result<Selection<'a>> {
    let now = tx.now()?;
    let mut selection = Selection::of_messages(tx, filter)?;
    let states: Vec<String> = remedy.states().iter().map(|state| format!("'{state}'")).collect();
    selection.require(format!("m.state IN ({})", states.join(", ")));
    selection.require_with("(m.state <> 'leased' OR m.due_at <= ?)", now);
    if remedy == Remedy::Redeliver {
        selection.require(
            "(s.replayed_as IS NULL OR m.port IS NOT NULL AND NOT EXISTS
             (SELECT 1 FROM audit_entry a WHERE a.message_id = m.id AND a.event = 'cancelled'))",
        );
    }
    Ok(selection)
}

impl Store {
    /// It takes no lock, so that a long search keeps no writer waiting.
    pub fn find_remediable(&self, remedy: Remedy, filter: &MessageFilter) -> Result<Vec<i64>> {
        self.read(|tx| {
            let cursor = if filter.newest_first { filter.before } else { filter.after };
            if self.is_postgres && cursor.is_some() {
                tx.change(FOLLOW_IDS, &[])?;
            }
            remediable(tx, remedy, filter)?.ids(tx, MESSAGES)
        })
    }

    pub fn count_remediable(&self, remedy: Remedy, filter: &MessageFilter) -> Result<u64> {
        self.read(|tx| remediable(tx, remedy, filter)?.count(tx, MESSAGES))
    }

    /// Applies a remedy to those of `ids` that still pass the filter, and gives them.
    pub fn apply_remedy(&self, remedy: Remedy, filter: &MessageFilter, ids: &[i64]) -> Result<Vec<i64>> {
        let filter = MessageFilter { ids: Some(ids.to_vec()), newest_first: false, ..filter.clone() };
        self.write(|tx| {
            let mut messages = LockedMessage::lock(tx, ids)?;
            let still = remediable(tx, remedy, &filter)?.ids(tx, MESSAGES)?;
            messages.retain(|message| still.binary_search(&message.rows.id).is_ok());
            match remedy {
                Remedy::Retry => make_ready(tx, &messages, Event::Retried)?,
                Remedy::Redeliver => make_ready(tx, &messages, Event::Redelivered)?,
                Remedy::Skip => close(tx, &messages, Event::Skipped)?,
                Remedy::Purge => delete(tx, messages)?,
                Remedy::Expedite => end_waits(tx, &messages)?,
            }
            Ok(still)
        })
    }

    /// Deletes those of these submissions that are in the journal, and says how many they were.
    pub fn purge_journal(&self, ids: &[i64]) -> Result<u64> {
        self.write(|tx| tx.execute_for("DELETE FROM submission WHERE id IN ?1 AND outcome <> 'queued'", ids))
    }
}

/// Makes messages ready, each in its old place in the sequence of its order key.
fn make_ready(tx: &mut Tx, messages: &[LockedMessage], event: Event) -> Result<()> {
    let keys = keys_of(messages);
    keys.block(tx)?;
    tx.execute_for(
        "UPDATE message SET state = 'ready', due_at = 0, attempts = 0, entries = entries + 1, error = NULL,
         blocked = CASE WHEN order_key IS NULL THEN 0 ELSE 1 END WHERE id IN ?1",
        &ids_of(messages),
    )?;
    keys.advance(tx)?;
    record(tx, messages, event)
}

fn end_waits(tx: &mut Tx, messages: &[LockedMessage]) -> Result<()> {
    let update = "UPDATE message SET state = 'ready', due_at = 0, entries = entries + 1 WHERE id IN ?1";
    tx.change_for(update, &ids_of(messages), &[])?;
    record(tx, messages, Event::Expedited)
}

/// Makes messages done without delivering them.
pub(super) fn close(tx: &mut Tx, messages: &[LockedMessage], event: Event) -> Result<()> {
    discard_staged(tx, messages)?;
    let ids = ids_of(messages);
    let now = tx.now()?;
    tx.execute(
        "UPDATE message SET state = 'done', due_at = ?2, blocked = 0, nonce = 0, entries = entries + 1, has_staged = 0,
         log = NULL, error = NULL WHERE id IN ?1",
        &values![&ids, now],
    )?;
    keys_of(messages).advance(tx)?;
    record(tx, messages, event)
}

fn delete(tx: &mut Tx, messages: Vec<LockedMessage>) -> Result<()> {
    discard_staged(tx, &messages)?;
    purge::delete(tx, &messages.iter().map(|message| MessageRows { ..message.rows }).collect::<Vec<_>>())?;
    tx.wake_mask = QueueNotifier::ALL;
    keys_of(&messages).advance(tx)
}

/// Drops what a lease that ran out has left behind.
fn discard_staged(tx: &mut Tx, messages: &[LockedMessage]) -> Result<()> {
    for LockedMessage { rows, entries, .. } in messages.iter().filter(|message| message.has_staged) {
        tx.execute("DELETE FROM delivered WHERE message_id = ?1 AND entry > ?2", &values![rows.id, *entries])?;
        tx.execute("DELETE FROM staged WHERE message_id = ?1", &values![rows.id])?;
    }
    Ok(())
}

pub(super) fn record(tx: &mut Tx, messages: &[LockedMessage], event: Event) -> Result<()> {
    let entry = |message: &LockedMessage| NewEntry {
        message: message.rows.id,
        entry: message.entries + 1,
        attempt: message.attempts,
        event,
        filtered_by: None,
        chain: None,
        error: None,
        log: None,
    };
    tx.wake_mask = QueueNotifier::ALL;
    audit::record(tx, messages.iter().map(entry))
}
