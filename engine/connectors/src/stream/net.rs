//! TCP connections, with or without TLS, whose reads wait only for a moment.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, ensure};
use message_transform::http;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use serde::Deserialize;

use super::TICK;
use crate::{OptionInfo, Options, options, origin};

pub const CLIENT_OPTIONS: &[OptionInfo] = &[
    OptionInfo::optional("authority", "", "A PEM file of certificates to trust besides the system's."),
    OptionInfo::optional("client_certificate", "", "A PEM file with our certificate."),
    OptionInfo::optional("client_key", "The certificate's file", "A PEM file with its key."),
];

pub const LISTENER_OPTIONS: &[OptionInfo] = &[
    OptionInfo::optional("max_connections", "64", "Further ones are closed at once."),
    OptionInfo::optional("idle_timeout", "`1h`", "A sender that is silent for so long is disconnected."),
];

/// The values of [`LISTENER_OPTIONS`].
pub fn listener_limits(options: &Options) -> Result<(usize, Duration)> {
    #[derive(Deserialize)]
    struct Settings {
        max_connections: Option<NonZeroU16>,
        #[serde(default, deserialize_with = "options::some_duration")]
        idle_timeout: Option<Duration>,
    }
    let Settings { max_connections, idle_timeout } = options.read()?;
    Ok((max_connections.map_or(64, |most| most.get().into()), idle_timeout.unwrap_or(Duration::from_secs(3600))))
}

/// The source metadata of a connection.
pub fn ends(local: SocketAddr, remote: SocketAddr) -> message_transform::Source {
    origin([
        ("LocalAddress", local.ip().to_canonical().to_string()),
        ("LocalPort", local.port().to_string()),
        ("RemoteAddress", remote.ip().to_canonical().to_string()),
        ("RemotePort", remote.port().to_string()),
    ])
}

pub enum Connection {
    Plain(TcpStream),
    Client(Box<StreamOwned<ClientConnection, TcpStream>>),
    #[cfg(feature = "tcp")]
    Server(Box<StreamOwned<rustls::ServerConnection, TcpStream>>),
}

impl Connection {
    pub fn socket(&self) -> &TcpStream {
        match self {
            Self::Plain(socket) => socket,
            Self::Client(tls) => &tls.sock,
            #[cfg(feature = "tcp")]
            Self::Server(tls) => &tls.sock,
        }
    }

    fn stream(&mut self) -> &mut dyn crate::Duplex {
        match self {
            Self::Plain(socket) => socket,
            Self::Client(tls) => tls,
            #[cfg(feature = "tcp")]
            Self::Server(tls) => tls,
        }
    }

    /// Does the TLS handshake, if there is one, and sets the time-outs.
    pub fn greet(mut self, timeout: Duration) -> io::Result<Self> {
        self.socket().set_nodelay(true)?;
        self.socket().set_write_timeout(Some(timeout))?;
        self.socket().set_read_timeout(Some(TICK))?;
        let started = Instant::now();
        loop {
            let step = match &mut self {
                Self::Client(tls) if tls.conn.is_handshaking() => tls.conn.complete_io(&mut tls.sock),
                #[cfg(feature = "tcp")]
                Self::Server(tls) if tls.conn.is_handshaking() => tls.conn.complete_io(&mut tls.sock),
                _ => return Ok(self),
            };
            match step {
                Err(error) if !super::is_quiet(&error) => return Err(io::Error::other(format!("TLS failed: {error}"))),
                _ if started.elapsed() > timeout => {
                    return Err(io::Error::other("TLS failed: the other end is silent"));
                }
                _ => {}
            }
        }
    }
}

impl Read for Connection {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.stream().read(bytes)
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream().flush()
    }
}

/// A server to connect to.
#[derive(Clone)]
pub struct Remote {
    host: String,
    port: u16,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    pub timeout: Duration,
}

impl Remote {
    pub fn read(options: &mut Options, host: &str, port: u16, has_tls: bool) -> Result<Self> {
        #[derive(Deserialize)]
        struct Settings {
            #[serde(flatten)]
            tls: http::Options,
        }
        let (Settings { tls }, host) = (options.read()?, host.trim_matches(['[', ']']).to_owned());
        for file in [&tls.authority, &tls.client_certificate, &tls.client_key].into_iter().flatten() {
            ensure!(has_tls, "certificates are given, but TLS is not turned on");
            options.read_file(file)?;
        }
        let configure = || {
            let config = tls.tls(&options.environment.folder).map_err(Error::msg)?;
            anyhow::Ok((
                Arc::new(config),
                ServerName::try_from(host.clone()).context("the host's name does not suit TLS")?,
            ))
        };
        Ok(Self { tls: has_tls.then(configure).transpose()?, host, port, timeout: super::sender::timeout(options)? })
    }

    pub fn connect(&self) -> Result<Connection> {
        let attempt = || {
            let mut result = Err(io::Error::other("the name has no address"));
            for address in (self.host.as_str(), self.port).to_socket_addrs()? {
                result = result.or_else(|_| TcpStream::connect_timeout(&address, self.timeout));
            }
            let connection = match (result?, self.tls.clone()) {
                (socket, Some((config, name))) => {
                    Connection::Client(StreamOwned::new(ClientConnection::new(config, name)?, socket).into())
                }
                (socket, None) => Connection::Plain(socket),
            };
            anyhow::Ok(connection.greet(self.timeout)?)
        };
        attempt().with_context(|| format!("cannot connect to {}:{}", self.host, self.port))
    }
}
