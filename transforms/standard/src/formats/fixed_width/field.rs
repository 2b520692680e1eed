//! One field of a record: its text and its value.

use std::num::NonZeroU16;

use message_transform_api::prelude::*;

use super::number::{Digits, Sign};
use crate::formats::{fail, quoted};

#[derive(Deserialize)]
pub(super) struct Field {
    /// A filler field has no name.
    pub name: Option<String>,
    width: NonZeroU16,
    align: Option<Align>,
    pad: Option<char>,
    /// Makes it a number, with this many of its digits after a point that is not written.
    decimals: Option<u8>,
    sign: Option<Sign>,
    count: Option<Counted>,
}

/// The types of record that a field counts.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a type of record, or a list of them")]
enum Counted {
    One(String),
    Several(Vec<String>),
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Align {
    Left,
    Right,
}

impl Field {
    pub fn width(&self) -> usize {
        self.width.get().into()
    }

    pub fn counted(&self) -> &[String] {
        match &self.count {
            None => &[],
            Some(Counted::One(name)) => std::slice::from_ref(name),
            Some(Counted::Several(names)) => names,
        }
    }

    fn decimals(&self) -> Option<usize> {
        self.decimals.or((self.count.is_some() || self.sign.is_some()).then_some(0)).map(usize::from)
    }

    fn pad(&self) -> char {
        self.pad.unwrap_or(if self.decimals().is_some() { '0' } else { ' ' })
    }

    fn is_right_aligned(&self) -> bool {
        self.align.map_or(self.pad() == '0' || self.decimals().is_some(), |align| align == Align::Right)
    }

    pub fn check(&self) -> TransformResult {
        match self.pad() {
            '0' if !self.is_right_aligned() => fail("zeros on the right would change the value; align it right"),
            '0' | ' ' if self.count.is_some() && self.name.is_none() => fail("a field with `count` needs a name"),
            '0' | ' ' if self.count.is_some() && self.decimals() != Some(0) => fail("a `count` has no decimals"),
            '0' | ' ' if self.count.is_some() && self.counted().is_empty() => fail("`count` names no type of record"),
            '0' | ' ' => Ok(()),
            _ => fail("`pad` is ' ' or '0'"),
        }
    }

    /// `is_whole` is false where the line ends early, as when an editor trims trailing spaces.
    pub fn read(&self, text: &str, is_whole: bool) -> TransformResult<Json> {
        if self.is_right_aligned() && !is_whole && !text.trim_ascii().is_empty() {
            return fail(format!("the line ends within it, after {}", quoted(text)));
        }
        match self.decimals() {
            None if self.is_right_aligned() => Ok(text.trim_start_matches(' ').into()),
            None => Ok(text.trim_end_matches(' ').into()),
            Some(_) if text.trim_ascii().is_empty() => Ok(Json::Null),
            // One space may stand for a separate sign. More may be a shifted line, or places that were left out.
            Some(_) if self.is_right_aligned() && text.ends_with(if self.sign.is_some() { " " } else { "  " }) => {
                fail(format!("{} is not aligned right; the line may be shifted, or else set `align`", quoted(text)))
            }
            Some(decimals) => {
                let number = Digits::read(text.trim_ascii(), self.sign).and_then(|digits| digits.to_json(decimals));
                number.ok_or_else(|| self.not_a_number(text))
            }
        }
    }

    fn not_a_number(&self, text: &str) -> TransformError {
        let fits = |sign| Digits::read(text.trim_ascii(), Some(sign)).is_some();
        let advice = match self.sign {
            _ if fits(Sign::Overpunch) => "if its last digit carries the sign, set `sign: 'overpunch'`",
            _ if fits(Sign::LeadingOverpunch) => "if its first digit carries the sign, set `sign: 'leading_overpunch'`",
            Some(_) => "without `decimals` and `sign` it is text",
            None => "without `decimals` it is text",
        };
        TransformError::failed(format!("{} is not digits with an optional sign; {advice}", quoted(text)))
    }

    /// `measure` gives the width of a text.
    pub fn write(&self, value: &Json, measure: impl Fn(&str) -> usize, line: &mut String) -> TransformResult {
        let text = match (value, self.decimals()) {
            (Json::Array(_) | Json::Object(_), _) => return fail(format!("{} does not fit in a field", value.brief())),
            (Json::Null, _) => String::new(),
            (Json::String(text), _) if text.is_empty() => String::new(),
            (number, Some(decimals)) => {
                Digits::from_json(number, decimals)?.write(self.sign, if self.pad() == '0' { self.width() } else { 0 })
            }
            (Json::String(text), None) => text.clone(),
            (other, None) => other.to_string(),
        };
        if let Some(character) = text.chars().find(|character| character.is_control()) {
            return fail(format!("{character:?} would shift the fields after it"));
        }
        let Some(spare) = self.width().checked_sub(measure(&text)) else {
            return fail(format!("{} is wider than {}", value.brief(), self.width));
        };
        // A value that is absent stays blank, since zeros would read back as a number.
        let pad = if text.is_empty() && self.name.is_some() { ' ' } else { self.pad() };
        let padding = pad.to_string().repeat(spare);
        match text.strip_prefix('-') {
            Some(digits) if pad == '0' => line.extend(["-", &padding, digits]),
            _ if self.is_right_aligned() => line.extend([padding, text]),
            _ => line.extend([text, padding]),
        }
        Ok(())
    }
}
