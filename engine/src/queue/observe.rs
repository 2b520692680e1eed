//! Tells an application how each rule fared, for its metrics.

use std::sync::Arc;
use std::time::Duration;

use super::Inner;
use crate::runner::Plan;
use crate::stream::{Marks, Outcome, RunContext, Task};
use crate::{Envelope, Failure, Result, Rule};

/// One rule's part in one stream, as given to [`EngineBuilder::observe`](super::EngineBuilder::observe).
#[derive(Debug)]
#[non_exhaustive]
pub struct RuleRun<'a> {
    /// The rule.
    pub rule: &'a Rule,
    /// The message as it entered the chain.
    pub envelope: &'a Envelope,
    /// How long its class ran. Absent if the class could not start, or its worker died.
    pub time: Option<Duration>,
    /// Present if this rule failed the stream.
    pub failure: Option<&'a Failure>,
    /// Whether this rule filtered the message, so that the stream gave nothing.
    pub filtered: bool,
}

pub(crate) type Observer = Arc<dyn Fn(RuleRun) + Send + Sync>;

impl Inner {
    /// Runs live streams and reports them to the observer. Dry runs do not come here.
    pub(crate) fn run_observed(&self, plan: &Plan, tasks: &mut [Task], marks: &dyn Marks) -> Result<Vec<Outcome>> {
        self.save_chains(tasks.iter().map(|task| &task.chain))?;
        let outcomes = self.runner.run(plan, tasks, RunContext { marks, ..plan.context(&*self.store, false) });
        if outcomes.iter().any(|outcome| !outcome.reached.is_empty()) {
            self.save_chains(tasks.iter().map(|task| &task.chain))?;
        }
        let Some(observer) = &self.observer else { return Ok(outcomes) };
        for (Task { chain, job }, Outcome { ending, .. }) in tasks.iter().zip(&outcomes) {
            // As with a chain that cannot start, no rule is at fault.
            if ending.dead_end.is_some() {
                continue;
            }
            let failure = ending.failure.as_deref();
            for (position, step) in chain.steps.iter().enumerate() {
                if failure.is_none_or(|failure| failure.rule == step.rule.id) {
                    let time = ending.times.get(position).copied();
                    let filtered = ending.filtered_by == Some(step.rule.id);
                    observer(RuleRun { rule: &step.rule, envelope: &job.envelope, time, failure, filtered });
                }
            }
        }
        Ok(outcomes)
    }
}
