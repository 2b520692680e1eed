//! Finds the header of a table, and names the cells below it. CSV files and workbooks share this.

use message_transform::Stage;
use message_transform_standard::sheet::{Record, cell};

use super::{Field, Mistake, Row, Value};
use crate::print::output::brief;

/// A title may well say `Description` or `Id`, but names no two fields with a required one among them.
pub fn is_header(record: &Record) -> bool {
    let fields: Vec<Field> = record.texts().filter_map(Field::find).collect();
    fields.len() >= 2 && fields.iter().any(|field| Field::REQUIRED.contains(field))
}

fn is_rule(record: &Record) -> bool {
    record.texts().count() >= Field::REQUIRED.len() && record.texts().any(|text| text.parse::<Stage>().is_ok())
}

pub fn no_header() -> Mistake {
    Mistake::of_file("no header row names the columns ValueChainId, TransformClass and TransformOn")
}

#[derive(Clone, Copy)]
enum Column {
    Named(Field),
    /// Its label was refused, which is not repeated for each row.
    Refused,
    Unnamed,
}

/// The rules among `records`, none of which is empty.
pub fn rows(mut records: impl Iterator<Item = Record>, mistakes: &mut Vec<Mistake>) -> Result<Vec<Row>, Mistake> {
    let header = loop {
        match records.next().ok_or_else(no_header)? {
            record if is_header(&record) => break record,
            record if is_rule(&record) => mistakes.push(Mistake::on(record.line, "this rule is above the header row")),
            _ => {}
        }
    };
    let columns = columns(&header, mistakes);
    let is_there = |field: &Field| columns.iter().any(|column| matches!(column, Column::Named(it) if it == field));
    if let Some(missing) = Field::REQUIRED.iter().find(|field| !is_there(field)) {
        return Err(Mistake::on(header.line, format!("the column {missing} is missing")));
    }
    // Files that were joined repeat their header.
    let is_repeat = |record: &Record| {
        let read = |text: &Result<String, String>| text.as_ref().ok().and_then(|text| Field::find(text));
        let same_place = record.cells.iter().zip(&header.cells).all(|(one, other)| read(one) == read(other));
        same_place && record.texts().count() == header.texts().count()
    };
    Ok(records.filter(|record| !is_repeat(record)).filter_map(|record| row(record, &columns, mistakes)).collect())
}

fn columns(header: &Record, mistakes: &mut Vec<Mistake>) -> Vec<Column> {
    let mut fields = Vec::new();
    let column = |(number, label): (usize, &Result<String, String>)| {
        let field = match label.as_deref().map(cell::read) {
            Ok(None) => return Column::Unnamed,
            Ok(Some(label)) => Field::claim(label, "column", fields.iter().copied()),
            Err(why) => Err(format!("the label {why}")),
        };
        field.inspect(|field| fields.push(*field)).map(Column::Named).unwrap_or_else(|text| {
            mistakes.push(Mistake { line: Some(header.line), column: Some(number), text });
            Column::Refused
        })
    };
    (1..).zip(&header.cells).map(column).collect()
}

fn row(Record { line, mut cells }: Record, columns: &[Column], mistakes: &mut Vec<Mistake>) -> Option<Row> {
    cells.resize(cells.len().max(columns.len()), Ok(String::new()));
    let mut values = Vec::with_capacity(columns.len());
    for (at, text) in cells.into_iter().enumerate() {
        let (text, column) = (text.map(|text| cell::read(&text).map(str::to_owned)), Some(at + 1));
        let text = match (columns.get(at), text) {
            (Some(Column::Named(field)), text) => {
                values.push(Value { field: *field, line, column, text });
                continue;
            }
            (Some(Column::Refused), _) | (_, Ok(None)) => continue,
            (_, Ok(Some(text))) => format!(
                "`{}` is under no column name; in CSV, put quotes around a cell that holds the separator",
                brief(&text, 40)
            ),
            (_, Err(why)) => format!("a cell under no column name {why}"),
        };
        // The cells before it may have shifted, so nothing else is said about this row.
        mistakes.push(Mistake { line: Some(line), column, text });
        return None;
    }
    Some(Row { line, values })
}
