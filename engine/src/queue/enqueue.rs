//! Runs the Enqueue rules on submissions, and stores what comes of them.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use super::{Engine, Inner, SourceItem, log_text};
use crate::runner::{Plan, Unavailable};
use crate::store::{Submission, is_mark_conflict};
use crate::stream::{Job, Marks, MemoryMarks, Outcome, SideEffect, Spool, Task};
use crate::{Enqueued, Envelope, Error, Failure, FailureKind, FilePlace, NewMessage, Result, SourceLease, Stage};

/// How often the rules run on a submission whose marks others keep taking first.
const MAX_RUNS: usize = 10;

/// A submission that has passed the first checks.
struct Candidate {
    /// Its place in the caller's batch.
    at: usize,
    job: Job,
    delay: Duration,
    is_last_attempt: bool,
}

/// Who hands a batch in.
#[derive(Clone, Copy, Default)]
pub(super) enum Origin<'a> {
    #[default]
    Application,
    /// Its items are in order, so none that has an order key may pass one that is to be tried again.
    Source(Option<&'a SourceLease>),
}

/// What the caller is told of a submission once it is stored.
struct Report {
    candidate: Candidate,
    failure: Option<Box<Failure>>,
    source_place: FilePlace,
}

/// One call's progress.
#[derive(Default)]
struct Progress<'a> {
    origin: Origin<'a>,
    /// For a source, the first place in the batch that has an unfinished item before it.
    overtaking_from: Option<usize>,
    /// By place in the caller's batch. Those that stay empty get the error of the whole call.
    results: Vec<Option<Result<Enqueued>>>,
    submissions: Vec<Submission>,
    reports: Vec<Report>,
    /// The order keys of submissions that have to be sent again.
    stalled: HashSet<OrderKey>,
}

type OrderKey = (i64, String, String);

pub(crate) fn order_key(envelope: &Envelope) -> Option<OrderKey> {
    envelope.order_key.as_ref().map(|key| (envelope.value_chain, envelope.queue.clone(), key.clone()))
}

fn first_order_key(outputs: &mut Spool) -> Result<Option<String>> {
    let mut found = None;
    outputs.for_each(|output| {
        found = found.take().or_else(|| output.envelope.order_key.clone());
        Ok(())
    })?;
    Ok(found)
}

impl Engine {
    /// Runs the Enqueue rules on a message, and returns once what they gave is on disk.
    ///
    /// After an error nothing is queued. [`Error::is_retryable`] says whether to send it again.
    ///
    /// ```
    /// use message_transform::{Error, NewMessage};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let engine = message_transform::Engine::builder(folder.path().join("orders.db")).open()?;
    /// let order = NewMessage::new("inbox/Orders", "{}").sender("acme").id("PO-1041");
    /// assert_eq!(engine.enqueue(order.clone())?.messages.len(), 1);
    /// assert!(matches!(engine.enqueue(order), Err(Error::Duplicate { .. })));
    /// # Ok::<(), message_transform::Error>(())
    /// ```
    pub fn enqueue(&self, message: NewMessage) -> Result<Enqueued> {
        self.enqueue_batch([message]).swap_remove(0)
    }

    /// Enqueues messages in one commit, each with an outcome of its own, in their order.
    pub fn enqueue_batch(&self, messages: impl IntoIterator<Item = NewMessage>) -> Vec<Result<Enqueued>> {
        self.enqueue_items(messages.into_iter().map(only_attempt), Origin::Application)
    }

    /// The first half of [`Engine::enqueue_batch`], which runs the rules.
    #[doc(hidden)]
    pub fn prepare_enqueue(&self, messages: impl IntoIterator<Item = NewMessage>) -> PreparedEnqueue {
        let (mut progress, candidates) =
            Progress::new(&self.inner, messages.into_iter().map(only_attempt), Origin::Application);
        let ran = progress.run_all(&self.inner, candidates);
        PreparedEnqueue { engine: self.clone(), progress, ran }
    }

    pub(super) fn enqueue_items(
        &self,
        items: impl IntoIterator<Item = SourceItem>,
        origin: Origin,
    ) -> Vec<Result<Enqueued>> {
        let engine = &*self.inner;
        let (mut progress, candidates) = Progress::new(engine, items, origin);
        let _span = tracing::debug_span!("enqueue", submissions = progress.results.len()).entered();
        let call_result = progress.take(engine, candidates);
        progress.into_results(call_result)
    }
}

fn only_attempt(message: NewMessage) -> SourceItem {
    SourceItem { message, is_last_attempt: false, overtakes: false }
}

/// A batch whose rules have run. Another thread can store it while the rules run on the next.
#[must_use]
pub struct PreparedEnqueue {
    engine: Engine,
    progress: Progress<'static>,
    ran: Result<()>,
}

