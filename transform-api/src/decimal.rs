//! Money: exact, or an error.

use std::fmt;
use std::str::FromStr;

use num_bigint::{BigInt, Sign};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::MessageTransformFailed;
use crate::json::{deserialize_number, serialize_number};
use crate::number::Digits;

type Exact = Result<Decimal, MessageTransformFailed>;

/// A decimal of up to 28 digits that keeps its scale: `12.50` stays `12.50`.
///
/// It has no operators, because they could only round or panic. Comparison is by value.
///
/// ```
/// # use message_transform_api::prelude::*;
/// let price: Decimal = "12.50".parse()?;
/// assert_eq!(price.exact_mul(3.into())?.to_string(), "37.50");
/// assert_eq!(price.div_to(3.into(), 2, Rounding::HalfUp)?.to_string(), "4.17");
/// # Ok::<(), MessageTransformFailed>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal(rust_decimal::Decimal);

/// Which way a value between two results goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rounding {
    /// To the nearer; a half goes away from zero.
    HalfUp,
    /// To the nearer; a half goes to the even digit.
    HalfEven,
    /// Away from zero.
    Up,
    /// Towards zero.
    Down,
    /// To the greater.
    Ceiling,
    /// To the lesser.
    Floor,
}

impl Decimal {
    /// Zero, with no places.
    pub const ZERO: Decimal = Decimal(rust_decimal::Decimal::ZERO);

    fn from_scaled(size: i128, scale: u32) -> Option<Self> {
        rust_decimal::Decimal::try_from_i128_with_scale(size, scale).ok().map(Self)
    }

    /// The value as a whole number of units of `scale` places, which is at least its own.
    fn units(self, scale: u32) -> Option<i128> {
        self.0.mantissa().checked_mul(10i128.checked_pow(scale - self.scale())?)
    }

    fn aligned(self, other: Self, combine: fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let scale = self.scale().max(other.scale());
        Self::from_scaled(combine(self.units(scale)?, other.units(scale)?)?, scale)
    }

    /// How many digits follow the point.
    pub fn scale(self) -> u32 {
        self.0.scale()
    }

    /// Whether it is less than zero.
    pub fn is_sign_negative(self) -> bool {
        self.0.mantissa() < 0
    }

    /// The sum, with the greater scale of the two.
    pub fn exact_add(self, other: Self) -> Exact {
        self.aligned(other, i128::checked_add).ok_or_else(|| too_long(format_args!("{self} + {other}")))
    }

    /// The difference, with the greater scale of the two.
    pub fn exact_sub(self, other: Self) -> Exact {
        self.aligned(other, i128::checked_sub).ok_or_else(|| too_long(format_args!("{self} - {other}")))
    }

    /// The product, with the sum of the two scales.
    pub fn exact_mul(self, other: Self) -> Exact {
        let size = self.0.mantissa().checked_mul(other.0.mantissa());
        size.and_then(|size| Self::from_scaled(size, self.scale() + other.scale()))
            .ok_or_else(|| too_long(format_args!("{self} * {other}")))
    }

    /// Rounds or pads to exactly `places`.
    pub fn round_to(self, places: u32, mode: Rounding) -> Exact {
        use rust_decimal::RoundingStrategy::*;
        let strategy = match mode {
            Rounding::HalfUp => MidpointAwayFromZero,
            Rounding::HalfEven => MidpointNearestEven,
            Rounding::Up => AwayFromZero,
            Rounding::Down => ToZero,
            Rounding::Ceiling => ToPositiveInfinity,
            Rounding::Floor => ToNegativeInfinity,
        };
        let rounded = Self(self.0.round_dp_with_strategy(places, strategy));
        (rounded.units(places).and_then(|size| Self::from_scaled(size, places)))
            .ok_or_else(|| too_long(format_args!("{self} to {places} places")))
    }

    /// The quotient, rounded once to exactly `places`.
    pub fn div_to(self, divisor: Self, places: u32, mode: Rounding) -> Exact {
        if divisor == Self::ZERO {
            return Err(MessageTransformFailed::new(format!("{self} cannot be divided by zero")));
        }
        let overflow = || too_long(format_args!("{self} / {divisor} to {places} places"));
        if places > rust_decimal::Decimal::MAX_SCALE {
            return Err(overflow());
        }
        let shifted = |value: Self, by: u32| BigInt::from(value.0.mantissa().abs()) * BigInt::from(10).pow(by);
        let (above, below) = (shifted(self, divisor.scale() + places), shifted(divisor, self.scale()));
        let (quotient, twice_the_rest) = (&above / &below, &above % &below * 2u8);
        let negative = self.is_sign_negative() != divisor.is_sign_negative();
        let away = twice_the_rest.sign() != Sign::NoSign
            && match mode {
                Rounding::HalfUp => twice_the_rest >= below,
                Rounding::HalfEven => twice_the_rest > below || twice_the_rest == below && quotient.bit(0),
                Rounding::Up => true,
                Rounding::Down => false,
                Rounding::Ceiling => !negative,
                Rounding::Floor => negative,
            };
        let size = i128::try_from(quotient + u8::from(away)).map_err(|_| overflow())?;
        Self::from_scaled(if negative { -size } else { size }, places).ok_or_else(overflow)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (size, scale) = Digits::parse(text)?.scaled()?;
        Self::from_scaled(size, scale)
    }
}

