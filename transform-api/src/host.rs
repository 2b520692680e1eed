//! Calls to the host's table. Nearly all of the SDK's `unsafe` is here and in `export`.

use std::sync::atomic::{AtomicPtr, Ordering};

use crate::abi::{self, Bytes, Code, Host, Place};
use crate::{Locate, Segment, TransformError, TransformResult};

static HOST: AtomicPtr<Host> = AtomicPtr::new(std::ptr::null_mut());

/// # Safety
/// `host` is a whole table that lives as long as the process.
pub(crate) unsafe fn install(host: *const Host) {
    HOST.store(host.cast_mut(), Ordering::Release);
}

#[inline]
fn host() -> &'static Host {
    // SAFETY: `install`'s promise.
    unsafe { HOST.load(Ordering::Acquire).as_ref() }
        .expect("messages and contexts exist only once a host has loaded us")
}

/// Calls a host function.
macro_rules! ask {
    ($function:ident($($argument:expr),*)) => {{
        let function = host().$function;
        // SAFETY: the host checks handles, and each pointer comes from a reference that outlives the call.
        unsafe { function($($argument),*) }
    }};
}

/// Whether the value is present.
#[inline]
fn check(code: Code) -> TransformResult<bool> {
    match code {
        abi::OK => Ok(true),
        abi::ABSENT => Ok(false),
        _ => Err(last_error(code)),
    }
}

#[cold]
fn last_error(code: Code) -> TransformError {
    let reason = ask!(last_error());
    // SAFETY: the text is copied before the next host call.
    let reason = unsafe { reason.read() }.unwrap_or_default();
    TransformError::new(code, String::from_utf8_lossy(reason))
}

#[inline]
fn done(code: Code) -> TransformResult {
    check(code).map(drop)
}

fn lend(text: &str) -> Bytes {
    Bytes::lend(text.as_bytes())
}

fn lend_optional(text: Option<&str>) -> Bytes {
    text.map_or(Bytes::NONE, lend)
}

/// Lends `read` what the host returns.
///
/// # Safety
/// `ask` is a host call that fills its argument.
/// `read` calls the host only if the ABI says that the bytes outlast that.
unsafe fn fetch<T>(ask: impl FnOnce(&mut Bytes) -> Code, read: impl FnOnce(&[u8]) -> T) -> TransformResult<Option<T>> {
    let mut out = Bytes::NONE;
    // SAFETY: the caller's promise, and the bytes cannot leave `read`.
    Ok(check(ask(&mut out))?.then(|| read(unsafe { out.read() }.unwrap_or_default())))
}

/// Calls a host function whose last argument receives text, and copies that text.
macro_rules! ask_text {
    ($function:ident($($argument:expr),*)) => {{
        let ask = |out: &mut Bytes| ask!($function($($argument,)* out));
        // SAFETY: `ask` is a host call, and copying makes no other.
        unsafe { fetch(ask, |bytes| String::from_utf8_lossy(bytes).into_owned()) }
    }};
}

fn fetch_integer(ask: impl FnOnce(&mut u64) -> Code) -> TransformResult<u64> {
    let mut out = 0;
    done(ask(&mut out)).map(|()| out)
}

fn at<T>(message: u64, path: impl Locate, then: impl FnOnce(&Place) -> TransformResult<T>) -> TransformResult<T> {
    path.lend(|node, steps| then(&Place { message, node, steps: steps.as_ptr(), count: steps.len() }))
}

pub(crate) fn set_error(error: &TransformError) -> Code {
    let status = error.0.status.as_ref().and_then(|status| serde_json::to_string(status).ok());
    let delay = error.0.delay.map_or(-1, |delay| i64::try_from(delay.as_millis()).unwrap_or(i64::MAX));
    ask!(set_error(lend(&error.0.reason), lend_optional(status.as_deref()), delay));
    error.0.code
}

pub(crate) fn log(level: u32, text: &str) {
    ask!(log(level, lend(text)));
}

pub(crate) fn context(what: u32, name: Option<&str>) -> TransformResult<Option<String>> {
    ask_text!(context(what, lend_optional(name)))
}

pub(crate) fn resource(name: &str) -> TransformResult<Vec<u8>> {
    let ask = |out: &mut Bytes| ask!(context(abi::CONTEXT_RESOURCE, lend(name), out));
    // SAFETY: `ask` is a host call, and copying makes no other.
    let content = unsafe { fetch(ask, <[u8]>::to_vec) }?;
    // The host holds its copy, which may be large, until it gives another value.
    context(abi::CONTEXT_STAGE, None).map(|_| content.unwrap_or_default())
}

/// # Safety
/// `read` calls no host function.
pub(crate) unsafe fn get<T>(message: u64, path: impl Locate, read: fn(&str) -> T) -> TransformResult<Option<T>> {
    // SAFETY: the host gives JSON text that it has validated, UTF-8 included.
    let read = |json: &[u8]| read(unsafe { str::from_utf8_unchecked(json) });
    at(message, path, |place| {
        let ask = |out: &mut Bytes| ask!(get(place, out));
        // SAFETY: the caller's promise.
        unsafe { fetch(ask, read) }
    })
}

pub(crate) fn peek(message: u64, path: impl Locate) -> TransformResult<Option<u8>> {
    let mut first = 0;
    at(message, path, |place| Ok(check(ask!(peek(place, &mut first)))?.then_some(first)))
}

pub(crate) fn select(message: u64, path: impl Locate, flags: u32) -> TransformResult<Vec<crate::Node>> {
    let mut out = abi::Nodes { data: [].as_ptr(), len: 0 };
    at(message, path, |place| done(ask!(select(place, flags, &mut out))))?;
    // SAFETY: the handles are copied before the next host call.
    Ok(unsafe { std::slice::from_raw_parts(out.data, out.len) }.iter().copied().map(crate::Node).collect())
}

