//! What flows through a program: values, or for `path(f)`, `del(f)` and assignments, values with their paths.

use super::node::Expression;
use super::{Emit, Interpreter, Last, Scope};
use crate::jq::value::{Outcome, Value, refuse};

pub trait Item: Clone {
    const HAS_PATH: bool;

    fn value(&self) -> &Value;

    fn into_value(self) -> Value;

    /// The item for a value that lies nowhere in the input.
    fn without_path(value: Value) -> Outcome<Self>;

    /// The item for a value that lies one step within this one.
    fn child(self, value: Value, step: impl FnOnce() -> Value) -> Self;

    fn children(self) -> Outcome<impl Iterator<Item = Self>>;

    fn compute<'a>(
        self,
        interpreter: &Interpreter<'a>,
        expression: &'a Expression,
        scope: &Scope<'a>,
        emit: Emit<Self>,
    ) -> Last<Self>;
}

impl Item for Value {
    const HAS_PATH: bool = false;

    fn value(&self) -> &Value {
        self
    }

    fn into_value(self) -> Value {
        self
    }

    fn without_path(value: Value) -> Outcome {
        Ok(value)
    }

    fn child(self, value: Value, _: impl FnOnce() -> Value) -> Value {
        value
    }

    fn children(self) -> Outcome<impl Iterator<Item = Value>> {
        self.values()
    }

    fn compute<'a>(
        self,
        interpreter: &Interpreter<'a>,
        expression: &'a Expression,
        scope: &Scope<'a>,
        emit: Emit,
    ) -> Last {
        interpreter.compute(expression, scope, self, emit)
    }
}

#[derive(Clone)]
pub struct Located {
    pub value: Value,
    pub path: Vec<Value>,
}

impl From<Value> for Located {
    fn from(value: Value) -> Self {
        Self { value, path: Vec::new() }
    }
}

impl Item for Located {
    const HAS_PATH: bool = true;

    fn value(&self) -> &Value {
        &self.value
    }

    fn into_value(self) -> Value {
        self.value
    }

    fn without_path(value: Value) -> Outcome<Self> {
        refuse(format!("invalid path expression with input {value}"))
    }

    fn child(mut self, value: Value, step: impl FnOnce() -> Value) -> Self {
        self.path.push(step());
        Self { value, path: self.path }
    }

    fn children(self) -> Outcome<impl Iterator<Item = Self>> {
        let Self { value, path } = self;
        Ok(value.entries()?.map(move |(key, value)| Self { value, path: [&path[..], &[key]].concat() }))
    }

    fn compute<'a>(self, _: &Interpreter<'a>, _: &'a Expression, _: &Scope<'a>, _: Emit<Self>) -> Last<Self> {
        Self::without_path(self.value).map(Some)
    }
}
