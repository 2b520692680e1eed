//! Errors as `application/problem+json` (RFC 9457), each saying whether to try again.

use std::fmt::Display;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use message_transform::Error;
use serde_json::{Value, json};

use crate::json::merged;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Problem {
    status: StatusCode,
    /// A word for programs to act on.
    code: &'static str,
    detail: String,
    /// In seconds. Present if trying again may help.
    retry_after: Option<u64>,
    members: Value,
}

impl Problem {
    const COMPRESSED: &str = "compressed";

    pub fn new(status: StatusCode, code: &'static str, detail: impl Display) -> Self {
        Self { status, code, detail: detail.to_string(), retry_after: None, members: Value::Null }
    }

    pub fn invalid(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid", detail)
    }

    pub fn forbidden(detail: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", detail)
    }

    pub fn not_found(detail: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", detail)
    }

    pub fn too_large(detail: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
    }

    pub fn compressed(status: StatusCode) -> Self {
        Self::new(status, Self::COMPRESSED, "the server does not decompress bodies: send it as it is")
    }

    pub fn busy(detail: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "busy", detail).retry_after(1)
    }

    pub fn rules_refused(detail: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "rules_refused", detail)
    }

    /// The cause goes to the log alone, since it may name the operator's files and hosts.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!("{cause}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", "the server failed; its log has the cause")
    }

    pub fn retry_after(self, seconds: u64) -> Self {
        Self { retry_after: Some(seconds), ..self }
    }

    /// Adds the members of an object.
    pub fn with(self, members: Value) -> Self {
        Self { members: merged(members, &self.members), ..self }
    }

    /// Says which part of the request it is about.
    pub fn within(self, part: impl Display) -> Self {
        Self { detail: format!("{part}: {}", self.detail), ..self }
    }

    pub fn form(&self) -> Value {
        let own = json!({
            "title": self.status.canonical_reason(),
            "status": self.status.as_u16(),
            "code": self.code,
            "detail": self.detail,
            "retryable": self.retry_after.is_some(),
        });
        merged(own, &self.members)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let unavailable = |code, detail: &dyn Display| Self::new(StatusCode::SERVICE_UNAVAILABLE, code, detail);
        match &error {
            Error::Transform(failure) => {
                let seconds = failure.retry_after.map_or(5, |wait| wait.as_secs_f64().ceil() as u64);
                let problem = match failure.is_retryable() {
                    true => unavailable("transform_retry", &error).retry_after(seconds),
                    false => Self::new(StatusCode::UNPROCESSABLE_ENTITY, "transform_failed", &error),
                };
                let (rule, class, submission) = (failure.rule, &failure.class, failure.submission);
                problem.with(json!({"rule": rule, "class": class, "line": failure.line, "submission": submission}))
            }
            Error::Duplicate { same_payload, .. } => {
                Self::new(StatusCode::CONFLICT, "duplicate", &error).with(json!({"same_payload": same_payload}))
            }
            Error::StaleToken(_) => Self::new(StatusCode::CONFLICT, "stale_token", error),
            Error::OutOfOrder(_) => unavailable("out_of_order", &error).retry_after(5),
            Error::TooLarge(_) => Self::too_large(error),
            Error::RulesRefused(_) => Self::rules_refused(error),
            Error::NotFound(_) => Self::not_found(error),
            Error::Invalid(_) => Self::invalid(error),
            _ if error.is_retryable() => {
                tracing::error!("{error}");
                unavailable("unavailable", &"the store cannot be used just now; the server's log has the cause")
                    .retry_after(5)
            }
            _ => Self::internal(error),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let media_type = [(header::CONTENT_TYPE, "application/problem+json")];
        let mut response = (self.status, media_type, self.form().to_string()).into_response();
        let headers = response.headers_mut();
        headers.extend(self.retry_after.map(|seconds| (header::RETRY_AFTER, HeaderValue::from(seconds))));
        if self.code == Self::COMPRESSED {
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        response
    }
}
