//! The sources and destinations that nodes run.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::state::words;
use crate::{Error, QueueName, Result};

words! {
    /// Whether a connector feeds its queue or drains it.
    Direction, "direction" {
        /// It enqueues what it finds outside.
        Source = "source",
        /// It sends its queue's messages outside.
        Destination = "destination",
    }
}

words! {
    /// What a connector is doing.
    ConnectorState, "state" {
        /// It is at work, or waits for work.
        Up = "up",
        /// It cannot work, and keeps trying.
        Down = "down",
        /// Another node has the source.
        Standby = "standby",
        /// An operator has paused it.
        Paused = "paused",
    }
}

/// A source or destination, as the node that runs it last reported.
// Its JSON is stored: add fields with defaults, and rename none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConnectorInfo {
    /// Several connectors may have one name.
    pub name: String,
    /// Such as `folder` or `http`.
    pub kind: String,
    /// Source or destination.
    pub direction: Direction,
    /// The value chain of its queue.
    pub value_chain: i64,
    /// The queue that it feeds or drains.
    pub queue: String,
    /// What it is doing.
    pub state: ConnectorState,
    /// When it came into that state, by its node's clock.
    pub since: DateTime<Utc>,
    /// Why it is down. One that is up has an error if something needs an operator's attention.
    pub error: Option<String>,
    /// The machine that runs it.
    pub host: String,
    /// The process there.
    pub pid: u32,
    /// The lane in which messages are parked for it, if it shares its queue with other destinations.
    #[doc(hidden)]
    pub lane: Option<i64>,
    /// The queue that a `queue` destination feeds.
    pub forwards_to: Option<String>,
}

impl ConnectorInfo {
    /// A connector that is up.
    #[doc(hidden)]
    pub fn new(name: &str, kind: &str, direction: Direction, queue: &QueueName) -> Self {
        Self {
            name: name.to_owned(),
            kind: kind.to_owned(),
            direction,
            value_chain: queue.value_chain,
            queue: queue.name.clone(),
            state: ConnectorState::Up,
            since: Utc::now(),
            error: None,
            host: String::new(),
            pid: 0,
            lane: None,
            forwards_to: None,
        }
    }
}

/// Which messages a destination claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    /// The oldest first.
    Oldest,
    /// The oldest of those after this message.
    After(i64),
    /// The newest first.
    Newest,
}

/// Attempts that a message spent on what turned out to be an outage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refund {
    /// The stored message.
    pub message: i64,
    /// The number of the last of those attempts. A message that has moved on since is left alone.
    pub last_attempt: u32,
    /// How many they were.
    pub attempts: u32,
}

/// The right to run a source that only one node may run at a time.
#[derive(Clone, Debug)]
pub struct SourceLease {
    /// Names the thing that the source reads.
    pub name: String,
    /// A random number of the holder's choice, which every write on the source's behalf must show.
    pub fence: i64,
}

/// One thing that a connector remembers.
#[derive(Clone, Debug)]
pub struct ConnectorRecord {
    /// Its key within the connector's scope.
    pub key: String,
    /// Its value.
    pub content: Vec<u8>,
    /// When it is forgotten.
    pub expires_at: DateTime<Utc>,
}
