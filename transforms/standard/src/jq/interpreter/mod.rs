//! Runs a compiled program.
//!
//! A filter hands each result to `emit`, except that it may return its last one instead. Most filters have only one, so
//! they run as plain function calls, a value moves from one to the next and can be changed in place, and a call in
//! tail position takes no stack.

/// The last result, or else returns because there is none.
macro_rules! last {
    ($results:expr) => {
        match $results? {
            Some(last) => last,
            None => return Ok(None),
        }
    };
}

mod control;
mod expressions;
mod fold;
mod item;
pub(super) mod node;
mod paths;
mod scope;

use std::borrow::Cow;
use std::cell::{Cell, RefCell};

pub(super) use item::{Item, Located};
use message_transform_api::MessageTransformContext;
use node::{Call, Node, Source};
use scope::Binding;
pub(super) use scope::Scope;

use super::compile::Compiled;
use super::value::{Outcome, Stop, Value};

/// Takes a result. An error from it ends the filter, which does not catch that error.
pub(super) type Emit<'e, T = Value> = &'e mut dyn FnMut(T) -> Outcome<()>;
/// A filter's last result, if it has not emitted that too.
pub(super) type Last<T = Value> = Outcome<Option<T>>;

/// A recursive generator holds stack for each result that is still to come, so the stack grows in steps of this size.
const STACK_STEP: usize = 2 << 20;

/// An [`Emit`] that never ends its filter.
fn always<T>(mut take: impl FnMut(T)) -> impl FnMut(T) -> Outcome<()> {
    move |item| {
        take(item);
        Ok(())
    }
}

/// One run of a program.
pub(super) struct Interpreter<'a> {
    pub program: &'a Compiled,
    pub context: &'a MessageTransformContext,
    /// What `debug` was given.
    pub log: RefCell<Vec<String>>,
    labels: Cell<u64>,
}

impl<'a> Interpreter<'a> {
    pub fn new(program: &'a Compiled, context: &'a MessageTransformContext) -> Self {
        Self { program, context, log: RefCell::default(), labels: Cell::new(0) }
    }

    /// Emits every result.
    pub fn run<T: Item>(&self, node: &'a Node, scope: &Scope<'a>, input: T, emit: Emit<T>) -> Outcome<()> {
        stacker::maybe_grow(STACK_STEP / 4, STACK_STEP, || self.eval(node, scope, input, emit)?.map_or(Ok(()), emit))
    }

    pub fn collect<T: Item>(&self, node: &'a Node, scope: &Scope<'a>, input: T) -> Outcome<Vec<T>> {
        let mut all = Vec::new();
        let last = self.eval(node, scope, input, &mut always(|item| all.push(item)))?;
        all.extend(last);
        Ok(all)
    }

