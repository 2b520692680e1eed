//! The filters that calculate with, compare or write exact numbers.

use std::collections::BTreeSet;
use std::sync::Arc;

use message_transform_api::{Json, Rounding};
use minijinja::value::{Enumerator, Kwargs, Object, ObjectRepr, ValueKind};
use minijinja::{Environment, State, Value};

use super::escape::Escape;
use super::operators::{compare, concatenate};
use super::values::{
    Comparable, Outcome, as_number, brief, calculated, comparable, defined, invalid, number, to_json, to_text,
};
use crate::number::Num;

pub(super) fn add_to(environment: &mut Environment, escape: Escape) {
    environment.remove_filter("float");
    environment.remove_test("float");
    environment.add_test("number", |value: &Value| as_number(value).is_some());
    environment.add_test("integer", |value: &Value| {
        as_number(value).is_some_and(|number| !number.to_string().contains(['.', 'e', 'E']))
    });
    environment
        .add_test("int", |state: &mut State, value: &Value| state.perform_test("integer", std::slice::from_ref(value)));
    environment.add_filter("number", |value: &Value| calculated(Ok(read(value)?)));
    environment.add_filter("int", int);
    environment.add_filter("abs", |value: &Value| calculated(number(value)?.abs()));
    environment.add_filter("round", round);
    environment.add_filter("sum", sum);
    environment.add_filter("sort", |all: &Value, options: Kwargs| sorted(all, false, &options).map(Value::from));
    for (name, descending) in [("min", false), ("max", true)] {
        environment.add_filter(name, move |all: &Value, options: Kwargs| {
            Ok(sorted(all, descending, &options)?.first().cloned().unwrap_or_default())
        });
    }
    environment.add_filter("dictsort", dictsort);
    environment.add_filter("groupby", group);
    environment.add_filter("unique", unique);
    environment.add_filter("tojson", move |value: &Value| -> Outcome {
        let text = to_json(value)?.to_string();
        Ok(if escape == Escape::Json { Value::from_safe_string(text) } else { text.into() })
    });
    environment.add_filter("string", |state: &mut State, value: &Value| concatenate(state, &[value]));
    environment.add_filter("join", join);
    environment.add_filter("pad", pad);
}

fn read(value: &Value) -> Outcome<Num> {
    value.as_str().map_or_else(|| number(value), |text| Num::from_text(text).map_err(invalid))
}

fn int(value: &Value) -> Outcome {
    let number = read(value)?;
    match number.round(0, Rounding::Down) {
        Ok(whole) if whole != number => Err(invalid(format!("{number} is not whole; `round` says how to make it so"))),
        whole => calculated(whole),
    }
}

fn round(value: &Value, places: Option<u32>, mode: Option<&str>) -> Outcome {
    let mode = mode.map_or(Ok(Rounding::HalfUp), |mode| Json::from(mode).to()).map_err(invalid)?;
    calculated(read(value)?.round(places.unwrap_or(0), mode))
}

/// Each element, after its value at the option `attribute`, which may have dots.
fn keyed(all: &Value, options: &Kwargs) -> Outcome<Vec<(Value, Value)>> {
    keyed_by(all, options.get("attribute")?, options)
}

fn keyed_by(all: &Value, attribute: Option<&str>, options: &Kwargs) -> Outcome<Vec<(Value, Value)>> {
    let default: Option<Value> = options.get("default")?;
    options.assert_all_used()?;
    let key = |element: &Value| {
        let mut names = attribute.iter().flat_map(|path| path.split('.'));
        names.try_fold(element.clone(), |value, name| match value.get_attr(name)? {
            missing if missing.is_undefined() => {
                default.clone().ok_or_else(|| invalid(format!("an element has no `{name}`")))
            }
            found => Ok(found),
        })
    };
    defined(all)?.try_iter()?.map(|element| Ok((key(&element)?, element))).collect()
}

fn sum(all: &Value, options: Kwargs) -> Outcome {
    let add = |sum: Num, (part, _): &(Value, Value)| sum.plus(&number(part)?).map_err(invalid);
    calculated(Ok(keyed(all, &options)?.iter().try_fold(Num::Int(0), add)?))
}

fn join(state: &mut State, all: &Value, separator: Option<Value>, options: Kwargs) -> Outcome {
    let keyed = keyed(all, &options)?;
    let separator = separator.unwrap_or_else(|| "".into());
    concatenate(state, &keyed.iter().flat_map(|(part, _)| [&separator, part]).skip(1).collect::<Vec<_>>())
}

fn flag(options: &Kwargs, name: &str) -> Outcome<bool> {
    Ok(options.get::<Option<bool>>(name)?.unwrap_or(false))
}

