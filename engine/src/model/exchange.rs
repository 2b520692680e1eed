//! What the engine tells of documents that belong together: expectations, batches, searches and traces.

use chrono::{DateTime, Utc};

use super::state::words;
use crate::{Error, MessageSummary, QueueName, Result, SubmissionSummary};

words! {
    /// Where an [`Expectation`] stands.
    ExpectationState, "state" {
        /// Its answer is not due yet.
        Open = "open",
        /// Its answer is due, and has not come.
        Overdue = "overdue",
        /// The answer accepted the document.
        Accepted = "accepted",
        /// The answer rejected the document.
        Rejected = "rejected",
        /// An operator closed it, or a replay cancelled its message.
        Closed = "closed",
        /// It is an answer that nothing expected.
        Unmatched = "unmatched",
    }
}

/// An answer that a rule expects to a message, or one that came and matched nothing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Expectation {
    /// Its id. Expectations have a series of their own.
    pub id: i64,
    /// The queue of its message.
    pub queue: QueueName,
    /// The kind of answer, such as `997`.
    pub name: String,
    /// The values that the answer must have.
    pub key: Vec<String>,
    /// Where it stands.
    pub state: ExpectationState,
    /// The message that is to be answered. An unmatched answer has none.
    pub message: Option<i64>,
    /// When it was opened.
    pub opened_at: DateTime<Utc>,
    /// When the answer is due.
    pub due_at: Option<DateTime<Utc>>,
    /// The message that answered or, if the rules gave none, the submission.
    pub answer: Option<i64>,
    /// When the answer came.
    pub answered_at: Option<DateTime<Utc>>,
    /// What the answer said.
    pub reason: Option<String>,
}

impl Expectation {
    /// Its name and key, as in `997 (SHOP, 7)`.
    pub fn title(&self) -> String {
        format!("{} ({})", self.name, self.key.join(", "))
    }
}

/// Which expectations to take. Whatever is set must hold; the default takes them all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExpectationFilter {
    /// Only these.
    pub ids: Option<Vec<i64>>,
    /// Only those of this value chain.
    pub value_chain: Option<i64>,
    /// Only those of a queue of this name.
    pub queue: Option<String>,
    /// Only those with this name.
    pub name: Option<String>,
    /// Only those in one of these states, if there are any.
    pub states: Vec<ExpectationState>,
    /// Only those with a higher id, to go on from an earlier page.
    pub after: Option<i64>,
    /// At most this many.
    pub limit: Option<usize>,
}

/// A batch that has not left its queue yet.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BatchInfo {
    /// Never reused.
    pub id: i64,
    /// Its queue.
    pub queue: QueueName,
    /// Its oldest member. Once it has been claimed, that message's state and attempts are those of the batch.
    pub first_message: i64,
    /// How many members it has.
    pub members: u64,
    /// The length of their payloads.
    pub size: u64,
    /// Whether more may join.
    pub is_open: bool,
    /// When it can first be claimed. There is no such time if it waits to be full, or has been claimed.
    pub due_at: Option<DateTime<Utc>>,
}

/// What one call of [`Engine::search`](crate::Engine::search) found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Search {
    /// Newest first.
    pub messages: Vec<MessageSummary>,
    /// The submissions that gave no message, newest first.
    pub journal: Vec<SubmissionSummary>,
    /// Unless it has read everything, the filter's `before` with which it goes on.
    pub before: Option<i64>,
    /// In that case, when the newest of what it has not read was stored.
    pub reached: Option<DateTime<Utc>>,
}

/// What happened to all that has one reference.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Trace {
    /// Oldest first.
    pub entries: Vec<TraceEntry>,
    /// False if more than a thousand messages have the reference. Only the newest are then followed.
    pub is_complete: bool,
}

/// One step of a [`Trace`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TraceEntry {
    /// When. An entry that says where an unfinished message stands has the time of the call.
    pub at: DateTime<Utc>,
    /// One word: `received`, `refused`, `queued`, `expected`, `evidence`, `alert`, or the name of an
    /// [`Event`](crate::Event), a [`State`](crate::State) or an [`ExpectationState`].
    pub event: &'static str,
    /// Where.
    pub queue: QueueName,
    /// The message, unless it is about a submission as a whole.
    pub message: Option<i64>,
    /// The submission.
    pub submission: i64,
    /// The details, for people.
    pub text: String,
}
