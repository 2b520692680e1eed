//! Why a chain did not succeed.

use std::fmt;
use std::time::Duration;

use message_transform_api::{Status, abi};
use serde::{Deserialize, Serialize};

use crate::FilePlace;

/// An error that is not yet attributed to a rule and a message: a code of the ABI, and the reason.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub code: abi::Code,
    pub reason: String,
}

impl Fault {
    /// Trying again will not help.
    pub fn failed(reason: impl ToString) -> Self {
        Self { code: abi::FAILED, reason: reason.to_string() }
    }

    /// Trying again may help.
    pub fn retry(reason: impl ToString) -> Self {
        Self { code: abi::RETRY, reason: reason.to_string() }
    }

    /// The class misused the host.
    pub fn invalid(reason: impl ToString) -> Self {
        Self { code: abi::INVALID, reason: reason.to_string() }
    }
}

/// How a [`Failure`] is handled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FailureKind {
    /// `MessageTransformFailed` or a requested rollback: it is not retried.
    Permanent,
    /// Any other error, a panic or a requested retry.
    Retryable,
    /// The worker died, or was stopped at a limit. It is retried.
    Crashed,
    /// The class is missing, refused its Config or keeps crashing. A stored message is held.
    Unavailable,
}

/// A rule's failure on a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// How it is handled.
    pub kind: FailureKind,
    /// The rule's id.
    pub rule: i64,
    /// The rule's class.
    pub class: String,
    /// The message as people know it: the sender's id, a file name or the stored id.
    pub message: Option<String>,
    /// The line of the source that the record came from.
    pub line: Option<u64>,
    /// The cause, with the field where there is one.
    pub reason: String,
    /// The status that came with a requested retry or rollback.
    pub status: Option<Status>,
    /// The wait that a requested retry asked for.
    pub retry_after: Option<Duration>,
    /// The submission's id in the journal, if an Enqueue rule failed it for good.
    pub submission: Option<i64>,
    /// Where the classes asked for the source file of such a submission to go.
    pub source_place: FilePlace,
}

impl Failure {
    /// Whether trying again may help.
    pub fn is_retryable(&self) -> bool {
        self.kind != FailureKind::Permanent
    }

    /// Whether the class crashed, panicked or ran past a limit, rather than asked for a retry.
    #[doc(hidden)]
    pub fn is_crash(&self) -> bool {
        // The C ABI has no code for a panic. The SDK reports one with these words.
        self.kind == FailureKind::Crashed
            || self.kind == FailureKind::Retryable && self.reason.starts_with("panicked: ")
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.kind {
            FailureKind::Permanent | FailureKind::Retryable => "failed",
            FailureKind::Crashed => "crashed on",
            FailureKind::Unavailable => "cannot run on",
        };
        write!(f, "rule {} ({}) {verb} ", self.rule, self.class)?;
        match &self.message {
            Some(message) => write!(f, "message {message}")?,
            None => f.write_str("the message")?,
        }
        if self.kind == FailureKind::Permanent {
            f.write_str(" and will not retry")?;
        }
        if let Some(line) = self.line {
            write!(f, ": line {line}")?;
        }
        write!(f, ": {}", self.reason)
    }
}

impl std::error::Error for Failure {}