impl PreparedEnqueue {
    /// Whether the next batch's rules may run before this one is stored. They must see its marks, and the caller may
    /// have to stop after a refusal.
    pub fn lets_rules_go_on(&self) -> bool {
        let has_marks = |submission: &Submission| {
            submission.side_effects.iter().any(|(_, side_effect)| matches!(side_effect, SideEffect::Mark { .. }))
        };
        let Progress { results, submissions, .. } = &self.progress;
        self.ran.is_ok() && results.iter().all(Option::is_none) && !submissions.iter().any(has_marks)
    }

    /// Does the work of storing that need not wait for the database.
    pub fn compress(&self) {
        self.progress.compress();
    }

    /// The second half of [`Engine::enqueue_batch`].
    pub fn store(self) -> Vec<Result<Enqueued>> {
        let Self { engine, mut progress, ran } = self;
        let call_result = ran.and_then(|()| progress.store_all(&engine.inner));
        progress.into_results(call_result)
    }
}

impl<'a> Progress<'a> {
    /// Also gives the submissions that pass the first checks.
    fn new(engine: &Inner, items: impl IntoIterator<Item = SourceItem>, origin: Origin<'a>) -> (Self, Vec<Candidate>) {
        let mut progress = Self { origin, ..Self::default() };
        let mut candidates = Vec::new();
        let now = engine.store.local_now();
        for (at, SourceItem { message, is_last_attempt, overtakes }) in items.into_iter().enumerate() {
            progress.overtaking_from = progress.overtaking_from.or(overtakes.then_some(at));
            let delay = message.delay;
            let sealed = message.seal(&engine.runner.limits).map(|(envelope, payload)| {
                let job = Job {
                    envelope,
                    payload,
                    attempt: 1,
                    now,
                    salt: engine.salt,
                    is_timed: engine.observer.is_some(),
                    ..Job::default()
                };
                candidates.push(Candidate { at, job, delay, is_last_attempt });
            });
            progress.results.push(sealed.err().map(Err));
        }
        (progress, candidates)
    }

    fn into_results(self, call_result: Result<()>) -> Vec<Result<Enqueued>> {
        let undecided = || Err(call_result.clone().expect_err("a call that succeeds decides on every submission"));
        self.results.into_iter().map(|result| result.unwrap_or_else(undecided)).collect()
    }

    fn take(&mut self, engine: &Inner, candidates: Vec<Candidate>) -> Result<()> {
        if matches!(self.origin, Origin::Application) && self.pass_through(engine, &candidates)? {
            return Ok(());
        }
        self.run_all(engine, candidates)?;
        self.store_all(engine)
    }

    /// Doing this before the transaction keeps it from holding up other writers.
    fn compress(&self) {
        self.submissions.iter().for_each(|submission| _ = submission.compressed());
    }

    fn store_all(&mut self, engine: &Inner) -> Result<()> {
        for run in 1..=MAX_RUNS {
            let again = self.store(engine, run < MAX_RUNS)?;
            if again.is_empty() {
                break;
            }
            self.run_all(engine, again)?;
        }
        Ok(())
    }

    fn run_all(&mut self, engine: &Inner, candidates: Vec<Candidate>) -> Result<()> {
        let plan = engine.plan()?;
        let marks = MemoryMarks::over(&*engine.store);
        let originals: Vec<_> =
            candidates.iter().map(|Candidate { job, .. }| (&*job.envelope, &job.payload[..])).collect();
        let duplicates = engine.store.find_duplicates(&originals)?;

        // Classes may commit external work, so a submission runs only once the earlier ones of its order key have run.
        let mut group = Vec::with_capacity(candidates.len());
        let mut keys_in_group = HashSet::default();
        for (candidate, duplicate) in candidates.into_iter().zip(duplicates) {
            if let Some(duplicate) = duplicate {
                self.results[candidate.at] = Some(Err(duplicate));
                continue;
            }
            if let Some(key) = order_key(&candidate.job.envelope).filter(|key| !keys_in_group.insert(key.clone())) {
                self.run(engine, &plan, &marks, std::mem::take(&mut group))?;
                keys_in_group = HashSet::from_iter([key]);
            }
            group.push(candidate);
        }
        self.run(engine, &plan, &marks, group)
    }

