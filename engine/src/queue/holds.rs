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
use crate::{Envelope, Result, RoutingKeys, Stage};

/// With the same rules and libraries, a queue's holds are checked no more often than this.
const REVIEW_EVERY_MILLIS: i64 = 1000;
const MAX_REMEMBERED: usize = 100_000;

/// All that decides whether a held message can run. Messages that share it are released together.
// Its JSON is stored: add fields, but never rename one.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Cause {
    keys: RoutingKeys,
    skip_rules: Vec<i64>,
    /// A chain that exists but was suspended. It is tried again after a wait, or when the chain changes.
    suspended: Option<i64>,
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
    let (keys, skip_rules) = (envelope.keys.clone(), envelope.skip_rules.clone());
    let cause = Cause { keys, skip_rules, suspended: suspended.and_then(|(chain, _)| chain.id) };
    let cause = serde_json::to_string(&cause).expect("a cause is plain data");
    End::Hold { reason, cause, at_least: suspended.map_or(Duration::ZERO, |(_, wait)| wait) }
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
        if required.is_empty() || chain.steps.iter().any(|step| required.contains(&step.rule.definition.class)) {
            return Ok(chain);
        }
        let classes = required.join(" or ");
        Err(Obstacle::Requirement(format!(
            "its queue requires {classes}, and no Dequeue rule with that class matches it"
        )))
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
        let is_satisfied = |hold: &Hold| {
            // A hold that cannot be parsed is released, and its messages are held again if need be.
            let Ok(Cause { keys, skip_rules, suspended }) = serde_json::from_str(&hold.cause) else { return true };
            let envelope = Envelope { value_chain: queue.name.value_chain, keys, skip_rules, ..Envelope::default() };
            self.dequeue_chain(plan, queue, &envelope).is_ok_and(|chain| hold.is_due || chain.id != suspended)
        };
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
