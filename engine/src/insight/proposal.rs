//! The rules as an import would leave them.

use std::sync::Arc;

use foldhash::HashMap;

use crate::runner::Plan;
use crate::{Engine, ImportOptions, ImportReport, Result, Rule, RuleDefinition};

pub(super) struct Proposal {
    pub current: Arc<Plan>,
    /// A rule that does not change is the same `Arc` in both.
    pub proposed: Plan,
    /// Its new rules have the ids that they would get.
    pub report: ImportReport,
}

impl Engine {
    pub(super) fn propose(&self, definitions: &[RuleDefinition], import: ImportOptions) -> Result<Proposal> {
        let mut report = self.import_rules(definitions, ImportOptions { dry_run: true, ..import })?;
        let current = self.inner.plan()?;
        report.added.iter_mut().zip(self.inner.store.last_rule_id()? + 1..).for_each(|(rule, id)| rule.id = id);

        let mut rules: HashMap<i64, Arc<Rule>> = current.rules.iter().map(|rule| (rule.id, rule.clone())).collect();
        report.removed.iter().for_each(|rule| drop(rules.remove(&rule.id)));
        let new = report.added.iter().chain(report.changed.iter().map(|(_, after)| after));
        rules.extend(new.map(|rule| (rule.id, Arc::new(rule.clone()))));
        let rules = rules.into_values().collect();
        let proposed = current.propose(&self.inner.runner, rules, current.types.clone(), current.resources.clone());
        Ok(Proposal { current, proposed, report })
    }
}
