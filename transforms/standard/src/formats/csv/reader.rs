//! Splits CSV into rows. The csv crate is of no use here: it accepts any quoting, so one stray quote
//! would silently join the rows that follow into one value.

use std::borrow::Cow;

use message_transform_api::prelude::*;

use super::Separator;
use super::quoting::Quoting;
use crate::formats::fail;
use crate::formats::lines::{count_breaks, is_break, split_line};

pub(super) type Cells<'a> = Vec<Cow<'a, str>>;

#[derive(Clone)]
pub(super) struct Reader<'a> {
    rest: &'a str,
    line: u64,
    separator: u8,
    quoting: Quoting,
    /// Whether a separator at the end of a row starts no further value.
    has_trailing_separator: bool,
    /// Whether a space belongs to each separator.
    is_spaced: bool,
    /// How many more bytes may be read again after broken quotes. The limit keeps the work linear.
    rescan_budget: usize,
}

pub(super) struct Row<'a> {
    pub line: u64,
    pub source: &'a str,
    /// What is wrong with its quotes.
    pub fault: Option<&'static str>,
}

struct BrokenQuote {
    reason: &'static str,
    bytes_read: usize,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, line: u64, separator: Separator, quoting: Quoting) -> Self {
        Self {
            rest: text,
            line,
            separator: separator.0,
            quoting,
            has_trailing_separator: false,
            is_spaced: false,
            rescan_budget: text.len().saturating_mul(16),
        }
    }

    pub fn allow_trailing_separator(&mut self, is_allowed: bool) {
        self.has_trailing_separator = is_allowed;
    }

    /// Under a header like `sku, qty`, the space after a separator is no part of the value.
    pub fn follow_spacing(&mut self, header: &str) {
        self.is_spaced = header.split(char::from(self.separator)).skip(1).all(|name| name.starts_with(' '));
    }

    /// Reads the next row that is not empty into `cells`. After a broken quote, the row takes in the
    /// following lines up to one that is plainly a row of `width` values.
    pub fn next(&mut self, cells: &mut Cells<'a>, width: usize) -> TransformResult<Option<Row<'a>>> {
        while !self.rest.is_empty() {
            let (start, line) = (self.rest, self.line);
            let (after, fault) = match self.split_row(start, cells) {
                Ok(after) => (after, None),
                Err(BrokenQuote { reason, bytes_read }) => {
                    let Some(budget) = self.rescan_budget.checked_sub(bytes_read) else {
                        return fail(format!("line {line}: {reason}, as in too many rows before it"));
                    };
                    self.rescan_budget = budget;
                    (self.next_plain_row(split_line(start).1, width), Some(reason))
                }
            };
            let source = &start[..start.len() - after.len()];
            (self.rest, self.line) = (after, line + count_breaks(source));
            // A program that quotes every value also writes empty quotes after its last separator.
            if self.has_trailing_separator && cells.len() == width + 1 && self.ends_in_quote(source) {
                cells.pop_if(|last| last.is_empty());
            }
            if fault.is_some() || cells.iter().any(|cell| !cell.trim().is_empty()) {
                return Ok(Some(Row { line, source: source.trim_end_matches(is_break), fault }));
            }
        }
        Ok(None)
    }

    fn ends_in_quote(&self, row: &str) -> bool {
        self.quoting.quote.is_some_and(|quote| row.trim_end().ends_with(char::from(quote)))
    }

    /// The line of the next row and how many values it has, if it can be read.
    pub fn next_width(&mut self) -> Option<(u64, usize)> {
        let mut cells = Vec::new();
        self.next(&mut cells, 0).ok()?.filter(|row| row.fault.is_none()).map(|row| (row.line, cells.len()))
    }

    /// Whether it has several lines, each with the separators of a whole row. Two stray quotes, such as ditto or
    /// inch marks, make valid CSV of that kind.
    pub fn seems_joined(&self, row: &Row, width: usize) -> bool {
        let mut lines = row.source.split(is_break).filter(|line| !line.is_empty());
        let is_whole = |line: &str| line.split(char::from(self.separator)).count() >= width;
        width > 1 && !split_line(row.source).1.is_empty() && lines.all(is_whole)
    }

    fn next_plain_row(&self, mut text: &'a str, width: usize) -> &'a str {
        let mut cells = Vec::new();
        while !text.is_empty() {
            let (line, after) = split_line(text);
            // An odd quote may be the end of a value that began on an earlier line.
            let is_whole = self.quoting.is_balanced(line) && self.split_row(line, &mut cells).is_ok();
            if is_whole && cells.len() == width {
                break;
            }
            text = after;
        }
        text
    }

    /// Reads one row from the start of `text`, and returns what follows it.
    fn split_row(&self, text: &'a str, cells: &mut Cells<'a>) -> Result<&'a str, BrokenQuote> {
        let is_padding = |character: char| character == ' ' && self.separator != b' ';
        let broken = |reason, rest: &str| BrokenQuote { reason, bytes_read: text.len() - rest.len() };
        let mut rest = text;
        cells.clear();
        loop {
            let start = rest.trim_start_matches(is_padding);
            if let Some(quote) = self.quoting.quote.filter(|quote| start.as_bytes().first() == Some(quote)) {
                let read = self.quoting.quoted(&start[1..], quote, self.separator);
                let (value, after) = read.ok_or_else(|| broken("a quote is never closed", ""))?;
                cells.push(value);
                rest = after.trim_start_matches(is_padding);
            } else if self.has_trailing_separator && (start.is_empty() || start.starts_with(is_break)) {
                rest = start;
            } else {
                let (value, after) = self.quoting.unquoted(rest, self.separator);
                cells.push(value);
                rest = after;
            }
            match rest.bytes().next() {
                None | Some(b'\r' | b'\n') => return Ok(split_line(rest).1),
                Some(byte) if byte == self.separator => {
                    rest = rest[1..].strip_prefix(is_padding).filter(|_| self.is_spaced).unwrap_or(&rest[1..]);
                }
                Some(_) => return Err(broken("a quote is not closed, or one within a value is not doubled", rest)),
            }
        }
    }
}
