//! One form for all that a deployment manages, so that comparing, saving and undoing are written once.
// The JSON of an `Edit` is stored: add fields with defaults, and rename none.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{DeploymentChange, QueueName, QueueSettings, ResourceRevision, Rule, RuleDefinition};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ItemKind {
    Rule,
    Resource,
    Type,
    Queue,
}

impl ItemKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rule => "rule",
            Self::Resource => "resource",
            Self::Type => "type",
            Self::Queue => "queue",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ItemKey {
    pub kind: ItemKind,
    pub value_chain: i64,
    /// For a rule, the JSON of the rest of its key.
    pub name: String,
}

impl ItemKey {
    pub fn new(kind: ItemKind, value_chain: i64, name: &str) -> Self {
        Self { kind, value_chain, name: name.to_owned() }
    }

    pub fn of_rule(rule: &RuleDefinition) -> Self {
        let name = serde_json::to_string(&(&rule.keys, rule.stage, rule.precedence)).expect("a key is plain data");
        Self { kind: ItemKind::Rule, value_chain: rule.value_chain, name }
    }

    pub fn queue(&self) -> QueueName {
        QueueName::new(self.value_chain, &self.name)
    }
}

/// Not for rules, whose key is not meant for people.
impl fmt::Display for ItemKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} `{}`", self.kind.name(), self.name)?;
        if self.value_chain == 1 { Ok(()) } else { write!(f, " of value chain {}", self.value_chain) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Content {
    Rule(Box<Rule>),
    /// Its bytes are in the history of resources, or else in the deployment.
    Resource(ResourceRevision),
    Type(String),
    /// Never paused.
    Queue(QueueSettings),
}

/// Ids and revisions do not count.
impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Rule(one), Self::Rule(other)) => one.definition == other.definition,
            (Self::Resource(one), Self::Resource(other)) => one.sha256 == other.sha256,
            (Self::Type(one), Self::Type(other)) => one == other,
            (Self::Queue(one), Self::Queue(other)) => one == other,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Item {
    pub content: Content,
    /// The name of the deployment that owns it.
    pub owner: Option<String>,
}

/// All that a database has. A queue that has the default settings and no owner is left out.
pub(crate) type Items = BTreeMap<ItemKey, Item>;

impl Item {
    pub fn rule(&self) -> Option<&Rule> {
        if let Content::Rule(rule) = &self.content { Some(rule) } else { None }
    }

    pub fn rule_mut(&mut self) -> Option<&mut Rule> {
        if let Content::Rule(rule) = &mut self.content { Some(rule) } else { None }
    }

    pub fn file(&self) -> Option<&ResourceRevision> {
        if let Content::Resource(file) = &self.content { Some(file) } else { None }
    }

    pub fn schema(&self) -> Option<&String> {
        if let Content::Type(schema) = &self.content { Some(schema) } else { None }
    }

    pub fn settings(&self) -> Option<&QueueSettings> {
        if let Content::Queue(settings) = &self.content { Some(settings) } else { None }
    }

    /// What an error calls it.
    pub fn label(&self, key: &ItemKey) -> String {
        self.rule().map_or_else(|| key.to_string(), |rule| format!("rule {} ({})", rule.id, rule.definition.class))
    }
}

/// A change of an item's content, or only of its owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub key: ItemKey,
    pub before: Option<Item>,
    pub after: Option<Item>,
}

impl Edit {
    pub fn changes_content(&self) -> bool {
        self.before.as_ref().map(|item| &item.content) != self.after.as_ref().map(|item| &item.content)
    }

    /// One part of the item, before and after.
    pub fn both<'a, T>(&'a self, part: impl Fn(&'a Item) -> Option<T>) -> (Option<T>, Option<T>) {
        (self.before.as_ref().and_then(&part), self.after.as_ref().and_then(&part))
    }

    pub fn change(&self) -> Option<DeploymentChange> {
        let ItemKey { kind, value_chain, name } = self.key.clone();
        self.changes_content().then(|| match kind {
            ItemKind::Rule => {
                let (before, after) = self.both(|item| item.rule().cloned().map(Box::new));
                DeploymentChange::Rule { before, after }
            }
            ItemKind::Resource => {
                let (before, after) = self.both(|item| item.file().cloned());
                DeploymentChange::Resource { before, after }
            }
            ItemKind::Type => {
                let (before, after) = self.both(|item| item.schema().cloned());
                DeploymentChange::Type { value_chain, name, before, after }
            }
            ItemKind::Queue => {
                let (before, after) = self.both(|item| item.settings().cloned());
                DeploymentChange::Queue { name: self.key.queue(), before, after }
            }
        })
    }
}
