//! Runs connectors: a thread for each source, and a dispatcher for each queue that has destinations.

mod backoff;
mod consumer;
mod dispatch;
mod intake;
mod status;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
pub use consumer::Consumer;
pub use dispatch::Halt;
use dispatch::{Dispatcher, Limits, Progress};
use intake::Intake;
use message_transform::{Engine, QueueName};
use status::{Reporter, Status};

use crate::setup::{OpenDestination, OpenSource};
use crate::{Connectors, Endpoint, Endpoints, Observer, Shutdown};

/// The longest that a thread waits before it looks for an order to stop or pause.
const TICK: Duration = Duration::from_millis(200);

/// What all of a runtime's threads use.
struct Shared {
    engine: Engine,
    observer: Arc<dyn Observer>,
    shutdown: Shutdown,
    progress: Progress,
}

impl Shared {
    fn new(engine: &Engine, observer: Arc<dyn Observer>, shutdown: &Shutdown) -> Arc<Self> {
        Arc::new(Self { engine: engine.clone(), observer, shutdown: shutdown.clone(), progress: Progress::default() })
    }
}

/// Stops one source or one dispatcher: when the program shuts down, or when a reload replaces it.
#[derive(Clone)]
struct Stop {
    shutdown: Shutdown,
    is_requested: Arc<AtomicBool>,
}

impl Stop {
    fn new(shutdown: &Shutdown) -> Self {
        Self { shutdown: shutdown.clone(), is_requested: Arc::default() }
    }

    fn request(&self) {
        self.is_requested.store(true, Ordering::SeqCst);
    }

    fn is_set(&self) -> bool {
        self.is_requested.load(Ordering::SeqCst) || self.shutdown.is_stopping()
    }
}

/// Sleeps, but no longer than until `should_wake`.
fn sleep(time: Duration, should_wake: impl Fn() -> bool) {
    let started = Instant::now();
    while let Some(left) = time.checked_sub(started.elapsed()).filter(|_| !should_wake()) {
        std::thread::sleep(left.min(TICK));
    }
}

/// What a thread runs.
#[derive(PartialEq)]
enum Subject {
    /// By its settings.
    Source(String),
    Queue(QueueName),
}

struct Task {
    subject: Subject,
    statuses: Vec<Arc<Status>>,
    endpoints: Vec<Arc<dyn Endpoint>>,
    stop: Stop,
    thread: JoinHandle<()>,
}

/// Runs sources and destinations on threads of its own, and reports their states to the database.
///
/// Dropping it stops them and waits for the work in flight, unless that has been abandoned.
pub struct Runtime {
    shared: Arc<Shared>,
    reporter: Reporter,
    endpoints: Endpoints,
    tasks: Vec<Task>,
}

impl Runtime {
    /// Registers this process as a node with this role. It runs nothing until [`Runtime::load`].
    pub fn start(engine: &Engine, role: &str, observer: Arc<dyn Observer>, shutdown: &Shutdown) -> Result<Self> {
        let reporter = Reporter::start(engine, role)?;
        Ok(Self {
            shared: Shared::new(engine, observer, shutdown),
            reporter,
            endpoints: Endpoints::default(),
            tasks: Vec::new(),
        })
    }

    /// For the program's HTTP server.
    pub fn endpoints(&self) -> Endpoints {
        self.endpoints.clone()
    }

