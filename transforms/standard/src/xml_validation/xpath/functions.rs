//! The standard functions.

use std::borrow::Cow;
use std::cell::Cell;
use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::RangeInclusive;

use jiff::civil::DateTime;
use message_transform_api::Rounding;
use regex::Regex;

use super::atomic::{Atomic, Type, double_to_decimal, exact, normalize_space};
use super::dates::Moment;
use super::evaluate::Focus;
use super::operators::{Arithmetic, order};
use super::sequence::{Item, Sequence};
use super::{Result, patterns};
use crate::number::Num;
use crate::xml_validation::document::{Document, NodeId, ROOT};

/// What a function takes from the focus.
#[derive(Clone, Copy)]
pub(crate) enum Implicit {
    Nothing,
    /// The context item, if it has no argument.
    Context,
    ContextAsText,
    Position,
}

type Run = for<'a> fn(&Call<'_, 'a>) -> Result<Sequence<'a>>;

pub(crate) struct Builtin {
    pub name: &'static str,
    arity: RangeInclusive<usize>,
    pub implicit: Implicit,
    /// If the second argument is a regular expression, the index of its flags.
    pub flags_at: Option<usize>,
    /// Whether its time grows with the length of its arguments.
    pub reads_all: bool,
    pub(super) run: Run,
}

const fn function(name: &'static str, arity: RangeInclusive<usize>, run: Run) -> Builtin {
    Builtin { name, arity, implicit: Implicit::Nothing, flags_at: None, reads_all: true, run }
}

impl Builtin {
    const fn taking(self, implicit: Implicit) -> Self {
        Self { implicit, ..self }
    }

    const fn with_flags_at(self, index: usize) -> Self {
        Self { flags_at: Some(index), ..self }
    }

    const fn in_constant_time(self) -> Self {
        Self { reads_all: false, ..self }
    }
}

pub(super) fn builtin(name: &str, arguments: usize) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|function| function.name == name && function.arity.contains(&arguments))
}

