//! Answers an interchange with the faults that reading it found. Dates, control numbers and trailers are left to
//! `envelopes`. Acknowledgements are not acknowledged, which would loop.

mod edifact;
mod reasons;
pub(super) mod received;
mod x12;

use message_transform_api::prelude::*;

use super::interchange::Interchange;
use super::segment::Segment;
use super::standard::Standard;

/// Which transaction answers an X12 group.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "Json")]
pub(super) enum Functional {
    Plain,
    Implementation,
}

impl TryFrom<Json> for Functional {
    type Error = &'static str;

    fn try_from(value: Json) -> Result<Self, Self::Error> {
        match value.as_text() {
            Some("997") => Ok(Self::Plain),
            Some("999") => Ok(Self::Implementation),
            _ => Err("it must be 997 or 999"),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Policy {
    pub strict: bool,
    /// By default the group's version decides.
    pub functional: Option<Functional>,
    /// Whether every interchange gets a TA1, or none. By default those that ask for one, or are refused.
    pub ta1: Option<bool>,
}

/// Each acknowledgement's type name and segments.
pub(super) fn answer(standard: Standard, received: &Interchange, policy: Policy) -> Vec<(&'static str, Vec<Segment>)> {
    let mut answers = match standard {
        Standard::X12 => x12::answer(received, policy),
        Standard::Edifact => {
            Vec::from_iter(edifact::control(received, policy.strict).map(|segments| ("CONTRL", segments)))
        }
    };
    for (_, segments) in &mut answers {
        segments[0].delimiters = Some(Box::new(received.delimiters));
    }
    answers
}
