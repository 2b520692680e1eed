//! Regular expressions.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use ecow::EcoString;
use regex::{Captures, Match, Regex, RegexBuilder};

use super::{Function, Invocation, generator};
use crate::jq::object::Map;
use crate::jq::value::{Outcome, Value, refuse};

/// Patterns may come from payloads, so a thread keeps only so many.
const MAX_COMPILED: usize = 256;

struct Pattern {
    regex: Regex,
    every_match: bool,
    skips_empty: bool,
}

impl Pattern {
    /// Compiling costs far more than matching, and a rule uses the same few patterns for every message.
    fn cached(pattern: &Value, flags: &Value) -> Outcome<Rc<Pattern>> {
        thread_local!(static COMPILED: RefCell<HashMap<[EcoString; 2], Rc<Pattern>>> = RefCell::default());
        let key = [pattern.text()?, if *flags == Value::Null { "" } else { flags.text()? }].map(EcoString::from);
        COMPILED.with_borrow_mut(|compiled| {
            if let Some(pattern) = compiled.get(&key) {
                return Ok(pattern.clone());
            }
            if compiled.len() == MAX_COMPILED {
                compiled.clear();
            }
            let pattern = Rc::new(Pattern::compile(&key[0], &key[1])?);
            compiled.insert(key, pattern.clone());
            Ok(pattern)
        })
    }

    fn compile(pattern: &str, flags: &str) -> Outcome<Pattern> {
        if let Some(flag) = flags.chars().find(|flag| !"gixnsp".contains(*flag)) {
            return refuse(format!("`{flag}` is none of the flags g, i, x, n, s and p"));
        }
        let regex = RegexBuilder::new(pattern)
            .case_insensitive(flags.contains('i'))
            .ignore_whitespace(flags.contains('x'))
            .dot_matches_new_line(flags.contains('p'))
            .build()
            .or_else(|error| {
                // The last line of the error is the reason. Those before it repeat the pattern.
                let error = error.to_string();
                let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                refuse(format!("`{pattern:.80}` is no regular expression: {reason}"))
            })?;
        Ok(Pattern { regex, every_match: flags.contains('g'), skips_empty: flags.contains('n') })
    }

    fn matches<'t>(&self, text: &'t str) -> impl Iterator<Item = Captures<'t>> {
        let all = self.regex.captures_iter(text).filter(|found| !(self.skips_empty && found[0].is_empty()));
        all.take(if self.every_match { usize::MAX } else { 1 })
    }

    fn split(&self, text: &str) -> Value {
        let mut parts = Vec::new();
        let mut end = 0;
        for found in self.regex.find_iter(text).filter(|found| !(self.skips_empty && found.is_empty())) {
            parts.push(text[end..found.start()].into());
            end = found.end();
        }
        parts.push(text[end..].into());
        parts.into()
    }

    fn named(&self, found: &Captures) -> Value {
        let group = |name: &str| (name.into(), found.name(name).map(|group| group.as_str().into()).unwrap_or_default());
        self.regex.capture_names().flatten().map(group).collect::<Map>().into()
    }

    /// The objects of `match`, whose offsets count characters.
    fn described(&self, text: &str) -> Value {
        let (mut byte, mut offset) = (0, 0);
        let describe = |found: Captures| {
            let whole = found.get_match();
            offset += text[byte..whole.start()].chars().count();
            byte = whole.start();
            let part = |part: Option<Match>, last: (&str, Value)| {
                let offset = part.map_or(-1, |part| (offset + text[byte..part.start()].chars().count()) as i64);
                let length = part.map_or(0, |part| part.as_str().chars().count());
                let string = part.map(|part| part.as_str().into()).unwrap_or_default();
                Value::object([("offset", offset.into()), ("length", length.into()), ("string", string), last])
            };
            let groups = found.iter().zip(self.regex.capture_names()).skip(1);
            let groups = groups.map(|(group, name)| part(group, ("name", name.map(Value::from).unwrap_or_default())));
            part(Some(whole), ("captures", groups.collect()))
        };
        self.matches(text).map(describe).collect()
    }
}

pub(super) fn all() -> Vec<Function> {
    let mut all = functions! {
        "test" => |value, pattern, flags| {
            let pattern = Pattern::cached(&pattern, &flags)?;
            let text = value.text()?;
            Ok((pattern.regex.is_match(text) && (!pattern.skips_empty || pattern.matches(text).next().is_some())).into())
        },
        "split" => |value, pattern, flags| {
            Ok(Pattern::cached(&pattern, &flags)?.split(value.text()?))
        },
        "_matches" => |value, pattern, flags| Ok(Pattern::cached(&pattern, &flags)?.described(value.text()?)),
        "_captures" => |value, pattern, flags| {
            let pattern = Pattern::cached(&pattern, &flags)?;
            Ok(pattern.matches(value.text()?).map(|found| pattern.named(&found)).collect())
        },
    };
    all.push(generator("_sub", 3, |call, input, _| substitute(call, input).map(Some)));
    all
}

/// `_sub($pattern; replacement; $flags)`.
fn substitute(call: Invocation, input: Value) -> Outcome {
    let pattern = Pattern::cached(&call.value(0)?, &call.value(2)?)?;
    let text = input.text()?;
    let mut result = String::new();
    let mut end = 0;
    for found in pattern.matches(text) {
        let not_one = || refuse("a replacement must give exactly one string");
        let mut first = None;
        let last = call.eval(1, pattern.named(&found), &mut |new| first.replace(new).map_or(Ok(()), |_| not_one()))?;
        let Some(new) = first.xor(last) else { return not_one().map(|()| Value::Null) };
        result.extend([&text[end..found.get_match().start()], if new == Value::Null { "" } else { new.text()? }]);
        end = found.get_match().end();
    }
    Ok((result + &text[end..]).into())
}
