//! What a deployment changes, in words for the terminal, Markdown and JSON alike.

use std::collections::BTreeSet;

use message_transform::{DeploymentChange, Engine, QueueName, QueueSettings, ResourceRevision, Rule};
use serde::Serialize;

use crate::args::envelope::queue_text;
use crate::args::queue_settings;
use crate::commands::rules::text::{changed_fields, matches};
use crate::deployment::DeploymentFiles;
use crate::diff::{self, Change};

/// A longer value is compared in parts.
const SHORT: usize = 200;
const MOST_COMPARED_BYTES: u64 = 4 << 20;

/// One thing that is added, changed or removed.
#[derive(Serialize)]
pub struct Summary {
    pub action: &'static str,
    pub kind: &'static str,
    pub value_chain: i64,
    /// A rule's class, stage and keys.
    pub name: String,
    /// The id of a rule that has one.
    pub rule: Option<i64>,
    pub changes: Vec<Change>,
}

impl Summary {
    pub fn of(change: &DeploymentChange) -> Option<Self> {
        Some(match change {
            DeploymentChange::Rule { before, after, .. } => Self::of_rule(before.as_deref(), after.as_deref())?,
            DeploymentChange::Resource { before, after, .. } => {
                let ResourceRevision { value_chain, name, .. } = after.as_ref().or(before.as_ref())?;
                let size = |file: &ResourceRevision| Some(format!("{} bytes", file.size));
                let sizes = |(old, new)| Change { place: String::new(), before: size(old), after: size(new) };
                let changes = before.iter().zip(after).map(sizes).collect();
                Self { changes, ..Self::new("resource", *value_chain, name, before, after) }
            }
            DeploymentChange::Type { value_chain, name, before, after, .. } => {
                let changes =
                    before.iter().zip(after).flat_map(|(old, new)| diff::payloads(old.as_bytes(), new.as_bytes()));
                Self { changes: changes.collect(), ..Self::new("type", *value_chain, name, before, after) }
            }
            DeploymentChange::Queue { name, before, after, .. } => Self {
                changes: settings_changes(before, after),
                ..Self::new("queue", name.value_chain, &name.name, before, after)
            },
            _ => return None,
        })
    }

    /// The same, with a resource that is text compared line by line, unless it is large or no longer kept.
    pub fn with_contents(change: &DeploymentChange, engine: &Engine, files: Option<&DeploymentFiles>) -> Option<Self> {
        let mut summary = Self::of(change)?;
        let content = |ResourceRevision { value_chain, name, revision, size, .. }: &ResourceRevision| {
            let bytes = match revision {
                _ if *size > MOST_COMPARED_BYTES => None,
                0 => files?.deployment.resources.get(&(*value_chain, name.clone())).cloned(),
                _ => engine.resource(*value_chain, name, Some(*revision)).ok(),
            };
            String::from_utf8(bytes?).ok()
        };
        if let DeploymentChange::Resource { before: Some(before), after: Some(after), .. } = change
            && let Some((old, new)) = content(before).zip(content(after))
        {
            summary.changes = diff::payloads(old.as_bytes(), new.as_bytes());
        }
        Some(summary)
    }

    fn new<T>(kind: &'static str, value_chain: i64, name: &str, before: &Option<T>, after: &Option<T>) -> Self {
        let action = if before.is_none() { "added" } else { after.as_ref().map_or("removed", |_| "changed") };
        Self { action, kind, value_chain, name: name.to_owned(), rule: None, changes: Vec::new() }
    }

    fn of_rule(before: Option<&Rule>, after: Option<&Rule>) -> Option<Self> {
        let Rule { id, definition: rule, .. } = after.or(before)?;
        let name = format!("{} on {} for {}", rule.class, rule.stage, matches(rule));
        let mut summary = Self::new("rule", rule.value_chain, &name, &before, &after);
        summary.rule = Some(*id).filter(|id| *id != 0);
        if let (Some(Rule { definition: old, .. }), Some(_)) = (before, after) {
            let changes =
                |field: crate::rule_file::Field| value_changes(&field.to_string(), field.get(old), field.get(rule));
            summary.changes = changed_fields(Some(old), Some(rule)).flat_map(changes).collect();
        }
        Some(summary)
    }

    /// Such as `rule 3: std.Jq on Enqueue for every message`.
    pub fn subject(&self) -> String {
        let name = queue_text(&QueueName::new(self.value_chain, &self.name));
        match (self.kind, self.rule) {
            ("rule", Some(id)) => format!("rule {id}: {name}"),
            ("rule", None) => format!("rule: {name}"),
            ("queue", _) => format!("the settings of {name}"),
            (kind, _) => format!("{kind} {name}"),
        }
    }

    pub fn heading(&self) -> String {
        format!("{} {}", self.action, self.subject())
    }
}

fn value_changes(place: &str, before: Option<String>, after: Option<String>) -> Vec<Change> {
    match (before, after) {
        (Some(old), Some(new)) if [&old, &new].iter().any(|text| text.len() > SHORT || text.contains('\n')) => {
            diff::payloads(old.as_bytes(), new.as_bytes()).into_iter().map(|change| change.within(place)).collect()
        }
        (before, after) => vec![Change { place: place.to_owned(), before, after }],
    }
}

fn settings_changes(before: &Option<QueueSettings>, after: &Option<QueueSettings>) -> Vec<Change> {
    let [old, new] = [before, after].map(|settings| queue_settings::fields(&settings.clone().unwrap_or_default()));
    let present = |text: String| Some(text).filter(|text| !text.is_empty());
    let differing = old.into_iter().zip(new).filter(|(old, new)| old != new);
    differing.flat_map(|((name, old), (_, new))| value_changes(name, present(old), present(new))).collect()
}

/// Such as `2 added, 1 changed, 0 removed`.
pub fn totals(summaries: &[Summary]) -> String {
    let total = |action| format!("{} {action}", summaries.iter().filter(|it| it.action == action).count());
    ["added", "changed", "removed"].map(total).join(", ")
}

/// The value chains in which something changes.
pub fn value_chains(summaries: &[Summary]) -> BTreeSet<i64> {
    summaries.iter().map(|summary| summary.value_chain).collect()
}
