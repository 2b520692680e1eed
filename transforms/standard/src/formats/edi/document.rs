//! The JSON form of segments, in both directions.

use std::borrow::Cow;

use message_transform_api::did_you_mean;
use message_transform_api::prelude::*;

use super::delimiters::Delimiters;
use super::loops::{Loops, Nesting};
use super::segment::{Element, Segment, Text};
use super::standard::{Level, Role, Standard};
use crate::formats::records::{push_json, push_string};
use crate::formats::{check_size, fail, quoted};

/// A file in which every count is wrong does not need a status for each.
pub(super) const MAX_WARNINGS: usize = 100;

/// Builds a document, one interchange after another.
pub(super) struct Document<'a> {
    json: Vec<u8>,
    delimiters: Delimiters,
    loops: &'a Loops,
    limit: usize,
    warnings: Vec<Status>,
}

impl<'a> Document<'a> {
    pub fn new(delimiters: Delimiters, loops: &'a Loops, limit: usize) -> Self {
        let mut json = Vec::with_capacity(2048);
        json.extend(b"{\"delimiters\":");
        push_json(&mut json, delimiters);
        json.extend(b",\"segments\":[");
        Self { json, delimiters, loops, limit, warnings: Vec::new() }
    }

    /// Adds the segments of one interchange. If its delimiters are not the document's, its header carries them.
    pub fn add<'s>(
        &mut self,
        delimiters: Delimiters,
        segments: impl Iterator<Item = Cow<'s, Segment>>,
    ) -> TransformResult {
        let mut own_delimiters = Some(delimiters).filter(|own| *own != self.delimiters);
        let mut nesting = Nesting::new(self.loops);
        let mut is_misdecoded = false;
        for segment in segments {
            let Segment { tag, elements, misdecoded, .. } = &*segment;
            let placement = nesting.place(&segment);
            let misdecoded = misdecoded.as_deref().filter(|_| !is_misdecoded).cloned();
            is_misdecoded |= misdecoded.is_some();
            let room = MAX_WARNINGS - self.warnings.len();
            self.warnings.extend(misdecoded.into_iter().chain(placement.warning).take(room));
            self.close_loops(placement.closes);
            self.json.extend((!self.json.ends_with(b"[")).then_some(b','));
            self.json.extend(b"{\"tag\":");
            push_string(&mut self.json, tag);
            self.json.extend(b",\"elements\":[");
            for (at, element) in elements.iter().enumerate() {
                if at > 0 {
                    self.json.push(b',');
                }
                match element {
                    Element::Simple(text) => push_string(&mut self.json, text),
                    other => push_json(&mut self.json, other),
                }
            }
            self.json.push(b']');
            if let Some(own) = own_delimiters.take() {
                self.json.extend(b",\"delimiters\":");
                push_json(&mut self.json, own);
            }
            self.json.extend(if placement.opens { &b",\"segments\":["[..] } else { b"}" });
            check_size(self.json.len(), self.limit).or_else(|error| segment.fail(error))?;
        }
        self.close_loops(nesting.depth());
        Ok(())
    }

    fn close_loops(&mut self, count: usize) {
        (0..count).for_each(|_| self.json.extend(b"]}"));
    }

    /// The JSON, and the warnings about its segments.
    pub fn finish(mut self) -> (Vec<u8>, Vec<Status>) {
        self.json.extend(b"]}");
        (self.json, self.warnings)
    }
}

/// The segments of a document, with loops undone. The first, and each interchange's header, have their delimiters.
/// `drops_empty` leaves out the segments that have no data.
pub(super) fn segments_of(standard: Standard, document: &Json, drops_empty: bool) -> TransformResult<Vec<Segment>> {
    let Some(Json::Array(items)) = document.get("segments") else {
        return fail("the document needs `segments`, an array of {\"tag\": ..., \"elements\": [...]}");
    };
    check_keys(document, &["segments", "delimiters"])?;
    let shared = document.get("delimiters");
    let mut reader = Reader { standard, shared, drops_empty, decimal: '.', segments: Vec::new() };
    reader.add_all(items)?;
    if reader.segments.is_empty() { fail("`segments` is empty, or none has data") } else { Ok(reader.segments) }
}

fn check_keys(object: &Json, known: &[&str]) -> TransformResult {
    let Json::Object(members) = object else { return Ok(()) };
    match members.iter().find(|(key, _)| !known.contains(&key.as_str())) {
        Some((key, _)) => fail(format!("unknown key {}{}", quoted(key), did_you_mean(key, known))),
        None => Ok(()),
    }
}

struct Reader<'a> {
    standard: Standard,
    shared: Option<&'a Json>,
    drops_empty: bool,
    decimal: char,
    segments: Vec<Segment>,
}

