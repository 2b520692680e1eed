//! A file of cases for `msgt rules test`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, Utc};
use message_transform::{Key, NewMessage, OutputMessage, Prediction, QueueName, Stop};
use serde::Deserialize;
use toml_edit::{Array, InlineTable, Item, TableLike, Value};

use super::answers::Answer;
use crate::deployment::Variables;
use crate::diff::{self, Change};
use crate::input;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaseFile {
    /// Paths are relative to the file.
    pub rules: Option<PathBuf>,
    pub now: Option<Moment>,
    /// Each type's JSON Schema, for every value chain of the rules.
    #[serde(default)]
    pub types: BTreeMap<String, PathBuf>,
    /// Further resources, or others in place of the deployment's.
    #[serde(default)]
    pub resources: BTreeMap<String, PathBuf>,
    /// For the deployment, before those of the environment.
    #[serde(default)]
    pub variables: Variables,
    /// For every case, after its own.
    pub answers: Option<Vec<Answer>>,
    #[serde(default, rename = "case")]
    pub cases: Vec<Case>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Moment(pub DateTime<Utc>);

impl TryFrom<toml::Value> for Moment {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map(str::to_owned).or_else(|| value.as_datetime().map(ToString::to_string));
        text.and_then(|text| text.parse().ok())
            .map(Self)
            .ok_or("write a time with its zone, such as 2025-03-01T09:00:00Z")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    pub now: Option<Moment>,
    queue: String,
    value_chain: Option<i64>,
    #[serde(default)]
    outbound: bool,
    #[serde(default)]
    sender: String,
    #[serde(default)]
    id: String,
    #[serde(default)]
    order_key: String,
    #[serde(default)]
    type_name: String,
    #[serde(default)]
    file_name: String,
    #[serde(default)]
    keys: BTreeMap<Key, String>,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    #[serde(default)]
    output_path: String,
    line: Option<u64>,
    source: Option<message_transform::Source>,
    pub answers: Option<Vec<Answer>>,
    input: Payload,
    /// What consumers of `queue` get.
    output: Option<Several<Payload>>,
    /// What consumers of other queues get.
    #[serde(default)]
    queues: BTreeMap<String, Several<Payload>>,
    /// Part of the error of each stream that is stopped.
    fails: Option<Several<String>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a payload: text, {file = \"…\"} or {base64 = \"…\"}")]
enum Payload {
    Text(String),
    Source(Source),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    File(PathBuf),
    Base64(String),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text or a list; a payload may also be {file = \"…\"} or {base64 = \"…\"}")]
enum Several<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> Several<T> {
    fn all(&self) -> &[T] {
        match self {
            Several::Many(all) => all,
            Several::One(one) => std::slice::from_ref(one),
        }
    }
}

impl Payload {
    fn bytes(&self, folder: &Path, limit: usize) -> Result<Vec<u8>> {
        match self {
            Payload::Text(text) => Ok(text.clone().into_bytes()),
            Payload::Source(Source::File(file)) => input::payload(&folder.join(file), limit),
            Payload::Source(Source::Base64(text)) => BASE64_STANDARD.decode(text).context("a payload is not base64"),
        }
    }
}

/// JSON may be laid out in any way. Its order and the spelling of its numbers count.
fn without_layout(payload: &[u8]) -> Vec<u8> {
    diff::json_of(payload).map_or_else(|| payload.to_vec(), |json| json.to_string().into_bytes())
}

impl Case {
    pub fn message(&self, folder: &Path, limit: usize) -> Result<NewMessage> {
        let message = NewMessage::new(
            QueueName::new(self.value_chain.unwrap_or(1), &self.queue),
            self.input.bytes(folder, limit)?,
        )
        .sender(&self.sender)
        .id(&self.id)
        .order_key(&self.order_key)
        .type_name(&self.type_name)
        .file_name(&self.file_name)
        .output_path(&self.output_path);
        let message = self.line.into_iter().fold(message, NewMessage::line);
        let message = self.source.clone().into_iter().fold(message, NewMessage::source);
        let message = self.keys.iter().fold(message, |message, (key, value)| message.key(*key, value));
        let message = self.metadata.iter().fold(message, |message, (name, value)| message.metadata(name, value));
        Ok(if self.outbound { message.outbound() } else { message })
    }

    /// The queues whose deliveries it names.
    pub fn expected_queues(&self) -> BTreeSet<String> {
        self.queues.keys().chain(self.output.as_ref().map(|_| &self.queue)).cloned().collect()
    }

    /// From what the case expects to what came. It has passed if there are none.
    pub fn differences(&self, got: &Prediction, folder: &Path, limit: usize) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        let fails = self.fails.as_ref().map_or(&[][..], Several::all);
        for at in 0..fails.len().max(got.stops.len()) {
            let (before, after) = (fails.get(at).cloned(), got.stops.get(at).map(|stop| stop.reason.clone()));
            if before.as_ref().zip(after.as_ref()).is_none_or(|(part, reason)| !reason.contains(part)) {
                changes.push(Change { place: "fails".to_owned(), before, after });
            }
        }
        let mut wanted: BTreeMap<&str, &[Payload]> =
            self.queues.iter().map(|(queue, all)| (&**queue, all.all())).collect();
        wanted.extend(self.output.as_ref().map(|output| (&*self.queue, output.all())));
        let came = diff::deliveries_by_queue(got);
        for queue in wanted.keys().chain(came.keys()).collect::<BTreeSet<_>>() {
            let old = wanted
                .get(queue)
                .into_iter()
                .copied()
                .flatten()
                .map(|it| Ok(without_layout(&it.bytes(folder, limit)?)));
            let old = old.collect::<Result<Vec<_>>>()?;
            let new: Vec<_> = came.get(queue).into_iter().flatten().map(|it| without_layout(it.payload())).collect();
            for (from, to) in diff::unequal(&old, &new) {
                let label = diff::message_label(&self.queue, queue, to.or(from).unwrap_or(0), old.len().max(new.len()));
                let found = diff::optional_payloads(from.map(|at| &old[at][..]), to.map(|at| &new[at][..]));
                changes.extend(found.into_iter().map(|change| change.within(&label)));
            }
        }
        if changes.is_empty() && wanted.is_empty() && fails.is_empty() {
            let after = Some("[] (the message is filtered, which the case must say)".to_owned());
            changes.push(Change { place: "output".to_owned(), before: None, after });
        }
        Ok(changes)
    }

    /// Makes the case's table expect what came.
    pub fn update(&self, table: &mut dyn TableLike, got: &Prediction) {
        let mut queues = diff::deliveries_by_queue(got);
        let own = queues.remove(&*self.queue).or((got.stops.is_empty() && queues.is_empty()).then(Vec::new));
        let payloads = |messages: Vec<&OutputMessage>| {
            several(messages.into_iter().map(|it| payload_value(it.payload())).collect())
        };
        let cause = |stop: &Stop| Value::from(stop.failure.as_ref().map_or(&stop.reason, |failure| &failure.reason));
        let mut others: InlineTable = queues.into_iter().map(|(queue, messages)| (queue, payloads(messages))).collect();
        others.set_dotted(table.get("queues").is_none_or(|old| !old.is_value()));
        let fails = (!got.stops.is_empty()).then(|| several(got.stops.iter().map(cause).collect()));
        let others = (!others.is_empty()).then(|| others.into());
        for (name, value) in [("output", own.map(payloads)), ("fails", fails), ("queues", others)] {
            match (value, table.get_mut(name).and_then(Item::as_value_mut)) {
                (Some(mut value), Some(old)) => {
                    *value.decor_mut() = old.decor().clone();
                    *old = value;
                }
                (value, _) => {
                    table.remove(name);
                    value.into_iter().for_each(|value| drop(table.insert(name, value.into())));
                }
            }
        }
    }
}

pub fn payload_value(payload: &[u8]) -> Value {
    let encoded = |_| InlineTable::from_iter([("base64", BASE64_STANDARD.encode(payload))]).into();
    str::from_utf8(payload).map_or_else(encoded, Value::from)
}

/// One value as itself, and more as a list with one a line.
fn several(mut values: Vec<Value>) -> Value {
    if values.len() == 1 {
        return values.remove(0);
    }
    let mut list = Array::new();
    if !values.is_empty() {
        list.set_trailing("\n");
        list.set_trailing_comma(true);
    }
    values.into_iter().for_each(|value| list.push_formatted(value.decorated("\n  ", "")));
    list.into()
}
