//! CSV files and workbooks as people keep them. Look-up tables and the program's rule files are read alike.

pub mod cell;
mod delimited;
#[cfg(feature = "workbooks")]
pub mod workbook;

pub use delimited::records;

/// How far down a header is looked for, in rows that are not empty.
pub const HEADER_WITHIN: usize = 100;

/// A row of a sheet.
#[derive(Clone)]
pub struct Record {
    /// Where it starts.
    pub line: u64,
    /// A cell that cannot be taken as text holds the reason, which completes a sentence about the cell.
    pub cells: Vec<Result<String, String>>,
}

impl Record {
    /// What its cells say, without those that say nothing.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().filter_map(|text| cell::read(text.as_ref().ok()?))
    }

    /// Whether no cell says anything.
    pub fn is_empty(&self) -> bool {
        self.cells.iter().all(|text| text.as_ref().is_ok_and(|text| cell::read(text).is_none()))
    }
}

/// The characters of a column's label that count: not its spacing or marks.
pub fn bare(label: &str) -> impl Iterator<Item = char> {
    label.chars().filter(|c| !cell::is_padding(*c) && !matches!(c, '_' | '-' | '#' | '*'))
}

/// Whether two labels name the same column, whatever their case, spacing and marks.
pub fn is_same_label(one: &str, other: &str) -> bool {
    bare(one).flat_map(char::to_lowercase).eq(bare(other).flat_map(char::to_lowercase))
}
