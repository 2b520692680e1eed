//! What an application hands in.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use message_transform_api::Key;

use crate::limits::Limits;
use crate::{Envelope, Error, QueueName, Result, Source};

/// A builder for a submission. Empty text counts as absent.
///
/// ```
/// # use message_transform::NewMessage;
/// let order = NewMessage::new("inbox/Orders", r#"{"number":"PO-1041"}"#);
/// let order = order.sender("acme").id("PO-1041").inbound_interface("Order", "1.0");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NewMessage {
    pub(crate) envelope: Envelope,
    pub(crate) payload: Bytes,
    pub(crate) delay: Duration,
    /// Builder methods cannot fail, so a bad value waits here for the enqueue.
    refusal: Option<Error>,
}

fn present(text: impl Into<String>) -> Option<String> {
    Some(text.into()).filter(|text| !text.is_empty())
}

impl NewMessage {
    /// A message for `queue`, which is created if need be.
    pub fn new(queue: impl Into<QueueName>, payload: impl Into<Vec<u8>>) -> Self {
        let QueueName { value_chain, name } = queue.into();
        let envelope = Envelope { value_chain, queue: name, ..Envelope::default() };
        Self { envelope, payload: payload.into().into(), delay: Duration::ZERO, refusal: None }
    }

    /// Replaces the payload, so that one message can be the pattern for many.
    pub fn payload(mut self, payload: impl Into<Vec<u8>>) -> Self {
        self.payload = payload.into().into();
        self
    }

    /// Who sends it.
    pub fn sender(mut self, sender: impl Into<String>) -> Self {
        self.envelope.sender = present(sender);
        self
    }

    /// The sender's id for it. A repeat from that sender is refused as a duplicate.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.envelope.id = present(id);
        self
    }

    /// Makes the queue fill the outbound routing keys rather than the inbound ones.
    pub fn outbound(mut self) -> Self {
        self.envelope.outbound = true;
        self
    }

    /// Sets a routing key, which wins over what the queue would fill in.
    pub fn key(mut self, key: Key, value: &str) -> Self {
        self.refusal = self.refusal.or(self.envelope.keys.set(key, value).err());
        self
    }

    /// Sets the inbound interface and its version.
    pub fn inbound_interface(self, name: &str, version: &str) -> Self {
        self.key(Key::InboundInterface, name).key(Key::InboundInterfaceVersion, version)
    }

    /// Sets the outbound interface and its version.
    pub fn outbound_interface(self, name: &str, version: &str) -> Self {
        self.key(Key::OutboundInterface, name).key(Key::OutboundInterfaceVersion, version)
    }

    /// Messages of one queue that share an order key are delivered strictly in order.
    pub fn order_key(mut self, key: impl Into<String>) -> Self {
        self.envelope.order_key = present(key);
        self
    }

    /// Keeps it from being delivered for this long.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// The name of its type.
    pub fn type_name(mut self, name: impl Into<String>) -> Self {
        self.envelope.type_name = present(name);
        self
    }

    /// The file that it came from.
    pub fn file_name(mut self, name: impl Into<String>) -> Self {
        self.envelope.file_name = present(name);
        self
    }

    /// Adds a metadata entry.
    pub fn metadata(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.envelope.metadata.insert(name.into(), value.into());
        self
    }

    /// Adds a value by which it can be found, such as `po` and `4500012345`. A name may have several values.
    pub fn reference(mut self, name: &str, value: &str) -> Self {
        self.refusal = self.refusal.or(self.envelope.add_reference(name, value).err());
        self
    }

    /// Where it came from.
    pub fn source(mut self, source: Source) -> Self {
        self.envelope.source = Some(Box::new(source));
        self
    }

    /// The folder that it is to go to, should it become a file.
    pub fn output_path(mut self, path: impl Into<String>) -> Self {
        self.envelope.output_path = present(path);
        self
    }

    /// The line of its source that it was read from.
    pub fn line(mut self, line: u64) -> Self {
        self.envelope.line = Some(line);
        self
    }

    /// The checked envelope, with the queue's keys filled in, and the payload.
    pub(crate) fn seal(mut self, limits: &Limits) -> Result<(Arc<Envelope>, Bytes)> {
        self.refusal.map_or(Ok(()), Err)?;
        QueueName::check(&self.envelope.queue)?;
        limits.check_payload(self.payload.len()).map_err(|_| Error::TooLarge(limits.max_payload))?;
        self.envelope.fill_queue_keys(false);
        Ok((Arc::new(self.envelope), self.payload))
    }
}
