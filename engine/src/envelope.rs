//! All of a message but its payload.

use std::collections::{BTreeMap, BTreeSet};

use message_transform_api::{Key, Message, Status};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, Result};

/// Values for the ten routing keys. On a rule, an absent one matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RoutingKeys([Option<Box<str>>; 10]);

impl RoutingKeys {
    /// The value of one key.
    pub fn get(&self, key: Key) -> Option<&str> {
        self.0[key as usize].as_deref()
    }

    /// Sets one key. An empty value clears it. The two value chain ids must be whole numbers.
    pub fn set(&mut self, key: Key, value: &str) -> Result<()> {
        self.0[key as usize] = match value {
            "" => None,
            _ if key.is_integer() => {
                let refuse = |_| Error::Invalid(format!("{} is `{value}`, which is no whole number", key.name()));
                Some(value.parse::<i64>().map_err(refuse)?.to_string().into())
            }
            _ => Some(value.into()),
        };
        Ok(())
    }

    /// The keys that have a value.
    pub fn iter(&self) -> impl Iterator<Item = (Key, &str)> {
        Key::ALL.into_iter().filter_map(|key| Some((key, self.get(key)?)))
    }

    fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }
}

impl Serialize for RoutingKeys {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for RoutingKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut keys = Self::default();
        for (key, value) in BTreeMap::<Key, String>::deserialize(deserializer)? {
            keys.set(key, &value).map_err(serde::de::Error::custom)?;
        }
        Ok(keys)
    }
}

/// Where a submission came from, for classes to read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Source {
    /// A folder, a URL's path or the like.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The start of the file name that is not part of the stream's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// The end of the file name that is not part of the stream's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suffix: Option<String>,
    /// Whatever else the source knows.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
}

/// All of a message but its payload.
// Its JSON is what the database and packed messages hold: add fields, but never rename one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Envelope {
    /// The value chain that owns it.
    pub value_chain: i64,
    /// The queue that holds it.
    pub queue: String,
    /// Whether its queue fills the outbound routing keys rather than the inbound ones.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub outbound: bool,
    /// Who sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// The sender's id for the submission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// What rules match on.
    #[serde(skip_serializing_if = "RoutingKeys::is_empty")]
    pub keys: RoutingKeys,
    /// Messages of one queue that share it are delivered strictly in order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order_key: Option<String>,
    /// The name of its type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub type_name: Option<String>,
    /// The file that it came from or should go to. Unchecked: it may be any text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_name: Option<String>,
    /// The folder that a class asked for it to go to. Unchecked: it may be any text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_path: Option<String>,
    /// The line of the source that it was read from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// Entries of the sender's and of classes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
    /// The values by which it can be found, such as an order's number, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub references: BTreeMap<String, BTreeSet<String>>,
    /// The statuses that classes attached.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub statuses: Vec<Status>,
    /// Where the submission came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Box<Source>>,
    /// The rules that ran before it left through a port, and so never run on it again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) skip_rules: Vec<i64>,
}

impl Envelope {
    /// The entry of a port message's source metadata that differs from run to run.
    pub(crate) const PARENT_STREAM_ID: &str = "ParentStreamId";

    /// The reference that names the batch which a message was made from.
    pub(crate) const BATCH_REFERENCE: &str = "batch";
    /// The metadata entry that marks an alert, with its kind. Ports and forwards pass it on.
    pub(crate) const ALERT: &str = "msgt.alert";

