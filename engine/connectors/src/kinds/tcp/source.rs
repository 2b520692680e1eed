//! Listens, with a thread for each connection.

use std::io::{self, ErrorKind, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use message_transform::{NewMessage, http};
use rustix::event::{PollFd, PollFlags, poll};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde::Deserialize;

use crate::stream::TICK;
use crate::stream::framed::{Protocol, Silence};
use crate::stream::net::{self, Connection};
use crate::stream::reader::{Channel, Reader, Reading, Relay};
use crate::{Options, Source};

/// For the TLS handshake, and for a sender to take an answer.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Settings {
    listen: toml::Value,
    tls_certificate: Option<PathBuf>,
    tls_key: Option<PathBuf>,
    client_authority: Option<PathBuf>,
}

#[derive(Clone)]
struct Listener {
    address: (String, u16),
    tls: Option<Arc<ServerConfig>>,
    protocol: Protocol,
    message: NewMessage,
    max_connections: usize,
    idle_timeout: Duration,
}

pub(super) fn open(options: &mut Options) -> Result<Box<dyn Source>> {
    let Settings { listen, tls_certificate, tls_key, client_authority } = options.read()?;
    let address = super::host_and_port("listen", &listen)?;
    options.exclusive = Some(format!("the port {} of {}", address.1, address.0));
    for file in [&tls_certificate, &tls_key, &client_authority].into_iter().flatten() {
        ensure!(tls_certificate.is_some(), "`tls_key` and `client_authority` need `tls_certificate`");
        options.read_file(file)?;
    }
    let [certificate, key, authority] =
        [tls_certificate, tls_key, client_authority].map(|file| file.map(|file| options.environment.folder.join(file)));
    let tls = certificate.map(|file| http::server_tls(&file, key.as_ref().unwrap_or(&file), authority.as_deref()));
    let (max_connections, idle_timeout) = net::listener_limits(options)?;
    Ok(Reader::source(Listener {
        address,
        tls: tls.transpose().map_err(Error::msg)?.map(Arc::new),
        protocol: Protocol::read_for_source(options)?,
        message: options.message.clone(),
        max_connections,
        idle_timeout,
    }))
}

impl Listener {
    fn bind(&self) -> io::Result<TcpListener> {
        TcpListener::bind((self.address.0.as_str(), self.address.1))
    }

    fn cannot_listen(&self) -> String {
        format!("cannot listen on {}:{}", self.address.0, self.address.1)
    }

    fn accept_all(&self, listener: TcpListener, relay: &Relay) -> Result<()> {
        listener.set_nonblocking(true)?;
        std::thread::scope(|scope| {
            let mut threads = Vec::<std::thread::ScopedJoinHandle<()>>::new();
            loop {
                // Those that the system has accepted for us are still served, since their senders may have written.
                let is_last = relay.is_stopping();
                for socket in listener.incoming().map_while(Result::ok).take(1000) {
                    threads.retain(|thread| !thread.is_finished());
                    let peer = socket.peer_addr().map_or_else(|_| "a sender".to_owned(), |peer| peer.to_string());
                    let refusal = format!("{peer} was turned away: there are {} connections already", threads.len());
                    let serve = move || {
                        _ = self.serve(socket, relay, &peer).inspect_err(|why| tracing::debug!("{peer}: {why}"))
                    };
                    let builder = std::thread::Builder::new().name("msgt-tcp".into());
                    match (threads.len() < self.max_connections).then(|| builder.spawn_scoped(scope, serve)) {
                        Some(Ok(thread)) => threads.push(thread),
                        _ => relay.report(refusal),
                    }
                }
                if is_last {
                    drop(listener);
                    return Ok(());
                }
                // While accepting fails for want of descriptors, the wait below ends at once.
                std::thread::sleep(Duration::from_micros(200));
                _ = poll(&mut [PollFd::new(&listener, PollFlags::IN)], Some(&TICK.try_into()?));
            }
        })
    }

    fn serve(&self, socket: TcpStream, relay: &Relay, peer: &str) -> Result<()> {
        socket.set_nonblocking(false)?;
        let message = self.message.clone().source(net::ends(socket.local_addr()?, socket.peer_addr()?));
        let connection = match self.tls.clone() {
            Some(config) => Connection::Server(StreamOwned::new(ServerConnection::new(config)?, socket).into()),
            None => Connection::Plain(socket),
        };
        let mut connection = connection.greet(TIMEOUT).inspect_err(|error| tracing::warn!("{peer}: {error}"))?;
        let silence = Silence::Closes(self.idle_timeout);
        let result =
            self.protocol.receive(&mut connection, self.protocol.frames(silence), silence, (relay, &message, peer));
        if let Connection::Server(tls) = &mut connection {
            tls.conn.send_close_notify();
            _ = tls.flush();
        }
        Ok(result?)
    }
}

impl Channel for Listener {
    /// Every node may listen.
    fn lease_name(&self) -> Option<String> {
        None
    }

    fn is_answered(&self) -> bool {
        self.protocol.has_replies()
    }

    fn open(&self) -> Result<Reading> {
        let (socket, listener) = (self.bind().with_context(|| self.cannot_listen())?, self.clone());
        Ok(Box::new(move |relay| listener.accept_all(socket, relay)))
    }

    /// A running node may have the port.
    fn check(&self) -> Result<()> {
        let error = self.bind().err().filter(|error| error.kind() != ErrorKind::AddrInUse);
        error.map_or(Ok(()), Err).with_context(|| self.cannot_listen())
    }
}
