//! Sorts segments into their envelopes, and checks those.
//!
//! A broken transaction is noted and reading goes on. A broken group or interchange is an error,
//! since transactions may then be missing altogether.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use message_transform_api::prelude::*;

use super::delimiters::Delimiters;
use super::guide::violation::Violation;
use super::scanner::Scanner;
use super::segment::{Segment, agree};
use super::standard::{Level, NO_TAG, Role, Standard};
use crate::formats::quoted;

/// In one interchange. The counts in trailers have six digits.
const MAX_ENVELOPES: usize = 999_999;

pub(super) struct Interchange<'a> {
    pub delimiters: Delimiters,
    pub header: Segment,
    /// ISB and ISE.
    extensions: Vec<Segment>,
    pub groups: Vec<Group<'a>>,
    pub trailer: Segment,
    pub faults: Vec<Fault>,
    /// Whether it is addressed to someone else.
    pub is_refused: bool,
}

#[derive(Default)]
pub(super) struct Group<'a> {
    /// Header and trailer. EDIFACT messages and X12's TA1 may stand in an interchange without a group.
    pub envelope: Option<(Segment, Segment)>,
    pub transactions: Vec<Transaction<'a>>,
    pub faults: Vec<Fault>,
    /// Whether it is addressed to someone else.
    pub is_refused: bool,
}

/// Its segments are scanned again when they are wanted, so that a large file is never cut up all at once.
pub(super) struct Transaction<'a> {
    pub header: Segment,
    after_header: Scanner<'a>,
    /// How many segments it has, header and trailer included.
    length: usize,
    /// Its bytes in the text.
    pub span: Range<usize>,
    pub faults: Vec<Fault>,
    /// The details of the fault `Violations`.
    pub violations: Vec<Violation>,
}

pub(super) struct Fault {
    pub kind: FaultKind,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FaultKind {
    MissingTrailer,
    MissingType,
    BadSegment,
    Count,
    /// The trailer's control number differs from the header's.
    ControlNumber,
    MissingControlNumber,
    RepeatedControlNumber,
    /// An earlier interchange had these control numbers, and other content.
    ReusedControlNumber,
    WrongReceiver,
    /// The rule has guides, but none for this type and version.
    Unsupported,
    /// Its guide names another kind of group.
    WrongGroup,
    /// It breaks its guide.
    Violations,
}

impl Fault {
    pub fn new(kind: FaultKind, segment: &Segment, reason: impl std::fmt::Display) -> Self {
        Self { kind, reason: format!("{}: {reason}", segment.place()) }
    }

    pub fn rejects(&self, strict: bool) -> bool {
        use FaultKind::{ControlNumber, Count, MissingControlNumber, RepeatedControlNumber};
        strict || !matches!(self.kind, Count | ControlNumber | MissingControlNumber | RepeatedControlNumber)
    }
}

impl Transaction<'_> {
    pub fn segments(&self) -> impl Iterator<Item = Cow<'_, Segment>> {
        let mut scanner = self.after_header.clone();
        let rest = (1..self.length).map(move |_| scanner.segment().ok().flatten().expect("it was scanned before"));
        [Cow::Borrowed(&self.header)].into_iter().chain(rest.map(Cow::Owned))
    }

    pub fn rejection(&self, strict: bool) -> Option<&Fault> {
        self.faults.iter().find(|fault| fault.rejects(strict))
    }
}

impl<'a> Interchange<'a> {
    /// `None` at the end of the text.
    pub fn read(scanner: &mut Scanner<'a>) -> TransformResult<Option<Self>> {
        let Some(mut header) = scanner.header()? else { return Ok(None) };
        let standard = scanner.standard;
        let delimiters = header.delimiters.take().map_or(Delimiters::usual(standard), |delimiters| *delimiters);
        let mut parser = Parser { standard, next: scanner.outline()?, scanner, envelopes: 0 };
        let extensions = parser.extensions()?;
        let mut groups = Vec::new();
        let mut numbers = HashSet::new();
        loop {
            groups.push(match parser.role() {
                Some(Role::Opens(Level::Group)) => parser.group(&mut numbers)?,
                Some(Role::Opens(Level::Transaction)) if standard == Standard::Edifact => {
                    Group { transactions: parser.transactions()?, ..Group::default() }
                }
                Some(Role::Receipt) => Group { transactions: vec![parser.start_transaction()?], ..Group::default() },
                _ => break,
            });
        }
        parser.expect_trailer(Level::Interchange, &header)?;
        // What follows may have other delimiters, so the parser must not look ahead.
        let trailer = parser.next.take().unwrap_or_default();
        let count = match groups.iter().filter(|group| group.envelope.is_some()).count() {
            0 if standard == Standard::Edifact => groups.iter().map(|group| group.transactions.len()).sum(),
            enveloped => enveloped,
        };
        let mut faults = Vec::from_iter(parser.check_number(Level::Interchange, &header, &mut HashSet::new()));
        faults.extend(parser.check_trailer(Level::Interchange, &header, &trailer, count));
        Ok(Some(Self { delimiters, header, extensions, groups, trailer, faults, is_refused: false }))
    }

