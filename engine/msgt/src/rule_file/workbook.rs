//! Rules in an Excel workbook.

use message_transform::Key;
use message_transform_standard::sheet::workbook::sheets;

use super::{Field, Mistake, Row, grid};

pub fn read(bytes: &[u8], wanted: Option<&str>, mistakes: &mut Vec<Mistake>) -> Result<Vec<Row>, Mistake> {
    let sheets = sheets(bytes, wanted).map_err(Mistake::of_file)?;
    let headers =
        sheets.iter().filter_map(|sheet| Some((sheet, sheet.records(|_, _, _| false).find(grid::is_header)?)));
    let mut found: Vec<_> = headers.collect();
    if found.len() > 1 {
        let names: Vec<&str> = found.iter().map(|(sheet, _)| sheet.name.as_str()).collect();
        return Err(Mistake::of_file(format!("the sheets {} all hold rules; choose with --sheet", names.join(", "))));
    }
    let (sheet, header) = found.pop().ok_or_else(grid::no_header)?;
    let fields: Vec<Option<Field>> = header.cells.iter().map(|label| Field::find(label.as_ref().ok()?)).collect();
    let is_doubtful = |line, column, number: &str| {
        line > header.line && depends_on_spelling(fields.get(column).copied().flatten(), number)
    };
    grid::rows(sheet.records(is_doubtful), mistakes)
}

/// Interfaces such as `850` are common, and are whole numbers without zeros in front.
fn depends_on_spelling(field: Option<Field>, number: &str) -> bool {
    match field {
        Some(Field::Key(Key::InboundInterfaceVersion | Key::OutboundInterfaceVersion)) => true,
        Some(Field::Key(_) | Field::Config) => number.contains('.'),
        _ => false,
    }
}
