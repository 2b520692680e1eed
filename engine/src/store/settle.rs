//! Ends leases.

use std::time::Duration;

use super::audit::{self, NewEntry};
use super::effects::Effects;
use super::leases::{Lease, find_leases};
use super::order::OrderKeys;
use super::purge::{self, MessageRows};
use super::sql::values;
use super::tx::Tx;
use super::{QueueNotifier, Store, alerts, batches, holds, stage};
use crate::clock::millis;
use crate::{Event, LeaseToken, Result, State};

/// Due times from here on never come, and name the lanes of parked messages. See `parking`.
pub(super) const FIRST_LANE: i64 = 1 << 62;

pub(super) fn lane_due_at(lane: i64) -> i64 {
    FIRST_LANE | lane & i64::MAX
}

/// How a lease ends.
#[derive(Clone)]
pub(crate) enum End {
    Done(Event),
    /// Done, because this rule filtered it.
    Filter(i64),
    /// Without `after`, the queue's backoff applies.
    Retry {
        reason: String,
        after: Option<Duration>,
    },
    Fail(String),
    Expire(String),
    Hold {
        reason: String,
        cause: String,
        at_least: Duration,
    },
    Release,
    /// Another message that is on its way has the same mark, and this one waits a moment to see what becomes of that.
    Postpone,
    /// These members leave the batch, and each that has a reason fails.
    SetAside(Vec<(i64, Option<String>)>),
    Park {
        lane: i64,
        reason: String,
    },
}

pub(crate) struct Settlement {
    pub token: LeaseToken,
    pub end: End,
    pub log: Option<String>,
}

impl Store {
    /// Gives the state that each message is left in, or that its token is stale.
    pub fn settle(&self, settlements: &[Settlement]) -> Result<Vec<Result<State>>> {
        self.acknowledge_express(settlements)?.map_or_else(|| self.write(|tx| settle(tx, settlements)), Ok)
    }
}

pub(super) fn settle(tx: &mut Tx, settlements: &[Settlement]) -> Result<Vec<Result<State>>> {
    let leases = find_leases(tx, &settlements.iter().map(|each| each.token).collect::<Vec<_>>())?;
    let (mut states, mut done) = (Vec::with_capacity(leases.len()), Vec::with_capacity(leases.len()));
    for (lease, settlement) in leases.iter().zip(settlements) {
        states.push(match (lease, &settlement.end) {
            (Err(stale), _) => Err(stale.clone()),
            (Ok(lease), End::Done(event)) => {
                done.push((lease, entry(lease, settlement, *event, None)));
                Ok(State::Done)
            }
            (Ok(lease), End::Filter(rule)) => {
                let entry = entry(lease, settlement, Event::Filtered, None);
                done.push((lease, NewEntry { filtered_by: Some(*rule), ..entry }));
                Ok(State::Done)
            }
            (Ok(lease), End::SetAside(members)) => {
                batches::set_aside(tx, lease, members, &entry(lease, settlement, Event::Failed, None))?;
                Ok(State::Failed)
            }
            (Ok(lease), _) => Ok(set_back(tx, lease, settlement)?),
        });
    }
    finish(tx, done)?;
    Ok(states)
}

fn entry<'a>(lease: &'a Lease, settlement: &'a Settlement, event: Event, error: Option<&'a str>) -> NewEntry<'a> {
    let (chain, log) = (settlement.token.chain, settlement.log.as_deref().or(lease.log.as_deref()));
    NewEntry {
        message: lease.id,
        entry: lease.entries + 1,
        attempt: lease.attempts,
        event,
        filtered_by: None,
        chain,
        error,
        log,
    }
}

