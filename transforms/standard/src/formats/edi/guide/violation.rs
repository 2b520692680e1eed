//! The ways in which a transaction breaks its guide.

use std::fmt;

use message_transform_api::prelude::*;

use super::model::Position;

/// In one transaction. It is also the most that a CONTRL can report.
pub const MAX_VIOLATIONS: usize = 999;
/// The engine keeps 4,000 characters of a failure's reason.
const MAX_REASON: usize = 3700;

pub struct Violation {
    /// The segment in the file, or empty for one that we made.
    pub place: String,
    /// In the JSON.
    pub path: String,
    pub reason: String,
    pub tag: String,
    /// The segment's place in its transaction, from 1. For one that is missing, that of the next.
    pub number: usize,
    pub problem: Problem,
}

pub enum Problem {
    Segment(SegmentProblem),
    Element(BadElement),
}

#[derive(Clone, Copy, PartialEq)]
pub enum SegmentProblem {
    Missing,
    /// The guide has its tag nowhere.
    Unknown,
    /// The guide has it in another loop.
    Misplaced,
    OutOfOrder,
    TooMany,
    TooManyLoops,
}

pub struct BadElement {
    pub problem: ElementProblem,
    pub position: Position,
    /// Which repeat it is, from 0.
    pub repeat: Option<usize>,
    pub reference: String,
    pub value: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ElementProblem {
    Missing,
    /// A condition calls for it.
    Conditional,
    Excluded,
    Unused,
    TooManyElements,
    TooManyComponents,
    TooManyRepeats,
    TooShort,
    TooLong,
    Character,
    /// A wrong code, total or parent.
    Value,
    Date,
    Time,
}

impl Violation {
    pub fn element(&self) -> Option<&BadElement> {
        if let Problem::Element(element) = &self.problem { Some(element) } else { None }
    }

    /// Whether an acknowledgement reports both under one segment.
    pub fn shares_note_with(&self, next: &Self) -> bool {
        self.number == next.number && self.element().is_some() && next.element().is_some()
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        [&self.place, &self.path].iter().filter(|part| !part.is_empty()).try_for_each(|part| write!(f, "{part}: "))?;
        f.write_str(&self.reason)
    }
}

/// Names as many as a failure's reason can hold, and logs the rest.
pub fn summary(violations: impl IntoIterator<Item = String>, context: &mut MessageTransformContext) -> String {
    let mut rest = violations.into_iter().peekable();
    let mut reason = rest.next().unwrap_or_default();
    while let Some(next) = rest.next_if(|next| reason.len() + next.len() < MAX_REASON) {
        reason.extend(["; ", &next]);
    }
    let mut logged = 0;
    for violation in rest {
        context.log(Level::Error, violation);
        logged += 1;
    }
    if logged > 0 { format!("{reason}; and {logged} more, which are logged") } else { reason }
}
