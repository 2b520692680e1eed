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
