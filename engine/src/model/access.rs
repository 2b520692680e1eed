//! What the holder of a bearer token may do.

use chrono::{DateTime, Utc};

use super::state::words;
use crate::{Error, QueueName, Result};

words! {
    /// The kind of work that an access token is for.
    Role, "role" {
        /// It enqueues.
        Produce = "produce",
        /// It dequeues and settles.
        Consume = "consume",
        /// It reads queues' counts and metrics, and no message or rule.
        Monitor = "monitor",
        /// It does everything in its value chain.
        Admin = "admin",
    }
}

/// What an access token allows. The engine only keeps it: a server enforces it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grant {
    /// The only value chain that it reaches.
    pub value_chain: i64,
    /// What it may do there.
    pub role: Role,
    /// If present, the sender of all that it enqueues.
    pub sender: Option<String>,
    /// If there are any, the only queues that it reaches.
    pub queues: Vec<String>,
}

impl Grant {
    /// A grant for every queue of a value chain, and any sender.
    pub fn new(value_chain: i64, role: Role) -> Self {
        Self { value_chain, role, sender: None, queues: Vec::new() }
    }

    /// Whether it reaches this queue of its value chain.
    pub fn covers(&self, queue: &str) -> bool {
        self.queues.is_empty() || self.queues.iter().any(|name| name == queue)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let refuse = |why: &str| Err(Error::Invalid(why.to_owned()));
        match &self.sender {
            Some(_) if self.role != Role::Produce => refuse("only a token that produces can be pinned to a sender"),
            Some(sender) if sender.is_empty() || sender.contains(char::is_control) => {
                refuse("a pinned sender must have a name, without control characters")
            }
            _ if self.role == Role::Admin && !self.queues.is_empty() => {
                refuse("an admin token cannot be pinned to queues, since its rules reach all of the value chain's")
            }
            _ => self.queues.iter().try_for_each(|queue| QueueName::check(queue)),
        }
    }
}

/// A bearer token, without its secret, of which only a hash is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccessToken {
    /// For people. No two live tokens of a value chain have the same.
    pub name: String,
    /// What it allows.
    pub grant: Grant,
    /// When it was made.
    pub created_at: DateTime<Utc>,
    /// When it stopped working.
    pub revoked_at: Option<DateTime<Utc>>,
}
