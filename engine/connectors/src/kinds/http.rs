//! Sends each message as the body of a request.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context as _, Error, Result};
use message_transform::http::{self, Client, ErrorKind, HeaderMap, HeaderValue, Method, Request, Response, Uri};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Deserialize;

use crate::text::brief;
use crate::{
    Context, Destination, DestinationFactory, Kind, Open, OptionInfo, Options, Outage, Outgoing, Verdict, options,
};

pub(super) const DESTINATION: Kind = Kind {
    name: "http",
    summary: "Sends each message as the body of a request. [HTTP connections](services.md#http-connections) has more on \
        OAuth, certificates and proxies.",
    options: &[&[
        OptionInfo::required("url", "Where to send it. Redirects are not followed."),
        OptionInfo::optional("method", "`POST`", "Or `PUT` or `PATCH`.").once_literal(),
        OptionInfo::optional("headers", "", "A table of headers. They win over the usual ones."),
        OptionInfo::optional("timeout", "`30s`", "For the whole request.").once_literal(),
        OptionInfo::optional(
            "oauth",
            "",
            "A table with `token_url`, `client_id`, `client_secret` and [perhaps more](services.md#http-connections).",
        ),
        OptionInfo::optional("client_certificate", "", "A PEM file with our certificate."),
        OptionInfo::optional("client_key", "The certificate's file", "A PEM file with its key."),
        OptionInfo::optional("authority", "", "A PEM file of certificates to trust besides the system's."),
    ]],
    open: Open::Destination { open, batch: 64 },
};

/// An answer that is read to its end leaves the connection fit for the next request.
const MOST_READ: usize = 64 << 10;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b' ');

#[derive(Deserialize)]
struct Settings {
    url: String,
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default = "default_timeout", deserialize_with = "options::positive_duration")]
    timeout: Duration,
    #[serde(flatten)]
    connection: http::Options,
}

fn default_timeout() -> Duration {
    Duration::from_secs(30)
}

#[derive(Clone)]
struct Http {
    client: Client,
    method: Method,
    url: Uri,
    headers: HeaderMap,
    timeout: Duration,
}

fn open(options: &mut Options) -> Result<DestinationFactory> {
    let Settings { url, method, headers, timeout, connection } = options.read()?;
    let url = http::parse_url(&url, &mut options.secrets).map_err(Error::msg)?;
    let headers = http::parse_headers(&headers, &mut options.secrets).map_err(Error::msg)?;
    let method = method.unwrap_or_else(|| "POST".to_owned()).to_uppercase();
    let method = [Method::POST, Method::PUT, Method::PATCH].into_iter().find(|known| *known == *method);
    let method = method.context("the method must be POST, PUT or PATCH")?;
    let client = Client::new(&connection, &options.environment.folder, &options.secrets).map_err(Error::msg)?;
    let destination = Http { client, method, url, headers, timeout };
    Ok(Box::new(move || Box::new(destination.clone())))
}

impl Destination for Http {
    fn send(&mut self, context: &Context, batch: &[Outgoing]) -> Vec<Verdict> {
        context.in_turn(batch, |outgoing| match self.client.send(&self.request(outgoing)) {
            Ok(response) => self.judge(outgoing, &response),
            Err(error) => judge_error(&error),
        })
    }

    fn check(&mut self) -> Result<()> {
        Ok(self.client.connect(&self.url, self.timeout)?)
    }
}

/// The part of another `msgt serve`'s 409 that tells a true repeat.
#[derive(Deserialize)]
struct Conflict {
    code: String,
    same_payload: bool,
}

impl Http {
    fn request<'a>(&self, outgoing: &Outgoing<'a>) -> Request<'a> {
        let payload = outgoing.message.payload();
        let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(payload).is_ok();
        let own = [
            ("content-type", if is_json { "application/json" } else { "application/octet-stream" }.to_owned()),
            ("msgt-attempt", outgoing.delivery.attempt().to_string()),
        ];
        let mut headers = HeaderMap::new();
        for (name, text) in outgoing.labels().chain(own) {
            // HTTP wants the key in quotes.
            let text = if name == "idempotency-key" { format!("\"{text}\"") } else { text };
            let value = HeaderValue::try_from(utf8_percent_encode(&text, ESCAPED).to_string());
            headers.insert(name, value.expect("it is visible ASCII"));
        }
        headers.extend(self.headers.clone());
        let (method, url) = (self.method.clone(), self.url.clone());
        Request { method, url, headers, body: Some(payload), timeout: self.timeout, max_response_bytes: MOST_READ }
    }

    fn judge(&self, outgoing: &Outgoing, response: &Response) -> Verdict {
        if response.status.is_success() {
            return Verdict::Delivered;
        }
        let conflict =
            (response.status == 409).then(|| serde_json::from_slice::<Conflict>(&response.body).ok()).flatten();
        match conflict.filter(|conflict| conflict.code == "duplicate") {
            Some(Conflict { same_payload: true, .. }) => Verdict::Delivered,
            Some(_) => Verdict::differs("the receiver", outgoing),
            None => judge_status(&self.client, response),
        }
    }
}

/// For a request that got no answer.
pub(super) fn judge_error(error: &http::Error) -> Verdict {
    let reason = format!("the request failed: {error}");
    match error.kind {
        ErrorKind::NotSent => Verdict::outage(reason),
        ErrorKind::TimedOut | ErrorKind::Interrupted => Verdict::retry(reason),
        ErrorKind::Invalid => Verdict::Refused(reason),
    }
}

/// For an answer that is no success.
pub(super) fn judge_status(client: &Client, response: &Response) -> Verdict {
    let answer = brief(&client.hide(&String::from_utf8_lossy(&response.body)), 500);
    let reason = format!("HTTP {}{}{answer}", response.status, if answer.is_empty() { "" } else { ": " });
    let retry_after = response.retry_after();
    match response.status.as_u16() {
        401 | 407 | 425 | 429 => Verdict::Outage(Outage { reason, retry_after, ..Outage::default() }),
        300..400 | 502..=504 => {
            Verdict::Outage(Outage { reason, retry_after, may_be_the_message: true, ..Outage::default() })
        }
        403 | 404 => Verdict::Rejected { reason, is_final: true, retry_after },
        400..500 if response.status != 408 => Verdict::Refused(reason),
        _ => Verdict::Rejected { reason, is_final: false, retry_after },
    }
}
