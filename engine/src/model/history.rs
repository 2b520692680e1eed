//! The record of changes to rules.

use chrono::{DateTime, Utc};

use super::state::words;
use crate::{Error, Result, Rule};

words! {
    /// What a change did to a rule.
    RuleAction, "action" {
        /// It made the rule.
        Added = "added",
        /// It edited the rule.
        Changed = "changed",
        /// It deleted or displaced the rule.
        Removed = "removed",
    }
}

/// One change to a rule, by whatever client.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuleRevision {
    /// What happened.
    pub action: RuleAction,
    /// When.
    pub at: DateTime<Utc>,
    /// Who made it. A change by SQL has none. See [`Engine::acting_as`](crate::Engine::acting_as).
    pub actor: Option<String>,
    /// The rule as the change left it, or as it was when it was removed. Its `revision` names this entry.
    pub rule: Rule,
}
