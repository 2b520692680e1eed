//! Watches a stream for `explain`: what leaves each rule.

use serde::{Deserialize, Serialize};

use super::Output;
use super::messages::Message;
use super::state::Stream;

/// How many of a rule's onward messages are copied, and how many of its port messages.
const MAX_COPIES: u64 = 20;

/// A traced stream reports these as it goes, so that those before a crash are kept.
#[derive(Serialize, Deserialize)]
pub(crate) enum TraceEvent {
    /// A message left the rule at this position.
    Left(usize, Output),
    /// The stream has ended. The list has an entry for each rule.
    Counts(Vec<RuleCounts>),
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct RuleCounts {
    pub received: u64,
    pub onward: u64,
    pub to_ports: u64,
}

impl Stream<'_> {
    /// Notes that a message has left the running rule.
    pub(super) fn trace_output(&mut self, message: &Message, port: Option<&str>) {
        if self.rule_counts.is_none() || self.require_room(self.can_write(message)).is_err() {
            return;
        }
        let (Some(rule_counts), Some(stopwatch)) = (&mut self.rule_counts, &mut self.stopwatch) else { return };
        let position = self.call.position;
        stopwatch.lap(position);
        let counts = &mut rule_counts[position];
        let count = if port.is_some() { &mut counts.to_ports } else { &mut counts.onward };
        *count += 1;
        // A copy is written, since writing the document itself could fail a stream that would have succeeded.
        if *count <= MAX_COPIES
            && let Ok(payload) = message.document.clone().bytes().cloned()
        {
            let (suffix, envelope) = (message.lineage.suffix.clone(), message.envelope.clone());
            let output = Output { suffix, port: port.map(str::to_owned), envelope, payload };
            self.io.observe(TraceEvent::Left(position, output));
        }
        stopwatch.skip();
    }

    pub(super) fn end_trace(&mut self) {
        let Some(mut rule_counts) = self.rule_counts.take() else { return };
        rule_counts
            .iter_mut()
            .zip(&self.rule_states)
            .for_each(|(counts, rule_state)| counts.received = rule_state.received);
        self.io.observe(TraceEvent::Counts(rule_counts));
    }
}
