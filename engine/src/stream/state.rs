//! The state of one stream, between calls into classes.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use message_transform_api::{Level, Status, abi};
use smallvec::SmallVec;

use super::growth::GrowthLimit;
use super::lineage::{Fate, Lineage};
use super::messages::{Message, Messages};
use super::rematch::Rematching;
use super::side_effects::Requested;
use super::stopwatch::Stopwatch;
use super::trace::RuleCounts;
use super::{Job, LogLine, Output, Request, StreamIo};
use crate::chain::Step;
use crate::document::Document;
use crate::failure::Fault;
use crate::limits::Limits;
use crate::plugins::{Instance, State};
use crate::rules::ERROR_PORT;
use crate::{Envelope, Failure, FailureKind, FilePlace};

/// How many different warnings about its Config are kept for one rule.
const MAX_WARNINGS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Configure,
    Start,
    /// Messages flow, and only now may a class emit.
    Flow,
    Finish,
    /// The stream's transactions are committed or rolled back.
    Decided,
}

/// One rule's part in the stream.
pub(super) struct RuleState<'a> {
    pub state: State<'a>,
    pub commits_manually: bool,
    /// How many messages it has been given.
    pub received: u64,
    pub uncommitted: u64,
}

/// The hook that is running. During `emit`, the hooks of later rules run nested within it.
#[derive(Default)]
pub(super) struct Call {
    pub position: usize,
    /// What `transform` was given: the handle, and the envelope and lineage, which outlive the handle.
    pub input: Option<(u64, Arc<Envelope>, Rc<Lineage>)>,
    pub has_emitted: bool,
    /// It has called services since a `Request::StartRecord`.
    pub can_undo: bool,
}

/// The details that a class has set for the error code that it is about to return.
#[derive(Default)]
pub(super) struct ErrorDetails {
    pub reason: String,
    pub status: Option<Status>,
    pub delay: Option<Duration>,
}

pub(super) struct Stream<'a> {
    pub steps: &'a [Arc<Step>],
    pub job: &'a Job,
    pub limits: Limits,
    pub io: &'a mut dyn StreamIo,
    pub phase: Phase,
    pub rule_states: Vec<RuleState<'a>>,
    /// Whether any class has more than `transform`. Most have not, and the hook calls are then skipped.
    pub has_hooks: bool,
    pub call: Call,
    pub messages: Messages,
    /// The first failure. The stream fails even if the class ignores the error that it gets.
    pub failure: Option<Box<Failure>>,
    pub details: ErrorDetails,
    /// What the last host call returned.
    pub scratch: Vec<u8>,
    pub nodes: SmallVec<[u64; 2]>,
    /// The lineage of the stream's first message.
    pub root: Rc<Lineage>,
    pub id: Option<String>,
    /// By `abi::PLACE_*` and port.
    pub places: BTreeMap<(u32, Option<String>), FilePlace>,
    /// How many numbers each rule has drawn from each counter.
    pub drawn: BTreeMap<(usize, String), u64>,
    pub uses_services: bool,
    pub has_output: bool,
    /// See `abi::CONTEXT_REJECTED`.
    pub rejected: u64,
    /// What the class has warned of in `Phase::Configure`.
    pub warnings: Vec<String>,
    pub stopwatch: Option<Stopwatch>,
    /// Present if a worker can take the stream over.
    pub growth_limit: Option<GrowthLimit>,
    /// By position, if the job is traced.
    pub rule_counts: Option<Vec<RuleCounts>>,
    /// Present if the last of `steps` has Rematch.
    pub rematching: Option<Box<Rematching<'a>>>,
    pub requested: Option<Box<Requested>>,
    /// The member that is on its way through the chain. It is absent at the stream's end.
    pub member: Option<usize>,
    /// The position of the rule that was last given a message.
    pub last_entered: usize,
    /// See `Ending::faulty_members`.
    pub faulty_members: Vec<(i64, Failure)>,
    /// The failure is no member's own: a class asked for a rollback, or the output is too large.
    pub fails_whole_batch: bool,
}

impl<'a> Stream<'a> {
    pub fn new(steps: &'a [Arc<Step>], job: &'a Job, limits: Limits, io: &'a mut dyn StreamIo, phase: Phase) -> Self {
        Self {
            steps,
            job,
            limits,
            io,
            phase,
            rule_states: Vec::with_capacity(steps.len()),
            has_hooks: steps.iter().any(|step| step.instance.get().is_some_and(Instance::has_hooks)),
            call: Call::default(),
            messages: Messages::default(),
            failure: None,
            details: ErrorDetails::default(),
            scratch: Vec::new(),
            nodes: SmallVec::new(),
            root: Rc::default(),
            id: job.stream_id.clone(),
            places: BTreeMap::new(),
            drawn: BTreeMap::new(),
            uses_services: false,
            has_output: false,
            rejected: 0,
            warnings: Vec::new(),
            growth_limit: None,
            rematching: None,
            requested: None,
            member: None,
            last_entered: 0,
            faulty_members: Vec::new(),
            fails_whole_batch: false,
            stopwatch: (job.is_timed || job.traced).then(|| Stopwatch::start(steps.len())),
            rule_counts: job.traced.then(|| vec![RuleCounts::default(); steps.len()]),
        }
    }

