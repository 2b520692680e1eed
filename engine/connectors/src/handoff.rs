//! Passes items from the threads that answer requests to the source's own, and their outcomes back.

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use message_transform::NewMessage;
use parking_lot::{Condvar, Mutex};
use sha2::{Digest, Sha256};

use crate::{Incoming, Outcome};

/// A source that neither works nor asks for so long is paused, stopped or down.
const ABSENT_AFTER: Duration = Duration::from_secs(2);
/// How long an item waits behind others.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const POLL_TIME: Duration = Duration::from_millis(200);
const MOST_REMEMBERED: usize = 1000;

#[derive(Default)]
struct State {
    /// By order of arrival.
    waiting: BTreeMap<u64, (Incoming, Sender<Outcome>)>,
    arrivals: u64,
    /// Where the outcomes of the items that were taken last go.
    taken: Vec<Sender<Outcome>>,
    /// The hashes of payloads that are to be sent again, with the ids that they were given.
    awaited: VecDeque<([u8; 32], String)>,
}

/// For a source whose senders wait for an answer.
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

    /// The same for a message without an id. If it is sent again it gets the same one, so that its attempts add up.
    pub fn submit_unnamed(&self, name: String, message: &NewMessage, payload: &[u8]) -> Outcome {
        let (hash, mut state) = (Sha256::digest(payload).into(), self.state.lock());
        let earlier =
            state.awaited.iter().position(|(other, _)| *other == hash).and_then(|at| state.awaited.remove(at));
        drop(state);
        let (id, message) = (earlier.map_or_else(new_id, |(_, id)| id), Ok(message.clone().payload(payload)));
        let outcome = self.submit(Incoming { id: id.clone(), name, message, overtakes: false });
        if !outcome.is_final() {
            let awaited = &mut self.state.lock().awaited;
            awaited.push_front((hash, id));
            awaited.truncate(MOST_REMEMBERED);
        }
        outcome
    }

    /// For [`Source::poll`](crate::Source::poll).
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

/// For a message whose protocol gives it no id.
pub fn new_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}
