//! WebSocket, as a client of somebody's server or served by ours.

mod client;
mod destination;
mod feed;
mod served;

use std::io;

use anyhow::{Result, bail};
use serde::Deserialize;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Error, Message, WebSocket};

use crate::stream::{self, is_quiet, net, sender};
use crate::{Duplex, Kind, Open, OptionInfo, Options, Source};

const HEADERS: &[OptionInfo] =
    &[OptionInfo::optional("headers", "", "A table of headers for the handshake with `url`.")];

const OF_SOURCE: &[OptionInfo] = &[
    OptionInfo::optional("url", "", "The `ws://` or `wss://` server to read from."),
    OptionInfo::optional("subscribe", "", "A text to send to `url` on connecting, or a list."),
    OptionInfo::optional(
        "timeout",
        "`30s`",
        "For connecting. A server that is silent for so long, despite a ping, has gone.",
    ),
    OptionInfo::optional("path", "", "In place of `url`, where `msgt serve` takes senders, such as `/ws/orders`."),
];

const OF_DESTINATION: &[OptionInfo] = &[
    OptionInfo::required("url", "The `ws://` or `wss://` server."),
    OptionInfo::optional("binary", "`false`", "Sends every message as binary, and not only those that are not UTF-8."),
];

pub(super) const SOURCE: Kind = Kind {
    name: "websocket",
    summary: "Takes the messages of a [WebSocket](streams.md#websocket), as a client or as a server.",
    options: &[OF_SOURCE, HEADERS, net::CLIENT_OPTIONS, stream::MAX_FRAME, net::LISTENER_OPTIONS],
    open: Open::Source(open_source),
};

pub(super) const DESTINATION: Kind = Kind {
    name: "websocket",
    summary: "Sends each message over a [WebSocket](streams.md#websocket).",
    options: &[OF_DESTINATION, HEADERS, sender::OPTIONS, net::CLIENT_OPTIONS],
    open: Open::Destination { open: destination::open, batch: 64 },
};

fn open_source(options: &mut Options) -> Result<Box<dyn Source>> {
    #[derive(Deserialize)]
    struct Settings {
        url: Option<String>,
        path: Option<String>,
    }
    let refuse_all_but = |options: &Options, own: &[&str], way| {
        let stranger = options.table.keys().find(|name| !own.contains(&name.as_str()) && *name != "max_frame");
        stranger.map_or(Ok(()), |name| bail!("`{name}` does not go with `{way}`"))
    };
    match options.read()? {
        Settings { url: Some(_), path: None } => {
            let own = ["url", "subscribe", "timeout", "headers", "authority", "client_certificate", "client_key"];
            refuse_all_but(options, &own, "url").and_then(|()| feed::open(options))
        }
        Settings { url: None, path: Some(path) } => {
            refuse_all_but(options, &["path", "max_connections", "idle_timeout"], "path")?;
            served::open(options, path)
        }
        _ => bail!("give either `url`, to connect, or `path`, to be served"),
    }
}

fn config(options: &Options) -> Result<WebSocketConfig> {
    let most = Some(stream::max_frame(options)?);
    Ok(WebSocketConfig::default().read_buffer_size(16 << 10).max_message_size(most).max_frame_size(most))
}

fn io_error(error: Error) -> io::Error {
    match error {
        Error::Io(error) => error,
        Error::ConnectionClosed | Error::AlreadyClosed => sender::closed(),
        Error::Capacity(why) => {
            io::Error::new(io::ErrorKind::InvalidData, format!("a message is over `max_frame`: {why}"))
        }
        other => io::Error::other(other),
    }
}

/// Waits a moment for a message of any kind. Pings are answered, and the end of the connection is an error.
fn read(socket: &mut WebSocket<impl Duplex>) -> io::Result<Option<Message>> {
    match socket.read().map_err(io_error) {
        Ok(Message::Close(frame)) => {
            _ = socket.flush();
            let why = frame.map(|frame| crate::text::brief(&format!("({}) {}", frame.code, frame.reason), 200));
            Err(io::Error::other(format!("{} {}", sender::closed(), why.unwrap_or_default()).trim_end()))
        }
        Err(error) if is_quiet(&error) => Ok(None),
        other => other.map(Some),
    }
}

fn payload(message: Message) -> Option<Vec<u8>> {
    (message.is_text() || message.is_binary()).then(|| message.into_data().into())
}
