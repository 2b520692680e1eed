//! A message's identity, envelope and bytes. Its JSON is in `document`.

use std::marker::PhantomData;

use crate::{Json, Key, Severity, Status, TransformResult, Vendor, abi, host};

/// A message in a stream. The engine holds the content, and this is a handle to it.
///
/// The one passed to `transform` goes on to the next rule by itself. Any other goes nowhere until it
/// is emitted, and is discarded when dropped. A message cannot leave its thread:
///
/// ```compile_fail
/// fn elsewhere(message: message_transform_api::Message) {
///     std::thread::spawn(move || message.id());
/// }
/// ```
#[derive(Debug)]
pub struct Message {
    pub(crate) handle: u64,
    /// It is new and has been given no payload, so `set` may start an object. A payload that arrived empty is not JSON.
    pub(crate) is_blank: bool,
    not_send: PhantomData<*const ()>,
}

impl Drop for Message {
    fn drop(&mut self) {
        // This fails only if the handle has already been given up, which is harmless.
        let _ = host::discard(self.handle);
    }
}

impl Message {
    pub(crate) fn new(handle: u64) -> Self {
        Self { handle, is_blank: false, not_send: PhantomData }
    }

    pub(crate) fn derive(source: u64, how: u32, is_blank: bool) -> TransformResult<Self> {
        Ok(Self { handle: host::derive(source, how)?, is_blank, not_send: PhantomData })
    }

    pub(crate) fn into_handle(self) -> u64 {
        std::mem::ManuallyDrop::new(self).handle
    }

    fn text(&self, field: u32, name: Option<&str>) -> TransformResult<Option<String>> {
        Ok(host::field(self.handle, field, name)?.map(String::from_utf8).transpose()?)
    }

    fn set_text(&mut self, field: u32, name: Option<&str>, value: Option<&str>) -> TransformResult {
        host::set_field(self.handle, field, name, value.map(str::as_bytes))
    }

    /// Its id. The messages made from `5` are `5.1`, `5.2` and so on.
    ///
    /// On Dequeue a stream starts with the stored message's id; on Enqueue with the sender's, or `1`.
    pub fn id(&self) -> TransformResult<String> {
        self.text(abi::FIELD_ID, None).map(Option::unwrap_or_default)
    }

    /// A full copy, with an id of its own.
    pub fn try_clone(&self) -> TransformResult<Message> {
        Self::derive(self.handle, abi::DERIVE_CLONE, self.is_blank)
    }

    /// Takes the message out of the flow, to emit to a port or keep for later. Using `self` afterwards is an error.
    pub fn take(&mut self) -> TransformResult<Message> {
        Self::derive(self.handle, abi::DERIVE_MOVE, self.is_blank)
    }

    /// Filters the message out. Using it afterwards is an error.
    pub fn discard(&mut self) -> TransformResult {
        host::discard(self.handle)
    }

    /// Marks a received message as dealt with. Only a class with `MANUAL_COMMIT` has to.
    pub fn commit(&mut self) -> TransformResult {
        host::commit(self.handle)
    }

    /// Lends the payload to `read` without copying it. `read` may emit other messages.
    #[allow(unsafe_code)]
    pub fn read_bytes<T>(&self, read: impl FnOnce(&[u8]) -> TransformResult<T>) -> TransformResult<T> {
        // SAFETY: `self` is the only holder of the handle and is borrowed, so `read` cannot change the message.
        unsafe { host::payload(self.handle, read) }?
    }

    /// A copy of the payload.
    pub fn to_bytes(&self) -> TransformResult<Vec<u8>> {
        self.read_bytes(|bytes| Ok(bytes.to_vec()))
    }

    /// Replaces the payload with any bytes.
    pub fn set_bytes(&mut self, payload: impl AsRef<[u8]>) -> TransformResult {
        self.is_blank = false;
        host::set_field(self.handle, abi::FIELD_PAYLOAD, None, Some(payload.as_ref()))
    }

    /// The envelope and payload as compact, versioned bytes, for
    /// [`unpack`](crate::MessageTransformContext::unpack) in this or any later release.
    pub fn pack(&self) -> TransformResult<Vec<u8>> {
        host::field(self.handle, abi::FIELD_PACKED, None).map(Option::unwrap_or_default)
    }

    /// The whole envelope as one JSON object. What is absent is left out.
    pub fn envelope(&self) -> TransformResult<Json> {
        Ok(self.text(abi::FIELD_ENVELOPE, None)?.unwrap_or_default().parse()?)
    }

