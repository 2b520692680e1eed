//! Validation against XML Schema 1.0.
//!
//! A validator of `xsd-schema` cannot leave the thread that made it, and is slow to make. So each lives on a thread of
//! its own, and there are as many as documents have been checked at once.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::JoinHandle;

use message_transform_api::prelude::*;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use xsd_schema::validation::{
    DriveWithError, InstancePath, SchemaValidator, SchemaValidity, ValidationError, ValidationFlags, ValidationSink,
    ValidationWarning, drive_quick_xml_with,
};
use xsd_schema::{
    EmbeddedLoader, LocationRequest, RegexCompat, SchemaError, SchemaLoader, SchemaResolver, SchemaResult, SchemaSet,
    SchemaSetBuilder,
};

use super::document::{Document, Kind, Name, NodeId, ROOT};
use super::files::Files;
use super::rewrite::{Values, rewrite};
use super::violations::{ERROR, MAX_OF_EACH, Violations};
use super::xpath::translate_facet;
use super::xsd_values::{Corrections, Finding};
use super::xsd_vocabulary::check_vocabulary;
use crate::errors::fail;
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
    /// The crate goes on without a file that it cannot load, and then reports only what follows from that.
    first_error: Arc<OnceLock<String>>,
    /// Each pattern as it is written, by its translation.
    patterns: Arc<Mutex<BTreeMap<String, String>>>,
}

fn file_name(location: &str) -> Option<Cow<'_, str>> {
    location.strip_prefix(BASE).map(|name| percent_decode_str(name).decode_utf8_lossy())
}

fn location(name: &str) -> String {
    format!("{BASE}{}", utf8_percent_encode(name, ESCAPED))
}

impl SchemaLoader for Sources {
    fn load(&self, location: &str) -> SchemaResult<String> {
        if EmbeddedLoader.can_load(location) {
            return EmbeddedLoader.load(location);
        }
        let bytes = file_name(location).and_then(|name| self.files.get(&*name));
        let bytes = bytes.ok_or_else(|| SchemaError::resolution("it is no .xsd file of the same resource"))?;
        let text = decode_document(bytes, None).and_then(|text| self.prepare(&text));
        text.map_err(|error| {
            let reason = format!("{}: {error}", file_name(location).unwrap_or_default());
            SchemaError::resolution(self.first_error.get_or_init(|| reason))
        })
    }

    fn can_load(&self, _: &str) -> bool {
        true
    }
}

impl Sources {
    /// The crate gives a pattern to `regex` almost as it is written, where much of it has another meaning.
    fn prepare(&self, text: &str) -> TransformResult<String> {
        let document = Document::parse(text)?;
        let mut values = Values::new();
        for node in check_vocabulary(&document)? {
            let written = document.value(node);
            let translated =
                translate_facet(written).or_else(|reason| fail(format!("line {}: {reason}", document.line(node))))?;
            self.patterns.lock().unwrap_or_else(PoisonError::into_inner).insert(translated.clone(), written.into());
            values.insert(node, translated);
        }
        if values.is_empty() { Ok(text.into()) } else { rewrite(text, &document, &values) }
    }

    /// A message of the crate, with its patterns as they are written.
    fn untranslated(&self, message: String) -> String {
        let patterns = self.patterns.lock().unwrap_or_else(PoisonError::into_inner);
        patterns.iter().fold(message, |message, (translated, written)| {
            if message.contains(translated) { message.replace(translated, written) } else { message }
        })
    }

