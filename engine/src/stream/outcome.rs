//! What a stream gives back: its outputs, its log and how it ended.

use std::sync::Arc;

use bytes::Bytes;
use message_transform_api::Level;
use serde::{Deserialize, Serialize};

use super::{DeadEnd, SideEffect, Spool, Target, TraceEvent};
use crate::chain::Step;
use crate::document::Cost;
use crate::{Envelope, Failure, FilePlace};

/// What came of a [`Task`](super::Task). The outputs count only if the ending has no failure.
#[derive(Default)]
pub(crate) struct Outcome {
    pub outputs: Spool,
    /// After a failure on Enqueue, these are the references that had been set.
    pub side_effects: Vec<(Target, SideEffect)>,
    pub log: Vec<LogLine>,
    pub trace: Vec<TraceEvent>,
    pub ending: Ending,
    /// The rules that messages reached behind a Rematch, each with its position in the plan.
    pub reached: Vec<(u32, Arc<Step>)>,
}

/// A message as it left a chain.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputMessage {
    /// Such as `5`, or `5.1` for the first message made from that one. It is the same on every attempt.
    pub id: String,
    /// The port that it left by, if it did not go onward. The envelope then names that port's queue.
    pub port: Option<String>,
    /// All but the payload.
    pub envelope: Arc<Envelope>,
    pub(crate) payload: Bytes,
}

impl OutputMessage {
    pub(crate) fn new(root_id: &str, Output { suffix, port, envelope, payload }: Output) -> Self {
        Self { id: full_id(root_id, &suffix), port, envelope, payload }
    }

    /// The bytes.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }
}

/// The id of a message within a stream, given that of the stream's first.
pub(crate) fn full_id(root_id: &str, suffix: &str) -> String {
    if suffix.starts_with(|first: char| first.is_ascii_digit()) {
        suffix.to_owned()
    } else {
        [root_id, suffix].concat()
    }
}

impl Output {
    /// The member of a batch that it came from, unless that is the first.
    pub fn follower(&self) -> Option<i64> {
        self.suffix.split('.').next()?.parse().ok()
    }
}

/// A message that left a chain.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Output {
    /// What its id adds to that of the stream's first message: nothing, or the likes of `.2.1`. If it came from
    /// a later member of a batch, it is the whole id.
    pub suffix: String,
    /// The port that it left by. Its envelope then names that port's queue.
    pub port: Option<String>,
    #[serde(with = "crate::envelope::compact")]
    pub envelope: Arc<Envelope>,
    pub payload: Bytes,
}

/// A line that a class logged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogLine {
    /// The rule that was running.
    pub rule: i64,
    /// How much it matters.
    pub level: Level,
    /// What it says.
    pub text: String,
}

/// How a stream ended. Its outputs count only if there is no failure.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ending {
    #[serde(with = "crate::envelope::as_json")]
    pub failure: Option<Box<Failure>>,
    /// For the source file: the done place after success, the error place after failure.
    pub source_place: FilePlace,
    pub cost: Cost,
    /// By position in the chain, if the job is timed.
    pub times: Vec<std::time::Duration>,
    /// If it succeeded with no output, the last rule that was given a message.
    pub filtered_by: Option<i64>,
    /// It failed only because it grew too large for the main process.
    pub needs_worker: bool,
    /// The id that it drew, if it needs a worker.
    pub stream_id: Option<String>,
    /// Present if it failed behind a Rematch, for want of a rule that can run.
    pub dead_end: Option<DeadEnd>,
    /// The members of a batch that are the cause of its failure, each with its own.
    #[serde(with = "crate::envelope::as_json")]
    pub faulty_members: Vec<(i64, Failure)>,
}