    /// Who sent the submission.
    pub fn sender(&self) -> TransformResult<Option<String>> {
        self.text(abi::FIELD_SENDER, None)
    }

    /// The name of its type, such as `850` or a registered type.
    pub fn type_name(&self) -> TransformResult<Option<String>> {
        self.text(abi::FIELD_TYPE_NAME, None)
    }

    /// Sets the type name. An empty one clears it.
    pub fn set_type_name(&mut self, name: &str) -> TransformResult {
        self.set_text(abi::FIELD_TYPE_NAME, None, Some(name))
    }

    /// The name of the file that it came from or should go to.
    pub fn file_name(&self) -> TransformResult<Option<String>> {
        self.text(abi::FIELD_FILE_NAME, None)
    }

    /// Sets the file name. An empty one clears it.
    pub fn set_file_name(&mut self, name: &str) -> TransformResult {
        self.set_text(abi::FIELD_FILE_NAME, None, Some(name))
    }

    /// The key under which messages are delivered strictly in order.
    pub fn order_key(&self) -> TransformResult<Option<String>> {
        self.text(abi::FIELD_ORDER_KEY, None)
    }

    /// Sets the order key. An empty one clears it.
    pub fn set_order_key(&mut self, key: &str) -> TransformResult {
        self.set_text(abi::FIELD_ORDER_KEY, None, Some(key))
    }

    /// A routing key.
    pub fn key(&self, key: Key) -> TransformResult<Option<String>> {
        self.text(abi::FIELD_KEY, Some(key.name()))
    }

    /// Sets a routing key; an empty value clears it. The running chain stays as it was matched.
    pub fn set_key(&mut self, key: Key, value: &str) -> TransformResult {
        self.set_text(abi::FIELD_KEY, Some(key.name()), Some(value))
    }

    /// A metadata entry.
    pub fn metadata(&self, name: &str) -> TransformResult<Option<String>> {
        self.text(abi::FIELD_METADATA, Some(name))
    }

    /// Sets a metadata entry.
    pub fn set_metadata(&mut self, name: &str, value: &str) -> TransformResult {
        self.set_text(abi::FIELD_METADATA, Some(name), Some(value))
    }

    /// Removes a metadata entry.
    pub fn remove_metadata(&mut self, name: &str) -> TransformResult {
        self.set_text(abi::FIELD_METADATA, Some(name), None)
    }

    /// The line of the source that this record was read from.
    pub fn line(&self) -> TransformResult<Option<u64>> {
        Ok(self.text(abi::FIELD_LINE, None)?.map(|line| line.parse()).transpose()?)
    }

    /// Says which line of the source this record was read from, so that errors name it.
    pub fn set_line(&mut self, line: u64) -> TransformResult {
        self.set_text(abi::FIELD_LINE, None, Some(&line.to_string()))
    }

    /// Says that it no longer comes from one line, as after joining records.
    pub fn clear_line(&mut self) -> TransformResult {
        self.set_text(abi::FIELD_LINE, None, None)
    }

    /// Attaches a status, and logs it.
    pub fn add_status(&mut self, severity: Severity, status: Status) -> TransformResult {
        host::log(severity as u32, &status.to_string());
        self.add_status_quietly(severity, status)
    }

    /// Attaches a status without logging it.
    pub fn add_status_quietly(&mut self, severity: Severity, status: Status) -> TransformResult {
        self.set_text(abi::FIELD_STATUSES, None, Some(&serde_json::to_string(&Status { severity, ..status })?))
    }

    /// Its statuses, oldest first.
    pub fn statuses(&self) -> TransformResult<Vec<Status>> {
        Ok(serde_json::from_str(&self.text(abi::FIELD_STATUSES, None)?.unwrap_or_default())?)
    }

    /// The statuses that `wanted` accepts.
    pub fn find_statuses(&self, wanted: impl FnMut(&Status) -> bool) -> TransformResult<Vec<Status>> {
        Ok(self.statuses()?.into_iter().filter(wanted).collect())
    }

    /// The statuses of one vendor.
    pub fn statuses_from(&self, vendor: &Vendor) -> TransformResult<Vec<Status>> {
        self.find_statuses(|status| status.vendor == vendor.name())
    }

    /// The statuses of one severity.
    pub fn statuses_of(&self, severity: Severity) -> TransformResult<Vec<Status>> {
        self.find_statuses(|status| status.severity == severity)
    }

    /// Whether it has a status of this severity.
    pub fn has_status(&self, severity: Severity) -> TransformResult<bool> {
        Ok(!self.statuses_of(severity)?.is_empty())
    }
}
