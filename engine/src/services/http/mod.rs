//! An HTTP server as a service. It has no transactions: a request takes effect when it is sent.

mod template;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use message_transform_api::Json;
use template::Template;

use super::{Action, Driver, Link, MAX_RESULT_BYTES, Secrets, Spec, too_large};
use crate::failure::Fault;
use crate::http::{self, Client, HeaderMap, HeaderValue, Incomplete, Request, Response, StatusCode, header};

/// How often one call sends its request again. `Retry-After: 0` would otherwise make a busy loop.
const MAX_RESENDS: usize = 3;

pub(super) struct Http {
    client: Client,
    timeout: Duration,
    /// The URL up to its query, with no slash at the end.
    base: String,
    /// The URL's query, which goes with every request.
    query: Option<String>,
    headers: HeaderMap,
    functions: HashMap<String, Template>,
    empty_on_404: BTreeSet<String>,
}

impl Http {
    pub fn new(url: &str, spec: &Spec, secrets: &mut Secrets) -> Result<Self, String> {
        let uri = http::parse_url(url, secrets)?;
        let headers = http::parse_headers(&spec.headers, secrets)?;
        Ok(Self {
            client: Client::new(&spec.http, &spec.folder, secrets)?,
            timeout: spec.timeout,
            base: url.split('?').next().unwrap_or_default().trim_end_matches('/').to_owned(),
            query: uri.query().map(str::to_owned),
            headers,
            functions: spec.compile(Template::parse)?,
            empty_on_404: spec.empty_on_404.clone(),
        })
    }

    fn request<'a>(&self, template: &Template, parameters: &Json, body: Option<&'a str>) -> Result<Request<'a>, Fault> {
        let mut url = self.base.clone() + &template.target(parameters)?;
        if let Some(query) = &self.query {
            url.extend([if url.contains('?') { "&" } else { "?" }, query]);
        }
        let json = HeaderValue::from_static("application/json");
        let mut headers = HeaderMap::new();
        headers.extend(body.map(|_| (header::CONTENT_TYPE, json.clone())));
        headers.insert(header::ACCEPT, json);
        headers.extend(self.headers.clone());
        headers.extend(template.headers(parameters)?);
        Ok(Request {
            method: template.method.clone(),
            url: url.parse().map_err(|why| Fault::failed(format!("the parameters make no URL: {why}")))?,
            headers,
            body: body.map(str::as_bytes),
            timeout: self.timeout,
            max_response_bytes: MAX_RESULT_BYTES,
        })
    }

    /// Sends the request, and again whenever the server asks for a wait that ends within the call's time-out.
    fn send(&self, mut request: Request<'_>) -> Result<Response, http::Error> {
        let deadline = Instant::now() + self.timeout;
        let left = || deadline.saturating_duration_since(Instant::now());
        let mut response = self.client.send(&request)?;
        for _ in 0..MAX_RESENDS {
            let Some(wait) = asked_wait(&response).filter(|wait| *wait < left()) else { break };
            std::thread::sleep(wait);
            request.timeout = left();
            response = self.client.send(&request)?;
        }
        Ok(response)
    }
}

impl Driver for Http {
    fn open(self: Arc<Self>) -> Result<Box<dyn Link>, Fault> {
        Ok(Box::new(self))
    }
}

impl Link for Arc<Http> {
    fn control(&mut self, _: Action) -> Result<(), Fault> {
        Ok(())
    }

    fn call(&mut self, function: &str, parameters: &Json) -> Result<String, Fault> {
        let template = &self.functions[function];
        let body = template.body(parameters)?;
        let response = self.send(self.request(template, parameters, body.as_deref())?).map_err(fault)?;
        match response.status {
            status if status.is_success() => match response.incomplete {
                None => rows(&response.headers, &response.body),
                Some(Incomplete::TooLarge) => Err(too_large()),
                Some(Incomplete::Broken(error)) => Err(fault(error)),
            },
            StatusCode::NOT_FOUND if self.empty_on_404.contains(function) => Ok("[]".to_owned()),
            status => {
                let wait = asked_wait(&response).map(|wait| format!(" (retry after {} s)", wait.as_secs()));
                let body = self.client.hide(String::from_utf8_lossy(&response.body).trim());
                let reason = format!("HTTP {status}{}: {body}", wait.unwrap_or_default());
                // Our credentials or our pace are at fault in these, and not the message.
                let may_pass = matches!(status.as_u16(), 401 | 407 | 408 | 425 | 429) || !status.is_client_error();
                let reason = reason.trim_end_matches([':', ' ']);
                Err(if may_pass { Fault::retry(reason) } else { Fault::failed(reason) })
            }
        }
    }
}

/// Only these two statuses say that the request was not carried out, so that sending it again doubles nothing.
fn asked_wait(response: &Response) -> Option<Duration> {
    let is_busy = matches!(response.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
    response.retry_after().filter(|_| is_busy)
}

fn fault(error: http::Error) -> Fault {
    if error.kind == http::ErrorKind::Invalid { Fault::failed(error) } else { Fault::retry(error) }
}

fn rows(headers: &HeaderMap, body: &[u8]) -> Result<String, Fault> {
    let text = str::from_utf8(body).map_err(|_| Fault::failed("the response is not UTF-8"))?;
    let text = text.trim_start_matches('\u{feff}');
    let claims_json =
        headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).is_some_and(|kind| kind.contains("json"));
    let rows = match text.parse() {
        _ if text.trim().is_empty() => Vec::new(),
        Ok(Json::Null) => Vec::new(),
        Ok(Json::Array(rows)) => rows,
        Ok(row @ Json::Object(_)) => vec![row],
        Ok(value) => vec![Json::Object(vec![("body".to_owned(), value)])],
        Err(why) if claims_json => return Err(Fault::retry(format!("the response is {why}"))),
        Err(_) => vec![Json::Object(vec![("body".to_owned(), text.into())])],
    };
    Ok(Json::Array(rows).to_string())
}
