//! What a guide says about one kind of transaction.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use message_transform_api::prelude::*;

use crate::formats::edi::segment::Segment;
use crate::formats::edi::standard::Standard;
use crate::formats::fail;

/// The key of a document's envelopes.
pub const ENVELOPE: &str = "envelope";
/// The key of the segments that `warn` let through.
pub const UNEXPECTED: &str = "unexpected";
/// How deep loops may nest.
pub const MAX_DEPTH: usize = 30;
/// How many segments and elements a guide may have, with those that `like` copies.
pub const MAX_ENTRIES: usize = 50_000;

pub struct Guide {
    /// That of its resource.
    pub name: String,
    pub standard: Standard,
    pub type_name: String,
    /// The start of the versions that it is for. Empty for all.
    pub version: String,
    /// GS01 or UNG01. Empty for any.
    pub group: String,
    /// Whether a half is written `0.5`, not `.5`.
    pub leading_zero: bool,
    /// Its children are the segments between header and trailer.
    pub root: Node,
    /// Every total that an element holds.
    pub totals: Vec<Total>,
}

/// Where something was written in a guide.
#[derive(Clone, Default, PartialEq)]
pub struct Origin {
    pub file: Arc<str>,
    pub line: usize,
}

impl Origin {
    pub fn fail<T>(&self, reason: impl fmt::Display) -> TransformResult<T> {
        fail(format!("{self}: {reason}"))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Usage {
    #[default]
    Optional,
    Required,
    Unused,
}

/// A segment. With children, it opens a loop.
#[derive(Clone, Default)]
pub struct Node {
    pub origin: Origin,
    pub tag: String,
    pub name: String,
    pub usage: Usage,
    /// How often it may come, if it is a list.
    pub max: Option<usize>,
    pub qualifier: Option<Qualifier>,
    /// In order of position, so a composite comes before its components.
    pub fields: Vec<Field>,
    pub conditions: Vec<Condition>,
    pub children: Vec<Node>,
    /// The children, cut into runs of one segment's variants. Within a run, any order is allowed.
    pub runs: Vec<Range<usize>>,
    /// Whether it is X12's HL.
    pub is_level: bool,
}

impl Node {
    /// An unused segment stays in the guide, so that it is refused and not taken for another.
    pub fn is_used(&self) -> bool {
        self.usage != Usage::Unused
    }

    pub fn used_children(&self) -> impl Iterator<Item = &Node> + Clone {
        self.children.iter().filter(|child| child.is_used())
    }

    pub fn comes_exactly_once(&self) -> bool {
        self.usage == Usage::Required && self.max.is_none()
    }

    pub fn is_qualifier(&self, field: &Field) -> bool {
        self.qualifier.as_ref().is_some_and(|qualifier| qualifier.position == field.position)
    }

    /// Whether this tag is anywhere below it.
    pub fn has_tag(&self, tag: &str) -> bool {
        self.used_children().any(|child| child.tag == tag || child.has_tag(tag))
    }

    /// The fields of each element.
    pub fn elements(&self) -> impl Iterator<Item = &[Field]> {
        self.fields.chunk_by(|one, next| one.position.element == next.position.element)
    }

    /// Such as `N1 with N101 ST`.
    pub fn label(&self) -> String {
        match &self.qualifier {
            Some(Qualifier { position, codes }) => format!("{0} with {0}{position} {1}", self.tag, codes.join(" or ")),
            None => self.tag.clone(),
        }
    }
}

/// An element, or a component of one. Both count from 0, and are shown from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub element: usize,
    pub component: Option<usize>,
}

impl Position {
    pub const fn of(element: usize) -> Self {
        Self { element, component: None }
    }

    pub const fn within(element: usize, component: usize) -> Self {
        Self { element, component: Some(component) }
    }

    /// Without padding. That of a composite is its first component's.
    pub fn value(self, segment: &Segment) -> &str {
        segment.component(self.element, self.component.unwrap_or(0))
    }

    /// Reads `03` or `02.1`.
    pub fn parse(text: &str) -> Option<Self> {
        let index = |digits: &str| digits.parse().ok().filter(|number| (1..100).contains(number)).map(|n: usize| n - 1);
        match text.split_once(['.', '-']) {
            Some((element, component)) => Some(Self::within(index(element)?, index(component)?)),
            None => index(text).map(Self::of),
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:02}", self.element + 1)?;
        self.component.map_or(Ok(()), |component| write!(f, ".{}", component + 1))
    }
}

/// The values of one element that choose a variant, or make a condition apply.
#[derive(Clone, PartialEq)]
pub struct Qualifier {
    pub position: Position,
    pub codes: Vec<String>,
}

impl Qualifier {
    pub fn shares_code_with(&self, other: &Self) -> bool {
        self.position == other.position && self.codes.iter().any(|code| other.codes.contains(code))
    }

    pub fn holds(&self, segment: &Segment) -> bool {
        let value = self.position.value(segment);
        self.codes.iter().any(|code| code == value)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Text,
    Code,
    /// Digits, with this many implied decimal places.
    Implied(usize),
    Decimal,
    Date,
    Time,
    Composite,
}

/// An element or a component.
#[derive(Clone, Default)]
pub struct Field {
    pub origin: Origin,
    pub position: Position,
    /// Empty if the JSON leaves it out, because the document's shape says it: a qualifier, or HL's numbers.
    pub name: String,
    pub kind: Kind,
    pub usage: Usage,
    /// How often it may repeat, if it is a list.
    pub max: Option<usize>,
    /// The least and the most characters, or digits of a number.
    pub length: Option<(usize, usize)>,
    /// Sorted. Empty for any.
    pub codes: Vec<String>,
    pub decimals: Option<usize>,
    /// Where the code for a date's format is.
    pub format: Option<Position>,
    /// Its number in the standard's dictionary, for acknowledgements.
    pub reference: String,
    pub default: Option<String>,
    pub total: Option<Total>,
}

impl Field {
    /// Whether spaces around its value are part of it.
    pub fn keeps_padding(&self) -> bool {
        self.kind == Kind::Text && self.codes.is_empty()
    }
}

/// The count of the segments with this tag, or the hash total of one of their elements.
#[derive(Clone, PartialEq)]
pub struct Total {
    pub tag: String,
    pub hashed: Option<Position>,
}

#[derive(Clone)]
pub struct Condition {
    pub origin: Origin,
    /// It applies only if this element is there, with one of the codes if there are any.
    pub given: Option<Qualifier>,
    pub demand: Demand,
    pub positions: Vec<Position>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Demand {
    All,
    AllOrNone,
    AtLeastOne,
    AtMostOne,
}
