//! Applies a rule's guides to documents that are to be written.

use message_transform_api::prelude::*;

use super::builder::{self, Built, Remark, member};
use super::elements::Syntax;
use super::envelope::Given;
use super::json::below;
use super::model::{ENVELOPE, Guide, Node};
use super::reader::Reader;
use super::violation::{MAX_VIOLATIONS, Violation, summary};
use super::{Choice, Guides, STATUS};
use crate::formats::edi::delimiters::Delimiters;
use crate::formats::edi::document::{MAX_WARNINGS, segments_of};
use crate::formats::edi::segment::Segment;
use crate::formats::edi::standard::{Level, Role};
use crate::formats::{VENDOR, fail};

struct Output<'a> {
    guides: &'a Guides,
    segments: Vec<Segment>,
    /// The headers that the latest transaction is in, and how many transactions share them.
    open: Vec<Segment>,
    count: usize,
    errors: Vec<String>,
    warnings: Vec<Status>,
}

impl Guides {
    /// The segments of a document, or of an array of them, without trailers. Neighbours share equal headers.
    pub fn write(
        &self,
        json: &Json,
        context: &mut MessageTransformContext,
    ) -> TransformResult<(Vec<Segment>, Vec<Status>)> {
        let (segments, open, errors, warnings) = Default::default();
        let mut output = Output { guides: self, segments, open, count: 0, errors, warnings };
        match json {
            Json::Array(documents) if documents.is_empty() => return fail("the array has no documents"),
            Json::Array(documents) => {
                for (index, document) in documents.iter().enumerate() {
                    let path = format!("[{index}]");
                    output.add(document, &path).map_err(|error| error.at(path))?;
                }
            }
            document => output.add(document, "")?,
        }
        if output.errors.is_empty() {
            Ok((output.segments, output.warnings))
        } else {
            fail(summary(output.errors, context))
        }
    }

    /// A document need not say what only one of the guides can be.
    fn for_document(&self, given: &Given) -> TransformResult<&Guide> {
        let (type_name, version) = (given.text("transaction", "type"), given.version());
        let mut candidates = self.guides.iter().filter(|guide| type_name.is_none_or(|name| name == guide.type_name));
        let first = candidates.next();
        let found = match (first, &version) {
            (Some(first), _) if candidates.clone().any(|other| other.type_name != first.type_name) => {
                return fail("transaction: `type` is missing, and the rule has guides for several");
            }
            (Some(first), Some(version)) => self.find(&first.type_name, version),
            (Some(_), None) if candidates.next().is_some() => {
                return fail("`version` is missing, and the rule has guides for several");
            }
            (first, _) => first,
        };
        let type_name = type_name.or(first.map(|guide| &*guide.type_name)).unwrap_or_default();
        found.map_or_else(|| fail(self.none_for(type_name, &version.unwrap_or_default())), Ok)
    }
}

fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

