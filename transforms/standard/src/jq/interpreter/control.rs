//! Catching errors, breaking out, and choosing among a filter's results.

use message_transform_api::Rounding;

use super::node::Node;
use super::scope::Binding;
use super::{Emit, Interpreter, Item, Last, Scope, always};
use crate::jq::value::{Outcome, Stop, Value};
use crate::number::Num;

type Counting<'a, T> = fn(&Interpreter<'a>, u64, &'a Node, &Scope<'a>, T, Emit<T>) -> Last<T>;

/// A fraction counts as one more.
fn count_of(value: &Value) -> Outcome<u64> {
    let number = value.number()?;
    let whole = || number.round(0, Rounding::Ceiling).ok()?.to_int()?.try_into().ok();
    Ok(if *number > Num::Int(0) { whole().unwrap_or(u64::MAX) } else { 0 })
}

impl<'a> Interpreter<'a> {
    /// Runs `work`, which may end early by giving the error that it is passed. There is then no result.
    pub fn breakable<T>(&self, work: impl FnOnce(u64) -> Last<T>) -> Last<T> {
        let label = self.labels.get() + 1;
        self.labels.set(label);
        match work(label) {
            Err(Stop::Break(target)) if target == label => Ok(None),
            other => other,
        }
    }

    pub(super) fn labelled<T: Item>(&self, body: &'a Node, scope: &Scope<'a>, input: T, emit: Emit<T>) -> Last<T> {
        self.breakable(|label| self.eval(body, &scope.clone().with(Binding::Label(label)), input, emit))
    }

    /// The inner error is one that the body itself has raised.
    fn guarded<T: Item>(
        &self,
        body: &'a Node,
        scope: &Scope<'a>,
        input: T,
        emit: Emit<T>,
    ) -> Outcome<Result<Option<T>, Value>> {
        let mut is_own = true;
        match self.eval(body, scope, input, &mut |item| emit(item).inspect_err(|_| is_own = false)) {
            Err(Stop::Error(error)) if is_own => Ok(Err(error)),
            other => other.map(Ok),
        }
    }

    pub(super) fn attempt<T: Item>(&self, parts: &'a [Node; 2], scope: &Scope<'a>, input: T, emit: Emit<T>) -> Last<T> {
        let [body, handler] = parts;
        self.guarded(body, scope, input, emit)?.or_else(|error| {
            let last = self.eval(handler, scope, error, &mut |value| emit(T::without_path(value)?))?;
            last.map(T::without_path).transpose()
        })
    }

    pub(super) fn named<T: Item>(
        &self,
        body: &'a Node,
        name: &str,
        scope: &Scope<'a>,
        input: T,
        emit: Emit<T>,
    ) -> Last<T> {
        self.guarded(body, scope, input, emit)?.map_err(|error| match error {
            Value::Text(reason) => Stop::because(format!("{name}: {reason}")),
            other => Stop::Error(other),
        })
    }

    /// The left side of `//`. Gives nothing if it has no result but null and false.
    pub(super) fn preferred<T: Item>(
        &self,
        node: &'a Node,
        scope: &Scope<'a>,
        input: &T,
        emit: Emit<T>,
    ) -> Last<Option<T>> {
        if T::HAS_PATH {
            // Its values need have no path if none of them is chosen.
            let mut is_chosen = false;
            self.breakable(|label| {
                let mut take = |value: Value| {
                    is_chosen = value.is_true();
                    if is_chosen { Err(Stop::Break(label)) } else { Ok(()) }
                };
                self.run(node, scope, input.value().clone(), &mut take).map(Some)
            })?;
            return is_chosen.then(|| self.eval(node, scope, input.clone(), emit)).transpose();
        }
        let mut has_emitted = false;
        let mut take = |item: T| {
            has_emitted |= item.value().is_true();
            if item.value().is_true() { emit(item) } else { Ok(()) }
        };
        let last = self.eval(node, scope, input.clone(), &mut take)?.filter(|item| item.value().is_true());
        Ok((has_emitted || last.is_some()).then_some(last))
    }

    pub(super) fn counted<T: Item>(
        &self,
        [count, results]: &'a [Node; 2],
        scope: &Scope<'a>,
        input: T,
        emit: Emit<T>,
        choose: Counting<'a, T>,
    ) -> Last<T> {
        let mut take =
            |count| choose(self, count_of(&count)?, results, scope, input.clone(), emit)?.map_or(Ok(()), &mut *emit);
        let count = last!(self.eval(count, scope, input.value().clone(), &mut take));
        choose(self, count_of(&count)?, results, scope, input, emit)
    }

    pub fn limit<T: Item>(
        &self,
        mut count: u64,
        results: &'a Node,
        scope: &Scope<'a>,
        input: T,
        emit: Emit<T>,
    ) -> Last<T> {
        if count == 0 {
            return Ok(None);
        }
        let mut last_wanted = None;
        let last = self.breakable(|label| {
            self.eval(results, scope, input, &mut |item| {
                count -= 1;
                if count > 0 {
                    return emit(item);
                }
                last_wanted = Some(item);
                Err(Stop::Break(label))
            })
        })?;
        Ok(last.or(last_wanted))
    }

    pub fn first(&self, results: &'a Node, scope: &Scope<'a>, input: Value) -> Last {
        self.limit(1, results, scope, input, &mut |_| Ok(()))
    }

    pub(super) fn skip<T: Item>(
        &self,
        mut count: u64,
        results: &'a Node,
        scope: &Scope<'a>,
        input: T,
        emit: Emit<T>,
    ) -> Last<T> {
        let last = self.eval(results, scope, input, &mut |item| {
            let is_skipped = count > 0;
            count -= u64::from(is_skipped);
            if is_skipped { Ok(()) } else { emit(item) }
        })?;
        Ok(last.filter(|_| count == 0))
    }

    pub(super) fn last<T: Item>(&self, results: &'a Node, scope: &Scope<'a>, input: T) -> Last<T> {
        let mut latest = None;
        let last = self.eval(results, scope, input, &mut always(|item| latest = Some(item)))?;
        Ok(last.or(latest))
    }
}
