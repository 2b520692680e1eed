//! What the stores share that are reached over HTTP.

use std::time::{Duration, Instant};

use message_transform::http::{Client, HeaderMap, HeaderValue, Incomplete, Method, Request, Response, header};

use super::{Error, Result};
use crate::Outage;
use crate::text::encode;

/// Files travel in parts of this size, so that `timeout` holds for any size. Microsoft wants a multiple of 320 KiB.
pub const PART_BYTES: usize = 10 << 20;
/// A page of a listing, or a part.
const MOST_READ: usize = 2 * PART_BYTES;
/// A server that asks for no more than this is waited for on the spot, so that a long listing gets to its end.
const SHORT_WAIT: Duration = Duration::from_secs(10);
const MOST_WAITS: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

pub fn encode_path(path: &str) -> String {
    encode(path.trim_start_matches('/')).replace("%2F", "/")
}

#[derive(Clone)]
pub struct Web {
    client: Client,
    timeout: Duration,
    /// Until when the server has asked to be left alone.
    throttled_until: Option<Instant>,
}

impl Web {
    pub fn new(client: Client, timeout: Duration) -> Self {
        Self { client, timeout, throttled_until: None }
    }

    /// Gives a whole response of any status.
    pub fn send(
        &mut self,
        method: Method,
        url: &str,
        headers: &[(&str, String)],
        body: Option<&[u8]>,
    ) -> Result<Response> {
        if self.throttled_until.is_some_and(|until| until > Instant::now()) {
            return Err(Error::down("the server has asked for a pause"));
        }
        let url = url.parse().map_err(|_| Error::Refused("the path does not fit in a URL".to_owned()))?;
        let header = |(name, value): &(&str, String)| Some((name.parse().ok()?, HeaderValue::try_from(value).ok()?));
        let headers: Option<HeaderMap> = headers.iter().map(header).collect();
        let headers = headers.ok_or_else(|| Error::down("a key or a tag has a character that HTTP forbids"))?;
        let request = Request { method, url, headers, body, timeout: self.timeout, max_response_bytes: MOST_READ };
        let mut waits = 0;
        loop {
            let response = self.client.send(&request).map_err(Error::down)?;
            let wait = response.retry_after().unwrap_or(Duration::from_millis(250 << waits));
            match (response.status.as_u16(), &response.incomplete) {
                (429 | 503, _) if wait <= SHORT_WAIT && waits < MOST_WAITS => std::thread::sleep(wait),
                (429 | 503, _) => {
                    self.throttled_until = response.retry_after().map(|wait| Instant::now() + wait.min(LONGEST_WAIT));
                    return Ok(response);
                }
                (_, Some(Incomplete::Broken(error))) => return Err(Error::down(error)),
                (_, Some(Incomplete::TooLarge)) => return Err(Error::Refused("the answer is too long".to_owned())),
                (_, None) => return Ok(response),
            }
            waits += 1;
        }
    }

    /// What a status that is no success means. `detail` is the server's own explanation.
    pub fn failure(&self, response: &Response, detail: &str) -> Error {
        let reason = format!("HTTP {} {}", response.status, crate::text::brief(&self.client.hide(detail), 300));
        match response.status.as_u16() {
            404 => Error::NotFound,
            300..=399 | 401 | 407 | 408 | 429 | 500.. => {
                Error::Down(Outage { reason, retry_after: response.retry_after(), ..Outage::default() })
            }
            _ => Error::Refused(reason),
        }
    }
}

/// Reads `size` bytes in parts. `get` takes the value of a `Range` header.
pub fn read_in_parts(size: u64, mut get: impl FnMut(String) -> Result<Response>) -> Result<Vec<u8>> {
    let mut content = Vec::with_capacity(size as usize);
    while (content.len() as u64) < size {
        let start = content.len() as u64;
        let response = get(format!("bytes={start}-{}", size.min(start + PART_BYTES as u64) - 1))?;
        let range = response.headers.get(header::CONTENT_RANGE).and_then(|range| range.to_str().ok());
        let is_as_asked = range.map_or(start == 0, |range| {
            range.starts_with(&format!("bytes {start}-")) && range.ends_with(&format!("/{size}"))
        });
        if !is_as_asked || response.body.is_empty() {
            break;
        }
        content.extend(response.body);
    }
    Ok(content)
}
