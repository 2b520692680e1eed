//! Passes items from the threads that answer requests to the source's own, and their outcomes back.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::{Incoming, Outcome};

/// A source that neither works nor asks for so long is paused, stopped or down.
const ABSENT_AFTER: Duration = Duration::from_secs(2);
/// How long an item waits behind others.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const POLL_TIME: Duration = Duration::from_millis(200);

#[derive(Default)]
struct State {
    /// By order of arrival.
    waiting: BTreeMap<u64, (Incoming, Sender<Outcome>)>,
    arrivals: u64,
    /// Where the outcomes of the items that were taken last go.
    taken: Vec<Sender<Outcome>>,
}

#[derive(Default)]
pub struct Handoff {
    state: Mutex<State>,
    has_waiting: Condvar,
}

impl Handoff {
    /// Waits for what becomes of the item.
    pub fn submit(&self, item: Incoming) -> Outcome {
        let ((sender, outcome), started) = (mpsc::channel(), Instant::now());
        let mut state = self.state.lock();
        state.arrivals += 1;
        let number = state.arrivals;
        state.waiting.insert(number, (item, sender));
        drop(state);
        self.has_waiting.notify_one();
        loop {
            match outcome.recv_timeout(ABSENT_AFTER) {
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    let mut state = self.state.lock();
                    if state.taken.is_empty() || started.elapsed() > LONGEST_WAIT {
                        state.waiting.remove(&number);
                    }
                }
                other => return other.unwrap_or(Outcome::Unavailable),
            }
        }
    }

    pub fn take(&self, max: usize) -> Vec<Incoming> {
        let mut state = self.state.lock();
        if state.waiting.is_empty() {
            self.has_waiting.wait_for(&mut state, POLL_TIME);
        }
        let (items, taken) =
            std::iter::from_fn(|| state.waiting.pop_first()).take(max).map(|(_, waiting)| waiting).unzip();
        state.taken = taken;
        items
    }

    /// An item that is given no outcome was not stored.
    pub fn settle(&self, outcomes: &[Outcome]) {
        let mut outcomes = outcomes.iter().cloned();
        self.state.lock().taken.drain(..).for_each(|sender| _ = outcomes.next().map(|outcome| sender.send(outcome)));
    }
}