static BUILTINS: &[Builtin] = &[
    function("true", 0..=0, |_| Ok(true.into())),
    function("false", 0..=0, |_| Ok(false.into())),
    function("not", 1..=1, |call| Ok((!call.arguments[0].truth()?).into())).in_constant_time(),
    function("boolean", 1..=1, |call| Ok(call.arguments[0].truth()?.into())).in_constant_time(),
    function("position", 0..=0, |call| call.focus.item().and(count(call.focus.position))).taking(Implicit::Position),
    function("last", 0..=0, |call| call.focus.item().and(count(call.focus.size))).taking(Implicit::Position),
    // Sequences.
    function("exists", 1..=1, |call| Ok((!call.arguments[0].is_empty()).into())).in_constant_time(),
    function("empty", 1..=1, |call| Ok(call.arguments[0].is_empty().into())).in_constant_time(),
    function("count", 1..=1, |call| count(call.arguments[0].len())).in_constant_time(),
    function("data", 1..=1, |call| Ok(call.atomics(0).map(Item::Atomic).collect())),
    function("reverse", 1..=1, |call| Ok(call.arguments[0].iter().rev().cloned().collect())),
    function("subsequence", 2..=3, |call| Ok(call.window(call.arguments[0].iter())?.cloned().collect())),
    function("distinct-values", 1..=1, distinct_values),
    function("index-of", 2..=2, index_of),
    function("zero-or-one", 1..=1, |call| call.counted(0..=1)),
    function("exactly-one", 1..=1, |call| call.counted(1..=1)),
    function("one-or-more", 1..=1, |call| call.counted(1..=usize::MAX)),
    // Numbers.
    function("number", 0..=1, |call| {
        let number = call.atomic(0)?.and_then(|atomic| atomic.cast(Type::Double).ok());
        Ok(number.unwrap_or(Atomic::Double(f64::NAN)).into())
    })
    .taking(Implicit::Context),
    function("sum", 1..=2, |call| match total(call)? {
        None => Ok(call.arguments.get(1).cloned().unwrap_or(Atomic::integer(0).into())),
        sum => Ok(sum.into()),
    }),
    function("avg", 1..=1, |call| {
        let count = Atomic::integer(call.arguments[0].len() as i64);
        Ok(total(call)?.map(|sum| Arithmetic::Divide.apply(sum, count)).transpose()?.into())
    }),
    function("min", 1..=1, |call| extreme(call, Ordering::Less)),
    function("max", 1..=1, |call| extreme(call, Ordering::Greater)),
    function("abs", 1..=1, |call| {
        call.map_number(|number| exact(number.to_fraction().and_then(|all| all.abs())), f64::abs)
    }),
    function("floor", 1..=1, |call| call.map_number(|number| exact(number.round(0, Rounding::Floor)), f64::floor)),
    function("ceiling", 1..=1, |call| call.map_number(|number| exact(number.round(0, Rounding::Ceiling)), f64::ceil)),
    function("round", 1..=1, |call| call.map_number(round_decimal, round_double)),
    function("round-half-to-even", 1..=2, round_half_to_even),
    // Strings.
    function("string", 0..=1, |call| string(call.atomic(0)?.map(Atomic::into_text).unwrap_or_default()))
        .taking(Implicit::Context),
    function("concat", 2..=usize::MAX, |call| {
        let part = |index| Ok(call.atomic(index)?.map(Atomic::into_text).unwrap_or_default());
        string((0..call.arguments.len()).map(part).collect::<Result<String>>()?)
    }),
    function("string-join", 2..=2, |call| {
        let separator = call.text(1)?;
        call.check_room(call.arguments[0].joined_length(&separator, call.document))?;
        string(call.arguments[0].join(&separator, call.document))
    }),
    function("string-length", 0..=1, |call| count(call.text(0)?.chars().count())).taking(Implicit::ContextAsText),
    function("normalize-space", 0..=1, |call| string(normalize_space(call.text(0)?))).taking(Implicit::ContextAsText),
    function("upper-case", 1..=1, |call| string(call.text(0)?.to_uppercase())),
    function("lower-case", 1..=1, |call| string(call.text(0)?.to_lowercase())),
    function("contains", 2..=2, |call| Ok(call.text(0)?.contains(&*call.text(1)?).into())),
    function("starts-with", 2..=2, |call| Ok(call.text(0)?.starts_with(&*call.text(1)?).into())),
    function("ends-with", 2..=2, |call| Ok(call.text(0)?.ends_with(&*call.text(1)?).into())),
    function("substring", 2..=3, |call| string(call.window(call.text(0)?.chars())?.collect::<String>())),
    function("substring-before", 2..=2, |call| {
        string(call.text(0)?.split_once(&*call.text(1)?).map_or("", |(before, _)| before).to_owned())
    }),
    function("substring-after", 2..=2, |call| {
        string(call.text(0)?.split_once(&*call.text(1)?).map_or("", |(_, after)| after).to_owned())
    }),
    function("translate", 3..=3, translate),
    function("compare", 2..=2, |call| {
        let order = call.text(0)?.cmp(&call.text(1)?);
        Ok(call.arguments.iter().all(|text| !text.is_empty()).then(|| Atomic::integer(order as i64)).into())
    }),
    function("string-to-codepoints", 1..=1, |call| {
        let text = call.text(0)?;
        call.check_room(text.chars().count() * size_of::<Item>())?;
        Ok(text.chars().map(|character| Item::Atomic(Atomic::integer(character as i64))).collect())
    }),
    function("codepoints-to-string", 1..=1, |call| {
        let character = |atomic: Atomic| {
            let character = u32::try_from(atomic.to_index()?).ok().and_then(char::from_u32);
            character.ok_or_else(|| format!("{} is no character", atomic.describe()))
        };
        string(call.atomics(0).map(character).collect::<Result<String>>()?)
    }),
    function("matches", 2..=3, |call| Ok(call.regex()?.is_match(&call.text(0)?).into())).with_flags_at(2),
    function("replace", 3..=4, replace).with_flags_at(3),
    function("tokenize", 2..=3, tokenize).with_flags_at(2),
    // Nodes.
    function("name", 0..=1, |call| string(call.node()?.map_or("", |node| call.document.spelling(node))))
        .taking(Implicit::Context),
    function("local-name", 0..=1, |call| {
        string(call.node()?.and_then(|node| call.document.name(node)).map_or("", |name| &name.local))
    })
    .taking(Implicit::Context),
    function("namespace-uri", 0..=1, |call| {
        string(call.node()?.and_then(|node| call.document.name(node)).map_or("", |name| &name.namespace))
    })
    .taking(Implicit::Context),
    function("root", 0..=1, |call| Ok(call.node()?.map(|_| Item::Node(ROOT)).into_iter().collect()))
        .taking(Implicit::Context),
    // Dates.
    function("current-dateTime", 0..=0, |call| Ok(call.now().into())),
    function("current-date", 0..=0, |call| call.now().cast(Type::Date).map(Sequence::from)),
    function("year-from-date", 1..=1, |call| call.date_part(|date| date.year().into())),
    function("month-from-date", 1..=1, |call| call.date_part(|date| date.month().into())),
    function("day-from-date", 1..=1, |call| call.date_part(|date| date.day().into())),
];

pub(super) struct Call<'c, 'a> {
    pub function: &'c Builtin,
    pub arguments: &'c [Sequence<'a>],
    pub regex: Option<&'c Regex>,
    pub focus: Focus<'c, 'a>,
    pub document: &'a Document,
    pub now: DateTime,
    /// The bytes that the remaining steps pay for. A function that needs more takes this away.
    pub room: Cell<Option<usize>>,
}

