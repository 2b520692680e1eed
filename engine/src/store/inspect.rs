//! Finds and shows stored messages and submissions.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use super::batches::IN_BATCH;
use super::compression::decompress;
use super::queues::Queues;
use super::selection::{MESSAGE_ENVELOPE, MESSAGES, Selection, of_last_entry};
use super::sql::{Row, values};
use super::tx::Tx;
use super::{Store, dependencies, expectations, order, references};
use crate::clock::time;
use crate::stream::full_id;
use crate::{
    AuditEntry, Error, MessageDetails, MessageFilter, MessageSummary, OutputMessage, Result, State, SubmissionDetails,
    SubmissionSummary,
};

impl Store {
    pub fn messages(&self, filter: &MessageFilter) -> Result<Vec<MessageSummary>> {
        self.read(|tx| messages(tx, filter))
    }

    pub fn count_messages(&self, filter: &MessageFilter) -> Result<u64> {
        self.read(|tx| Selection::of_messages(tx, filter)?.count(tx, MESSAGES))
    }

    /// Whether a message that passes the filter is neither done nor failed.
    pub fn has_unsettled(&self, filter: &MessageFilter) -> Result<bool> {
        let first = filter.page(1);
        self.read(|tx| {
            let mut selection = Selection::of_messages(tx, &first)?;
            selection
                .require("m.queue_id IN (SELECT id FROM queue) AND m.state IN ('ready', 'leased', 'waiting', 'held')");
            Ok(selection.count(tx, MESSAGES)? > 0)
        })
    }

    pub fn submissions(&self, filter: &MessageFilter) -> Result<Vec<SubmissionSummary>> {
        self.read(|tx| submissions(tx, filter))
    }

    pub fn submission_ids(&self, filter: &MessageFilter) -> Result<Vec<i64>> {
        self.read(|tx| Selection::of_submissions(filter, tx.now()?).ids(tx, "submission s"))
    }

    pub fn count_submissions(&self, filter: &MessageFilter) -> Result<u64> {
        self.read(|tx| Selection::of_submissions(filter, tx.now()?).count(tx, "submission s"))
    }

    pub fn message(&self, id: i64) -> Result<Option<MessageDetails>> {
        self.read(|tx| {
            let Some(summary) = messages(tx, &MessageFilter::of([id]))?.pop() else { return Ok(None) };
            let Some(submission) = submission(tx, summary.submission)? else { return Ok(None) };
            let payload = changed_payload(tx, id, &submission.original)?.unwrap_or_else(|| submission.original.clone());
            let children = tx.rows(
                "SELECT id FROM message WHERE submission_id = ?1 AND submission_id <> id AND parent_id = ?2 ORDER BY id",
                &values![summary.submission, id],
                |row| row.take(),
            )?;
            let evidence = super::connector_records::evidence(tx, id)?;
            let references = references::read(tx, &[id])?.into_iter().map(|(_, name, value)| (name, value)).collect();
            let (trail, expectations) = (trail(tx, id)?, expectations::of_messages(tx, &[id])?);
            let corrected_as = super::correction::corrected_as(tx, id)?;
            Ok(Some(MessageDetails { corrected_as, summary, payload, submission, trail, children, evidence, references, expectations }))
        })
    }

    pub fn submission(&self, id: i64) -> Result<Option<SubmissionDetails>> {
        self.read(|tx| submission(tx, id))
    }
}

fn changed_payload(tx: &mut Tx, id: i64, original: &[u8]) -> Result<Option<Vec<u8>>> {
    let select =
        format!("SELECT m.has_body <> 0 AND b.message_id IS NULL, b.stored_payload FROM {MESSAGES} WHERE m.id = ?1");
    match tx.row(&select, &values![id], |row| Ok((row.take()?, row.take::<Option<Vec<u8>>>()?)))? {
        Some((true, _)) => Err(Error::damaged(format!("the body of message {id} is missing"))),
        Some((_, Some(stored))) => Ok(Some(decompress(&stored, Some(original))?.into_owned())),
        _ => Ok(None),
    }
}

