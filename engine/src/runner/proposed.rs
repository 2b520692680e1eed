//! The plan that a change would give, which is tried before anything is saved.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Plan, Runner};
use crate::Rule;
use crate::resources::Resources;
use crate::stream::{MemoryCounters, RunContext};
use crate::types::Types;

impl Plan {
    /// A plan of other rules, types and resources, with the same classes.
    ///
    /// A rule stays the same `Arc` as in this plan only if the other types and resources cannot change what it does.
    pub fn propose(&self, runner: &Runner, mut rules: Vec<Arc<Rule>>, types: Types, resources: Resources) -> Plan {
        let counters = MemoryCounters::default();
        let context = RunContext { is_muted: true, ..self.context(&counters, true) };
        let positions: HashMap<_, usize> = self.rules.iter().map(Arc::as_ptr).zip(0..).collect();
        let has_same_types = types == self.types;
        let has_same_files = |rule: &Rule, at: usize| {
            let step = || self.step(runner, context, at);
            resources.is_same(&self.resources)
                || !rule.definition.enabled
                || step().is_ok_and(|step| resources.still_has(rule.definition.value_chain, step.resources()))
        };
        for rule in &mut rules {
            if positions.get(&Arc::as_ptr(rule)).is_some_and(|at| !has_same_types || !has_same_files(rule, *at)) {
                *rule = Arc::new(Rule::clone(rule));
            }
        }
        let mut proposed = Plan::new(rules, types, resources, self.catalog.clone());
        proposed.inherit(self);
        proposed
    }
}
