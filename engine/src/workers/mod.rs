//! Runs classes in worker processes, and reports each crash against the message and rule that caused it.

mod breaker;
mod frames;
mod inspector;
mod isolation;
mod pool;
mod process;
mod rematch;
mod serve;
#[allow(unsafe_code)]
mod shared_memory;
#[allow(unsafe_code)]
mod system;
mod watchdog;
mod worker;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use breaker::Breaker;
#[cfg(fuzzing)]
pub use frames::fuzz_frames;
use frames::{RematchPlan, Report, WorkItem};
pub(crate) use inspector::Inspector;
pub use isolation::Isolation;
use message_transform_api::abi;
use parking_lot::Mutex;
use pool::Pool;
pub use serve::run_worker_if_asked;
use watchdog::WorkerExit;
use worker::Worker;

use crate::chain::{Chain, Rematch, Step};
use crate::failure::Fault;
use crate::limits::Limits;
use crate::plugins::Catalog;
use crate::stream::{Ending, Job, LocalIo, Outcome, Task};
use crate::{Error, FailureKind, Result, Rule};

/// A batch ends at either of these, which bound a worker's memory and what is sent again after a crash.
const BATCH_JOBS: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;
/// How long messages are held when no worker can be started.
const START_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// Makes the parent's side of a stream's I/O.
pub(crate) type MakeIo<'a> = &'a dyn Fn(&Task) -> LocalIo<'a>;

pub(crate) struct Workers {
    isolation: Isolation,
    limits: Limits,
    pool: Arc<Pool>,
    breaker: Mutex<Breaker>,
}

impl Workers {
    pub fn new(isolation: Isolation, limits: Limits) -> Result<Self> {
        isolation.check()?;
        // Without `run_worker_if_asked`, a worker would run the whole program again and start workers of its own.
        if serve::is_asked() || (isolation.executable.is_none() && !serve::can_serve()) {
            let why = "this program cannot be a worker: begin its `main` with `run_worker_if_asked`, \
                       or name another program with `Isolation::executable`";
            return Err(Error::Invalid(why.to_owned()));
        }
        let breaker = Mutex::new(Breaker::new(isolation.breaker_crashes, isolation.cool_down));
        Ok(Self { isolation, limits, pool: Arc::default(), breaker })
    }

    /// Shares the processes, and has a breaker of its own.
    pub fn with_own_breaker(&self) -> Self {
        let breaker = Mutex::new(Breaker::new(self.isolation.breaker_crashes, self.isolation.cool_down));
        Self { isolation: self.isolation.clone(), limits: self.limits, pool: self.pool.clone(), breaker }
    }

    /// The size of a rule's input above which any chain runs in a worker.
    pub fn isolate_above(&self) -> Option<usize> {
        self.isolation.isolate_above
    }

    /// How much memory the outputs that one caller loads may take in the main process.
    pub fn max_loaded_output(&self) -> Option<u64> {
        self.isolate_above().map(|_| self.isolation.max_memory / 2)
    }

    /// Stops the workers, and clears the crash counts, of libraries that were removed or replaced.
    pub fn keep_only_serving(&self, catalog: &Catalog) {
        let hashes: BTreeSet<_> = catalog.libraries().into_iter().filter_map(|library| library.hash).collect();
        self.breaker.lock().keep_only(|hash| hashes.contains(hash));
        self.pool.keep_only(hashes);
    }

    /// Has the class take the rule's Config, and gives its warnings or its refusal.
    pub fn check(&self, step: &Arc<Step>, io: &mut LocalIo) -> Result<Vec<String>, String> {
        let mut check = |worker: &mut Worker| {
            let item = WorkItem::Check(worker.number(step));
            worker.send_batch(self.limits, vec![item]);
            let accept = |report| if let Report::Checked(outcome) = report { Some(outcome) } else { None };
            match worker.serve_item(self, &Job::default(), io, &|_, _| Some(self.timeout(&step.rule)), accept) {
                Ok((outcome, _)) => Some(outcome),
                Err(exit) if worker.blames_current(&exit) || worker.finished == 0 => {
                    Some(Err(format!("the class crashed on its Config: {}", exit.reason)))
                }
                Err(_) => None,
            }
        };
        loop {
            if let Some(outcome) = self.pool.with_for_check(&self.isolation, &mut check)? {
                return outcome;
            }
        }
    }

    /// Runs each stream to its end, in order, and gives an outcome for each. No chain is empty.
    pub fn run(&self, tasks: &[&Task], make_io: MakeIo) -> Vec<Outcome> {
        let mut outcomes = Vec::with_capacity(tasks.len());
        while let pending @ [next, ..] = &tasks[outcomes.len()..] {
            if let Some(refused) = self.refusal(next) {
                outcomes.push(refused);
                continue;
            }
            let mut bytes = 0;
            let joins = |task: &&&Task| {
                bytes += task.job.size();
                bytes <= BATCH_BYTES && self.refusal(task).is_none()
            };
            let batch = &pending[..pending.iter().take(BATCH_JOBS).take_while(joins).count().max(1)];
            let run = |worker: &mut Worker| self.run_batch(worker, batch, make_io, &mut outcomes);
            if let Err(reason) = self.pool.with(&self.isolation, run).flatten() {
                let held = |task: &&Task| unavailable(task, &task.chain.steps[0], reason.clone(), START_AGAIN_AFTER);
                outcomes.extend(tasks[outcomes.len()..].iter().map(held));
            }
        }
        outcomes
    }

