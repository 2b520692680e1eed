//! Validates JSON (RFC 8259) and finds where its values start and end. It builds nothing.

use std::ops::Range;

use wide::u8x16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Problem {
    pub at: usize,
    pub kind: ProblemKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ProblemKind {
    Value,
    Key,
    Colon,
    CommaOrBrace,
    CommaOrBracket,
    Digit,
    Escape,
    ControlCharacter,
    End,
    Utf8,
    TooDeep,
}

type Scanned<T = usize> = Result<T, Problem>;

/// A member of an object, or with an empty `key` an element of an array.
pub(super) struct Child {
    /// With its quotes.
    pub key: Range<usize>,
    pub key_escaped: bool,
    pub value: Range<usize>,
}

#[cold]
fn stop<T>(at: usize, kind: ProblemKind) -> Scanned<T> {
    Err(Problem { at, kind })
}

#[inline(always)]
fn byte(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(0)
}

/// The position and value of the first byte from `at` on that is not white space.
#[inline(always)]
fn token(text: &[u8], at: usize) -> (usize, u8) {
    match byte(text, at) {
        first @ b'!'.. => (at, first),
        _ => after_space(text, at),
    }
}

#[cold]
fn after_space(text: &[u8], mut at: usize) -> (usize, u8) {
    while matches!(byte(text, at), b' ' | b'\n' | b'\r' | b'\t') {
        at += 1;
    }
    (at, byte(text, at))
}

/// Validates a whole text, shows `visit` the children of its root, and returns where the root lies.
pub(super) fn whole(text: &[u8], from: usize, depth: usize, visit: impl FnMut(Child)) -> Scanned<Range<usize>> {
    if !text.is_ascii()
        && let Err(error) = str::from_utf8(text)
    {
        return stop(error.valid_up_to(), ProblemKind::Utf8);
    }
    let (start, _) = token(text, from);
    let end = children(text, start, depth, visit)?;
    match token(text, end) {
        (after, _) if after == text.len() => Ok(start..end),
        (after, _) => stop(after, ProblemKind::End),
    }
}

/// Scans the value at `at`, shows `visit` its children, and returns its end. `depth` is how many containers may nest.
pub(super) fn children(text: &[u8], at: usize, depth: usize, visit: impl FnMut(Child)) -> Scanned {
    match byte(text, at) {
        b'{' | b'[' if depth == 0 => stop(at, ProblemKind::TooDeep),
        b'{' => object(text, at, depth - 1, visit),
        b'[' => array(text, at, depth - 1, visit),
        first => value(text, (at, first), depth),
    }
}

fn ignore(_: Child) {}

#[inline(always)]
fn value(text: &[u8], (at, first): (usize, u8), depth: usize) -> Scanned {
    // The CPU predicts a series of comparisons better than one jump through a table.
    if first == b'"' {
        string(text, at).map(|(end, _)| end)
    } else if first <= b'9' && (first >= b'0' || first == b'-') {
        number(text, at, first)
    } else if matches!(first, b'{' | b'[') {
        children(text, at, depth, ignore)
    } else {
        let word = [&b"true"[..], b"false", b"null"].into_iter().find(|word| text[at..].starts_with(word));
        word.map_or_else(|| stop(at, ProblemKind::Value), |word| Ok(at + word.len()))
    }
}

fn object(text: &[u8], open: usize, depth: usize, mut visit: impl FnMut(Child)) -> Scanned {
    let (mut at, mut first) = token(text, open + 1);
    if first == b'}' {
        return Ok(at + 1);
    }
    loop {
        if first != b'"' {
            return stop(at, ProblemKind::Key);
        }
        let (key_end, key_escaped) = string(text, at)?;
        let start = match token(text, key_end) {
            (colon, b':') => token(text, colon + 1),
            (other, _) => return stop(other, ProblemKind::Colon),
        };
        let end = value(text, start, depth)?;
        visit(Child { key: at..key_end, key_escaped, value: start.0..end });
        (at, first) = match token(text, end) {
            (comma, b',') => token(text, comma + 1),
            (close, b'}') => return Ok(close + 1),
            (other, _) => return stop(other, ProblemKind::CommaOrBrace),
        };
    }
}

fn array(text: &[u8], open: usize, depth: usize, mut visit: impl FnMut(Child)) -> Scanned {
    let (mut at, mut first) = token(text, open + 1);
    if first == b']' {
        return Ok(at + 1);
    }
    loop {
        let end = value(text, (at, first), depth)?;
        visit(Child { key: at..at, key_escaped: false, value: at..end });
        (at, first) = match token(text, end) {
            (comma, b',') => token(text, comma + 1),
            (close, b']') => return Ok(close + 1),
            (other, _) => return stop(other, ProblemKind::CommaOrBracket),
        };
    }
}

/// The end of the string that opens at `open`, and whether it has an escape.
#[inline(always)]
fn string(text: &[u8], open: usize) -> Scanned<(usize, bool)> {
    let mut at = open + 1;
    let mut escaped = false;
    loop {
        at = skip_plain(text, at);
        match byte(text, at) {
            b'"' => return Ok((at + 1, escaped)),
            b'\\' => (at, escaped) = (escape(text, at)?, true),
            _ => return stop(at, ProblemKind::ControlCharacter),
        }
    }
}

/// Finds the first byte from `at` on that `stops` marks, 16 at a time. It must mark the zero that stands for the end.
#[inline(always)]
fn find(text: &[u8], mut at: usize, stops: impl Fn(u8x16) -> u8x16) -> usize {
    loop {
        let chunk = text.get(at..at + 16).and_then(<[u8]>::first_chunk);
        let marks = stops(chunk.map_or_else(|| padded(&text[at..]), |chunk| u8x16::from_array(*chunk))).to_bitmask();
        if marks != 0 {
            return at + marks.trailing_zeros() as usize;
        }
        at += 16;
    }
}

#[cold]
fn padded(rest: &[u8]) -> u8x16 {
    let mut chunk = [0; 16];
    chunk[..rest.len()].copy_from_slice(rest);
    u8x16::from_array(chunk)
}

/// Finds the next quote, backslash or control character.
#[inline(always)]
fn skip_plain(text: &[u8], at: usize) -> usize {
    let all = u8x16::splat;
    find(text, at, |bytes| bytes.simd_eq(all(b'"')) | bytes.simd_eq(all(b'\\')) | bytes.simd_eq(bytes.min(all(0x1F))))
}

fn escape(text: &[u8], backslash: usize) -> Scanned {
    match byte(text, backslash + 1) {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Ok(backslash + 2),
        b'u' if (2..6).all(|offset| byte(text, backslash + offset).is_ascii_hexdigit()) => Ok(backslash + 6),
        _ => stop(backslash, ProblemKind::Escape),
    }
}

#[inline(always)]
fn number(text: &[u8], start: usize, first: u8) -> Scanned {
    let digits = |from: usize| {
        let at = find(text, from, |bytes| (bytes - u8x16::splat(b'0')).simd_gt(u8x16::splat(9)));
        if at == from { stop(at, ProblemKind::Digit) } else { Ok(at) }
    };
    let mut at = start + usize::from(first == b'-');
    at = if byte(text, at) == b'0' { at + 1 } else { digits(at)? };
    if byte(text, at) == b'.' {
        at = digits(at + 1)?;
    }
    if matches!(byte(text, at), b'e' | b'E') {
        at = digits(at + 1 + usize::from(matches!(byte(text, at + 1), b'+' | b'-')))?;
    }
    Ok(at)
}

impl Problem {
    /// What is wrong with `text` and where, to follow "the payload" or "the value".
    pub fn explain(self, text: &[u8], max_depth: usize) -> String {
        let what = match self.kind {
            ProblemKind::TooDeep => return format!("is nested deeper than the limit of {max_depth}"),
            _ if text.is_empty() => return "is not JSON: it is empty".to_owned(),
            ProblemKind::Utf8 => "a byte that is not in the UTF-8 encoding",
            _ if self.at >= text.len() => "it ends too soon",
            ProblemKind::Value => "expected a value",
            ProblemKind::Key => "expected a key in double quotes",
            ProblemKind::Colon => "expected `:`",
            ProblemKind::CommaOrBrace => "expected `,` or `}`",
            ProblemKind::CommaOrBracket => "expected `,` or `]`",
            ProblemKind::Digit => "expected a digit",
            ProblemKind::Escape => "an unknown escape",
            ProblemKind::ControlCharacter => "a line break or control character inside a string",
            ProblemKind::End => "more follows the value",
        };
        let before = &text[..self.at.min(text.len())];
        let line = before.iter().filter(|byte| **byte == b'\n').count() + 1;
        let starts_character = |byte: &&u8| !(0x80..0xC0).contains(*byte);
        let column = before.iter().rev().take_while(|byte| **byte != b'\n').filter(starts_character).count() + 1;
        format!("is not JSON: {what} at line {line}, column {column}")
    }
}
