//! Framed messages over TCP.

mod destination;
mod source;

use anyhow::{Context, Result};

use crate::stream::{self, framed, framing, net, sender};
use crate::{Kind, Open, OptionInfo};

const OF_SOURCE: &[OptionInfo] = &[
    OptionInfo::required("listen", "`host:port`. A port alone is on loopback."),
    OptionInfo::optional("tls_certificate", "No TLS", "A PEM file with our certificate."),
    OptionInfo::optional("tls_key", "The certificate's file", "A PEM file with its key."),
    OptionInfo::optional(
        "client_authority",
        "Anybody may send",
        "A PEM file. A sender must show a certificate that comes from one of these.",
    ),
];

const OF_DESTINATION: &[OptionInfo] = &[
    OptionInfo::required("connect", "`host:port`."),
    OptionInfo::optional("tls", "`false`", "Whether to use TLS."),
    OptionInfo::optional("greeting", "`false`", "The receiver sends a frame first, which is awaited and dropped."),
];

pub(super) const SOURCE: Kind = Kind {
    name: "tcp",
    summary: "Listens for messages [over TCP](streams.md#tcp).",
    options: &[OF_SOURCE, framing::OPTIONS, framed::SOURCE_OPTIONS, stream::MAX_FRAME, net::LISTENER_OPTIONS],
    open: Open::Source(source::open),
};

pub(super) const DESTINATION: Kind = Kind {
    name: "tcp",
    summary: "Sends each message [over TCP](streams.md#tcp).",
    options: &[OF_DESTINATION, framing::OPTIONS, sender::OPTIONS, net::CLIENT_OPTIONS],
    open: Open::Destination { open: destination::open, batch: 64 },
};

/// A port alone is on loopback.
fn host_and_port(option: &str, value: &toml::Value) -> Result<(String, u16)> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let (host, port) = text.rsplit_once(':').unwrap_or(("", &text));
    let port = port.parse().ok().filter(|port| *port > 0 && !host.contains('/'));
    let host = if host.is_empty() { "127.0.0.1" } else { host.trim_matches(['[', ']']) };
    Ok((host.to_owned(), port.with_context(|| format!("`{option}` is not like host:2575"))?))
}
