//! Decides which messages are held, and which held ones can go again.

use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Inner;
use crate::chain::Chain;
use crate::runner::{Plan, Unavailable};
use crate::store::{End, Hold, Queue, SatisfiedHold};
use crate::stream::{DeadEnd, Job, Task};
use crate::{Envelope, Failure, Result, RoutingKeys, Stage};

/// With the same rules and libraries, a queue's holds are checked no more often than this.
const REVIEW_EVERY_MILLIS: i64 = 1000;
const MAX_REMEMBERED: usize = 100_000;
/// How long a message is held for a class that is suspended and does not say until when.
pub(super) const SUSPENSION: Duration = Duration::from_secs(5);

/// All that decides whether a held message can run. Messages that share it are released together.
// Its JSON is stored: add fields, but never rename one.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Cause {
    keys: RoutingKeys,
    skip_rules: Vec<i64>,
    /// A chain that exists but was suspended. It is tried again after a wait, or when the chain changes.
    suspended: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    behind_rematch: Option<LaterCause>,
}

/// What stopped a stream behind a Rematch. Its way depends on the payload, so only another run can tell whether a
/// change has mended that.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct LaterCause {
    /// See `Rematch::revisions`.
    revisions: u64,
    /// The rule that cannot run. `Cause::suspended` is then of a chain of that rule alone.
    rule: Option<i64>,
    /// The classes of which an output had none.
    required_classes: Vec<String>,
}

impl Cause {
    fn of(envelope: &Envelope) -> Self {
        Self { keys: envelope.keys.clone(), skip_rules: envelope.skip_rules.clone(), ..Self::default() }
    }

    fn hold(self, reason: String, suspended: Option<(&Chain, Duration)>) -> End {
        let cause = Self { suspended: suspended.and_then(|(chain, _)| chain.id), ..self };
        let cause = serde_json::to_string(&cause).expect("a cause is plain data");
        End::Hold { reason, cause, at_least: suspended.map_or(Duration::ZERO, |(_, wait)| wait) }
    }
}

/// Why a message has no Dequeue chain that may run.
pub(crate) enum Obstacle {
    Rule(Unavailable),
    /// The queue requires a class that the chain lacks.
    Requirement(String),
}

#[derive(Default)]
pub(super) struct HoldReviews {
    /// By queue, the last review that found nothing to free.
    fruitless: Mutex<HashMap<i64, Review>>,
    /// The holds that were freed under the plan in force, each with its queue.
    freed: Mutex<(Weak<Plan>, HashSet<QueueHold>)>,
}

type QueueHold = (i64, i64);

struct Review {
    plan: Weak<Plan>,
    required_classes: Vec<String>,
    at: i64,
}

pub(super) fn hold(envelope: &Envelope, reason: String, suspended: Option<(&Chain, Duration)>) -> End {
    Cause::of(envelope).hold(reason, suspended)
}

fn has_required_class(chain: &Chain, required: &[String]) -> bool {
    required.is_empty() || chain.steps.iter().any(|step| required.contains(&step.rule.definition.class))
}

/// Where only a rule behind a Rematch can meet the queue's requirement, has the stream check each output.
pub(crate) fn require_of_outputs(job: &mut Job, chain: &Chain, queue: &Queue) {
    let required = &queue.settings.required_classes;
    if chain.rematch.is_some() && !has_required_class(chain, required) {
        job.required_classes.clone_from(required);
    }
}

impl Inner {
    pub(crate) fn dequeue_chain(
        &self,
        plan: &Plan,
        queue: &Queue,
        envelope: &Envelope,
    ) -> Result<Arc<Chain>, Obstacle> {
        let chain = plan.chain(&self.runner, plan.context(&*self.store, false), Stage::Dequeue, envelope);
        let chain = chain.map_err(Obstacle::Rule)?;
        let required = &queue.settings.required_classes;
        if has_required_class(&chain, required) || chain.rematch.is_some() {
            return Ok(chain);
        }
        let classes = required.join(" or ");
        Err(Obstacle::Requirement(format!(
            "its queue requires {classes}, and no Dequeue rule with that class matches it"
        )))
    }

