//! What operators ask of the sources and destinations that nodes run.

use crate::queue::Engine;
use crate::{ConnectorInfo, Result};

impl Engine {
    /// The connectors of every living node, as they last reported. One that runs on several nodes is there for each.
    pub fn connectors(&self) -> Result<Vec<ConnectorInfo>> {
        self.inner.store.connectors()
    }

    /// Pauses or resumes the connectors of this name on every node, within a second. A pause outlasts restarts.
    pub fn pause_connector(&self, value_chain: i64, name: &str, paused: bool) -> Result<()> {
        self.inner.store.pause_connector(value_chain, name, paused)
    }

    /// The value chain and name of each connector that is paused, whether a node runs it or not.
    pub fn paused_connectors(&self) -> Result<Vec<(i64, String)>> {
        self.inner.store.paused_connectors()
    }
}
