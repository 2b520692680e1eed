//! Explains a message rule by rule.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use foldhash::{HashMap, HashSet};

use super::dry_run::{DryRun, DryRunContext, DryStream, stage_of};
use super::misses::{Course, Untaken, untaken};
use crate::runner::Plan;
use crate::stream::{Job, Output, RuleCounts, TraceEvent};
use crate::{
    Engine, Envelope, Explanation, NewMessage, OutputMessage, Prediction, Result, RoutingKeys, Stage, State, StepTally,
    StepTrace, StreamTrace,
};

/// This many Dequeue streams are traced, whatever their routing keys.
const FIRST_TRACED: usize = 20;
const MOST_TRACED: usize = 100;

impl Engine {
    /// Runs a new message through both stages, and those of its port messages, and tells what each rule did.
    ///
    /// It is a dry run: nothing is stored, service transactions roll back, and a call that cannot roll back fails
    /// unless it is declared read-only. Counters give the numbers that come next, and do not move.
    ///
    /// ```
    /// use message_transform::{Engine, Key, NewMessage, RuleDefinition, Slip, Stage};
    ///
    /// # fn main() -> message_transform::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// let engine = Engine::builder(folder.path().join("orders.db")).open()?;
    /// let rule = RuleDefinition::new("acme.AddTax", Stage::Enqueue).matching(Key::InboundInterfaceVersion, "1")?;
    /// engine.add_rule_unchecked(rule)?;
    /// let explanation = engine.explain(NewMessage::new("inbox/Orders", "{}").inbound_interface("Order", "1.0"))?;
    /// assert_eq!(explanation.streams[0].misses[0].mismatches[0].slip, Some(Slip::Number));
    /// # Ok(())
    /// # }
    /// ```
    pub fn explain(&self, message: NewMessage) -> Result<Explanation> {
        let engine = &*self.inner;
        let context = DryRunContext::new(&self.inner);
        let (envelope, payload) = message.seal(&engine.runner.limits)?;
        let is_duplicate = engine.store.find_duplicates(&[(&envelope, &payload)])?[0].is_some();
        let (now, salt) = (engine.store.local_now(), engine.salt);
        let job = Job { envelope, payload, attempt: 1, now, salt, ..Job::default() };
        let explanation = explain(&*engine.plan()?, context.dry_run(engine.store.last_id()? + 1), job)?;
        Ok(Explanation { is_duplicate, ..explanation })
    }

    /// As [`Engine::explain`], for a submission as it was received: today's rules, with the clock at its arrival.
    pub fn explain_submission(&self, id: i64) -> Result<Explanation> {
        let context = DryRunContext::new(&self.inner);
        explain(&*self.inner.plan()?, context.dry_run(id), context.job_of(&self.inner.original(id)?))
    }

    /// As [`Engine::explain`], for a stored message. The Enqueue stream is that of its submission under today's rules.
    /// The Dequeue streams and the prediction start from the message as it is stored, as its next attempt would.
    pub fn explain_message(&self, id: i64) -> Result<Explanation> {
        let engine = &*self.inner;
        let context = DryRunContext::new(&self.inner);
        let plan = self.inner.plan()?;
        let crate::MessageDetails { summary, payload, .. } = self.message(id)?;
        let mut builder = ExplanationBuilder::new(&plan);
        let arrival = Job { traced: true, ..context.job_of(&engine.original(summary.submission)?) };
        builder.add(context.dry_run(summary.submission).enqueue(&plan, arrival)?, true);

        let attempt = if matches!(summary.state, State::Done | State::Failed) { 1 } else { summary.attempts + 1 };
        let envelope = Arc::new(summary.envelope);
        let payload = payload.into();
        let (now, salt) = (engine.store.local_now(), engine.store.salt_of(id)?.combined_with(engine.salt));
        let mut dry_run = context.dry_run(engine.store.last_id()? + 1);
        dry_run.queued.push_back((
            Job {
                envelope,
                payload,
                message: Some(id),
                submission: Some(summary.submission),
                attempt,
                now,
                salt,
                ..Job::default()
            },
            summary.port,
        ));
        builder.follow(dry_run)
    }

    /// What would come of a message in a new database with these rules, at this time. It is a dry run, for tests of
    /// rules: ids and counters start at 1, so the result does not depend on what has gone before.
    pub fn simulate(&self, message: NewMessage, now: DateTime<Utc>) -> Result<Prediction> {
        let context = DryRunContext::new(&self.inner);
        let plan = self.inner.plan()?;
        let (envelope, payload) = message.seal(&self.inner.runner.limits)?;
        let mut dry_run = context.blank_dry_run();
        dry_run.enqueue(&plan, Job { envelope, payload, attempt: 1, now: now.timestamp_millis(), ..Job::default() })?;
        dry_run.finish(&plan)
    }
}

