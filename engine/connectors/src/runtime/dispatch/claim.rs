//! Claims ready messages while some destination can take them, and passes each to its destination.

use std::sync::Arc;
use std::time::{Duration, Instant};

use message_transform::{Batch, Result, Verdict};

use super::job::Job;
use super::state::State;
use super::{Dispatcher, Halt};
use crate::runtime::backoff::Backoff;
use crate::runtime::{TICK, sleep};
use crate::setup::{self, matches};

/// A destination whose inbox holds more than this, or has held a message this long, is behind.
const INBOX_MESSAGES: usize = 256;
const INBOX_BYTES: usize = 32 << 20;
const INBOX_TIME: Duration = Duration::from_secs(2);
/// From this size on, a destination is quick enough for the next claim to run while it sends.
const LARGE_CLAIM: usize = 256;
const FREE_LANES_EVERY: Duration = Duration::from_secs(5);

impl Dispatcher {
    pub(super) fn claim_until_stopped(&self) {
        let engine = &self.shared.engine;
        let mut backoff = Backoff::default();
        let mut idle_since = None;
        let mut lanes_freed_at: Option<Instant> = None;
        while let Some((size, is_ahead)) = self.wait_for_demand() {
            let waited = idle_since.get_or_insert_with(Instant::now).elapsed();
            let patience_left = self.limits.patience.map_or(TICK, |patience| patience.saturating_sub(waited));
            let wait = if is_ahead { Duration::ZERO } else { patience_left.min(TICK) };
            let claimed = self.claim(size, |size| {
                if lanes_freed_at.is_none_or(|at| at.elapsed() > FREE_LANES_EVERY) {
                    engine.free_abandoned_lanes(&self.queue)?;
                    lanes_freed_at = Some(Instant::now());
                }
                engine.dequeue_batch(&self.queue, size, wait)
            });
            let (has_failed, count) = (claimed.is_none(), claimed.as_ref().map_or(0, |(count, _)| *count));
            // The messages that are being sent may block others, which come free later.
            let is_drained = count == 0 && !is_ahead;
            let parked = self.pass_on(claimed.map(|(_, jobs)| jobs).unwrap_or_default(), true);

            let mut state = self.state.lock();
            state.claiming -= 1;
            state.ahead_since.take_if(|_| is_ahead);
            (state.is_drained, state.last_parked, state.has_backlog) = (is_drained, parked, count >= LARGE_CLAIM);
            state.is_ending |= is_drained && patience_left.is_zero();
            self.changed.notify_all();
            drop(state);
            idle_since.take_if(|_| !is_drained);
            match has_failed {
                true => sleep(backoff.next(), || self.is_ending(&self.state.lock())),
                false => backoff = Backoff::default(),
            }
        }
    }

    /// Gives how many messages to claim and whether that is ahead of the demand, or nothing once the dispatcher ends.
    fn wait_for_demand(&self) -> Option<(usize, bool)> {
        let mut state = self.state.lock();
        while !self.is_ending(&state) {
            let is_late = |job: &Job| job.waiting_since.elapsed() > INBOX_TIME;
            let is_behind =
                |at: &usize| self.targets[*at].lane.is_some() && state.targets[*at].inbox.iter().any(is_late);
            if let Some(at) = (0..self.targets.len()).find(is_behind) {
                let jobs = state.targets[at].inbox.drain(..).collect();
                self.hand_back(&mut state, vec![(at, jobs)]);
                continue;
            }
            let (free_workers, size) = self.demand(&state);
            if state.attempts_left == 0 && state.is_idle() {
                state.is_ending = true;
                self.changed.notify_all();
            } else if free_workers > state.claiming && state.unsettled == 0 && !(state.is_drained && state.claiming > 0)
            {
                state.claiming += 1;
                return Some((size.max(state.last_parked * 2), false));
            } else if self.may_claim_ahead(&state) {
                state.claiming += 1;
                state.ahead_since = Some(state.targets[0].parkings);
                return Some((state.targets[0].pace.size(), true));
            } else {
                self.changed.wait_for(&mut state, TICK);
            }
        }
        None
    }

    /// Whether to have the next batch ready for the queue's only destination, whose workers are all busy.
    fn may_claim_ahead(&self, state: &State) -> bool {
        let [only] = &state.targets[..] else { return false };
        let is_quick = only.pace.size() >= LARGE_CLAIM && only.inbox.is_empty() && self.targets[0].lane.is_none();
        let is_free = state.claiming + state.unsettled == 0 && state.attempts_left > 0;
        state.has_backlog && is_quick && is_free && self.accepts(state, 0)
    }

