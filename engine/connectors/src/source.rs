//! What a kind of source implements.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use message_transform::{Engine, FilePlace, NewMessage};

use crate::Endpoint;

/// Finds items outside, and lets go of them once the queue has them.
///
/// An error from any method means that the source is down. The runtime shows it, waits, and calls again.
pub trait Source: Send {
    /// Comes before all else but `check`, for a source that keeps [`Records`](crate::Records).
    fn attach(&mut self, _engine: &Engine) {}

    /// Where its items come in, if they come by HTTP.
    fn endpoint(&self) -> Option<Arc<dyn Endpoint>> {
        None
    }

    /// Names the thing that is read, if only one node may read it at a time. It is asked again every second.
    fn lease_name(&mut self) -> Result<Option<String>>;

    /// Begins, or begins again after another node may have had the source. `cursor` is the last one that was saved.
    fn start(&mut self, cursor: Option<&str>) -> Result<()>;

    /// Gives up to `max` items, oldest first. It waits for a moment at most. Each message starts from [`Options::message`].
    ///
    /// [`Options::message`]: crate::Options::message
    fn poll(&mut self, max: usize) -> Result<Vec<Incoming>>;

    /// Says what became of each item of the last poll, after the commit. After an error it is called again.
    fn settle(&mut self, outcomes: &[Outcome]) -> Result<()>;

    /// Takes nothing new until the next `start`, and lets go of what another node may take over. Gives whether it still
    /// has items that exist nowhere else. It is then polled and asked again, for some seconds.
    fn stop(&mut self) -> bool {
        false
    }

    /// The most items that share a commit.
    fn largest_batch(&self) -> usize {
        64
    }

    /// Whether an item with a known id is a repeat even if its bytes differ. Otherwise it is refused.
    fn repeats_may_differ(&self) -> bool {
        false
    }

    /// How long to wait after a poll that gave nothing.
    fn idle_time(&self) -> Duration;

    /// Where another node would go on. The runtime saves each change, also between a poll and its commit.
    fn cursor(&self) -> Option<String> {
        None
    }

    /// What an operator should know although the source works, such as an item that keeps failing.
    fn problem(&self) -> Option<String> {
        None
    }

    /// Connects and logs in, and takes nothing.
    fn check(&mut self) -> Result<()>;
}

/// One item of a source.
pub struct Incoming {
    /// The same after a restart and on every node, so that the item's receipt refuses a repeat.
    pub id: String,
    /// What the log calls it.
    pub name: String,
    /// The submission, or why the item is refused unread.
    pub message: message_transform::Result<NewMessage>,
    /// An older item is still to be enqueued. This one must then wait if it turns out to have an order key.
    pub overtakes: bool,
}

/// What became of an item.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// It is committed, now or earlier. Let go of it.
    Stored {
        /// Its submission, unless it is a duplicate.
        submission: Option<i64>,
        /// Where a class asked for it to be put.
        place: FilePlace,
    },
    /// It failed for good. Let go of it, to where failures are kept.
    Refused {
        /// Why.
        reason: String,
        /// Where a class asked for it to be put.
        place: FilePlace,
    },
    /// It failed for now. Offer it again, and go on with the others meanwhile.
    Retry {
        /// How long to wait first.
        after: Duration,
        /// Why.
        reason: String,
    },
    /// It has an order key. Offer it again once it overtakes nothing.
    OutOfOrder,
    /// The queue can take nothing just now. Start again from this item.
    Unavailable,
}

impl Outcome {
    /// Whether the source may let go of the item.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Stored { .. } | Self::Refused { .. })
    }
}

/// What classes see as the metadata of an item's source.
pub fn origin<const N: usize>(entries: [(&str, String); N]) -> message_transform::Source {
    let mut source = message_transform::Source::default();
    source.metadata = entries.map(|(name, value)| (name.to_owned(), value)).into();
    source
}
