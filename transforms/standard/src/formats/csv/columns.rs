//! The names of a table's columns, which make objects of its rows. CSV files and workbooks share this.

use std::collections::HashSet;

use message_transform_api::prelude::*;

use crate::formats::records::push_json;
use crate::formats::{fail, quoted};

pub(crate) const HEADER_ADVICE: &str = "`skip_rows` passes over a title or header, and `columns` gives names";

/// For each column that has a name, its index and its key in JSON.
pub(crate) struct Keys(Vec<(usize, String)>);

impl Keys {
    /// The names have passed [`check_names`].
    pub fn new(names: &[String]) -> Self {
        let named = names.iter().enumerate().filter(|(_, name)| !name.is_empty());
        Self(named.map(|(index, name)| (index, format!("{}:", Json::from(name.as_str())))).collect())
    }

    /// Replaces `json` by the object for a row. Cells that the row lacks are empty.
    pub fn write_object(&self, json: &mut Vec<u8>, cells: &[impl AsRef<str>], trim: bool) {
        json.clear();
        for (index, key) in &self.0 {
            let value = cells.get(*index).map_or("", AsRef::as_ref);
            json.push(if json.is_empty() { b'{' } else { b',' });
            json.extend_from_slice(key.as_bytes());
            push_json(json, if trim { value.trim() } else { value });
        }
        json.push(b'}');
    }
}

pub(crate) fn check_names(names: &[String]) -> TransformResult {
    let mut seen = HashSet::new();
    match names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
        Some(name) => fail(format!("two columns are named {}", quoted(name))),
        None if seen.is_empty() => fail("no column has a name"),
        None => Ok(()),
    }
}

pub(crate) fn is_header(cells: &[impl AsRef<str>], names: &[String]) -> bool {
    cells.iter().map(|cell| cell.as_ref().trim_start_matches('\u{feff}').trim()).eq(names)
}
