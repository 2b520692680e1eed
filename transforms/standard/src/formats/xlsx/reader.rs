//! Makes records of a sheet's rows.

use std::borrow::Cow;
use std::io::Cursor;

use message_transform_api::prelude::*;

use super::header::{count_titles, is_filled};
use super::notes::Notes;
use super::{Merged, Values, XlsxToJson};
use crate::formats::binary::is_xlsx;
use crate::formats::csv::columns::{HEADER_ADVICE, Keys, check_names, is_header};
use crate::formats::records::Records;
use crate::formats::{VENDOR, fail, quoted};
use crate::sheet::cell::is_padding;
use crate::sheet::workbook::{Cell, MAX_BYTES, Sheet, Value, Workbook};

/// Every record repeats every name, so a wide header over many short rows grows far beyond its cells.
const MAX_NAME_BYTES: usize = 4 * MAX_BYTES;

fn filled_rows(sheet: &Sheet) -> impl Iterator<Item = &[Cell]> + Clone {
    sheet.rows().filter(|cells| cells.iter().any(is_filled))
}

fn about(cell: &Cell, what: &str) -> String {
    format!("cell {} {what}", cell.address())
}

impl XlsxToJson {
    pub(super) fn read(&self, bytes: &[u8], records: &mut Records) -> TransformResult {
        let sheet = self.open(bytes).or_else(|why| fail(refusal(bytes, &why)))?;
        match sheet {
            Some(sheet) => self.read_sheet(&sheet, records),
            None => warn_empty(records),
        }
    }

    fn open(&self, bytes: &[u8]) -> Result<Option<Sheet>, String> {
        let mut workbook = Workbook::open(bytes)?;
        if let Some(name) = &self.sheet {
            return workbook.find(name).map(Some);
        }
        let mut found: Option<Sheet> = None;
        let visible = workbook.names(false);
        for name in &visible {
            let sheet = workbook.sheet(name)?;
            if filled_rows(&sheet).next().is_some()
                && let Some(first) = found.replace(sheet)
            {
                return Err(format!(
                    "the sheets {} and {} both have rows; set `sheet`",
                    quoted(&first.name),
                    quoted(name)
                ));
            }
        }
        if found.is_none() && (visible.is_empty() || visible.len() < workbook.names(true).len()) {
            return Err("no visible sheet has rows; set `sheet` to read a hidden one".to_owned());
        }
        Ok(found)
    }

    fn read_sheet(&self, sheet: &Sheet, records: &mut Records) -> TransformResult {
        let is_header_sought = self.columns.is_none() && self.skip_rows.is_none();
        let titles = if is_header_sought { count_titles(filled_rows(sheet))? } else { 0 };
        let mut rows = filled_rows(sheet).skip(titles).filter(|cells| cells[0].row >= self.skip_rows.unwrap_or(0));
        let names = match &self.columns {
            Some(names) => names.clone(),
            None => match rows.next() {
                Some(header) => names(sheet, header)
                    .or_else(|error| fail(format!("line {}: {error}; {HEADER_ADVICE}", header[0].row + 1)))?,
                None => return warn_empty(records),
            },
        };
        let name_bytes: usize = names.iter().map(|name| name.len() + r#""":"","#.len()).sum();
        if rows.clone().count().saturating_mul(name_bytes) > MAX_NAME_BYTES {
            return fail(format!(
                "the names in all records together are over the limit of {} MiB",
                MAX_NAME_BYTES >> 20
            ));
        }
        let keys = Keys::new(&names);
        let mut json = Vec::new();
        let mut notes = Notes::default();
        let mut rows = rows.enumerate().peekable();
        while let Some((index, cells)) = rows.next() {
            let line = u64::from(cells[0].row) + 1;
            match self.row(sheet, cells, &names) {
                Ok((values, _)) if index == 0 && self.columns.is_some() && is_header(&values, &names) => {}
                Ok((values, _)) if names.len() > 1 && is_header(&values, &names) => {
                    records.reject(line, &source(sheet, cells), "the header is repeated")?;
                }
                Ok((values, warning)) => {
                    keys.write_object(&mut json, &values, self.trim);
                    let note = notes.check(cells, rows.peek().map(|(_, next)| *next));
                    records.add(line, &json, None, note.or(warning))?;
                }
                Err(reason) => records.reject(line, &source(sheet, cells), &reason)?,
            }
        }
        Ok(())
    }

    /// A value for each name, and the row's first warning.
    fn row<'a>(
        &self,
        sheet: &'a Sheet,
        cells: &'a [Cell],
        names: &[String],
    ) -> Result<(Vec<Cow<'a, str>>, Option<Status>), String> {
        let mut values = vec![Cow::Borrowed(""); names.len()];
        let mut warning = None;
        for cell in cells {
            let column = cell.column as usize;
            if names.get(column).is_some_and(|name| !name.is_empty()) {
                values[column] = self.value(sheet, cell, &mut warning).map_err(|why| about(cell, &why))?;
            } else if is_filled(cell) {
                return Err(about(cell, &format!("is in a column that has no name; {HEADER_ADVICE}")));
            }
        }
        Ok((values, warning))
    }

