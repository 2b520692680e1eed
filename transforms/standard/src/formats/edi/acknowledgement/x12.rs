//! X12's TA1 for an interchange, and its 997 or 999 for a group.

use super::{Functional, Policy};
use crate::formats::edi::delimiters::Delimiters;
use crate::formats::edi::guide::violation::{BadElement, ElementProblem, Problem, SegmentProblem, Violation};
use crate::formats::edi::interchange::{Fault, FaultKind, Group, Interchange};
use crate::formats::edi::segment::{Element, Segment};

/// The limit on AK4 for a segment, on an element's position, and on the length of a bad value's copy.
const MOST: usize = 99;

pub fn answer(received: &Interchange, policy: Policy) -> Vec<(&'static str, Vec<Segment>)> {
    let has_groups = received.groups.iter().any(|group| group.envelope.is_some());
    let is_receipt = !has_groups && !received.groups.is_empty();
    let has_ta1 = !is_receipt && policy.ta1.unwrap_or(received.is_refused || received.header.text(13) == "1");
    let mut answers = Vec::from_iter(has_ta1.then(|| ("TA1", vec![reply_header(received), receipt(received)])));
    // The groups of a refused interchange count as not received.
    if !(received.is_refused && has_ta1) {
        answers.extend(received.groups.iter().filter_map(|group| functional(received, group, policy)));
    }
    answers
}

/// The placeholder for a missing control number, where the acknowledgement must have one.
fn or_zero<'a>(number: &'a str, zero: &'a str) -> &'a str {
    if number.is_empty() { zero } else { number }
}

fn reply_header(received: &Interchange) -> Segment {
    let isa = |position: usize| received.header.text(position - 1);
    Segment::new(
        "ISA",
        ["00", "", "00", "", isa(7), isa(8), isa(5), isa(6), "", "", isa(11), isa(12), "", "0", isa(15)],
    )
}

fn receipt(received: &Interchange) -> Segment {
    let (verdict, note) = match received.faults.first().map(|fault| fault.kind) {
        _ if received.is_refused => ("R", "009"),
        None => ("A", "000"),
        Some(FaultKind::ControlNumber) => ("E", "001"),
        Some(FaultKind::Count) => ("E", "021"),
        Some(_) => ("E", "018"),
    };
    let isa = &received.header;
    let ta1 = Segment::new("TA1", [&format!("{:0>9}", isa.text(12)), isa.text(8), isa.text(9), verdict, note]);
    // The elements of ISA are not cut at separators, so they may hold some.
    Segment { has_separators_as_text: true, ..ta1 }
}

/// What an acknowledgement can say, which depends on its type and version.
#[derive(Clone, Copy)]
struct Dialect {
    is_999: bool,
    /// Earlier releases lack some codes, and get a more general one.
    is_from_5010: bool,
}