    /// Runs these connectors in place of those that it has.
    ///
    /// A source whose settings are the same goes on undisturbed. Every other connector finishes its work in flight,
    /// and a queue's new destinations start once its old ones have.
    pub fn load(&mut self, Connectors { sources, destinations, warnings }: Connectors) -> Result<()> {
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let mut old = std::mem::take(&mut self.tasks);
        old.retain(|task| !(task.stop.is_set() && task.thread.is_finished()));
        let mut new_sources = Vec::new();
        for source in sources {
            let subject = Subject::Source(source.settings.clone());
            match old.iter().position(|task| task.subject == subject && !task.stop.is_set()) {
                Some(unchanged) => self.tasks.push(old.swap_remove(unchanged)),
                None => new_sources.push((Status::new(&source.info, &source.secrets), source)),
            }
        }
        old.iter().for_each(|task| task.stop.request());

        let queues: Vec<_> = destinations.into_iter().map(|(queue, own)| (queue, statuses_of(&own), own)).collect();
        let kept = self.tasks.iter().flat_map(|task| &task.statuses);
        let new = new_sources.iter().map(|(status, _)| status).chain(queues.iter().flat_map(|(_, own, _)| own));
        // Before anything starts, so that a paused connector moves nothing, and a lane is known to have a taker.
        self.reporter.replace(kept.chain(new).cloned().collect());

        let mut started = new_sources.into_iter().try_for_each(|(status, source)| self.start_source(source, status));
        for (queue, statuses, destinations) in queues {
            let subject = Subject::Queue(queue.clone());
            let previous = old.iter().position(|task| task.subject == subject).map(|at| old.swap_remove(at));
            started = started.and(self.start_dispatcher(queue, destinations, statuses, previous));
        }
        *self.endpoints.0.write() = Some(self.tasks.iter().flat_map(|task| task.endpoints.clone()).collect());
        self.tasks.extend(old);
        started
    }

    fn start_source(&mut self, open: OpenSource, status: Arc<Status>) -> Result<()> {
        let stop = Stop::new(&self.shared.shutdown);
        let endpoints = open.source.endpoint().into_iter().collect();
        let intake = Intake::new(self.shared.clone(), self.reporter.node_id(), open.source, status.clone(), &stop);
        self.spawn(Subject::Source(open.settings), vec![status], endpoints, stop, move || intake.run())
    }

    fn start_dispatcher(
        &mut self,
        queue: QueueName,
        destinations: Vec<OpenDestination>,
        statuses: Vec<Arc<Status>>,
        previous: Option<Task>,
    ) -> Result<()> {
        let stop = Stop::new(&self.shared.shutdown);
        let endpoints = destinations.iter().filter_map(|it| it.workers[0].endpoint()).collect();
        let (dispatcher, workers) =
            Dispatcher::new(self.shared.clone(), queue.clone(), destinations, &statuses, Limits::NONE, &stop);
        self.spawn(Subject::Queue(queue), statuses, endpoints, stop, move || {
            // Two at once would break the order, and the limit on workers.
            _ = previous.map(|task| task.thread.join());
            dispatcher.run(workers).unwrap_or_else(|halt| tracing::error!("{halt}"));
        })
    }

    fn spawn(
        &mut self,
        subject: Subject,
        statuses: Vec<Arc<Status>>,
        endpoints: Vec<Arc<dyn Endpoint>>,
        stop: Stop,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<()> {
        let thread = std::thread::Builder::new().name("msgt-connector".into()).spawn(work);
        self.tasks.push(Task { subject, statuses, endpoints, stop, thread: thread.context("cannot start a thread")? });
        Ok(())
    }

    /// Whether a connector has ended unasked, by a panic. The program should then stop, to be started again.
    pub fn has_broken_down(&self) -> bool {
        self.tasks.iter().any(|task| task.thread.is_finished() && !task.stop.is_set())
    }

    /// Whether every connector has ended.
    pub fn is_finished(&self) -> bool {
        self.tasks.iter().all(|task| task.thread.is_finished())
    }
}

fn statuses_of(destinations: &[OpenDestination]) -> Vec<Arc<Status>> {
    destinations.iter().map(|it| Status::new(&it.info, &it.secrets)).collect()
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.tasks.iter().for_each(|task| task.stop.request());
        if !self.shared.shutdown.is_abandoning() {
            self.tasks.drain(..).for_each(|task| _ = task.thread.join());
        }
    }
}
