//! Reads a partner's acknowledgement as the answers to what we sent.

use std::borrow::Cow;

use message_transform_api::Answer;
use message_transform_api::prelude::*;

use super::reasons;
use crate::formats::edi::control::{answer_name, of_kind, plain};
use crate::formats::edi::interchange::{Interchange, Transaction};
use crate::formats::edi::keys::{receiver, sender};
use crate::formats::edi::segment::Segment;
use crate::formats::edi::standard::Standard;

const MAX_REASONS: usize = 20;

/// What it says of one transaction, or of all in an envelope that it does not name.
#[derive(Default)]
struct Verdict {
    /// The control numbers from the outside in.
    numbers: Vec<String>,
    is_accepted: bool,
    /// It only says that something arrived, which answers nothing.
    is_receipt: bool,
    reasons: Vec<String>,
}

impl Verdict {
    fn about<'a>(numbers: impl IntoIterator<Item = &'a str>) -> Self {
        Self { numbers: numbers.into_iter().map(|number| plain(number).to_owned()).collect(), ..Self::default() }
    }

    fn give(&mut self, reasons: impl IntoIterator<Item = String>) {
        let room = MAX_REASONS.saturating_sub(self.reasons.len());
        self.reasons.extend(reasons.into_iter().take(room));
    }

    /// What is in a rejected envelope is rejected with it.
    fn within(mut self, envelope: &Self) -> Self {
        if self.is_accepted && !envelope.is_accepted {
            self.is_accepted = false;
            self.give(envelope.reasons.iter().cloned());
        }
        self
    }
}

/// Does nothing unless the transaction is an acknowledgement.
pub(in crate::formats::edi) fn fulfil(
    standard: Standard,
    interchange: &Interchange,
    transaction: &Transaction,
    message: &Message,
    context: &mut MessageTransformContext,
) -> TransformResult {
    let (name, verdicts) = match (standard, standard.type_name(&transaction.header)) {
        (Standard::X12, "TA1") => ("TA1", vec![of_receipt(&transaction.header)]),
        (Standard::X12, "997" | "999") => (answer_name(standard), of_group(transaction.segments())),
        (Standard::Edifact, "CONTRL") => (answer_name(standard), of_interchange(transaction.segments())),
        _ => return Ok(()),
    };
    let parties = [sender(standard, &interchange.header), receiver(standard, &interchange.header)];
    for Verdict { numbers, is_accepted, reasons, .. } in verdicts.into_iter().filter(|verdict| !verdict.is_receipt) {
        let (key, reason) =
            (Vec::from_iter(parties.into_iter().chain(numbers.iter().map(String::as_str))), reasons.join("; "));
        context.fulfil(
            message,
            name,
            &key,
            if is_accepted { Answer::Accepted(&reason) } else { Answer::Rejected(&reason) },
        )?;
    }
    Ok(())
}

fn is_acceptance(code: &str) -> bool {
    matches!(code, "A" | "E")
}

fn of_receipt(ta1: &Segment) -> Verdict {
    let mut verdict = Verdict { is_accepted: is_acceptance(ta1.text(3)), ..Verdict::about([ta1.text(0)]) };
    verdict.give(reasons::of_x12_interchange(ta1.text(4)));
    verdict
}

fn codes(segment: &Segment, from: usize) -> impl Iterator<Item = &str> {
    (from..segment.elements.len()).map(|at| segment.text(at))
}

