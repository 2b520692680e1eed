//! The audit trail of messages, and the chains that it refers to.

use super::Store;
use super::sql::values;
use super::tx::Tx;
use crate::chain::Chain;
use crate::{Event, Result};

/// The caller also sets the message's `entries` to `entry`.
#[derive(Clone, Copy)]
pub(super) struct NewEntry<'a> {
    pub message: i64,
    pub entry: i64,
    pub attempt: u32,
    pub event: Event,
    pub filtered_by: Option<i64>,
    pub chain: Option<i64>,
    pub error: Option<&'a str>,
    pub log: Option<&'a str>,
}

impl NewEntry<'_> {
    pub fn by_operator(message: i64, entry: i64, attempt: u32, event: Event) -> Self {
        Self { message, entry, attempt, event, filtered_by: None, chain: None, error: None, log: None }
    }

    /// A member of which nothing went out with its batch was filtered or routed instead.
    pub fn unless_undelivered(self, undelivered: &foldhash::HashMap<i64, Option<i64>>) -> Self {
        match undelivered.get(&self.message) {
            Some(&filtered_by @ Some(_)) => Self { event: Event::Filtered, filtered_by, ..self },
            Some(None) => Self { event: Event::Routed, filtered_by: None, ..self },
            None => self,
        }
    }
}

pub(super) fn record<'a>(tx: &mut Tx, entries: impl IntoIterator<Item = NewEntry<'a>>) -> Result<()> {
    let now = tx.now()?;
    let actor = tx.actor.clone();
    let row = |new: NewEntry<'a>| {
        values![
            new.message,
            new.entry,
            now,
            new.attempt,
            new.event.name(),
            new.chain,
            new.error,
            new.log,
            new.filtered_by,
            actor.as_deref()
        ]
    };
    let columns =
        ["message_id", "entry", "recorded_at", "attempt", "event", "chain_id", "error", "log", "filtered_by", "actor"];
    tx.insert("audit_entry", &columns, &entries.into_iter().map(row).collect::<Vec<_>>())
}

impl Store {
    pub fn save_chains(&self, chains: &[&Chain]) -> Result<()> {
        self.write(|tx| {
            let insert = "INSERT INTO chain (id, links) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
            chains.iter().try_for_each(|chain| tx.execute(insert, &values![chain.id, &chain.links]).map(drop))
        })
    }
}
