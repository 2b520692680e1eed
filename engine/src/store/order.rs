//! Order keys. Every unfinished message but the oldest of its key is marked as blocked, so a claim never passes over one.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::sql::values;
use super::tx::{Lock, Tx};
use crate::Result;

/// The oldest unfinished message of a key in a queue. With `=` or `min`, PostgreSQL may look for it by reading every
/// message in the order of their ids.
pub(super) fn oldest(queue: &str, key: &str) -> String {
    format!(
        "(SELECT o.id FROM message o WHERE o.queue_id = {queue} AND o.order_key BETWEEN {key} AND {key}
         AND o.state <> 'done' ORDER BY o.order_key, o.id LIMIT 1)"
    )
}

/// Stored order keys, by queue.
#[derive(Default)]
pub(super) struct OrderKeys<'a>(BTreeMap<i64, Vec<&'a str>>);

impl<'a> OrderKeys<'a> {
    pub fn new(keys: impl IntoIterator<Item = (i64, Option<&'a str>)>) -> Self {
        let mut all = Self::default();
        for (queue, key) in keys.into_iter().filter_map(|(queue, key)| Some((queue, key?))) {
            all.0.entry(queue).or_default().push(key);
        }
        for keys in all.0.values_mut() {
            keys.sort_unstable();
            keys.dedup();
        }
        all
    }

    pub fn lock(&self, tx: &mut Tx) -> Result<()> {
        tx.lock(self.0.iter().flat_map(|(queue, keys)| keys.iter().map(|key| Lock::order_key(*queue, key))))
    }

    /// The keys that have an unfinished message.
    pub fn in_use(&self, tx: &mut Tx) -> Result<HashSet<(i64, String)>> {
        let mut found = HashSet::default();
        for (queue, keys) in &self.0 {
            found.extend(tx.rows(
                &format!("SELECT k.value FROM texts(?2) k WHERE {} IS NOT NULL", oldest("?1", "k.value")),
                &values![*queue, keys],
                |row| Ok((*queue, row.take()?)),
            )?);
        }
        Ok(found)
    }

    /// Frees the oldest unfinished message of each, after others were finished or deleted.
    pub fn advance(&self, tx: &mut Tx) -> Result<()> {
        self.mark_oldest(tx, false)
    }

    /// Blocks the oldest unfinished message of each, before an older one comes back. `advance` must follow.
    pub fn block(&self, tx: &mut Tx) -> Result<()> {
        self.mark_oldest(tx, true)
    }

    fn mark_oldest(&self, tx: &mut Tx, blocked: bool) -> Result<()> {
        self.lock(tx)?;
        for (queue, keys) in &self.0 {
            let select = format!("SELECT {} FROM texts(?2) k", oldest("?1", "k.value"));
            let oldest = tx.rows(&select, &values![*queue, keys], |row| row.take::<Option<i64>>())?;
            let ids: Vec<i64> = oldest.into_iter().flatten().collect();
            // A row that needs no change is left alone: a writer that has locked it may be waiting for this key.
            tx.change("UPDATE message SET blocked = ?2 WHERE id IN ?1 AND blocked <> ?2", &values![&ids, blocked])?;
        }
        Ok(())
    }
}
