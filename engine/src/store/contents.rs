//! Reads messages' envelopes and payloads, each from its body where rules changed it, or else from its submission.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;

use super::compression::{decompress, needs_original};
use super::salt::Salt;
use super::sql::Row;
use super::tx::Tx;
use crate::{Envelope, Error, Result};

/// The envelope of a message `m`, without a join.
pub(super) const ENVELOPE_OF_MESSAGE: &str = "coalesce((SELECT envelope FROM body WHERE message_id = m.id), (SELECT envelope FROM submission WHERE id = m.submission_id))";

/// The rows that hold a message's content.
#[derive(Clone, Copy)]
pub(super) struct ContentRows {
    pub submission: i64,
    pub body: Option<i64>,
}

pub(crate) struct Content {
    pub envelope: Arc<Envelope>,
    pub salt: Salt,
    pub payload: Bytes,
}

type SaltedEnvelope = (Arc<Envelope>, Salt);

fn parse(text: &str) -> serde_json::Result<SaltedEnvelope> {
    Ok((serde_json::from_str(text)?, serde_json::from_str(text)?))
}

#[derive(Clone)]
enum Payload {
    Whole(Result<Bytes>),
    /// Its stored form, which can be read only with its submission's payload.
    AgainstOriginal(Vec<u8>),
}

fn whole(stored: &[u8], original: Option<&[u8]>) -> Result<Bytes> {
    decompress(stored, original).map(Cow::into_owned).map(Bytes::from)
}

#[derive(Clone, Default)]
struct Parts {
    envelope: Option<Result<SaltedEnvelope>>,
    payload: Option<Payload>,
}

/// Rows of `submission` or `body`, by id.
#[derive(Default)]
pub(super) struct Rows {
    parts: HashMap<i64, Parts>,
    /// Neighbours often have one envelope, which is then parsed once.
    last: Option<(String, Result<SaltedEnvelope>)>,
}

impl Rows {
    /// Takes an envelope and a payload from `row`.
    pub fn add(&mut self, id: i64, row: &mut Row) -> Result<()> {
        let envelope = row.take::<Option<&str>>()?.map(|text| {
            self.last.take_if(|(known, _)| known != text);
            let parsed = || (text.to_owned(), parse(text).map_err(Error::damaged));
            self.last.get_or_insert_with(parsed).1.clone()
        });
        let payload = row.take::<Option<&[u8]>>()?.map(|stored| match needs_original(stored) {
            true => Payload::AgainstOriginal(stored.to_vec()),
            false => Payload::Whole(whole(stored, None)),
        });
        self.parts.insert(id, Parts { envelope, payload });
        Ok(())
    }

    fn fetch(&mut self, tx: &mut Tx, select: &str, mut ids: Vec<i64>) -> Result<()> {
        ids.dedup();
        self.parts.reserve(ids.len());
        tx.rows_for(select, &ids, &[], |row| self.add(row.take()?, row)).map(drop)
    }

    /// The content of a message that has no body.
    pub fn unchanged(&self, submission: i64) -> Result<Content> {
        self.complete(submission, Parts::default())
    }

    fn complete(&self, submission: i64, own: Parts) -> Result<Content> {
        let missing = || Error::damaged("its submission is missing");
        let original = self.parts.get(&submission);
        let original_payload = || match original.and_then(|parts| parts.payload.as_ref()) {
            Some(Payload::Whole(payload)) => payload.as_ref().map_err(Clone::clone),
            _ => Err(missing()),
        };
        let (envelope, salt) = own.envelope.or_else(|| original?.envelope.clone()).ok_or_else(missing)??;
        let payload = match own.payload {
            Some(Payload::Whole(payload)) => payload?,
            Some(Payload::AgainstOriginal(stored)) => whole(&stored, Some(original_payload()?))?,
            None => original_payload()?.clone(),
        };
        Ok(Content { envelope, salt, payload })
    }
}

impl Parts {
    fn has_whole_payload(&self) -> bool {
        matches!(self.payload, Some(Payload::Whole(_)))
    }
}

/// In the order of `places`. A damaged row is an error for its own messages alone.
pub(super) fn read(tx: &mut Tx, places: &[ContentRows]) -> Result<Vec<Result<Content>>> {
    let (mut bodies, mut originals) = (Rows::default(), Rows::default());
    let ids = places.iter().filter_map(|place| place.body).collect();
    bodies.fetch(tx, "SELECT message_id, envelope, stored_payload FROM body WHERE message_id IN ?1", ids)?;
    // A body may be deleted once its lease is over. The original must never be delivered in its place.
    let missing = || Parts {
        envelope: Some(Err(Error::damaged("its body is missing"))),
        payload: Some(Payload::Whole(Ok(Bytes::new()))),
    };
    let mut own_parts = |id| bodies.parts.remove(&id).unwrap_or_else(missing);
    let own: Vec<Parts> = places.iter().map(|place| place.body.map(&mut own_parts).unwrap_or_default()).collect();

    let lacking = |lacks: fn(&Parts) -> bool| {
        places.iter().zip(&own).filter(|(_, own)| lacks(own)).map(|(place, _)| place.submission).collect()
    };
    // The payload of a submission that was split may be huge, so it is read only where it is needed.
    let only_envelopes = lacking(|own| own.envelope.is_none() && own.has_whole_payload());
    originals.fetch(tx, "SELECT id, envelope, NULL FROM submission WHERE id IN ?1", only_envelopes)?;
    let whole = lacking(|own| !own.has_whole_payload());
    originals.fetch(tx, "SELECT id, envelope, stored_payload FROM submission WHERE id IN ?1", whole)?;

    Ok(places.iter().zip(own).map(|(place, own)| originals.complete(place.submission, own)).collect())
}
