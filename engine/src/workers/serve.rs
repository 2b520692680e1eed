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
    Answer, Decoder, Encoder, LibraryPlan, OutputChange, RELEASE, Report, StepPlan, WorkBatch, WorkItem,
};
use super::shared_memory::{Outbox, Progress};
use super::system;
use crate::chain::Step;
use crate::failure::Fault;
use crate::limits::Limits;
use crate::plugins::{self, Catalog, Export};
use crate::stream::{self, Ending, HOST, Job, LogLine, Output, Request, Spool, StreamIo, TraceEvent};
use crate::{FailureKind, Library, Rule};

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
    let mut steps = Steps { linked, known: HashMap::default() };
    parent.report(&Report::Ready(RELEASE.to_owned()))?;
    while let Some(WorkBatch { limits, new_steps, dropped_steps, items }) = parent.receive()? {
        dropped_steps.iter().for_each(|number| drop(steps.known.remove(number)));
        for (number, StepPlan { rule, library }) in new_steps {
            steps.known.insert(number, KnownStep { rule: serde_json::from_str(&rule)?, library, step: None });
        }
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
            let mut io = RemoteIo { parent, job: &Job::default(), unconfirmed: 0 };
            Report::Checked(steps.get(number).and_then(|step| stream::configure(&step, limits, &mut io)))
        }
        WorkItem::Run(numbers, job) => {
            let step = |(position, number): (usize, u64)| {
                parent.enter(position, None);
                steps.get(number).map_err(|why| job.failure(FailureKind::Unavailable, &steps.known[&number].rule, why))
            };
            Report::Ended(match numbers.into_iter().enumerate().map(step).collect::<Result<Vec<_>, _>>() {
                Ok(chain) => {
                    stream::run(&chain, &job, limits, None, &mut RemoteIo { parent, job: &job, unconfirmed: 0 })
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
}

impl Steps<'_> {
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
struct RemoteIo<'a> {
    parent: &'a mut Parent,
    job: &'a Job,
    unconfirmed: u64,
}

impl RemoteIo<'_> {
    fn send(&mut self, report: &Report) {
        self.parent.report(report).unwrap_or_else(|error| quit(&error));
    }

    fn call<T: DeserializeOwned>(&mut self, report: &Report) -> Answer<T> {
        self.send(report);
        let answer = self.parent.receive().and_then(|answer| answer.ok_or(ErrorKind::UnexpectedEof.into()));
        answer.unwrap_or_else(|error| quit(&error))
    }
}

impl StreamIo for RemoteIo<'_> {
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
        self.call::<String>(&Report::Confirm).map(drop)
    }

    fn observe(&mut self, event: TraceEvent) {
        self.send(&Report::TraceEvent(event));
    }

    fn log(&mut self, line: LogLine) {
        self.send(&Report::Log(line));
    }

    fn enter(&mut self, position: usize, line: Option<u64>) {
        self.parent.enter(position, line);
    }
}
