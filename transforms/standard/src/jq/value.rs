//! What a jq program computes with: JSON with exact numbers and ordered keys, copied only when changed.

use std::cmp::Ordering;
use std::fmt;
use std::rc::Rc;

use ecow::EcoString;

use super::array::Elements;
use super::object::Map;
use crate::number::{Calculated, Num};

pub(super) type Outcome<T = Value> = Result<T, Stop>;

/// Why a filter ends early.
#[derive(Debug)]
pub(super) enum Stop {
    /// What `catch` gets.
    Error(Value),
    /// It ends the work that drew this label.
    Break(u64),
}

impl Stop {
    pub fn because(reason: impl ToString) -> Self {
        Stop::Error(reason.to_string().into())
    }
}

#[derive(Clone, Debug, Default)]
pub(super) enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Num),
    Text(EcoString),
    Array(Rc<Elements>),
    Object(Rc<Map>),
}

pub(super) fn refuse<T>(reason: impl ToString) -> Outcome<T> {
    Err(Stop::because(reason))
}

pub(super) fn calculated(number: Calculated) -> Outcome {
    number.map(Value::Number).map_err(Stop::because)
}

impl Value {
    pub fn type_name(&self) -> &'static str {
        ["null", "boolean", "number", "string", "array", "object"][self.rank()]
    }

    fn rank(&self) -> usize {
        match self {
            Value::Null => 0,
            Value::Bool(_) => 1,
            Value::Number(_) => 2,
            Value::Text(_) => 3,
            Value::Array(_) => 4,
            Value::Object(_) => 5,
        }
    }

    pub fn is_true(&self) -> bool {
        !matches!(self, Value::Null | Value::Bool(false))
    }

    pub fn into_string(self) -> Self {
        if let Value::Text(_) = self { self } else { self.to_string().into() }
    }

    /// The value for an error: short, and a container by its kind.
    pub fn brief(&self) -> String {
        match self {
            Value::Array(_) | Value::Object(_) => format!("an {}", self.type_name()),
            Value::Text(text) => message_transform_api::Json::from(format!("{:.81}", text.as_str())).brief(),
            scalar => format!("{:.80}", scalar.to_string()),
        }
    }

    pub fn is_not<T>(&self, wanted: &str) -> Outcome<T> {
        refuse(format!("{} is not {wanted}", self.brief()))
    }

    pub fn text(&self) -> Outcome<&str> {
        if let Value::Text(text) = self { Ok(text) } else { self.is_not("a string") }
    }

    pub fn number(&self) -> Outcome<&Num> {
        match self {
            Value::Number(number) => Ok(number),
            _ if self.is_numeric_text() => self.is_not("a number; use `tonumber`"),
            _ => self.is_not("a number"),
        }
    }

    pub fn int(&self) -> Outcome<i64> {
        self.number()?.to_int().map_or_else(|| self.is_not("a whole number in range"), Ok)
    }

    pub fn elements(&self) -> Outcome<&[Value]> {
        if let Value::Array(elements) = self { Ok(elements) } else { self.is_not("an array") }
    }

    pub fn into_elements(self) -> Outcome<Vec<Value>> {
        if let Value::Array(elements) = self {
            Ok(Rc::unwrap_or_clone(elements).into_vec())
        } else {
            self.is_not("an array")
        }
    }

    /// Whether it is a number as CSV, XML and EDI deliver one.
    pub fn is_numeric_text(&self) -> bool {
        matches!(self, Value::Text(text) if text.parse::<message_transform_api::Number>().is_ok())
    }

    pub fn object<const N: usize>(members: [(&str, Value); N]) -> Value {
        members.into_iter().map(|(key, value)| (key.into(), value)).collect::<Map>().into()
    }
}

/// jq's order: by type, then by value. Objects compare their sorted keys first.
impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        fn sorted(map: &Map) -> (Vec<&EcoString>, Vec<&Value>) {
            let mut members: Vec<_> = map.iter().map(|(key, value)| (key, value)).collect();
            members.sort_unstable_by_key(|(key, _)| *key);
            members.into_iter().unzip()
        }
        match (self, other) {
            (Value::Bool(left), Value::Bool(right)) => left.cmp(right),
            (Value::Number(left), Value::Number(right)) => left.cmp(right),
            (Value::Text(left), Value::Text(right)) => left.cmp(right),
            (Value::Array(left), Value::Array(right)) => left[..].cmp(right),
            (Value::Object(left), Value::Object(right)) => sorted(left).cmp(&sorted(right)),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Value::Array(left), Value::Array(right)) => left[..] == right[..],
            (Value::Object(left), Value::Object(right)) => left == right,
            _ => self.cmp(other).is_eq(),
        }
    }
}

impl Eq for Value {}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&super::json::show(self))
    }
}

macro_rules! conversions {
    ($($type:ty: |$value:ident| $body:expr;)*) => {
        $(impl From<$type> for Value {
            fn from($value: $type) -> Self {
                $body
            }
        })*
    };
}

conversions! {
    bool: |value| Value::Bool(value);
    i64: |value| Value::Number(Num::Int(value));
    usize: |value| (value as i64).into();
    f64: |value| Value::Number(Num::from_float(value));
    &str: |value| Value::Text(value.into());
    String: |value| Value::Text(value.into());
    Vec<Value>: |value| Value::Array(Rc::new(value.into()));
    Map: |value| Value::Object(Rc::new(value));
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(elements: I) -> Self {
        Vec::from_iter(elements).into()
    }
}
