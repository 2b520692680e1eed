//! The one writing connection, on which concurrent callers share a commit.
//!
//! A caller that finds others waiting leaves the transaction open for them, and the last of them commits for all.
//! Each one's work is under a savepoint, and none returns before the commit.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::connection::{Connection, DatabaseFile};
use crate::store::sql::Sql;
use crate::{Error, Result};

/// Bounds how long the first caller waits, and how long other processes are locked out.
const MAX_CALLERS: usize = 128;

pub(super) struct Writer {
    state: Mutex<WriterState>,
    waiting: AtomicUsize,
}

struct WriterState {
    connection: Connection,
    /// How many callers have work in the open transaction.
    callers: usize,
    commit: Arc<OnceLock<Result<()>>>,
}

type Work<'a> = &'a mut dyn FnMut(&mut dyn Sql) -> Result<()>;

impl Writer {
    pub fn new(connection: Connection) -> Self {
        Self {
            state: Mutex::new(WriterState { connection, callers: 0, commit: Arc::default() }),
            waiting: AtomicUsize::new(0),
        }
    }

    /// Runs a read here if nobody is writing.
    pub fn if_idle(&self, work: Work) -> Option<Result<()>> {
        let mut state = self.state.try_lock().filter(|state| state.callers == 0)?;
        Some(work(&mut state.connection))
    }

    pub fn run(&self, file: &DatabaseFile, work: Work) -> Result<()> {
        self.waiting.fetch_add(1, Ordering::SeqCst);
        let mut state = self.state.lock();
        self.waiting.fetch_sub(1, Ordering::SeqCst);

        let (commit, is_first) = (state.commit.clone(), state.callers == 0);
        // Others wait for this caller to pass the transaction on, even if it panics.
        let outcome =
            catch_unwind(AssertUnwindSafe(|| state.start(file, is_first).and_then(|()| work(&mut state.connection))));
        let own = outcome.as_ref().map_or_else(|_| Err(Error::damaged("a write panicked")), Clone::clone);
        state.callers += 1;
        match state.keep_or_undo(is_first, &own) {
            Ok(()) if self.waiting.load(Ordering::SeqCst) > 0 && state.callers < MAX_CALLERS => {}
            fate => state.finish(fate),
        }
        drop(state);
        let shared = commit.wait().clone();
        shared.and(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

impl WriterState {
    fn start(&mut self, file: &DatabaseFile, is_first: bool) -> Result<()> {
        if is_first && self.connection.is_read_only() {
            self.connection = file.connect(false)?;
        }
        self.connection.execute(if is_first { "BEGIN IMMEDIATE" } else { "SAVEPOINT caller" }, &[]).map(drop)
    }

    /// An error means that the whole transaction is lost.
    fn keep_or_undo(&mut self, is_first: bool, own: &Result<()>) -> Result<()> {
        // After some errors, such as a full disk, SQLite has rolled back everything by itself.
        if is_first || !self.connection.in_transaction() {
            return own.clone();
        }
        if own.is_err() {
            self.connection.execute("ROLLBACK TO caller", &[])?;
        }
        self.connection.execute("RELEASE caller", &[]).map(drop)
    }

    fn finish(&mut self, fate: Result<()>) {
        let result = fate.and_then(|()| self.connection.execute("COMMIT", &[]).map(drop));
        if self.connection.in_transaction() {
            // If this fails too, the next BEGIN reports it.
            let _ = self.connection.execute("ROLLBACK", &[]);
        }
        self.callers = 0;
        std::mem::take(&mut self.commit).get_or_init(|| result);
    }
}
