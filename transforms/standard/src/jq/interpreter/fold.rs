//! `reduce` and `foreach`.
//!
//! An update with several results goes on with each in turn, to the end of the source. So the source's values are kept
//! for as long as a state waits for them, which in the usual loop is not at all.

use super::node::Fold;
use super::{Emit, Interpreter, Item, Last, Scope, always};
use crate::jq::value::{Outcome, Stop};

struct State<T> {
    item: T,
    /// How many of the kept values it has had.
    position: usize,
    /// Whether `foreach` has yet to give results for it.
    is_new: bool,
}

struct Loop<'i, 'a, T> {
    interpreter: &'i Interpreter<'a>,
    fold: &'a Fold,
    /// The scope for each of the source's values that is kept.
    scopes: Vec<Scope<'a>>,
    /// The last goes on first. An update's error waits here behind the results that came before it.
    states: Vec<Outcome<State<T>>>,
}

impl<'a> Interpreter<'a> {
    pub(super) fn fold<T: Item>(&self, fold: &'a Fold, scope: &Scope<'a>, input: T, emit: Emit<T>) -> Last<T> {
        let mut take = |initial| self.fold_from(initial, fold, scope, input.clone(), emit)?.map_or(Ok(()), &mut *emit);
        let initial = last!(self.eval(&fold.initial, scope, input.clone(), &mut take));
        self.fold_from(initial, fold, scope, input, emit)
    }

    fn fold_from<T: Item>(&self, item: T, fold: &'a Fold, scope: &Scope<'a>, input: T, emit: Emit<T>) -> Last<T> {
        let states = vec![Ok(State { item, position: 0, is_new: false })];
        let mut run = Loop { interpreter: self, fold, scopes: Vec::new(), states };
        self.breakable(|label| {
            let mut take = |scope| {
                run.add(scope, emit)?;
                if run.states.is_empty() { Err(Stop::Break(label)) } else { Ok(()) }
            };
            self.bind(&fold.source, scope, input.into_value(), &mut take)?.map(take).transpose()
        })?;
        while let Some(finished) = run.states.pop().transpose()? {
            match (&fold.extract, run.states.is_empty()) {
                (None, true) => return Ok(Some(finished.item)),
                (None, false) => emit(finished.item)?,
                (Some(_), _) => {}
            }
            run.advance(emit)?;
        }
        Ok(None)
    }
}

impl<'a, T: Item> Loop<'_, 'a, T> {
    fn add(&mut self, scope: Scope<'a>, emit: Emit<T>) -> Outcome<()> {
        self.scopes.push(scope);
        self.advance(emit)?;
        if let [Ok(only)] = &mut self.states[..] {
            only.position = 0;
            self.scopes.clear();
        }
        Ok(())
    }

    /// Goes on until the last state has had every value so far.
    fn advance(&mut self, emit: Emit<T>) -> Outcome<()> {
        while let Some(State { item, position, is_new }) = self.states.pop().transpose()? {
            if let Some(extract) = self.fold.extract.as_ref().filter(|_| is_new) {
                self.interpreter.run(extract, &self.scopes[position - 1], item.clone(), emit)?;
            }
            let Some(scope) = self.scopes.get(position) else {
                self.states.push(Ok(State { item, position, is_new: false }));
                break;
            };
            let waiting = self.states.len();
            let next = |item| State { item, position: position + 1, is_new: true };
            let last = self.interpreter.eval(
                &self.fold.update,
                scope,
                item,
                &mut always(|item| self.states.push(Ok(next(item)))),
            );
            self.states.extend(last.transpose().map(|last| last.map(next)));
            self.states[waiting..].reverse();
        }
        Ok(())
    }
}
