//! Reads JSON where it lies. It builds no tree, so it takes next to no memory, and scans a value at each look.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::scan;

/// The text of one valid value.
#[derive(Clone, Copy)]
pub(crate) struct JsonText<'a>(&'a str);

#[derive(Debug)]
pub(crate) struct Unreadable {
    /// What is wrong and where, to follow "the payload".
    pub text: String,
    pub is_too_deep: bool,
}

impl<'a> JsonText<'a> {
    pub fn parse(bytes: &'a [u8], max_depth: usize) -> Result<Self, Unreadable> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let root = scan::whole(bytes, 0, max_depth, drop).map_err(|problem| Unreadable {
            text: problem.explain(bytes, max_depth),
            is_too_deep: problem.kind == scan::ProblemKind::TooDeep,
        })?;
        Ok(Self(str::from_utf8(&bytes[root]).expect("the scan checked the encoding")))
    }

    /// Writes `string` to `buffer`, as JSON.
    pub fn of_string(string: &str, buffer: &'a mut String) -> Self {
        *buffer = serde_json::Value::from(string).to_string();
        Self(buffer)
    }

    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// It tells the value's kind.
    pub fn first_byte(self) -> u8 {
        self.0.as_bytes()[0]
    }

    /// A string's content. With half of a surrogate pair it has none, and the error is its spelling.
    pub fn unquote(self) -> Result<Cow<'a, str>, &'a str> {
        let spelling = &self.0[1..self.0.len() - 1];
        if !spelling.contains('\\') {
            return Ok(spelling.into());
        }
        serde_json::from_str(self.0).map(Cow::Owned).or(Err(spelling))
    }

    /// The elements of an array.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        let mut at = 1;
        std::iter::from_fn(move || {
            let element = self.value_after(at)?;
            at = self.offset_of(element) + element.0.len();
            Some(element)
        })
    }

    /// The members of an object.
    pub fn members(self) -> Members<'a> {
        let mut spans = Vec::new();
        let add =
            |child: scan::Child| spans.push([child.key.start, child.key.end, child.value.end].map(|at| at as u32));
        scan::children(self.0.as_bytes(), 0, usize::MAX, add).expect("the text is valid");
        spans.sort_unstable_by_key(|span| (self.key_at(*span), Reverse(span[0])));
        spans.dedup_by_key(|span| self.key_at(*span));
        Members { object: self, spans }
    }

    fn offset_of(self, part: Self) -> usize {
        part.0.as_ptr().addr() - self.0.as_ptr().addr()
    }

    fn value_after(self, at: usize) -> Option<Self> {
        let rest = skip_separators(&self.0[at..]);
        // Only the closing bracket is no value.
        scan::children(rest.as_bytes(), 0, usize::MAX, drop).ok().map(|end| Self(&rest[..end]))
    }

    fn key_at(self, [start, key_end, _]: Span) -> Cow<'a, str> {
        Self(&self.0[start as usize..key_end as usize]).unquote().unwrap_or_else(Cow::from)
    }
}

fn skip_separators(text: &str) -> &str {
    &text[text.bytes().take_while(|byte| matches!(byte, b',' | b':' | ..=b' ')).count()..]
}

/// Where a member starts, where its key ends, and where it ends. A payload is far shorter than 4 GiB.
type Span = [u32; 3];

/// Sorted by key. Of duplicate keys only the last is one.
pub(crate) struct Members<'a> {
    object: JsonText<'a>,
    spans: Vec<Span>,
}

impl<'a> Members<'a> {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn at(&self, index: usize) -> (Cow<'a, str>, JsonText<'a>) {
        let span @ [_, key_end, end] = self.spans[index];
        (self.object.key_at(span), JsonText(skip_separators(&self.object.0[key_end as usize..end as usize])))
    }

    pub fn get(&self, key: &str) -> Option<JsonText<'a>> {
        let found = self.spans.binary_search_by(|span| (*self.object.key_at(*span)).cmp(key));
        found.ok().map(|index| self.at(index).1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Cow<'a, str>, JsonText<'a>)> {
        (0..self.len()).map(|index| self.at(index))
    }
}