    pub(super) fn hold_behind_rematch(&self, plan: &Plan, task: &Task, dead_end: DeadEnd, failure: &Failure) -> End {
        let Task { chain, job } = task;
        let revisions = chain.rematch.map_or(0, |rematch| rematch.revisions);
        let cause = |rule, required_classes| Cause {
            behind_rematch: Some(LaterCause { revisions, rule, required_classes }),
            ..Cause::of(&job.envelope)
        };
        match dead_end {
            DeadEnd::Requirement => cause(None, job.required_classes.clone()).hold(failure.reason.clone(), None),
            DeadEnd::Rule(place) => {
                let alone = self.chain_of_one(plan, place as usize);
                let suspended = alone.as_ref().map(|alone| (alone, failure.retry_after.unwrap_or(SUSPENSION)));
                cause(Some(failure.rule), Vec::new()).hold(failure.to_string(), suspended)
            }
        }
    }

    /// The rule at a position in the plan, if its class is there and takes the Config.
    fn chain_of_one(&self, plan: &Plan, position: usize) -> Option<Chain> {
        plan.rules.get(position)?;
        let step = plan.step(&self.runner, plan.context(&*self.store, false), position).ok()?;
        Some(Chain::new(vec![step]))
    }

    fn is_satisfied(&self, plan: &Plan, queue: &Queue, hold: &Hold) -> bool {
        // A hold that cannot be parsed is released, and its messages are held again if need be.
        let Ok(Cause { keys, skip_rules, suspended, behind_rematch }) = serde_json::from_str(&hold.cause) else {
            return true;
        };
        let envelope = Envelope { value_chain: queue.name.value_chain, keys, skip_rules, ..Envelope::default() };
        let Ok(chain) = self.dequeue_chain(plan, queue, &envelope) else { return false };
        let may_run = |chain: &Chain| hold.is_due || chain.id != suspended;
        match behind_rematch {
            None => may_run(&chain),
            Some(later) if chain.rematch.is_none_or(|rematch| rematch.revisions != later.revisions) => true,
            Some(LaterCause { rule: Some(id), .. }) => {
                let position = plan.rules.iter().position(|rule| rule.id == id);
                position.and_then(|position| self.chain_of_one(plan, position)).is_some_and(|alone| may_run(&alone))
            }
            Some(later) => later.required_classes != queue.settings.required_classes,
        }
    }

    /// The holds of `queue` that this engine could now run.
    pub(super) fn satisfied_holds(&self, plan: &Arc<Plan>, queue: &Queue) -> Result<Vec<SatisfiedHold>> {
        let now = self.store.local_now();
        let required = &queue.settings.required_classes;
        let is_recent = |review: &Review| {
            std::ptr::eq(review.plan.as_ptr(), Arc::as_ptr(plan))
                && review.required_classes == *required
                && (0..REVIEW_EVERY_MILLIS).contains(&(now - review.at))
        };
        if self.reviews.fruitless.lock().get(&queue.id).is_some_and(is_recent) {
            return Ok(Vec::new());
        }
        let is_satisfied = |hold: &Hold| self.is_satisfied(plan, queue, hold);
        let satisfied: Vec<i64> =
            self.store.holds(queue)?.into_iter().filter(is_satisfied).map(|hold| hold.id).collect();
        // Until they are really released, the next call must find them too.
        if satisfied.is_empty() {
            let review = Review { plan: Arc::downgrade(plan), required_classes: required.clone(), at: now };
            self.reviews.fruitless.lock().insert(queue.id, review);
        }
        let mut freed = self.reviews.freed.lock();
        if !std::ptr::eq(freed.0.as_ptr(), Arc::as_ptr(plan)) || freed.1.len() > MAX_REMEMBERED {
            *freed = (Arc::downgrade(plan), HashSet::default());
        }
        Ok(satisfied
            .into_iter()
            .map(|hold| SatisfiedHold { hold, is_contested: !freed.1.insert((queue.id, hold)) })
            .collect())
    }
}
