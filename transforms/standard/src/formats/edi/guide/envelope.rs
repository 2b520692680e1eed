//! A document's `envelope`: the headers around its transaction, with names for their elements.

use message_transform_api::did_you_mean;
use message_transform_api::prelude::*;

use super::builder::member;
use super::dates::{DATE, SHORT_DATE, TIMES};
use super::elements::{components, joined};
use super::json::{close, push_key, push_member};
use super::model::{ENVELOPE, Guide, Position};
use crate::formats::edi::delimiters::Delimiters;
use crate::formats::edi::segment::{Element, Segment};
use crate::formats::edi::standard::Standard;
use crate::formats::fail;

/// A header's key and tag, and for each element the names of its components. Others go by their position.
struct Header(&'static str, &'static str, &'static [&'static [&'static str]]);

#[rustfmt::skip]
const X12: [Header; 5] = [
    Header("interchange", "ISA", &[
        &["authorization_qualifier"], &["authorization"], &["security_qualifier"], &["security"],
        &["sender_qualifier"], &["sender"], &["receiver_qualifier"], &["receiver"], &["date"], &["time"],
        &["standard"], &["version"], &["control_number"], &["acknowledgement_requested"], &["usage"],
    ]),
    Header("grade_of_service", "ISB", &[]),
    Header("deferred_delivery", "ISE", &[]),
    Header("group", "GS", &[
        &["kind"], &["sender"], &["receiver"], &["date"], &["time"], &["control_number"], &["agency"], &["version"],
    ]),
    Header("transaction", "ST", &[&["type"], &["control_number"], &["implementation"]]),
];

#[rustfmt::skip]
const EDIFACT: [Header; 3] = [
    Header("interchange", "UNB", &[
        &["syntax", "syntax_version"], &["sender", "sender_qualifier"], &["receiver", "receiver_qualifier"],
        &["date", "time"], &["control_number"], &["password"], &["application"], &["priority"],
        &["acknowledgement_requested"], &["agreement"], &["test"],
    ]),
    Header("group", "UNG", &[
        &["kind"], &["sender", "sender_qualifier"], &["receiver", "receiver_qualifier"], &["date", "time"],
        &["control_number"], &["agency"], &["version", "release", "association"],
    ]),
    Header("transaction", "UNH", &[&["control_number"], &["type", "version", "release", "agency", "association"]]),
];

fn headers(standard: Standard) -> &'static [Header] {
    if standard == Standard::X12 { &X12 } else { &EDIFACT }
}

/// The start of a document, up to its first segment.
pub fn read<'s>(standard: Standard, delimiters: &Delimiters, segments: impl Iterator<Item = &'s Segment>) -> Vec<u8> {
    let mut json = Vec::with_capacity(1024);
    json.push(b'{');
    push_key(&mut json, ENVELOPE);
    json.push(b'{');
    push_member(&mut json, "delimiters", delimiters);
    for segment in segments {
        let Some(Header(key, tag, names)) = headers(standard).iter().find(|header| header.1 == segment.tag) else {
            continue;
        };
        push_key(&mut json, key);
        json.push(b'{');
        for (index, element) in segment.elements.iter().enumerate() {
            // These elements of ISA are delimiters.
            if *tag == "ISA" && (index == 15 || index == 10 && delimiters.repeat.is_some()) {
                continue;
            }
            let mut push = |component: usize, text: &str| match names.get(index).and_then(|names| names.get(component))
            {
                _ if text.is_empty() => {}
                Some(name) => {
                    let forms = match *name {
                        "date" => &[DATE, SHORT_DATE][..],
                        "time" => &TIMES,
                        _ => &[],
                    };
                    push_member(
                        &mut json,
                        name,
                        forms.iter().find_map(|form| form.read(text)).as_deref().unwrap_or(text),
                    );
                }
                None => {
                    let position = Position { element: index, component: (component > 0).then_some(component) };
                    push_member(&mut json, &position.to_string(), text);
                }
            };
            if standard == Standard::X12 || matches!(element, Element::Repeated { .. }) {
                push(0, &joined(element, delimiters));
            } else {
                components(element).iter().enumerate().for_each(|(component, text)| push(component, text));
            }
        }
        close(&mut json, b'}');
    }
    close(&mut json, b'}');
    json
}

/// The `envelope` of a document that is to be written.
pub struct Given<'a> {
    pub standard: Standard,
    pub json: &'a Json,
}

