//! Where classes draw numbers from.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::failure::Fault;

/// Durable counters, such as those for control numbers.
pub(crate) trait Counters: Sync {
    /// The number that `key` was given before, or else the next one. Without a key it is always the next.
    fn next(&self, value_chain: i64, counter: &str, key: Option<&str>) -> Result<u64, Fault>;
}

#[derive(Default)]
struct Counter {
    last: u64,
    granted: HashMap<String, u64>,
}

/// Counters that start at 1 and last as long as their owner.
#[derive(Default)]
pub(crate) struct MemoryCounters(Mutex<HashMap<(i64, String), Counter>>);

impl Counters for MemoryCounters {
    fn next(&self, value_chain: i64, counter: &str, key: Option<&str>) -> Result<u64, Fault> {
        let mut counters = self.0.lock();
        let Counter { last, granted } = counters.entry((value_chain, counter.to_owned())).or_default();
        let mut draw = || {
            *last += 1;
            *last
        };
        Ok(match key {
            Some(key) => *granted.entry(key.to_owned()).or_insert_with(draw),
            None => draw(),
        })
    }
}
