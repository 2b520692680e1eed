//! Applies a rule's guides to the transactions of an interchange that was received.

use message_transform_api::prelude::*;

use super::elements::Syntax;
use super::reader::Reader;
use super::violation::{Violation, summary};
use super::{Choice, Guides, STATUS, envelope};
use crate::formats::VENDOR;
use crate::formats::edi::document::MAX_WARNINGS;
use crate::formats::edi::interchange::{Fault, FaultKind, Group, Interchange, Transaction};
use crate::formats::edi::standard::Role;

/// What a guide made of a transaction.
#[derive(Default)]
pub struct Outcome {
    /// `None` if it has no guide, or is rejected.
    pub json: Option<Vec<u8>>,
    pub warnings: Vec<Status>,
}

impl Guides {
    /// Reads one transaction. Unless violations only warn, they become its faults.
    pub fn read(
        &self,
        interchange: &mut Interchange,
        (group, index): (usize, usize),
        context: &mut MessageTransformContext,
    ) -> TransformResult<Outcome> {
        let own = &interchange.groups[group];
        let transaction = &own.transactions[index];
        if transaction.rejection(false).is_some() {
            return Ok(Outcome::default());
        }
        let mut outcome = Outcome::default();
        let fault = |kind, reason| Fault::new(kind, &transaction.header, reason);
        let (mut faults, violations) = match self.choose(own.header(), &transaction.header) {
            Choice::Exempt => (Vec::new(), Vec::new()),
            Choice::Unknown(reason) => (vec![fault(FaultKind::Unsupported, reason)], Vec::new()),
            Choice::Guide(guide, wrong_group) => {
                let start = start(self, interchange, own, transaction);
                let syntax = Syntax::incoming(self.standard, Some(&interchange.header), interchange.delimiters);
                let reader = Reader::new(guide, syntax, start, context.max_payload());
                let violations = self.feed(reader, interchange, own, transaction, &mut outcome)?;
                (Vec::from_iter(wrong_group.map(|reason| fault(FaultKind::WrongGroup, reason))), violations)
            }
        };
        let texts = violations.iter().map(Violation::to_string);
        if self.warns {
            let texts = faults.into_iter().map(|fault| fault.reason).chain(texts);
            outcome.warnings.extend(texts.take(MAX_WARNINGS).map(|text| Status::new(VENDOR, STATUS, text)));
            return Ok(outcome);
        }
        if !violations.is_empty() {
            faults.push(Fault { kind: FaultKind::Violations, reason: summary(texts, context) });
        }
        outcome.json.take_if(|_| !faults.is_empty());
        let transaction = &mut interchange.groups[group].transactions[index];
        transaction.faults.extend(faults);
        transaction.violations = violations;
        Ok(outcome)
    }

    fn feed(
        &self,
        mut reader: Reader,
        interchange: &Interchange,
        group: &Group,
        transaction: &Transaction,
        outcome: &mut Outcome,
    ) -> TransformResult<Vec<Violation>> {
        let mut misdecoded = interchange.headers().chain(group.header()).find_map(|header| header.misdecoded.clone());
        for segment in transaction.segments() {
            misdecoded = misdecoded.or_else(|| segment.misdecoded.clone());
            match self.standard.role(&segment.tag) {
                Role::Opens(_) => {}
                Role::Closes(_) => {
                    let (json, violations) = reader.finish(&segment);
                    *outcome = Outcome { json: Some(json), warnings: Vec::from_iter(misdecoded.map(|status| *status)) };
                    return Ok(violations);
                }
                _ => _ = reader.add(&segment)?,
            }
        }
        transaction.header.fail("it is no transaction that a guide can describe")
    }
}

fn start(guides: &Guides, interchange: &Interchange, group: &Group, transaction: &Transaction) -> Vec<u8> {
    let headers = interchange.headers().chain(group.header()).chain([&transaction.header]);
    envelope::read(guides.standard, &interchange.delimiters, headers)
}
