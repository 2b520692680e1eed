//! Reads an Excel workbook. A cell that may not be what was typed, or that only looks filled, is refused.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};

use calamine::{DataRef, Reader, SheetType, Style, Xlsx, XlsxError};

use super::Record;

/// The most that a workbook may unpack to.
const MAX_BYTES: usize = 128 << 20;
const AS_TEXT: &str = "format the column as Text and type it again";
/// A cell's place in memory, beyond its text.
const CELL_COST: usize = 32;

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

struct Cell {
    text: Result<String, String>,
    /// A number with no fixed places: `1.1` may have been typed as `1.10`, and `4010` as `004010`.
    is_respelt: bool,
}

/// The cells that are not empty, by row and column.
type Cells = BTreeMap<u32, BTreeMap<u32, Cell>>;

/// One sheet of a workbook.
pub struct Sheet {
    /// What its tab says.
    pub name: String,
    cells: Cells,
}

impl Sheet {
    /// The rows that are not empty. A number with no fixed places is refused if `depends_on_spelling` holds of its
    /// line, its column and its text.
    pub fn records(&self, depends_on_spelling: impl Fn(u64, usize, &str) -> bool) -> impl Iterator<Item = Record> {
        let record = move |(row, cells): (&u32, &BTreeMap<u32, Cell>)| {
            let mut record = Record { line: u64::from(*row) + 1, cells: Vec::new() };
            for (column, Cell { text, is_respelt }) in cells {
                record.cells.resize(*column as usize, Ok(String::new()));
                record.cells.push(match text {
                    Ok(text) if *is_respelt && depends_on_spelling(record.line, *column as usize, text) => {
                        Err(format!("is the number {text}, which may have lost zeros that were typed; {AS_TEXT}"))
                    }
                    other => other.clone(),
                });
            }
            record
        };
        self.cells.iter().map(record).filter(|record| !record.is_empty())
    }
}

/// The sheet of that name, or all. The error is a sentence about the file.
pub fn sheets(bytes: &[u8], wanted: Option<&str>) -> Result<Vec<Sheet>, String> {
    let unreadable = |why: String| format!("it cannot be read as an .xlsx workbook: {why}");
    check_unpacked_size(bytes).map_err(|why| unreadable(why.to_string()))?;
    let mut workbook = Workbook::new(Cursor::new(bytes)).map_err(|why| unreadable(why.to_string()))?;
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let names: Vec<String> = sheets.map(|sheet| sheet.name.clone()).collect();
    if let Some(wanted) = wanted.filter(|wanted| !names.iter().any(|name| name == wanted)) {
        return Err(format!("it has no sheet `{wanted}`, but: {}", names.join(", ")));
    }
    let mut room = MAX_BYTES;
    let read = |name: String| match cells(&mut workbook, &name, &mut room) {
        Ok(cells) => Ok(Sheet { name, cells }),
        Err(why) => Err(unreadable(why.to_string())),
    };
    names.into_iter().filter(|name| wanted.is_none_or(|wanted| wanted == name)).map(read).collect()
}

fn over_limit() -> io::Error {
    io::Error::other(format!("it unpacks to more than the limit of {} MiB", MAX_BYTES >> 20))
}

/// Counts real bytes, since the sizes that an archive declares may be false.
fn check_unpacked_size(bytes: &[u8]) -> io::Result<()> {
    let (mut archive, mut room) = (zip::ZipArchive::new(Cursor::new(bytes))?, MAX_BYTES as u64);
    for at in 0..archive.len() {
        let size = io::copy(&mut archive.by_index(at)?.take(room + 1), &mut io::sink())?;
        room = room.checked_sub(size).ok_or_else(over_limit)?;
    }
    Ok(())
}

fn cells(workbook: &mut Workbook, name: &str, room: &mut usize) -> Result<Cells, XlsxError> {
    let mut sheet = Cells::new();
    let mut put = |(row, column): (u32, u32), cell: Cell| {
        let cells = sheet.entry(row).or_default();
        // The row will be filled up to this cell.
        let gap = (column + 1).saturating_sub(cells.last_key_value().map_or(0, |(last, _)| last + 1)) as usize;
        let size = cell.text.as_ref().map_or_else(String::len, String::len);
        *room = room.checked_sub(gap.max(1) * CELL_COST + size).ok_or_else(over_limit)?;
        cells.entry(column).or_insert(cell);
        Ok::<_, io::Error>(())
    };
    let mut reader = workbook.worksheet_cells_reader(name)?;
    while let Some((cell, style)) = reader.next_cell_with_style_id()? {
        if *cell.get_value() != DataRef::Empty {
            put(cell.get_position(), content(cell.get_value(), reader.styles().get(style)))?;
        }
    }
    drop(reader);
    // These look filled in a spreadsheet, yet would read as empty, and so as wildcards.
    let refusal = |why: &str| Cell { text: Err(why.to_owned()), is_respelt: false };
    let mut reader = workbook.worksheet_cells_reader(name)?;
    while let Some(formula) = reader.next_formula()? {
        if !formula.get_value().is_empty() {
            put(formula.get_position(), refusal("is a formula with no saved result; save it from a spreadsheet"))?;
        }
    }
    drop(reader);
    for merged in workbook.merge_cells_by_sheet_name(name)? {
        for row in merged.start.0..=merged.end.0 {
            for column in merged.start.1..=merged.end.1 {
                put((row, column), refusal("is merged with another cell; unmerge them and fill in each"))?;
            }
        }
    }
    Ok(sheet)
}

fn content(value: &DataRef, style: Option<&Style>) -> Cell {
    let format = style.and_then(|style| style.number_format.as_ref()).map_or("", |format| &format.format_code);
    let number = match value {
        DataRef::Int(number) => Some(*number as f64),
        DataRef::Float(number) => Some(*number),
        _ => None,
    };
    let fixed = number.and_then(|number| with_fixed_places(number, format));
    let is_respelt = number.is_some() && fixed.is_none();
    let text = match (value, number) {
        (_, Some(number)) if number.abs() >= 1e15 => {
            Err(format!("has more digits than a spreadsheet keeps; {AS_TEXT}"))
        }
        (_, Some(number)) => Ok(fixed.unwrap_or_else(|| number.to_string())),
        (DataRef::String(text), _) => Ok(text.clone()),
        (DataRef::SharedString(text), _) => Ok((*text).to_owned()),
        (DataRef::Bool(truth), _) => Ok(truth.to_string()),
        (DataRef::Error(error), _) => Err(format!("holds the error {error}")),
        _ => Err(format!("was turned into a date or time; {AS_TEXT}")),
    };
    Cell { text, is_respelt }
}

/// A number as a format such as `0.00` or `000000` shows it, if that hides no digit.
fn with_fixed_places(number: f64, format: &str) -> Option<String> {
    let (whole, fraction) = format.split_once('.').unwrap_or((format, ""));
    let is_fixed = !whole.is_empty() && format.len() < 32 && whole.bytes().chain(fraction.bytes()).all(|c| c == b'0');
    let shown = is_fixed.then(|| format!("{number:0width$.places$}", width = format.len(), places = fraction.len()));
    shown.filter(|shown| shown.parse() == Ok(number))
}