pub(super) fn messages(tx: &mut Tx, filter: &MessageFilter) -> Result<Vec<MessageSummary>> {
    let now = tx.now()?;
    let mut selection = Selection::of_messages(tx, filter)?;
    let columns = format!(
        "m.state, m.due_at, m.id, m.submission_id, m.parent_id, m.port, {MESSAGE_ENVELOPE}, m.size, m.blocked, m.attempts,
         m.error, m.created_at, {}, {}, m.batch_id, CASE WHEN m.blocked = 1 AND m.due_at <> {IN_BATCH} THEN {} END, m.queue_id",
        of_last_entry("event"), of_last_entry("filtered_by"), order::oldest("m.queue_id", "m.order_key")
    );
    let (select, parameters) = selection.statement(tx, &columns, MESSAGES)?;
    let found = tx.rows(&select, &parameters, |row| {
        let (state, due_at): (State, i64) = (row.take::<&str>()?.parse()?, row.take()?);
        let state = if state == State::Waiting && due_at <= now { State::Ready } else { state };
        let summary = MessageSummary {
            id: row.take()?,
            submission: row.take()?,
            parent: row.take()?,
            port: row.take()?,
            envelope: row.take_json()?,
            size: row.take()?,
            blocked: row.take()?,
            attempts: row.take()?,
            error: row.take()?,
            created_at: row.take()?,
            outcome: row.take::<Option<&str>>()?.and_then(|event| event.parse().ok()),
            filtered_by: row.take()?,
            batch: row.take()?,
            blocked_by: row.take()?,
            due_at: (matches!(state, State::Waiting | State::Leased) && due_at < IN_BATCH).then(|| time(due_at)),
            finished_at: matches!(state, State::Done | State::Failed).then(|| time(due_at)),
            state,
        };
        Ok((summary, row.take::<i64>()?))
    })?;
    let mut awaited = foldhash::HashMap::default();
    let with_dependency = |(mut summary, queue): (MessageSummary, i64)| {
        if summary.state == State::Ready && summary.blocked_by.is_none() {
            if let Entry::Vacant(unknown) = awaited.entry(queue) {
                let queue = Queues::default().by_id(tx, queue)?;
                unknown.insert(dependencies::oldest_awaited(tx, &queue)?);
            }
            summary.blocked_by = awaited[&queue].filter(|oldest| *oldest < summary.id);
        }
        Ok(summary)
    };
    found.into_iter().map(with_dependency).collect()
}

pub(super) fn submissions(tx: &mut Tx, filter: &MessageFilter) -> Result<Vec<SubmissionSummary>> {
    let mut selection = Selection::of_submissions(filter, tx.now()?);
    let (select, parameters) = selection.statement(tx, SUBMISSION_COLUMNS, "submission s")?;
    tx.rows(&select, &parameters, read_submission)
}

pub(super) const SUBMISSION_COLUMNS: &str =
    "s.id, s.envelope, s.received_at, s.outcome, s.error, s.replay_of, s.replayed_as, s.filtered_by";

pub(super) fn read_submission(row: &mut Row) -> Result<SubmissionSummary> {
    Ok(SubmissionSummary {
        id: row.take()?,
        envelope: row.take_json()?,
        received_at: row.take()?,
        outcome: row.take::<&str>()?.parse()?,
        error: row.take()?,
        replay_of: row.take()?,
        replayed_as: row.take()?,
        filtered_by: row.take()?,
    })
}

/// The ids of a submission's kept messages, in order.
pub(super) fn messages_of(tx: &mut Tx, submission: i64) -> Result<Vec<i64>> {
    tx.rows(
        "SELECT id FROM message WHERE id = ?1 AND submission_id = ?1
         UNION ALL SELECT id FROM message WHERE submission_id = ?1 AND submission_id <> id ORDER BY 1",
        &values![submission],
        |row| row.take(),
    )
}

fn submission(tx: &mut Tx, id: i64) -> Result<Option<SubmissionDetails>> {
    let mut messages = messages_of(tx, id)?;
    let select = format!(
        "SELECT {SUBMISSION_COLUMNS}, s.stored_payload, c.links, s.log, s.actor FROM submission s LEFT JOIN chain c ON c.id = s.chain_id WHERE s.id = ?1"
    );
    tx.row(&select, &values![id], |row| {
        let summary = read_submission(row)?;
        let original = decompress(row.take()?, None)?.into_owned();
        let chain = row.take_json()?;
        let log = row.take_json()?;
        let actor = row.take()?;
        Ok(SubmissionDetails { summary, original, chain, log, actor, messages: std::mem::take(&mut messages) })
    })
}

fn trail(tx: &mut Tx, message: i64) -> Result<Vec<AuditEntry>> {
    let mut delivered = tx.rows(
        "SELECT entry, suffix, envelope, payload FROM delivered WHERE message_id = ?1 ORDER BY entry, ordinal",
        &values![message],
        |row| {
            let entry = row.take::<i64>()?;
            let id = full_id(&message.to_string(), row.take()?);
            Ok((entry, OutputMessage { id, port: None, envelope: Arc::new(row.take_json()?), payload: row.take()? }))
        },
    )?;
    tx.rows(
        "SELECT a.entry, a.recorded_at, a.attempt, a.event, c.links, a.error, a.log, a.filtered_by, a.actor
         FROM audit_entry a LEFT JOIN chain c ON c.id = a.chain_id WHERE a.message_id = ?1 ORDER BY a.entry",
        &values![message],
        |row| {
            let entry: i64 = row.take()?;
            Ok(AuditEntry {
                at: row.take()?,
                attempt: row.take()?,
                event: row.take::<&str>()?.parse()?,
                chain: row.take_json()?,
                error: row.take()?,
                log: row.take_json()?,
                filtered_by: row.take()?,
                actor: row.take()?,
                delivered: delivered.extract_if(.., |(of, _)| *of == entry).map(|(_, output)| output).collect(),
            })
        },
    )
}
