//! Runs past submissions through the rules in force and through proposed ones, and compares.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::dry_run::{DryRunContext, DryStream, dequeue_while, run_streams};
use super::proposal::Proposal;
use crate::rules::ERROR_PORT;
use crate::store::Original;
use crate::{
    Difference, Effect, Engine, Envelope, ImportOptions, ImportReport, MessageFilter, OutputMessage, Prediction,
    Result, RuleDefinition, Stage, Stop,
};

/// This many submissions are run side by side, with all their output in memory.
const SIDE_BY_SIDE: usize = 50;

/// What a change of rules would do to past submissions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preview {
    /// What the import would do to the rules.
    pub import: ImportReport,
    /// How many submissions had each effect, every effect included.
    pub counts: BTreeMap<Effect, u64>,
    /// How many of the unchanged are stopped under both sets of rules, so that the rules after that point were not tried.
    /// A missing library, or a call that a dry run may not make, does that to all that it matches.
    pub stopped: u64,
    /// The first such stop.
    pub first_stop: Option<Stop>,
}

impl Engine {
    /// Runs the submissions that pass a filter through both stages twice: under today's rules, and under the rules as
    /// [`Engine::import_rules`] would leave them. `report` gets each one that comes out differently, and may stop it.
    ///
    /// It is a dry run, as [`Engine::explain`] is. Each submission is run on its own, with the clock at its arrival.
    pub fn preview(
        &self,
        definitions: &[RuleDefinition],
        import: ImportOptions,
        filter: &MessageFilter,
        mut report: impl FnMut(Difference) -> ControlFlow<()>,
    ) -> Result<Preview> {
        let (engine, proposal) = (&*self.inner, self.propose(definitions, import)?);
        let context = DryRunContext::new(engine);
        let mut counts: BTreeMap<Effect, u64> = Effect::ALL.iter().map(|effect| (*effect, 0)).collect();
        let (mut stopped, mut first_stop) = (0, None);
        let compare = |originals: Vec<Original>| {
            for few in originals.chunks(SIDE_BY_SIDE) {
                for (original, (current, proposed)) in few.iter().zip(proposal.predict(&context, few)?) {
                    let change = proposed.and_then(|proposed| Some((effect(&current, &proposed)?, proposed)));
                    *counts.entry(change.as_ref().map_or(Effect::Unchanged, |(effect, _)| *effect)).or_default() += 1;
                    if let Some((effect, proposed)) = change {
                        let submission = original.summary.clone();
                        if report(Difference { submission, effect, current, proposed }).is_break() {
                            return Ok(ControlFlow::Break(()));
                        }
                    } else if let Some(stop) = current.stops.into_iter().next() {
                        stopped += 1;
                        first_stop.get_or_insert(stop);
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        engine.each_few_originals(filter, |page| engine.store.submission_ids(page), compare)?;
        Ok(Preview { import: proposal.report, counts, stopped, first_stop })
    }
}

impl Proposal {
    fn agrees(&self, stage: Stage, envelope: &Envelope) -> bool {
        let [current, proposed] = [&*self.current, &self.proposed]
            .map(|plan| plan.matches(stage, envelope).into_iter().map(|at| Arc::as_ptr(&plan.rules[at as usize])));
        current.eq(proposed)
    }

    /// Streams are run once for as long as both sets of rules give the same chain. That saves time, and keeps a class
    /// that gives something new on every run from showing up as a change. If the chains never differ, there is no
    /// second prediction.
    fn predict(
        &self,
        context: &DryRunContext,
        originals: &[Original],
    ) -> Result<Vec<(Prediction, Option<Prediction>)>> {
        let start = |original: &Original| {
            let dry_run = context.dry_run(original.summary.id);
            let parted = (!self.agrees(Stage::Enqueue, &original.envelope)).then(|| dry_run.clone());
            (dry_run, parted)
        };
        let (mut current, mut proposed): (Vec<_>, Vec<_>) = originals.iter().map(start).unzip();
        let arrivals =
            || originals.iter().map(|original| DryStream::new(Stage::Enqueue, context.job_of(original), None));
        run_streams(&self.current, current.iter_mut().zip(arrivals()))?;
        let parted =
            proposed.iter_mut().zip(arrivals()).filter_map(|(parted, stream)| Some((parted.as_mut()?, stream)));
        run_streams(&self.proposed, parted)?;

        let common = current.iter_mut().zip(&proposed).filter_map(|(both, parted)| parted.is_none().then_some(both));
        dequeue_while(&self.current, common, |next| self.agrees(Stage::Dequeue, &next.envelope))?;
        for (both, parted) in current.iter().zip(&mut proposed).filter(|(both, _)| !both.queued.is_empty()) {
            parted.get_or_insert_with(|| both.clone());
        }
        dequeue_while(&self.current, &mut current, |_| true)?;
        dequeue_while(&self.proposed, proposed.iter_mut().flatten(), |_| true)?;
        Ok(current
            .into_iter()
            .zip(proposed)
            .map(|(one, other)| (one.prediction, other.map(|it| it.prediction)))
            .collect())
    }
}

fn effect(current: &Prediction, proposed: &Prediction) -> Option<Effect> {
    fn all_alike<T>(some: &[T], others: &[T], alike: impl Fn(&T, &T) -> bool) -> bool {
        some.len() == others.len() && some.iter().zip(others).all(|(one, other)| alike(one, other))
    }
    // A consumer cannot tell which rules a port message has been through, nor which rule gave the same reason.
    let seen = |message: &OutputMessage| Envelope { skip_rules: Vec::new(), ..Envelope::clone(&message.envelope) };
    let same_message = |one: &OutputMessage, other: &OutputMessage| {
        one.payload == other.payload && (one.envelope == other.envelope || seen(one) == seen(other))
    };
    let cause = |stop: &Stop| stop.failure.as_ref().map_or(&stop.reason, |failure| &failure.reason).clone();
    let same_stop = |one: &Stop, other: &Stop| {
        (one.stage, one.fate, &one.queue, cause(one)) == (other.stage, other.fate, &other.queue, cause(other))
    };
    // A stream that drops some of its records, or an order but not its acknowledgement, still gives something.
    let sound = |of: &Prediction| of.deliveries.iter().filter(|it| it.port.as_deref() != Some(ERROR_PORT)).count();
    if all_alike(&current.deliveries, &proposed.deliveries, same_message)
        && all_alike(&current.stops, &proposed.stops, same_stop)
    {
        None
    } else if proposed.count_problems() > current.count_problems() {
        Some(Effect::NewlyFailed)
    } else if proposed.filtered > current.filtered || sound(proposed) < sound(current) {
        Some(Effect::NewlyFiltered)
    } else if proposed.count_problems() < current.count_problems() {
        Some(Effect::Mended)
    } else {
        Some(Effect::Changed)
    }
}
