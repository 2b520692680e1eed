//! A delivery on its way through the destinations of its messages.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use message_transform::{Delivery, KeptLeases, OutputMessage};
use parking_lot::Mutex;

/// Past this, what is remembered is dropped, and some messages are sent twice.
const MOST_REMEMBERED: usize = 1_000_000;

pub struct Job {
    pub delivery: Delivery,
    /// The target of each of its messages.
    targets: Vec<usize>,
    /// How many of its messages have been delivered.
    pub sent: usize,
    /// When it came into its inbox.
    pub waiting_since: Instant,
    /// Its rules were running when the order to stop came, so it is still sent.
    pub is_last: bool,
    _leases: Arc<KeptLeases>,
}

impl Job {
    pub fn new(delivery: Delivery, targets: Vec<usize>, sent: usize, leases: Arc<KeptLeases>) -> Self {
        Self { delivery, targets, sent, waiting_since: Instant::now(), is_last: false, _leases: leases }
    }

    /// The targets of the messages that are still to be sent.
    pub fn targets_left(&self) -> &[usize] {
        &self.targets[self.sent..]
    }

    /// The next messages, as long as they are for one target.
    pub fn next_messages(&self) -> impl Iterator<Item = &OutputMessage> {
        let left = self.targets_left();
        let same = left.iter().take_while(move |target| **target == left[0]);
        self.delivery.messages()[self.sent..].iter().zip(same).map(|(message, _)| message)
    }

    pub fn bytes(&self) -> usize {
        self.delivery.messages().iter().map(|message| message.payload().len()).sum()
    }
}

/// How far the deliveries had got that were handed back half sent. Without it, every probe of a destination that is
/// down would repeat the messages before. It is kept in memory only.
#[derive(Default)]
pub struct Progress(Mutex<HashMap<i64, (Identity, usize)>>);

/// With another attempt, other rules or another number of messages, a delivery starts from its first message.
type Identity = (u32, Option<i64>, usize);

fn identity(delivery: &Delivery) -> Identity {
    (delivery.attempt(), delivery.chain_id(), delivery.messages().len())
}

impl Progress {
    pub fn remember(&self, job: &Job) {
        if job.sent > 0 {
            let mut all = self.0.lock();
            if all.len() >= MOST_REMEMBERED {
                all.clear();
            }
            all.insert(job.delivery.id(), (identity(&job.delivery), job.sent));
        }
    }

    /// How many of its messages were sent under an earlier lease.
    pub fn take(&self, delivery: &Delivery) -> usize {
        let earlier = self.0.lock().remove(&delivery.id());
        earlier.filter(|(then, _)| *then == identity(delivery)).map_or(0, |(_, sent)| sent)
    }
}
