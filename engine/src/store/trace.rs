//! Gathers all that has one reference, and what belongs with it, into one timeline.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};

use super::inspect::{messages, submissions};
use super::sql::values;
use super::tx::Tx;
use super::{Store, batches, expectations};
use crate::clock::time;
use crate::rules::ERROR_PORT;
use crate::{
    Envelope, Event, Expectation, ExpectationState, MessageFilter, MessageSummary, QueueName, Result, State,
    SubmissionOutcome, SubmissionSummary, Trace, TraceEntry,
};

const MAX_MESSAGES: usize = 1000;

type Messages = BTreeMap<i64, MessageSummary>;

impl Store {
    pub fn trace(&self, value_chain: i64, name: &str, value: &str) -> Result<Trace> {
        let newest = MessageFilter {
            value_chain: Some(value_chain),
            newest_first: true,
            limit: Some(MAX_MESSAGES + 1),
            ..Default::default()
        };
        let with_reference = |name: &str, value: &str| MessageFilter {
            references: vec![(name.to_owned(), value.to_owned())],
            ..newest.clone()
        };
        self.read(|tx| {
            let mut found = Messages::new();
            add(tx, &mut found, &with_reference(name, value))?;
            if let (Envelope::BATCH_REFERENCE, Ok(batch)) = (name, value.trim().parse()) {
                add(tx, &mut found, &MessageFilter { batch: Some(batch), ..newest.clone() })?;
            }
            let journal = submissions(tx, &MessageFilter { journalled: true, ..with_reference(name, value) })?;
            let is_complete = found.len().max(journal.len()) <= MAX_MESSAGES;

            add_port_messages(tx, &mut found)?;
            for batch in found.values().filter_map(|it| it.batch).collect::<BTreeSet<_>>() {
                add(tx, &mut found, &with_reference(Envelope::BATCH_REFERENCE, &batch.to_string()))?;
            }
            let own: Vec<i64> = found.keys().copied().chain(journal.iter().map(|it| it.id)).collect();
            let expectations = expectations::of_messages(tx, &own)?;
            let answers = MessageFilter::of(expectations.iter().filter_map(|it| it.answer));
            add(tx, &mut found, &answers)?;

            let ids = found.values().map(|it| it.submission).chain(journal.iter().map(|it| it.id));
            let mut entries = Vec::new();
            for submission in submissions(tx, &MessageFilter::of(ids.chain(answers.ids.into_iter().flatten())))? {
                entries.extend(of_submission(&submission));
            }
            let now = time(tx.now()?);
            for message in found.values() {
                entries.extend(of_message(tx, message, now)?);
            }
            entries.extend(expectations.iter().flat_map(|expectation| of_expectation(expectation, &found)));
            // An alert has the time of its cause.
            entries.sort_by_key(|entry| (entry.at, entry.event == "alert"));
            Ok(Trace { entries, is_complete })
        })
    }

    /// The highest id below `before`, and when that was stored.
    pub fn newest_before(&self, before: i64) -> Result<Option<(i64, DateTime<Utc>)>> {
        self.quick_read(|tx| {
            let mut newest = |columns: &str| {
                let select = format!("SELECT id, {columns} WHERE id < ?1 ORDER BY id DESC LIMIT 1");
                tx.row(&select, &values![before], |row| Ok((row.take()?, row.take()?)))
            };
            Ok(newest("created_at FROM message")?.max(newest("received_at FROM submission")?))
        })
    }
}

fn add(tx: &mut Tx, found: &mut Messages, filter: &MessageFilter) -> Result<()> {
    found.extend(messages(tx, filter)?.into_iter().map(|message| (message.id, message)));
    Ok(())
}

/// Adds what the messages' Dequeue rules sent to ports, and what their Enqueue rules did that is about no other
/// document, such as the acknowledgement of their interchange.
fn add_port_messages(tx: &mut Tx, found: &mut Messages) -> Result<()> {
    let submissions = Vec::from_iter(found.values().map(|it| it.submission).collect::<BTreeSet<_>>());
    let (parents, limit) = (Vec::from_iter(found.keys().copied()), MAX_MESSAGES);
    let ids = tx.rows(
        "SELECT id FROM message WHERE id IN ?1 AND port <> ?3 UNION ALL SELECT id FROM message
         WHERE submission_id IN ?1 AND submission_id <> id AND (parent_id IN ?2 OR parent_id IS NULL AND port <> ?3) LIMIT ?4",
        &values![&submissions, &parents, ERROR_PORT, limit],
        |row| row.take(),
    )?;
    let mut related = messages(tx, &MessageFilter::of(ids))?;
    related.retain(|port_message| {
        let is_about = |message: &MessageSummary| {
            let has = |(name, value): (&str, &str)| {
                message.envelope.references.get(name).is_some_and(|all| all.contains(value))
            };
            message.submission == port_message.submission && port_message.envelope.each_reference().all(has)
        };
        port_message.parent.is_some() || found.values().any(is_about)
    });
    found.extend(related.into_iter().map(|message| (message.id, message)));
    Ok(())
}

