//! Receipts, by which a repeat of a sender's id is refused.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Store;
use super::queues::Queue;
use super::sql::values;
use super::tx::{Tx, hash, index_key};
use crate::clock::millis;
use crate::{Envelope, Error, Result};

/// A submission's envelope and payload.
pub(crate) type Original<'a> = (&'a Envelope, &'a [u8]);

fn receipt_key(envelope: &Envelope) -> Option<String> {
    let parts = (envelope.value_chain, &envelope.sender, envelope.id.as_ref()?);
    Some(index_key(&serde_json::to_string(&parts).expect("these are plain data")).into_owned())
}

/// The payload's hash in each of these receipts that is in force. A receipt of format 1 has none.
fn find(tx: &mut Tx, keys: &Vec<&str>) -> Result<HashMap<String, Option<i64>>> {
    if keys.is_empty() {
        return Ok(HashMap::default());
    }
    // With the expiry in the statement, PostgreSQL may go by that index and read every receipt.
    let select = "SELECT receipt_key, payload_hash, expires_at FROM receipt WHERE receipt_key IN ?1";
    let found = tx.rows(select, &values![keys], |row| Ok(((row.take()?, row.take()?), row.take::<i64>()?)))?;
    let now = if found.is_empty() { 0 } else { tx.now()? };
    Ok(found.into_iter().filter_map(|(receipt, expires_at)| (expires_at > now).then_some(receipt)).collect())
}

fn duplicate((envelope, payload): Original, accepted_hash: Option<i64>) -> Error {
    Error::Duplicate {
        sender: envelope.sender.clone(),
        id: envelope.id.clone().unwrap_or_default(),
        same_payload: accepted_hash.map(|accepted| accepted == hash(payload)),
    }
}

impl Store {
    /// The refusal of each of these that has a receipt.
    pub fn find_duplicates(&self, originals: &[Original]) -> Result<Vec<Option<Error>>> {
        let keys: Vec<_> = originals.iter().map(|(envelope, _)| receipt_key(envelope)).collect();
        let asked: Vec<&str> = keys.iter().flatten().map(String::as_str).collect();
        let found = if asked.is_empty() { HashMap::default() } else { self.quick_read(|tx| find(tx, &asked))? };
        let refusal =
            |(key, original): (&Option<String>, &Original)| Some(duplicate(*original, *found.get(key.as_ref()?)?));
        Ok(keys.iter().zip(originals).map(refusal).collect())
    }
}

/// Issues a receipt to each submission that is present and has an id. Gives the refusal of each duplicate, of an
/// earlier submission or of one in this batch.
pub(super) fn issue(tx: &mut Tx, originals: &[Option<Original>], queues: &[Arc<Queue>]) -> Result<Vec<Option<Error>>> {
    let keys: Vec<_> = originals.iter().map(|original| receipt_key(original.as_ref()?.0)).collect();
    // A statement takes one list, so each entry is a key with the payload's hash in front, in 20 characters.
    let (mut by_window, mut seen) = (BTreeMap::<_, Vec<String>>::new(), HashSet::default());
    for ((key, original), queue) in keys.iter().zip(originals).zip(queues) {
        if let Some((key, (_, payload))) = key.as_ref().filter(|key| seen.insert(*key)).zip(*original) {
            by_window.entry(queue.settings.duplicate_window).or_default().push(format!("{:20}{key}", hash(payload)));
        }
    }
    let mut issued = HashSet::<String>::default();
    let now = tx.now()?;
    for (window, entries) in &by_window {
        // The ORDER BY keeps concurrent writers from deadlock.
        issued.extend(tx.rows(
            "INSERT INTO receipt (receipt_key, payload_hash, expires_at)
             SELECT substr(k.value, 21), CAST(substr(k.value, 1, 20) AS bigint), ?2 FROM texts(?1) k ORDER BY 1
             ON CONFLICT (receipt_key) DO UPDATE SET expires_at = excluded.expires_at, payload_hash = excluded.payload_hash
             WHERE receipt.expires_at <= ?3 RETURNING receipt_key",
            &values![&entries.iter().map(String::as_str).collect::<Vec<_>>(), now + millis(*window), now],
            |row| row.take::<String>(),
        )?);
    }
    let refused: Vec<Option<&str>> = keys.iter().map(|key| key.as_deref().filter(|key| !issued.remove(*key))).collect();
    let accepted = find(tx, &refused.iter().flatten().copied().collect())?;
    let refusal = |(key, original): (Option<&str>, &Option<Original>)| {
        let accepted_hash = accepted.get(key?).copied().flatten();
        Some(duplicate((*original)?, accepted_hash))
    };
    Ok(refused.into_iter().zip(originals).map(refusal).collect())
}

/// Takes back the receipts that this transaction has issued for submissions which it does not store after all.
pub(super) fn withdraw<'a>(tx: &mut Tx, originals: impl Iterator<Item = Original<'a>>) -> Result<()> {
    let keys: Vec<String> = originals.filter_map(|(envelope, _)| receipt_key(envelope)).collect();
    let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
    if keys.is_empty() { Ok(()) } else { tx.change("DELETE FROM receipt WHERE receipt_key IN ?1", &values![&keys]) }
}