impl<'a> Call<'_, 'a> {
    /// A function whose result can be far larger than its arguments asks before it builds that.
    fn check_room(&self, bytes: usize) -> Result<()> {
        self.room.set(self.room.get().filter(|room| bytes <= *room));
        self.room.get().map(drop).ok_or_else(|| "the result is too large".into())
    }

    /// An argument that is left out counts as empty.
    fn atomic(&self, index: usize) -> Result<Option<Atomic<'a>>> {
        self.arguments.get(index).map_or(Ok(None), |argument| argument.atomic(self.document))
    }

    fn atomics(&self, index: usize) -> impl Iterator<Item = Atomic<'a>> {
        self.arguments[index].iter().map(|item| item.atomize(self.document))
    }

    fn required(&self, index: usize) -> Result<Atomic<'a>> {
        self.atomic(index)?.ok_or_else(|| format!("argument {} is empty", index + 1))
    }

    fn text(&self, index: usize) -> Result<Cow<'a, str>> {
        self.atomic(index)?.map_or(Ok("".into()), |atomic| atomic.convert(Type::String).map(Atomic::into_text))
    }

    fn node(&self) -> Result<Option<NodeId>> {
        self.arguments[0].at_most_one()?.map(Item::node).transpose()
    }

    fn counted(&self, allowed: RangeInclusive<usize>) -> Result<Sequence<'a>> {
        let items = self.arguments[0].clone();
        if allowed.contains(&items.len()) { Ok(items) } else { Err(format!("there are {} items", items.len())) }
    }

    /// The items that the second and third arguments choose by start and length.
    fn window<T>(&self, items: impl Iterator<Item = T>) -> Result<impl Iterator<Item = T>> {
        let rounded =
            |index| self.required(index)?.numeric().map(|number| number.as_double().map_or(f64::NAN, round_double));
        let start = rounded(1)?;
        let end = if self.arguments.len() > 2 { start + rounded(2)? } else { f64::INFINITY };
        let chosen = move |(index, item)| (start..end).contains(&(index as f64 + 1.0)).then_some(item);
        Ok(items.enumerate().filter_map(chosen))
    }

    fn regex(&self) -> Result<Cow<'_, Regex>> {
        let flags = || self.function.flags_at.map_or(Ok("".into()), |index| self.text(index));
        match self.regex {
            Some(regex) => Ok(Cow::Borrowed(regex)),
            None => patterns::compile(&self.required(1)?.into_text(), &flags()?).map(Cow::Owned),
        }
    }

    fn separator(&self) -> Result<Cow<'_, Regex>> {
        let regex = self.regex()?;
        if regex.is_match("") { Err("the regular expression matches an empty string".into()) } else { Ok(regex) }
    }

    /// Changes the first argument, and keeps its type.
    fn map_number(&self, decimal: impl Fn(&Num) -> Result<Num>, double: impl Fn(f64) -> f64) -> Result<Sequence<'a>> {
        Ok(match self.atomic(0)?.map(Atomic::numeric).transpose()? {
            Some(Atomic::Integer(number)) => Some(Atomic::Integer(decimal(&number)?)),
            Some(Atomic::Decimal(number)) => Some(Atomic::Decimal(decimal(&number)?)),
            other => other.and_then(|number| number.as_double()).map(|value| Atomic::Double(double(value))),
        }
        .into())
    }

    fn now(&self) -> Atomic<'a> {
        Atomic::Moment(Moment { kind: Type::DateTime, local: self.now, offset: Some(0) })
    }

    fn date_part(&self, part: fn(DateTime) -> i64) -> Result<Sequence<'a>> {
        Ok(match self.atomic(0)?.map(|date| date.convert(Type::Date)).transpose()? {
            Some(Atomic::Moment(date)) => Atomic::integer(part(date.local)).into(),
            _ => Sequence::Empty,
        })
    }
}

fn count<'a>(count: usize) -> Result<Sequence<'a>> {
    Ok(Atomic::integer(count as i64).into())
}

fn string<'a>(text: impl Into<Cow<'a, str>>) -> Result<Sequence<'a>> {
    Ok(Atomic::String(text.into()).into())
}

/// XPath rounds a half towards positive infinity.
fn round_decimal(number: &Num) -> Result<Num> {
    let down = exact(number.round(0, Rounding::Floor))?;
    let rest = exact(number.to_fraction().and_then(|number| number.minus(&down)?.times(&Num::Int(2))))?;
    if rest < Num::Int(1) { Ok(down) } else { exact(down.plus(&Num::Int(1))) }
}

fn round_double(value: f64) -> f64 {
    if value - value.floor() < 0.5 { value.floor() } else { value.ceil() }
}

