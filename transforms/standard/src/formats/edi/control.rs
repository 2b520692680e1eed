//! Control numbers as references, and as the keys under which acknowledgements are expected.

use std::collections::BTreeSet;

use message_transform_api::prelude::*;

use super::keys::{receiver, sender};
use super::segment::Segment;
use super::standard::{Level, Role, Standard};
use crate::exchange::Period;

/// How many numbers of each level a message with many transactions can be found by.
const MAX_PER_LEVEL: usize = 100;

/// `007` is the same number as `7`.
pub(super) fn plain(number: &str) -> &str {
    let digits = number.trim_start_matches('0');
    if number.bytes().all(|byte| byte.is_ascii_digit()) && !number.is_empty() {
        if digits.is_empty() { "0" } else { digits }
    } else {
        number
    }
}

pub(super) fn number(standard: Standard, header: &Segment) -> &str {
    match standard.role(&header.tag) {
        Role::Opens(level) => header.text(standard.envelope(level).control),
        _ => "",
    }
}

/// How a 997 names a group or a transaction, as in `IN 4` or `810 1`.
pub(super) fn of_kind(kind: &str, number: &str) -> String {
    format!("{kind} {}", plain(number))
}

/// All that a header says but its time and, unless `with_number`, its control number.
pub(super) fn identity(standard: Standard, header: &Segment, with_number: bool) -> String {
    let time: &[usize] = match header.tag.as_str() {
        "ISA" => &[8, 9],
        "GS" => &[3, 4],
        "UNB" | "UNG" => &[3],
        _ => &[],
    };
    let control = match standard.role(&header.tag) {
        Role::Opens(level) if !with_number => Some(standard.envelope(level).control),
        _ => None,
    };
    let counts = |at: &usize| !time.contains(at) && Some(*at) != control && !header.elements[*at].is_empty();
    let values = (0..header.elements.len()).filter(counts).map(|at| (at, header.elements[at].values()));
    let values: Vec<(usize, Vec<&str>)> =
        values.map(|(at, all)| (at, all.into_iter().map(str::trim).collect())).collect();
    // Stored marks are made from this, so its form must stay.
    serde_json::json!([header.tag, values]).to_string()
}

/// The name of the expectations that a 997 or 999, or a CONTRL, answers.
pub(super) fn answer_name(standard: Standard) -> &'static str {
    if standard == Standard::X12 { "997" } else { "CONTRL" }
}

pub(super) fn is_acknowledgement(type_name: &str) -> bool {
    matches!(type_name, "997" | "999" | "TA1" | "CONTRL")
}

/// The control numbers of some headers, by level.
#[derive(Clone, Default)]
pub(super) struct Numbers([BTreeSet<String>; 3]);

impl Numbers {
    pub fn of<'a>(standard: Standard, headers: impl IntoIterator<Item = &'a Segment>) -> Self {
        let mut numbers = Self::default();
        headers.into_iter().for_each(|header| numbers.add(standard, header));
        numbers
    }

    pub fn add(&mut self, standard: Standard, header: &Segment) {
        if let Role::Opens(level) = standard.role(&header.tag)
            && self.0[level as usize].len() < MAX_PER_LEVEL
        {
            let number = number(standard, header);
            self.0[level as usize].insert(number.to_owned());
            // People leave out the zeros that ISA demands.
            self.0[level as usize].extend((header.tag == "ISA").then(|| plain(number).to_owned()));
        }
    }

    pub fn set_as_references(&self, message: &mut Message) {
        for (name, numbers) in ["interchange", "group", "transaction"].into_iter().zip(&self.0) {
            // A number that cannot be a reference is no reason to refuse a document.
            numbers.iter().for_each(|number| drop(message.add_reference(name, number)));
        }
    }
}

/// A transaction that is sent, with the headers around it.
pub(super) struct Sent<'a> {
    standard: Standard,
    interchange: &'a Segment,
    group: Option<&'a Segment>,
    transaction: &'a Segment,
    is_first: bool,
}

impl<'a> Sent<'a> {
    /// Each transaction that is in an interchange.
    pub fn all(standard: Standard, segments: &'a [Segment]) -> impl Iterator<Item = Self> {
        let (mut interchange, mut group, mut is_first) = (None, None, false);
        segments.iter().filter_map(move |segment| {
            match standard.role(&segment.tag) {
                Role::Opens(Level::Interchange) => (interchange, group, is_first) = (Some(segment), None, true),
                Role::Opens(Level::Group) => group = Some(segment),
                Role::Opens(Level::Transaction) => {
                    let is_first = std::mem::take(&mut is_first);
                    return Some(Self { standard, interchange: interchange?, group, transaction: segment, is_first });
                }
                _ => {}
            }
            None
        })
    }

    pub fn headers(&self) -> impl Iterator<Item = &'a Segment> + use<'a> {
        [self.interchange].into_iter().chain(self.group).chain([self.transaction])
    }

    /// Expects its acknowledgement and, with the first transaction of an interchange that asks for one, a TA1.
    pub fn expect(
        &self,
        message: &Message,
        Period(within): Period,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        let Self { standard, interchange, .. } = *self;
        let parties = [receiver(standard, interchange), sender(standard, interchange)];
        let numbers: Vec<&str> = self.headers().map(|header| plain(number(standard, header))).collect();
        if standard == Standard::X12 && self.is_first && interchange.text(13) == "1" {
            context.expect(message, "TA1", &[&parties, &numbers[..1]].concat(), within)?;
        }
        if is_acknowledgement(standard.type_name(self.transaction)) {
            return Ok(());
        }
        if standard == Standard::Edifact {
            return context.expect(message, answer_name(standard), &[&parties, &numbers[..]].concat(), within);
        }
        // A 997 does not name the interchange.
        let named = self.headers().skip(1).map(|header| of_kind(header.text(0), number(standard, header)));
        let key: Vec<String> = parties.map(str::to_owned).into_iter().chain(named).collect();
        context.expect(message, answer_name(standard), &key.iter().map(String::as_str).collect::<Vec<_>>(), within)
    }
}
