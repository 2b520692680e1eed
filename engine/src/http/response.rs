//! A server's answer.

use std::io::Read;
use std::time::{Duration, SystemTime};

use super::{Error, HeaderMap, StatusCode, header};

/// A server's answer, with as much of the body as could be read.
pub struct Response {
    /// The status.
    pub status: StatusCode,
    /// The headers.
    pub headers: HeaderMap,
    /// The body, or its start.
    pub body: Vec<u8>,
    /// Why the body is only the start. The status stands all the same.
    pub incomplete: Option<Incomplete>,
}

/// Why a body was not read to its end.
#[derive(Clone, Debug)]
pub enum Incomplete {
    /// It is longer than the request allowed.
    TooLarge,
    /// The connection broke or timed out.
    Broken(Error),
}

impl Response {
    pub(super) fn read(response: ureq::http::Response<ureq::Body>, limit: usize) -> Self {
        let (head, reader) = response.into_parts();
        let mut body = Vec::new();
        let incomplete = match reader.into_reader().take((limit as u64).saturating_add(1)).read_to_end(&mut body) {
            Ok(length) => (length > limit).then_some(Incomplete::TooLarge),
            Err(error) => Some(Incomplete::Broken(Error::from_ureq(error.into()))),
        };
        body.truncate(limit);
        Self { status: head.status, headers: head.headers, body, incomplete }
    }

    /// How long `Retry-After` asks us to wait. It has no upper bound, and a date in the past gives zero.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = |name| Some(self.headers.get(name)?.to_str().ok()?.trim());
        let date = |text| httpdate::parse_http_date(text).ok();
        let asked = text(header::RETRY_AFTER)?;
        if !asked.is_empty() && asked.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(Duration::from_secs(asked.parse().unwrap_or(u64::MAX)));
        }
        // By the server's own clock where it shows it, as ours may differ.
        let now = text(header::DATE).and_then(date).unwrap_or_else(SystemTime::now);
        Some(date(asked)?.duration_since(now).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let wait = |text: &str| {
            let headers = [(header::DATE, "Tue, 01 Jan 2030 00:00:00 GMT"), (header::RETRY_AFTER, text)];
            let headers = headers.into_iter().map(|(name, value)| (name, value.parse().unwrap())).collect();
            let response = Response { status: StatusCode::OK, headers, body: Vec::new(), incomplete: None };
            response.retry_after().map(|wait| wait.as_secs())
        };
        assert_eq!([wait("120"), wait("Tue, 01 Jan 2030 00:01:30 GMT")], [Some(120), Some(90)]);
        assert_eq!([wait("Tuesday, 01-Jan-30 00:01:30 GMT"), wait("Tue Jan  1 00:01:30 2030")], [Some(90); 2]);
        assert_eq!(
            [wait("999999999999999999999999"), wait("Mon, 31 Dec 2029 00:00:00 GMT")],
            [Some(u64::MAX), Some(0)]
        );
        assert_eq!([wait(""), wait("soon"), wait("-1")], [None; 3]);
    }
}
