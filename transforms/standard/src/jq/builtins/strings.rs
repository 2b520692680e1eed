//! Functions of strings, and the `@` formats.

use base64::Engine;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::Function;
use crate::bytes::base64::STANDARD;
use crate::jq::value::{Outcome, Stop, Value, refuse};
use crate::jq::{json, operators};

const RESERVED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) fn all() -> Vec<Function> {
    functions! {
        "tojson" => |value| {
            let mut text = Vec::new();
            json::write(&value, &mut text, usize::MAX).map_err(Stop::because)?;
            utf8(text)
        },
        "fromjson" => |value| {
            json::read(value.text()?).or_else(|why| refuse(format!("{} is not JSON: {why}", value.brief())))
        },
        "toboolean" => |value| match &value {
            Value::Bool(_) => Ok(value),
            Value::Text(text) if text == "true" || text == "false" => Ok((text == "true").into()),
            _ => value.is_not("a boolean"),
        },
        "utf8bytelength" => |value| Ok(value.text()?.len().into()),
        "ascii_downcase" => |value| Ok(value.text()?.to_ascii_lowercase().into()),
        "ascii_upcase" => |value| Ok(value.text()?.to_ascii_uppercase().into()),
        "trim" => |value| Ok(value.text()?.trim().into()),
        "ltrim" => |value| Ok(value.text()?.trim_start().into()),
        "rtrim" => |value| Ok(value.text()?.trim_end().into()),
        "ltrimstr" => |value, prefix| Ok(stripped(value, &prefix, |text, prefix| text.strip_prefix(prefix))),
        "rtrimstr" => |value, suffix| Ok(stripped(value, &suffix, |text, suffix| text.strip_suffix(suffix))),
        "startswith" => |value, prefix| Ok(value.text()?.starts_with(prefix.text()?).into()),
        "endswith" => |value, suffix| Ok(value.text()?.ends_with(suffix.text()?).into()),
        "explode" => |value| Ok(value.text()?.chars().map(|character| Value::from(character as i64)).collect()),
        "implode" => |value| {
            let character = |code: &Value| {
                u32::try_from(code.int()?).ok().and_then(char::from_u32).map_or_else(|| code.is_not("a code point"), Ok)
            };
            value.elements()?.iter().map(character).collect::<Outcome<_>>().map(Value::Text)
        },
        "split" => |value, separator| Ok(operators::split(value.text()?, separator.text()?)),
        "join" => |value, separator| joined(value, separator.text()?, "", |text, row| *row += text),
        "@csv" => |value| value.elements().map(drop).and_then(|()| {
            joined(value, ",", "", |text, row| *row += &format!("\"{}\"", text.replace('"', "\"\"")))
        }),
        "@tsv" => |value| value.elements().map(drop).and_then(|()| {
            let escapes = [('\\', r"\\"), ('\t', r"\t"), ('\n', r"\n"), ('\r', r"\r")];
            joined(value, "\t", "", |text, row| *row += &replaced(text, &escapes))
        }),
        "@sh" => |value| {
            let words = if let Value::Array(_) = value { value } else { vec![value].into() };
            joined(words, " ", "null", |text, row| *row += &format!("'{}'", text.replace('\'', r"'\''")))
        },
        "@html" => |value| {
            let escapes = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\'', "&apos;"), ('"', "&quot;")];
            Ok(replaced(value.into_string().text()?, &escapes).into())
        },
        "@uri" => |value| Ok(utf8_percent_encode(value.into_string().text()?, RESERVED_IN_URI).to_string().into()),
        "@urid" => |value| utf8(percent_decode_str(value.text()?).collect()),
        "@base64" => |value| Ok(STANDARD.encode(value.into_string().text()?).into()),
        "@base64d" => |value| utf8(STANDARD.decode(value.text()?).or_else(|_| value.is_not("Base64"))?),
    }
}

fn utf8(bytes: Vec<u8>) -> Outcome {
    String::from_utf8(bytes).map(Value::from).or_else(|_| refuse("the decoded bytes are not UTF-8 text"))
}

/// Anything but two strings stays as it is.
fn stripped(value: Value, edge: &Value, strip: for<'a> fn(&'a str, &str) -> Option<&'a str>) -> Value {
    let (Value::Text(text), Value::Text(edge)) = (&value, edge) else { return value };
    strip(text, edge).map(Value::from).unwrap_or(value)
}

fn replaced(text: &str, escapes: &[(char, &str)]) -> String {
    escapes.iter().fold(text.to_owned(), |text, (character, escape)| text.replace(*character, escape))
}

fn joined(cells: Value, separator: &str, null: &str, write_text: impl Fn(&str, &mut String)) -> Outcome {
    let mut row = String::new();
    for (at, cell) in cells.values()?.enumerate() {
        row += if at > 0 { separator } else { "" };
        match cell {
            Value::Null => row += null,
            Value::Text(text) => write_text(&text, &mut row),
            scalar @ (Value::Bool(_) | Value::Number(_)) => row += &scalar.to_string(),
            container => return refuse(format!("cannot join {}", container.brief())),
        }
    }
    Ok(row.into())
}
