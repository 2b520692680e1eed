//! Message types.

use super::Store;
use super::notifier::QueueNotifier;
use super::sql::values;
use super::tx::Tx;
use crate::Result;
use crate::types::Types;

pub(super) fn all(tx: &mut Tx) -> Result<Types> {
    let select = "SELECT value_chain_id, name, json_schema FROM message_type";
    Ok(tx.rows(select, &[], |row| Ok(((row.take()?, row.take()?), row.take()?)))?.into_iter().collect())
}

impl Store {
    /// Without a schema it removes the type. It says whether there was a row to change.
    pub fn set_type(&self, value_chain: i64, name: &str, schema: Option<&str>) -> Result<bool> {
        self.write(|tx| {
            tx.execute("UPDATE installation SET generation = generation + 1", &[])?;
            tx.wake_mask = QueueNotifier::ALL;
            set(tx, value_chain, name, schema)
        })
    }
}

pub(super) fn set(tx: &mut Tx, value_chain: i64, name: &str, schema: Option<&str>) -> Result<bool> {
    let changed = match schema {
        Some(schema) => tx.execute(
            "INSERT INTO message_type (value_chain_id, name, json_schema) VALUES (?1, ?2, ?3)
                     ON CONFLICT (value_chain_id, name) DO UPDATE SET json_schema = excluded.json_schema",
            &values![value_chain, name, schema],
        ),
        None => {
            tx.execute("DELETE FROM message_type WHERE value_chain_id = ?1 AND name = ?2", &values![value_chain, name])
        }
    };
    Ok(changed? > 0)
}
