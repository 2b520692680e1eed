//! Connections to the services that the operator declares.

use std::marker::PhantomData;

use serde::Serialize;

use crate::json::to_text;
use crate::{Json, MessageTransformContext, TransformError, TransformResult, abi, host};

/// A connection of the class's own. Dropping it, or the end of the stream, rolls back what is open.
///
/// A transient fault is retryable. A constraint violation or an ordinary 4xx fails for good.
#[derive(Debug)]
pub struct Connection {
    handle: u64,
    not_send: PhantomData<*const ()>,
}

impl MessageTransformContext {
    /// Calls a function of a service in the stream's transaction, which every rule of the chain shares
    /// and the engine commits or rolls back with the stream. See [`Connection::call`].
    pub fn call(&mut self, service: &str, function: &str, parameters: impl Serialize) -> TransformResult<Vec<Json>> {
        call(host::connect(service, true)?, function, parameters)
    }

    /// Opens a connection whose transactions the class controls.
    pub fn connect(&mut self, service: &str) -> TransformResult<Connection> {
        Ok(Connection { handle: host::connect(service, false)?, not_send: PhantomData })
    }
}

fn call(connection: u64, function: &str, parameters: impl Serialize) -> TransformResult<Vec<Json>> {
    match host::call(connection, function, &to_text(&parameters).map_err(TransformError::failed)?)?.parse()? {
        Json::Array(rows) => Ok(rows),
        other => Err(TransformError::retryable(format!("`{function}` gave {} instead of rows", other.brief()))),
    }
}

impl Connection {
    /// Starts a transaction. Without one, each call commits by itself.
    pub fn begin(&mut self) -> TransformResult {
        host::control(self.handle, abi::CONTROL_BEGIN)
    }

    /// Calls a function with named parameters (a struct, a map or a [`Json`] object), and returns its rows.
    pub fn call(&mut self, function: &str, parameters: impl Serialize) -> TransformResult<Vec<Json>> {
        call(self.handle, function, parameters)
    }

    /// Commits the transaction.
    pub fn commit(&mut self) -> TransformResult {
        host::control(self.handle, abi::CONTROL_COMMIT)
    }

    /// Rolls the transaction back.
    pub fn rollback(&mut self) -> TransformResult {
        host::control(self.handle, abi::CONTROL_ROLLBACK)
    }

    /// Closes it, as dropping does, but reports a failure.
    pub fn close(self) -> TransformResult {
        host::control(std::mem::ManuallyDrop::new(self).handle, abi::CONTROL_CLOSE)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // This fails only if the stream has ended, and the host has then closed the connection.
        let _ = host::control(self.handle, abi::CONTROL_CLOSE);
    }
}
