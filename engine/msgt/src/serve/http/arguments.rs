//! A request's arguments, from its path, its query or an object in its body. A misspelt one is refused.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use message_transform::Key;
use message_transform_api::did_you_mean;
use percent_encoding::percent_decode_str;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::problem::{Problem, Result};
use crate::args::values;
use crate::print::output::brief;

#[derive(Clone, Copy)]
pub struct Argument {
    pub name: &'static str,
    pub about: &'static str,
    /// Its type in JSON Schema.
    pub kind: &'static str,
    pub is_required: bool,
    pub repeats: bool,
}

impl Argument {
    pub const fn text(name: &'static str, about: &'static str) -> Self {
        Self { name, about, kind: "string", is_required: false, repeats: false }
    }

    pub const fn integer(name: &'static str, about: &'static str) -> Self {
        Self { kind: "integer", ..Self::text(name, about) }
    }

    pub const fn flag(name: &'static str, about: &'static str) -> Self {
        Self { kind: "boolean", ..Self::text(name, about) }
    }

    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub const fn repeated(self) -> Self {
        Self { repeats: true, ..self }
    }

    /// One for each routing key.
    pub fn keys() -> [Self; 10] {
        Key::ALL.map(|key| if key.is_integer() { Self::integer } else { Self::text }(key.name(), "A routing key."))
    }
}

/// Names and values, in the order given.
#[derive(Clone, Default)]
pub struct Arguments(pub Vec<(String, String)>);

impl Arguments {
    pub fn from_query(query: &str) -> Result<Self> {
        // Replacing bad bytes, as is usual, would make two senders' ids one.
        let decode = |text: &str| match percent_decode_str(&text.replace('+', " ")).decode_utf8() {
            Ok(text) => Ok(text.into_owned()),
            Err(_) => Err(Problem::invalid(format_args!("`{}` in the query is not UTF-8", brief(text, 60)))),
        };
        let pairs =
            query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        pairs.map(|(name, value)| Ok((decode(name)?, decode(value)?))).collect::<Result<_>>().map(Self)
    }

    pub fn check(&self, known: &[Argument]) -> Result<()> {
        if let Some((name, _)) = self.0.iter().find(|(name, _)| known.iter().all(|known| known.name != name)) {
            let name = brief(name, 60);
            let hint = did_you_mean(&name, known.iter().map(|known| known.name));
            return Err(Problem::invalid(format_args!("unknown argument `{name}`{hint}")));
        }
        for Argument { name, is_required, repeats, .. } in known {
            if !repeats && self.all(name).nth(1).is_some() {
                return Err(Problem::invalid(format_args!("`{name}` is given twice")));
            } else if *is_required {
                self.required::<String>(name)?;
            }
        }
        Ok(())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// The last value given, which may be empty.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.all(name).last()
    }

    pub fn read<T, E: Display>(&self, name: &str, read: impl Fn(&str) -> Result<T, E>) -> Result<Option<T>> {
        Ok(self.read_all(name, read)?.pop())
    }

    pub fn read_all<T, E: Display>(&self, name: &str, read: impl Fn(&str) -> Result<T, E>) -> Result<Vec<T>> {
        let refuse = |text, why| Problem::invalid(format_args!("`{name}` is `{}`: {why}", brief(text, 60)));
        self.all(name).map(|text| read(text).map_err(|why| refuse(text, why))).collect()
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.read(name, str::parse)
    }

    pub fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        let given = self.text(name).is_some_and(|text| !text.is_empty()).then(|| self.parse(name)).transpose()?;
        given.flatten().ok_or_else(|| Problem::invalid(format_args!("`{name}` is missing")))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.parse(name)?.unwrap_or(false))
    }

    /// With its unit, or a number of seconds.
    pub fn duration(&self, name: &str) -> Result<Option<Duration>> {
        self.read(name, |text| values::duration(text).or_else(|why| values::duration(&format!("{text}s")).or(Err(why))))
    }

    /// A count from 1 to `most`.
    pub fn count(&self, name: &str, most: usize) -> Result<Option<usize>> {
        let within = |count: &usize| (1..=most).contains(count);
        self.read(name, |text| text.parse().ok().filter(within).ok_or_else(|| format!("it must be from 1 to {most}")))
    }
}

/// An object's members. A string gives its text, null none, and anything else its JSON as it was written, so that
/// the version 1.10 stays that.
impl<'de> Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Arguments {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
            let text = match value.get() {
                "null" => String::new(),
                quoted if quoted.starts_with('"') => serde_json::from_str(quoted).map_err(Error::custom)?,
                other => other.to_owned(),
            };
            self.0.push((name, text));
        }
        Ok(self)
    }
}