/// The parts that are present, with commas between them.
fn list<const N: usize>(parts: [Option<String>; N]) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn of_submission(
    SubmissionSummary { id, envelope, received_at, outcome, error, replay_of, filtered_by, .. }: &SubmissionSummary,
) -> Vec<TraceEntry> {
    if envelope.metadata.contains_key(Envelope::ALERT) {
        return Vec::new();
    }
    let entry = |event, text| TraceEntry {
        at: *received_at,
        event,
        queue: envelope.into(),
        message: None,
        submission: *id,
        text,
    };
    let file = envelope.source.as_ref().and_then(|source| source.path.as_ref()).or(envelope.file_name.as_ref());
    let origin = list([
        replay_of.map(|old| format!("as a replay of submission {old}")),
        envelope.sender.as_ref().map(|sender| format!("from {sender}")),
        file.map(|file| format!("the file {file}")).or(envelope.id.as_ref().map(|id| format!("with the id {id}"))),
    ]);
    let end = match outcome {
        SubmissionOutcome::Queued => None,
        SubmissionOutcome::Filtered => {
            Some(entry("filtered", list([filtered_by.map(|rule| format!("by rule {rule}"))])))
        }
        SubmissionOutcome::Failed => Some(entry("refused", error.clone().unwrap_or_default())),
    };
    [entry("received", origin)].into_iter().chain(end).collect()
}

fn of_message(tx: &mut Tx, message: &MessageSummary, now: DateTime<Utc>) -> Result<Vec<TraceEntry>> {
    let MessageSummary { id, submission, envelope, state, batch, .. } = message;
    let entry = |at, event, text| TraceEntry {
        at,
        event,
        queue: QueueName::from(envelope),
        message: Some(*id),
        submission: *submission,
        text,
    };
    let mut entries = vec![match envelope.metadata.get(Envelope::ALERT) {
        Some(kind) => entry(message.created_at, "alert", kind.clone()),
        None => {
            let interface =
                envelope.keys.get(crate::Key::OutboundInterface).or(envelope.keys.get(crate::Key::InboundInterface));
            let text = list([
                interface.map(str::to_owned),
                message.port.as_ref().map(|port| format!("by the port {port}")),
                message.parent.map(|parent| format!("from message {parent}")),
            ]);
            entry(message.created_at, "queued", text)
        }
    }];
    let in_batch = || batch.map(|batch| format!("in batch {batch}"));
    let select =
        "SELECT recorded_at, event, error, filtered_by, actor, entry = (SELECT entries FROM message WHERE id = ?1)
        FROM audit_entry WHERE message_id = ?1 ORDER BY entry";
    entries.extend(tx.rows(select, &values![*id], |row| {
        let (at, event, error) = (row.take()?, row.take::<&str>()?.parse::<Event>()?, row.take()?);
        let filtered_by = row.take::<Option<i64>>()?.map(|rule| format!("by rule {rule}"));
        let actor = row.take::<Option<&str>>()?.map(|actor| format!("by {actor}"));
        let is_last: bool = row.take()?;
        Ok(entry(at, event.name(), list([in_batch().filter(|_| is_last), filtered_by, actor, error])))
    })?);
    // Receivers answer for a batch under its first member.
    let holder = batch.map(|batch| batches::first_member(tx, batch)).transpose()?.flatten().unwrap_or(*id);
    let select = "SELECT recorded_at, name FROM evidence WHERE message_id = ?1";
    entries.extend(tx.rows(select, &values![holder], |row| Ok(entry(row.take()?, "evidence", row.take()?)))?);
    if !matches!(state, State::Done | State::Failed) {
        let behind = message.blocked_by.map(|other| format!("blocked by message {other}"));
        entries.push(entry(now, state.name(), list([in_batch(), behind, message.error.clone()])));
    }
    Ok(entries)
}

fn of_expectation(expectation: &Expectation, found: &Messages) -> Vec<TraceEntry> {
    let Expectation { queue, state, message, opened_at, due_at, answer, answered_at, reason, .. } = expectation;
    let id = message.or(*answer).unwrap_or_default();
    let (message, submission) = found.get(&id).map_or((*message, id), |it| (Some(id), it.submission));
    let entry = |at, event, text| TraceEntry { at, event, queue: queue.clone(), message, submission, text };
    let title = expectation.title();
    let mut entries = Vec::new();
    if let Some(due_at) = *due_at {
        let closed = if *state == ExpectationState::Closed { "; closed since" } else { "" };
        entries.push(entry(
            *opened_at,
            "expected",
            format!("{title} by {}{closed}", due_at.format("%Y-%m-%d %H:%M:%S UTC")),
        ));
        if *state == ExpectationState::Overdue || answered_at.is_some_and(|at| at > due_at) {
            entries.push(entry(due_at, "overdue", title.clone()));
        }
    }
    if let Some(at) = *answered_at {
        let why = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        entries.push(entry(at.max(*opened_at), state.name(), format!("{title}{why}")));
    }
    entries
}
