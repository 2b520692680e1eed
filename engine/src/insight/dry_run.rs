//! Takes one submission through both stages and all its ports, as the queue would, without the queue.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::counters::DryCounters;
use super::forwarding::{Forwarding, Hop};
use crate::queue::{Inner, Obstacle, idempotency_key, require_of_outputs};
use crate::runner::{Plan, Unavailable};
use crate::store::{Original, Queue};
use crate::stream::{DeadEnd, Job, Outcome, Output, RunContext, Task, TraceEvent};
use crate::workers::Workers;
use crate::{
    Failure, FailureKind, Fate, LogLine, OutputMessage, Prediction, QueueName, QueueSettings, Result, Stage, Stop,
};

/// Queues in a circle whose rules split messages would otherwise use up the memory before the last hop.
const MAX_FORWARDS: usize = 200_000;

/// What the dry runs of one call share.
pub(super) struct DryRunContext<'a> {
    engine: &'a Inner,
    /// The engine's workers with a separate breaker: a proposed rule that crashes must not suspend live traffic.
    workers: Option<Workers>,
    queues: Mutex<HashMap<QueueName, Option<Arc<Queue>>>>,
    forwarding: Option<Arc<dyn Forwarding>>,
}

/// One stream that has been run.
pub(super) struct DryStream {
    pub stage: Stage,
    pub job: Job,
    /// The port by which its message came.
    pub port: Option<String>,
    /// The positions in the plan of the rules that it reached behind a Rematch, ascending.
    pub later: Vec<u32>,
    pub trace: Vec<TraceEvent>,
    pub times: Vec<Duration>,
    pub log: Vec<LogLine>,
    pub stop: Option<Stop>,
}

/// The state of one submission's dry run.
#[derive(Clone)]
pub(super) struct DryRun<'a> {
    context: &'a DryRunContext<'a>,
    counters: DryCounters<'a>,
    /// The messages that would be stored and have not been dequeued, each with the port by which it came.
    pub queued: VecDeque<(Job, Option<String>)>,
    /// The `Output::suffix` of each message that would be stored, in order.
    suffixes: Vec<String>,
    /// The id that the next stored message would get.
    next_id: i64,
    /// The salt of every Dequeue stream.
    salt: i64,
    /// Settings in place of those that queues have.
    queues: Option<&'a HashMap<QueueName, QueueSettings>>,
    forwards: usize,
    pub prediction: Prediction,
}

/// The stage of a queued job. One without a stored message has been forwarded.
pub(super) fn stage_of(job: &Job) -> Stage {
    if job.message.is_some() { Stage::Dequeue } else { Stage::Enqueue }
}

impl<'a> DryRunContext<'a> {
    pub fn new(engine: &'a Inner) -> Self {
        Self::following(engine, engine.forwarding())
    }

    pub fn following(engine: &'a Inner, forwarding: Option<Arc<dyn Forwarding>>) -> Self {
        Self { engine, workers: engine.runner.dry_run_workers(), queues: Mutex::default(), forwarding }
    }

