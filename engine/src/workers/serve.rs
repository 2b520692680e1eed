//! The worker's side: it takes batches from its parent until the parent closes the socket.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use foldhash::HashMap;
use serde::de::DeserializeOwned;

use super::frames::{
    Answer, ChangedEnvelope, Decoder, Encoder, LaterStep, LibraryPlan, OutputChange, RELEASE, Refusal, RematchPlan,
    RematchReport, Report, StepPlan, WorkBatch, WorkItem,
};
use super::rematch::Answers;
use super::shared_memory::{Outbox, Progress};
use super::system;
use crate::chain::Step;
use crate::failure::Fault;
use crate::limits::Limits;
use crate::plugins::{self, Catalog, Export};
use crate::stream::{
    self, Ending, HOST, Job, LogLine, Output, Request, SideEffect, Spool, StreamIo, Target, TraceEvent,
};
use crate::{Envelope, Failure, FailureKind, Library, Rule};

pub(super) const FLAG: &str = "--msgt-worker";

static CAN_SERVE: AtomicBool = AtomicBool::new(false);

/// Whether a second run of this program would become a worker.
pub(super) fn can_serve() -> bool {
    CAN_SERVE.load(Ordering::Relaxed)
}

pub(super) fn is_asked() -> bool {
    std::env::args_os().nth(1).is_some_and(|first| first == FLAG)
}

/// Makes this process a worker and never returns, if an engine started it as one. Otherwise it does nothing.
///
/// Call it first in `main` when using [`Isolation`](crate::Isolation), with the libraries that the engine links.
///
/// ```
/// message_transform::run_worker_if_asked(&[]);
/// ```
pub fn run_worker_if_asked(linked: &[Library]) {
    CAN_SERVE.store(true, Ordering::Relaxed);
    if is_asked() {
        serve(linked).unwrap_or_else(|error| quit(&error));
        std::process::exit(0);
    }
}

fn quit(error: &io::Error) -> ! {
    if !matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof) {
        eprintln!("error: {FLAG} is for an engine's own use, and this worker has none: {error}");
    }
    std::process::exit(1)
}

fn serve(linked: &[Library]) -> io::Result<()> {
    let (socket, memory) = system::take_standard_streams()?;
    // SAFETY: the parent makes this memory for one worker, and only reads it.
    #[allow(unsafe_code)]
    let outbox = unsafe { Outbox::open(&memory) }?;
    system::follow_parent(socket.try_clone()?)?;
    let mut parent = Parent { socket, outbox, encoder: Encoder::default(), decoder: Decoder::default(), item: 0 };
    let mut steps = Steps { linked, known: HashMap::default(), answers: Answers::default() };
    parent.report(&Report::Ready(RELEASE.to_owned()))?;
    while let Some(WorkBatch { limits, new_steps, dropped_steps, items }) = parent.receive()? {
        dropped_steps.iter().for_each(|number| drop(steps.known.remove(number)));
        steps.add(new_steps)?;
        for item in items {
            parent.item += 1;
            parent.enter(0, None);
            let report = perform(item, limits, &mut steps, &mut parent);
            parent.report(&report)?;
        }
    }
    Ok(())
}

fn perform(item: WorkItem, limits: Limits, steps: &mut Steps, parent: &mut Parent) -> Report {
    match item {
        WorkItem::Inspect(library) => Report::Inspected(open(&library, steps.linked)),
        WorkItem::Check(number) => {
            let (step, job) = (steps.get(number), &Job::default());
            let mut io = RemoteIo { parent, steps, job, unconfirmed: 0, rematching: None };
            Report::Checked(step.and_then(|step| stream::configure(&step, limits, &mut io)))
        }
        WorkItem::Run(numbers, job, rematch) => {
            let step = |(position, number): (usize, u64)| {
                parent.enter(position, None);
                steps.get_for(number, &job)
            };
            Report::Ended(match numbers.into_iter().enumerate().map(step).collect::<Result<Vec<_>, _>>() {
                Ok(chain) => {
                    let rematching = rematch.map(|plan| Rematching { plan, first: chain.len(), reached: Vec::new() });
                    let mut io = RemoteIo { parent, steps, job: &job, unconfirmed: 0, rematching };
                    stream::run(&chain, rematch.map(|plan| plan.position), &job, limits, None, &mut io)
                }
                Err(failure) => Ending { failure: Some(failure), ..Ending::default() },
            })
        }
    }
}

fn open(LibraryPlan { hash, copy }: &LibraryPlan, linked: &[Library]) -> Result<Vec<Export>, String> {
    match (copy, linked.iter().find(|library| plugins::linked_hash(library) == *hash)) {
        (Some(copy), _) => plugins::load(Path::new(copy), hash, &HOST),
        (None, Some(library)) => plugins::link(library, &HOST),
        (None, None) => Err(format!("the worker executable does not pass {hash} to `run_worker_if_asked`")),
    }
}

struct KnownStep {
    rule: Arc<Rule>,
    library: LibraryPlan,
    /// Made within the first work item that needs it, so that a library that crashes on loading is blamed.
    step: Option<Arc<Step>>,
}

struct Steps<'a> {
    linked: &'a [Library],
    known: HashMap<u64, KnownStep>,
    answers: Answers,
}

