//! Why a request has no response.

use std::fmt::Display;

/// A request that has no response. The reason holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Error {
    /// How far the request got.
    pub kind: ErrorKind,
    /// What happened.
    pub reason: String,
}

/// How far a failed request got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// It never reached the receiver: the name, the connection, the proxy, TLS or the token endpoint failed.
    NotSent,
    /// The time ran out after sending began. The request may have been carried out.
    TimedOut,
    /// The receiver hung up, or did not answer in HTTP. The request may have been carried out.
    Interrupted,
    /// The request cannot be written as HTTP, so trying again does not help.
    Invalid,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, reason: impl Display) -> Self {
        Self { kind, reason: reason.to_string() }
    }

    pub(super) fn not_sent(reason: impl Display) -> Self {
        Self::new(ErrorKind::NotSent, reason)
    }

    /// Wraps it so that it passes through ureq unchanged.
    pub(super) fn into_ureq(self) -> ureq::Error {
        ureq::Error::Other(Box::new(self))
    }

    /// Errors from before the request is written are already ours, so any other one came later.
    pub(super) fn from_ureq(error: ureq::Error) -> Self {
        let kind = match &error {
            ureq::Error::Other(other) if let Some(ours) = other.downcast_ref::<Self>() => return ours.clone(),
            ureq::Error::Timeout(_) => ErrorKind::TimedOut,
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => ErrorKind::Invalid,
            _ => ErrorKind::Interrupted,
        };
        Self::new(kind, describe(&error))
    }
}

pub(super) fn describe(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Timeout(_) => "timed out".to_owned(),
        // Its text may quote the URL.
        ureq::Error::BadUri(_) => "the URL is malformed".to_owned(),
        ureq::Error::Io(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            "the server closed the connection".to_owned()
        }
        ureq::Error::Io(error) => error.to_string(),
        ureq::Error::Other(error) => error.to_string(),
        other => other.to_string(),
    }
}