fn of_group<'a>(segments: impl Iterator<Item = Cow<'a, Segment>>) -> Vec<Verdict> {
    let (mut group, mut named, mut ak9) = (Verdict::about([""]), Vec::<Verdict>::new(), None);
    let mut at_fault = String::new();
    for segment in segments {
        match (segment.tag.as_str(), named.last_mut()) {
            ("AK1", _) => group = Verdict::about([&*of_kind(segment.text(0), segment.text(1))]),
            ("AK2", _) => named.push(Verdict::about([&*group.numbers[0], &of_kind(segment.text(0), segment.text(1))])),
            ("AK3" | "IK3", Some(last)) => {
                at_fault = segment.text(0).to_owned();
                last.give(reasons::of_x12_segment(&segment));
            }
            ("AK4" | "IK4", Some(last)) => last.give([reasons::of_x12_element(&at_fault, &segment)]),
            ("AK5" | "IK5", Some(last)) => {
                last.is_accepted = is_acceptance(segment.text(0));
                // That a segment is wrong is no news after its details.
                let has_details = !last.reasons.is_empty();
                last.give(
                    codes(&segment, 1)
                        .filter(|code| !has_details || !matches!(*code, "5" | "I5"))
                        .filter_map(reasons::of_x12_transaction),
                );
            }
            ("AK9", _) => ak9 = Some(segment.into_owned()),
            _ => {}
        }
    }
    // Without its summary it answers only for those that it names.
    let Some(ak9) = ak9 else { return named };
    group.is_accepted = is_acceptance(ak9.text(0)) || ak9.text(0) == "P";
    group.give(codes(&ak9, 4).filter_map(reasons::of_x12_group));
    let [sent, received, accepted] = [1, 2, 3].map(|at| ak9.text(at).parse::<usize>().ok());
    let (total, rejected) = (sent.max(received), named.iter().filter(|verdict| !verdict.is_accepted).count());
    let speaks_of_others = !group.is_accepted || named.is_empty() || total.is_none_or(|total| total > named.len());
    let mut verdicts: Vec<Verdict> = named.into_iter().map(|verdict| verdict.within(&group)).collect();
    let is_short = total.zip(accepted).map_or(ak9.text(0) == "P", |(total, accepted)| accepted + rejected < total);
    if group.is_accepted && is_short {
        group.is_accepted = false;
        let [accepted, total] = [accepted, total].map(Option::unwrap_or_default);
        group.give([format!("only {accepted} of {total} transactions were accepted, and it does not say which")]);
    }
    verdicts.extend(speaks_of_others.then_some(group));
    verdicts
}

fn of_interchange<'a>(segments: impl Iterator<Item = Cow<'a, Segment>>) -> Vec<Verdict> {
    // The interchange and its latest group, and then all that is complete, from the inside out.
    let (mut open, mut messages, mut groups) = (Vec::<Verdict>::new(), Vec::<Verdict>::new(), Vec::new());
    let mut at_fault = String::new();
    for segment in segments {
        let report = |open: &[Verdict], action: usize| {
            let outer = open.last().into_iter().flat_map(|outer| &outer.numbers).map(String::as_str);
            let mut verdict = Verdict {
                is_accepted: segment.text(action) != "4",
                is_receipt: !matches!(segment.text(action), "4" | "7"),
                ..Verdict::about(outer.chain([segment.text(0)]))
            };
            verdict.give(reasons::of_edifact(segment.text(action + 1), segment.text(action + 2)));
            match open.last() {
                Some(outer) => verdict.within(outer),
                None => verdict,
            }
        };
        match (segment.tag.as_str(), open.len(), messages.last_mut()) {
            ("UCI", 0, _) => open.push(report(&open, 3)),
            ("UCF", 1.., _) => {
                groups.extend(open.drain(1..));
                open.push(report(&open, 3));
            }
            ("UCM", 1.., _) => messages.push(report(&open, 2)),
            ("UCS", _, Some(last)) => {
                at_fault = format!("segment {}", segment.text(0));
                last.give(reasons::of_edifact(segment.text(1), &at_fault));
            }
            ("UCD", _, Some(last)) => {
                // The tag counts as the first element.
                let element = segment.text(1).parse::<u32>().map_or(0, |position| position.saturating_sub(1));
                let component = Some(segment.component(1, 1)).filter(|it| !it.is_empty()).map(|it| format!(".{it}"));
                last.give(reasons::of_edifact(
                    segment.text(0),
                    &format!("{at_fault}, element {element}{}", component.unwrap_or_default()),
                ));
            }
            _ => {}
        }
    }
    messages.into_iter().chain(groups).chain(open.into_iter().rev()).collect()
}
