//! What the server says of itself.

use std::collections::BTreeSet;

use super::prelude::*;
use super::{connectors, queues, rules};
use crate::serve::http::openapi;
use crate::serve::prometheus;

pub fn routes() -> Vec<Route> {
    let describe = |_| Reply::json(openapi::document(&super::all()));
    vec![
        Route::new("health", "GET /healthz", |_| fine(), Json("Health"))
            .summary("Whether the process is alive.")
            .access(Access::Instant),
        Route::new("ready", "GET /readyz", ready, Json("Health"))
            .summary("Whether it can take work: the store answers and takes writes, and the server is neither full nor stopping.")
            .access(Access::Public),
        Route::new("openapi", "GET /openapi.json", describe, Bytes("An OpenAPI 3.1 document."))
            .summary("This document.")
            .access(Access::Public),
        Route::new("metrics", "GET /metrics", metrics, Bytes("Prometheus's text format."))
            .summary("Metrics for queues, connectors, rules and requests.")
            .role(Role::Monitor),
        Route::new("session", "GET /v1/session", session, Json("Session"))
            .summary("Who the caller is, and which value chains it reaches.")
            .access(Access::Token),
    ]
}

fn fine() -> Result<Reply> {
    Reply::json(json!({"status": "ok"}))
}

fn ready(call: Call) -> Result<Reply> {
    if call.server.node.is_stopping() {
        return Err(Problem::busy("the server is stopping"));
    }
    if let Err(error) = call.engine().check_writable() {
        tracing::error!("not ready: {error}");
        return Err(Problem::busy("the store does not answer, or takes no writes"));
    }
    fine()
}

fn metrics(call: Call) -> Result<Reply> {
    let (stored, mut tables) = (queues::visible(&call)?, call.server.node.metrics.tables().clone());
    let sees_every_queue = call.grant().is_none_or(|grant| grant.queues.is_empty());
    tables.queues.retain(|queue, _| call.reaches_queue(queue));
    tables.rules.retain(|(value_chain, _), _| call.reaches(*value_chain) && sees_every_queue);
    let expectations = call.engine().count_expectations()?;
    Reply::bytes(
        prometheus::MEDIA_TYPE,
        prometheus::write(&stored, &expectations, &connectors::visible(&call)?, &tables),
    )
}

fn session(call: Call) -> Result<Reply> {
    let mut value_chains = BTreeSet::from_iter(call.scope);
    if call.scope.is_none() {
        value_chains.extend(queues::visible(&call)?.iter().map(|queue| queue.name.value_chain));
        value_chains.extend(rules::visible(&call)?.iter().map(|rule| rule.definition.value_chain));
    }
    let token = call.token.as_deref().map(json::access_token);
    Reply::json(json!({"version": env!("CARGO_PKG_VERSION"), "token": token, "value_chains": value_chains}))
}
