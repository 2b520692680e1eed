//! Refuses interchanges and groups that are addressed to someone else.

use super::interchange::{Fault, FaultKind, Interchange};
use super::segment::Segment;
use super::standard::Standard;
use crate::formats::quoted;

/// Marks each envelope whose receiver is none of `ours`, and gives its transactions a fault.
pub(super) fn refuse_others(standard: Standard, interchange: &mut Interchange, ours: &[String]) {
    let refusal = |header: &Segment| {
        let receiver = header.text(if standard == Standard::X12 && header.tag == "ISA" { 7 } else { 2 });
        let reason = || format!("{} is for {}, which is not in `receiver`", header.tag, quoted(receiver));
        (!ours.iter().any(|id| id == receiver)).then(reason)
    };
    let of_interchange = refusal(&interchange.header);
    interchange.is_refused = of_interchange.is_some();
    for group in &mut interchange.groups {
        let of_group = group.header().and_then(refusal);
        group.is_refused = of_group.is_some();
        let Some(reason) = of_interchange.as_ref().or(of_group.as_ref()) else { continue };
        for transaction in &mut group.transactions {
            transaction.faults.insert(0, Fault::new(FaultKind::WrongReceiver, &transaction.header, reason));
        }
    }
}
