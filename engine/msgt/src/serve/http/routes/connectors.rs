//! Lists, pauses and resumes sources and destinations.

use message_transform::{ConnectorInfo, QueueName};

use super::prelude::*;

const NAME: Argument = Argument::text("name", "The connector's name.").required();

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("listConnectors", "GET /v1/connectors", list, List("connectors", "Connector"))
            .summary("List the sources and destinations of every running node, with their states.")
            .role(Role::Monitor),
        Route::new("pauseConnector", "POST /v1/connectors/pause", |call| set_paused(&call, true), Json("Paused"))
            .summary("Pause the connectors of this name on every node, also across restarts.")
            .takes([NAME]),
        Route::new("resumeConnector", "POST /v1/connectors/resume", |call| set_paused(&call, false), Json("Paused"))
            .summary("Let paused connectors work again.")
            .takes([NAME]),
    ]
}

/// Those of `connectors` whose queues the caller reaches.
pub fn visible(call: &Call, mut connectors: Vec<ConnectorInfo>) -> Vec<ConnectorInfo> {
    connectors.retain(|it| call.reaches_queue(&QueueName::new(it.value_chain, &it.queue)));
    connectors
}

fn list(call: Call) -> Result<Reply> {
    Reply::list("connectors", visible(&call, call.engine().connectors()?).iter().map(json::connector))
}

fn set_paused(call: &Call, paused: bool) -> Result<Reply> {
    let (value_chain, name) = (call.value_chain(), call.arguments.required::<String>("name")?);
    // A mistyped name must not look like a connector that was paused.
    let is_known = call.engine().connectors()?.iter().any(|it| it.value_chain == value_chain && it.name == name)
        || call.engine().paused_connectors()?.contains(&(value_chain, name.clone()));
    if !is_known {
        return Err(Problem::not_found(format_args!("no running node has a connector `{name:.200}`")));
    }
    call.engine().pause_connector(value_chain, &name, paused)?;
    Reply::json(json!({"name": name, "value_chain": value_chain, "paused": paused}))
}
