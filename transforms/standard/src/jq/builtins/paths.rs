//! Reading, changing and deleting by paths. As in jq, all the paths are found before any is changed.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::take;
use std::ops::Range;
use std::rc::Rc;

use jaq_core::box_iter::box_once;
use jaq_core::native::{bome, v};
use jaq_core::path::Opt;
use jaq_core::{Bind, Cv, Exn, Native, ValT, ValX};

use super::{Function, arguments, closure, native};
use crate::jq::access::{as_slice, bounds, element_at};
use crate::jq::program::Interpreter;
use crate::jq::value::{Outcome, Value, refuse};

pub(super) fn all() -> Vec<Function> {
    let mut all = functions! {
        "delpaths" => |mut value, paths| {
            delete(&mut value, paths.elements()?.iter().map(Value::elements).collect::<Outcome<_>>()?)?;
            Ok(value)
        },
    };
    // The interpreter's own `getpath` and `setpath` hold on to their input, so that each change would copy it.
    let getpath = Native::<Interpreter>::new(|(mut scope, value)| {
        bome(scope.pop_var().elements().and_then(|path| get(value, path)))
    });
    let getpath = getpath.with_paths(|(mut scope, (value, start))| {
        let follow =
            |path: &[Value]| Ok((get(value, path)?, path.iter().cloned().fold(start, |path, step| path.cons(step))));
        box_once(scope.pop_var().elements().and_then(follow).map_err(Exn::from))
    });
    all.push(("getpath", v(1), getpath));
    all.push(native("setpath", v(2), |(mut scope, value)| {
        let [path, new] = arguments(&mut scope);
        box_once(path.elements().map_err(Exn::from).and_then(|path| put(value, path, new)))
    }));
    all.push(native("fromstream", [Bind::Fun(())], |(mut scope, input)| {
        let mut partial = Value::Null;
        let events = closure(&mut scope)(input);
        Box::new(events.filter_map(move |event| event.and_then(|event| add_event(&mut partial, &event)).transpose()))
    }));
    all.push(native("!modify", [Bind::Fun(()), Bind::Fun(())], |call| box_once(modify(call))));
    all
}

/// `!modify(targets; change)`. A target for which `change` gives nothing is deleted.
fn modify<'a>((mut scope, mut value): Cv<'a, Interpreter>) -> ValX<'a, Value> {
    let change = closure(&mut scope);
    let (targets, scope) = scope.pop_fun();
    let mut paths = Vec::new();
    for found in targets.paths((scope, (value.clone(), Default::default()))) {
        let mut path: Vec<Value> = found?.1.iter().cloned().collect();
        path.reverse();
        paths.push(path);
    }
    let mut unwanted = Vec::new();
    for path in &paths {
        let old = get(value.clone(), path)?;
        // Taking the value out lets `change` extend it without a copy.
        if matches!(old, Value::Text(_) | Value::Array(_) | Value::Object(_))
            && path.iter().all(|step| as_slice(step).is_none())
        {
            value = put(value, path, Value::Null)?;
        }
        match change(old).next() {
            Some(new) => value = put(value, path, new?)?,
            None => unwanted.push(path.as_slice()),
        }
    }
    delete(&mut value, unwanted)?;
    Ok(value)
}

/// Adds an event of `tostream` to `partial`, and takes the value out once it is whole.
fn add_event<'a>(partial: &mut Value, event: &Value) -> ValX<'a, Option<Value>, Value> {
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

fn get(value: Value, path: &[Value]) -> Outcome {
    path.iter().try_fold(value, |value, step| value.index(step))
}

fn put<'a>(value: Value, path: &[Value], new: Value) -> ValX<'a, Value> {
    let Some((step, rest)) = path.split_first() else { return Ok(new) };
    let new = Cell::new(new);
    value.map_index(step, Opt::Essential, |child| std::iter::once(put(child, rest, new.take())))
}

/// Deletes all the paths in one pass, so that no index shifts before its turn.
fn delete(value: &mut Value, paths: Vec<&[Value]>) -> Outcome<()> {
    if paths.iter().any(|path| path.is_empty()) {
        *value = Value::Null;
    }
    if paths.is_empty() || *value == Value::Null {
        return Ok(());
    }
    let mut below = BTreeMap::<usize, Vec<&[Value]>>::new();
    for path in paths {
        let (places, rest) = children_at(value, path)?;
        places.for_each(|at| below.entry(at).or_default().push(rest));
    }
    let mut at = 0..;
    let mut outcome = Ok(());
    let mut stays = |child: &mut Value| match at.next().and_then(|at| below.remove(&at)) {
        Some(paths) if paths.iter().any(|path| path.is_empty()) => false,
        Some(paths) if outcome.is_ok() => {
            outcome = delete(child, paths);
            true
        }
        _ => true,
    };
    match value {
        Value::Array(all) => Rc::make_mut(all).retain_mut(stays),
        Value::Object(members) => Rc::make_mut(members).retain(|_, child| stays(child)),
        _ => {}
    }
    outcome
}

/// The positions of the children that `path` leads to or through, and the rest of it below them.
fn children_at<'p>(value: &Value, mut path: &'p [Value]) -> Outcome<(Range<usize>, &'p [Value])> {
    let one = |at: Option<usize>| at.map_or(0..0, |at| at..at + 1);
    // A step after a slice counts from the start of that slice.
    let mut window = 0..value.elements().map_or(0, <[_]>::len);
    while let Some((step, rest)) = path.split_first() {
        match (value, step, as_slice(step)) {
            (Value::Object(members), Value::Text(key), _) => return Ok((one(members.get_index_of(key)), rest)),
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
