//! Works out the edits that make a database equal to a deployment, or undo one.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::item::{Content, Edit, Item, ItemKey, ItemKind, Items};
use crate::limits::Limits;
use crate::resources::{self, ResourceChanges};
use crate::{DeployOptions, Deployment, Error, QueueName, QueueSettings, ResourceRevision, Result, Rule, types};

/// The edits to make, unless there are mistakes.
#[derive(Default)]
pub(super) struct Draft {
    pub edits: Vec<Edit>,
    /// The bytes for the edits of resources.
    pub files: ResourceChanges,
    pub mistakes: Vec<(Option<usize>, String)>,
    /// Where each of the deployment's rules stands in it.
    pub positions: BTreeMap<ItemKey, usize>,
    pub value_chains: BTreeSet<i64>,
    pub unchanged: usize,
    pub unmanaged: Vec<Rule>,
}

impl Draft {
    pub fn of_deployment(stored: &Items, deployment: &Deployment, options: DeployOptions, limits: &Limits) -> Self {
        let mut draft = Self::default();
        let wanted = draft.sound_items(deployment, limits);
        draft.value_chains = wanted.iter().map(|(key, _)| key.value_chain).collect();
        let named: BTreeSet<&ItemKey> = wanted.iter().map(|(key, _)| key).collect();
        for (key, content) in &wanted {
            let conflict = stored.get(key).and_then(|item| conflict(key, item, content, &deployment.name));
            draft
                .mistakes
                .extend(conflict.filter(|_| !options.replace).map(|why| (draft.positions.get(key).copied(), why)));
            let is_initial = key.kind == ItemKind::Resource && deployment.initial_resources.contains(&key.name);
            let content = stored.get(key).filter(|_| is_initial).map_or(content, |item| &item.content);
            draft.set(stored, key, Some(Item { content: content.clone(), owner: Some(deployment.name.clone()) }));
        }
        let mut others: Vec<_> = stored.iter().filter(|(key, _)| !named.contains(key)).collect();
        // An undo adds rules in this order, and so keeps their order among themselves.
        others.sort_by_key(|(key, item)| (key.kind, item.rule().map(|rule| rule.id)));
        for (key, item) in others {
            let is_unmanaged = item.owner.is_none() && draft.value_chains.contains(&key.value_chain);
            if item.owner.as_ref() == Some(&deployment.name) || is_unmanaged && options.prune {
                draft.set(stored, key, None);
            } else if is_unmanaged {
                draft.unmanaged.extend(item.rule().cloned());
            }
        }
        draft
    }

    pub fn of_undo(stored: &Items, done: &[Edit], options: DeployOptions) -> Self {
        let mut draft = Self::default();
        let rule_keys: BTreeMap<i64, &ItemKey> =
            stored.iter().filter_map(|(key, item)| Some((item.rule()?.id, key))).collect();
        let undone: BTreeSet<&ItemKey> = done.iter().map(|edit| &edit.key).collect();
        for Edit { key, before, after } in done {
            let now = stored.get(key);
            // Somebody may have edited the rule's key since.
            let new_key = after.as_ref().and_then(|item| rule_keys.get(&item.rule()?.id)).filter(|it| **it != key);
            let has_changed = new_key.is_some() || now != after.as_ref() && now != before.as_ref();
            new_key.into_iter().filter(|it| !undone.contains(**it)).for_each(|it| draft.set(stored, it, None));
            if let Some(item) = now.or(after.as_ref()).filter(|_| has_changed && !options.replace) {
                let why = format!("{} has changed since that deployment; --replace undoes it anyway", item.label(key));
                draft.mistakes.push((None, why));
            }
            draft.value_chains.insert(key.value_chain);
            draft.set(stored, key, before.clone());
        }
        draft
    }

