//! Maintenance that is done during normal calls: saving chains, and purging.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use foldhash::HashSet;
use parking_lot::RwLock;

use super::Inner;
use crate::Result;
use crate::chain::Chain;

const PURGE_EVERY_MILLIS: i64 = 1000;
const LEAST_PURGE: usize = 1000;
const MAX_KNOWN_CHAINS: usize = 100_000;

#[derive(Default)]
pub(super) struct Maintenance {
    saved_chains: RwLock<HashSet<i64>>,
    next_purge: AtomicI64,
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

    /// Purges a bounded amount once a second, or at every call while it is behind. That amount is more than the
    /// caller `handled`, so the purge always catches up.
    pub(super) fn purge_if_due(&self, handled: usize) {
        let (now, next) = (self.store.local_now(), &self.maintenance.next_purge);
        // A time far ahead means that the clock was set back.
        let is_due = |at: i64| at <= now || at > now + PURGE_EVERY_MILLIS;
        let take_turn = |at| is_due(at).then_some(now + PURGE_EVERY_MILLIS);
        if next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take_turn).is_err() {
            return;
        }
        match self.store.purge_expired(LEAST_PURGE.max(2 * handled)) {
            Ok(true) => next.store(now, Ordering::Relaxed),
            Ok(false) => {}
            Err(error) => tracing::warn!("cannot purge: {error}"),
        }
    }
}
