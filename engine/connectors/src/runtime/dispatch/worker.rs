//! The loop of one of a destination's workers.

use std::time::{Duration, Instant};

use message_transform::{Pick, Refund};
use parking_lot::MutexGuard;

use super::Dispatcher;
use super::job::Job;
use super::state::State;
use crate::Destination;
use crate::runtime::TICK;

const CHECK_LANE_EVERY: Duration = Duration::from_secs(1);

enum Task {
    Send(Vec<Job>),
    Refund(Vec<Refund>),
    /// Up to so many messages of the lane.
    SendParked(usize),
    Probe(Pick),
}

impl Dispatcher {
    pub(super) fn work(&self, at: usize, destination: &mut dyn Destination) {
        let mut state = self.state.lock();
        while let Some(task) = self.next_task(&mut state, at) {
            state.targets[at].busy += 1;
            // Its inbox may now be empty, which claimers wait for.
            self.changed.notify_all();
            MutexGuard::unlocked(&mut state, || match task {
                Task::Send(jobs) => self.send(at, destination, jobs, false),
                Task::Refund(refunds) => self.refund(at, &refunds),
                Task::SendParked(size) => self.send_parked(at, destination, size),
                Task::Probe(pick) => self.probe(at, destination, pick),
            });
            state.targets[at].busy -= 1;
            self.changed.notify_all();
        }
    }

    /// Waits for a task. Gives none once the dispatcher ends and no thread holds a message.
    fn next_task(&self, state: &mut MutexGuard<State>, at: usize) -> Option<Task> {
        let target = &self.targets[at];
        while !state.has_panicked {
            let (is_ending, is_unusable) = (self.is_ending(state), self.is_unusable(state, at));
            let may_claim = !is_ending && state.unsettled == 0 && !target.status.is_paused();
            let own = &mut state.targets[at];

            // A delivery that has been begun is finished, even at the end.
            let must_go_back = |job: &Job| is_unusable || is_ending && job.sent == 0 && !job.is_last;
            if own.inbox.iter().any(must_go_back) {
                let (unwanted, begun): (Vec<_>, Vec<_>) = own.inbox.drain(..).partition(must_go_back);
                own.inbox = begun.into();
                self.hand_back(state, vec![(at, unwanted)]);
                continue;
            }
            if !own.inbox.is_empty() {
                let share = own.inbox.len().div_ceil(target.workers - own.busy).min(own.pace.size());
                return Some(Task::Send(own.inbox.drain(..share).collect()));
            }
            // Refunds and probes wait until the other workers' messages are settled or back in the queue.
            let is_alone = own.busy + own.handing_back == 0;
            if is_alone && let Some(refunds) = own.health.take_refunds() {
                return Some(Task::Refund(refunds));
            }
            if target.status.is_paused() {
                own.health.probe_soon();
            }
            let is_lane_due = own.has_parked || own.lane_checked_at.elapsed() > CHECK_LANE_EVERY;
            if may_claim
                && is_alone
                && let Some(pick) = own.health.due_probe(Instant::now())
            {
                return Some(Task::Probe(pick));
            } else if may_claim && !is_unusable && target.lane.is_some() && is_lane_due && own.handing_back == 0 {
                own.lane_checked_at = Instant::now();
                return Some(Task::SendParked(own.pace.size()));
            } else if is_ending && state.is_idle() {
                break;
            }
            self.changed.wait_for(state, TICK);
        }
        None
    }

    fn send_parked(&self, at: usize, destination: &mut dyn Destination, size: usize) {
        let parkings = self.state.lock().targets[at].parkings;
        let is_queue_paused =
            || self.shared.engine.queue_settings(&self.queue).is_ok_and(|it| it.is_some_and(|it| it.paused));
        match self.claim_for(at, Pick::Oldest, size) {
            Some((0, _)) if is_queue_paused() => std::thread::sleep(TICK),
            Some((0, _)) => {
                let own = &mut self.state.lock().targets[at];
                own.has_parked &= own.parkings != parkings;
            }
            Some((_, jobs)) => {
                self.state.lock().targets[at].has_parked = true;
                self.send(at, destination, jobs, false);
            }
            None => std::thread::sleep(TICK),
        }
    }

    /// Tries one message, or the connection alone if there is no message.
    fn probe(&self, at: usize, destination: &mut dyn Destination, pick: Pick) {
        match self.claim_for(at, pick, 1) {
            Some((0, _)) => {
                let mut state = self.state.lock();
                let own = &mut state.targets[at];
                // Its messages may still be among the ready ones. The claimers get until the next probe to find one.
                let is_first_miss =
                    self.targets[at].lane.is_some() && !std::mem::replace(&mut own.needs_probe_message, true);
                if is_first_miss || pick != Pick::Oldest {
                    return own.health.found_no_message(Instant::now());
                }
                let checked = MutexGuard::unlocked(&mut state, || destination.check());
                let own = &mut state.targets[at];
                own.needs_probe_message &= checked.is_err();
                own.health.checked(checked.map_err(|error| format!("{error:#}")), Instant::now());
                self.publish(&state);
            }
            Some((_, jobs)) if !jobs.is_empty() => self.send(at, destination, jobs, true),
            _ => std::thread::sleep(TICK),
        }
    }

    /// Claims from the target's lane, or from the ready messages if it has none. Gives the jobs that are for it next.
    fn claim_for(&self, at: usize, pick: Pick, size: usize) -> Option<(usize, Vec<Job>)> {
        let (engine, lane) = (&self.shared.engine, self.targets[at].lane);
        let (count, jobs) = self.claim(size, |size| match (lane, pick) {
            // Only this way of claiming also ends waits, holds and expired leases.
            (None, Pick::Oldest) => engine.dequeue_batch(&self.queue, size, Duration::ZERO),
            _ => engine.dequeue_picked(&self.queue, lane, pick, size),
        })?;
        let (own, others) = jobs.into_iter().partition(|job| job.targets_left()[0] == at);
        self.pass_on(others, false);
        Some((count, own))
    }
}
