//! Ends leases, and keeps trying while the database is away. Tokens outlive an outage, so that spares a repeat.

use std::time::Duration;

use message_transform::{Error, Refund, Result, Verdict};
use parking_lot::MutexGuard;

use super::job::Job;
use super::state::State;
use super::{Dispatcher, Halt};
use crate::runtime::sleep;

/// Short, since another node may claim the messages as soon as the database is back.
const TRY_EVERY: Duration = Duration::from_millis(250);

impl Dispatcher {
    /// Ends attempts, in one commit.
    pub(super) fn settle(&self, ended: Vec<(Job, Verdict)>) {
        if ended.is_empty() {
            return;
        }
        let verdicts = || ended.iter().map(|(job, verdict)| (job.delivery.token(), verdict.clone()));
        let states = self.persist(|| self.shared.engine.settle_batch(verdicts()), Halt::Unsettled);
        for ((job, verdict), state) in ended.iter().zip(states.unwrap_or_default()) {
            let reason = match verdict {
                Verdict::Retry(reason) | Verdict::RetryAfter(_, reason) | Verdict::Fail(reason) => {
                    Some(reason.as_str())
                }
                _ => None,
            };
            self.shared.observer.settled(&self.queue, &job.delivery, state, reason);
        }
    }

    /// Gives each target's jobs back to the queue, at no cost of an attempt. The lock is let go meanwhile.
    pub(super) fn hand_back(&self, state: &mut MutexGuard<State>, jobs: Vec<(usize, Vec<Job>)>) {
        jobs.iter().for_each(|(at, _)| state.targets[*at].handing_back += 1);
        for (at, jobs) in jobs {
            let (engine, target) = (&self.shared.engine, &self.targets[at]);
            MutexGuard::unlocked(state, || {
                jobs.iter().for_each(|job| self.shared.progress.remember(job));
                let tokens: Vec<_> = jobs.iter().map(|job| job.delivery.token()).collect();
                let reason = format!("parked until the destination {} can take it", target.status.name());
                let write = || match target.lane {
                    Some(lane) => engine.park(&tokens, lane, &reason),
                    None => engine.settle_batch(tokens.iter().map(|token| (*token, Verdict::Release))).map(drop),
                };
                self.persist(write, Halt::Store);
            });
            state.attempts_left = state.attempts_left.saturating_add(jobs.len());
            state.targets[at].handing_back -= 1;
            self.note_parked(state, at);
        }
    }

    /// Gives attempts back that turned out to have met an outage.
    pub(super) fn refund(&self, at: usize, refunds: &[Refund]) {
        self.persist(|| self.shared.engine.refund(refunds, self.targets[at].lane), Halt::Store);
        self.note_parked(&mut self.state.lock(), at);
    }

    fn note_parked(&self, state: &mut State, at: usize) {
        let own = &mut state.targets[at];
        own.has_parked = self.targets[at].lane.is_some();
        own.parkings += 1;
        own.needs_probe_message = false;
        self.changed.notify_all();
    }

    /// Repeats a write until it succeeds. Gives nothing if it is given up, and the leases then expire.
    fn persist<T>(&self, write: impl Fn() -> Result<T>, as_halt: fn(Error) -> Halt) -> Option<T> {
        let shutdown = &self.shared.shutdown;
        let mut has_failed = false;
        loop {
            let written = write();
            let mut state = self.state.lock();
            state.unsettled -= usize::from(has_failed);
            // A server has a grace period, after which it abandons its work. A command has none.
            let gives_up = shutdown.is_abandoning() || self.limits.halts_on_lasting_errors && shutdown.is_stopping();
            match written {
                Ok(result) => {
                    self.set_store_error(&mut state, None);
                    return Some(result);
                }
                Err(error) if gives_up || !self.limits.waits_out(!error.is_retryable()) => {
                    self.halt(&mut state, as_halt(error));
                    return None;
                }
                Err(error) => self.set_store_error(&mut state, Some(&error)),
            }
            has_failed = true;
            state.unsettled += 1;
            drop(state);
            sleep(TRY_EVERY, || shutdown.is_abandoning());
        }
    }

    pub(super) fn set_store_error(&self, state: &mut State, error: Option<&Error>) {
        let error = error.map(Error::to_string);
        // A read that succeeds does not show that the write of another thread will.
        if error != state.store_error && (error.is_some() || state.unsettled == 0) {
            state.store_error = error;
            self.publish(state);
        }
    }
}