    fn compile(&self) -> Result<SchemaSet, String> {
        let mut builder = SchemaSetBuilder::with_loader(Box::new(self.clone()));
        // A translated pattern is no longer in the syntax that the crate would check.
        builder.set_regex_compatibility(RegexCompat::LenientMs);
        // A file is loaded once for each spelling of its location, and a space has two.
        builder.set_location_rewriter(|request: &LocationRequest, resolver: &SchemaResolver| {
            let resolved = resolver.resolve_location(request.location, request.base_uri).ok()?;
            file_name(&resolved).map(|name| location(&name))
        });
        let added = self.named.iter().try_for_each(|name| builder.try_add(&location(name)).map(drop));
        let compiled = added.and_then(|()| builder.compile());
        if let Some(reason) = self.first_error.get() {
            return Err(reason.clone());
        }
        let compiled = compiled.map_err(|error| self.untranslated(error.to_string()))?;
        // To the standard a location is only a hint, and a schema with a part missing would still compile.
        if let Some(failure) = compiled.directive_failures().iter().find(|failure| !failure.namespace_supplied()) {
            let place = failure.location().map(ToString::to_string).unwrap_or_default();
            let wanted = failure.schema_location().or(failure.namespace()).unwrap_or_default();
            return Err(format!("{place}: cannot read {wanted}: {}", failure.error()));
        }
        let schemas = compiled.into_schema_set();
        // The standard lets a missing type go unnoticed until a document needs it.
        let of_elements = schemas.arenas.elements.values().map(|element| &element.deferred_type_error);
        let of_lists = schemas.arenas.simple_types.values().map(|list| &list.deferred_item_type_error);
        let missing = of_elements.chain(of_lists).flatten().next().map(|missing| missing.message.clone());
        missing.map_or(Ok(schemas), Err)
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

/// A document as text, and parsed.
type Request = (String, Arc<Document>);

fn validate(validator: &SchemaValidator, schemas: &SchemaSet, (text, document): &Request) -> Vec<Finding> {
    let node = document.root_element();
    // The standard lets `xsi:type` stand in for the root's declaration, and with `xs:anyType` anything is valid.
    if let Some(root) = document.name(node) {
        let namespace = (!root.namespace.is_empty()).then(|| schemas.name_table.add(&root.namespace));
        if schemas.lookup_element(namespace, schemas.name_table.add(&root.local)).is_none() {
            let reason = format!("the schema has no element {} in the namespace \"{}\"", root.local, root.namespace);
            return vec![Finding { constraint: "cvc-elt.1", reason, node }];
        }
    }
    // Only a run tells which values are base64.
    let (findings, unwrapped) = run(validator, schemas, text, document);
    if unwrapped.is_empty() {
        return findings;
    }
    match rewrite(text, document, &unwrapped) {
        // What is not well-formed may be within a value, and so is missing from the second run.
        _ if findings.last().is_some_and(|last| last.constraint == "NOT_EVALUATED") => findings,
        Ok(text) => run(validator, schemas, &text, document).0,
        Err(error) => vec![Finding { constraint: "NOT_EVALUATED", reason: error.to_string(), node }],
    }
}

fn run(validator: &SchemaValidator, schemas: &SchemaSet, text: &str, document: &Document) -> (Vec<Finding>, Values) {
    let root = document.root_element();
    let undecided = |reason: String| Finding { constraint: "NOT_EVALUATED", reason, node: root };
    let mut errors = Errors::default();
    let mut corrections = Corrections::new(schemas, document);
    let mut runtime = validator.start_run(&mut errors);
    let outcome = match drive_quick_xml_with(text.as_bytes(), &mut runtime, schemas, &mut corrections) {
        Ok(outcome) => runtime.end_validation().map(|()| outcome).map_err(|error| undecided(error.to_string())),
        Err(DriveWithError::Hook(finding)) => Err(finding),
        Err(error) => Err(undecided(error.to_string())),
    };
    drop(runtime);
    let doubt = match outcome {
        Ok(outcome) if outcome.root_validity == Some(SchemaValidity::Valid) || !errors.0.is_empty() => None,
        Ok(_) => Some(undecided("the schema does not decide whether the document is valid".to_owned())),
        Err(finding) => Some(finding),
    };
    let placed = errors.0.into_iter().map(|error| {
        let node = error.instance_path().map_or(root, |path| find(document, path));
        Finding { constraint: error.constraint, reason: error.message, node }
    });
    (placed.chain(corrections.findings).chain(doubt).collect(), corrections.unwrapped)
}

/// The errors of a document, or why the schema cannot be used.
type Answer = Result<Vec<Finding>, String>;

/// Answers once when the schema is compiled, and then once for each document.
fn serve(sources: &Sources, documents: &Receiver<Request>, answers: &Sender<Answer>) -> Result<(), String> {
    let mut answer = Vec::new();
    loop {
        let schemas = sources.compile()?;
        let validator = SchemaValidator::new(&schemas, ValidationFlags::empty());
        if let Some((_, reason)) = validator.content_model_failures().first() {
            return Err(format!("a content model cannot be checked: {reason}"));
        }
        let limit = schemas.name_table.heap_bytes() + MAX_NAME_GROWTH;
        while schemas.name_table.heap_bytes() < limit {
            let Some(request) = answers.send(Ok(answer)).ok().and_then(|()| documents.recv().ok()) else {
                return Ok(());
            };
            answer = validate(&validator, &schemas, &request);
        }
    }
}

struct Worker {
    documents: Sender<Request>,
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

    fn answer(&self) -> TransformResult<Vec<Finding>> {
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
        let sources = Sources { named, files, first_error: Arc::default(), patterns: Arc::default() };
        Ok(Self { idle: Mutex::new(vec![Worker::start(sources.clone())?]), sources })
    }

    /// `document` is `text`, parsed.
    pub fn check(&self, text: &str, document: &Arc<Document>, violations: &mut Violations) -> TransformResult {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let worker = idle().pop();
        let worker = worker.map_or_else(|| Worker::start(self.sources.clone()), Ok)?;
        worker.documents.send((text.to_owned(), Arc::clone(document)))?;
        let errors = worker.answer()?;
        idle().push(worker);
        for Finding { constraint, reason, node } in errors {
            violations.add(constraint, ERROR, &self.sources.untranslated(reason), Some((document, node)));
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
