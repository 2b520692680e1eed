//! A request as its handler gets it, and what its caller may reach.

use std::sync::Arc;

use axum::http::HeaderMap;
use message_transform::{AccessToken, Engine, Grant, QueueName};
use serde::Deserialize;

use super::arguments::Arguments;
use super::listener::Ends;
use super::problem::{Problem, Result};
use super::state::ServerState;

pub struct Call {
    pub server: Arc<ServerState>,
    /// Absent on a public route, and where the server has no tokens.
    pub token: Option<Arc<AccessToken>>,
    /// The one value chain that it reaches: the token's, or else the one that it names. Absent, it reaches all.
    pub scope: Option<i64>,
    pub arguments: Arguments,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub ends: Option<Ends>,
}

impl Call {
    pub fn engine(&self) -> &Engine {
        &self.server.node.engine
    }

    /// The engine, for a change that is recorded with the caller's name.
    pub fn operator(&self) -> Engine {
        let token = self.token.as_ref().map(|token| format!("token {}", token.name));
        self.engine().acting_as(token.as_deref().unwrap_or("HTTP without a token"))
    }

    pub fn grant(&self) -> Option<&Grant> {
        self.token.as_ref().map(|token| &token.grant)
    }

    /// The value chain of what it creates or names.
    pub fn value_chain(&self) -> i64 {
        self.scope.unwrap_or(1)
    }

    pub fn reaches(&self, value_chain: i64) -> bool {
        self.scope.is_none_or(|own| own == value_chain)
    }

    pub fn reaches_queue(&self, queue: &QueueName) -> bool {
        self.reaches(queue.value_chain) && self.grant().is_none_or(|grant| grant.covers(&queue.name))
    }

    /// The queue that `arguments` name, if the caller may use it.
    pub fn queue_in(&self, arguments: &Arguments) -> Result<QueueName> {
        let queue = QueueName::new(self.value_chain(), arguments.required::<String>("queue")?);
        match self.reaches_queue(&queue) {
            true => Ok(queue),
            false => Err(Problem::forbidden(format_args!("the token is not for the queue `{:.200}`", queue.name))),
        }
    }

    pub fn queue(&self) -> Result<QueueName> {
        self.queue_in(&self.arguments)
    }

    /// The `{id}` of the path.
    pub fn id(&self) -> Result<i64> {
        self.arguments.required("id")
    }

    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        let text = self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body);
        serde_json::from_slice(text)
            .map_err(|why| Problem::invalid(format_args!("the body is not as expected: {why:.300}")))
    }
}
