//! `std.XlsxToJson`.

#[cfg(feature = "workbooks")]
mod header;
#[cfg(feature = "workbooks")]
mod notes;
#[cfg(feature = "workbooks")]
mod reader;
#[cfg(all(test, feature = "workbooks"))]
mod tests;

use message_transform_api::prelude::*;

use super::csv::columns::check_names;
use super::fail;
use super::records::Records;
use crate::number::notation::DecimalMark;

const NOT_BUILT: &str = "to read an .xlsx workbook, build the standard classes with the feature `workbooks`";

#[cfg_attr(not(feature = "workbooks"), allow(dead_code))]
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct XlsxToJson {
    sheet: Option<String>,
    columns: Option<Vec<String>>,
    skip_rows: Option<u32>,
    split: bool,
    trim: bool,
    values: Option<Values>,
    decimal: DecimalMark,
    merged: Merged,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Values {
    Shown,
    Stored,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Merged {
    #[default]
    Fail,
    Repeat,
    Empty,
}

impl MessageTransform for XlsxToJson {
    fn describe() -> Description {
        Description::new(
            "Reads a sheet of an Excel workbook as an array of objects of strings, or as a message for each row. \
             Numbers have the digits that their cells show, and dates are ISO 8601.",
        )
        .option("sheet", "Its name. Default: the one visible sheet that is not empty.")
        .option("columns", "The names from column A on, for a sheet with no header. To replace one, add `skip_rows`.")
        .option("skip_rows", "How many rows to pass over first, empty ones included. Default: the titles.")
        .option("split", "Gives a message for each row. One that cannot be read goes to the `error` port.")
        .option("trim", "Removes spaces around values.")
        .option(
            "values",
            "Where a format hides digits or a time: `shown` rounds as the cell does, and `stored` gives all, and a \
             percentage as a fraction. Default: as shown, with a warning status.",
        )
        .option("decimal", "The decimal mark that cells of numbers get: `.` (default) or `,`. Text stays as it is.")
        .option("merged", "For the further cells of a merged range: `fail` (default), `repeat` the value, or `empty`.")
        .example(Example::new("{sheet: 'Orders'}", "sku,qty\nA1,2\n").fails("an .xlsx workbook"))
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        if cfg!(not(feature = "workbooks")) {
            return fail(NOT_BUILT);
        }
        self.columns.as_deref().map_or(Ok(()), check_names).map_err(|error| error.at("columns"))
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        Records::read(message, context, self.split, |bytes, records| self.read(bytes, records))
    }
}

#[cfg(not(feature = "workbooks"))]
impl XlsxToJson {
    fn read(&self, _: &[u8], _: &mut Records) -> TransformResult {
        fail(NOT_BUILT)
    }
}
