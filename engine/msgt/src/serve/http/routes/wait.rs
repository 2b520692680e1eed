//! Lets a caller wait for the outcome of messages.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use message_transform::MessageFilter;
use tokio::time::Instant;

use super::messages::{self, selectors};
use super::prelude::*;
use crate::json::outcomes::Outcomes;
use crate::serve::http::guard;
use crate::serve::http::route::json_response;
use crate::serve::http::state::ServerState;

const LOOK_EVERY: Duration = Duration::from_millis(250);

pub fn routes() -> Vec<Route> {
    let wait = Argument::text("wait", "How long to wait, such as 20s, up to 5m. The default is not at all.");
    let route = Route::new("waitForMessages", "POST /v1/messages/wait", start, Json("Outcomes"))
        .summary("Wait until messages are done or failed, and count them. All three counts are 0 if none is kept.");
    vec![route.takes(selectors().filter(|selector| selector.name != "state").chain([wait]))]
}

fn start(call: Call) -> Result<Reply> {
    let (filter, until) = (messages::filter(&call)?, Instant::now() + super::wait_argument(&call)?);
    Ok(Reply::Later(Box::pin(watch(call.server, guard::secret(&call.headers), filter, until))))
}

async fn watch(
    server: Arc<ServerState>,
    secret: Option<String>,
    filter: MessageFilter,
    until: Instant,
) -> Result<Response> {
    loop {
        let is_over = Instant::now() >= until || server.node.is_stopping();
        let (server, secret, filter) = (server.clone(), secret.clone(), filter.clone());
        let look = move || -> Result<_> {
            let engine = &server.node.engine;
            // The caller may have lost its access while it waited.
            server.guard.admit(engine, secret)?;
            let is_time = is_over || engine.wait_for(&filter, Duration::ZERO)?;
            Ok(is_time.then(|| Outcomes::count(engine, filter)).transpose()?)
        };
        match tokio::task::spawn_blocking(look).await.map_err(Problem::internal)?? {
            Some(outcomes) => return Ok(json_response(&outcomes)),
            None => tokio::time::sleep_until(until.min(Instant::now() + LOOK_EVERY)).await,
        }
    }
}
