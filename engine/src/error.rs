//! The engine's errors.

use crate::Failure;

/// What the engine's calls return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A rule failed the message, or could not run.
    #[error(transparent)]
    Transform(#[from] Box<Failure>),
    /// A submission with this sender and id was already accepted.
    #[error("duplicate: `{id}`{} was already accepted{}", from(sender), comparison(*same_payload))]
    #[non_exhaustive]
    Duplicate {
        /// Who sent it.
        sender: Option<String>,
        /// The sender's id for it.
        id: String,
        /// Whether the accepted one had the same bytes. It is unknown if a release before format 2 accepted it.
        same_payload: Option<bool>,
    },
    /// An earlier submission of the batch with this order key must be sent again first.
    #[error("refused to keep order: an earlier message with order key `{0}` has to be sent again first")]
    OutOfOrder(String),
    /// The payload is over the limit, given here in bytes.
    #[error("the payload is over the limit of {0} bytes")]
    TooLarge(usize),
    /// The message was settled or claimed again since this token was issued.
    #[error("the token for message {0} is stale: the message was settled or claimed again")]
    StaleToken(i64),
    /// Rules were refused and none was saved. Each reason comes with the rule's position in the call.
    #[error("{}", .0.iter().map(|(_, reason)| reason.as_str()).collect::<Vec<_>>().join("; "))]
    RulesRefused(Vec<(usize, String)>),
    /// A deployment was refused and nothing changed. A reason about one of its rules comes with that rule's position.
    #[error("{}", .0.iter().map(|(_, reason)| reason.as_str()).collect::<Vec<_>>().join("; "))]
    DeploymentRefused(Vec<(Option<usize>, String)>),
    /// There is no such rule, message, queue, class or type.
    #[error("{0}")]
    NotFound(String),
    /// The call makes no sense as it stands.
    #[error("{0}")]
    Invalid(String),
    /// The database is not ours, or is from a newer release. It was left untouched.
    #[error("{0}")]
    Incompatible(String),
    /// The connection to PostgreSQL broke during a commit, which may or may not have happened. A submission with a
    /// sender's id is safe to send again: if it was stored, the repeat is refused as a duplicate.
    #[error("the outcome of the commit is unknown, so send it again under the same id: {0}")]
    CommitUnknown(String),
    /// The database, the disk or a worker process failed. Nothing was half stored.
    #[error("{reason}")]
    #[non_exhaustive]
    System {
        /// What happened.
        reason: String,
        /// Whether the cause may be temporary, such as a full disk or a lock.
        retryable: bool,
    },
}

fn from(sender: &Option<String>) -> String {
    sender.as_ref().map(|name| format!(" from `{name}`")).unwrap_or_default()
}

fn comparison(same_payload: Option<bool>) -> &'static str {
    match same_payload {
        Some(true) => " with the same payload",
        Some(false) => ", and this payload differs from that one; send it under a new id",
        None => "",
    }
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_retryable(&self) -> bool {
        match self {
            Error::Transform(failure) => failure.is_retryable(),
            Error::OutOfOrder(_) | Error::CommitUnknown(_) => true,
            Error::System { retryable, .. } => *retryable,
            _ => false,
        }
    }

    pub(crate) fn no_rule(id: i64) -> Self {
        Error::NotFound(format!("there is no rule {id}"))
    }

    pub(crate) fn no_message(id: i64) -> Self {
        Error::NotFound(format!("there is no message {id}; it may have been purged"))
    }

    pub(crate) fn no_submission(id: i64) -> Self {
        Error::NotFound(format!("there is no submission {id}; it may have been purged"))
    }

    /// An error for stored data that the engine cannot have written.
    pub(crate) fn damaged(what: impl std::fmt::Display) -> Self {
        Error::System { reason: format!("the database is damaged: {what}"), retryable: false }
    }

    pub(crate) fn io(doing: impl std::fmt::Display, error: std::io::Error) -> Self {
        use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
        let retryable = !matches!(error.kind(), NotFound | NotADirectory | PermissionDenied);
        Error::System { reason: format!("cannot {doing}: {error}"), retryable }
    }
}
