//! What ties documents together: references, marks and expectations. All of it commits with the stream.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::{Message, MessageTransformContext, TransformResult, abi, host};

/// What a partner said of a document, for [`MessageTransformContext::fulfil`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer<'a> {
    /// It was accepted. The text is a remark, and may be empty.
    Accepted(&'a str),
    /// It was rejected. The text says why, and may be empty.
    Rejected(&'a str),
}

impl Message {
    /// The most reference values that a message can have.
    pub const MAX_REFERENCES: usize = 1000;

    /// Its references: the values of each name.
    pub fn references(&self) -> TransformResult<BTreeMap<String, BTreeSet<String>>> {
        Ok(serde_json::from_slice(&host::field(self.handle, abi::FIELD_REFERENCES, None)?.unwrap_or_default())?)
    }

    /// Adds a value by which operators can find it, such as `po` and `4500012345`. A name may have several values.
    pub fn add_reference(&mut self, name: &str, value: &str) -> TransformResult {
        host::set_field(self.handle, abi::FIELD_REFERENCES, Some(name), Some(value.as_bytes()))
    }

    /// As [`add_reference`](Self::add_reference), for a value that it takes over from a message that was joined into it.
    ///
    /// On Dequeue, `add_reference` also makes the stored message findable by the value, and this does not.
    pub fn inherit_reference(&mut self, name: &str, value: &str) -> TransformResult {
        host::set_field(self.handle, abi::FIELD_INHERITED_REFERENCE, Some(name), Some(value.as_bytes()))
    }

    /// Removes all the values of a reference.
    pub fn remove_reference(&mut self, name: &str) -> TransformResult {
        host::set_field(self.handle, abi::FIELD_REFERENCES, Some(name), None)
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

impl MessageTransformContext {
    /// Whether `key` is new. If so, it counts as seen for `window` from the stream's commit, unless `message` is rejected.
    ///
    /// All rules of a value chain share their keys, so start each with something of the class's own. A retry or a replay
    /// does not see the marks of the submission that it repeats.
    pub fn mark(&mut self, message: &Message, key: impl AsRef<[u8]>, window: Duration) -> TransformResult<bool> {
        host::mark(message.handle, key.as_ref(), millis(window))
    }

    /// Expects an answer to `message` under this name and key, `within` the time from the stream's commit.
    ///
    /// If the answer is overdue or a rejection, an alert goes to the rule's port `overdue`, or else to the queue's alerts.
    pub fn expect(&mut self, message: &Message, name: &str, key: &[&str], within: Duration) -> TransformResult {
        host::expect(message.handle, name, &serde_json::to_string(key)?, millis(within))
    }

    /// Says that `message` answers what was [expected](Self::expect) under this name and key.
    ///
    /// A key with fewer parts answers all that start with those parts and have no answer yet. If it answers nothing,
    /// an alert goes to the rule's port `unmatched`, or else to the queue's alerts.
    pub fn fulfil(&mut self, message: &Message, name: &str, key: &[&str], answer: Answer) -> TransformResult {
        let (Answer::Accepted(text) | Answer::Rejected(text)) = answer;
        let is_accepted = matches!(answer, Answer::Accepted(_));
        let reason = Some(text).filter(|text| !text.is_empty());
        host::fulfil(message.handle, name, &serde_json::to_string(key)?, is_accepted, reason)
    }
}
