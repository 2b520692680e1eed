//! Numbers as a country or a program writes them, such as `1.250,50`. The notation is stated, and never guessed.

use message_transform_api::prelude::*;

use super::{Calculated, Num};

#[derive(Deserialize)]
#[serde(try_from = "Options")]
pub(crate) struct Notation(Options);

#[derive(Deserialize)]
struct Options {
    decimal: DecimalMark,
    grouping: Option<String>,
    #[serde(default)]
    indian: bool,
    #[serde(default)]
    negative: Negative,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) enum DecimalMark {
    #[default]
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

impl DecimalMark {
    pub fn as_str(self) -> &'static str {
        match self {
            DecimalMark::Point => ".",
            DecimalMark::Comma => ",",
        }
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Negative {
    #[default]
    Leading,
    Trailing,
    Parentheses,
}

/// The grouping marks. Those of one set look alike, so reading takes one for another.
const MARKS: [&[char]; 4] = [&['.'], &[','], &[' ', '\u{a0}', '\u{202f}', '\u{2009}'], &['\'', '’']];
const MINUS: [char; 2] = ['-', '−'];

fn lookalikes(mark: &str) -> Option<&'static [char]> {
    let mark = mark.parse().ok()?;
    MARKS.into_iter().find(|marks| marks.contains(&mark))
}

impl TryFrom<Options> for Notation {
    type Error = &'static str;

    fn try_from(mut options: Options) -> Result<Self, Self::Error> {
        options.grouping.take_if(|mark| mark.is_empty());
        match &options.grouping {
            Some(mark) if lookalikes(mark).is_none() => Err("`grouping` is a point, comma, space or apostrophe"),
            Some(mark) if mark == options.decimal.as_str() => Err("`decimal` and `grouping` must differ"),
            None if options.indian => Err("`indian` needs `grouping`"),
            _ => Ok(Self(options)),
        }
    }
}

impl Notation {
    pub fn read(&self, text: &str) -> Calculated {
        let Some(plain) = self.to_plain(text.trim()) else {
            let (text, sample) = (format!("{text:?}"), self.write_plain("-1234567.89"));
            return Err(MessageTransformFailed::new(format!("{text:.80} is not a number of the form {sample}")));
        };
        Num::from_text(&plain)
    }

    pub fn write(&self, number: &Num) -> Result<String, MessageTransformFailed> {
        match number {
            Num::NotFinite(_) => Err(MessageTransformFailed::new(format!("{number} is not a finite number"))),
            _ => Ok(self.write_plain(&without_exponent(number.to_string()))),
        }
    }

    /// The digits in each group but the last, which has three.
    fn group_size(&self) -> usize {
        if self.0.indian { 2 } else { 3 }
    }

    fn to_plain(&self, text: &str) -> Option<String> {
        let (negative, positive) = match self.0.negative {
            Negative::Leading => (text.strip_prefix(MINUS), text.strip_prefix('+')),
            Negative::Trailing => (text.strip_suffix(MINUS), text.strip_suffix('+')),
            Negative::Parentheses => (text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')), None),
        };
        let unsigned = negative.or(positive).unwrap_or(text);
        let (whole, fraction) = match unsigned.split_once(self.0.decimal.as_str()) {
            Some((_, "")) => return None,
            Some(parts) => parts,
            None => (unsigned, ""),
        };
        let marks = self.0.grouping.as_deref().and_then(lookalikes).unwrap_or_default();
        let groups: Vec<&str> = whole.split(marks).collect();
        // `0.250` and `12.50` are fractions in another notation, and must not be read as 250 and 1250.
        let is_grouped_well = match &groups[..] {
            [first, middle @ .., last] => {
                (1..=self.group_size()).contains(&first.len())
                    && !first.starts_with('0')
                    && middle.iter().all(|group| group.len() == self.group_size())
                    && last.len() == 3
            }
            _ => !unsigned.is_empty(),
        };
        let whole = groups.concat();
        let is_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        let sign = if negative.is_some() { "-" } else { "" };
        (is_grouped_well && is_digits).then(|| format!("{sign}{whole}.{fraction}"))
    }

    fn write_plain(&self, plain: &str) -> String {
        let unsigned = plain.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut text = String::new();
        for (at, digit) in whole.char_indices() {
            let before_last_group = (whole.len() - at).checked_sub(3);
            if at > 0 && before_last_group.is_some_and(|digits| digits % self.group_size() == 0) {
                text += self.0.grouping.as_deref().unwrap_or_default();
            }
            text.push(digit);
        }
        if !fraction.is_empty() {
            text.extend([self.0.decimal.as_str(), fraction]);
        }
        match self.0.negative {
            _ if !plain.starts_with('-') => text,
            Negative::Leading => format!("-{text}"),
            Negative::Trailing => format!("{text}-"),
            Negative::Parentheses => format!("({text})"),
        }
    }
}

/// Moves the point in the text, so that every digit stays. A `Num` has a bounded exponent.
fn without_exponent(json: String) -> String {
    let Some((mantissa, Ok(exponent))) =
        json.split_once(['e', 'E']).map(|(left, right)| (left, right.parse::<isize>()))
    else {
        return json;
    };
    let (sign, unsigned) = mantissa.split_at(usize::from(mantissa.starts_with('-')));
    let zeros = "0".repeat(exponent.unsigned_abs());
    let point = unsigned.find('.').unwrap_or(unsigned.len());
    let digits = unsigned.replace('.', "");
    let (digits, point) = if exponent < 0 {
        (zeros + &digits, point)
    } else {
        (format!("{digits}{}", &zeros[zeros.len().min(digits.len() - point)..]), point + zeros.len())
    };
    let (whole, fraction) = digits.split_at(point);
    format!("{sign}{:0>1}{}{fraction}", whole.trim_start_matches('0'), if fraction.is_empty() { "" } else { "." })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const GERMAN: &str = r#"{"decimal":",","grouping":"."}"#;
    const FRENCH: &str = r#"{"decimal":",","grouping":" "}"#;
    const SWISS: &str = r#"{"decimal":".","grouping":"'"}"#;
    const INDIAN: &str = r#"{"decimal":".","grouping":",","indian":true}"#;
    const LEDGER: &str = r#"{"decimal":".","grouping":",","negative":"parentheses"}"#;
    const SAP: &str = r#"{"decimal":",","grouping":".","negative":"trailing"}"#;
    const UNGROUPED: &str = r#"{"decimal":","}"#;

    fn notation(json: &str) -> Notation {
        json.parse::<Json>().unwrap().to_options().unwrap()
    }

    #[test]
    fn each_notation_is_written_and_read() {
        for (options, json, text) in [
            (GERMAN, "1250.50", "1.250,50"),
            (GERMAN, "-123456", "-123.456"),
            (GERMAN, "0.250", "0,250"),
            (GERMAN, "1.25e3", "1.250"),
            (GERMAN, "-1.2345E+2", "-123,45"),
            (GERMAN, "12.50e-3", "0,01250"),
            (GERMAN, "0e2", "0"),
            (FRENCH, "1234567.8912", "1 234 567,8912"),
            (SWISS, "1000", "1'000"),
            (INDIAN, "123456789.00", "12,34,56,789.00"),
            (LEDGER, "-1250.50", "(1,250.50)"),
            (SAP, "-1250.50", "1.250,50-"),
            (UNGROUPED, "1250.5", "1250,5"),
        ] {
            let number = Num::from_json(json).unwrap();
            assert_eq!(notation(options).write(&number).unwrap(), text);
            assert_eq!(notation(options).read(text).unwrap(), number);
        }
    }

    #[test]
    fn reading_takes_what_can_mean_only_one_number() {
        for (options, text, json) in [
            (GERMAN, " +001250,50\u{a0}", "1250.50"),
            (GERMAN, "−,5", "-0.5"),
            (FRENCH, "1\u{202f}250\u{a0}000,5", "1250000.5"),
            (SWISS, "1’250.50", "1250.50"),
            (SAP, "7,00+", "7.00"),
        ] {
            assert_eq!(notation(options).read(text).unwrap().to_string(), json);
        }
    }

    #[test]
    fn reading_refuses_what_does_not_fit() {
        for (options, texts) in [
            (
                GERMAN,
                "12.50|0.250|1250.500|1,250.50|1.25.000|.250|1.250.|1,2,3|1,250 €|19%|5,|,|-||1e3|--1|- 1|1-|(1)|١",
            ),
            (UNGROUPED, "1.250|1 250"),
            (INDIAN, "123,456|1,234,567"),
            (SAP, "-1|1--"),
            (LEDGER, "-1|(1|(-1)|()"),
        ] {
            for text in texts.split('|') {
                let error = notation(options).read(text).unwrap_err().to_string();
                assert!(error.contains("is not a number of the form"), "{text}: {error}");
            }
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_digit_survives(plain in r"-?(0|[1-9][0-9]{0,35})(\.[0-9]{1,35})?", exponent in -40..40) {
            for notation in [GERMAN, FRENCH, SWISS, INDIAN, LEDGER, SAP, UNGROUPED].map(notation) {
                let again = |number: &Num| notation.read(&notation.write(number).unwrap()).unwrap();
                prop_assert_eq!(&again(&Num::from_json(&plain).unwrap()).to_string(), &plain);
                let scaled = Num::from_json(&format!("{plain}e{exponent}")).unwrap();
                prop_assert_eq!(again(&scaled), scaled);
            }
        }
    }
}
