//! Measures how much of a stream's time each rule takes.

use std::time::{Duration, Instant};

pub(super) struct Stopwatch {
    since: Instant,
    /// By position in the chain.
    pub times: Vec<Duration>,
}

impl Stopwatch {
    pub fn start(rules: usize) -> Self {
        Self { since: Instant::now(), times: vec![Duration::ZERO; rules] }
    }

    /// Discards the time since the last lap.
    pub fn skip(&mut self) {
        self.since = Instant::now();
    }

    /// Charges the time since the last lap to the rule at `position`.
    pub fn lap(&mut self, position: usize) {
        let since = std::mem::replace(&mut self.since, Instant::now());
        if let Some(time) = self.times.get_mut(position) {
            *time += self.since - since;
        }
    }
}
