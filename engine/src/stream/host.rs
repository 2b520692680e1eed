//! The host's side of the C ABI: turns pointers into checked values, and results into codes.
//!
//! # Safety
//! Every `unsafe fn` here has the one precondition that the ABI puts on a library: each pointer that it is given,
//! also within a `Bytes` or a `Place`, is null or valid until the host call returns. No result outlives that call.
#![allow(unsafe_op_in_unsafe_fn, reason = "the host's functions only pass that precondition on to the helpers")]

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use message_transform_api::Level;
use message_transform_api::abi::{self, Bytes, Code, Place};

use super::state::{ErrorDetails, Stream};
use super::{Request, fields, run};
use crate::document::Step;
use crate::failure::Fault;
use crate::types;

pub(crate) static HOST: abi::Host = abi::Host {
    size: size_of::<abi::Host>(),
    last_error,
    set_error,
    log,
    context,
    get,
    peek,
    select,
    set,
    remove,
    rename,
    describe,
    get_field,
    set_field,
    derive,
    discard,
    commit,
    emit,
    reject,
    place,
    validate,
    check_path,
    next_number,
    connect,
    control,
    call,
    mark,
    expect,
    fulfil,
};

thread_local! {
    /// The stream whose classes this thread is running, or null.
    static CURRENT: Cell<*const ()> = const { Cell::new(std::ptr::null()) };
}

/// Answers host calls on this thread from `stream` while `work` runs.
pub(super) fn serve<T>(stream: &RefCell<Stream>, work: impl FnOnce() -> T) -> T {
    struct Restore(*const ());
    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0);
        }
    }
    let _restore = Restore(CURRENT.replace(std::ptr::from_ref(stream).cast()));
    work()
}

fn current<T>(work: impl FnOnce(&RefCell<Stream>) -> T) -> Option<T> {
    // SAFETY: `serve` keeps the pointer only while its borrow lasts, and `work` can keep no lifetime of it.
    unsafe { CURRENT.get().cast::<RefCell<Stream>>().as_ref() }.map(work)
}

type Answer = Result<Code, Fault>;

fn answer_unborrowed(work: impl FnOnce(&RefCell<Stream>) -> Answer) -> Code {
    let answer = current(|cell| {
        let result = catch_unwind(AssertUnwindSafe(|| work(cell)));
        result.unwrap_or_else(|_| Err(Fault::retry("the engine panicked in a host call"))).unwrap_or_else(|fault| {
            if let Ok(mut stream) = cell.try_borrow_mut() {
                stream.details = ErrorDetails { reason: fault.reason, ..ErrorDetails::default() };
            }
            fault.code
        })
    });
    answer.unwrap_or(abi::INVALID)
}

fn answer(work: impl FnOnce(&mut Stream) -> Answer) -> Code {
    answer_unborrowed(|cell| work(&mut cell.borrow_mut()))
}

fn ok<T>(_: T) -> Code {
    abi::OK
}

unsafe fn bytes<'a>(bytes: Bytes) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { bytes.read() }
}

unsafe fn text<'a>(text: Bytes) -> Result<Option<&'a str>, Fault> {
    match bytes(text) {
        // SAFETY: ASCII is UTF-8. For a short key it is much quicker to test.
        Some(ascii) if ascii.is_ascii() => Ok(Some(unsafe { str::from_utf8_unchecked(ascii) })),
        other => other.map(str::from_utf8).transpose().map_err(|_| Fault::invalid("the text is not UTF-8")),
    }
}

unsafe fn give<T>(out: *mut T, value: T) -> Answer {
    if out.is_null() {
        return Err(Fault::invalid("`out` is null"));
    }
    // SAFETY: the caller's promise.
    unsafe { out.write(value) };
    Ok(abi::OK)
}

