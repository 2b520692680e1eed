//! `+ - * / %` on values.

use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::rc::Rc;

use message_transform_api::Rounding;

use super::object::Map;
use super::value::{Outcome, Value, calculated, refuse};
use crate::number::strings::{are_amounts, misorder};

/// The longest string that repeating may make.
const MAX_REPEATED: usize = 256 << 20;

fn mismatch(left: &Value, operator: &str, right: &Value) -> Outcome {
    let hint = match (left, right) {
        _ if left.is_numeric_text() || right.is_numeric_text() => "; use `tonumber` on the string",
        (Value::Text(_), Value::Text(_)) if operator == "/" => "; `split` cuts a string",
        _ => "",
    };
    refuse(format!("cannot calculate {} {operator} {}{hint}", left.brief(), right.brief()))
}

impl Add for Value {
    type Output = Outcome;

    fn add(self, right: Self) -> Outcome {
        Ok(match (self, right) {
            (Value::Null, value) | (value, Value::Null) => value,
            (Value::Number(left), Value::Number(right)) => return calculated(left.plus(&right)),
            (Value::Text(left), Value::Text(right)) if !are_amounts(&left, &right) => Value::Text(left + right),
            (Value::Array(mut left), Value::Array(right)) => {
                Rc::make_mut(&mut left).extend(Rc::unwrap_or_clone(right).into_vec());
                Value::Array(left)
            }
            (Value::Object(mut left), Value::Object(right)) => {
                Rc::make_mut(&mut left).extend(right.iter().cloned());
                Value::Object(left)
            }
            (left, right) => return mismatch(&left, "+", &right),
        })
    }
}

impl Sub for Value {
    type Output = Outcome;

    fn sub(self, right: Self) -> Outcome {
        match (&self, &right) {
            (Value::Number(left), Value::Number(right)) => calculated(left.minus(right)),
            (Value::Array(left), Value::Array(right)) => {
                let mut unwanted: Vec<_> = right.iter().collect();
                unwanted.sort_unstable();
                Ok(left.iter().filter(|element| unwanted.binary_search(element).is_err()).cloned().collect())
            }
            _ => mismatch(&self, "-", &right),
        }
    }
}

impl Mul for Value {
    type Output = Outcome;

    fn mul(self, right: Self) -> Outcome {
        match (self, right) {
            (Value::Number(left), Value::Number(right)) => calculated(left.times(&right)),
            (Value::Object(mut left), Value::Object(right)) => {
                merge(Rc::make_mut(&mut left), &right);
                Ok(Value::Object(left))
            }
            (left, right) => mismatch(&left, "*", &right),
        }
    }
}

pub(super) fn repeat(text: &Value, count: &Value) -> Outcome {
    let text = text.text()?;
    match usize::try_from(count.int()?) {
        Ok(count) if text.len().saturating_mul(count) > MAX_REPEATED => {
            refuse(format!("repeating may make at most {MAX_REPEATED} bytes"))
        }
        Ok(count) => Ok(text.repeat(count).into()),
        Err(_) => Ok(Value::Null),
    }
}

fn merge(into: &mut Map, from: &Map) {
    for (key, value) in from.iter() {
        match (into.entry(key), value) {
            (Value::Object(into), Value::Object(from)) => merge(Rc::make_mut(into), from),
            (place, _) => *place = value.clone(),
        }
    }
}

impl Div for Value {
    type Output = Outcome;

    fn div(self, right: Self) -> Outcome {
        match (&self, &right) {
            (Value::Number(left), Value::Number(right)) => calculated(left.divided_by(right)),
            _ => mismatch(&self, "/", &right),
        }
    }
}

/// For `/` with a string that the program spells out.
pub(super) fn cut(text: &Value, separator: &Value) -> Outcome {
    match text {
        Value::Text(whole) if !(text.is_numeric_text() && separator.is_numeric_text()) => {
            Ok(split(whole, separator.text()?))
        }
        _ => mismatch(text, "/", separator),
    }
}

/// For `add`, which would make `"12"` of a column of quantities.
pub(super) fn sum(parts: Vec<Value>) -> Outcome {
    let numeric = parts.iter().filter(|part| part.is_numeric_text()).count();
    let is_blank = |part: &&Value| matches!(part, Value::Null) || matches!(part, Value::Text(text) if text.is_empty());
    if numeric > 1 && numeric + parts.iter().filter(is_blank).count() == parts.len() {
        return refuse("`add` would join numbers that are strings; use `map(tonumber) | add`, or `join(\"\")`");
    }
    parts.into_iter().try_fold(Value::Null, Add::add)
}

pub(super) fn split(text: &str, separator: &str) -> Value {
    if text.is_empty() || separator.is_empty() {
        return text.chars().map(|character| Value::Text(character.into())).collect();
    }
    text.split(separator).map(Value::from).collect()
}

impl Rem for Value {
    type Output = Outcome;

    fn rem(self, right: Self) -> Outcome {
        match (&self, &right) {
            (Value::Number(left), Value::Number(right)) => calculated(left.remainder(right, Rounding::Down)),
            _ => mismatch(&self, "%", &right),
        }
    }
}

impl Neg for Value {
    type Output = Outcome;

    fn neg(self) -> Outcome {
        calculated(self.number()?.negated())
    }
}

/// For `<`, `<=`, `>` and `>=`. In jq every string is greater than every number, so `"3" > 100` would hold.
pub(super) fn compare(left: &Value, right: &Value) -> Outcome<std::cmp::Ordering> {
    match (left, right) {
        (Value::Number(_), text @ Value::Text(_)) | (text @ Value::Text(_), Value::Number(_)) => {
            let hint = if text.is_numeric_text() { "; use `tonumber` on the string" } else { "" };
            refuse(format!("cannot compare {} with {}{hint}", left.brief(), right.brief()))
        }
        (Value::Text(one), Value::Text(other)) if misorder(one, other) => refuse(format!(
            "{} and {} have one order as strings and another as numbers; use `tonumber`",
            left.brief(),
            right.brief()
        )),
        _ => Ok(left.cmp(right)),
    }
}