    /// Adds outcomes until the tasks are done or the worker is dead. It fails if another worker would do no better.
    fn run_batch(
        &self,
        worker: &mut Worker,
        tasks: &[&Task],
        make_io: MakeIo,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<(), String> {
        let item = |Task { chain, job }: &Task| {
            let rematch = chain.rematch.map(|Rematch { position, serial, .. }| RematchPlan {
                position,
                chain: serial,
                must_ask: self.breaker.lock().has_suspension(),
            });
            WorkItem::Run(chain.steps.iter().map(|step| worker.number(step)).collect(), job.clone(), rematch)
        };
        let items = tasks.iter().copied().map(item).collect();
        worker.send_batch(self.limits, items);
        for (at, task @ Task { chain, job }) in tasks.iter().enumerate() {
            let mut io = make_io(task);
            let later_rules = io.later_rules;
            let allowed = |ahead: usize, position: usize| {
                let chain = &tasks[at..].get(ahead)?.chain;
                let rule = match later_place(chain, position) {
                    Some(place) => later_rules?.rule(place)?,
                    None => &chain.steps.get(position)?.rule,
                };
                // A chain that is here only for the size of its message has no timeout in the main process either.
                Some(if chain.wants_isolation() { self.timeout(rule) } else { Duration::MAX })
            };
            let accept = |report| if let Report::Ended(ending) = report { Some(ending) } else { None };
            match worker.serve_item(self, job, &mut io, &allowed, accept) {
                Ok((mut ending, lost)) => {
                    let steps = steps_taken(chain, &io);
                    if let (None, Some(Fault { code, reason })) = (&ending.failure, lost) {
                        let kind = if code == abi::FAILED { FailureKind::Permanent } else { FailureKind::Retryable };
                        ending = failed(job, kind, &steps[steps.len() - 1], reason);
                    }
                    self.record_successes(&steps, &ending);
                    outcomes.push(io.into_outcome(ending));
                }
                Err(exit) if worker.blames_current(&exit) => {
                    let ending = self.blame(task, &io, exit);
                    outcomes.push(io.into_outcome(ending));
                    break;
                }
                Err(exit) if worker.finished == 0 => return Err(format!("before any work, {}", exit.reason)),
                Err(_) => break,
            }
        }
        Ok(())
    }

    /// Fails the stream that ended a worker, in the name of the rule that was running.
    fn blame(&self, Task { chain, job }: &Task, io: &LocalIo, exit: WorkerExit) -> Ending {
        let place = later_place(chain, exit.progress.position);
        let step = match io.reached.iter().find(|(reached, _)| Some(*reached) == place) {
            Some((_, step)) => step,
            None => &chain.steps[exit.progress.position.min(chain.steps.len() - 1)],
        };
        // A library or a program may be at fault itself. Without either, the message is too large, and would be again.
        let is_too_large = exit.is_out_of_memory
            && self.isolate_above().is_some()
            && !step.class.wants_isolation()
            && steps_taken(chain, io).iter().all(|step| step.class.library.copy.is_none());
        let mut ending = if is_too_large {
            let advice = "split the message, or give workers more with `--worker-memory`";
            failed(job, FailureKind::Permanent, step, format!("it needs too much memory: {}; {advice}", exit.reason))
        } else {
            self.breaker.lock().record_crash(step, fingerprint(job), &exit.reason);
            failed(job, FailureKind::Crashed, step, exit.reason)
        };
        ending.failure.iter_mut().for_each(|failure| failure.line = exit.progress.line.or(failure.line));
        ending
    }

    fn timeout(&self, rule: &Rule) -> Duration {
        rule.definition.timeout.unwrap_or(self.isolation.timeout)
    }

    fn refusal(&self, task: &Task) -> Option<Outcome> {
        let breaker = self.breaker.lock();
        task.chain
            .steps
            .iter()
            .find_map(|step| breaker.refusal(step).map(|(reason, wait)| unavailable(task, step, reason, wait)))
    }

    /// Tells the breaker of the classes that got through a stream: those up to the one that failed it, if one did.
    fn record_successes(&self, steps: &[Arc<Step>], ending: &Ending) {
        let ends_it = |step: &Arc<Step>| ending.failure.as_ref().is_some_and(|failure| failure.rule == step.rule.id);
        let mut breaker = self.breaker.lock();
        steps.split_inclusive(ends_it).take(1).flatten().for_each(|step| breaker.record_success(step));
    }
}

/// A worker's progress gives a rule behind a Rematch as the length of the chain plus its position in the plan.
fn later_place(chain: &Chain, position: usize) -> Option<u32> {
    chain.rematch.and(position.checked_sub(chain.steps.len())?.try_into().ok())
}

/// The chain's steps and those that the stream reached behind them, in run order.
fn steps_taken<'a>(chain: &'a Chain, io: &LocalIo) -> Cow<'a, [Arc<Step>]> {
    if io.reached.is_empty() {
        return Cow::Borrowed(&chain.steps);
    }
    let mut steps: Vec<_> = chain.steps.iter().chain(io.reached.iter().map(|(_, step)| step)).cloned().collect();
    steps.sort_by_key(|step| step.rule.run_order());
    Cow::Owned(steps)
}

/// The same for each attempt of a stored message, and for a submission that is sent again.
fn fingerprint(job: &Job) -> u64 {
    foldhash::quality::FixedState::default().hash_one((
        job.message,
        &job.envelope.sender,
        &job.envelope.id,
        &job.payload,
    ))
}

fn failed(job: &Job, kind: FailureKind, step: &Step, reason: String) -> Ending {
    Ending { failure: Some(job.failure(kind, &step.rule, reason)), ..Ending::default() }
}

fn unavailable(task: &Task, step: &Step, reason: String, wait: Duration) -> Outcome {
    let mut ending = failed(&task.job, FailureKind::Unavailable, step, reason);
    ending.failure.iter_mut().for_each(|failure| failure.retry_after = Some(wait));
    Outcome { ending, ..Outcome::default() }
}
