//! How a class says that it failed, and whether to try again.

use std::fmt;
use std::time::Duration;

use crate::{Status, abi};

/// What hooks and accessors return.
pub type TransformResult<T = ()> = Result<T, TransformError>;

/// Fails a message for good: it is bad, and trying again will not help.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct MessageTransformFailed {
    reason: String,
}

impl MessageTransformFailed {
    /// `reason` should name the field or line. The engine adds the rule, class and message.
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into() }
    }
}

/// Why a hook failed.
///
/// `?` converts any error, with its causes. [`MessageTransformFailed`] fails for good; every other is retried.
#[derive(Debug)]
pub struct TransformError(pub(crate) Box<Details>);

#[derive(Debug)]
pub(crate) struct Details {
    pub code: abi::Code,
    pub reason: String,
    pub status: Option<Status>,
    pub delay: Option<Duration>,
}

impl TransformError {
    pub(crate) fn new(code: abi::Code, reason: impl Into<String>) -> Self {
        Self(Box::new(Details { code, reason: reason.into(), status: None, delay: None }))
    }

    fn requested(code: abi::Code, status: Status, delay: Option<Duration>) -> Self {
        Self(Box::new(Details { code, reason: status.to_string(), status: Some(status), delay }))
    }

    /// Short for a [`MessageTransformFailed`].
    pub fn failed(reason: impl Into<String>) -> Self {
        Self::new(abi::FAILED, reason)
    }

    /// An error that is retried after the queue's backoff.
    pub fn retryable(reason: impl Into<String>) -> Self {
        Self::new(abi::RETRY, reason)
    }

    /// Asks for the stream to be tried again in 60 seconds.
    pub fn retry(status: Status) -> Self {
        Self::retry_after(status, Duration::from_secs(60))
    }

    /// Asks for the stream to be tried again after `delay`.
    pub fn retry_after(status: Status, delay: Duration) -> Self {
        Self::requested(abi::RETRY, status, Some(delay))
    }

    /// Rolls the whole stream back and fails it for good, even where the rule binds the `error` port.
    pub fn rollback(status: Status) -> Self {
        Self::requested(abi::ROLLBACK, status, None)
    }

    /// Whether the engine would try again.
    pub fn is_retryable(&self) -> bool {
        !matches!(self.0.code, abi::FAILED | abi::ROLLBACK)
    }

    /// Puts `place`, such as a line number, before the reason.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.reason = format!("{place}: {}", self.0.reason);
        self
    }
}

impl fmt::Display for TransformError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.reason)
    }
}

impl<E: std::error::Error + 'static> From<E> for TransformError {
    fn from(error: E) -> Self {
        let causes = || std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let for_good = causes().any(|cause| cause.is::<MessageTransformFailed>());
        // Only text crosses the ABI. Causes are appended, except those that the error's own text already includes.
        let join = |all: String, cause: String| if all.contains(&cause) { all } else { format!("{all}: {cause}") };
        let reason = causes().map(|cause| cause.to_string()).reduce(join).unwrap_or_default();
        Self::new(if for_good { abi::FAILED } else { abi::RETRY }, reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, thiserror::Error)]
    enum Rates {
        #[error("cannot load the rates")]
        Load(#[source] std::io::Error),
        #[error("bad rate: {0}")]
        Bad(#[source] MessageTransformFailed),
    }

    #[test]
    fn each_cause_is_in_the_reason_once() {
        let seen = |error: Rates| {
            let error = TransformError::from(error);
            (error.to_string(), error.is_retryable())
        };
        assert_eq!(
            seen(Rates::Load(std::io::Error::other("no disk"))),
            ("cannot load the rates: no disk".into(), true)
        );
        assert_eq!(seen(Rates::Bad(MessageTransformFailed::new("negative"))), ("bad rate: negative".into(), false));
    }
}
