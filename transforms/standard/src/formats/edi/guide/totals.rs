//! Keeps the counts and hash totals that CTT and CNT hold.

use super::model::{Field, Total};
use super::numbers::Digits;
use crate::formats::edi::segment::Segment;
use crate::formats::edi::standard::Standard;

/// X12's hash total keeps its last digits, and at most these.
const MAX_DIGITS: usize = 30;
const MODULUS: i128 = 10i128.pow(MAX_DIGITS as u32);

/// A whole number, and how many of its digits follow the point.
type Sum = (i128, usize);

pub struct Totals<'a> {
    standard: Standard,
    /// `None` once a sum has too many digits to be exact.
    sums: Vec<(&'a Total, Option<Sum>)>,
}

impl<'a> Totals<'a> {
    pub fn new(standard: Standard, totals: &'a [Total]) -> Self {
        Self { standard, sums: totals.iter().map(|total| (total, Some((0, 0)))).collect() }
    }

    pub fn add(&mut self, segment: &Segment) {
        for (total, sum) in self.sums.iter_mut().filter(|(total, _)| total.tag == segment.tag) {
            *sum = sum.and_then(|(units, scale)| match (total.hashed.map(|at| at.value(segment)), self.standard) {
                (None, _) => Some((units + 1, scale)),
                // X12 adds the digits as they are written, without sign or point.
                (Some(text), Standard::X12) => {
                    let digits = text.chars().filter_map(|sign| sign.to_digit(10));
                    let term = digits.fold(0, |value, digit| (value * 10 + i128::from(digit)) % MODULUS);
                    Some(((units + term) % MODULUS, scale))
                }
                (Some(text), Standard::Edifact) => match Digits::parse(text, &['.', ',']) {
                    Some(term) => plus((units, scale), term.units()?),
                    None => Some((units, scale)),
                },
            });
        }
    }

    /// What a field must hold after the segments so far, if it is a total.
    pub fn of(&self, field: &Field) -> Option<Result<Digits, String>> {
        let wanted = field.total.as_ref()?;
        let Some((mut units, scale)) = self.sums.iter().find(|(total, _)| *total == wanted)?.1 else {
            return Some(Err("is the total of numbers that have too many digits".to_owned()));
        };
        if let (Some((_, most)), Some(_), Standard::X12) = (field.length, wanted.hashed, self.standard) {
            units %= 10i128.pow(most.min(MAX_DIGITS) as u32);
        }
        Some(Ok(Digits::of_units(units, scale)))
    }
}

fn plus(one: Sum, other: Sum) -> Option<Sum> {
    let scale = one.1.max(other.1);
    let widened = |(units, own): Sum| units.checked_mul(10i128.checked_pow(u32::try_from(scale - own).ok()?)?);
    Some((widened(one)?.checked_add(widened(other)?)?, scale))
}
