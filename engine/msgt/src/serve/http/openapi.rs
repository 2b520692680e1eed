//! The OpenAPI document, made from the table of routes.

use message_transform::Role;
use serde_json::{Map, Value, json};

use super::arguments::Argument;
use super::guard::Access;
use super::route::{Content, Route};

/// The shapes of bodies. The end-to-end tests hold every answer that they get to these.
const SCHEMAS: &str = include_str!("schemas.json");

pub fn document(routes: &[Route]) -> Value {
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route);
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "MessageTransform",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A durable message queue whose messages are rewritten by rules.",
        },
        "paths": paths,
        "components": {
            "schemas": serde_json::from_str::<Value>(SCHEMAS).expect("the schemas are JSON"),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn operation(route: &Route) -> Value {
    let in_path = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(|name| {
        json!({"name": name, "in": "path", "required": true, "schema": {"type": if name == "id" { "integer" } else { "string" }}})
    });
    let security: Vec<Value> = match route.access {
        Access::Instant | Access::Public => Vec::new(),
        _ => Role::ALL.iter().filter(|role| route.access.allows(**role)).map(|role| json!({"token": [role]})).collect(),
    };
    let problem = json!({"application/problem+json": {"schema": reference("Problem")}});
    let mut operation = json!({
        "operationId": route.name,
        "summary": route.summary,
        "security": security,
        "parameters": in_path.chain(route.arguments.iter().map(parameter)).collect::<Vec<_>>(),
        "responses": {
            "2XX": content(route.answer),
            "default": {"description": "It was not done. `retryable` says whether to try again.", "content": problem},
        },
    });
    if let Some(body) = route.body {
        operation["requestBody"] = content(body);
        // An empty payload is a message.
        operation["requestBody"]["required"] = (!matches!(body, Content::Bytes(_))).into();
    }
    operation
}

fn parameter(argument: &Argument) -> Value {
    let one = json!({"type": argument.kind});
    let schema = if argument.repeats { json!({"type": "array", "items": one}) } else { one };
    json!({"name": argument.name, "in": "query", "description": argument.about, "required": argument.is_required, "schema": schema})
}

fn content(content: Content) -> Value {
    let (description, media_type, schema) = match content {
        Content::Json(name) => (name, "application/json", reference(name)),
        Content::List(member, name) => {
            let list = json!({"type": "array", "items": reference(name)});
            (
                member,
                "application/json",
                json!({"type": "object", "required": [member], "properties": Map::from_iter([(member.to_owned(), list)])}),
            )
        }
        Content::Bytes(about) => (about, "*/*", json!({"type": "string", "format": "binary"})),
    };
    json!({"description": description, "content": {media_type: {"schema": schema}}})
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}