fn functional(received: &Interchange, group: &Group, policy: Policy) -> Option<(&'static str, Vec<Segment>)> {
    let (gs, ge) = group.envelope.as_ref().filter(|(header, _)| header.text(0) != "FA")?;
    // What follows the release, as in 005010X222, names a guide for the received transactions only.
    let (release, implementation) = gs.text(7).split_at_checked(6).unwrap_or((gs.text(7), ""));
    let is_from_5010 = release >= "005";
    let calls_for_999 = is_from_5010 && matches!(implementation.as_bytes(), [b'X', b'0'..=b'9', ..]);
    let is_999 = policy.functional.map_or(calls_for_999, |wanted| wanted == Functional::Implementation);
    let dialect = Dialect { is_999, is_from_5010: is_from_5010 || is_999 };
    let type_name = if is_999 { "999" } else { "997" };
    let version = if is_999 && release <= "005010" { "005010X231A1" } else { release };
    let only_999 = |text| if is_999 { text } else { "" };
    let mut segments = vec![
        reply_header(received),
        Segment::new("GS", ["FA", gs.text(2), gs.text(1), "", "", "", gs.text(6), version]),
        Segment::new("ST", [type_name, "", only_999(version)]),
        Segment::new("AK1", [gs.text(0), or_zero(gs.text(5), "0"), only_999(gs.text(7))]),
    ];
    let is_misfiled = |faults: &[Fault]| faults.iter().any(|fault| fault.kind == FaultKind::WrongGroup);
    let is_refused = received.is_refused || group.is_refused;
    let is_unsupported = is_refused
        || !group.transactions.is_empty()
            && group.transactions.iter().all(|transaction| is_misfiled(&transaction.faults));
    let mut accepted = 0;
    let mut is_clean = group.faults.is_empty();
    for transaction in group.transactions.iter().filter(|_| !is_refused) {
        let verdict = match transaction.rejection(policy.strict) {
            Some(_) => "R",
            None if transaction.faults.is_empty() => "A",
            None => "E",
        };
        accepted += usize::from(verdict != "R");
        is_clean &= verdict == "A";
        let codes = transaction.faults.iter().map(|fault| match fault.kind {
            FaultKind::Unsupported | FaultKind::WrongReceiver => "1",
            FaultKind::MissingTrailer => "2",
            FaultKind::ControlNumber => "3",
            FaultKind::Count => "4",
            FaultKind::BadSegment | FaultKind::Violations => "5",
            FaultKind::WrongGroup if dialect.is_from_5010 => "18",
            FaultKind::MissingType | FaultKind::WrongGroup => "6",
            FaultKind::MissingControlNumber => "7",
            FaultKind::RepeatedControlNumber | FaultKind::ReusedControlNumber => "23",
        });
        let st = &transaction.header;
        segments.push(Segment::new("AK2", [st.text(0), or_zero(st.text(1), "0000"), only_999(st.text(2))]));
        dialect.push_notes(&transaction.violations, &received.delimiters, &mut segments);
        segments.push(Segment::new(if is_999 { "IK5" } else { "AK5" }, [verdict].into_iter().chain(codes.take(5))));
    }
    let verdict = match accepted {
        _ if is_unsupported => "R",
        _ if is_clean => "A",
        _ if accepted == group.transactions.len() => "E",
        0 => "R",
        _ => "P",
    };
    let claimed = ge.text(0).parse().unwrap_or(group.transactions.len());
    let counts = [claimed, group.transactions.len(), accepted].map(|count| count.to_string());
    let codes = group.faults.iter().map(|fault| match fault.kind {
        FaultKind::ControlNumber => "4",
        FaultKind::Count => "5",
        FaultKind::RepeatedControlNumber if dialect.is_from_5010 => "19",
        _ => "6",
    });
    let codes = is_unsupported.then_some("1").into_iter().chain(codes);
    segments.push(Segment::new("AK9", [verdict].into_iter().chain(counts.iter().map(String::as_str)).chain(codes)));
    Some((type_name, segments))
}

impl Dialect {
    /// An AK3 for each segment at fault, with an AK4 for each of its bad elements.
    fn push_notes(self, violations: &[Violation], delimiters: &Delimiters, segments: &mut Vec<Segment>) {
        for run in violations.chunk_by(Violation::shares_note_with) {
            let Violation { tag, number, problem, .. } = &run[0];
            let code = match problem {
                Problem::Segment(SegmentProblem::Misplaced) => "2",
                Problem::Segment(SegmentProblem::Missing) => "3",
                Problem::Segment(SegmentProblem::TooManyLoops) => "4",
                Problem::Segment(SegmentProblem::TooMany) => "5",
                Problem::Segment(SegmentProblem::Unknown) => "6",
                Problem::Segment(SegmentProblem::OutOfOrder) => "7",
                Problem::Element(_) => "8",
            };
            segments.push(Segment::new(if self.is_999 { "IK3" } else { "AK3" }, [tag, &number.to_string(), "", code]));
            let elements = run.iter().filter_map(Violation::element).take(MOST);
            segments.extend(elements.map(|element| self.element_note(element, delimiters)));
        }
    }

    fn element_note(self, element: &BadElement, delimiters: &Delimiters) -> Segment {
        let BadElement { problem, position, repeat, reference, value } = element;
        let code = match problem {
            ElementProblem::Missing => "1",
            ElementProblem::Conditional => "2",
            ElementProblem::TooManyRepeats if self.is_from_5010 => "12",
            ElementProblem::TooManyComponents if self.is_from_5010 => "13",
            ElementProblem::TooManyElements | ElementProblem::TooManyRepeats | ElementProblem::TooManyComponents => "3",
            ElementProblem::TooShort => "4",
            ElementProblem::TooLong => "5",
            ElementProblem::Character => "6",
            ElementProblem::Value => "7",
            ElementProblem::Date => "8",
            ElementProblem::Time => "9",
            ElementProblem::Unused if self.is_999 => "I10",
            ElementProblem::Unused | ElementProblem::Excluded => "10",
        };
        let place = [Some(position.element), position.component, repeat.filter(|_| self.is_from_5010)];
        let place = place.map(|index| index.map(|index| (index + 1).min(MOST).to_string()).unwrap_or_default());
        // A copy that would itself break the acknowledgement is left out.
        let is_safe = value.chars().all(|sign| (' '..='~').contains(&sign) && !delimiters.reserves(sign));
        let copy = if is_safe { value[..value.len().min(MOST)].trim() } else { "" };
        let rest = [reference, code, copy].map(Element::from);
        Segment::of(if self.is_999 { "IK4" } else { "AK4" }, [Element::composite(place)].into_iter().chain(rest))
    }
}