    /// Where no rule matches, no class runs, so the write itself can look for changed rules.
    /// False if it has stored nothing.
    fn pass_through(&mut self, engine: &Inner, candidates: &[Candidate]) -> Result<bool> {
        let Some((generation, plan)) = engine.last_plan().filter(|_| engine.store.has_express()) else {
            return Ok(false);
        };
        let untouched = |Candidate { job, delay, .. }: &Candidate| {
            plan.matches(Stage::Enqueue, &job.envelope).is_empty().then(|| Submission::unchanged(job, *delay))
        };
        let Some(submissions) = candidates.iter().map(untouched).collect::<Option<Vec<_>>>() else { return Ok(false) };
        let Some(stored) = engine.store.submit_express(&submissions, Some(generation))? else { return Ok(false) };
        candidates.iter().zip(stored).for_each(|(candidate, stored)| self.results[candidate.at] = Some(stored));
        engine.purge_if_due(candidates.len());
        Ok(true)
    }

    fn run(&mut self, engine: &Inner, plan: &Arc<Plan>, marks: &dyn Marks, group: Vec<Candidate>) -> Result<()> {
        let context = plan.context(&*engine.store, false);
        let (mut tasks, mut places) = (Vec::with_capacity(group.len()), Vec::with_capacity(group.len()));
        for Candidate { at, job, delay, is_last_attempt } in group {
            if let Some((.., key)) =
                order_key(&job.envelope).filter(|key| self.stalled.contains(key) || self.overtakes(at))
            {
                self.results[at] = Some(Err(Error::OutOfOrder(key)));
                continue;
            }
            match plan.chain(&engine.runner, context, Stage::Enqueue, &job.envelope) {
                Ok(chain) => {
                    tasks.push(Task { chain, job });
                    places.push((at, delay, is_last_attempt));
                }
                Err(Unavailable { rule, reason }) => {
                    self.stall(at, &job.envelope, job.failure(FailureKind::Unavailable, &rule, reason));
                }
            }
        }
        let outcomes = engine.run_observed(plan, &mut tasks, marks)?;
        for (
            (Task { chain, job }, (at, delay, is_last_attempt)),
            Outcome { mut outputs, side_effects, log, ending, .. },
        ) in tasks.into_iter().zip(places).zip(outcomes)
        {
            let mut failure = ending.failure;
            if let Some(crash) = failure.as_mut().filter(|failure| is_last_attempt && failure.is_crash()) {
                crash.kind = FailureKind::Permanent;
                crash.reason += "; that was its last attempt";
            }
            match failure {
                Some(failure) if failure.is_retryable() => self.stall(at, &job.envelope, failure),
                None if self.overtakes(at)
                    && let Some(key) = first_order_key(&mut outputs)? =>
                {
                    self.results[at] = Some(Err(Error::OutOfOrder(key)));
                }
                failure => {
                    self.submissions.push(Submission {
                        envelope: job.envelope.clone(),
                        payload: job.payload.clone(),
                        delay,
                        chain: chain.id,
                        log: log_text(&log),
                        error: failure.as_ref().map(ToString::to_string),
                        outputs,
                        filtered_by: ending.filtered_by,
                        replay_of: None,
                        side_effects,
                        compressed: Default::default(),
                    });
                    let candidate = Candidate { at, job, delay, is_last_attempt };
                    self.reports.push(Report { candidate, failure, source_place: ending.source_place });
                }
            }
        }
        Ok(())
    }

    fn overtakes(&self, at: usize) -> bool {
        self.overtaking_from.is_some_and(|first| at >= first)
    }

    fn stall(&mut self, at: usize, envelope: &Envelope, failure: Box<Failure>) {
        if matches!(self.origin, Origin::Source(_)) && !self.overtakes(at) {
            self.overtaking_from = Some(at);
        }
        self.stalled.extend(order_key(envelope));
        self.results[at] = Some(Err(failure.into()));
    }

    /// Gives those whose rules have to run again, since another writer has made one of their marks meanwhile.
    fn store(&mut self, engine: &Inner, may_run_again: bool) -> Result<Vec<Candidate>> {
        let mut again = Vec::new();
        if self.submissions.is_empty() {
            return Ok(again);
        }
        self.compress();
        let mut messages = 0;
        let submissions = std::mem::take(&mut self.submissions);
        let stored = match self.origin {
            Origin::Source(Some(lease)) => engine.store.submit_under_lease(submissions, lease)?,
            _ => engine.store.submit(submissions)?,
        };
        for (stored, report) in stored.into_iter().zip(self.reports.drain(..)) {
            let Report { candidate, failure, source_place } = report;
            if may_run_again && stored.as_ref().is_err_and(is_mark_conflict) {
                again.push(candidate);
                continue;
            }
            self.results[candidate.at] = Some(stored.and_then(|enqueued| {
                messages += enqueued.messages.len().max(1);
                match failure {
                    None => Ok(Enqueued { source_place, ..enqueued }),
                    Some(mut failure) => {
                        (failure.submission, failure.source_place) = (Some(enqueued.submission), source_place);
                        Err(failure.into())
                    }
                }
            }));
        }
        engine.purge_if_due(messages);
        Ok(again)
    }
}