fn explain(plan: &Plan, mut dry_run: DryRun, job: Job) -> Result<Explanation> {
    let mut builder = ExplanationBuilder::new(plan);
    builder.add(dry_run.enqueue(plan, Job { traced: true, ..job.clone() })?, true);
    if dry_run.queued.is_empty() {
        builder.add(DryStream::new(Stage::Dequeue, job, None), false);
    }
    builder.follow(dry_run)
}

/// All that decides which rules of a value chain run on a message.
type Route = (Stage, RoutingKeys, Vec<i64>);

fn route(stage: Stage, envelope: &Envelope) -> Route {
    (stage, envelope.keys.clone(), envelope.skip_rules.clone())
}

/// See [`Course::departures`]. Until the first Rematch, the keys that the stream began with tell nothing new.
fn departures(taken: &[u32], steps: &[StepTrace], initial: &RoutingKeys) -> Vec<(u32, RoutingKeys)> {
    let (mut departures, mut has_rematched) = (Vec::new(), false);
    for (at, step) in taken.iter().zip(steps) {
        has_rematched |= step.rule.definition.rematch;
        let earlier = departures.len();
        for output in step.outputs.iter().filter(|output| output.port.is_none()) {
            let departure = (*at, output.envelope.keys.clone());
            if (has_rematched || departure.1 != *initial) && !departures[earlier..].contains(&departure) {
                departures.push(departure);
            }
        }
    }
    departures
}

struct ExplanationBuilder<'a> {
    plan: &'a Plan,
    streams: Vec<StreamTrace>,
    routes: HashSet<Route>,
    untaken: HashMap<(Route, Course), Untaken>,
}

impl<'a> ExplanationBuilder<'a> {
    fn new(plan: &'a Plan) -> Self {
        Self { plan, streams: Vec::new(), routes: HashSet::default(), untaken: HashMap::default() }
    }

    /// Dequeues all that the dry run has queued.
    fn follow(mut self, mut dry_run: DryRun) -> Result<Explanation> {
        let mut untraced = 0;
        while let Some((next, _)) = dry_run.queued.front_mut() {
            let has_new_keys = || !self.routes.contains(&route(stage_of(next), &next.envelope));
            next.traced = self.streams.len() <= FIRST_TRACED || self.streams.len() <= MOST_TRACED && has_new_keys();
            match dry_run.dequeue(self.plan)?.filter(|stream| stream.job.traced) {
                Some(stream) => self.add(stream, true),
                None => untraced += 1,
            }
        }
        Ok(Explanation { streams: self.streams, untraced, prediction: dry_run.prediction, is_duplicate: false })
    }

    fn add(&mut self, DryStream { stage, job, port, later, trace, times, log, stop }: DryStream, reached: bool) {
        let plan = self.plan;
        let root_id = job.root_id();
        let step = |at: u32| {
            let rule = plan.rules[at as usize].clone();
            let log = log.iter().filter(|line| line.rule == rule.id).cloned().collect();
            StepTrace { rule, outputs: Vec::new(), log, tally: None }
        };
        let mut taken = [plan.next_rules(stage, None, &job.envelope), later].concat();
        let mut steps: Vec<StepTrace> = taken.iter().copied().map(step).collect();
        for event in trace {
            match event {
                // The position comes from a worker, so it may be out of range.
                TraceEvent::Left(at, output) => {
                    steps
                        .get_mut(at)
                        .into_iter()
                        .for_each(|step| step.outputs.push(OutputMessage::new(&root_id, output.clone())));
                }
                TraceEvent::Counts(rule_counts) => {
                    for ((step, RuleCounts { received, onward, to_ports }), &time) in
                        steps.iter_mut().zip(rule_counts).zip(&times)
                    {
                        step.tally = Some(StepTally { time, received, onward, to_ports });
                    }
                }
            }
        }
        let departures = departures(&taken, &steps, &job.envelope.keys);
        // A message reached this rule behind a Rematch, and it could not start.
        let failed = stop.as_ref().and_then(|stop| stop.failure.as_ref()).map(|failure| failure.rule);
        let refused = failed.filter(|id| steps.iter().all(|step| step.rule.id != *id));
        let refused = refused.and_then(|id| plan.rules.iter().position(|rule| rule.id == id)).map(|at| at as u32);
        taken.extend(refused);
        taken.sort_unstable();

        self.routes.insert(route(stage, &job.envelope));
        let Untaken { matching, misses } = self
            .untaken
            .entry((route(stage, &job.envelope), Course { taken, departures }))
            .or_insert_with_key(|(_, course)| untaken(plan, stage, &job.envelope, course));
        steps.extend(matching.iter().copied().chain(refused).map(step));
        steps.sort_by_key(|step| step.rule.run_order());
        let input = OutputMessage::new(
            &root_id,
            Output { suffix: String::new(), port, envelope: job.envelope, payload: job.payload },
        );
        self.streams.push(StreamTrace { stage, reached, input, steps, misses: misses.clone(), stop });
    }
}
