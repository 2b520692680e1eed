//! Reads the values and tables of `[serve]`, sources and destinations.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow};
use message_transform::{Key, RoutingKeys};
use message_transform_api::did_you_mean;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use toml::{Table, Value};

use crate::args::values;

pub(super) fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let text = match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        number => number.to_string(),
    };
    values::size(&text).map(|size| size.try_into().unwrap_or(usize::MAX)).map_err(Error::custom)
}

pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    values::duration(Value::deserialize(deserializer)?.as_str().unwrap_or_default()).map_err(Error::custom)
}

pub fn positive_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Some(duration(deserializer)?)
        .filter(|time| !time.is_zero())
        .ok_or_else(|| Error::custom("it must be more than zero"))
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

/// Otherwise a blank name would show only once there is a message.
pub fn queue_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Some(String::deserialize(deserializer)?)
        .filter(|name| !name.is_empty() && !name.contains(char::is_control))
        .ok_or_else(|| Error::custom("a queue needs a name, without control characters"))
}

pub fn first_value_chain() -> i64 {
    1
}

/// Reads a table of options.
pub fn options<T: DeserializeOwned>(table: Table) -> Result<T> {
    table.try_into().map_err(|error: toml::de::Error| anyhow!("{}", error.to_string().trim().replace('\n', " ")))
}

/// Takes these keys out of a table and reads them, which leaves the options of one kind of source or destination.
pub fn take_options<T: DeserializeOwned>(table: &mut Table, names: &[&str]) -> Result<T> {
    options(names.iter().filter_map(|name| table.remove_entry(*name)).collect())
}

/// The entry of `kinds` that a table's `kind` names.
pub fn kind<T: Copy>(name: &str, kinds: &[(&str, T)]) -> Result<T> {
    let known = || kinds.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let found = kinds.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind);
    found.ok_or_else(|| anyhow!("`{name}` is no kind: use {}", known()))
}
