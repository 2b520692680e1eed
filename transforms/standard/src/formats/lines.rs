//! Lines of text, which end in LF, CR LF or CR.

use message_transform_api::prelude::*;

use crate::search;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum LineEnding {
    #[default]
    Lf,
    Crlf,
    None,
}

impl LineEnding {
    pub fn as_str(self) -> &'static str {
        match self {
            LineEnding::Lf => "\n",
            LineEnding::Crlf => "\r\n",
            LineEnding::None => "",
        }
    }
}

pub(super) fn is_break(character: char) -> bool {
    matches!(character, '\r' | '\n')
}

/// The offset of each line's last byte.
pub(super) fn breaks(text: &str) -> impl Iterator<Item = usize> {
    let bytes = text.as_bytes();
    let next = |from| Some(search::first(bytes, from, |block| block.any_of(*b"\r\n"))).filter(|at| *at < bytes.len());
    std::iter::successors(next(0), move |at| next(at + 1)).filter(|at| !bytes[*at..].starts_with(b"\r\n"))
}

pub(super) fn count_breaks(text: &str) -> u64 {
    breaks(text).count() as u64
}

/// The line, from 1, that the byte `at` is on.
pub(super) fn line_at(text: &str, at: usize) -> u64 {
    1 + count_breaks(&text[..text.floor_char_boundary(at)])
}

/// The first line without its ending, and what follows that.
pub(super) fn split_line(text: &str) -> (&str, &str) {
    let (line, rest) = text.split_at(memchr::memchr2(b'\r', b'\n', text.as_bytes()).unwrap_or(text.len()));
    (line, rest.strip_prefix("\r\n").or_else(|| rest.get(1..)).unwrap_or_default())
}

/// The text after `count` lines, and without the end-of-file mark of DOS.
pub(super) fn skip_lines(text: &str, count: u16) -> &str {
    (0..count).fold(text.trim_end_matches('\u{1a}'), |text, _| split_line(text).1)
}
