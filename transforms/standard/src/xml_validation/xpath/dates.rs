//! `xs:date`, `xs:dateTime` and `xs:time`. A value with no time zone is taken as UTC.

use std::fmt;
use std::sync::LazyLock;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use regex::Regex;

use super::atomic::Type;

/// The day on which XPath compares times.
const REFERENCE_DAY: Date = Date::constant(1972, 12, 31);

static FORM: LazyLock<Regex> = LazyLock::new(|| {
    let date = "([0-9]{4}-[0-9]{2}-[0-9]{2})?";
    let time = r"([0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,9})?)?";
    Regex::new(&format!("^{date}(T)?{time}(Z|[+-](?:(?:0[0-9]|1[0-3]):[0-5][0-9]|14:00))?$")).expect("it is valid")
});

#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub kind: Type,
    pub local: DateTime,
    /// In minutes east of UTC.
    pub offset: Option<i16>,
}

fn parse_offset(zone: &str) -> Option<i16> {
    let Some((hours, minutes)) = zone[1..].split_once(':') else { return Some(0) };
    let offset = hours.parse::<i16>().ok()? * 60 + minutes.parse::<i16>().ok()?;
    Some(if zone.starts_with('-') { -offset } else { offset })
}

impl Moment {
    pub fn parse(text: &str, kind: Type) -> Option<Self> {
        let parts = FORM.captures(text)?;
        let [date, separator, time, zone] = [1, 2, 3, 4].map(|index| parts.get(index).map(|part| part.as_str()));
        let local = match (kind, date, separator, time) {
            (Type::Date, Some(date), None, None) => date.parse::<Date>().ok()?.into(),
            (Type::DateTime, Some(date), Some(_), Some("24:00:00")) => {
                date.parse::<Date>().ok()?.tomorrow().ok()?.into()
            }
            (Type::DateTime, Some(date), Some(_), Some(time)) => {
                date.parse::<Date>().ok()?.to_datetime(time.parse().ok()?)
            }
            (Type::Time, None, None, Some("24:00:00")) => REFERENCE_DAY.into(),
            (Type::Time, None, None, Some(time)) => REFERENCE_DAY.to_datetime(time.parse().ok()?),
            _ => return None,
        };
        Some(Self { kind, local, offset: zone.and_then(parse_offset) })
    }

    pub fn cast(self, kind: Type) -> Option<Self> {
        let local = match (self.kind, kind) {
            (Type::Date, Type::DateTime) => self.local,
            (Type::DateTime, Type::Date) => self.local.date().to_datetime(Time::MIN),
            (Type::DateTime, Type::Time) => REFERENCE_DAY.to_datetime(self.local.time()),
            _ => return None,
        };
        Some(Self { kind, local, ..self })
    }

    /// A value that orders moments of one kind.
    pub fn instant(self) -> SignedDuration {
        self.local.duration_since(REFERENCE_DAY.into()) - SignedDuration::from_mins(self.offset.unwrap_or(0).into())
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Type::Date => write!(f, "{}", self.local.date())?,
            Type::Time => write!(f, "{}", self.local.time())?,
            _ => write!(f, "{}", self.local)?,
        }
        match self.offset {
            None => Ok(()),
            Some(0) => f.write_str("Z"),
            Some(east) => {
                write!(f, "{}{:02}:{:02}", if east < 0 { '-' } else { '+' }, east.abs() / 60, east.abs() % 60)
            }
        }
    }
}
