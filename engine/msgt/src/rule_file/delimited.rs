//! Rules as CSV.

use anyhow::Result;
use message_transform::RuleDefinition;
use message_transform_standard::sheet::{HEADER_WITHIN, cell, records};

use super::{Field, Mistake, Row, grid};

pub fn read(text: &str, mistakes: &mut Vec<Mistake>) -> Result<Vec<Row>, Mistake> {
    let header_line = |separator| records(text, separator).take(HEADER_WITHIN).find(grid::is_header).map(|it| it.line);
    let found = cell::SEPARATORS.into_iter().filter_map(|separator| Some((header_line(separator)?, separator))).min();
    grid::rows(records(text, found.ok_or_else(grid::no_header)?.1), mistakes)
}

pub fn write(rules: &[RuleDefinition]) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(Field::all().map(|field| field.to_string()))?;
    for rule in rules {
        let guarded = |field: Field, text: String| if field.is_bare() { text } else { cell::write(&text) };
        writer.write_record(
            Field::all().map(|field| field.get(rule).map_or_else(String::new, |text| guarded(field, text))),
        )?;
    }
    let text = String::from_utf8(writer.into_inner()?)?;
    // Without the mark, Excel reads the file in the local code page.
    Ok(if text.is_ascii() { text } else { format!("\u{feff}{text}") })
}
