//! Puts a new submission in the place of an old one, in one transaction.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::recover::{LockedMessage, close};
use super::selection::{OWN_MESSAGES, Selection};
use super::sql::values;
use super::submit::{PortCounts, Submission, submit};
use super::tx::Tx;
use super::{Actor, Store, inspect, marks, references};
use crate::rules::ERROR_PORT;
use crate::{Enqueued, Envelope, Error, Event, MessageFilter, QueueName, Replayed, Result, State, SubmissionOutcome};

const PAGE: usize = 1000;
/// A skipped message was dealt with by hand, so its new version is a repeat too.
const WAS_DELIVERED: &str = "event IN ('delivered', 'skipped')";

/// A submission whose chain has run again.
pub(crate) struct Rerun {
    pub old: i64,
    pub new: Submission,
    /// The ports whose output has been taken out of `new`.
    pub withheld_ports: Vec<String>,
    /// All that the chain sent to ports.
    pub port_counts: PortCounts,
    /// Whether to go ahead although the old one failed and its sender and id have been accepted since.
    pub despite_receipt: bool,
}

/// Which messages of a submission are replaced, with all that came of them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope<'a> {
    AllBut(&'a [String]),
    Ports(&'a [String]),
    Message(i64),
}

#[derive(Default)]
pub(crate) struct Superseded {
    pub cancelled: Vec<i64>,
    pub delivered: Vec<i64>,
}

fn replayable<'a>(tx: &mut Tx, filter: &'a MessageFilter, replays_too: bool) -> Result<Selection<'a>> {
    let mut selection = Selection::of_submissions(filter, tx.now()?);
    selection.require(if replays_too {
        "s.replayed_as IS NULL"
    } else {
        "s.replayed_as IS NULL AND s.replay_of IS NULL"
    });
    Ok(selection)
}

/// Why a submission cannot be replayed, if it cannot.
fn check(tx: &mut Tx, id: i64, lock: &str) -> Result<(SubmissionOutcome, PortCounts)> {
    let select = format!("SELECT replayed_as, outcome, port_counts FROM submission WHERE id = ?1{lock}");
    let read =
        |row: &mut super::sql::Row| Ok((row.take::<Option<i64>>()?, row.take::<&str>()?.parse()?, row.take_json()?));
    match tx.row(&select, &values![id], read)?.ok_or_else(|| Error::no_submission(id))? {
        (Some(replay), ..) => {
            Err(Error::Invalid(format!("submission {id} was already replayed, as submission {replay}")))
        }
        (None, outcome, port_counts) => Ok((outcome, port_counts)),
    }
}

fn busy(message: i64) -> Error {
    let reason = format!("a consumer has message {message}; replay its submission once that lease has ended");
    Error::System { reason, retryable: true }
}

impl Store {
    pub fn find_replayable(&self, filter: &MessageFilter, replays_too: bool) -> Result<Vec<i64>> {
        self.read(|tx| replayable(tx, filter, replays_too)?.ids(tx, "submission s"))
    }

    pub fn count_replayable(&self, filter: &MessageFilter, replays_too: bool) -> Result<u64> {
        self.read(|tx| replayable(tx, filter, replays_too)?.count(tx, "submission s"))
    }

