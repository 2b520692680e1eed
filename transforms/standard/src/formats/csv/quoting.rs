//! How a file protects separators, quotes and line breaks within a value.

use std::borrow::Cow;

use message_transform_api::prelude::*;

use super::Separator;
use crate::formats::{fail, quoted};

/// The value of the option `quote` or `escape`: an ASCII sign, or none.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Mark(Option<u8>);

impl TryFrom<String> for Mark {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_bytes() {
            [] => Ok(Self(None)),
            [sign] if sign.is_ascii_punctuation() => Ok(Self(Some(*sign))),
            _ => Err(format!("{} is neither one ASCII sign nor '' for none", quoted(&text))),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Quoting {
    pub quote: Option<u8>,
    escape: Option<u8>,
}

impl Quoting {
    pub fn new(quote: Option<Mark>, escape: Option<Mark>) -> Self {
        let quote = quote.map_or(Some(b'"'), |mark| mark.0);
        // A doubled quote is always one quote, so the quote as its own escape adds nothing.
        Self { quote, escape: escape.and_then(|mark| mark.0).filter(|escape| Some(*escape) != quote) }
    }

    pub fn check(self, separator: Separator) -> TransformResult {
        if [self.quote, self.escape].contains(&Some(separator.0)) {
            return fail(format!("the separator {separator} cannot be `quote` or `escape` too"));
        }
        Ok(())
    }

    /// Whether the line has an even number of quotes that are not escaped.
    pub fn is_balanced(self, line: &str) -> bool {
        let mut bytes = line.bytes();
        let mut is_even = true;
        while let Some(byte) = bytes.next() {
            is_even ^= Some(byte) == self.quote;
            if Some(byte) == self.escape {
                bytes.next();
            }
        }
        is_even
    }

    /// The value up to the closing quote, and what follows that. `inside` starts after the opening `quote`.
    pub fn quoted(self, inside: &str, quote: u8, separator: u8) -> Option<(Cow<'_, str>, &str)> {
        let mut value = Value::new(inside);
        loop {
            let rest = &inside.as_bytes()[value.end..];
            value.end += memchr::memchr2(quote, self.escape.unwrap_or(quote), rest)?;
            match &inside.as_bytes()[value.end..] {
                [first, second, ..] if *first == quote && *second == quote => value.take_literally(1),
                [first, ..] if *first == quote => {
                    let (text, rest) = value.finish();
                    return Some((text, &rest[1..]));
                }
                _ => self.read_escape(&mut value, separator),
            }
        }
    }

    /// The value up to the next separator or line break, and the text from there on.
    pub fn unquoted(self, text: &str, separator: u8) -> (Cow<'_, str>, &str) {
        let mut value = Value::new(text);
        loop {
            let rest = &text.as_bytes()[value.end..];
            let found = match self.escape {
                None => memchr::memchr3(separator, b'\r', b'\n', rest),
                Some(escape) => rest.iter().position(|byte| [separator, escape, b'\r', b'\n'].contains(byte)),
            };
            value.end += found.unwrap_or(rest.len());
            if found.is_none_or(|at| Some(rest[at]) != self.escape) {
                return value.finish();
            }
            self.read_escape(&mut value, separator);
        }
    }

    /// An escape before a character that needs none is text, as in `C:\temp`.
    fn read_escape(self, value: &mut Value, separator: u8) {
        let special = [self.quote, self.escape, Some(separator), Some(b'\r'), Some(b'\n')];
        match value.source.as_bytes()[value.end + 1..] {
            [b'\r', b'\n', ..] => value.take_literally(2),
            [next, ..] if special.contains(&Some(next)) => value.take_literally(1),
            _ => value.end += 1,
        }
    }
}

/// A value that is being read. It is copied only if a character has to be dropped from it.
struct Value<'a> {
    source: &'a str,
    copied: String,
    /// `source[start..end]` belongs to the value, and is not yet in `copied`.
    start: usize,
    end: usize,
}

impl<'a> Value<'a> {
    fn new(source: &'a str) -> Self {
        Self { source, copied: String::new(), start: 0, end: 0 }
    }

    /// Drops the mark at `end`, and takes the `length` bytes after it as text.
    fn take_literally(&mut self, length: usize) {
        self.copied += &self.source[self.start..self.end];
        self.start = self.end + 1;
        self.end = self.start + length;
    }

    fn finish(self) -> (Cow<'a, str>, &'a str) {
        let last = &self.source[self.start..self.end];
        (if self.start == 0 { last.into() } else { (self.copied + last).into() }, &self.source[self.end..])
    }
}
