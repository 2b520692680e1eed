//! The workers of one engine. They start on demand, and each serves one caller at a time.

use std::collections::BTreeSet;

use parking_lot::{Condvar, Mutex};

use super::Isolation;
use super::worker::Worker;

#[derive(Default)]
struct State {
    idle: Vec<Worker>,
    busy: usize,
    /// The hashes of the libraries that are serving. A worker that has another can never unload it.
    libraries: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct Pool {
    state: Mutex<State>,
    vacancy: Condvar,
}

/// Frees its slot in the pool when dropped, even if the caller panics.
struct Permit<'a>(&'a Pool);

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.state.lock().busy -= 1;
        self.0.vacancy.notify_one();
    }
}

impl Pool {
    /// Lends a worker to `work`, which must leave it dead or with no work item open.
    pub fn with<T>(&self, isolation: &Isolation, work: impl FnOnce(&mut Worker) -> T) -> Result<T, String> {
        let mut state = self.state.lock();
        self.vacancy.wait_while(&mut state, |state| state.busy >= isolation.max_workers);
        state.busy += 1;
        let _permit = Permit(self);
        let idle = state.idle.pop();
        drop(state);

        let mut worker = idle.map_or_else(|| Worker::start(isolation), Ok)?;
        let result = work(&mut worker);
        let is_reusable = worker.is_reusable();
        let mut state = self.state.lock();
        if is_reusable && worker.libraries.is_subset(&state.libraries) {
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
