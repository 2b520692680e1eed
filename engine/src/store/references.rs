//! The index of references. Messages have rows there, and so have the submissions in the journal.

use foldhash::HashSet;

use super::sql::values;
use super::tx::Tx;
use crate::{Envelope, Result};

/// A message or submission, a name and a value.
pub(super) type Reference = (i64, String, String);

pub(super) fn of_envelope(envelope: &Envelope) -> Vec<(String, String)> {
    envelope.each_reference().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

pub(super) fn insert<'a>(tx: &mut Tx, rows: impl IntoIterator<Item = (i64, &'a String, &'a String)>) -> Result<()> {
    let rows: Vec<_> = rows.into_iter().map(|(item, name, value)| values![item, name, value]).collect();
    tx.insert("reference", &["item_id", "name", "value"], &rows)
}

/// Inserts those that are new. The caller has locked their messages.
pub(super) fn add(tx: &mut Tx, mut wanted: Vec<Reference>) -> Result<()> {
    wanted.sort_unstable();
    wanted.dedup();
    let mut ids: Vec<i64> = wanted.iter().map(|(item, ..)| *item).collect();
    ids.dedup();
    let present: HashSet<Reference> = read(tx, &ids)?.into_iter().collect();
    insert(tx, wanted.iter().filter(|it| !present.contains(*it)).map(|(item, name, value)| (*item, name, value)))?;
    tx.change_for("UPDATE message SET has_references = 1 WHERE id IN ?1 AND has_references = 0", &ids, &[])
}

pub(super) fn read(tx: &mut Tx, ids: &[i64]) -> Result<Vec<Reference>> {
    let select = "SELECT item_id, name, value FROM reference WHERE item_id IN ?1 ORDER BY item_id, name, value";
    tx.rows_for(select, ids, &[], |row| Ok((row.take()?, row.take()?, row.take()?)))
}

pub(super) fn delete(tx: &mut Tx, ids: &[i64]) -> Result<()> {
    tx.change_for("DELETE FROM reference WHERE item_id IN ?1", ids, &[])
}
