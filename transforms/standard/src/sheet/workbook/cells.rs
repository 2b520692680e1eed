//! The cells of one sheet, as they are stored.

use std::sync::Arc;

use calamine::{DataRef, Style};

use super::archive::{Archive, Outcome, Room};
use super::number_format::NumberFormat;
use super::text::may_be_noise;

/// A cell's place in memory, beyond its text.
const CELL_COST: usize = size_of::<Cell>();

/// A row and a column, from 0.
type Position = (u32, u32);

pub(crate) struct Cell {
    pub row: u32,
    pub column: u32,
    pub value: Value,
}

pub(crate) enum Value {
    Text(Box<str>),
    Bool(bool),
    /// `may_be_placeholder` marks a formula's 0 in a workbook that was never calculated.
    Number {
        value: f64,
        style: u32,
        may_be_placeholder: bool,
        /// Is certain to be set only where the number may have noise.
        is_formula: bool,
    },
    /// Days since the workbook's epoch.
    Date {
        serial: f64,
        style: u32,
    },
    IsoDate {
        text: Box<str>,
        style: u32,
    },
    Error(Box<str>),
    /// A formula with no saved result.
    Uncalculated,
    /// An empty part of a merged range, which starts at this position.
    Merged(Position),
}

impl Cell {
    fn position(&self) -> Position {
        (self.row, self.column)
    }

    /// Such as `B7`.
    pub fn address(&self) -> String {
        let digits = std::iter::successors(Some(self.column), |column| (column / 26).checked_sub(1));
        let letters: Vec<char> = digits.map(|digit| char::from(b'A' + (digit % 26) as u8)).collect();
        format!("{}{}", String::from_iter(letters.iter().rev()), self.row + 1)
    }
}

impl Value {
    fn text_size(&self) -> usize {
        match self {
            Value::Text(text) | Value::Error(text) | Value::IsoDate { text, .. } => text.len(),
            _ => 0,
        }
    }
}

/// One sheet of a workbook.
pub struct Sheet {
    /// What its tab says.
    pub name: String,
    /// Those that are not empty, by row and column.
    cells: Vec<Cell>,
    /// For each style.
    formats: Arc<[NumberFormat]>,
    pub(super) is_1904: bool,
}

impl Sheet {
    /// The rows that have cells.
    pub(crate) fn rows(&self) -> impl Iterator<Item = &[Cell]> + Clone {
        self.cells.chunk_by(|one, other| one.row == other.row)
    }

    /// The value at the start of a merged range, unless the whole range is empty.
    pub(crate) fn merged_value(&self, start: Position) -> Option<&Value> {
        let value = &self.cells[self.find(start)?].value;
        (!matches!(value, Value::Merged(_))).then_some(value)
    }

    pub(super) fn format(&self, style: u32) -> &NumberFormat {
        static GENERAL: NumberFormat = NumberFormat::GENERAL;
        self.formats.get(style as usize).unwrap_or(&GENERAL)
    }

    fn value(&self, data: &DataRef, style: u32) -> Option<Value> {
        let number = |value| Value::Number { value, style, may_be_placeholder: false, is_formula: false };
        Some(match data {
            DataRef::Empty => return None,
            DataRef::Int(value) => number(*value as f64),
            DataRef::Float(value) => number(*value),
            DataRef::String(text) => Value::Text(text.as_str().into()),
            DataRef::SharedString(text) => Value::Text((*text).into()),
            DataRef::Bool(truth) => Value::Bool(*truth),
            DataRef::Error(error) => Value::Error(error.to_string().into()),
            // calamine takes the letters of a unit without quotes, as in `0.00 USD`, for parts of a date.
            DataRef::DateTime(date) if self.format(style).is_for_numbers() => number(date.as_f64()),
            DataRef::DateTime(date) => Value::Date { serial: date.as_f64(), style },
            DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                Value::IsoDate { text: text.as_str().into(), style }
            }
        })
    }

    fn find(&self, position: Position) -> Option<usize> {
        self.cells.binary_search_by_key(&position, Cell::position).ok()
    }

    /// A position that already has a cell keeps it.
    fn add(&mut self, mut cells: Vec<Cell>) {
        if self.cells.is_empty() {
            self.cells = cells;
        } else {
            self.cells.append(&mut cells);
        }
        if !self.cells.is_sorted_by_key(Cell::position) {
            self.cells.sort_by_key(Cell::position);
        }
        self.cells.dedup_by_key(|cell| cell.position());
    }
}

