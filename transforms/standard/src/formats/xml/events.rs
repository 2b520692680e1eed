//! Turns the bytes of a document into quick-xml's events, each with its line.

use std::borrow::Cow;

use message_transform_api::prelude::*;
use quick_xml::errors::{Error, IllFormedError};
use quick_xml::events::{BytesStart, Event};

use super::{is_allowed, is_name};
use crate::formats::encoding::{Encoding, decode};
use crate::formats::lines::{breaks, line_at};
use crate::formats::{fail, quoted};
use crate::search::{self, Block};

/// An element in a list takes two levels of JSON, and the engine's default limit is 256 of those.
pub(crate) const MAX_DEPTH: usize = 120;

/// The text of a document, in `encoding` or else the one that it declares.
pub(crate) fn decode_document<'a>(bytes: &'a [u8], encoding: Option<&Encoding>) -> TransformResult<Cow<'a, str>> {
    let declared = if encoding.is_some() { None } else { declared_encoding(bytes)? };
    let text = decode(bytes, encoding.or(declared.as_ref()), "encoding")?;
    if let Some((at, character)) = first_forbidden(&text) {
        let hint = if character == '\0' { "; if the file is UTF-16, set `encoding`" } else { "" };
        return fail(format!("line {}: XML does not allow {character:?}{hint}", line_at(&text, at)));
    }
    Ok(text)
}

/// The first character that XML does not allow, and its offset.
fn first_forbidden(text: &str) -> Option<(usize, char)> {
    // Control characters, and the first byte of U+FFFE and U+FFFF.
    let suspects = |block: Block| block.within(0, 0x1f) & !block.any_of(*b"\t\n\r") | block.any_of([0xef]);
    let next = |from| Some(search::first(text.as_bytes(), from, suspects)).filter(|at| *at < text.len());
    std::iter::successors(next(0), |at| next(at + 1))
        .find_map(|at| Some((at, text[at..].chars().next().filter(|character| !is_allowed(*character))?)))
}

/// Calls `take` with each event and the line that it starts on. An empty element gives a start and an end.
pub(crate) fn for_each_event<'a>(
    text: &'a str,
    mut take: impl FnMut(Event<'a>, u64) -> TransformResult,
) -> TransformResult {
    let mut events = quick_xml::Reader::from_str(text);
    events.config_mut().expand_empty_elements = true;
    let (mut line, mut breaks) = (1, breaks(text).peekable());
    loop {
        let event = events.read_event().or_else(|error| {
            let line = line_at(text, events.error_position() as usize);
            fail(format!("line {line}: not XML: {:.200}", explain(&error)))
        })?;
        if matches!(event, Event::Eof) {
            return Ok(());
        }
        take(event, line)?;
        while breaks.next_if(|at| *at < events.buffer_position() as usize).is_some() {
            line += 1;
        }
    }
}

/// The error's own text is only its kind.
fn explain(error: &Error) -> String {
    match error {
        Error::IllFormed(IllFormedError::UnclosedReference) => "a plain & is written &amp;".to_owned(),
        _ => std::error::Error::source(error).unwrap_or(error).to_string(),
    }
}

fn declared_encoding(bytes: &[u8]) -> TransformResult<Option<Encoding>> {
    let bytes = bytes.trim_ascii_start();
    if !bytes.starts_with(b"<?xml") {
        return Ok(None);
    }
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]);
    let Ok(Event::Decl(declaration)) = quick_xml::Reader::from_str(&start).read_event() else { return Ok(None) };
    let Some(Ok(label)) = declaration.encoding() else { return Ok(None) };
    match Encoding::named(&label) {
        Some(encoding) if !encoding.is_utf16() => Ok(Some(encoding)),
        Some(_) => fail("the declaration says UTF-16, which the bytes are not; set `encoding`, perhaps to utf-8"),
        None => fail(format!("the declaration names the unknown encoding {}; set `encoding`", quoted(&label))),
    }
}

pub(crate) fn checked(name: &str) -> TransformResult<&str> {
    if is_name(name) { Ok(name) } else { fail(format!("{} is no XML name; a plain < is written &lt;", quoted(name))) }
}

/// Each name, and its value as written. Repeated names are looked for once prefixes have been replaced.
pub(crate) fn attributes<'t>(tag: &'t BytesStart) -> impl Iterator<Item = TransformResult<(&'t str, Cow<'t, str>)>> {
    let mut attributes = tag.attributes();
    attributes.with_checks(false);
    attributes.map(|attribute| match attribute {
        Ok(attribute) => Ok((checked(attribute.key.into_inner())?, attribute.value)),
        Err(error) => fail(format!("in <{}>: {error}", tag.name().into_inner())),
    })
}
