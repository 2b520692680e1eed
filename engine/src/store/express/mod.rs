//! The usual enqueue, claim and acknowledgement on PostgreSQL, each as one statement that commits by itself.
//!
//! A round trip to a server costs as much as the work on dozens of rows, and the shared operations take several each.
//! A statement here either does all that its shared operation would and gives rows, or changes nothing and gives
//! none. The caller then turns to the shared operation.

mod acknowledge;
mod claim;
mod insertion;
mod submit;

use std::sync::LazyLock;

use super::Store;
use super::sql::Access;
use super::tx::Tx;
use crate::Result;

/// The server's clock, in milliseconds.
pub(super) const CLOCK: &str = "floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

/// Lets the tests run the shared operations on PostgreSQL in every case.
static IS_OFF: LazyLock<bool> = LazyLock::new(|| std::env::var_os("MSGT_TEST_NO_EXPRESS").is_some());

impl Store {
    /// Whether the express operations can do anything.
    pub fn has_express(&self) -> bool {
        self.is_postgres && !*IS_OFF
    }

    /// `work` runs one statement. It is given the time if a test's clock stands in for the server's.
    fn express<T>(&self, mut work: impl FnMut(&mut Tx, Option<i64>) -> Result<Option<T>>) -> Result<Option<T>> {
        let now = self.clock.as_ref().map(crate::clock::Clock::millis);
        self.run(Access::Statement, |tx| work(tx, now))
    }
}
