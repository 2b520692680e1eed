//! What operators do about messages that went wrong.

use std::collections::BTreeMap;

use super::state::words;
use crate::{Enqueued, Error, Result, State};

words! {
    /// What can be done to stored messages. None touches a message under a lease that is still running.
    Remedy, "remedy" {
        /// Makes a failed message ready, with all its attempts. If its whole batch failed, the other members go with it.
        Retry = "retry",
        /// Makes a done message ready, to pass through today's Dequeue rules, unless a replay or a correction has taken its place.
        Redeliver = "redeliver",
        /// Marks an unfinished or failed message as done, without delivering it.
        Skip = "skip",
        /// Deletes a message with its audit trail, and with the original if it is the last of its submission.
        Purge = "purge",
        /// Makes a waiting message ready now. It keeps the attempts that it has spent. One that waits in a batch is left alone.
        Expedite = "expedite",
    }
}

impl Remedy {
    /// The states that it applies to. A leased message counts only once its lease has run out.
    pub fn states(self) -> &'static [State] {
        match self {
            Remedy::Retry => &[State::Failed],
            Remedy::Redeliver => &[State::Done],
            Remedy::Skip => &[State::Ready, State::Leased, State::Waiting, State::Held, State::Failed],
            Remedy::Purge => State::ALL,
            Remedy::Expedite => &[State::Waiting],
        }
    }
}

/// How a replay goes about it.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ReplayOptions {
    /// Sends to ports again what the submission has sent there before, such as an acknowledgement.
    pub repeat_ports: bool,
    /// Makes a replay by filter also take submissions that are replays themselves, and failed ones whose sender and id
    /// have been accepted since. Without it, running the same replay twice queues nothing twice.
    pub again: bool,
    /// Makes a replay by id refuse a failed submission whose sender and id have been accepted since, as
    /// [`Error::Duplicate`].
    pub unless_resent: bool,
}

/// What a replay or a correction would do as things stand, by a dry run of the Enqueue rules.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReplayPlan {
    /// How many messages each queue would get.
    pub queued: BTreeMap<String, u64>,
    /// How many of those would go to an `error` port.
    pub rejected: u64,
    /// As in [`Replayed`].
    pub cancelled: Vec<i64>,
    /// As in [`Replayed`].
    pub delivered: Vec<i64>,
    /// As in [`Replayed`].
    pub withheld_ports: Vec<String>,
    /// Whether there may have been more delivered messages, which have been purged.
    pub is_partly_purged: bool,
    /// As in [`Repeats`].
    pub corrections: u64,
    /// Whether the submission failed, and its sender and id have been accepted since.
    pub is_resent: bool,
    /// Why the dry run failed. That may be a call which only a dry run cannot make, so `cancelled` and `delivered` then
    /// tell the most that a real run could touch.
    pub error: Option<String>,
}

/// What a replay would give consumers a second time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repeats {
    /// How many kept messages were delivered or skipped.
    pub delivered: u64,
    /// How many submissions may have had more of those, which have been purged.
    pub partly_purged: u64,
    /// How many messages were corrected alone. A replay starts from the original, and so discards those corrections.
    pub corrections: u64,
}

/// What a replay did. It is on disk.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Replayed {
    /// The new submission and its messages.
    pub enqueued: Enqueued,
    /// The old submission's messages that were still to be delivered, and now never will be.
    pub cancelled: Vec<i64>,
    /// Those of its kept messages that a consumer had already acknowledged. The replay does not take them back.
    pub delivered: Vec<i64>,
    /// How many of the new messages went to an `error` port.
    pub rejected: u64,
    /// The ports whose output was not repeated. The old messages for them are not cancelled.
    pub withheld_ports: Vec<String>,
}