pub(crate) fn set(message: u64, path: impl Locate, json: &str, flags: u32) -> TransformResult {
    at(message, path, |place| done(ask!(set(place, lend(json), flags))))
}

pub(crate) fn remove(message: u64, path: impl Locate) -> TransformResult {
    at(message, path, |place| done(ask!(remove(place))))
}

pub(crate) fn rename(message: u64, path: impl Locate, key: &str) -> TransformResult {
    at(message, path, |place| done(ask!(rename(place, lend(key)))))
}

pub(crate) fn describe(message: u64, path: impl Locate) -> TransformResult<String> {
    at(message, path, |place| ask_text!(describe(place))).map(Option::unwrap_or_default)
}

/// Lends the payload to `read`, which may call the host.
///
/// # Safety
/// `read` neither changes nor gives up this message.
pub(crate) unsafe fn payload<T>(message: u64, read: impl FnOnce(&[u8]) -> T) -> TransformResult<T> {
    let ask = |out: &mut Bytes| ask!(get_field(message, abi::FIELD_PAYLOAD, Bytes::NONE, out));
    // SAFETY: a payload lasts until its message changes, which the caller rules out.
    let payload = unsafe { fetch(ask, read) }?;
    payload.ok_or_else(|| TransformError::retryable("the host gave no payload"))
}

pub(crate) fn field(message: u64, field: u32, name: Option<&str>) -> TransformResult<Option<Vec<u8>>> {
    let ask = |out: &mut Bytes| ask!(get_field(message, field, lend_optional(name), out));
    // SAFETY: `ask` is a host call, and copying makes no other.
    unsafe { fetch(ask, <[u8]>::to_vec) }
}

pub(crate) fn set_field(message: u64, field: u32, name: Option<&str>, value: Option<&[u8]>) -> TransformResult {
    done(ask!(set_field(message, field, lend_optional(name), value.map_or(Bytes::NONE, Bytes::lend))))
}

pub(crate) fn derive(source: u64, how: u32) -> TransformResult<u64> {
    fetch_integer(|out| ask!(derive(source, how, out)))
}

pub(crate) fn discard(message: u64) -> TransformResult {
    done(ask!(discard(message)))
}

pub(crate) fn commit(message: u64) -> TransformResult {
    done(ask!(commit(message)))
}

pub(crate) fn emit(message: u64, port: Option<&str>) -> TransformResult {
    done(ask!(emit(message, lend_optional(port))))
}

pub(crate) fn reject(message: u64, reason: &str) -> TransformResult {
    done(ask!(reject(message, lend(reason))))
}

pub(crate) fn place(what: u32, port: Option<&str>, name: Option<&str>, path: Option<&str>) -> TransformResult {
    done(ask!(place(what, lend_optional(port), lend_optional(name), lend_optional(path))))
}

pub(crate) fn validate(message: u64, schema: &str) -> TransformResult<String> {
    ask_text!(validate(message, lend(schema))).map(Option::unwrap_or_default)
}

pub(crate) fn check_path(type_name: &str, path: impl Locate) -> TransformResult {
    at(0, path, |place| done(ask!(check_path(lend(type_name), place))))
}

pub(crate) fn next_number(counter: &str) -> TransformResult<u64> {
    fetch_integer(|out| ask!(next_number(lend(counter), out)))
}

pub(crate) fn connect(service: &str, shared: bool) -> TransformResult<u64> {
    fetch_integer(|out| ask!(connect(lend(service), shared.into(), out)))
}

pub(crate) fn control(connection: u64, what: u32) -> TransformResult {
    done(ask!(control(connection, what)))
}

pub(crate) fn call(connection: u64, function: &str, parameters: &str) -> TransformResult<String> {
    ask_text!(call(connection, lend(function), lend(parameters))).map(Option::unwrap_or_default)
}

pub(crate) fn mark(message: u64, key: &[u8], window_ms: u64) -> TransformResult<bool> {
    fetch_integer(|out| ask!(mark(message, Bytes::lend(key), window_ms, out))).map(|is_new| is_new != 0)
}

pub(crate) fn expect(message: u64, name: &str, key: &str, within_ms: u64) -> TransformResult {
    done(ask!(expect(message, lend(name), lend(key), within_ms)))
}

pub(crate) fn fulfil(message: u64, name: &str, key: &str, accepted: bool, reason: Option<&str>) -> TransformResult {
    done(ask!(fulfil(message, lend(name), lend(key), accepted.into(), lend_optional(reason))))
}

/// Segments, and the same in the form that crosses the boundary.
#[derive(Default)]
pub(crate) struct Compiled {
    segments: Vec<Segment>,
    steps: Vec<abi::Step>,
}

// SAFETY: `steps` points only into the heap strings of `segments`, which never change.
unsafe impl Send for Compiled {}
// SAFETY: as above.
unsafe impl Sync for Compiled {}

impl Compiled {
    pub fn new(segments: Vec<Segment>) -> Self {
        let steps = segments.iter().map(|segment| match segment {
            Segment::Key(key) => abi::Step { kind: abi::STEP_KEY, index: 0, key: lend(key) },
            Segment::Index(index) => abi::Step { kind: abi::STEP_INDEX, index: *index, key: Bytes::NONE },
            Segment::Each => abi::Step { kind: abi::STEP_EACH, index: 0, key: Bytes::NONE },
        });
        Self { steps: steps.collect(), segments }
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    pub fn steps(&self) -> &[abi::Step] {
        &self.steps
    }
}
