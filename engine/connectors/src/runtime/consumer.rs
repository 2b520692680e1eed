//! Delivers one queue to one destination in the foreground, as `msgt dequeue` does.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use message_transform::{ConnectorInfo, Direction, Engine, QueueName};

use super::dispatch::{Dispatcher, Halt, Limits};
use super::status::Reporter;
use super::{Shared, Stop, sleep, statuses_of};
use crate::setup::OpenDestination;
use crate::{Destination, Observer, Shutdown};

const REGISTER_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// One destination, and how long to feed it.
pub struct Consumer {
    /// The queue to drain.
    pub queue: QueueName,
    /// What `msgt connectors` shows as its kind.
    pub kind: &'static str,
    /// Where the messages go.
    pub destination: Box<dyn Destination>,
    /// How many messages share an acknowledgement.
    pub batch_sizes: RangeInclusive<usize>,
    /// It ends after so many attempts.
    pub max_attempts: Option<usize>,
    /// It ends once no message has been due for this long, and at the first outage. Without this it runs as a node
    /// does: it is listed, can be paused, and waits for the end of an outage.
    pub patience: Option<Duration>,
}

impl Consumer {
    /// Returns when it has reached a limit, or has been shut down.
    pub fn run(self, engine: &Engine, observer: Arc<dyn Observer>, shutdown: &Shutdown) -> Result<(), Halt> {
        let Self { queue, kind, destination, batch_sizes, max_attempts, patience } = self;
        let destinations = vec![OpenDestination {
            info: ConnectorInfo::new(&format!("dequeue-{}", queue.name), kind, Direction::Destination, &queue),
            secrets: Default::default(),
            keys: Default::default(),
            batch_sizes,
            workers: vec![destination],
        }];
        let statuses = statuses_of(&destinations);
        let reporter = patience.is_none().then(|| register(engine, &queue, shutdown)).transpose()?;
        reporter.iter().for_each(|reporter| reporter.replace(statuses.clone()));

        let shared = Shared::new(engine, observer, shutdown);
        let limits = Limits { max_attempts, patience, halts_on_lasting_errors: true };
        let (dispatcher, workers) =
            Dispatcher::new(shared, queue, destinations, &statuses, limits, &Stop::new(shutdown));
        dispatcher.run(workers)
    }
}

fn register(engine: &Engine, queue: &QueueName, shutdown: &Shutdown) -> Result<Reporter, Halt> {
    let mut has_warned = false;
    loop {
        match Reporter::start(engine, &format!("dequeue {}", queue.name)) {
            Err(error) if error.is_retryable() && !shutdown.is_stopping() => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("{error}; trying again");
                }
                sleep(REGISTER_AGAIN_AFTER, || shutdown.is_stopping());
            }
            started => return started.map_err(Halt::Store),
        }
    }
}

#[cfg(test)]
mod tests {
    use message_transform::{Batch, Delivery, NewMessage, Result, State};
    use parking_lot::{Condvar, Mutex};

    use super::*;
    use crate::{Context, Outgoing, Verdict};

    const BATCH: usize = 300;

    /// The first batch meets an outage, which is over before the claim that ran ahead of it ends.
    #[derive(Default)]
    struct Race {
        events: Mutex<Vec<&'static str>>,
        changed: Condvar,
        delivered: Mutex<Vec<i64>>,
    }

    impl Race {
        /// Whether this is the first time.
        fn note(&self, event: &'static str) -> bool {
            let mut events = self.events.lock();
            events.push(event);
            self.changed.notify_all();
            events.iter().filter(|each| **each == event).count() == 1
        }

        fn wait_for(&self, event: &'static str) {
            let is_missing = |events: &mut Vec<&str>| !events.contains(&event);
            let waited = self.changed.wait_while_for(&mut self.events.lock(), is_missing, Duration::from_secs(60));
            assert!(!waited.timed_out(), "no {event}");
        }
    }

    impl Observer for Race {
        fn claimed(&self, _: &QueueName, batch: &Batch) {
            if batch.deliveries.first().is_some_and(|first| first.id() > BATCH as i64) && self.note("claim ahead") {
                self.wait_for("recovery");
            }
        }

        fn settled(&self, _: &QueueName, _: &Delivery, _: Result<State>, _: Option<&str>) {
            self.note("recovery");
        }
    }

    impl Destination for Arc<Race> {
        fn send(&mut self, _: &Context, batch: &[Outgoing]) -> Vec<Verdict> {
            if self.note("send") {
                self.wait_for("claim ahead");
                return vec![Verdict::outage("down")];
            }
            self.delivered.lock().extend(batch.iter().map(|outgoing| outgoing.delivery.id()));
            vec![Verdict::Delivered; batch.len()]
        }

        fn check(&mut self) -> anyhow::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_claim_that_ran_ahead_does_not_pass_what_an_outage_handed_back() {
        let folder = tempfile::tempdir().unwrap();
        let engine = Engine::builder(folder.path().join("msgt.db")).open().unwrap();
        assert!(engine.enqueue_batch((0..3 * BATCH).map(|_| NewMessage::new("q", "a"))).iter().all(Result::is_ok));
        let race = Arc::new(Race::default());
        let consumer = Consumer {
            queue: "q".into(),
            kind: "test",
            destination: Box::new(race.clone()),
            batch_sizes: BATCH..=BATCH,
            max_attempts: Some(3 * BATCH),
            patience: None,
        };
        consumer.run(&engine, race.clone(), &Shutdown::default()).unwrap();
        assert_eq!(*race.delivered.lock(), Vec::from_iter(1..=3 * BATCH as i64));
    }
}