fn finish(tx: &mut Tx, mut done: Vec<(&Lease, NewEntry)>) -> Result<()> {
    if done.is_empty() {
        return Ok(());
    }
    let keys = OrderKeys::new(done.iter().map(|&(lease, _)| (lease.queue.id, lease.order_key.as_deref())));
    let with_staged: Vec<&Lease> = done.iter().map(|(lease, _)| *lease).filter(|lease| lease.has_staged).collect();
    let effects = Effects::staged(tx, &with_staged)?;
    for (lease, entry) in &mut done {
        if lease.has_staged {
            stage::publish(tx, lease)?;
        }
        if lease.batch.is_some() {
            batches::end_followers(tx, lease, State::Done, entry, &effects.undelivered)?;
            *entry = entry.unless_undelivered(&effects.undelivered);
        }
        if lease.queue.has_dependants {
            tx.wake_mask = QueueNotifier::ALL;
        }
        if lease.order_key.is_some() {
            tx.wake(&lease.queue.name);
        }
    }
    effects.write(tx)?;
    // A message that has an audit trail or staged rows is left for the purge, which deletes those too.
    let leaves_no_trace =
        |lease: &Lease| lease.queue.settings.retention.is_zero() && lease.entries == 0 && !lease.has_staged;
    let (gone, kept): (Vec<_>, Vec<_>) = done.into_iter().partition(|(lease, _)| leaves_no_trace(lease));
    let to_delete = gone.iter().map(|(lease, _)| MessageRows {
        id: lease.id,
        submission: lease.submission,
        has_body: lease.has_body,
        has_siblings: lease.has_siblings,
        has_references: lease.has_references,
        has_trail: false,
    });
    purge::delete(tx, &to_delete.collect::<Vec<_>>())?;
    if !kept.is_empty() {
        let ids: Vec<i64> = kept.iter().map(|(lease, _)| lease.id).collect();
        let now = values![tx.now()?];
        tx.change_for(
            "UPDATE message SET state = 'done', due_at = ?2, blocked = 0, nonce = 0, entries = entries + 1, has_staged = 0,
             log = NULL, error = NULL WHERE id IN ?1",
            &ids, &now,
        )?;
        audit::record(tx, kept.into_iter().map(|(_, entry)| entry))?;
    }
    keys.advance(tx)
}

/// Ends a lease in any way other than success.
fn set_back(tx: &mut Tx, lease: &Lease, settlement: &Settlement) -> Result<State> {
    let now = tx.now()?;
    let settings = &lease.queue.settings;
    let is_last = lease.attempts >= settings.max_attempts;
    let (state, due_at, event, reason) = match &settlement.end {
        End::Fail(reason) => (State::Failed, now, Some(Event::Failed), Some(reason)),
        End::Retry { reason, .. } if is_last => (State::Failed, now, Some(Event::Failed), Some(reason)),
        End::Retry { reason, after } => match millis(after.unwrap_or_else(|| settings.wait_after(lease.attempts))) {
            0 => (State::Ready, 0, Some(Event::Deferred), Some(reason)),
            wait => (State::Waiting, now + wait, Some(Event::Deferred), Some(reason)),
        },
        End::Expire(reason) if is_last && lease.was_alone => (State::Failed, now, Some(Event::Expired), Some(reason)),
        End::Expire(reason) => (State::Ready, 0, Some(Event::Expired), Some(reason)),
        End::Hold { reason, cause, at_least } => {
            let hold = holds::record(tx, lease.queue.id, cause, now + millis(*at_least))?;
            (State::Held, hold, Some(Event::Held), Some(reason))
        }
        End::Park { lane, reason } => (State::Waiting, lane_due_at(*lane), None, Some(reason)),
        End::Postpone => (State::Waiting, now + 1000, None, None),
        End::Release | End::Done(_) | End::Filter(_) | End::SetAside(_) => (State::Ready, 0, None, None),
    };
    let is_refunded = match settlement.end {
        End::Hold { .. } | End::Release | End::Postpone | End::Park { .. } => true,
        // Any message of its batch may have killed the consumer, so this one is not charged.
        End::Expire(_) => !lease.was_alone,
        _ => false,
    };
    if lease.has_staged {
        stage::discard(tx, lease.id, lease.entries, event.is_some())?;
    }
    let attempts = lease.attempts - u32::from(is_refunded);
    let entries = lease.entries + i64::from(event.is_some());
    tx.change(
        "UPDATE message SET state = ?2, due_at = ?3, attempts = ?4, entries = ?5, error = coalesce(?6, error), nonce = 0,
         has_staged = 0, log = NULL WHERE id = ?1",
        &values![lease.id, state.name(), due_at, attempts, entries, reason],
    )?;
    let entry = event.map(|event| entry(lease, settlement, event, reason.map(String::as_str)));
    audit::record(tx, entry)?;
    match entry.filter(|_| state == State::Failed) {
        Some(entry) => {
            batches::end_followers(tx, lease, state, &entry, &Default::default())?;
            alerts::message_failed(tx, &lease.queue, lease.id, lease.batch, entry.error.unwrap_or_default())?;
        }
        None => tx.wake(&lease.queue.name),
    }
    Ok(state)
}
