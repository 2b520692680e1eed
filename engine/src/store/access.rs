//! Access tokens, by the hash of their secret.

use super::Store;
use super::sql::{Row, values};
use crate::{AccessToken, Grant, Result};

const SELECT: &str = "SELECT name, value_chain_id, role, sender, queues, created_at, revoked_at FROM access_token";

fn read(row: &mut Row) -> Result<AccessToken> {
    Ok(AccessToken {
        name: row.take()?,
        grant: Grant {
            value_chain: row.take()?,
            role: row.take::<&str>()?.parse()?,
            sender: row.take()?,
            queues: row.take_json()?,
        },
        created_at: row.take()?,
        revoked_at: row.take()?,
    })
}

impl Store {
    /// Gives false if a live token has the name.
    pub fn add_access_token(&self, hash: &str, name: &str, grant: &Grant) -> Result<bool> {
        let queues = serde_json::to_string(&grant.queues).expect("names are plain data");
        self.write(|tx| {
            let Grant { value_chain, role, sender, .. } = grant;
            let row = values![hash, name, *value_chain, role.name(), sender.as_ref(), &queues, tx.now()?];
            let insert =
                "INSERT INTO access_token (secret_hash, name, value_chain_id, role, sender, queues, created_at)
                          VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING";
            Ok(tx.execute(insert, &row)? > 0)
        })
    }

    /// Gives false if no live token has the name.
    pub fn revoke_access_token(&self, value_chain: i64, name: &str) -> Result<bool> {
        self.write(|tx| {
            let parameters = values![value_chain, name, tx.now()?];
            let update = "UPDATE access_token SET revoked_at = ?3 WHERE value_chain_id = ?1 AND name = ?2 AND revoked_at IS NULL";
            Ok(tx.execute(update, &parameters)? > 0)
        })
    }

    pub fn access_tokens(&self) -> Result<Vec<AccessToken>> {
        self.quick_read(|tx| tx.rows(&format!("{SELECT} ORDER BY value_chain_id, created_at, name"), &[], read))
    }

    pub fn live_access_token(&self, hash: &str) -> Result<Option<AccessToken>> {
        let select = format!("{SELECT} WHERE secret_hash = ?1 AND revoked_at IS NULL");
        self.quick_read(|tx| tx.row(&select, &values![hash], read))
    }
}
