//! The workers of one engine. They start on demand, and each serves one caller at a time.

use std::collections::BTreeSet;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Isolation;
use super::worker::Worker;

#[derive(Default)]
struct State {
    idle: Vec<Worker>,
    busy: usize,
    /// How many of the busy ones may be waiting for a class to take its Config in another worker.
    waiting: usize,
    /// The hashes of the libraries that are serving. A worker that has another can never unload it.
    libraries: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct Pool {
    state: Mutex<State>,
    vacancy: Condvar,
    vacancy_for_check: Condvar,
}

/// Frees its slot in the pool when dropped, even if the caller panics.
struct Permit<'a>(&'a Pool);

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.state.lock().busy -= 1;
        self.0.vacancy.notify_one();
        self.0.vacancy_for_check.notify_one();
    }
}

/// Counts a busy worker as waiting until it is dropped.
struct Waiting<'a>(&'a Pool);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state.lock().waiting -= 1;
    }
}

impl Pool {
    /// Lends a worker to `work`, which must leave it dead or with no work item open.
    pub fn with<T>(&self, isolation: &Isolation, work: impl FnOnce(&mut Worker) -> T) -> Result<T, String> {
        let mut state = self.state.lock();
        self.vacancy.wait_while(&mut state, |state| state.busy >= isolation.max_workers);
        self.lend(state, isolation, work)
    }

    /// As `with`, for a class to take its Config. While a stream waits for that, it may have one worker over the limit,
    /// since all the others may be waiting too.
    pub fn with_for_check<T>(&self, isolation: &Isolation, work: impl FnOnce(&mut Worker) -> T) -> Result<T, String> {
        let mut state = self.state.lock();
        let is_full = |state: &mut State| state.busy >= isolation.max_workers.saturating_add(state.waiting.min(1));
        self.vacancy_for_check.wait_while(&mut state, is_full);
        self.lend(state, isolation, work)
    }

    /// Does what may need a check, for a caller that has a worker already.
    pub fn while_waiting_for_check<T>(&self, work: impl FnOnce() -> T) -> T {
        self.state.lock().waiting += 1;
        let _waiting = Waiting(self);
        self.vacancy_for_check.notify_one();
        work()
    }

    fn lend<T>(
        &self,
        mut state: MutexGuard<State>,
        isolation: &Isolation,
        work: impl FnOnce(&mut Worker) -> T,
    ) -> Result<T, String> {
        state.busy += 1;
        let _permit = Permit(self);
        let idle = state.idle.pop();
        drop(state);

        let mut worker = idle.map_or_else(|| Worker::start(isolation), Ok)?;
        let result = work(&mut worker);
        let is_reusable = worker.is_reusable();
        let mut state = self.state.lock();
        let has_room = state.busy + state.idle.len() <= isolation.max_workers;
        if is_reusable && has_room && worker.libraries.is_subset(&state.libraries) {
            state.idle.push(worker);
        }
        Ok(result)
    }

    /// Ends the workers that hold any other library: the idle ones now, and the busy ones when they are done.
    pub fn keep_only(&self, libraries: BTreeSet<String>) {
        let mut state = self.state.lock();
        let stale: Vec<_> = state.idle.extract_if(.., |worker| !worker.libraries.is_subset(&libraries)).collect();
        state.libraries = libraries;
        // Ending a worker takes a moment, which other callers need not wait for.
        drop(state);
        drop(stale);
    }
}
