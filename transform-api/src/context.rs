//! What a class can ask of the engine: while it is configured, and while a stream runs.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Json, Locate, Message, MessageTransformFailed, TransformError, TransformResult, abi, host};

/// When a rule runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    /// Once, before the message is stored.
    Enqueue,
    /// On every attempt to deliver it.
    Dequeue,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl FromStr for Stage {
    type Err = MessageTransformFailed;

    /// Ignores case.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "enqueue" => Ok(Stage::Enqueue),
            "dequeue" => Ok(Stage::Dequeue),
            _ => Err(MessageTransformFailed::new(format!("`{text}` is neither Enqueue nor Dequeue"))),
        }
    }
}

/// How much a log line or a status matters. None of them fails a message by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[repr(u32)]
pub enum Level {
    /// Progress.
    Info = abi::LOG_INFO,
    /// Something is odd.
    Warning = abi::LOG_WARNING,
    /// Something went wrong.
    Error = abi::LOG_ERROR,
    /// The work cannot go on.
    Fatal = abi::LOG_FATAL,
}

/// Which file a class names, for sources and destinations that deal in files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileRole<'a> {
    /// The messages that leave the chain from now on.
    Output,
    /// The messages that go to this port from now on.
    Port(&'a str),
    /// The source file, if the stream succeeds.
    Done,
    /// The source file, if the stream fails.
    Error,
}

/// One way in which a message breaks a JSON Schema.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Violation {
    /// Where, such as `lines[2].price`. Empty for the whole document.
    pub path: String,
    /// What is wrong there.
    pub reason: String,
}

/// What is known of a rule before any message: for [`Configure`](crate::Configure) and `init`.
#[derive(Debug)]
pub struct Setup(PhantomData<*const ()>);

fn text(what: u32) -> Option<String> {
    host::context(what, None).ok().flatten()
}

fn number<T: FromStr + Default>(what: u32) -> T {
    text(what).and_then(|text| text.parse().ok()).unwrap_or_default()
}

impl Setup {
    pub(crate) fn new() -> Self {
        Self(PhantomData)
    }

    /// The rule's Config as it is stored.
    pub fn config_text(&self) -> Option<String> {
        text(abi::CONTEXT_CONFIG)
    }

    /// The rule's Config read as JSON5, with exact numbers. No Config counts as `{}`. An unknown option is an error.
    pub fn config<T: DeserializeOwned>(&self) -> TransformResult<T> {
        let text = self.config_text().filter(|text| !text.trim().is_empty());
        Ok(Json::from_json5(text.as_deref().unwrap_or("{}"))?.to_options()?)
    }

    /// When the rule runs.
    pub fn stage(&self) -> Stage {
        if text(abi::CONTEXT_STAGE).as_deref() == Some("Dequeue") { Stage::Dequeue } else { Stage::Enqueue }
    }

    /// The most bytes that a payload may have. Stop there when output can outgrow input.
    pub fn max_payload(&self) -> usize {
        number(abi::CONTEXT_MAX_PAYLOAD)
    }

    /// Warns of something in the rule that is probably a mistake. The rule still runs.
    ///
    /// From `init`, the warning is logged when the rule is saved or first used, and lint reports it. While a stream
    /// runs, it is a log line of [`Level::Warning`].
    pub fn warn(&self, text: impl AsRef<str>) {
        host::log(abi::LOG_WARNING, text.as_ref());
    }

    /// Whether the rule binds `port` to a queue.
    pub fn binds(&self, port: &str) -> bool {
        matches!(host::context(abi::CONTEXT_PORT, Some(port)), Ok(Some(_)))
    }

    /// Declares that the class emits to `port`. From `init`, it refuses a rule that leaves the port unbound.
    pub fn require_port(&self, port: &str) -> TransformResult {
        if self.binds(port) {
            return Ok(());
        }
        Err(TransformError::failed(format!("port `{port}` is unbound; bind it in Ports, as in {{{port}: 'a/queue'}}")))
    }

    /// The JSON Schema of a type that the operator registered. An unknown type is a retryable error.
    pub fn type_schema(&self, type_name: &str) -> TransformResult<String> {
        host::context(abi::CONTEXT_TYPE_SCHEMA, Some(type_name)).map(Option::unwrap_or_default)
    }

    /// Fails unless the text is a JSON Schema that needs nothing from outside. It [warns](Self::warn) of each keyword
    /// and format that validation ignores.
    pub fn check_schema(&self, schema: &str) -> TransformResult {
        host::validate(0, schema).map(drop)
    }

    /// Fails unless the registered type declares `path`. From `init`, it refuses the rule when it is saved.
    pub fn check_path(&self, type_name: &str, path: impl Locate) -> TransformResult {
        host::check_path(type_name, path)
    }
}

/// The rule and the stream that a hook runs in. It also offers all that [`Setup`] does.
#[derive(Debug)]
pub struct MessageTransformContext(Setup);

impl std::ops::Deref for MessageTransformContext {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.0
    }
}

impl MessageTransformContext {
    pub(crate) fn new() -> Self {
        Self(Setup::new())
    }

    /// The id of the rule that is running.
    pub fn rule_id(&self) -> i64 {
        number(abi::CONTEXT_RULE)
    }

    /// Which attempt this is, from 1. On Enqueue it is always 1.
    pub fn attempt(&self) -> u32 {
        number(abi::CONTEXT_ATTEMPT)
    }

    /// Whether the stream has the members of a queue's batch, rather than one stored message or submission.
    pub fn is_batch(&self) -> bool {
        text(abi::CONTEXT_BATCH).is_some()
    }