impl Given<'_> {
    pub fn text(&self, header: &str, name: &str) -> Option<&str> {
        member(self.json.get(header)?, name)?.as_text()
    }

    pub fn version(&self) -> Option<String> {
        if self.standard == Standard::X12 {
            return self.text("group", "version").map(str::to_owned);
        }
        let parts = ["version", "release", "association"].map(|name| self.text("transaction", name));
        parts[0].map(|_| parts.into_iter().flatten().collect())
    }

    /// The headers from the outside in, with the usual values for what is not given. The first has the delimiters.
    pub fn headers(&self, guide: &Guide) -> TransformResult<Vec<Segment>> {
        let all = headers(self.standard);
        let keys = || all.iter().map(|header| header.0).chain(["delimiters"]);
        let Json::Object(members) = self.json else { return fail(format!("{} is not an object", self.json.brief())) };
        if let Some((key, _)) = members.iter().find(|(key, _)| !keys().any(|known| known == key)) {
            return fail(format!("unknown key `{key:.80}`{}", did_you_mean(key, keys())));
        }
        let is_written =
            |Header(key, tag, _): &&Header| member(self.json, key).is_some() || !matches!(*tag, "ISB" | "ISE" | "UNG");
        let segments =
            all.iter().filter(is_written).map(|header| self.header(header, guide).map_err(|error| error.at(header.0)));
        let mut segments = segments.collect::<TransformResult<Vec<_>>>()?;
        let mut delimiters = Delimiters::usual(self.standard);
        if let Some(given) = member(self.json, "delimiters") {
            delimiters = delimiters.with(given).map_err(|error| error.at("delimiters"))?;
        }
        if delimiters.edifact.is_some_and(|marks| !matches!(marks.decimal, '.' | ',')) {
            return fail("delimiters: `decimal` must be '.' or ','");
        }
        delimiters.repeat = delimiters.repeat.filter(|_| self.standard.has_repeats(&segments[0]));
        segments[0].delimiters = Some(Box::new(delimiters));
        Ok(segments)
    }

    fn header(&self, Header(key, tag, names): &Header, guide: &Guide) -> TransformResult<Segment> {
        let mut elements: Vec<Vec<String>> = Vec::new();
        let mut set = |element: usize, component: usize, text: String| {
            elements.resize(elements.len().max(element + 1), Vec::new());
            let parts = &mut elements[element];
            parts.resize(parts.len().max(component + 1), String::new());
            parts[component] = text;
        };
        let known = || names.iter().copied().flatten();
        let members = match member(self.json, key) {
            Some(Json::Object(members)) => &members[..],
            Some(other) => return fail(format!("{} is not an object", other.brief())),
            None => &[],
        };
        for (name, value) in members.iter().filter(|(_, value)| *value != Json::Null) {
            let Some(text) = value.as_text() else {
                return fail(format!("{name:.80}: {} is neither text nor a number", value.brief()));
            };
            match Position::parse(name) {
                Some(Position { element, component }) => set(element, component.unwrap_or(0), text.to_owned()),
                None if known().any(|known| known == name) => {}
                None => return fail(format!("unknown key `{name:.80}`{}", did_you_mean(name, known()))),
            }
        }
        if self.text(key, "date").is_some() != self.text(key, "time").is_some() {
            return fail("give both `date` and `time`, or neither for the time of writing");
        }
        for (element, names) in names.iter().enumerate() {
            for (component, name) in names.iter().enumerate() {
                let text = match self.text(key, name) {
                    Some(text) => self.formatted(tag, name, text, guide)?,
                    None => self.usual(tag, name, guide).map_or_else(|| fail(format!("`{name}` is missing")), Ok)?,
                };
                if !text.is_empty() {
                    set(element, component, text);
                }
            }
        }
        let element = |mut parts: Vec<String>| match parts.len() {
            0 | 1 => Element::Simple(parts.pop().unwrap_or_default().into()),
            _ => Element::composite(parts),
        };
        Ok(Segment::of(tag, elements.into_iter().map(element)))
    }

    fn formatted(&self, tag: &str, name: &str, text: &str, guide: &Guide) -> TransformResult<String> {
        let has_century = match tag {
            "ISA" => false,
            "GS" => self.version().as_ref().unwrap_or(&guide.version).as_str() >= "004",
            _ => self.text("interchange", "syntax_version") >= Some("4"),
        };
        let forms = match name {
            "date" => std::slice::from_ref(if has_century { &DATE } else { &SHORT_DATE }),
            "time" if tag == "GS" => &TIMES,
            "time" => &TIMES[..1],
            _ => return Ok(text.to_owned()),
        };
        let exact = forms.iter().filter(|form| form.iso.len() == text.len());
        let written = exact.chain(forms).find_map(|form| form.write(text));
        written.map_or_else(|| fail(format!("{name}: `{text:.80}` is not of the form {}", forms[0].iso)), Ok)
    }

    /// `None` if the element must be given.
    fn usual(&self, tag: &str, name: &str, guide: &Guide) -> Option<String> {
        let given = self.version();
        let version = given.as_ref().unwrap_or(&guide.version);
        // D96AEAN008 is the version D, the release 96A and the association's code EAN008.
        let part = |range: std::ops::Range<usize>| version.get(range.start..range.end.min(version.len())).unwrap_or("");
        let text = match (tag, name) {
            ("ISA" | "UNB", "sender" | "receiver") => return None,
            ("GS" | "UNG", "sender" | "receiver") => self.text("interchange", name)?,
            ("ISA", "authorization_qualifier" | "security_qualifier") => "00",
            ("ISA", "sender_qualifier" | "receiver_qualifier") => "ZZ",
            ("ISA", "version") => version.get(..5).unwrap_or("00401"),
            ("ISA", "acknowledgement_requested") => "0",
            ("ISA", "usage") => "P",
            ("GS", "kind") => Some(&guide.group).filter(|group| !group.is_empty())?,
            ("GS", "agency") => "X",
            ("GS", "version") => Some(version).filter(|version| !version.is_empty())?,
            ("UNB", "syntax") => "UNOC",
            ("UNB", "syntax_version") => "3",
            ("ST" | "UNH", "type") | ("UNG", "kind") => &guide.type_name,
            ("UNH", _) if given.is_some() && name != "agency" => "",
            ("UNH", "version") => version.get(..1)?,
            ("UNH", "release") => part(1..4),
            ("UNH", "association") => part(4..usize::MAX),
            ("UNH", "agency") => "UN",
            _ => "",
        };
        Some(text.to_owned())
    }
}
