//! A sheet as rules or a look-up table. A cell that may not be what was typed, or that only looks filled, is refused.

use super::text::{AS_TEXT, stored_number};
use super::{Sheet, Value};
use crate::sheet::Record;

impl Sheet {
    /// The rows that are not empty. A number with no fixed places is refused if `depends_on_spelling` holds of its
    /// line, its column and its text: `1.1` may have been typed as `1.10`, and `4010` as `004010`.
    pub fn records(&self, depends_on_spelling: impl Fn(u64, usize, &str) -> bool) -> impl Iterator<Item = Record> {
        let records = self.rows().map(move |cells| {
            let mut record = Record { line: u64::from(cells[0].row) + 1, cells: Vec::new() };
            for cell in cells {
                let column = cell.column as usize;
                let text = self.as_typed(&cell.value, |number| depends_on_spelling(record.line, column, number));
                record.cells.resize(column, Ok(String::new()));
                record.cells.push(text);
            }
            record
        });
        records.filter(|record| !record.is_empty())
    }

    fn as_typed(&self, value: &Value, depends_on_spelling: impl Fn(&str) -> bool) -> Result<String, String> {
        match value {
            Value::Number { value, style, .. } => {
                let stored = stored_number(*value)?;
                match self.format(*style).with_fixed_places(&stored) {
                    Some(fixed) => Ok(fixed),
                    None if depends_on_spelling(&stored) => {
                        Err(format!("is the number {stored}, which may have lost zeros that were typed; {AS_TEXT}"))
                    }
                    None => Ok(stored),
                }
            }
            Value::Date { .. } | Value::IsoDate { .. } => Err(format!("was turned into a date or time; {AS_TEXT}")),
            other => self.text(other).map(|text| text.shown.into_owned()),
        }
    }
}
