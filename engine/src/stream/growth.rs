//! Ends a stream that grows too large for the main process, so that the runner can start it again in a worker.
//!
//! A class takes many times the size of its input, and a small file can give a large message, as with gzip.

use super::messages::Message;
use super::state::Stream;
use crate::failure::Fault;

/// All the messages that rules are given may together be this many times as large as one. A class may keep them all.
const TOTAL_FACTOR: usize = 128;
/// About what a message that a class keeps takes beside its payload.
const OVERHEAD: usize = 1024;
/// Starting again would repeat service calls and skip counter values, so a stream with either may grow further.
const FACTOR_AFTER_EFFECTS: usize = 128;
const TOTAL_FACTOR_AFTER_EFFECTS: usize = 4096;

pub(super) struct GrowthLimit {
    /// The largest payload that a rule may be given.
    max_input: usize,
    total: usize,
    pub is_exceeded: bool,
}

impl GrowthLimit {
    pub fn new(max_input: usize) -> Self {
        Self { max_input, total: 0, is_exceeded: false }
    }
}

impl Stream<'_> {
    /// Counts a message that a rule is about to get.
    pub(super) fn admit_input(&mut self, message: &Message) -> Result<(), Fault> {
        let Some(limit) = &mut self.growth_limit else { return Ok(()) };
        let size = message.document.size_bound();
        limit.total += size + OVERHEAD;
        let has_effects = self.uses_services || !self.drawn.is_empty();
        let (single, total) =
            if has_effects { (FACTOR_AFTER_EFFECTS, TOTAL_FACTOR_AFTER_EFFECTS) } else { (1, TOTAL_FACTOR) };
        let fits = size / single <= limit.max_input && limit.total / total <= limit.max_input;
        self.require_room(fits)
    }

    /// Whether the main process may write out the message's payload.
    pub(super) fn can_write(&self, message: &Message) -> bool {
        let has_effects = self.uses_services || !self.drawn.is_empty();
        let factor = if has_effects { TOTAL_FACTOR_AFTER_EFFECTS } else { TOTAL_FACTOR };
        self.growth_limit.as_ref().is_none_or(|limit| message.document.size_bound() / factor <= limit.max_input)
    }

    pub(super) fn require_room(&mut self, fits: bool) -> Result<(), Fault> {
        if !fits && let Some(limit) = &mut self.growth_limit {
            limit.is_exceeded = self.failure.is_none() || limit.is_exceeded;
            self.fail_on_error(Err(Fault::retry("the stream is too large for the main process")));
            return self.check();
        }
        Ok(())
    }
}
