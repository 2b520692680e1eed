//! Finds rules that cannot run, or that probably do not say what was meant.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::clashes::clashes;
use super::counters::DryCounters;
use super::misses::normalized;
use crate::runner::Plan;
use crate::store::RulesRun;
use crate::stream::RunContext;
use crate::{
    Engine, Envelope, Finding, FindingKind, ImportOptions, Key, Result, RoutingKeys, Rule, RuleDefinition, Stage,
};

impl Engine {
    /// What is or may be wrong with the enabled rules of one value chain or of all: errors first, then by rule.
    pub fn lint(&self, value_chain: Option<i64>) -> Result<Vec<Finding>> {
        self.findings(&*self.inner.plan()?, |of| value_chain.is_none_or(|wanted| wanted == of))
    }

    /// As [`Engine::lint`], if these were all the rules of their value chains. Nothing is saved.
    pub fn lint_definitions(&self, definitions: &[RuleDefinition]) -> Result<Vec<Finding>> {
        let proposal =
            self.propose(definitions, ImportOptions { unchecked: true, replace: true, prune: true, dry_run: true })?;
        let value_chains: HashSet<i64> = definitions.iter().map(|definition| definition.value_chain).collect();
        self.findings(&proposal.proposed, |of| value_chains.contains(&of))
    }

    fn findings(&self, plan: &Plan, is_wanted: impl Fn(i64) -> bool) -> Result<Vec<Finding>> {
        let counters = DryCounters::new(None);
        let mut findings = Vec::new();
        let mut rules = Vec::new();
        for (at, rule) in plan.rules.iter().enumerate() {
            let RuleDefinition { enabled, value_chain, class, .. } = &rule.definition;
            if !enabled || !is_wanted(*value_chain) {
                continue;
            }
            rules.push(rule.clone());
            let finding = |kind, text| Finding { kind, rule: rule.clone(), other: None, text };
            let context = RunContext { is_muted: true, ..plan.context(&counters, true) };
            match plan.step(&self.inner.runner, context, at) {
                Ok(step) => {
                    findings
                        .extend(step.warnings().iter().map(|text| finding(FindingKind::ClassWarning, text.clone())));
                }
                Err(refusal) if plan.catalog.class(class).is_ok() => {
                    findings.push(finding(FindingKind::Refused, refusal.reason));
                }
                Err(refusal) => findings.push(finding(FindingKind::MissingClass, refusal.reason)),
            }
        }
        rules.sort_by_key(|rule| rule.id);
        findings.extend(clashes(&rules));
        let mut groups = HashMap::<_, Vec<Arc<Rule>>>::default();
        for rule in rules {
            groups.entry((rule.definition.value_chain, rule.definition.stage)).or_default().push(rule);
        }
        for ((value_chain, stage), rules) in groups {
            findings.extend(self.unused(plan, value_chain, stage, rules)?);
        }
        findings.sort_by_key(|finding| (!finding.kind.is_error(), finding.rule.id, finding.kind));
        Ok(findings)
    }

    /// The ids of the rules behind a Rematch that the audit trail names, or that no message has had the chance to reach.
    fn used_behind_rematch(&self, plan: &Plan, first: u32, group: &[Arc<Rule>]) -> Result<Vec<i64>> {
        let RuleDefinition { value_chain, stage, .. } = plan.rules[first as usize].definition;
        let RulesRun { ids, last_revision } = self.inner.store.rules_run(value_chain, stage)?;
        // A proposed rule has the revision 0.
        let is_untried = |rule: &Rule| !(1..=last_revision).contains(&rule.revision);
        let ways_are_untried = group.iter().any(|rule| rule.definition.rematch && is_untried(rule));
        let later = plan.rules_behind(first).map(|at| &*plan.rules[at as usize]);
        Ok(later
            .filter(|rule| ways_are_untried || is_untried(rule) || ids.contains(&rule.id))
            .map(|it| it.id)
            .collect())
    }

    /// It finds nothing if the value chain has no kept messages.
    fn unused(&self, plan: &Plan, value_chain: i64, stage: Stage, rules: Vec<Arc<Rule>>) -> Result<Vec<Finding>> {
        let mut used = HashSet::default();
        let mut has_traffic = false;
        // For each value in a rule, the ways in which messages spell it.
        let values = rules.iter().flat_map(|rule| rule.definition.keys.iter());
        let mut spellings: HashMap<(Key, String), BTreeSet<String>> =
            values.map(|(key, value)| ((key, normalized(value)), BTreeSet::new())).collect();
        let mut note_spellings = |keys: &RoutingKeys| {
            for (key, value) in keys.iter() {
                spellings.entry((key, normalized(value))).and_modify(|seen| _ = seen.insert(value.to_owned()));
            }
        };
        let mut rematches = BTreeSet::new();
        self.inner.store.each_route(value_chain, stage, |keys| {
            has_traffic = true;
            note_spellings(&keys);
            let first = plan.next_rules(stage, None, &Envelope { value_chain, keys, ..Envelope::default() });
            rematches.extend(plan.ending_rematch(&first));
            used.extend(first.into_iter().map(|at| plan.rules[at as usize].id));
        })?;
        if let Some(first) = rematches.first() {
            used.extend(self.used_behind_rematch(plan, *first, &rules)?);
            // The keys that Enqueue rules set are those of the stored messages.
            if stage == Stage::Enqueue {
                self.inner.store.each_route(value_chain, Stage::Dequeue, |keys| note_spellings(&keys))?;
            }
        }
        let hint = |(key, value): (Key, &str)| {
            let seen = Some(&spellings[&(key, normalized(value))]).filter(|seen| !seen.contains(value))?;
            Some(format!("; it wants {} `{value}`, and messages have `{}`", key.name(), seen.first()?))
        };
        let finding = |rule: Arc<Rule>| {
            let hints: String = rule.definition.keys.iter().filter_map(hint).collect();
            Finding {
                kind: FindingKind::Unused,
                rule,
                other: None,
                text: format!("it matches none of the kept messages{hints}"),
            }
        };
        Ok(rules.into_iter().filter(|rule| has_traffic && !used.contains(&rule.id)).map(finding).collect())
    }
}
