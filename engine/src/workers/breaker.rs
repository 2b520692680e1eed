//! Suspends a class or a rule that crashes on message after message, so that it does not fail a whole queue.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::chain::Step;

/// How many crashing messages are remembered for one class or rule.
const REMEMBERED: usize = 1024;

/// The class or rule that a streak of crashes belongs to. A new library or revision starts from zero.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum StreakKey {
    Class { library: String, name: String },
    Rule { library: String, id: i64, revision: i64, resources: Option<i64> },
}

impl StreakKey {
    /// The rule has its own streak, which the successes of other rules of its class do not end. Where the Config is a
    /// program, the class has none: one bad program must not hold the messages of all the others.
    fn all_of(step: &Step) -> impl Iterator<Item = Self> {
        let export = step.class.export();
        let library = || step.class.library.hash.clone();
        let class = (!export.runs_program).then(|| Self::Class { library: library(), name: export.name.clone() });
        // The program may be a resource. Any change to one has the highest revision so far.
        let resources = step.resource_revisions().map(|(_, revision)| revision).max();
        class.into_iter().chain([Self::Rule {
            library: library(),
            id: step.rule.id,
            revision: step.rule.revision,
            resources,
        }])
    }
}

#[derive(Default)]
struct Streak {
    /// A message counts once, so that its retries do not suspend the messages behind it.
    messages: VecDeque<u64>,
    length: usize,
    /// The end of the cool-down, and the last crash's reason.
    suspended: Option<(Instant, String)>,
}

impl Streak {
    /// Says whether the message is new.
    fn extend(&mut self, message: u64) -> bool {
        let is_new = !self.messages.contains(&message);
        if is_new {
            self.messages.truncate(REMEMBERED - 1);
            self.messages.push_front(message);
            self.length += 1;
        }
        is_new
    }
}

pub(super) struct Breaker {
    crashes: usize,
    cool_down: Duration,
    streaks: HashMap<StreakKey, Streak>,
    /// Whether any streak is open. If none is, messages skip the look-ups.
    any_running: bool,
}

impl Breaker {
    pub fn new(crashes: usize, cool_down: Duration) -> Self {
        Self { crashes, cool_down, streaks: HashMap::default(), any_running: false }
    }

    /// Why the step must not run now, and for how much longer.
    pub fn refusal(&self, step: &Step) -> Option<(String, Duration)> {
        let refusal = |key: StreakKey| {
            let Streak { length, suspended, .. } = self.streaks.get(&key)?;
            let (until, last) = suspended.as_ref()?;
            let wait = until.checked_duration_since(Instant::now())?;
            let (what, remedy) = match key {
                StreakKey::Class { .. } => ("class", "its library changes"),
                StreakKey::Rule { .. } => ("rule", "it or its library changes"),
            };
            let reason = format!(
                "the {what} crashed on {length} messages in a row, and is suspended for {:?} or until {remedy}; \
                 the last time, {last}",
                self.cool_down
            );
            Some((reason, wait))
        };
        self.any_running.then(|| StreakKey::all_of(step).find_map(refusal))?
    }

    /// Whether any class or rule is suspended now.
    pub fn has_suspension(&self) -> bool {
        let lasts = |streak: &Streak| streak.suspended.as_ref().is_some_and(|(until, _)| Instant::now() <= *until);
        self.any_running && self.streaks.values().any(lasts)
    }

    /// A streak outlasts the cool-down, so after it one more message is enough to suspend the step again.
    pub fn record_crash(&mut self, step: &Step, message: u64, reason: &str) {
        for key in StreakKey::all_of(step) {
            let streak = self.streaks.entry(key).or_default();
            if streak.extend(message) && streak.length >= self.crashes {
                streak.suspended = Some((Instant::now() + self.cool_down, reason.to_owned()));
            }
        }
        self.any_running = true;
        if let Some((reason, _)) = self.refusal(step) {
            tracing::warn!("rule {} ({}): {reason}", step.rule.id, step.rule.definition.class);
        }
    }

