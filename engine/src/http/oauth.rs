//! Gets and keeps a token by the OAuth 2 client credentials grant (RFC 6749, section 4.4).

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::settings::{basic, hide_credential};
use super::{Client, ClientAuth, Error, HeaderMap, HeaderValue, Method, OAuth, Request, Response, Uri};
use super::{Incomplete, header, parse_url};
use crate::variables::Secrets;

const IN_FORM: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// A token is renewed this long before it expires, or halfway through a short life.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);
/// An answer to a slow request may repeat a token that has been replaced since.
const TOKENS_HIDDEN: usize = 8;
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub(super) struct Tokens {
    url: Uri,
    /// The form's fields, but for the id and the secret.
    form: String,
    /// The id and the secret as a header, and as fields.
    login_header: HeaderValue,
    login_fields: String,
    /// Locked during a fetch, so that many callers cause one.
    state: Mutex<State>,
    recent: Mutex<VecDeque<HeaderValue>>,
}

struct State {
    token: Option<Token>,
    /// What was configured, or what has worked.
    client_auth: Option<ClientAuth>,
}

struct Token {
    header: HeaderValue,
    asked_at: Instant,
    lifetime: Duration,
}

impl Tokens {
    pub fn new(oauth: &OAuth, secrets: &mut Secrets) -> Result<Self, String> {
        let encode = |text| utf8_percent_encode(text, IN_FORM).to_string();
        let (id, secret) = (encode(&oauth.client_id), encode(&oauth.client_secret));
        let login_header = basic(format!("{id}:{secret}").as_bytes());
        secrets.add(&oauth.client_secret);
        secrets.add(&secret);
        hide_credential(&login_header, secrets);
        let mut fields = oauth.parameters.clone();
        fields.entry("grant_type".to_owned()).or_insert_with(|| "client_credentials".to_owned());
        fields.extend(oauth.scope.clone().map(|scope| ("scope".to_owned(), scope)));
        let fields = fields.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value)));
        Ok(Self {
            url: parse_url(&oauth.token_url, secrets).map_err(|why| format!("oauth.token_url: {why}"))?,
            form: fields.collect::<Vec<_>>().join("&"),
            login_header,
            login_fields: format!("client_id={id}&client_secret={secret}"),
            state: Mutex::new(State { token: None, client_auth: oauth.client_auth }),
            recent: Mutex::default(),
        })
    }

    /// The `Authorization` value to send.
    pub fn get(&self, client: &Client, deadline: Instant) -> Result<HeaderValue, Error> {
        let mut state = self.lock(deadline)?;
        let valid = |state: &State, margin: Duration| {
            let token = state.token.as_ref()?;
            let usable_for = token.lifetime - margin.min(token.lifetime / 2);
            (token.asked_at.elapsed() < usable_for).then(|| token.header.clone())
        };
        if let Some(header) = valid(&state, RENEWAL_MARGIN) {
            return Ok(header);
        }
        // The old token outlasts a short outage of the token endpoint.
        self.fetch(&mut state, client, deadline).or_else(|error| valid(&state, Duration::ZERO).ok_or(error))
    }

    /// Fetches a new token, unless another caller has already replaced the `refused` one.
    pub fn replace(
        &self,
        refused: Option<&HeaderValue>,
        client: &Client,
        deadline: Instant,
    ) -> Result<HeaderValue, Error> {
        let mut state = self.lock(deadline)?;
        if let Some(refused) = refused {
            state.token.take_if(|token| token.header == refused);
            if let Some(token) = &state.token {
                return Ok(token.header.clone());
            }
        }
        self.fetch(&mut state, client, deadline)
    }

    /// The recent tokens.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        self.recent.lock().iter().for_each(|header| hide_credential(header, &mut secrets));
        secrets
    }

    fn lock(&self, deadline: Instant) -> Result<MutexGuard<'_, State>, Error> {
        self.state.try_lock_until(deadline).ok_or_else(|| no_token("timed out"))
    }

    fn fetch(&self, state: &mut State, client: &Client, deadline: Instant) -> Result<HeaderValue, Error> {
        let asked_at = Instant::now();
        let mut client_auth = state.client_auth.unwrap_or(ClientAuth::Basic);
        let mut response = self.ask(client_auth, client, deadline)?;
        // The standard makes every server accept the header, but many read only the body.
        if state.client_auth.is_none() && matches!(response.status.as_u16(), 400 | 401 | 403) {
            let second = self.ask(ClientAuth::Body, client, deadline)?;
            if second.status.is_success() {
                (client_auth, response) = (ClientAuth::Body, second);
            }
        }
        if !response.status.is_success() {
            // Secrets are hidden first, since cutting the text could leave half of one.
            let answer = client.hide(String::from_utf8_lossy(&response.body).trim());
            return Err(no_token(format!("HTTP {}: {answer:.500}", response.status).trim_end_matches([':', ' '])));
        }
        let token = read_token(&response, asked_at)?;
        let header = token.header.clone();
        *state = State { token: Some(token), client_auth: Some(client_auth) };
        let mut recent = self.recent.lock();
        recent.push_front(header.clone());
        recent.truncate(TOKENS_HIDDEN);
        Ok(header)
    }

    fn ask(&self, client_auth: ClientAuth, client: &Client, deadline: Instant) -> Result<Response, Error> {
        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        // Token requests are rare, so an idle connection would only go stale.
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        let mut form = self.form.clone();
        match client_auth {
            ClientAuth::Basic => drop(headers.insert(header::AUTHORIZATION, self.login_header.clone())),
            ClientAuth::Body => form.extend(["&", &self.login_fields]),
        }
        let request = Request {
            method: Method::POST,
            url: self.url.clone(),
            headers,
            body: Some(form.as_bytes()),
            timeout: deadline.saturating_duration_since(Instant::now()),
            max_response_bytes: MAX_ANSWER_BYTES,
        };
        client.0.sender.send(&request, deadline).map_err(|error| no_token(&error.reason))
    }
}

/// The errors do not quote the answer, which may hold a token.
fn read_token(response: &Response, asked_at: Instant) -> Result<Token, Error> {
    if let Some(Incomplete::Broken(error)) = &response.incomplete {
        return Err(no_token(&error.reason));
    }
    let text = String::from_utf8_lossy(&response.body);
    let answer: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    let token = answer["access_token"].as_str().filter(|token| !token.is_empty());
    let token = token.ok_or_else(|| no_token("the answer is not JSON with an `access_token`"))?;
    let header = HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| token.is_ascii());
    let mut header = header.ok_or_else(|| no_token("the token has a character that HTTP forbids"))?;
    header.set_sensitive(true);
    // Some servers give the number as a string. With none, the token is used until it is refused.
    let expires_in = &answer["expires_in"];
    let seconds = expires_in.as_f64().or_else(|| expires_in.as_str()?.parse().ok());
    let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(Duration::MAX);
    Ok(Token { header, asked_at, lifetime })
}

fn no_token(why: &str) -> Error {
    Error::not_sent(format!("cannot get an OAuth token: {why}"))
}
