//! The random number that is stored inside each envelope, and goes into its messages' idempotency keys.
//!
//! After a restore or a failover, ids are drawn again that other messages have had. The salt keeps the keys apart.
//! Envelopes of format 1 have none, so their messages keep the keys that they had.

use serde::{Deserialize, Serialize};

use super::Store;
use super::selection::{MESSAGE_ENVELOPE, MESSAGES};
use super::sql::values;
use crate::{Envelope, Error, Result};

#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct Salt {
    /// Zero if the envelope has none.
    #[serde(default)]
    salt: i64,
}

impl Salt {
    /// For the envelopes of one transaction, whose messages differ by their ids.
    pub(super) fn draw() -> Result<Self> {
        let refuse = |error| Error::System { reason: format!("cannot draw a random number: {error}"), retryable: true };
        Ok(Self { salt: getrandom::u64().map_err(refuse)?.cast_signed() })
    }

    /// An envelope as it is stored.
    pub(super) fn stored_text(self, envelope: &Envelope) -> String {
        #[derive(Serialize)]
        struct Stored<'a> {
            #[serde(flatten)]
            envelope: &'a Envelope,
            salt: i64,
        }
        serde_json::to_string(&Stored { envelope, salt: self.salt }).expect("an envelope holds only what JSON can")
    }

    /// The salt of a stored message's keys, given that of the database.
    pub fn combined_with(self, database: i64) -> i64 {
        database ^ self.salt
    }
}

impl Store {
    pub fn salt_of(&self, message: i64) -> Result<Salt> {
        let select = format!("SELECT {MESSAGE_ENVELOPE} FROM {MESSAGES} WHERE m.id = ?1");
        Ok(self.quick_read(|tx| tx.row(&select, &values![message], |row| row.take_json()))?.unwrap_or_default())
    }
}
