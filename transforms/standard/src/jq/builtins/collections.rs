//! Functions of arrays and objects.

use super::{Function, Invocation, generator};
use crate::jq::characters;
use crate::jq::interpreter::Last;
use crate::jq::operators::sum;
use crate::jq::value::{Outcome, Value, calculated, refuse};

pub(super) fn all() -> Vec<Function> {
    let mut all = functions! {
        "length" => |value| match &value {
            Value::Null => Ok(0usize.into()),
            Value::Bool(_) => refuse(format!("{value} has no length")),
            Value::Number(number) => calculated(number.abs()),
            Value::Text(text) => Ok(characters::count(text).into()),
            Value::Array(elements) => Ok(elements.len().into()),
            Value::Object(members) => Ok(members.len().into()),
        },
        "keys" => |value| Ok(sorted(value.keys()?).into()),
        "keys_unsorted" => |value| Ok(value.keys()?.into()),
        "key_values" => |value| Ok(value.entries()?.map(|(key, value)| Value::from(vec![key, value])).collect()),
        "has" => |value, key| match &value {
            Value::Null => Ok(false.into()),
            Value::Object(members) => Ok(members.position(key.text()?).is_some().into()),
            Value::Array(elements) => Ok((0..elements.len() as i64).contains(&key.int()?).into()),
            _ => value.is_not("an array or an object"),
        },
        "contains" => |whole, part| match whole.type_name() == part.type_name() {
            true => Ok(contains(&whole, &part).into()),
            false => refuse(format!("{} cannot contain {}", whole.brief(), part.brief())),
        },
        "indices" => |whole, part| indices(&whole, &part),
        "add" => |value| sum(value.values()?.collect()),
        "sort" => |value| Ok(sorted(value.into_elements()?).into()),
        "unique" => |value| {
            let mut elements = sorted(value.into_elements()?);
            elements.dedup();
            Ok(elements.into())
        },
        "min" => |value| Ok(value.elements()?.iter().min().cloned().unwrap_or_default()),
        "max" => |value| Ok(value.elements()?.iter().max().cloned().unwrap_or_default()),
        "reverse" => |value| match value {
            Value::Null => Ok(Vec::new().into()),
            Value::Text(text) => Ok(Value::Text(text.chars().rev().collect())),
            other => Ok(other.into_elements()?.into_iter().rev().collect()),
        },
        "flatten" => |value| flattened(&value, i64::MAX),
        "flatten" => |value, depth| match depth.int()? {
            ..0 => depth.is_not("a depth"),
            depth => flattened(&value, depth),
        },
        "bsearch" => |value, wanted| {
            Ok(value.elements()?.binary_search(&wanted).map_or_else(|at| -1 - at as i64, |at| at as i64).into())
        },
        "to_entries" => |value| {
            let entry = |(key, value)| Value::object([("key", key), ("value", value)]);
            Ok(value.entries()?.map(entry).collect())
        },
        "from_entries" => |value| Value::from_members(value.values()?.map(member).collect::<Outcome<Vec<_>>>()?.into_iter()),
    };
    all.extend([
        generator("sort_by", 1, |call, input, _| {
            by_key(call, input, |mut keyed| {
                keyed.sort_by(|a, b| a.0.cmp(&b.0));
                keyed.into_iter().map(|(_, element)| element).collect()
            })
        }),
        generator("group_by", 1, |call, input, _| {
            by_key(call, input, |mut keyed| {
                keyed.sort_by(|a, b| a.0.cmp(&b.0));
                let group = |group: &[Keyed]| group.iter().map(|(_, element)| element.clone()).collect::<Value>();
                keyed.chunk_by(|a, b| a.0 == b.0).map(group).collect()
            })
        }),
        generator("min_by", 1, |call, input, _| {
            by_key(call, input, |keyed| keyed.into_iter().min_by(|a, b| a.0.cmp(&b.0)).unwrap_or_default().1)
        }),
        generator("max_by", 1, |call, input, _| {
            by_key(call, input, |keyed| keyed.into_iter().max_by(|a, b| a.0.cmp(&b.0)).unwrap_or_default().1)
        }),
    ]);
    all
}

fn sorted(mut elements: Vec<Value>) -> Vec<Value> {
    elements.sort();
    elements
}

/// An element, after the results that the argument gives for it.
type Keyed = (Vec<Value>, Value);

fn by_key(call: Invocation, input: Value, finish: fn(Vec<Keyed>) -> Value) -> Last {
    let keyed = |element: Value| Ok((call.collect(0, element.clone())?, element));
    input.into_elements()?.into_iter().map(keyed).collect::<Outcome<_>>().map(finish).map(Some)
}

fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Text(whole), Value::Text(part)) => whole.contains(part.as_str()),
        (Value::Array(whole), Value::Array(parts)) => {
            parts.iter().all(|part| whole.iter().any(|element| contains(element, part)))
        }
        (Value::Object(whole), Value::Object(parts)) => {
            parts.iter().all(|(key, part)| whole.get(key).is_some_and(|member| contains(member, part)))
        }
        _ => whole == part,
    }
}

pub(in crate::jq) fn indices(whole: &Value, part: &Value) -> Outcome {
    fn starts<T: PartialEq>(whole: &[T], part: &[T]) -> Value {
        (0..whole.len()).filter(|at| !part.is_empty() && whole[*at..].starts_with(part)).map(Value::from).collect()
    }
    let characters = |text: &str| text.chars().collect::<Vec<_>>();
    match (whole, part) {
        (Value::Null, _) => Ok(Value::Null),
        (Value::Text(whole), _) => Ok(starts(&characters(whole), &characters(part.text()?))),
        (_, Value::Array(part)) => Ok(starts(whole.elements()?, part)),
        _ => Ok(starts(whole.elements()?, std::slice::from_ref(part))),
    }
}

fn flattened(value: &Value, depth: i64) -> Outcome {
    fn gather(elements: &[Value], depth: i64, flat: &mut Vec<Value>) {
        for element in elements {
            match element {
                Value::Array(inner) if depth > 0 => gather(inner, depth - 1, flat),
                other => flat.push(other.clone()),
            }
        }
    }
    let mut flat = Vec::new();
    gather(value.elements()?, depth, &mut flat);
    Ok(flat.into())
}

fn member(entry: Value) -> Outcome<(Value, Value)> {
    let Value::Object(fields) = &entry else { return entry.is_not("an object with a key and a value") };
    let field = |names: &[&str]| names.iter().find_map(|name| fields.get(name)).cloned().unwrap_or_default();
    match field(&["key", "Key", "k", "K", "name", "Name"]) {
        Value::Null => refuse("an entry has no key"),
        key => Ok((key.into_string(), field(&["value", "Value", "v", "V"]))),
    }
}
