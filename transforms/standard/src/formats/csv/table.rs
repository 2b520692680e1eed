//! Flattens objects into rows, and writes those as CSV.

use message_transform_api::prelude::*;
use message_transform_api::{Number, did_you_mean};

use super::Separator;
use super::names::Names;
use crate::formats::encoding::Encoding;
use crate::formats::lines::LineEnding;
use crate::formats::{check_size, fail, quoted};

/// The options that the CSV writers share.
pub(super) struct Style<'a> {
    pub columns: Option<&'a [String]>,
    pub separator: Separator,
    pub header: bool,
    pub spreadsheet: bool,
    pub line_ending: LineEnding,
    pub encoding: &'a Encoding,
    pub bom: bool,
}

impl Style<'_> {
    pub fn describe(description: Description) -> Description {
        description
            .option("columns", "The columns to write, such as `['id', 'box.kg']`. Default: all, as first seen.")
            .option("separator", "One character. Default a comma.")
            .option("header", "Whether the first row names the columns. Default true.")
            .option("spreadsheet", "Puts `'` before text that a spreadsheet would take for a formula.")
            .option("line_ending", "`lf` (default) or `crlf`.")
            .option("bom", "Starts with a byte order mark, by which Excel knows UTF-8.")
    }

    pub fn check(&self) -> TransformResult {
        if self.columns.is_some_and(<[String]>::is_empty) {
            return fail("columns: name at least one, or leave the option out");
        }
        if self.line_ending == LineEnding::None {
            return fail("line_ending: CSV needs `lf` or `crlf`");
        }
        self.encoding.check_bom(self.bom)
    }

    fn write_row<'c>(&self, text: &mut String, cells: impl ExactSizeIterator<Item = &'c str>) {
        let separator = char::from(self.separator.0);
        let is_alone = cells.len() == 1;
        for (index, cell) in cells.enumerate() {
            text.extend((index > 0).then_some(separator));
            let guard = if self.spreadsheet && is_formula(cell) { "'" } else { "" };
            // A reader, or a spreadsheet in another locale, may split at any of the usual separators.
            let may_split = (self.spreadsheet || is_alone) && cell.contains([',', ';', '\t', '|']);
            if may_split || cell.contains([separator, '"', '\r', '\n']) || is_alone && cell.is_empty() {
                text.extend(["\"", guard, &cell.replace('"', "\"\""), "\""]);
            } else {
                text.extend([guard, cell]);
            }
        }
        *text += self.line_ending.as_str();
    }
}

pub(crate) fn is_formula(cell: &str) -> bool {
    let is_number = |rest: &str| rest.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b','));
    let is_signed_number = cell.strip_prefix('-').is_some_and(|rest| is_number(rest) || cell.parse::<Number>().is_ok());
    !is_signed_number && (cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']))
}

/// The parts of a column's name. Text from XML is under `#text` only where its element has attributes.
fn steps(name: &str) -> impl Iterator<Item = &str> {
    name.strip_suffix(".#text").unwrap_or(name).split('.')
}

/// An XML element has the index 0 only where it repeats, so `line.0.sku` must find `line.sku` too.
fn is_name(step: &&str) -> bool {
    *step != "0"
}

fn is_same_but_for_indexes(name: &str, other: &str) -> bool {
    steps(name).filter(is_name).eq(steps(other).filter(is_name))
}

/// An element with only attributes, such as `xsi:nil`, is empty and has no members.
fn is_member(name: &str, parent: &str) -> bool {
    name.strip_prefix(parent).is_some_and(|rest| rest.starts_with('.') && !rest.starts_with(".@"))
}

/// Columns that nobody asked for are kept, for suggestions, until their names take this many bytes.
const MAX_UNWANTED_BYTES: usize = 64 << 10;

/// A value, which lies in the table's text between the end of the one before it and `end`.
struct Cell {
    column: u32,
    end: u32,
}

#[derive(Default)]
pub(super) struct Table<'a> {
    /// Numbered in the order first seen.
    columns: Names,
    /// For each column, whether it has a value somewhere.
    filled: Vec<bool>,
    /// The names under which an object or array with content was found.
    parents: Names,
    /// The columns that will be written, if not all, and whether a member of each has been kept.
    wanted: Vec<(&'a str, bool)>,
    text: String,
    /// Only the values, since rows may have few columns in common.
    cells: Vec<Cell>,
    /// For each row, where its cells end.
    rows: Vec<u32>,
    /// The bytes of the names that were not kept in the current row. They still take time.
    skipped_bytes: usize,
    limit: usize,
}

impl<'a> Table<'a> {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Lets the table leave out what these columns do not need.
    pub fn with_columns(self, columns: Option<&'a [String]>) -> Self {
        Self { wanted: columns.into_iter().flatten().map(|name| (name.as_str(), false)).collect(), ..self }
    }

    pub fn add_row(&mut self, members: Vec<(String, Json)>) -> TransformResult {
        members.into_iter().try_for_each(|(key, value)| self.flatten(key, value))?;
        self.end_row()
    }

    fn flatten(&mut self, name: String, value: Json) -> TransformResult {
        let members = match value {
            Json::Object(members) if !members.is_empty() => members,
            Json::Array(items) if !items.is_empty() => (0..).map(|index: u64| index.to_string()).zip(items).collect(),
            Json::Null | Json::Object(_) | Json::Array(_) => return self.add_cell(&name, None),
            Json::String(text) => return self.add_cell(&name, Some(&text)),
            scalar => return self.add_cell(&name, Some(&scalar.to_string())),
        };
        members.into_iter().try_for_each(|(key, value)| self.flatten(format!("{name}.{key}"), value))?;
        self.add_parent(&name);
        Ok(())
    }

