//! The variables, parameters and labels that are bound while a program runs.

use std::rc::Rc;

use super::node::Node;
use crate::jq::value::Value;

#[derive(Clone)]
pub enum Binding<'a> {
    Variable(Value),
    /// A filter, with the scope in which it was written.
    Parameter(&'a Node, Scope<'a>),
    Label(u64),
}

/// A list that starts with the innermost binding, and shares the others.
#[derive(Clone, Default)]
pub struct Scope<'a>(Option<Rc<(Binding<'a>, Scope<'a>)>>);

impl<'a> Scope<'a> {
    pub fn with(self, binding: Binding<'a>) -> Self {
        Self(Some(Rc::new((binding, self))))
    }

    pub fn with_variable(self, value: Value) -> Self {
        self.with(Binding::Variable(value))
    }

    fn link(&self) -> &(Binding<'a>, Scope<'a>) {
        self.0.as_deref().expect("the compiler counted the bindings")
    }

    /// Without the innermost `count` bindings.
    pub fn outer(&self, count: usize) -> &Self {
        (0..count).fold(self, |scope, _| &scope.link().1)
    }

    pub fn get(&self, within: usize) -> &Binding<'a> {
        &self.outer(within).link().0
    }
}
