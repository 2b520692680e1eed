//! `std.Time`.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, TimeZone};
use message_transform_api::chrono::{
    DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Offset, SecondsFormat,
};
use message_transform_api::chrono::{Datelike, Timelike};
use message_transform_api::prelude::*;

use crate::calendar::{Moment, Pattern, midnight, read_rfc3339};
use crate::errors::fail;
use crate::paths::OptionalPath;

#[derive(Deserialize)]
pub(crate) struct Time {
    paths: Vec<OptionalPath>,
    from: Option<Pattern>,
    to: Option<Pattern>,
    from_zone: Option<Zone>,
    to_zone: Option<Zone>,
    #[serde(default)]
    ambiguous: Ambiguous,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Zone {
    name: String,
    rules: TimeZone,
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        crate::time_zone(&name).map(|rules| Zone { name, rules })
    }
}

impl Zone {
    fn offset_at(&self, instant: DateTime<FixedOffset>) -> TransformResult<NamedOffset> {
        // jiff's instants end a day before 9999-12-31, which often stands for "never".
        let second = instant.timestamp().clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
        let found = self.rules.to_offset_info(Timestamp::from_second(second).or_else(|why| fail(why.to_string()))?);
        Ok(NamedOffset { offset: fixed(found.offset())?, abbreviation: found.abbreviation().to_owned() })
    }
}

fn fixed(offset: jiff::tz::Offset) -> TransformResult<FixedOffset> {
    FixedOffset::east_opt(offset.seconds()).map_or_else(|| fail(format!("the offset {offset} is out of range")), Ok)
}

/// An offset that `%Z` writes as `CEST`.
#[derive(Clone, Debug)]
struct NamedOffset {
    offset: FixedOffset,
    abbreviation: String,
}

impl Offset for NamedOffset {
    fn fix(&self) -> FixedOffset {
        self.offset
    }
}

impl std::fmt::Display for NamedOffset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.abbreviation)
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ambiguous {
    #[default]
    Fail,
    Earlier,
    Later,
}

impl Time {
    fn convert(&self, text: &str) -> TransformResult<String> {
        let moment = match &self.from {
            Some(pattern) => pattern.read(text),
            None => read_rfc3339(text).map_err(|why| format!("{why}; `from` takes another pattern")),
        };
        match moment.map_err(TransformError::failed)? {
            Moment::Instant(instant) => self.write(instant),
            Moment::Local(time) => self.write(self.resolve(time)?.0),
            Moment::Date(date, offset) => self.convert_date(date, offset),
        }
    }

    /// A date that is written as a date keeps its day, whatever `to_zone` is. As a time, it is its own midnight.
    fn convert_date(&self, date: NaiveDate, offset: Option<FixedOffset>) -> TransformResult<String> {
        if let Some(text) = self.to.as_ref().and_then(|pattern| pattern.write_date(date)) {
            return Ok(text);
        }
        let (start, offset) = match offset {
            Some(offset) => (midnight(date, offset), NamedOffset { offset, abbreviation: offset.to_string() }),
            None => {
                let (start, zone) = self.resolve(date.and_time(NaiveTime::MIN))?;
                (start, zone.offset_at(start)?)
            }
        };
        self.to.as_ref().and_then(|pattern| pattern.write_date_at(date, &offset)).map_or_else(|| self.write(start), Ok)
    }

    fn write(&self, instant: DateTime<FixedOffset>) -> TransformResult<String> {
        let utc = Zone { name: "UTC".to_owned(), rules: TimeZone::UTC };
        let zone = self.to_zone.as_ref().unwrap_or(&utc);
        let offset = zone.offset_at(instant)?;
        let local = instant.with_timezone(&offset.fix());
        match &self.to {
            Some(pattern) => pattern.write(local.naive_local(), &offset).map_err(TransformError::failed),
            None => Ok(local.to_rfc3339_opts(SecondsFormat::AutoSi, zone.name == utc.name)),
        }
    }

