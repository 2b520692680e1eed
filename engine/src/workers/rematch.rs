//! Rematching in a worker. Only the parent has the plan, so the worker asks it, and remembers the answers.

use std::sync::Arc;

use foldhash::HashMap;

use super::Workers;
use super::frames::{ChangedEnvelope, LaterStep, Refusal, RematchReport};
use super::watchdog::WorkerExit;
use super::worker::Worker;
use crate::chain::Step;
use crate::stream::{Job, LocalIo, StreamIo};
use crate::{Envelope, Failure, FailureKind, RoutingKeys};

type RulesByKeys = HashMap<RoutingKeys, Vec<u32>>;

/// The most answers of each kind that a worker remembers.
const MAX_ANSWERS: usize = 10_000;

/// The parent's answers in a worker, by the serial of the chain and a rule's place in the plan.
#[derive(Default)]
pub(super) struct Answers {
    /// Also by the rules that the message skips, and by its keys.
    matches: HashMap<(u64, u32, Vec<i64>), RulesByKeys>,
    match_count: usize,
    /// The numbers of steps.
    steps: HashMap<(u64, u32), u64>,
}

impl Answers {
    pub fn matches(&self, chain: u64, after: u32, envelope: &Envelope) -> Option<Vec<u32>> {
        self.matches.get(&(chain, after, envelope.skip_rules.clone()))?.get(&envelope.keys).cloned()
    }

    pub fn remember_matches(&mut self, chain: u64, after: u32, envelope: &Envelope, places: Vec<u32>) {
        if self.match_count >= MAX_ANSWERS {
            (self.matches, self.match_count) = Default::default();
        }
        self.match_count += 1;
        let by_keys = self.matches.entry((chain, after, envelope.skip_rules.clone())).or_default();
        by_keys.insert(envelope.keys.clone(), places);
    }

    pub fn step(&self, chain: u64, place: u32) -> Option<u64> {
        self.steps.get(&(chain, place)).copied()
    }

    pub fn remember_step(&mut self, chain: u64, place: u32, number: u64) {
        if self.steps.len() >= MAX_ANSWERS {
            self.steps.clear();
        }
        self.steps.insert((chain, place), number);
    }
}

impl Workers {
    /// The parent's side. Its time is charged to no rule, since it may have to configure a class.
    pub(super) fn serve_rematch(
        &self,
        worker: &mut Worker,
        report: RematchReport,
        job: &Job,
        io: &mut LocalIo,
    ) -> Result<(), WorkerExit> {
        let (RematchReport::Match(place, _) | RematchReport::Reach(place) | RematchReport::Reached(place)) = report;
        let rule = io.later_rules.and_then(|rules| rules.rule(place));
        if rule.is_none_or(|rule| rule.definition.value_chain != job.envelope.value_chain) {
            return Err(worker.process.garbled());
        }
        match report {
            RematchReport::Match(_, ChangedEnvelope(envelope)) => worker.process.send(&io.rematch(place, &envelope)),
            RematchReport::Reach(_) => {
                let step = worker.process.watchdog.without_charge(|| self.admit(place, job, io));
                let answer = step.map_err(Refusal).map(|step| {
                    let number = worker.number(&step);
                    LaterStep { number, new_steps: std::mem::take(&mut worker.unsent_steps) }
                });
                worker.process.send(&answer);
            }
            RematchReport::Reached(_) => drop(io.reach(place, job).map_err(|_| worker.process.garbled())?),
        }
        Ok(())
    }

    /// The step at a place, unless it cannot run or is suspended.
    fn admit(&self, place: u32, job: &Job, io: &mut LocalIo) -> Result<Arc<Step>, Box<Failure>> {
        let step = self.pool.while_waiting_for_check(|| io.reach(place, job))?;
        let Some((reason, wait)) = self.breaker.lock().refusal(&step) else { return Ok(step) };
        io.reached.pop();
        let mut failure = job.failure(FailureKind::Unavailable, &step.rule, reason);
        failure.retry_after = Some(wait);
        Err(failure)
    }
}