    /// When the stream started, by the engine's clock, which tests can fix.
    pub fn now(&self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(number(abi::CONTEXT_NOW)).unwrap_or_default()
    }

    /// Names this submission, rule and position, for external writes, which happen at least once.
    /// It is the same on a retry; on Enqueue, only if the caller gave an id.
    /// It is also the same throughout one hook, so add a suffix to tell several writes apart.
    pub fn idempotency_key(&self) -> String {
        text(abi::CONTEXT_IDEMPOTENCY_KEY).unwrap_or_default()
    }

    /// A random UUID for this pass through the chain.
    pub fn stream_id(&self) -> String {
        text(abi::CONTEXT_STREAM_ID).unwrap_or_default()
    }

    /// The original name without its prefix and suffix.
    pub fn stream_name(&self) -> String {
        text(abi::CONTEXT_STREAM_NAME).unwrap_or_default()
    }

    /// The name of the file that the stream came from, or else of its queue.
    pub fn stream_original_name(&self) -> String {
        text(abi::CONTEXT_STREAM_ORIGINAL_NAME).unwrap_or_default()
    }

    /// Where the stream came from, such as a folder.
    pub fn stream_path(&self) -> Option<String> {
        text(abi::CONTEXT_STREAM_PATH)
    }

    /// The prefix that the source found on the name.
    pub fn stream_prefix(&self) -> Option<String> {
        text(abi::CONTEXT_STREAM_PREFIX)
    }

    /// The suffix that the source found on the name.
    pub fn stream_suffix(&self) -> Option<String> {
        text(abi::CONTEXT_STREAM_SUFFIX)
    }

    /// What the source says of the stream, such as a file's size.
    pub fn source_metadata(&self) -> BTreeMap<String, String> {
        text(abi::CONTEXT_SOURCE_METADATA).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
    }

    /// Writes to the engine's `tracing` output and the message's audit trail.
    pub fn log(&mut self, level: Level, text: impl AsRef<str>) {
        host::log(level as u32, text.as_ref());
    }

    /// An empty message with the envelope of the one being transformed, or else of the stream's first.
    /// [`Message::set`] makes it an object.
    pub fn new_message(&mut self) -> TransformResult<Message> {
        Message::derive(0, abi::DERIVE_EMPTY, true)
    }

    /// A new message of a registered type, with an empty object to fill.
    pub fn new_message_of(&mut self, type_name: &str) -> TransformResult<Message> {
        self.type_schema(type_name)?;
        let mut message = self.new_message()?;
        message.set_type_name(type_name)?;
        message.set_bytes("{}")?;
        Ok(message)
    }

    /// A new message from what [`Message::pack`] gave. It keeps this stream's queue, sender and id.
    pub fn unpack(&mut self, packed: &[u8]) -> TransformResult<Message> {
        let message = Message::derive(0, abi::DERIVE_EMPTY, false)?;
        host::set_field(message.handle, abi::FIELD_PACKED, None, Some(packed)).map(|()| message)
    }

    /// Whether the message satisfies the schema of a registered type.
    pub fn is_type(&self, message: &Message, type_name: &str) -> TransformResult<bool> {
        Ok(self.validate(message, &self.type_schema(type_name)?)?.is_empty())
    }

    /// How the message breaks a JSON Schema, up to 100 ways. A payload that is not JSON counts as one violation.
    pub fn validate(&self, message: &Message, schema: &str) -> TransformResult<Vec<Violation>> {
        Ok(serde_json::from_str(&host::validate(message.handle, schema)?)?)
    }

    /// Sends a message through the rest of the chain, before returning. If that fails, so does the stream.
    pub fn emit(&mut self, message: Message) -> TransformResult {
        host::emit(message.into_handle(), None)
    }

    /// Sends a message to the queue that the rule binds to `port`, once the stream commits.
    pub fn emit_to(&mut self, port: &str, message: Message) -> TransformResult {
        host::emit(message.into_handle(), Some(port))
    }

    /// Sends a record that cannot be read to the `error` port, with a status. If the rule does not bind
    /// that port, returns the error that fails the stream, naming the record's line.
    pub fn reject(&mut self, record: Message, reason: impl AsRef<str>) -> TransformResult {
        host::reject(record.into_handle(), reason.as_ref())
    }

    /// How many messages any rule has so far sent out of this stream as faulty: to the `error` port, or to another port
    /// with a status of [`Level::Error`] or worse. A class that aggregates learns from it that its result is short.
    pub fn rejected(&self) -> u64 {
        number(abi::CONTEXT_REJECTED)
    }

    /// Sets the name of a file.
    pub fn set_name(&mut self, file: FileRole, name: &str) -> TransformResult {
        place(file, Some(name), None)
    }

    /// Sets the folder of a file, below the one that the operator chose.
    pub fn set_path(&mut self, file: FileRole, path: &str) -> TransformResult {
        place(file, None, Some(path))
    }

    /// The next number, from 1, of a durable counter in this value chain, such as a partner's control numbers.
    /// A retry gets the same numbers, under the same condition as [`idempotency_key`](Self::idempotency_key).
    pub fn next_number(&mut self, counter: &str) -> TransformResult<u64> {
        host::next_number(counter)
    }
}

fn place(file: FileRole, name: Option<&str>, path: Option<&str>) -> TransformResult {
    let (what, port) = match file {
        FileRole::Output => (abi::PLACE_OUTPUT, None),
        FileRole::Port(port) => (abi::PLACE_OUTPUT, Some(port)),
        FileRole::Done => (abi::PLACE_DONE, None),
        FileRole::Error => (abi::PLACE_ERROR, None),
    };
    host::place(what, port, name, path)
}
