//! Writes the elements of ISA. Receivers find the delimiters at fixed offsets in it, so it must be 106 bytes.

use message_transform_api::prelude::*;

use super::delimiters::Delimiters;
use super::segment::{Element, Segment};
use super::standard::Standard;
use crate::formats::encoding::Encoding;
use crate::formats::{fail, quoted};

pub(super) const WIDTHS: [usize; 16] = [2, 10, 2, 10, 2, 15, 2, 15, 6, 4, 1, 5, 9, 1, 1, 1];

/// The element at `index`, padded. A reply may have too many bytes, since it repeats what the sender wrote.
pub(super) fn element(
    isa: &Segment,
    index: usize,
    delimiters: &Delimiters,
    encoding: &Encoding,
    is_reply: bool,
) -> TransformResult<String> {
    let element = isa.element(index);
    let width = WIDTHS[index];
    let Element::Simple(value) = &element else { return fail("ISA has only simple elements") };
    let value = value.trim_end();
    let is_code = value.starts_with(|first: char| first.is_ascii_alphanumeric());
    let padded = match (index + 1, delimiters.repeat) {
        (11, Some(repeat)) => repeat.to_string(),
        (11, None) if !is_code && (value.is_empty() || Standard::X12.has_repeats(isa)) => "U".to_owned(),
        (13, _) => format!("{value:0>width$}"),
        (16, _) => delimiters.component.to_string(),
        (1..=8, _) => value.to_owned() + &" ".repeat(width.saturating_sub(length(value, encoding))),
        _ => value.to_owned(),
    };
    let characters = padded.chars().count();
    let bytes = length(&padded, encoding);
    if characters > width || bytes < width {
        return fail(format!("{} does not fit its {width} characters", quoted(value)));
    }
    if bytes > width && !is_reply {
        let value = quoted(value);
        let name = encoding.name();
        return fail(format!("{value} takes {bytes} bytes in {name}, and ISA has {width} for it; check `encoding`"));
    }
    if padded.contains([delimiters.element, delimiters.segment, '\r', '\n']) {
        return fail(format!("{} holds a delimiter or a line break", quoted(value)));
    }
    Ok(padded)
}

/// In bytes. A receiver of UTF-16 has to decode before it counts, so there it is in characters.
pub(super) fn length(text: &str, encoding: &Encoding) -> usize {
    if encoding.is_ascii_compatible() { encoding.byte_length(text) } else { text.chars().count() }
}
