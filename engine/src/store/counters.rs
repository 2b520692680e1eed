//! Durable counters, such as those for control numbers.

use std::collections::BTreeMap;

use super::Store;
use super::sql::values;
use super::tx::{Lock, Tx, index_key};
use crate::failure::Fault;
use crate::stream::Counters;
use crate::{Error, Result};

/// How long a retry gets the same number: 90 days.
const GRANT_MILLIS: i64 = 90 * 24 * 3600 * 1000;

impl Counters for Store {
    fn next(&self, value_chain: i64, counter: &str, key: Option<&str>) -> Result<u64, Fault> {
        self.write(|tx| draw(tx, value_chain, &index_key(counter), key)).map_err(Fault::retry)
    }
}

impl Store {
    pub fn counters(&self) -> Result<BTreeMap<(i64, String), u64>> {
        let select = "SELECT value_chain_id, name, last_number FROM counter";
        let rows = self.read(|tx| tx.rows(select, &[], |row| Ok(((row.take()?, row.take()?), row.take()?))))?;
        Ok(rows.into_iter().collect())
    }

    pub fn set_counter(&self, value_chain: i64, name: &str, last: i64, allow_lower: bool) -> Result<()> {
        let key = &*index_key(name);
        self.write(|tx| {
            lock(tx, value_chain, key)?;
            let select = "SELECT last_number FROM counter WHERE value_chain_id = ?1 AND name = ?2";
            let present = tx.row(select, &values![value_chain, key], |row| row.take::<i64>())?;
            if let Some(present) = present.filter(|present| *present > last && !allow_lower) {
                let text =
                    format!("the counter `{name}` is at {present}, so going back to {last} would repeat numbers");
                return Err(Error::Invalid(text));
            }
            tx.change(
                "INSERT INTO counter (value_chain_id, name, last_number) VALUES (?1, ?2, ?3)
                 ON CONFLICT (value_chain_id, name) DO UPDATE SET last_number = excluded.last_number",
                &values![value_chain, key, last],
            )
        })
    }

    pub fn skip_ids(&self, count: i64) -> Result<i64> {
        let statement = match self.is_postgres {
            true => "SELECT setval('id_series', nextval('id_series') + ?1 - 1)",
            false => "UPDATE id_series SET last_id = last_id + ?1 RETURNING last_id",
        };
        let last = self.write(|tx| tx.row(statement, &values![count.max(1)], |row| row.take()))?;
        last.ok_or_else(|| Error::damaged("id_series is empty"))
    }
}

fn lock(tx: &mut Tx, value_chain: i64, name: &str) -> Result<()> {
    tx.lock([Lock::named(&format!("counter {value_chain} {name}"))])
}

fn draw(tx: &mut Tx, value_chain: i64, name: &str, key: Option<&str>) -> Result<u64> {
    lock(tx, value_chain, name)?;
    let granted = "SELECT number FROM counter_grant WHERE value_chain_id = ?1 AND name = ?2 AND stream_key = ?3";
    if let Some(number) = tx.row(granted, &values![value_chain, name, key], |row| row.take())? {
        return Ok(number);
    }
    let drawn = tx.row(
        "INSERT INTO counter (value_chain_id, name, last_number) VALUES (?1, ?2, 1)
         ON CONFLICT (value_chain_id, name) DO UPDATE SET last_number = counter.last_number + 1 RETURNING last_number",
        &values![value_chain, name],
        |row| row.take::<i64>(),
    )?;
    let number = drawn.ok_or_else(|| Error::damaged("a counter gave no number"))?;
    let expires_at = tx.now()? + GRANT_MILLIS;
    let grant = key.map(|key| values![value_chain, name, key, number, expires_at]);
    tx.insert("counter_grant", &["value_chain_id", "name", "stream_key", "number", "expires_at"], grant.as_slice())?;
    Ok(number as u64)
}
