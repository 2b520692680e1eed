//! Changes a rule only if nobody else has since it was read. The check and the change are one transaction.

use foldhash::HashSet;

use super::rules::save;
use crate::queue::Engine;
use crate::store::RuleEdits;
use crate::{Error, Result, Rule, RuleAction, RuleDefinition, RuleRevision};

/// Why a rule was left as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuleConflict {
    /// It has been edited or removed since that revision.
    Changed,
    /// It was removed, and is already back as the rule with this id.
    Restored(i64),
}

impl Engine {
    /// Replaces what a rule says, if `revision` is still the last in its history. A removed rule returns under a new id.
    ///
    /// With `unchecked`, class and Config are not checked, for a library that is deployed later.
    ///
    /// ```
    /// use message_transform::{RuleConflict, RuleDefinition, Stage};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let engine = message_transform::Engine::builder(folder.path().join("orders.db")).open()?;
    /// let read = engine.add_rule_unchecked(RuleDefinition::new("acme.AddTax", Stage::Enqueue))?;
    /// let edit = |precedence| read.definition.clone().precedence(precedence);
    /// assert!(engine.edit_rule_at(read.id, read.revision, edit(1), true)?.is_ok());
    /// assert_eq!(engine.edit_rule_at(read.id, read.revision, edit(2), true)?, Err(RuleConflict::Changed));
    /// # Ok::<(), message_transform::Error>(())
    /// ```
    pub fn edit_rule_at(
        &self,
        id: i64,
        revision: i64,
        definition: RuleDefinition,
        unchecked: bool,
    ) -> Result<Result<Rule, RuleConflict>> {
        self.check_rule(&definition, !unchecked)?;
        self.inner.store.edit_rules(&self.actor, |table| {
            let history = table.history(Some(id))?;
            let last = history.last().ok_or_else(|| Error::no_rule(id))?;
            if last.rule.revision != revision {
                return Ok(Err(RuleConflict::Changed));
            }
            if last.action != RuleAction::Removed {
                return save(table, Some(id), &definition).map(Ok);
            }
            match successor(table, &history, revision)? {
                Some(successor) => Ok(Err(RuleConflict::Restored(successor))),
                None => save(table, None, &definition).map(Ok),
            }
        })
    }

    /// Deletes a rule if `revision` is still its own, and gives it as it was.
    pub fn remove_rule_at(&self, id: i64, revision: i64) -> Result<Result<Rule, RuleConflict>> {
        self.inner.store.edit_rules(&self.actor, |table| match table.get(id)?.revision == revision {
            true => table.remove(id).map(Ok),
            false => Ok(Err(RuleConflict::Changed)),
        })
    }

    /// The last `limit` changes before a revision to the rules of one value chain or of all, newest first.
    #[doc(hidden)]
    pub fn rule_history_before(
        &self,
        value_chain: Option<i64>,
        before: i64,
        limit: usize,
    ) -> Result<Vec<RuleRevision>> {
        self.inner.store.rule_history_before(value_chain, before, limit)
    }
}

/// The living rule that a removed one came back as, by whatever client: one that was added later as a copy of one of
/// its revisions, or of a revision of such a copy.
fn successor(table: &mut RuleEdits, history: &[RuleRevision], removal: i64) -> Result<Option<i64>> {
    let later = table.history_after(removal)?;
    let mut versions: Vec<&RuleDefinition> = history.iter().map(|entry| &entry.rule.definition).collect();
    let mut living = HashSet::default();
    for RuleRevision { action, rule, .. } in &later {
        match action {
            RuleAction::Added if versions.contains(&&rule.definition) => _ = living.insert(rule.id),
            RuleAction::Changed if living.contains(&rule.id) => versions.push(&rule.definition),
            RuleAction::Removed => _ = living.remove(&rule.id),
            _ => {}
        }
    }
    Ok(living.into_iter().min())
}
