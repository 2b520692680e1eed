//! Moves dates and times between EDI's digits and ISO 8601.

use super::model::{Field, Kind};

/// Two-digit years are those of the hundred years from this one.
const FIRST_YEAR: u32 = 1950;
const UNITS: &[u8; 7] = b"YMDhmsf";

/// The pictures of one form in EDI and in ISO 8601. Each letter of `UNITS` stands for a digit.
#[derive(Clone, Copy)]
pub struct Form {
    pub edi: &'static str,
    pub iso: &'static str,
}

const fn form(edi: &'static str, iso: &'static str) -> Form {
    Form { edi, iso }
}

pub const DATE: Form = form("YYYYMMDD", "YYYY-MM-DD");
pub const SHORT_DATE: Form = form("YYMMDD", "YYYY-MM-DD");
pub const TIMES: [Form; 4] =
    [form("hhmm", "hh:mm"), form("hhmmss", "hh:mm:ss"), form("hhmmssf", "hh:mm:ss.f"), form("hhmmssff", "hh:mm:ss.ff")];

/// The forms that a format code of EDIFACT or X12 names. There are none for a code that is not known.
pub fn coded(code: &str) -> &'static [Form] {
    const PERIOD: &str = "YYYY-MM-DD/YYYY-MM-DD";
    match code {
        "101" | "D6" => &[SHORT_DATE],
        "102" | "D8" => &[DATE],
        "201" => const { &[form("YYMMDDhhmm", "YYYY-MM-DDThh:mm")] },
        "203" | "DT" => const { &[form("YYYYMMDDhhmm", "YYYY-MM-DDThh:mm")] },
        "204" => const { &[form("YYYYMMDDhhmmss", "YYYY-MM-DDThh:mm:ss")] },
        "401" | "TM" => &TIMES[..1],
        "402" | "TS" => &TIMES[1..2],
        "610" | "CM" => const { &[form("YYYYMM", "YYYY-MM")] },
        "718" => const { &[form("YYYYMMDDYYYYMMDD", PERIOD), form("YYYYMMDD-YYYYMMDD", PERIOD)] },
        "RD8" => const { &[form("YYYYMMDD-YYYYMMDD", PERIOD)] },
        _ => &[],
    }
}

/// The forms that a date or time may have, the preferred one first. `code` is the value at its `format`.
pub fn forms(field: &Field, code: &str) -> impl Iterator<Item = Form> + Clone {
    let forms = match (field.kind, field.format) {
        (Kind::Time, _) => &TIMES[..],
        // With no code, only a whole date cannot be mistaken for another form.
        (_, Some(_)) if code.is_empty() => &[DATE],
        (_, Some(_)) => coded(code),
        (_, None) => &[DATE, SHORT_DATE],
    };
    let (least, most) = field.length.filter(|_| field.format.is_none()).unwrap_or((0, usize::MAX));
    forms.iter().copied().filter(move |form| (least..=most).contains(&form.edi.len()))
}

impl Form {
    pub fn read(self, text: &str) -> Option<String> {
        convert(text, self.edi, self.iso)
    }

    pub fn write(self, text: &str) -> Option<String> {
        // Seconds that are zero may be added or left out.
        convert(text, self.iso, self.edi).or_else(|| match self.iso {
            iso if iso.ends_with("mm") => convert(text.strip_suffix(":00")?, iso, self.edi),
            iso if iso.ends_with("ss") => convert(&format!("{text}:00"), iso, self.edi),
            _ => None,
        })
    }
}

fn convert(text: &str, from: &str, to: &str) -> Option<String> {
    if text.len() != from.len() {
        return None;
    }
    // The second date of a period starts at the second run of Y.
    let mut moments = [[0, 1, 1, 0, 0, 0, 0]; 2];
    let (mut rest, mut years) = (text.as_bytes(), 0usize);
    for run in from.as_bytes().chunk_by(|one, next| one == next) {
        let own = rest.split_off(..run.len())?;
        match UNITS.iter().position(|unit| *unit == run[0]) {
            Some(unit) => {
                let value = own.iter().try_fold(0, |value, byte| Some(value * 10 + char::from(*byte).to_digit(10)?))?;
                years += usize::from(unit == 0);
                let is_short_year = run == b"YY";
                moments[years.saturating_sub(1)][unit] =
                    if is_short_year { FIRST_YEAR + (value + 100 - FIRST_YEAR % 100) % 100 } else { value };
            }
            None if own == run => {}
            None => return None,
        }
    }
    for [year, month, day, hour, minute, second, _] in moments {
        jiff::civil::DateTime::new(year as i16, month as i8, day as i8, hour as i8, minute as i8, second as i8, 0)
            .ok()?;
    }
    let (mut converted, mut years) = (String::with_capacity(to.len()), 0usize);
    for run in to.as_bytes().chunk_by(|one, next| one == next) {
        let Some(unit) = UNITS.iter().position(|unit| *unit == run[0]) else {
            converted.push(char::from(run[0]));
            continue;
        };
        years += usize::from(unit == 0);
        let value = moments[years.saturating_sub(1)][unit];
        if run == b"YY" && !(FIRST_YEAR..FIRST_YEAR + 100).contains(&value) {
            return None;
        }
        converted.extend(
            (0..run.len() as u32).rev().filter_map(|place| char::from_digit(value / 10u32.pow(place) % 10, 10)),
        );
    }
    Some(converted)
}
