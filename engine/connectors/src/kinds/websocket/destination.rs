//! Sends to a server. Without replies, the answer to a ping shows that it has read all before.

use std::io;
use std::time::Instant;

use anyhow::Result;
use serde::Deserialize;
use tungstenite::{Message, WebSocket};

use super::client::Client;
use super::{io_error, payload, read};
use crate::stream::net::Connection;
use crate::stream::sender::{self, Replies, Reply, Target};
use crate::{DestinationFactory, Options};

#[derive(Deserialize)]
struct Settings {
    #[serde(default)]
    binary: bool,
}

#[derive(Clone)]
struct Server {
    client: Client,
    replies: Replies,
    is_binary: bool,
}

pub(super) fn open(options: &mut Options) -> Result<DestinationFactory> {
    let Settings { binary } = options.read()?;
    sender::destination(
        Server { client: Client::read(options)?, replies: Replies::read(options)?, is_binary: binary },
        options,
    )
}

impl Target for Server {
    type Link = WebSocket<Connection>;

    /// A greeting comes before the answer to the first ping, and so is not taken for a reply.
    fn connect(&self) -> Result<Self::Link> {
        let mut socket = self.client.connect()?;
        self.confirm(&mut socket)?;
        Ok(socket)
    }

    fn vet(&self, _: &[u8]) -> Result<(), String> {
        Ok(())
    }

    fn awaits_replies(&self) -> bool {
        self.replies.reply.is_some()
    }

    fn prepare(&self, socket: &mut Self::Link) -> io::Result<()> {
        socket.get_ref().socket().set_nonblocking(true)?;
        let started = Instant::now();
        while read(socket)?.is_some() && started.elapsed() < self.client.remote.timeout {}
        socket.get_ref().socket().set_nonblocking(false)
    }

    fn write(&self, socket: &mut Self::Link, payload: &[u8]) -> io::Result<()> {
        let text = str::from_utf8(payload).ok().filter(|_| !self.is_binary);
        socket.send(text.map_or_else(|| Message::binary(payload.to_vec()), Message::text)).map_err(io_error)
    }

    fn confirm(&self, socket: &mut Self::Link) -> io::Result<()> {
        let (mark, started) = (fastrand::u64(..).to_be_bytes().to_vec(), Instant::now());
        socket.send(Message::Ping(mark.clone().into())).map_err(io_error)?;
        while started.elapsed() < self.client.remote.timeout {
            if matches!(read(socket)?, Some(Message::Pong(echo)) if echo == mark) {
                return Ok(());
            }
        }
        Err(io::Error::other("the server has not answered a ping within `timeout`"))
    }

    fn read_reply(&self, socket: &mut Self::Link, _: &[u8]) -> io::Result<Option<Reply>> {
        Ok(read(socket)?.and_then(payload).map(|answer| self.replies.judge(&answer)))
    }
}
