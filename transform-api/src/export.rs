//! Turns classes into the tables of the C ABI. No panic gets past here.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use crate::abi::{self, Bytes, Code};
use crate::{
    Configure, Description, Message, MessageTransform, MessageTransformContext, Setup, StreamTransform, TransformError,
    TransformResult, host,
};

/// Exports classes from a `cdylib` under the names that rules use. It also defines `library()`, by
/// which tests and applications link them in.
///
/// Write `export_transforms! { "acme.AddTax" => AddTax, "acme.Split" => Split }` once per crate.
#[macro_export]
macro_rules! export_transforms {
    ($($classes:tt)*) => {
        $crate::link_transforms! { $($classes)* }
        $crate::export_library!(library());
    };
}

/// Like [`export_transforms!`], but only defines `library()`. One program can link any number of
/// these, whereas the exported symbol can stand in it only once.
///
/// In both, a class may have a `#[cfg]` before its name.
#[macro_export]
macro_rules! link_transforms {
    ($($(#[$attribute:meta])* $name:literal => $class:ty),+ $(,)?) => {
        /// This crate's transform classes, to link into an engine or a test.
        pub fn library() -> $crate::Library {
            #[allow(unsafe_code)]
            unsafe extern "C" fn entry(host: *const $crate::abi::Host) -> *const $crate::abi::Library {
                static DESCRIPTOR: $crate::__private::Descriptor = $crate::__private::Descriptor::new();
                let classes = || ::std::vec![$($(#[$attribute])* $crate::__private::class::<$class, _>($name)),+];
                // SAFETY: the host passes its table, as the ABI requires.
                unsafe { DESCRIPTOR.open(host, classes) }
            }
            #[allow(unsafe_code)]
            // SAFETY: `entry` keeps to the ABI.
            unsafe {
                $crate::Library::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"), entry)
            }
        }
    };
}

/// Exports a [`Library`] from a `cdylib`, such as one from another crate's [`link_transforms!`].
#[macro_export]
macro_rules! export_library {
    ($library:expr) => {
        const _: () = {
            #[allow(unsafe_code)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn msgt_library_v1(host: *const $crate::abi::Host) -> *const $crate::abi::Library {
                let entry = $library.entry();
                // SAFETY: the host passes its table, as the ABI requires.
                unsafe { entry(host) }
            }
        };
    };
}

/// Classes that are linked into a program. The engine reaches them through the same ABI as loaded ones.
#[derive(Clone, Copy, Debug)]
pub struct Library {
    name: &'static str,
    version: &'static str,
    entry: abi::Entry,
}

impl Library {
    /// A library from its entry point. The macros call this for you.
    ///
    /// # Safety
    /// `entry`, and all that it leads to, keeps to [`abi`].
    pub const unsafe fn new(name: &'static str, version: &'static str, entry: abi::Entry) -> Self {
        Self { name, version, entry }
    }

    /// The name of its crate.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The version of its crate.
    pub const fn version(&self) -> &'static str {
        self.version
    }

    /// Its entry point.
    pub const fn entry(&self) -> abi::Entry {
        self.entry
    }
}

/// A library's tables, built on first use and never freed.
#[derive(Default)]
pub struct Descriptor(OnceLock<Tables>);

struct Tables(abi::Library);

// SAFETY: the tables point only to leaked data that never changes.
unsafe impl Send for Tables {}
// SAFETY: as above.
unsafe impl Sync for Tables {}

impl Descriptor {
    /// Tables that are not built yet.
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// # Safety
    /// `host` is the host's table.
    pub unsafe fn open(&'static self, host: *const abi::Host, classes: fn() -> Vec<abi::Class>) -> *const abi::Library {
        // SAFETY: every version of the table starts with its size. A smaller one is never used, since
        // such a host refuses us on seeing `host_size`.
        unsafe {
            if host.cast::<usize>().read() >= size_of::<abi::Host>() {
                host::install(host);
            }
        }
        let build = || {
            let classes: &[_] = classes().leak().iter().map(std::ptr::from_ref).collect::<Vec<_>>().leak();
            let (size, host_size) = (size_of::<abi::Library>(), size_of::<abi::Host>());
            Tables(abi::Library { size, host_size, classes: classes.as_ptr(), class_count: classes.len() })
        };
        catch_unwind(AssertUnwindSafe(|| &raw const self.0.get_or_init(build).0)).unwrap_or(std::ptr::null())
    }
}

/// Implemented once for each of the two kinds of class; `Kind` keeps the two apart.
#[diagnostic::on_unimplemented(message = "`{Self}` implements neither `MessageTransform` nor `StreamTransform`")]
pub trait Export<Kind> {
    fn table(name: &'static str) -> abi::Class;
}

/// The table of one class.
pub fn class<T: Export<Kind>, Kind>(name: &'static str) -> abi::Class {
    T::table(name)
}

fn guard(hook: impl FnOnce(&mut MessageTransformContext) -> TransformResult) -> Code {
    match catch_unwind(AssertUnwindSafe(|| hook(&mut MessageTransformContext::new()))) {
        Ok(Ok(())) => abi::OK,
        Ok(Err(error)) => host::set_error(&error),
        Err(panic) => {
            let reason = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            host::set_error(&TransformError::retryable(format!("panicked: {}", reason.unwrap_or("with no message"))))
        }
    }
}

/// Runs `transform` on the message that the host lent.
fn with_message(handle: u64, transform: impl FnOnce(&mut Message) -> TransformResult) -> TransformResult {
    let mut message = ManuallyDrop::new(Message::new(handle));
    transform(&mut message)?;
    if message.handle == handle {
        return Ok(());
    }
    // After `mem::swap` the class thinks that it keeps the lent one, which the host would pass on as well.
    if host::discard(handle).is_ok() {
        return Err(TransformError::retryable("the class kept the message that it was lent; keep `message.take()`"));
    }
    // `*message = other` discarded the lent one; what stands in its place goes on instead.
    host::emit(message.handle, None)
}

/// # Safety
/// `out` can be written.
unsafe fn create<T>(
    out: *mut *mut c_void,
    make: impl FnOnce(&mut MessageTransformContext) -> TransformResult<T>,
) -> Code {
    // SAFETY: the caller's promise.
    guard(|context| make(context).map(|value| unsafe { out.write(Box::into_raw(Box::new(value)).cast()) }))
}

unsafe extern "C" fn release<T>(instance: *mut c_void) {
    // SAFETY: the host passes what `create` boxed, once. A panic in `drop` has nowhere to be reported.
    let _ = catch_unwind(|| drop(unsafe { Box::from_raw(instance.cast::<T>()) }));
}

fn configured<T: Configure>(setup: &Setup, init: fn(&mut T, &Setup) -> TransformResult) -> TransformResult<T> {
    let mut instance = T::configure(setup)?;
    init(&mut instance, setup).map(|()| instance)
}

fn bare_table<T>(name: &'static str, description: Description, manual_commit: bool, runs_program: bool) -> abi::Class {
    abi::Class {
        size: size_of::<abi::Class>(),
        name: Bytes::lend(name.as_bytes()),
        description: serde_json::to_vec(&description).map_or(Bytes::NONE, |json| Bytes::lend(json.leak())),
        flags: if manual_commit { abi::CLASS_MANUAL_COMMIT } else { 0 }
            | if runs_program { abi::CLASS_RUNS_PROGRAM } else { 0 },
        configure: None,
        release: Some(release::<T>),
        stream_start: None,
        transform: None,
        stream_end: None,
        prepare_commit: None,
        commit: None,
        rollback: None,
        prepare_retry: None,
        stream_free: None,
    }
}

pub enum Stateless {}

impl<T: MessageTransform> Export<Stateless> for T {
    fn table(name: &'static str) -> abi::Class {
        unsafe extern "C" fn configure<T: MessageTransform>(out: *mut *mut c_void) -> Code {
            // SAFETY: the host passes a place for the instance.
            unsafe { create(out, |context| configured(context, T::init)) }
        }
        unsafe extern "C" fn transform<T: MessageTransform>(
            instance: *const c_void,
            _: *mut c_void,
            handle: u64,
        ) -> Code {
            // SAFETY: the host passes the instance from `configure`.
            let instance = unsafe { &*instance.cast::<T>() };
            guard(|context| with_message(handle, |message| instance.transform(message, context)))
        }
        abi::Class {
            configure: Some(configure::<T>),
            transform: Some(transform::<T>),
            ..bare_table::<T>(name, T::describe(), T::MANUAL_COMMIT, T::RUNS_PROGRAM)
        }
    }
}

pub enum Stateful {}

impl<T: StreamTransform> Export<Stateful> for T {
    fn table(name: &'static str) -> abi::Class {
        unsafe extern "C" fn configure<T: StreamTransform>(out: *mut *mut c_void) -> Code {
            // SAFETY: the host passes a place for the instance.
            unsafe { create(out, |context| configured(context, T::init)) }
        }
        unsafe extern "C" fn start<T: StreamTransform>(instance: *const c_void, out: *mut *mut c_void) -> Code {
            // SAFETY: the host passes the instance from `configure`, and a place for the state.
            unsafe { create(out, |context| (*instance.cast::<T>()).start(context)) }
        }
        unsafe extern "C" fn transform<T: StreamTransform>(
            instance: *const c_void,
            state: *mut c_void,
            handle: u64,
        ) -> Code {
            // SAFETY: the host passes what `configure` and `start` made, and never re-enters one rule's state.
            let (instance, state) = unsafe { (&*instance.cast::<T>(), &mut *state.cast::<T::State>()) };
            guard(|context| with_message(handle, |message| instance.transform(state, message, context)))
        }
        unsafe extern "C" fn free<T: StreamTransform>(_: *const c_void, state: *mut c_void) -> Code {
            guard(|_| {
                // SAFETY: the host passes what `start` boxed, once.
                drop(unsafe { Box::from_raw(state.cast::<T::State>()) });
                Ok(())
            })
        }
        macro_rules! hook {
            ($method:ident) => {{
                unsafe extern "C" fn hook<T: StreamTransform>(instance: *const c_void, state: *mut c_void) -> Code {
                    // SAFETY: as in `transform`.
                    let (instance, state) = unsafe { (&*instance.cast::<T>(), &mut *state.cast::<T::State>()) };
                    guard(|context| instance.$method(state, context))
                }
                Some(hook::<T>)
            }};
        }
        abi::Class {
            configure: Some(configure::<T>),
            stream_start: Some(start::<T>),
            transform: Some(transform::<T>),
            stream_end: hook!(end),
            prepare_commit: hook!(prepare_commit),
            commit: hook!(commit),
            rollback: hook!(rollback),
            prepare_retry: hook!(prepare_retry),
            stream_free: Some(free::<T>),
            ..bare_table::<T>(name, T::describe(), T::MANUAL_COMMIT, T::RUNS_PROGRAM)
        }
    }
}
