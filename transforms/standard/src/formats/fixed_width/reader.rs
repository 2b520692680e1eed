//! Cuts a file into records, and those into fields.

use std::borrow::Cow;

use encoding_rs::mem::{decode_latin1, encode_latin1_lossy};
use message_transform_api::prelude::*;

use super::field::Field;
use super::layout::{Layout, RecordType, TYPE_KEY};
use super::sequence::Sequence;
use crate::formats::encoding::{Encoding, decode};
use crate::formats::lines::{LineEnding, is_break, skip_lines, split_line};
use crate::formats::records::Records;
use crate::formats::{VENDOR, fail, quoted};

const WIDTHS_ADVICE: &str = "some characters take several bytes, so set `widths` to `bytes` or `characters`";
const FILLER_ADVICE: &str = "if such lines fill the last block, set `filler`";
/// A shorter record that repeats one character may well be data.
const MIN_FILLER_WIDTH: usize = 10;

struct Reader<'a> {
    layout: &'a Layout,
    /// Set if widths count its bytes. Each character of the text then stands for one byte, until it is cut up.
    byte_encoding: Option<Encoding>,
    /// Whether bytes and characters differ in this file, and `widths` does not say which it means.
    is_unit_unknown: bool,
    /// Whether the file divides into whole records by bytes too. With no lines, nothing else shows a shift.
    divides_by_bytes: bool,
    /// A warning for each record that is not ASCII.
    misdecoded: Option<Status>,
    sequence: Sequence<'a>,
}

pub(super) fn read(layout: &Layout, bytes: &[u8], records: &mut Records) -> TransformResult {
    let encoding = Encoding::of(bytes, layout.encoding.as_ref());
    let mut text = decode(bytes, Some(&encoding), "encoding")?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let is_unit_unknown =
        layout.widths.is_none() && encoding.is_ascii_compatible() && text.chars().count() != bytes.len();
    let length = bytes.iter().rposition(|byte| !b"\r\n\x1a".contains(byte)).map_or(0, |last| last + 1);
    let mut reader = Reader {
        layout,
        is_unit_unknown,
        divides_by_bytes: layout.line_ending == LineEnding::None
            && matches!(&layout.records[..], [only] if length.is_multiple_of(only.width())),
        misdecoded: encoding.utf8_warning(bytes),
        byte_encoding: layout.byte_encoding(encoding)?,
        sequence: Sequence::new(layout),
    };
    if reader.byte_encoding.is_some() {
        text = decode_latin1(bytes);
    }
    reader.read_file(&text, records)
}

