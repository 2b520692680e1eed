//! The basics of the language, and the functions that rewritten programs call.

use jaq_core::box_iter::box_once;
use jaq_core::native::{bome, v};
use jaq_core::{Bind, Exn, Native, ValT};

use super::{Function, Scope, closure, native};
use crate::jq::operators::{compare, cut, repeat};
use crate::jq::value::{Error, Outcome, Value};

/// How many lines `debug` may log for one message.
const MAX_LOG_LINES: usize = 100;

pub(super) fn all() -> Vec<Function> {
    let mut all = functions! {
        "null" => |_| Ok(Value::Null),
        "true" => |_| Ok(true.into()),
        "false" => |_| Ok(false.into()),
        "not" => |value| Ok((!value.as_bool()).into()),
        "type" => |value| Ok(value.type_name().into()),
        "!<" => |_, left, right| Ok(compare(&left, &right)?.is_lt().into()),
        "!<=" => |_, left, right| Ok(compare(&left, &right)?.is_le().into()),
        "!>" => |_, left, right| Ok(compare(&left, &right)?.is_gt().into()),
        "!>=" => |_, left, right| Ok(compare(&left, &right)?.is_ge().into()),
        "_number" => |value| value.number().cloned().map(Value::Number),
        "!concatenate" => |input, left, right| {
            // The input may be the left side, which can then grow in place.
            drop(input);
            let Value::Text(left) = left.into_string() else { unreachable!("`into_string` gives a string") };
            Ok(Value::Text(left + right.into_string().text()?))
        },
        "!repeat" => |_, text, count| repeat(&text, &count),
        "!split" => |_, text, separator| cut(&text, &separator),
    };
    let empty = Native::new(|_| Box::new(std::iter::empty()))
        .with_paths(|_| Box::new(std::iter::empty()))
        .with_update(|(_, input), _| box_once(Ok(input)));
    let at = Native::new(|(mut scope, input)| {
        let blame = blame(&mut scope);
        let (term, scope) = scope.pop_fun();
        Box::new(term.run((scope, input)).map(move |result| result.map_err(&blame)))
    });
    let at = at.with_paths(|(mut scope, input)| {
        let blame = blame(&mut scope);
        let (term, scope) = scope.pop_fun();
        Box::new(term.paths((scope, input)).map(move |result| result.map_err(&blame)))
    });
    let first = Native::new(|(mut scope, input)| Box::new(closure(&mut scope)(input).next().into_iter()));
    let first = first.with_paths(|(mut scope, input)| {
        let (term, scope) = scope.pop_fun();
        Box::new(term.paths((scope, input)).next().into_iter())
    });
    all.push(("!first", [Bind::Fun(())].into(), first));
    let debug = native("debug", [], |(scope, input)| {
        let mut log = scope.data().log.borrow_mut();
        if log.len() < MAX_LOG_LINES {
            log.push(format!("debug: {:.4000}", input.to_string()));
        }
        box_once(Ok(input))
    });
    all.push(native("!lookup", v(2), |(mut scope, _)| {
        let [number, key] = super::arguments(&mut scope);
        let table = &scope.data().program.tables[number.int().unwrap_or_default() as usize];
        bome(crate::jq::lookup::find(table, &key))
    }));
    all.extend([("empty", v(0), empty), ("!at", [Bind::Fun(()), Bind::Var(())].into(), at), debug]);
    all
}

/// Takes the number of an expression in the program, and prefixes an error's text with that expression.
fn blame<'a>(scope: &mut Scope<'a>) -> impl Fn(Exn<'a, Value>) -> Exn<'a, Value> + use<'a> {
    let place = &scope.data().program.places[scope.pop_var().int().unwrap_or_default() as usize];
    move |exception| match exception.get_err().map(Error::into_val) {
        Ok(Value::Text(reason)) => Error::str(format!("{place}: {reason}")).into(),
        Ok(other) => Error::new(other).into(),
        Err(other) => other,
    }
}

/// `!object(key; value; ...; how many pairs)`.
pub(in crate::jq) fn object(arity: usize) -> Function {
    native("!object", v(arity), |(mut scope, _)| {
        let count = scope.pop_var().int().unwrap_or_default();
        let members: Vec<_> = (0..count).map(|_| (scope.pop_var(), scope.pop_var())).collect();
        bome(Value::from_map(members.into_iter().rev().map(|(value, key)| (key, value))))
    })
}
