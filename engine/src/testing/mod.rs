//! Runs a class or a chain with no database, on the real document and a fixed clock.
//!
//! ```
//! use message_transform::testing::Harness;
//! use message_transform_api::prelude::*;
//!
//! #[derive(Deserialize)]
//! struct Stamp {
//!     by: String,
//! }
//!
//! impl MessageTransform for Stamp {
//!     fn transform(&self, message: &mut Message, _: &mut MessageTransformContext) -> TransformResult {
//!         message.set("by", &self.by)
//!     }
//! }
//!
//! message_transform_api::link_transforms! { "acme.Stamp" => Stamp }
//!
//! # fn main() -> message_transform::Result<()> {
//! let run = Harness::new().link(library()).rule("acme.Stamp", "{by: 'me'}").run(r#"{"net":12.50}"#)?;
//! assert_eq!(run.texts(), [r#"{"net":12.50,"by":"me"}"#]);
//! # Ok(())
//! # }
//! ```

mod examples;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use chrono::{DateTime, Utc};
pub use examples::check_examples;

pub use crate::clock::Clock;
use crate::resources::{ResourceChanges, Resources};
use crate::runner::{Plan, Runner, Settings, Unavailable};
use crate::stream::{Job, MemoryCounters, MemoryMarks, NoMarks, RunContext, SideEffect, Task};
use crate::types::Types;
use crate::{
    ClassInfo, Failure, FailureKind, FilePlace, Isolation, Key, Level, Library, LogLine, NewMessage, OutputMessage,
    Result, Rule, RuleDefinition, Service, Stage,
};

/// 2025-01-01T00:00:00Z.
const FIXED_NOW: i64 = 1_735_689_600_000;

/// Builds and runs a chain. Its rules run in the order given, on every message of value chain 1
/// unless [`matching`](Self::matching) narrows them.
#[must_use]
pub struct Harness {
    settings: Settings,
    rules: Vec<RuleDefinition>,
    stage: Stage,
    types: Types,
    resources: ResourceChanges,
    now: i64,
    attempt: u32,
    counters: MemoryCounters,
    marks: MemoryMarks<'static>,
    started: OnceLock<Result<(Runner, Plan)>>,
}

/// What a chain gave.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Run {
    /// What classes expected and answered, in order. Each is like `expect 997 [a, 7]` or `rejected 997 [a, 7]: reason`.
    pub expectations: Vec<String>,
    /// Every message that left it, onward or by a port, in order.
    pub outputs: Vec<OutputMessage>,
    /// What the classes warned of when they were configured, and then what they logged.
    pub log: Vec<LogLine>,
    /// Why the stream failed, in which case it has no outputs. Only [`Harness::inspect`] gives such a run.
    pub failure: Option<Failure>,
    /// Where the classes asked for the source file to go, now that it is done or has failed.
    pub source_place: FilePlace,
    /// How often a whole payload was parsed.
    pub parses: u64,
    /// How often a whole payload was written.
    pub writes: u64,
}

impl Run {
    /// The payloads that went onward, as text.
    pub fn texts(&self) -> Vec<String> {
        self.texts_of(None)
    }

    /// The payloads that went to a port, as text.
    pub fn port(&self, port: &str) -> Vec<String> {
        self.texts_of(Some(port))
    }

    fn texts_of(&self, port: Option<&str>) -> Vec<String> {
        let outputs = self.outputs.iter().filter(|output| output.port.as_deref() == port);
        outputs.map(|output| String::from_utf8_lossy(output.payload()).into_owned()).collect()
    }
}

impl Default for Harness {
    fn default() -> Self {
        Self::new()
    }
}