    pub fn eval<T: Item>(&self, mut node: &'a Node, scope: &Scope<'a>, mut input: T, emit: Emit<T>) -> Last<T> {
        let mut scope = Cow::Borrowed(scope);
        loop {
            node = match node {
                Node::Identity => return Ok(Some(input)),
                Node::Empty => return Ok(None),
                Node::Expression(expression) => return input.compute(self, expression, &scope, emit),
                Node::Steps(steps) => return paths::follow(steps, &[], input, emit),
                Node::Path(start, path) => return self.path(start, path, &scope, input, emit),
                Node::Recurse => return paths::descend(input, emit).map(|()| None),
                Node::Try(parts) => return self.attempt(parts, &scope, input, emit),
                Node::Named(body, name) => return self.named(body, name, &scope, input, emit),
                Node::Label(body) => return self.labelled(body, &scope, input, emit),
                Node::Break(within) => match scope.get(*within) {
                    Binding::Label(label) => return Err(Stop::Break(*label)),
                    _ => unreachable!("the compiler found a label there"),
                },
                Node::Fold(fold) => return self.fold(fold, &scope, input, emit),
                Node::Limit(parts) => return self.counted(parts, &scope, input, emit, Self::limit),
                Node::Skip(parts) => return self.counted(parts, &scope, input, emit, Self::skip),
                Node::Last(results) => return self.last(results, &scope, input),
                Node::Pipe(parts) => {
                    let [first, then] = &**parts;
                    input = last!(self.eval(first, &scope, input, &mut |item| self.run(then, &scope, item, emit)));
                    then
                }
                Node::Comma(earlier, last) => {
                    earlier.iter().try_for_each(|each| self.run(each, &scope, input.clone(), emit))?;
                    last
                }
                Node::Alternative(parts) => match self.preferred(&parts[0], &scope, &input, emit)? {
                    Some(last) => return Ok(last),
                    None => &parts[1],
                },
                Node::If(parts) => {
                    let branch = |condition: Value| &parts[if condition.is_true() { 1 } else { 2 }];
                    let mut take = |condition| self.run(branch(condition), &scope, input.clone(), emit);
                    branch(last!(self.eval(&parts[0], &scope, input.value().clone(), &mut take)))
                }
                Node::Bind(parts) => {
                    let (source, body) = &**parts;
                    let mut take = |inner| self.run(body, &inner, input.clone(), emit);
                    scope = Cow::Owned(last!(self.bind(source, &scope, input.value().clone(), &mut take)));
                    body
                }
                Node::Parameter(within) => {
                    let Binding::Parameter(filter, own) = scope.get(*within).clone() else {
                        unreachable!("the compiler found a parameter there")
                    };
                    scope = Cow::Owned(own);
                    filter
                }
                Node::Call(call) => {
                    let body = &self.program.functions[call.function];
                    let mut take = |inner| self.run(body, &inner, input.clone(), emit);
                    scope = Cow::Owned(last!(self.enter(call, &scope, input.value(), &mut take)));
                    body
                }
            }
        }
    }

    /// Gives each combination of the nodes' results. The first varies slowest.
    pub fn combinations(
        &self,
        nodes: &'a [Node],
        scope: &Scope<'a>,
        input: &Value,
        mut chosen: Vec<Value>,
        emit: Emit<Vec<Value>>,
    ) -> Last<Vec<Value>> {
        chosen.reserve_exact(nodes.len());
        for (at, node) in nodes.iter().enumerate() {
            let mut take = |value| {
                let chosen = [&chosen[..], &[value]].concat();
                self.combinations(&nodes[at + 1..], scope, input, chosen, emit)?.map_or(Ok(()), &mut *emit)
            };
            let value = last!(self.eval(node, scope, input.clone(), &mut take));
            chosen.push(value);
        }
        Ok(Some(chosen))
    }

    /// Gives a function's scope for each combination of its arguments.
    fn enter(&self, call: &'a Call, scope: &Scope<'a>, input: &Value, emit: Emit<Scope<'a>>) -> Last<Scope<'a>> {
        let pass = |filter: &'a Node| match filter {
            // Otherwise each call of a recursive function would wrap it once more.
            Node::Parameter(within) => scope.get(*within).clone(),
            _ => Binding::Parameter(filter, scope.clone()),
        };
        let own = call.filters.iter().map(pass).fold(scope.outer(call.hidden).clone(), Scope::with);
        let complete = |values: Vec<Value>, own| values.into_iter().fold(own, Scope::with_variable);
        let mut take = |values| emit(complete(values, own.clone()));
        let values = last!(self.combinations(&call.values, scope, input, Vec::new(), &mut take));
        Ok(Some(complete(values, own)))
    }

    /// Gives the scope for each of the source's values.
    fn bind(&self, source: &'a Source, scope: &Scope<'a>, input: Value, emit: Emit<Scope<'a>>) -> Last<Scope<'a>> {
        self.bind_each(&source.values, &source.parts, scope, input, emit)
    }

    fn bind_each(
        &self,
        node: &'a Node,
        later: &'a [Node],
        scope: &Scope<'a>,
        input: Value,
        emit: Emit<Scope<'a>>,
    ) -> Last<Scope<'a>> {
        let bind = |value, emit: Emit<Scope<'a>>| {
            let inner = scope.clone().with_variable(value);
            match later.split_first() {
                Some((next, rest)) => self.bind_each(next, rest, &inner, Value::Null, emit),
                None => Ok(Some(inner)),
            }
        };
        let value = last!(self.eval(node, scope, input, &mut |value| bind(value, emit)?.map_or(Ok(()), &mut *emit)));
        bind(value, emit)
    }
}
