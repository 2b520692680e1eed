//! The part of a stream behind its first rule with Rematch, where each message finds its own way.
//!
//! Such a rule is known by two numbers. Its place is its position in the plan, and so gives the run order. Its position
//! in the stream follows those of the chain, in the order in which messages first reached the rules.

use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::messages::Message;
use super::state::Stream;
use super::{RunContext, full_id};
use crate::chain::Step;
use crate::{Envelope, Failure, FailureKind, Rule};

/// The rules of a plan, as the process that has the plan gives them to its streams.
pub(crate) trait LaterRules {
    fn rule(&self, place: u32) -> Option<&Rule>;
    /// The places of the rules behind `after` that match a message, up to the next with Rematch.
    fn matches(&self, after: u32, envelope: &Envelope) -> Vec<u32>;
    /// The rule with its class configured, or why it cannot run.
    fn step(&self, place: u32, context: RunContext) -> Result<Arc<Step>, String>;
}

/// Why a message could not go on behind a Rematch. On Dequeue it is held for that reason.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum DeadEnd {
    /// The rule at this place cannot run.
    Rule(u32),
    /// An output has passed none of the classes that its queue requires.
    Requirement,
}

/// The rules that one rematch gave.
struct Match {
    places: Vec<u32>,
    earlier: Option<Rc<Match>>,
}

/// How a message came to where it is, and where it goes next. One that is made from another inherits it.
#[derive(Clone, Default)]
pub(super) struct Way {
    /// Absent before the first Rematch.
    latest: Option<Rc<Match>>,
    has_required_class: bool,
}

/// A rule that a message has reached behind a Rematch.
struct Reached<'a> {
    place: u32,
    step: &'a Step,
    /// The way of the last message that it was given.
    way: Way,
    /// Whether every message that it was given has passed a required class.
    all_have_required_class: bool,
}

pub(super) struct Rematching<'a> {
    /// The place of the chain's last rule.
    first: u32,
    /// By position in the stream, less the length of the chain.
    reached: Vec<Reached<'a>>,
    /// The place and position of those that have started, in run order.
    started: SmallVec<[(u32, u32); 8]>,
    /// Owns the steps of `reached`. None is removed while the stream lasts.
    pub steps: SmallVec<[Arc<Step>; 8]>,
    pub dead_end: Option<DeadEnd>,
}

impl Rematching<'_> {
    pub fn new(first: u32) -> Box<Self> {
        let (started, steps) = Default::default();
        Box::new(Self { first, reached: Vec::new(), started, steps, dead_end: None })
    }
}

impl<'a> Stream<'a> {
    pub(super) fn rematching(&mut self) -> &mut Rematching<'a> {
        self.rematching.as_mut().expect("the chain ends at a rule with Rematch")
    }

    fn reached(&self, position: usize) -> Option<&Reached<'a>> {
        self.rematching.as_ref()?.reached.get(position.checked_sub(self.steps.len())?)
    }

    fn started(&self) -> &[(u32, u32)] {
        self.rematching.as_ref().map_or(&[], |rematching| &rematching.started)
    }

    pub(super) fn step_at(&self, position: usize) -> &'a Step {
        match self.steps.get(position) {
            Some(step) => step,
            None => self.reached(position).expect("a message has reached it").step,
        }
    }

    /// The position of the rule that comes at `index` in run order, among those that have started.
    pub(super) fn in_run_order(&self, index: usize) -> usize {
        index.checked_sub(self.steps.len()).map_or(index, |later| self.started()[later].1 as usize)
    }

    /// The position of the rule at a place, if it has started.
    pub(super) fn position_of(&self, place: u32) -> Option<usize> {
        let found = self.started().binary_search_by_key(&place, |(place, _)| *place).ok()?;
        Some(self.started()[found].1 as usize)
    }

    /// The way of a message that the running rule makes from nothing.
    pub(super) fn current_way(&self) -> Way {
        self.reached(self.call.position).map_or_else(Way::default, |reached| reached.way.clone())
    }

    /// The place of the rule that a message goes to when it leaves the one at `position`, matched again if need be.
    pub(super) fn next_place(&mut self, position: usize, message: &mut Message) -> Option<u32> {
        let first = self.rematching().first;
        let place = self.reached(position).map_or(first, |reached| reached.place);
        if self.step_at(position).rule.definition.rematch {
            let places = self.io.rematch(place, &message.envelope);
            message.way.latest = Some(Rc::new(Match { places, earlier: message.way.latest.take() }));
        }
        message.way.latest.as_ref()?.places.iter().copied().find(|next| *next > place)
    }

    /// Gives the next position to a rule that a message has reached for the first time.
    pub(super) fn add_reached(&mut self, place: u32, step: &'a Step, message: &Message) {
        self.stopwatch.iter_mut().for_each(|stopwatch| stopwatch.times.push(Default::default()));
        self.rule_counts.iter_mut().for_each(|rule_counts| rule_counts.push(Default::default()));
        let way = message.way.clone();
        self.rematching().reached.push(Reached { place, step, way, all_have_required_class: true });
    }

    pub(super) fn add_started(&mut self, place: u32, position: usize) {
        let started = &mut self.rematching().started;
        started.insert(started.partition_point(|(other, _)| *other < place), (place, position as u32));
    }

    /// Notes that a message is about to be given to the rule at `position`.
    pub(super) fn note_arrival(&mut self, position: usize, message: &mut Message) {
        let (job, index) = (self.job, position - self.steps.len());
        let reached = &mut self.rematching().reached[index];
        message.way.has_required_class |= job.required_classes.contains(&reached.step.rule.definition.class);
        reached.all_have_required_class &= message.way.has_required_class;
        reached.way = message.way.clone();
    }

    /// What a rule gives at the stream's end may hold any of the messages that it was given.
    pub(super) fn note_emitted_at_end(&self, position: usize, message: &mut Message) {
        message.way.has_required_class &= self.reached(position).is_some_and(|it| it.all_have_required_class);
    }

    /// Fails the stream if a message that is about to leave it has passed none of the required classes.
    pub(super) fn check_required_class(&mut self, position: usize, message: &Message) {
        let job = self.job;
        if job.required_classes.is_empty() || message.way.has_required_class {
            return;
        }
        let (classes, id) = (job.required_classes.join(" or "), full_id(&job.root_id(), &message.lineage.suffix));
        let reason =
            format!("its queue requires {classes}, and no Dequeue rule with that class ran on its output {id}");
        let failure = job.failure(FailureKind::Unavailable, &self.step_at(position).rule, reason);
        self.stop_at(DeadEnd::Requirement, failure, message);
    }

    pub(super) fn stop_at(&mut self, dead_end: DeadEnd, mut failure: Box<Failure>, message: &Message) {
        failure.line = message.envelope.line;
        self.failure = Some(failure);
        self.rematching().dead_end = Some(dead_end);
    }

    /// The ids of the rules that a message of the running rule has been through, that one included.
    pub(super) fn rules_passed(&self, way: &Way) -> Vec<i64> {
        let mut passed: Vec<i64> = self.steps.iter().take(self.call.position + 1).map(|step| step.rule.id).collect();
        if let Some(running) = self.reached(self.call.position) {
            let matches = std::iter::successors(way.latest.as_deref(), |latest| latest.earlier.as_deref());
            let mut places: Vec<u32> = matches.flat_map(|found| &found.places).copied().collect();
            places.sort_unstable();
            let positions = places.into_iter().filter(|at| *at <= running.place).filter_map(|at| self.position_of(at));
            passed.extend(positions.map(|position| self.step_at(position).rule.id));
        }
        passed
    }
}
