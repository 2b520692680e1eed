//! Keeps a connection, and makes sure that it is open before it counts a message as delivered.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::net::sockopt::set_socket_linger;
use serde::Deserialize;

use crate::stream::framed::{Frames, Protocol, Silence};
use crate::stream::framing::Framing;
use crate::stream::is_quiet;
use crate::stream::net::{Connection, Remote};
use crate::stream::sender::{self, Reply, Target, closed};
use crate::{DestinationFactory, Options};

#[derive(Deserialize)]
struct Settings {
    connect: toml::Value,
    #[serde(default)]
    tls: bool,
    #[serde(default)]
    greeting: bool,
}

#[derive(Clone)]
struct Tcp {
    remote: Remote,
    protocol: Protocol,
    has_greeting: bool,
}

pub(super) fn open(options: &mut Options) -> Result<DestinationFactory> {
    let Settings { connect, tls, greeting } = options.read()?;
    let (host, port) = super::host_and_port("connect", &connect)?;
    sender::destination(
        Tcp {
            remote: Remote::read(options, &host, port, tls)?,
            protocol: Protocol::read(options)?,
            has_greeting: greeting,
        },
        options,
    )
}

/// Drops what has come, without waiting. Gives whether the other end has closed its side.
fn discard_input(connection: &mut Connection) -> io::Result<bool> {
    connection.socket().set_nonblocking(true)?;
    let result = io::copy(&mut connection.take(1 << 20), &mut io::sink());
    connection.socket().set_nonblocking(false)?;
    result.map(|count| count < 1 << 20).or_else(|error| if is_quiet(&error) { Ok(false) } else { Err(error) })
}

/// How many of the bytes that were written the other machine has not yet acknowledged. Only Linux tells.
#[allow(unsafe_code)]
fn unacknowledged(socket: &TcpStream) -> io::Result<libc::c_int> {
    let mut count: libc::c_int = 0;
    // SAFETY: on a socket, this request writes one integer.
    let has_failed = cfg!(target_os = "linux")
        && unsafe { libc::ioctl(std::os::fd::AsRawFd::as_raw_fd(socket), libc::TIOCOUTQ, &mut count) } < 0;
    if has_failed { Err(io::Error::last_os_error()) } else { Ok(count) }
}

impl Target for Tcp {
    type Link = (Connection, Frames);

    fn connect(&self) -> Result<Self::Link> {
        let (mut connection, started) = (self.remote.connect()?, Instant::now());
        let mut frames = self.protocol.frames(Silence::Closes(self.remote.timeout));
        while self.has_greeting && frames.read(&mut connection)?.is_none() {
            ensure!(started.elapsed() < self.remote.timeout, "no greeting came within `timeout`");
        }
        Ok((connection, frames))
    }

    fn vet(&self, payload: &[u8]) -> Result<(), String> {
        self.protocol.framing.encode(payload).map(drop)
    }

    fn awaits_replies(&self) -> bool {
        self.protocol.has_replies()
    }

    fn is_single_use(&self) -> bool {
        self.protocol.framing == Framing::Connection
    }

    fn prepare(&self, (connection, frames): &mut Self::Link) -> io::Result<()> {
        frames.decoder.end(false);
        if discard_input(connection)? { Err(closed()) } else { Ok(()) }
    }

    fn write(&self, (connection, _): &mut Self::Link, payload: &[u8]) -> io::Result<()> {
        let frame = self.protocol.framing.encode(payload).map_err(io::Error::other)?;
        if !self.is_single_use() {
            return connection.write_all(&frame).and_then(|()| connection.flush());
        }
        // Until all is written, closing resets the connection, so that the receiver does not take a part for the whole.
        set_socket_linger(connection.socket(), Some(Duration::ZERO))?;
        connection.write_all(&frame)?;
        if let Connection::Client(tls) = connection {
            tls.conn.send_close_notify();
        }
        connection.flush()?;
        set_socket_linger(connection.socket(), None)?;
        connection.socket().shutdown(Shutdown::Write)
    }

    /// A socket that the other end has closed answers bytes with a reset, and never acknowledges them.
    fn confirm(&self, (connection, _): &mut Self::Link) -> io::Result<()> {
        let started = Instant::now();
        loop {
            let is_acknowledged = unacknowledged(connection.socket())? == 0;
            // A TLS peer that has read all may close without saying so.
            discard_input(connection)
                .or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(true) } else { Err(error) })?;
            match connection.socket().take_error()? {
                Some(error) => return Err(error),
                None if is_acknowledged => return Ok(()),
                None if started.elapsed() > self.remote.timeout => return Err(io::ErrorKind::TimedOut.into()),
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    fn read_reply(&self, (connection, frames): &mut Self::Link, payload: &[u8]) -> io::Result<Option<Reply>> {
        self.protocol.read_reply(frames, connection, payload)
    }
}
