//! Runs one source: holds its lease, enqueues its items in batches, and tells it what became of them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use message_transform::{ConnectorState, Enqueued, Error, FailureKind, FilePlace, QueueName, SourceItem, SourceLease};

use super::backoff::Backoff;
use super::status::Status;
use super::{Shared, Stop, TICK, sleep};
use crate::{Incoming, Outcome, Pace, Source};

/// How long a source that stops has to store what it has read.
const DRAIN_TIME: Duration = Duration::from_secs(5);
const CHECK_LEASE_EVERY: Duration = Duration::from_secs(1);
/// Those of a queue that does not exist yet.
const DEFAULT_ATTEMPTS: u32 = 5;
/// An item that has not been offered for this long has been taken away.
const FORGET_AFTER: Duration = Duration::from_secs(24 * 3600);

/// How an item has fared so far.
struct Failures {
    /// How often it has crashed or timed out a rule.
    crashes: u32,
    backoff: Backoff,
    last: Instant,
}

pub struct Intake {
    shared: Arc<Shared>,
    node: i64,
    queue: QueueName,
    source: Box<dyn Source>,
    status: Arc<Status>,
    stop: Stop,
    fence: i64,
    lease: Option<SourceLease>,
    /// When it was last known that this node may read the source. Absent until the source has started.
    confirmed_at: Option<Instant>,
    saved_cursor: Option<String>,
    pace: Pace,
    /// By item id.
    failures: HashMap<String, Failures>,
}

impl Intake {
    pub(super) fn new(
        shared: Arc<Shared>,
        node: i64,
        source: Box<dyn Source>,
        status: Arc<Status>,
        stop: &Stop,
    ) -> Self {
        Self {
            shared,
            node,
            queue: status.queue(),
            pace: Pace::new(1..=source.largest_batch()),
            source,
            status,
            stop: stop.clone(),
            fence: fastrand::i64(..),
            lease: None,
            confirmed_at: None,
            saved_cursor: None,
            failures: HashMap::new(),
        }
    }

    pub fn run(mut self) {
        self.source.attach(&self.shared.engine);
        let mut backoff = Backoff::default();
        while !self.stop.is_set() {
            if self.status.is_paused() {
                self.drain();
                sleep(Duration::MAX, || self.stop.is_set() || !self.status.is_paused());
                continue;
            }
            let wait = match self.step() {
                Ok(wait) => {
                    backoff = Backoff::default();
                    wait
                }
                Err(error) => {
                    self.status.set(ConnectorState::Down, Some(&format!("{error:#}")));
                    backoff.next()
                }
            };
            sleep(wait, || self.stop.is_set() || self.status.is_paused());
        }
        self.drain();
    }

    fn drain(&mut self) {
        let started = Instant::now();
        while self.source.stop() && started.elapsed() < DRAIN_TIME && !self.shared.shutdown.is_abandoning() {
            if self.take_batch().is_err() {
                std::thread::sleep(TICK);
            }
        }
        self.release();
    }

    /// Takes one batch, and gives the wait before the next.
    fn step(&mut self) -> Result<Duration> {
        if !self.hold_lease()? {
            self.status.set(ConnectorState::Standby, None);
            return Ok(TICK);
        }
        let is_idle = !self.take_batch()?;
        self.status.set(ConnectorState::Up, self.source.problem().as_deref());
        Ok(if is_idle { self.source.idle_time() } else { Duration::ZERO })
    }

    /// False if there was no item.
    fn take_batch(&mut self) -> Result<bool> {
        let items = self.source.poll(self.pace.size())?;
        let has_items = !items.is_empty();
        if has_items {
            // The items' ids may rest on it.
            self.save_cursor()?;
            self.enqueue(items)?;
        }
        self.save_cursor()?;
        Ok(has_items)
    }

    /// False while another node has the source.
    fn hold_lease(&mut self) -> Result<bool> {
        if self.confirmed_at.is_some_and(|at| at.elapsed() < CHECK_LEASE_EVERY) {
            return Ok(true);
        }
        let name = self.source.lease_name().inspect_err(|_| self.release())?;
        let is_unchanged = self.confirmed_at.is_some() && self.lease.as_ref().map(|it| &it.name) == name.as_ref();
        let is_held = |lease| self.shared.engine.holds_source(lease);
        if !(is_unchanged && self.lease.as_ref().map_or(Ok(true), is_held)?) {
            self.release();
            if let Some(name) = name {
                let lease = SourceLease { name, fence: self.fence };
                let Some(cursor) = self.shared.engine.acquire_source(self.node, &lease)? else { return Ok(false) };
                (self.lease, self.saved_cursor) = (Some(lease), cursor);
            }
            self.source.start(self.saved_cursor.as_deref())?;
        }
        self.confirmed_at = Some(Instant::now());
        self.failures.retain(|_, failures| failures.last.elapsed() < FORGET_AFTER);
        Ok(true)
    }

    /// If the database is away, the lease is kept in mind, to be released or renewed later.
    fn release(&mut self) {
        self.source.stop();
        self.confirmed_at = None;
        self.lease.take_if(|lease| self.shared.engine.release_source(lease).is_ok());
    }

    fn save_cursor(&mut self) -> Result<()> {
        let changed = self.source.cursor().filter(|cursor| Some(cursor) != self.saved_cursor.as_ref());
        if let Some((lease, cursor)) = self.lease.as_ref().zip(changed) {
            self.shared.engine.save_cursor(lease, &cursor)?;
            self.saved_cursor = Some(cursor);
        }
        Ok(())
    }

