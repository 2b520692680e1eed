//! The C ABI between the engine (the host) and a library. Rust authors need nothing here.
//!
//! A library exports one symbol, `msgt_library_v1`, of type [`Entry`]. [`Host`], [`Library`] and
//! [`Class`] start with their size and only ever grow at the end.
//!
//! Unless an item says otherwise:
//!
//! - A host function may be called only during a hook, on the thread that runs the hook. Anywhere
//!   else it returns [`INVALID`].
//! - What a library passes is borrowed for that call. What the host returns is the host's, and lives
//!   until the next call of a host function on that thread, to which it may be passed. No buffer
//!   changes owner.
//! - Text is UTF-8 with no terminator. An `out` pointer may not be null.
//! - Handles are checked: a wrong or stale one gives [`INVALID`]. Zero is never a handle.
//! - After a code other than [`OK`] and [`ABSENT`], `last_error` says why. A hook that returns such a
//!   code unchanged passes the reason on.

use std::ffi::c_void;

/// How a call ended.
pub type Code = u32;
/// Success.
pub const OK: Code = 0;
/// The message is bad, and trying again will not help.
pub const FAILED: Code = 1;
/// Trying again may help.
pub const RETRY: Code = 2;
/// From a hook: fail the whole stream for good, even where the rule binds the `error` port.
pub const ROLLBACK: Code = 3;
/// The library misused the host: a wrong handle, a null pointer. Counts as [`RETRY`].
pub const INVALID: Code = 4;
/// From the host: there is no such value. `out` is untouched.
pub const ABSENT: Code = 5;

/// Borrowed bytes. A null `data` means absent, which differs from empty.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Bytes {
    /// The first byte.
    pub data: *const u8,
    /// How many bytes.
    pub len: usize,
}

impl Bytes {
    /// The absent value.
    pub const NONE: Bytes = Bytes { data: std::ptr::null(), len: 0 };

    /// Lends `bytes`, which must outlive every use of the result.
    pub const fn lend(bytes: &[u8]) -> Bytes {
        Bytes { data: bytes.as_ptr(), len: bytes.len() }
    }

    /// The bytes, or `None` if absent.
    ///
    /// # Safety
    /// `data` is null, or points to `len` bytes that stay unchanged for `'a`.
    pub unsafe fn read<'a>(self) -> Option<&'a [u8]> {
        // SAFETY: the caller's promise.
        (!self.data.is_null()).then(|| unsafe { std::slice::from_raw_parts(self.data, self.len) })
    }
}

/// A step to the member of an object that `key` names.
pub const STEP_KEY: u32 = 0;
/// A step to the element of an array at `index`.
pub const STEP_INDEX: u32 = 1;
/// A step to every element of an array.
pub const STEP_EACH: u32 = 2;

/// One step of a compiled path.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// One of `STEP_*`.
    pub kind: u32,
    /// For `STEP_INDEX`, from 0.
    pub index: u32,
    /// For `STEP_KEY`: the key itself, with no quotes or escapes.
    pub key: Bytes,
}

/// A place in a message's JSON document.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The message.
    pub message: u64,
    /// A node from `select` to start at, or 0 for the root.
    pub node: u64,
    /// The steps from there. May be null if `count` is 0.
    pub steps: *const Step,
    /// How many steps.
    pub count: usize,
}

/// The nodes that `select` found, in document order. A node is a handle that lasts until it is
/// removed, or a parent of it or the payload is replaced or removed.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Nodes {
    /// The first handle.
    pub data: *const u64,
    /// How many handles.
    pub len: usize,
}

/// For `set`: leave values that exist, null included, as they are.
pub const SET_ONLY_MISSING: u32 = 1;
/// For `select`: an edit follows, so objects on the way drop their overridden duplicate keys.
pub const SELECT_TO_EDIT: u32 = 1;

/// For `derive`: a new message with the envelope of the source and an empty payload.
pub const DERIVE_EMPTY: u32 = 0;
/// For `derive`: a full copy, with an id of its own.
pub const DERIVE_CLONE: u32 = 1;
/// For `derive`: the message itself under a new handle. The old handle goes stale.
pub const DERIVE_MOVE: u32 = 2;

