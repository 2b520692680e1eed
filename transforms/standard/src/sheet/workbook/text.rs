//! A cell's value as text: numbers with the digits that the cell shows, and dates and times as in ISO 8601.

use std::borrow::Cow;

use message_transform_api::chrono::{Datelike, NaiveDate, TimeDelta};

use super::number_format::{NumberFormat, Parts};
use super::{Sheet, Value};

pub(super) const AS_TEXT: &str = "format the column as Text and type it again";
/// In milliseconds.
const DAY: i64 = 86_400_000;

pub(crate) struct Text<'a> {
    pub shown: Cow<'a, str>,
    /// The value itself, if it is a percentage or the format hides some of it.
    pub stored: Option<String>,
    pub hides_digits: bool,
}

impl<'a> Text<'a> {
    fn whole(text: impl Into<Cow<'a, str>>) -> Self {
        Self { shown: text.into(), stored: None, hides_digits: false }
    }
}

impl Sheet {
    /// Whether it is a number whose point, if it shows one, is a decimal mark.
    pub(crate) fn shows_decimal(&self, value: &Value) -> bool {
        matches!(value, Value::Number { style, .. } if !self.format(*style).has_literal_point())
    }

    /// The error completes a sentence about the cell.
    pub(crate) fn text<'a>(&self, value: &'a Value) -> Result<Text<'a>, String> {
        match value {
            Value::Text(text) => Ok(Text::whole(&**text)),
            Value::Bool(truth) => Ok(Text::whole(truth.to_string())),
            Value::Number { value, style, is_formula, .. } => number(*value, *is_formula, self.format(*style)),
            Value::Date { serial, style } => date(*serial, self.format(*style).parts(), self.is_1904)
                .ok_or_else(|| format!("is formatted as a date or time, but its number {serial:?} is none")),
            Value::IsoDate { text, style } => Ok(iso_date(text, self.format(*style).parts())),
            Value::Error(error) => Err(format!("holds the error {error:.80}")),
            Value::Uncalculated => Err("is a formula with no saved result; save it from a spreadsheet".to_owned()),
            Value::Merged(_) => Err("is merged with another cell; unmerge them and fill in each".to_owned()),
        }
    }
}

/// The 15 digits that a spreadsheet keeps, with no exponent. Further digits come from binary fractions.
pub(super) fn stored_number(number: f64) -> Result<String, String> {
    if number.is_nan() || number.abs() >= 1e15 {
        return Err(format!("has more digits than a spreadsheet keeps; {AS_TEXT}"));
    }
    // Adding 0 makes 0 of -0.
    let shortest = (number + 0.0).to_string();
    if shortest.len() <= 15 {
        return Ok(shortest);
    }
    Ok(format!("{number:.14e}").parse().unwrap_or(number).to_string())
}

fn significant_digits(number: &str) -> usize {
    number.trim_start_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count()
}

/// Subtraction moves the error of binary fractions up into the 15 digits: 100.1 - 100 is 0.0999999999999943. A cell
/// with no format shows at most 10 digits and 9 places, and so 0.1. Only an error after a run of zeros or nines is
/// dropped.
fn without_noise(stored: &str) -> Option<String> {
    let (_, fraction) = stored.split_once('.')?;
    let digits = significant_digits(stored);
    let places = (fraction.len() + 10).checked_sub(digits).filter(|_| digits >= 13)?.max(6);
    let number: f64 = stored.parse().ok()?;
    let fewer = if number.abs() > 0.0009 { places.min(9) } else { places };
    [places, fewer].into_iter().find_map(|places| {
        let rounded = format!("{number:.places$}");
        let is_noise = fraction.len() > places && rounded.ends_with("0000");
        is_noise.then(|| rounded.trim_end_matches('0').trim_end_matches('.').to_owned())
    })
}

/// Whether the number itself shows that nobody typed it: it has more than 15 digits, or it is the difference of two far
/// larger ones. That has many zero bits at its end, and is as near to `clean` as its other bits allow.
fn is_calculated(number: f64, clean: &str) -> bool {
    let zero_bits = number.to_bits().trailing_zeros().min(52);
    let last_bit = (number.abs().next_up() - number.abs()) * 2f64.powi(zero_bits as i32);
    let is_near = clean.parse().is_ok_and(|clean: f64| (number - clean).abs() <= 4.0 * last_bit);
    significant_digits(&number.to_string()) > 15 || zero_bits >= 12 && is_near
}

