//! Elements in one string, which is about as long as their XML. A struct for each would take many times that.
//!
//! Each part starts with a marker, a control character that XML does not allow in names or text:
//!
//! ```text
//! ELEMENT name (ATTRIBUTE name VALUE value)* (TEXT text)? (CHILDREN length element+)? (TAIL text)?
//! ```

use message_transform_api::prelude::*;

use crate::formats::fail;
use crate::search;

const ELEMENT: char = '\u{1}';
const ATTRIBUTE: char = '\u{2}';
const VALUE: char = '\u{3}';
const TEXT: char = '\u{4}';
const CHILDREN: char = '\u{5}';
/// Text that follows an element within its parent.
const TAIL: char = '\u{6}';

/// A length is written in ASCII, seven bits to a byte.
const LENGTH_BYTES: usize = 5;

/// Elements side by side.
#[derive(Default)]
pub(crate) struct Tree {
    parts: String,
    /// For each open element, where its children start.
    open: Vec<Option<usize>>,
    is_in_text: bool,
}

impl Tree {
    pub fn elements(&self) -> Elements<'_> {
        Elements(&self.parts)
    }

    pub fn clear(&mut self) {
        self.parts.clear();
    }

    pub(super) fn open(&mut self, name: &str) {
        if let Some(children @ None) = self.open.last_mut() {
            self.parts.push(CHILDREN);
            self.parts.extend(['\0'; LENGTH_BYTES]);
            *children = Some(self.parts.len());
        }
        self.open.push(None);
        self.push(ELEMENT, name);
    }

    pub(super) fn attribute(&mut self, name: &str, value: &str) {
        self.push(ATTRIBUTE, name);
        self.push(VALUE, value);
    }

    pub(super) fn text(&mut self, text: &str) {
        if !self.is_in_text {
            self.parts.push(if matches!(self.open.last(), Some(Some(_))) { TAIL } else { TEXT });
        }
        self.parts += text;
        self.is_in_text = true;
    }

    pub(super) fn close(&mut self) -> TransformResult {
        if u32::try_from(self.parts.len()).is_err() {
            return fail("the elements take more than 4 GiB");
        }
        if let Some(Some(start)) = self.open.pop() {
            let length = self.parts.len() - start;
            let digits: [u8; LENGTH_BYTES] = std::array::from_fn(|place| (length >> (7 * place)) as u8 & 0x7f);
            self.parts.replace_range(start - LENGTH_BYTES..start, str::from_utf8(&digits)?);
        }
        self.is_in_text = false;
        Ok(())
    }

    pub(super) fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    fn push(&mut self, marker: char, part: &str) {
        self.parts.push(marker);
        self.parts += part;
        self.is_in_text = false;
    }
}

/// Takes the part at the start of `rest`, if it has this marker.
#[inline(always)]
fn take<'a>(rest: &mut &'a str, marker: char) -> Option<&'a str> {
    let after = rest.strip_prefix(marker)?;
    let part;
    (part, *rest) = after.split_at(search::first(after.as_bytes(), 0, |block| block.within(0, TAIL as u8)));
    Some(part)
}

#[derive(Clone, Copy)]
pub(crate) struct Element<'a> {
    pub name: &'a str,
    /// The text before the first child.
    pub text: &'a str,
    /// The text between this element and the next.
    pub tail: &'a str,
    attributes: &'a str,
    children: &'a str,
}

#[derive(Clone, Copy)]
pub(crate) struct Elements<'a>(&'a str);

impl<'a> Iterator for Elements<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        let rest = &mut self.0;
        let name = take(rest, ELEMENT)?;
        let after_name = *rest;
        while take(rest, ATTRIBUTE).is_some() {
            take(rest, VALUE);
        }
        let attributes = &after_name[..after_name.len() - rest.len()];
        let text = take(rest, TEXT).unwrap_or_default();
        let mut children = "";
        if let Some(marked) = rest.strip_prefix(CHILDREN) {
            let (digits, after) = marked.split_at(LENGTH_BYTES);
            (children, *rest) = after.split_at(digits.bytes().rfold(0, |high, digit| high << 7 | usize::from(digit)));
        }
        Some(Element { name, text, tail: take(rest, TAIL).unwrap_or_default(), attributes, children })
    }
}

impl<'a> Element<'a> {
    pub fn attributes(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let mut rest = self.attributes;
        std::iter::from_fn(move || take(&mut rest, ATTRIBUTE).zip(take(&mut rest, VALUE)))
    }

    pub fn children(self) -> Elements<'a> {
        Elements(self.children)
    }

    pub fn is_leaf(self) -> bool {
        self.children.is_empty()
    }

    /// Its own text, in the pieces that its children part it into. Some are empty.
    pub fn texts(self) -> impl Iterator<Item = &'a str> {
        std::iter::once(self.text).chain(self.children().map(|child| child.tail))
    }

    /// Whether it has text of its own other than indentation.
    pub fn has_text(self) -> bool {
        self.texts().any(|text| !text.trim_ascii().is_empty())
    }

    /// Whether it has no text but indentation, and no name of a child comes back after another.
    pub fn is_plain_record(self) -> bool {
        /// Among more names, sorting is quicker than comparing.
        const FEW: usize = 24;
        let (mut names, mut count) = ([""; FEW], 0);
        for child in self.children() {
            if !child.tail.trim_ascii().is_empty() {
                return false;
            }
            match names[..count] {
                [.., last] if last == child.name => {}
                _ if count == FEW => return !self.has_text() && !self.groups().is_interleaved(),
                _ if names[..count].contains(&child.name) => return false,
                _ => (names[count], count) = (child.name, count + 1),
            }
        }
        self.text.trim_ascii().is_empty()
    }

    pub fn groups(self) -> Groups<'a> {
        let mut groups = Groups { children: self.children, runs: run_starts(self.children).collect() };
        groups.runs.sort_unstable_by_key(|start| (name_at(self.children, *start), *start));
        groups
    }
}

fn name_at(elements: &str, start: u32) -> &str {
    take(&mut &elements[start as usize..], ELEMENT).unwrap_or_default()
}

/// Where each run of elements with one name starts.
fn run_starts(elements: &str) -> impl Iterator<Item = u32> {
    let mut rest = Elements(elements);
    let mut last = "";
    std::iter::from_fn(move || {
        loop {
            let start = (elements.len() - rest.0.len()) as u32;
            let name = rest.next()?.name;
            if std::mem::replace(&mut last, name) != name {
                return Some(start);
            }
        }
    })
}

/// The children of an element, by name.
pub(crate) struct Groups<'a> {
    children: &'a str,
    /// Sorted by name and then by position. A hash map would take many times the room of small elements.
    runs: Vec<u32>,
}

impl<'a> Groups<'a> {
    /// Whether a name comes back after another.
    pub fn is_interleaved(&self) -> bool {
        self.runs.windows(2).any(|pair| name_at(self.children, pair[0]) == name_at(self.children, pair[1]))
    }

    /// Each name, in the order first seen, with the elements that have it.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, impl Iterator<Item = Element<'a>> + Clone)> {
        let children = self.children;
        run_starts(children).filter_map(move |start| {
            let name = name_at(children, start);
            let runs = &self.runs[self.runs.partition_point(|other| name_at(children, *other) < name)..];
            let run = move |start: &u32| {
                Elements(&children[*start as usize..]).take_while(move |element| element.name == name)
            };
            let own = runs.iter().take_while(move |other| name_at(children, **other) == name);
            (runs[0] == start).then(|| (name, own.flat_map(run)))
        })
    }
}
