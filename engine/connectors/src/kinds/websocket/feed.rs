//! Reads what a server sends.

use std::time::Instant;

use anyhow::{Result, ensure};
use message_transform::NewMessage;
use serde::Deserialize;
use tungstenite::{Message, WebSocket};

use super::client::Client;
use crate::stream::net::{self, Connection};
use crate::stream::reader::{Channel, Reader, Reading, Relay};
use crate::{Options, Records, Source, options};

#[derive(Deserialize)]
struct Settings {
    #[serde(default, deserialize_with = "options::one_or_many")]
    subscribe: Vec<String>,
}

#[derive(Clone)]
struct Feed {
    client: Client,
    subscribe: Vec<String>,
    message: NewMessage,
    identity: String,
}

pub(super) fn open(options: &mut Options) -> Result<Box<dyn Source>> {
    let (Settings { subscribe }, client) = (options.read()?, Client::read(options)?);
    // The query may hold a token, which changes.
    let place = (client.url.authority().map(|it| it.as_str()), client.url.path());
    let identity = Records::key(&format!("{:?}", (&options.queue, place, options.twins)));
    Ok(Reader::source(Feed { client, subscribe, message: options.message.clone(), identity }))
}

impl Feed {
    fn read_all(&self, mut socket: WebSocket<Connection>, relay: &Relay) -> Result<()> {
        let (local, remote) = (socket.get_ref().socket().local_addr()?, socket.get_ref().socket().peer_addr()?);
        let (message, timeout) = (self.message.clone().source(net::ends(local, remote)), self.client.remote.timeout);
        let (mut quiet_since, mut has_pinged) = (None, false);
        while relay.may_read(quiet_since.is_some()) {
            let report = |error: &std::io::Error| {
                if error.kind() == std::io::ErrorKind::InvalidData {
                    relay.report(format!("something from {remote} is not queued: {error}"));
                }
            };
            if let Some(read) = super::read(&mut socket).inspect_err(report)? {
                (quiet_since, has_pinged) = (None, false);
                super::payload(read)
                    .into_iter()
                    .for_each(|payload| relay.push(format!("a message from {remote}"), &message, payload));
                continue;
            }
            let silence = quiet_since.get_or_insert_with(Instant::now).elapsed();
            ensure!(silence < timeout, "the server has not answered a ping");
            if silence > timeout / 2 && !std::mem::replace(&mut has_pinged, true) {
                socket.send(Message::Ping(Default::default()))?;
            }
        }
        _ = socket.close(None);
        Ok(())
    }
}

impl Channel for Feed {
    /// Each node that connected would get every message.
    fn lease_name(&self) -> Option<String> {
        Some(format!("websocket {}", self.identity))
    }

    fn is_answered(&self) -> bool {
        false
    }

    fn open(&self) -> Result<Reading> {
        let (mut socket, feed) = (self.client.connect()?, self.clone());
        self.subscribe.iter().try_for_each(|text| socket.send(Message::text(text)).map_err(super::io_error))?;
        Ok(Box::new(move |relay| feed.read_all(socket, relay)))
    }

    fn check(&self) -> Result<()> {
        _ = self.client.connect()?.close(None);
        Ok(())
    }
}
