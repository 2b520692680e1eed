//! Guesses an element's type, lengths and codes from its values.

use std::collections::BTreeSet;

use crate::formats::edi::guide::dates::{self, DATE, TIMES};
use crate::formats::edi::guide::numbers::Digits;

const MAX_CODES: usize = 12;
/// Samples rarely have the longest value, so the longest that was seen is rounded up to one of these.
const TEXT_LENGTHS: [usize; 6] = [10, 20, 35, 80, 264, 512];
const DIGITS: usize = 15;
/// A list of codes counts as complete once there are this many values for each.
const VALUES_FOR_EACH_CODE: usize = 10;

pub struct Guess {
    /// The type and lengths.
    pub kind: String,
    pub codes: Vec<String>,
    pub doubt: Option<&'static str>,
}

pub fn is_code(value: &str) -> bool {
    (1..=3).contains(&value.len()) && value.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
}

/// Whether each value is a date in the format that goes with it.
pub fn are_coded_dates<'a>(mut pairs: impl Iterator<Item = (&'a str, &'a str)>) -> bool {
    pairs.all(|(value, code)| value.is_empty() || dates::coded(code).iter().any(|form| form.read(value).is_some()))
}

/// `values` are not empty. `usual` is the type that the element has by custom.
pub fn guess(values: &[String], usual: Option<&str>, marks: &[char]) -> Guess {
    let all = |holds: &dyn Fn(&str) -> bool| values.iter().all(|value| holds(value.trim()));
    let lengths = || values.iter().map(|value| value.chars().count());
    let (shortest, longest) = (lengths().min().unwrap_or(1), lengths().max().unwrap_or(1));
    let of = |kind: String, doubt| Guess { kind, codes: Vec::new(), doubt };
    let is_whole = all(&|value| Digits::parse(value, &[]).is_some());
    let is_decimal = all(&|value| Digits::parse(value, marks).is_some() && !value.contains(['e', 'E']));
    let is_padded = !all(&|value| !matches!(value.as_bytes(), [b'0', b'0'..=b'9', ..]));
    let digits = format!(
        "{}/{}",
        if is_padded && is_whole && all(&|it| it.len() == shortest && !it.starts_with('-')) { shortest } else { 1 },
        longest.max(DIGITS)
    );
    let distinct: BTreeSet<_> = values.iter().map(|value| value.trim()).collect();
    let is_short_list = all(&is_code) && distinct.len() <= MAX_CODES && usual != Some("AN");
    let is_repeated = values.len() >= 3 * distinct.len();
    let looks_coded = all(&|value| value.len() == 2 || value.bytes().all(|byte| byte.is_ascii_uppercase()));
    match usual {
        Some("R") if is_decimal => of(format!("R {digits}"), None),
        Some(kind @ ("N0" | "N2")) if is_whole => of(format!("{kind} {digits}"), None),
        Some("TM") if all(&|value| TIMES.iter().any(|form| form.read(value).is_some())) => {
            of("TM 4/8".to_owned(), None)
        }
        None | Some("DT")
            if all(&|value| (value.starts_with("19") || value.starts_with("20")) && DATE.read(value).is_some()) =>
        {
            of("DT 8/8".to_owned(), usual.is_none().then_some("it may be a number that looks like a date"))
        }
        None if is_decimal && !is_whole && !is_padded => {
            of(format!("R {digits}"), Some("if it is no amount, make it AN"))
        }
        _ if is_short_list && (looks_coded || is_repeated) => Guess {
            kind: format!("ID {}/{longest}", distinct.iter().map(|code| code.len()).min().unwrap_or(1)),
            doubt: (values.len() < VALUES_FOR_EACH_CODE * distinct.len()).then_some("there may be more codes"),
            codes: distinct.into_iter().map(str::to_owned).collect(),
        },
        _ => {
            let most = TEXT_LENGTHS.into_iter().find(|most| *most >= longest).unwrap_or(longest);
            of(
                format!("AN 1/{most}"),
                (is_whole && usual != Some("AN")).then_some("only digits; if it is an amount, make it R or N2"),
            )
        }
    }
}
