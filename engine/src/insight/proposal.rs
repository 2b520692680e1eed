//! The rules as an import would leave them.

use std::sync::Arc;

use foldhash::HashMap;

use crate::resources::Resources;
use crate::runner::Plan;
use crate::types::Types;
use crate::{Engine, ImportOptions, ImportReport, QueueName, QueueSettings, Result, Rule, RuleDefinition};

pub(crate) struct Proposal {
    pub current: Arc<Plan>,
    /// A rule that does not change is the same `Arc` in both.
    pub proposed: Plan,
    /// Its new rules have the ids that they would get.
    pub report: ImportReport,
    /// The settings of the queues that change.
    pub queues: HashMap<QueueName, QueueSettings>,
}

impl Engine {
    pub(super) fn propose(&self, definitions: &[RuleDefinition], import: ImportOptions) -> Result<Proposal> {
        let report = self.import_rules(definitions, ImportOptions { dry_run: true, ..import })?;
        let current = self.inner.plan()?;
        let types = current.types.clone();
        let resources = current.resources.clone();
        self.proposal_of(current, report, types, resources)
    }

    /// What `current` would be with these changes to its rules, and with these types and resources.
    pub(crate) fn proposal_of(
        &self,
        current: Arc<Plan>,
        mut report: ImportReport,
        types: Types,
        resources: Resources,
    ) -> Result<Proposal> {
        report.added.iter_mut().zip(self.inner.store.last_rule_id()? + 1..).for_each(|(rule, id)| rule.id = id);

        let mut rules: HashMap<i64, Arc<Rule>> = current.rules.iter().map(|rule| (rule.id, rule.clone())).collect();
        report.removed.iter().for_each(|rule| drop(rules.remove(&rule.id)));
        let new = report.added.iter().chain(report.changed.iter().map(|(_, after)| after));
        rules.extend(new.map(|rule| (rule.id, Arc::new(rule.clone()))));
        let proposed = current.propose(&self.inner.runner, rules.into_values().collect(), types, resources);
        Ok(Proposal { current, proposed, report, queues: HashMap::default() })
    }
}