    pub fn count_refused(&self) -> Result<BTreeMap<QueueName, u64>> {
        // The first condition is that of the journal's index.
        let select = "SELECT q.value_chain_id, q.name, refused FROM queue q JOIN (SELECT queue_id, count(*) AS refused
             FROM submission WHERE outcome <> 'queued' AND outcome = 'failed' AND replayed_as IS NULL GROUP BY queue_id) s
             ON s.queue_id = q.id";
        let read = |row: &mut super::sql::Row| Ok((QueueName::new(row.take()?, row.take::<String>()?), row.take()?));
        Ok(self.read(|tx| tx.rows(select, &[], read))?.into_iter().collect())
    }

    /// How many kept messages of these submissions were delivered, of those that a replay gives again.
    pub fn count_delivered(&self, submissions: &[i64], repeat_ports: bool) -> Result<u64> {
        let count = |tx: &mut Tx, own| {
            let select = format!(
                "SELECT count(*) FROM submission s CROSS JOIN message m WHERE s.id IN ?1 AND {own}
                 AND ({repeat_ports} OR m.port IS NULL OR m.port = '{ERROR_PORT}' OR m.parent_id IS NOT NULL)
                 AND EXISTS (SELECT 1 FROM audit_entry WHERE message_id = m.id AND {WAS_DELIVERED})"
            );
            Ok(tx.row(&select, &values![submissions], |row| row.take::<u64>())?.unwrap_or(0))
        };
        self.read(|tx| OWN_MESSAGES.into_iter().map(|own| count(tx, own)).sum())
    }

    /// How many messages of these submissions were corrected alone.
    pub fn count_corrected(&self, submissions: &[i64]) -> Result<u64> {
        let count = |tx: &mut Tx, own| {
            let select = format!(
                "SELECT count(m.corrected_as) FROM submission s CROSS JOIN message m WHERE s.id IN ?1 AND {own}"
            );
            Ok(tx.row(&select, &values![submissions], |row| row.take::<u64>())?.unwrap_or(0))
        };
        self.read(|tx| OWN_MESSAGES.into_iter().map(|own| count(tx, own)).sum())
    }

    /// How many of these submissions had several messages, and have lost the first or outlived their retention.
    /// Nothing records how many there were.
    pub fn count_partly_purged(&self, submissions: &[i64]) -> Result<u64> {
        let select =
            "SELECT count(*) FROM submission s JOIN queue q ON q.id = s.queue_id LEFT JOIN message m ON m.id = s.id
             WHERE s.id IN ?1 AND s.outcome = 'queued'
             AND (m.id IS NULL OR m.has_siblings = 1 AND s.received_at + q.retention_ms <= ?2)";
        self.read(|tx| {
            let now = tx.now()?;
            Ok(tx.row(select, &values![submissions, now], |row| row.take())?.unwrap_or(0))
        })
    }

    /// Refuses what [`Store::replay`] would refuse as things stand, so that no class runs in vain.
    pub fn prepare_replay(&self, id: i64) -> Result<PortCounts> {
        let filter = MessageFilter { submission: Some(id), state: Some(State::Leased), ..MessageFilter::default() };
        self.read(|tx| {
            let (_, port_counts) = check(tx, id, "")?;
            let now = crate::clock::time(tx.now()?);
            let leased = inspect::messages(tx, &filter)?;
            leased
                .iter()
                .find(|message| message.due_at > Some(now))
                .map_or(Ok(port_counts), |message| Err(busy(message.id)))
        })
    }

    /// What a replay or a correction would cancel and repeat. It changes nothing.
    pub fn find_superseded(&self, submission: i64, scope: Scope) -> Result<Superseded> {
        // It takes the locks that the real thing does.
        self.write(|tx| supersede(tx, submission, scope, true))
    }

    pub fn replay(&self, actor: &Actor, rerun: &mut Rerun) -> Result<Replayed> {
        self.write_as(actor, |tx| {
            let (outcome, _) = check(tx, rerun.old, " FOR UPDATE")?;
            let scope = Scope::AllBut(&rerun.withheld_ports);
            let Superseded { cancelled, delivered } = supersede(tx, rerun.old, scope, false)?;
            let enqueued = store_new(tx, rerun, outcome)?;
            let counts = serde_json::to_string(&rerun.port_counts).expect("counts are plain data");
            let old = rerun.old;
            let new = enqueued.submission;
            marks::hand_over(tx, old, new)?;
            tx.execute("UPDATE submission SET replayed_as = ?2 WHERE id = ?1", &values![old, new])?;
            tx.execute(
                "UPDATE submission SET replay_of = ?2, port_counts = ?3, actor = ?4 WHERE id = ?1",
                &values![new, old, &counts, actor.as_deref()],
            )?;
            let rejected = rerun.port_counts.get(ERROR_PORT).copied().unwrap_or(0);
            Ok(Replayed { enqueued, cancelled, delivered, rejected, withheld_ports: rerun.withheld_ports.clone() })
        })
    }
}

