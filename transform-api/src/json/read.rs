//! Builds a [`Json`] from text. serde_json would pass numbers through a float.

use std::collections::HashSet;

use jsonc_parser::ast::Value;
use num_bigint::BigInt;

use super::{Json, Number};

/// The highest nesting limit that an engine can be given.
const MAX_DEPTH: usize = 1000;

/// Parses text that is known to be valid JSON.
pub(crate) fn valid(text: &str) -> Result<Json, String> {
    match text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(plain) if !plain.contains('\\') => Ok(Json::String(plain.to_owned())),
        _ => Reader { text, at: 0 }.value(0),
    }
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl Reader<'_> {
    /// The first byte of the next value or closing bracket.
    fn next(&mut self) -> u8 {
        let bytes = self.text.as_bytes();
        while bytes.get(self.at).is_some_and(|byte| matches!(byte, b',' | b':' | ..=b' ')) {
            self.at += 1;
        }
        bytes.get(self.at).copied().unwrap_or(b']')
    }

    fn closes(&mut self) -> bool {
        let closes = matches!(self.next(), b']' | b'}');
        self.at += usize::from(closes);
        closes
    }

    fn value(&mut self, depth: usize) -> Result<Json, String> {
        Ok(match self.next() {
            b'[' | b'{' if depth == MAX_DEPTH => return Err(format!("nested more than {MAX_DEPTH} deep")),
            b'[' => {
                self.at += 1;
                let mut elements = Vec::new();
                while !self.closes() {
                    elements.push(self.value(depth + 1)?);
                }
                Json::Array(elements)
            }
            b'{' => {
                self.at += 1;
                let mut members = Vec::new();
                while !self.closes() {
                    members.push((self.string()?, self.value(depth + 1)?));
                }
                Json::Object(last_of_each(members))
            }
            b'"' => Json::String(self.string()?),
            _ => self.word(),
        })
    }

    fn word(&mut self) -> Json {
        let rest = &self.text[self.at..];
        let length = rest.bytes().take_while(|byte| !matches!(byte, b',' | b']' | b'}' | ..=b' ')).count();
        self.at += length;
        match &rest[..length] {
            "null" => Json::Null,
            "true" => Json::Bool(true),
            "false" => Json::Bool(false),
            number => Json::Number(Number(number.to_owned())),
        }
    }

    fn string(&mut self) -> Result<String, String> {
        let start = self.at;
        let bytes = self.text.as_bytes();
        let mut escaped = false;
        self.at += 1;
        while bytes[self.at] != b'"' {
            escaped |= bytes[self.at] == b'\\';
            self.at += 1 + usize::from(bytes[self.at] == b'\\');
        }
        self.at += 1;
        let quoted = &self.text[start..self.at];
        if escaped {
            serde_json::from_str(quoted).map_err(|_| format!("{quoted:.80} holds half of a surrogate pair"))
        } else {
            Ok(quoted[1..quoted.len() - 1].to_owned())
        }
    }
}

fn last_of_each(members: Vec<(String, Json)>) -> Vec<(String, Json)> {
    let is_new = |at: usize| members[..at].iter().all(|(key, _)| *key != members[at].0);
    if members.len() <= 24 && (1..members.len()).all(is_new) {
        return members;
    }
    let mut seen = HashSet::new();
    let kept: Vec<bool> = members.iter().rev().map(|(key, _)| seen.insert(key.as_str())).collect();
    members.into_iter().zip(kept.into_iter().rev()).filter_map(|(member, kept)| kept.then_some(member)).collect()
}

pub(super) fn json5(text: &str) -> Result<Json, String> {
    let options = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
    let text = text.trim_start_matches('\u{feff}');
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &options);
    from_syntax(parsed.map_err(|error| format!("not JSON5: {error}"))?.value.ok_or("not JSON5: it is empty")?)
}

fn from_syntax(value: Value) -> Result<Json, String> {
    Ok(match value {
        Value::NullKeyword(_) => Json::Null,
        Value::BooleanLit(boolean) => Json::Bool(boolean.value),
        Value::StringLit(string) => Json::String(string.value.into_owned()),
        Value::NumberLit(number) => Json::Number(json5_number(number.value)?),
        Value::Array(array) => Json::Array(array.elements.into_iter().map(from_syntax).collect::<Result<_, _>>()?),
        Value::Object(object) => {
            let mut seen = HashSet::new();
            let members = object.properties.into_iter().map(|member| {
                let key = member.name.into_string();
                if !seen.insert(key.clone()) {
                    return Err(format!("`{key}` is given twice"));
                }
                Ok((key, from_syntax(member.value)?))
            });
            Json::Object(members.collect::<Result<_, _>>()?)
        }
    })
}

fn json5_number(text: &str) -> Result<Number, String> {
    let hexadecimal = text.split_once(['x', 'X']).and_then(|(_, digits)| BigInt::parse_bytes(digits.as_bytes(), 16));
    match hexadecimal {
        Some(size) => Ok(Number(if text.starts_with('-') { -size } else { size }.to_string())),
        None => text.parse().map_err(|_| format!("{text} is not a number that JSON can hold")),
    }
}
