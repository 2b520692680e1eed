//! Atomic values, and casts between their types.

use std::borrow::Cow;

use message_transform_api::Rounding;

use super::Result;
use super::dates::Moment;
use crate::number::{Calculated, Num};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Type {
    Untyped,
    String,
    Boolean,
    Integer,
    Decimal,
    Double,
    Date,
    DateTime,
    Time,
}

const TYPES: [(&str, Type); 9] = [
    ("untypedAtomic", Type::Untyped),
    ("string", Type::String),
    ("boolean", Type::Boolean),
    ("integer", Type::Integer),
    ("decimal", Type::Decimal),
    ("double", Type::Double),
    ("date", Type::Date),
    ("dateTime", Type::DateTime),
    ("time", Type::Time),
];

impl Type {
    pub fn named(local: &str) -> Option<Self> {
        TYPES.iter().find(|(name, _)| *name == local).map(|(_, found)| *found)
    }

    fn name(self) -> &'static str {
        TYPES.iter().find(|(_, listed)| *listed == self).map_or("", |(name, _)| name)
    }

    pub fn is_numeric(self) -> bool {
        matches!(self, Type::Integer | Type::Decimal | Type::Double)
    }
}

#[derive(Clone)]
pub(crate) enum Atomic<'a> {
    /// The value of a node, which takes the type that its use calls for.
    Untyped(Cow<'a, str>),
    String(Cow<'a, str>),
    Boolean(bool),
    Integer(Num),
    Decimal(Num),
    Double(f64),
    Moment(Moment),
}

/// Unlike Rust's, XML's white space has no form feed. XML has no way to write one either.
pub(crate) fn normalize_space(text: Cow<str>) -> Cow<str> {
    if !text.bytes().any(|byte| byte.is_ascii_whitespace()) {
        return text;
    }
    text.split_ascii_whitespace().collect::<Vec<_>>().join(" ").into()
}

pub(super) fn exact(result: Calculated) -> Result<Num> {
    result.map_err(|error| error.to_string())
}

/// Whether `text` is digits with perhaps a sign and a point.
fn is_decimal(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    whole.len() + fraction.len() > 0 && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
}

fn parse_double(text: &str) -> Option<f64> {
    let is_special = matches!(text, "INF" | "-INF" | "NaN");
    text.parse().ok().filter(|_| is_special || is_decimal(text.split(['e', 'E']).next().unwrap_or(text)))
}

fn decimal_text(number: &Num) -> String {
    let text = number.to_string();
    let text = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
    (if text == "-0" { "0" } else { text }).to_owned()
}

fn double_text(value: f64) -> String {
    if value.is_infinite() {
        return (if value < 0.0 { "-INF" } else { "INF" }).to_owned();
    }
    if value == 0.0 || value.is_nan() || (1e-6..1e6).contains(&value.abs()) {
        return value.to_string();
    }
    let text = format!("{value:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

/// The value that a finite double really has, which needs one place for each binary place.
pub(super) fn double_to_decimal(value: f64) -> Option<Num> {
    let places = 1075usize.saturating_sub((value.to_bits() >> 52) as usize & 0x7ff).max(1);
    Num::from_text(format!("{value:.places$}").trim_end_matches('0')).ok()
}

impl<'a> Atomic<'a> {
    pub fn integer(value: i64) -> Self {
        Atomic::Integer(Num::Int(value))
    }

    pub fn number_literal(text: &str) -> Result<Atomic<'static>> {
        let to = match text {
            _ if text.contains(['e', 'E']) => Type::Double,
            _ if text.contains('.') => Type::Decimal,
            _ => Type::Integer,
        };
        Atomic::String(text.to_owned().into()).cast(to)
    }

    /// A copy that borrows its text.
    pub fn borrowed(&self) -> Atomic<'_> {
        match self {
            Atomic::Untyped(text) => Atomic::Untyped(Cow::Borrowed(text)),
            Atomic::String(text) => Atomic::String(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    pub fn type_of(&self) -> Type {
        match self {
            Atomic::Untyped(_) => Type::Untyped,
            Atomic::String(_) => Type::String,
            Atomic::Boolean(_) => Type::Boolean,
            Atomic::Integer(_) => Type::Integer,
            Atomic::Decimal(_) => Type::Decimal,
            Atomic::Double(_) => Type::Double,
            Atomic::Moment(moment) => moment.kind,
        }
    }

    pub fn is_a(&self, wanted: Type) -> bool {
        self.type_of() == wanted || (self.type_of(), wanted) == (Type::Integer, Type::Decimal)
    }

    pub fn into_text(self) -> Cow<'a, str> {
        match self {
            Atomic::Untyped(text) | Atomic::String(text) => text,
            Atomic::Boolean(value) => (if value { "true" } else { "false" }).into(),
            Atomic::Integer(number) | Atomic::Decimal(number) => decimal_text(&number).into(),
            Atomic::Double(value) => double_text(value).into(),
            Atomic::Moment(moment) => moment.to_string().into(),
        }
    }

    /// The value and its type, for errors.
    pub fn describe(&self) -> String {
        let text = self.borrowed().into_text();
        match self {
            Atomic::Untyped(_) => format!("\"{text:.80}\""),
            _ => format!("the xs:{} \"{text:.80}\"", self.type_of().name()),
        }
    }

    pub fn as_double(&self) -> Option<f64> {
        match self {
            Atomic::Integer(number) | Atomic::Decimal(number) => Some(number.to_float()),
            Atomic::Double(value) => Some(*value),
            _ => None,
        }
    }

    /// The value as a position or a count.
    pub fn to_index(&self) -> Result<i64> {
        let index =
            if let Atomic::Integer(number) = self.borrowed().convert(Type::Integer)? { number.to_int() } else { None };
        index.ok_or_else(|| format!("{} is too large", self.describe()))
    }

    /// The value as an operand of arithmetic. XPath reads a node as a double unless it is cast.
    pub fn numeric(self) -> Result<Self> {
        if self.type_of().is_numeric() { Ok(self) } else { self.convert(Type::Double) }
    }

    /// The conversion of a function's argument, which casts only an untyped value and promotes numbers.
    pub fn convert(self, to: Type) -> Result<Self> {
        match self.type_of() {
            _ if self.is_a(to) => Ok(self),
            Type::Untyped => self.cast(to),
            Type::Integer | Type::Decimal if to == Type::Double => self.cast(to),
            _ => Err(format!("{} is given where an xs:{} is needed", self.describe(), to.name())),
        }
    }

    pub fn cast(self, to: Type) -> Result<Self> {
        let cast = match (&self, to) {
            _ if self.type_of() == to => return Ok(self),
            (_, Type::String) => return Ok(Atomic::String(self.into_text())),
            (_, Type::Untyped) => return Ok(Atomic::Untyped(self.into_text())),
            (Atomic::Untyped(text) | Atomic::String(text), _) => Self::parse(text.trim_ascii(), to),
            (Atomic::Moment(moment), _) => moment.cast(to).map(Atomic::Moment),
            (Atomic::Boolean(value), _) => Self::from_decimal(&Num::Int((*value).into()), to),
            (Atomic::Integer(number) | Atomic::Decimal(number), _) => Self::from_decimal(number, to),
            (Atomic::Double(value), Type::Boolean) => Some(Atomic::Boolean(*value != 0.0 && !value.is_nan())),
            (Atomic::Double(value), _) => double_to_decimal(*value).and_then(|number| Self::from_decimal(&number, to)),
        };
        cast.ok_or_else(|| format!("{} is not an xs:{}", self.describe(), to.name()))
    }

    fn from_decimal(number: &Num, to: Type) -> Option<Self> {
        match to {
            Type::Boolean => Some(Atomic::Boolean(*number != Num::Int(0))),
            Type::Integer => number.round(0, Rounding::Down).ok().map(Atomic::Integer),
            Type::Decimal => Some(Atomic::Decimal(number.clone())),
            Type::Double => Some(Atomic::Double(number.to_float())),
            _ => None,
        }
    }

    fn parse(text: &str, to: Type) -> Option<Self> {
        match to {
            Type::Boolean if matches!(text, "true" | "1") => Some(Atomic::Boolean(true)),
            Type::Boolean if matches!(text, "false" | "0") => Some(Atomic::Boolean(false)),
            Type::Integer if is_decimal(text) && !text.contains('.') => Num::from_text(text).ok().map(Atomic::Integer),
            Type::Decimal if is_decimal(text) => Num::from_text(text).ok().map(Atomic::Decimal),
            Type::Double => parse_double(text).map(Atomic::Double),
            Type::Date | Type::DateTime | Type::Time => Moment::parse(text, to).map(Atomic::Moment),
            _ => None,
        }
    }
}
