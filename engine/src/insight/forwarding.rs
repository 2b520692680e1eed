//! Lets a dry run follow messages from one queue to another. The connectors implement it, and the engine knows none.

use std::sync::Arc;

use crate::queue::Inner;
use crate::{Engine, Envelope, NewMessage, OutputMessage};

/// What the destinations would do with delivered messages.
pub trait Forwarding: Send + Sync {
    /// Where a message goes that has left its Dequeue rules.
    fn hop(&self, message: &OutputMessage, idempotency_key: &str) -> Hop;

    /// The message that a stored submission was made from, if the messages of that queue are followed.
    fn origin(&self, envelope: &Envelope) -> Option<i64>;
}

/// The next step of a delivered message.
pub enum Hop {
    /// It goes to a consumer, or to a destination outside.
    Out,
    /// It is submitted to another queue.
    Forward(Box<NewMessage>),
    /// It fails for good, for this reason.
    Fail(String),
}

impl Engine {
    /// From now on explain, `simulate` and the preview of a deployment follow these forwards.
    #[doc(hidden)]
    pub fn follow_forwards(&self, forwarding: Arc<dyn Forwarding>) {
        *self.inner.forwarding.write() = Some(forwarding);
    }
}

impl Inner {
    pub(crate) fn forwarding(&self) -> Option<Arc<dyn Forwarding>> {
        self.forwarding.read().clone()
    }
}
