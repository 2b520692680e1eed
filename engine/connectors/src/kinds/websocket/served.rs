//! Takes messages from the clients that the program's server has admitted, and answers each after the commit.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use message_transform::{Engine, NewMessage, QueueName};
use serde::Serialize;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tungstenite::{Message, WebSocket};

use crate::handoff::Handoff;
use crate::stream::net;
use crate::{Caller, Duplex, Endpoint, Incoming, Options, Outcome, Post, Source};

/// The first parts of the paths that the server answers itself.
const TAKEN: [&str; 9] = ["", "as2", "console", "healthz", "metrics", "oms", "openapi.json", "readyz", "v1"];

struct Served {
    path: String,
    queue: QueueName,
    message: NewMessage,
    config: WebSocketConfig,
    max_connections: usize,
    idle_timeout: Duration,
    handoff: Handoff,
    connections: AtomicUsize,
    is_stopped: AtomicBool,
}

#[derive(Serialize)]
struct Answer {
    /// First, so that a client can go by the start of the text.
    status: &'static str,
    /// Counts the connection's messages from 1.
    number: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    submission: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

pub(super) fn open(options: &mut Options, path: String) -> Result<Box<dyn Source>> {
    let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/._~-".contains(c));
    let is_free =
        path.strip_prefix('/').and_then(|rest| rest.split('/').next()).is_some_and(|first| !TAKEN.contains(&first));
    ensure!(is_plain && is_free, "`path` must be like /ws/orders, and none that the server answers itself");
    options.exclusive = Some(format!("the path {path}"));
    let (max_connections, idle_timeout) = net::listener_limits(options)?;
    Ok(Box::new(ServedSource(Arc::new(Served {
        path,
        queue: options.queue.clone(),
        message: options.message.clone(),
        config: super::config(options)?,
        max_connections,
        idle_timeout,
        handoff: Handoff::default(),
        connections: AtomicUsize::new(0),
        is_stopped: AtomicBool::new(false),
    }))))
}

impl Served {
    /// Gives the code and the reason to close with.
    fn take_all(
        &self,
        socket: &mut WebSocket<&mut dyn Duplex>,
        caller: &Caller,
    ) -> io::Result<(CloseCode, &'static str)> {
        let message = self.message.clone().source(net::ends(caller.local, caller.remote));
        let message = caller.sender.iter().fold(message, NewMessage::sender);
        let (mut number, mut heard_at) = (0, Instant::now());
        while !self.is_stopped.load(Ordering::SeqCst) {
            let read = super::read(socket)?;
            if read.is_none() && heard_at.elapsed() > self.idle_timeout {
                return Ok((CloseCode::Away, "the connection was idle"));
            } else if read.is_some() {
                heard_at = Instant::now();
            }
            let Some(payload) = read.and_then(super::payload) else { continue };
            if !(caller.is_admitted)() {
                return Ok((CloseCode::Policy, "the token cannot be confirmed any more"));
            }
            let outcome = self.handoff.submit_unnamed(format!("a message from {}", caller.remote), &message, &payload);
            let (status, submission, detail) = match outcome.clone() {
                Outcome::Stored { submission, .. } => ("stored", submission, None),
                Outcome::Refused { reason, .. } => ("failed", None, Some(reason)),
                _ => ("retry", None, Some("it cannot be stored just now".to_owned())),
            };
            number += 1;
            let answer = serde_json::to_string(&Answer { status, number, submission, detail })?;
            socket.send(Message::text(answer)).map_err(super::io_error)?;
            // Otherwise the messages that are already on their way would pass this one.
            if !outcome.is_final() {
                return Ok((CloseCode::Again, "send it again later"));
            }
            heard_at = Instant::now();
        }
        Ok((CloseCode::Restart, "the source has stopped"))
    }
}

impl Endpoint for Served {
    fn path(&self) -> &str {
        &self.path
    }

    fn claims(&self, _: &Post) -> bool {
        true
    }

    fn answer(&self, _: &Engine, request: &Post) -> (u16, Post) {
        let header =
            |name: &str| request.headers.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str());
        let answer = |status, headers: &[(&str, &str)], body: &str| {
            let headers = headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
            (status, Post { headers, body: body.into() })
        };
        let is_upgrade = header("upgrade").is_some_and(|it| it.eq_ignore_ascii_case("websocket"));
        match header("sec-websocket-key").filter(|_| is_upgrade && header("sec-websocket-version") == Some("13")) {
            None => {
                answer(426, &[("upgrade", "websocket"), ("sec-websocket-version", "13")], "this path takes WebSocket")
            }
            Some(_) if self.is_stopped.load(Ordering::SeqCst) => answer(503, &[], "the source is paused or stopping"),
            Some(_) if self.connections.load(Ordering::SeqCst) >= self.max_connections => {
                answer(503, &[], "the source has too many connections")
            }
            Some(key) => {
                let accept = tungstenite::handshake::derive_accept_key(key.as_bytes());
                answer(
                    101,
                    &[("connection", "upgrade"), ("upgrade", "websocket"), ("sec-websocket-accept", &accept)],
                    "",
                )
            }
        }
    }

    fn queue(&self) -> Option<&QueueName> {
        Some(&self.queue)
    }

    fn converse(&self, connection: &mut dyn Duplex, caller: &Caller) {
        let mut socket = WebSocket::from_raw_socket(connection, Role::Server, Some(self.config));
        let ending = match self.connections.fetch_add(1, Ordering::SeqCst) < self.max_connections {
            true => self.take_all(&mut socket, caller),
            false => Ok((CloseCode::Again, "the source has too many connections")),
        };
        let (code, reason) = ending.unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::InvalidData => (CloseCode::Size, "the message is too large"),
            _ => (CloseCode::Protocol, ""),
        });
        _ = socket.close(Some(CloseFrame { code, reason: reason.into() }));
        // Closing on unread bytes would reset the connection, and the client might miss its last answers.
        let started = Instant::now();
        while started.elapsed() < Duration::from_secs(1)
            && socket.get_mut().read(&mut [0; 4096]).is_ok_and(|count| count > 0)
        {}
        self.connections.fetch_sub(1, Ordering::SeqCst);
    }
}

struct ServedSource(Arc<Served>);

impl Source for ServedSource {
    fn endpoint(&self) -> Option<Arc<dyn Endpoint>> {
        Some(self.0.clone())
    }

    /// Every node may be a server.
    fn lease_name(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    fn start(&mut self, _: Option<&str>) -> Result<()> {
        self.0.is_stopped.store(false, Ordering::SeqCst);
        Ok(())
    }

    fn poll(&mut self, max: usize) -> Result<Vec<Incoming>> {
        Ok(self.0.handoff.take(max))
    }

    fn settle(&mut self, outcomes: &[Outcome]) -> Result<()> {
        self.0.handoff.settle(outcomes);
        Ok(())
    }

    /// It waits for its clients to get their answers.
    fn stop(&mut self) -> bool {
        self.0.is_stopped.store(true, Ordering::SeqCst);
        self.0.connections.load(Ordering::SeqCst) > 0
    }

    fn idle_time(&self) -> Duration {
        Duration::ZERO
    }

    /// There is nothing to connect to.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }
}
