//! Lease tokens.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// The token that settles or extends a lease. It is valid until the message is settled or claimed again.
///
/// It converts to text and back, and any engine on the same database accepts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LeaseToken {
    pub(crate) message: i64,
    pub(crate) nonce: i64,
    /// The chain that ran, for the audit trail. Carrying it here saves a write before the hand-over.
    pub(crate) chain: Option<i64>,
}

impl LeaseToken {
    /// The stored message that is leased.
    pub fn message(&self) -> i64 {
        self.message
    }
}

impl fmt::Display for LeaseToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:x}-{:x}", self.message, self.nonce, self.chain.unwrap_or(0))
    }
}

impl FromStr for LeaseToken {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let hex = |part| u64::from_str_radix(part, 16).ok().map(u64::cast_signed);
        let read = || {
            let (message, (nonce, chain)) =
                text.split_once('-').and_then(|(id, rest)| Some((id, rest.split_once('-')?)))?;
            Some(Self {
                message: message.parse().ok()?,
                nonce: hex(nonce)?,
                chain: Some(hex(chain)?).filter(|id| *id != 0),
            })
        };
        read().ok_or_else(|| Error::Invalid(format!("`{text:.60}` is no lease token")))
    }
}