/// Message field: its id within the stream. Read only.
pub const FIELD_ID: u32 = 0;
/// Message field: the payload's bytes. They stay valid until that message is changed or given up.
pub const FIELD_PAYLOAD: u32 = 1;
/// Message field: the type name.
pub const FIELD_TYPE_NAME: u32 = 2;
/// Message field: the order key.
pub const FIELD_ORDER_KEY: u32 = 3;
/// Message field: the routing key that `name` gives in snake case, such as `inbound_interface`.
pub const FIELD_KEY: u32 = 4;
/// Message field: the metadata entry `name`.
pub const FIELD_METADATA: u32 = 5;
/// Message field: the line of the source that it was read from, in decimal.
pub const FIELD_LINE: u32 = 6;
/// Message field: its statuses as a JSON array. Setting takes one status, and appends it.
pub const FIELD_STATUSES: u32 = 7;
/// Message field: the whole envelope as a JSON object. Read only.
pub const FIELD_ENVELOPE: u32 = 8;
/// Message field: the packed form. Setting replaces the payload and all that a class may set.
pub const FIELD_PACKED: u32 = 9;
/// Message field: the sender. Read only.
pub const FIELD_SENDER: u32 = 10;
/// Message field: the file name.
pub const FIELD_FILE_NAME: u32 = 11;
/// Message field: its references, as a JSON object of arrays. Setting adds one value to the reference `name`, and an
/// absent value removes all of that name. On Dequeue, the stored message gains the value too.
pub const FIELD_REFERENCES: u32 = 12;
/// Message field, only to set: as `FIELD_REFERENCES`, but the stored message gains nothing.
pub const FIELD_INHERITED_REFERENCE: u32 = 13;

/// Context value: the rule's Config. Also in `configure`.
pub const CONTEXT_CONFIG: u32 = 0;
/// Context value: present if the rule binds the port `name`. Also in `configure`.
pub const CONTEXT_PORT: u32 = 1;
/// Context value: `Enqueue` or `Dequeue`. Also in `configure`.
pub const CONTEXT_STAGE: u32 = 2;
/// Context value: the JSON Schema of the registered type `name`. Also in `configure`.
pub const CONTEXT_TYPE_SCHEMA: u32 = 3;
/// Context value: the rule's id, in decimal.
pub const CONTEXT_RULE: u32 = 4;
/// Context value: the attempt, from 1, in decimal.
pub const CONTEXT_ATTEMPT: u32 = 5;
/// Context value: when the stream started, in decimal milliseconds since 1970.
pub const CONTEXT_NOW: u32 = 6;
/// Context value: a key for external writes that is the same on a retry.
pub const CONTEXT_IDEMPOTENCY_KEY: u32 = 7;
/// Context value: the stream's UUID.
pub const CONTEXT_STREAM_ID: u32 = 8;
/// Context value: the stream's name, without prefix and suffix.
pub const CONTEXT_STREAM_NAME: u32 = 9;
/// Context value: the stream's name, with prefix and suffix.
pub const CONTEXT_STREAM_ORIGINAL_NAME: u32 = 10;
/// Context value: where the stream came from.
pub const CONTEXT_STREAM_PATH: u32 = 11;
/// Context value: the prefix of the stream's original name.
pub const CONTEXT_STREAM_PREFIX: u32 = 12;
/// Context value: the suffix of the stream's original name.
pub const CONTEXT_STREAM_SUFFIX: u32 = 13;
/// Context value: what the source says of the stream, as a JSON object of strings.
pub const CONTEXT_SOURCE_METADATA: u32 = 14;
/// Context value: the most bytes that a payload may have, in decimal. Also in `configure`.
pub const CONTEXT_MAX_PAYLOAD: u32 = 15;
/// Context value: how many messages have so far left the stream by the port `error`, or by another port with a status
/// of error or worse, in decimal.
pub const CONTEXT_REJECTED: u32 = 16;
/// Context value: the bytes of the resource file `name`, which need not be text. Only in `configure`. If there is no
/// such file, the code is `RETRY`. When a resource that a class asked for changes, the class is configured again.
pub const CONTEXT_RESOURCE: u32 = 17;
/// Context value: the resource file `name`, or the files in the folder `name`, as a JSON array of `{"name", "sha256"}`.
/// It is empty if there are none. Only in `configure`.
pub const CONTEXT_RESOURCE_FILES: u32 = 18;
/// Context value: the id of the batch whose members the stream has. Absent if it is no batch.
pub const CONTEXT_BATCH: u32 = 19;

/// For `place`: where a destination writes the output.
pub const PLACE_OUTPUT: u32 = 0;
/// For `place`: where a source moves a file that succeeded.
pub const PLACE_DONE: u32 = 1;
/// For `place`: where a source moves a file that failed.
pub const PLACE_ERROR: u32 = 2;

/// Log level: progress.
pub const LOG_INFO: u32 = 0;
/// Log level: something is odd.
pub const LOG_WARNING: u32 = 1;
/// Log level: something went wrong.
pub const LOG_ERROR: u32 = 2;
/// Log level: the work cannot go on. Logging it does not by itself fail the stream.
pub const LOG_FATAL: u32 = 3;

