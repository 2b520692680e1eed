//! Stores submissions with their receipts and messages.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;

use super::compression::compress;
use super::effects::{Effects, Subject};
use super::group_commit::GroupCommit;
use super::publish::{NewRow, Publisher};
use super::queues::{Queue, Queues};
use super::salt::Salt;
use super::sql::values;
use super::tx::{Lock, Tx, index_key};
use super::{Store, alerts, conditions, marks, receipts, references, source_leases};
use crate::clock::millis;
use crate::stream::{Job, Output, SideEffect, Spool, Target};
use crate::{Enqueued, Envelope, Error, QueuedMessage, Result, SourceLease, SubmissionOutcome};

/// One call's results, or why nothing of it was stored.
type Stored = Result<Vec<Result<Enqueued>>>;
pub(super) type Submitters = GroupCommit<Vec<Submission>, Stored>;

/// A submission whose Enqueue chain has run.
pub(crate) struct Submission {
    pub envelope: Arc<Envelope>,
    pub payload: Bytes,
    pub delay: Duration,
    pub chain: Option<i64>,
    pub log: Option<String>,
    /// Why a rule failed it for good. It then has no outputs.
    pub error: Option<String>,
    pub outputs: Spool,
    pub filtered_by: Option<i64>,
    pub replay_of: Option<i64>,
    pub side_effects: Vec<(Target, SideEffect)>,
    pub compressed: OnceLock<Compressed>,
}

/// A submission's payloads as they are stored.
pub(crate) struct Compressed {
    pub original: Bytes,
    /// That of its only message, if rules changed it. Those of several messages may be spooled, and come later.
    pub only_body: Option<Bytes>,
}

impl Submission {
    pub fn compressed(&self) -> &Compressed {
        self.compressed.get_or_init(|| {
            let changed = self.outputs.only().filter(|output| !is_same(&output.payload[..], &self.payload));
            Compressed {
                original: compress(&self.payload, None),
                only_body: changed.map(|output| compress(&output.payload, Some(&self.payload))),
            }
        })
    }

    /// One that no rule has touched.
    pub fn unchanged(job: &Job, delay: Duration) -> Self {
        Self {
            envelope: job.envelope.clone(),
            payload: job.payload.clone(),
            delay,
            chain: None,
            log: None,
            error: None,
            outputs: Spool::unchanged(job),
            filtered_by: None,
            replay_of: None,
            side_effects: Vec::new(),
            compressed: OnceLock::new(),
        }
    }

    /// A submission that failed leaves no receipt, and a replay has had one.
    fn for_receipt(&self) -> Option<receipts::Original<'_>> {
        (self.error.is_none() && self.replay_of.is_none()).then(|| (&*self.envelope, &self.payload[..]))
    }

    fn outcome(&self) -> SubmissionOutcome {
        match (&self.error, self.outputs.len()) {
            (Some(_), _) => SubmissionOutcome::Failed,
            (None, 0) => SubmissionOutcome::Filtered,
            (None, _) => SubmissionOutcome::Queued,
        }
    }
}

fn is_same<T: PartialEq + ?Sized>(one: &T, other: &T) -> bool {
    std::ptr::eq(one, other) || one == other
}

/// A message's envelope as it is stored, unless it equals its submission's.
pub(super) fn changed_envelope(original: &Envelope, output: &Output, salt: Salt) -> Option<String> {
    (!is_same(original, &output.envelope)).then(|| salt.stored_text(&output.envelope))
}

/// Submissions' envelopes as JSON. Neighbours often have one envelope, and comparing is cheaper than writing it again.
pub(super) struct EnvelopeTexts(Vec<(String, usize)>);

impl EnvelopeTexts {
    pub fn of(submissions: &[Submission], salt: Salt) -> Self {
        let runs = submissions.chunk_by(|one, next| one.envelope == next.envelope);
        Self(runs.map(|run| (salt.stored_text(&run[0].envelope), run.len())).collect())
    }

    /// One for each submission.
    pub fn iter(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|(text, count)| std::iter::repeat_n(text, *count))
    }
}

/// How many messages a submission's Enqueue chain sent to each port. A replay's include those that it did not repeat.
pub(crate) type PortCounts = BTreeMap<String, u64>;

pub(crate) fn count_ports(outputs: &mut Spool) -> Result<PortCounts> {
    let mut counts = PortCounts::new();
    outputs.for_each(|output| {
        output.port.iter().for_each(|port| *counts.entry(port.clone()).or_default() += 1);
        Ok(())
    })?;
    Ok(counts)
}

