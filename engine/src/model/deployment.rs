//! A set of rules, resources, types and queue settings that is made true as a whole.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};

use crate::{QueueName, QueueSettings, ResourceRevision, Rule, RuleDefinition};

/// What [`Engine::deploy`](crate::Engine::deploy) makes true.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Deployment {
    /// It owns what it makes, and removes only what was deployed under the same name.
    pub name: String,
    /// For the history, such as a commit.
    pub note: Option<String>,
    /// New rules get their ids in this order.
    pub rules: Vec<RuleDefinition>,
    /// Each resource file, by value chain and name.
    pub resources: BTreeMap<(i64, String), Vec<u8>>,
    /// The names of those that others keep up to date: they are added if missing, and never overwritten.
    pub initial_resources: BTreeSet<String>,
    /// Each JSON Schema, by value chain and name.
    pub types: BTreeMap<(i64, String), String>,
    /// `paused` is ignored: a deployment neither pauses nor resumes a queue.
    pub queues: BTreeMap<QueueName, QueueSettings>,
}

impl Deployment {
    /// An empty deployment.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            note: None,
            rules: Vec::new(),
            resources: BTreeMap::new(),
            initial_resources: BTreeSet::new(),
            types: BTreeMap::new(),
            queues: BTreeMap::new(),
        }
    }
}

/// How a deployment is made or undone. By default it checks classes, and removes only what it owns.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct DeployOptions {
    /// Reports, and saves nothing. Rules that would be added have the id 0.
    pub dry_run: bool,
    /// Also removes what no deployment owns, in the value chains that this one names.
    pub prune: bool,
    /// Takes over what another deployment owns, and lets a rule that none owns change its class. For an undo, it
    /// overwrites what has been changed since.
    pub replace: bool,
    /// Saves rules without checking class and Config, for a library that is deployed later.
    pub unchecked: bool,
}

/// One thing that a deployment adds, changes or removes. `before` is absent for the first, and `after` for the last.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "every variant has the same fields")]
#[expect(clippy::large_enum_variant, reason = "its fields are released API")]
pub enum DeploymentChange {
    /// A rule.
    #[non_exhaustive]
    Rule { before: Option<Box<Rule>>, after: Option<Box<Rule>> },
    /// A resource file. One that is not saved has the revision 0.
    #[non_exhaustive]
    Resource { before: Option<ResourceRevision>, after: Option<ResourceRevision> },
    /// A message type's JSON Schema.
    #[non_exhaustive]
    Type { value_chain: i64, name: String, before: Option<String>, after: Option<String> },
    /// A queue's settings. Without any it has the defaults, and it keeps its messages.
    #[non_exhaustive]
    Queue { name: QueueName, before: Option<QueueSettings>, after: Option<QueueSettings> },
}

/// A deployment that changed something.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeploymentRecord {
    /// Counts the deployments of a database.
    pub id: i64,
    /// See [`Deployment::name`].
    pub name: String,
    /// See [`Deployment::note`].
    pub note: Option<String>,
    /// When it was made.
    pub deployed_at: DateTime<Utc>,
    /// When it was undone, if it was.
    pub undone_at: Option<DateTime<Utc>>,
    /// What it changed.
    pub changes: Vec<DeploymentChange>,
}