    /// An error means that the queue can take nothing just now. The source has been told by then.
    fn enqueue(&mut self, items: Vec<Incoming>) -> Result<()> {
        let started = Instant::now();
        let labels: Vec<(String, String)> = items.iter().map(|item| (item.id.clone(), item.name.clone())).collect();
        let results = self.submit(items);
        self.pace.record(results.len(), started.elapsed());

        let mut obstacle = None;
        let mut outcomes = Vec::with_capacity(results.len());
        for ((id, name), result) in labels.into_iter().zip(results) {
            self.shared.observer.submitted(&self.queue, &result, started.elapsed());
            outcomes.push(self.outcome(id, &name, result).unwrap_or_else(|error| {
                obstacle.get_or_insert(anyhow!("{name} stays where it is: {error}"));
                Outcome::Unavailable
            }));
        }
        self.settle(&outcomes)?;
        obstacle.map_or(Ok(()), Err)
    }

    fn submit(&self, items: Vec<Incoming>) -> Vec<message_transform::Result<Enqueued>> {
        let engine = &self.shared.engine;
        let max_attempts = match engine.queue_settings(&self.queue) {
            Ok(settings) => settings.map_or(DEFAULT_ATTEMPTS, |settings| settings.max_attempts),
            Err(error) => return items.iter().map(|_| Err(error.clone())).collect(),
        };
        let mut refusals = Vec::with_capacity(items.len());
        let mut submissions = Vec::with_capacity(items.len());
        let mut is_one_left_behind = false;
        for Incoming { id, message, overtakes, .. } in items {
            let overtakes = overtakes || is_one_left_behind;
            is_one_left_behind |= matches!(message, Err(Error::Invalid(_)));
            let is_last_attempt = self.failures.get(&id).map_or(0, |failures| failures.crashes) + 1 >= max_attempts;
            let item = message.map(|message| SourceItem { message: message.id(id), is_last_attempt, overtakes });
            refusals.push(item.map(|item| submissions.push(item)).err());
        }
        let mut results = engine.enqueue_from_source(submissions, self.lease.as_ref()).into_iter();
        refusals.into_iter().filter_map(|refusal| refusal.map(Err).or_else(|| results.next())).collect()
    }

    /// An error is not the item's fault.
    fn outcome(
        &mut self,
        id: String,
        name: &str,
        result: message_transform::Result<Enqueued>,
    ) -> Result<Outcome, Error> {
        let queue = &self.queue.name;
        let outcome = match result {
            Ok(Enqueued { submission, source_place, .. }) => {
                tracing::info!(queue, submission, "took {name}");
                Outcome::Stored { submission: Some(submission), place: source_place }
            }
            Err(error @ Error::Duplicate { same_payload: Some(false), .. }) if !self.source.repeats_may_differ() => {
                Outcome::Refused { reason: error.to_string(), place: FilePlace::default() }
            }
            Err(Error::Duplicate { .. }) => {
                tracing::warn!(queue, "{name} was accepted before, and is not enqueued again");
                Outcome::Stored { submission: None, place: FilePlace::default() }
            }
            Err(Error::Transform(failure)) if !failure.is_retryable() => {
                let journal = failure.submission.map(|id| format!("\nIt is submission {id} in the journal."));
                let reason = format!("{failure}{}", journal.unwrap_or_default());
                Outcome::Refused { reason, place: failure.source_place }
            }
            Err(error @ Error::TooLarge(_)) => {
                Outcome::Refused { reason: error.to_string(), place: FilePlace::default() }
            }
            Err(Error::OutOfOrder(_)) => return Ok(Outcome::OutOfOrder),
            Err(Error::Transform(failure)) if failure.kind != FailureKind::Unavailable => {
                return Ok(self.retry(id, name, failure.to_string(), failure.is_crash(), failure.retry_after));
            }
            Err(error @ Error::Invalid(_)) => return Ok(self.retry(id, name, error.to_string(), false, None)),
            Err(error) => return Err(error),
        };
        if let Outcome::Refused { reason, .. } = &outcome {
            tracing::warn!(queue, "{name} failed: {reason}");
        }
        self.failures.remove(&id);
        Ok(outcome)
    }

    fn retry(&mut self, id: String, name: &str, why: String, is_crash: bool, asked: Option<Duration>) -> Outcome {
        let last = Instant::now();
        let failures = self.failures.entry(id).or_insert(Failures { crashes: 0, backoff: Backoff::default(), last });
        (failures.crashes, failures.last) = (failures.crashes + u32::from(is_crash), last);
        let reason = format!("{name} stays where it is: {why}");
        tracing::warn!(queue = self.queue.name, "{reason}");
        Outcome::Retry { after: failures.backoff.next().max(asked.unwrap_or_default().min(FORGET_AFTER / 2)), reason }
    }

    /// If it is given up, the items come again, and their receipts refuse them.
    fn settle(&mut self, outcomes: &[Outcome]) -> Result<()> {
        let mut backoff = Backoff::default();
        loop {
            match self.source.settle(outcomes) {
                Err(error) if !self.stop.is_set() => {
                    self.status.set(ConnectorState::Down, Some(&format!("{error:#}")));
                    sleep(backoff.next(), || self.stop.is_set());
                }
                settled => return settled,
            }
        }
    }
}
