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
