//! Has the classes take their rules as a deployment would leave them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::difference::Draft;
use super::item::{Item, ItemKey, ItemKind, Items};
use crate::insight::{Proposal, clashes};
use crate::runner::Plan;
use crate::stream::{MemoryCounters, RunContext};
use crate::{Engine, Finding, FindingKind, ImportReport, Result, Rule};

impl Engine {
    /// The plan in force, and the one that the draft would give.
    pub(super) fn propose_draft(&self, stored: &Items, draft: &mut Draft) -> Result<Proposal> {
        let current = self.inner.plan()?;
        let mut items: BTreeMap<&ItemKey, &Item> = stored.iter().collect();
        let mut report = ImportReport::default();
        let mut queues = foldhash::HashMap::default();
        for edit in draft.edits.iter().filter(|edit| edit.changes_content()) {
            match &edit.after {
                Some(item) => items.insert(&edit.key, item),
                None => items.remove(&edit.key),
            };
            match edit.both(|item| item.rule().cloned()) {
                (None, Some(after)) => report.added.push(after),
                (Some(before), Some(after)) => report.changed.push((before, after)),
                (Some(before), None) => report.removed.push(before),
                (None, None) => {}
            }
            if edit.key.kind == ItemKind::Queue {
                queues.insert(edit.key.queue(), edit.both(Item::settings).1.cloned().unwrap_or_default());
            }
        }
        report.unchanged = draft.positions.len().saturating_sub(report.added.len() + report.changed.len());
        let types =
            items.iter().filter_map(|(key, item)| Some(((key.value_chain, key.name.clone()), item.schema()?.clone())));
        let resources = current.resources.with(&draft.files, self.limits()).unwrap_or_else(|error| {
            draft.mistakes.push((None, error.to_string()));
            current.resources.clone()
        });
        let proposal = self.proposal_of(current, report, types.collect(), resources)?;
        Ok(Proposal { queues, ..proposal })
    }

    /// Adds to the draft's mistakes each of its own rules that cannot run, and each other rule that it would stop.
    /// Gives the warnings.
    pub(super) fn check_classes(
        &self,
        Proposal { current, proposed, .. }: &Proposal,
        draft: &mut Draft,
    ) -> Vec<Finding> {
        let counters = MemoryCounters::default();
        let configure = |plan: &Plan, at: usize| {
            plan.step(&self.inner.runner, RunContext { is_muted: true, ..plan.context(&counters, true) }, at)
        };
        let is_stopped_already = |rule: &Arc<Rule>| {
            let at = current.rules.iter().position(|old| old == rule);
            at.is_some_and(|at| configure(current, at).is_err())
        };
        let refused: BTreeSet<usize> = draft.mistakes.iter().filter_map(|(position, _)| *position).collect();
        let touched: BTreeSet<i64> = draft.edits.iter().map(|edit| edit.key.value_chain).collect();
        let is_affected = |rule: &Rule| {
            let value_chain = &rule.definition.value_chain;
            rule.definition.enabled && (draft.value_chains.contains(value_chain) || touched.contains(value_chain))
        };
        let mut warnings = Vec::new();
        let mut mistakes = Vec::new();
        let mut rules = Vec::new();
        for (at, rule) in proposed.rules.iter().enumerate().filter(|(_, rule)| is_affected(rule)) {
            rules.push(rule.clone());
            let class = &rule.definition.class;
            match (configure(proposed, at), draft.positions.get(&ItemKey::of_rule(&rule.definition))) {
                (Ok(step), Some(_)) => warnings.extend(step.warnings().iter().map(|text| Finding {
                    kind: FindingKind::ClassWarning,
                    rule: rule.clone(),
                    other: None,
                    text: text.clone(),
                })),
                (Err(refusal), Some(position)) if !refused.contains(position) => {
                    let is_known = proposed.catalog.class(class).is_ok();
                    let why = if is_known { format!("{class}: {}", refusal.reason) } else { refusal.reason };
                    mistakes.push((Some(*position), why));
                }
                (Err(refusal), None) if !is_stopped_already(rule) => {
                    mistakes
                        .push((None, format!("rule {} ({class}) could no longer run: {}", rule.id, refusal.reason)));
                }
                _ => {}
            }
        }
        let removed = draft.files.iter().filter(|(_, content)| content.is_none()).map(|((_, name), _)| name);
        for name in removed {
            for (_, why) in mistakes.iter_mut().filter(|(_, why)| why.contains(&format!("no resource `{name}`"))) {
                *why += &format!("; this deployment removes `{name}`");
            }
        }
        draft.mistakes.extend(mistakes);
        // Ids decide between such rules, and another database may have given them in another order.
        rules.sort_by_key(|rule| rule.id);
        warnings.extend(clashes(&rules).into_iter().filter(|finding| finding.kind == FindingKind::Overlap));
        warnings
    }
}