    /// The instant at which the clocks of `from_zone` show `time`, and that zone.
    fn resolve(&self, time: NaiveDateTime) -> TransformResult<(DateTime<FixedOffset>, &Zone)> {
        let Some(zone @ Zone { name, rules }) = &self.from_zone else {
            return fail(format!("{time} is a local time; set `from_zone` to say where"));
        };
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as i8);
        let civil = jiff::civil::DateTime::new(time.year() as i16, month, day, hour, minute, second, 0);
        let civil = civil.or_else(|why| fail(why.to_string()))?;
        let offset = match (rules.to_ambiguous_timestamp(civil).offset(), &self.ambiguous) {
            (AmbiguousOffset::Unambiguous { offset }, _)
            | (AmbiguousOffset::Fold { before: offset, .. }, Ambiguous::Earlier)
            | (AmbiguousOffset::Fold { after: offset, .. }, Ambiguous::Later) => fixed(offset)?,
            (AmbiguousOffset::Fold { .. }, Ambiguous::Fail) => {
                return fail(format!("{time} happens twice in {name}; set `ambiguous` to `earlier` or `later`"));
            }
            (AmbiguousOffset::Gap { .. }, _) => {
                return fail(format!("{time} does not exist in {name}, where the clocks skip it"));
            }
        };
        Ok((DateTime::from_naive_utc_and_offset(time - offset, offset), zone))
    }
}

