//! Leases messages, and lets callers wait for them.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use message_transform::{Batch, QueueName};
use serde::Serialize;
use tokio::time::Instant;

use super::MAX_BATCH;
use super::prelude::*;
use crate::json::OutputJson;
use crate::serve::http::guard;
use crate::serve::http::long_poll::Unsent;
use crate::serve::http::route::json_response;
use crate::serve::http::state::ServerState;
use crate::serve::node::{Node, WAIT_SLICE};

pub fn routes() -> Vec<Route> {
    let arguments = [
        QUEUE,
        Argument::integer("max", "The most deliveries to take. The default is 1."),
        Argument::text("wait", "How long to wait for the first, such as 20s, up to 5m. The default is not at all."),
    ];
    let route = Route::new("dequeue", "POST /v1/dequeue", dequeue, Json("Dequeued"))
        .summary("Lease the oldest messages that are due, as the Dequeue rules leave them.");
    vec![route.role(Role::Consume).takes(arguments)]
}

fn dequeue(call: Call) -> Result<Reply> {
    let (queue, max) = (call.queue()?, call.arguments.count("max", MAX_BATCH)?.unwrap_or(1));
    let wait = super::wait_argument(&call)?;
    let until = Instant::now() + wait;
    Ok(match claim(&call.server.node, &queue, max, Duration::ZERO)? {
        None if !wait.is_zero() => {
            Reply::Later(Box::pin(long_poll(call.server, guard::secret(&call.headers), queue, max, until)))
        }
        answer => Reply::Now(answer.unwrap_or_else(nothing)),
    })
}

fn nothing() -> Response {
    json_response(&Dequeued::default())
}

#[derive(Default, Serialize)]
struct Dequeued<'a> {
    deliveries: Vec<DeliveryJson<'a>>,
    setbacks: Vec<Value>,
    filtered: &'a [i64],
}

#[derive(Serialize)]
struct DeliveryJson<'a> {
    id: i64,
    token: String,
    attempt: u32,
    lease_ms: u128,
    messages: Vec<OutputJson<'a>>,
}

/// The answer, unless nothing was due.
fn claim(node: &Arc<Node>, queue: &QueueName, max: usize, wait: Duration) -> Result<Option<Response>> {
    let batch = node.dequeue(queue, max, wait)?;
    if batch.is_empty() {
        return Ok(None);
    }
    let Batch { deliveries, setbacks, filtered, .. } = &batch;
    let forms = deliveries.iter().map(|delivery| DeliveryJson {
        id: delivery.id(),
        token: delivery.token().to_string(),
        attempt: delivery.attempt(),
        lease_ms: delivery.lease().as_millis(),
        messages: delivery.messages().iter().map(|message| OutputJson::new(message, delivery.attempt())).collect(),
    });
    let setbacks =
        setbacks.iter().map(|it| json!({"id": it.id, "attempt": it.attempt, "state": it.state, "error": it.reason}));
    let mut response = json_response(&Dequeued { deliveries: forms.collect(), setbacks: setbacks.collect(), filtered });
    Unsent::attach(&mut response, node, deliveries.iter().map(|delivery| delivery.token()).collect());
    Ok(Some(response))
}

async fn long_poll(
    server: Arc<ServerState>,
    secret: Option<String>,
    queue: QueueName,
    max: usize,
    until: Instant,
) -> Result<Response> {
    loop {
        let turn = tokio::select! {
            biased;
            () = server.node.stopping() => return Ok(nothing()),
            () = tokio::time::sleep_until(until) => return Ok(nothing()),
            turn = server.long_polls.turn(&queue) => turn,
        };
        let (server, secret, queue) = (server.clone(), secret.clone(), queue.clone());
        let wait = WAIT_SLICE.min(until - Instant::now());
        let watch = move || {
            let _turn = turn;
            let answer = claim(&server.node, &queue, max, wait)?;
            // The caller may have lost its access while it waited. Dropping the answer releases its messages.
            server.guard.admit(&server.node.engine, secret).map(|_| answer)
        };
        if let Some(answer) = tokio::task::spawn_blocking(watch).await.map_err(Problem::internal)?? {
            return Ok(answer);
        }
    }
}