impl Store {
    /// As [`Store::submit`], unless another node has taken the source over.
    pub fn submit_under_lease(&self, mut submissions: Vec<Submission>, lease: &SourceLease) -> Stored {
        self.write(|tx| source_leases::check(tx, lease).and_then(|()| submit(tx, &mut submissions)))
    }

    /// Gives each submission's own result, which is an error only for a duplicate, or if its rules have to run again.
    pub fn submit(&self, mut submissions: Vec<Submission>) -> Stored {
        if let Some(results) = self.submit_express(&submissions, None)? {
            return Ok(results);
        }
        let Some(submitters) = &self.submitters else { return self.write(|tx| submit(tx, &mut submissions)) };
        let stored = submitters.submit(submissions, |calls| self.submit_together(calls));
        stored.unwrap_or_else(|| Err(Error::damaged("a write panicked")))
    }

    /// Stores the submissions of several calls as one batch.
    fn submit_together(&self, calls: Vec<Vec<Submission>>) -> Vec<Stored> {
        let counts: Vec<usize> = calls.iter().map(Vec::len).collect();
        let mut all: Vec<Submission> = calls.into_iter().flatten().collect();
        match self.write(|tx| submit(tx, &mut all)).map(Vec::into_iter) {
            Ok(mut results) => counts.iter().map(|count| Ok(results.by_ref().take(*count).collect())).collect(),
            Err(error) if error.is_retryable() || counts.len() == 1 => vec![Err(error); counts.len()],
            // Store each call separately, so that one bad call does not fail the others.
            Err(_) => {
                let mut rest = &mut all[..];
                let own = counts.iter().map(|count| rest.split_off_mut(..*count).expect("they were counted"));
                own.map(|own| self.write(|tx| submit(tx, own))).collect()
            }
        }
    }
}

pub(super) fn submit(tx: &mut Tx, submissions: &mut [Submission]) -> Result<Vec<Result<Enqueued>>> {
    let mut queues = Queues::default();
    let now = tx.now()?;
    let home_queues =
        submissions.iter().map(|submission| queues.of(tx, &submission.envelope)).collect::<Result<Vec<_>>>()?;
    let mut refusals =
        receipts::issue(tx, &submissions.iter().map(Submission::for_receipt).collect::<Vec<_>>(), &home_queues)?;
    let to_run_again = marks::check(tx, submissions, &mut refusals)?;
    receipts::withdraw(tx, to_run_again.iter().filter_map(|at| submissions[*at].for_receipt()))?;
    let salt = Salt::draw()?;
    lock_order_keys(tx, submissions, &mut queues)?;
    let id_count = |submission: &Submission| submission.outputs.len().max(1);
    let wanted =
        submissions.iter().zip(&refusals).filter(|(_, refusal)| refusal.is_none()).map(|(each, _)| id_count(each));
    let all_ids = tx.sql.new_ids(wanted.sum())?;

    let mut ids = all_ids.as_slice();
    let mut publisher = Publisher::default();
    let mut results = Vec::with_capacity(submissions.len());
    let mut with_ports = Vec::new();
    let mut names = BTreeMap::<i64, Arc<str>>::new();
    let mut effects = Effects::default();
    for ((submission, refusal), home) in submissions.iter_mut().zip(refusals).zip(&home_queues) {
        if let Some(duplicate) = refusal {
            results.push(Err(duplicate));
            continue;
        }
        let own_ids = ids.split_off(..id_count(submission)).expect("enough were drawn");
        let only_body = submission.outputs.only().map(|_| submission.compressed().only_body.clone());
        let Submission { envelope, payload, delay, outputs, side_effects, .. } = submission;
        let mut by_suffix = foldhash::HashMap::default();
        let mut messages = Vec::with_capacity(outputs.len());
        let mut has_ports = false;
        let stored_parts = |output: &Output| {
            let changed = || (!is_same(&output.payload[..], payload)).then(|| compress(&output.payload, None));
            (changed_envelope(envelope, output, salt), only_body.clone().unwrap_or_else(changed))
        };
        outputs.for_each_with(stored_parts, |output, (envelope, payload)| {
            let id = own_ids[messages.len()];
            let queue = queues.of(tx, &output.envelope)?;
            let name = names.entry(queue.id).or_insert_with(|| queue.name.name.as_str().into());
            messages.push(QueuedMessage { id, queue: name.clone() });
            if !side_effects.is_empty() {
                by_suffix.insert(output.suffix.clone(), (id, queue.clone()));
            }
            let is_delayed = !delay.is_zero() && output.port.is_none();
            has_ports |= output.port.is_some();
            let row = NewRow {
                id,
                queue,
                submission: own_ids[0],
                has_siblings: own_ids.len() > 1,
                parent: None,
                port: output.port.clone(),
                order_key: output.envelope.order_key.as_deref().map(|key| index_key(key).into_owned()),
                due_at: if is_delayed { now + millis(*delay) } else { 0 },
                size: output.payload.len(),
                references: references::of_envelope(&output.envelope),
                envelope,
                payload,
            };
            publisher.push(tx, row)
        })?;
        let whole = Subject { queue: home, submission: own_ids[0], id: own_ids[0], is_dequeue: false };
        for (name, value) in if messages.is_empty() { references::of_envelope(envelope) } else { Vec::new() } {
            effects.add(whole, SideEffect::Reference { name, value });
        }
        for (target, side_effect) in side_effects.iter() {
            let subject = match target {
                Target::Output(suffix) => by_suffix.get(suffix).map(|(id, queue)| Subject { queue, id: *id, ..whole }),
                _ => Some(whole),
            };
            // A replay has withheld that output, so no answer is due for it.
            if subject.is_some() || !matches!(side_effect, SideEffect::Expect { .. }) {
                effects.add(subject.unwrap_or(whole), side_effect.clone());
            }
        }
        if has_ports {
            with_ports.push((own_ids[0], count_ports(outputs)?));
        }
        results.push(Ok(Enqueued { submission: own_ids[0], messages, ..Enqueued::default() }));
    }
    publisher.flush(tx)?;
    insert_originals(tx, submissions, &home_queues, &results, &with_ports, salt)?;
    effects.write(tx)?;
    conditions::note_arrivals(tx, queues.named())?;
    for ((submission, result), home) in submissions.iter().zip(&results).zip(&home_queues) {
        if let (Some(reason), Ok(stored), Some(_)) = (&submission.error, result, &home.settings.alerts) {
            alerts::submission_refused(tx, home, stored.submission, &with_references(submission), reason)?;
        }
    }
    Ok(results)
}

