//! The options that every source or every destination has.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU16};

use message_transform::{Direction, NewMessage, QueueName, RoutingKeys};
use serde::Deserialize;

use crate::{OptionInfo, options};

const KIND: OptionInfo = OptionInfo::required("kind", "One of those below.").once_literal();
const NAME: OptionInfo = OptionInfo::optional(
    "name",
    "Made from its kind and queue",
    "What `msgt connectors` calls it. Several may share a name, and are then paused together.",
)
.once_literal();
const VALUE_CHAIN: OptionInfo = OptionInfo::optional("value_chain", "1", "The queue's value chain.").once_literal();

const OF_SOURCES: &[OptionInfo] = &[
    KIND,
    NAME,
    OptionInfo::required("queue", "Where its messages go.").once_literal(),
    VALUE_CHAIN,
    OptionInfo::optional("sender", "", "The sender of its messages.").once_literal(),
    OptionInfo::optional("outbound", "`false`", "The queue fills the Outbound keys, not the Inbound.").once_literal(),
    OptionInfo::optional("order_key", "", "Its messages are delivered strictly in order.").once_literal(),
    OptionInfo::optional("type_name", "", "The type of its messages.").once_literal(),
    OptionInfo::optional("keys", "", "A table of routing keys. Versions are text, so quote them.").once_literal(),
    OptionInfo::optional("metadata", "", "A table of metadata.").once_literal(),
];

const OF_DESTINATIONS: &[OptionInfo] = &[
    KIND,
    NAME,
    OptionInfo::required("queue", "The queue that it drains.").once_literal(),
    VALUE_CHAIN,
    OptionInfo::optional(
        "match",
        "All",
        "A table of routing keys. A message goes to the first destination of its queue whose keys it has after the \
         Dequeue rules. One that matches none fails.",
    )
    .once_literal(),
    OptionInfo::optional(
        "workers",
        "1",
        "How many messages it may send at once. With more than one, only an order key keeps order.",
    )
    .once_literal(),
    OptionInfo::optional(
        "batch",
        "By kind",
        "The most messages that a worker sends before it acknowledges them, and so the most that a crash repeats.",
    ),
];

pub fn of(direction: Direction) -> &'static [OptionInfo] {
    if direction == Direction::Source { OF_SOURCES } else { OF_DESTINATIONS }
}

/// The values of both lists. Those of the other direction have been refused by then.
#[derive(Deserialize)]
pub struct Common {
    pub kind: String,
    pub name: Option<String>,
    #[serde(deserialize_with = "options::queue_name")]
    queue: String,
    value_chain: Option<i64>,
    #[serde(default)]
    pub sender: String,
    #[serde(default)]
    outbound: bool,
    #[serde(default)]
    pub order_key: String,
    #[serde(default)]
    type_name: String,
    #[serde(default, deserialize_with = "options::keys")]
    keys: RoutingKeys,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    #[serde(default, rename = "match", deserialize_with = "options::keys")]
    pub matches: RoutingKeys,
    pub workers: Option<NonZeroU8>,
    pub batch: Option<NonZeroU16>,
}

impl Common {
    pub fn queue(&self) -> QueueName {
        QueueName::new(self.value_chain.unwrap_or(1), &self.queue)
    }

    pub fn message(&self) -> NewMessage {
        let mut message = NewMessage::new(self.queue(), Vec::new());
        message = message.sender(&self.sender).order_key(&self.order_key).type_name(&self.type_name);
        message = self.keys.iter().fold(message, |message, (key, value)| message.key(key, value));
        message = self.metadata.iter().fold(message, |message, (name, value)| message.metadata(name, value));
        if self.outbound { message.outbound() } else { message }
    }
}
