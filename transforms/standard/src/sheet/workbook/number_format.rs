//! What a cell's number format says about its digits. Grouping, currencies and colours are left out, since they
//! depend on the computer that shows the sheet.

use std::cmp::Ordering;

use message_transform_api::Rounding;

use crate::number::{MAX_PLACES, Num};

/// Excel's limits.
const MAX_CODE: usize = 255;
const MAX_SECTIONS: usize = 4;

/// Stands in a mask for each `0`, `#` or `?`.
const DIGIT: char = '\0';

/// Currencies that are written before an amount with letters alone. Other letters there are part of a code.
const CURRENCIES: &str = "AUD CAD CHF CNY CZK DKK EUR GBP HKD HUF INR JPY NOK NZD PLN SEK SGD USD ZAR Fr SFr kr Rs";

pub(super) struct NumberFormat {
    /// For positive numbers, negative ones and zero, unless they have conditions.
    sections: Vec<Section>,
    /// It is only zeros and a point, like `000` or `0.00`.
    is_fixed: bool,
}

#[derive(Default)]
struct Section {
    /// How a number must compare with a bound, as in `[<=99999]`.
    condition: Option<(&'static [Ordering], f64)>,
    /// The literal text, and the places of digits.
    mask: String,
    /// The digits that are always shown before the point.
    width: usize,
    least_places: usize,
    most_places: usize,
    has_point: bool,
    /// The point follows the seconds of a time.
    has_split_seconds: bool,
    /// `General` stands for the digits.
    is_general: bool,
    has_grouping: bool,
    percents: i32,
    /// It shows an exponent, a fraction, thousands as units, or several points.
    is_scaled: bool,
    /// The letters for parts of a date or time, in lower case. `[` stands for an elapsed time, like `[h]`.
    letters: String,
}

/// The parts of a date and time that a format shows.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    pub date: bool,
    pub time: bool,
    pub is_elapsed: bool,
    pub milliseconds: bool,
}

impl NumberFormat {
    pub const GENERAL: Self = Self { sections: Vec::new(), is_fixed: false };

    pub fn new(code: &str) -> Self {
        if code.is_empty() || code.eq_ignore_ascii_case("general") || code.chars().nth(MAX_CODE).is_some() {
            return Self::GENERAL;
        }
        let mut rest = code.chars();
        let sections = std::iter::from_fn(|| (!rest.as_str().is_empty()).then(|| Section::read(&mut rest)));
        let is_fixed = code.starts_with('0') && code.replacen('.', "", 1).bytes().all(|byte| byte == b'0');
        Self { sections: sections.take(MAX_SECTIONS).collect(), is_fixed }
    }

    /// Its place in memory.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.sections.iter().map(|it| size_of::<Section>() + it.mask.len()).sum::<usize>()
    }

    /// Whether it has a place for a digit that is no part of a second, as no format of a date or time does.
    pub fn is_for_numbers(&self) -> bool {
        let in_seconds = |section: &Section| if section.has_split_seconds { section.most_places } else { 0 };
        self.sections.first().is_some_and(|section| section.mask.matches(DIGIT).count() > in_seconds(section))
    }

    /// A number as a format such as `0.00` or `000000` shows it, if that hides no digit.
    pub fn with_fixed_places(&self, stored: &str) -> Option<String> {
        let section = self.sections.first().filter(|_| self.is_fixed)?;
        section.show(stored).filter(|(_, is_rounded)| !is_rounded).map(|(shown, _)| shown)
    }

    /// The text and whether its value differs from the number's, if the format sets the digits. `stored` is a decimal with no exponent.
    pub fn show(&self, stored: &str) -> Option<(String, bool)> {
        let number: f64 = stored.parse().ok()?;
        let section = if self.sections.iter().any(|section| section.condition.is_some()) {
            let holds = |(orders, bound): (&[Ordering], f64)| orders.contains(&number.total_cmp(&bound));
            self.sections.iter().find(|section| section.condition.is_none_or(holds))
        } else {
            // Zero is often shown as a dash, so it takes the digits of positive numbers.
            let negative = self.sections.get(1).filter(|section| number < 0.0 && section.mask.contains(DIGIT));
            negative.or(self.sections.first())
        };
        section?.show(stored)
    }

    /// Whether a point in what it shows is literal text, as in `00\.00`.
    pub fn has_literal_point(&self) -> bool {
        self.sections.first().is_some_and(|section| section.is_code() && section.mask.contains('.'))
    }

    /// None if it names no part, as the built-in formats for East Asia do not.
    pub fn parts(&self) -> Option<Parts> {
        let section = self.sections.first()?;
        let is_elapsed = section.letters.contains('[');
        let time = is_elapsed || section.letters.contains(['h', 's']);
        let date = section.letters.contains(['d', 'y', 'e']) || !time && section.letters.contains('m');
        (date || time).then_some(Parts { date, time, is_elapsed, milliseconds: section.most_places > 0 })
    }
}

impl Section {
    /// Reads up to the next semicolon.
    fn read(code: &mut std::str::Chars) -> Self {
        let mut section = Self::default();
        while let Some(sign) = code.next() {
            let is_digit_next = code.as_str().starts_with(['0', '#', '?']);
            match sign {
                ';' => break,
                '"' => section.mask.extend(code.by_ref().take_while(|sign| *sign != '"')),
                '\\' => section.mask.extend(code.next()),
                // These pad with the next character, or with its width.
                '_' | '*' => drop(code.next()),
                '[' => section.read_bracket(&code.by_ref().take_while(|sign| *sign != ']').collect::<String>()),
                '0' | '#' | '?' => section.add_digit(sign == '0'),
                // Digits after a second point are no decimal places.
                '.' if section.has_point && is_digit_next => section.is_scaled = true,
                '.' => {
                    section.has_point = true;
                    section.has_split_seconds = section.letters.ends_with(['s', '[']);
                }
                'g' | 'G' if code.as_str().get(..6).is_some_and(|rest| rest.eq_ignore_ascii_case("eneral")) => {
                    code.nth(5);
                    section.is_general = true;
                    section.add_digit(true);
                }
                ',' if is_digit_next => section.has_grouping = true,
                ',' | '/' => section.is_scaled = true,
                'e' | 'E' if code.as_str().starts_with(['+', '-']) => section.is_scaled = true,
                '%' => section.percents += 1,
                _ if sign.is_ascii_alphabetic() => section.letters.push(sign.to_ascii_lowercase()),
                _ => section.mask.push(sign),
            }
        }
        section
    }

