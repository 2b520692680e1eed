//! `std.CsvToJson`.

use message_transform_api::prelude::*;

use super::Separator;
use super::columns::{HEADER_ADVICE, Keys, check_names, is_header};
use super::quoting::{Mark, Quoting};
use super::reader::{Cells, Reader, Row};
use crate::formats::encoding::{self, Encoding, decode};
use crate::formats::lines::{skip_lines, split_line};
use crate::formats::records::Records;
use crate::formats::{VENDOR, fail, quoted};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct CsvToJson {
    separator: Option<Separator>,
    quote: Option<Mark>,
    escape: Option<Mark>,
    trailing_separator: bool,
    columns: Option<Vec<String>>,
    skip_rows: u16,
    split: bool,
    trim: bool,
    strict: bool,
    encoding: Option<Encoding>,
}

impl MessageTransform for CsvToJson {
    fn describe() -> Description {
        Description::new("Reads CSV as an array of objects of strings, or as a message for each row.")
            .option("separator", "One character. Default: comma, semicolon or tab, whichever the header uses.")
            .option("quote", "The character around values, or `''` for a file that has no quoting. Default `\"`.")
            .option(
                "escape",
                "A character, such as `\\`, that makes text of a quote, separator or line break after it.",
            )
            .option("trailing_separator", "A separator at the end of a row starts no further value.")
            .option("columns", "The names, for a file with no header. To replace a header, add `skip_rows: 1`.")
            .option("skip_rows", "How many lines to pass over first, such as a title.")
            .option("split", "Gives a message for each row. One that cannot be read goes to the `error` port.")
            .option("trim", "Removes spaces around values.")
            .option("strict", "Fails a row with too few values. By default the rest are empty, with a warning status.")
            .option("encoding", encoding::READ_OPTION)
            .example(Example::new("{}", "sku;price\n007;12,50\n").gives(r#"[{"sku":"007","price":"12,50"}]"#))
            .example(
                Example::new("{split: true}", "sku,price\nA1,1,50\nB2,2.00\n")
                    .gives(r#"{"sku":"B2","price":"2.00"}"#)
                    .sends("error", "A1,1,50"),
            )
            .example(Example::new("{}", "sku,qty,qty\nA1,2,9\n").fails(r#"two columns are named "qty""#))
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        self.separator.map_or(Ok(()), |separator| self.quoting().check(separator))?;
        self.columns.as_deref().map_or(Ok(()), check_names).map_err(|error| error.at("columns"))
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        Records::read(message, context, self.split, |bytes, records| {
            let text = decode(bytes, self.encoding.as_ref(), "encoding")?;
            let misdecoded =
                self.encoding.as_ref().and_then(|given| Encoding::of(bytes, Some(given)).utf8_warning(bytes));
            self.read(&text, misdecoded, records)
        })
    }
}

impl CsvToJson {
    fn quoting(&self) -> Quoting {
        Quoting::new(self.quote, self.escape)
    }

    /// `misdecoded` is a warning for each row that is not ASCII.
    fn read(&self, text: &str, misdecoded: Option<Status>, records: &mut Records) -> TransformResult {
        let mut reader = self.open(text)?;
        let mut cells = Vec::new();
        let mut json = Vec::new();
        let Some(names) = self.names(&mut reader)? else {
            records.warn(Status::new(VENDOR, "EMPTY_FILE", "the file is empty, with not even a header"));
            return Ok(());
        };
        reader.allow_trailing_separator(self.trailing_separator);
        let keys = Keys::new(&names);
        let (mut may_be_header, mut may_be_title) = (self.columns.is_some(), self.columns.is_none());
        while let Some(row) = reader.next(&mut cells, names.len())? {
            if std::mem::take(&mut may_be_header) && row.fault.is_none() && is_header(&cells, &names) {
                continue;
            }
            if let Some(reason) = row.fault.map(str::to_owned).or_else(|| self.misfit(&cells, &names, may_be_title)) {
                records.reject(row.line, row.source, &(reason + self.advice(&row, &cells, names.len())))?;
                continue;
            }
            may_be_title = false;
            keys.write_object(&mut json, &cells, self.trim);
            let status = |code, reason| Status::new(VENDOR, code, format!("line {}: {reason}", row.line));
            let warning = if let Some(reason) = shortfall(&cells, &names) {
                Some(status("SHORT_ROW", reason))
            } else if reader.seems_joined(&row, names.len()) {
                let reason = "quotes make one row of lines that each look like a row; `quote: ''` reads quotes as text";
                Some(status("JOINED_ROWS", reason.to_owned()))
            } else if self.quote.is_none() && names.iter().all(|name| is_in_single_quotes(name)) {
                Some(status(
                    "SINGLE_QUOTES",
                    "the single quotes are read as text; set `quote` to remove them".to_owned(),
                ))
            } else {
                misdecoded.as_ref().filter(|_| !row.source.is_ascii()).cloned()
            };
            records.add(row.line, &json, None, warning)?;
        }
        Ok(())
    }

    fn open<'a>(&self, text: &'a str) -> TransformResult<Reader<'a>> {
        let mut text = skip_lines(text, self.skip_rows);
        let mut line = 1;
        let mut separator = self.separator;
        line += u64::from(self.skip_rows);
        // Excel's way to name the separator.
        let (first, rest) = split_line(text);
        if let Some(named) = first.strip_prefix("sep=").and_then(|sign| sign.parse::<char>().ok()?.try_into().ok()) {
            (text, line, separator) = (rest, line + 1, separator.or(Some(named)));
        }
        if split_line(text).0.contains('\0') {
            return fail(format!("line {line} holds zero bytes; if the file is UTF-16, set `encoding`"));
        }
        if self.columns.is_none() && is_markup(text) {
            return fail(
                "the payload is not CSV: it is XML or HTML, as some exported workbooks are; save the sheet as CSV",
            );
        }
        let (columns, quoting) = (self.columns.as_ref().map(Vec::len), self.quoting());
        let separator =
            separator.map_or_else(|| Separator::find(text, line, columns, quoting, self.trailing_separator), Ok)?;
        quoting.check(separator)?;
        Ok(Reader::new(text, line, separator, quoting))
    }

    /// The option that may make a row readable, to be appended to its error.
    fn advice(&self, row: &Row, cells: &Cells, width: usize) -> &'static str {
        let has_escapes = || ["\\\"", "\\,", "\\;", "\\\t"].iter().any(|pair| row.source.contains(pair));
        let has_one_more = cells.len() == width + 1 && cells[width].trim().is_empty();
        match row.fault {
            _ if self.escape.is_none() && has_escapes() => "; if a backslash is the escape character, set `escape`",
            Some(_) if self.quote.is_none() => "; if the file has no quoting, set `quote: ''`",
            None if has_one_more && !self.trailing_separator => {
                "; if every row ends in a separator, set `trailing_separator`"
            }
            _ => "",
        }
    }

    fn names(&self, reader: &mut Reader) -> TransformResult<Option<Vec<String>>> {
        if self.columns.is_some() {
            return Ok(self.columns.clone());
        }
        let mut cells = Vec::new();
        let Some(header) = reader.next(&mut cells, 0)? else { return Ok(None) };
        reader.follow_spacing(header.source);
        let names: Vec<String> = cells.iter().map(|name| name.trim().to_owned()).collect();
        let checked = header
            .fault
            .map_or_else(|| check_names(&names), |fault| fail(fault.to_owned() + self.advice(&header, &cells, 0)));
        checked.map(|()| Some(names)).or_else(|error| fail(format!("line {}: {error}; {HEADER_ADVICE}", header.line)))
    }

    /// `may_be_title` says that no row has yet fitted the header.
    fn misfit(&self, cells: &Cells, names: &[String], may_be_title: bool) -> Option<String> {
        // Lines such as `Exported,today` fit each other, and only the table under them is much wider.
        let may_be_title = may_be_title || self.columns.is_none() && names.len() <= 2 && cells.len() >= 2 * names.len();
        let title = || match names.iter().find(|name| !name.is_empty()).filter(|_| may_be_title) {
            Some(first) => format!("; if {} is a title, set `skip_rows`", quoted(first)),
            None => String::new(),
        };
        // Even an empty surplus value counts: `1,50` before an empty last column gives just that.
        if cells.len() > names.len() {
            let found = cells.len();
            let width = names.len();
            return Some(format!(
                "{found} values, but columns for {width}; a value with the separator needs quotes{}",
                title()
            ));
        }
        if let Some(index) = cells.iter().zip(names).position(|(cell, name)| name.is_empty() && !cell.trim().is_empty())
        {
            let value = quoted(&cells[index]);
            let column = index + 1;
            return Some(format!("{value} is in column {column}, which has no name; `columns` gives names{}", title()));
        }
        if names.len() > 1 && is_header(cells, names) {
            return Some("the header is repeated".to_owned());
        }
        if self.strict { shortfall(cells, names) } else { None }
    }
}

fn is_markup(text: &str) -> bool {
    let start = text.trim_start().chars().take(16).collect::<String>().to_ascii_lowercase();
    ["<?xml ", "<!doctype html", "<html>", "<html ", "<table>", "<table "].iter().any(|tag| start.starts_with(tag))
}

fn is_in_single_quotes(name: &str) -> bool {
    name.is_empty() || name.strip_prefix('\'').is_some_and(|rest| rest.ends_with('\''))
}

fn shortfall(cells: &Cells, names: &[String]) -> Option<String> {
    let missing = names.iter().skip(cells.len()).find(|name| !name.is_empty())?;
    Some(format!("the row ends before column {}", quoted(missing)))
}
