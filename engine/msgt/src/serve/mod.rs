//! The service: an HTTP API and console, sources that feed queues, and destinations that drain them.
//!
//! Only connections are asynchronous. The engine is always called on a thread that may block.

mod console;
mod http;
mod metrics;
mod node;
mod prometheus;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use message_transform::{Engine, EngineBuilder};
use message_transform_connectors::Runtime;
use metrics::Metrics;
use node::Node;

use crate::print::output;
use crate::print::report::{self, Exit, Problem};
use crate::settings::Settings;
use crate::signals::{self, SHUTDOWN};

/// How soon a signal is acted on.
const TICK: Duration = Duration::from_millis(100);
/// How long abandoned work has to hand its messages back.
const LAST_GRACE: Duration = Duration::from_secs(1);

/// Serves until a signal comes. `read_settings` is for SIGHUP.
pub fn run(
    engine: EngineBuilder,
    settings: Settings,
    read_settings: &dyn Fn() -> Result<Settings>,
    max_payload: usize,
) -> Result<Exit> {
    let hangup = signals::watch_hangup();
    let connectors = settings.connectors(max_payload)?;
    let metrics = Arc::new(Metrics::default());
    let observer = metrics.clone();
    // Declared before the server and so dropped after it: the engine must not close on a thread of the server's.
    let node = Arc::new(Node::new(engine.observe(move |run| observer.rule_ran(&run)).open()?, metrics));
    node.engine.follow_forwards(settings.forwards(max_payload)?);
    let mut runtime = Runtime::start(&node.engine, "serve", node.clone(), &SHUTDOWN)?;
    signals::watch();
    let server =
        http::Server::start(node.clone(), runtime.endpoints(), &settings.serve, &settings.folder, max_payload)?;
    runtime.load(connectors)?;
    server.as2_url.iter().for_each(|url| report::note(format_args!("partners reach {url}/as2")));
    _ = output::line(format_args!("listening on {}", server.url()));

    // After a panic in a connector, stopping lets a supervisor start a whole service again.
    while !signals::should_stop() && !runtime.has_broken_down() {
        if hangup.swap(false, Ordering::SeqCst) {
            // Services are read once, so connectors call the same ones as classes do.
            match read_settings()
                .map(|new| Settings { services: settings.services.clone(), ..new })
                .and_then(|new| reload(&settings, &new, &node.engine, &server, &mut runtime, max_payload))
            {
                Ok(()) => report::note("reloaded the sources, destinations and certificates"),
                Err(error) => tracing::error!("cannot reload, so the old settings stay in force: {error:#}"),
            }
        }
        std::thread::sleep(TICK);
    }
    let was_asked = signals::should_stop();
    SHUTDOWN.stop();
    node.stop();
    let is_idle = || server.is_finished() && runtime.is_finished();
    let grace = settings.serve.shutdown_grace;
    let is_clean = wait(grace, || is_idle() || SHUTDOWN.is_abandoning()) && !SHUTDOWN.is_abandoning();
    if !is_clean {
        SHUTDOWN.abandon();
        wait(LAST_GRACE, is_idle);
    }
    server.close(LAST_GRACE);
    match (was_asked, is_clean) {
        (_, false) => Err(Problem::new(Exit::Retry, "stopped with work in flight, which will be tried again").into()),
        (false, _) => Err(Problem::new(Exit::Error, "stopped, since a source or destination broke down").into()),
        (true, true) => Ok(Exit::Done),
    }
}

/// Changes nothing unless all of the new settings can be used.
fn reload(
    first: &Settings,
    new: &Settings,
    engine: &Engine,
    server: &http::Server,
    runtime: &mut Runtime,
    max_payload: usize,
) -> Result<()> {
    let connectors = new.connectors(max_payload)?;
    let forwards = new.forwards(max_payload)?;
    server.reload_certificate(&new.serve, &new.folder)?;
    let keys = first.read_once.keys().chain(new.read_once.keys().filter(|key| !first.read_once.contains_key(*key)));
    for key in keys.filter(|key| first.read_once.get(*key) != new.read_once.get(*key)) {
        tracing::warn!("`{key}` has changed in the settings, and that takes a restart");
    }
    engine.follow_forwards(forwards);
    runtime.load(connectors)
}

/// Whether it came true in time.
fn wait(at_most: Duration, is_over: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !is_over() && started.elapsed() < at_most {
        std::thread::sleep(Duration::from_millis(10));
    }
    is_over()
}
