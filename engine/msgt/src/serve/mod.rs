//! The service: an HTTP API and console, sources that feed queues, and destinations that drain them.
//!
//! Only connections are asynchronous. The engine is always called on a thread that may block.

mod console;
mod destinations;
mod http;
mod metrics;
mod node;
mod prometheus;
mod sources;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use message_transform::EngineBuilder;
use metrics::Metrics;
use node::Node;

use crate::print::output;
use crate::print::report::{Exit, Problem};
use crate::settings::Settings;
use crate::signals;

/// How soon a signal is acted on.
const TICK: Duration = Duration::from_millis(100);
/// How long abandoned work has to hand its messages back.
const LAST_GRACE: Duration = Duration::from_secs(1);

/// Work for a thread of its own, which returns once the node is stopping.
type Task = Box<dyn FnOnce(&Node) + Send>;

/// Serves until a signal comes.
pub fn run(engine: EngineBuilder, settings: Settings, max_payload: usize) -> Result<Exit> {
    let Settings { serve, sources, destinations, folder, .. } = settings;
    let mut tasks = sources::open(sources, &folder, max_payload)?;
    tasks.extend(destinations::open(destinations, &folder)?);

    let metrics = Arc::new(Metrics::default());
    let observer = metrics.clone();
    // Declared before the server and so dropped after it: the engine must not close on a thread of the runtime.
    let node = Arc::new(Node::new(engine.observe(move |run| observer.rule_ran(&run)).open()?, metrics));
    let _registration = node.engine.register_node("serve")?;
    signals::watch();
    let server = http::Server::start(node.clone(), &serve, &folder, max_payload)?;
    let threads = tasks.into_iter().map(|task| spawn(task, node.clone())).collect::<Result<Vec<_>>>()?;
    _ = output::line(format_args!("listening on {}", server.url()));

    // A thread ends early only by a panic. Stopping lets a supervisor start a whole service again.
    while !signals::should_stop() && !threads.iter().any(JoinHandle::is_finished) {
        std::thread::sleep(TICK);
    }
    node.stop();
    threads.iter().for_each(|thread| thread.thread().unpark());
    let is_idle = || server.is_finished() && threads.iter().all(JoinHandle::is_finished);
    let is_clean = wait(serve.shutdown_grace, || is_idle() || signals::should_abandon()) && !signals::should_abandon();
    if !is_clean {
        signals::abandon();
        wait(LAST_GRACE, is_idle);
    }
    server.close(LAST_GRACE);
    match (signals::should_stop(), is_clean) {
        (_, false) => Err(Problem::new(Exit::Retry, "stopped with work in flight, which will be tried again").into()),
        (false, _) => Err(Problem::new(Exit::Error, "stopped, since a source or destination broke down").into()),
        (true, true) => Ok(Exit::Done),
    }
}

fn spawn(task: Task, node: Arc<Node>) -> Result<JoinHandle<()>> {
    std::thread::Builder::new().spawn(move || task(&node)).context("cannot start a thread")
}

/// Whether it came true in time.
fn wait(at_most: Duration, is_over: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !is_over() && started.elapsed() < at_most {
        std::thread::sleep(Duration::from_millis(10));
    }
    is_over()
}
