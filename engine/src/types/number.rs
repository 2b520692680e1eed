//! A JSON number of any length, for exact comparisons.

use std::cmp::Ordering;
use std::fmt;

use num_bigint::BigUint;

/// `digits` times ten to the power of `exponent`. Equal numbers have equal fields.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct ExactNumber {
    /// -1, 0 or 1.
    sign: i8,
    /// With no zero at either end.
    digits: String,
    exponent: i128,
}

impl ExactNumber {
    /// `text` must be a JSON number. An exponent saturates at 64 bits.
    pub fn of(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent = exponent.parse().unwrap_or(if exponent.starts_with('-') { i64::MIN } else { i64::MAX });
        let unsigned = mantissa.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut digits: String = whole.chars().chain(fraction.chars()).skip_while(|digit| *digit == '0').collect();
        let length = digits.trim_end_matches('0').len();
        if length == 0 {
            return Self::default();
        }
        let exponent = i128::from(exponent) + (digits.len() - length) as i128 - fraction.len() as i128;
        digits.truncate(length);
        Self { sign: if text.starts_with('-') { -1 } else { 1 }, digits, exponent }
    }

    pub fn is_integer(&self) -> bool {
        self.exponent >= 0
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let places = |number: &Self| number.exponent + number.digits.len() as i128;
        let sizes = places(self).cmp(&places(other)).then_with(|| self.digits.cmp(&other.digits));
        self.sign.cmp(&other.sign).then(if self.sign < 0 { sizes.reverse() } else { sizes })
    }

    /// A test for the multiples of this number, unless it is zero. The test's time is linear in its input.
    pub fn multiples(&self) -> Option<impl Fn(&Self) -> bool + use<>> {
        let (divisor, exponent): (BigUint, _) = (self.digits.parse().ok()?, self.exponent);
        Some(move |number: &Self| {
            // The digits do not end in zero, so a number with more decimals than the divisor is no multiple.
            let Ok(zeros) = u128::try_from(number.exponent - exponent) else { return number.sign == 0 };
            let remainder = number.digits.as_bytes().chunks(18).fold(BigUint::ZERO, |remainder, chunk| {
                let value = chunk.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'));
                (remainder * 10_u64.pow(chunk.len() as u32) + value) % &divisor
            });
            // Further zeros add only twos and fives, and the divisor has fewer of those than it has bits.
            let zeros = zeros.min(divisor.bits().into()) as u32;
            remainder * BigUint::from(10_u8).pow(zeros) % &divisor == BigUint::ZERO
        })
    }
}

impl fmt::Display for ExactNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}e{}", if self.sign < 0 { "-" } else { "" }, self.digits, self.exponent)
    }
}
