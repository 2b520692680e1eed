//! Delivers one queue to its destinations.
//!
//! Claimers take ready messages, which runs the Dequeue rules, and put each into the inbox of the destination that it
//! matches. That destination's workers send and settle it. A message whose destination is down, paused or behind is
//! handed back to the queue at no cost of an attempt. If the queue has several destinations, it is parked in that
//! destination's lane, where only its workers look.

mod claim;
mod health;
mod job;
mod send;
mod settle;
mod state;
mod worker;

use std::sync::Arc;
use std::time::Duration;

pub(super) use job::Progress;
use message_transform::{ConnectorState, Error, QueueName, RoutingKeys};
use parking_lot::{Condvar, Mutex};
use state::{State, TargetState};

use super::status::Status;
use super::{Shared, Stop};
use crate::Destination;
use crate::setup::OpenDestination;

/// Why delivery ended early.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    /// The destination is down. What it did not take is still in the queue.
    #[error("{0}")]
    Outage(String),
    /// The database cannot be used.
    #[error(transparent)]
    Store(Error),
    /// The database failed between the hand-over and the acknowledgement.
    #[error("messages were handed over but cannot be settled, and will come again: {0}")]
    Unsettled(Error),
}

/// When a dispatcher ends by itself. See [`Consumer`](super::Consumer).
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub max_attempts: Option<usize>,
    pub patience: Option<Duration>,
    /// Whether an error that waiting does not mend, such as a read-only database, ends it.
    pub halts_on_lasting_errors: bool,
}

impl Limits {
    pub const NONE: Self = Self { max_attempts: None, patience: None, halts_on_lasting_errors: false };

    fn waits_out(&self, is_lasting: bool) -> bool {
        self.patience.is_none() && !(is_lasting && self.halts_on_lasting_errors)
    }
}

/// What does not change about one of the queue's destinations.
struct Target {
    keys: RoutingKeys,
    lane: Option<i64>,
    workers: usize,
    status: Arc<Status>,
}

/// A worker's destination, with the number of its target.
type Worker = (usize, Box<dyn Destination>);

pub(super) struct Dispatcher {
    shared: Arc<Shared>,
    queue: QueueName,
    targets: Vec<Target>,
    limits: Limits,
    stop: Stop,
    state: Mutex<State>,
    changed: Condvar,
}

impl Dispatcher {
    pub fn new(
        shared: Arc<Shared>,
        queue: QueueName,
        destinations: Vec<OpenDestination>,
        statuses: &[Arc<Status>],
        limits: Limits,
        stop: &Stop,
    ) -> (Self, Vec<Worker>) {
        // Where attempts are counted, a failing destination must use them up, or the count would never be reached.
        let detects_runs = limits.patience.is_none() && limits.max_attempts.is_none();
        let state = State::new(&destinations, limits.max_attempts, detects_runs);
        let mut targets = Vec::new();
        let mut workers = Vec::new();
        for (at, (open, status)) in destinations.into_iter().zip(statuses).enumerate() {
            let (keys, lane) = (open.keys, open.info.lane);
            targets.push(Target { keys, lane, workers: open.workers.len(), status: status.clone() });
            workers.extend(open.workers.into_iter().map(|destination| (at, destination)));
        }
        let state = Mutex::new(state);
        (Self { shared, queue, targets, limits, stop: stop.clone(), state, changed: Condvar::new() }, workers)
    }

    /// Returns once it has been stopped or has reached a limit, and has settled or handed back all that it claimed.
    pub fn run(self, workers: Vec<Worker>) -> Result<(), Halt> {
        // Several claimers run the rules in parallel, but would mix up the order for a destination with one worker.
        let claimers = self.targets.iter().map(|target| target.workers).min().unwrap_or(1);
        let this = &self;
        std::thread::scope(|scope| {
            for (at, mut destination) in workers {
                scope.spawn(move || this.guarded(|| this.work(at, &mut *destination)));
            }
            (1..claimers).for_each(|_| _ = scope.spawn(|| self.guarded(|| self.claim_until_stopped())));
            self.guarded(|| self.claim_until_stopped());
        });
        self.state.into_inner().halt.map_or(Ok(()), Err)
    }

    /// A panic ends the other threads too, which would otherwise wait for this one for ever.
    fn guarded(&self, work: impl FnOnce()) {
        if let Err(panic) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)) {
            let mut state = self.state.lock();
            (state.is_ending, state.has_panicked) = (true, true);
            self.changed.notify_all();
            drop(state);
            std::panic::resume_unwind(panic);
        }
    }

    fn is_ending(&self, state: &State) -> bool {
        state.is_ending || self.stop.is_set()
    }

    fn halt(&self, state: &mut State, halt: Halt) {
        state.halt.get_or_insert(halt);
        state.is_ending = true;
        self.changed.notify_all();
    }

    /// Whether the destination is to be sent nothing but probes.
    fn is_unusable(&self, state: &State, at: usize) -> bool {
        state.targets[at].health.is_down()
            || self.targets[at].status.is_paused()
            || state.halt.is_some()
            || self.shared.shutdown.is_abandoning()
    }

    /// Gives the destinations' statuses the latest errors.
    fn publish(&self, state: &State) {
        for (target, TargetState { health, .. }) in self.targets.iter().zip(&state.targets) {
            let error = state.store_error.as_deref().or(health.outage_reason());
            target.status.set(if error.is_some() { ConnectorState::Down } else { ConnectorState::Up }, error);
        }
    }
}