/// For `control`: start a transaction.
pub const CONTROL_BEGIN: u32 = 0;
/// For `control`: commit it.
pub const CONTROL_COMMIT: u32 = 1;
/// For `control`: roll it back.
pub const CONTROL_ROLLBACK: u32 = 2;
/// For `control`: roll back what is open, and give the handle up.
pub const CONTROL_CLOSE: u32 = 3;

/// What the host offers. It lives as long as the process, and no entry is null.
///
/// A message handle belongs to the rule that received or derived it. The one passed to `transform`
/// lasts for that call; the others last until they are given up or the stream ends.
#[repr(C)]
#[derive(Debug)]
pub struct Host {
    /// The size of this table in bytes.
    pub size: usize,
    /// Why the last call on this thread failed. Never absent.
    pub last_error: unsafe extern "C" fn() -> Bytes,
    /// Gives the reason for the code that the hook is about to return. `status` is JSON or absent.
    /// `delay_ms` is the wait before a retry, or negative for the queue's backoff.
    pub set_error: unsafe extern "C" fn(reason: Bytes, status: Bytes, delay_ms: i64) -> Code,
    /// Writes to the log and the audit trail. `level` is one of `LOG_*`.
    /// From `configure`, a `LOG_WARNING` is a warning about the rule, which lint reports.
    pub log: unsafe extern "C" fn(level: u32, text: Bytes) -> Code,
    /// Reads one of `CONTEXT_*`. `name` is absent unless the value asks for it.
    pub context: unsafe extern "C" fn(what: u32, name: Bytes, out: *mut Bytes) -> Code,

    /// The JSON text of the one value at `place`, which may have no `STEP_EACH`.
    pub get: unsafe extern "C" fn(place: *const Place, out: *mut Bytes) -> Code,
    /// The first byte of what `get` would give, which tells the kind of value.
    pub peek: unsafe extern "C" fn(place: *const Place, out: *mut u8) -> Code,
    /// Every value at `place`. `flags` is 0 or `SELECT_TO_EDIT`.
    pub select: unsafe extern "C" fn(place: *const Place, flags: u32, out: *mut Nodes) -> Code,
    /// Sets every value at `place` to the JSON text, creating parents. `flags` is 0 or `SET_ONLY_MISSING`.
    pub set: unsafe extern "C" fn(place: *const Place, json: Bytes, flags: u32) -> Code,
    /// Removes every value at `place`.
    pub remove: unsafe extern "C" fn(place: *const Place) -> Code,
    /// Gives every member at `place` a new key, in the same position. Fails if the key is taken.
    pub rename: unsafe extern "C" fn(place: *const Place, key: Bytes) -> Code,
    /// `place` as people write it, from the root: `lines[2].price`.
    pub describe: unsafe extern "C" fn(place: *const Place, out: *mut Bytes) -> Code,

    /// Reads one of `FIELD_*`. `name` is absent unless the field asks for it.
    pub get_field: unsafe extern "C" fn(message: u64, field: u32, name: Bytes, out: *mut Bytes) -> Code,
    /// Writes one of `FIELD_*`. An absent `value` clears it.
    pub set_field: unsafe extern "C" fn(message: u64, field: u32, name: Bytes, value: Bytes) -> Code,
    /// Makes a message from `source` in one of the ways `DERIVE_*`. With `DERIVE_EMPTY`, 0 stands for
    /// the message being transformed, or outside `transform` for the one that began the stream.
    pub derive: unsafe extern "C" fn(source: u64, how: u32, out: *mut u64) -> Code,
    /// Gives a message up. The one passed to `transform` then goes no further.
    pub discard: unsafe extern "C" fn(message: u64) -> Code,
    /// For a class with `CLASS_MANUAL_COMMIT`: marks a message that it received as dealt with.
    pub commit: unsafe extern "C" fn(message: u64) -> Code,
    /// Gives a message up to `port`, or if that is absent to the rest of the chain, which runs before
    /// this returns. After a failure there, the stream fails whatever the hook returns.
    pub emit: unsafe extern "C" fn(message: u64, port: Bytes) -> Code,
    /// Gives a bad record up to the `error` port. Returns `FAILED` if the rule does not bind it.
    pub reject: unsafe extern "C" fn(message: u64, reason: Bytes) -> Code,
    /// Names a file. `what` is one of `PLACE_*`, and `port` narrows `PLACE_OUTPUT` to one port. An
    /// absent `name` or `path` stays as it was.
    pub place: unsafe extern "C" fn(what: u32, port: Bytes, name: Bytes, path: Bytes) -> Code,

