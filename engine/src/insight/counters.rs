//! Counters that give the numbers that a real run would get, and draw none. Marks are likewise only read.

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::failure::Fault;
use crate::store::Store;
use crate::stream::{Counters, MarkOwner, Marks, Sighting};

pub(super) struct DryCounters<'a> {
    /// Without a store, every counter starts from zero.
    store: Option<&'a Store>,
    /// How many numbers each counter would have given by now.
    drawn: Mutex<HashMap<(i64, String), u64>>,
}

impl<'a> DryCounters<'a> {
    pub fn new(store: Option<&'a Store>) -> Self {
        Self { store, drawn: Mutex::default() }
    }
}

impl Clone for DryCounters<'_> {
    fn clone(&self) -> Self {
        Self { store: self.store, drawn: Mutex::new(self.drawn.lock().clone()) }
    }
}

impl Counters for DryCounters<'_> {
    fn next(&self, value_chain: i64, counter: &str, key: Option<&str>) -> Result<u64, Fault> {
        let stored = self.store.map(|store| store.peek_counter(value_chain, counter, key));
        let (granted, last) = stored.transpose().map_err(Fault::retry)?.unwrap_or_default();
        Ok(granted.unwrap_or_else(|| {
            last + *self
                .drawn
                .lock()
                .entry((value_chain, counter.to_owned()))
                .and_modify(|drawn| *drawn += 1)
                .or_insert(1)
        }))
    }
}

/// A past submission sees only the marks that are older than it, as it did then.
impl Marks for DryCounters<'_> {
    fn find(&self, key: &str, owner: MarkOwner) -> Result<Sighting, Fault> {
        let maker = self.store.map(|store| store.mark_maker(key)).transpose().map_err(Fault::retry)?.flatten();
        let is_older = maker.is_some_and(|maker| owner.submission.is_none_or(|own| maker < own));
        Ok(if is_older { Sighting::Committed } else { Sighting::New })
    }
}
