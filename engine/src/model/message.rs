//! What the engine tells of stored messages and submissions.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::{ChainLink, Envelope, Event, FilePlace, LogLine, MessageOutcome, OutputMessage, State, SubmissionOutcome};

/// What became of an accepted submission. It is on disk.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Enqueued {
    /// The submission's id, which is also that of its first message.
    pub submission: i64,
    /// The messages that it became, port messages included. There are none if the rules filtered it.
    pub messages: Vec<QueuedMessage>,
    /// Where the classes asked for the source file to go.
    pub source_place: FilePlace,
}

/// A message that an enqueue stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueuedMessage {
    /// Its id, which is never reused.
    pub id: i64,
    /// Its queue, in the submission's value chain.
    pub queue: Arc<str>,
}

/// A stored message, without its payload.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MessageSummary {
    /// Never reused.
    pub id: i64,
    /// The submission that it came from.
    pub submission: i64,
    /// The message whose Dequeue chain made it, or that it corrects.
    pub parent: Option<i64>,
    /// The port that it came by.
    pub port: Option<String>,
    /// As stored, with its value chain and queue.
    pub envelope: Envelope,
    /// The length of its payload.
    pub size: u64,
    /// Its state.
    pub state: State,
    /// How it came to be done, if it is.
    pub outcome: Option<MessageOutcome>,
    /// The rule that filtered it. It is the last one that was given a message. A database of format 1 did not record it.
    pub filtered_by: Option<i64>,
    /// Whether an older message with its order key is unfinished.
    pub blocked: bool,
    /// The message that it waits for: the oldest with its order key, or one in a queue that its own depends on.
    pub blocked_by: Option<i64>,
    /// The batch that it is in or, once it is done, that it left in.
    pub batch: Option<i64>,
    /// The attempts that it has spent.
    pub attempts: u32,
    /// Why it is waiting, held or failed.
    pub error: Option<String>,
    /// When it was stored.
    pub created_at: DateTime<Utc>,
    /// When its wait or its lease ends. A message that waits in a batch or for a destination has no such time.
    pub due_at: Option<DateTime<Utc>>,
    /// When it became done or failed.
    pub finished_at: Option<DateTime<Utc>>,
}

/// All that is kept of a message.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MessageDetails {
    /// Its state and envelope.
    pub summary: MessageSummary,
    /// As stored: after the Enqueue rules, before the Dequeue rules.
    pub payload: Vec<u8>,
    /// The submission that it came from.
    pub submission: SubmissionDetails,
    /// Its attempts and what operators did, oldest first.
    pub trail: Vec<AuditEntry>,
    /// The kept messages that its Dequeue chain sent to ports, or that a correction put in its place.
    pub children: Vec<i64>,
    /// The first of the latter, if it has been corrected.
    pub corrected_as: Option<i64>,
    /// What receivers answered for it, oldest first.
    pub evidence: Vec<Evidence>,
    /// The names and values by which it can be found: those of its envelope, and those that Dequeue rules gave it.
    pub references: Vec<(String, String)>,
    /// The answers that are expected to it, and the expectations that it answered.
    pub expectations: Vec<crate::Expectation>,
}

/// A receiver's answer that is kept with a message, such as an AS2 MDN.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evidence {
    /// What it is.
    pub name: String,
    /// When it came.
    pub at: DateTime<Utc>,
    /// Its bytes, as they came.
    pub content: Vec<u8>,
}

/// One entry of a message's audit trail.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AuditEntry {
    /// When.
    pub at: DateTime<Utc>,
    /// The number of the attempt.
    pub attempt: u32,
    /// What happened.
    pub event: Event,
    /// The rule that filtered it, as in [`MessageSummary::filtered_by`].
    pub filtered_by: Option<i64>,
    /// Who applied the remedy. See [`Engine::acting_as`](crate::Engine::acting_as).
    pub actor: Option<String>,
    /// The Dequeue rules that ran.
    pub chain: Vec<ChainLink>,
    /// What went wrong.
    pub error: Option<String>,
    /// What the classes logged.
    pub log: Vec<LogLine>,
    /// What went out, if the queue keeps that.
    pub delivered: Vec<OutputMessage>,
}

/// What one enqueue handed in, without its payload.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SubmissionSummary {
    /// Never reused.
    pub id: i64,
    /// As received.
    pub envelope: Envelope,
    /// When.
    pub received_at: DateTime<Utc>,
    /// What the Enqueue rules made of it.
    pub outcome: SubmissionOutcome,
    /// The rule that filtered it, as in [`MessageSummary::filtered_by`].
    pub filtered_by: Option<i64>,
    /// Why they failed it.
    pub error: Option<String>,
    /// The submission that this one replays.
    pub replay_of: Option<i64>,
    /// The submission that replayed this one.
    pub replayed_as: Option<i64>,
}

/// All that is kept of a submission.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SubmissionDetails {
    /// Its outcome and envelope.
    pub summary: SubmissionSummary,
    /// The payload as received.
    pub original: Vec<u8>,
    /// The Enqueue rules that ran.
    pub chain: Vec<ChainLink>,
    /// What the classes logged.
    pub log: Vec<LogLine>,
    /// Who made it, if it is a replay.
    pub actor: Option<String>,
    /// Those of its messages that are kept.
    pub messages: Vec<i64>,
}