impl Harness {
    /// An empty Enqueue chain, with the clock at the start of 2025.
    pub fn new() -> Self {
        Self {
            settings: Settings::default(),
            rules: Vec::new(),
            stage: Stage::Enqueue,
            types: Types::new(),
            resources: ResourceChanges::new(),
            now: FIXED_NOW,
            attempt: 1,
            counters: MemoryCounters::default(),
            marks: MemoryMarks::over(&NoMarks),
            started: OnceLock::new(),
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        Self { started: OnceLock::new(), ..self }
    }

    /// Adds the classes of a library that is linked in: the `library()` that the SDK's macros make.
    pub fn link(self, library: Library) -> Self {
        self.with(|harness| harness.settings.linked.push(library))
    }

    /// Adds the classes of the libraries in a folder.
    pub fn plugins(self, folder: impl Into<PathBuf>) -> Self {
        self.with(|harness| harness.settings.folders.push(folder.into()))
    }

    /// Runs the chain in a worker process. A test binary cannot be one, so name an [`Isolation::executable`].
    pub fn isolation(self, isolation: Isolation) -> Self {
        self.with(|harness| harness.settings.isolation = Some(isolation))
    }

    /// Adds a rule to the end of the chain.
    pub fn rule(self, class: &str, config: &str) -> Self {
        self.with(|harness| harness.rules.push(RuleDefinition::new(class, harness.stage).config(config)))
    }

    /// Binds the ports of the rule that was added last.
    ///
    /// # Panics
    /// If there is no rule yet.
    pub fn ports(self, ports: &str) -> Self {
        self.with(|harness| harness.rules.last_mut().expect("`ports` follows `rule`").ports = Some(ports.to_owned()))
    }

    /// Narrows the rule that was added last to messages with this value of `key`.
    ///
    /// # Panics
    /// If there is no rule yet, or the key is a value chain id and the value no whole number.
    pub fn matching(self, key: Key, value: &str) -> Self {
        self.with(|harness| {
            let rule = harness.rules.last_mut().expect("`matching` follows `rule`");
            rule.keys.set(key, value).expect("the value suits the key");
        })
    }

    /// Gives [`Rematch`](RuleDefinition::rematch) to the rule that was added last.
    ///
    /// # Panics
    /// If there is no rule yet.
    pub fn rematch(self) -> Self {
        self.with(|harness| harness.rules.last_mut().expect("`rematch` follows `rule`").rematch = true)
    }

    /// Sets the stage of the whole chain.
    pub fn stage(self, stage: Stage) -> Self {
        self.with(|harness| harness.stage = stage)
    }

    /// Registers a message type by its JSON Schema.
    pub fn message_type(self, name: &str, schema: &str) -> Self {
        self.with(|harness| drop(harness.types.insert((1, name.to_owned()), schema.to_owned())))
    }

    /// Adds a resource file. The files of a folder are added one by one, with names such as `schemas/order.xsd`.
    pub fn resource(self, name: &str, content: impl Into<Vec<u8>>) -> Self {
        self.with(|harness| drop(harness.resources.insert((1, name.to_owned()), Some(content.into().into()))))
    }

    /// Declares a service. Its transactions commit as they would in an engine.
    pub fn service(self, name: &str, service: Service) -> Self {
        self.with(|harness| drop(harness.settings.services.insert((1, name.to_owned()), service)))
    }

    /// Sets the most bytes that a payload may have.
    pub fn max_payload(self, bytes: usize) -> Self {
        self.with(|harness| harness.settings.limits.max_payload = bytes)
    }

    /// Sets the deepest nesting that JSON may have.
    pub fn max_depth(self, depth: usize) -> Self {
        self.with(|harness| harness.settings.limits.max_depth = depth)
    }

    /// Sets the clock.
    pub fn at(self, now: DateTime<Utc>) -> Self {
        Self { now: now.timestamp_millis(), ..self }
    }

    /// Sets the attempt number that classes see. The default is 1.
    pub fn attempt(self, attempt: u32) -> Self {
        Self { attempt, ..self }
    }

    fn start(&self) -> Result<&(Runner, Plan)> {
        let rule = |(id, definition): (i64, &RuleDefinition)| {
            Arc::new(Rule { id, revision: id, definition: RuleDefinition { stage: self.stage, ..definition.clone() } })
        };
        let start = || {
            let runner = Runner::new(self.settings.clone())?;
            let resources = Resources::default().with(&self.resources, &runner.limits)?;
            let plan =
                Plan::new((1..).zip(&self.rules).map(rule).collect(), self.types.clone(), resources, runner.catalog());
            Ok((runner, plan))
        };
        self.started.get_or_init(start).as_ref().map_err(Clone::clone)
    }

    /// The classes that rules can name.
    pub fn classes(&self) -> Result<Vec<ClassInfo>> {
        Ok(self.start()?.1.catalog.classes())
    }

    /// Runs the chain on a payload, as one stream. A failure is an [`Error::Transform`](crate::Error::Transform).
    pub fn run(&self, payload: impl Into<Vec<u8>>) -> Result<Run> {
        self.run_message(NewMessage::new("test", payload))
    }

    /// Runs the chain on a message with an envelope.
    pub fn run_message(&self, message: NewMessage) -> Result<Run> {
        let mut run = self.inspect(message)?;
        run.failure.take().map_or(Ok(run), |failure| Err(Box::new(failure).into()))
    }

    /// Like [`run_message`](Self::run_message), but a stream that fails gives a run too, with its log.
    pub fn inspect(&self, message: NewMessage) -> Result<Run> {
        let (runner, plan) = self.start()?;
        let (envelope, payload) = message.seal(&runner.limits)?;
        let job = Job { envelope, payload, attempt: self.attempt, now: self.now, ..Job::default() };
        let context = RunContext { marks: &self.marks, ..plan.context(&self.counters, false) };
        let chain = match plan.chain(runner, context, self.stage, &job.envelope) {
            Ok(chain) => chain,
            Err(Unavailable { rule, reason }) => {
                let failure = job.failure(FailureKind::Unavailable, &rule, reason);
                return Ok(Run { failure: Some(*failure), ..Run::default() });
            }
        };
        let root_id = job.root_id();
        let mut tasks = [Task { chain, job }];
        let outcome = runner.run(plan, &mut tasks, context).swap_remove(0);
        let mut log = Vec::new();
        for step in &tasks[0].chain.steps {
            let line = |text: &String| LogLine { rule: step.rule.id, level: Level::Warning, text: text.clone() };
            log.extend(step.warnings().iter().map(line));
        }
        let outputs = outcome.outputs.into_vec()?.into_iter().map(|output| OutputMessage::new(&root_id, output));
        Ok(Run {
            outputs: outputs.collect(),
            expectations: outcome.side_effects.into_iter().filter_map(|(_, it)| expectation(it)).collect(),
            log: [log, outcome.log].concat(),
            failure: outcome.ending.failure.map(|failure| *failure),
            source_place: outcome.ending.source_place,
            parses: outcome.ending.cost.parses,
            writes: outcome.ending.cost.writes,
        })
    }
}

fn expectation(side_effect: SideEffect) -> Option<String> {
    let (word, awaited, reason) = match side_effect {
        SideEffect::Expect { awaited, .. } => ("expect", awaited, None),
        SideEffect::Answer { awaited, is_accepted: true, reason } => ("accepted", awaited, reason),
        SideEffect::Answer { awaited, reason, .. } => ("rejected", awaited, reason),
        _ => return None,
    };
    let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    Some(format!("{word} {} [{}]{reason}", awaited.name, awaited.key.join(", ")))
}
