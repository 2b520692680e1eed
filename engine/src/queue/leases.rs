//! Extends leases while their work goes on.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::LeaseToken;
use crate::store::Store;

const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
/// How soon a failed extension is tried again. The next regular one could come after the lease has ended.
const AGAIN_AFTER: Duration = Duration::from_millis(500);

/// Extends leases on one thread, which starts when it is first needed.
pub(super) struct LeaseRenewer {
    store: Arc<Store>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    schedule: Mutex<Schedule>,
    changed: Condvar,
}

#[derive(Default)]
struct Schedule {
    groups: HashMap<u64, Group>,
    last_key: u64,
    /// When the thread next wakes up if nothing notifies it.
    wakes_at: Option<Instant>,
    thread: Option<JoinHandle<()>>,
    is_closed: bool,
}

struct Group {
    tokens: Vec<LeaseToken>,
    every: Duration,
    due: Instant,
}

/// Leases that are extended for as long as this and their engine live.
#[must_use = "the leases are kept only until this is dropped"]
pub struct KeptLeases {
    shared: Arc<Shared>,
    key: u64,
}

impl LeaseRenewer {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, shared: Arc::default() }
    }

    /// `age` is how much of the lease may have passed already.
    pub fn keep(&self, tokens: Vec<LeaseToken>, lease: Duration, age: Duration) -> KeptLeases {
        let mut schedule = self.shared.schedule.lock();
        schedule.last_key += 1;
        let kept = KeptLeases { shared: self.shared.clone(), key: schedule.last_key };
        if tokens.is_empty() {
            drop(schedule);
            return kept;
        }
        // One extension can then fail, and the next still be in time.
        let every = (lease / 3).min(LONGEST_SLEEP);
        let due = Instant::now() + every.saturating_sub(age);
        schedule.groups.insert(kept.key, Group { tokens, every, due });
        if schedule.thread.is_none() {
            let (shared, store) = (self.shared.clone(), self.store.clone());
            let started = std::thread::Builder::new().name("msgt-leases".into()).spawn(move || shared.serve(&store));
            schedule.thread = started.inspect_err(|error| tracing::warn!("cannot extend leases: {error}")).ok();
        } else if schedule.wakes_at.is_some_and(|at| due < at) {
            self.shared.changed.notify_one();
        }
        drop(schedule);
        kept
    }
}

impl Shared {
    fn serve(&self, store: &Store) {
        let mut schedule = self.schedule.lock();
        let mut is_failing = false;
        while !schedule.is_closed {
            let now = Instant::now();
            let mut keys = Vec::new();
            let mut tokens = Vec::new();
            for (key, group) in schedule.groups.iter_mut().filter(|(_, group)| group.due <= now) {
                keys.push(*key);
                tokens.extend(&group.tokens);
                group.due = now + group.every;
            }
            if tokens.is_empty() {
                let next = schedule.groups.values().map(|group| group.due).min().unwrap_or(now + LONGEST_SLEEP);
                schedule.wakes_at = Some(next);
                self.changed.wait_until(&mut schedule, next);
            } else if let Err(error) = MutexGuard::unlocked(&mut schedule, || store.extend(&tokens, None)) {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!("cannot extend leases: {error}");
                }
                for key in keys {
                    schedule
                        .groups
                        .entry(key)
                        .and_modify(|group| group.due = group.due.min(Instant::now() + AGAIN_AFTER));
                }
            } else {
                is_failing = false;
            }
        }
    }
}

impl Drop for KeptLeases {
    fn drop(&mut self) {
        self.shared.schedule.lock().groups.remove(&self.key);
    }
}

impl Drop for LeaseRenewer {
    fn drop(&mut self) {
        let mut schedule = self.shared.schedule.lock();
        schedule.is_closed = true;
        let thread = schedule.thread.take();
        drop(schedule);
        self.shared.changed.notify_one();
        // The thread holds the store, which must be closed by the time the engine is gone.
        let _ = thread.map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::clock::Clock;
    use crate::{Delivery, Engine, NewMessage};

    fn wait_until(what: &str, is_so: impl Fn() -> bool) {
        let started = Instant::now();
        while !is_so() {
            assert!(started.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// A delivery with 10 s left of a lease that is extended every 200 s.
    fn late_delivery(file: &Path) -> (Engine, Delivery) {
        let clock = Clock::at(chrono::Utc::now());
        let engine = Engine::builder(file).clock(clock.clone()).open().unwrap();
        engine.configure_queue("q", |settings| settings.lease = Duration::from_secs(600)).unwrap();
        engine.enqueue(NewMessage::new("q", "a")).unwrap();
        let mut delivery = engine.dequeue("q").unwrap().unwrap();
        let late = Duration::from_secs(590);
        clock.advance(late);
        delivery.claimed_at -= late;
        (engine, delivery)
    }

    #[test]
    fn a_lease_that_is_kept_late_is_extended_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let (engine, delivery) = late_delivery(&folder.path().join("msgt.db"));
        let end = || engine.message(delivery.id()).unwrap().summary.due_at;
        let first_end = end();
        let _kept = engine.keep_leases([&delivery]);
        wait_until("it is extended", || end() != first_end);
    }

    #[test]
    fn an_extension_that_failed_does_not_wait_for_its_next_turn() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("msgt.db");
        let (engine, delivery) = late_delivery(&file);
        let other = rusqlite::Connection::open(&file).unwrap();
        other
            .execute_batch("CREATE TRIGGER outage BEFORE UPDATE ON message BEGIN SELECT RAISE(ABORT, 'down'); END")
            .unwrap();
        let end = || engine.message(delivery.id()).unwrap().summary.due_at;
        let first_end = end();
        let kept = engine.keep_leases([&delivery]);
        let asked = Instant::now();
        wait_until("it has had its turn", || kept.shared.schedule.lock().groups[&kept.key].due > asked);
        wait_until("that has failed", || {
            let schedule = kept.shared.schedule.lock();
            schedule.wakes_at == Some(schedule.groups[&kept.key].due)
        });
        assert_eq!(end(), first_end);
        other.execute_batch("DROP TRIGGER outage").unwrap();
        wait_until("it is extended", || end() != first_end);
    }
}