fn too_long(what: fmt::Arguments) -> MessageTransformFailed {
    MessageTransformFailed::new(format!("{what} does not fit a decimal's 28 digits"))
}

impl FromStr for Decimal {
    type Err = MessageTransformFailed;

    fn from_str(text: &str) -> Exact {
        Self::parse(text).ok_or_else(|| match Digits::parse(text) {
            Some(_) => too_long(format_args!("{text}")),
            None => MessageTransformFailed::new(format!("{text:?} is not a decimal")),
        })
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The formatter's options are ignored, since `{:.2}` would cut digits off.
        let (mut text, mut start) = ([0; 32], 32);
        let mut prepend = |byte| {
            start -= 1;
            text[start] = byte;
        };
        let (mut rest, mut digits) = (self.0.mantissa().unsigned_abs(), 0);
        while rest > 0 || digits <= self.scale() {
            // Dividing 128 bits is many times slower.
            let tens = u64::try_from(rest).map_or_else(|_| rest / 10, |small| (small / 10).into());
            prepend(b'0' + (rest - tens * 10) as u8);
            (rest, digits) = (tens, digits + 1);
            if digits == self.scale() {
                prepend(b'.');
            }
        }
        if self.0.is_sign_negative() {
            prepend(b'-');
        }
        f.write_str(str::from_utf8(&text[start..]).map_err(|_| fmt::Error)?)
    }
}

impl From<i64> for Decimal {
    fn from(value: i64) -> Self {
        Self(value.into())
    }
}

impl From<rust_decimal::Decimal> for Decimal {
    fn from(value: rust_decimal::Decimal) -> Self {
        Self(value)
    }
}

impl From<Decimal> for rust_decimal::Decimal {
    fn from(value: Decimal) -> Self {
        value.0
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_number(&self.to_string(), serializer)
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_number(deserializer, "a decimal of up to 28 digits", Self::parse)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Rounding::*;

    fn d(text: &str) -> Decimal {
        text.parse().unwrap()
    }

    #[test]
    fn arithmetic_keeps_scale() {
        assert_eq!(d("12.50").exact_mul(d("0")).unwrap().to_string(), "0.00");
        assert_eq!(d("1.1").exact_mul(d("3")).unwrap().to_string(), "3.3");
        assert_eq!(d("0.00").exact_add(d("5")).unwrap().to_string(), "5.00");
        assert_eq!(d("1.5").exact_sub(d("1.50")).unwrap().to_string(), "0.00");
        assert_eq!(d("1.25E3").to_string(), "1250");
    }

    #[test]
    fn it_is_written_as_rust_decimal_writes_it() {
        for units in [0, 1, -7, 10, 12_345, -(1 << 63), 1 << 64, (1 << 96) - 1, 1 - (1 << 96)] {
            for scale in 0..=28 {
                let theirs = rust_decimal::Decimal::from_i128_with_scale(units, scale);
                assert_eq!(Decimal(theirs).to_string(), theirs.to_string());
            }
        }
    }

    #[test]
    fn a_lost_digit_is_an_error() {
        assert!("0.12345678901234567890123456789".parse::<Decimal>().is_err());
        assert!(d("79228162514264337593543950335").exact_add(d("1")).is_err());
        assert!(d("10000000000000000000000000000").exact_add(d("0.1")).is_err());
        assert!(d("0.000000000000001").exact_mul(d("0.00000000000001")).is_err());
        assert!(d("1").round_to(u32::MAX, HalfUp).is_err());
        assert!(d("1").div_to(d("0.0"), 2, HalfUp).is_err());
    }

    #[test]
    fn rounding_and_division_agree_on_each_mode() {
        let values = ["1.005", "-1.015", "-0.001", "7", "0.000"];
        for (mode, wanted) in [
            (HalfUp, ["1.01", "-1.02", "0.00", "7.00", "0.00"]),
            (HalfEven, ["1.00", "-1.02", "0.00", "7.00", "0.00"]),
            (Up, ["1.01", "-1.02", "-0.01", "7.00", "0.00"]),
            (Down, ["1.00", "-1.01", "0.00", "7.00", "0.00"]),
            (Ceiling, ["1.01", "-1.01", "0.00", "7.00", "0.00"]),
            (Floor, ["1.00", "-1.02", "-0.01", "7.00", "0.00"]),
        ] {
            assert_eq!(values.map(|value| d(value).round_to(2, mode).unwrap().to_string()), wanted, "{mode:?}");
            assert_eq!(values.map(|value| d(value).div_to(d("1.0"), 2, mode).unwrap().to_string()), wanted);
        }
    }
}