impl Output<'_> {
    fn add(&mut self, document: &Json, path: &str) -> TransformResult {
        let standard = self.guides.standard;
        if document.get("segments").is_some() {
            let segments = segments_of(standard, document, true)?;
            self.open.clear();
            self.check_plain(&segments, path)?;
            self.segments.extend(segments);
            return Ok(());
        }
        let Some(json) = member(document, ENVELOPE) else {
            return fail(
                "a document needs `envelope`, with at least {\"interchange\": {\"sender\": ..., \"receiver\": ...}}",
            );
        };
        let given = Given { standard, json };
        let guide = self.guides.for_document(&given).map_err(|error| error.at(ENVELOPE))?;
        let mut headers = given.headers(guide).map_err(|error| error.at(ENVELOPE))?;
        let delimiters = headers[0].delimiters.as_deref().copied().unwrap_or(Delimiters::usual(standard));
        let built = builder::build(guide, &delimiters, document);
        let text = |(own, reason): &Remark| {
            Some(below(path, own)).filter(|it| !it.is_empty()).map_or(reason.clone(), |it| format!("{it}: {reason}"))
        };
        self.errors.extend(built.errors.iter().map(text).take(MAX_VIOLATIONS.saturating_sub(self.errors.len())));
        built.separator.iter().for_each(|remark| self.warn("SEPARATOR_IN_VALUE", text(remark)));
        let mut header = headers.pop().unwrap_or_default();
        let group = headers.last().filter(|last| standard.role(&last.tag) == Role::Opens(Level::Group));
        let syntax = Syntax::outgoing(standard, headers.first(), delimiters);
        self.check(group, &header, &built.segments, syntax, path, &built)?;
        self.open(headers);
        let control = standard.envelope(Level::Transaction).control;
        if header.text(control).is_empty() {
            header.set(control, self.count.to_string().as_str());
        }
        self.segments.push(header);
        self.segments.extend(built.segments);
        Ok(())
    }

    /// Writes the headers that differ from those of the transaction before.
    fn open(&mut self, headers: Vec<Segment>) {
        let is_same = |(one, other): &(&Segment, &Segment)| {
            one.tag == other.tag && one.elements == other.elements && one.delimiters == other.delimiters
        };
        let shared = headers.iter().zip(&self.open).take_while(is_same).count();
        let is_group = |header: &Segment| self.guides.standard.role(&header.tag) == Role::Opens(Level::Group);
        let start = match (&headers[shared..], &self.open[shared..]) {
            ([], []) => shared,
            ([new], [old]) if is_group(new) && is_group(old) => shared,
            _ => 0,
        };
        self.count = if start == headers.len() { self.count + 1 } else { 1 };
        self.segments.extend_from_slice(&headers[start..]);
        self.open = headers;
    }

    /// Checks a document that has `segments`, as one without a guide does.
    fn check_plain(&mut self, segments: &[Segment], path: &str) -> TransformResult {
        let standard = self.guides.standard;
        let (mut interchange, mut group, mut delimiters) = (None, None, Delimiters::usual(standard));
        for run in segments.chunk_by(|_, next| standard.role(&next.tag) == Role::Data) {
            let first = &run[0];
            delimiters = first.delimiters.as_deref().copied().unwrap_or(delimiters);
            match standard.role(&first.tag) {
                Role::Opens(Level::Transaction) => {
                    let syntax = Syntax::outgoing(standard, interchange, delimiters);
                    self.check(group, first, &run[1..], syntax, path, &Built::default())?;
                }
                Role::Opens(Level::Group) => group = Some(first),
                Role::Opens(_) => (interchange, group) = (Some(first), None),
                Role::Data => return first.fail("a guide can only check segments that are in a transaction"),
                _ => {}
            }
        }
        Ok(())
    }

    /// Reads the segments as their receiver would. `built` says what each was meant as, unless they were given plain.
    fn check(
        &mut self,
        group: Option<&Segment>,
        header: &Segment,
        body: &[Segment],
        syntax: Syntax,
        path: &str,
        built: &Built,
    ) -> TransformResult {
        let mut places = Vec::new();
        let (reason, mut violations) = match self.guides.choose(group, header) {
            Choice::Exempt => return Ok(()),
            Choice::Unknown(reason) => (Some(reason), Vec::new()),
            Choice::Guide(guide, wrong_group) => {
                let mut reader = Reader::new(guide, syntax, Vec::new(), usize::MAX);
                body.iter().try_for_each(|segment| reader.add(segment).map(|place| places.push(place)))?;
                (wrong_group, reader.finish(&Segment::default()).1)
            }
        };
        // The absence of a value that could not be written is no news.
        let mut known: Vec<&str> = built.errors.iter().map(|(path, _)| path.as_str()).collect();
        for (place, (meant, own)) in places.iter().zip(&built.sources) {
            let Some(other) = place.filter(|place| place.is_used() && !std::ptr::eq(*place, *meant)) else { continue };
            // Even with `warn`, since the receiver would get other data than was meant.
            if self.errors.len() < MAX_VIOLATIONS && !known.iter().any(|known| is_within(own, known)) {
                let (path, tag) = (below(path, own), &meant.tag);
                self.errors.push(format!("{path}: this {tag} would be read as `{}` ({})", other.name, other.origin));
                known.push(own);
            }
        }
        // The reader has no path for a segment whose qualifier fits nowhere. The header is number 1.
        for violation in violations.iter_mut().filter(|violation| violation.element().is_some()) {
            let index = violation.number - 2;
            if let Some((_, own)) = built.sources.get(index).filter(|_| !places[index].is_some_and(Node::is_used)) {
                violation.path.clone_from(own);
            }
        }
        let violations = violations.into_iter().filter(|it| !known.iter().any(|known| is_within(&it.path, known)));
        let texts =
            violations.map(|violation| Violation { path: below(path, &violation.path), ..violation }.to_string());
        for text in reason.map(|reason| format!("{}: {reason}", below(path, ENVELOPE))).into_iter().chain(texts) {
            if self.guides.warns {
                self.warn(STATUS, text);
            } else if self.errors.len() < MAX_VIOLATIONS {
                self.errors.push(text);
            }
        }
        Ok(())
    }

    fn warn(&mut self, code: &str, text: String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(Status::new(VENDOR, code, text));
        }
    }
}