fn round_half_to_even<'a>(call: &Call<'_, 'a>) -> Result<Sequence<'a>> {
    let places = if call.arguments.len() > 1 { call.required(1)?.to_index()? } else { 0 };
    let scale = exact(Num::Int(10).power(&Num::Int(places)).and_then(|scale| scale.to_fraction()))?;
    let round = |number: &Num| {
        exact(number.times(&scale).and_then(|units| units.round(0, Rounding::HalfEven)?.divided_by(&scale)))
    };
    call.map_number(round, |value| {
        double_to_decimal(value).and_then(|number| round(&number).ok()).map_or(value, |rounded| rounded.to_float())
    })
}

fn total<'a>(call: &Call<'_, 'a>) -> Result<Option<Atomic<'a>>> {
    let mut numbers = call.atomics(0);
    numbers
        .next()
        .map(|first| numbers.try_fold(first.numeric()?, |sum, next| Arithmetic::Add.apply(sum, next)))
        .transpose()
}

fn extreme<'a>(call: &Call<'_, 'a>, wanted: Ordering) -> Result<Sequence<'a>> {
    let mut best: Option<Atomic> = None;
    let mut has_double = false;
    for atomic in call.atomics(0) {
        let atomic = if atomic.type_of() == Type::Untyped { atomic.numeric()? } else { atomic };
        has_double |= atomic.type_of() == Type::Double;
        match best.as_ref().map_or(Ok(Some(wanted)), |best| order(&atomic, best))? {
            None => return Ok(Atomic::Double(f64::NAN).into()),
            Some(order) if order == wanted => best = Some(atomic),
            Some(_) => {}
        }
    }
    Ok(best.map(|best| if has_double { best.cast(Type::Double) } else { Ok(best) }).transpose()?.into())
}

fn is_equal(one: &Atomic, other: &Atomic) -> bool {
    order(one, other) == Ok(Some(Ordering::Equal))
}

fn distinct_values<'a>(call: &Call<'_, 'a>) -> Result<Sequence<'a>> {
    // Equal values have the same key, so only those with one key are compared.
    let mut seen: HashMap<Cow<str>, Vec<Atomic>> = HashMap::new();
    let is_new = |atomic: &Atomic<'a>| {
        let key = match (atomic, atomic.as_double()) {
            (Atomic::Moment(moment), _) => moment.instant().to_string().into(),
            (_, Some(number)) => (number + 0.0).to_string().into(),
            _ => atomic.clone().into_text(),
        };
        let alike = seen.entry(key).or_default();
        let is_nan = |atomic: &Atomic| matches!(atomic, Atomic::Double(value) if value.is_nan());
        let is_new = !alike.iter().any(|other| is_equal(atomic, other) || is_nan(atomic) && is_nan(other));
        alike.extend(is_new.then(|| atomic.clone()));
        is_new
    };
    Ok(call.atomics(0).filter(is_new).map(Item::Atomic).collect())
}

fn index_of<'a>(call: &Call<'_, 'a>) -> Result<Sequence<'a>> {
    let wanted = call.required(1)?;
    let found = call.atomics(0).zip(1..).filter(|(atomic, _)| is_equal(atomic, &wanted));
    Ok(found.map(|(_, position)| Item::Atomic(Atomic::integer(position))).collect())
}

fn translate<'a>(call: &Call<'_, 'a>) -> Result<Sequence<'a>> {
    let from = call.text(1)?;
    let to = call.text(2)?;
    let translated = |character| match from.chars().position(|listed| listed == character) {
        Some(index) => to.chars().nth(index),
        None => Some(character),
    };
    string(call.text(0)?.chars().filter_map(translated).collect::<String>())
}

fn replace<'a>(call: &Call<'_, 'a>) -> Result<Sequence<'a>> {
    let regex = call.separator()?;
    let replacement = patterns::replacement(&call.text(2)?, regex.captures_len())?;
    let groups = replacement.matches("${").count();
    let text = call.text(0)?;
    let added = |found: regex::Match| replacement.len().saturating_add(groups.saturating_mul(found.len()));
    // Most calls are too small to be worth a second search.
    if text.len().saturating_mul(replacement.len()) > 1 << 16 {
        call.check_room(regex.find_iter(&text).map(added).fold(0, usize::saturating_add))?;
    }
    string(regex.replace_all(&text, replacement).into_owned())
}

fn tokenize<'a>(call: &Call<'_, 'a>) -> Result<Sequence<'a>> {
    let regex = call.separator()?;
    let item = |token| Item::Atomic(Atomic::String(token));
    Ok(match call.text(0)? {
        text if text.is_empty() => Sequence::Empty,
        Cow::Borrowed(text) => regex.split(text).map(|token| item(token.into())).collect(),
        Cow::Owned(text) => regex.split(&text).map(|token| item(token.to_owned().into())).collect(),
    })
}