impl Steps<'_> {
    fn add(&mut self, new_steps: Vec<(u64, StepPlan)>) -> io::Result<()> {
        for (number, StepPlan { rule, library }) in new_steps {
            self.known.insert(number, KnownStep { rule: serde_json::from_str(&rule)?, library, step: None });
        }
        Ok(())
    }

    fn get_for(&mut self, number: u64, job: &Job) -> Result<Arc<Step>, Box<Failure>> {
        self.get(number).map_err(|why| job.failure(FailureKind::Unavailable, &self.known[&number].rule, why))
    }

    fn get(&mut self, number: u64) -> Result<Arc<Step>, String> {
        let KnownStep { rule, library, step } = self.known.get_mut(&number).expect("the parent sent the step");
        if let Some(step) = step {
            return Ok(step.clone());
        }
        let exports = open(library, self.linked)?;
        let hash = library.hash.clone();
        let library = Arc::new(plugins::Library { name: hash.clone(), hash, copy: None, exports });
        let class = Catalog::new(vec![library], Default::default()).class(&rule.definition.class)?.clone();
        Ok(step.insert(Arc::new(Step::new(rule.clone(), class)?)).clone())
    }
}

struct Parent {
    socket: UnixStream,
    outbox: Outbox,
    encoder: Encoder,
    decoder: Decoder,
    item: u64,
}

impl Parent {
    fn enter(&self, position: usize, line: Option<u64>) {
        self.outbox.set_progress(Progress { item: self.item, position, line });
    }

    fn report(&mut self, report: &Report) -> io::Result<()> {
        self.encoder.write(report, |frame| self.outbox.post(frame, &self.socket))
    }

    /// Gives none once the parent has closed the socket.
    fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        self.outbox.flush(&self.socket)?;
        loop {
            if let Some(frame) = self.decoder.next().map_err(io::Error::other)? {
                return Ok(Some(frame));
            }
            match self.decoder.fill(&self.socket) {
                Ok(0) => return Ok(None),
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
    }
}

/// Passes a stream's I/O to the parent. If the parent is gone, the worker exits.
struct RemoteIo<'a, 'b> {
    parent: &'a mut Parent,
    steps: &'a mut Steps<'b>,
    job: &'a Job,
    unconfirmed: u64,
    rematching: Option<Rematching>,
}

struct Rematching {
    plan: RematchPlan,
    /// The length of the chain.
    first: usize,
    /// The places in the plan of the stream's further positions.
    reached: Vec<u32>,
}

impl RemoteIo<'_, '_> {
    fn rematching(&mut self) -> &mut Rematching {
        self.rematching.as_mut().expect("the chain ends at a rule with Rematch")
    }

    fn send(&mut self, report: &Report) {
        self.parent.report(report).unwrap_or_else(|error| quit(&error));
    }

    fn call<T: DeserializeOwned>(&mut self, report: &Report) -> T {
        self.send(report);
        let answer = self.parent.receive().and_then(|answer| answer.ok_or(ErrorKind::UnexpectedEof.into()));
        answer.unwrap_or_else(|error| quit(&error))
    }
}

impl StreamIo for RemoteIo<'_, '_> {
    fn ask(&mut self, request: Request) -> Result<String, Fault> {
        self.call(&Report::Ask(request))
    }

    fn read_resource(&mut self, name: &str) -> Result<Bytes, Fault> {
        self.call(&Report::ReadResource(name.to_owned()))
    }

    fn output(&mut self, output: Output) -> Result<(), Fault> {
        self.unconfirmed += Spool::weight(&output);
        self.send(&Report::Output(OutputChange::new(output, self.job)));
        // Less than this is rarely refused, so a small stream never waits for its parent.
        if self.unconfirmed < Spool::MEMORY_BYTES {
            return Ok(());
        }
        self.unconfirmed = 0;
        self.call::<Answer<String>>(&Report::Confirm).map(drop)
    }

    fn rematch(&mut self, after: u32, envelope: &Arc<Envelope>) -> Vec<u32> {
        let chain = self.rematching().plan.chain;
        self.steps.answers.matches(chain, after, envelope).unwrap_or_else(|| {
            let report = RematchReport::Match(after, ChangedEnvelope(envelope.clone()));
            let places: Vec<u32> = self.call(&Report::Rematch(report));
            self.steps.answers.remember_matches(chain, after, envelope, places.clone());
            places
        })
    }

    fn reach(&mut self, place: u32, job: &Job) -> Result<Arc<Step>, Box<Failure>> {
        let RematchPlan { chain, must_ask, .. } = self.rematching().plan;
        let number = if let Some(number) = self.steps.answers.step(chain, place).filter(|_| !must_ask) {
            self.send(&Report::Rematch(RematchReport::Reached(place)));
            number
        } else {
            let answer: Result<LaterStep, Refusal> = self.call(&Report::Rematch(RematchReport::Reach(place)));
            let LaterStep { number, new_steps } = answer.map_err(|Refusal(failure)| failure)?;
            self.steps.add(new_steps).unwrap_or_else(|error| quit(&error));
            self.steps.answers.remember_step(chain, place, number);
            number
        };
        let Rematching { first, reached, .. } = self.rematching();
        let position = *first + reached.len();
        reached.push(place);
        self.enter(position, None);
        self.steps.get_for(number, job)
    }

    fn record(&mut self, target: Target, side_effect: SideEffect) {
        self.send(&Report::SideEffect(target, side_effect));
    }

    fn observe(&mut self, event: TraceEvent) {
        self.send(&Report::TraceEvent(event));
    }

    fn log(&mut self, line: LogLine) {
        self.send(&Report::Log(line));
    }

    fn enter(&mut self, position: usize, line: Option<u64>) {
        // The parent may read this before the reports that tell what the stream's further positions stand for.
        let later = |it: &Rematching| Some(it.first + *it.reached.get(position.checked_sub(it.first)?)? as usize);
        self.parent.enter(self.rematching.as_ref().and_then(later).unwrap_or(position), line);
    }
}
