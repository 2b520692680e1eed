//! The numbers of jq programs and templates: exact, and spelt as they came until they are calculated with.

mod arithmetic;
pub(crate) mod notation;
mod ratio;
pub(crate) mod strings;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use message_transform_api::{Decimal, MessageTransformFailed, Number};
use num_bigint::BigInt;
use num_traits::{One, ToPrimitive};
use ratio::{Ratio, power_of_ten};

/// Keeps `1e999999999` and repeated squaring from filling the memory.
const MAX_DIGITS: usize = 5000;
/// The most places that a decimal has.
pub(crate) const MAX_PLACES: u32 = 28;

pub(crate) type Calculated = Result<Num, MessageTransformFailed>;

#[derive(Clone, Debug)]
pub(crate) enum Num {
    Int(i64),
    /// It has at least one place.
    Decimal(Decimal),
    /// A whole number beyond `Int`.
    Big(Arc<BigInt>),
    /// A quotient that no decimal holds. Only writing it rounds it.
    Fraction(Arc<Ratio>),
    /// A number that its value would spell differently: `1E3`, `-0`, or more digits than a decimal has.
    Spelt(Arc<(Box<str>, Num)>),
    /// NaN or an infinity. JSON has neither.
    NotFinite(f64),
}

fn too_long() -> MessageTransformFailed {
    MessageTransformFailed::new(format!("a number has more than {MAX_DIGITS} digits"))
}

impl Num {
    /// Reads what CSV, XML and EDI write too: padding, a plus sign, leading zeros, `.5` and `5.`.
    pub fn from_text(text: &str) -> Calculated {
        let refuse = |_| MessageTransformFailed::new(format!("{:.80} is not a number", format!("{text:?}")));
        Self::from_json(text.parse::<Number>().map_err(refuse)?.as_str())
    }

    /// Reads text that is known to be a JSON number.
    #[inline]
    pub fn from_json(text: &str) -> Calculated {
        Self::from_short(text.as_bytes()).map_or_else(|| Self::from_long(text), Ok)
    }

