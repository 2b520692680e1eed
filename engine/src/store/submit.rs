//! Stores submissions with their receipts and messages.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashSet;

use super::Store;
use super::group_commit::GroupCommit;
use super::publish::{NewRow, Publisher};
use super::queues::{Queue, Queues};
use super::sql::values;
use super::tx::{Lock, Tx, index_key};
use crate::clock::millis;
use crate::stream::{Output, Spool};
use crate::{Enqueued, Envelope, Error, QueuedMessage, Result, SubmissionOutcome};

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
    pub replay_of: Option<i64>,
}

impl Submission {
    fn outcome(&self) -> SubmissionOutcome {
        match (&self.error, self.outputs.len()) {
            (Some(_), _) => SubmissionOutcome::Failed,
            (None, 0) => SubmissionOutcome::Filtered,
            (None, _) => SubmissionOutcome::Queued,
        }
    }
}

/// A message's envelope and payload, each absent where its submission's holds.
pub(super) fn changes(envelope: &Envelope, payload: &[u8], output: &Output) -> (Option<String>, Option<Bytes>) {
    let is_same_envelope = std::ptr::eq(&*output.envelope, envelope) || *output.envelope == *envelope;
    let is_same_payload = std::ptr::eq(&*output.payload, payload) || output.payload == payload;
    ((!is_same_envelope).then(|| output.envelope.to_json()), (!is_same_payload).then(|| output.payload.clone()))
}

/// Submissions' envelopes as JSON. Neighbours often have one envelope, and comparing is cheaper than writing it again.
pub(super) struct EnvelopeTexts(Vec<(String, usize)>);

impl EnvelopeTexts {
    pub fn of(submissions: &[Submission]) -> Self {
        let runs = submissions.chunk_by(|one, next| one.envelope == next.envelope);
        Self(runs.map(|run| (run[0].envelope.to_json(), run.len())).collect())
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

pub(super) fn receipt_key(envelope: &Envelope) -> Option<String> {
    let parts = (envelope.value_chain, &envelope.sender, envelope.id.as_ref()?);
    Some(index_key(&serde_json::to_string(&parts).expect("these are plain data")).into_owned())
}

impl Store {
    /// Which of these have a receipt.
    pub fn find_duplicates(&self, envelopes: &[&Envelope]) -> Result<Vec<bool>> {
        let keys: Vec<_> = envelopes.iter().map(|envelope| receipt_key(envelope)).collect();
        let asked: Vec<&str> = keys.iter().flatten().map(String::as_str).collect();
        let mut found = HashSet::<String>::default();
        if !asked.is_empty() {
            found.extend(self.quick_read(|tx| {
                // With the expiry in the statement, PostgreSQL may go by that index and read every receipt.
                let select = "SELECT receipt_key, expires_at FROM receipt WHERE receipt_key IN ?1";
                let receipts =
                    tx.rows(select, &values![&asked], |row| Ok((row.take::<String>()?, row.take::<i64>()?)))?;
                let now = if receipts.is_empty() { 0 } else { tx.now()? };
                Ok(receipts.into_iter().filter_map(move |(key, expires_at)| (expires_at > now).then_some(key)))
            })?);
        }
        Ok(keys.iter().map(|key| key.as_ref().is_some_and(|key| found.contains(key))).collect())
    }

    /// Gives each submission's own result, which is an error only for a duplicate.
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
            // What is wrong with one call must not refuse the others for good.
            Err(_) => {
                let mut rest = &mut all[..];
                let own = counts.iter().map(|count| rest.split_off_mut(..*count).expect("they were counted"));
                own.map(|own| self.write(|tx| submit(tx, own))).collect()
            }
        }
    }
}

