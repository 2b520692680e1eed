//! The operators of templates, as the filters that `rewrite` calls and as tests for `select`.

use std::cmp::Ordering;

use message_transform_api::Rounding;
use minijinja::value::ValueKind;
use minijinja::{Environment, State, Value};

use super::values::{Outcome, as_number, brief, calculated, comparable, defined, invalid, number, to_text};
use crate::number::strings::{are_amounts, misorder};
use crate::number::{Calculated, Num};

type Comparison = fn(&Value, &Value) -> Outcome<bool>;
type Arithmetic = fn(&Num, &Num) -> Calculated;

pub(super) fn add_to(environment: &mut Environment) {
    let comparisons: [(&str, &[&str], Comparison); 7] = [
        ("_eq", &["eq", "equalto", "=="], equal),
        ("_ne", &["ne", "!="], |a, b| Ok(!equal(a, b)?)),
        ("_lt", &["lt", "lessthan", "<"], |a, b| Ok(order(a, b)?.is_lt())),
        ("_le", &["le", "<="], |a, b| Ok(order(a, b)?.is_le())),
        ("_gt", &["gt", "greaterthan", ">"], |a, b| Ok(order(a, b)?.is_gt())),
        ("_ge", &["ge", ">="], |a, b| Ok(order(a, b)?.is_ge())),
        ("_in", &["in"], is_in),
    ];
    for (filter, tests, holds) in comparisons {
        let holds = move |left: &Value, right: &Value| holds(left, right);
        environment.add_filter(filter, holds);
        tests.iter().for_each(|test| environment.add_test(*test, holds));
    }
    let arithmetic: [(&str, Arithmetic); 6] = [
        ("_multiply", Num::times),
        ("_subtract", Num::minus),
        ("_divide", Num::divided_by),
        ("_floor_divide", |a, b| a.divided_by(b)?.round(0, Rounding::Floor)),
        ("_modulo", |a, b| a.remainder(b, Rounding::Floor)),
        ("_power", Num::power),
    ];
    for (filter, operate) in arithmetic {
        environment.add_filter(filter, move |a: &Value, b: &Value| calculated(operate(&number(a)?, &number(b)?)));
    }
    environment.add_filter("_not_in", |part: &Value, whole: &Value| is_in(part, whole).map(|found| !found));
    environment.add_filter("_add", add);
    environment.add_filter("_repeat", repeat);
    environment.add_test("divisibleby", |value: &Value, divisor: &Value| leaves(value, &number(divisor)?, 0));
    environment.add_test("even", |value: &Value| leaves(value, &Num::Int(2), 0));
    environment.add_test("odd", |value: &Value| leaves(value, &Num::Int(2), 1));
    environment.add_filter("_concatenate", |state: &mut State, a: &Value, b: &Value| concatenate(state, &[a, b]));
}

fn equal(left: &Value, right: &Value) -> Outcome<bool> {
    Ok(comparable(defined(left)?)? == comparable(defined(right)?)?)
}

pub(super) fn compare(left: &Value, right: &Value) -> Outcome<Ordering> {
    match (as_number(defined(left)?), as_number(defined(right)?)) {
        (Some(left), Some(right)) => Ok(left.cmp(&right)),
        (None, None) if left.kind() == right.kind() => Ok(comparable(left)?.cmp(&comparable(right)?)),
        _ => Err(invalid(format!("cannot compare {} with {}", brief(left), brief(right)))),
    }
}

/// Only operators check this, since what is sorted may well be codes rather than amounts.
fn order(left: &Value, right: &Value) -> Outcome<Ordering> {
    if left.as_str().zip(right.as_str()).is_some_and(|(one, other)| misorder(one, other)) {
        let (left, right) = (brief(left), brief(right));
        return Err(invalid(format!(
            "{left} and {right} have one order as strings and another as numbers; use `number`"
        )));
    }
    compare(left, right)
}

fn leaves(value: &Value, divisor: &Num, remainder: i64) -> Outcome<bool> {
    Ok(number(value)?.remainder(divisor, Rounding::Floor).map_err(invalid)? == Num::Int(remainder))
}

fn is_in(part: &Value, whole: &Value) -> Outcome<bool> {
    match defined(whole)?.kind() {
        ValueKind::String => Ok(!part.is_none() && whole.to_string().contains(&to_text(part)?)),
        ValueKind::Map if as_number(part).is_none() => Ok(!whole.get_item(defined(part)?)?.is_undefined()),
        _ => whole
            .try_iter()?
            .map(|element| equal(part, &element))
            .find(|found| !matches!(found, Ok(false)))
            .unwrap_or(Ok(false)),
    }
}

fn add(state: &mut State, left: &Value, right: &Value) -> Outcome {
    let is_sum = left.as_str().zip(right.as_str()).is_some_and(|(one, other)| are_amounts(one, other));
    match (left.kind(), right.kind()) {
        (ValueKind::String, ValueKind::String) if !is_sum => concatenate(state, &[left, right]),
        (ValueKind::Seq | ValueKind::Iterable, ValueKind::Seq | ValueKind::Iterable) => {
            Ok(left.try_iter()?.chain(right.try_iter()?).collect::<Vec<_>>().into())
        }
        _ => calculated(number(left)?.plus(&number(right)?)),
    }
}

fn repeat(state: &State, text: &str, count: usize) -> Outcome {
    state.consume_fuel(text.len().saturating_mul(count) as u64)?;
    Ok(text.repeat(count).into())
}

/// Text that is already escaped, such as a macro's, must not be escaped again, and what joins it must be.
pub(super) fn concatenate(state: &mut State, parts: &[&Value]) -> Outcome {
    let is_escaped = parts.iter().any(|part| part.is_safe());
    let mut text = String::new();
    for part in parts {
        // Only `format` tells a missing value from that of an `if` with no `else`.
        let part = if is_escaped || part.is_undefined() { state.format(Value::clone(part))? } else { to_text(part)? };
        state.consume_fuel(part.len() as u64 / 64)?;
        text += &part;
    }
    Ok(if is_escaped { Value::from_safe_string(text) } else { text.into() })
}
