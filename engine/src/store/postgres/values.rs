//! The store's values, in PostgreSQL's binary forms.

use std::borrow::Cow;

use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::store::sql::{Columns, Value};
use crate::{Error, Result};

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// PostgreSQL's text cannot hold NUL, so that is stored as this noncharacter and `0`, and the noncharacter twice.
const ESCAPE: char = '\u{ffff}';

fn escape(text: &str) -> Cow<'_, str> {
    if text.contains('\0') || !text.is_ascii() && text.contains(ESCAPE) {
        return text.replace(ESCAPE, "\u{ffff}\u{ffff}").replace('\0', "\u{ffff}0").into();
    }
    text.into()
}

fn unescape(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || !text.contains(ESCAPE) {
        return text.into();
    }
    text.split("\u{ffff}\u{ffff}")
        .map(|part| part.replace("\u{ffff}0", "\0"))
        .collect::<Vec<_>>()
        .join("\u{ffff}")
        .into()
}

/// It owns its bytes, so that its statement can be sent ahead.
pub(super) struct Parameter {
    kind: Type,
    bytes: Vec<u8>,
}

impl Parameter {
    pub fn new(value: &Value) -> Self {
        match *value {
            // The server infers the type.
            Value::Null => Self { kind: Type::UNKNOWN, bytes: Vec::new() },
            Value::Int(number) => Self { kind: Type::INT8, bytes: number.to_be_bytes().into() },
            Value::Text(text) => Self { kind: Type::TEXT, bytes: escape(text).into_owned().into() },
            Value::Blob(bytes) => Self { kind: Type::BYTEA, bytes: bytes.into() },
            Value::Ints(list) => Self::array(Type::INT8_ARRAY, Type::INT8, list.iter().map(|each| Value::Int(*each))),
            Value::Texts(list) => Self::array(Type::TEXT_ARRAY, Type::TEXT, list.iter().map(|each| Value::Text(each))),
            Value::Column(values) => Self::array_of(values.iter()),
        }
    }

    /// The values are of one kind, or null.
    pub fn array_of<'a>(values: impl ExactSizeIterator<Item = &'a Value<'a>> + Clone) -> Self {
        match values.clone().find(|value| **value != Value::Null) {
            Some(Value::Text(_)) => Self::array(Type::TEXT_ARRAY, Type::TEXT, values.copied()),
            Some(Value::Blob(_)) => Self::array(Type::BYTEA_ARRAY, Type::BYTEA, values.copied()),
            _ => Self::array(Type::INT8_ARRAY, Type::INT8, values.copied()),
        }
    }

    fn array<'a>(kind: Type, element: Type, values: impl ExactSizeIterator<Item = Value<'a>> + Clone) -> Self {
        let mut bytes = Vec::with_capacity(20 + values.clone().map(|value| 4 + value.size()).sum::<usize>());
        // One dimension, nulls allowed, the elements' type, their number, and the first index.
        [1, 1, element.oid(), values.len() as u32, 1].into_iter().for_each(|word| bytes.put_u32(word));
        let put = |bytes: &mut Vec<u8>, element: &[u8]| {
            bytes.put_u32(element.len() as u32);
            bytes.put_slice(element);
        };
        for value in values {
            match value {
                Value::Int(number) => put(&mut bytes, &number.to_be_bytes()),
                Value::Text(text) => put(&mut bytes, escape(text).as_bytes()),
                Value::Blob(blob) => put(&mut bytes, blob),
                Value::Null | Value::Ints(_) | Value::Texts(_) | Value::Column(_) => bytes.put_i32(-1),
            }
        }
        Self { kind, bytes }
    }

    pub fn kind(&self) -> Type {
        self.kind.clone()
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

/// The client logs parameters, and payloads do not belong in a log.
impl std::fmt::Debug for Parameter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {} bytes", self.kind, self.size())
    }
}

impl ToSql for Parameter {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Result<IsNull, Cause> {
        // The types differ where a statement was first prepared with a null.
        match (&self.kind, wanted) {
            (&Type::UNKNOWN, _) => return Ok(IsNull::Yes),
            (kind, wanted) if kind == wanted => out.put_slice(&self.bytes),
            (&Type::INT8, &Type::INT4) => out.put_i32(i64::from_sql(&self.kind, &self.bytes)?.try_into()?),
            (&Type::INT8, &Type::INT2) => out.put_i16(i64::from_sql(&self.kind, &self.bytes)?.try_into()?),
            (kind, wanted) => return Err(format!("{kind} was given for {wanted}").into()),
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

enum Cell<'a> {
    Text(Cow<'a, str>),
    Ints(Vec<i64>),
    Other(Value<'a>),
}

impl<'a> FromSql<'a> for Cell<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Result<Self, Cause> {
        Ok(Cell::Other(match *kind {
            Type::INT8 => Value::Int(i64::from_sql(kind, raw)?),
            Type::INT4 => Value::Int(i32::from_sql(kind, raw)?.into()),
            Type::INT2 => Value::Int(i16::from_sql(kind, raw)?.into()),
            Type::BOOL => Value::Int(bool::from_sql(kind, raw)?.into()),
            Type::INT8_ARRAY => return Ok(Cell::Ints(Vec::from_sql(kind, raw)?)),
            Type::BYTEA => Value::Blob(raw),
            Type::TEXT | Type::NAME => return Ok(Cell::Text(unescape(str::from_utf8(raw)?))),
            _ => return Err(format!("the store has no {kind}; a sum needs CAST(... AS BIGINT)").into()),
        }))
    }

    fn from_sql_null(_: &Type) -> Result<Self, Cause> {
        Ok(Cell::Other(Value::Null))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// A result row.
pub(super) struct Answer<'a>(Vec<Cell<'a>>);

impl<'a> Answer<'a> {
    pub fn new(row: &'a tokio_postgres::Row) -> Result<Self> {
        let mut cells = Vec::with_capacity(row.len());
        for at in 0..row.len() {
            cells.push(row.try_get(at).map_err(|error| Error::damaged(crate::postgres::describe(&error)))?);
        }
        Ok(Self(cells))
    }
}

impl Columns for Answer<'_> {
    fn value(&self, at: usize) -> Result<Value<'_>> {
        match self.0.get(at) {
            Some(Cell::Text(text)) => Ok(Value::Text(text)),
            Some(Cell::Ints(list)) => Ok(Value::Ints(list)),
            Some(Cell::Other(value)) => Ok(*value),
            None => Err(Error::damaged("a row has too few columns")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_text_of_the_awkward_characters_comes_back() {
        for number in 0..4_usize.pow(6) {
            let text: String = (0..6).map(|at| ["", "\0", "0", "\u{ffff}"][number >> (2 * at) & 3]).collect();
            assert!(!escape(&text).contains('\0'));
            assert_eq!(unescape(&escape(&text)), text);
        }
    }
}
