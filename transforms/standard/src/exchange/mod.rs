//! Classes for documents that belong together: repeats, and answers that are expected.

pub(crate) mod deduplicate;
pub(crate) mod expect;
pub(crate) mod fulfil;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

use message_transform_api::prelude::*;

use crate::errors::{fail, require_single};

/// A duration in a Config, such as `90d`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Period(pub Duration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.split(|it: char| !it.is_alphabetic()).any(|unit| unit == "M") {
            return Err(format!("in `{text}`, `M` may be minutes or months: write `m` or `months`"));
        }
        let duration = humantime::parse_duration(&text).ok().filter(|duration| !duration.is_zero());
        duration
            .map(Self)
            .ok_or_else(|| format!("`{text}` is no duration: write one with its unit, such as 30m, 12h or 90d"))
    }
}

/// The references of messages that become one.
#[derive(Default)]
pub(crate) struct References(BTreeSet<(String, String)>);

impl References {
    /// It leaves room for those that later rules add.
    const MOST: usize = Message::MAX_REFERENCES / 2;

    /// Starts from the message that will get them all.
    pub fn of(first: &Message) -> TransformResult<Self> {
        Ok(Self(pairs(first)?.collect()))
    }

    pub fn gather(&mut self, message: &Message) -> TransformResult {
        if self.0.len() < Self::MOST {
            let new: Vec<_> = pairs(message)?.filter(|pair| !self.0.contains(pair)).collect();
            self.0.extend(new.into_iter().take(Self::MOST - self.0.len()));
        }
        Ok(())
    }

    /// They are not given to the stored message that the first came from, which has only its own.
    pub fn give_to(self, first: &mut Message) -> TransformResult {
        self.0.iter().try_for_each(|(name, value)| first.inherit_reference(name, value))
    }
}

fn pairs(message: &Message) -> TransformResult<impl Iterator<Item = (String, String)> + use<>> {
    let each = |(name, values): (String, BTreeSet<String>)| values.into_iter().map(move |value| (name.clone(), value));
    Ok(message.references()?.into_iter().flat_map(each))
}

/// The text, number or truth value at a path, without the spaces that pad it. Empty for null or nothing.
pub(crate) fn text_at(message: &Message, path: &Path) -> TransformResult<String> {
    Ok(match message.get_optional(path)?.unwrap_or(Json::Null) {
        Json::Null => String::new(),
        Json::Bool(value) => value.to_string(),
        other => other.to::<String>()?.trim().to_owned(),
    })
}

/// The values that identify a document. One that is missing fails, or all such documents would be taken for one.
fn key_of(message: &Message, paths: &[Path]) -> TransformResult<Vec<String>> {
    let part = |path: &Path| match text_at(message, path).map_err(|error| error.at(path))? {
        text if text.is_empty() => fail(format!("{path} has no value")),
        text => Ok(text),
    };
    paths.iter().map(part).collect()
}

fn check_name_and_key(name: &str, by: &[Path]) -> TransformResult {
    if name.trim().is_empty() || by.is_empty() {
        return fail("give a `name`, and at least one path in `by`");
    }
    by.iter().try_for_each(|path| require_single("by", path))
}
