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
    /// Whether a row without any key is the default. Unasked, a total or a note would answer for every unknown code.
    pub default_row: bool,
}

/// The labels and the rows.
type Contents = (Vec<String>, Rows);

pub(super) fn rows(bytes: &[u8], keys: &[&str], reading: &Reading) -> TransformResult<Contents> {
    if bytes.starts_with(b"PK\x03\x04") {
        return of_workbook(bytes, keys, reading);
    }
    let text = decode(bytes, reading.encoding.as_ref(), "encoding")?;
    if text.contains('\0') {
        return fail("it has NUL bytes: if it is UTF-16 without a byte order mark, set `encoding` to utf-16le");
    }
    let headers = cell::SEPARATORS.into_iter().filter_map(|it| Some((it, header(records(&text, it), keys)?)));
    let Some((separator, header)) = headers.min_by_key(|(_, header)| rank(header)) else { return no_header(keys) };
    take(records(&text, separator), &header, Some(separator), keys, reading)
}

#[cfg(feature = "workbooks")]
fn of_workbook(bytes: &[u8], keys: &[&str], reading: &Reading) -> TransformResult<Contents> {
    let sheets = crate::sheet::workbook::sheets(bytes, reading.sheet.as_deref()).map_err(TransformError::failed)?;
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
    take(sheet.records(is_doubtful), &header, None, keys, reading)
}

#[cfg(not(feature = "workbooks"))]
fn of_workbook(_: &[u8], _: &[&str], _: &Reading) -> TransformResult<Contents> {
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

/// Two stray quotes, such as ditto marks, make one cell of the end of one row and the start of another.
fn spans_rows(text: &str, separator: char, column: usize, columns: usize) -> bool {
    let (Some(first), Some(last)) = (text.find(['\r', '\n']), text.rfind(['\r', '\n'])) else { return false };
    let [after, before] = [&text[..first], &text[last..]].map(|line| line.matches(separator).count());
    columns > 1 && before == column && column + after + 1 == columns
}

/// Refuses a row that is cut short, or that may be a note. It would answer for keys that it does not name.
fn check_is_whole(record: &Record, is_key: &[bool], is_csv: bool, reading: &Reading) -> TransformResult {
    let is_filled = |column: usize| record.cells.get(column).is_some_and(|cell| text_of(cell) != Ok(""));
    let filled = |of_key: bool| (0..is_key.len()).filter(move |at| is_key[*at] == of_key).map(is_filled);
    let why = if is_csv && record.cells.len() < is_key.len() {
        format!("has {} of the {} cells; remove it, or give it all its separators", record.cells.len(), is_key.len())
    } else if !reading.default_row && !filled(true).any(|it| it) {
        "has no key; remove it, or set `default_row` if it is meant for every key".to_owned()
    } else if is_key.contains(&false) && !filled(true).all(|it| it) && !filled(false).any(|it| it) {
        "has part of a key and no value; remove it, or fill it in".to_owned()
    } else {
        return Ok(());
    };
    fail(format!("line {} {why}", record.line))
}

fn take(
    records: impl Iterator<Item = Record>,
    header: &Record,
    separator: Option<char>,
    keys: &[&str],
    reading: &Reading,
) -> TransformResult<Contents> {
    let labels = labels(header)?;
    let width = header.texts().count();
    let labelled = &labels[..labels.iter().rposition(|label| !label.is_empty()).map_or(0, |last| last + 1)];
    let is_key: Vec<bool> = labelled.iter().map(|label| keys.iter().any(|key| is_same_label(key, label))).collect();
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
            } else if let (Ok(cell), Some(separator)) = (cell, separator)
                && spans_rows(cell, separator, column, labels.len())
            {
                let why = "takes in part of the next row; remove the stray quotes, or if that text is meant, save the table with another separator";
                return refuse(&record, column, why);
            }
            rows.text.extend((column > 0).then_some(CELL_END));
            rows.text += text;
        }
        check_is_whole(&record, &is_key, separator.is_some(), reading)?;
        let (Ok(end), Ok(line)) = (rows.text.len().try_into(), record.line.try_into()) else {
            return fail("it is over the limit of 4 GiB");
        };
        rows.ends.push((end, line));
    }
    rows.text.shrink_to_fit();
    rows.ends.shrink_to_fit();
    Ok((labels, rows))
}
