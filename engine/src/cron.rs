//! Cron expressions, and their firings in a time zone.
//!
//! Where the clock changes, a schedule with set hours fires once for each of its times: a time that is skipped fires
//! at the change, and one that is repeated fires at its first occurrence. A schedule for every hour follows the time
//! that really passes.

use std::sync::OnceLock;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

const MONTHS: &[&str] = &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const SECOND: SignedDuration = SignedDuration::from_secs(1);
/// 29 February falls on each weekday within 40 years.
const DAYS_SEARCHED: usize = 40 * 366;

type FindZone = fn(&str) -> Result<TimeZone, String>;
static FIND_ZONE: OnceLock<FindZone> = OnceLock::new();

/// Has this process's queues take their zones from where its classes do. Otherwise they are the system's.
pub fn use_time_zones(find: FindZone) {
    FIND_ZONE.get_or_init(|| find);
}

pub(crate) fn time_zone(name: &str) -> Result<TimeZone, String> {
    let unknown = |_| format!("`{name}` is no time zone: use a name such as `Europe/Berlin`");
    FIND_ZONE.get().map_or_else(|| TimeZone::get(name).map_err(unknown), |find| find(name))
}

/// The values of one field, as bits.
#[derive(Clone, Copy)]
struct Field(u64);

impl Field {
    /// `names` stand for the values from `first` on.
    fn parse(text: &str, what: &str, first: u8, last: u8, names: &[&str]) -> Result<Self, String> {
        let value = |text: &str| {
            let named = (first..).zip(names).find(|(_, name)| name.eq_ignore_ascii_case(text)).map(|(value, _)| value);
            let value = named.or(text.parse().ok()).filter(|value| (first..=last).contains(value));
            value.ok_or_else(|| format!("`{text}` is no {what}: it must be from {first} to {last}"))
        };
        let mut bits = 0;
        for part in text.split(',') {
            let (range, step) = part.split_once('/').map_or((part, None), |(range, step)| (range, Some(step)));
            let (from, to) = match range.split_once('-') {
                _ if range == "*" => (first, last),
                // Sunday is both 0 and 7.
                Some((from, to)) if names == WEEKDAYS && value(to)? == 0 && value(from)? > 0 => (value(from)?, 7),
                Some((from, to)) => (value(from)?, value(to)?),
                None if step.is_some() => (value(range)?, last),
                None => (value(range)?, value(range)?),
            };
            if from > to {
                return Err(format!("the range `{range}` runs backwards; write it as two, with a comma"));
            }
            let step = step.unwrap_or("1").parse().ok().filter(|step| (1..=usize::from(last)).contains(step));
            let step = step.ok_or_else(|| format!("the step in `{part}` must be from 1 to {last}"))?;
            bits |= (from..=to).step_by(step).map(|value| 1 << value).sum::<u64>();
        }
        Ok(Self(bits))
    }

    fn has(self, value: i8) -> bool {
        self.0 >> value & 1 == 1
    }

    fn values_from(self, first: i8) -> impl Iterator<Item = i8> {
        (first..60).filter(move |value| self.has(*value))
    }
}

/// A parsed expression.
pub struct Cron {
    seconds: Field,
    minutes: Field,
    hours: Field,
    days: Field,
    months: Field,
    weekdays: Field,
    /// As in cron, where both day and weekday are restricted, a date needs only one of them.
    takes_either_day: bool,
}