    /// How many workers wait for ready messages, and the largest batch that one of them takes.
    fn demand(&self, state: &State) -> (usize, usize) {
        let (mut free_workers, mut size) = (0, 1);
        for (at, (target, own)) in self.targets.iter().zip(&state.targets).enumerate() {
            if self.accepts(state, at) && own.inbox.is_empty() && own.busy < target.workers {
                free_workers += target.workers - own.busy;
                size = size.max(own.pace.size());
            }
            free_workers += usize::from(own.needs_probe_message && !target.status.is_paused());
        }
        (free_workers, size)
    }

    /// Whether a message that goes into the inbox now would be sent, and pass no older one.
    fn accepts(&self, state: &State, at: usize) -> bool {
        let own = &state.targets[at];
        // Older messages have gone back to the queue since a claim that is still running began.
        let is_overtaking = state.ahead_since.is_some_and(|parkings| parkings != own.parkings);
        !self.is_unusable(state, at) && !own.has_parked && own.handing_back == 0 && !is_overtaking
    }

    /// Claims up to `size` messages. Gives how many it dealt with and the jobs among them, unless the database failed.
    pub(super) fn claim(&self, size: usize, dequeue: impl FnOnce(usize) -> Result<Batch>) -> Option<(usize, Vec<Job>)> {
        let state = self.state.lock();
        let size = size.min(state.claim_pace.size()).min(state.attempts_left);
        drop(state);
        let started = Instant::now();
        let claimed = dequeue(size);

        let mut state = self.state.lock();
        let batch = match claimed {
            Ok(batch) => batch,
            Err(error) if self.limits.waits_out(!error.is_retryable()) => {
                self.set_store_error(&mut state, Some(&error));
                return None;
            }
            Err(error) => {
                self.halt(&mut state, Halt::Store(error));
                return None;
            }
        };
        self.set_store_error(&mut state, None);
        state.claim_pace.record(batch.len(), started.elapsed());
        state.attempts_left = state.attempts_left.saturating_sub(batch.len());
        drop(state);
        self.shared.observer.claimed(&self.queue, &batch);
        Some((batch.len(), self.jobs_of(batch)))
    }

    /// Fails a delivery whole if one of its messages has nowhere to go.
    fn jobs_of(&self, batch: Batch) -> Vec<Job> {
        let leases = Arc::new(self.shared.engine.keep_leases(&batch.deliveries));
        let mut jobs = Vec::with_capacity(batch.deliveries.len());
        let mut unmatched = Vec::new();
        for delivery in batch.deliveries {
            let targets = delivery.messages().iter().map(|message| {
                let found = self.targets.iter().position(|target| matches(&target.keys, &message.envelope.keys));
                found.ok_or_else(|| setup::unmatched(message))
            });
            match targets.collect() {
                Ok(targets) => {
                    let sent = self.shared.progress.take(&delivery);
                    jobs.push(Job::new(delivery, targets, sent, leases.clone()));
                }
                Err(reason) => {
                    unmatched.push((Job::new(delivery, Vec::new(), 0, leases.clone()), Verdict::Fail(reason)))
                }
            }
        }
        self.settle(unmatched);
        jobs
    }

    /// Puts each job into the inbox of its next target, or else hands it back. Gives how many were handed back.
    ///
    /// A job that `is_new` is not begun while any of its targets is unusable, since a restart would repeat its start.
    pub(super) fn pass_on(&self, jobs: Vec<Job>, is_new: bool) -> usize {
        if jobs.is_empty() {
            return 0;
        }
        let mut state = self.state.lock();
        let unusable: Vec<bool> = (0..self.targets.len()).map(|at| self.is_unusable(&state, at)).collect();
        let mut is_open: Vec<bool> = (0..self.targets.len()).map(|at| self.accepts(&state, at)).collect();
        let mut bytes: Vec<usize> = state.targets.iter().map(|it| it.inbox.iter().map(Job::bytes).sum()).collect();
        let mut refused: Vec<(usize, Vec<Job>)> = (0..self.targets.len()).map(|at| (at, Vec::new())).collect();
        for mut job in jobs {
            let left = job.targets_left();
            let at = *left.iter().find(|at| is_new && unusable[**at]).unwrap_or(&left[0]);
            let inbox = &mut state.targets[at].inbox;
            is_open[at] &= self.targets[at].lane.is_none() || inbox.len() < INBOX_MESSAGES && bytes[at] < INBOX_BYTES;
            if is_open[at] {
                bytes[at] += job.bytes();
                job.waiting_since = Instant::now();
                job.is_last |= is_new && self.stop.is_set();
                inbox.push_back(job);
            } else {
                refused[at].1.push(job);
            }
        }
        self.changed.notify_all();
        refused.retain(|(_, jobs)| !jobs.is_empty());
        let count = refused.iter().map(|(_, jobs)| jobs.len()).sum();
        self.hand_back(&mut state, refused);
        count
    }
}
