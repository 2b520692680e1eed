//! Admits the senders of a served WebSocket, and gives each connection to its source on a thread of its own.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use message_transform::Role;
use message_transform_connectors::{Caller, Endpoint};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Handle;

use super::api::Api;
use super::guard::{self, Access};
use super::listener::Ends;
use super::partners::{post_of, response_of};
use super::problem::{Problem, Result};

const ACCESS: Access = Access::Role(Role::Produce);
const READ_TIME: Duration = Duration::from_millis(200);
const WRITE_TIME: Duration = Duration::from_secs(10);

pub async fn answer(api: Arc<Api>, endpoint: Arc<dyn Endpoint>, request: Request) -> Response {
    let mut response = admit(&api, endpoint, request).await.into_response();
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().extend(guard::challenges(ACCESS));
    }
    api.state.node.metrics.answered("websocket", response.status().as_u16());
    response
}

async fn admit(api: &Arc<Api>, endpoint: Arc<dyn Endpoint>, mut request: Request) -> Result<Response> {
    let upgrade = hyper::upgrade::on(&mut request);
    let (head, _) = request.into_parts();
    let grant = api.authorize(ACCESS, &head).await?.map(|token| token.grant.clone());
    let is_covered = |(grant, queue): (&message_transform::Grant, &message_transform::QueueName)| {
        grant.value_chain == queue.value_chain && grant.covers(&queue.name)
    };
    if !grant.as_ref().zip(endpoint.queue()).is_none_or(is_covered) {
        return Err(Problem::forbidden("the token is not for this path's queue"));
    }
    let Ends { local, remote } =
        *head.extensions.get().ok_or_else(|| Problem::internal("a request has no addresses"))?;
    let response = response_of(endpoint.answer(&api.state.node.engine, &post_of(&head.headers)))?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        // Weak, since the engine must not close on this thread.
        let (state, secret, runtime) = (Arc::downgrade(&api.state), guard::secret(&head.headers), Handle::current());
        let converse = move || {
            let Ok(connection) = runtime.block_on(upgrade) else { return };
            let is_admitted =
                || state.upgrade().is_some_and(|it| it.guard.admit(&it.node.engine, secret.clone()).is_ok());
            let caller =
                Caller { local, remote, sender: grant.and_then(|grant| grant.sender), is_admitted: &is_admitted };
            endpoint.converse(&mut Blocking { connection: TokioIo::new(connection), runtime }, &caller);
        };
        std::thread::Builder::new().name("msgt-websocket".into()).spawn(converse).map_err(Problem::internal)?;
    }
    Ok(response)
}

struct Blocking {
    connection: TokioIo<Upgraded>,
    runtime: Handle,
}

fn within<T>(runtime: &Handle, time: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    runtime.block_on(async { tokio::time::timeout(time, work).await? })
}

impl Read for Blocking {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        within(&self.runtime, READ_TIME, self.connection.read(bytes))
    }
}

impl Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        within(&self.runtime, WRITE_TIME, self.connection.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        within(&self.runtime, WRITE_TIME, self.connection.flush())
    }
}
