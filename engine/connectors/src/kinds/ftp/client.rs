//! The control connection and the transfers of FTP (RFC 959), with TLS as in RFC 4217.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use message_transform::http;
use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use serde::Deserialize;

use super::listing;
use crate::Options;
use crate::files::remote::login::Login;
use crate::files::remote::session::Session;
use crate::files::remote::{self, Entry, Error, Result, Stamp, join};

const LONGEST_REPLY: u64 = 64 << 10;
const LONGEST_LISTING: u64 = 512 << 20;

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Tls {
    #[default]
    Explicit,
    Implicit,
    None,
}

#[derive(Deserialize)]
struct Settings {
    url: String,
    password: Option<String>,
    #[serde(default)]
    tls: Tls,
    authority: Option<PathBuf>,
    client_certificate: Option<PathBuf>,
    client_key: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Server {
    pub login: Login,
    tls: Tls,
    config: ClientConfig,
    timeout: Duration,
}

impl Server {
    pub fn read(options: &mut Options) -> anyhow::Result<Self> {
        let Settings { url, password, tls, authority, client_certificate, client_key } = options.read()?;
        let login =
            Login::parse(&url, "ftp", if tls == Tls::Implicit { 990 } else { 21 }, password, &mut options.secrets)?;
        [&authority, &client_certificate]
            .into_iter()
            .flatten()
            .try_for_each(|file| options.read_file(file).map(drop))?;
        let config =
            http::Options { oauth: None, authority, client_certificate, client_key }.tls(&options.environment.folder);
        Ok(Self { login, tls, config: config.map_err(anyhow::Error::msg)?, timeout: remote::timeout(options)? })
    }
}

trait Stream: Read + Write + Send {
    /// Says that nothing more will be written.
    fn finish(&mut self) -> io::Result<()>;
}

impl Stream for TcpStream {
    fn finish(&mut self) -> io::Result<()> {
        self.shutdown(std::net::Shutdown::Write)
    }
}

impl Stream for StreamOwned<ClientConnection, TcpStream> {
    fn finish(&mut self) -> io::Result<()> {
        self.conn.send_close_notify();
        self.flush().and_then(|()| self.sock.finish())
    }
}

pub struct Client {
    control: BufReader<Box<dyn Stream>>,
    /// Transfers go to this host whatever the server says, which may be its private address or another's.
    peer: SocketAddr,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    timeout: Duration,
    /// The folder in which the login starts.
    home: String,
    has_epsv: bool,
    pub has_mlst: bool,
}

fn with_timeouts(socket: TcpStream, timeout: Duration) -> io::Result<TcpStream> {
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    socket.set_nodelay(true).map(|()| socket)
}

/// `None` for a refusal, as of a command that the server lacks.
fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    if let Err(Error::Refused(_)) = result { Ok(None) } else { result.map(Some) }
}

impl Session for Client {
    type Server = Server;

    fn open(server: &mut Server) -> Result<Self> {
        Self::log_in(server).map_err(|error| if let Error::Refused(why) = error { Error::down(why) } else { error })
    }

    fn is_alive(&mut self) -> bool {
        !matches!(self.order("NOOP"), Err(Error::Down(_)))
    }
}

