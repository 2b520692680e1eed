//! Completes envelopes: trailers with their counts, control numbers, and dates left empty.

use message_transform_api::prelude::*;

use super::segment::{Element, Segment, agree};
use super::standard::{Level, Role, Standard};

/// The widest that ISA13 and GS06 hold. Numbers start again from 1 after it.
const LAST_CONTROL_NUMBER: u64 = 999_999_999;

struct Open {
    level: Level,
    control: Element,
    /// What its trailer counts: the envelopes directly within, or a transaction's segments.
    count: u64,
}

/// Where the control numbers come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Numbering {
    AsGiven,
    FromCounters,
    /// Any will do, since the result is only checked.
    Trial,
}

struct Envelopes<'a> {
    standard: Standard,
    context: &'a mut MessageTransformContext,
    numbering: Numbering,
    open: Vec<Open>,
    /// The header of the latest interchange.
    interchange: Segment,
    done: Vec<Segment>,
}

pub(super) fn complete(
    standard: Standard,
    segments: Vec<Segment>,
    numbering: Numbering,
    context: &mut MessageTransformContext,
) -> TransformResult<Vec<Segment>> {
    let (open, interchange, done) = Default::default();
    let mut envelopes = Envelopes { standard, context, numbering, open, interchange, done };
    segments.into_iter().try_for_each(|segment| envelopes.add(segment))?;
    envelopes.close_while(|_| true);
    Ok(envelopes.done)
}

impl Envelopes<'_> {
    fn add(&mut self, segment: Segment) -> TransformResult {
        let standard = self.standard;
        let outside = |level| segment.fail(format_args!("there is no {} before it", standard.envelope(level).header));
        match (standard.role(&segment.tag), self.open.last_mut()) {
            (Role::Opens(level), _) => {
                self.close_while(|open| open >= level);
                let is_in_interchange = self.open.last().is_some_and(|open| open.level == Level::Interchange);
                if standard == Standard::X12 && level == Level::Transaction && is_in_interchange {
                    return outside(Level::Group);
                }
                return self.open(level, segment);
            }
            (Role::Closes(level), _) => {
                self.close_while(|open| open > level);
                let Some(open) = self.open.pop_if(|open| open.level == level) else { return outside(level) };
                self.close(open, segment);
                return Ok(());
            }
            (_, Some(open)) if open.level == Level::Transaction => open.count += 1,
            (_, Some(Open { level: Level::Interchange, count: 0, .. }))
                if standard.header_extensions().contains(&segment.tag.as_str()) => {}
            (Role::Data, Some(_)) => return outside(Level::Transaction),
            // Segments with no envelope at all are a fragment, to be wrapped by someone else.
            _ => {}
        }
        self.done.push(segment);
        Ok(())
    }

    fn open(&mut self, level: Level, mut header: Segment) -> TransformResult {
        let index = self.standard.envelope(level).control;
        let position = self.open.last_mut().map_or(1, |parent| {
            parent.count += 1;
            parent.count
        });
        if level == Level::Interchange {
            self.interchange = header.clone();
        }
        if self.numbering != Numbering::AsGiven {
            let number = self.next_number(level, position)?;
            header.set(index, number.as_str());
        }
        let control = match header.text(index) {
            "" => return header.fail("the control number is empty; `control_numbers` takes one from a counter"),
            number if header.tag == "ISA" => Element::Simple(format!("{number:0>9}").into()),
            number if header.tag == "ST" && number.chars().count() < 4 => {
                Element::Simple(format!("{number:0>4}").into())
            }
            _ => header.element(index),
        };
        header.set(index, control.clone());
        self.stamp(&mut header);
        // A transaction counts its own header and trailer.
        self.open.push(Open { level, control, count: if level == Level::Transaction { 2 } else { 0 } });
        self.done.push(header);
        Ok(())
    }

    /// A transaction's number need only be unique within its envelope.
    fn next_number(&mut self, level: Level, position: u64) -> TransformResult<String> {
        if level == Level::Transaction || self.numbering == Numbering::Trial {
            return Ok(position.to_string());
        }
        let counter = format!("{} {}", self.standard.parties(&self.interchange), self.standard.envelope(level).header);
        Ok((self.context.next_number(&counter)?.saturating_sub(1) % LAST_CONTROL_NUMBER + 1).to_string())
    }

    /// Fills in a date and time that are empty, in UTC.
    fn stamp(&self, header: &mut Segment) {
        let (index, has_century) = match (self.standard, header.tag.as_str()) {
            (Standard::X12, "ISA") => (8, false),
            (Standard::X12, "GS") => (3, header.text(7) >= "004"),
            (Standard::Edifact, "UNB" | "UNG") => (3, self.interchange.component(0, 1) >= "4"),
            _ => return,
        };
        if !header.text(index).is_empty() {
            return;
        }
        let now = self.context.now();
        let [date, time] =
            [if has_century { "%Y%m%d" } else { "%y%m%d" }, "%H%M"].map(|format| now.format(format).to_string());
        if self.standard == Standard::Edifact {
            return header.set(index, Element::composite([date, time]));
        }
        header.set(index, date.as_str());
        if header.text(index + 1).is_empty() {
            header.set(index + 1, time.as_str());
        }
    }

    fn close_while(&mut self, is_over: impl Fn(Level) -> bool) {
        while let Some(open) = self.open.pop_if(|open| is_over(open.level)) {
            let trailer = Segment::new(self.standard.envelope(open.level).trailer, []);
            self.close(open, trailer);
        }
    }

    fn close(&mut self, open: Open, mut trailer: Segment) {
        let count = open.count.to_string();
        if !agree(trailer.text(0), &count) {
            trailer.set(0, count.as_str());
        }
        trailer.set(1, open.control);
        self.done.push(trailer);
    }
}
