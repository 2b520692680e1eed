//! What operators ask of the sources and destinations that nodes run.

use message_transform_api::did_you_mean;

use crate::queue::Engine;
use crate::{ConnectorInfo, Error, Result};

impl Engine {
    /// The connectors of every living node, as they last reported. One that runs on several nodes is there for each.
    pub fn connectors(&self) -> Result<Vec<ConnectorInfo>> {
        // Its own are taken from memory, since a full disk keeps their states from being written.
        let own: Vec<ConnectorInfo> = self.inner.own_connectors.lock().values().flatten().cloned().collect();
        let mut all = self.inner.store.connectors()?;
        all.retain(|it| own.first().is_none_or(|own| (&own.host, own.pid) != (&it.host, it.pid)));
        all.extend(own);
        Ok(all)
    }

    /// Pauses or resumes the connectors of this name on every node, within a second. A pause outlasts restarts.
    ///
    /// A name that no node runs and that is not paused is refused, so that a mistyped one does not pass for a pause.
    pub fn pause_connector(&self, value_chain: i64, name: &str, paused: bool) -> Result<()> {
        let running = self.connectors()?.into_iter().map(|it| (it.value_chain, it.name));
        let known = running.chain(self.paused_connectors()?).filter(|(chain, _)| *chain == value_chain);
        let known: Vec<String> = known.map(|(_, name)| name).collect();
        if !known.iter().any(|known| known == name) {
            let hint = did_you_mean(name, &known);
            return Err(Error::NotFound(format!("no running node has a connector `{name:.200}`{hint}")));
        }
        self.inner.store.pause_connector(value_chain, name, paused)
    }

    /// The value chain and name of each connector that is paused, whether a node runs it or not.
    pub fn paused_connectors(&self) -> Result<Vec<(i64, String)>> {
        self.inner.store.paused_connectors()
    }
}