    /// Gives the value as it is kept, which is without the spaces around it. An empty one is not added.
    pub(crate) fn add_reference<'a>(&mut self, name: &str, value: &'a str) -> Result<&'a str> {
        let value = value.trim();
        let refuse = |why: String| Err(Error::Invalid(why));
        if !(1..=64).contains(&name.len())
            || name.contains(|it: char| it == '=' || it.is_whitespace() || it.is_control())
        {
            return refuse(format!(
                "{:.80} is no name for a reference: use 1 to 64 bytes, without spaces or `=`",
                format!("{name:?}")
            ));
        }
        if value.len() > 256 || value.contains(char::is_control) {
            return refuse(format!("the reference `{name}` can have at most 256 bytes, and no control characters"));
        }
        if value.is_empty() || self.references.get(name).is_some_and(|values| values.contains(value)) {
            return Ok(value);
        }
        if self.references.values().map(BTreeSet::len).sum::<usize>() >= Message::MAX_REFERENCES {
            return refuse(format!("a message can have at most {} references", Message::MAX_REFERENCES));
        }
        self.references.entry(name.to_owned()).or_default().insert(value.to_owned());
        Ok(value)
    }

    /// Each name with each of its values.
    pub(crate) fn each_reference(&self) -> impl Iterator<Item = (&str, &str)> {
        self.references.iter().flat_map(|(name, values)| values.iter().map(|value| (name.as_str(), value.as_str())))
    }

    /// The values of a field by which batches can be grouped.
    pub(crate) fn values_of(&self, field: &str) -> Result<Vec<&str>> {
        let value = match field.split_once('.') {
            Some(("references", name)) => {
                return Ok(self.references.get(name).into_iter().flatten().map(String::as_str).collect());
            }
            Some(("metadata", name)) => self.metadata.get(name).map(String::as_str),
            _ if field == "sender" => self.sender.as_deref(),
            _ if field == "order_key" => self.order_key.as_deref(),
            _ if field == "type_name" => self.type_name.as_deref(),
            _ if field == "file_name" => self.file_name.as_deref(),
            _ => {
                let plain = field.replace('_', "");
                let key = Key::ALL.into_iter().find(|key| key.name().replace('_', "").eq_ignore_ascii_case(&plain));
                self.keys.get(key.ok_or_else(|| {
                    let fields = "sender, order_key, type_name, file_name, metadata.NAME, references.NAME";
                    let key = "a routing key such as outbound_queue_enterprise_name";
                    Error::Invalid(format!("`{field}` is no field to batch by: use {fields}, or {key}"))
                })?)
            }
        };
        Ok(value.into_iter().collect())
    }

    /// Fills the routing keys that name the queue. Those with a value stay, unless `replace`.
    pub(crate) fn fill_queue_keys(&mut self, replace: bool) {
        let (name, value_chain) = match self.outbound {
            true => (Key::OutboundQueueName, Key::OutboundQueueValueChainId),
            false => (Key::InboundQueueName, Key::InboundQueueValueChainId),
        };
        for (key, value) in [(name, self.queue.as_str().into()), (value_chain, self.value_chain.to_string().into())] {
            if replace || self.keys.get(key).is_none() {
                self.keys.0[key as usize] = Some(value);
            }
        }
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("an envelope holds only what JSON can")
    }
}

/// A value chain and a name. Plain text converts to a queue of value chain 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct QueueName {
    /// The value chain that owns the queue.
    pub value_chain: i64,
    /// Its name there.
    #[serde(rename = "queue")]
    pub name: String,
}

impl QueueName {
    /// A queue of any value chain.
    pub fn new(value_chain: i64, name: impl Into<String>) -> Self {
        Self { value_chain, name: name.into() }
    }

    pub(crate) fn check(name: &str) -> Result<()> {
        if name.is_empty() || name.len() > 1000 || name.contains(char::is_control) {
            let name = format!("{name:?}");
            return Err(Error::Invalid(format!(
                "{name:.60} is no queue name: use 1 to 1000 bytes, and no control characters"
            )));
        }
        Ok(())
    }
}

impl From<&str> for QueueName {
    fn from(name: &str) -> Self {
        Self::new(1, name)
    }
}

impl From<String> for QueueName {
    fn from(name: String) -> Self {
        Self::new(1, name)
    }
}

impl From<&QueueName> for QueueName {
    fn from(name: &QueueName) -> Self {
        name.clone()
    }
}

impl From<&Envelope> for QueueName {
    fn from(envelope: &Envelope) -> Self {
        Self::new(envelope.value_chain, &envelope.queue)
    }
}

/// Serde for part of a worker's frames, whose own format can neither leave fields out nor limit nesting.
pub(crate) mod as_json {
    use super::*;

    pub fn serialize<S: Serializer>(value: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(value).map_err(serde::ser::Error::custom)?)
    }

    pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        serde_json::from_str(<&str>::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// Serde for an envelope in a worker's frames or a spool. Each record of a split has one, and JSON would take longer
/// than the record itself.
pub(crate) mod compact {
    use std::sync::Arc;

    use super::*;

    /// Serde checks that it has every field.
    #[derive(Serialize, Deserialize)]
    #[serde(remote = "Envelope")]
    struct Fields {
        value_chain: i64,
        queue: String,
        outbound: bool,
        sender: Option<String>,
        id: Option<String>,
        #[serde(with = "Keys")]
        keys: RoutingKeys,
        order_key: Option<String>,
        type_name: Option<String>,
        file_name: Option<String>,
        output_path: Option<String>,
        line: Option<u64>,
        metadata: BTreeMap<String, String>,
        references: BTreeMap<String, BTreeSet<String>>,
        #[serde(with = "as_json")]
        statuses: Vec<Status>,
        #[serde(with = "as_json")]
        source: Option<Box<Source>>,
        skip_rules: Vec<i64>,
    }

    #[derive(Serialize, Deserialize)]
    #[serde(remote = "RoutingKeys")]
    struct Keys([Option<Box<str>>; 10]);

    pub fn serialize<S: Serializer>(envelope: &Envelope, serializer: S) -> Result<S::Ok, S::Error> {
        Fields::serialize(envelope, serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<Envelope>, D::Error> {
        Fields::deserialize(deserializer).map(Arc::new)
    }
}
