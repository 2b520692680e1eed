//! Reads an Excel workbook, for rule files, look-up tables and `std.XlsxToJson`.

mod archive;
mod cells;
mod number_format;
mod records;
pub(crate) mod text;

use calamine::{Reader, SheetType, SheetVisible};

pub(crate) use archive::MAX_BYTES;
pub use cells::Sheet;
pub(crate) use cells::{Cell, Value};

/// An open workbook. Each error is a sentence about the file.
pub(crate) struct Workbook<'a> {
    archive: archive::Archive<'a>,
    /// What the cells of further sheets may take in memory.
    room: archive::Room,
}

fn unreadable(why: impl std::fmt::Display) -> String {
    format!("it cannot be read as an .xlsx workbook: {why}")
}

impl<'a> Workbook<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, String> {
        Ok(Self { archive: archive::open(bytes).map_err(unreadable)?, room: archive::Room::default() })
    }

    /// The names of the sheets that have cells, unlike charts.
    pub fn names(&self, with_hidden: bool) -> Vec<String> {
        let sheets = self.archive.xlsx.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let sheets = sheets.filter(|sheet| with_hidden || sheet.visible == SheetVisible::Visible);
        sheets.map(|sheet| sheet.name.clone()).collect()
    }

    /// The sheet of a name that a user gave.
    pub fn find(&mut self, wanted: &str) -> Result<Sheet, String> {
        let names = self.names(true);
        if !names.iter().any(|name| name == wanted) {
            return Err(format!("it has no sheet `{wanted}`, but: {:.500}", names.join(", ")));
        }
        self.sheet(wanted)
    }

    pub fn sheet(&mut self, name: &str) -> Result<Sheet, String> {
        cells::read(&mut self.archive, name, &mut self.room).map_err(unreadable)
    }
}

/// The sheet of that name, or all. The error is a sentence about the file.
pub fn sheets(bytes: &[u8], wanted: Option<&str>) -> Result<Vec<Sheet>, String> {
    let mut workbook = Workbook::open(bytes)?;
    match wanted {
        Some(name) => Ok(vec![workbook.find(name)?]),
        None => workbook.names(true).iter().map(|name| workbook.sheet(name)).collect(),
    }
}
