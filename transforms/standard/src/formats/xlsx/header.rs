//! Finds the header under a sheet's titles. A wrong choice would lose a row, so a doubtful one is an error.

use message_transform_api::prelude::*;

use crate::formats::fail;
use crate::sheet::workbook::{Cell, Value};
use crate::sheet::{HEADER_WITHIN, cell::is_padding};

/// Whether it has a value of its own.
pub(super) fn is_filled(cell: &Cell) -> bool {
    match &cell.value {
        Value::Text(text) => !text.chars().all(is_padding),
        Value::Merged(_) => false,
        _ => true,
    }
}

struct Shape {
    row: u32,
    filled: usize,
    is_text: bool,
    /// It starts with a text such as `Customer:`.
    is_labelled: bool,
}

impl Shape {
    fn of(cells: &[Cell]) -> Self {
        let filled = || cells.iter().filter(|cell| is_filled(cell));
        let is_text = filled().all(|cell| matches!(cell.value, Value::Text(_)));
        let is_label = |cell: &Cell| matches!(&cell.value, Value::Text(text) if text.trim_end().ends_with(':'));
        Self {
            row: cells[0].row,
            filled: filled().count(),
            is_text,
            is_labelled: filled().next().is_some_and(is_label),
        }
    }
}

/// How many of these rows are titles. None of the rows is empty.
pub(super) fn count_titles<'a>(rows: impl Iterator<Item = &'a [Cell]>) -> TransformResult<usize> {
    let shapes: Vec<Shape> = rows.take(HEADER_WITHIN).map(Shape::of).collect();
    let width = shapes.iter().map(|shape| shape.filled).max().unwrap_or(0);
    let (titles, rest) = shapes.split_at(shapes.iter().take_while(|shape| 2 * shape.filled <= width).count());
    let [header, below @ ..] = rest else { return Ok(0) };
    let rivals = match (narrow_table(titles, below), titles.last(), below.first()) {
        (Some(start), ..) => (start, header),
        (_, Some(title), _) if !are_titles(titles, header, below) => (title, header),
        (.., Some(next)) if may_be_title(header, below, width) => (header, next),
        _ if header.is_text => return Ok(titles.len()),
        _ => {
            return fail(format!(
                "line {} has numbers or dates, and may be no header; set `columns`, or `skip_rows: {}` if it is one",
                header.row + 1,
                header.row
            ));
        }
    };
    let (upper, lower) = (rivals.0.row, rivals.1.row);
    fail(format!(
        "the header may be row {} or row {}; set `skip_rows` to the number of rows above it, such as {upper} or {lower}",
        upper + 1,
        lower + 1
    ))
}

/// The first of `titles` that may be the header of a table with rows, above a wider footer or address.
fn narrow_table<'a>(titles: &'a [Shape], below: &[Shape]) -> Option<&'a Shape> {
    let has_columns = |shape: &Shape| shape.filled > 1 && !shape.is_labelled;
    let start = titles.iter().enumerate().find(|(at, title)| {
        let is_row =
            |later: &Shape| has_columns(later) || title.is_text && !later.is_labelled && later.row == title.row + 1;
        has_columns(title) && titles[at + 1..].iter().any(is_row)
    });
    // With nothing under the wide row, even single cells are likelier to be the table.
    start.map(|(_, title)| title).or(titles.first().filter(|_| titles.len() > 1 && below.is_empty()))
}

/// They might also be the start of a narrow table, and `header` a row with notes beside it.
fn are_titles(titles: &[Shape], header: &Shape, below: &[Shape]) -> bool {
    let is_set_off = titles.last().is_some_and(|title| title.row + 1 < header.row);
    let are_lines = titles.iter().all(|title| title.filled == 1);
    let is_table = header.filled > 2 || below.first().is_some_and(|next| next.filled > 1);
    header.is_text && (is_set_off || are_lines && is_table)
}

/// Whether the row under `header` looks more like a header than it does.
fn may_be_title(header: &Shape, below: &[Shape], width: usize) -> bool {
    let [next, further @ ..] = below else { return false };
    let is_set_off = header.row + 1 < next.row;
    let starts_values = width == 1 || further.first().is_some_and(|shape| !shape.is_text);
    let is_likelier = next.filled > header.filled || !header.is_text || is_set_off && starts_values;
    next.is_text && next.filled >= header.filled && is_likelier
}
