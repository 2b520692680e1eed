//! Reads JSON that is known to be valid.
//!
//! Most of an order or an invoice is in its arrays, and many programs only pass those on. So an array within an object
//! stays text, if that text is just what writing its values would give.

use std::rc::Rc;

use ecow::EcoString;
use serde::de::IgnoredAny;

use super::{MAX_DEFERRED_DEPTH, MAX_DEPTH, Problem, too_deep};
use crate::compact::compact_length;
use crate::jq::array::Elements;
use crate::jq::object::Map;
use crate::jq::value::Value;
use crate::number::Num;
use crate::search;

/// Any text.
pub fn read(text: &str) -> Result<Value, Problem> {
    serde_json::from_str::<IgnoredAny>(text.strip_prefix('\u{feff}').unwrap_or(text))?;
    read_valid(text)
}

/// Text that the engine has validated.
pub fn read_valid(text: &str) -> Result<Value, Problem> {
    Reader { text: text.strip_prefix('\u{feff}').unwrap_or(text), at: 0, has_unique_keys: false }.value(0, true)
}

/// The text of [`Elements::unread`].
pub fn read_deferred(text: &str) -> Vec<Value> {
    Reader { text, at: 0, has_unique_keys: true }.array(0, false).expect("nothing in it can be refused")
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    /// Whether it is known that no object repeats a key.
    has_unique_keys: bool,
}

impl<'a> Reader<'a> {
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(b']')
    }

    /// Goes to the next key, value or closing bracket, and gives its first byte.
    #[inline(always)]
    fn token(&mut self) -> u8 {
        while matches!(self.byte(), b',' | b':' | ..=b' ') {
            self.at += 1;
        }
        self.byte()
    }

    /// Each byte is passed over at most once before it is read, so `may_defer` is false within an array that was.
    #[inline(always)]
    fn value(&mut self, depth: usize, may_defer: bool) -> Result<Value, Problem> {
        match self.token() {
            b'"' => self.string().map(Value::Text),
            b'[' | b'{' if depth == MAX_DEPTH => Err(too_deep()),
            b'[' => self.array(depth, may_defer).map(Value::from),
            b'{' => self.object(depth, may_defer).map(Value::from),
            b'n' => Ok((self.word(), Value::Null).1),
            b't' | b'f' => Ok((self.word() == "true").into()),
            _ => Ok(Value::Number(Num::from_json(self.word())?)),
        }
    }

    fn array(&mut self, depth: usize, may_defer: bool) -> Result<Vec<Value>, Problem> {
        let mut elements = Vec::new();
        self.at += 1;
        while self.token() != b']' {
            elements.push(self.value(depth + 1, may_defer)?);
        }
        self.at += 1;
        Ok(elements)
    }

    fn object(&mut self, depth: usize, may_defer: bool) -> Result<Map, Problem> {
        self.at += 1;
        // Most records then need one allocation.
        let mut members = Map::with_capacity(if self.token() == b'"' { 8 } else { 0 });
        while self.token() == b'"' {
            let key = self.string()?;
            let is_array = self.token() == b'[';
            let value = match (is_array && may_defer && depth + MAX_DEFERRED_DEPTH < MAX_DEPTH).then(|| self.defer()) {
                Some(Some(unread)) => unread,
                _ => self.value(depth + 1, may_defer && !is_array)?,
            };
            if self.has_unique_keys {
                members.push(key, value);
            } else {
                members.insert(key, value);
            }
        }
        self.at += 1;
        Ok(members)
    }

    /// A number, `true`, `false` or `null`.
    #[inline(always)]
    fn word(&mut self) -> &'a str {
        let start = self.at;
        while !matches!(self.byte(), b',' | b']' | b'}' | ..=b' ') {
            self.at += 1;
        }
        &self.text[start..self.at]
    }

    #[inline(always)]
    fn string(&mut self) -> Result<EcoString, Problem> {
        let start = self.at;
        self.at = self.quote_or_backslash(start + 1);
        if self.byte() != b'"' {
            return self.escaped_string(start);
        }
        self.at += 1;
        Ok(self.text[start + 1..self.at - 1].into())
    }

    #[cold]
    fn escaped_string(&mut self, start: usize) -> Result<EcoString, Problem> {
        while self.byte() == b'\\' {
            self.at = self.quote_or_backslash(self.at + 2);
        }
        self.at += 1;
        let spelling = &self.text[start..self.at];
        let refuse = |_| format!("{spelling:.80} holds half of a surrogate pair");
        Ok(serde_json::from_str::<String>(spelling).map_err(refuse)?.into())
    }

    fn defer(&mut self) -> Option<Value> {
        let text = &self.text[self.at..][..compact_length(&self.text.as_bytes()[self.at..])?];
        self.at += text.len();
        Some(Value::Array(Rc::new(Elements::unread(text))))
    }

    #[inline(always)]
    fn quote_or_backslash(&self, from: usize) -> usize {
        search::first(self.text.as_bytes(), from, |block| block.any_of([b'"', b'\\']))
    }
}
