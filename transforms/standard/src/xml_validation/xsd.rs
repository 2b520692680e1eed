//! Validation against XML Schema 1.0.
//!
//! A validator of `xsd-schema` cannot leave the thread that made it, and is slow to make. So each lives on a thread of
//! its own, and there are as many as documents have been checked at once.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use message_transform_api::prelude::*;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use xsd_schema::validation::{
    InstancePath, SchemaValidator, SchemaValidity, ValidationError, ValidationFlags, ValidationSink, ValidationWarning,
    drive_quick_xml,
};
use xsd_schema::{EmbeddedLoader, SchemaError, SchemaLoader, SchemaResult, SchemaSet, SchemaSetBuilder};

use super::document::{Document, Kind, Name, NodeId, ROOT};
use super::files::Files;
use super::violations::{ERROR, MAX_OF_EACH, Violations};
use crate::formats::xml::events::decode_document;

/// With a scheme, the crate resolves references as URIs and never looks at the disk.
const BASE: &str = "resource:///";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// A schema set keeps every name that it has seen in a document. Past this many bytes, it is made again.
const MAX_NAME_GROWTH: usize = 16 << 20;
const STACK_BYTES: usize = 8 << 20;

#[derive(Clone, Debug)]
struct Sources {
    named: Vec<String>,
    files: Arc<BTreeMap<String, Vec<u8>>>,
}

impl SchemaLoader for Sources {
    fn load(&self, location: &str) -> SchemaResult<String> {
        if EmbeddedLoader.can_load(location) {
            return EmbeddedLoader.load(location);
        }
        let name = location.strip_prefix(BASE).map(|name| percent_decode_str(name).decode_utf8_lossy());
        let bytes = name.and_then(|name| self.files.get(&*name));
        let bytes = bytes.ok_or_else(|| SchemaError::resolution("it is no .xsd file of the same resource"))?;
        decode_document(bytes, None)
            .map(Into::into)
            .map_err(|error| SchemaError::resolution(format!("{location}: {error}")))
    }

    fn can_load(&self, _: &str) -> bool {
        true
    }
}

impl Sources {
    fn compile(&self) -> Result<SchemaSet, String> {
        let mut builder = SchemaSetBuilder::with_loader(Box::new(self.clone()));
        for name in &self.named {
            let location = format!("{BASE}{}", utf8_percent_encode(name, ESCAPED));
            builder.try_add(&location).map_err(|error| format!("{name}: {error}"))?;
        }
        let compiled = builder.compile().map_err(|error| error.to_string())?;
        // To the standard a location is only a hint, and a schema with a part missing would still compile.
        if let Some(failure) = compiled.directive_failures().iter().find(|failure| !failure.namespace_supplied()) {
            let place = failure.location().map(ToString::to_string).unwrap_or_default();
            let wanted = failure.schema_location().or(failure.namespace()).unwrap_or_default();
            return Err(format!("{place}: cannot read {wanted}: {}", failure.error()));
        }
        Ok(compiled.into_schema_set())
    }
}

#[derive(Default)]
struct Errors(Vec<ValidationError>);

impl ValidationSink for &mut Errors {
    fn on_error(&mut self, error: ValidationError) {
        // One more than are listed tells that there are more.
        if self.0.len() <= MAX_OF_EACH {
            self.0.push(error);
        }
    }

    fn on_warning(&mut self, _: ValidationWarning) {}
}

fn validate(validator: &SchemaValidator, schemas: &SchemaSet, text: &str) -> Vec<ValidationError> {
    let mut errors = Errors::default();
    let outcome = drive_quick_xml(text.as_bytes(), &mut validator.start_run(&mut errors), schemas);
    let doubt = match outcome {
        Ok(outcome) if outcome.root_validity == Some(SchemaValidity::Valid) || !errors.0.is_empty() => None,
        Ok(_) => Some("the schema does not decide whether the document is valid".to_owned()),
        Err(error) => Some(error.to_string()),
    };
    errors.0.extend(doubt.map(|reason| xsd_schema::validation_error("NOT_EVALUATED", reason, None)));
    errors.0
}

