//! One moment's rules, types, resources and classes, and the chain that they give each message.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::Runner;
use super::rematch::TakenChains;
use crate::chain::{Chain, Step};
use crate::plugins::Catalog;
use crate::resources::Resources;
use crate::rules::{Matcher, keep_until_rematch};
use crate::stream::{Counters, NoMarks, RunContext};
use crate::types::Types;
use crate::{Envelope, Rule, Stage};

/// A refusal may have a temporary cause, such as a worker that could not start, so the check is repeated after this.
const RECHECK_AFTER: Duration = Duration::from_secs(5);
const MAX_CACHED_CHAINS: usize = 50_000;

/// A matching rule that cannot run, and so must not be skipped.
pub(crate) struct Unavailable {
    pub rule: Arc<Rule>,
    pub reason: String,
}

#[derive(Clone, Default)]
enum Readiness {
    #[default]
    Unknown,
    Ready(Arc<Step>),
    Refused {
        reason: String,
        until: Instant,
    },
}

pub(crate) struct Plan {
    /// In run order.
    pub rules: Vec<Arc<Rule>>,
    pub types: Types,
    pub resources: Resources,
    pub catalog: Arc<Catalog>,
    matcher: Matcher,
    readiness: Vec<Mutex<Readiness>>,
    chains: RwLock<HashMap<Vec<u32>, Arc<Chain>>>,
    pub(super) taken: TakenChains,
}

impl Plan {
    pub fn new(mut rules: Vec<Arc<Rule>>, types: Types, resources: Resources, catalog: Arc<Catalog>) -> Self {
        rules.sort_by_key(|rule| rule.run_order());
        let matcher = Matcher::new(rules.iter().map(Arc::as_ref));
        let readiness = rules.iter().map(|_| Mutex::default()).collect();
        Self {
            rules,
            types,
            resources,
            catalog,
            matcher,
            readiness,
            chains: RwLock::default(),
            taken: TakenChains::default(),
        }
    }

    /// Takes over the configured classes that are still right, so that one edit does not configure every rule again.
    pub fn inherit(&mut self, earlier: &Plan) {
        if self.types != earlier.types {
            return;
        }
        let ready = earlier.readiness.iter().filter_map(|readiness| match readiness.try_lock().as_deref() {
            Some(Readiness::Ready(step)) => Some((step.rule.id, step.clone())),
            _ => None,
        });
        let ready: HashMap<i64, Arc<Step>> = ready.collect();
        for (rule, readiness) in self.rules.iter().zip(&mut self.readiness) {
            let Some(step) = ready.get(&rule.id).filter(|step| step.rule == *rule) else { continue };
            let class = self.catalog.class(&rule.definition.class);
            if class.is_ok_and(|class| Arc::ptr_eq(&class.library, &step.class.library))
                && self.resources.still_has(rule.definition.value_chain, step.resources())
            {
                *readiness.get_mut() = Readiness::Ready(step.clone());
            }
        }
    }

    pub fn context<'a>(&'a self, counters: &'a dyn Counters, dry_run: bool) -> RunContext<'a> {
        RunContext {
            types: &self.types,
            resources: &self.resources,
            counters,
            marks: &NoMarks,
            dry_run,
            is_muted: false,
        }
    }

    /// The positions in `rules` of those that match a message as it is now.
    pub fn matches(&self, stage: Stage, envelope: &Envelope) -> Vec<u32> {
        let mut positions = self.matcher.matches(envelope.value_chain, stage, &envelope.keys);
        positions.retain(|at| !envelope.skip_rules.contains(&self.rules[*at as usize].id));
        positions
    }

    pub fn chain(
        &self,
        runner: &Runner,
        context: RunContext,
        stage: Stage,
        envelope: &Envelope,
    ) -> Result<Arc<Chain>, Unavailable> {
        self.chain_of(runner, context, self.matches(stage, envelope))
    }

    /// The chain of these matching rules, which ends at the first with Rematch.
    fn chain_of(&self, runner: &Runner, context: RunContext, positions: Vec<u32>) -> Result<Arc<Chain>, Unavailable> {
        if let Some(chain) = self.chains.read().get(&positions) {
            return Ok(chain.clone());
        }
        let mut first = positions.clone();
        keep_until_rematch(&mut first, &self.rules, None);
        let chain = if first.len() < positions.len() {
            self.chain_of(runner, context, first)?
        } else {
            let steps = first.iter().map(|at| self.step(runner, context, *at as usize)).collect::<Result<_, _>>()?;
            Arc::new(Chain { rematch: self.rematch_of(&first), ..Chain::new(steps) })
        };
        let mut chains = self.chains.write();
        if chains.len() >= MAX_CACHED_CHAINS {
            chains.clear();
        }
        chains.insert(positions, chain.clone());
        Ok(chain)
    }

    /// The rule at a position, with its class configured.
    pub fn step(&self, runner: &Runner, context: RunContext, position: usize) -> Result<Arc<Step>, Unavailable> {
        let (rule, mut readiness) = (&self.rules[position], self.readiness[position].lock());
        let unavailable = |reason: &String| Unavailable { rule: rule.clone(), reason: reason.clone() };
        match &*readiness {
            Readiness::Ready(step) => return Ok(step.clone()),
            Readiness::Refused { reason, until } if Instant::now() < *until => return Err(unavailable(reason)),
            _ => {}
        }
        let started = Instant::now();
        let prepared = self.prepare(runner, context, rule.clone());
        *readiness = match &prepared {
            Ok(step) => Readiness::Ready(step.clone()),
            // A class that hangs on its Config must not take up most of the engine's time.
            Err(reason) => Readiness::Refused {
                reason: reason.clone(),
                until: Instant::now() + RECHECK_AFTER.max(started.elapsed() * 20),
            },
        };
        prepared.map_err(|reason| unavailable(&reason))
    }

    /// Finds the class of any rule, saved or not, and has it take the Config.
    pub fn prepare(&self, runner: &Runner, context: RunContext, rule: Arc<Rule>) -> Result<Arc<Step>, String> {
        let class = self.catalog.class(&rule.definition.class)?.clone();
        let step = Arc::new(Step::new(rule, class)?);
        let warnings = runner.check(&step, context)?;
        // A rule that is not yet saved has no id.
        let rule = Some(step.rule.id).filter(|id| *id != 0);
        let class = &step.rule.definition.class;
        for warning in warnings.iter().filter(|_| !context.is_muted) {
            tracing::warn!(target: "message_transform::class", rule, "{class}: {warning}");
        }
        step.warnings.get_or_init(|| warnings);
        Ok(step)
    }
}
