//! What differs between the envelopes of X12 and EDIFACT.

use message_transform_api::prelude::*;

use super::segment::Segment;
use crate::formats::encoding::Encoding;

pub(super) const NO_TAG: &str = "is no segment tag";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standard {
    X12,
    Edifact,
}

/// The three envelopes, from the outside in.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Level {
    Interchange,
    Group,
    Transaction,
}

#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub header: &'static str,
    /// Its elements are a count, and the header's control number.
    pub trailer: &'static str,
    /// The index of the control number in the header.
    pub control: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Opens(Level),
    Closes(Level),
    /// TA1, which stands in an interchange outside any group.
    Receipt,
    Data,
}

impl Standard {
    pub fn envelope(self, level: Level) -> Envelope {
        let (header, trailer, control) = match (self, level) {
            (Standard::X12, Level::Interchange) => ("ISA", "IEA", 12),
            (Standard::X12, Level::Group) => ("GS", "GE", 5),
            (Standard::X12, Level::Transaction) => ("ST", "SE", 1),
            (Standard::Edifact, Level::Interchange) => ("UNB", "UNZ", 4),
            (Standard::Edifact, Level::Group) => ("UNG", "UNE", 4),
            (Standard::Edifact, Level::Transaction) => ("UNH", "UNT", 0),
        };
        Envelope { header, trailer, control }
    }

    #[inline]
    pub fn role(self, tag: &str) -> Role {
        // The tag of every envelope starts with one of these, and few others do.
        if !tag.starts_with(['I', 'G', 'S', 'T', 'U']) {
            return Role::Data;
        }
        let at = |level| match self.envelope(level) {
            Envelope { header, .. } if header == tag => Some(Role::Opens(level)),
            Envelope { trailer, .. } => (trailer == tag).then_some(Role::Closes(level)),
        };
        let other = if self == Standard::X12 && tag == "TA1" { Role::Receipt } else { Role::Data };
        [Level::Interchange, Level::Group, Level::Transaction].into_iter().find_map(at).unwrap_or(other)
    }

    /// The segments that may follow an interchange's header: X12's requests for a grade and a time of delivery.
    pub fn header_extensions(self) -> &'static [&'static str] {
        if self == Standard::X12 { &["ISB", "ISE"] } else { &[] }
    }

    /// What is wrong with a tag, if anything.
    pub fn check_tag(self, tag: &str) -> Result<(), &'static str> {
        let shortest = if self == Standard::X12 { 2 } else { 3 };
        let is_tag = (shortest..=3).contains(&tag.len())
            && tag.starts_with(|first: char| first.is_ascii_uppercase())
            && tag.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
        match (self, tag) {
            (Standard::X12, "BIN" | "BDS") | (Standard::Edifact, "UNO") => {
                Err("starts binary data, which is not supported")
            }
            (Standard::Edifact, "UNA") => Err("is no segment: it may only announce the delimiters before UNB"),
            _ if is_tag => Ok(()),
            _ => Err(NO_TAG),
        }
    }

    /// `850` or `ORDERS`, from the first segment of a transaction.
    pub fn type_name(self, header: &Segment) -> &str {
        match self.role(&header.tag) {
            Role::Receipt => &header.tag,
            _ => header.text(if self == Standard::X12 { 0 } else { 1 }),
        }
    }

    /// Whether the interchange's version has a repetition separator.
    pub fn has_repeats(self, header: &Segment) -> bool {
        match self {
            Standard::X12 => header.text(11) >= "00402",
            Standard::Edifact => header.component(0, 1) >= "4",
        }
    }

    /// Sender and receiver of an interchange, which name its counters.
    pub fn parties(self, header: &Segment) -> String {
        let part = |index, component| header.component(index, component);
        match self {
            Standard::X12 => format!("x12 {}:{} {}:{}", part(4, 0), part(5, 0), part(6, 0), part(7, 0)),
            Standard::Edifact => format!("edifact {}:{} {}:{}", part(1, 1), part(1, 0), part(2, 1), part(2, 0)),
        }
    }

    /// The encoding that an interchange declares. A syntax identifier that is unknown allows only ASCII.
    pub fn encoding(self, header: &Segment) -> Encoding {
        let label = match (self, header.text(0)) {
            (Standard::X12, _) | (_, "UNOW" | "UNOY") => "utf-8",
            (_, "UNOC") => "iso-8859-1",
            (_, "UNOD") => "iso-8859-2",
            (_, "UNOE") => "iso-8859-5",
            (_, "UNOF") => "iso-8859-7",
            (_, "UNOG") => "iso-8859-3",
            (_, "UNOH") => "iso-8859-4",
            (_, "UNOI") => "iso-8859-6",
            (_, "UNOJ") => "iso-8859-8",
            (_, "UNOK") => "iso-8859-9",
            (_, "UNOL") => "iso-8859-15",
            _ => "ascii",
        };
        Encoding::named(label).expect("encoding_rs knows these labels")
    }

    /// Refuses `loops` that could never match.
    pub fn check_tags<'a>(self, mut tags: impl Iterator<Item = &'a String>) -> TransformResult {
        tags.try_for_each(|tag| self.check_tag(tag).map_err(|why| TransformError::failed(format!("`{tag}` {why}"))))
    }
}
