//! Runs past submissions through the rules in force and through proposed ones, and compares.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::dry_run::{DryRunContext, DryStream, dequeue_while, run_streams, stage_of};
use super::effect::{by_partner, effect};
use super::forwarding::Forwarding;
use super::proposal::Proposal;
use crate::store::Original;
use crate::{
    Difference, Effect, Engine, Envelope, ImportOptions, ImportReport, MessageFilter, Prediction, Result,
    RuleDefinition, Stage, Stop,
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
    /// The same counts for each partner, without the effects that it does not have. See [`Difference::partners`].
    pub partners: BTreeMap<String, BTreeMap<Effect, u64>>,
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
        report: impl FnMut(Difference) -> ControlFlow<()>,
    ) -> Result<Preview> {
        self.compare(&self.propose(definitions, import)?, None, filter, report)
    }

    pub(crate) fn compare(
        &self,
        proposal: &Proposal,
        forwarding: Option<Arc<dyn Forwarding>>,
        filter: &MessageFilter,
        mut report: impl FnMut(Difference) -> ControlFlow<()>,
    ) -> Result<Preview> {
        let engine = &*self.inner;
        let context = DryRunContext::following(engine, forwarding.clone());
        let mut preview = Preview {
            import: proposal.report.clone(),
            counts: Effect::ALL.iter().map(|effect| (*effect, 0)).collect(),
            stopped: 0,
            first_stop: None,
            partners: BTreeMap::new(),
        };
        // A forwarded submission is run as part of the one that it came from, while that is kept. Then it does not count
        // towards the limit.
        let forwarding = forwarding.filter(|_| takes_origins_too(filter));
        let pages = MessageFilter { limit: filter.limit.filter(|_| forwarding.is_none()), ..filter.clone() };
        let mut left = filter.limit.unwrap_or(usize::MAX);
        let compare = |mut originals: Vec<Original>| {
            let origin = |original: &Original| forwarding.as_ref()?.origin(&original.envelope);
            let kept = engine.store.kept_messages(&originals.iter().filter_map(origin).collect::<Vec<_>>())?;
            originals.retain(|original| origin(original).is_none_or(|id| !kept.contains(&id)));
            originals.truncate(left);
            left -= originals.len();
            for few in originals.chunks(SIDE_BY_SIDE) {
                for (original, (current, proposed)) in few.iter().zip(proposal.predict(&context, few)?) {
                    if preview.count(original, current, proposed).is_some_and(|it| report(it).is_break()) {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
            Ok(if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        engine.each_few_originals(&pages, |page| engine.store.submission_ids(page), compare)?;
        Ok(preview)
    }
}

/// Whether the filter sets nothing that a forward changes.
fn takes_origins_too(filter: &MessageFilter) -> bool {
    let MessageFilter { value_chain, since, until, newest_first, limit, .. } = *filter;
    let sender = filter.sender.clone();
    *filter == MessageFilter { value_chain, sender, since, until, newest_first, limit, ..MessageFilter::default() }
}

impl Preview {
    /// Counts a submission, and gives its difference if it has one.
    fn count(&mut self, original: &Original, current: Prediction, proposed: Option<Prediction>) -> Option<Difference> {
        let change = proposed.and_then(|proposed| Some((effect(&current, &proposed)?, proposed)));
        *self.counts.entry(change.as_ref().map_or(Effect::Unchanged, |(effect, _)| *effect)).or_default() += 1;
        let mut partners = Vec::new();
        for (partner, effect) in by_partner(&original.envelope, &current, change.as_ref()) {
            partners.extend((effect != Effect::Unchanged).then(|| partner.clone()));
            *self.partners.entry(partner).or_default().entry(effect).or_default() += 1;
        }
        let Some((effect, proposed)) = change else {
            let stop = current.stops.into_iter().next()?;
            self.stopped += 1;
            self.first_stop.get_or_insert(stop);
            return None;
        };
        Some(Difference { submission: original.summary.clone(), effect, current, proposed, partners })
    }
}

impl Proposal {
    fn agrees(&self, stage: Stage, envelope: &Envelope) -> bool {
        let [current, proposed] = [&*self.current, &self.proposed]
            .map(|plan| plan.reachable(stage, envelope).into_iter().map(|at| Arc::as_ptr(&plan.rules[at as usize])));
        let is_reconfigured = stage == Stage::Dequeue && self.queues.contains_key(&envelope.into());
        !is_reconfigured && current.eq(proposed)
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
            let parted = (!self.agrees(Stage::Enqueue, &original.envelope)).then(|| dry_run.with_queues(&self.queues));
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
        dequeue_while(&self.current, common, |next| self.agrees(stage_of(next), &next.envelope))?;
        for (both, parted) in current.iter().zip(&mut proposed).filter(|(both, _)| !both.queued.is_empty()) {
            parted.get_or_insert_with(|| both.with_queues(&self.queues));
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
