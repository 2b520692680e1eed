//! Validates a payload, and says where and how it breaks the schema.

use std::collections::HashMap;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use message_transform_api::{Path, Segment};
use serde_json::{Value, json};

use super::Schema;
use super::instance::{Instance, Progress};
use crate::document::JsonText;
use crate::failure::Fault;

const MAX_VIOLATIONS: usize = 100;

/// The validator recurses. A payload that nests deeper than this gets a thread with a stack for the deepest.
const SHALLOW: usize = 64;
const DEEP_STACK: usize = 64 << 20;

impl Schema {
    /// How `payload` breaks the schema, in the form that the ABI gives.
    pub fn violations(&self, payload: &[u8], max_depth: usize) -> Result<Value, Fault> {
        match JsonText::parse(payload, SHALLOW.min(max_depth)) {
            Ok(root) => return Ok(self.check(root)),
            Err(problem) if !problem.is_too_deep => return Ok(of_the_whole(&problem.text)),
            Err(_) => {}
        }
        let check = || match JsonText::parse(payload, max_depth) {
            Ok(root) => self.check(root),
            Err(problem) => of_the_whole(&problem.text),
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(DEEP_STACK).spawn_scoped(scope, check);
            let thread = thread.map_err(|error| Fault::retry(format!("cannot start a thread to validate: {error}")))?;
            thread.join().map_err(|_| Fault::retry("the validator panicked"))
        })
    }

    fn check(&self, root: JsonText) -> Value {
        let progress = Progress::default();
        let instance = Instance::new(root, &progress);
        let is_valid = self.validator.is_valid(instance);
        if progress.has_broken_string.get() {
            return of_the_whole("has a string with half of a surrogate pair");
        }
        if is_valid {
            return json!([]);
        }
        let mut errors = self.validator.iter_errors(instance);
        // The first error is certain before any value is withheld.
        let Some(first) = errors.next() else { return of_the_whole("does not satisfy the schema") };
        let errors = std::iter::once(first).chain(errors.filter(|error| !error.instance().is_null()));
        let mut places = Places { root, found: HashMap::new() };
        let violation = |error: ValidationError| {
            let path = places.path(error.instance_path().as_str());
            json!({"path": path.to_string(), "reason": format!("{:.400}", reason(&error))})
        };
        errors.take(MAX_VIOLATIONS).map(violation).collect()
    }
}

fn of_the_whole(problem: &str) -> Value {
    json!([{"path": "", "reason": format!("the payload {problem}")}])
}

fn reason(error: &ValidationError) -> String {
    match error.kind() {
        // The validator's own texts count the items, of which the error has no copy.
        ValidationErrorKind::AdditionalItems { limit } => format!("items after the first {limit} are not allowed"),
        ValidationErrorKind::UnevaluatedItems { .. } => "unevaluated items are not allowed".to_owned(),
        _ => error.masked_with(error.instance().as_str().unwrap_or("value")).to_string(),
    }
}

/// Turns JSON Pointers into paths. Only the payload can tell the index 0 from the key "0".
struct Places<'a> {
    root: JsonText<'a>,
    /// By pointer, since finding a value scans its parent.
    found: HashMap<String, Option<JsonText<'a>>>,
}

fn unescape(token: &str) -> String {
    token.replace("~1", "/").replace("~0", "~")
}

impl<'a> Places<'a> {
    fn path(&mut self, pointer: &str) -> Path {
        let segment = |(at, _): (usize, char)| {
            let token = pointer[at + 1..].split('/').next().unwrap_or_default();
            match token.parse() {
                Ok(index) if self.value(&pointer[..at]).is_some_and(is_array) => Segment::Index(index),
                _ => Segment::Key(unescape(token)),
            }
        };
        pointer.char_indices().filter(|(_, character)| *character == '/').map(segment).collect()
    }

    fn value(&mut self, pointer: &str) -> Option<JsonText<'a>> {
        let Some((parent, token)) = pointer.rsplit_once('/') else { return Some(self.root) };
        if let Some(value) = self.found.get(pointer) {
            return *value;
        }
        let parent = self.value(parent)?;
        let value = match is_array(parent) {
            true => parent.elements().nth(token.parse().ok()?),
            false => parent.members().get(&unescape(token)),
        };
        self.found.insert(pointer.to_owned(), value);
        value
    }
}

fn is_array(value: JsonText) -> bool {
    value.first_byte() == b'['
}
