//! Numbers as records hold them: digits with an implied point, and a sign beside or within them.

use message_transform_api::prelude::*;

use crate::formats::fail;

/// The characters for the digits 0 to 9 with a sign, as they come out of EBCDIC zoned decimals.
const POSITIVE: &[u8; 10] = b"{ABCDEFGHI";
const NEGATIVE: &[u8; 10] = b"}JKLMNOPQR";
/// What COBOL compilers write on ASCII machines. Their positive digits are plain.
const ASCII_NEGATIVE: &[u8; 10] = b"pqrstuvwxy";

/// Which digit carries the sign.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Sign {
    Overpunch,
    LeadingOverpunch,
}

impl Sign {
    fn position(self, digits: &[u8]) -> Option<usize> {
        digits.len().checked_sub(1).map(|last| if self == Sign::Overpunch { last } else { 0 })
    }
}

pub(super) struct Digits {
    pub is_negative: bool,
    pub digits: String,
}

impl Digits {
    /// A separate sign may stand before or after the digits. An overpunched one is read only with `sign`.
    pub fn read(text: &str, sign: Option<Sign>) -> Option<Self> {
        let digits =
            text.strip_prefix(['-', '+']).or_else(|| text.strip_suffix(['-', '+'])).unwrap_or(text).trim_ascii();
        if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(Self { is_negative: text.contains('-'), digits: digits.to_owned() });
        }
        let mut bytes = text.as_bytes().to_vec();
        let at = sign?.position(&bytes)?;
        let find = |table: &[u8; 10]| table.iter().position(|punched| *punched == bytes[at]);
        let negative = find(NEGATIVE).or(find(ASCII_NEGATIVE));
        bytes[at] = b'0' + negative.or(find(POSITIVE))? as u8;
        let digits = String::from_utf8(bytes).ok().filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
        Some(Self { is_negative: negative.is_some(), digits })
    }

    pub fn to_json(&self, decimals: usize) -> Option<Json> {
        let digits = "0".repeat(decimals) + &self.digits;
        let (whole, fraction) = digits.split_at(digits.len() - decimals);
        let sign = if self.is_negative { "-" } else { "" };
        format!("{sign}0{whole}.{fraction}").parse().ok().map(Json::Number)
    }

    pub fn from_json(number: &Json, decimals: usize) -> TransformResult<Self> {
        let exact: Decimal = number.to()?;
        let padded = exact.round_to(decimals as u32, Rounding::Down)?;
        if padded != exact {
            return fail(format!("{exact} has more than {decimals} decimals; `std.Round` can round it first"));
        }
        let digits = padded.to_string().replace(['-', '.'], "");
        let digits = Some(digits.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
        Ok(Self { is_negative: exact < Decimal::ZERO, digits: digits.to_owned() })
    }

    /// The digits with their sign, and with as many zeros before them as make `width` characters.
    pub fn write(&self, sign: Option<Sign>, width: usize) -> String {
        let minus = if self.is_negative && sign.is_none() { "-" } else { "" };
        let zeros = "0".repeat(width.saturating_sub(minus.len() + self.digits.len()));
        let mut bytes = [minus, &zeros, &self.digits].concat().into_bytes();
        if let Some(at) = sign.and_then(|sign| sign.position(&bytes)) {
            let table = if self.is_negative { NEGATIVE } else { POSITIVE };
            bytes[at] = table[usize::from(bytes[at] - b'0')];
        }
        bytes.into_iter().map(char::from).collect()
    }
}
