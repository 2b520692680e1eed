//! Reading, changing and deleting by paths. As in jq, all the paths are found before any is changed.

use std::mem::take;
use std::ops::Range;
use std::rc::Rc;

use super::{Function, Invocation, generator};
use crate::jq::access::{as_slice, bounds, element_at};
use crate::jq::interpreter::{Emit, Last, Located};
use crate::jq::value::{Outcome, Value, refuse};

pub(super) fn all() -> Vec<Function> {
    let mut all = functions! {
        "delpaths" => |mut value, paths| {
            delete(&mut value, paths.elements()?.iter().map(Value::elements).collect::<Outcome<_>>()?)?;
            Ok(value)
        },
        "setpath" => |value, path, new| put(value, path.elements()?, new),
    };
    all.extend([
        generator("path", 1, |call, input, emit| locate(call, input, emit, |found| found.path.into())),
        generator("path_value", 1, |call, input, emit| {
            locate(call, input, emit, |Located { value, path }| vec![path.into(), value].into())
        }),
        generator("fromstream", 1, |call, input, emit| {
            let mut partial = Value::Null;
            let last = call.eval(0, input, &mut |event| add_event(&mut partial, &event)?.map_or(Ok(()), &mut *emit))?;
            last.map_or(Ok(None), |event| add_event(&mut partial, &event))
        }),
        generator("!modify", 2, |call, input, _| modify(call, input).map(Some)),
    ]);
    all
}

fn locate(call: Invocation, input: Value, emit: Emit, show: fn(Located) -> Value) -> Last {
    Ok(call.eval(0, input.into(), &mut |found| emit(show(found)))?.map(show))
}

/// `!modify(targets; change)`. A target for which `change` gives nothing is deleted.
fn modify(call: Invocation, mut value: Value) -> Outcome {
    let paths: Vec<_> = call.collect(0, Located::from(value.clone()))?.into_iter().map(|found| found.path).collect();
    let mut unwanted = Vec::new();
    for path in &paths {
        let old = path.iter().try_fold(value.clone(), |value, step| value.index(step))?;
        // Taking the value out lets `change` extend it without a copy.
        if matches!(old, Value::Text(_) | Value::Array(_) | Value::Object(_))
            && path.iter().all(|step| as_slice(step).is_none())
        {
            value = put(value, path, Value::Null)?;
        }
        match call.first(1, old)? {
            Some(new) => value = put(value, path, new)?,
            None => unwanted.push(path.as_slice()),
        }
    }
    delete(&mut value, unwanted)?;
    Ok(value)
}

/// Adds an event of `tostream` to `partial`, and takes the value out once it is whole.
fn add_event(partial: &mut Value, event: &Value) -> Last {
    let is_whole = match event.elements()? {
        [path, leaf, ..] => {
            *partial = put(take(partial), path.elements()?, leaf.clone())?;
            path.elements()?.is_empty()
        }
        [path] => path.elements()?.len() == 1,
        [] => false,
    };
    Ok(is_whole.then(|| take(partial)))
}

fn put(value: Value, path: &[Value], new: Value) -> Outcome {
    let Some((step, rest)) = path.split_first() else { return Ok(new) };
    value.change_index(step, |child| put(child, rest, new).map(Some))
}

/// Deletes all the paths in one pass, so that no index shifts before its turn.
fn delete(value: &mut Value, paths: Vec<&[Value]>) -> Outcome<()> {
    if paths.iter().any(|path| path.is_empty()) {
        *value = Value::Null;
    }
    if paths.is_empty() || *value == Value::Null {
        return Ok(());
    }
    let mut below = Vec::with_capacity(paths.len());
    for path in paths {
        let (places, rest) = children_at(value, path)?;
        below.extend(places.map(|at| (at, rest)));
    }
    below.sort_by_key(|(at, _)| *at);
    let mut below = below.chunk_by(|one, next| one.0 == next.0).peekable();
    let mut outcome = Ok(());
    let mut stays = |at: usize, child: &mut Value| match below.next_if(|own| own[0].0 == at) {
        Some(own) if own.iter().any(|(_, path)| path.is_empty()) => false,
        Some(own) if outcome.is_ok() => {
            outcome = delete(child, own.iter().map(|(_, path)| *path).collect());
            true
        }
        _ => true,
    };
    match value {
        Value::Array(all) => {
            let mut positions = 0..;
            Rc::make_mut(all).retain_mut(|child| positions.next().is_some_and(|at| stays(at, child)));
        }
        Value::Object(members) => Rc::make_mut(members).retain(stays),
        _ => {}
    }
    outcome
}

/// The positions of the children that `path` leads to or through, and the rest of it below them.
fn children_at<'p>(value: &Value, mut path: &'p [Value]) -> Outcome<(Range<usize>, &'p [Value])> {
    let one = |at: Option<usize>| at.map_or(0..0, |at| at..at + 1);
    // A step after a slice counts from the start of that slice.
    let mut window = 0..if let Value::Array(all) = value { all.len() } else { 0 };
    while let Some((step, rest)) = path.split_first() {
        match (value, step, as_slice(step)) {
            (Value::Object(members), Value::Text(key), _) => return Ok((one(members.position(key)), rest)),
            (Value::Array(_), Value::Number(_), _) => {
                return Ok((one(element_at(step, window.len())?.and_then(|at| window.nth(at))), rest));
            }
            (Value::Array(_), _, Some(slice)) => {
                let within = bounds(slice, window.len())?;
                window = window.start + within.start..window.start + within.end;
            }
            _ => return refuse(format!("cannot delete {} from {}", step.brief(), value.brief())),
        }
        path = rest;
    }
    Ok((window, path))
}
