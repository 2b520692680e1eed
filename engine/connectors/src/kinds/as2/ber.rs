//! Reads BER and writes DER. Partners' software streams with indefinite lengths, which DER libraries refuse.

use super::{Fault, FaultKind, Result};

pub const INTEGER: u8 = 0x02;
pub const OCTETS: u8 = 0x04;
pub const OID: u8 = 0x06;
pub const UTC_TIME: u8 = 0x17;
pub const GENERALIZED_TIME: u8 = 0x18;
pub const SEQUENCE: u8 = 0x30;
pub const SET: u8 = 0x31;
/// The first of the constructed tags that a structure defines for itself.
pub const FIELD: u8 = 0xA0;
pub const PRIMITIVE_FIELD: u8 = 0x80;
pub const NULL: &[u8] = &[0x05, 0];
const CONSTRUCTED: u8 = 0x20;
const DEEPEST: u8 = 24;

pub fn malformed() -> Fault {
    FaultKind::Processing.because("its ASN.1 is malformed or cut short")
}

#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub tag: u8,
    pub content: &'a [u8],
    /// With its tag and length.
    pub whole: &'a [u8],
    depth: u8,
}

/// The elements that follow one another in some bytes.
pub struct Reader<'a> {
    rest: &'a [u8],
    depth: u8,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, depth: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn any(&mut self) -> Result<Element<'a>> {
        let (&[tag, first], body) =
            self.rest.split_first_chunk().filter(|_| self.depth < DEEPEST).ok_or_else(malformed)?;
        let (content, rest) = match usize::from(first) {
            0x80 if tag & CONSTRUCTED != 0 => {
                let mut inner = Self { rest: body, depth: self.depth + 1 };
                while !inner.rest.starts_with(&[0, 0]) {
                    inner.any()?;
                }
                Some((&body[..body.len() - inner.rest.len()], &inner.rest[2..]))
            }
            length @ ..0x80 => body.split_at_checked(length),
            long @ 0x81..=0x84 => body.split_at_checked(long - 0x80).and_then(|(length, body)| {
                body.split_at_checked(length.iter().fold(0, |length, byte| length << 8 | usize::from(*byte)))
            }),
            _ => None,
        }
        .ok_or_else(malformed)?;
        let whole = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        Ok(Element { tag, content, whole, depth: self.depth })
    }

    pub fn optional(&mut self, tag: u8) -> Result<Option<Element<'a>>> {
        (self.rest.first() == Some(&tag)).then(|| self.any()).transpose()
    }

    pub fn take(&mut self, tag: u8) -> Result<Element<'a>> {
        self.optional(tag)?.ok_or_else(malformed)
    }

    pub fn enter(&mut self, tag: u8) -> Result<Self> {
        self.take(tag).map(Element::inside)
    }

    /// The identifier of an algorithm or of a type of content, and what goes with it.
    pub fn identified(&mut self) -> Result<(&'a [u8], Self)> {
        let mut inside = self.enter(SEQUENCE)?;
        Ok((inside.take(OID)?.content, inside))
    }
}

impl<'a> Element<'a> {
    pub fn inside(self) -> Reader<'a> {
        Reader { rest: self.content, depth: self.depth + 1 }
    }

    /// The bytes of a string, which may come in pieces.
    pub fn octets(self) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.content.len());
        self.append_to(&mut bytes).map(|()| bytes)
    }

    fn append_to(self, bytes: &mut Vec<u8>) -> Result<()> {
        if self.tag & CONSTRUCTED == 0 {
            bytes.extend_from_slice(self.content);
            return Ok(());
        }
        let mut pieces = self.inside();
        while !pieces.is_empty() {
            pieces.any()?.append_to(bytes)?;
        }
        Ok(())
    }
}

pub fn element(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let digits = &length.to_be_bytes()[length.leading_zeros() as usize / 8..];
    let head =
        if length < 0x80 { vec![tag, length as u8] } else { [&[tag, 0x80 | digits.len() as u8], digits].concat() };
    [&[&head[..]], parts].concat().concat()
}

/// The counterpart of [`Reader::identified`].
pub fn identified(oid: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    element(SEQUENCE, &[&[&element(OID, &[oid])[..]], parts].concat())
}
