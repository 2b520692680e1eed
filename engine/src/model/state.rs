//! The enums for a message's state and for what happened to it. The database holds them as text.

use crate::{Error, Result};

macro_rules! words {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($(#[$item_doc:meta])* $item:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$item_doc])* #[serde(rename = $word)] $item,)*
        }

        impl $name {
            /// Every one of them.
            pub const ALL: &[Self] = &[$(Self::$item),*];

            /// Its name, as listings show it.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$item => $word),* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                Self::ALL.iter().copied().find(|item| item.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
                    Error::Invalid(format!("`{text}` is no {}: use {}", $what, [$($word),*].join(", ")))
                })
            }
        }
    };
}
pub(super) use words;

words! {
    /// The state of a stored message.
    State, "state" {
        /// It can be claimed, once older messages with its order key are done.
        Ready = "ready",
        /// A consumer has it.
        Leased = "leased",
        /// Its delay or backoff has not passed, it is in a batch, or it is parked until its destination can take it.
        Waiting = "waiting",
        /// A rule that matches it cannot run. It becomes ready by itself when that is mended.
        Held = "held",
        /// It is finished: delivered, filtered, routed, skipped or cancelled.
        Done = "done",
        /// It stays until an operator retries, skips, replays or purges it.
        Failed = "failed",
    }
}

words! {
    /// What an entry of a message's audit trail records.
    Event, "event" {
        /// A consumer acknowledged it.
        Delivered = "delivered",
        /// Its Dequeue chain gave nothing.
        Filtered = "filtered",
        /// Its Dequeue chain sent everything to ports.
        Routed = "routed",
        /// The attempt failed, and another follows.
        Deferred = "deferred",
        /// The attempt failed, and was the last.
        Failed = "failed",
        /// Its lease ran out.
        Expired = "expired",
        /// A rule could not run.
        Held = "held",
        /// An operator made the failed message ready again.
        Retried = "retried",
        /// An operator made the done message ready again.
        Redelivered = "redelivered",
        /// An operator marked it as done.
        Skipped = "skipped",
        /// A correction, or a replay of its submission, took its place.
        Cancelled = "cancelled",
        /// Its last attempts turned out to have met an outage of its destination, and were given back.
        Refunded = "refunded",
        /// An operator ended its wait.
        Expedited = "expedited",
        /// An operator made it, as the correction of its parent.
        Corrected = "corrected",
    }
}

words! {
    /// How a message came to be done. It is the last [`Event`] of its audit trail.
    MessageOutcome, "outcome" {
        /// A consumer acknowledged it.
        Delivered = "delivered",
        /// Its Dequeue chain gave nothing.
        Filtered = "filtered",
        /// Its Dequeue chain sent everything to ports.
        Routed = "routed",
        /// An operator marked it as done.
        Skipped = "skipped",
        /// A correction, or a replay of its submission, took its place.
        Cancelled = "cancelled",
    }
}

words! {
    /// What the Enqueue rules made of a submission.
    SubmissionOutcome, "outcome" {
        /// One message or more.
        Queued = "queued",
        /// Nothing. It is in the journal.
        Filtered = "filtered",
        /// A rule failed it for good. It is in the journal.
        Failed = "failed",
    }
}
