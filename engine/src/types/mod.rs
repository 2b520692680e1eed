//! Message types: JSON Schemas, to check messages and paths against.

mod comparisons;
mod formats;
mod instance;
mod number;
mod paths;
#[cfg(test)]
mod tests;
mod violations;
mod warnings;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use jsonschema::Validator;
pub(crate) use paths::check_path;
use serde_json::Value;

use self::instance::InPlace;
use crate::failure::Fault;

/// The registered schemas, by value chain and name.
pub(crate) type Types = HashMap<(i64, String), String>;

type Options = jsonschema::ValidationOptions<'static, std::sync::Arc<dyn jsonschema::Retrieve>, InPlace>;

pub(crate) struct Schema {
    validator: Validator<InPlace>,
    /// About the parts of the schema that validation ignores.
    pub warnings: Vec<String>,
}

thread_local! {
    static COMPILED: RefCell<foldhash::HashMap<String, Rc<Schema>>> = RefCell::default();
}

fn parse(schema: &str) -> Result<Value, Fault> {
    serde_json::from_str(schema).map_err(|error| Fault::failed(format!("the schema is not JSON: {error}")))
}

pub(crate) fn compile(text: &str) -> Result<Rc<Schema>, Fault> {
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(schema) = compiled.get(text) {
            return Ok(schema.clone());
        }
        let schema = Rc::new(build(text)?);
        if compiled.len() >= 256 {
            compiled.clear();
        }
        compiled.insert(text.to_owned(), schema.clone());
        Ok(schema)
    })
}

fn build(text: &str) -> Result<Schema, Fault> {
    let root = parse(text)?;
    // An embedding application may have turned on the crate's features for fetching references.
    let options = jsonschema::options_for::<InPlace>().offline().should_validate_formats(true);
    let options = comparisons::add(formats::add(options), &root, text);
    let validator =
        options.build(&root).map_err(|error| Fault::failed(format!("the schema is no JSON Schema: {error}")))?;
    Ok(Schema { validator, warnings: warnings::find(&root, &options) })
}

/// Checks a message type, and gives its schema as it is stored.
pub(crate) fn check<'a>(name: &str, json_schema: &'a str) -> crate::Result<&'a str> {
    if name.is_empty() || name.len() > 1000 || name.contains(char::is_control) {
        return Err(crate::Error::Invalid(
            "a type's name must have 1 to 1000 bytes, and no control characters".to_owned(),
        ));
    }
    let json_schema = json_schema.trim_start_matches('\u{feff}');
    let schema = compile(json_schema).map_err(|fault| crate::Error::Invalid(fault.reason))?;
    schema.warnings.iter().for_each(|warning| tracing::warn!("type {name}: {warning}"));
    Ok(json_schema)
}
