//! Gives work items to one worker, and serves them while they run.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;

use super::frames::{Answer, LibraryPlan, Report, StepPlan, WorkBatch, WorkItem};
use super::process::{OVERHEAD_TIMEOUT, Process};
use super::shared_memory::Progress;
use super::watchdog::WorkerExit;
use super::{Isolation, Workers};
use crate::chain::Step;
use crate::failure::Fault;
use crate::limits::Limits;
use crate::stream::{Job, LocalIo, StreamIo};

pub(super) struct Worker {
    pub process: Process,
    /// The numbers of the steps that it knows, by their address, which the `Weak` keeps from being reused.
    steps: HashMap<usize, (u64, Weak<Step>)>,
    last_step: u64,
    pub unsent_steps: Vec<(u64, StepPlan)>,
    /// How many steps it may know before the dead ones are looked for.
    sweep_at: usize,
    /// The hashes of the libraries that it may have loaded.
    pub libraries: BTreeSet<String>,
    /// How many work items it has ended.
    pub finished: u64,
}

impl Worker {
    pub fn start(isolation: &Isolation) -> Result<Self, String> {
        let process = Process::start(isolation)?;
        let steps = HashMap::default();
        let libraries = BTreeSet::new();
        Ok(Self { process, steps, last_step: 0, unsent_steps: Vec::new(), sweep_at: 0, libraries, finished: 0 })
    }

    pub fn is_reusable(&mut self) -> bool {
        self.process.is_reusable()
    }

    /// The number by which work items refer to a step. A new one is sent with the next batch.
    pub fn number(&mut self, step: &Arc<Step>) -> u64 {
        let register = || {
            let library = &step.class.library;
            self.libraries.insert(library.hash.clone());
            let copy = library.copy.as_ref().map(|copy| copy.path().into());
            let rule = serde_json::to_string(&step.rule).expect("a rule is plain data");
            self.last_step += 1;
            let plan = StepPlan { rule, library: LibraryPlan { hash: library.hash.clone(), copy } };
            self.unsent_steps.push((self.last_step, plan));
            (self.last_step, Arc::downgrade(step))
        };
        self.steps.entry(Arc::as_ptr(step).addr()).or_insert_with(register).0
    }

    pub fn send_batch(&mut self, limits: Limits, items: Vec<WorkItem>) {
        let mut dropped_steps = Vec::new();
        if self.steps.len() > self.sweep_at {
            dropped_steps
                .extend(self.steps.extract_if(|_, (_, step)| step.strong_count() == 0).map(|(_, (number, _))| number));
            self.sweep_at = self.steps.len() * 2;
        }
        self.process.send(&WorkBatch {
            limits,
            new_steps: std::mem::take(&mut self.unsent_steps),
            dropped_steps,
            items,
        });
        self.process.watchdog.restart();
    }

    /// Serves the next work item until its last report, which `accept` must recognise.
    ///
    /// `allowed` gives the time for a position in the chain of this work item (0) or of one so many after it.
    pub fn serve_item<T>(
        &mut self,
        workers: &Workers,
        job: &Job,
        io: &mut LocalIo,
        allowed: &dyn Fn(usize, usize) -> Option<Duration>,
        accept: impl FnOnce(Report) -> Option<T>,
    ) -> Result<(T, Option<Fault>), WorkerExit> {
        let current = self.finished + 1;
        let allowed = |Progress { item, position, .. }| {
            item.checked_sub(current).and_then(|ahead| allowed(ahead as usize, position)).unwrap_or(OVERHEAD_TIMEOUT)
        };
        // The worker does not wait until an output is stored. Once one is lost, its requests fail so that nothing commits.
        let mut lost: Option<Fault> = None;
        loop {
            let process = &mut self.process;
            match process.receive(&allowed)? {
                Report::Rematch(report) => workers.serve_rematch(self, report, job, io)?,
                Report::Log(line) => io.log(line),
                Report::SideEffect(target, side_effect) => io.record(target, side_effect),
                Report::TraceEvent(event) => io.observe(event),
                Report::Output(change) if lost.is_none() => {
                    lost = process.watchdog.without_charge(|| io.output(change.apply(job))).err();
                }
                Report::Output(_) => {}
                Report::Confirm => process.send(&lost.clone().map_or(Ok(String::new()), Answer::Err)),
                Report::Ask(request) => process.answer(&allowed, || lost.clone().map_or_else(|| io.ask(request), Err)),
                Report::ReadResource(name) => {
                    // It may replace a large one, which the worker holds until it is told that the old step is dead.
                    self.sweep_at = 0;
                    process.answer(&allowed, || io.read_resource(&name));
                }
                last => {
                    let result = accept(last).ok_or_else(|| process.garbled())?;
                    self.finished += 1;
                    return Ok((result, lost));
                }
            }
        }
    }

    /// Whether the work item that was being served is to blame. It is not if the worker never reached it.
    pub fn blames_current(&self, exit: &WorkerExit) -> bool {
        exit.progress.item > self.finished
    }
}
