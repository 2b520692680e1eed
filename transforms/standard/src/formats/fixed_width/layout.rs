//! The types of record in a file, and their fields.

use std::collections::HashSet;
use std::num::NonZeroU8;

use message_transform_api::did_you_mean;
use message_transform_api::prelude::*;

use super::field::Field;
use crate::formats::encoding::Encoding;
use crate::formats::fail;
use crate::formats::lines::LineEnding;

/// The key that holds a record's type.
pub(super) const TYPE_KEY: &str = "record";
pub(super) const HEADER: &str = "header";
pub(super) const TRAILER: &str = "trailer";

/// The Config of both classes, so that one text serves for reading and writing.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Layout {
    /// `prepare` moves these into `records`, as one type with no name and no code.
    fields: Vec<Field>,
    pub records: Vec<RecordType>,
    pub line_ending: LineEnding,
    pub encoding: Option<Encoding>,
    /// Not given means characters, with a warning where bytes seem to be meant.
    pub widths: Option<Widths>,
    pub filler: Option<char>,
    pub block: Option<NonZeroU8>,
    pub skip_rows: u16,
    pub split: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Widths {
    Characters,
    Bytes,
}

#[derive(Deserialize)]
pub(super) struct RecordType {
    #[serde(rename = "type")]
    pub name: String,
    pub code: String,
    /// The type of record that opens the batch which this one ends.
    pub closes: Option<String>,
    pub fields: Vec<Field>,
}

impl RecordType {
    pub fn width(&self) -> usize {
        self.code.chars().count() + self.fields.iter().map(Field::width).sum::<usize>()
    }

    pub fn type_name(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| !name.is_empty())
    }

    pub fn counts(&self, name: &str) -> bool {
        self.fields.iter().flat_map(Field::counted).any(|counted| counted == name)
    }
}

impl Layout {
    pub fn describe(summary: &str) -> Description {
        Description::new(summary)
            .option(
                "fields",
                "The fields in order: `{name, width}`, with no name for a filler. Optional: `align` (`left`, `right`), \
                 `pad` (`' '`, `'0'`), `decimals` (a number with an implied point), \
                 `sign` (`overpunch`, `leading_overpunch`), \
                 `count` (how many records of that type, or those types, came before).",
            )
            .option(
                "records",
                "In place of `fields`, types of record: `{type, code, fields}`. A line starts with its code. \
                 A type named `header` must come first, and one named `trailer` last. \
                 A type with `closes: TYPE` ends a batch that TYPE opens, and counts within that batch.",
            )
            .option("widths", "What a width counts: `characters` (default), or `bytes` of the encoding.")
            .option("filler", "A character, such as `'9'`. Lines of it at the end of the file are no records.")
            .option("block", "The writer adds lines of `filler` up to a multiple of this many records.")
            .option("line_ending", "`lf` (default), `crlf`, or `none` for records with nothing between them.")
    }

    pub fn prepare(&mut self) -> TransformResult {
        if self.fields.is_empty() == self.records.is_empty() {
            return fail("give either `fields` or `records`");
        }
        if self.records.iter().any(|record| record.name.is_empty() || record.code.is_empty()) {
            return fail("records: each needs a `type` and a `code`");
        }
        if self.records.is_empty() {
            let fields = std::mem::take(&mut self.fields);
            self.records.push(RecordType { name: String::new(), code: String::new(), closes: None, fields });
        }
        if self.block.is_some() && self.filler.is_none() {
            return fail("`block` needs `filler`");
        }
        if self.filler.is_some_and(|filler| !filler.is_ascii_graphic() && filler != ' ') {
            return fail("filler: use a printable ASCII character");
        }
        self.byte_encoding(self.encoding.clone().unwrap_or_default())?;
        for (index, record) in self.records.iter().enumerate() {
            let clashes = |other: &&RecordType| {
                other.name == record.name
                    || other.code.starts_with(&record.code)
                    || record.code.starts_with(&other.code)
            };
            if let Some(other) = self.records[..index].iter().find(clashes) {
                return fail(format!("records: `{}` and `{}` cannot be told apart", other.name, record.name));
            }
            self.check_record(record).map_err(|error| error.at(format_args!("records: `{}`", record.name)))?;
            let mut names: HashSet<&str> = record.type_name().map(|_| TYPE_KEY).into_iter().collect();
            for field in &record.fields {
                let checked = match &field.name {
                    Some(name) if !names.insert(name) => fail("the name is taken"),
                    _ if !field.counted().is_empty() && record.name == HEADER => {
                        fail("`count` counts the records before it, and a header has none; use `decimals: 0`")
                    }
                    _ => field
                        .check()
                        .and_then(|()| field.counted().iter().try_for_each(|name| self.find(name).map(drop))),
                };
                checked
                    .map_err(|error| error.at(format_args!("field `{}`", field.name.as_deref().unwrap_or_default())))?;
            }
        }
        Ok(())
    }

    fn check_record(&self, record: &RecordType) -> TransformResult {
        if self.widths == Some(Widths::Bytes) && !record.code.is_ascii() {
            return fail("with `widths: 'bytes'` a code must be ASCII");
        }
        let Some(opener) = &record.closes else { return Ok(()) };
        if self.records[self.find(opener)?].closes.is_some() {
            return fail(format!("`{opener}` ends a batch, so it cannot open one"));
        }
        match self.closer_of(opener).filter(|first| first.name != record.name) {
            Some(first) => fail(format!("`{}` closes `{opener}` already", first.name)),
            None => Ok(()),
        }
    }

    /// The encoding, if widths count its bytes and those may differ from characters.
    pub fn byte_encoding(&self, encoding: Encoding) -> TransformResult<Option<Encoding>> {
        if self.widths != Some(Widths::Bytes) || encoding.is_single_byte() {
            return Ok(None);
        }
        if !encoding.is_ascii_compatible() {
            return fail(format!("widths: {} cannot be cut at bytes; `std.Recode` can change it", encoding.name()));
        }
        Ok(Some(encoding))
    }

    /// The type of record that ends the batches which `opener` starts.
    pub fn closer_of(&self, opener: &str) -> Option<&RecordType> {
        self.records.iter().find(|record| record.closes.as_deref() == Some(opener))
    }

    /// Whether it is a header or trailer, of the file or of a batch. Other records depend on those.
    pub fn is_control(&self, record: &RecordType) -> bool {
        let name = record.name.as_str();
        matches!(name, HEADER | TRAILER) || record.closes.is_some() || self.closer_of(name).is_some()
    }

    /// The text before the blank lines and the filler at its end. A line with spaces among its filler is a record.
    pub fn without_padding<'t>(&self, mut text: &'t str) -> &'t str {
        let narrowest = self.records.iter().map(RecordType::width).min().unwrap_or(0);
        loop {
            let filled = text.trim_ascii_end();
            let before = filled.trim_end_matches(|character| Some(character) == self.filler);
            let has_spaces_after = text[filled.len()..].starts_with([' ', '\t']);
            if has_spaces_after && filled[before.len()..].chars().count() < narrowest {
                return filled;
            } else if !before.ends_with(['\r', '\n']) {
                return before;
            }
            text = before;
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.records.iter().position(|record| record.name == name)
    }

    /// The index of a type of record.
    pub fn find(&self, name: &str) -> TransformResult<usize> {
        self.position(name).ok_or_else(|| {
            let hint = did_you_mean(name, self.records.iter().map(|record| &record.name));
            TransformError::failed(format!("`records` has no type `{name:.80}`{hint}"))
        })
    }
}
