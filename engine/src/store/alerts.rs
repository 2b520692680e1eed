//! Alerts: messages that the engine itself puts in a queue, in the transaction that has their cause.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::contents::ENVELOPE_OF_MESSAGE;
use super::queues::Queue;
use super::sql::values;
use super::submit::{Submission, submit};
use super::tx::Tx;
use crate::clock::time;
use crate::stream::Job;
use crate::{Envelope, Result};

/// So many alerts of one kind about one queue are raised within its `alert_after`. The rest become a summary.
pub(super) const MAX_IN_FLOOD: i64 = 10;
/// What the subject of a flood's row in `alert_state` starts with.
pub(super) const FLOOD: &str = "flood ";

pub(super) struct Alert {
    pub kind: &'static str,
    pub text: String,
    /// An object. Its null members are left out.
    pub details: Value,
}

impl Alert {
    /// None if neither the `envelope` nor the queue that it is `about` says where it goes.
    pub fn into_submission(self, tx: &mut Tx, about: &Queue, mut envelope: Envelope) -> Result<Option<Submission>> {
        if envelope.queue.is_empty() {
            let Some(alerts) = &about.settings.alerts else { return Ok(None) };
            (envelope.value_chain, envelope.queue) = (about.name.value_chain, alerts.clone());
        }
        envelope.fill_queue_keys(false);
        envelope.metadata.insert(Envelope::ALERT.to_owned(), self.kind.to_owned());
        let mut payload = json!({
            "alert": self.kind, "text": format!("{}: {}", about.name.name, self.text), "at": time(tx.now()?),
            "value_chain": about.name.value_chain, "queue": about.name.name, "references": envelope.references,
        });
        for (name, value) in self.details.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            payload[name] = value.clone();
        }
        let job = Job { envelope: Arc::new(envelope), payload: payload.to_string().into(), ..Job::default() };
        Ok(Some(Submission::unchanged(&job, Duration::ZERO)))
    }

    /// Raises it, if the queue has alerts.
    pub fn raise(self, tx: &mut Tx, about: &Queue) -> Result<()> {
        self.into_submission(tx, about, Envelope::default()).and_then(|raised| publish(tx, Vec::from_iter(raised)))
    }

    /// Raises it about a message or a submission, unless that is an alert itself or this is one of a flood.
    fn raise_about(mut self, tx: &mut Tx, about: &Queue, cause: &Envelope) -> Result<()> {
        if cause.metadata.contains_key(Envelope::ALERT) {
            return Ok(());
        }
        let (subject, now) = (format!("{FLOOD}{}", self.kind), tx.now()?);
        let events = tx.row(
            "INSERT INTO alert_state (queue_id, subject, since, events) VALUES (?1, ?2, ?3, 1)
             ON CONFLICT (queue_id, subject) DO UPDATE SET events = alert_state.events + 1 RETURNING events",
            &values![about.id, &subject, now],
            |row| row.take::<i64>(),
        )?;
        if events > Some(MAX_IN_FLOOD) {
            return Ok(());
        }
        for (name, value) in [("sender", &cause.sender), ("sender_id", &cause.id), ("file_name", &cause.file_name)] {
            self.details[name] = json!(value);
        }
        let envelope = Envelope { references: cause.references.clone(), ..Envelope::default() };
        self.into_submission(tx, about, envelope).and_then(|raised| publish(tx, Vec::from_iter(raised)))
    }
}

/// No Enqueue rule runs on an alert, since none could be allowed to refuse it.
pub(super) fn publish(tx: &mut Tx, mut alerts: Vec<Submission>) -> Result<()> {
    if alerts.is_empty() { Ok(()) } else { submit(tx, &mut alerts).map(drop) }
}

/// `batch` is present if all its members have failed with this one.
pub(super) fn message_failed(tx: &mut Tx, queue: &Queue, id: i64, batch: Option<i64>, reason: &str) -> Result<()> {
    if queue.settings.alerts.is_none() {
        return Ok(());
    }
    // The failure may be that the envelope is damaged.
    let select = format!("SELECT {ENVELOPE_OF_MESSAGE} FROM message m WHERE id = ?1");
    let mut envelope: Envelope =
        tx.row(&select, &values![id], |row| Ok(row.take_json().unwrap_or_default()))?.unwrap_or_default();
    // By this, the trace of each member has the alert.
    batch.iter().for_each(|batch| drop(envelope.add_reference(Envelope::BATCH_REFERENCE, &batch.to_string())));
    let text = match batch {
        Some(batch) => format!("batch {batch}, which starts with message {id}, failed: {reason}"),
        None => format!("message {id} failed: {reason}"),
    };
    let details = json!({ "message": id, "batch": batch, "reason": reason });
    Alert { kind: "failed", text, details }.raise_about(tx, queue, &envelope)
}

pub(super) fn submission_refused(tx: &mut Tx, queue: &Queue, id: i64, envelope: &Envelope, reason: &str) -> Result<()> {
    if queue.settings.alerts.is_none() {
        return Ok(());
    }
    let text = format!("submission {id} was refused: {reason}");
    let details = json!({ "submission": id, "reason": reason });
    Alert { kind: "refused", text, details }.raise_about(tx, queue, envelope)
}
