//! Maintenance that is done during normal calls: saving chains, purging, and raising the alerts that come with time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use foldhash::HashSet;
use parking_lot::RwLock;

use super::Inner;
use crate::Result;
use crate::chain::Chain;

const EVERY_MILLIS: i64 = 1000;
const LEAST_PURGE: usize = 1000;
const MAX_KNOWN_CHAINS: usize = 100_000;

#[derive(Default)]
pub(super) struct Maintenance {
    saved_chains: RwLock<HashSet<i64>>,
    next_purge: AtomicI64,
    next_alerts: AtomicI64,
}

/// Whether the time in `next` has come. If so, it is moved on, so that one caller has the turn.
fn take_turn(next: &AtomicI64, now: i64) -> bool {
    // A time far ahead means that the clock was set back.
    let is_due = |at: i64| at <= now || at > now + EVERY_MILLIS;
    next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |at| is_due(at).then_some(now + EVERY_MILLIS)).is_ok()
}

impl Inner {
    /// Stores those chains that this engine has not stored yet, so that attempts can refer to them by id.
    pub(crate) fn save_chains<'a>(&self, chains: impl Iterator<Item = &'a Arc<Chain>>) -> Result<()> {
        let mut new: Vec<&Chain> = {
            let saved = self.maintenance.saved_chains.read();
            chains.filter(|chain| chain.id.is_some_and(|id| !saved.contains(&id))).map(Arc::as_ref).collect()
        };
        if new.is_empty() {
            return Ok(());
        }
        new.sort_unstable_by_key(|chain| chain.id);
        new.dedup_by_key(|chain| chain.id);
        self.store.save_chains(&new)?;
        let mut saved = self.maintenance.saved_chains.write();
        if saved.len() >= MAX_KNOWN_CHAINS {
            saved.clear();
        }
        saved.extend(new.iter().filter_map(|chain| chain.id));
        Ok(())
    }

    pub(crate) fn raise_alerts(&self) -> Result<()> {
        let (queues, has_expectation_due) = self.store.watched_queues()?;
        if has_expectation_due {
            self.store.raise_expectation_alerts()?;
        }
        for queue in queues.iter().filter(|queue| queue.settings.alerts.is_some()) {
            // Messages that wait for their batch's time are not stuck.
            if queue.settings.has_batches() {
                self.collect_in(&queue.name)?;
            }
            self.store.review_conditions(queue)?;
        }
        Ok(())
    }

    pub(crate) fn raise_alerts_if_due(&self) {
        if take_turn(&self.maintenance.next_alerts, self.store.local_now()) {
            // The caller's own work reports an outage of the database.
            self.raise_alerts().unwrap_or_else(|error| tracing::debug!("cannot raise alerts: {error}"));
        }
    }

    /// Purges a bounded amount once a second, or at every call while it is behind. That amount is more than the
    /// caller `handled`, so the purge always catches up.
    pub(super) fn purge_if_due(&self, handled: usize) {
        let (now, next) = (self.store.local_now(), &self.maintenance.next_purge);
        if !take_turn(next, now) {
            return;
        }
        match self.store.purge_expired(LEAST_PURGE.max(2 * handled)) {
            Ok(true) => next.store(now, Ordering::Relaxed),
            Ok(false) => {}
            Err(error) => tracing::warn!("cannot purge: {error}"),
        }
    }
}
