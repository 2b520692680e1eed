//! Decides who is calling: a token's holder, or anyone on this machine while there are no tokens.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use base64::Engine as _;
use message_transform::{AccessToken, Engine, Role};
use parking_lot::Mutex;

use super::problem::{Problem, Result};

/// How long an admission is taken on trust, and so how long a new or revoked token may go unnoticed.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

/// Who may call a route.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Anyone, and it is answered on the spot, even under load. Its handler must not block.
    Instant,
    /// Anyone.
    Public,
    /// Any token.
    Token,
    /// A token with this role, or an admin's.
    Role(Role),
}

impl Access {
    pub fn allows(self, held: Role) -> bool {
        !matches!(self, Access::Role(needed) if held != needed && held != Role::Admin)
    }
}

/// The token, or none where the server has none.
pub type Admission = Option<Arc<AccessToken>>;

pub struct Guard {
    /// Whether the server listens on loopback only.
    pub is_local: bool,
    /// By secret. Refusals are not kept, so strangers cannot fill it.
    admitted: Mutex<HashMap<Option<String>, (Instant, Admission)>>,
}

impl Guard {
    pub fn new(is_local: bool) -> Self {
        Self { is_local, admitted: Mutex::default() }
    }

    pub fn recall(&self, secret: &Option<String>) -> Option<Admission> {
        self.admitted.lock().get(secret).filter(|(at, _)| at.elapsed() < TRUSTED_FOR).map(|(_, token)| token.clone())
    }

    /// May ask the store, and so block.
    pub fn admit(&self, engine: &Engine, secret: Option<String>) -> Result<Admission> {
        if let Some(admission) = self.recall(&secret) {
            return Ok(admission);
        }
        let (asked, refuse) = (Instant::now(), |why| Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", why));
        let token = match &secret {
            Some(secret) => {
                Some(engine.authenticate(secret)?.ok_or_else(|| refuse("the token is unknown or revoked"))?)
            }
            None if self.is_local && engine.access_tokens()?.is_empty() => None,
            None => return Err(refuse("send a token: `Authorization: Bearer TOKEN`")),
        };
        let (token, mut admitted) = (token.map(Arc::new), self.admitted.lock());
        admitted.retain(|_, (at, _)| at.elapsed() < TRUSTED_FOR);
        admitted.insert(secret, (asked, token.clone()));
        Ok(token)
    }
}

/// A bearer token, or the password of a client that knows only Basic authentication.
pub fn secret(headers: &HeaderMap) -> Option<String> {
    let credentials = String::from_utf8_lossy(headers.get(header::AUTHORIZATION)?.as_bytes());
    let password = |encoded| {
        let pair = String::from_utf8(base64::prelude::BASE64_STANDARD.decode(encoded).ok()?).ok()?;
        Some(pair.split_once(':')?.1.to_owned())
    };
    let secret = credentials.split_once(' ').and_then(|(scheme, rest)| match scheme.to_lowercase().as_str() {
        "bearer" => Some(rest.trim().to_owned()),
        "basic" => password(rest.trim()),
        _ => None,
    });
    Some(secret.unwrap_or_default())
}

/// The headers of a 401. Some clients send a password only once they are asked for it, but on the routes that the
/// console calls, that would open the browser's own dialog.
pub fn challenges(access: Access) -> HeaderMap {
    let basic = matches!(access, Access::Role(Role::Produce | Role::Consume)).then_some(r#"Basic realm="msgt""#);
    let challenges = basic.into_iter().chain([r#"Bearer realm="msgt""#]);
    challenges.map(|challenge| (header::WWW_AUTHENTICATE, HeaderValue::from_static(challenge))).collect()
}

/// Refuses what a page of another site has a browser send.
pub fn check_site(headers: &HeaderMap) -> Result<()> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    // Browsers send the first only to secure origins. It holds even where a proxy has rewritten the host.
    let is_ours = match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, host)| Some(host) == text("host")),
        (None, None) => true,
    };
    is_ours.then_some(()).ok_or_else(|| Problem::forbidden("requests from other sites are refused"))
}

/// Refuses a name that anyone could point at this machine, to make their page's origin ours.
pub fn check_host(headers: &HeaderMap) -> Result<()> {
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let refusal = || Problem::forbidden("without access tokens the server answers only to localhost and its addresses");
    host.filter(|host| is_loopback(host.host())).map(drop).ok_or_else(refusal)
}

/// Whether a URL's host can only be this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    address.map_or_else(|_| host.eq_ignore_ascii_case("localhost"), |address| address.is_loopback())
}
