//! What deployments own, and their history.

use std::collections::BTreeMap;

use super::notifier::QueueNotifier;
use super::queues::{self, Queue};
use super::rules::RuleEdits;
use super::sql::values;
use super::tx::Tx;
use super::{Store, resources, types};
use crate::deploy::item::{Content, Edit, Item, ItemKey, ItemKind, Items};
use crate::resources::ResourceChanges;
use crate::{DeploymentRecord, Error, QueueSettings, Result};

/// How many deployments of each name are kept, and so can be undone.
const KEPT: i64 = 50;

/// What a set of edits is in the history.
#[derive(Clone, Copy)]
pub(crate) enum HistoryEntry<'a> {
    New { name: &'a str, note: Option<&'a str> },
    Undo(i64),
}

/// The key of a row of `deployed_item`.
type OwnerKey = (i64, String, String);

/// A rule is owned by its id, so it stays a deployment's own if somebody edits its key.
fn owner_key(key: &ItemKey, item: &Item) -> OwnerKey {
    let kind = key.kind.name().to_owned();
    item.rule().map_or_else(
        || (key.value_chain, kind.clone(), key.name.clone()),
        |rule| (0, kind.clone(), rule.id.to_string()),
    )
}

impl Store {
    pub fn items(&self) -> Result<Items> {
        self.read(|tx| Ok(read_items(tx)?.0))
    }

    /// Makes the edits, unless the items are no longer those `expected`. Gives the entry's id, and the edits with the
    /// rules and files as they were saved.
    pub fn save_deployment(
        &self,
        actor: &super::Actor,
        expected: &Items,
        edits: &[Edit],
        files: &ResourceChanges,
        entry: HistoryEntry,
    ) -> Result<Option<(Option<i64>, Vec<Edit>)>> {
        let rule_ids = |items: &Items| items.values().filter_map(|item| Some(item.rule()?.id)).collect::<Vec<_>>();
        self.write_as(actor, |tx| {
            // Every change of a rule, resource or type updates this row.
            tx.row("SELECT generation FROM installation FOR UPDATE", &[], |row| row.take::<i64>())?;
            let (items, orphans) = read_items(tx)?;
            if items != *expected || rule_ids(&items) != rule_ids(expected) {
                return Ok(None);
            }
            if let HistoryEntry::Undo(id) = entry {
                let undo = "UPDATE deployment SET undone_at = ?2 WHERE id = ?1 AND undone_at IS NULL";
                let now = tx.now()?;
                if tx.execute(undo, &values![id, now])? == 0 {
                    return Err(Error::Invalid(format!("somebody else has just undone deployment {id}")));
                }
            }
            orphans.iter().try_for_each(|orphan| disown(tx, orphan))?;
            let mut saved: Vec<Edit> =
                super::rules::attributed(tx, |tx| edits.iter().map(|edit| save_edit(tx, edit.clone())).collect())?;
            super::dependencies::link(tx)?;
            let new_files = resources::apply(tx, files)?.into_iter();
            let mut new_files: BTreeMap<_, _> =
                new_files.map(|file| (ItemKey::new(ItemKind::Resource, file.value_chain, &file.name), file)).collect();
            for Edit { key, after, .. } in &mut saved {
                if let (Some(item), Some(file)) = (after, new_files.remove(key)) {
                    item.content = Content::Resource(file);
                }
            }
            let id = match entry {
                HistoryEntry::Undo(id) => Some(id),
                HistoryEntry::New { .. } if saved.is_empty() => return Ok(Some((None, saved))),
                HistoryEntry::New { name, note } => Some(record(tx, name, note, &saved)?),
            };
            tx.execute("UPDATE installation SET generation = generation + 1", &[])?;
            tx.wake_mask = QueueNotifier::ALL;
            Ok(Some((id, saved)))
        })
    }

    /// The last deployment of this name that has not been undone.
    pub fn latest_deployment(&self, name: &str) -> Result<Option<(i64, Vec<Edit>)>> {
        let select = "SELECT id, edits FROM deployment WHERE name = ?1 AND undone_at IS NULL ORDER BY id DESC LIMIT 1";
        self.read(|tx| tx.row(select, &values![name], |row| Ok((row.take()?, row.take_json()?))))
    }

    pub fn deployments(&self) -> Result<Vec<DeploymentRecord>> {
        self.read(|tx| {
            tx.rows("SELECT id, name, note, deployed_at, undone_at, edits FROM deployment ORDER BY id", &[], |row| {
                Ok(DeploymentRecord {
                    id: row.take()?,
                    name: row.take()?,
                    note: row.take()?,
                    deployed_at: row.take()?,
                    undone_at: row.take()?,
                    changes: row.take_json::<Vec<Edit>>()?.iter().filter_map(Edit::change).collect(),
                })
            })
        })
    }
}

