//! Writing a value so that it stays one value in the output's format.

use message_transform_api::prelude::*;
use minijinja::{AutoEscape, Output, State, Value};

use super::values::{Outcome, invalid, to_json, to_text};
use crate::formats::csv::table::is_formula;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Escape {
    Xml,
    Html,
    Json,
    Csv,
    Spreadsheet,
    None,
}

impl Escape {
    pub fn write(self, out: &mut Output, state: &State, value: &Value) -> Outcome<()> {
        let escape = match self {
            _ if value.is_safe() || *state.auto_escape() == AutoEscape::None => Escape::None,
            // Only an `autoescape` block turns escaping on in such a template.
            Escape::None => Escape::Html,
            other => other,
        };
        let text = match escape {
            // Strict mode lets through only the undefined value of an `if` that has no `else`.
            _ if value.is_undefined() => String::new(),
            Escape::None => to_text(value)?,
            Escape::Json => to_json(value)?.to_string(),
            Escape::Xml | Escape::Html => escape.markup(&to_text(value)?)?,
            Escape::Csv | Escape::Spreadsheet => self.cell(to_text(value)?),
        };
        Ok(out.write_str(&text)?)
    }

    pub fn markup(self, text: &str) -> Outcome<String> {
        let mut escaped = String::with_capacity(text.len());
        for character in text.chars() {
            match character {
                '&' => escaped += "&amp;",
                '<' => escaped += "&lt;",
                '>' => escaped += "&gt;",
                '"' => escaped += "&quot;",
                '\'' => escaped += "&#39;",
                _ if self == Escape::Html => escaped.push(character),
                // In an attribute, a reader would make these into spaces.
                '\t' | '\n' | '\r' => escaped += &format!("&#{};", u32::from(character)),
                ..' ' | '\u{fffe}' | '\u{ffff}' => return Err(invalid(format!("XML cannot hold {character:?}"))),
                _ => escaped.push(character),
            }
        }
        Ok(escaped)
    }

    fn cell(self, mut text: String) -> String {
        if self == Escape::Spreadsheet && is_formula(&text) {
            text.insert(0, '\'');
        }
        if text.contains([',', ';', '\t', '|', '"', '\r', '\n']) {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text
        }
    }
}
