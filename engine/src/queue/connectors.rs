//! What the connector runtime asks of the queue, beyond what applications do. None of it is promised API.

use super::{Batch, Engine};
use crate::store::{End, Settlement};
use crate::{Enqueued, LeaseToken, NewMessage, Pick, QueueName, Refund, Result, SourceLease};

/// A submission from a source, which offers its items oldest first.
#[derive(Debug)]
pub struct SourceItem {
    /// The submission.
    pub message: NewMessage,
    /// If it crashes or times out a rule once more, it is journalled as failed.
    pub is_last_attempt: bool,
    /// An older item of the source is still to be enqueued. This one is then refused if it has an order key, even
    /// one that a rule gave it.
    pub overtakes: bool,
}

#[doc(hidden)]
impl Engine {
    /// As [`Engine::enqueue_batch`]. Nothing is stored if the lease has been lost.
    pub fn enqueue_from_source(&self, items: Vec<SourceItem>, lease: Option<&SourceLease>) -> Vec<Result<Enqueued>> {
        self.enqueue_items(items, super::enqueue::Origin::Source(lease))
    }

    /// Takes a lease for a node. Gives the source's cursor, if it has one, or `None` while another holds the lease.
    pub fn acquire_source(&self, node: i64, lease: &SourceLease) -> Result<Option<Option<String>>> {
        self.inner.store.acquire_source(node, lease)
    }

    /// Whether no other node has taken the source over.
    pub fn holds_source(&self, lease: &SourceLease) -> Result<bool> {
        self.inner.store.holds_source(lease)
    }

    /// Stores where a source is to go on, unless the lease has been lost.
    pub fn save_cursor(&self, lease: &SourceLease, cursor: &str) -> Result<()> {
        self.inner.store.save_cursor(lease, cursor)
    }

    /// Lets another node have the source at once.
    pub fn release_source(&self, lease: &SourceLease) -> Result<()> {
        self.inner.store.release_source(lease)
    }

    /// Claims messages that are parked in a lane or, without one, that are ready. It does not wait.
    pub fn dequeue_picked(&self, queue: &QueueName, lane: Option<i64>, pick: Pick, max: usize) -> Result<Batch> {
        let store = &self.inner.store;
        match store.snapshot(queue)?.filter(|snapshot| lane.is_none() || snapshot.has_waiting()) {
            Some(snapshot) => {
                self.inner.collect(&snapshot)?;
                self.prepare_batch(store.claim_picked(&snapshot.queue, lane, pick, max)?)
            }
            None => Ok(Batch::default()),
        }
    }

    /// Ends leases at no cost of an attempt, and leaves the messages in a lane. Stale tokens are passed over.
    pub fn park(&self, tokens: &[LeaseToken], lane: i64, reason: &str) -> Result<()> {
        let end = End::Park { lane, reason: reason.to_owned() };
        let settlements: Vec<_> =
            tokens.iter().map(|token| Settlement { token: *token, end: end.clone(), log: None }).collect();
        self.inner.store.settle(&settlements).map(drop)
    }

    /// Makes the messages ready that are parked for destinations which no living node runs.
    pub fn free_abandoned_lanes(&self, queue: &QueueName) -> Result<()> {
        let store = &self.inner.store;
        let snapshot = store.snapshot(queue)?.filter(|snapshot| snapshot.has_waiting());
        snapshot.map_or(Ok(()), |snapshot| store.free_abandoned_lanes(&snapshot.queue).map(drop))
    }

    /// Gives attempts back, also to messages that have failed, and puts those into a lane or else makes them ready.
    pub fn refund(&self, refunds: &[Refund], lane: Option<i64>) -> Result<()> {
        self.inner.store.refund(refunds, lane)
    }

    /// The record with this key in a scope, or all of the scope's.
    pub fn connector_records(&self, scope: &str, key: Option<&str>) -> Result<Vec<crate::ConnectorRecord>> {
        self.inner.store.connector_records(scope, key)
    }

    /// Adds or replaces records in one commit, to be kept for so long. With `expected`, it saves nothing and gives false
    /// unless the first is absent or has that content.
    pub fn save_connector_records(
        &self,
        scope: &str,
        records: &[(String, Vec<u8>)],
        keep: std::time::Duration,
        expected: Option<&[u8]>,
    ) -> Result<bool> {
        self.inner.store.save_connector_records(scope, records, keep, expected)
    }

    /// Keeps a receiver's answer with a message, in place of any of the same name.
    pub fn save_evidence(&self, message: i64, name: &str, content: &[u8]) -> Result<()> {
        self.inner.store.save_evidence(message, name, content)
    }

    /// A queue's settings, unless it does not exist yet.
    pub fn queue_settings(&self, queue: &QueueName) -> Result<Option<crate::QueueSettings>> {
        Ok(self.inner.store.snapshot(queue)?.map(|snapshot| snapshot.queue.settings))
    }
}
