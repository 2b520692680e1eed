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
    InstancePath, SchemaValidator, SchemaValidity, ValidationError, ValidationFlags, ValidationSink, ValidationWarning,
    drive_quick_xml,
};
use xsd_schema::{
    EmbeddedLoader, LocationRequest, SchemaError, SchemaLoader, SchemaResolver, SchemaResult, SchemaSet,
    SchemaSetBuilder,
};

use super::document::{Document, Kind, Name, NodeId, ROOT};
use super::files::Files;
use super::violations::{ERROR, MAX_OF_EACH, Violations};
use super::xsd_vocabulary::check_vocabulary;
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
        let text = decode_document(bytes, None).and_then(|text| check_vocabulary(&text).map(|()| text.into()));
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
    fn compile(&self) -> Result<SchemaSet, String> {
        let mut builder = SchemaSetBuilder::with_loader(Box::new(self.clone()));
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
        let compiled = compiled.map_err(|error| error.to_string())?;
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

/// The text of a document, and the name of its root.
type Request = (String, Name);

fn validate(validator: &SchemaValidator, schemas: &SchemaSet, (text, root): &Request) -> Vec<ValidationError> {
    // The standard lets `xsi:type` stand in for the root's declaration, and with `xs:anyType` anything is valid.
    let namespace = (!root.namespace.is_empty()).then(|| schemas.name_table.add(&root.namespace));
    if schemas.lookup_element(namespace, schemas.name_table.add(&root.local)).is_none() {
        let reason = format!("the schema has no element {} in the namespace \"{}\"", root.local, root.namespace);
        return vec![xsd_schema::validation_error("cvc-elt.1", reason, None)];
    }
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
        let sources = Sources { named, files, first_error: Arc::default() };
        Ok(Self { idle: Mutex::new(vec![Worker::start(sources.clone())?]), sources })
    }

    /// `document` is `text`, parsed.
    pub fn check(&self, text: &str, document: &Document, violations: &mut Violations) -> TransformResult {
        let root = document.root_element();
        let name = document.name(root).ok_or_else(|| TransformError::failed("there is no root element"))?;
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let worker = idle().pop();
        let worker = worker.map_or_else(|| Worker::start(self.sources.clone()), Ok)?;
        worker.documents.send((text.to_owned(), name.clone()))?;
        let errors = worker.answer()?;
        idle().push(worker);
        for error in errors {
            let node = error.instance_path().map_or(root, |path| find(document, path));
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
