//! Fractions of big integers.

use std::fmt;

use message_transform_api::{Decimal, Rounding, rust_decimal};
use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{One, Signed, Zero};

use super::{MAX_DIGITS, MAX_PLACES};

/// As many as tell any two doubles apart.
const LEAST_SIGNIFICANT_DIGITS: i64 = 17;

/// In lowest terms, with `below` positive.
#[derive(Clone, Debug)]
pub(crate) struct Ratio {
    pub(super) above: BigInt,
    pub(super) below: BigInt,
}

pub(super) fn power_of_ten(exponent: u32) -> BigInt {
    BigInt::from(10).pow(exponent)
}

pub(super) fn is_too_long(value: &BigInt) -> bool {
    value.bits() as f64 * std::f64::consts::LOG10_2 > (MAX_DIGITS + 1) as f64
}

/// Writes a whole number of units with a point before the last `places` digits.
pub(super) fn with_point(units: &BigInt, places: usize) -> String {
    let digits = units.magnitude().to_string();
    let digits = "0".repeat((places + 1).saturating_sub(digits.len())) + &digits;
    let (whole, fraction) = digits.split_at(digits.len() - places);
    format!("{}{whole}{}{fraction}", if units.is_negative() { "-" } else { "" }, if places > 0 { "." } else { "" })
}

impl Ratio {
    /// `below` is not zero.
    pub(super) fn new(above: BigInt, below: BigInt) -> Self {
        let common = above.gcd(&below) * below.signum();
        Self { above: above / &common, below: below / common }
    }

    pub(super) fn whole(above: BigInt) -> Self {
        Self { above, below: BigInt::one() }
    }

    /// The value in units of `places` places.
    pub(super) fn units(&self, places: u32, mode: Rounding) -> BigInt {
        let (quotient, rest) = (&self.above * power_of_ten(places)).div_rem(&self.below);
        // Every mode depends only on the sign, the parity and which side of the half the rest is on.
        // A small decimal that agrees in those leaves the modes to the SDK.
        let hundredths = if rest.is_zero() { 0 } else { 50 + 25 * (rest.abs() * 2u8).cmp(&self.below) as i64 };
        let sign = if self.above.is_negative() { -1 } else { 1 };
        let odd = sign * i64::from(quotient.is_odd());
        let stand_in = Decimal::from(rust_decimal::Decimal::new(odd * 100 + sign * hundredths, 2));
        if stand_in.round_to(0, mode) == Ok(odd.into()) { quotient } else { quotient + sign }
    }
}

/// Rounded to the digits that a decimal has, with no zeros at the end. A tiny value gets more places.
impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.above.is_zero() {
            return f.write_str("0");
        }
        let length = |value: &BigInt| value.magnitude().to_string().len() as i64;
        let whole = &self.above / &self.below;
        let places = match whole.is_zero() {
            true => i64::from(MAX_PLACES).max(length(&(&self.below / &self.above)) + LEAST_SIGNIFICANT_DIGITS - 1),
            false => (i64::from(MAX_PLACES) - length(&whole)).max(1),
        };
        let text = with_point(&self.units(places as u32, Rounding::HalfEven), places as usize);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}