    fn value<'a>(
        &self,
        sheet: &'a Sheet,
        cell: &'a Cell,
        warning: &mut Option<Status>,
    ) -> Result<Cow<'a, str>, String> {
        let value = match &cell.value {
            Value::Merged(start) => match (sheet.merged_value(*start), self.merged) {
                (None, _) | (_, Merged::Empty) => return Ok("".into()),
                (Some(value), Merged::Repeat) => value,
                (Some(_), Merged::Fail) => {
                    return Err("is merged with another cell; set `merged` to `repeat` or `empty`".to_owned());
                }
            },
            value => value,
        };
        let text = sheet.text(value)?;
        let status = |code, what: &str| Some(Status::new(VENDOR, code, about(cell, what)));
        match (value, &text.stored) {
            _ if warning.is_some() => {}
            (Value::Number { may_be_placeholder: true, .. }, _) => {
                let what = "is a formula whose 0 may never have been calculated; save the workbook from a spreadsheet";
                *warning = status("UNCALCULATED", what);
            }
            (_, Some(stored)) if text.hides_digits && self.values.is_none() => {
                let what = format!("shows {}, but holds {stored}; set `values` to `shown` or `stored`", text.shown);
                *warning = status("HIDDEN_DIGITS", &what);
            }
            _ => {}
        }
        let (text, is_number) = match (self.values, text.stored) {
            (Some(Values::Stored), Some(stored)) => (stored.into(), matches!(value, Value::Number { .. })),
            _ => (text.shown, sheet.shows_decimal(value)),
        };
        let is_fraction =
            is_number && self.decimal.as_str() != "." && text.trim_end_matches('%').parse::<f64>().is_ok();
        Ok(if is_fraction { text.replace('.', self.decimal.as_str()).into() } else { text })
    }
}

fn refusal(bytes: &[u8], why: &str) -> String {
    let advice = match bytes {
        [] => "it is empty",
        [b'P', b'K', 3, 4, ..] if zip::ZipArchive::new(Cursor::new(bytes)).is_err() => "it is damaged or cut short",
        _ if is_xlsx(bytes) => return format!("the workbook is refused: {why}"),
        _ => "save an .xls, .xlsb or .ods file as .xlsx with no password, and read CSV with `std.CsvToJson`",
    };
    format!("the payload is not an .xlsx workbook; {advice}")
}

fn warn_empty(records: &mut Records) -> TransformResult {
    records.warn(Status::new(VENDOR, "EMPTY_FILE", "the sheet is empty, with not even a header"));
    Ok(())
}

/// A name that is merged with the cells below it names its column. One that is merged to the right names its first.
fn names(sheet: &Sheet, header: &[Cell]) -> TransformResult<Vec<String>> {
    let mut names = Vec::new();
    for cell in header {
        let value = match &cell.value {
            Value::Merged(start) => sheet.merged_value(*start).filter(|_| start.1 == cell.column),
            value => Some(value),
        };
        let Some(value) = value else { continue };
        let name = sheet.text(value).or_else(|why| fail(about(cell, &why)))?.shown;
        names.resize(cell.column as usize, String::new());
        names.push(name.trim_matches(is_padding).to_owned());
    }
    check_names(&names).map(|()| names)
}

/// A row for the `error` port: an object of its cells by address, with null for one that has no text.
fn source(sheet: &Sheet, cells: &[Cell]) -> String {
    let text = |cell: &Cell| match &cell.value {
        Value::Error(error) => Json::from(&**error),
        value => sheet.text(value).map_or(Json::Null, |text| Json::from(&*text.shown)),
    };
    Json::Object(cells.iter().map(|cell| (cell.address(), text(cell))).collect()).to_string()
}