    pub fn step(&self) -> &'a Step {
        self.step_at(self.call.position)
    }

    /// Makes `call` the running one, and returns the one that it displaces.
    pub fn switch(&mut self, call: Call) -> Call {
        self.stopwatch.iter_mut().for_each(|stopwatch| stopwatch.lap(self.call.position));
        self.io.enter(call.position, call.input.as_ref().and_then(|(_, envelope, _)| envelope.line));
        std::mem::replace(&mut self.call, call)
    }

    pub fn message(&mut self, handle: u64) -> Result<&mut Message, Fault> {
        self.messages.get(self.call.position, handle)
    }

    pub fn take(&mut self, handle: u64) -> Result<Box<Message>, Fault> {
        self.messages.take(self.call.position, handle)
    }

    pub fn require_stream(&self) -> Result<(), Fault> {
        if self.phase == Phase::Configure {
            Err(Fault::invalid("there is no stream while a class is configured"))
        } else {
            Ok(())
        }
    }

    pub fn ask(&mut self, request: Request) -> Result<String, Fault> {
        if !matches!(request, Request::TypeSchema(_)) {
            self.require_stream()?;
        }
        if self.phase == Phase::Decided && matches!(request, Request::Connect { shared: true, .. }) {
            return Err(Fault::invalid("the stream's transaction has ended; open a connection of the class's own"));
        }
        self.uses_services |= matches!(request, Request::Connect { .. });
        let starts_record = matches!(request, Request::Call { .. }) && self.call.input.is_some() && !self.call.can_undo;
        if starts_record && self.step().ports.get(ERROR_PORT).is_some() {
            self.io.ask(Request::StartRecord)?;
            self.call.can_undo = true;
        }
        self.io.ask(request)
    }

    pub fn log(&mut self, level: Level, text: &str) {
        let text = format!("{text:.4000}");
        // Each new worker configures the class again, and must not repeat its warnings in some message's audit trail.
        if self.phase != Phase::Configure || level != Level::Warning {
            self.io.log(LogLine { rule: self.step().rule.id, level, text });
        } else if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&text) {
            self.warnings.push(text);
        }
    }

    pub fn derive(&mut self, source: u64, how: u32) -> Result<u64, Fault> {
        self.require_stream()?;
        let position = self.call.position;
        let empty = Document::new(Bytes::new(), self.limits);
        let message = match (source, how, &self.call.input) {
            (_, abi::DERIVE_MOVE, _) => {
                let message = self.take(source)?;
                let moved = self.messages.insert(position, message);
                self.call.input.iter_mut().filter(|input| input.0 == source).for_each(|input| input.0 = moved);
                return Ok(moved);
            }
            (0, abi::DERIVE_EMPTY, None) => {
                Message::new(self.job.envelope.clone(), empty, self.root.child(), self.current_way())
            }
            (0, abi::DERIVE_EMPTY, Some((handle, envelope, lineage))) => {
                let way = self.current_way();
                let envelope = self.messages.find(position, *handle).map_or(envelope, |input| &input.envelope);
                Message::new(envelope.clone(), empty, lineage.child(), way)
            }
            (_, abi::DERIVE_EMPTY | abi::DERIVE_CLONE, _) => {
                let parent = self.messages.get(position, source)?;
                let document = if how == abi::DERIVE_CLONE { parent.document.clone() } else { empty };
                Message::new(parent.envelope.clone(), document, parent.lineage.child(), parent.way.clone())
            }
            _ => return Err(Fault::invalid(format!("{how} is no DERIVE value"))),
        };
        Ok(self.messages.insert(position, message))
    }

    pub fn commit(&mut self, handle: u64) -> Result<(), Fault> {
        if std::mem::take(&mut self.message(handle)?.owes_commit) {
            let rule_state = &mut self.rule_states[self.call.position];
            rule_state.uncommitted = rule_state.uncommitted.saturating_sub(1);
        }
        Ok(())
    }

    /// Takes ownership of a message that the running class emits.
    pub fn take_to_emit(&mut self, handle: u64) -> Result<Box<Message>, Fault> {
        let message = self.take(handle)?;
        if self.phase != Phase::Flow {
            return Err(Fault::invalid("a class may emit only from `transform` and at the stream's end"));
        }
        self.call.has_emitted = true;
        self.check().map(|()| message)
    }

    /// Hands a message out of the stream: onward, or to a port of the running rule.
    pub fn output(&mut self, mut message: Box<Message>, port: Option<&str>) -> Result<(), Fault> {
        self.require_room(self.can_write(&message))?;
        let mut fate = Fate::Onward;
        if let (Some(batch), None) = (&self.job.batch, self.member) {
            // One that has as many references as it can have goes without.
            let _ =
                Arc::make_mut(&mut message.envelope).add_reference(Envelope::BATCH_REFERENCE, &batch.id.to_string());
        }
        if let Some(port) = port {
            let unbound =
                || Fault::retry(format!("the class emitted to port `{port}`, which the rule's Ports leaves unbound"));
            let binding = self.step().ports.get(port).ok_or_else(unbound)?;
            let envelope = Arc::make_mut(&mut message.envelope);
            binding.apply(envelope);
            envelope.skip_rules.extend(self.rules_passed(&message.way));
            envelope.source.get_or_insert_default().metadata.extend(self.as_parent());
            let has_error = envelope.statuses.iter().any(|status| status.severity >= Level::Error);
            let is_rejected = port == ERROR_PORT || has_error;
            self.rejected += u64::from(is_rejected);
            fate = if is_rejected { Fate::Rejected } else { Fate::Port };
            self.trace_output(&message, Some(port));
        }
        let port = port.map(str::to_owned);
        if let Some(FilePlace { name, path }) = self.places.get(&(abi::PLACE_OUTPUT, port.clone())) {
            let envelope = Arc::make_mut(&mut message.envelope);
            envelope.file_name = name.clone().or(envelope.file_name.take());
            envelope.output_path = path.clone().or(envelope.output_path.take());
        }
        let payload = message.document.bytes()?.clone();
        self.messages.cost += message.document.cost;
        let suffix = message.lineage.suffix.clone();
        self.has_output = true;
        if let Some(requested) = &mut self.requested {
            requested.result_is_rejected |= self.member.is_none() && matches!(fate, Fate::Rejected);
        }
        if self.requested.is_some() || self.job.batch.is_some() {
            message.lineage.note(fate);
        }
        let output = Output { suffix, port, envelope: message.envelope, payload };
        self.io.output(output).inspect_err(|_| self.fails_whole_batch = true)
    }

    /// Sends a record to the `error` port, with the reason as a status.
    pub fn reject(&mut self, mut record: Box<Message>, reason: &str) -> Result<(), Fault> {
        let line = record.envelope.line.map(|line| format!("line {line}: ")).unwrap_or_default();
        let rule = &self.step().rule;
        if self.step().ports.get(ERROR_PORT).is_none() {
            return Err(Fault::failed(format!("{line}{reason}")));
        }
        let text = format!("rule {} ({}): {line}{reason}", rule.id, rule.definition.class);
        self.log(Level::Error, &format!("{line}{reason}"));
        Arc::make_mut(&mut record.envelope).statuses.push(Status::new("msgt", "RECORD_FAILED", text));
        self.output(record, Some(ERROR_PORT))
    }

    /// The rule at which the last message ended, if the stream has succeeded and given nothing.
    pub fn filtered_by(&self) -> Option<i64> {
        if self.has_output || self.failure.is_some() {
            return None;
        }
        let mut positions = (0..self.rule_states.len()).map(|index| self.in_run_order(index));
        let position = positions.rfind(|position| self.rule_states[*position].received > 0)?;
        Some(self.step_at(position).rule.id)
    }

    /// The reason for a code that a class returned.
    pub fn take_details(&mut self, code: abi::Code) -> ErrorDetails {
        let mut details = std::mem::take(&mut self.details);
        if details.reason.is_empty() {
            details.reason = format!("the class returned code {code} and gave no reason");
        }
        details
    }

    /// Fails the stream in the name of the running rule, unless it has failed already.
    pub fn fail(&mut self, code: abi::Code, ErrorDetails { reason, status, delay }: ErrorDetails) {
        let kind =
            if matches!(code, abi::FAILED | abi::ROLLBACK) { FailureKind::Permanent } else { FailureKind::Retryable };
        let mut failure = self.job.failure(kind, &self.step().rule, format!("{reason:.4000}"));
        failure.line = self.call.input.as_ref().map_or(failure.line, |(_, envelope, _)| envelope.line);
        (failure.status, failure.retry_after) = (status, delay);
        self.fails_whole_batch |= code == abi::ROLLBACK;
        self.failure.get_or_insert(failure);
    }

    /// Fails the stream if the host's own work did: a message would be lost if the class went on.
    pub fn fail_on_error(&mut self, result: Result<(), Fault>) {
        if let Err(Fault { code, reason }) = result {
            self.fail(code, ErrorDetails { reason, ..ErrorDetails::default() });
        }
    }

    /// Gives the stream's failure, if any, as an error for the running class.
    pub fn check(&self) -> Result<(), Fault> {
        match &self.failure {
            Some(failure) if failure.is_retryable() => Err(Fault::retry(failure)),
            Some(failure) => Err(Fault::failed(failure)),
            None => Ok(()),
        }
    }
}
