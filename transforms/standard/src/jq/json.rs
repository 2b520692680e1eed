//! Values from JSON text and back, with every number spelt as it was.

use std::io::Write;

use ecow::EcoString;
use jiter::{Jiter, Peek};

use super::value::{Map, Value};
use crate::number::Num;

type Problem = Box<dyn std::error::Error>;

/// The highest nesting limit that an engine can be given.
const MAX_DEPTH: usize = 1000;

pub(super) fn read(text: &[u8]) -> Result<Value, Problem> {
    let mut reader = Jiter::new(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    let first = reader.peek()?;
    let value = read_value(&mut reader, first, 0)?;
    reader.finish()?;
    Ok(value)
}

fn read_value(reader: &mut Jiter, first: Peek, depth: usize) -> Result<Value, Problem> {
    Ok(match first {
        Peek::Null => reader.known_null().map(|()| Value::Null)?,
        Peek::True | Peek::False => reader.known_bool(first)?.into(),
        Peek::String => reader.known_str()?.into(),
        Peek::Array | Peek::Object if depth == MAX_DEPTH => return Err(too_deep()),
        Peek::Array => {
            let mut elements = Vec::new();
            let mut next = reader.known_array()?;
            while let Some(first) = next {
                elements.push(read_value(reader, first, depth + 1)?);
                next = reader.array_step()?;
            }
            elements.into()
        }
        Peek::Object => {
            let mut members = Map::default();
            let mut next = reader.known_object()?.map(EcoString::from);
            // Most records then need one allocation instead of three.
            members.reserve(if next.is_some() { 7 } else { 0 });
            while let Some(key) = next {
                let first = reader.peek()?;
                members.insert(key, read_value(reader, first, depth + 1)?);
                next = reader.next_key()?.map(EcoString::from);
            }
            members.into()
        }
        _ => Value::Number(Num::from_json(str::from_utf8(reader.known_number_bytes(first)?)?)?),
    })
}

fn too_deep() -> Problem {
    format!("it is nested more than {MAX_DEPTH} deep").into()
}

/// Appends compact JSON. It may stop early once `out` is longer than `limit`, which the caller checks.
pub(super) fn write(value: &Value, out: &mut Vec<u8>, limit: usize) -> Result<(), Problem> {
    Writer { out, limit, strict: true }.write(value, 0)
}

/// Like JSON, but it also has words for the numbers that JSON lacks.
pub(super) fn show(value: &Value) -> String {
    let mut out = Vec::new();
    Writer { out: &mut out, limit: usize::MAX, strict: false }.write(value, 0).expect("only a strict writer fails");
    String::from_utf8(out).expect("JSON is UTF-8")
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    limit: usize,
    strict: bool,
}

impl Writer<'_> {
    fn write(&mut self, value: &Value, depth: usize) -> Result<(), Problem> {
        match value {
            // Values share their parts, so a small one can have a huge text.
            _ if self.out.len() > self.limit => {}
            Value::Null => self.out.extend_from_slice(b"null"),
            Value::Bool(value) => serde_json::to_writer(&mut *self.out, value)?,
            Value::Number(Num::Int(int)) => serde_json::to_writer(&mut *self.out, int)?,
            Value::Number(number) if self.strict && number.is_not_finite() => {
                return Err(format!("{number} cannot be written in JSON").into());
            }
            Value::Number(number) => write!(self.out, "{number}")?,
            Value::Text(text) => serde_json::to_writer(&mut *self.out, text.as_str())?,
            _ if self.strict && depth == MAX_DEPTH => return Err(too_deep()),
            Value::Array(elements) => {
                self.out.push(b'[');
                for (at, element) in elements.iter().enumerate() {
                    self.out.extend((at > 0).then_some(b','));
                    self.write(element, depth + 1)?;
                }
                self.out.push(b']');
            }
            Value::Object(members) => {
                self.out.push(b'{');
                for (at, (key, member)) in members.iter().enumerate() {
                    self.out.extend((at > 0).then_some(b','));
                    serde_json::to_writer(&mut *self.out, key.as_str())?;
                    self.out.push(b':');
                    self.write(member, depth + 1)?;
                }
                self.out.push(b'}');
            }
        }
        Ok(())
    }
}
