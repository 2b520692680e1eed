//! Writes values as compact JSON.

use std::io::Write;

use message_transform_api::rust_decimal::Decimal;

use super::{MAX_DEFERRED_DEPTH, MAX_DEPTH, Problem, too_deep};
use crate::formats::records::push_string;
use crate::jq::array::Elements;
use crate::jq::object::Map;
use crate::jq::value::Value;
use crate::number::Num;

/// Appends the text. It may stop early once `out` is longer than `limit`, which the caller checks.
pub fn write(value: &Value, out: &mut Vec<u8>, limit: usize) -> Result<(), Problem> {
    Writer { out, limit, strict: true }.write(value, 0)
}

/// Like JSON, but it also has words for the numbers that JSON lacks.
pub fn show(value: &Value) -> String {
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
    #[inline(always)]
    fn write(&mut self, value: &Value, depth: usize) -> Result<(), Problem> {
        match value {
            // Values share their parts, so a small one can have a huge text.
            _ if self.out.len() > self.limit => {}
            Value::Null => self.out.extend_from_slice(b"null"),
            Value::Bool(value) => serde_json::to_writer(&mut *self.out, value)?,
            Value::Number(Num::Int(int)) => serde_json::to_writer(&mut *self.out, int)?,
            Value::Number(Num::Decimal(decimal)) => self.decimal((*decimal).into())?,
            Value::Number(number) if self.strict && number.is_not_finite() => {
                return Err(format!("{number} cannot be written in JSON").into());
            }
            Value::Number(number) => write!(self.out, "{number}")?,
            Value::Text(text) => push_string(self.out, text),
            _ if self.strict && depth == MAX_DEPTH => return Err(too_deep()),
            Value::Array(elements) => self.array(elements, depth)?,
            Value::Object(members) => self.object(members, depth)?,
        }
        Ok(())
    }

    fn array(&mut self, elements: &Elements, depth: usize) -> Result<(), Problem> {
        if let Some(text) = elements.text().filter(|_| depth + MAX_DEFERRED_DEPTH <= MAX_DEPTH) {
            self.out.extend_from_slice(text.as_bytes());
            return Ok(());
        }
        self.out.push(b'[');
        for (at, element) in elements.iter().enumerate() {
            self.separate(at);
            self.write(element, depth + 1)?;
        }
        self.out.push(b']');
        Ok(())
    }

    fn object(&mut self, members: &Map, depth: usize) -> Result<(), Problem> {
        self.out.push(b'{');
        for (at, (key, member)) in members.iter().enumerate() {
            self.separate(at);
            push_string(self.out, key);
            self.out.push(b':');
            self.write(member, depth + 1)?;
        }
        self.out.push(b'}');
        Ok(())
    }

    /// The formatting machinery would take longer than all else that is done with an amount.
    fn decimal(&mut self, decimal: Decimal) -> Result<(), Problem> {
        let (units, places) = (decimal.mantissa(), decimal.scale() as usize);
        match i64::try_from(units) {
            Ok(units)
                if places > 0 && units.unsigned_abs().checked_ilog10().is_some_and(|log| log as usize >= places) =>
            {
                serde_json::to_writer(&mut *self.out, &units)?;
                self.out.insert(self.out.len() - places, b'.');
            }
            _ => write!(self.out, "{decimal}")?,
        }
        Ok(())
    }

    fn separate(&mut self, position: usize) {
        if position > 0 {
            self.out.push(b',');
        }
    }
}
