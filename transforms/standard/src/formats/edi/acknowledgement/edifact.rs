//! EDIFACT's CONTRL for an interchange.

use crate::formats::edi::guide::violation::{BadElement, ElementProblem, Problem, SegmentProblem, Violation};
use crate::formats::edi::interchange::{Fault, FaultKind, Interchange};
use crate::formats::edi::segment::{Element, Segment};
use crate::formats::edi::standard::Standard;

/// The limit on UCD for a segment.
const MAX_ELEMENTS: usize = 99;

pub fn control(received: &Interchange, strict: bool) -> Option<Vec<Segment>> {
    let mut types = received.transactions().map(|(_, message)| Standard::Edifact.type_name(&message.header)).peekable();
    if types.peek().is_some() && types.all(|name| name == "CONTRL") {
        return None;
    }
    let unb = &received.header;
    let mut header = Segment::of("UNB", [0, 2, 1].map(|index| unb.element(index)));
    const TEST_INDICATOR: usize = 10;
    if !unb.text(TEST_INDICATOR).is_empty() {
        header.set(TEST_INDICATOR, unb.element(TEST_INDICATOR));
    }
    let identifier = if unb.component(0, 1) >= "4" { ["CONTRL", "4", "1", "UN"] } else { ["CONTRL", "D", "3", "UN"] };
    let mut segments = vec![
        header,
        Segment::of("UNH", ["".into(), Element::composite(identifier)]),
        envelope_report("UCI", unb, &received.faults, received.is_refused, "UNZ"),
    ];
    for group in received.groups.iter().filter(|_| !received.is_refused) {
        segments.extend(group.header().map(|ung| envelope_report("UCF", ung, &group.faults, group.is_refused, "UNE")));
        for message in group.transactions.iter().filter(|_| !group.is_refused) {
            let rejection = message.rejection(strict);
            let fault = rejection.or(message.faults.first()).map(|fault| fault.kind);
            segments.push(report("UCM", &message.header, &[0, 1], fault, rejection.is_some(), "UNT"));
            push_notes(&message.violations, &mut segments);
        }
    }
    Some(segments)
}

fn envelope_report(tag: &str, header: &Segment, faults: &[Fault], is_refused: bool, trailer: &str) -> Segment {
    let fault = if is_refused { Some(FaultKind::WrongReceiver) } else { faults.first().map(|fault| fault.kind) };
    report(tag, header, &[4, 1, 2], fault, is_refused, trailer)
}

/// The elements of `header` that identify it, from its control number on, the action (4 rejected, 7 acknowledged), and any error.
fn report(
    tag: &str,
    header: &Segment,
    identity: &[usize],
    fault: Option<FaultKind>,
    rejects: bool,
    trailer: &str,
) -> Segment {
    let error = match fault {
        None | Some(FaultKind::Violations) => vec![],
        Some(FaultKind::WrongReceiver) if header.tag == "UNB" => vec!["7", "UNB"],
        Some(FaultKind::WrongReceiver | FaultKind::Unsupported | FaultKind::WrongGroup) => vec!["14", &header.tag],
        Some(FaultKind::MissingTrailer) => vec!["13", trailer],
        Some(FaultKind::MissingType | FaultKind::MissingControlNumber) => vec!["13", &header.tag],
        Some(FaultKind::RepeatedControlNumber | FaultKind::ReusedControlNumber) => vec!["26", &header.tag],
        Some(FaultKind::BadSegment) => vec!["15"],
        Some(FaultKind::ControlNumber) => vec!["28", trailer],
        Some(FaultKind::Count) => vec!["29", trailer],
    };
    let outcome = [if rejects { "4" } else { "7" }].into_iter().chain(error).map(Element::from);
    let mut report = Segment::of(tag, identity.iter().map(|index| header.element(*index)).chain(outcome));
    if report.text(0).is_empty() {
        report.set(0, "0");
    }
    report
}

/// A UCS for each segment at fault, with a UCD for each of its bad elements.
fn push_notes(violations: &[Violation], segments: &mut Vec<Segment>) {
    for run in violations.chunk_by(Violation::shares_note_with) {
        let Violation { number, problem, .. } = &run[0];
        let (number, code) = match problem {
            // A missing segment is reported at the one before it.
            Problem::Segment(SegmentProblem::Missing) => (number - 1, "13"),
            Problem::Segment(SegmentProblem::TooMany) => (*number, "35"),
            Problem::Segment(SegmentProblem::TooManyLoops) => (*number, "36"),
            Problem::Segment(_) => (*number, "15"),
            Problem::Element(_) => (*number, ""),
        };
        segments.push(Segment::new("UCS", [&number.to_string(), code]));
        segments.extend(run.iter().filter_map(Violation::element).take(MAX_ELEMENTS).map(element_note));
    }
}

fn element_note(BadElement { problem, position, repeat, .. }: &BadElement) -> Segment {
    let code = match problem {
        ElementProblem::Value | ElementProblem::Date | ElementProblem::Time => "12",
        ElementProblem::Missing | ElementProblem::Conditional => "13",
        ElementProblem::Unused | ElementProblem::Excluded => "15",
        ElementProblem::TooManyElements | ElementProblem::TooManyComponents => "16",
        ElementProblem::TooManyRepeats => "35",
        ElementProblem::Character => "37",
        ElementProblem::TooLong => "39",
        ElementProblem::TooShort => "40",
    };
    // The tag counts as the first element.
    let place = [Some(position.element + 1), position.component, *repeat];
    let place = place.map(|index| index.map(|index| (index + 1).to_string()).unwrap_or_default());
    Segment::of("UCD", [code.into(), Element::composite(place)])
}
