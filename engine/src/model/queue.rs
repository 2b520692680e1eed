//! A queue's settings and counts.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Error, MessageOutcome, QueueName, Result, State};

/// How a queue treats its messages.
// The history of deployments holds its JSON: add fields, but never rename one.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct QueueSettings {
    /// How often a message is tried before it is `failed`. The default is 5.
    pub max_attempts: u32,
    /// The first wait after a failed attempt, 10 s by default. It doubles each time, and jitter adds up to a quarter.
    pub backoff: Duration,
    /// The longest wait after a failed attempt. Without it, the wait stops doubling at 256 times the first.
    pub max_backoff: Option<Duration>,
    /// How long a consumer has to settle a delivery. The default is 60 s.
    pub lease: Duration,
    /// How long done messages and the journal are kept. The default is 7 days.
    pub retention: Duration,
    /// How long a repeat of a sender's id is refused. The default is 7 days.
    pub duplicate_window: Duration,
    /// A paused queue accepts messages but delivers none.
    pub paused: bool,
    /// Whether the bytes that went out are kept with the message.
    pub keep_delivered: bool,
    /// If there are any, a message whose Dequeue chain has none of these classes is held.
    pub required_classes: Vec<String>,
}

/// Those of a new queue.
impl Default for QueueSettings {
    fn default() -> Self {
        const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
        Self {
            max_attempts: 5,
            backoff: Duration::from_secs(10),
            max_backoff: None,
            lease: Duration::from_secs(60),
            retention: WEEK,
            duplicate_window: WEEK,
            paused: false,
            keep_delivered: false,
            required_classes: Vec::new(),
        }
    }
}

impl QueueSettings {
    pub(crate) fn check(&self) -> Result<()> {
        let refuse = |why: &str| Err(Error::Invalid(why.to_owned()));
        if self.max_attempts == 0 {
            return refuse("a queue must allow at least one attempt");
        }
        if self.lease < Duration::from_millis(100) {
            return refuse("a lease must last at least 100 ms");
        }
        Ok(())
    }

    /// The wait after this many attempts.
    pub(crate) fn wait_after(&self, attempts: u32) -> Duration {
        let most_doublings = if self.max_backoff.is_some() { 31 } else { 8 };
        let wait = self.backoff.saturating_mul(1 << attempts.saturating_sub(1).min(most_doublings));
        wait.saturating_add(wait.mul_f64(fastrand::f64() / 4.0)).min(self.max_backoff.unwrap_or(Duration::MAX))
    }
}

/// A queue's current settings and counts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueueInfo {
    /// Its value chain and name.
    pub name: QueueName,
    /// How it treats its messages.
    pub settings: QueueSettings,
    /// How many messages it has in each state, every state included.
    pub counts: BTreeMap<State, u64>,
    /// How many of its done messages have each outcome, every outcome included.
    pub outcomes: BTreeMap<MessageOutcome, u64>,
    /// How many of its unfinished messages are behind an older one with their order key.
    pub blocked: u64,
    /// The age of the message that has been ready to claim for longest.
    pub oldest_ready: Option<Duration>,
}
