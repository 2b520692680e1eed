//! Values to and from PostgreSQL. The server reads and writes their text, so every type works and no digit is lost.

use std::error::Error;
use std::pin::pin;

use base64::prelude::*;
use bytes::BytesMut;
use futures_util::TryStreamExt;
use message_transform_api::Json;
use tokio_postgres::types::{Format, FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Row, Statement};

use super::fault;
use crate::failure::Fault;
use crate::services::sql::Rows;
use crate::services::{MAX_RESULT_BYTES, too_large};

/// A select list may have 1664 entries.
const CELLS_AT_ONCE: usize = 1000;

type Failure = Box<dyn Error + Sync + Send>;

/// A value of any type, as it is on the wire.
#[derive(Debug)]
struct Wire<B> {
    bytes: Option<B>,
    format: Format,
}

impl<B: AsRef<[u8]> + std::fmt::Debug> ToSql for Wire<B> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        let Some(bytes) = &self.bytes else { return Ok(IsNull::Yes) };
        out.extend_from_slice(bytes.as_ref());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        self.format
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Wire<&'a [u8]> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Failure> {
        Ok(Self { bytes: Some(raw), format: Format::Binary })
    }

    fn from_sql_null(_: &Type) -> Result<Self, Failure> {
        Ok(Self { bytes: None, format: Format::Binary })
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// The text that the server reads as this value of this type.
fn literal(value: &Json, of: &Type) -> Result<Option<String>, String> {
    Ok(Some(match (value, of.kind()) {
        (Json::Null, _) => return Ok(None),
        (_, Kind::Domain(base)) => return literal(value, base),
        _ if matches!(*of, Type::JSON | Type::JSONB) => value.to_string(),
        (Json::String(text), _) if *of == Type::BYTEA => {
            format!("\\x{}", hex::encode(BASE64_STANDARD.decode(text).map_err(|_| "it is not Base64")?))
        }
        (Json::String(text), _) => text.clone(),
        (Json::Array(elements), Kind::Array(of)) => {
            let quote = |text: String| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
            let elements = elements.iter().map(|element| Ok(literal(element, of)?.map_or("NULL".to_owned(), quote)));
            format!("{{{}}}", elements.collect::<Result<Vec<_>, String>>()?.join(","))
        }
        _ => value.to_string(),
    }))
}

fn wire(row: &Row, column: usize) -> Wire<&[u8]> {
    row.get(column)
}

/// The value, if it is plain enough to need no help from the server.
fn plain(row: &Row, column: usize) -> Option<Json> {
    let Some(bytes) = wire(row, column).bytes else { return Some(Json::Null) };
    match *row.columns()[column].type_() {
        Type::VOID => Some(Json::Null),
        Type::BYTEA => Some(BASE64_STANDARD.encode(bytes).into()),
        Type::BOOL => row.try_get(column).ok().map(Json::Bool),
        Type::INT4 => row.try_get::<_, i32>(column).ok().map(|value| i64::from(value).into()),
        Type::INT8 => row.try_get::<_, i64>(column).ok().map(Json::from),
        Type::TEXT | Type::VARCHAR => str::from_utf8(bytes).ok().map(Json::from),
        _ => None,
    }
}

pub(super) async fn query(
    client: &Client,
    statement: &Statement,
    names: &[String],
    values: &[Json],
) -> Result<String, Fault> {
    let bind = |((name, value), of): ((&String, &Json), &Type)| match literal(value, of) {
        Ok(bytes) => Ok(Wire { bytes, format: Format::Text }),
        Err(why) => Err(Fault::failed(format!("parameter `{name}`: {why}"))),
    };
    let binds = names.iter().zip(values).zip(statement.params()).map(bind).collect::<Result<Vec<_>, _>>()?;
    let mut rows = Rows::new(statement.columns().iter().map(|column| column.name()))?;
    let (mut found, mut size) = (Vec::new(), 0);
    let mut stream = pin!(client.query_raw(statement, binds).await.map_err(fault)?);
    while let Some(row) = stream.try_next().await.map_err(fault)? {
        size += row.raw_size_bytes() + size_of::<Row>();
        if size > MAX_RESULT_BYTES {
            return Err(too_large());
        }
        found.push(row);
    }

    // The client asks for results in binary, so the rest go back to the server to be written as JSON.
    let cells = found.iter().flat_map(|row| (0..row.len()).map(move |column| (row, column)));
    let hard: Vec<_> = cells.filter(|(row, column)| plain(row, *column).is_none()).collect();
    let mut written = Vec::new();
    for cells in hard.chunks(CELLS_AT_ONCE) {
        let list: Vec<_> = (1..=cells.len()).map(|number| format!("to_json(${number})::text")).collect();
        let binds = cells.iter().map(|(row, column)| (wire(row, *column), row.columns()[*column].type_().clone()));
        let answer = client.query_typed_raw(&format!("SELECT {}", list.join(",")), binds).await.map_err(fault)?;
        for row in answer.try_collect::<Vec<_>>().await.map_err(fault)? {
            written.extend((0..row.len()).map(|column| row.get::<_, String>(column)));
        }
    }
    let mut written = written.into_iter();
    for row in &found {
        let mut next = || written.next().unwrap_or_default().parse().map_err(Fault::failed);
        rows.push(|column| plain(row, column).map_or_else(&mut next, Ok))?;
    }
    Ok(rows.finish())
}