impl Client {
    fn log_in(Server { login, tls, config, timeout }: &Server) -> Result<Self> {
        let socket = with_timeouts(login.connect(*timeout)?, *timeout)?;
        // A server may insist that each transfer resumes the TLS session of this very connection.
        let mut config = config.clone();
        config.resumption = Resumption::default();
        let name = ServerName::try_from(login.host.clone()).map_err(Error::down)?;
        let mut client = Self {
            control: BufReader::new(Box::new(socket.try_clone()?)),
            peer: socket.peer_addr()?,
            tls: (*tls != Tls::None).then(|| (Arc::new(config), name)),
            timeout: *timeout,
            home: String::new(),
            has_epsv: true,
            has_mlst: false,
        };
        if *tls == Tls::Explicit {
            client.final_reply()?;
            client
                .order("AUTH TLS")
                .map_err(|why| Error::down(format!("the server refuses TLS, so `tls` may be wrong: {why}")))?;
        }
        client.control = BufReader::new(client.secure(socket)?);
        if *tls != Tls::Explicit {
            client.final_reply()?;
        }
        if client.order(&format!("USER {}", login.user.as_deref().unwrap_or("anonymous")))?.starts_with('3') {
            client.order(&format!("PASS {}", login.password.as_deref().unwrap_or_default()))?;
        }
        if client.tls.is_some() {
            client.order("PBSZ 0")?;
            client.order("PROT P")?;
        }
        client.order("TYPE I")?;
        let features = unless_refused(client.order("FEAT"))?.unwrap_or_default().to_ascii_uppercase();
        client.has_mlst = features.lines().any(|line| line.trim_start().starts_with("MLST"));
        unless_refused(client.order("OPTS UTF8 ON"))?;
        let home = client.order("PWD")?;
        let quoted = home.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"'));
        client.home = quoted.map_or("/", |(path, _)| path).replace("\"\"", "\"");
        Ok(client)
    }

    fn secure(&self, mut socket: TcpStream) -> Result<Box<dyn Stream>> {
        let Some((config, name)) = self.tls.clone() else { return Ok(Box::new(socket)) };
        let mut connection = ClientConnection::new(config, name).map_err(Error::down)?;
        while connection.is_handshaking() {
            connection
                .complete_io(&mut socket)
                .map_err(|why| Error::down(format!("TLS failed: {}", Error::from(why))))?;
        }
        Ok(Box::new(StreamOwned::new(connection, socket)))
    }

    /// All lines of the next reply, with its code, unless that is an error.
    fn reply(&mut self) -> Result<String> {
        let mut bytes = Vec::new();
        let mut control = (&mut self.control).take(LONGEST_REPLY);
        loop {
            let start = bytes.len();
            if control.read_until(b'\n', &mut bytes)? == 0 {
                return Err(io::Error::from(ErrorKind::UnexpectedEof).into());
            } else if bytes.len() < 4 || !bytes[..3].iter().all(u8::is_ascii_digit) {
                return Err(Error::down("the server's answer is not FTP"));
            } else if bytes[start..].starts_with(&bytes[..3]) && bytes.get(start + 3) != Some(&b'-') {
                break;
            }
        }
        let reply = String::from_utf8_lossy(&bytes).into_owned();
        let why = || format!("the server answered `{}`", crate::text::brief(&reply, 300));
        match bytes[..3] {
            [b'1'..=b'3', ..] => Ok(reply),
            // These are about the connection or the login.
            [_, b'2' | b'3', _] => Err(Error::down(why())),
            _ => Err(Error::Refused(why())),
        }
    }

    fn final_reply(&mut self) -> Result<String> {
        loop {
            let reply = self.reply()?;
            if !reply.starts_with('1') {
                return Ok(reply);
            }
        }
    }

    fn order(&mut self, command: &str) -> Result<String> {
        if command.contains(['\r', '\n', '\0']) {
            return Err(Error::Refused("FTP cannot send a name or password with a line break".to_owned()));
        }
        let control = self.control.get_mut();
        control.write_all(format!("{command}\r\n").as_bytes()).and_then(|()| control.flush())?;
        self.reply()
    }

    /// The path is made absolute, since a listing changes the working folder.
    fn on(&self, verb: &str, path: &str) -> String {
        format!("{verb} {}", if path.starts_with('/') { path.to_owned() } else { join(&self.home, path) })
    }

    pub fn order_on(&mut self, verb: &str, path: &str) -> Result<String> {
        self.order(&self.on(verb, path))
    }

