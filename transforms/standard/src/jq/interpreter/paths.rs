//! Following a path such as `.lines[].price`, and changing what lies there.

use super::node::{Node, OnError, Path, Step};
use super::{Emit, Interpreter, Item, Last, Scope, always};
use crate::jq::value::{Outcome, Value};

impl<'a> Interpreter<'a> {
    pub(super) fn path<T: Item>(
        &self,
        start: &'a Node,
        path: &'a Path,
        scope: &Scope<'a>,
        input: T,
        emit: Emit<T>,
    ) -> Last<T> {
        let from = |item: T, input: Value, emit: Emit<T>| {
            let mut take =
                |indexes: Vec<Value>| follow(&path.steps, &indexes, item.clone(), emit)?.map_or(Ok(()), &mut *emit);
            let indexes = last!(self.combinations(&path.indexes, scope, &input, Vec::new(), &mut take));
            drop(input);
            follow(&path.steps, &indexes, item, emit)
        };
        let value = input.value().clone();
        let item =
            last!(self.eval(start, scope, input, &mut |item| {
                from(item, value.clone(), emit)?.map_or(Ok(()), &mut *emit)
            }));
        from(item, value, emit)
    }

    /// Only the first result of `change` counts.
    pub(super) fn update(&self, path: &'a Path, change: &'a Node, scope: &Scope<'a>, mut input: Value) -> Outcome {
        let mut combinations = Vec::new();
        let last = self.combinations(
            &path.indexes,
            scope,
            &input,
            Vec::new(),
            &mut always(|indexes| combinations.push(indexes)),
        )?;
        let change = |value| self.first(change, scope, value);
        for indexes in combinations.iter().chain(&last) {
            input = update(&path.steps, indexes, input, &change)?.unwrap_or_default();
        }
        Ok(input)
    }
}

pub(super) fn follow<T: Item>(steps: &[(Step, OnError)], mut indexes: &[Value], mut item: T, emit: Emit<T>) -> Last<T> {
    for (at, (step, on_error)) in steps.iter().enumerate() {
        let found = match (step, indexes) {
            (Step::Field(key), _) => {
                item.value().field(key).map(|value| item.child(value, || Value::Text(key.clone())))
            }
            (Step::Index, [index, rest @ ..]) => {
                indexes = rest;
                item.value().index(index).map(|value| item.child(value, || index.clone()))
            }
            (Step::Slice, [start, end, rest @ ..]) => {
                indexes = rest;
                let step = || Value::object([("start", start.clone()), ("end", end.clone())]);
                item.value().slice([start, end]).map(|value| item.child(value, step))
            }
            (Step::Each, _) => match item.children() {
                Ok(mut children) => {
                    let Some(mut latest) = children.next() else { return Ok(None) };
                    for next in children {
                        let child = std::mem::replace(&mut latest, next);
                        follow(&steps[at + 1..], indexes, child, emit)?.map_or(Ok(()), &mut *emit)?;
                    }
                    Ok(latest)
                }
                Err(error) => Err(error),
            },
            _ => unreachable!("each step has its indexes"),
        };
        item = match found {
            Err(_) if *on_error == OnError::GiveNothing => return Ok(None),
            found => found?,
        };
    }
    Ok(Some(item))
}

/// `..`
pub(super) fn descend<T: Item>(item: T, emit: Emit<T>) -> Outcome<()> {
    emit(item.clone())?;
    if !matches!(item.value(), Value::Array(_) | Value::Object(_)) {
        return Ok(());
    }
    item.children()?.try_for_each(|child| descend(child, emit))
}

/// The rewriter leaves only paths with no `?` to this.
fn update(steps: &[(Step, OnError)], indexes: &[Value], value: Value, change: &dyn Fn(Value) -> Last) -> Last {
    let Some(((step, _), later)) = steps.split_first() else { return change(value) };
    let below = |indexes| move |child| update(later, indexes, child, change);
    match (step, indexes) {
        (Step::Field(key), _) => value.change_field(key, below(indexes)),
        (Step::Index, [index, rest @ ..]) => value.change_index(index, below(rest)),
        (Step::Slice, [start, end, rest @ ..]) => value.change_slice([start, end], below(rest)),
        (Step::Each, _) => value.change_each(below(indexes)),
        _ => unreachable!("each step has its indexes"),
    }
    .map(Some)
}
