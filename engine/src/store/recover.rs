//! What operators do to stored messages, a page at a time.

use std::collections::BTreeSet;
use std::collections::btree_map::Entry;

use super::audit::{self, NewEntry};
use super::notifier::QueueNotifier;
use super::order::OrderKeys;
use super::purge::{self, MessageRows};
use super::selection::{MESSAGES, Selection};
use super::sql::values;
use super::tx::{Lock, Tx};
use super::{Actor, Store, batches, expectations, references, stage};
use crate::{Event, MessageFilter, Remedy, Result, State};

/// PostgreSQL expects few rows to pass a filter. So for each page it would sort all that remain, or start workers.
const FOLLOW_IDS: &str =
    "SELECT set_config('enable_sort', 'off', true), set_config('max_parallel_workers_per_gather', '0', true)";

/// A message that this transaction has locked.
pub(super) struct LockedMessage {
    pub rows: MessageRows,
    pub state: State,
    /// A consumer has it or its batch, and the lease has not run out.
    pub is_busy: bool,
    pub parent: Option<i64>,
    pub port: Option<String>,
    pub queue: i64,
    order_key: Option<String>,
    pub entries: i64,
    pub attempts: u32,
    has_staged: bool,
    pub size: i64,
    pub batch: Option<i64>,
    /// It is in a batch, and does not lead it.
    pub is_follower: bool,
}

impl LockedMessage {
    /// Locks those of `ids` that exist, and gives them by id.
    pub fn lock(tx: &mut Tx, ids: &[i64]) -> Result<Vec<Self>> {
        let now = tx.now()?;
        let columns = MessageRows::COLUMNS;
        let select = format!(
            "SELECT {columns}, state, due_at, parent_id, port, queue_id, order_key, entries, attempts, has_staged, size, batch_id
             FROM message WHERE id IN ?1 ORDER BY id FOR UPDATE"
        );
        let mut messages = tx.rows(&select, &values![ids], |row| {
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
                size: row.take()?,
                batch: row.take()?,
                is_follower: false,
            })
        })?;
        let mut leaders = std::collections::BTreeMap::new();
        for message in messages.iter_mut().filter(|message| message.state != State::Done) {
            let Some(batch) = message.batch else { continue };
            let leader = match leaders.entry(batch) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => *unknown.insert(lock_leader(tx, message.queue, batch)?),
            };
            message.is_follower = leader.is_none_or(|(id, _)| id != message.rows.id);
            message.is_busy = leader.is_some_and(|(_, is_busy)| is_busy);
        }
        Ok(messages)
    }
}

/// Keeps a batch from being claimed or changed. Gives its leader, and whether a consumer has that.
fn lock_leader(tx: &mut Tx, queue: i64, batch: i64) -> Result<Option<(i64, bool)>> {
    tx.lock([Lock::batches(queue)])?;
    let parameters = values![batch, tx.now()?];
    let select = "SELECT id, state = 'leased' AND due_at > ?2 FROM message WHERE id = (SELECT leader_id FROM batch WHERE id = ?1) FOR UPDATE";
    tx.row(select, &parameters, |row| Ok((row.take()?, row.take()?)))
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
    selection.require_with(&format!("NOT {}", batches::is_leased("?")), now);
    if remedy == Remedy::Expedite {
        selection.require_with("m.due_at <> ?", batches::IN_BATCH);
    }
    if remedy == Remedy::Redeliver {
        selection.require("m.corrected_as IS NULL");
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
    pub fn apply_remedy(&self, actor: &Actor, remedy: Remedy, filter: &MessageFilter, ids: &[i64]) -> Result<Vec<i64>> {
        let filter = MessageFilter { ids: Some(ids.to_vec()), newest_first: false, ..filter.without_scan() };
        self.write_as(actor, |tx| {
            let mut messages = LockedMessage::lock(tx, ids)?;
            let still = remediable(tx, remedy, &filter)?.ids(tx, MESSAGES)?;
            messages.retain(|message| still.binary_search(&message.rows.id).is_ok());
            match remedy {
                Remedy::Retry => return retry(tx, messages),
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
        self.write(|tx| {
            let delete = "DELETE FROM submission WHERE id IN ?1 AND outcome <> 'queued' RETURNING id";
            let deleted = tx.rows_for(delete, ids, &[], |row| row.take())?;
            references::delete(tx, &deleted).map(|()| deleted.len() as u64)
        })
    }
}

/// A batch that has failed comes back whole, with its key. Gives all the messages that came back.
fn retry(tx: &mut Tx, mut messages: Vec<LockedMessage>) -> Result<Vec<i64>> {
    let failed_batches: BTreeSet<i64> = messages.iter().filter_map(|message| message.batch).collect();
    messages.retain(|message| message.batch.is_none());
    let mut ids = Vec::new();
    for batch in failed_batches {
        if let Some((leader, followers)) = batches::revive(tx, batch, Event::Retried)? {
            messages.extend(LockedMessage::lock(tx, &[leader])?);
            ids.extend(followers);
        }
    }
    make_ready(tx, &messages, Event::Retried)?;
    ids.extend(ids_of(&messages));
    ids.sort_unstable();
    Ok(ids)
}

/// Makes messages ready, each in its old place in the sequence of its order key.
fn make_ready(tx: &mut Tx, messages: &[LockedMessage], event: Event) -> Result<()> {
    let keys = keys_of(messages);
    keys.block(tx)?;
    if event == Event::Redelivered {
        tx.change_for("UPDATE message SET batch_id = NULL, is_awaited = 0 WHERE id IN ?1", &ids_of(messages), &[])?;
    }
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
    batches::remove(tx, messages)?;
    let ids = ids_of(messages);
    if event == Event::Cancelled {
        expectations::close_unanswered(tx, &ids)?;
    }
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
    batches::remove(tx, &messages)?;
    purge::delete(tx, &messages.iter().map(|message| MessageRows { ..message.rows }).collect::<Vec<_>>())?;
    tx.wake_mask = QueueNotifier::ALL;
    keys_of(&messages).advance(tx)
}

/// Drops what a lease that ran out has left behind.
pub(super) fn discard_staged(tx: &mut Tx, messages: &[LockedMessage]) -> Result<()> {
    messages.iter().filter(|it| it.has_staged).try_for_each(|it| stage::discard(tx, it.rows.id, it.entries, false))
}

pub(super) fn record(tx: &mut Tx, messages: &[LockedMessage], event: Event) -> Result<()> {
    let entry = |it: &LockedMessage| NewEntry::by_operator(it.rows.id, it.entries + 1, it.attempts, event);
    tx.wake_mask = QueueNotifier::ALL;
    audit::record(tx, messages.iter().map(entry))
}
