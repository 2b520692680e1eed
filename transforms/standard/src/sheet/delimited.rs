//! Cuts CSV into records.
//!
//! This is not left to the csv crate, which accepts any text: there a quote that is never closed swallows the
//! rows after it, and a quote after a space becomes part of a key.

use super::{Record, cell};

/// As many as a spreadsheet has.
const MOST_COLUMNS: usize = 16_384;

/// The rows that are not empty.
pub fn records(text: &str, separator: char) -> impl Iterator<Item = Record> {
    Records { rest: text, separator, line: 1 }.filter(|record| !record.is_empty())
}

struct Records<'a> {
    rest: &'a str,
    separator: char,
    line: u64,
}

impl<'a> Records<'a> {
    /// Up to the next separator or line break.
    fn plain(&mut self) -> &'a str {
        let cell;
        (cell, self.rest) = self.rest.split_at(self.rest.find([self.separator, '\r', '\n']).unwrap_or(self.rest.len()));
        cell
    }

    fn cell(&mut self) -> Result<String, String> {
        let is_padding = |c: char| cell::is_padding(c) && ![self.separator, '\r', '\n'].contains(&c);
        let Some(inside) = self.rest.trim_start_matches(is_padding).strip_prefix('"') else {
            return Ok(self.plain().to_owned());
        };
        let mut quotes = inside.match_indices('"').map(|(at, _)| at).peekable();
        let closing = std::iter::from_fn(|| quotes.next().map(|at| (at, quotes.next_if_eq(&(at + 1)).is_some())))
            .find_map(|(at, is_doubled)| (!is_doubled).then_some(at));
        let is_end = |after: &str| {
            let after = after.trim_start_matches(is_padding);
            after.is_empty() || after.starts_with([self.separator, '\r', '\n'])
        };
        let Some(closing) = closing.filter(|at| is_end(&inside[at + 1..])) else {
            // Going on at the next line finds the mistakes of later rows too.
            self.rest = &inside[inside.find(['\r', '\n']).unwrap_or(inside.len())..];
            return Err("opens a quote that does not close at the end of the cell; write each \" inside as \"\"".into());
        };
        let text = &inside[..closing];
        self.line += (text.matches(['\r', '\n']).count() - text.matches("\r\n").count()) as u64;
        self.rest = &inside[closing + 1..];
        self.plain();
        if cell::spans_rules(text) && !text.starts_with('\'') {
            let advice = "remove the stray quotes, or if that text is meant, start the cell with '";
            return Err(format!("is quoted up to line {}, and takes in part of a rule; {advice}", self.line));
        }
        Ok(text.replace("\"\"", "\""))
    }
}

impl Iterator for Records<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        if self.rest.is_empty() {
            return None;
        }
        let mut record = Record { line: self.line, cells: vec![self.cell()] };
        while let Some(rest) = self.rest.strip_prefix(self.separator) {
            self.rest = rest;
            let cell = self.cell();
            match record.cells.get_mut(MOST_COLUMNS) {
                Some(last) => *last = Err(format!("is beyond the limit of {MOST_COLUMNS} columns")),
                None => record.cells.push(cell),
            }
        }
        let ending = ["\r\n", "\r", "\n"].into_iter().find_map(|ending| self.rest.strip_prefix(ending));
        (self.rest, self.line) = (ending.unwrap_or_default(), self.line + 1);
        Some(record)
    }
}
