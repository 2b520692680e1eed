//! Lets long-running processes be seen. An engine that does not register pays nothing.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::queue::Engine;
use crate::store::Heartbeat;
use crate::{Error, LibraryInfo, NodeInfo, Result};

const BEAT_EVERY: Duration = Duration::from_secs(5);

/// Keeps this process in [`Engine::nodes`], and its engine open, until it is dropped.
#[derive(Debug)]
#[must_use = "the node is listed only until this is dropped"]
pub struct NodeRegistration(Option<(Sender<()>, JoinHandle<()>)>);

impl Engine {
    /// Lists this process as a node, with its libraries, and has a thread report every 5 seconds that it is alive.
    ///
    /// This is for operators to see. Nothing else depends on it.
    pub fn register_node(&self, role: impl Into<String>) -> Result<NodeRegistration> {
        let host = hostname::get().unwrap_or_default().to_string_lossy().into_owned();
        let mut heartbeat = Heartbeat { id: fastrand::i64(..), role: role.into(), host, libraries: Default::default() };
        self.report(&mut heartbeat)?;
        let (engine, (stop, stopped)) = (self.clone(), mpsc::channel());
        let run = move || {
            // An outage is reported by the node's real work.
            while stopped.recv_timeout(BEAT_EVERY) == Err(RecvTimeoutError::Timeout) {
                engine
                    .report(&mut heartbeat)
                    .unwrap_or_else(|error| tracing::debug!("cannot report as a node: {error}"));
            }
            let removed = engine.inner.store.remove_node(heartbeat.id);
            removed.unwrap_or_else(|error| tracing::debug!("cannot leave the list of nodes: {error}"));
        };
        let thread = std::thread::Builder::new().name("msgt-node".into()).spawn(run);
        Ok(NodeRegistration(Some((stop, thread.map_err(|error| Error::io("start a thread", error))?))))
    }

    /// The registered nodes, oldest first. One that died without leaving stays for an hour.
    pub fn nodes(&self) -> Result<Vec<NodeInfo>> {
        self.inner.store.nodes()
    }

    fn report(&self, heartbeat: &mut Heartbeat) -> Result<()> {
        // Machines keep their plug-ins in different folders.
        let serving =
            |LibraryInfo { name, hash, .. }| Some((Path::new(&name).file_name()?.to_str()?.to_owned(), hash?));
        heartbeat.libraries = self.libraries().into_iter().filter_map(serving).collect();
        self.inner.store.save_heartbeat(heartbeat)
    }
}

impl Drop for NodeRegistration {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
