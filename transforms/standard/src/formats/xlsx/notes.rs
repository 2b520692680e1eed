//! Finds the rows that seem to be about the table rather than in it. They are read all the same, with a warning.

use message_transform_api::prelude::*;

use super::header::is_filled;
use crate::formats::VENDOR;
use crate::sheet::workbook::{Cell, Value};

const TOTALS: [&str; 6] = ["total", "totals", "subtotal", "sub-total", "grand total", "sum"];

/// What has been seen of the rows under the header.
#[derive(Default)]
pub(super) struct Notes {
    rows: usize,
    /// The most cells that a row has filled.
    width: usize,
    /// For each column.
    sums: Vec<f64>,
}

impl Notes {
    /// Takes each row in turn, with the one after it.
    pub fn check(&mut self, cells: &[Cell], next: Option<&[Cell]>) -> Option<Status> {
        let filled = cells.iter().filter(|cell| is_filled(cell)).count();
        let is_last_sum = || next.is_none() && self.rows > 1 && self.has_sum(cells);
        let found = if self.rows == 0 && next.is_some_and(|next| seems_units(cells, next)) {
            Some((
                "SEEMS_UNITS",
                "has only text above numbers; if it belongs to the header, set `columns` and `skip_rows`",
            ))
        } else if filled < self.width && (is_labelled_total(cells) || is_last_sum()) {
            Some(("SEEMS_TOTAL", "seems to be a total of the rows above; `std.Filter` can drop it"))
        } else {
            None
        };
        self.rows += 1;
        self.width = self.width.max(filled);
        for (column, number) in numbers(cells) {
            self.sums.resize(self.sums.len().max(column + 1), 0.0);
            self.sums[column] += number;
        }
        found.map(|(code, what)| Status::new(VENDOR, code, format!("line {} {what}", cells[0].row + 1)))
    }

    fn has_sum(&self, cells: &[Cell]) -> bool {
        // Binary fractions do not add up exactly.
        numbers(cells)
            .any(|(column, number)| self.sums.get(column).is_some_and(|sum| (sum - number).abs() < number.abs() * 1e-9))
    }
}

fn numbers(cells: &[Cell]) -> impl Iterator<Item = (usize, f64)> {
    cells.iter().filter_map(|cell| match cell.value {
        Value::Number { value, .. } => Some((cell.column as usize, value)),
        _ => None,
    })
}

fn is_labelled_total(cells: &[Cell]) -> bool {
    let Some(Cell { value: Value::Text(label), .. }) = cells.iter().find(|cell| is_filled(cell)) else { return false };
    TOTALS.iter().any(|total| label.trim_matches([' ', ':']).eq_ignore_ascii_case(total))
}

fn seems_units(cells: &[Cell], next: &[Cell]) -> bool {
    let filled = || cells.iter().filter(|cell| is_filled(cell));
    let is_above_number = |cell: &Cell| {
        let below = next.binary_search_by_key(&cell.column, |below| below.column);
        below.is_ok_and(|at| matches!(next[at].value, Value::Number { .. }))
    };
    // Numbers are often typed as text.
    let is_word = |cell: &Cell| matches!(&cell.value, Value::Text(text) if !text.trim().starts_with(char::is_numeric));
    filled().all(is_word) && filled().any(is_above_number)
}