unsafe fn at(place: *const Place, work: impl FnOnce(&mut Stream, &Place, &[Step]) -> Answer) -> Code {
    answer(|stream| {
        // SAFETY: the caller's promise.
        let place = unsafe { place.as_ref() }.ok_or_else(|| Fault::invalid("the place is null"))?;
        let raw = match (place.count, place.steps.is_null()) {
            (0, _) => &[],
            (_, true) => return Err(Fault::invalid("the steps are null")),
            // SAFETY: the caller's promise.
            (count, false) => unsafe { std::slice::from_raw_parts(place.steps, count) },
        };
        let mut few = [Step::Each; 4];
        let mut many = Vec::new();
        if raw.len() > few.len() {
            many.resize(raw.len(), Step::Each);
        }
        let steps = few.get_mut(..raw.len()).unwrap_or(&mut many);
        for (step, raw) in steps.iter_mut().zip(raw) {
            *step = match raw.kind {
                abi::STEP_KEY => Step::Key(required(raw.key)?),
                abi::STEP_INDEX => Step::Index(raw.index),
                abi::STEP_EACH => Step::Each,
                other => return Err(Fault::invalid(format!("{other} is no STEP value"))),
            };
        }
        work(stream, place, steps)
    })
}

unsafe fn required<'a>(value: Bytes) -> Result<&'a str, Fault> {
    text(value)?.ok_or_else(|| Fault::invalid("text that is required is absent"))
}

unsafe fn give_copy(stream: &mut Stream, out: *mut Bytes, value: Option<impl Into<Vec<u8>>>) -> Answer {
    let Some(value) = value else { return Ok(abi::ABSENT) };
    stream.scratch = value.into();
    give(out, Bytes::lend(&stream.scratch))
}

unsafe fn give_number(out: *mut u64, decimal: String) -> Answer {
    give(out, decimal.parse().map_err(Fault::retry)?)
}

fn single(steps: &[Step]) -> Result<(), Fault> {
    if steps.iter().any(|step| matches!(step, Step::Each)) {
        return Err(Fault::invalid("a path with [*] names many values; use `select`"));
    }
    Ok(())
}

unsafe extern "C" fn last_error() -> Bytes {
    let reason = current(|cell| cell.try_borrow().ok().map(|stream| Bytes::lend(stream.details.reason.as_bytes())));
    reason.flatten().unwrap_or(Bytes::lend(b"the host was called outside a hook, or from another thread"))
}

unsafe extern "C" fn set_error(reason: Bytes, status: Bytes, delay_ms: i64) -> Code {
    answer(|stream| {
        stream.details = ErrorDetails {
            reason: String::from_utf8_lossy(bytes(reason).unwrap_or_default()).into_owned(),
            status: bytes(status).map(serde_json::from_slice).transpose().map_err(Fault::invalid)?,
            delay: u64::try_from(delay_ms).ok().map(Duration::from_millis),
        };
        Ok(abi::OK)
    })
}

unsafe extern "C" fn log(level: u32, line: Bytes) -> Code {
    answer(|stream| {
        let known =
            [Level::Info, Level::Warning, Level::Error, Level::Fatal].into_iter().find(|known| *known as u32 == level);
        stream.log(known.ok_or_else(|| Fault::invalid(format!("{level} is no LOG value")))?, required(line)?);
        Ok(abi::OK)
    })
}

unsafe extern "C" fn context(what: u32, name: Bytes, out: *mut Bytes) -> Code {
    answer(|stream| {
        let value = stream.context(what, text(name)?.unwrap_or_default())?;
        give_copy(stream, out, value)
    })
}

unsafe extern "C" fn get(place: *const Place, out: *mut Bytes) -> Code {
    at(place, |stream, place, steps| {
        single(steps)?;
        let (tree, from) = stream.messages.get(stream.call.position, place.message)?.resolve(place.node)?;
        tree.find(from, steps).map_or(Ok(abi::ABSENT), |id| give(out, Bytes::lend(tree.json(id, &mut stream.scratch))))
    })
}

