//! Replaces the keywords that compare values, since the validator's own compare numbers as doubles.

use std::cmp::Ordering;
use std::sync::Arc;

use jsonschema::json::Node;
use jsonschema::{Draft, Keyword, ValidationError};
use serde_json::{Map, Value};

use super::Options;
use super::instance::{InPlace, Instance, canonical};
use super::number::ExactNumber;
use crate::document::JsonText;

const KEYWORDS: [&str; 7] =
    ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "enum", "const"];

/// The values of those keywords as they are written, by their addresses in the parsed schema.
type Spellings = foldhash::HashMap<usize, String>;

fn address(value: &Value) -> usize {
    std::ptr::from_ref(value).addr()
}

fn json(text: &str) -> JsonText<'_> {
    JsonText::parse(text.as_bytes(), usize::MAX).expect("serde_json has read it")
}

fn find_spellings(value: &Value, text: JsonText, spellings: &mut Spellings) {
    match value {
        Value::Object(object) => {
            for (key, text) in text.members().iter() {
                if KEYWORDS.contains(&&*key) {
                    spellings.insert(address(&object[&*key]), text.as_str().to_owned());
                }
                find_spellings(&object[&*key], text, spellings);
            }
        }
        Value::Array(array) => {
            array.iter().zip(text.elements()).for_each(|(value, text)| find_spellings(value, text, spellings));
        }
        _ => {}
    }
}

/// The options must then build this very `root`, which is `text` parsed.
pub(super) fn add(options: Options, root: &Value, text: &str) -> Options {
    let mut spellings = Spellings::default();
    find_spellings(root, json(text), &mut spellings);
    let spellings = Arc::new(spellings);
    let draft = Draft::default().detect(root);
    KEYWORDS.into_iter().filter(|keyword| draft.is_known_keyword(keyword)).fold(options, |options, keyword| {
        let spellings = spellings.clone();
        options.with_keyword(keyword, move |schema, value, _| {
            // A meta-schema that the schema refers to has no spellings, and no long numbers either.
            let spelling = spellings.get(&address(value)).cloned().unwrap_or_else(|| value.to_string());
            match comparison(keyword, schema, value, &spelling) {
                Some(comparison) => Ok(Box::new(comparison)),
                None => Err(ValidationError::schema(format!("`{keyword}` cannot be {spelling:.80}"))),
            }
        })
    })
}

struct Comparison {
    accepts: Box<dyn Fn(Instance) -> bool + Send + Sync>,
    /// What an error says after the value.
    complaint: String,
}

impl Comparison {
    fn of_numbers(complaint: String, accepts: impl Fn(&ExactNumber) -> bool + Send + Sync + 'static) -> Self {
        let accepts = move |value: Instance| !value.is_number() || accepts(&ExactNumber::of(value.text.as_str()));
        Self { accepts: Box::new(accepts), complaint }
    }

    fn one_of(complaint: String, allowed: foldhash::HashSet<String>) -> Self {
        Self { accepts: Box::new(move |value| allowed.contains(&canonical(value.text))), complaint }
    }
}

fn comparison(keyword: &str, schema: &Map<String, Value>, value: &Value, spelling: &str) -> Option<Comparison> {
    let bound = |relation: &str, accepts: fn(Ordering) -> bool| {
        let limit = ExactNumber::of(spelling);
        Comparison::of_numbers(format!("is {relation} of {spelling}"), move |number| accepts(number.compare(&limit)))
    };
    // In draft 4, an exclusive bound is a flag beside the ordinary one.
    let is_exclusive = |flag| keyword == flag || schema.get(flag) == Some(&Value::Bool(true));
    Some(match (keyword, value) {
        ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => Comparison::of_numbers(String::new(), |_| true),
        ("minimum" | "exclusiveMinimum", Value::Number(_)) => match is_exclusive("exclusiveMinimum") {
            true => bound("less than or equal to the minimum", Ordering::is_gt),
            false => bound("less than the minimum", Ordering::is_ge),
        },
        ("maximum" | "exclusiveMaximum", Value::Number(_)) => match is_exclusive("exclusiveMaximum") {
            true => bound("greater than or equal to the maximum", Ordering::is_lt),
            false => bound("greater than the maximum", Ordering::is_le),
        },
        ("multipleOf", Value::Number(_)) => {
            Comparison::of_numbers(format!("is not a multiple of {spelling}"), ExactNumber::of(spelling).multiples()?)
        }
        ("enum", Value::Array(_)) => {
            let allowed = json(spelling).elements().map(canonical).collect();
            Comparison::one_of(format!("is not one of {}", brief(spelling)), allowed)
        }
        ("const", _) => {
            let allowed = [canonical(json(spelling))].into_iter().collect();
            Comparison::one_of(format!("is not {}", brief(spelling)), allowed)
        }
        _ => return None,
    })
}

/// JSON on one short line.
fn brief(json: &str) -> String {
    let line: String = json.lines().map(str::trim).collect();
    format!("{line:.150}{}", if line.chars().nth(150).is_some() { "…" } else { "" })
}

impl<'i> Keyword<'i, InPlace> for Comparison {
    fn validate(&self, instance: Instance<'i>) -> Result<(), ValidationError<'i>> {
        if (self.accepts)(instance) {
            return Ok(());
        }
        Err(ValidationError::custom(format!("{} {}", instance.brief(), self.complaint)))
    }

    fn is_valid(&self, instance: Instance<'i>) -> bool {
        (self.accepts)(instance)
    }
}
