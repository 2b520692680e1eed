//! Calculating without losing a digit.

use std::sync::Arc;

use message_transform_api::{Decimal, MessageTransformFailed, Rounding};
use num_traits::ToPrimitive;

use super::ratio::{Ratio, power_of_ten, with_point};
use super::{Calculated, MAX_DIGITS, MAX_PLACES, Num, too_long};

/// One of `+ - *`, for each kind of number.
struct Operation {
    int: fn(i64, i64) -> Option<i64>,
    decimal: fn(Decimal, Decimal) -> Result<Decimal, MessageTransformFailed>,
    ratio: fn(Ratio, Ratio) -> Ratio,
    float: fn(f64, f64) -> f64,
}

impl Num {
    #[inline]
    fn combine(&self, other: &Num, operation: Operation) -> Calculated {
        if let (Num::Int(left), Num::Int(right)) = (self, other)
            && let Some(result) = (operation.int)(*left, *right)
        {
            return Ok(Num::Int(result));
        }
        let is_whole = |number: &Num| matches!(number.value(), Num::Int(_) | Num::Big(_));
        if self.is_not_finite() || other.is_not_finite() {
            Ok(Num::from_float((operation.float)(self.to_float(), other.to_float())))
        } else if self.is_fraction() || other.is_fraction() || is_whole(self) && is_whole(other) {
            Num::fraction((operation.ratio)(self.ratio()?, other.ratio()?))
        } else {
            (operation.decimal)(self.to_decimal()?, other.to_decimal()?).map(Num::Decimal)
        }
    }

    pub fn is_not_finite(&self) -> bool {
        matches!(self, Num::NotFinite(_))
    }

    fn is_fraction(&self) -> bool {
        matches!(self, Num::Fraction(_))
    }

    fn to_decimal(&self) -> Result<Decimal, MessageTransformFailed> {
        match self.value() {
            Num::Int(int) => Ok((*int).into()),
            Num::Decimal(decimal) => Ok(*decimal),
            _ => self.to_string().parse(),
        }
    }

    fn scale(&self) -> u32 {
        if let Num::Decimal(decimal) = self.value() { decimal.scale() } else { 0 }
    }

    pub fn plus(&self, other: &Num) -> Calculated {
        let ratio = |a: Ratio, b: Ratio| Ratio::new(a.above * &b.below + b.above * &a.below, a.below * b.below);
        self.combine(
            other,
            Operation { int: i64::checked_add, decimal: Decimal::exact_add, ratio, float: |a, b| a + b },
        )
    }

    pub fn minus(&self, other: &Num) -> Calculated {
        let ratio = |a: Ratio, b: Ratio| Ratio::new(a.above * &b.below - b.above * &a.below, a.below * b.below);
        self.combine(
            other,
            Operation { int: i64::checked_sub, decimal: Decimal::exact_sub, ratio, float: |a, b| a - b },
        )
    }

    pub fn times(&self, other: &Num) -> Calculated {
        let ratio = |a: Ratio, b: Ratio| Ratio::new(a.above * b.above, a.below * b.below);
        self.combine(
            other,
            Operation { int: i64::checked_mul, decimal: Decimal::exact_mul, ratio, float: |a, b| a * b },
        )
    }

    /// A decimal if one holds the quotient, with at least the difference of the two scales. Otherwise a fraction.
    pub fn divided_by(&self, divisor: &Num) -> Calculated {
        if *divisor == Num::Int(0) {
            return Err(MessageTransformFailed::new(format!("{self} cannot be divided by zero")));
        }
        if self.is_not_finite() || divisor.is_not_finite() {
            return Ok(Num::from_float(self.to_float() / divisor.to_float()));
        }
        let a = self.ratio()?;
        let b = divisor.ratio()?;
        let quotient = Ratio::new(a.above * b.below, a.below * b.above);
        let decimal = || {
            let below = quotient.below.to_u128().filter(|_| !self.is_fraction() && !divisor.is_fraction())?;
            let least = self.scale().saturating_sub(divisor.scale());
            let scale =
                (least..=MAX_PLACES).find(|scale| 10u128.pow(*scale) % below == 0).filter(|scale| *scale > 0)?;
            Num::decimal(&(&quotient.above * (10u128.pow(scale) / below)), scale)
        };
        decimal().map_or_else(|| Num::fraction(quotient), Ok)
    }

    /// What is left after a division whose quotient is made whole by `mode`.
    pub fn remainder(&self, divisor: &Num, mode: Rounding) -> Calculated {
        if let (Num::Int(left), Num::Int(right @ 1..), Rounding::Down) = (self, divisor, mode) {
            return Ok(Num::Int(left % right));
        }
        self.minus(&self.divided_by(divisor)?.round(0, mode)?.times(divisor)?)
    }

    /// Exact for a whole exponent, and floating point otherwise.
    pub fn power(&self, exponent: &Num) -> Calculated {
        let (Some(count), Ok(base)) = (exponent.to_int(), self.ratio()) else {
            return Ok(Num::from_float(self.to_float().powf(exponent.to_float())));
        };
        let bits = base.above.bits().max(base.below.bits()) - 1;
        let times = u32::try_from(count.unsigned_abs()).map_err(|_| too_long())?;
        if bits * u64::from(times) > 4 * MAX_DIGITS as u64 {
            return Err(too_long());
        }
        let power = Num::fraction(Ratio { above: base.above.pow(times), below: base.below.pow(times) })?;
        if count < 0 { Num::Int(1).divided_by(&power) } else { Ok(power) }
    }

    pub fn negated(&self) -> Calculated {
        match self {
            Num::Spelt(_) if *self == Num::Int(0) => Ok(self.clone()),
            Num::Spelt(spelt) => {
                Num::from_json(&spelt.0.strip_prefix('-').map_or_else(|| format!("-{}", spelt.0), str::to_owned))
            }
            _ => Num::Int(0).minus(self),
        }
    }

    pub fn abs(&self) -> Calculated {
        if self.is_negative() { self.negated() } else { Ok(self.clone()) }
    }

    /// Rounds or pads to exactly `places`.
    pub fn round(&self, places: u32, mode: Rounding) -> Calculated {
        if places > MAX_PLACES {
            return Err(MessageTransformFailed::new(format!("{places} places are more than a decimal's {MAX_PLACES}")));
        }
        if let (Num::Decimal(decimal), 1..) = (self, places)
            && let Ok(rounded) = decimal.round_to(places, mode)
        {
            return Ok(Num::Decimal(rounded));
        }
        let units = self.ratio()?.units(places, mode);
        if places == 0 {
            return Num::whole(units);
        }
        Ok(Num::decimal(&units, places).unwrap_or_else(|| {
            let text = with_point(&units, places as usize).into();
            Num::Spelt(Arc::new((text, Num::Fraction(Arc::new(Ratio::new(units, power_of_ten(places)))))))
        }))
    }
}