unsafe extern "C" fn peek(place: *const Place, out: *mut u8) -> Code {
    at(place, |stream, place, steps| {
        single(steps)?;
        let (tree, from) = stream.message(place.message)?.resolve(place.node)?;
        tree.find(from, steps).map_or(Ok(abi::ABSENT), |id| give(out, tree.first_byte(id)))
    })
}

unsafe extern "C" fn select(place: *const Place, flags: u32, out: *mut abi::Nodes) -> Code {
    at(place, |stream, place, steps| {
        let message = stream.messages.get(stream.call.position, place.message)?;
        let handle = message.node_handles();
        let (tree, from) = message.resolve(place.node)?;
        stream.nodes.clear();
        tree.select(from, steps, flags & abi::SELECT_TO_EDIT != 0, &mut |id| stream.nodes.push(handle(id)));
        give(out, abi::Nodes { data: stream.nodes.as_ptr(), len: stream.nodes.len() })
    })
}

unsafe extern "C" fn set(place: *const Place, json: Bytes, flags: u32) -> Code {
    at(place, |stream, place, steps| {
        let message = stream.message(place.message)?;
        let only_missing = flags & abi::SET_ONLY_MISSING != 0;
        let json = bytes(json).ok_or_else(|| Fault::invalid("the value is absent"))?;
        if steps.is_empty() && message.is_root(place.node) && !only_missing {
            return message.replace_document().set_json(json).map(ok);
        }
        let (tree, from) = message.resolve(place.node)?;
        tree.set(from, steps, json, only_missing).map(ok)
    })
}

unsafe extern "C" fn remove(place: *const Place) -> Code {
    at(place, |stream, place, steps| {
        let (tree, from) = stream.message(place.message)?.resolve(place.node)?;
        tree.remove(from, steps).map(ok)
    })
}

unsafe extern "C" fn rename(place: *const Place, key: Bytes) -> Code {
    at(place, |stream, place, steps| {
        let (tree, from) = stream.message(place.message)?.resolve(place.node)?;
        tree.rename(from, steps, required(key)?).map(ok)
    })
}

unsafe extern "C" fn describe(place: *const Place, out: *mut Bytes) -> Code {
    at(place, |stream, place, steps| {
        let (tree, from) = stream.message(place.message)?.resolve(place.node)?;
        let path = tree.describe(from, steps);
        give_copy(stream, out, Some(path))
    })
}

unsafe extern "C" fn get_field(message: u64, field: u32, name: Bytes, out: *mut Bytes) -> Code {
    answer(|stream| {
        let job = stream.job;
        let message = stream.message(message)?;
        if field == abi::FIELD_PAYLOAD {
            return give(out, Bytes::lend(message.document.bytes()?));
        }
        let value = fields::get(message, job, field, text(name)?.unwrap_or_default())?;
        give_copy(stream, out, value)
    })
}

unsafe extern "C" fn set_field(message: u64, field: u32, name: Bytes, value: Bytes) -> Code {
    answer(|stream| {
        let name = text(name)?.unwrap_or_default();
        match field {
            abi::FIELD_REFERENCES | abi::FIELD_INHERITED_REFERENCE => {
                stream.set_reference(message, name, text(value)?, field == abi::FIELD_REFERENCES).map(ok)
            }
            _ => fields::set(stream.message(message)?, field, name, bytes(value)).map(ok),
        }
    })
}

unsafe extern "C" fn derive(source: u64, how: u32, out: *mut u64) -> Code {
    answer(|stream| give(out, 0).and_then(|_| give(out, stream.derive(source, how)?)))
}

unsafe extern "C" fn discard(message: u64) -> Code {
    answer(|stream| {
        let cost = stream.take(message)?.document.cost;
        stream.messages.cost += cost;
        Ok(abi::OK)
    })
}

unsafe extern "C" fn commit(message: u64) -> Code {
    answer(|stream| stream.commit(message).map(ok))
}

