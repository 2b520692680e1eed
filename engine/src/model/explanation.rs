//! What the rules would do to a message, and why.

use std::sync::Arc;
use std::time::Duration;

use super::state::words;
use crate::{Error, Failure, Key, LogLine, OutputMessage, QueueName, Result, Rule, Stage, rules};

/// What would come of a message once every queue that it reaches had been dequeued.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Prediction {
    /// What consumers would be handed. Each envelope names the queue, and `port` is the last port on the way there.
    pub deliveries: Vec<OutputMessage>,
    /// The streams that would not succeed.
    pub stops: Vec<Stop>,
    /// How many streams would succeed and give nothing.
    pub filtered: u64,
}

impl Prediction {
    /// How many streams would be stopped and records sent to an `error` port.
    pub(crate) fn count_problems(&self) -> usize {
        let rejected = self.deliveries.iter().filter(|message| message.port.as_deref() == Some(rules::ERROR_PORT));
        self.stops.len() + rejected.count()
    }
}

/// A stream that would not succeed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stop {
    /// Where.
    pub stage: Stage,
    /// The queue of its message.
    pub queue: QueueName,
    /// What would become of the message.
    pub fate: Fate,
    /// The error as it would be recorded.
    pub reason: String,
    /// The failure, unless it is the queue that requires a class.
    pub failure: Option<Box<Failure>>,
}

words! {
    /// What becomes of a message whose stream does not succeed.
    Fate, "fate" {
        /// It fails for good.
        Failed = "failed",
        /// It is tried again: by its sender on Enqueue, by the queue on Dequeue.
        Retried = "retried",
        /// It is held.
        Held = "held",
    }
}

/// A dry run of one message, rule by rule.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The Enqueue stream, and then Dequeue streams: the first 20, and up to 100 in all where routing keys differ.
    /// A message that a destination forwards to another queue adds an Enqueue stream.
    /// If nothing gets to Dequeue, one stream that is not `reached` tells what the envelope would match there.
    pub streams: Vec<StreamTrace>,
    /// How many more Dequeue streams ran. They count in `prediction`.
    pub untraced: u64,
    /// What would come of it all.
    pub prediction: Prediction,
    /// Whether a real enqueue would refuse the new message before any rule, as a duplicate.
    pub is_duplicate: bool,
}

/// One pass of one message through one stage.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StreamTrace {
    /// Which stage.
    pub stage: Stage,
    /// Whether a message would get this far. If not, no class ran.
    pub reached: bool,
    /// The message as it came to the chain.
    pub input: OutputMessage,
    /// The rules that match, in run order. Behind a Rematch, those that any of the stream's messages matched.
    pub steps: Vec<StepTrace>,
    /// The other rules of the value chain and stage, nearest first.
    pub misses: Arc<[Miss]>,
    /// Why the stream would not succeed, in which case nothing that its steps gave counts.
    pub stop: Option<Stop>,
}

/// One rule's part in a stream. It was given the onward outputs of the step before, or behind a Rematch those of
/// earlier steps whose way led to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepTrace {
    /// The rule.
    pub rule: Arc<Rule>,
    /// The first 20 messages that it passed on, and the first 20 that it sent to ports.
    pub outputs: Vec<OutputMessage>,
    /// What it logged.
    pub log: Vec<LogLine>,
    /// Absent if the chain never started, or its worker died.
    pub tally: Option<StepTally>,
}

/// One rule's time and message counts for a stream.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StepTally {
    /// The time spent in it, without that of later rules.
    pub time: Duration,
    /// How many messages it was given.
    pub received: u64,
    /// How many it passed on.
    pub onward: u64,
    /// How many it sent to ports.
    pub to_ports: u64,
}

/// A rule that does not run on a message. It may have no mismatches, if it is disabled or `already_ran`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Miss {
    /// The rule.
    pub rule: Arc<Rule>,
    /// Each field that differs.
    pub mismatches: Vec<Mismatch>,
    /// It ran before the message left through a port, and so never runs on it again.
    pub already_ran: bool,
    /// The id of an earlier rule that sets the keys which this one wants. It would match if that one had Rematch.
    pub would_match_after: Option<i64>,
}

impl Miss {
    /// Whether the rule was probably meant to match: every difference looks like a typing mistake.
    pub fn is_near(&self) -> bool {
        !self.already_ran && self.mismatches.iter().all(|mismatch| mismatch.slip.is_some())
    }
}

/// A field in which a rule wants what the message does not have.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The field.
    pub key: Key,
    /// The rule's value.
    pub wanted: String,
    /// The message's value.
    pub found: Option<String>,
    /// How the two differ, if it looks like a mistake.
    pub slip: Option<Slip>,
}

words! {
    /// A difference between two values that looks like a mistake.
    Slip, "slip" {
        /// `acme` and `Acme`.
        Case = "case",
        /// Spaces, punctuation or invisible characters: `Purchase Order` and `purchase_order`.
        Punctuation = "punctuation",
        /// One number in two spellings: `1` and `1.0`.
        Number = "number",
        /// One letter: `Order` and `Orders`.
        Spelling = "spelling",
        /// The message has the value in the outbound field rather than the inbound one, or the reverse.
        Direction = "direction",
    }
}

words! {
    /// What a change of rules does to a submission.
    Effect, "effect" {
        /// Consumers get the same messages, and the same streams fail.
        Unchanged = "unchanged",
        /// Consumers get something else, or it fails in another way.
        Changed = "changed",
        /// More of it fails, is held or goes to an `error` port.
        NewlyFailed = "newly_failed",
        /// More of its streams give nothing.
        NewlyFiltered = "newly_filtered",
        /// Less of it fails, is held or goes to an `error` port.
        Mended = "mended",
    }
}

/// A submission that proposed rules treat differently.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Difference {
    /// Which.
    pub submission: crate::SubmissionSummary,
    /// The kind of difference.
    pub effect: Effect,
    /// Under the rules in force.
    pub current: Prediction,
    /// Under the proposed ones.
    pub proposed: Prediction,
    /// The partners whose documents differ: the enterprise names of the delivered messages, or else that of the
    /// submission, or else its sender, or else the empty name.
    pub partners: Vec<String>,
}

words! {
    /// What lint can find.
    FindingKind, "kind of finding" {
        /// No library has the class, or several have.
        MissingClass = "missing_class",
        /// The class refuses the rule: its Config is wrong, or a port that it needs is unbound.
        Refused = "refused",
        /// Another rule can match the same message, and only their age decides which runs first.
        Overlap = "overlap",
        /// Another rule does the same and has nearly the same key, as when a key is edited in a file and imported.
        Twin = "twin",
        /// The rule matches none of the messages that are kept.
        Unused = "unused",
        /// The class accepts the Config, and warns of something in it.
        ClassWarning = "class_warning",
    }
}

impl FindingKind {
    /// Whether the rule cannot run. The other kinds may be meant.
    pub fn is_error(self) -> bool {
        matches!(self, Self::MissingClass | Self::Refused)
    }
}

/// Something that is or may be wrong with a rule.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// What kind of thing.
    pub kind: FindingKind,
    /// The rule.
    pub rule: Arc<Rule>,
    /// The oldest rule that it overlaps or is a twin of.
    pub other: Option<Arc<Rule>>,
    /// For people. It names neither rule, and calls `other` "the other".
    pub text: String,
}