    /// Up to 18 digits, with no exponent and not negative zero, as nearly every number is.
    #[inline]
    fn from_short(text: &[u8]) -> Option<Num> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let (mut units, mut scale) = (0_i64, 0);
        for (at, byte) in (1..=18).contains(&unsigned.len()).then_some(unsigned)?.iter().enumerate() {
            match byte {
                b'0'..=b'9' => units = units * 10 + i64::from(byte - b'0'),
                b'.' => scale = (unsigned.len() - at - 1) as u32,
                _ => return None,
            }
        }
        if unsigned.len() < text.len() {
            units = (units > 0).then_some(-units)?;
        }
        let decimal = || message_transform_api::rust_decimal::Decimal::new(units, scale).into();
        Some(if scale == 0 { Num::Int(units) } else { Num::Decimal(decimal()) })
    }

    fn from_long(text: &str) -> Calculated {
        let is_negative_zero = text.starts_with("-0") && !text.bytes().any(|byte| matches!(byte, b'1'..=b'9'));
        if !is_negative_zero {
            if let Ok(int) = text.parse() {
                return Ok(Num::Int(int));
            }
            if text.contains('.')
                && !text.contains(['e', 'E'])
                && let Ok(decimal) = text.parse()
            {
                return Ok(Num::Decimal(decimal));
            }
        }
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let exponent = exponent.parse::<i32>().map_err(|_| too_long())?;
        if mantissa.len() + exponent.unsigned_abs() as usize > MAX_DIGITS {
            return Err(too_long());
        }
        let units: BigInt = mantissa.replace('.', "").parse().map_err(|_| too_long())?;
        let value = match u32::try_from(places as i32 - exponent) {
            Ok(scale @ 1..) => Self::decimal(&units, scale)
                .unwrap_or_else(|| Num::Fraction(Arc::new(Ratio::new(units, power_of_ten(scale))))),
            _ => Self::whole(units * power_of_ten((exponent - places as i32).unsigned_abs()))?,
        };
        Ok(Num::Spelt(Arc::new((text.into(), value))))
    }

    /// The shortest decimal that reads back as `float`, as a fraction so that further arithmetic cannot overflow.
    pub fn from_float(float: f64) -> Num {
        let exact = || Self::from_json(&format!("{float:e}")).and_then(|number| Self::fraction(number.ratio()?)).ok();
        float.is_finite().then(exact).flatten().unwrap_or(Num::NotFinite(float))
    }

    fn whole(value: BigInt) -> Calculated {
        match value.to_i64() {
            Some(int) => Ok(Num::Int(int)),
            None if ratio::is_too_long(&value) => Err(too_long()),
            None => Ok(Num::Big(Arc::new(value))),
        }
    }

    fn decimal(units: &BigInt, scale: u32) -> Option<Num> {
        let decimal = message_transform_api::rust_decimal::Decimal::try_from_i128_with_scale(units.to_i128()?, scale);
        Some(Num::Decimal(decimal.ok()?.into()))
    }

    fn fraction(ratio: Ratio) -> Calculated {
        if ratio.below.is_one() {
            Self::whole(ratio.above)
        } else if ratio::is_too_long(&ratio.above) || ratio::is_too_long(&ratio.below) {
            Err(MessageTransformFailed::new(format!("a fraction has more than {MAX_DIGITS} digits; round it earlier")))
        } else {
            Ok(Num::Fraction(Arc::new(ratio)))
        }
    }

    fn value(&self) -> &Num {
        if let Num::Spelt(spelt) = self { &spelt.1 } else { self }
    }

    fn ratio(&self) -> Result<Ratio, MessageTransformFailed> {
        Ok(match self {
            Num::Int(int) => Ratio::whole((*int).into()),
            Num::Big(big) => Ratio::whole(BigInt::clone(big)),
            Num::Decimal(decimal) => {
                let units = message_transform_api::rust_decimal::Decimal::from(*decimal).mantissa();
                Ratio::new(units.into(), power_of_ten(decimal.scale()))
            }
            Num::Fraction(ratio) => Ratio::clone(ratio),
            Num::Spelt(spelt) => return spelt.1.ratio(),
            Num::NotFinite(_) => return Err(MessageTransformFailed::new(format!("{self} is not a finite number"))),
        })
    }

    /// The same value in the form whose arithmetic is not limited to a decimal's digits.
    #[cfg(feature = "xml-validation")]
    pub fn to_fraction(&self) -> Calculated {
        Ok(Num::Fraction(Arc::new(self.ratio()?)))
    }

    /// The value, if it is whole and not too large.
    pub fn to_int(&self) -> Option<i64> {
        match self.value() {
            Num::Int(int) => Some(*int),
            other => other.ratio().ok().filter(|ratio| ratio.below.is_one())?.above.to_i64(),
        }
    }

    pub fn to_float(&self) -> f64 {
        match self {
            Num::Int(int) => *int as f64,
            Num::NotFinite(float) => *float,
            other => other.to_string().parse().unwrap_or(f64::NAN),
        }
    }

    pub fn is_negative(&self) -> bool {
        *self < Num::Int(0)
    }
}

impl fmt::Display for Num {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Num::Int(int) => write!(f, "{int}"),
            Num::Decimal(decimal) => decimal.fmt(f),
            Num::Big(big) => write!(f, "{big}"),
            Num::Fraction(ratio) => write!(f, "{ratio}"),
            Num::Spelt(spelt) => f.write_str(&spelt.0),
            Num::NotFinite(float) if float.is_nan() => f.write_str("nan"),
            Num::NotFinite(float) => f.write_str(if *float < 0.0 { "-infinite" } else { "infinite" }),
        }
    }
}

/// By value. NaN is less than every other number, so that sorting is sound.
impl Ord for Num {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |number: &Num| match number {
            Num::NotFinite(float) if float.is_nan() => -2,
            Num::NotFinite(float) => float.signum() as i8,
            _ => 0,
        };
        match (self.value(), other.value()) {
            (Num::Int(left), Num::Int(right)) => left.cmp(right),
            (Num::Decimal(left), Num::Decimal(right)) => left.cmp(right),
            (Num::Decimal(left), Num::Int(right)) => left.cmp(&(*right).into()),
            (Num::Int(left), Num::Decimal(right)) => Decimal::from(*left).cmp(right),
            (left, right) => match (left.ratio(), right.ratio()) {
                (Ok(left), Ok(right)) => (left.above * right.below).cmp(&(right.above * left.below)),
                _ => rank(left).cmp(&rank(right)),
            },
        }
    }
}

impl PartialOrd for Num {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Num {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Num {}
