//! Durable counters, such as those for control numbers.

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

fn draw(tx: &mut Tx, value_chain: i64, name: &str, key: Option<&str>) -> Result<u64> {
    tx.lock([Lock::named(&format!("counter {value_chain} {name}"))])?;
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