pub(super) fn read(archive: &mut Archive, name: &str, room: &mut Room) -> Outcome<Sheet> {
    let is_1904 = archive.xlsx.has_1904_epoch();
    let mut reader = archive.xlsx.worksheet_cells_reader(name)?;
    let formats = match &archive.formats {
        Some(formats) => Arc::clone(formats),
        None => reader.styles().iter().map(|style| number_format(style, room)).collect::<Outcome<_>>()?,
    };
    archive.formats = Some(Arc::clone(&formats));
    let mut sheet = Sheet { name: name.to_owned(), cells: Vec::new(), formats, is_1904 };
    let mut cells = Vec::new();
    let mut has_empty_cells = false;
    while let Some((cell, style)) = reader.next_cell_with_style_id()? {
        let Some(value) = sheet.value(cell.get_value(), style.try_into().unwrap_or(0)) else {
            has_empty_cells = true;
            continue;
        };
        room.take(1, CELL_COST + value.text_size())?;
        let (row, column) = cell.get_position();
        cells.push(Cell { row, column, value });
    }
    drop(reader);
    sheet.add(cells);
    let is_doubtful = |cell: &Cell| matches!(cell.value, Value::Number { value, .. } if may_be_noise(value));
    if has_empty_cells || archive.needs_calculation || sheet.cells.iter().any(is_doubtful) {
        check_formulas(archive, &mut sheet, room)?;
    }
    add_merged(archive, &mut sheet, room)?;
    // A row may be filled up to its last cell.
    for row in sheet.rows() {
        room.take(row[row.len() - 1].column as usize + 1 - row.len(), CELL_COST)?;
    }
    Ok(sheet)
}

fn number_format(style: &Style, room: &mut Room) -> Outcome<NumberFormat> {
    let code = style.number_format.as_ref().map_or("", |format| match (format.format_id, &*format.format_code) {
        // calamine lacks the built-in currency formats.
        (Some(5 | 6), "General") => "#,##0",
        (Some(7 | 8), "General") => "#,##0.00",
        (_, code) => code,
    });
    let format = NumberFormat::new(code);
    room.take(1, format.size())?;
    Ok(format)
}

/// A program that cannot calculate saves a formula with no result, or with 0, and asks for a calculation.
fn check_formulas(archive: &mut Archive, sheet: &mut Sheet, room: &mut Room) -> Outcome<()> {
    let mut reader = archive.xlsx.worksheet_cells_reader(&sheet.name)?;
    let mut uncalculated = Vec::new();
    let mut zeros = Vec::new();
    let mut has_results = false;
    while let Some(cell) = reader.next_cell_with_formula_metadata()? {
        let (row, column) = cell.pos;
        match cell.formula.and_then(|_| sheet.value(&cell.value, 0).or(Some(Value::Uncalculated))) {
            None => {}
            Some(value @ Value::Uncalculated) => {
                room.take(1, CELL_COST)?;
                uncalculated.push(Cell { row, column, value });
            }
            Some(Value::Number { value: 0.0, .. } | Value::Date { serial: 0.0, .. }) if archive.needs_calculation => {
                zeros.extend(sheet.find(cell.pos));
            }
            Some(_) => {
                has_results = true;
                if let Some(Value::Number { is_formula, .. }) =
                    sheet.find(cell.pos).map(|at| &mut sheet.cells[at].value)
                {
                    *is_formula = true;
                }
            }
        }
    }
    for at in zeros {
        match &mut sheet.cells[at].value {
            Value::Number { may_be_placeholder, .. } if has_results => *may_be_placeholder = true,
            value => *value = Value::Uncalculated,
        }
    }
    sheet.add(uncalculated);
    Ok(())
}

fn add_merged(archive: &mut Archive, sheet: &mut Sheet, room: &mut Room) -> Outcome<()> {
    let mut cells = Vec::new();
    for range in archive.xlsx.merge_cells_by_sheet_name(&sheet.name)? {
        let rows = range.start.0..range.end.0 + 1;
        let columns = range.start.1..range.end.1 + 1;
        // A reader may repeat the text in each.
        let text_size = sheet.merged_value(range.start).map_or(0, Value::text_size);
        room.take(rows.len().saturating_mul(columns.len().max(1)), CELL_COST + text_size)?;
        for row in rows {
            cells.extend(columns.clone().map(|column| Cell { row, column, value: Value::Merged(range.start) }));
        }
    }
    sheet.add(cells);
    Ok(())
}
