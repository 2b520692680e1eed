//! A segment and its elements.

use std::ops::Range;

use message_transform_api::prelude::*;

use super::delimiters::Delimiters;
use crate::formats::VENDOR;

/// Nearly every tag and value is short, and this needs no allocation for those.
pub(super) type Text = ecow::EcoString;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum Element {
    Simple(Text),
    Composite(Vec<Text>),
    /// Each is simple or composite.
    Repeated {
        repeat: Vec<Element>,
    },
}

impl Element {
    pub fn composite(parts: impl IntoIterator<Item = impl Into<Text>>) -> Self {
        Element::Composite(parts.into_iter().map(Into::into).collect())
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Element::Simple(text) => text.is_empty(),
            Element::Composite(parts) => parts.iter().all(Text::is_empty),
            Element::Repeated { repeat } => repeat.iter().all(Element::is_empty),
        }
    }

    /// Its values, through all components and repeats.
    pub fn values(&self) -> Vec<&str> {
        match self {
            Element::Simple(text) => vec![text],
            Element::Composite(parts) => parts.iter().map(Text::as_str).collect(),
            Element::Repeated { repeat } => repeat.iter().flat_map(Element::values).collect(),
        }
    }
}

impl From<&str> for Element {
    #[inline]
    fn from(text: &str) -> Self {
        Element::Simple(text.into())
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Segment {
    pub tag: Text,
    pub elements: Vec<Element>,
    /// The delimiters of the interchange that this segment opens.
    pub delimiters: Option<Box<Delimiters>>,
    /// Its place among the segments, from 1. It is 0 in one that we made.
    pub number: u64,
    /// Where it was read, or 0.
    pub line: u64,
    /// Its bytes in the text that it was read from. Those of UNB include UNA.
    pub span: Range<usize>,
    /// Set if it seems to be in another encoding than it was read in.
    pub misdecoded: Option<Box<Status>>,
    /// Whether its simple elements may hold the component and repetition separators, since a guide says they are simple.
    pub has_separators_as_text: bool,
}

impl Segment {
    pub fn new<'a>(tag: &str, elements: impl IntoIterator<Item = &'a str>) -> Self {
        Self::of(tag, elements.into_iter().map(Element::from))
    }

    pub fn of(tag: &str, elements: impl IntoIterator<Item = Element>) -> Self {
        Self { tag: tag.into(), elements: elements.into_iter().collect(), ..Self::default() }
    }

    pub fn element(&self, index: usize) -> Element {
        self.elements.get(index).cloned().unwrap_or_else(|| "".into())
    }

    /// Without padding, and empty where there is none.
    pub fn component(&self, index: usize, component: usize) -> &str {
        match self.elements.get(index) {
            Some(Element::Simple(text)) if component == 0 => text.trim(),
            Some(Element::Composite(parts)) => parts.get(component).map_or("", |text| text.trim()),
            _ => "",
        }
    }

    pub fn text(&self, index: usize) -> &str {
        self.component(index, 0)
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.elements.iter().flat_map(Element::values)
    }

    pub fn set(&mut self, index: usize, element: impl Into<Element>) {
        if self.elements.len() <= index {
            self.elements.resize(index + 1, "".into());
        }
        self.elements[index] = element.into();
    }

    /// How an error names it.
    pub fn place(&self) -> String {
        match (self.line, self.number) {
            (0, 0) => self.tag.to_string(),
            (0, number) => format!("segment {number} ({:.20})", self.tag.as_str()),
            (line, number) => format!("line {line}, segment {number} ({:.20})", self.tag.escape_debug().to_string()),
        }
    }

    pub fn warning(&self, code: &str, reason: impl std::fmt::Display) -> Status {
        Status::new(VENDOR, code, format!("{}: {reason}", self.place()))
    }

    pub fn fail<T>(&self, reason: impl std::fmt::Display) -> TransformResult<T> {
        Err(TransformError::failed(format!("{}: {reason}", self.place())))
    }
}

/// Whether two counts or control numbers agree. `007` agrees with `7`.
pub(super) fn agree(one: &str, other: &str) -> bool {
    one == other || one.parse::<u64>().is_ok_and(|number| other.parse() == Ok(number))
}
