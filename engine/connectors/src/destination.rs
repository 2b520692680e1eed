//! What a kind of destination implements.

use std::sync::Arc;
use std::time::Duration;

use message_transform::{Delivery, OutputMessage};

use crate::{Context, Endpoint};

/// Hands messages over. Each worker has one of its own.
pub trait Destination: Send {
    /// Gives a verdict for each of the first messages, and for at least one. The others are offered again.
    ///
    /// It must stop at the first message that is not delivered, or at least send no later one of that delivery.
    /// [`Context::in_turn`] does so for a protocol that sends one message at a time.
    fn send(&mut self, context: &Context, batch: &[Outgoing]) -> Vec<Verdict>;

    /// Connects and logs in, and sends no message.
    fn check(&mut self) -> anyhow::Result<()>;

    /// Where the receiver's later answers come in, if they come by HTTP. Only the first worker is asked.
    fn endpoint(&self) -> Option<Arc<dyn Endpoint>> {
        None
    }
}

/// One message for a destination.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    /// What the Dequeue rules made of the stored message, which may be several messages.
    pub delivery: &'a Delivery,
    /// The one to send.
    pub message: &'a OutputMessage,
}

impl Outgoing<'_> {
    /// Names the message to a receiver that drops repeats.
    pub fn idempotency_key(&self) -> String {
        self.delivery.idempotency_key(self.message)
    }

    /// What headers say of the message, the most needed first.
    pub fn labels(&self) -> impl Iterator<Item = (&'static str, String)> {
        let envelope = &self.message.envelope;
        let labels = [
            ("idempotency-key", Some(self.idempotency_key())),
            ("msgt-message-id", Some(self.message.id.clone())),
            ("msgt-sender", envelope.sender.clone()),
            ("msgt-sender-id", envelope.id.clone()),
            ("msgt-type-name", envelope.type_name.clone()),
            ("msgt-file-name", envelope.file_name.clone()),
        ];
        labels.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

/// What became of a message, and whose fault a failure is.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It has arrived for good.
    Delivered,
    /// It will never be accepted, so it fails.
    Refused(String),
    /// It was not accepted. That is its own fault, unless the same happens to five messages in a row.
    Rejected {
        /// Why.
        reason: String,
        /// If it is its own fault, it fails rather than being retried.
        is_final: bool,
        /// How long the receiver asked us to wait.
        retry_after: Option<Duration>,
    },
    /// The destination is down. That spends no attempt.
    Outage(Outage),
    /// It was given up because of [`Shutdown::abandon`](crate::Shutdown::abandon).
    Abandoned,
}

/// Why a destination can take no message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outage {
    /// What happened.
    pub reason: String,
    /// How long the receiver asked us to wait.
    pub retry_after: Option<Duration>,
    /// One message can cause this too, as with a gateway's time-out. After five minutes others are tried.
    pub may_be_the_message: bool,
    /// It cannot end, as with a closed pipe. A [`Consumer`](crate::Consumer) stops.
    pub is_permanent: bool,
}

impl Verdict {
    /// An outage that no message can have caused.
    pub fn outage(reason: impl Into<String>) -> Self {
        Self::Outage(Outage { reason: reason.into(), ..Outage::default() })
    }

    /// An outage that a single message may have caused.
    pub fn doubtful_outage(reason: impl Into<String>) -> Self {
        Self::Outage(Outage { reason: reason.into(), may_be_the_message: true, ..Outage::default() })
    }

    /// A rejection that is worth retrying.
    pub fn retry(reason: impl Into<String>) -> Self {
        Self::Rejected { reason: reason.into(), is_final: false, retry_after: None }
    }

    /// For a receiver that has accepted another payload under the message's idempotency key.
    pub fn differs(receiver: &str, outgoing: &Outgoing) -> Self {
        let id = outgoing.delivery.id();
        Self::Refused(format!(
            "{receiver} accepted this message before, with another payload; to send this payload under a new key, \
             replay the message's submission (`msgt messages show {id}` names it), or else skip the message"
        ))
    }

    pub(crate) fn reason_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Refused(reason) | Self::Rejected { reason, .. } | Self::Outage(Outage { reason, .. }) => Some(reason),
            Self::Delivered | Self::Abandoned => None,
        }
    }
}
