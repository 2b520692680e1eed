//! Opens connections for ureq, and marks its errors with how far the request had got.

use std::sync::Arc;
use std::time::Duration;

use ureq::config::Config;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::time::Instant;
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, NextTimeout, SocksConnector, TcpConnector, Transport,
};
use ureq::{Proxy, ProxyProtocol};

use super::error::describe;
use super::settings::host_and_port;
use super::tls_transport::{TlsTransport, is_alert};
use super::{Error, Uri};

/// In TLS 1.3 a server refuses a client's certificate after the handshake. A probe waits this long for that.
const PROBE_WAIT: Duration = Duration::from_millis(500);

/// A reused connection ended before any byte of the response.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the server closed the connection")]
pub(super) enum Stale {
    /// The request was not written whole, so it was not carried out.
    Unwritten,
    Unanswered,
}

impl Stale {
    pub fn of(error: &ureq::Error) -> Option<Self> {
        if let ureq::Error::Other(error) = error { error.downcast_ref().copied() } else { None }
    }
}

/// Ends a probe that has connected.
#[derive(Debug, thiserror::Error)]
#[error("connected")]
pub(super) struct Probed;

#[derive(Debug)]
pub(super) struct Resolve;

impl Resolver for Resolve {
    fn resolve(&self, url: &Uri, config: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        DefaultResolver::default().resolve(url, config, timeout).map_err(|error| {
            Error::not_sent(format!("cannot find {}: {}", url.host().unwrap_or_default(), describe(&error))).into_ureq()
        })
    }
}

/// Whether the proxy is given the request itself. Many proxies open a tunnel only to the port of HTTPS.
pub(super) fn is_forwarded(url: &Uri, proxy: &Proxy) -> bool {
    url.scheme_str() == Some("http") && speaks_http(proxy)
}

fn speaks_http(proxy: &Proxy) -> bool {
    matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https)
}

#[derive(Clone, Debug)]
pub(super) struct Connect {
    pub tls: Arc<rustls::ClientConfig>,
    pub is_probe: bool,
}

impl Connector for Connect {
    type Out = Connection;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Connection>, ureq::Error> {
        let (place, proxy) = (host_and_port(details.uri), details.config.proxy());
        let not_sent = |error| {
            let route = proxy.map(|proxy| format!(" through the proxy {}:{}", proxy.host(), proxy.port()));
            Error::not_sent(format!("cannot connect to {place}{}: {}", route.unwrap_or_default(), describe(&error)))
        };
        let mut inner = self.open(details).map_err(|error| not_sent(error).into_ureq())?;
        if self.is_probe {
            let wait = NextTimeout { after: PROBE_WAIT.into(), ..details.timeout };
            return Err(match inner.is_tls().then(|| inner.await_input(wait)) {
                Some(Err(error)) if is_alert(&error) => not_sent(error).into_ureq(),
                _ => ureq::Error::Other(Box::new(Probed)),
            });
        }
        let origin = proxy.filter(|proxy| is_forwarded(details.uri, proxy)).map(|_| format!("http://{place}"));
        Ok(Some(Connection { inner, origin, requests: 0, is_answered: false }))
    }
}

impl Connect {
    fn open(&self, details: &ConnectionDetails) -> Result<Box<dyn Transport>, ureq::Error> {
        let transport = match details.config.proxy() {
            None => return self.open_directly(details),
            Some(proxy) if is_forwarded(details.uri, proxy) => {
                let addrs = details.resolver.resolve(proxy.uri(), details.config, details.timeout)?;
                return self.open_directly(&ConnectionDetails { uri: proxy.uri(), addrs, ..self.nested(details) });
            }
            Some(proxy) if speaks_http(proxy) => open_with(ConnectProxyConnector::default(), &self.nested(details))?,
            Some(_) => open_with(SocksConnector::default(), details)?,
        };
        self.secure(transport, details)
    }

    fn open_directly(&self, details: &ConnectionDetails) -> Result<Box<dyn Transport>, ureq::Error> {
        self.secure(open_with(TcpConnector::default(), details)?, details)
    }

    fn secure(
        &self,
        plain: Box<dyn Transport>,
        details: &ConnectionDetails,
    ) -> Result<Box<dyn Transport>, ureq::Error> {
        Ok(if details.needs_tls() {
            Box::new(TlsTransport::new(plain, self.tls.clone(), details, time_left(details)?)?)
        } else {
            plain
        })
    }

    /// A copy of `details` for the connection to a proxy, which is neither probed nor watched.
    fn nested<'a>(&self, details: &ConnectionDetails<'a>) -> ConnectionDetails<'a> {
        let this = self.clone();
        ConnectionDetails {
            addrs: details.addrs.clone(),
            current_time: details.current_time.clone(),
            run_connector: Arc::new(move |details| this.open_directly(details)),
            register_shutdown: details.register_shutdown.clone(),
            ..*details
        }
    }
}

/// What the earlier steps of connecting have left of the time-out.
fn time_left(details: &ConnectionDetails) -> Result<NextTimeout, ureq::Error> {
    let Instant::Exact(start) = details.now else { return Ok(details.timeout) };
    let left =
        details.timeout.after.checked_sub(start.elapsed()).ok_or(ureq::Error::Timeout(details.timeout.reason))?;
    Ok(NextTimeout { after: left.into(), ..details.timeout })
}

fn open_with(connector: impl Connector, details: &ConnectionDetails) -> Result<Box<dyn Transport>, ureq::Error> {
    Ok(Box::new(connector.connect(details, None)?.ok_or(ureq::Error::ConnectionFailed)?))
}

/// Follows the requests and responses on one connection.
#[derive(Debug)]
pub(super) struct Connection {
    inner: Box<dyn Transport>,
    /// What a forwarding proxy needs before the path of each request.
    origin: Option<String>,
    /// How many have been begun.
    requests: u64,
    /// Whether any byte of a response to the last one has come.
    is_answered: bool,
}

impl Connection {
    fn mark(&self, error: ureq::Error, stale: Stale) -> ureq::Error {
        match error {
            _ if self.is_answered => error,
            ureq::Error::Io(_) if self.requests > 1 => ureq::Error::Other(Box::new(stale)),
            _ if is_alert(&error) => {
                Error::not_sent(format!("the server refused the TLS connection: {}", describe(&error))).into_ureq()
            }
            _ => error,
        }
    }

    /// Writes the start of a request with `origin` before its path, which ureq cannot do.
    fn transmit_absolute(&mut self, origin: &str, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        let mut head = self.inner.buffers().output()[..amount].to_vec();
        let path = head.iter().position(|byte| *byte == b' ').map_or(0, |space| space + 1);
        head.splice(path..path, origin.bytes());
        head.chunks(self.inner.buffers().output().len()).try_for_each(|chunk| {
            self.inner.buffers().output()[..chunk.len()].copy_from_slice(chunk);
            self.inner.transmit_output(chunk.len(), timeout)
        })
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        let begins = std::mem::take(&mut self.is_answered) || self.requests == 0;
        self.requests += u64::from(begins);
        let written = match self.origin.as_ref().filter(|_| begins).cloned() {
            Some(origin) => self.transmit_absolute(&origin, amount, timeout),
            None => self.inner.transmit_output(amount, timeout),
        };
        written.map_err(|error| self.mark(error, Stale::Unwritten))
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        let read = match self.inner.await_input(timeout) {
            Ok(false) if !self.is_answered => Err(ureq::Error::Io(std::io::ErrorKind::UnexpectedEof.into())),
            read => read,
        };
        self.is_answered |= read.is_ok();
        read.map_err(|error| self.mark(error, Stale::Unanswered))
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}
