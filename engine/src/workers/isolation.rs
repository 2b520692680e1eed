//! How an engine uses worker processes.

use std::path::PathBuf;
use std::time::Duration;

use crate::{Error, Result};

/// Has chains run in worker processes, where a crash, a hang or a runaway allocation costs one attempt of one message.
///
/// A chain goes to a worker if any of its classes comes from a plug-in folder or runs a user's program. By default
/// a worker is a second run of the current executable, whose `main` must then begin with
/// [`run_worker_if_asked`](crate::run_worker_if_asked). This contains faults; it is no security sandbox.
#[derive(Clone, Debug)]
#[must_use]
pub struct Isolation {
    pub(super) executable: Option<PathBuf>,
    pub(super) timeout: Duration,
    pub(super) max_memory: u64,
    pub(super) max_workers: usize,
    pub(super) isolate_above: Option<usize>,
    pub(super) breaker_crashes: usize,
    pub(super) cool_down: Duration,
}

impl Default for Isolation {
    fn default() -> Self {
        Self::new()
    }
}

impl Isolation {
    /// A worker needs about this much before it does any work.
    const LEAST_MEMORY: u64 = 32 << 20;
    const MOST_COOL_DOWN: Duration = Duration::from_secs(24 * 3600);

    /// Workers of the current executable, with the default limits.
    pub fn new() -> Self {
        Self {
            executable: None,
            timeout: Duration::from_secs(30),
            max_memory: 2 << 30,
            max_workers: std::thread::available_parallelism().map_or(1, usize::from).max(4),
            isolate_above: None,
            breaker_crashes: 5,
            cool_down: Duration::from_secs(60),
        }
    }

    /// Starts workers from another program, such as the `msgt` of this release. Their linked classes are that program's.
    pub fn executable(self, program: impl Into<PathBuf>) -> Self {
        Self { executable: Some(program.into()), ..self }
    }

    /// Sets how long a rule without a timeout of its own may take over one stream. The default is 30 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets the bytes of resident memory at which a worker is stopped, on Linux. The default is 2 GiB.
    pub fn max_memory(self, bytes: u64) -> Self {
        Self { max_memory: bytes, ..self }
    }

    /// Also sends a chain of linked classes to a worker when a rule's input is over `bytes`. By default none is sent.
    ///
    /// The chain has no timeout there, and a message that needs more memory than a worker has fails for good. A stream
    /// that becomes large on its way is rolled back and started again. Workers must have every linked class.
    pub fn isolate_above(self, bytes: usize) -> Self {
        Self { isolate_above: Some(bytes), ..self }
    }

    /// Sets how many workers may run at once; further callers wait. The default is one a core, and at least 4.
    pub fn max_workers(self, count: usize) -> Self {
        Self { max_workers: count, ..self }
    }

    /// Suspends a class for `cool_down` once it has crashed on this many messages in a row. The default is 5 and 60 s.
    pub fn breaker(self, crashes: usize, cool_down: Duration) -> Self {
        Self { breaker_crashes: crashes, cool_down, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let demands = [
            (!self.timeout.is_zero(), "the transform timeout must be more than zero"),
            (self.max_memory >= Self::LEAST_MEMORY, "a worker's memory limit must be at least 32 MiB"),
            (self.max_workers > 0, "there must be room for at least one worker"),
            (self.breaker_crashes > 0, "the breaker must allow at least one crash"),
            (self.cool_down <= Self::MOST_COOL_DOWN, "the breaker's cool-down must be at most a day"),
        ];
        demands.iter().find(|(is_met, _)| !is_met).map_or(Ok(()), |(_, why)| Err(Error::Invalid((*why).to_owned())))
    }
}
