//! Calls into a class through its table.

use std::ffi::c_void;
use std::ptr;

use message_transform_api::abi;

/// A class's table, filled up with nulls where the library is older than we are.
#[derive(Clone, Copy)]
pub(crate) struct Code(abi::Class);

// SAFETY: the ABI says that the table lives, unchanged, as long as the process, and may be used on any thread.
unsafe impl Send for Code {}
// SAFETY: as above.
unsafe impl Sync for Code {}

/// A class that was configured for one rule.
pub(crate) struct Instance {
    code: Code,
    pointer: *mut c_void,
}

// SAFETY: the ABI says that an instance is shared between threads, and released on any.
unsafe impl Send for Instance {}
// SAFETY: as above.
unsafe impl Sync for Instance {}

/// An instance within one stream. It cannot leave its thread.
#[derive(Clone, Copy)]
pub(crate) struct State<'a> {
    instance: &'a Instance,
    pointer: *mut c_void,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hook {
    End,
    PrepareCommit,
    Commit,
    Rollback,
    PrepareRetry,
    Free,
}

impl Code {
    /// # Safety
    /// `table` comes from a library that keeps to the ABI and is never unloaded.
    pub(super) unsafe fn new(table: abi::Class) -> Self {
        Self(table)
    }

    pub fn configure(self) -> Result<Instance, abi::Code> {
        let mut pointer = ptr::null_mut();
        // SAFETY: `new`'s promise.
        match self.0.configure.map_or(abi::OK, |configure| unsafe { configure(&mut pointer) }) {
            abi::OK => Ok(Instance { code: self, pointer }),
            code => Err(code),
        }
    }
}

impl Instance {
    pub fn commits_manually(&self) -> bool {
        self.code.0.flags & abi::CLASS_MANUAL_COMMIT != 0
    }

    /// Whether it has any hook of a stream but `transform`.
    pub fn has_hooks(&self) -> bool {
        let abi::Class { stream_end, prepare_commit, commit, rollback, prepare_retry, stream_free, .. } = &self.code.0;
        self.code.0.stream_start.is_some()
            || [stream_end, prepare_commit, commit, rollback, prepare_retry, stream_free]
                .iter()
                .any(|hook| hook.is_some())
    }

    pub fn start(&self) -> Result<State<'_>, abi::Code> {
        let mut pointer = ptr::null_mut();
        // SAFETY: the instance is the class's own, and alive.
        match self.code.0.stream_start.map_or(abi::OK, |start| unsafe { start(self.pointer, &mut pointer) }) {
            abi::OK => Ok(State { instance: self, pointer }),
            code => Err(code),
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let Some(release) = self.code.0.release {
            // SAFETY: the instance is the class's own, and no state borrows it any more.
            unsafe { release(self.pointer) }
        }
    }
}

impl State<'_> {
    /// # Safety
    /// `Hook::Free` has not been called on this state, and none of its hooks is running.
    pub unsafe fn transform(self, message: u64) -> abi::Code {
        let Some(hook) = self.instance.code.0.transform else { return abi::OK };
        // SAFETY: instance and state are the class's own, and the caller promises that the state is alive and idle.
        unsafe { hook(self.instance.pointer, self.pointer, message) }
    }

    fn entry(self, hook: Hook) -> abi::Hook {
        let table = &self.instance.code.0;
        match hook {
            Hook::End => table.stream_end,
            Hook::PrepareCommit => table.prepare_commit,
            Hook::Commit => table.commit,
            Hook::Rollback => table.rollback,
            Hook::PrepareRetry => table.prepare_retry,
            Hook::Free => table.stream_free,
        }
    }

    pub fn implements(self, hook: Hook) -> bool {
        self.entry(hook).is_some()
    }

    /// # Safety
    /// As for [`State::transform`].
    pub unsafe fn call(self, hook: Hook) -> abi::Code {
        // SAFETY: as in `transform`.
        self.entry(hook).map_or(abi::OK, |hook| unsafe { hook(self.instance.pointer, self.pointer) })
    }
}