    /// The header, with the segments that extend it.
    pub fn headers(&self) -> impl Iterator<Item = &Segment> {
        [&self.header].into_iter().chain(&self.extensions)
    }

    pub fn segments(&self) -> impl Iterator<Item = Cow<'_, Segment>> {
        let inner = self.groups.iter().flat_map(Group::segments);
        self.headers().map(Cow::Borrowed).chain(inner).chain([Cow::Borrowed(&self.trailer)])
    }

    /// The faults of the interchange and of its groups.
    pub fn envelope_faults(&self) -> impl Iterator<Item = &Fault> {
        self.groups.iter().flat_map(|group| &group.faults).chain(&self.faults)
    }

    pub fn transactions(&self) -> impl Iterator<Item = (&Group<'a>, &Transaction<'a>)> {
        self.groups.iter().flat_map(|group| group.transactions.iter().map(move |transaction| (group, transaction)))
    }
}

impl Group<'_> {
    pub fn header(&self) -> Option<&Segment> {
        self.envelope.as_ref().map(|(header, _)| header)
    }

    pub fn trailer(&self) -> Option<&Segment> {
        self.envelope.as_ref().map(|(_, trailer)| trailer)
    }

    fn segments(&self) -> impl Iterator<Item = Cow<'_, Segment>> {
        let inner = self.transactions.iter().flat_map(Transaction::segments);
        self.header().map(Cow::Borrowed).into_iter().chain(inner).chain(self.trailer().map(Cow::Borrowed))
    }
}

struct Parser<'s, 'a> {
    standard: Standard,
    scanner: &'s mut Scanner<'a>,
    next: Option<Segment>,
    envelopes: usize,
}

