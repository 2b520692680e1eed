//! Literals, operators and calls of built-in functions.

use super::node::{Expression, Node};
use super::scope::Binding;
use super::{Emit, Interpreter, Last, Scope};
use crate::jq::builtins::Invocation;
use crate::jq::value::{Outcome, Stop, Value};

fn object(parts: Vec<Value>) -> Outcome {
    let (count, mut parts) = (parts.len() / 2, parts.into_iter());
    let mut next = || parts.next().unwrap_or_default();
    Value::from_members((0..count).map(|_| (next(), next())))
}

impl<'a> Interpreter<'a> {
    pub(super) fn compute(&self, expression: &'a Expression, scope: &Scope<'a>, input: Value, emit: Emit) -> Last {
        Ok(Some(match expression {
            Expression::Number(number) => Value::Number(number.clone()),
            Expression::Text(text) => Value::Text(text.clone()),
            Expression::Variable(within) => match scope.get(*within) {
                Binding::Variable(value) => value.clone(),
                _ => unreachable!("the compiler found a variable there"),
            },
            Expression::Collect(results) => self.collect(results, scope, input)?.into(),
            Expression::Object(parts) => {
                object(last!(self.combinations(parts, scope, &input, Vec::new(), &mut |parts| emit(object(parts)?))))?
            }
            Expression::Binary(operands, operator) => return self.binary(operands, *operator, scope, input, emit),
            Expression::Plain(function, arguments) => {
                let mut take = |values| emit(function(input.clone(), values)?);
                let values = last!(self.combinations(arguments, scope, &input, Vec::new(), &mut take));
                function(input, values)?
            }
            Expression::Generator(function, arguments) => {
                return function(Invocation { interpreter: self, arguments, scope }, input, emit);
            }
            Expression::Update(path, change) => self.update(path, change, scope, input)?,
        }))
    }

    fn binary(
        &self,
        [left, right]: &'a [Node; 2],
        operator: fn(Value, Value) -> Outcome,
        scope: &Scope<'a>,
        input: Value,
        emit: Emit,
    ) -> Last {
        let with = |left: Value, input, emit: Emit| {
            let right = last!(self.eval(right, scope, input, &mut |right| emit(operator(left.clone(), right)?)));
            operator(left, right).map(Some)
        };
        let mut take = |left| with(left, input.clone(), emit)?.map_or(Ok(()), &mut *emit);
        match self.eval(left, scope, input.clone(), &mut take) {
            // As in jq, which runs the right side first.
            Err(Stop::Error(_)) if matches!(self.first(right, scope, input.clone()), Ok(None)) => Ok(None),
            left => with(last!(left), input, emit),
        }
    }
}
