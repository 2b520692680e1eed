//! The routing keys that an interchange's envelopes give.

use encoding_rs::mem::decode_latin1;
use message_transform_api::prelude::*;

use super::interchange::{Group, Interchange, Transaction};
use super::scanner::Scanner;
use super::segment::Segment;
use super::standard::Standard;

#[derive(PartialEq)]
pub(super) struct Keys {
    interface: String,
    version: String,
    sender: String,
}

pub(super) fn sender(standard: Standard, header: &Segment) -> &str {
    header.text(if standard == Standard::X12 { 5 } else { 1 })
}

pub(super) fn receiver(standard: Standard, header: &Segment) -> &str {
    header.text(if standard == Standard::X12 { 7 } else { 2 })
}

impl Keys {
    pub fn of(standard: Standard, interchange: &Interchange, group: &Group, transaction: &Transaction) -> Self {
        let header = &transaction.header;
        let version = match standard {
            Standard::X12 => group.header().map_or("", |group| group.text(7)).to_owned(),
            Standard::Edifact => [header.component(1, 1), header.component(1, 2)].concat(),
        };
        Self { version, ..Self::of_answer(standard, interchange, standard.type_name(header)) }
    }

    /// An acknowledgement has the name of the partner whom it answers.
    pub fn of_answer(standard: Standard, interchange: &Interchange, type_name: &str) -> Self {
        let sender = sender(standard, &interchange.header).to_owned();
        Self { interface: type_name.to_owned(), version: String::new(), sender }
    }

    pub fn set(&self, message: &mut Message) -> TransformResult {
        message.set_key(Key::InboundInterface, &self.interface)?;
        message.set_key(Key::InboundInterfaceVersion, &self.version)?;
        message.set_key(Key::InboundQueueEnterpriseName, &self.sender)
    }
}

/// The standard and the sender, if `head` is the start of an interchange. `marked` is its text, if it has a byte order mark.
pub(in crate::formats) fn recognise(head: &[u8], marked: Option<&str>) -> Option<(&'static str, Option<String>)> {
    let is_sign = |byte: &u8| !byte.is_ascii_alphanumeric() && *byte != b' ';
    let (standard, name) = match marked.map_or(head, str::as_bytes).trim_ascii_start() {
        [b'I', b'S', b'A', one, b'0'..=b'9', b'0'..=b'9', other, ..] if one == other && is_sign(one) => {
            (Standard::X12, "x12")
        }
        [b'U', b'N', b'A', one, other, ..] if one != other && is_sign(one) && is_sign(other) => {
            (Standard::Edifact, "edifact")
        }
        [b'U', b'N', b'B', b'+' | 0x1D, ..] => (Standard::Edifact, "edifact"),
        _ => return None,
    };
    let text = marked.map_or_else(|| decode_latin1(head), Into::into);
    // A header that cannot be read names no sender. The reader will say what is wrong with it.
    let header = Scanner::new(standard, &text, marked.is_none()).header().ok().flatten();
    Some((name, header.map(|header| sender(standard, &header).to_owned()).filter(|sender| !sender.is_empty())))
}
