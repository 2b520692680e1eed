//! A chain: the rules that match one message at one stage, each with its class. `stream` runs it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Rule;
use crate::plugins::{Class, Instance};
use crate::resources::ResourceUses;
use crate::rules::Ports;

/// A rule, with what it takes to run it.
pub(crate) struct Step {
    pub rule: Arc<Rule>,
    pub class: Class,
    pub ports: Ports,
    /// Present once the class has accepted the Config in this process.
    pub instance: OnceLock<Instance>,
    /// What the class warned of when it accepted the Config. Set before the step is used.
    pub warnings: OnceLock<Vec<String>>,
    /// The resources that it asked for then. Set before the step is used.
    pub resources: OnceLock<ResourceUses>,
}

impl Step {
    pub fn new(rule: Arc<Rule>, class: Class) -> Result<Self, String> {
        let ports = Ports::parse(rule.definition.ports.as_deref())?;
        Ok(Self {
            rule,
            class,
            ports,
            instance: OnceLock::new(),
            warnings: OnceLock::new(),
            resources: OnceLock::new(),
        })
    }

    pub fn warnings(&self) -> &[String] {
        self.warnings.get().map_or(&[], Vec::as_slice)
    }

    pub fn resources(&self) -> &ResourceUses {
        static NONE: ResourceUses = ResourceUses::new();
        self.resources.get().unwrap_or(&NONE)
    }

    /// The name and revision of each resource file that it asked for.
    pub fn resource_revisions(&self) -> impl Iterator<Item = (&String, i64)> {
        self.resources().values().flatten().map(|file| (&file.name, file.revision))
    }
}

/// One rule of a chain that ran.
// Its JSON is stored: add fields, but never rename one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChainLink {
    /// The rule's id.
    pub rule: i64,
    /// The rule's revision at the time.
    pub revision: i64,
    /// Its class.
    pub class: String,
    /// SHA-256 of the class's library, or for a linked library its crate and version.
    pub library_hash: String,
    /// The revision of each resource file that the class asked for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, i64>,
}

/// The rules that match one message at one stage, ready to run.
pub(crate) struct Chain {
    pub steps: Vec<Arc<Step>>,
    /// The JSON of its [`ChainLink`]s.
    pub links: String,
    /// A hash of `links`, so that every process stores a chain under one id. None for an empty chain.
    pub id: Option<i64>,
    /// Present if it ends at a rule with Rematch. The rules after that one are found as the stream runs.
    pub rematch: Option<Rematch>,
}

/// What is known beforehand of the rules that may follow a chain's rule with Rematch.
#[derive(Clone, Copy)]
pub(crate) struct Rematch {
    /// That rule's position in the plan.
    pub position: u32,
    /// No other chain of this process has it, so answers can be cached under it.
    pub serial: u64,
    /// Whether any of the later rules needs a worker.
    pub wants_isolation: bool,
    /// A hash of the revisions of the chain's rules and of all later ones.
    pub revisions: u64,
}

impl Chain {
    pub fn new(steps: Vec<Arc<Step>>) -> Self {
        let link = |step: &Arc<Step>| ChainLink {
            rule: step.rule.id,
            revision: step.rule.revision,
            class: step.rule.definition.class.clone(),
            library_hash: step.class.library.hash.clone(),
            resources: step.resource_revisions().map(|(name, revision)| (name.clone(), revision)).collect(),
        };
        let links = serde_json::to_string(&steps.iter().map(link).collect::<Vec<_>>()).expect("links are plain data");
        let id = Sha256::digest(&links).first_chunk().map(|start| i64::from_le_bytes(*start));
        Self { id: id.filter(|_| !steps.is_empty()), steps, links, rematch: None }
    }

    /// Whether it runs in a worker whatever the size of the message.
    pub fn wants_isolation(&self) -> bool {
        self.steps.iter().any(|step| step.class.wants_isolation())
            || self.rematch.is_some_and(|rematch| rematch.wants_isolation)
    }
}
