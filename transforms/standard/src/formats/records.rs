//! Where a reader's records go, and where a writer's come from.

use message_transform_api::prelude::*;

use crate::errors::{blame, check_size, fail};
use crate::paths::records;

/// Collects records in one JSON array, or with `split` emits each as soon as it is read.
pub(super) struct Records<'a> {
    context: &'a mut MessageTransformContext,
    split: bool,
    limit: usize,
    array: Vec<u8>,
    /// The array gets the first warning only: there may be one for each of a million rows.
    warning: Option<Status>,
}

impl<'a> Records<'a> {
    /// Replaces `message` by the records that `read` finds in its payload.
    pub fn read(
        message: &mut Message,
        context: &'a mut MessageTransformContext,
        split: bool,
        read: impl FnOnce(&[u8], &mut Self) -> TransformResult,
    ) -> TransformResult {
        let mut records = Self { limit: context.max_payload(), context, split, array: vec![b'['], warning: None };
        message.read_bytes(|bytes| read(bytes, &mut records))?;
        if split {
            return message.discard();
        }
        records.array.push(b']');
        message.set_bytes(records.array)?;
        records.warning.map_or(Ok(()), |status| message.add_status(Severity::Warning, status))
    }

    /// A warning about the file as a whole.
    pub fn warn(&mut self, status: Status) {
        if self.split {
            self.context.log(Level::Warning, status.to_string());
        }
        self.warning = Some(status);
    }

    pub fn add(&mut self, line: u64, json: &[u8], type_name: Option<&str>, warning: Option<Status>) -> TransformResult {
        if !self.split {
            self.array.extend((self.array.len() > 1).then_some(b','));
            self.array.extend_from_slice(json);
            self.warning = self.warning.take().or(warning);
            return check_size(self.array.len(), self.limit)
                .or_else(|error| fail(format!("{error}; `split` gives a message for each record")));
        }
        let mut record = new_record(self.context, line, json)?;
        if let Some(name) = type_name {
            record.set_type_name(name)?;
        }
        if let Some(status) = warning {
            record.add_status_quietly(Severity::Warning, status)?;
        }
        self.context.emit(record)
    }

    /// Fails, unless records are split and the rule binds the `error` port.
    pub fn reject(&mut self, line: u64, source: &str, reason: &str) -> TransformResult {
        if !self.split {
            return fail(format!("line {line}: {reason}"));
        }
        let record = new_record(self.context, line, source.as_bytes())?;
        self.context.reject(record, reason)
    }
}

pub(super) fn new_record(context: &mut MessageTransformContext, line: u64, payload: &[u8]) -> TransformResult<Message> {
    let mut record = context.new_message()?;
    record.set_bytes(payload)?;
    record.set_line(line).map(|()| record)
}

pub(super) fn push_json(json: &mut Vec<u8>, value: impl Serialize) {
    serde_json::to_writer(json, &value).expect("strings and numbers can be written to memory");
}

/// As `push_json`, but quicker for the usual text that needs no escape.
#[inline(always)]
pub(crate) fn push_string(json: &mut Vec<u8>, text: &str) {
    let (start, mut needs_escape) = (json.len(), false);
    json.push(b'"');
    json.extend(text.as_bytes().iter().map(|byte| {
        needs_escape |= IS_ESCAPED[usize::from(*byte)];
        *byte
    }));
    json.push(b'"');
    if needs_escape {
        json.truncate(start);
        push_json(json, text);
    }
}

const IS_ESCAPED: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 128 {
        table[byte as usize] = matches!(byte, b'"' | b'\\' | ..b' ');
        byte += 1;
    }
    table
};

/// Calls `write` with each object of the arrays at `path`, or with the one object there. Errors get its place.
pub(super) fn each_object(
    message: &Message,
    path: &Path,
    mut write: impl FnMut(Vec<(String, Json)>) -> TransformResult,
) -> TransformResult {
    for node in records(message, path)? {
        let written = match message.get_json(node)? {
            Json::Object(members) => write(members),
            other => fail(format!("a record must be an object, not {}", other.brief())),
        };
        written.map_err(|error| blame(message, node, error))?;
    }
    Ok(())
}
