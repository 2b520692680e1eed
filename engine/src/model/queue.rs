//! A queue's settings and counts.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Envelope, Error, MessageOutcome, QueueName, Result, State};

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
    /// A message is not claimed while one of these queues of its value chain has an older one that is unfinished.
    pub depends_on: Vec<String>,
    /// A batch is due once it has this many members. This, `batch_wait` or `batch_at` makes the queue deliver batches.
    pub batch_size: Option<u32>,
    /// A batch is due once its first member is this old.
    pub batch_wait: Option<Duration>,
    /// A batch is due at the next time of this cron expression.
    pub batch_at: Option<String>,
    /// The time zone of `batch_at`. The default is UTC.
    pub batch_zone: Option<String>,
    /// The envelope fields in which the members of a batch are equal: `sender`, `order_key`, `type_name`, `file_name`,
    /// a routing key, `metadata.NAME` or `references.NAME`.
    pub batch_by: Vec<String>,
    /// The queue of its value chain that gets the alerts about this one.
    pub alerts: Option<String>,
    /// How long it may be stuck, or a connector down, before that is an alert. The default is 5 minutes.
    pub alert_after: Duration,
    /// It is an alert if nothing arrives for this long.
    pub expect_every: Option<Duration>,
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
            depends_on: Vec::new(),
            batch_size: None,
            batch_wait: None,
            batch_at: None,
            batch_zone: None,
            batch_by: Vec::new(),
            alerts: None,
            alert_after: Duration::from_secs(300),
            expect_every: None,
        }
    }
}

impl QueueSettings {
    pub(crate) fn check(&self, queue: &QueueName) -> Result<()> {
        let refuse = |why: &str| Err(Error::Invalid(why.to_owned()));
        if self.alerts.as_ref() == Some(&queue.name) {
            return refuse("the alerts about a queue need another queue to go to");
        }
        if self.max_attempts == 0 {
            return refuse("a queue must allow at least one attempt");
        }
        if self.lease < Duration::from_millis(100) {
            return refuse("a lease must last at least 100 ms");
        }
        if self.alert_after < Duration::from_secs(1) || self.expect_every.is_some_and(|every| every.as_secs() == 0) {
            return refuse("`alert_after` and `expect_every` must be at least a second");
        }
        if self.expect_every.is_some() && self.alerts.is_none() {
            return refuse("`expect_every` needs `alerts`, the queue that is told of a silence");
        }
        self.depends_on.iter().chain(&self.alerts).try_for_each(|name| QueueName::check(name))?;
        if self.batch_size.is_some_and(|size| !(1..=Self::MAX_BATCH_SIZE).contains(&size)) {
            return refuse("`batch_size` must be from 1 to 1000000");
        }
        if !self.batch_by.is_empty() && !self.has_batches() {
            return refuse("`batch_by` needs `batch_size`, `batch_wait` or `batch_at`, which say when a batch is due");
        }
        if self.batch_zone.is_some() && self.batch_at.is_none() {
            return refuse("`batch_zone` needs `batch_at`");
        }
        #[cfg(feature = "sqlite")]
        self.batch_schedule()?;
        self.batch_by.iter().try_for_each(|field| Envelope::default().values_of(field).map(drop))
    }

    pub(crate) const MAX_BATCH_SIZE: u32 = 1_000_000;

    pub(crate) fn has_batches(&self) -> bool {
        self.batch_size.is_some() || self.batch_wait.is_some() || self.batch_at.is_some()
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn batch_schedule(&self) -> Result<Option<(crate::cron::Cron, jiff::tz::TimeZone)>> {
        let Some(text) = &self.batch_at else { return Ok(None) };
        let cron = crate::cron::Cron::parse(text).map_err(|why| Error::Invalid(format!("`batch_at`: {why}")))?;
        let zone = self.batch_zone.as_deref().map(crate::cron::time_zone).transpose().map_err(Error::Invalid)?;
        Ok(Some((cron, zone.unwrap_or(jiff::tz::TimeZone::UTC))))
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
