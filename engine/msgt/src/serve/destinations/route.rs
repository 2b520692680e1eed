//! One queue's destinations, and the loop of each of its workers.

use std::time::{Duration, Instant};

use message_transform::{Batch, Delivery, OutputMessage, QueueName, Result, RoutingKeys, State, Verdict};
use parking_lot::{Condvar, Mutex};

use super::Destination;
use crate::serve::Node;
use crate::serve::node::WAIT_SLICE;

const REST_AFTER_ERROR: Duration = Duration::from_secs(2);

/// A destination, with the messages that it is for.
pub struct Outlet {
    keys: RoutingKeys,
    workers: u8,
    destination: Box<dyn Destination>,
    busy: Mutex<u8>,
    freed: Condvar,
}

impl Outlet {
    pub(super) fn new(keys: RoutingKeys, workers: u8, destination: Box<dyn Destination>) -> Self {
        Self { keys, workers, destination, busy: Mutex::new(0), freed: Condvar::new() }
    }

    pub fn matches(&self, keys: &RoutingKeys) -> bool {
        self.keys.iter().all(|(key, value)| keys.get(key) == Some(value))
    }

    fn send(&self, node: &Node, queue: &QueueName, delivery: &Delivery, message: &OutputMessage) -> Verdict {
        let mut busy = self.busy.lock();
        self.freed.wait_while(&mut busy, |busy| *busy == self.workers);
        *busy += 1;
        drop(busy);
        let started = Instant::now();
        let verdict = self.destination.send(node, delivery, message);
        node.metrics.sent(queue, started.elapsed());
        *self.busy.lock() -= 1;
        self.freed.notify_one();
        verdict
    }
}

pub struct Route {
    queue: QueueName,
    outlets: Vec<Outlet>,
    /// Held by the one idle worker that watches the queue, so that idle workers cost no more than one.
    watch: Mutex<()>,
}

impl Route {
    pub fn new(queue: QueueName, outlets: Vec<Outlet>) -> Self {
        Self { queue, outlets, watch: Mutex::new(()) }
    }

    pub fn workers(&self) -> usize {
        self.outlets.iter().map(|outlet| outlet.workers).max().unwrap_or(0).into()
    }

    pub fn work(&self, node: &Node) {
        while !node.is_stopping() {
            let delivered =
                self.claim(node).and_then(|batch| batch.deliveries.iter().try_for_each(|it| self.deliver(node, it)));
            if let Err(error) = delivered {
                tracing::error!(queue = self.queue.name, "cannot deliver: {error}");
                node.rest(REST_AFTER_ERROR);
            }
        }
    }

    /// Empty only if the node is stopping.
    fn claim(&self, node: &Node) -> Result<Batch> {
        let mut batch = node.dequeue(&self.queue, 1, Duration::ZERO)?;
        let _watch = batch.is_empty().then(|| self.watch.lock());
        while batch.is_empty() && !node.is_stopping() {
            batch = node.dequeue(&self.queue, 1, WAIT_SLICE)?;
        }
        Ok(batch)
    }

    fn deliver(&self, node: &Node, delivery: &Delivery) -> Result<()> {
        let _kept = node.engine.keep_leases([delivery]);
        let verdict = [(self.queue.clone(), delivery.token(), self.send(node, delivery))];
        let state = node.settle(&verdict)?.swap_remove(0)?;
        let (queue, message_id) = (&self.queue.name, delivery.id());
        match &verdict[0].2 {
            Verdict::Retry(why) | Verdict::RetryAfter(_, why) | Verdict::Fail(why) => {
                tracing::warn!(queue, message_id, %state, "{why}");
            }
            _ if state == State::Done => tracing::info!(queue, message_id, "delivered"),
            _ => {}
        }
        Ok(())
    }

    fn send(&self, node: &Node, delivery: &Delivery) -> Verdict {
        // Nothing goes out unless everything has somewhere to go.
        let mut outlets = Vec::new();
        for message in delivery.messages() {
            match self.outlets.iter().find(|outlet| outlet.matches(&message.envelope.keys)) {
                Some(outlet) => outlets.push((outlet, message)),
                None => {
                    return Verdict::Fail(format!("no destination matches the routing keys of message {}", message.id));
                }
            }
        }
        let mut verdicts =
            outlets.into_iter().map(|(outlet, message)| outlet.send(node, &self.queue, delivery, message));
        verdicts.find(|verdict| *verdict != Verdict::Ack).unwrap_or(Verdict::Ack)
    }
}
