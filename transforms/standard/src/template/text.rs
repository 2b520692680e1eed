//! The filters and tests that take text. The template engine's own would read null as the word `None`.

use minijinja::value::{Kwargs, Rest, StringInput, ValueKind, ValueOrKwargs, from_args};
use minijinja::{AutoEscape, Environment, State, Value, filters};

use super::escape::Escape;
use super::operators::concatenate;
use super::values::{Outcome, map_members, printable, to_text};

pub(super) fn add_to(environment: &mut Environment, escape: Escape) {
    for (name, filter) in [
        ("upper", Value::from_function(filters::upper)),
        ("lower", Value::from_function(filters::lower)),
        ("title", Value::from_function(filters::title)),
        ("capitalize", Value::from_function(filters::capitalize)),
        ("trim", Value::from_function(filters::trim)),
        ("replace", Value::from_function(replace)),
    ] {
        environment.add_filter(name, move |state: &mut State, value: &Value, rest: Rest<ValueOrKwargs>| {
            let text = concatenate(state, &[value])?;
            filter.call(state, &[vec![text], rest.into_values()].concat())
        });
    }
    // These also print arrays and objects.
    for (name, filter) in [("safe", Value::from_function(filters::safe)), ("indent", Value::from_function(indent))] {
        environment.add_filter(name, move |state: &mut State, value: &Value, rest: Rest<ValueOrKwargs>| {
            filter.call(state, &[vec![blank_if_null(value)?], rest.into_values()].concat())
        });
    }
    environment.add_filter("pprint", |value: &Value| printable(value).map(|value| filters::pprint(&value)));
    environment.add_filter("format", format);
    if escape == Escape::None {
        let as_html = |value: &Value| match value.is_safe() {
            true => Ok(value.clone()),
            false => Escape::Html.markup(&to_text(value)?).map(Value::from_safe_string),
        };
        environment.add_filter("escape", as_html);
        environment.add_filter("e", as_html);
    }
    environment.add_test("startingwith", |text: &Value, start: &Value| -> Outcome<bool> {
        Ok(!start.is_none() && to_text(text)?.starts_with(&to_text(start)?))
    });
    environment.add_test("endingwith", |text: &Value, end: &Value| -> Outcome<bool> {
        Ok(!end.is_none() && to_text(text)?.ends_with(&to_text(end)?))
    });
}

fn blank_if_null(value: &Value) -> Outcome {
    if value.is_none() { Ok("".into()) } else { printable(value) }
}

/// The engine's public `replace` takes no `count`.
fn replace(state: &mut State, values: Rest<ValueOrKwargs>) -> Outcome {
    let values = values.into_values();
    let (text, old, new, count, options): (&Value, &Value, &Value, Option<i64>, Kwargs) = from_args(&values)?;
    let count = count.or(options.get("count")?).and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX);
    options.assert_all_used()?;
    if old.is_none() {
        return Ok(text.clone());
    }
    // If one part is already escaped, the others must be too.
    let is_escaped = *state.auto_escape() != AutoEscape::None && values.iter().any(Value::is_safe);
    let mut written = |part: &Value| if is_escaped { state.format(part.clone()) } else { to_text(part) };
    let text = written(text)?;
    let old = to_text(old)?;
    let new = written(new)?;
    state.consume_fuel(text.matches(&old).take(count).count().saturating_mul(new.len()) as u64 / 64)?;
    let text = text.replacen(&old, &new, count);
    Ok(if is_escaped { Value::from_safe_string(text) } else { text.into() })
}

/// The engine's public `indent` uses no fuel.
fn indent(state: &State, values: Rest<ValueOrKwargs>) -> Outcome {
    let values = values.into_values();
    let (text, width, first, blank, options): (StringInput, Option<usize>, _, _, Kwargs) = from_args(&values)?;
    let width = width.or(options.get("width")?);
    state.consume_fuel((text.as_str().lines().count() + 1).saturating_mul(width.unwrap_or(4)) as u64 / 64)?;
    filters::indent(text, width, first, blank, options)
}

fn format(state: &mut State, pattern: &Value, arguments: Rest<ValueOrKwargs>) -> Outcome {
    let prepare = |argument: &Value| match argument.kind() {
        // `%(name)s` takes a member.
        ValueKind::Map => map_members(argument, blank_if_null),
        _ => blank_if_null(argument),
    };
    let arguments = arguments.into_values();
    let arguments = std::iter::once(Ok(pattern.clone())).chain(arguments.iter().map(prepare));
    Value::from_function(filters::format).call(state, &arguments.collect::<Outcome<Vec<_>>>()?)
}