    pub fn record_success(&mut self, step: &Step) {
        if !self.any_running {
            return;
        }
        for key in StreakKey::all_of(step) {
            if let Some(streak) = self.streaks.get_mut(&key) {
                (streak.length, streak.suspended) = (0, None);
            }
        }
        self.any_running = self.streaks.values().any(|streak| streak.length > 0);
    }

    pub fn keep_only(&mut self, is_serving: impl Fn(&str) -> bool) {
        self.streaks
            .retain(|(StreakKey::Class { library, .. } | StreakKey::Rule { library, .. }), _| is_serving(library));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::plugins::{Catalog, Export, Library};
    use crate::{Rule, RuleDefinition, Stage};

    const HOUR: Duration = Duration::from_secs(3600);

    /// The class `jq` runs a program.
    fn step(id: i64, revision: i64, class: &str, hash: &str) -> Step {
        let export = Export { name: class.into(), description: String::new(), runs_program: class == "jq", code: None };
        let library = Library { name: hash.into(), hash: hash.into(), copy: None, exports: vec![export] };
        let catalog = Catalog::new(vec![Arc::new(library)], Default::default());
        let rule = Rule { id, revision, definition: RuleDefinition::new(class, Stage::Dequeue) };
        Step::new(Arc::new(rule), catalog.class(class).unwrap().clone()).unwrap()
    }

    /// Says whether the step is suspended afterwards.
    fn crash(breaker: &mut Breaker, step: &Step, messages: &[u64]) -> bool {
        messages.iter().for_each(|message| breaker.record_crash(step, *message, "it died"));
        breaker.refusal(step).is_some()
    }

    #[test]
    fn only_new_messages_in_a_row_count() {
        let mut breaker = Breaker::new(3, HOUR);
        let rule = step(1, 1, "A", "v1");
        assert!(!crash(&mut breaker, &rule, &[1, 1, 1, 2]));
        breaker.record_success(&rule);
        assert!(!crash(&mut breaker, &rule, &[1, 2, 3, 4]));
        assert!(crash(&mut breaker, &rule, &[5]));
        let others = [step(2, 2, "A", "v1"), step(1, 1, "A", "v2"), step(3, 3, "B", "v1")];
        assert_eq!(others.map(|other| breaker.refusal(&other).is_some()), [true, false, false]);
    }

    #[test]
    fn a_healthy_rule_does_not_shield_a_crashing_one_of_its_class() {
        let mut breaker = Breaker::new(2, HOUR);
        let sick = step(1, 1, "A", "v1");
        let healthy = step(2, 2, "A", "v1");
        crash(&mut breaker, &sick, &[1]);
        breaker.record_success(&healthy);
        assert!(crash(&mut breaker, &sick, &[2]) && breaker.refusal(&healthy).is_none());
    }

    #[test]
    fn a_bad_program_suspends_only_that_revision_of_its_rule() {
        let mut breaker = Breaker::new(2, HOUR);
        assert!(crash(&mut breaker, &step(1, 1, "jq", "v1"), &[1, 2]));
        assert!([step(2, 2, "jq", "v1"), step(1, 3, "jq", "v1")].iter().all(|other| breaker.refusal(other).is_none()));
    }

    #[test]
    fn after_the_cool_down_one_new_message_decides() {
        let mut breaker = Breaker::new(2, HOUR);
        let rule = step(1, 1, "A", "v1");
        assert!(crash(&mut breaker, &rule, &[1, 2]));
        for (until, _) in breaker.streaks.values_mut().flat_map(|streak| &mut streak.suspended) {
            *until = Instant::now() - Duration::from_millis(1);
        }
        assert!(!crash(&mut breaker, &rule, &[1, 2]));
        assert!(crash(&mut breaker, &rule, &[3]));
    }
}