pub(super) fn submit(tx: &mut Tx, submissions: &mut [Submission]) -> Result<Vec<Result<Enqueued>>> {
    let (mut queues, now) = (Queues::default(), tx.now()?);
    let homes = submissions.iter().map(|submission| queues.of(tx, &submission.envelope)).collect::<Result<Vec<_>>>()?;
    let accepted = issue_receipts(tx, submissions, &homes)?;
    lock_order_keys(tx, submissions, &mut queues)?;
    let id_count = |submission: &Submission| submission.outputs.len().max(1);
    let wanted = submissions.iter().zip(&accepted).filter(|(_, accepted)| **accepted).map(|(each, _)| id_count(each));
    let all_ids = tx.sql.new_ids(wanted.sum())?;

    let (mut ids, mut publisher) = (all_ids.as_slice(), Publisher::default());
    let (mut results, mut with_ports) = (Vec::with_capacity(submissions.len()), Vec::new());
    let mut names = BTreeMap::<i64, Arc<str>>::new();
    for (submission, is_accepted) in submissions.iter_mut().zip(accepted) {
        if !is_accepted {
            results.push(Err(Error::duplicate(&submission.envelope)));
            continue;
        }
        let own_ids = ids.split_off(..id_count(submission)).expect("enough were drawn");
        let Submission { envelope, payload, delay, outputs, .. } = submission;
        let (mut messages, mut has_ports) = (Vec::with_capacity(outputs.len()), false);
        outputs.for_each(|output| {
            let (id, queue) = (own_ids[messages.len()], queues.of(tx, &output.envelope)?);
            let name = names.entry(queue.id).or_insert_with(|| queue.name.name.as_str().into());
            messages.push(QueuedMessage { id, queue: name.clone() });
            let (envelope, payload) = changes(envelope, payload, output);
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
                envelope,
                payload,
            };
            publisher.push(tx, row)
        })?;
        if has_ports {
            with_ports.push((own_ids[0], count_ports(outputs)?));
        }
        results.push(Ok(Enqueued { submission: own_ids[0], messages, ..Enqueued::default() }));
    }
    publisher.flush(tx)?;
    insert_originals(tx, submissions, &homes, &results, &with_ports)?;
    Ok(results)
}

/// Gives false for each duplicate, of an earlier submission or of one in this batch.
fn issue_receipts(tx: &mut Tx, submissions: &[Submission], homes: &[Arc<Queue>]) -> Result<Vec<bool>> {
    let wants_one = |submission: &Submission| submission.error.is_none() && submission.replay_of.is_none();
    let keys: Vec<_> = submissions.iter().map(|each| receipt_key(&each.envelope).filter(|_| wants_one(each))).collect();
    let (mut by_window, mut seen) = (BTreeMap::<Duration, Vec<&str>>::new(), HashSet::default());
    for (key, home) in keys.iter().zip(homes) {
        if let Some(key) = key.as_deref().filter(|key| seen.insert(*key)) {
            by_window.entry(home.settings.duplicate_window).or_default().push(key);
        }
    }
    let (mut issued, now) = (HashSet::<String>::default(), tx.now()?);
    for (window, keys) in &by_window {
        // The ORDER BY keeps concurrent writers from deadlock.
        issued.extend(tx.rows(
            "INSERT INTO receipt (receipt_key, expires_at) SELECT k.value, ?2 FROM texts(?1) k ORDER BY k.value
             ON CONFLICT (receipt_key) DO UPDATE SET expires_at = excluded.expires_at WHERE receipt.expires_at <= ?3
             RETURNING receipt_key",
            &values![keys, now + millis(*window), now],
            |row| row.take::<String>(),
        )?);
    }
    Ok(keys.iter().map(|key| key.as_ref().is_none_or(|key| issued.remove(key))).collect())
}

/// Ids must be drawn under these locks, or a key's messages could commit out of the order of their ids.
fn lock_order_keys(tx: &mut Tx, submissions: &mut [Submission], queues: &mut Queues) -> Result<()> {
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
    homes: &[Arc<Queue>],
    results: &[Result<Enqueued>],
    with_ports: &[(i64, PortCounts)],
) -> Result<()> {
    let port_counts: BTreeMap<i64, String> = with_ports
        .iter()
        .map(|(id, counts)| (*id, serde_json::to_string(counts).expect("counts are plain data")))
        .collect();
    let now = tx.now()?;
    let texts = EnvelopeTexts::of(submissions);
    let rows = submissions.iter().zip(texts.iter()).zip(homes).zip(results).filter_map(
        |(((each, envelope), home), result)| {
            Some(values![
                result.as_ref().ok()?.submission,
                home.id,
                now,
                each.outcome().name(),
                each.chain,
                each.replay_of,
                port_counts.get(&result.as_ref().ok()?.submission),
                each.error.as_ref(),
                each.log.as_ref(),
                envelope,
                &each.payload[..]
            ])
        },
    );
    let columns = [
        "id",
        "queue_id",
        "received_at",
        "outcome",
        "chain_id",
        "replay_of",
        "port_counts",
        "error",
        "log",
        "envelope",
        "payload",
    ];
    tx.insert("submission", &columns, &rows.collect::<Vec<_>>())
}