/// Whether its last digits are noise if it is a formula's result, but may else have been typed.
pub(super) fn may_be_noise(number: f64) -> bool {
    // This spares nearly all numbers from being written out.
    let is_short = (number * 1e4).round() / 1e4 == number;
    let clean = || without_noise(&stored_number(number).ok()?);
    !is_short && clean().is_some_and(|clean| !is_calculated(number, &clean))
}

fn number<'a>(number: f64, is_formula: bool, format: &NumberFormat) -> Result<Text<'a>, String> {
    let stored = stored_number(number)?;
    let clean = without_noise(&stored).filter(|clean| is_formula || is_calculated(number, clean));
    let Some((shown, is_rounded)) = format.show(&stored) else {
        return Ok(match clean {
            Some(clean) => Text { shown: clean.into(), stored: Some(stored), hides_digits: false },
            None => Text::whole(stored),
        });
    };
    let is_only_noise = || clean.and_then(|clean| format.show(&clean)) == Some((shown.clone(), false));
    let hides_digits = is_rounded && !is_only_noise();
    let stored = (is_rounded || shown.ends_with('%')).then_some(stored);
    Ok(Text { shown: shown.into(), stored, hides_digits })
}

fn date<'a>(serial: f64, parts: Option<Parts>, is_1904: bool) -> Option<Text<'a>> {
    // This is beyond the year 9999, and far from an overflow.
    let moment = (serial.abs() < 1e7).then(|| (serial * DAY as f64).round() as i64)?;
    let own = Parts { date: moment >= DAY, time: moment % DAY != 0, is_elapsed: false, milliseconds: true };
    let parts = parts.unwrap_or(Parts { time: own.time || !own.date, ..own });
    let is_in_seconds = parts.time && !parts.milliseconds;
    let rounded = if is_in_seconds { (moment + 500 * moment.signum()) / 1000 * 1000 } else { moment };
    let shown = write_moment(rounded, parts, is_1904)?;
    let all = Parts { date: parts.date || own.date, time: parts.time || own.time, ..parts };
    let stored = write_moment(moment, all, is_1904).filter(|stored| *stored != shown);
    // Nobody misses a part of a second.
    let hides_digits = stored.is_some() && !parts.is_elapsed && (all.date, all.time) != (parts.date, parts.time);
    Some(Text { shown: shown.into(), stored, hides_digits })
}

/// `moment` is in milliseconds since the epoch.
fn write_moment(moment: i64, parts: Parts, is_1904: bool) -> Option<String> {
    if parts.is_elapsed {
        return Some(format!("{}{}", if moment < 0 { "-" } else { "" }, clock(moment.abs())));
    }
    if moment < 0 {
        return None;
    }
    Some(match (parts.date, parts.time) {
        (true, true) => format!("{}T{}", day(moment / DAY, is_1904)?, clock(moment % DAY)),
        (true, false) => day(moment / DAY, is_1904)?.to_string(),
        (false, _) => clock(moment % DAY),
    })
}

fn day(serial: i64, is_1904: bool) -> Option<NaiveDate> {
    let epoch = match serial {
        _ if is_1904 => NaiveDate::from_ymd_opt(1904, 1, 1),
        // Excel counts a 0 January and a 29 February 1900.
        0 | 60 => None,
        1..60 => NaiveDate::from_ymd_opt(1899, 12, 31),
        _ => NaiveDate::from_ymd_opt(1899, 12, 30),
    };
    epoch?.checked_add_signed(TimeDelta::days(serial)).filter(|date| date.year() <= 9999)
}

fn clock(milliseconds: i64) -> String {
    let seconds = milliseconds / 1000;
    let text = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if milliseconds % 1000 == 0 { text } else { format!("{text}.{:03}", milliseconds % 1000) }
}

/// Strict workbooks store dates as text.
fn iso_date(text: &str, parts: Option<Parts>) -> Text<'_> {
    let (shown, hides_digits) = match (text.split_once('T'), parts) {
        (Some((date, time)), Some(Parts { time: false, .. })) => (date, time.contains(|c| matches!(c, '1'..='9'))),
        (Some((date, time)), Some(Parts { date: false, is_elapsed: false, .. })) => (time, date > "1900"),
        _ => (text, false),
    };
    Text { shown: shown.into(), stored: hides_digits.then(|| text.to_owned()), hides_digits }
}
