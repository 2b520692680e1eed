//! Which stored messages and submissions a call is about.

use chrono::{DateTime, Utc};

use crate::{MessageOutcome, RoutingKeys, State, SubmissionOutcome};

/// Which messages or submissions to take. Whatever is set must hold; the default takes them all.
///
/// A submission passes if it does itself, or if one of its messages does. `ids`, `after`, `before`, `since` and `until`
/// then apply to the submission alone, and `state` and `message_outcome` to its messages alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MessageFilter {
    /// Only these.
    pub ids: Option<Vec<i64>>,
    /// Only those of this submission.
    pub submission: Option<i64>,
    /// Only those of this value chain.
    pub value_chain: Option<i64>,
    /// Only those in a queue of this name.
    pub queue: Option<String>,
    /// Only those in this state.
    pub state: Option<State>,
    /// Only submissions of which the Enqueue rules made this, and their messages. A filtered submission has none, so
    /// among messages `Filtered` takes those that the Dequeue rules filtered.
    pub outcome: Option<SubmissionOutcome>,
    /// Only done messages with this outcome.
    pub message_outcome: Option<MessageOutcome>,
    /// Only the journal: submissions that were filtered or failed for good.
    pub journalled: bool,
    /// Only those from this sender.
    pub sender: Option<String>,
    /// Only those with this id of their sender's.
    pub sender_id: Option<String>,
    /// Only those with this inbound or outbound interface.
    pub interface: Option<String>,
    /// Only those with each of these routing keys.
    pub keys: RoutingKeys,
    /// Only those with this order key.
    pub order_key: Option<String>,
    /// Only those with each of these references, whatever the case of the value's ASCII letters. An empty name stands
    /// for any.
    pub references: Vec<(String, String)>,
    /// Only the members of this batch.
    pub batch: Option<i64>,
    /// Only those with this text in their payload or original, whatever its case. This reads them all.
    pub contains: Option<String>,
    /// Only those with this text in their file name or source path, whatever its case. This reads all envelopes.
    pub file_name: Option<String>,
    /// Only those with each of these entries in their own or their source's metadata. This reads all envelopes.
    pub metadata: Vec<(String, String)>,
    /// As `contains`, but the text may also be in a value of the envelope.
    pub(crate) mentions: Option<String>,
    /// Only those stored at this time or later.
    pub since: Option<DateTime<Utc>>,
    /// Only those stored before this time.
    pub until: Option<DateTime<Utc>>,
    /// Only those whose present error has this text in it, whatever the case of its ASCII letters.
    pub error: Option<String>,
    /// Only those with this rule in their Enqueue chain or in that of any attempt.
    pub rule: Option<i64>,
    /// The same for one revision of a rule.
    pub revision: Option<i64>,
    /// Only those with a higher id, to go on from an earlier page.
    pub after: Option<i64>,
    /// Only those with a lower id.
    pub before: Option<i64>,
    /// Starts from the highest id rather than the lowest.
    pub newest_first: bool,
    /// At most this many.
    pub limit: Option<usize>,
}

impl MessageFilter {
    /// Takes the messages or submissions with these ids.
    pub fn of(ids: impl IntoIterator<Item = i64>) -> Self {
        Self { ids: Some(ids.into_iter().collect()), ..Self::default() }
    }

    /// Whether it has a condition that only reading each message can decide.
    pub(crate) fn needs_scan(&self) -> bool {
        self.contains.is_some() || self.file_name.is_some() || self.mentions.is_some() || !self.metadata.is_empty()
    }

    /// The same without those conditions.
    pub(crate) fn without_scan(&self) -> Self {
        Self { contains: None, file_name: None, mentions: None, metadata: Vec::new(), ..self.clone() }
    }

    /// The first page of at most `size`.
    pub(crate) fn page(&self, size: usize) -> Self {
        Self { limit: Some(self.limit.unwrap_or(size).min(size)), ..self.clone() }
    }

    /// Moves on past a page that had `count` ids, of which `last` came last.
    pub(crate) fn turn(&mut self, last: i64, count: usize) {
        *(if self.newest_first { &mut self.before } else { &mut self.after }) = Some(last);
        self.limit = self.limit.map(|limit| limit - count);
    }
}
