//! Control numbers and the series of ids, which an operator moves on after a restore.

use std::collections::BTreeMap;

use crate::queue::Engine;
use crate::{Error, Result};

/// Leaves room to count on, and stays exact in JSON readers that use doubles.
const LARGEST: u64 = 999_999_999_999_999;

fn checked(number: u64) -> Result<i64> {
    match number {
        ..=LARGEST => Ok(number.cast_signed()),
        _ => Err(Error::Invalid(format!("{number} is too large: it can have at most 15 digits"))),
    }
}

impl Engine {
    /// The last number that each counter has given, by value chain and name.
    pub fn counters(&self) -> Result<BTreeMap<(i64, String), u64>> {
        self.inner.store.counters()
    }

    /// Has a counter go on after `last`, and creates it if need be. Unless `allow_lower`, it refuses to go back.
    ///
    /// A message that has drawn a number keeps it when it is tried again.
    pub fn set_counter(&self, value_chain: i64, name: &str, last: u64, allow_lower: bool) -> Result<()> {
        self.inner.store.set_counter(value_chain, name, checked(last)?, allow_lower)
    }

    /// Leaves out the next `count` ids of messages and submissions, and gives the last of them.
    pub fn skip_ids(&self, count: u64) -> Result<i64> {
        self.inner.store.skip_ids(checked(count)?)
    }
}
