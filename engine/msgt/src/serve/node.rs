//! What every part of the service shares: the engine, the metrics kept of it, and the order to stop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use message_transform::{Batch, Delivery, Engine, Enqueued, LeaseToken, NewMessage, QueueName, Result, State, Verdict};
use message_transform_connectors::Observer;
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
        self.claimed(queue, &batch);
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

impl Observer for Node {
    fn submitted(&self, queue: &QueueName, result: &Result<Enqueued>, time: Duration) {
        self.metrics.submitted(queue, result, time);
    }

    fn claimed(&self, queue: &QueueName, batch: &Batch) {
        for setback in &batch.setbacks {
            tracing::warn!(queue = queue.name, message_id = setback.id, state = %setback.state, "{}", setback.reason);
            self.metrics.attempt_ended(queue, setback.state);
        }
        batch.filtered.iter().for_each(|_| self.metrics.filtered(queue));
    }

    fn sent(&self, queue: &QueueName, messages: usize, time: Duration) {
        (0..messages).for_each(|_| self.metrics.sent(queue, time / messages as u32));
    }

    fn settled(&self, name: &QueueName, delivery: &Delivery, state: Result<State>, reason: Option<&str>) {
        let (queue, message_id) = (&name.name, delivery.id());
        match (&state, reason) {
            (Ok(state), Some(why)) => tracing::warn!(queue, message_id, %state, "{why}"),
            (Ok(_), None) => tracing::info!(queue, message_id, "delivered"),
            (Err(stale), _) => tracing::warn!(queue, message_id, "it may be delivered twice: {stale}"),
        }
        state.into_iter().for_each(|state| self.metrics.attempt_ended(name, state));
    }
}