impl RuleEdits<'_, '_> {
    /// The ids of the rules that deployments own, as text.
    pub fn deployed_ids(&mut self) -> Result<Vec<String>> {
        self.0.rows("SELECT name FROM deployed_item WHERE kind = 'rule'", &[], |row| row.take())
    }
}

/// Also gives the rows of `deployed_item` whose item somebody has removed.
fn read_items(tx: &mut Tx) -> Result<(Items, Vec<OwnerKey>)> {
    let owners = tx.rows("SELECT value_chain_id, kind, name, deployment FROM deployed_item", &[], |row| {
        Ok(((row.take()?, row.take()?, row.take()?), row.take()?))
    })?;
    let mut owners: BTreeMap<OwnerKey, String> = owners.into_iter().collect();
    let mut items = Items::new();
    let mut add = |key: ItemKey, content: Content| {
        let mut item = Item { content, owner: None };
        item.owner = owners.remove(&owner_key(&key, &item));
        if item.owner.is_some() || item.settings() != Some(&QueueSettings::default()) {
            items.insert(key, item);
        }
    };
    for rule in RuleEdits(tx).all()? {
        add(ItemKey::of_rule(&rule.definition), Content::Rule(Box::new(rule)));
    }
    for file in resources::current(tx)? {
        add(ItemKey::new(ItemKind::Resource, file.value_chain, &file.name), Content::Resource(file));
    }
    for ((value_chain, name), schema) in types::all(tx)? {
        add(ItemKey::new(ItemKind::Type, value_chain, &name), Content::Type(schema));
    }
    for Queue { name, settings, .. } in Queue::all(tx, "true")? {
        let settings = QueueSettings { paused: false, ..settings };
        add(ItemKey::new(ItemKind::Queue, name.value_chain, &name.name), Content::Queue(settings));
    }
    Ok((items, owners.into_keys().collect()))
}

fn disown(tx: &mut Tx, (value_chain, kind, name): &OwnerKey) -> Result<()> {
    let delete = "DELETE FROM deployed_item WHERE value_chain_id = ?1 AND kind = ?2 AND name = ?3";
    tx.change(delete, &values![*value_chain, kind, name])
}

fn save_edit(tx: &mut Tx, mut edit: Edit) -> Result<Edit> {
    if edit.changes_content() {
        save_content(tx, &mut edit)?;
    }
    edit.before.iter().try_for_each(|item| disown(tx, &owner_key(&edit.key, item)))?;
    if let Some(item @ Item { owner: Some(owner), .. }) = &edit.after {
        let (value_chain, kind, name) = owner_key(&edit.key, item);
        let insert = "INSERT INTO deployed_item (value_chain_id, kind, name, deployment) VALUES (?1, ?2, ?3, ?4)";
        tx.change(insert, &values![value_chain, &kind, &name, owner])?;
    }
    Ok(edit)
}

fn save_content(tx: &mut Tx, Edit { key, before, after }: &mut Edit) -> Result<()> {
    match key.kind {
        ItemKind::Rule => match (before.as_ref().and_then(Item::rule), after.as_mut().and_then(Item::rule_mut)) {
            (Some(old), Some(new)) => *new = RuleEdits(tx).change(old.id, &new.definition)?,
            (None, Some(new)) => *new = RuleEdits(tx).add(&new.definition)?,
            (Some(old), None) => drop(RuleEdits(tx).remove(old.id)?),
            (None, None) => {}
        },
        // All files are saved together, as one revision.
        ItemKind::Resource => {}
        ItemKind::Type => {
            types::set(tx, key.value_chain, &key.name, after.as_ref().and_then(Item::schema).map(String::as_str))?;
        }
        ItemKind::Queue => {
            let wanted = after.as_ref().and_then(Item::settings).cloned().unwrap_or_default();
            queues::configure(tx, &key.queue(), &|settings| {
                *settings = QueueSettings { paused: settings.paused, ..wanted.clone() };
            })?;
        }
    }
    Ok(())
}

fn record(tx: &mut Tx, name: &str, note: Option<&str>, edits: &[Edit]) -> Result<i64> {
    let last = tx.row("SELECT max(id) FROM deployment", &[], |row| row.take::<Option<i64>>())?;
    let id = last.flatten().unwrap_or(0) + 1;
    let edits = serde_json::to_string(edits).expect("edits are plain data");
    let now = tx.now()?;
    let insert = "INSERT INTO deployment (id, name, note, deployed_at, edits) VALUES (?1, ?2, ?3, ?4, ?5)";
    tx.change(insert, &values![id, name, note, now, &edits])?;
    let trim = format!(
        "DELETE FROM deployment WHERE name = ?1
         AND id <= (SELECT id FROM deployment WHERE name = ?1 ORDER BY id DESC LIMIT 1 OFFSET {KEPT})"
    );
    tx.change(&trim, &values![name])?;
    Ok(id)
}
