//! What every part of the service shares: the engine, the metrics kept of it, and the order to stop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use message_transform::{Batch, Engine, Enqueued, LeaseToken, NewMessage, QueueName, Result, State, Verdict};
use tokio::sync::watch;

use super::metrics::Metrics;

/// The longest wait inside the engine, which knows nothing of stopping or of callers that have gone.
pub const WAIT_SLICE: Duration = Duration::from_millis(500);

pub struct Node {
    pub engine: Engine,
    pub metrics: Arc<Metrics>,
    stopping: watch::Sender<bool>,
}

impl Node {
    pub fn new(engine: Engine, metrics: Arc<Metrics>) -> Self {
        Self { engine, metrics, stopping: watch::Sender::new(false) }
    }

    pub fn stop(&self) {
        self.stopping.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub async fn stopping(&self) {
        _ = self.stopping.subscribe().wait_for(|is_stopping| *is_stopping).await;
    }

    /// Sleeps on the thread of a source or destination, which is woken when the node stops.
    pub fn rest(&self, time: Duration) {
        let started = Instant::now();
        while let Some(left) = time.checked_sub(started.elapsed()).filter(|_| !self.is_stopping()) {
            std::thread::park_timeout(left);
        }
    }

    pub fn enqueue(&self, queue: QueueName, message: NewMessage) -> Result<Enqueued> {
        self.enqueue_batch(vec![(queue, message)]).swap_remove(0)
    }

    pub fn enqueue_batch(&self, messages: Vec<(QueueName, NewMessage)>) -> Vec<Result<Enqueued>> {
        let ((queues, messages), started): ((Vec<_>, Vec<_>), _) = (messages.into_iter().unzip(), Instant::now());
        let results = self.engine.enqueue_batch(messages);
        let time = started.elapsed();
        queues.iter().zip(&results).for_each(|(queue, result)| self.metrics.submitted(queue, result, time));
        results
    }

    pub fn dequeue(&self, queue: &QueueName, max: usize, wait: Duration) -> Result<Batch> {
        let batch = self.engine.dequeue_batch(queue, max, wait)?;
        for setback in &batch.setbacks {
            tracing::warn!(queue = queue.name, message_id = setback.id, state = %setback.state, "{}", setback.reason);
            self.metrics.attempt_ended(queue, setback.state);
        }
        batch.filtered.iter().for_each(|_| self.metrics.filtered(queue));
        Ok(batch)
    }

    pub fn settle(&self, verdicts: &[(QueueName, LeaseToken, Verdict)]) -> Result<Vec<Result<State>>> {
        let states = self.engine.settle_batch(verdicts.iter().map(|(_, token, verdict)| (*token, verdict.clone())))?;
        for ((queue, _, verdict), state) in verdicts.iter().zip(&states) {
            if let (Ok(state), false) = (state, *verdict == Verdict::Release) {
                self.metrics.attempt_ended(queue, *state);
            }
        }
        Ok(states)
    }
}
