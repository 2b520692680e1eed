//! Counts what this process has done, for `/metrics` and the console's chart.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use message_transform::{Enqueued, Error, FailureKind, QueueName, Result, RuleRun, Stage, State};
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;

/// The upper bounds of a histogram's buckets, in seconds.
pub const BOUNDS: [f64; 13] = [0.00001, 0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];
pub const SLOT_SECONDS: i64 = 10;
pub const SLOTS: i64 = 90;
/// Callers choose queues' names, so they could otherwise fill the memory.
const MOST_QUEUES: usize = 10_000;

pub type Counts = BTreeMap<&'static str, u64>;

#[derive(Clone, Default)]
pub struct Histogram {
    /// Not cumulative. The last has no bound.
    pub buckets: [u64; BOUNDS.len() + 1],
    pub sum: Duration,
}

impl Histogram {
    fn add(&mut self, time: Duration) {
        self.buckets[BOUNDS.partition_point(|bound| *bound < time.as_secs_f64())] += 1;
        self.sum += time;
    }
}

/// What a queue saw in [`SLOT_SECONDS`].
#[derive(Clone, Copy, Default, Serialize)]
pub struct Slot {
    /// Seconds since 1970.
    pub start: i64,
    pub enqueued: u64,
    pub done: u64,
    pub failed: u64,
}

#[derive(Clone, Default)]
pub struct QueueMetrics {
    pub submissions: Counts,
    pub attempts: Counts,
    pub enqueue_time: Histogram,
    pub send_time: Histogram,
    /// Only those in which something happened, oldest first.
    pub recent: VecDeque<Slot>,
}

impl QueueMetrics {
    fn now(&mut self) -> &mut Slot {
        let start = slot_start();
        if self.recent.back().is_none_or(|slot| slot.start != start) {
            self.recent.retain(|slot| (start - SLOTS * SLOT_SECONDS..start).contains(&slot.start));
            self.recent.push_back(Slot { start, ..Slot::default() });
        }
        self.recent.back_mut().expect("one was just added")
    }
}

/// When the present slot began.
pub fn slot_start() -> i64 {
    chrono::Utc::now().timestamp() / SLOT_SECONDS * SLOT_SECONDS
}

#[derive(Clone)]
pub struct RuleMetrics {
    pub class: String,
    pub stage: Stage,
    pub outcomes: Counts,
    pub time: Histogram,
}

#[derive(Clone, Default)]
pub struct Tables {
    pub queues: BTreeMap<QueueName, QueueMetrics>,
    /// By value chain and id.
    pub rules: BTreeMap<(i64, i64), RuleMetrics>,
    /// By route and status.
    pub requests: BTreeMap<(&'static str, u16), u64>,
}

#[derive(Default)]
pub struct Metrics(Mutex<Tables>);

impl Metrics {
    pub fn tables(&self) -> MutexGuard<'_, Tables> {
        self.0.lock()
    }

    fn change(&self, queue: &QueueName, change: impl FnOnce(&mut QueueMetrics)) {
        let queues = &mut self.tables().queues;
        if let Some(metrics) = queues.get_mut(queue) {
            change(metrics);
        } else if queues.len() < MOST_QUEUES {
            change(queues.entry(queue.clone()).or_default());
        }
    }

    pub fn submitted(&self, queue: &QueueName, result: &Result<Enqueued>, time: Duration) {
        let outcome = match result {
            Ok(enqueued) if enqueued.messages.is_empty() => "filtered",
            Ok(_) => "queued",
            Err(Error::Invalid(_)) => return,
            Err(Error::Duplicate { .. }) => "duplicate",
            Err(error) if error.is_retryable() => "retry",
            Err(_) => "failed",
        };
        self.change(queue, |metrics| {
            *metrics.submissions.entry(outcome).or_default() += 1;
            metrics.enqueue_time.add(time);
            metrics.now().failed += u64::from(outcome == "failed");
        });
        for run in result.iter().flat_map(|enqueued| enqueued.messages.chunk_by(|one, next| one.queue == next.queue)) {
            let queue = QueueName::new(queue.value_chain, &*run[0].queue);
            self.change(&queue, |metrics| metrics.now().enqueued += run.len() as u64);
        }
    }

    /// `state` is where the attempt left its message.
    pub fn attempt_ended(&self, queue: &QueueName, state: State) {
        let outcome = match state {
            State::Done => "delivered",
            State::Failed => "failed",
            State::Held => "held",
            _ => "retry",
        };
        self.change(queue, |metrics| {
            *metrics.attempts.entry(outcome).or_default() += 1;
            metrics.now().done += u64::from(state == State::Done);
            metrics.now().failed += u64::from(state == State::Failed);
        });
    }

    pub fn filtered(&self, queue: &QueueName) {
        self.change(queue, |metrics| {
            *metrics.attempts.entry("filtered").or_default() += 1;
            metrics.now().done += 1;
        });
    }

    pub fn sent(&self, queue: &QueueName, time: Duration) {
        self.change(queue, |metrics| metrics.send_time.add(time));
    }

    pub fn rule_ran(&self, RuleRun { rule, time, failure, filtered, .. }: &RuleRun) {
        let outcome = match failure.map(|failure| failure.kind) {
            None if *filtered => "filtered",
            None => "passed",
            Some(FailureKind::Permanent) => "failed",
            Some(FailureKind::Crashed) => "crashed",
            Some(FailureKind::Unavailable) => "unavailable",
            Some(_) => "retry",
        };
        let (definition, mut tables) = (&rule.definition, self.tables());
        let (class, stage) = (&definition.class, definition.stage);
        let new = || RuleMetrics { class: class.clone(), stage, outcomes: Counts::new(), time: Histogram::default() };
        let metrics = tables.rules.entry((definition.value_chain, rule.id)).or_insert_with(new);
        if (&metrics.class, metrics.stage) != (class, stage) {
            *metrics = new();
        }
        *metrics.outcomes.entry(outcome).or_default() += 1;
        time.iter().for_each(|time| metrics.time.add(*time));
    }

    pub fn answered(&self, route: &'static str, status: u16) {
        *self.tables().requests.entry((route, status)).or_default() += 1;
    }
}
