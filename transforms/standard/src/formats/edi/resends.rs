//! Knows what a partner has sent before, by its parties and control numbers.

use std::borrow::Cow;
use std::collections::HashMap;

use message_transform_api::prelude::*;

use super::control::{self, number, plain};
use super::interchange::{Fault, FaultKind};
use super::segment::Segment;
use super::standard::Standard;
use crate::exchange::Period;
use crate::formats::{VENDOR, quoted};

pub(super) enum Sighting {
    New,
    Resent(Status),
    /// Its numbers have been seen with other content. To drop it could lose an order, and to take it could double one.
    Reused(Fault),
}

/// The resends within one interchange.
pub(super) struct Resends<'a> {
    standard: Standard,
    window: Period,
    interchange: &'a Segment,
    /// How often it has had each pair of numbers, which careless senders repeat.
    counts: HashMap<Vec<String>, u32>,
}

impl<'a> Resends<'a> {
    pub fn new(standard: Standard, window: Period, interchange: &'a Segment) -> Self {
        Self { standard, window, interchange, counts: HashMap::new() }
    }

    /// Marks what is in the envelopes that these headers open, within the interchange.
    pub fn look<'s>(
        &mut self,
        message: &Message,
        headers: impl Iterator<Item = &'s Segment>,
        groups: impl Iterator<Item = &'s Segment>,
        mut content: impl Iterator<Item = Cow<'s, Segment>>,
        context: &mut MessageTransformContext,
    ) -> TransformResult<Sighting> {
        let (standard, Period(window)) = (self.standard, self.window);
        let control = number(standard, self.interchange);
        let numbers: Vec<String> = headers.map(|header| plain(number(standard, header)).to_owned()).collect();
        let count = *self.counts.entry(numbers.clone()).and_modify(|count| *count += 1).or_default();
        let identity = serde_json::to_vec(&(
            "std.edi",
            context.stage().to_string(),
            standard.parties(self.interchange),
            plain(control),
            // A test does not use up the numbers of production.
            self.interchange.text(if standard == Standard::X12 { 14 } else { 10 }),
            numbers,
            count,
        ))?;
        let mut with_content = identity.clone();
        with_content.extend(groups.flat_map(|group| control::identity(standard, group, false).into_bytes()));
        content.try_for_each(|segment| serde_json::to_writer(&mut with_content, &(&segment.tag, &segment.elements)))?;
        Ok(if !context.mark(message, with_content, window)? {
            Sighting::Resent(Status::new(
                VENDOR,
                "DUPLICATE",
                format!("interchange {} has been received before", quoted(control)),
            ))
        } else if context.mark(message, identity, window)? {
            Sighting::New
        } else {
            let reason = format!("the control number {} has been received before, with other content", quoted(control));
            Sighting::Reused(Fault::new(FaultKind::ReusedControlNumber, self.interchange, reason))
        })
    }
}