    /// Checks a message against a JSON Schema, and gives a JSON array of `{"path", "reason"}`. With
    /// message 0, also in `configure`, it only checks that the schema is one, and warns of what it ignores.
    pub validate: unsafe extern "C" fn(message: u64, schema: Bytes, out: *mut Bytes) -> Code,
    /// Fails unless the registered type has the steps of `place`, whose handles are ignored. Also in `configure`.
    pub check_path: unsafe extern "C" fn(type_name: Bytes, place: *const Place) -> Code,
    /// The next number, from 1, of a durable counter. A retry of the stream gets the same numbers.
    pub next_number: unsafe extern "C" fn(counter: Bytes, out: *mut u64) -> Code,

    /// Opens a connection to a service, until it is closed or the stream ends. With `shared` 1, gives
    /// the stream's own, whose transaction the host begins and ends.
    pub connect: unsafe extern "C" fn(service: Bytes, shared: u32, out: *mut u64) -> Code,
    /// Does one of `CONTROL_*` to a connection that is not shared.
    pub control: unsafe extern "C" fn(connection: u64, what: u32) -> Code,
    /// Calls a function of the service with a JSON object, and gives a JSON array of rows.
    pub call: unsafe extern "C" fn(connection: u64, function: Bytes, parameters: Bytes, out: *mut Bytes) -> Code,

    /// Marks `key` as seen with this message for `window_ms`, once the stream commits. Gives 1 if the key is new, and
    /// 0, marking nothing, if it has been seen. Keys are shared by all rules of the value chain.
    pub mark: unsafe extern "C" fn(message: u64, key: Bytes, window_ms: u64, out: *mut u64) -> Code,
    /// Expects an answer to this message within `within_ms` of the stream's commit. `key` is a JSON array of strings.
    /// If it is overdue or rejected, an alert goes to the rule's port `overdue`.
    pub expect: unsafe extern "C" fn(message: u64, name: Bytes, key: Bytes, within_ms: u64) -> Code,
    /// Says that this message answers the expectations whose keys start with `key`. `accepted` is 0 or 1, and `reason`
    /// may be absent. If it answers none, an alert goes to the rule's port `unmatched`.
    pub fulfil: unsafe extern "C" fn(message: u64, name: Bytes, key: Bytes, accepted: u32, reason: Bytes) -> Code,
}

/// Class flag: a message that the class does not `commit` by `prepare_commit` is retried.
pub const CLASS_MANUAL_COMMIT: u32 = 1;
/// Class flag: it runs a program from its Config, so it belongs in a worker even when linked in.
pub const CLASS_RUNS_PROGRAM: u32 = 2;

/// A hook of one stream. `instance` is from `configure` and `state` from `stream_start`.
pub type Hook = Option<unsafe extern "C" fn(instance: *const c_void, state: *mut c_void) -> Code>;

/// One class. It is the library's and lives as long as the process. A null hook is not implemented.
///
/// An instance is shared between threads. All hooks of one stream run on one thread.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Class {
    /// The size of this table in bytes.
    pub size: usize,
    /// The name that rules use.
    pub name: Bytes,
    /// A JSON object with `summary`, `options` and `examples`, or absent.
    pub description: Bytes,
    /// Any of `CLASS_*`.
    pub flags: u32,
    /// Makes an instance for one rule, or refuses its Config.
    pub configure: Option<unsafe extern "C" fn(instance: *mut *mut c_void) -> Code>,
    /// Frees an instance, on any thread. No host function may be called.
    pub release: Option<unsafe extern "C" fn(instance: *mut c_void)>,
    /// Starts a stream. If it fails, no other hook of this class runs for that stream.
    pub stream_start: Option<unsafe extern "C" fn(instance: *const c_void, state: *mut *mut c_void) -> Code>,
    /// Transforms one message, which then goes on unless it was given up.
    pub transform: Option<unsafe extern "C" fn(instance: *const c_void, state: *mut c_void, message: u64) -> Code>,
    /// After the last message. It may emit.
    pub stream_end: Hook,
    /// The last chance to fail the stream before any class commits.
    pub prepare_commit: Hook,
    /// Commits external work, before the queue's own write.
    pub commit: Hook,
    /// The stream failed before this class committed.
    pub rollback: Hook,
    /// After `rollback`, if the failure is worth retrying.
    pub prepare_retry: Hook,
    /// Frees the state. Always the last hook of a stream that started.
    pub stream_free: Hook,
}

/// What a library holds. It is the library's and lives as long as the process.
#[repr(C)]
#[derive(Debug)]
pub struct Library {
    /// The size of this table in bytes.
    pub size: usize,
    /// The size of `Host` that the library was built against. A host with less refuses it.
    pub host_size: usize,
    /// Pointers to its classes, none null.
    pub classes: *const *const Class,
    /// How many classes.
    pub class_count: usize,
}

/// The exported `msgt_library_v1`. It may be called more than once, on any thread, always with the
/// same `host`, and may call no host function. Null refuses to load.
pub type Entry = unsafe extern "C" fn(host: *const Host) -> *const Library;
