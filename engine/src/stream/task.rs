//! What a stream is given: a message, and the chain to run on it.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::chain::Chain;
use crate::{Envelope, Failure, FailureKind, FilePlace, Rule};

/// One stream to run.
pub(crate) struct Task {
    pub chain: Arc<Chain>,
    pub job: Job,
}

/// One message to run a chain on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Job {
    #[serde(with = "crate::envelope::compact")]
    pub envelope: Arc<Envelope>,
    pub payload: Bytes,
    /// On Dequeue, the stored message.
    pub message: Option<i64>,
    /// On Dequeue, that message's submission. On Enqueue, the submission that is run again.
    pub submission: Option<i64>,
    /// Present if the message is the first of a batch.
    pub batch: Option<BatchJob>,
    pub attempt: u32,
    /// Milliseconds since 1970.
    pub now: i64,
    /// With `message`, or else the sender's id, it makes idempotency keys that are the same on a retry.
    pub salt: i64,
    /// Whether to measure each rule's time.
    pub is_timed: bool,
    /// Whether the stream gives [`TraceEvent`]s.
    pub traced: bool,
    /// For a stream that is started again in a worker, the id that it had, so that its idempotency keys stay the same.
    pub stream_id: Option<String>,
    /// Each onward output must pass one of these behind a Rematch, since the chain itself has none of them.
    pub required_classes: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BatchJob {
    pub id: i64,
    /// The members after the first, by id.
    pub followers: Vec<Member>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Member {
    pub id: i64,
    pub submission: i64,
    #[serde(with = "crate::envelope::compact")]
    pub envelope: Arc<Envelope>,
    pub payload: Bytes,
}

impl Job {
    pub fn followers(&self) -> &[Member] {
        self.batch.as_ref().map_or(&[], |batch| &batch.followers)
    }

    /// The message and the submission of a member.
    pub fn stored_ids(&self, member: usize) -> (Option<i64>, Option<i64>) {
        match member.checked_sub(1).and_then(|at| self.followers().get(at)) {
            Some(follower) => (Some(follower.id), Some(follower.submission)),
            None => (self.message, self.submission),
        }
    }

    /// The bytes of all its payloads.
    pub fn size(&self) -> usize {
        self.payload.len() + self.followers().iter().map(|member| member.payload.len()).sum::<usize>()
    }

    /// The id that the stream's first message has for classes.
    pub fn root_id(&self) -> String {
        self.message.map(|id| id.to_string()).or_else(|| self.envelope.id.clone()).unwrap_or_else(|| "1".to_owned())
    }

    pub fn failure(&self, kind: FailureKind, rule: &Rule, reason: String) -> Box<Failure> {
        let envelope = &self.envelope;
        let message = envelope
            .id
            .clone()
            .or_else(|| self.message.map(|id| id.to_string()))
            .or_else(|| envelope.file_name.clone());
        let (rule, class) = (rule.id, rule.definition.class.clone());
        Box::new(Failure {
            kind,
            rule,
            class,
            message,
            line: envelope.line,
            reason,
            status: None,
            retry_after: None,
            submission: None,
            source_place: FilePlace::default(),
        })
    }
}