/// Its envelope, with the references that its rules had set when they failed.
fn with_references(submission: &Submission) -> Envelope {
    let mut envelope = Envelope::clone(&submission.envelope);
    for (_, side_effect) in &submission.side_effects {
        if let SideEffect::Reference { name, value } = side_effect {
            // Those beyond the limit are left out.
            let _ = envelope.add_reference(name, value);
        }
    }
    envelope
}

/// Ids must be drawn under these locks, or a key's messages could commit out of the order of their ids.
pub(super) fn lock_order_keys(tx: &mut Tx, submissions: &mut [Submission], queues: &mut Queues) -> Result<()> {
    if !tx.sql.writers_overlap() {
        return Ok(());
    }
    let mut locks = Vec::new();
    for submission in submissions {
        submission.outputs.for_each(|output| {
            let Some(key) = &output.envelope.order_key else { return Ok(()) };
            locks.push(Lock::order_key(queues.of(tx, &output.envelope)?.id, &index_key(key)));
            Ok(())
        })?;
    }
    tx.lock(locks)
}

fn insert_originals(
    tx: &mut Tx,
    submissions: &[Submission],
    home_queues: &[Arc<Queue>],
    results: &[Result<Enqueued>],
    with_ports: &[(i64, PortCounts)],
    salt: Salt,
) -> Result<()> {
    let port_counts: BTreeMap<i64, String> = with_ports
        .iter()
        .map(|(id, counts)| (*id, serde_json::to_string(counts).expect("counts are plain data")))
        .collect();
    let now = tx.now()?;
    let texts = EnvelopeTexts::of(submissions, salt);
    let rows = submissions.iter().zip(texts.iter()).zip(home_queues).zip(results).filter_map(
        |(((each, envelope), home), result)| {
            Some(values![
                result.as_ref().ok()?.submission,
                home.id,
                now,
                each.outcome().name(),
                each.filtered_by,
                each.chain,
                each.replay_of,
                port_counts.get(&result.as_ref().ok()?.submission),
                each.error.as_ref(),
                each.log.as_ref(),
                envelope,
                &each.compressed().original[..]
            ])
        },
    );
    let columns = [
        "id",
        "queue_id",
        "received_at",
        "outcome",
        "filtered_by",
        "chain_id",
        "replay_of",
        "port_counts",
        "error",
        "log",
        "envelope",
        "stored_payload",
    ];
    tx.insert("submission", &columns, &rows.collect::<Vec<_>>())
}