impl Reader<'_> {
    fn add_all(&mut self, items: &[Json]) -> TransformResult {
        let mut items = items.iter().enumerate();
        items.try_for_each(|(index, item)| self.add(item).map_err(|error| error.at(format_args!("segments[{index}]"))))
    }

    fn add(&mut self, item: &Json) -> TransformResult {
        let Some(Json::String(tag)) = item.get("tag") else {
            return fail(format!("{} is not a segment with a `tag`", item.brief()));
        };
        check_keys(item, &["tag", "elements", "segments", "delimiters"])?;
        self.standard.check_tag(tag).or_else(|why| fail(format!("{} {why}", quoted(tag))))?;
        let array = |key| match item.get(key) {
            None | Some(Json::Null) => Ok(&[][..]),
            Some(Json::Array(items)) => Ok(&items[..]),
            Some(other) => fail(format!("{key}: {} is not an array", other.brief())),
        };
        let mut segment = Segment { number: self.segments.len() as u64 + 1, ..Segment::new(tag, []) };
        let elements = array("elements")?;
        if self.segments.is_empty() || self.standard.role(tag) == Role::Opens(Level::Interchange) {
            let delimiters = self.delimiters(item, tag, elements).map_err(|error| error.at("delimiters"))?;
            self.decimal = delimiters.edifact.map_or('.', |marks| marks.decimal);
            segment.delimiters = Some(Box::new(delimiters));
        }
        for (index, element) in elements.iter().enumerate() {
            segment.elements.push(self.element(element).map_err(|error| error.at(format_args!("elements[{index}]")))?);
        }
        let is_empty = self.standard.role(tag) == Role::Data && segment.elements.iter().all(Element::is_empty);
        let position = self.segments.len();
        self.segments.push(segment);
        self.add_all(array("segments")?)?;
        if is_empty && self.drops_empty {
            if self.segments.len() == position + 1 {
                self.segments.pop();
            } else if self.standard == Standard::X12 {
                // Without their opener they would join the loop before. EDIFACT allows a bare tag for this case.
                return fail(format!("{tag} has no data, which X12 forbids, but the segments in its loop have"));
            }
        }
        Ok(())
    }

    /// The default delimiters, overridden in turn by those in ISA's elements, the document's, and the header's.
    fn delimiters(&self, header: &Json, tag: &str, elements: &[Json]) -> TransformResult<Delimiters> {
        let mut delimiters = Delimiters::usual(self.standard);
        if tag == "ISA" {
            let sign = |index: usize| elements.get(index)?.to::<char>().ok().filter(|sign| *sign != ' ');
            delimiters.component = sign(15).unwrap_or(delimiters.component);
            delimiters.repeat = sign(10).or(delimiters.repeat).filter(|sign| !sign.is_ascii_alphanumeric());
        }
        let mut given = self.shared.into_iter().chain(header.get("delimiters")).filter(|given| **given != Json::Null);
        given.try_fold(delimiters, Delimiters::with)
    }

    fn element(&self, element: &Json) -> TransformResult<Element> {
        match element {
            Json::Object(members) => match &members[..] {
                [(key, Json::Array(items))] if key == "repeat" => {
                    let repeat = items.iter().map(|item| self.occurrence(item)).collect::<TransformResult<_>>()?;
                    Ok(Element::Repeated { repeat })
                }
                _ => fail("the only object that can be an element is {\"repeat\": [...]}"),
            },
            other => self.occurrence(other),
        }
    }

    fn occurrence(&self, element: &Json) -> TransformResult<Element> {
        let Json::Array(components) = element else { return self.value(element).map(Element::Simple) };
        let values = components.iter().map(|component| self.value(component));
        values.collect::<TransformResult<_>>().map(Element::Composite)
    }

    fn value(&self, value: &Json) -> TransformResult<Text> {
        match value {
            Json::Null => Ok(Text::new()),
            Json::String(text) => Ok(text.into()),
            Json::Number(number) => {
                // EDI has no exponents.
                let has_exponent = number.as_str().contains(['e', 'E']);
                let plain = if has_exponent { value.to::<Decimal>()?.to_string() } else { number.as_str().to_owned() };
                if plain.contains('.') && !matches!(self.decimal, '.' | ',') {
                    return fail(format!(
                        "{:?} is no decimal mark; set `delimiters.decimal` to '.' or ','",
                        self.decimal
                    ));
                }
                Ok(plain.replace('.', self.decimal.encode_utf8(&mut [0; 4])).into())
            }
            other => fail(format!("{} is neither text nor a number", other.brief())),
        }
    }
}
