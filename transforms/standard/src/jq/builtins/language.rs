//! The basics of the language, and the functions that rewritten programs call.

use std::cmp::Ordering;

use super::{Body, Function, Invocation, generator};
use crate::jq::interpreter::node::{Expression, Node};
use crate::jq::interpreter::{Emit, Last};
use crate::jq::operators::{compare, cut, repeat};
use crate::jq::value::{Outcome, Stop, Value};
use crate::number::Num;

/// How many lines `debug` may log for one message.
const MAX_LOG_LINES: usize = 100;

fn syntax(name: &'static str, arity: usize, make: fn(Vec<Node>) -> Node) -> Function {
    Function { name, arity, body: Body::Syntax(make) }
}

fn boxed<const N: usize>(mut arguments: impl Iterator<Item = Node>) -> Box<[Node; N]> {
    Box::new(std::array::from_fn(|_| arguments.next().unwrap_or_default()))
}

pub(super) fn all() -> Vec<Function> {
    let mut all = functions! {
        "null" => |_| Ok(Value::Null),
        "true" => |_| Ok(true.into()),
        "false" => |_| Ok(false.into()),
        "not" => |value| Ok((!value.is_true()).into()),
        "type" => |value| Ok(value.type_name().into()),
        "error_empty" => |value| Err(Stop::Error(value)),
        "_number" => |value| value.number().map(drop).map(|()| value),
        "_array" => |value| value.elements().map(drop).map(|()| value),
        "!<" => |_, left, right| Ok(compare(&left, &right)?.is_lt().into()),
        "!<=" => |_, left, right| Ok(compare(&left, &right)?.is_le().into()),
        "!>" => |_, left, right| Ok(compare(&left, &right)?.is_gt().into()),
        "!>=" => |_, left, right| Ok(compare(&left, &right)?.is_ge().into()),
        "!concatenate" => |input, left, right| {
            // The input may be the left side, which can then grow in place.
            drop(input);
            let Value::Text(left) = left.into_string() else { unreachable!("`into_string` gives a string") };
            Ok(Value::Text(left + right.into_string().text()?))
        },
        "!repeat" => |_, text, count| repeat(&text, &count),
        "!split" => |_, text, separator| cut(&text, &separator),
    };
    all.extend([
        syntax("empty", 0, |_| Node::Empty),
        syntax("limit", 2, |arguments| Node::Limit(boxed(arguments.into_iter()))),
        syntax("skip", 2, |arguments| Node::Skip(boxed(arguments.into_iter()))),
        syntax("first", 1, |results| {
            Node::Limit(boxed([Expression::Number(Num::Int(1)).into()].into_iter().chain(results)))
        }),
        syntax("last", 1, |mut results| Node::Last(Box::new(results.remove(0)))),
        generator("_range", 3, range),
        generator("debug", 0, |call, input, _| {
            let mut log = call.interpreter.log.borrow_mut();
            if log.len() < MAX_LOG_LINES {
                log.push(format!("debug: {:.4000}", input.to_string()));
            }
            Ok(Some(input))
        }),
        generator("!lookup", 2, |call, input, emit| {
            let table = &call.interpreter.program.tables[call.value(0)?.int()? as usize];
            let find = |key| crate::jq::lookup::find(table, &key);
            call.eval(1, input, &mut |key| emit(find(key)?))?.map(find).transpose()
        }),
    ]);
    all
}

fn range(call: Invocation, input: Value, emit: Emit) -> Last {
    // A loop's state may be the input, and would be copied at each step if it were held here.
    drop(input);
    let [mut next, end, step] = [call.value(0)?, call.value(1)?, call.value(2)?];
    let direction = step.cmp(&0_i64.into());
    while if direction == Ordering::Equal { next != end } else { end.cmp(&next) == direction } {
        emit(next.clone())?;
        next = (next + step.clone())?;
    }
    Ok(None)
}
