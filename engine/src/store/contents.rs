//! Reads messages' envelopes and payloads, each from its body where rules changed it, or else from its submission.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;

use super::sql::Row;
use super::tx::Tx;
use crate::{Envelope, Error, Result};

/// The rows that hold a message's content.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub submission: i64,
    pub body: Option<i64>,
}

pub(crate) type Content = (Arc<Envelope>, Bytes);

#[derive(Clone, Default)]
struct Parts {
    envelope: Option<Result<Arc<Envelope>>>,
    payload: Option<Bytes>,
}

/// In the order of `places`. A damaged row is an error for its own messages alone.
pub(super) fn read(tx: &mut Tx, places: &[Place]) -> Result<Vec<Result<Content>>> {
    let ids: Vec<i64> = places.iter().filter_map(|place| place.body).collect();
    let mut bodies = parts(tx, "SELECT message_id, envelope, payload FROM body WHERE message_id IN ?1", ids)?;
    // The original must never stand in for a body that has gone, as one may once its lease is over.
    let missing = || Parts { envelope: Some(Err(Error::damaged("its body is missing"))), payload: Some(Bytes::new()) };
    let mut own_parts = |id| bodies.remove(&id).unwrap_or_else(missing);
    let own: Vec<Parts> = places.iter().map(|place| place.body.map(&mut own_parts).unwrap_or_default()).collect();

    let lacking = |lacks: fn(&Parts) -> bool| {
        places.iter().zip(&own).filter(|(_, own)| lacks(own)).map(|(place, _)| place.submission).collect()
    };
    // The payload of a submission that was split may be huge, so it is read only where it is needed.
    let only_envelopes = lacking(|own| own.envelope.is_none() && own.payload.is_some());
    let mut originals = parts(tx, "SELECT id, envelope, NULL FROM submission WHERE id IN ?1", only_envelopes)?;
    let whole = lacking(|own| own.payload.is_none());
    originals.extend(parts(tx, "SELECT id, envelope, payload FROM submission WHERE id IN ?1", whole)?);

    let complete = |(place, own): (&Place, Parts)| {
        let original = originals.get(&place.submission).cloned().unwrap_or_default();
        match (own.envelope.or(original.envelope), own.payload.or(original.payload)) {
            (Some(envelope), Some(payload)) => Ok((envelope?, payload)),
            _ => Err(Error::damaged("its submission is missing")),
        }
    };
    Ok(places.iter().zip(own).map(complete).collect())
}

fn parts(tx: &mut Tx, select: &str, mut ids: Vec<i64>) -> Result<HashMap<i64, Parts>> {
    ids.dedup();
    // Neighbours often have one envelope, which is then parsed once.
    let mut last: Option<(String, Result<Arc<Envelope>>)> = None;
    let read = |row: &mut Row| {
        let id = row.take()?;
        let envelope = row.take::<Option<&str>>()?.map(|text| {
            last.take_if(|(known, _)| known != text);
            last.get_or_insert_with(|| (text.to_owned(), serde_json::from_str(text).map_err(Error::damaged))).1.clone()
        });
        Ok((id, Parts { envelope, payload: row.take()? }))
    };
    Ok(tx.rows_for(select, &ids, &[], read)?.into_iter().collect())
}
