//! JSON as templates see it. The template engine has only integers and floats, so other numbers are objects of ours.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use message_transform_api::{Json, MessageTransformFailed};
use minijinja::value::{DynObject, Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind, Value};

use crate::number::{Calculated, Num};

pub(super) type Outcome<T = Value> = Result<T, Error>;

/// The highest nesting limit that an engine can be given. A namespace can hold itself.
const MAX_DEPTH: usize = 1000;

pub(super) fn invalid(reason: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, reason.to_string())
}

struct Exact(Num);

impl fmt::Debug for Exact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

impl Object for Exact {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.0 != Num::Int(0)
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.0.cmp(&other.downcast_ref::<Self>()?.0))
    }
}

/// An object that keeps the order of its keys.
#[derive(Debug)]
struct Members(IndexMap<String, Value, foldhash::fast::RandomState>);

impl Object for Members {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.0.get(key).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.keys().map(Value::from).collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.0.len())
    }
}

fn from_number(number: Num) -> Value {
    if let Num::Int(int) = number { int.into() } else { Value::from_object(Exact(number)) }
}

pub(super) fn calculated(number: Calculated) -> Outcome {
    match number.map_err(invalid)? {
        number if number.is_not_finite() => Err(invalid(format!("the result is {number}"))),
        number => Ok(from_number(number)),
    }
}

pub(super) fn as_number(value: &Value) -> Option<Num> {
    match value.kind() {
        ValueKind::Number => value.as_i64().map(Num::Int).or_else(|| Num::from_text(&value.to_string()).ok()),
        _ => value.downcast_object_ref::<Exact>().map(|exact| exact.0.clone()),
    }
}

pub(super) fn number(value: &Value) -> Outcome<Num> {
    let hint = if value.as_str().is_some() { "; the filter `number` reads one from a string" } else { "" };
    as_number(defined(value)?).ok_or_else(|| invalid(format!("{} is not a number{hint}", brief(value))))
}

pub(super) fn defined(value: &Value) -> Outcome<&Value> {
    // Only the engine's own error knows which expression it was.
    if value.is_undefined() { value.get_attr("").and(Err(ErrorKind::UndefinedError.into())) } else { Ok(value) }
}

pub(super) fn brief(value: &Value) -> String {
    to_json(value).map_or_else(|_| value.kind().to_string(), |json| json.brief())
}

pub(super) fn from_json(json: Json) -> Result<Value, MessageTransformFailed> {
    Ok(match json {
        Json::Null => ().into(),
        Json::Bool(value) => value.into(),
        Json::Number(number) => from_number(Num::from_json(number.as_str())?),
        Json::String(text) => text.into(),
        Json::Array(elements) => elements.into_iter().map(from_json).collect::<Result<Vec<_>, _>>()?.into(),
        Json::Object(members) => {
            let members = members.into_iter().map(|(key, member)| Ok((key, from_json(member)?)));
            Value::from_object(Members(members.collect::<Result<_, MessageTransformFailed>>()?))
        }
    })
}

pub(super) fn to_json(value: &Value) -> Outcome<Json> {
    fn convert(value: &Value, depth: usize) -> Outcome<Json> {
        if let Some(number) = as_number(value) {
            return number.to_string().parse().map(Json::Number).map_err(invalid);
        }
        Ok(match defined(value)?.kind() {
            ValueKind::None => Json::Null,
            ValueKind::Bool => Json::Bool(value.is_true()),
            ValueKind::String => value.to_string().into(),
            _ if depth == MAX_DEPTH => return Err(invalid("a value is nested too deep")),
            ValueKind::Map => {
                let member = |key: Value| Ok((key.to_string(), convert(&value.get_item(&key)?, depth + 1)?));
                Json::Object(value.try_iter()?.map(member).collect::<Outcome<_>>()?)
            }
            _ => Json::Array(value.try_iter()?.map(|element| convert(&element, depth + 1)).collect::<Outcome<_>>()?),
        })
    }
    convert(value, 0)
}

/// A copy of an object, with each value changed.
pub(super) fn map_members(object: &Value, change: impl Fn(&Value) -> Outcome) -> Outcome {
    let member = |key: Value| Ok((key.to_string(), change(&object.get_item(&key)?)?));
    Ok(Value::from_object(Members(object.try_iter()?.map(member).collect::<Outcome<_>>()?)))
}

/// Prints as JSON has it.
struct Null;

impl fmt::Debug for Null {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("null")
    }
}

impl Object for Null {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

/// A copy in which each null prints as `null`, not `None`.
pub(super) fn printable(value: &Value) -> Outcome {
    fn convert(value: &Value, depth: usize) -> Outcome {
        match value.kind() {
            ValueKind::None => Ok(Value::from_object(Null)),
            _ if depth == MAX_DEPTH => Err(invalid("a value is nested too deep")),
            ValueKind::Map => map_members(value, |member| convert(member, depth + 1)),
            ValueKind::Seq | ValueKind::Iterable => {
                value.try_iter()?.map(|element| convert(&element, depth + 1)).collect()
            }
            _ => Ok(value.clone()),
        }
    }
    convert(value, 0)
}

/// A value as it is compared, with numbers by their value at any depth. The template engine's own comparison would
/// take `19.0` for another rate than `19`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Comparable {
    Number(Num),
    Other(Value),
    Array(Vec<Comparable>),
    Object(BTreeMap<Comparable, Comparable>),
}

pub(super) fn comparable(value: &Value) -> Outcome<Comparable> {
    fn convert(value: &Value, depth: usize) -> Outcome<Comparable> {
        let inner = |value: &Value| convert(value, depth + 1);
        Ok(match value.kind() {
            _ if depth > MAX_DEPTH => return Err(invalid("a value is nested too deep")),
            ValueKind::Map => {
                let member = |key: Value| Ok((inner(&key)?, inner(&value.get_item(&key)?)?));
                Comparable::Object(value.try_iter()?.map(member).collect::<Outcome<_>>()?)
            }
            ValueKind::Seq | ValueKind::Iterable => {
                Comparable::Array(value.try_iter()?.map(|element| inner(&element)).collect::<Outcome<_>>()?)
            }
            _ => as_number(value).map_or_else(|| Comparable::Other(value.clone()), Comparable::Number),
        })
    }
    convert(value, 0)
}

/// A value as plain text. Null is nothing.
pub(super) fn to_text(value: &Value) -> Outcome<String> {
    match to_json(value)? {
        Json::Null => Ok(String::new()),
        Json::String(text) => Ok(text),
        whole @ (Json::Array(_) | Json::Object(_)) => {
            Err(invalid(format!("{} is not text; loop over it, or use `join` or `tojson`", whole.brief())))
        }
        scalar => Ok(scalar.to_string()),
    }
}
