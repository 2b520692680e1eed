//! Sends one request by the right route, and replaces an idle connection that turns out to be dead.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ureq::{Agent, AsSendBody, Proxy};

use super::proxy::Proxies;
use super::settings::{authorization, host_and_port};
use super::transport::{Connect, Probed, Resolve, Stale, is_forwarded};
use super::{Error, ErrorKind, HeaderMap, Method, Request, Response, StatusCode, Uri, header};

/// Enough for every worker of a busy destination to keep its connection.
const MAX_IDLE_CONNECTIONS: usize = 64;
/// No server accepts more, and the request line and each header must fit in ureq's buffer of twice this size.
const MAX_HEAD_BYTES: usize = 64 << 10;

pub(super) struct Sender {
    agent: Agent,
    tls: Arc<rustls::ClientConfig>,
    proxies: Proxies,
}

impl Sender {
    pub fn new(tls: rustls::ClientConfig, proxies: Proxies) -> Self {
        let tls = Arc::new(tls);
        Self { agent: agent(Connect { tls: tls.clone(), is_probe: false }), tls, proxies }
    }

    pub fn send(&self, request: &Request<'_>, deadline: Instant) -> Result<Response, Error> {
        let proxy = self.proxies.for_url(&request.url)?;
        let forwarder = proxy.as_ref().filter(|proxy| is_forwarded(&request.url, proxy));
        let head = head(request, forwarder)?;
        let attempt = |may_reuse| match request.body {
            Some(body) => run(&self.agent, head.clone().map(|()| body), proxy.clone(), may_reuse, deadline),
            None => run(&self.agent, head.clone(), proxy.clone(), may_reuse, deadline),
        };
        let may_repeat = request.method.is_idempotent() || request.headers.contains_key("idempotency-key");
        let response = attempt(true).or_else(|error| match Stale::of(&error) {
            Some(Stale::Unwritten) => attempt(false),
            // The first copy may have arrived, so the request no longer counts as not sent.
            Some(Stale::Unanswered) if may_repeat => attempt(false).map_err(|again| {
                let again = Error::from_ureq(again);
                let kind = if again.kind == ErrorKind::NotSent { ErrorKind::Interrupted } else { again.kind };
                Error::new(kind, again.reason).into_ureq()
            }),
            _ => Err(error),
        });
        let response = Response::read(response.map_err(Error::from_ureq)?, request.max_response_bytes);
        if forwarder.is_some() && response.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            return Err(Error::not_sent(format!("the proxy answered HTTP {}", response.status)));
        }
        Ok(response)
    }

    /// Connects, and hangs up before the request is written.
    pub fn probe(&self, url: &Uri, deadline: Instant) -> Result<(), Error> {
        let agent = agent(Connect { tls: self.tls.clone(), is_probe: true });
        let mut request = ureq::http::Request::new(());
        *request.uri_mut() = without_login(url)?;
        match run(&agent, request, self.proxies.for_url(url)?, false, deadline) {
            Err(ureq::Error::Other(end)) if end.is::<Probed>() => Ok(()),
            other => other.map(drop).map_err(Error::from_ureq),
        }
    }
}

fn agent(connect: Connect) -> Agent {
    let config = Agent::config_builder()
        .http_status_as_error(false)
        // A redirect could carry the headers and the message to a host that the operator never named.
        .max_redirects(0)
        .max_idle_connections(MAX_IDLE_CONNECTIONS)
        .max_idle_connections_per_host(MAX_IDLE_CONNECTIONS)
        .output_buffer_size(2 * MAX_HEAD_BYTES)
        .user_agent(concat!("message-transform/", env!("CARGO_PKG_VERSION")));
    Agent::with_parts(config.build(), connect, Resolve)
}

/// The request without its body, and with the logins of the URL and of a forwarding proxy as headers.
fn head(request: &Request<'_>, forwarder: Option<&Proxy>) -> Result<ureq::http::Request<()>, Error> {
    check(request).map_err(|why| Error::new(ErrorKind::Invalid, why))?;
    let mut headers = HeaderMap::new();
    headers.extend(authorization(&request.url).map(|login| (header::AUTHORIZATION, login)));
    let proxy_login = forwarder.and_then(|proxy| authorization(proxy.uri()));
    headers.extend(proxy_login.map(|login| (header::PROXY_AUTHORIZATION, login)));
    headers.extend(request.headers.clone());
    // The transport takes a write that follows a read for a new request, which `100 Continue` would upset.
    headers.remove(header::EXPECT);
    let mut head = ureq::http::Request::new(());
    *head.method_mut() = request.method.clone();
    *head.uri_mut() = without_login(&request.url)?;
    *head.headers_mut() = headers;
    Ok(head)
}

/// Finds what ureq would refuse only after it has connected, where it would look like a broken connection.
fn check(request: &Request<'_>) -> Result<(), String> {
    let header_bytes: usize = request.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    if header_bytes + request.url.path_and_query().map_or(0, |target| target.as_str().len()) > MAX_HEAD_BYTES {
        return Err(format!("the URL and the headers are over the limit of {MAX_HEAD_BYTES} bytes"));
    }
    if request.body.is_some() && ![Method::POST, Method::PUT, Method::PATCH].contains(&request.method) {
        return Err(format!("{} takes no body", request.method));
    }
    Ok(())
}

fn without_login(url: &Uri) -> Result<Uri, Error> {
    let mut parts = url.clone().into_parts();
    parts.authority = host_and_port(url).parse().ok();
    Uri::from_parts(parts).map_err(|_| Error::new(ErrorKind::Invalid, "the URL is malformed"))
}

fn run(
    agent: &Agent,
    request: ureq::http::Request<impl AsSendBody>,
    proxy: Option<Proxy>,
    may_reuse: bool,
    deadline: Instant,
) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
    let left = deadline.checked_duration_since(Instant::now());
    let left = left.ok_or_else(|| Error::not_sent("timed out before the request was sent").into_ureq())?;
    let config = agent.configure_request(request).proxy(proxy).timeout_global(Some(left));
    agent.run(if may_reuse { config } else { config.max_idle_age(Duration::ZERO) }.build())
}
