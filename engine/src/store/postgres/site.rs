//! Dials the server.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, Notification};

use crate::postgres::{Server, describe};
use crate::{Error, Result};

/// How to reach the database.
pub(super) struct Site {
    pub server: Server,
    /// What errors call it.
    pub name: String,
    /// Marks this engine's announcements, so that it can pass over them.
    pub mark: u64,
    pub fast_commits: bool,
}

pub(super) type Wire = Box<dyn FnMut(&mut Context) -> Poll<Option<Result<AsyncMessage, DriverError>>> + Send>;
pub(super) type DriverError = tokio_postgres::Error;

impl Site {
    pub fn new(server: Server, fast_commits: bool) -> Self {
        Self { name: server.to_string(), server, mark: fastrand::u64(..), fast_commits }
    }

    /// The connection belongs to the reactor that runs this.
    pub async fn dial(&self) -> Result<(Client, Wire)> {
        let config = &self.server.config;
        // The client's own time-out ends with the TCP handshake.
        let hosts = config.get_hosts().len().max(config.get_hostaddrs().len()) as u32;
        let limit = config.get_connect_timeout().copied().unwrap_or_default().saturating_mul(hosts + 1);
        let system = |reason, retryable| Error::System { reason: format!("{}: {reason}", self.name), retryable };
        match tokio::time::timeout(limit, config.connect(self.server.tls())).await {
            Ok(Ok((client, mut wire))) => Ok((client, Box::new(move |context| wire.poll_message(context)))),
            Ok(Err(error)) => {
                // A wrong password, a missing database or a bad certificate will not pass by itself.
                let cause = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
                let is_network = cause.is_some_and(|cause| cause.kind() != std::io::ErrorKind::InvalidData);
                Err(system(describe(&error), is_network || error.is_closed() || error.code().is_some_and(may_pass)))
            }
            Err(_) => Err(system(format!("no answer within {limit:?}"), true)),
        }
    }

    /// Runs a chore of the reactor's on a connection of its own, and gives the reason that it stopped.
    pub async fn attend<F>(&self, chore: impl FnOnce(Client) -> F, mut hear: impl FnMut(Notification)) -> String
    where
        F: Future<Output = Result<Infallible, DriverError>>,
    {
        let (client, mut wire) = match self.dial().await {
            Ok(connection) => connection,
            Err(error) => return error.to_string(),
        };
        let mut chore = pin!(chore(client));
        poll_fn(|context| {
            if let Poll::Ready(Err(error)) = chore.as_mut().poll(context) {
                return Poll::Ready(describe(&error));
            }
            loop {
                match ready!(wire(context)) {
                    Some(Ok(AsyncMessage::Notification(heard))) => hear(heard),
                    Some(Ok(_)) => {}
                    Some(Err(error)) => return Poll::Ready(describe(&error)),
                    None => return Poll::Ready("the connection closed".to_owned()),
                }
            }
        })
        .await
    }
}

/// By class: connection, rollback, resources, operator, system; or a lock's time-out, or a standby not yet promoted.
pub(super) fn may_pass(state: &SqlState) -> bool {
    matches!(state.code().get(..2), Some("08" | "40" | "53" | "57" | "58"))
        || [SqlState::LOCK_NOT_AVAILABLE, SqlState::READ_ONLY_SQL_TRANSACTION].contains(state)
}
