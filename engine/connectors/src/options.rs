//! Readers for the values that settings have, for serde's `deserialize_with`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::anyhow;
use message_transform::{Key, RoutingKeys};
use message_transform_api::did_you_mean;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use toml::{Table, Value};

use crate::text;

/// A duration with its unit.
pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    text::duration(Value::deserialize(deserializer)?.as_str().unwrap_or_default()).map_err(Error::custom)
}

/// A duration that is not zero.
pub fn positive_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Some(duration(deserializer)?)
        .filter(|time| !time.is_zero())
        .ok_or_else(|| Error::custom("it must be more than zero"))
}

/// The same, for an option that may be absent.
pub fn some_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    positive_duration(deserializer).map(Some)
}

/// A table of routing keys.
pub fn keys<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RoutingKeys, D::Error> {
    let mut keys = RoutingKeys::default();
    for (name, value) in BTreeMap::<String, Value>::deserialize(deserializer)? {
        let unknown = || format!("`{name}` is no routing key{}", did_you_mean(&name, Key::ALL.map(Key::name)));
        let key = Key::named(&name).ok_or_else(|| Error::custom(unknown()))?;
        let text = match value {
            Value::String(text) => text,
            Value::Integer(number) if key.is_integer() => number.to_string(),
            // TOML has already made 1.1 of a version 1.10.
            _ => return Err(Error::custom(format!("{name} is text: write it in quotes"))),
        };
        keys.set(key, &text).map_err(Error::custom)?;
    }
    Ok(keys)
}

/// A queue's name. Unchecked, a blank one would show only once there is a message.
pub fn queue_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Some(String::deserialize(deserializer)?)
        .filter(|name| !name.is_empty() && !name.contains(char::is_control))
        .ok_or_else(|| Error::custom("a queue needs a name, without control characters"))
}

/// One value or a list of them.
pub fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    match Value::deserialize(deserializer)? {
        list @ Value::Array(_) => list.try_into(),
        one => one.try_into().map(|one| vec![one]),
    }
    .map_err(|error| Error::custom(error.message()))
}

pub(crate) fn read<T: DeserializeOwned>(table: Table) -> anyhow::Result<T> {
    table.try_into().map_err(|error: toml::de::Error| anyhow!("{}", error.to_string().trim().replace('\n', " ")))
}

/// The option `timeout`.
pub fn timeout(options: &crate::Options, default: Duration) -> anyhow::Result<Duration> {
    #[derive(Deserialize)]
    struct Given {
        #[serde(default, deserialize_with = "some_duration")]
        timeout: Option<Duration>,
    }
    Ok(options.read::<Given>()?.timeout.unwrap_or(default))
}