fn store_new(tx: &mut Tx, rerun: &mut Rerun, old_outcome: SubmissionOutcome) -> Result<Enqueued> {
    let mut attempt = |replay_of| {
        rerun.new.replay_of = replay_of;
        submit(tx, std::slice::from_mut(&mut rerun.new)).map(|mut results| results.remove(0))
    };
    // A failed submission left no receipt. Its replay does, as any first acceptance, or the sender could double it.
    if old_outcome == SubmissionOutcome::Failed {
        match attempt(None)? {
            Err(Error::Duplicate { .. }) if rerun.despite_receipt => {}
            result => return result,
        }
    }
    attempt(Some(rerun.old))?
}

/// Cancels what is undelivered within a scope. Gives those messages, and the ones that were delivered.
pub(super) fn supersede(tx: &mut Tx, mut submission: i64, scope: Scope, is_dry_run: bool) -> Result<Superseded> {
    let mut found = Superseded::default();
    supersede_in(tx, submission, scope, is_dry_run, &mut found)?;
    let Scope::AllBut(withheld) = scope else { return Ok(found) };
    let select = "SELECT port_counts FROM submission WHERE id = ?1";
    let counts: PortCounts = tx.row(select, &values![submission], |row| row.take_json())?.unwrap_or_default();
    let ports: Vec<String> = counts.into_keys().filter(|port| port != ERROR_PORT && !withheld.contains(port)).collect();
    // An earlier replay may have withheld such a port, and left its messages with the submission before.
    while !ports.is_empty() {
        let select = "SELECT replay_of FROM submission WHERE id = ?1 AND replay_of IS NOT NULL";
        let Some(earlier) = tx.row(select, &values![submission], |row| row.take())? else { break };
        submission = earlier;
        supersede_in(tx, submission, Scope::Ports(&ports), is_dry_run, &mut found)?;
    }
    Ok(found)
}

fn supersede_in(tx: &mut Tx, submission: i64, scope: Scope, is_dry_run: bool, found: &mut Superseded) -> Result<()> {
    let Superseded { cancelled, delivered } = found;
    let mut replaced = HashSet::default();
    let mut last = if let Scope::Message(id) = scope { id - 1 } else { 0 };
    // An acknowledgement that commits meanwhile may add children, so the list is read until it has nothing new.
    loop {
        let mut ids = inspect::messages_of(tx, submission)?;
        ids.retain(|id| *id > last);
        let Some(newest) = ids.last() else { return Ok(()) };
        last = *newest;
        for page in ids.chunks(PAGE) {
            let mut messages = LockedMessage::lock(tx, page)?;
            let with_references: Vec<i64> = messages
                .iter()
                .filter(|it| it.parent.is_some() && it.rows.has_references)
                .map(|it| it.rows.id)
                .collect();
            let named = references::read(tx, &with_references)?.into_iter();
            // What was made of a whole batch has other submissions' documents in it.
            let shared: HashSet<i64> =
                named.filter(|(_, name, _)| name == Envelope::BATCH_REFERENCE).map(|it| it.0).collect();
            messages.retain(|message| !shared.contains(&message.rows.id) || scope == Scope::Message(message.rows.id));
            // The replay gives again what came of a message that it replaces, and nothing else.
            messages.retain(|message| {
                let came_by = |ports: &[String]| message.port.as_ref().is_some_and(|port| ports.contains(port));
                let is_replaced = match (scope, message.parent) {
                    (Scope::AllBut([]), _) => true,
                    (Scope::Message(id), _) if id == message.rows.id => true,
                    (_, Some(parent)) => replaced.contains(&parent),
                    (Scope::AllBut(withheld), None) => !came_by(withheld),
                    (Scope::Ports(ports), None) => came_by(ports),
                    (Scope::Message(_), None) => false,
                };
                is_replaced && replaced.insert(message.rows.id)
            });
            if let Some(message) = messages.iter().find(|message| message.is_busy) {
                return Err(busy(message.rows.id));
            }
            let ids: Vec<i64> = messages.iter().map(|message| message.rows.id).collect();
            delivered.extend(tx.rows(
                &format!(
                    "SELECT DISTINCT message_id FROM audit_entry WHERE message_id IN ?1 AND {WAS_DELIVERED} ORDER BY 1"
                ),
                &values![&ids],
                |row| row.take::<i64>(),
            )?);
            messages.retain(|message| message.state != State::Done);
            cancelled.extend(messages.iter().map(|message| message.rows.id));
            if !is_dry_run {
                close(tx, &messages, Event::Cancelled)?;
            }
        }
    }
}
