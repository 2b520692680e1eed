//! Decides which chain a message gets and where it runs, and gathers what comes of it. It needs no database.

mod plan;
mod proposed;
mod rematch;
mod settings;

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
pub(crate) use plan::{Plan, Unavailable};
use rematch::PlanRules;
pub(crate) use settings::Settings;

use crate::chain::Step;
use crate::failure::Fault;
use crate::limits::Limits;
use crate::plugins::{self, Catalog, Folders};
use crate::resources::Resources;
use crate::services::Services;
use crate::stream::{self, HOST, Job, LocalIo, MemoryCounters, Outcome, OutputLimit, RunContext, Spool, Task};
use crate::types::Types;
use crate::workers::{Inspector, Workers};
use crate::{Result, Stage};

/// How long a change in a plug-in folder may go unnoticed.
const SCAN_EVERY: Duration = Duration::from_millis(500);

struct Libraries {
    folders: Folders,
    scanned: Option<Instant>,
}

pub(crate) struct Runner {
    pub limits: Limits,
    pub services: Services,
    workers: Option<Workers>,
    libraries: Mutex<Libraries>,
    /// Absent until the first scan.
    catalog: Mutex<Option<Arc<Catalog>>>,
}

impl Runner {
    pub fn new(settings: Settings) -> Result<Self> {
        settings.check()?;
        let linked = settings.linked_libraries()?;
        let Settings { limits, folders, services, isolation, .. } = settings;
        let workers = isolation.map(|isolation| Workers::new(isolation, limits)).transpose()?;
        let libraries = Mutex::new(Libraries { folders: Folders::new(folders, linked)?, scanned: None });
        Ok(Self { limits, services, workers, libraries, catalog: Mutex::default() })
    }

    /// The classes that are available now. It is the same `Arc` until a library changes.
    pub fn catalog(&self) -> Arc<Catalog> {
        // A new library may be slow to load, and meanwhile other callers go on with the old one.
        let mut libraries = match self.libraries.try_lock().ok_or_else(|| self.catalog.lock().clone()) {
            Ok(libraries) => libraries,
            Err(Some(catalog)) => return catalog,
            Err(None) => self.libraries.lock(),
        };
        if libraries.scanned.is_none_or(|at| at.elapsed() >= SCAN_EVERY) {
            if self.scan(&mut libraries.folders) || libraries.scanned.is_none() {
                let catalog = Arc::new(libraries.folders.catalog());
                self.workers.iter().for_each(|workers| workers.keep_only_serving(&catalog));
                *self.catalog.lock() = Some(catalog);
            }
            libraries.scanned = Some(Instant::now());
        }
        self.catalog.lock().clone().expect("the first scan made it")
    }

    fn scan(&self, folders: &mut Folders) -> bool {
        let Some(mut inspector) = self.workers.as_ref().map(Inspector::new) else {
            return folders.scan(&mut |copy, hash| plugins::load(copy, hash, &HOST).map_err(Fault::failed));
        };
        let context = RunContext {
            types: &Types::new(),
            resources: &Resources::default(),
            counters: &MemoryCounters::default(),
            marks: &stream::NoMarks,
            dry_run: true,
            is_muted: false,
        };
        folders.scan(&mut |copy, hash| inspector.inspect(copy, hash, LocalIo::new(&self.services, context, 0)))
    }

    /// Has the class take the rule's Config, and gives its warnings or its refusal.
    pub fn check(&self, step: &Arc<Step>, context: RunContext) -> Result<Vec<String>, String> {
        let mut io = LocalIo::new(&self.services, context, step.rule.definition.value_chain);
        let warnings = match &self.workers {
            Some(workers) if step.class.wants_isolation() => workers.check(step, &mut io),
            _ => stream::configure(step, self.limits, &mut io),
        }?;
        step.resources.get_or_init(|| io.resource_uses);
        Ok(warnings)
    }

    /// Runs each stream to its end, in order, and gives an outcome for each.
    ///
    /// A task's chain gains the rules that its stream reached behind a Rematch.
    pub fn run(&self, plan: &Plan, tasks: &mut [Task], context: RunContext) -> Vec<Outcome> {
        self.run_on(self.workers.as_ref(), plan, tasks, &|_| context)
    }

    /// The same worker processes, with a record of crashes that is their own.
    pub fn dry_run_workers(&self) -> Option<Workers> {
        self.workers.as_ref().map(Workers::with_own_breaker)
    }

