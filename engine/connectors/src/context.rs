//! What connectors and the program that runs them tell each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use message_transform::{Batch, Delivery, Engine, Enqueued, NewMessage, QueueName, Result, State};

use crate::{Outgoing, Records, Verdict};

/// How long a destination works on a batch before what it has done is acknowledged.
const BATCH_TIME: Duration = Duration::from_secs(1);

/// Asks connectors to stop. Its clones share one state.
#[derive(Clone, Default)]
pub struct Shutdown(Arc<AtomicU8>);

impl Shutdown {
    /// Has them finish the work in flight, and start nothing new.
    pub fn stop(&self) {
        self.0.fetch_max(1, Ordering::SeqCst);
    }

    /// Has them give up the work in flight, where they can.
    pub fn abandon(&self) {
        self.0.fetch_max(2, Ordering::SeqCst);
    }

    /// Whether to start nothing new.
    pub fn is_stopping(&self) -> bool {
        self.0.load(Ordering::SeqCst) > 0
    }

    /// Whether to give up what is in flight.
    pub fn is_abandoning(&self) -> bool {
        self.0.load(Ordering::SeqCst) > 1
    }
}

/// Is told what connectors do, for metrics and reports. `()` observes nothing.
pub trait Observer: Send + Sync {
    /// A source or a forward has submitted a message. `time` is that of its whole batch.
    fn submitted(&self, _queue: &QueueName, _result: &Result<Enqueued>, _time: Duration) {}

    /// Messages were claimed. The batch's setbacks and filtered messages are already settled.
    fn claimed(&self, _queue: &QueueName, _batch: &Batch) {}

    /// A destination took this long over so many messages.
    fn sent(&self, _queue: &QueueName, _messages: usize, _time: Duration) {}

    /// An attempt has ended, with a reason unless it succeeded. An error means that the lease had been lost.
    fn settled(&self, _queue: &QueueName, _delivery: &Delivery, _state: Result<State>, _reason: Option<&str>) {}

    /// A message was given up because of [`Shutdown::abandon`], and will come again.
    fn abandoned(&self, _delivery: &Delivery) {}
}

impl Observer for () {}

/// What a destination may use while it sends one batch.
pub struct Context<'a> {
    engine: &'a Engine,
    observer: &'a dyn Observer,
    shutdown: &'a Shutdown,
    started: Instant,
}

impl<'a> Context<'a> {
    pub(crate) fn new(engine: &'a Engine, observer: &'a dyn Observer, shutdown: &'a Shutdown) -> Self {
        Self { engine, observer, shutdown, started: Instant::now() }
    }

    /// Whether to give the verdicts so far, rather than begin another message.
    pub fn should_return(&self) -> bool {
        self.started.elapsed() > BATCH_TIME || self.shutdown.is_stopping()
    }

    /// Whether the program is stopping, so that a long wait is not worth it.
    pub fn is_stopping(&self) -> bool {
        self.shutdown.is_stopping()
    }

    /// See [`Records::new`].
    pub fn records(&self, subject: &str) -> Records {
        Records::new(self.engine, subject)
    }

    /// Keeps a receiver's answer with the stored message.
    pub fn keep_evidence(&self, outgoing: &Outgoing, what: &str, content: &[u8]) -> Result<()> {
        self.engine.save_evidence(outgoing.delivery.id(), &format!("{what} for {}", outgoing.message.id), content)
    }

    /// Whether to give up the message in flight.
    pub fn is_abandoning(&self) -> bool {
        self.shutdown.is_abandoning()
    }

    /// Sends one message after another, until one is not delivered or it is time to return.
    pub fn in_turn(&self, batch: &[Outgoing], mut send: impl FnMut(&Outgoing) -> Verdict) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
        for outgoing in batch {
            verdicts.push(send(outgoing));
            if verdicts.last() != Some(&Verdict::Delivered) || self.should_return() {
                break;
            }
        }
        verdicts
    }

    /// Sends several messages at once, but never two of one delivery, since the second may go only if the first did.
    /// `send` gives verdicts for the first messages of a group, and for at least one.
    pub fn in_groups(&self, batch: &[Outgoing], mut send: impl FnMut(&[Outgoing]) -> Vec<Verdict>) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
        while let Some(group) =
            batch[verdicts.len()..].chunk_by(|one, next| one.delivery.id() != next.delivery.id()).next()
        {
            let from = verdicts.len();
            verdicts.extend(send(group));
            if verdicts[from..].iter().any(|verdict| *verdict != Verdict::Delivered) || self.should_return() {
                break;
            }
        }
        verdicts
    }

    /// Enqueues messages for one queue, in one commit.
    pub fn enqueue(&self, queue: &QueueName, messages: Vec<NewMessage>) -> Vec<Result<Enqueued>> {
        let started = Instant::now();
        let results = self.engine.enqueue_batch(messages);
        results.iter().for_each(|result| self.observer.submitted(queue, result, started.elapsed()));
        results
    }
}