    /// Gets the bytes of each file that is to change. One that `read` does not give is a mistake.
    pub fn read_files(&mut self, read: impl Fn(&ResourceRevision) -> Result<Bytes>) -> Result<()> {
        for edit in self.edits.iter().filter(|edit| edit.key.kind == ItemKind::Resource && edit.changes_content()) {
            match edit.both(Item::file).1.map(&read).transpose() {
                Ok(content) => drop(self.files.insert((edit.key.value_chain, edit.key.name.clone()), content)),
                Err(Error::NotFound(why)) => self.mistakes.push((None, why)),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The deployment's items in order. The others are mistakes.
    fn sound_items(&mut self, deployment: &Deployment, limits: &Limits) -> Vec<(ItemKey, Content)> {
        let mut items = Vec::new();
        for (at, definition) in deployment.rules.iter().enumerate() {
            let key = ItemKey::of_rule(definition);
            match *self.positions.entry(key.clone()).or_insert(at) {
                first if first == at => {
                    items.push((
                        key,
                        Content::Rule(Box::new(Rule { id: 0, revision: 0, definition: definition.clone() })),
                    ));
                }
                first => self.mistakes.push((Some(at), format!("it has the same key as rule number {}", first + 1))),
            }
        }
        let files = deployment.resources.iter().map(|((value_chain, name), content)| {
            let checked = resources::unsaved(*value_chain, name, content, limits).map(Content::Resource);
            (ItemKey::new(ItemKind::Resource, *value_chain, name), checked)
        });
        let types = deployment.types.iter().map(|((value_chain, name), schema)| {
            let checked = types::check(name, schema).map(|schema| Content::Type(schema.to_owned()));
            (ItemKey::new(ItemKind::Type, *value_chain, name), checked)
        });
        let queues = deployment.queues.iter().map(|(queue, settings)| {
            let checked = QueueName::check(&queue.name).and_then(|()| settings.check(queue));
            let key = ItemKey::new(ItemKind::Queue, queue.value_chain, &queue.name);
            (key, checked.map(|()| Content::Queue(as_stored(settings))))
        });
        let cycle = crate::store::refuse_cycles(deployment.queues.iter()).err();
        self.mistakes.extend(cycle.map(|error| (None, error.to_string())));
        for (key, checked) in files.chain(types).chain(queues) {
            match checked {
                Ok(content) => items.push((key, content)),
                Err(error) => self.mistakes.push((None, format!("{key}: {error}"))),
            }
        }
        items
    }

    fn set(&mut self, stored: &Items, key: &ItemKey, mut after: Option<Item>) {
        let before = stored.get(key).cloned();
        if let Some(rule) = after.as_mut().and_then(Item::rule_mut) {
            rule.id = before.as_ref().and_then(Item::rule).map_or(0, |old| old.id);
            rule.revision = 0;
        }
        let mut edit = Edit { key: key.clone(), before, after };
        // What only changes its owner keeps its revision.
        if let (false, Some(old), Some(new)) = (edit.changes_content(), &edit.before, &mut edit.after) {
            new.content = old.content.clone();
        }
        self.unchanged += usize::from(!edit.changes_content());
        if edit.before != edit.after {
            self.edits.push(edit);
        }
    }
}

/// The database keeps whole milliseconds, and a finer setting would count as a change in every deployment.
fn as_stored(settings: &QueueSettings) -> QueueSettings {
    let whole = |time| crate::clock::duration(crate::clock::millis(time));
    QueueSettings {
        paused: false,
        backoff: whole(settings.backoff),
        max_backoff: settings.max_backoff.map(whole),
        lease: whole(settings.lease),
        retention: whole(settings.retention),
        duplicate_window: whole(settings.duplicate_window),
        batch_wait: settings.batch_wait.map(whole),
        alert_after: whole(settings.alert_after),
        expect_every: settings.expect_every.map(whole),
        ..settings.clone()
    }
}

/// Why the deployment `name` may not simply take over a stored item.
fn conflict(key: &ItemKey, stored: &Item, wanted: &Content, name: &str) -> Option<String> {
    match (&stored.owner, stored.rule(), wanted) {
        (Some(owner), ..) if owner != name => {
            Some(format!("{} belongs to the deployment `{owner}`; --replace takes it over", stored.label(key)))
        }
        (None, Some(old), Content::Rule(new)) if old.definition.class != new.definition.class => Some(format!(
            "it has the key of {}, which no deployment made; give it another Precedence to run both, or deploy with --replace",
            stored.label(key)
        )),
        _ => None,
    }
}