fn sort_key(key: &Value, keeps_case: bool) -> Value {
    key.as_str().filter(|_| !keeps_case).map_or_else(|| key.clone(), |text| text.to_lowercase().into())
}

/// Equal elements keep their order, so `min` and `max` both give the first of them.
fn sorted(all: &Value, descending: bool, options: &Kwargs) -> Outcome<Vec<Value>> {
    let reverse = descending != flag(options, "reverse")?;
    let keeps_case = flag(options, "case_sensitive")?;
    let mut keyed = keyed(all, options)?;
    keyed.iter_mut().for_each(|(key, _)| *key = sort_key(key, keeps_case));
    // If neighbours can be compared, any two can.
    keyed.windows(2).try_for_each(|pair| compare(&pair[0].0, &pair[1].0).map(drop))?;
    let order = |a: &Value, b: &Value| compare(a, b).unwrap_or(std::cmp::Ordering::Equal);
    keyed.sort_by(|(a, _), (b, _)| if reverse { order(b, a) } else { order(a, b) });
    Ok(keyed.into_iter().map(|(_, element)| element).collect())
}

/// Each element after its key, as that is compared. Unlike in Jinja, the article `ab` is not `AB`.
fn comparable_keys(keyed: Vec<(Value, Value)>) -> Outcome<Vec<(Comparable, Value, Value)>> {
    keyed.into_iter().map(|(key, element)| Ok((comparable(&key)?, key, element))).collect()
}

fn unique(all: &Value, options: Kwargs) -> Outcome {
    let mut seen = BTreeSet::new();
    let keyed = comparable_keys(keyed(all, &options)?)?.into_iter();
    Ok(keyed.filter_map(|(key, _, element)| seen.insert(key).then_some(element)).collect())
}

fn dictsort(object: &Value, options: Kwargs) -> Outcome {
    let by_value = match options.get("by")? {
        None | Some("key") => false,
        Some("value") => true,
        Some(other) => return Err(invalid(format!("`by` is `key` or `value`, not `{other}`"))),
    };
    let (reverse, keeps_case) = (flag(&options, "reverse")?, flag(&options, "case_sensitive")?);
    options.assert_all_used()?;
    if defined(object)?.kind() != ValueKind::Map {
        return Err(invalid(format!("{} is not an object", brief(object))));
    }
    let ranked = |key: Value| {
        let value = object.get_item(&key)?;
        let rank = sort_key(if by_value { &value } else { &key }, keeps_case);
        let kind = if as_number(&rank).is_some() { ValueKind::Number } else { rank.kind() };
        Ok(((kind, comparable(&rank)?), Value::from((key, value))))
    };
    let mut pairs = object.try_iter()?.map(ranked).collect::<Outcome<Vec<_>>>()?;
    pairs.sort_by(|(a, _), (b, _)| if reverse { b.cmp(a) } else { a.cmp(b) });
    Ok(pairs.into_iter().map(|(_, pair)| pair).collect())
}

/// A pair that also answers to `grouper` and `list`.
#[derive(Debug)]
struct Group([Value; 2]);

impl Object for Group {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let named = || ["grouper", "list"].iter().position(|name| key.as_str() == Some(name));
        self.0.get(key.as_usize().or_else(named)?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(2)
    }
}

fn group(all: &Value, attribute: Option<&str>, options: Kwargs) -> Outcome {
    let attribute = attribute.map_or_else(|| options.get("attribute"), Ok)?;
    let mut keyed = comparable_keys(keyed_by(all, Some(attribute), &options)?)?;
    keyed.sort_by(|one, other| one.0.cmp(&other.0));
    let groups = keyed.chunk_by(|one, other| one.0 == other.0).map(|members| {
        let list: Vec<_> = members.iter().map(|(.., element)| element.clone()).collect();
        Value::from_object(Group([members[0].1.clone(), list.into()]))
    });
    Ok(groups.collect::<Vec<_>>().into())
}

/// Fills a number on the left, and text on the right unless zeros would change its value.
fn pad(state: &State, value: &Value, width: usize, fill: Option<char>) -> Outcome<String> {
    state.consume_fuel(width as u64)?;
    let text = to_text(value)?;
    let fill = fill.unwrap_or(' ');
    let too_long = || invalid(format!("{} is longer than {width} characters", brief(value)));
    let padding = fill.to_string().repeat(width.checked_sub(text.chars().count()).ok_or_else(too_long)?);
    Ok(match (as_number(value), text.strip_prefix('-')) {
        (_, Some(digits)) if fill == '0' => format!("-{padding}{digits}"),
        (None, _) if fill != '0' => text + &padding,
        _ => padding + &text,
    })
}
