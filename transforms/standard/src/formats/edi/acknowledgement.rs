//! Answers an interchange: a 997 for each X12 group, or one CONTRL for EDIFACT.
//! Dates, control numbers and trailers are left to `envelopes`.

use super::interchange::{Fault, FaultKind, Group, Interchange};
use super::segment::{Element, Segment};
use super::standard::Standard;

/// Each acknowledgement's type name and segments. Acknowledgements are not acknowledged, which would loop.
pub(super) fn answer(standard: Standard, received: &Interchange, strict: bool) -> Vec<(&'static str, Vec<Segment>)> {
    let mut answers: Vec<_> = match standard {
        Standard::X12 => {
            received.groups.iter().filter_map(|group| Some(("997", functional(received, group, strict)?))).collect()
        }
        Standard::Edifact => control(received, strict).map(|segments| ("CONTRL", segments)).into_iter().collect(),
    };
    for (_, segments) in &mut answers {
        segments[0].delimiters = Some(Box::new(received.delimiters));
    }
    answers
}

/// The placeholder for a missing control number, where the acknowledgement must have one.
fn or_zero<'a>(number: &'a str, zero: &'a str) -> &'a str {
    if number.is_empty() { zero } else { number }
}

fn functional(received: &Interchange, group: &Group, strict: bool) -> Option<Vec<Segment>> {
    let (gs, ge) = group.envelope.as_ref().filter(|(header, _)| header.text(0) != "FA")?;
    let isa = |position: usize| received.header.text(position - 1);
    // What follows the release, as in 005010X222, names a guide for the received transactions only.
    let version = gs.text(7).get(..6).unwrap_or(gs.text(7));
    let mut segments = vec![
        Segment::new(
            "ISA",
            ["00", "", "00", "", isa(7), isa(8), isa(5), isa(6), "", "", isa(11), isa(12), "", "0", isa(15)],
        ),
        Segment::new("GS", ["FA", gs.text(2), gs.text(1), "", "", "", gs.text(6), version]),
        Segment::new("ST", ["997"]),
        Segment::new("AK1", [gs.text(0), or_zero(gs.text(5), "0")]),
    ];
    let mut accepted = 0;
    let mut is_clean = group.faults.is_empty();
    for transaction in &group.transactions {
        let verdict = match transaction.rejection(strict) {
            Some(_) => "R",
            None if transaction.faults.is_empty() => "A",
            None => "E",
        };
        accepted += usize::from(verdict != "R");
        is_clean &= verdict == "A";
        let codes = transaction.faults.iter().map(|fault| match fault.kind {
            FaultKind::MissingTrailer => "2",
            FaultKind::ControlNumber => "3",
            FaultKind::Count => "4",
            FaultKind::BadSegment => "5",
            FaultKind::MissingType => "6",
            FaultKind::MissingControlNumber => "7",
            FaultKind::RepeatedControlNumber => "23",
        });
        let st = &transaction.header;
        segments.push(Segment::new("AK2", [st.text(0), or_zero(st.text(1), "0000")]));
        segments.push(Segment::new("AK5", [verdict].into_iter().chain(codes)));
    }
    let verdict = match accepted {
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
        // Early releases lack this code, and get the general one for a bad control number.
        FaultKind::RepeatedControlNumber if version >= "005" => "19",
        _ => "6",
    });
    segments.push(Segment::new("AK9", [verdict].into_iter().chain(counts.iter().map(String::as_str)).chain(codes)));
    Some(segments)
}

fn control(received: &Interchange, strict: bool) -> Option<Vec<Segment>> {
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
        Segment::of("UNH", ["".into(), Element::Composite(identifier.map(str::to_owned).into())]),
        report("UCI", unb, &[4, 1, 2], received.faults.first(), false, "UNZ"),
    ];
    for group in &received.groups {
        segments.extend(group.header().map(|ung| report("UCF", ung, &[4, 1, 2], group.faults.first(), false, "UNE")));
        for message in &group.transactions {
            let rejection = message.rejection(strict);
            let fault = rejection.or(message.faults.first());
            segments.push(report("UCM", &message.header, &[0, 1], fault, rejection.is_some(), "UNT"));
        }
    }
    Some(segments)
}

/// The elements of `header` that identify it, from its control number on, the action (4 rejected, 7 acknowledged), and any error.
fn report(
    tag: &str,
    header: &Segment,
    identity: &[usize],
    fault: Option<&Fault>,
    rejects: bool,
    trailer: &str,
) -> Segment {
    let error = match fault.map(|fault| fault.kind) {
        None => vec![],
        Some(FaultKind::MissingTrailer) => vec!["13", trailer],
        Some(FaultKind::MissingType | FaultKind::MissingControlNumber) => vec!["13", &header.tag],
        Some(FaultKind::RepeatedControlNumber) => vec!["26", &header.tag],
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
