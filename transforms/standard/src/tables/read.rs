//! Finds a table's header in a CSV file or a workbook, and takes the rows below it.

use std::cmp::Reverse;

use message_transform_api::prelude::*;

use super::{CELL_END, Rows};
use crate::errors::fail;
use crate::formats::encoding::{Encoding, decode};
use crate::sheet::{HEADER_WITHIN, Record, cell, is_same_label, records};

/// How to read a table's file.
#[derive(Debug, Default)]
pub(crate) struct Reading {
    pub encoding: Option<Encoding>,
    pub sheet: Option<String>,
}

/// The labels and the rows.
type Contents = (Vec<String>, Rows);

pub(super) fn rows(bytes: &[u8], keys: &[&str], reading: &Reading) -> TransformResult<Contents> {
    if bytes.starts_with(b"PK\x03\x04") {
        return of_workbook(bytes, keys, reading.sheet.as_deref());
    }
    let text = decode(bytes, reading.encoding.as_ref(), "encoding")?;
    if text.contains('\0') {
        return fail("it has NUL bytes: if it is UTF-16 without a byte order mark, set `encoding` to utf-16le");
    }
    let headers = cell::SEPARATORS.into_iter().filter_map(|it| Some((it, header(records(&text, it), keys)?)));
    let Some((separator, header)) = headers.min_by_key(|(_, header)| rank(header)) else { return no_header(keys) };
    take(records(&text, separator), &header, Some(separator))
}

#[cfg(feature = "workbooks")]
fn of_workbook(bytes: &[u8], keys: &[&str], wanted: Option<&str>) -> TransformResult<Contents> {
    let sheets = crate::sheet::workbook::sheets(bytes, wanted).map_err(TransformError::failed)?;
    let headers = sheets.iter().filter_map(|sheet| Some((sheet, header(sheet.records(|_, _, _| false), keys)?)));
    let (sheet, header) = match &headers.collect::<Vec<_>>()[..] {
        [] => return no_header(keys),
        [only] => only.clone(),
        several => {
            let names: Vec<&str> = several.iter().map(|(sheet, _)| sheet.name.as_str()).collect();
            return fail(format!("the sheets {} all have the key's columns; set `sheet`", names.join(", ")));
        }
    };
    let is_key = |label: &str| keys.iter().any(|key| is_same_label(key, label));
    let is_doubtful = |line, column: usize, number: &str| {
        line > header.line
            && number.contains('.')
            && header.cells.get(column).is_some_and(|it| it.as_deref().is_ok_and(is_key))
    };
    take(sheet.records(is_doubtful), &header, None)
}

#[cfg(not(feature = "workbooks"))]
fn of_workbook(_: &[u8], _: &[&str], _: Option<&str>) -> TransformResult<Contents> {
    fail("it is a workbook, and the standard classes were built without the feature `workbooks`")
}

fn no_header<T>(keys: &[&str]) -> TransformResult<T> {
    fail(format!("no header row names the key's columns: {}", keys.join(", ")))
}

/// A title may name the key's columns too, but the header names more.
fn rank(header: &Record) -> impl Ord + use<> {
    (Reverse(header.texts().count()), header.line)
}

fn header(records: impl Iterator<Item = Record>, keys: &[&str]) -> Option<Record> {
    let has_keys = |record: &Record| keys.iter().all(|key| record.texts().any(|label| is_same_label(key, label)));
    records.take(HEADER_WITHIN).filter(has_keys).min_by_key(rank)
}

fn text_of(cell: &Result<String, String>) -> Result<&str, &str> {
    cell.as_deref().map(|text| cell::read(text).unwrap_or_default()).map_err(String::as_str)
}

fn refuse<T>(record: &Record, column: usize, why: &str) -> TransformResult<T> {
    fail(format!("line {}, column {}: the cell {why}", record.line, column + 1))
}

fn labels(header: &Record) -> TransformResult<Vec<String>> {
    let mut labels = Vec::<String>::new();
    let mut seen = foldhash::HashSet::<String>::default();
    for (column, cell) in header.cells.iter().enumerate() {
        let label = text_of(cell).or_else(|why| refuse(header, column, why))?;
        if !label.is_empty() && !seen.insert(crate::sheet::bare(label).flat_map(char::to_lowercase).collect()) {
            return refuse(header, column, &format!("names the column `{label}` a second time"));
        }
        labels.push(label.to_owned());
    }
    Ok(labels)
}

fn take(records: impl Iterator<Item = Record>, header: &Record, separator: Option<char>) -> TransformResult<Contents> {
    let labels = labels(header)?;
    let width = header.texts().count();
    // Two stray quotes, such as ditto marks, make one cell of the end of one row and the start of another.
    let spans_rows = |text: &str| {
        let separators = || separator.map_or(0, |separator| text.matches(separator).count());
        text.contains(['\r', '\n']) && separators() > 0 && separators().is_multiple_of(labels.len().max(2) - 1)
    };
    let mut rows = Rows::default();
    for record in records {
        // Files that were joined repeat their header.
        if record.texts().eq(header.texts()) {
            continue;
        }
        if record.line < header.line {
            if width > 1 && record.texts().count() >= width {
                return fail(format!(
                    "line {} looks like a row, but the header is on line {}",
                    record.line, header.line
                ));
            }
            continue;
        }
        for (column, cell) in record.cells.iter().enumerate() {
            let text = text_of(cell).or_else(|why| refuse(&record, column, why))?;
            if !text.is_empty() && labels.get(column).is_none_or(String::is_empty) {
                let why = "is under no column name; in CSV, put quotes around a cell that holds the separator";
                return refuse(&record, column, why);
            } else if text.contains(CELL_END) {
                return refuse(&record, column, "has a NUL character");
            } else if cell.as_deref().is_ok_and(spans_rows) {
                return refuse(&record, column, "takes in part of the next row; remove the stray quotes");
            }
            rows.text.extend((column > 0).then_some(CELL_END));
            rows.text += text;
        }
        let (Ok(end), Ok(line)) = (rows.text.len().try_into(), record.line.try_into()) else {
            return fail("it is over the limit of 4 GiB");
        };
        rows.ends.push((end, line));
    }
    rows.text.shrink_to_fit();
    rows.ends.shrink_to_fit();
    Ok((labels, rows))
}
