//! The growing wait between tries of something that is down.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Notes one more failure, and gives the wait that follows it.
    pub fn next(&mut self) -> Duration {
        self.failures = (self.failures + 1).min(16);
        (FIRST * (1 << (self.failures - 1))).min(LONGEST)
    }
}
