//! Lets long-running processes be seen. An engine that does not register pays nothing.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

use crate::queue::Engine;
use crate::store::Heartbeat;
use crate::{ConnectorInfo, Error, LibraryInfo, NodeInfo, Result, process};

const TICK: Duration = Duration::from_secs(1);
const TICKS_PER_BEAT: usize = 5;

/// Keeps this process in [`Engine::nodes`], and its engine open, until it is dropped.
#[derive(Debug)]
#[must_use = "the node is listed only until this is dropped"]
pub struct NodeRegistration {
    id: i64,
    node: Arc<(Engine, Mutex<Heartbeat>)>,
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

#[doc(hidden)]
impl NodeRegistration {
    /// The id under which the node holds leases on sources.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// Reports the node's connectors, now and with every heartbeat.
    pub fn report_connectors(&self, mut connectors: Vec<ConnectorInfo>) -> Result<()> {
        let (engine, heartbeat) = &*self.node;
        let mut heartbeat = heartbeat.lock();
        connectors.iter_mut().for_each(|it| (it.host, it.pid) = (heartbeat.host.clone(), std::process::id()));
        engine.inner.own_connectors.lock().insert(self.id, connectors.clone());
        heartbeat.connectors = connectors;
        engine.report(&mut heartbeat)
    }
}

impl Engine {
    /// Lists this process as a node, with its libraries, and has a thread report every 5 seconds that it is alive.
    ///
    /// An application needs this only to be seen by operators, and to raise alerts while it does not dequeue.
    pub fn register_node(&self, role: impl Into<String>) -> Result<NodeRegistration> {
        let id = fastrand::i64(..);
        let mut heartbeat = Heartbeat {
            id,
            role: role.into(),
            host: hostname::get().unwrap_or_default().to_string_lossy().into_owned(),
            process: process::own_name(),
            libraries: Default::default(),
            connectors: Vec::new(),
        };
        self.report(&mut heartbeat)?;
        let node = Arc::new((self.clone(), Mutex::new(heartbeat)));
        let (stop, stopped) = mpsc::channel();
        let shared = node.clone();
        let run = move || {
            let (engine, heartbeat) = &*shared;
            // Errors are ignored here, since the node's other work reports an outage.
            for tick in (1..).take_while(|_| stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout)) {
                if tick % TICKS_PER_BEAT == 0 {
                    let reported = engine.report(&mut heartbeat.lock());
                    reported.unwrap_or_else(|error| tracing::debug!("cannot report as a node: {error}"));
                }
                engine.inner.raise_alerts_if_due();
            }
            let removed = engine.inner.store.remove_node(id);
            removed.unwrap_or_else(|error| tracing::debug!("cannot leave the list of nodes: {error}"));
        };
        let thread = std::thread::Builder::new().name("msgt-node".into()).spawn(run);
        let thread = thread.map_err(|error| Error::io("start a thread", error))?;
        Ok(NodeRegistration { id, node, thread: Some((stop, thread)) })
    }

    /// The registered nodes, oldest first. One that died without leaving stays for an hour.
    pub fn nodes(&self) -> Result<Vec<NodeInfo>> {
        self.inner.store.nodes()
    }

    fn report(&self, heartbeat: &mut Heartbeat) -> Result<()> {
        // Only the file name is kept, since machines have their plug-ins in different folders.
        let serving =
            |LibraryInfo { name, hash, .. }| Some((Path::new(&name).file_name()?.to_str()?.to_owned(), hash?));
        heartbeat.libraries = self.libraries().into_iter().filter_map(serving).collect();
        self.inner.store.save_heartbeat(heartbeat)
    }
}

impl Drop for NodeRegistration {
    fn drop(&mut self) {
        self.node.0.inner.own_connectors.lock().remove(&self.id);
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
