//! Keeps the counts and hash totals that CTT and CNT hold.

use super::model::{Field, Total};
use crate::formats::edi::segment::Segment;

/// A hash total keeps its last digits, and at most these.
const MAX_DIGITS: usize = 30;
const MODULUS: u128 = 10u128.pow(MAX_DIGITS as u32);

pub struct Totals<'a>(Vec<(&'a Total, u128)>);

impl<'a> Totals<'a> {
    pub fn new(totals: &'a [Total]) -> Self {
        Self(totals.iter().map(|total| (total, 0)).collect())
    }

    pub fn add(&mut self, segment: &Segment) {
        for (total, sum) in self.0.iter_mut().filter(|(total, _)| total.tag == segment.tag) {
            // X12 adds the digits as they are written, without sign or point.
            let term = total.hashed.map_or(1, |position| {
                let digits = position.value(segment).chars().filter_map(|sign| sign.to_digit(10));
                digits.fold(0, |value, digit| (value * 10 + u128::from(digit)) % MODULUS)
            });
            *sum = (*sum + term) % MODULUS;
        }
    }

    /// What a field must hold after the segments so far, if it is a total.
    pub fn of(&self, field: &Field) -> Option<u128> {
        let wanted = field.total.as_ref()?;
        let (_, sum) = self.0.iter().find(|(total, _)| *total == wanted)?;
        let digits =
            field.length.filter(|_| wanted.hashed.is_some()).map_or(MAX_DIGITS, |(_, most)| most.min(MAX_DIGITS));
        Some(sum % 10u128.pow(digits as u32))
    }
}