    pub fn add_cell(&mut self, name: &str, value: Option<&str>) -> TransformResult {
        let column = match self.columns.find(name) {
            Some(column) => column,
            None if self.keeps(name) => {
                check_size(self.columns.bytes() + name.len(), self.limit)?;
                self.filled.push(false);
                self.columns.add(name)
            }
            None => {
                self.skipped_bytes += name.len();
                return check_size(self.skipped_bytes, self.limit);
            }
        };
        if let Some(value) = value {
            self.filled[column as usize] = true;
            self.text += value;
            let end = self.text.len().try_into().or_else(|_| fail("the values take more than 4 GiB"))?;
            self.cells.push(Cell { column, end });
        }
        Ok(())
    }

    fn keeps(&mut self, name: &str) -> bool {
        let mut is_needed = self.wanted.is_empty() || self.columns.bytes() < MAX_UNWANTED_BYTES;
        for (wanted, has_member) in &mut self.wanted {
            is_needed |= is_member(name, wanted) && !std::mem::replace(has_member, true);
            is_needed |= is_same_but_for_indexes(name, wanted);
        }
        is_needed
    }

    pub fn end_row(&mut self) -> TransformResult {
        let start = self.rows.last().map_or(0, |end| *end as usize);
        let mut columns: Vec<u32> = self.cells[start..].iter().map(|cell| cell.column).collect();
        columns.sort_unstable();
        if let Some(pair) = columns.windows(2).find(|pair| pair[0] == pair[1]) {
            return fail(format!(
                "two values would share the column {}; rename one",
                quoted(self.columns.get(pair[0]))
            ));
        }
        self.rows.push(self.cells.len() as u32);
        self.skipped_bytes = 0;
        Ok(())
    }

    /// The columns that have been met, as far as they are kept.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter()
    }

    pub fn add_parent(&mut self, name: &str) {
        self.parents.add(name);
    }

    /// Whether a column of this name would be written with no value in it. Only such a name matters as a parent.
    pub fn is_blank_column(&self, name: &str) -> bool {
        match self.columns.find(name) {
            Some(column) => !self.filled[column as usize],
            None => self.wanted.iter().any(|(wanted, _)| *wanted == name),
        }
    }

    fn is_only_parent(&self, name: &str) -> bool {
        self.parents.find(name).is_some() && !self.columns.find(name).is_some_and(|at| self.filled[at as usize])
    }

    /// For each wanted column, the numbers of the columns that may hold its value.
    fn sources(&self, wanted: &[String]) -> TransformResult<Vec<Vec<u32>>> {
        let is_spare =
            |(column, name): &(u32, &str)| self.filled[*column as usize] && !wanted.iter().any(|taken| taken == name);
        let spare: Vec<_> = (0..).zip(self.columns.iter()).filter(is_spare).collect();
        let mut chosen = Vec::new();
        for name in wanted {
            let mut sources = Vec::from_iter(self.columns.find(name));
            let own = sources.len();
            for (column, other) in spare.iter().filter(|(_, other)| is_same_but_for_indexes(other, name)) {
                let mut rest = steps(name);
                if !steps(other).all(|step| rest.any(|given| given == step)) {
                    return fail(format!("columns: `{name}` holds several values; name one, as in `{other}`"));
                }
                sources.push(*column);
            }
            if self.is_only_parent(name)
                && sources.len() == own
                && let Some(member) = self.columns.iter().filter(|other| is_member(other, name)).min()
            {
                return fail(format!("columns: `{name}` holds several values; name one, as in `{member}`"));
            }
            chosen.push(sources);
        }
        if !self.cells.is_empty() && chosen.iter().all(Vec::is_empty) {
            let hint = did_you_mean(&wanted[0], self.columns.iter());
            return fail(format!("columns: no record has any of them, so every row would be empty{hint}"));
        }
        Ok(chosen)
    }

    pub fn write(&self, style: &Style) -> TransformResult<Vec<u8>> {
        let text = match style.columns {
            Some(wanted) => {
                let sources = self.sources(wanted)?;
                self.write_rows(style, wanted.iter().map(String::as_str), sources.iter().map(Vec::as_slice))
            }
            None => {
                let numbers = 0..self.filled.len() as u32;
                let all: Vec<u32> = numbers.filter(|at| !self.is_only_parent(self.columns.get(*at))).collect();
                self.write_rows(style, all.iter().map(|column| self.columns.get(*column)), all.chunks(1))
            }
        };
        style.encoding.encode(text?, style.bom)
    }

    fn write_rows<'c>(
        &self,
        style: &Style,
        names: impl ExactSizeIterator<Item = &'c str>,
        sources: impl ExactSizeIterator<Item = &'c [u32]> + Clone,
    ) -> TransformResult<String> {
        let mut text = String::new();
        if style.header && names.len() > 0 {
            style.write_row(&mut text, names);
        }
        let mut start = 0;
        let mut row: Vec<u32> = Vec::new();
        for end in &self.rows {
            row.clear();
            row.extend(std::mem::replace(&mut start, *end)..*end);
            let column_of = |cell: &u32| self.cells[*cell as usize].column;
            row.sort_unstable_by_key(column_of);
            let find = |column: &u32| row.binary_search_by_key(column, column_of).ok().map(|at| self.value(row[at]));
            style.write_row(&mut text, sources.clone().map(|sources| sources.iter().find_map(find).unwrap_or("")));
            check_size(text.len(), self.limit)?;
        }
        Ok(text)
    }

    fn value(&self, cell: u32) -> &str {
        let start = cell.checked_sub(1).map_or(0, |before| self.cells[before as usize].end);
        &self.text[start as usize..self.cells[cell as usize].end as usize]
    }
}
