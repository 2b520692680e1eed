//! Serves one stream in the process that owns the database and the services.

use bytes::Bytes;
use std::sync::Arc;

use message_transform_api::{Level, did_you_mean};
use serde_json::json;

use super::{
    Counters, Ending, Job, LaterRules, LogLine, Outcome, Output, OutputLimit, Request, Spool, StreamIo, TraceEvent,
};
use super::{Marks, SideEffect, Sighting, Target};
use crate::ResourceRevision;
use crate::chain::Step;
use crate::failure::Fault;
use crate::resources::{ResourceUses, Resources};
use crate::services::{Services, Session};
use crate::types::Types;
use crate::{Envelope, Failure, FailureKind};

/// A stream's audit trail keeps this many lines. `tracing` gets them all.
const MAX_LOG_LINES: usize = 1000;

/// The types, resources, counters, marks and settings that streams run with.
#[derive(Clone, Copy)]
pub(crate) struct RunContext<'a> {
    pub types: &'a Types,
    pub resources: &'a Resources,
    pub counters: &'a dyn Counters,
    pub marks: &'a dyn Marks,
    /// Services commit nothing, and calls that cannot be undone are refused.
    pub dry_run: bool,
    /// What classes log stays out of `tracing`, where it would be mistaken for live traffic.
    pub is_muted: bool,
}

pub(crate) struct LocalIo<'a> {
    context: RunContext<'a>,
    value_chain: i64,
    session: Session<'a>,
    outputs: Spool,
    side_effects: Vec<(Target, SideEffect)>,
    output_limit: Option<OutputLimit<'a>>,
    /// Absent while a class is configured.
    pub later_rules: Option<&'a dyn LaterRules>,
    /// See [`Outcome::reached`].
    pub reached: Vec<(u32, Arc<Step>)>,
    log: Vec<LogLine>,
    trace: Vec<TraceEvent>,
    pub resource_uses: ResourceUses,
}

impl<'a> LocalIo<'a> {
    pub fn new(services: &'a Services, context: RunContext<'a>, value_chain: i64) -> Self {
        let session = Session::new(services, value_chain, context.dry_run);
        Self {
            context,
            value_chain,
            session,
            outputs: Spool::default(),
            side_effects: Vec::new(),
            output_limit: None,
            later_rules: None,
            reached: Vec::new(),
            log: Vec::new(),
            trace: Vec::new(),
            resource_uses: ResourceUses::new(),
        }
    }

    pub fn with_output_limit(self, output_limit: Option<OutputLimit<'a>>) -> Self {
        Self { output_limit, ..self }
    }

    pub fn with_later_rules(self, later_rules: &'a dyn LaterRules) -> Self {
        Self { later_rules: Some(later_rules), ..self }
    }

    /// Rolls back whatever the stream left open.
    pub fn into_outcome(mut self, ending: Ending) -> Outcome {
        if ending.failure.is_some() {
            self.side_effects.retain(|(_, side_effect)| matches!(side_effect, SideEffect::Reference { .. }));
        }
        self.context.marks.note(&self.side_effects);
        Outcome {
            side_effects: self.side_effects,
            outputs: if ending.failure.is_none() { self.outputs } else { Spool::default() },
            log: self.log,
            trace: self.trace,
            ending,
            reached: self.reached,
        }
    }

    fn use_resource(&mut self, name: &str) -> &[ResourceRevision] {
        let files = || self.context.resources.under(self.value_chain, name).cloned().collect();
        self.resource_uses.entry(name.to_owned()).or_insert_with(files)
    }

    fn type_schema(&self, name: String) -> Result<String, Fault> {
        self.context.types.get(&(self.value_chain, name.clone())).cloned().ok_or_else(|| {
            let known = self.context.types.keys().filter(|(owner, _)| *owner == self.value_chain).map(|(_, name)| name);
            Fault::retry(format!("no type `{name}` is registered{}", did_you_mean(&name, known)))
        })
    }
}

impl StreamIo for LocalIo<'_> {
    fn ask(&mut self, request: Request) -> Result<String, Fault> {
        match request {
            Request::TypeSchema(name) => self.type_schema(name),
            Request::ResourceFiles(name) => {
                let files =
                    self.use_resource(&name).iter().map(|file| json!({"name": file.name, "sha256": file.sha256}));
                Ok(files.collect::<serde_json::Value>().to_string())
            }
            Request::NextNumber { counter, key, repeatable } => {
                let number = self.context.counters.next(self.value_chain, &counter, repeatable.then_some(&key))?;
                Ok(number.to_string())
            }
            Request::Connect { service, shared } => self.session.connect(&service, shared).map(|id| id.to_string()),
            Request::Control { connection, what } => self.session.control(connection, what).map(|()| String::new()),
            Request::Call { connection, function, parameters } => self.session.call(connection, &function, &parameters),
            Request::StartRecord => {
                self.session.start_record();
                Ok(String::new())
            }
            Request::UndoRecord => self.session.undo_record().map(|()| String::new()),
            Request::RollBackServices => {
                self.session.roll_back();
                Ok(String::new())
            }
            Request::FindMark { key, owner } => {
                let sighting = self.context.marks.find(&key, owner)?;
                if sighting == Sighting::Uncommitted {
                    self.record(Target::Stream, SideEffect::Repeat { key });
                }
                Ok(if sighting == Sighting::New { String::new() } else { "seen".to_owned() })
            }
            Request::CommitServices => self.session.commit().map(|()| String::new()),
        }
    }

    fn read_resource(&mut self, name: &str) -> Result<Bytes, Fault> {
        self.use_resource(name);
        self.context.resources.read(self.value_chain, name)
    }

    fn output(&mut self, output: Output) -> Result<(), Fault> {
        self.outputs.push_within(output, self.output_limit)
    }

    fn rematch(&mut self, after: u32, envelope: &Arc<Envelope>) -> Vec<u32> {
        self.later_rules.expect("a stream has its plan").matches(after, envelope)
    }

    fn reach(&mut self, place: u32, job: &Job) -> Result<Arc<Step>, Box<Failure>> {
        let rules = self.later_rules.expect("a stream has its plan");
        let refuse = |reason| job.failure(FailureKind::Unavailable, rules.rule(place).expect("it matched"), reason);
        let step = rules.step(place, self.context).map_err(refuse)?;
        self.reached.push((place, step.clone()));
        Ok(step)
    }

    fn record(&mut self, target: Target, side_effect: SideEffect) {
        self.side_effects.push((target, side_effect));
    }

    fn observe(&mut self, event: TraceEvent) {
        self.trace.push(event);
    }

    fn log(&mut self, mut line: LogLine) {
        let LogLine { rule, text, .. } = &line;
        match line.level {
            _ if self.context.is_muted => {}
            Level::Info => tracing::info!(target: "message_transform::class", rule, "{text}"),
            Level::Warning => tracing::warn!(target: "message_transform::class", rule, "{text}"),
            Level::Error | Level::Fatal => tracing::error!(target: "message_transform::class", rule, "{text}"),
        }
        if self.log.len() == MAX_LOG_LINES {
            (line.level, line.text) = (Level::Warning, format!("only the first {MAX_LOG_LINES} lines are kept"));
        }
        if self.log.len() <= MAX_LOG_LINES {
            self.log.push(line);
        }
    }
}