impl Reader<'_> {
    fn read_file(&mut self, text: &str, records: &mut Records) -> TransformResult {
        let layout = self.layout;
        let mut line = u64::from(layout.skip_rows);
        let mut rest = skip_lines(text, layout.skip_rows).trim_end_matches(is_break);
        let padding = rest.len() - layout.without_padding(rest).len();
        while rest.len() > padding {
            line += 1;
            let index = layout.records.iter().position(|record| rest.starts_with(&record.code));
            let source;
            (source, rest) = match (layout.line_ending, index) {
                (LineEnding::None, Some(index)) => split_characters(rest, layout.records[index].width()),
                // With no line to go by, the next record cannot be found.
                (LineEnding::None, None) => return self.fail(line, rest, self.unknown_code(rest)),
                _ => split_line(rest),
            };
            match index {
                _ if source.trim_ascii().is_empty() => {}
                Some(index) => self.read_record(index, line, source, records)?,
                None => self.reject(line, source, self.unknown_code(source), records)?,
            }
        }
        self.sequence.finish()?;
        if text.trim_ascii().is_empty() {
            records.warn(Status::new(VENDOR, "EMPTY_FILE", "the file is empty"));
        }
        Ok(())
    }

    fn read_record(&mut self, index: usize, line: u64, source: &str, records: &mut Records) -> TransformResult {
        let record = &self.layout.records[index];
        if self.layout.line_ending == LineEnding::None && source.chars().count() < record.width() {
            let reason = format!("{} is not a whole record, so the file is cut short or shifted", self.quoted(source));
            return self.fail(line, source, reason);
        }
        self.sequence.add(index).or_else(|error| self.fail(line, source, error.to_string()))?;
        match self.read_fields(record, source) {
            Ok(json) => {
                records.add(line, json.to_string().as_bytes(), record.type_name(), self.warning(record, line, source))
            }
            Err(error) if self.layout.is_control(record) => self.fail(line, source, error.to_string()),
            Err(error) => self.reject(line, source, error.to_string(), records),
        }
    }

    fn read_fields(&self, record: &RecordType, source: &str) -> TransformResult<Json> {
        if let Some(character) = source.chars().find(|character| matches!(character, '\t' | '\0' | '\r' | '\n')) {
            return fail(format!(
                "{character:?} leaves the positions of the fields in doubt; check `encoding` and `line_ending`"
            ));
        }
        let mut members = Vec::from_iter(record.type_name().map(|name| (TYPE_KEY.to_owned(), name.into())));
        let mut rest = source.get(record.code.len()..).unwrap_or_default();
        for field in &record.fields {
            let cut;
            (cut, rest) = split_characters(rest, field.width());
            let Some(text) = self.decoded(cut) else {
                return fail("a field ends within a character, so the line is shifted or `widths` is wrong");
            };
            let Some(name) = &field.name else { continue };
            let value = field.read(&text, cut.chars().count() == field.width());
            let value = value.and_then(|value| self.check_count(record, field, &value).map(|()| value));
            members.push((name.clone(), value.map_err(|error| error.at(name))?));
        }
        if !rest.trim_ascii().is_empty() {
            let surplus = self.quoted(rest);
            let width = record.width();
            let unit = if self.byte_encoding.is_some() { "bytes" } else { "characters" };
            let advice = match rest.chars().count() >= width {
                true => "if nothing stands between records, set `line_ending: 'none'`",
                false => "a field with no name skips text",
            };
            return fail(format!("{surplus} is beyond the {width} {unit} of the record; {advice}"));
        }
        Ok(Json::Object(members))
    }

    fn check_count(&self, record: &RecordType, field: &Field, value: &Json) -> TransformResult {
        let Some(count) = self.sequence.count(field).filter(|count| *value != Json::from(*count)) else {
            return Ok(());
        };
        let advice = if self.layout.is_control(record) { "" } else { "; to count in a batch, give its type `closes`" };
        fail(format!("it says {value}, but the count of `{}` is {count}{advice}", field.counted().join("` and `")))
    }

    fn warning(&self, record: &RecordType, line: u64, source: &str) -> Option<Status> {
        let status = |code, reason: &str, advice| Status::new(VENDOR, code, format!("line {line}: {reason}; {advice}"));
        // Only a wide character before the last field moves a boundary.
        let before_last = record.width() - record.fields.last().map_or(0, Field::width);
        let may_be_shifted = || {
            let is_full_line = source.chars().count() == record.width();
            self.divides_by_bytes || !is_full_line && !split_characters(source, before_last).0.is_ascii()
        };
        if self.is_unit_unknown && may_be_shifted() {
            Some(status("WIDTHS", "the fields may be shifted", WIDTHS_ADVICE))
        } else if source.trim_ascii_end().len() >= MIN_FILLER_WIDTH && self.may_be_filler(source) {
            Some(status("FILLER", "the line is one character repeated", FILLER_ADVICE))
        } else {
            self.misdecoded.as_ref().filter(|_| !source.is_ascii()).cloned()
        }
    }

    fn may_be_filler(&self, source: &str) -> bool {
        let bytes = source.trim_ascii_end().as_bytes();
        self.layout.filler.is_none() && bytes.len() > 1 && bytes.iter().all(|byte| *byte == bytes[0])
    }

    /// The reason, with the option that may make the record readable.
    fn with_advice(&self, source: &str, reason: String) -> String {
        let may_be_shifted = self.layout.line_ending == LineEnding::None || !source.is_ascii();
        if self.may_be_filler(source) {
            format!("{reason}; {FILLER_ADVICE}")
        } else if self.is_unit_unknown && may_be_shifted {
            format!("{reason}; {WIDTHS_ADVICE}")
        } else {
            reason
        }
    }

    fn fail(&self, line: u64, source: &str, reason: String) -> TransformResult {
        fail(format!("line {line}: {}", self.with_advice(source, reason)))
    }

    fn reject(&self, line: u64, source: &str, reason: String, records: &mut Records) -> TransformResult {
        match self.decoded(source) {
            Some(text) => records.reject(line, &text, &self.with_advice(source, reason)),
            // The record ends within a character, so all that follow are shifted too.
            None => self.fail(line, source, reason),
        }
    }

    /// The text that a part of the file stands for. `None` if it was cut within a character.
    fn decoded<'t>(&self, cut: &'t str) -> Option<Cow<'t, str>> {
        match self.byte_encoding.as_ref().filter(|_| !cut.is_ascii()) {
            Some(encoding) => encoding.try_decode(&encode_latin1_lossy(cut)).map(|text| text.into_owned().into()),
            None => Some(cut.into()),
        }
    }

    fn quoted(&self, cut: &str) -> String {
        quoted(&self.decoded(cut).unwrap_or(cut.into()))
    }

    fn unknown_code(&self, source: &str) -> String {
        format!("{} starts with no code in `records`", self.quoted(source))
    }
}

fn split_characters(text: &str, count: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count).map_or(text.len(), |(at, _)| at))
}