impl<'a> Parser<'_, 'a> {
    fn role(&self) -> Option<Role> {
        let tag = &self.next.as_ref()?.tag;
        // A next interchange may have other delimiters, and then its tag runs on.
        let starts = if self.standard == Standard::X12 { &["ISA"][..] } else { &["UNA", "UNB"] };
        let is_start = |start| {
            tag.strip_prefix(start)
                .is_some_and(|rest| !rest.starts_with(|next: char| next.is_ascii_alphanumeric() || next == ' '))
        };
        Some(if starts.iter().any(is_start) { Role::Opens(Level::Interchange) } else { self.standard.role(tag) })
    }

    fn advance(&mut self) -> TransformResult<Segment> {
        Ok(std::mem::replace(&mut self.next, self.scanner.outline()?).unwrap_or_default())
    }

    fn take_header(&mut self) -> TransformResult<Segment> {
        let header = self.advance()?;
        self.envelopes += 1;
        if self.envelopes > MAX_ENVELOPES {
            return header.fail(format_args!("an interchange may have {MAX_ENVELOPES} groups and transactions"));
        }
        Ok(header)
    }

    /// At most one of each kind, since `split` repeats them with every transaction.
    fn extensions(&mut self) -> TransformResult<Vec<Segment>> {
        let mut extensions = Vec::new();
        let mut allowed = self.standard.header_extensions().to_vec();
        while let Some(index) = self.next.as_ref().and_then(|next| allowed.iter().position(|tag| *tag == next.tag)) {
            allowed.remove(index);
            extensions.push(self.advance()?);
        }
        Ok(extensions)
    }

    fn group(&mut self, numbers: &mut HashSet<String>) -> TransformResult<Group<'a>> {
        let (header, transactions) = (self.take_header()?, self.transactions()?);
        self.expect_trailer(Level::Group, &header)?;
        let trailer = self.advance()?;
        let mut faults = Vec::from_iter(self.check_number(Level::Group, &header, numbers));
        faults.extend(self.check_trailer(Level::Group, &header, &trailer, transactions.len()));
        Ok(Group { envelope: Some((header, trailer)), transactions, faults, is_refused: false })
    }

    fn transactions(&mut self) -> TransformResult<Vec<Transaction<'a>>> {
        let mut transactions = Vec::new();
        let mut numbers = HashSet::new();
        while self.role() == Some(Role::Opens(Level::Transaction)) {
            transactions.push(self.transaction(&mut numbers)?);
        }
        Ok(transactions)
    }

    fn start_transaction(&mut self) -> TransformResult<Transaction<'a>> {
        let (after_header, header) = (self.scanner.clone(), self.take_header()?);
        Ok(Transaction {
            span: header.span.clone(),
            header,
            after_header,
            length: 1,
            faults: Vec::new(),
            violations: Vec::new(),
        })
    }

    fn advance_within(&mut self, transaction: &mut Transaction) -> TransformResult<Segment> {
        let segment = self.advance()?;
        (transaction.length, transaction.span.end) = (transaction.length + 1, segment.span.end);
        Ok(segment)
    }

    fn transaction(&mut self, numbers: &mut HashSet<String>) -> TransformResult<Transaction<'a>> {
        let mut transaction = self.start_transaction()?;
        let mut faults = Vec::new();
        if self.standard.type_name(&transaction.header).is_empty() {
            faults.push(Fault::new(FaultKind::MissingType, &transaction.header, "it names no type of transaction"));
        }
        while matches!(self.role(), Some(Role::Data | Role::Receipt)) {
            let segment = self.advance_within(&mut transaction)?;
            if let (Err(why), true) = (self.standard.check_tag(&segment.tag), faults.is_empty()) {
                let hint = if why == NO_TAG { "; a value before it may hold the terminator" } else { "" };
                faults.push(Fault::new(
                    FaultKind::BadSegment,
                    &segment,
                    format_args!("{} {why}{hint}", quoted(&segment.tag)),
                ));
            }
        }
        faults.extend(self.check_number(Level::Transaction, &transaction.header, numbers));
        if self.role() == Some(Role::Closes(Level::Transaction)) {
            let trailer = self.advance_within(&mut transaction)?;
            faults.extend(self.check_trailer(Level::Transaction, &transaction.header, &trailer, transaction.length));
        } else {
            let fault =
                Fault::new(FaultKind::MissingTrailer, &transaction.header, self.lacks_trailer(Level::Transaction));
            if self.next.is_none() {
                return Err(TransformError::failed(fault.reason));
            }
            faults.push(fault);
        }
        Ok(Transaction { faults, ..transaction })
    }

    fn lacks_trailer(&self, level: Level) -> String {
        let before = self.next.as_ref().map_or("the end; the file may be cut short".to_owned(), Segment::place);
        format!("its trailer {} is missing before {before}", self.standard.envelope(level).trailer)
    }

    fn expect_trailer(&self, level: Level, header: &Segment) -> TransformResult {
        let outside = |level| format!("there is no {} before it", self.standard.envelope(level).header);
        match (self.role(), &self.next) {
            (Some(Role::Closes(closed)), _) if closed == level => Ok(()),
            (_, Some(stray)) if self.standard.header_extensions().contains(&stray.tag.as_str()) => {
                stray.fail("it may only come once, right after ISA")
            }
            (Some(Role::Data | Role::Closes(Level::Transaction)), Some(stray)) => {
                stray.fail(outside(Level::Transaction))
            }
            (Some(Role::Opens(Level::Transaction) | Role::Closes(Level::Group)), Some(stray)) => {
                stray.fail(outside(Level::Group))
            }
            _ => header.fail(self.lacks_trailer(level)),
        }
    }

    /// An acknowledgement names what it answers by its control number. `earlier` has those in the same envelope.
    fn check_number(&self, level: Level, header: &Segment, earlier: &mut HashSet<String>) -> Option<Fault> {
        match header.text(self.standard.envelope(level).control) {
            "" => Some(Fault::new(FaultKind::MissingControlNumber, header, "it has no control number")),
            number if earlier.insert(number.to_owned()) => None,
            number => {
                let reason = format!("an earlier {} has the control number {} too", header.tag, quoted(number));
                Some(Fault::new(FaultKind::RepeatedControlNumber, header, reason))
            }
        }
    }

    fn check_trailer(&self, level: Level, header: &Segment, trailer: &Segment, count: usize) -> Vec<Fault> {
        let mut faults = Vec::new();
        let control = header.text(self.standard.envelope(level).control);
        if !agree(trailer.text(0), &count.to_string()) {
            let reason = format!("the count is {}, but should be {count}", quoted(trailer.text(0)));
            faults.push(Fault::new(FaultKind::Count, trailer, reason));
        }
        if !agree(trailer.text(1), control) {
            let reason = format!(
                "the control number is {}, but {} has {}",
                quoted(trailer.text(1)),
                header.tag,
                quoted(control)
            );
            faults.push(Fault::new(FaultKind::ControlNumber, trailer, reason));
        }
        faults
    }
}
