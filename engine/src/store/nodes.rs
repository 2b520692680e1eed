//! Who uses the database.

use std::collections::BTreeMap;

use super::Store;
use super::sql::values;
use super::tx::Tx;
use crate::{NodeInfo, Result};

const ALIVE_MILLIS: i64 = 20_000;
/// How long a node that died stays in the list.
const LISTED_MILLIS: i64 = 3_600_000;

/// What a node says of itself.
pub(crate) struct Heartbeat {
    pub id: i64,
    pub role: String,
    pub host: String,
    pub libraries: BTreeMap<String, String>,
}

impl Store {
    pub fn save_heartbeat(&self, Heartbeat { id, role, host, libraries }: &Heartbeat) -> Result<()> {
        let libraries = serde_json::to_string(libraries).expect("names are plain data");
        self.write(|tx| {
            let now = tx.now()?;
            tx.change(
                "INSERT INTO node (id, role, host, pid, version, started_at, seen_at, libraries)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, ?7)
                 ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, libraries = excluded.libraries",
                &values![*id, role, host, std::process::id(), env!("CARGO_PKG_VERSION"), now, &libraries],
            )?;
            tx.change("DELETE FROM node WHERE seen_at < ?1", &values![now - LISTED_MILLIS])
        })
    }

    pub fn remove_node(&self, id: i64) -> Result<()> {
        self.write(|tx| tx.change("DELETE FROM node WHERE id = ?1", &values![id]))
    }

    pub fn nodes(&self) -> Result<Vec<NodeInfo>> {
        self.quick_read(listed)
    }
}

pub(super) fn listed(tx: &mut Tx) -> Result<Vec<NodeInfo>> {
    let now = tx.now()?;
    tx.rows(
        "SELECT role, host, pid, version, started_at, seen_at, seen_at >= ?1, libraries FROM node WHERE seen_at >= ?2
         ORDER BY started_at, role",
        &values![now - ALIVE_MILLIS, now - LISTED_MILLIS],
        |row| {
            Ok(NodeInfo {
                role: row.take()?,
                host: row.take()?,
                pid: row.take()?,
                version: row.take()?,
                started_at: row.take()?,
                seen_at: row.take()?,
                alive: row.take()?,
                libraries: row.take_json()?,
            })
        },
    )
}
