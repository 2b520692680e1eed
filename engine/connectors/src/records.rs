//! What a connector remembers in the database, so that it outlasts a crash and every node sees it.

use std::time::Duration;

use message_transform::{ConnectorRecord, Engine, Result};
use sha2::{Digest, Sha256};

/// The records of one scope.
#[derive(Clone)]
pub struct Records {
    engine: Engine,
    scope: String,
}

impl Records {
    /// `subject` names what the connector reads or writes, with the value chain.
    pub fn new(engine: &Engine, subject: &str) -> Self {
        Self { engine: engine.clone(), scope: Self::key(subject) }
    }

    /// A key of a fixed length for any text.
    pub fn key(text: &str) -> String {
        hex::encode(&Sha256::digest(text)[..16])
    }

    /// All that have not expired.
    pub fn all(&self) -> Result<Vec<ConnectorRecord>> {
        self.engine.connector_records(&self.scope, None)
    }

    /// The value under a key, unless it has expired.
    pub fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.engine.connector_records(&self.scope, Some(key))?.pop().map(|record| record.content))
    }

    /// Adds or replaces keys and values in one commit, to be kept for so long.
    pub fn put(&self, records: &[(String, Vec<u8>)], keep: Duration) -> Result<()> {
        if records.is_empty() {
            Ok(())
        } else {
            self.engine.save_connector_records(&self.scope, records, keep, None).map(drop)
        }
    }

    /// The same, but only if the first is absent or still has the value `expected`. Gives whether it was so.
    pub fn put_if(&self, expected: &[u8], records: &[(String, Vec<u8>)], keep: Duration) -> Result<bool> {
        self.engine.save_connector_records(&self.scope, records, keep, Some(expected))
    }
}
