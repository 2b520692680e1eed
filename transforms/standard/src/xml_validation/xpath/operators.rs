//! Comparisons and arithmetic.

use std::cmp::Ordering;

use message_transform_api::Rounding;

use super::Result;
use super::atomic::{Atomic, Type, exact};
use crate::number::{Calculated, Num};

#[derive(Clone, Copy)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// Compares as `eq` and `lt` do. NaN has no order.
pub(super) fn order(left: &Atomic, right: &Atomic) -> Result<Option<Ordering>> {
    use Atomic::{Boolean, Decimal, Integer, Moment, String, Untyped};
    Ok(match (left, right) {
        (Untyped(left) | String(left), Untyped(right) | String(right)) => Some(left.cmp(right)),
        (Integer(left) | Decimal(left), Integer(right) | Decimal(right)) => Some(left.cmp(right)),
        (Boolean(left), Boolean(right)) => Some(left.cmp(right)),
        (Moment(left), Moment(right)) if left.kind == right.kind => Some(left.instant().cmp(&right.instant())),
        _ => match left.as_double().zip(right.as_double()) {
            Some((left, right)) => left.partial_cmp(&right),
            None => return Err(format!("{} cannot be compared with {}", left.describe(), right.describe())),
        },
    })
}

/// Compares as `=` and `<` do, where an untyped value takes the type of the other.
pub(super) fn general_order(left: &Atomic, right: &Atomic) -> Result<Option<Ordering>> {
    let like = |other: Type| if other.is_numeric() { Type::Double } else { other };
    match (left.type_of(), right.type_of()) {
        (Type::Untyped, other) => order(&left.borrowed().cast(like(other))?, right),
        (other, Type::Untyped) => order(left, &right.borrowed().cast(like(other))?),
        _ => order(left, right),
    }
}

impl Comparison {
    pub fn holds(self, order: Option<Ordering>) -> bool {
        match self {
            Comparison::Equal => order.is_some_and(Ordering::is_eq),
            Comparison::NotEqual => order.is_none_or(Ordering::is_ne),
            Comparison::Less => order.is_some_and(Ordering::is_lt),
            Comparison::LessOrEqual => order.is_some_and(Ordering::is_le),
            Comparison::Greater => order.is_some_and(Ordering::is_gt),
            Comparison::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    DivideWhole,
    Modulo,
}

impl Arithmetic {
    pub fn apply<'a>(self, left: Atomic<'a>, right: Atomic<'a>) -> Result<Atomic<'a>> {
        use Atomic::{Decimal, Integer};
        let left = left.numeric()?;
        let right = right.numeric()?;
        if let (Integer(a) | Decimal(a), Integer(b) | Decimal(b)) = (&left, &right) {
            // A result with more digits than a decimal holds is calculated again as a fraction.
            let result = exact(self.exactly(a, b).or_else(|_| self.exactly(&a.to_fraction()?, &b.to_fraction()?)))?;
            let stays_whole = matches!((&left, &right), (Integer(_), Integer(_))) && self != Arithmetic::Divide;
            return Ok(if stays_whole || self == Arithmetic::DivideWhole { Integer(result) } else { Decimal(result) });
        }
        let [a, b] = [left, right].map(|number| number.as_double().unwrap_or(f64::NAN));
        Ok(Atomic::Double(match self {
            Arithmetic::Add => a + b,
            Arithmetic::Subtract => a - b,
            Arithmetic::Multiply => a * b,
            Arithmetic::Divide => a / b,
            Arithmetic::DivideWhole => return Atomic::Double(a / b).cast(Type::Integer),
            Arithmetic::Modulo => a % b,
        }))
    }

    fn exactly(self, a: &Num, b: &Num) -> Calculated {
        match self {
            Arithmetic::Add => a.plus(b),
            Arithmetic::Subtract => a.minus(b),
            Arithmetic::Multiply => a.times(b),
            Arithmetic::Divide => a.divided_by(b),
            Arithmetic::DivideWhole => a.divided_by(b)?.round(0, Rounding::Down),
            Arithmetic::Modulo => a.remainder(b, Rounding::Down),
        }
    }
}
