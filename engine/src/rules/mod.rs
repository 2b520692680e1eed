//! Rules: what they say, and which of them match a message.

mod matcher;
mod ports;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use matcher::Matcher;
use message_transform_api::{Key, Stage};
pub(crate) use ports::{ERROR_PORT, Ports};
use serde::{Deserialize, Serialize};

use crate::{Result, RoutingKeys};

/// What a rule says: one row of `message_transform`, without its id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RuleDefinition {
    /// The value chain whose messages it sees. Never a wildcard.
    pub value_chain: i64,
    /// What it matches. An absent key matches anything.
    pub keys: RoutingKeys,
    /// The class that it runs.
    pub class: String,
    /// When it runs.
    pub stage: Stage,
    /// Lower runs first, absent last, ties oldest first.
    pub precedence: Option<i64>,
    /// Any text, for the class.
    pub config: Option<String>,
    /// The queues of its ports, in JSON5: `{error: 'inbox/errors', ack: {queue: 'outbox/Acks', outbound_interface: '997'}}`.
    pub ports: Option<String>,
    /// How long the class may take over one stream in a worker. Absent, the engine's default applies.
    pub timeout: Option<Duration>,
    /// A disabled rule matches nothing.
    pub enabled: bool,
    /// For people.
    pub description: Option<String>,
    /// Each message that leaves it is matched again, by its keys as they then are, against the rules that come later
    /// in run order. Those replace the rest of the message's chain.
    #[serde(default)]
    pub rematch: bool,
}

/// The fields that identify a rule. No two rules have the same key.
pub(crate) type RuleKey<'a> = (i64, &'a RoutingKeys, Stage, Option<i64>);

impl RuleDefinition {
    /// A rule of value chain 1 that matches every message.
    pub fn new(class: impl Into<String>, stage: Stage) -> Self {
        Self {
            value_chain: 1,
            keys: RoutingKeys::default(),
            class: class.into(),
            stage,
            precedence: None,
            config: None,
            ports: None,
            timeout: None,
            enabled: true,
            description: None,
            rematch: false,
        }
    }

    /// Narrows it to messages with this value of `key`.
    pub fn matching(mut self, key: Key, value: &str) -> Result<Self> {
        self.keys.set(key, value).map(|()| self)
    }

    /// Sets the Precedence.
    pub fn precedence(self, precedence: i64) -> Self {
        Self { precedence: Some(precedence), ..self }
    }

    /// Sets the Config.
    pub fn config(self, config: impl Into<String>) -> Self {
        Self { config: Some(config.into()), ..self }
    }

    /// Binds ports.
    pub fn ports(self, ports: impl Into<String>) -> Self {
        Self { ports: Some(ports.into()), ..self }
    }

    /// Has each message that leaves it matched again, so that the keys which its class sets choose the later rules.
    pub fn rematch(self) -> Self {
        Self { rematch: true, ..self }
    }

    pub(crate) fn key(&self) -> RuleKey<'_> {
        (self.value_chain, &self.keys, self.stage, self.precedence)
    }
}

/// Cuts matching positions in `rules` down to those that run before the next match: the ones behind `after`, up to
/// the first with Rematch.
pub(crate) fn keep_until_rematch(positions: &mut Vec<u32>, rules: &[Arc<Rule>], after: Option<u32>) {
    positions.retain(|at| Some(*at) > after);
    if let Some(last) = positions.iter().position(|at| rules[*at as usize].definition.rematch) {
        positions.truncate(last + 1);
    }
}

/// A stored rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rule {
    /// Never reused.
    pub id: i64,
    /// The number of its latest entry in the rule history.
    pub revision: i64,
    /// What it says.
    pub definition: RuleDefinition,
}

impl Rule {
    /// Sorts rules into the order in which they run.
    pub(crate) fn run_order(&self) -> impl Ord + use<> {
        (self.definition.precedence.is_none(), self.definition.precedence, self.id)
    }
}
