//! A source whose connection is read by a thread of its own, and opened again when it ends.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use message_transform::NewMessage;
use parking_lot::{Condvar, Mutex};

use super::TICK;
use crate::backlog::{Backlog, Item};
use crate::handoff::{Handoff, new_id};
use crate::{Incoming, Outcome, Source};

/// How long a reader that is told to stop still takes what is on its way.
const LAST_READS: Duration = Duration::from_secs(2);
/// A connection that ends sooner has not shown that the other end works.
const LASTING: Duration = Duration::from_secs(10);
/// How long a dropped message shows in the source's status.
const SHOWN_FOR: Duration = Duration::from_secs(300);

/// Reads until the relay says to stop. An error says why it could not.
pub type Reading = Box<dyn FnOnce(&Relay) -> Result<()> + Send>;

/// What a reader reads.
pub trait Channel: Send + 'static {
    /// See [`Source::lease_name`].
    fn lease_name(&self) -> Option<String>;
    /// Whether its senders wait for an answer, and so keep what is not stored.
    fn is_answered(&self) -> bool;
    fn open(&self) -> Result<Reading>;
    /// See [`Source::check`].
    fn check(&self) -> Result<()>;
}

/// Passes messages from the threads that read to the source's own.
#[derive(Default)]
pub struct Relay {
    /// For senders that wait for an answer.
    pub handoff: Handoff,
    /// The messages of the others, which exist nowhere else.
    backlog: Mutex<Backlog<()>>,
    changed: Condvar,
    stopped_at: Mutex<Option<Instant>>,
    dropped: Mutex<Option<(Instant, String)>>,
}

impl Relay {
    #[cfg(feature = "tcp")]
    pub fn is_stopping(&self) -> bool {
        self.stopped_at.lock().is_some()
    }

    /// Waits for room. Gives false once it is time to stop. `was_quiet` if the last read gave nothing.
    pub fn may_read(&self, was_quiet: bool) -> bool {
        let mut backlog = self.backlog.lock();
        while !self.stopped_at.lock().is_some_and(|at| was_quiet || at.elapsed() > LAST_READS) {
            if !backlog.is_full() {
                return true;
            }
            self.changed.wait_for(&mut backlog, TICK);
        }
        false
    }

    /// Keeps a message until the queue takes it.
    pub fn push(&self, name: String, message: &NewMessage, payload: Vec<u8>) {
        let item =
            Item { id: new_id(), name, size: payload.len(), message: Ok(message.clone().payload(payload)), tag: () };
        self.backlog.lock().push(item);
        self.changed.notify_all();
    }

    /// Says why something that came was not queued.
    pub fn report(&self, reason: String) {
        tracing::warn!("{reason}");
        *self.dropped.lock() = Some((Instant::now(), reason));
    }

    fn offer(&self, max: usize) -> Vec<Incoming> {
        let mut backlog = self.backlog.lock();
        if backlog.count_due() == 0 {
            self.changed.wait_for(&mut backlog, TICK);
        }
        backlog.offer(max)
    }
}

pub struct Reader<C> {
    channel: C,
    relay: Arc<Relay>,
    thread: Option<JoinHandle<Result<()>>>,
    is_started: bool,
    opened_at: Instant,
    /// How many connections in a row have ended soon and without a message.
    futile: usize,
    /// Each is given once more before it connects again, so that the runtime's wait grows.
    errors: Vec<String>,
}

impl<C: Channel> Reader<C> {
    pub fn source(channel: C) -> Box<dyn Source> {
        Box::new(Self {
            channel,
            relay: Arc::default(),
            thread: None,
            is_started: false,
            opened_at: Instant::now(),
            futile: 0,
            errors: Vec::new(),
        })
    }

    fn keep_open(&mut self) -> Result<()> {
        if let Some(ended) = self.thread.take_if(|thread| thread.is_finished()) {
            let result = ended.join().unwrap_or_else(|_| Err(anyhow!("its reader has broken down")));
            self.futile =
                if self.opened_at.elapsed() < LASTING && result.is_err() { (self.futile + 1).min(8) } else { 0 };
            self.errors = result.err().map_or_else(Vec::new, |error| vec![format!("{error:#}"); self.futile.max(1)]);
        }
        if let Some(error) = self.errors.pop() {
            bail!(error);
        }
        if self.thread.is_none() && self.is_started {
            let (reading, relay) = (self.channel.open()?, self.relay.clone());
            (*relay.stopped_at.lock(), self.opened_at) = (None, Instant::now());
            self.thread = Some(std::thread::Builder::new().name("msgt-reader".into()).spawn(move || reading(&relay))?);
        }
        Ok(())
    }
}

impl<C: Channel> Source for Reader<C> {
    fn lease_name(&mut self) -> Result<Option<String>> {
        Ok(self.channel.lease_name())
    }

    fn start(&mut self, _: Option<&str>) -> Result<()> {
        self.is_started = true;
        Ok(())
    }

    fn poll(&mut self, max: usize) -> Result<Vec<Incoming>> {
        // What was read before the connection ended is stored first.
        if self.relay.backlog.lock().count_due() == 0 {
            self.keep_open()?;
        }
        Ok(if self.channel.is_answered() { self.relay.handoff.take(max) } else { self.relay.offer(max) })
    }

    fn settle(&mut self, outcomes: &[Outcome]) -> Result<()> {
        self.futile = 0;
        self.relay.handoff.settle(outcomes);
        self.relay.backlog.lock().settle(outcomes);
        self.relay.changed.notify_all();
        Ok(())
    }

    fn stop(&mut self) -> bool {
        self.is_started = false;
        self.relay.stopped_at.lock().get_or_insert_with(Instant::now);
        self.thread.as_ref().is_some_and(|thread| !thread.is_finished()) || self.relay.backlog.lock().tags().len() > 0
    }

    fn largest_batch(&self) -> usize {
        1000
    }

    /// An HL7 message that is sent again may have a new time in its header.
    fn repeats_may_differ(&self) -> bool {
        true
    }

    fn idle_time(&self) -> Duration {
        Duration::ZERO
    }

    fn problem(&self) -> Option<String> {
        let dropped = self.relay.dropped.lock().clone().filter(|(at, _)| at.elapsed() < SHOWN_FOR);
        self.relay.backlog.lock().problem().or(dropped.map(|(_, reason)| reason))
    }

    fn check(&mut self) -> Result<()> {
        self.channel.check()
    }
}

impl<C> Drop for Reader<C> {
    fn drop(&mut self) {
        self.relay.stopped_at.lock().get_or_insert_with(Instant::now);
        self.relay.handoff.settle(&[]);
        let lost = self.relay.backlog.lock().tags().len();
        if lost > 0 {
            tracing::error!("{lost} messages are lost: they were read and not stored, and their senders get no answer");
        }
    }
}
