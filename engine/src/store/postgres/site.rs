//! Dials the server.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, ready};

use tokio_postgres::{AsyncMessage, Client, Notification};

use crate::postgres::{Server, Wire, describe};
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

pub(super) type DriverError = tokio_postgres::Error;

impl Site {
    pub fn new(server: Server, fast_commits: bool) -> Self {
        Self { name: server.to_string(), server, mark: fastrand::u64(..), fast_commits }
    }

    /// The connection belongs to the reactor that runs this.
    pub async fn dial(&self) -> Result<(Client, Wire)> {
        self.server.connect().await.map_err(|failure| Error::System {
            reason: format!("{}: {}", self.name, failure.reason),
            retryable: failure.retryable,
        })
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
