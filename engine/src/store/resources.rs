//! Resource files and their history.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::notifier::QueueNotifier;
use super::sql::{Row, values};
use super::tx::Tx;
use super::{Actor, Store};
use crate::resources::{ResourceChanges, ResourceStore, sha256};
use crate::{Error, ResourceRevision, Result, clock};

/// How many revisions of each file are kept.
const KEPT_REVISIONS: i64 = 10;
/// How long the history of a removed file is kept.
const KEEP_REMOVED_MILLIS: i64 = 90 * 24 * 3600 * 1000;

const SELECT: &str = "SELECT value_chain_id, name, revision, changed_at, size, sha256, actor FROM resource_revision r";
const IS_NEWEST: &str = "revision =
    (SELECT max(revision) FROM resource_revision n WHERE n.value_chain_id = r.value_chain_id AND n.name = r.name)";

fn read_revision(row: &mut Row) -> Result<ResourceRevision> {
    Ok(ResourceRevision {
        value_chain: row.take()?,
        name: row.take()?,
        revision: row.take()?,
        at: row.take()?,
        size: row.take()?,
        sha256: row.take()?,
        actor: row.take()?,
    })
}

/// The files that are in force, in every value chain.
pub(super) fn current(tx: &mut Tx) -> Result<Vec<ResourceRevision>> {
    tx.rows(&format!("{SELECT} WHERE sha256 IS NOT NULL AND {IS_NEWEST}"), &[], read_revision)
}

/// Saves the changes as one new revision of each value chain, and drops the history that is no longer kept.
pub(super) fn apply(tx: &mut Tx, changes: &ResourceChanges) -> Result<Vec<ResourceRevision>> {
    let mut saved = Vec::new();
    if changes.is_empty() {
        return Ok(saved);
    }
    // Writers take turns at this row, so no two draw the same revision.
    tx.execute("UPDATE installation SET generation = generation + 1", &[])?;
    tx.wake_mask = QueueNotifier::ALL;
    let now = tx.now()?;
    let actor = tx.actor.as_deref().map(str::to_owned);
    for value_chain in changes.keys().map(|(value_chain, _)| *value_chain).collect::<BTreeSet<_>>() {
        let select = "SELECT coalesce(max(revision), 0) + 1 FROM resource_revision WHERE value_chain_id = ?1";
        let revision = tx.row(select, &values![value_chain], |row| row.take())?.unwrap_or(1);
        for ((_, name), content) in changes.iter().filter(|((owner, _), _)| *owner == value_chain) {
            let content = content.as_deref();
            let size = content.map_or(0, <[u8]>::len);
            let sha256 = content.map(sha256);
            tx.insert(
                "resource_revision",
                &["value_chain_id", "name", "revision", "changed_at", "size", "sha256", "content", "actor"],
                &[values![value_chain, name, revision, now, size, sha256.as_ref(), content, actor.as_ref()]],
            )?;
            tx.change(
                "DELETE FROM resource_revision WHERE value_chain_id = ?1 AND name = ?2 AND revision <=
                 (SELECT revision FROM resource_revision WHERE value_chain_id = ?1 AND name = ?2
                  ORDER BY revision DESC LIMIT 1 OFFSET ?3)",
                &values![value_chain, name, KEPT_REVISIONS],
            )?;
            let (name, at, size) = (name.clone(), clock::time(now), size as u64);
            saved.push(ResourceRevision { value_chain, name, revision, at, size, sha256, actor: actor.clone() });
        }
        let forget_removed = format!(
            "DELETE FROM resource_revision WHERE value_chain_id = ?1 AND name IN (SELECT name FROM resource_revision r
             WHERE value_chain_id = ?1 AND sha256 IS NULL AND changed_at < ?2 AND {IS_NEWEST})"
        );
        tx.change(&forget_removed, &values![value_chain, now - KEEP_REMOVED_MILLIS])?;
    }
    Ok(saved)
}

impl Store {
    /// Gives none, and changes nothing, if rules, types or resources have changed since `generation`.
    pub fn change_resources(
        &self,
        actor: &Actor,
        generation: i64,
        changes: &ResourceChanges,
    ) -> Result<Option<Vec<ResourceRevision>>> {
        self.write_as(actor, |tx| {
            let found = tx.row("SELECT generation FROM installation FOR UPDATE", &[], |row| row.take())?;
            (found == Some(generation)).then(|| apply(tx, changes)).transpose()
        })
    }

    /// Oldest first.
    pub fn resource_history(&self, value_chain: i64) -> Result<Vec<ResourceRevision>> {
        let select = format!("{SELECT} WHERE value_chain_id = ?1 ORDER BY revision, name");
        self.read(|tx| tx.rows(&select, &values![value_chain], read_revision))
    }

    pub fn resource_content(&self, value_chain: i64, name: &str, revision: i64) -> Result<Bytes> {
        let select = "SELECT content FROM resource_revision WHERE value_chain_id = ?1 AND name = ?2 AND revision = ?3";
        match self.read(|tx| tx.row(select, &values![value_chain, name, revision], |row| row.take()))? {
            Some(Some(content)) => Ok(content),
            Some(None) => Err(Error::NotFound(format!("revision {revision} removed the resource `{name}`"))),
            None => Err(Error::NotFound(format!(
                "the resource `{name}` has no revision {revision}; the last {KEPT_REVISIONS} of each file are kept"
            ))),
        }
    }
}

impl ResourceStore for Store {
    fn read(&self, file: &ResourceRevision) -> Result<Bytes> {
        self.resource_content(file.value_chain, &file.name, file.revision)
    }
}
