//! Reading and writing dates by strftime patterns, without the guesses that chrono would make.

use std::fmt::{Display, Write};

use message_transform_api::chrono::format::{
    DelayedFormat, Fixed, Item, Numeric, Pad, Parsed, StrftimeItems, parse_and_remainder,
};
use message_transform_api::chrono::{
    DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta,
};
use message_transform_api::prelude::*;

/// A date or time, with only the parts that its text gave.
pub(crate) enum Moment {
    Date(NaiveDate, Option<FixedOffset>),
    Local(NaiveDateTime),
    Instant(DateTime<FixedOffset>),
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pattern {
    text: String,
    items: Vec<Item<'static>>,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match StrftimeItems::new(&text).parse_to_owned() {
            Ok(items) if text.contains('%') => Ok(Self { text, items }),
            _ => Err(format!("`{text}` is no strftime pattern, such as `%Y-%m-%d %H:%M`")),
        }
    }
}

/// How many digits a field must have where no separator marks its end.
fn width(item: &Item) -> Option<usize> {
    use Numeric::*;
    match item {
        Item::Numeric(Year | IsoYear, Pad::Zero) => Some(4),
        Item::Numeric(Ordinal, Pad::Zero) => Some(3),
        Item::Numeric(YearMod100 | Month | Day | Hour | Hour12 | Minute | Second | IsoWeek, Pad::Zero) => Some(2),
        _ => None,
    }
}

impl Pattern {
    /// chrono would skip a zone's name and so misread the time.
    pub fn check_readable(&self) -> Result<(), String> {
        if self.items.contains(&Item::Fixed(Fixed::TimezoneName)) {
            return Err("`%Z` cannot be read, since a name like CST has several meanings".to_owned());
        }
        Ok(())
    }

    pub fn read(&self, text: &str) -> Result<Moment, String> {
        self.moment(text).map_err(|why| format!("{} does not fit `{}`: {why}", Json::from(text).brief(), self.text))
    }

    fn moment(&self, text: &str) -> Result<Moment, Box<dyn std::error::Error>> {
        let mut parsed = Parsed::new();
        let mut rest = text.trim();
        let mut is_hour_24 = false;
        let is_numeric = |at: usize| matches!(self.items.get(at), Some(Item::Numeric(..)));
        for (at, item) in self.items.iter().enumerate() {
            let before = rest;
            rest = match (item, rest.trim_start().strip_prefix("24")) {
                (Item::Numeric(Numeric::Hour, _), Some(after)) => {
                    is_hour_24 = true;
                    parsed.set_hour(0).map(|()| after)?
                }
                (Item::Numeric(Numeric::Nanosecond, _), _) => read_fraction(&mut parsed, rest)?,
                _ => parse_and_remainder(&mut parsed, rest, std::iter::once(item))?,
            };
            // Otherwise `2025111` would be the first of November.
            let digits = before[..before.len() - rest.len()].bytes().filter(u8::is_ascii_digit).count();
            if (is_numeric(at.wrapping_sub(1)) || is_numeric(at + 1)) && width(item).is_some_and(|all| digits != all) {
                return Err("a digit is missing".into());
            }
        }
        if !rest.is_empty() {
            return Err("text is left over".into());
        }
        let has_time = parsed.hour_mod_12().or(parsed.minute()).or(parsed.second()).is_some();
        if is_hour_24 && [parsed.minute(), parsed.second(), parsed.nanosecond()].iter().flatten().any(|part| *part > 0)
        {
            return Err("a day ends at 24:00".into());
        }
        let carry = TimeDelta::days(is_hour_24.into());
        let moment = if parsed.offset().is_some() && has_time || parsed.timestamp().is_some() {
            Moment::Instant(parsed.to_datetime()?.checked_add_signed(carry).ok_or("it is out of range")?)
        } else if has_time {
            Moment::Local(
                parsed.to_naive_datetime_with_offset(0)?.checked_add_signed(carry).ok_or("it is out of range")?,
            )
        } else {
            Moment::Date(parsed.to_naive_date()?, parsed.offset().map(|_| parsed.to_fixed_offset()).transpose()?)
        };
        let year = match &moment {
            Moment::Date(date, _) => date.year(),
            Moment::Local(time) => time.year(),
            Moment::Instant(instant) => instant.year(),
        };
        // `%Y` takes `25` as the year 25, and `%s` takes milliseconds as a year far ahead.
        let is_padded = parsed.year().is_some() && text.contains(&format!("{year:04}"));
        if !(0..=9999).contains(&year) || year < 1000 && !is_padded {
            return Err(format!("that would be the year {year}").into());
        }
        Ok(moment)
    }

    /// `None` if the pattern asks for more than a date.
    pub fn write_date(&self, date: NaiveDate) -> Option<String> {
        written(date.format_with_items(self.items.iter()))
    }

    /// `None` if the pattern asks for a time of day.
    pub fn write_date_at(&self, date: NaiveDate, offset: &(impl Offset + Display)) -> Option<String> {
        written(DelayedFormat::new_with_offset(Some(date), None, offset, self.items.iter()))
    }

    /// Writes the local time `time`. `%Z` is what `offset` displays as.
    pub fn write(&self, time: NaiveDateTime, offset: &(impl Offset + Display)) -> Result<String, String> {
        written(DelayedFormat::new_with_offset(Some(time.date()), Some(time.time()), offset, self.items.iter()))
            .ok_or_else(|| format!("`{}` cannot be written", self.text))
    }
}

/// Reads `%f` as the digits after a decimal point. chrono would read them as a count of nanoseconds.
fn read_fraction<'a>(parsed: &mut Parsed, text: &'a str) -> Result<&'a str, Box<dyn std::error::Error>> {
    let (digits, rest) = text.split_at(text.bytes().take(9).take_while(u8::is_ascii_digit).count());
    if digits.is_empty() {
        return Err("the fraction of a second is missing".into());
    }
    parsed.set_nanosecond(format!("{digits:0<9}").parse()?)?;
    Ok(rest)
}

/// The start of a day at an offset.
pub(crate) fn midnight(date: NaiveDate, offset: FixedOffset) -> DateTime<FixedOffset> {
    DateTime::from_naive_utc_and_offset(date.and_time(NaiveTime::MIN) - offset, offset)
}

fn written(format: DelayedFormat<std::slice::Iter<Item>>) -> Option<String> {
    let mut text = String::new();
    write!(text, "{format}").ok().map(|()| text)
}

/// Reads RFC 3339, whose offset or whole time may be left out.
pub(crate) fn read_rfc3339(text: &str) -> Result<Moment, String> {
    static OTHER_FORMS: std::sync::LazyLock<Vec<Pattern>> = std::sync::LazyLock::new(|| {
        // Those with an offset are for 24:00, which chrono's own reader refuses.
        let patterns = ["%FT%T%.f", "%F %T%.f", "%F", "%FT%T%.f%#z", "%F %T%.f%#z"];
        patterns.into_iter().filter_map(|text| text.to_owned().try_into().ok()).collect()
    });
    let instant = DateTime::parse_from_rfc3339(text.trim()).ok().map(Moment::Instant);
    (instant.or_else(|| OTHER_FORMS.iter().find_map(|pattern| pattern.moment(text).ok())))
        .ok_or_else(|| format!("{} is no date or time like 2025-07-15T09:00:00Z", Json::from(text).brief()))
}