    fn passive_port(&mut self) -> Result<u16> {
        let extended = if self.has_epsv { unless_refused(self.order("EPSV"))? } else { None };
        self.has_epsv = extended.is_some();
        let port = match extended {
            Some(reply) => reply.split('|').nth(3).and_then(|port| port.parse().ok()),
            None => {
                let reply = self.order("PASV")?;
                let six =
                    reply.split(|c: char| !c.is_ascii_digit() && c != ',').find(|word| word.matches(',').count() == 5);
                six.and_then(|six| {
                    six.split(',')
                        .skip(4)
                        .try_fold(0, |port, byte| Some(port << 8 | u16::from(byte.parse::<u8>().ok()?)))
                })
            }
        };
        port.ok_or_else(|| Error::down("the server names no port for passive mode"))
    }

    fn transfer<T>(&mut self, command: &str, work: impl FnOnce(&mut dyn Stream) -> io::Result<T>) -> Result<T> {
        let address = SocketAddr::new(self.peer.ip(), self.passive_port()?);
        let socket =
            TcpStream::connect_timeout(&address, self.timeout).and_then(|socket| with_timeouts(socket, self.timeout));
        let socket = socket
            .map_err(|why| Error::down(format!("cannot connect to the passive port {}: {why}", address.port())))?;
        if !self.order(command)?.starts_with('1') {
            return Err(Error::down("the server did not start the transfer"));
        }
        let result = self.secure(socket).and_then(|mut stream| Ok(work(&mut *stream)?));
        // Where a transfer broke off, the server's reason is the better one.
        self.final_reply().and(result)
    }

    /// Reads a byte more than `limit`, if there is one.
    fn download(&mut self, command: &str, limit: u64, capacity: usize) -> Result<Vec<u8>> {
        self.transfer(command, |stream| {
            let mut content = Vec::with_capacity(capacity);
            match Read::take(&mut *stream, limit + 1).read_to_end(&mut content) {
                // Many servers close without TLS's last message. Their reply tells whether all was sent.
                Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
                _ => _ = stream.finish(),
            }
            Ok(content)
        })
    }

    pub fn read(&mut self, path: &str, size: u64) -> Result<Vec<u8>> {
        Some(self.download(&self.on("RETR", path), size, size as usize + 1)?)
            .filter(|it| it.len() as u64 <= size)
            .ok_or(Error::NotFound)
    }

    /// With the folder as its argument, `LIST` would take it for a pattern, and a missing one for an empty one.
    pub fn list(&mut self, folder: &str) -> Result<String> {
        self.order_on("CWD", folder)?;
        let listing = self.download(if self.has_mlst { "MLSD" } else { "LIST" }, LONGEST_LISTING, 0)?;
        let is_whole = listing.len() as u64 <= LONGEST_LISTING;
        remote::check_count(if is_whole { listing.iter().filter(|byte| **byte == b'\n').count() } else { usize::MAX })?;
        Ok(String::from_utf8_lossy(&listing).into_owned())
    }

    pub fn store(&mut self, path: &str, content: &[u8]) -> Result<()> {
        self.transfer(&self.on("STOR", path), |stream| {
            stream.write_all(content).and_then(|()| stream.finish())?;
            // Closing with unread bytes would reset the connection, and they are the next transfer's session ticket.
            _ = io::copy(&mut Read::take(stream, LONGEST_REPLY), &mut io::sink());
            Ok(())
        })
    }

    pub fn stat(&mut self, path: &str) -> Result<Stamp> {
        let has_mlst = self.has_mlst;
        let mut ask = |verb: &str| match self.order_on(verb, path) {
            Err(Error::Refused(why)) if why.contains("`500") || why.contains("`502") => {
                Err(Error::down(format!("the server lacks the command {verb}: {why}")))
            }
            Err(Error::Refused(_)) => Err(Error::NotFound),
            other => other,
        };
        let stamp = if has_mlst {
            match listing::of_facts(ask("MLST")?.lines().nth(1).unwrap_or_default().trim_start())? {
                Some((_, Entry::File(stamp, _))) => Some(stamp),
                _ => Some(Stamp { size: 0, version: String::new() }),
            }
        } else {
            listing::stamp(&ask("SIZE")?[3..], &ask("MDTM")?[3..])
        };
        stamp.ok_or_else(|| Error::down("the server does not tell a file's size"))
    }
}
