//! Lets callers wait for messages without a thread each, and releases what a caller did not stay for.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use axum::response::Response;
use message_transform::{LeaseToken, QueueName, Verdict};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use crate::serve::node::Node;

/// So many queues have a thread that waits for them. Any more take turns.
pub const MOST_WATCHED: usize = 64;

/// Attached to a response. It releases the messages if the caller has gone before the response is sent.
pub struct Unsent {
    node: Arc<Node>,
    runtime: Handle,
    tokens: Mutex<Vec<LeaseToken>>,
}

impl Unsent {
    pub fn attach(response: &mut Response, node: &Arc<Node>, tokens: Vec<LeaseToken>) {
        let unsent = Self { node: node.clone(), runtime: Handle::current(), tokens: Mutex::new(tokens) };
        response.extensions_mut().insert(Arc::new(unsent));
    }

    pub fn sent(response: &mut Response) {
        response.extensions_mut().remove::<Arc<Self>>().into_iter().for_each(|unsent| unsent.tokens.lock().clear());
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        let (node, tokens) = (self.node.clone(), std::mem::take(self.tokens.get_mut()));
        if !tokens.is_empty() {
            // If this fails, the leases expire.
            self.runtime
                .spawn_blocking(move || node.engine.settle_batch(tokens.into_iter().map(|it| (it, Verdict::Release))));
        }
    }
}

/// Callers who wait for one queue take turns, and only the first of them has a thread.
pub struct LongPolls {
    lines: Mutex<HashMap<QueueName, Weak<tokio::sync::Mutex<()>>>>,
    threads: Arc<Semaphore>,
}

impl Default for LongPolls {
    fn default() -> Self {
        Self { lines: Mutex::default(), threads: Arc::new(Semaphore::new(MOST_WATCHED)) }
    }
}

impl LongPolls {
    fn line(&self, queue: &QueueName) -> Arc<tokio::sync::Mutex<()>> {
        let mut lines = self.lines.lock();
        lines.get(queue).and_then(Weak::upgrade).unwrap_or_else(|| {
            let line = Arc::default();
            lines.retain(|_, line| line.strong_count() > 0);
            lines.insert(queue.clone(), Arc::downgrade(&line));
            line
        })
    }

    pub async fn turn(&self, queue: &QueueName) -> (OwnedMutexGuard<()>, OwnedSemaphorePermit) {
        (self.line(queue).lock_owned().await, self.threads.clone().acquire_owned().await.expect("it is never closed"))
    }
}
