//! Moves numbers between EDI and JSON as digits, so that none is ever rounded.

use std::fmt;

use super::model::{Field, Kind};

/// No element is long enough for a larger exponent.
const MAX_EXPONENT: u32 = 99;

pub struct Digits {
    is_negative: bool,
    /// With no zeros in front.
    digits: String,
    /// How many places follow the point.
    scale: usize,
    /// How many digits the text had, which is its length in EDI. With an exponent, how many it has written out.
    pub length: usize,
}

impl Digits {
    /// Reads a number with any of these decimal marks. With none, it also has no exponent.
    pub fn parse(text: &str, marks: &[char]) -> Option<Self> {
        let unsigned = text.strip_prefix('-');
        let rest = unsigned.unwrap_or(text);
        let (rest, exponent) = match rest.split_once(['E', 'e']).filter(|_| !marks.is_empty()) {
            Some((rest, exponent)) => {
                (rest, exponent.parse::<i32>().ok().filter(|it| it.unsigned_abs() <= MAX_EXPONENT)?)
            }
            None => (rest, 0),
        };
        let (whole, fraction) = rest.split_once(marks).unwrap_or((rest, ""));
        let mut digits = [whole, fraction].concat();
        let length = digits.len();
        if length == 0 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let shift = exponent.unsigned_abs() as usize;
        let scale = if exponent < 0 { fraction.len() + shift } else { fraction.len().saturating_sub(shift) };
        digits.extend(std::iter::repeat_n('0', if exponent > 0 { shift.saturating_sub(fraction.len()) } else { 0 }));
        digits.drain(..digits.len() - digits.trim_start_matches('0').len());
        let length = length.max(digits.len()).max(scale);
        Some(Self { is_negative: unsigned.is_some(), digits, scale, length })
    }

    /// The last `scale` digits of `units` follow the point.
    pub fn of_units(units: i128, scale: usize) -> Self {
        let digits = if units == 0 { String::new() } else { units.unsigned_abs().to_string() };
        Self { is_negative: units < 0, length: digits.len().max(scale), digits, scale }
    }

    /// The reverse of `of_units`, if it fits.
    pub fn units(&self) -> Option<(i128, usize)> {
        let units: i128 = if self.digits.is_empty() { 0 } else { self.digits.parse().ok()? };
        Some((if self.is_negative { -units } else { units }, self.scale))
    }

    pub fn has_value_of(&self, other: &Self) -> bool {
        let whole = |it: &Self| it.digits.len() as isize - it.scale as isize;
        self.digits.trim_end_matches('0') == other.digits.trim_end_matches('0')
            && (self.digits.is_empty() || self.is_negative == other.is_negative && whole(self) == whole(other))
    }

    pub fn with_scale(self, scale: usize) -> Self {
        Self { scale, ..self }
    }

    /// The places that it needs, without zeros at the end.
    pub fn places(&self) -> usize {
        match self.digits.trim_end_matches('0').len() {
            0 => 0,
            significant => self.scale.saturating_sub(self.digits.len() - significant),
        }
    }

    /// Adds or drops zeros at the end. `scale` must be at least `places`.
    fn rescale(&mut self, scale: usize) {
        if !self.digits.is_empty() {
            let length = self.digits.len() + scale - self.scale;
            self.digits.extend(std::iter::repeat_n('0', scale.saturating_sub(self.scale)));
            self.digits.truncate(length);
        }
        self.scale = scale;
    }

    /// Pushes it with at least `least` digits.
    fn push(&self, least: usize, mark: char, text: &mut impl Extend<u8>) {
        let length = self.digits.len().max(self.scale).max(least);
        let mut digits = std::iter::repeat_n(b'0', length - self.digits.len()).chain(self.digits.bytes());
        text.extend(self.is_negative.then_some(b'-'));
        text.extend(digits.by_ref().take(length - self.scale));
        text.extend((self.scale > 0).then_some(if mark == ',' { b',' } else { b'.' }));
        text.extend(digits);
    }

    pub fn push_json(&self, json: &mut Vec<u8>) {
        self.push(self.scale + 1, '.', json);
    }

    /// The text of an element. It may be too long, which the caller's check of lengths reports.
    pub fn into_edi(mut self, field: &Field, mark: char, leading_zero: bool) -> Result<String, String> {
        let (least, most) = field.length.unwrap_or((1, usize::MAX));
        let allowed = if let Kind::Implied(places) = field.kind { Some(places) } else { field.decimals };
        if let Some(allowed) = allowed.filter(|allowed| self.places() > *allowed) {
            return Err(format!("has more than {allowed} decimal places; round it in the mapping"));
        }
        if let Kind::Implied(places) = field.kind {
            self.rescale(places);
            self.scale = 0;
        } else {
            // Zeros at the end are kept where there is room for them.
            let whole = self.digits.len().saturating_sub(self.scale).max(usize::from(leading_zero));
            let room = most.saturating_sub(whole).min(allowed.unwrap_or(usize::MAX));
            self.rescale(self.scale.min(room).max(self.places()));
        }
        let mut text = Vec::new();
        self.push(least.max(self.scale + usize::from(leading_zero)), mark, &mut text);
        Ok(text.into_iter().map(char::from).collect())
    }
}

impl fmt::Display for Digits {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = Vec::new();
        self.push_json(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}
