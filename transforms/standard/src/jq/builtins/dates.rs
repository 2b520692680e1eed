//! Functions of dates, all in UTC. A date is a count of seconds, or jq's "broken down" array.

use message_transform_api::Rounding;
use message_transform_api::chrono::{
    DateTime, Datelike, NaiveDate, NaiveTime, SecondsFormat, TimeDelta, Timelike, Utc,
};

use super::{Function, generator};
use crate::calendar::{Moment, Pattern, midnight, read_rfc3339};
use crate::jq::value::{Outcome, Stop, Value, calculated, refuse};
use crate::number::Num;

const NANOSECONDS: i64 = 1_000_000_000;

pub(super) fn all() -> Vec<Function> {
    let mut all = functions! {
        "todate" => |value| Ok(instant(&value)?.to_rfc3339_opts(SecondsFormat::Secs, true).into()),
        "fromdate" => |value| match read_rfc3339(value.text()?).map_err(Stop::because)? {
            Moment::Local(time) => refuse(format!("{time} has no offset; `std.Time` can give it a zone")),
            moment => since_epoch(in_utc(moment)),
        },
        "mktime" => |value| value.elements().and_then(|_| since_epoch(instant(&value)?)),
        "gmtime" => |value| broken_down(instant(&value)?),
        "strftime" => |value, format| Ok(pattern(&format)?.write(instant(&value)?.naive_utc(), &Utc).map_err(Stop::because)?.into()),
        "strptime" => |value, format| {
            let pattern = pattern(&format)?;
            let text = value.text()?;
            broken_down(in_utc(pattern.check_readable().and_then(|()| pattern.read(text)).map_err(Stop::because)?))
        },
    };
    all.push(generator("now", 0, |call, _, _| since_epoch(call.interpreter.context.now()).map(Some)));
    all
}

fn pattern(format: &Value) -> Outcome<Pattern> {
    format.text()?.to_owned().try_into().map_err(Stop::because)
}

fn in_utc(moment: Moment) -> DateTime<Utc> {
    match moment {
        Moment::Date(date, None) => date.and_time(NaiveTime::MIN).and_utc(),
        Moment::Date(date, Some(offset)) => midnight(date, offset).to_utc(),
        Moment::Local(time) => time.and_utc(),
        Moment::Instant(instant) => instant.to_utc(),
    }
}

fn seconds(whole: i64, nanoseconds: u32) -> Outcome {
    let fraction = Num::Int(nanoseconds.into()).divided_by(&Num::Int(NANOSECONDS));
    calculated(fraction.and_then(|fraction| fraction.plus(&Num::Int(whole))))
}

fn since_epoch(instant: DateTime<Utc>) -> Outcome {
    seconds(instant.timestamp(), instant.nanosecond())
}

fn broken_down(instant: DateTime<Utc>) -> Outcome {
    let whole = |part: u32| Value::from(i64::from(part));
    let mut parts = vec![i64::from(instant.year()).into()];
    parts.extend([instant.month0(), instant.day(), instant.hour(), instant.minute()].map(whole));
    parts.push(seconds(instant.second().into(), instant.nanosecond())?);
    parts.extend([instant.weekday().num_days_from_sunday(), instant.ordinal0()].map(whole));
    Ok(parts.into())
}

fn duration(seconds: &Value) -> Option<TimeDelta> {
    let seconds = seconds.number().ok()?.round(9, Rounding::Floor).ok()?;
    let whole = seconds.round(0, Rounding::Floor).ok()?;
    let nanoseconds = seconds.minus(&whole).and_then(|rest| rest.times(&Num::Int(NANOSECONDS))).ok()?;
    TimeDelta::new(whole.to_int()?, nanoseconds.to_int()? as u32)
}

/// A part that is out of its range carries over, as in C, so that adding to the day of the month works.
fn from_parts(parts: &[Value]) -> Option<DateTime<Utc>> {
    let part = |at: usize| parts.get(at)?.int().ok();
    let months = part(0)?.checked_mul(12)?.checked_add(part(1)?)?;
    let month = NaiveDate::from_ymd_opt(months.div_euclid(12).try_into().ok()?, months.rem_euclid(12) as u32 + 1, 1)?;
    let days = TimeDelta::try_days(part(2)?.checked_sub(1)?)?;
    let hours = TimeDelta::try_hours(part(3)?)?;
    [days, hours, TimeDelta::try_minutes(part(4)?)?, duration(parts.get(5)?)?]
        .into_iter()
        .try_fold(in_utc(Moment::Date(month, None)), DateTime::checked_add_signed)
}

fn instant(value: &Value) -> Outcome<DateTime<Utc>> {
    let instant = match value {
        Value::Array(parts) => from_parts(parts),
        _ => duration(value).and_then(|since| DateTime::UNIX_EPOCH.checked_add_signed(since)),
    };
    let instant = instant.filter(|instant| (0..=9999).contains(&instant.year()));
    instant.map_or_else(|| value.is_not("a time: seconds since 1970, or what `gmtime` gives, up to the year 9999"), Ok)
}