    /// A dry run whose first message gets `first_id`.
    pub fn dry_run(&'a self, first_id: i64) -> DryRun<'a> {
        let counters = DryCounters::new(Some(&self.engine.store));
        DryRun { counters, salt: self.engine.salt, next_id: first_id, ..self.blank_dry_run() }
    }

    /// A dry run that does not use this database's ids, counters and salt.
    pub fn blank_dry_run(&'a self) -> DryRun<'a> {
        let counters = DryCounters::new(None);
        let queued = VecDeque::new();
        let prediction = Prediction::default();
        DryRun {
            context: self,
            counters,
            queued,
            suffixes: Vec::new(),
            next_id: 1,
            salt: 0,
            queues: None,
            forwards: 0,
            prediction,
        }
    }

    /// A past submission with the clock and the salt that it had, so that it gets the numbers and keys that it got.
    pub fn job_of(&self, Original { summary, envelope, payload }: &Original) -> Job {
        let envelope = envelope.clone();
        let payload = payload.clone();
        let now = summary.received_at.timestamp_millis();
        let salt = summary.replay_of.map_or(self.engine.salt, |replayed| self.engine.replay_salt(replayed));
        Job { envelope, payload, submission: Some(summary.id), attempt: 1, now, salt, ..Job::default() }
    }

    fn queue(&self, name: QueueName) -> Result<Option<Arc<Queue>>> {
        if let Some(queue) = self.queues.lock().get(&name) {
            return Ok(queue.clone());
        }
        let queue = self.engine.store.snapshot(&name)?.map(|snapshot| Arc::new(snapshot.queue));
        Ok(self.queues.lock().entry(name).or_insert(queue).clone())
    }
}

impl Inner {
    /// What the Enqueue rules would make of a job, or why they would fail it.
    pub(crate) fn dry_enqueue(&self, plan: &Plan, job: Job) -> Result<Result<Vec<Output>, String>> {
        let context = DryRunContext::new(self);
        let mut dry_run = context.dry_run(0);
        if let Some(stop) = dry_run.enqueue(plan, job)?.stop {
            return Ok(Err(stop.reason));
        }
        let output = |((Job { envelope, payload, .. }, port), suffix)| Output { suffix, port, envelope, payload };
        Ok(Ok(dry_run.queued.into_iter().zip(dry_run.suffixes).map(output).collect()))
    }
}

/// Runs one stream of each of several dry runs. They go to a worker together, which spares a round trip for each.
pub(super) fn run_streams<'a, 'b: 'a>(
    plan: &Plan,
    pairs: impl IntoIterator<Item = (&'a mut DryRun<'b>, DryStream)>,
) -> Result<Vec<DryStream>> {
    let (mut dry_runs, mut streams): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    let Some(DryRunContext { engine, workers, .. }) = dry_runs.first().map(|first| first.context) else {
        return Ok(streams);
    };
    let (mut tasks, mut owners) = (Vec::new(), Vec::new());
    for (at, (dry_run, stream)) in dry_runs.iter().zip(&mut streams).enumerate() {
        if let Some(task) = dry_run.prepare(plan, stream)? {
            tasks.push(task);
            owners.push(at);
        }
    }
    let outcomes =
        engine.runner.run_on(workers.as_ref(), plan, &mut tasks, &|at| dry_runs[owners[at]].run_context(plan));
    for (at, Outcome { outputs, log, trace, ending, reached, .. }) in owners.into_iter().zip(outcomes) {
        let stream = &mut streams[at];
        (stream.log, stream.trace, stream.times) = (log, trace, ending.times);
        stream.later = reached.into_iter().map(|(place, _)| place).collect();
        match ending.failure {
            Some(failure) if ending.dead_end == Some(DeadEnd::Requirement) => {
                stream.stop = Some(stream.stop(Fate::Held, failure.reason, None));
            }
            Some(failure) => stream.fail(failure),
            None => dry_runs[at].pass_on(stream, outputs.into_vec()?),
        }
    }
    dry_runs
        .iter_mut()
        .zip(&streams)
        .for_each(|(dry_run, stream)| dry_run.prediction.stops.extend(stream.stop.clone()));
    Ok(streams)
}

/// Has each dry run dequeue for as long as `goes_on` holds of its oldest queued message.
pub(super) fn dequeue_while<'a, 'b: 'a>(
    plan: &Plan,
    dry_runs: impl IntoIterator<Item = &'a mut DryRun<'b>>,
    goes_on: impl Fn(&Job) -> bool,
) -> Result<()> {
    let mut busy: Vec<_> = dry_runs.into_iter().collect();
    while !busy.is_empty() {
        busy.retain(|dry_run| dry_run.queued.front().is_some_and(|(next, _)| goes_on(next)));
        run_streams(
            plan,
            busy.iter_mut().filter_map(|dry_run| dry_run.next_stream().map(|stream| (&mut **dry_run, stream))),
        )?;
    }
    Ok(())
}

impl<'r> DryRun<'r> {
    /// A copy that goes on with other settings for some queues.
    pub fn with_queues(&self, queues: &'r HashMap<QueueName, QueueSettings>) -> Self {
        Self { queues: Some(queues), ..self.clone() }
    }

    fn queue(&self, name: QueueName) -> Result<Option<Arc<Queue>>> {
        match self.queues.and_then(|queues| queues.get(&name)).cloned() {
            Some(settings) => Ok(Some(Arc::new(Queue { id: 0, name, settings, has_dependants: false }))),
            None => self.context.queue(name),
        }
    }

    pub fn enqueue(&mut self, plan: &Plan, job: Job) -> Result<DryStream> {
        Ok(run_streams(plan, [(self, DryStream::new(Stage::Enqueue, job, None))])?.remove(0))
    }

    /// Runs the Dequeue stream of the oldest queued message, if there is one.
    pub fn dequeue(&mut self, plan: &Plan) -> Result<Option<DryStream>> {
        Ok(run_streams(plan, self.next_stream().map(|stream| (self, stream)))?.pop())
    }

    /// Dequeues all that is left.
    pub fn finish(mut self, plan: &Plan) -> Result<Prediction> {
        dequeue_while(plan, [&mut self], |_| true).map(|()| self.prediction)
    }

