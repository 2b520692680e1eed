//! Sizes batches by how long they take. Quick work shares a commit among many messages, and slow work still shows
//! progress, answers signals and leaves messages to other consumers.

use std::ops::RangeInclusive;
use std::time::Duration;

const AIM: Duration = Duration::from_millis(500);

/// A batch size that adapts.
#[derive(Clone)]
pub struct Pace {
    size: usize,
    limits: RangeInclusive<usize>,
}

impl Pace {
    /// It starts with the smallest size.
    pub fn new(limits: RangeInclusive<usize>) -> Self {
        Self { size: *limits.start(), limits }
    }

    /// How many messages the next batch should have.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Notes how long a batch took.
    pub fn record(&mut self, messages: usize, took: Duration) {
        if took > AIM * 2 {
            self.size = (self.size.min(messages) / 2).max(*self.limits.start());
        } else if took < AIM && messages >= self.size {
            self.size = (self.size * 4).min(*self.limits.end());
        }
    }
}
