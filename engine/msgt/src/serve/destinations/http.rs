//! Sends each message as the body of a request.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use message_transform::{Delivery, OutputMessage, Verdict};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Deserialize;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::Destination;
use super::secrets::Secrets;
use crate::print::output::brief;
use crate::serve::Node;
use crate::serve::http::{is_loopback, tls};
use crate::settings;

/// A server may not put a message off for longer than this at one go.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
/// An answer that is read to its end leaves the connection fit for the next request.
const MOST_READ: u64 = 64 << 10;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b' ');

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    url: String,
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default = "default_timeout", deserialize_with = "settings::positive_duration")]
    timeout: Duration,
}

fn default_timeout() -> Duration {
    Duration::from_secs(30)
}

struct Http {
    agent: ureq::Agent,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    secrets: Secrets,
}

pub(super) fn open(options: toml::Table, _: &Path) -> Result<Box<dyn Destination>> {
    let (options, mut secrets): (Options, _) = (settings::options(options)?, Secrets::default());
    // All that follows a `#` would be dropped without a word.
    let uri =
        Some(secrets.expand(&options.url)?).filter(|url| !url.contains('#')).and_then(|url| url.parse::<Uri>().ok());
    let uri = uri.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    let uri = uri.context("the URL is not like https://host/path")?;
    let method = options.method.unwrap_or_else(|| "POST".to_owned()).to_uppercase();
    let method = [Method::POST, Method::PUT, Method::PATCH].into_iter().find(|known| *known == *method);
    let method = method.context("the method must be POST, PUT or PATCH")?;
    let mut headers = HeaderMap::new();
    for (name, value) in &options.headers {
        let value = secrets.expand(value)?;
        if name.eq_ignore_ascii_case("authorization") {
            value.split_whitespace().last().into_iter().for_each(|credential| secrets.add(credential));
        }
        let header = name.parse::<HeaderName>().ok().zip(value.trim().parse().ok());
        headers.extend([header.with_context(|| format!("header `{name}` has a character that HTTP forbids"))?]);
    }
    let agent = agent(&uri, options.timeout);
    Ok(Box::new(Http { agent, method, uri, headers, secrets }))
}

fn agent(uri: &Uri, timeout: Duration) -> ureq::Agent {
    let mut trust = TlsConfig::builder().unversioned_rustls_crypto_provider(tls::provider());
    if uri.scheme_str() == Some("https") {
        let roots = rustls_native_certs::load_native_certs().certs;
        trust = trust.root_certs(RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned())));
    }
    let config = ureq::Agent::config_builder().tls_config(trust.build()).timeout_global(Some(timeout));
    // A redirect could carry the message and the credentials to a host that the operator never named.
    let config =
        config.max_redirects(0).http_status_as_error(false).user_agent(concat!("msgt/", env!("CARGO_PKG_VERSION")));
    if uri.host().is_some_and(is_loopback) { config.proxy(None) } else { config }.build().new_agent()
}

impl Http {
    fn request<'a>(&self, delivery: &Delivery, message: &'a OutputMessage) -> Request<&'a [u8]> {
        let (mut request, envelope) = (Request::new(message.payload()), &message.envelope);
        (*request.method_mut(), *request.uri_mut()) = (self.method.clone(), self.uri.clone());
        let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(message.payload()).is_ok();
        let described = [
            ("content-type", Some(if is_json { "application/json" } else { "application/octet-stream" }.to_owned())),
            ("idempotency-key", Some(format!("\"{}\"", delivery.idempotency_key(message)))),
            ("msgt-message-id", Some(message.id.clone())),
            ("msgt-attempt", Some(delivery.attempt().to_string())),
            ("msgt-sender", envelope.sender.clone()),
            ("msgt-sender-id", envelope.id.clone()),
            ("msgt-type-name", envelope.type_name.clone()),
            ("msgt-file-name", envelope.file_name.clone()),
        ];
        for (name, text) in described.into_iter().filter_map(|(name, text)| Some((name, text?))) {
            let value = HeaderValue::try_from(utf8_percent_encode(&text, ESCAPED).to_string());
            request.headers_mut().insert(name, value.expect("it is visible ASCII"));
        }
        request.headers_mut().extend(self.headers.clone());
        request
    }

    fn judge(&self, response: Response<ureq::Body>, backoff: Duration) -> Verdict {
        let ((head, body), mut answer) = (response.into_parts(), Vec::new());
        _ = body.into_reader().take(MOST_READ).read_to_end(&mut answer);
        if head.status.is_success() {
            return Verdict::Ack;
        }
        let answer = brief(&self.secrets.hide(&String::from_utf8_lossy(&answer)), 500);
        let why = format!("HTTP {}{}{answer}", head.status, if answer.is_empty() { "" } else { ": " });
        let wait = head
            .headers
            .get(header::RETRY_AFTER)
            .and_then(|value| retry_after(value.to_str().ok()?, SystemTime::now()));
        match (head.status.as_u16(), wait) {
            (400..500, _) if !matches!(head.status.as_u16(), 408 | 429) => Verdict::Fail(why),
            // A shorter wait than the queue's own would spend every attempt in a brief outage.
            (_, Some(wait)) if wait > backoff => Verdict::RetryAfter(wait, why),
            _ => Verdict::Retry(why),
        }
    }
}

fn retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    let wait = if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        text.parse().map_or(LONGEST_WAIT, Duration::from_secs)
    } else {
        httpdate::parse_http_date(text).ok()?.duration_since(now).ok()?
    };
    Some(wait.min(LONGEST_WAIT))
}

impl Destination for Http {
    fn send(&self, _: &Node, delivery: &Delivery, message: &OutputMessage) -> Verdict {
        match self.agent.run(self.request(delivery, message)) {
            Ok(response) => self.judge(response, delivery.backoff()),
            Err(error) => Verdict::Retry(self.secrets.hide(&format!("the request failed: {error}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let now = humantime::parse_rfc3339("2030-01-01T00:00:00Z").unwrap();
        let wait = |text| retry_after(text, now).map(|wait| wait.as_secs());
        assert_eq!([wait("120"), wait("Tue, 01 Jan 2030 00:01:30 GMT")], [Some(120), Some(90)]);
        assert_eq!([wait("Tuesday, 01-Jan-30 00:01:30 GMT"), wait("Tue Jan  1 00:01:30 2030")], [Some(90); 2]);
        assert_eq!([wait("99999999999"), wait("999999999999999999999999")], [Some(24 * 3600); 2]);
        assert_eq!([wait(""), wait("soon"), wait("Mon, 31 Dec 2029 00:00:00 GMT")], [None; 3]);
    }
}