    /// `context_at` gives the context of the task at each position.
    pub fn run_on<'a>(
        &self,
        workers: Option<&Workers>,
        plan: &Plan,
        tasks: &mut [Task],
        context_at: &dyn Fn(usize) -> RunContext<'a>,
    ) -> Vec<Outcome> {
        let mut outcomes = self.run_streams(workers, &PlanRules { runner: self, plan }, tasks, context_at);
        for (Task { chain, .. }, outcome) in tasks.iter_mut().zip(&mut outcomes) {
            if let Some(rematch) = chain.rematch.filter(|_| !outcome.reached.is_empty()) {
                *chain = plan.taken_chain(chain, rematch, outcome);
            }
        }
        outcomes
    }

    fn run_streams<'a>(
        &self,
        workers: Option<&Workers>,
        rules: &PlanRules,
        tasks: &[Task],
        context_at: &dyn Fn(usize) -> RunContext<'a>,
    ) -> Vec<Outcome> {
        let context = |task: &Task| context_at(tasks.element_offset(task).expect("it is one of them"));
        let batch_bytes = Cell::new(0);
        let make_io = |task: &Task| self.io_for(task, context(task), &batch_bytes).with_later_rules(rules);
        let Some(workers) = workers else {
            return tasks.iter().map(|task| self.run_here(task, None, make_io)).collect();
        };
        let needs_worker = |Task { chain, job }: &Task| {
            let is_large = workers.isolate_above().is_some_and(|limit| job.size() > limit);
            chain.wants_isolation() || (is_large && !chain.steps.is_empty())
        };
        // Only a stream that runs classes here has to wait for those before it.
        let ends_a_batch = |task: &Task| !task.chain.steps.is_empty() && !needs_worker(task);
        let mut outcomes = Vec::with_capacity(tasks.len());
        for batch in tasks.split_inclusive(ends_a_batch) {
            let sent: Vec<&Task> = batch.iter().filter(|task| needs_worker(task)).collect();
            let mut returned = workers.run(&sent, &make_io).into_iter();
            outcomes.extend(batch.iter().map(|task| match needs_worker(task) {
                true => returned.next().expect("each task has an outcome"),
                false => self.run_here_while_small(workers, task, make_io),
            }));
        }
        outcomes
    }

    /// See [`Workers::max_loaded_output`].
    pub fn max_loaded_output(&self) -> Option<u64> {
        self.workers.as_ref()?.max_loaded_output()
    }

    fn io_for<'a>(
        &'a self,
        Task { chain, job }: &Task,
        context: RunContext<'a>,
        batch_bytes: &'a Cell<u64>,
    ) -> LocalIo<'a> {
        // An enqueue stores its outputs one by one. A dequeue and a dry run load them all.
        let is_loaded = context.dry_run || chain.steps[0].rule.definition.stage == Stage::Dequeue;
        let limit =
            self.max_loaded_output().map(|most| OutputLimit { batch_bytes, max_loaded: is_loaded.then_some(most) });
        LocalIo::new(&self.services, context, job.envelope.value_chain).with_output_limit(limit)
    }

    /// Starts the stream again in a worker if it grows too large for this process.
    fn run_here_while_small<'a>(
        &self,
        workers: &Workers,
        task: &Task,
        make_io: impl Fn(&Task) -> LocalIo<'a>,
    ) -> Outcome {
        let outcome = self.run_here(task, workers.isolate_above(), &make_io);
        if !outcome.ending.needs_worker {
            return outcome;
        }
        let job = Job { stream_id: outcome.ending.stream_id, ..task.job.clone() };
        workers.run(&[&Task { chain: task.chain.clone(), job }], &|_| make_io(task)).swap_remove(0)
    }

    fn run_here<'a>(&self, task: &Task, max_input: Option<usize>, make_io: impl Fn(&Task) -> LocalIo<'a>) -> Outcome {
        let Task { chain, job } = task;
        if chain.steps.is_empty() {
            return Outcome { outputs: Spool::unchanged(job), ..Outcome::default() };
        }
        let mut io = make_io(task);
        let ending = stream::run(
            &chain.steps,
            chain.rematch.map(|rematch| rematch.position),
            job,
            self.limits,
            max_input,
            &mut io,
        );
        io.into_outcome(ending)
    }
}