unsafe extern "C" fn emit(message: u64, port: Bytes) -> Code {
    answer_unborrowed(|cell| {
        let port = text(port)?;
        let mut stream = cell.borrow_mut();
        let (message, next) = (stream.take_to_emit(message)?, stream.call.position + 1);
        if port.is_some() {
            let result = stream.output(message, port);
            stream.fail_on_error(result);
            return stream.check().map(ok);
        }
        drop(stream);
        // SAFETY: `take_to_emit` refuses once states may be freed, and no rule after the emitting one is running.
        run::flow(cell, next, message);
        cell.borrow().check().map(ok)
    })
}

unsafe extern "C" fn reject(message: u64, reason: Bytes) -> Code {
    answer(|stream| {
        let reason = required(reason)?;
        let record = stream.take_to_emit(message)?;
        let result = stream.reject(record, reason);
        stream.fail_on_error(result.clone());
        result.map(ok)
    })
}

unsafe extern "C" fn place(what: u32, port: Bytes, name: Bytes, path: Bytes) -> Code {
    answer(|stream| {
        if what > abi::PLACE_ERROR {
            return Err(Fault::invalid(format!("{what} is no PLACE value")));
        }
        let owned = |value| text(value).map(|value| value.map(str::to_owned));
        let place = stream.places.entry((what, owned(port)?)).or_default();
        (place.name, place.path) = (owned(name)?.or(place.name.take()), owned(path)?.or(place.path.take()));
        Ok(abi::OK)
    })
}

unsafe extern "C" fn validate(message: u64, schema: Bytes, out: *mut Bytes) -> Code {
    answer(|stream| {
        let schema = types::compile(required(schema)?)?;
        if message == 0 {
            schema.warnings.iter().for_each(|warning| stream.log(Level::Warning, warning));
            return give_copy(stream, out, Some("[]"));
        }
        let max_depth = stream.limits.max_depth;
        let violations = schema.violations(stream.message(message)?.document.bytes()?, max_depth)?;
        give_copy(stream, out, Some(violations.to_string()))
    })
}

unsafe extern "C" fn check_path(type_name: Bytes, place: *const Place) -> Code {
    at(place, |stream, _, steps| {
        let name = required(type_name)?;
        types::check_path(name, &stream.ask(Request::TypeSchema(name.to_owned()))?, steps).map(ok)
    })
}

unsafe extern "C" fn next_number(counter: Bytes, out: *mut u64) -> Code {
    answer(|stream| give_number(out, stream.next_number(required(counter)?)?))
}

unsafe extern "C" fn connect(service: Bytes, shared: u32, out: *mut u64) -> Code {
    answer(|stream| {
        give_number(out, stream.ask(Request::Connect { service: required(service)?.to_owned(), shared: shared != 0 })?)
    })
}

unsafe extern "C" fn control(connection: u64, what: u32) -> Code {
    answer(|stream| stream.ask(Request::Control { connection, what }).map(ok))
}

unsafe extern "C" fn call(connection: u64, function: Bytes, parameters: Bytes, out: *mut Bytes) -> Code {
    answer(|stream| {
        let (function, parameters) = (required(function)?.to_owned(), required(parameters)?.to_owned());
        let rows = stream.ask(Request::Call { connection, function, parameters })?;
        give_copy(stream, out, Some(rows))
    })
}

unsafe extern "C" fn mark(message: u64, key: Bytes, window_ms: u64, out: *mut u64) -> Code {
    answer(|stream| {
        let key = bytes(key).ok_or_else(|| Fault::invalid("the key is absent"))?;
        give(out, 0).and_then(|_| give(out, stream.mark(message, key, Duration::from_millis(window_ms))?.into()))
    })
}

unsafe extern "C" fn expect(message: u64, name: Bytes, key: Bytes, within_ms: u64) -> Code {
    answer(|stream| stream.expect(message, required(name)?, required(key)?, Duration::from_millis(within_ms)).map(ok))
}

unsafe extern "C" fn fulfil(message: u64, name: Bytes, key: Bytes, accepted: u32, reason: Bytes) -> Code {
    answer(|stream| stream.fulfil(message, required(name)?, required(key)?, accepted != 0, text(reason)?).map(ok))
}