    fn add_digit(&mut self, is_always_shown: bool) {
        self.mask.push(DIGIT);
        if self.has_point {
            self.most_places += 1;
            self.least_places = if is_always_shown { self.most_places } else { self.least_places };
        } else if is_always_shown {
            self.width += 1;
        }
    }

    fn read_bracket(&mut self, inside: &str) {
        use Ordering::{Equal, Greater, Less};
        let bound = inside.trim_start_matches(['<', '=', '>']);
        let orders: &[Ordering] = match &inside[..inside.len() - bound.len()] {
            "<" => &[Less],
            "<=" => &[Less, Equal],
            "=" => &[Equal],
            "<>" => &[Less, Greater],
            ">=" => &[Equal, Greater],
            ">" => &[Greater],
            _ => {
                let is_elapsed = !inside.is_empty() && inside.chars().all(|sign| "hmsHMS".contains(sign));
                return self.letters.extend(is_elapsed.then_some('['));
            }
        };
        self.condition = bound.trim().parse().ok().map(|bound| (orders, bound));
    }

    fn show(&self, stored: &str) -> Option<(String, bool)> {
        if self.is_scaled || !self.mask.contains(DIGIT) || self.is_general && (stored.contains('.') || !self.is_code())
        {
            return None;
        }
        let mut number = Num::from_json(stored).ok()?;
        if self.percents > 0 {
            number = Num::from_json(&format!("{stored}e{}", 2 * self.percents)).ok()?;
        }
        let rounded = number.round((self.most_places as u32).min(MAX_PLACES), Rounding::HalfUp).ok()?;
        let text = rounded.to_string();
        let (sign, unsigned) = text.split_at(usize::from(text.starts_with('-')));
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let whole = format!("{whole:0>0$}", self.width);
        let fraction = format!("{:0<1$}", fraction.trim_end_matches('0'), self.least_places);
        // A format can put a minus before a positive number, as for credit notes.
        let adds_minus = !self.is_code()
            && !stored.starts_with('-')
            && unsigned.contains(|digit| matches!(digit, '1'..='9'))
            && self.literals()[0].trim_start().starts_with('-');
        let sign = if adds_minus { "-" } else { sign };
        let shown = if self.is_code() {
            let code = self.fill_mask(&whole).replace(is_currency_sign, "");
            format!("{sign}{}", code.trim().trim_start_matches(sign))
        } else {
            let point = if fraction.is_empty() { "" } else { "." };
            let [before, _, after] = self.literals();
            let lead = &before[before.trim_end_matches(|sign: char| sign.is_ascii_digit()).len()..];
            let tail = after.split(|sign: char| !sign.is_ascii_digit()).next().unwrap_or_default();
            format!("{sign}{lead}{whole}{point}{fraction}{tail}{}", "%".repeat(self.percents as usize))
        };
        Some((shown, adds_minus || rounded != number))
    }

    /// The mask before its first digit, from there to its last, and after that.
    fn literals(&self) -> [&str; 3] {
        let (before, rest) = self.mask.split_once(DIGIT).unwrap_or_default();
        let (between, after) = rest.rsplit_once(DIGIT).unwrap_or(("", rest));
        [before, between, after]
    }

    /// Whether its literal text is part of the value, as in `"PO"0`, `\0#####` or `###-####`, and no unit or currency.
    fn is_code(&self) -> bool {
        if self.has_point || self.has_grouping || self.percents > 0 {
            return false;
        }
        let [before, between, after] = self.literals();
        let word = before.trim_matches(|sign: char| !sign.is_alphanumeric());
        let is_currency = before.contains(is_currency_sign) || CURRENCIES.split(' ').any(|known| known == word);
        let is_padded = self.width > 1;
        let has_prefix = !is_currency && (!word.is_empty() || is_padded && before.contains(['#', '+']));
        let has_groups =
            between.contains(|sign: char| sign == '-' || sign.is_alphanumeric() || is_padded && sign != DIGIT);
        let has_suffix = is_padded && after.starts_with(|sign: char| sign.is_alphanumeric() || "-/.".contains(sign));
        has_prefix || has_groups || has_suffix && after.contains(char::is_alphanumeric)
    }

    /// Fills the places from the right. The first takes all the digits that are left.
    fn fill_mask(&self, mut digits: &str) -> String {
        let first = self.mask.find(DIGIT);
        let mut pieces = Vec::new();
        for (at, sign) in self.mask.char_indices().rev() {
            let mut piece = &self.mask[at..at + sign.len_utf8()];
            if sign == DIGIT {
                (digits, piece) = digits.split_at(if Some(at) == first { 0 } else { digits.len().saturating_sub(1) });
            }
            pieces.push(piece);
        }
        pieces.into_iter().rev().collect()
    }
}

fn is_currency_sign(sign: char) -> bool {
    matches!(sign, '$' | '¢'..='¥' | '฿' | '\u{20a0}'..='\u{20cf}' | '＄' | '￥')
}