impl Cron {
    /// Takes five fields, or six with seconds in front.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = match text.trim() {
            "@hourly" => "0 * * * *",
            "@daily" | "@midnight" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            "@yearly" | "@annually" => "0 0 1 1 *",
            text => text,
        };
        let (seconds, [minutes, hours, days, months, weekdays]) = match text.split_whitespace().collect::<Vec<_>>()[..]
        {
            [a, b, c, d, e] => ("0", [a, b, c, d, e]),
            [seconds, a, b, c, d, e] => (seconds, [a, b, c, d, e]),
            _ => {
                return Err("write five fields, as in `30 6 * * mon-fri`: minute, hour, day, month, weekday".to_owned());
            }
        };
        let with_two_sundays = Field::parse(weekdays, "weekday", 0, 7, WEEKDAYS)?.0;
        let cron = Self {
            seconds: Field::parse(seconds, "second", 0, 59, &[])?,
            minutes: Field::parse(minutes, "minute", 0, 59, &[])?,
            hours: Field::parse(hours, "hour", 0, 23, &[])?,
            days: Field::parse(days, "day", 1, 31, &[])?,
            months: Field::parse(months, "month", 1, 12, MONTHS)?,
            weekdays: Field(with_two_sundays | with_two_sundays >> 7),
            takes_either_day: !days.starts_with('*') && !weekdays.starts_with('*'),
        };
        cron.first_from(DateTime::constant(2000, 1, 1, 0, 0, 0, 0))
            .ok_or("it never fires: no month of it has such a day")?;
        Ok(cron)
    }

    /// The first firing that is later than `after`.
    pub fn next_after(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let is_hourly = self.hours.0.count_ones() == 24;
        let mut from = Timestamp::from_second(after.as_second() + 1).ok()?;
        // Each turn looks at one span of time in which the zone's offset stays the same.
        loop {
            let offset = zone.to_offset(from);
            let mut earliest = offset.to_datetime(from);
            if let Some(change) = zone.preceding(from.checked_add(SECOND).ok()?).next().filter(|_| !is_hourly) {
                let change = change.timestamp();
                let clock_before = zone.to_offset(change.checked_sub(SECOND).ok()?).to_datetime(change);
                if from == change && self.first_from(clock_before)? < earliest {
                    return Some(change);
                }
                earliest = earliest.max(clock_before);
            }
            let firing = offset.to_timestamp(self.first_from(earliest)?).ok()?;
            match zone.following(from).next().map(|change| change.timestamp()) {
                Some(change) if change <= firing => from = change,
                _ => return Some(firing),
            }
        }
    }

    /// The first of its times on the clock that is not before `start`.
    fn first_from(&self, start: DateTime) -> Option<DateTime> {
        let dates = std::iter::successors(Some(start.date()), |date| date.tomorrow().ok()).take(DAYS_SEARCHED);
        dates.filter(|date| self.has_date(*date)).find_map(|date| {
            let from = if date == start.date() { start.time() } else { Time::midnight() };
            Some(date.to_datetime(self.first_time_from(from)?))
        })
    }

    fn has_date(&self, date: Date) -> bool {
        let (day, weekday) = (self.days.has(date.day()), self.weekdays.has(date.weekday().to_sunday_zero_offset()));
        self.months.has(date.month()) && if self.takes_either_day { day || weekday } else { day && weekday }
    }

    fn first_time_from(&self, from: Time) -> Option<Time> {
        self.hours.values_from(from.hour()).find_map(|hour| {
            let first_minute = if hour == from.hour() { from.minute() } else { 0 };
            self.minutes.values_from(first_minute).find_map(|minute| {
                let first_second = if (hour, minute) == (from.hour(), from.minute()) { from.second() } else { 0 };
                Time::new(hour, minute, self.seconds.values_from(first_second).next()?, 0).ok()
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The next three firings, on the zone's clock.
    fn firings(cron: &str, zone: &str, after: &str) -> Vec<String> {
        let (cron, zone) = (Cron::parse(cron).unwrap(), time_zone(zone).unwrap());
        let show = |time: String| format!("{} {}{}{}", &time[5..10], &time[11..16], &time[19..22], &time[23..]);
        let times = std::iter::successors(after.parse().ok(), |after| cron.next_after(*after, &zone));
        times.skip(1).take(3).map(|at| show(at.display_with_offset(zone.to_offset(at)).to_string())).collect()
    }

    #[test]
    fn fields_have_lists_ranges_steps_and_names() {
        let utc = |cron| firings(cron, "UTC", "2027-01-01T00:00:00.5Z").join(" ").replace("+0000", "");
        assert_eq!(utc("*/25 * * * *"), "01-01 00:25 01-01 00:50 01-01 01:00");
        assert_eq!(utc("5 9-17/4,1 * * *"), "01-01 01:05 01-01 09:05 01-01 13:05");
        assert_eq!(utc("30 6 * * MON-tue"), "01-04 06:30 01-05 06:30 01-11 06:30");
        assert_eq!([utc("0 0 * * sat-sun"), utc("0 0 * * 6,7")], ["01-02 00:00 01-03 00:00 01-09 00:00"; 2]);
        assert_eq!(utc("0 0 5 * mon"), "01-04 00:00 01-05 00:00 01-11 00:00");
        assert_eq!(utc("0 0 31 * *"), "01-31 00:00 03-31 00:00 05-31 00:00");
        assert_eq!(utc("0 12 29 feb *"), ["02-29 12:00"; 3].join(" "));
        assert_eq!(utc("*/30 * * * * *"), "01-01 00:00 01-01 00:01 01-01 00:01");
        assert_eq!(utc("@monthly"), "02-01 00:00 03-01 00:00 04-01 00:00");
    }

    #[test]
    fn a_set_time_fires_once_on_the_days_that_the_clock_changes() {
        let berlin = |cron, after| firings(cron, "Europe/Berlin", after);
        assert_eq!(
            berlin("30 2 * * *", "2027-03-27T00:00:00Z"),
            ["03-27 02:30+0100", "03-28 03:00+0200", "03-29 02:30+0200"]
        );
        assert_eq!(
            berlin("0,30 2,3 * * *", "2027-03-28T00:00:00Z"),
            ["03-28 03:00+0200", "03-28 03:30+0200", "03-29 02:00+0200"]
        );
        assert_eq!(
            berlin("30 2 * * *", "2027-10-30T00:00:00Z"),
            ["10-30 02:30+0200", "10-31 02:30+0200", "11-01 02:30+0100"]
        );
        // Started within the repeated hour.
        assert_eq!(berlin("30 2 * * *", "2027-10-31T01:10:00Z")[0], "11-01 02:30+0100");
    }

    #[test]
    fn an_hourly_schedule_keeps_its_interval_when_the_clock_changes() {
        let berlin = |after| firings("30 * * * *", "Europe/Berlin", after);
        assert_eq!(berlin("2027-03-28T00:00:00Z"), ["03-28 01:30+0100", "03-28 03:30+0200", "03-28 04:30+0200"]);
        assert_eq!(berlin("2027-10-31T00:00:00Z"), ["10-31 02:30+0200", "10-31 02:30+0100", "10-31 03:30+0100"]);
    }

    #[test]
    fn every_day_of_a_year_has_one_firing_in_any_zone() {
        for zone in ["America/Santiago", "Australia/Lord_Howe", "Africa/Casablanca", "America/New_York"] {
            let zone = time_zone(zone).unwrap();
            for time in ["0 0", "15 1", "15 2", "59 23"] {
                let cron = Cron::parse(&format!("{time} * * *")).unwrap();
                let first = cron.next_after("2027-01-01T00:00:00Z".parse().unwrap(), &zone);
                let times = std::iter::successors(first, |after| cron.next_after(*after, &zone)).take(366);
                let dates: Vec<Date> = times.map(|at| zone.to_datetime(at).date()).collect();
                assert!(dates.windows(2).all(|pair| pair[0].tomorrow().unwrap() == pair[1]), "{time} in {zone:?}");
            }
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (cron, mention) in [
            ("* * * *", "five fields"),
            ("60 * * * *", "`60` is no minute"),
            ("* * * * fun", "`fun` is no weekday"),
            ("* 22-2 * * *", "backwards"),
            ("*/0 * * * *", "step"),
            ("*/90 * * * *", "from 1 to 59"),
            ("0 0 30 2 *", "never fires"),
            ("0, * * * *", "`` is no minute"),
        ] {
            assert!(Cron::parse(cron).err().is_some_and(|error| error.contains(mention)), "{cron}");
        }
    }
}
