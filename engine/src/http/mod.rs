//! The HTTP client that services and connectors share.

mod error;
mod oauth;
mod proxy;
mod response;
mod sender;
mod settings;
mod tls_transport;
mod transport;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use error::{Error, ErrorKind};
use oauth::Tokens;
use proxy::Proxies;
pub use response::{Incomplete, Response};
use sender::Sender;
pub use settings::{ClientAuth, OAuth, Options, parse_headers, parse_url};
pub use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};

pub use crate::tls::server_config as server_tls;
use crate::variables::Secrets;

/// A longer time-out is cut to this, so that adding it to the clock cannot overflow.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// What to send.
#[derive(Clone)]
pub struct Request<'a> {
    /// The method.
    pub method: Method,
    /// A user and password in it are sent as basic authentication, unless there is an `Authorization` header.
    pub url: Uri,
    /// With OAuth, the token replaces any `Authorization` here.
    pub headers: HeaderMap,
    /// The body, for a method that takes one.
    pub body: Option<&'a [u8]>,
    /// For the whole call, including the fetching of a token.
    pub timeout: Duration,
    /// How much of the response's body is read.
    pub max_response_bytes: usize,
}

/// Its clones share idle connections and the OAuth token.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    sender: Sender,
    tokens: Option<Tokens>,
    secrets: Secrets,
}

impl Client {
    /// Reads the files that `options` name, relative to `folder`, and the proxy variables. It does not connect, and
    /// it expands no variables. Errors hide `secrets` as well as the client's own.
    pub fn new(options: &Options, folder: &Path, secrets: &Secrets) -> Result<Self, String> {
        let mut secrets = secrets.clone();
        let proxies = Proxies::new(|name| std::env::var(name).ok(), &mut secrets);
        let tokens = options.oauth.as_ref().map(|oauth| Tokens::new(oauth, &mut secrets)).transpose()?;
        let tls = options.tls(folder).map_err(|why| secrets.hide(&why))?;
        Ok(Self(Arc::new(Shared { sender: Sender::new(tls, proxies), tokens, secrets })))
    }

    /// Gives the response, whatever its status. With OAuth, a 401 is tried once more with a new token.
    pub fn send(&self, request: &Request<'_>) -> Result<Response, Error> {
        self.send_authorized(request, deadline(request.timeout)).map_err(|error| self.hide_in(error))
    }

    fn send_authorized(&self, request: &Request<'_>, deadline: Instant) -> Result<Response, Error> {
        let sender = &self.0.sender;
        let Some(tokens) = &self.0.tokens else { return sender.send(request, deadline) };
        let send_with = |token: &HeaderValue| {
            let mut request = request.clone();
            request.headers.insert(header::AUTHORIZATION, token.clone());
            sender.send(&request, deadline)
        };
        let token = tokens.get(self, deadline)?;
        let response = send_with(&token)?;
        if response.status != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        send_with(&tokens.replace(Some(&token), self, deadline)?)
    }

    /// Fetches a new token, connects to `url` and hangs up. It sends no request there.
    pub fn connect(&self, url: &Uri, timeout: Duration) -> Result<(), Error> {
        let deadline = deadline(timeout);
        let token = self.0.tokens.as_ref().map(|tokens| tokens.replace(None, self, deadline)).transpose();
        token.and_then(|_| self.0.sender.probe(url, deadline)).map_err(|error| self.hide_in(error))
    }

    /// Gives `text` with `***` for every secret that the client knows, including its recent tokens.
    pub fn hide(&self, text: &str) -> String {
        let mut secrets = self.0.tokens.as_ref().map(Tokens::secrets).unwrap_or_default();
        secrets.merge(&self.0.secrets);
        secrets.hide(text)
    }

    fn hide_in(&self, error: Error) -> Error {
        Error::new(error.kind, self.hide(&error.reason))
    }
}

fn deadline(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(MAX_TIMEOUT)
}