impl MessageTransform for Time {
    fn describe() -> Description {
        Description::new(
            "Converts dates and times between patterns and zones. It never reads the host's zone. A date that is \
             written as a date keeps its day; written as a time, it is midnight at its own offset, or else in \
             `from_zone`. The result is a string. Null and the empty string stay as they are. Zone rules are built \
             in. Newer ones are read from the folder that the variable `TZDIR` names, or else from \
             `/usr/share/zoneinfo`, when a process starts; `msgt doctor` shows which are in use.",
        )
        .option("paths", "What to convert. A path that finds nothing is skipped.")
        .option("from", "The strftime pattern to read. Default RFC 3339. `%y` is a year from 1970 to 2069, `%f` is the digits of a fraction of a second, and 24:00 is the start of the next day.")
        .option("to", "The strftime pattern to write. Default RFC 3339.")
        .option("from_zone", "The IANA zone of a time that has no offset. Without it, such a time fails.")
        .option("to_zone", "The IANA zone to write in. Default UTC, written `Z`.")
        .option("ambiguous", "For the hour that happens twice in autumn: `fail` (default), `earlier` or `later`.")
        .example(
            Example::new(
                "{paths: ['due'], from: '%d.%m.%Y %H:%M', from_zone: 'Europe/Berlin'}",
                r#"{"due":"04.08.2025 16:30"}"#,
            )
            .gives(r#"{"due":"2025-08-04T14:30:00Z"}"#),
        )
        .example(
            Example::new("{paths: ['day'], from: '%Y%m%d', to: '%Y-%m-%d'}", r#"{"day":"20250804"}"#)
                .gives(r#"{"day":"2025-08-04"}"#),
        )
        .example(
            Example::new("{paths: ['at'], from_zone: 'America/New_York'}", r#"{"at":"2025-11-02 01:30:00"}"#)
                .fails("happens twice in America/New_York; set `ambiguous`"),
        )
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        let readable = self.from.as_ref().map_or(Ok(()), Pattern::check_readable);
        readable.or_else(|why| fail(format!("from: {why}; write the name itself, and set `from_zone`")))
    }

    fn transform(&self, message: &mut Message, _: &mut MessageTransformContext) -> TransformResult {
        let convert = |value: Json| match value.as_text() {
            Some("") => Ok(value),
            Some(text) => self.convert(text).map(Json::from),
            None if value == Json::Null => Ok(value),
            None => fail(format!("{} is no date or time", value.brief())),
        };
        self.paths.iter().try_for_each(|path| {
            let path = path.checked(message)?;
            message.update(path, convert)
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{apply, assert_config_refused, assert_fails, rule};

    #[test]
    fn zones_move_instants_but_not_dates() {
        for (options, input, wanted) in [
            ("to_zone: 'Asia/Kolkata'", r#""2025-01-01T00:00:00.250Z""#, "2025-01-01T05:30:00.250+05:30"),
            ("to_zone: 'Europe/London'", r#""2025-01-01T01:00:00+01:00""#, "2025-01-01T00:00:00+00:00"),
            ("from_zone: 'Asia/Tokyo'", r#""2025-01-01T09:00:00-01:00""#, "2025-01-01T10:00:00Z"),
            ("from_zone: 'Asia/Tokyo'", r#""2025-01-01""#, "2024-12-31T15:00:00Z"),
            ("from_zone: 'Asia/Tokyo', to: '%d/%m/%Y'", r#"" 2025-01-01 ""#, "01/01/2025"),
            ("from_zone: 'Europe/Paris', ambiguous: 'earlier'", r#""2024-10-27T02:15:00""#, "2024-10-27T00:15:00Z"),
            ("from_zone: 'Europe/Paris', ambiguous: 'later'", r#""2024-10-27T02:15:00""#, "2024-10-27T01:15:00Z"),
            ("from: '%s'", "86400", "1970-01-02T00:00:00Z"),
            ("from: '%m/%d/%y', to: '%F'", r#""8/4/25""#, "2025-08-04"),
            ("from_zone: 'America/Vancouver'", r#""2026-12-28T12:00:00""#, "2026-12-28T19:00:00Z"),
            ("from_zone: 'America/Vancouver'", r#""2025-12-28T12:00:00""#, "2025-12-28T20:00:00Z"),
            ("to_zone: 'Europe/Berlin', to: '%R %Z %z %s'", r#""2125-07-01T00:00:00Z""#, "02:00 CEST +0200 4907001600"),
            ("to: '%R %Z'", r#""2025-07-01T00:00:00+01:00""#, "23:00 UTC"),
            ("from_zone: 'CET', to_zone: 'CET'", r#""9999-12-31T23:59:59""#, "9999-12-31T23:59:59+01:00"),
            ("from: '%FT%T.%f%z'", r#""2025-01-01T10:00:00.250+0000""#, "2025-01-01T10:00:00.250Z"),
            ("from: '%s,%f'", r#""1,000000025""#, "1970-01-01T00:00:01.000000025Z"),
            ("from: '%Y%m%d%H%M%S%f', from_zone: 'UTC'", "2025010110000005", "2025-01-01T10:00:00.050Z"),
            ("from: '%F%:z', from_zone: 'UTC'", r#""2025-01-01+09:00""#, "2024-12-31T15:00:00Z"),
            ("from: '%F%:z', to: '%F'", r#""2025-01-01+09:00""#, "2025-01-01"),
            ("from: '%F%:z', to: '%Y%m%d%z'", r#""2025-01-01+09:00""#, "20250101+0900"),
            ("from_zone: 'Asia/Tokyo', to: '%F%:z'", r#""2025-01-01""#, "2025-01-01+09:00"),
            ("from: '%Y%m%d%H%M', from_zone: 'Europe/Berlin'", "202501312400", "2025-01-31T23:00:00Z"),
            ("from_zone: 'Europe/Berlin'", r#""2025-03-30 24:00:00""#, "2025-03-30T22:00:00Z"),
            ("", r#""2024-12-31T24:00:00.000Z""#, "2025-01-01T00:00:00Z"),
            ("to: '%Y%m%d'", r#""0001-01-01""#, "00010101"),
        ] {
            assert_eq!(apply("Time", &format!("{{paths: ['.'], {options}}}"), input), format!("{wanted:?}"));
        }
    }

    #[test]
    fn nothing_is_guessed() {
        for (options, input, reason) in [
            ("", r#""2025-01-01T09:00:00""#, "set `from_zone`"),
            ("from_zone: 'Europe/Paris'", r#""2025-03-30T02:30:00""#, "does not exist"),
            ("to: '%F'", r#""2025-02-30""#, "is no date"),
            ("from: '%d.%m.%Y', to: '%F'", r#""04.08.25""#, "the year 25"),
            ("from: '%Y%m%d', to: '%F'", "2025111", "a digit is missing"),
            ("from: '%F', to: '%F'", r#""2025-01-01 10:00""#, "left over"),
            ("from: '%F %I:%M', from_zone: 'UTC'", r#""2025-01-01 10:00""#, "does not fit"),
            ("from: '%s'", "1735689600000", "the year 56971"),
            ("from: '%F%:z'", r#""-262143-01-01+09:00""#, "the year -262143"),
            ("to: '%#z'", r#""2025-01-01T00:00:00Z""#, "cannot be written"),
            ("from: '%F %R', from_zone: 'UTC'", r#""2025-01-01 24:01""#, "a day ends at 24:00"),
            ("from: '%F %T.%f', from_zone: 'UTC'", r#""2025-01-01 24:00:00.1""#, "a day ends at 24:00"),
            ("from: '%s.%f'", r#""1.""#, "the fraction of a second is missing"),
            ("", "[]", "an array is no date"),
        ] {
            assert_fails(&rule("Time", &format!("{{paths: ['.'], {options}}}")), input, reason);
        }
    }

    #[test]
    fn a_wrong_pattern_or_zone_refuses_the_rule() {
        for (options, reason) in [
            ("from: '%F %R %Z'", "`%Z` cannot be read"),
            ("to: 'YYYY-MM-DD'", "no strftime pattern"),
            ("to: '%Q'", "no strftime pattern"),
            ("to_zone: 'Europe/Berlim'", "did you mean `Europe/Berlin`"),
        ] {
            assert_config_refused("Time", &format!("{{paths: ['.'], {options}}}"), reason);
        }
    }
}