/// The errors of a document, or why the schema cannot be used.
type Answer = Result<Vec<ValidationError>, String>;

/// Answers once when the schema is compiled, and then once for each document.
fn serve(sources: &Sources, documents: &Receiver<String>, answers: &Sender<Answer>) -> Result<(), String> {
    let mut answer = Vec::new();
    loop {
        let schemas = sources.compile()?;
        let validator = SchemaValidator::new(&schemas, ValidationFlags::empty());
        if let Some((_, reason)) = validator.content_model_failures().first() {
            return Err(format!("a content model cannot be checked: {reason}"));
        }
        let limit = schemas.name_table.heap_bytes() + MAX_NAME_GROWTH;
        while schemas.name_table.heap_bytes() < limit {
            let Some(text) = answers.send(Ok(answer)).ok().and_then(|()| documents.recv().ok()) else { return Ok(()) };
            answer = validate(&validator, &schemas, &text);
        }
    }
}

struct Worker {
    documents: Sender<String>,
    answers: Receiver<Answer>,
    /// Is dropped after `documents`, whose end stops the thread.
    _thread: JoinOnDrop,
}

/// A library must not be unloaded while its thread runs.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}

impl Worker {
    fn start(sources: Sources) -> TransformResult<Self> {
        let (documents, incoming) = channel();
        let (outgoing, answers) = channel();
        let thread = std::thread::Builder::new().name("xsd".into()).stack_size(STACK_BYTES).spawn(move || {
            if let Err(reason) = serve(&sources, &incoming, &outgoing) {
                outgoing.send(Err(reason.replace(BASE, ""))).ok();
            }
        });
        let thread = thread.map_err(|error| TransformError::retryable(format!("cannot start a thread: {error}")))?;
        let worker = Self { documents, answers, _thread: JoinOnDrop(Some(thread)) };
        worker.answer().map(|_| worker)
    }

    fn answer(&self) -> TransformResult<Vec<ValidationError>> {
        self.answers.recv().unwrap_or_else(|_| Err("the XSD validator stopped".into())).map_err(TransformError::failed)
    }
}

pub(super) struct Xsd {
    sources: Sources,
    idle: Mutex<Vec<Worker>>,
}

impl Xsd {
    pub fn load(files: &Files) -> TransformResult<Self> {
        let named = files.named("xsd")?;
        let read = |name: String| files.bytes(&name).map(|bytes| (name, bytes));
        let files = Arc::new(files.reachable("xsd")?.into_iter().map(read).collect::<TransformResult<_>>()?);
        let sources = Sources { named, files };
        Ok(Self { idle: Mutex::new(vec![Worker::start(sources.clone())?]), sources })
    }

    /// `document` is `text`, parsed.
    pub fn check(&self, text: &str, document: &Document, violations: &mut Violations) -> TransformResult {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let worker = idle().pop();
        let worker = worker.map_or_else(|| Worker::start(self.sources.clone()), Ok)?;
        worker.documents.send(text.to_owned())?;
        let errors = worker.answer()?;
        idle().push(worker);
        for error in errors {
            let node = error.instance_path().map_or(ROOT, |path| find(document, path));
            violations.add(error.constraint, ERROR, &error.message, Some((document, node)));
        }
        Ok(())
    }
}

/// The node at `path`, or the nearest above it if it is missing.
fn find(document: &Document, path: &InstancePath) -> NodeId {
    let mut node = ROOT;
    for step in path.steps() {
        let kind = if step.position().is_some() { Kind::Element } else { Kind::Attribute };
        let name = Name { kind, namespace: step.name().namespace_uri().into(), local: step.name().local_name().into() };
        let named = document.names.get_index_of(&name).map(|name| document.named_children(node, name as u32));
        match named.and_then(|named| named.get(step.position().unwrap_or(1).saturating_sub(1))) {
            Some(child) => node = *child,
            None => break,
        }
    }
    node
}
