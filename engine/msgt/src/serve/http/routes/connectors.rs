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

/// Those whose queues the caller reaches.
pub fn visible(call: &Call) -> Result<Vec<ConnectorInfo>> {
    let mut connectors = call.engine().connectors()?;
    connectors.retain(|it| call.reaches_queue(&QueueName::new(it.value_chain, &it.queue)));
    Ok(connectors)
}

fn list(call: Call) -> Result<Reply> {
    Reply::list("connectors", visible(&call)?.iter().map(json::connector))
}

fn set_paused(call: &Call, paused: bool) -> Result<Reply> {
    let (value_chain, name) = (call.value_chain(), call.arguments.required::<String>("name")?);
    call.engine().pause_connector(value_chain, &name, paused)?;
    Reply::json(json!({"name": name, "value_chain": value_chain, "paused": paused}))
}
