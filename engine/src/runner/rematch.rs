//! The plan's part in rematching: the rules that may follow a chain, and the chain that a stream took in the end.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::RwLock;
use smallvec::SmallVec;

use super::{Plan, Runner};
use crate::chain::{Chain, Rematch, Step};
use crate::rules::keep_until_rematch;
use crate::stream::{LaterRules, Outcome, RunContext, TraceEvent};
use crate::{Envelope, Rule, Stage};

const MAX_TAKEN_CHAINS: usize = 50_000;

/// The serial of a chain, and the positions of the rules that a stream reached behind it.
type Taken = (u64, SmallVec<[u32; 8]>);

#[derive(Default)]
pub(super) struct TakenChains(RwLock<HashMap<Taken, Arc<Chain>>>);

pub(super) struct PlanRules<'a> {
    pub runner: &'a Runner,
    pub plan: &'a Plan,
}

impl LaterRules for PlanRules<'_> {
    fn rule(&self, place: u32) -> Option<&Rule> {
        self.plan.rules.get(place as usize).map(Arc::as_ref)
    }

    fn matches(&self, after: u32, envelope: &Envelope) -> Vec<u32> {
        self.plan.next_rules(self.plan.rules[after as usize].definition.stage, Some(after), envelope)
    }

    fn step(&self, place: u32, context: RunContext) -> Result<Arc<Step>, String> {
        self.plan.step(self.runner, context, place as usize).map_err(|unavailable| unavailable.reason)
    }
}

impl Plan {
    /// The positions of the rules that run on a message from the start or behind `after`, up to one with Rematch.
    pub fn next_rules(&self, stage: Stage, after: Option<u32>, envelope: &Envelope) -> Vec<u32> {
        let mut positions = self.matches(stage, envelope);
        keep_until_rematch(&mut positions, &self.rules, after);
        positions
    }

    /// The last of these positions, if its rule has Rematch.
    pub fn ending_rematch(&self, positions: &[u32]) -> Option<u32> {
        positions.last().copied().filter(|at| self.rules[*at as usize].definition.rematch)
    }

    /// The rules that may run behind the one at `after`. Its class can set any key, so keys rule none out.
    pub fn rules_behind(&self, after: u32) -> impl Iterator<Item = u32> {
        let first = &self.rules[after as usize].definition;
        (after + 1..self.rules.len() as u32).filter(move |at| {
            let rule = &self.rules[*at as usize].definition;
            rule.enabled && (rule.value_chain, rule.stage) == (first.value_chain, first.stage)
        })
    }

    /// The positions of all the rules that may run on a message, whatever its payload.
    pub fn reachable(&self, stage: Stage, envelope: &Envelope) -> Vec<u32> {
        let mut positions = self.next_rules(stage, None, envelope);
        if let Some(after) = self.ending_rematch(&positions) {
            positions.extend(self.rules_behind(after));
        }
        positions
    }

    /// For the chain of the rules at these positions.
    pub(super) fn rematch_of(&self, positions: &[u32]) -> Option<Rematch> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let position = self.ending_rematch(positions)?;
        let rule = |at: u32| &*self.rules[at as usize];
        let wants_isolation =
            |rule: &Rule| self.catalog.class(&rule.definition.class).is_ok_and(|class| class.wants_isolation());
        let all = positions.iter().copied().chain(self.rules_behind(position));
        let revisions: Vec<i64> = all.map(|at| rule(at).revision).collect();
        Some(Rematch {
            position,
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            wants_isolation: self.rules_behind(position).map(rule).any(wants_isolation),
            revisions: foldhash::quality::FixedState::default().hash_one(revisions),
        })
    }

    /// A chain with the rules that its stream reached behind it. The outcome's positions become those of the result.
    pub(super) fn taken_chain(&self, chain: &Chain, rematch: Rematch, outcome: &mut Outcome) -> Arc<Chain> {
        if !outcome.reached.is_sorted_by_key(|(place, _)| *place) {
            put_in_run_order(chain.steps.len(), outcome);
        }
        let key = (rematch.serial, outcome.reached.iter().map(|(place, _)| *place).collect());
        if let Some(taken) = self.taken.0.read().get(&key) {
            return taken.clone();
        }
        let steps = chain.steps.iter().chain(outcome.reached.iter().map(|(_, step)| step)).cloned().collect();
        let taken = Arc::new(Chain { rematch: Some(rematch), ..Chain::new(steps) });
        let mut chains = self.taken.0.write();
        if chains.len() >= MAX_TAKEN_CHAINS {
            chains.clear();
        }
        chains.insert(key, taken.clone());
        taken
    }
}

/// A stream numbers the rules behind its `first` ones in the order in which it reached them.
fn put_in_run_order(first: usize, Outcome { reached, trace, ending, .. }: &mut Outcome) {
    let mut order: Vec<usize> = (0..first + reached.len()).collect();
    order[first..].sort_by_key(|position| reached[position - first].0);
    reached.sort_by_key(|(place, _)| *place);
    rearrange(&mut ending.times, &order);
    for event in trace {
        match event {
            TraceEvent::Left(position, _) => {
                *position = order.iter().position(|old| old == position).unwrap_or(*position)
            }
            TraceEvent::Counts(counts) => rearrange(counts, &order),
        }
    }
}

fn rearrange<T: Copy + Default>(values: &mut Vec<T>, order: &[usize]) {
    if !values.is_empty() {
        *values = order.iter().map(|old| values.get(*old).copied().unwrap_or_default()).collect();
    }
}