    fn next_stream(&mut self) -> Option<DryStream> {
        self.queued.pop_front().map(|(job, port)| DryStream::new(stage_of(&job), job, port))
    }

    fn run_context<'a>(&'a self, plan: &'a Plan) -> RunContext<'a> {
        RunContext { is_muted: true, marks: &self.counters, ..plan.context(&self.counters, true) }
    }

    /// Stops the stream instead if its chain cannot run.
    fn prepare(&self, plan: &Plan, stream: &mut DryStream) -> Result<Option<Task>> {
        let engine = self.context.engine;
        let DryStream { stage, job, .. } = &*stream;
        let queue = if *stage == Stage::Dequeue { self.queue(job.envelope.as_ref().into())? } else { None };
        let chain = match &queue {
            Some(queue) => engine.dequeue_chain(plan, queue, &job.envelope),
            None => plan.chain(&engine.runner, self.run_context(plan), *stage, &job.envelope).map_err(Obstacle::Rule),
        };
        match chain {
            Ok(chain) => {
                let mut job = job.clone();
                queue.iter().for_each(|queue| require_of_outputs(&mut job, &chain, queue));
                return Ok(Some(Task { chain, job }));
            }
            Err(Obstacle::Requirement(reason)) => stream.stop = Some(stream.stop(Fate::Held, reason, None)),
            Err(Obstacle::Rule(Unavailable { rule, reason })) => {
                stream.fail(stream.job.failure(FailureKind::Unavailable, &rule, reason));
            }
        }
        Ok(None)
    }

    fn pass_on(&mut self, stream: &mut DryStream, outputs: Vec<Output>) {
        self.prediction.filtered += u64::from(outputs.is_empty());
        let root_id = stream.job.root_id();
        let mut onward = Vec::new();
        for output in outputs {
            if stream.stage == Stage::Dequeue && output.port.is_none() {
                onward.push(OutputMessage::new(&root_id, Output { port: stream.port.clone(), ..output }));
                continue;
            }
            let Output { suffix, envelope, payload, port } = output;
            self.suffixes.push(suffix);
            let port = port.or_else(|| stream.port.clone());
            let message = Some(self.next_id);
            let now = stream.job.now;
            let salt = self.salt;
            let submission = stream.job.submission;
            let job = Job { envelope, payload, message, submission, attempt: 1, now, salt, ..Job::default() };
            self.queued.push_back((job, port));
            self.next_id += 1;
        }
        if let Err(reason) = self.deliver(&stream.job, onward) {
            stream.stop = Some(stream.stop(Fate::Failed, reason, None));
        }
    }

    /// Hands on all the messages of one delivery, or none.
    fn deliver(&mut self, job: &Job, messages: Vec<OutputMessage>) -> Result<(), String> {
        let mut forwarded = Vec::new();
        let mut delivered = Vec::new();
        for message in messages {
            let hop = self.context.forwarding.as_ref().map(|it| it.hop(&message, &idempotency_key(job.salt, &message)));
            match hop.unwrap_or(Hop::Out) {
                Hop::Out => delivered.push(message),
                Hop::Fail(reason) => return Err(reason),
                Hop::Forward(_) if self.forwards + forwarded.len() >= MAX_FORWARDS => {
                    return Err(format!("a dry run follows at most {MAX_FORWARDS} forwards of one submission"));
                }
                Hop::Forward(new) => {
                    let (envelope, payload) =
                        new.seal(&self.context.engine.runner.limits).map_err(|it| it.to_string())?;
                    let next = Job { envelope, payload, attempt: 1, now: job.now, salt: self.salt, ..Job::default() };
                    forwarded.push((Job { submission: job.submission, ..next }, message.port));
                }
            }
        }
        self.forwards += forwarded.len();
        self.queued.extend(forwarded);
        self.prediction.deliveries.extend(delivered);
        Ok(())
    }
}

impl DryStream {
    pub fn new(stage: Stage, job: Job, port: Option<String>) -> Self {
        Self { stage, job, port, later: Vec::new(), trace: Vec::new(), times: Vec::new(), log: Vec::new(), stop: None }
    }

    fn stop(&self, fate: Fate, reason: String, failure: Option<Box<Failure>>) -> Stop {
        Stop { stage: self.stage, queue: self.job.envelope.as_ref().into(), fate, reason, failure }
    }

    fn fail(&mut self, failure: Box<Failure>) {
        let fate = match (failure.kind, self.stage) {
            (FailureKind::Permanent, _) => Fate::Failed,
            (FailureKind::Unavailable, Stage::Dequeue) => Fate::Held,
            _ => Fate::Retried,
        };
        self.stop = Some(self.stop(fate, failure.to_string(), Some(failure)));
    }
}
