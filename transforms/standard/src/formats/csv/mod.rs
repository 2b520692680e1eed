//! Comma-separated values.

pub(super) mod columns;
pub(crate) mod csv_to_json;
pub(crate) mod json_to_csv;
mod names;
mod quoting;
mod reader;
mod separator;
pub(crate) mod table;
#[cfg(test)]
mod tests;
pub(crate) mod xml_to_csv;

use separator::Separator;
