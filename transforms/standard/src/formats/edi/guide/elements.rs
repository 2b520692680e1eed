//! Checks the elements of one segment, and gives them their names and types in JSON.

use std::borrow::Cow;

use super::dates;
use super::json::{close, push_key, push_member};
use super::model::{Condition, Demand, Field, Kind, Node, Position, Usage};
use super::numbers::Digits;
use super::totals::Totals;
use super::violation::{BadElement, ElementProblem, MAX_VIOLATIONS};
use crate::formats::edi::delimiters::Delimiters;
use crate::formats::edi::segment::{Element, Segment, Text};
use crate::formats::edi::standard::Standard;
use crate::formats::quoted;
use crate::formats::records::push_json;

/// How the values of an interchange may be written.
#[derive(Clone, Copy)]
pub struct Syntax {
    pub delimiters: Delimiters,
    /// X12 has exponents, and EDIFACT from syntax 4.
    has_exponents: bool,
    /// What we send may have no padding, and its empty components are never printed.
    is_outgoing: bool,
}

impl Syntax {
    /// `header` is that of the interchange.
    pub fn incoming(standard: Standard, header: Option<&Segment>, delimiters: Delimiters) -> Self {
        let has_exponents = standard == Standard::X12 || header.is_some_and(|header| header.component(0, 1) >= "4");
        Self { delimiters, has_exponents, is_outgoing: false }
    }

    pub fn outgoing(standard: Standard, header: Option<&Segment>, delimiters: Delimiters) -> Self {
        Self { is_outgoing: true, ..Self::incoming(standard, header, delimiters) }
    }

    /// Whether it is blank as a simple element. X12 cannot escape a separator, so there even a lone one is text.
    pub fn lacks_text(&self, element: &Element) -> bool {
        let has_separators = !matches!(element, Element::Simple(_));
        (!has_separators || self.is_outgoing || self.delimiters.edifact.is_some()) && is_blank(element)
    }
}

pub struct Finding {
    /// The path within the segment's object.
    pub path: String,
    pub reason: String,
    pub element: BadElement,
}

pub struct Elements<'a> {
    node: &'a Node,
    segment: &'a Segment,
    syntax: &'a Syntax,
    delimiters: &'a Delimiters,
    totals: &'a Totals<'a>,
    json: &'a mut Vec<u8>,
    /// Which repeat is being read.
    repeat: Option<usize>,
    findings: Vec<Finding>,
}

/// Pushes the members of the segment's object. A value that does not have its type stays text.
pub fn read(node: &Node, segment: &Segment, syntax: &Syntax, totals: &Totals, json: &mut Vec<u8>) -> Vec<Finding> {
    let delimiters = &syntax.delimiters;
    let mut reader = Elements { node, segment, syntax, delimiters, totals, json, repeat: None, findings: Vec::new() };
    let mut next = 0;
    for fields in node.elements() {
        let index = fields[0].position.element;
        (next..index).for_each(|index| reader.undescribed(index, ElementProblem::Unused));
        reader.element(fields, segment.elements.get(index));
        next = index + 1;
    }
    (next..segment.elements.len()).for_each(|index| reader.undescribed(index, ElementProblem::TooManyElements));
    node.conditions.iter().for_each(|condition| reader.condition(condition));
    reader.findings
}

/// An element as it was written, with any separators in it.
pub fn joined<'e>(element: &'e Element, delimiters: &Delimiters) -> Cow<'e, str> {
    match element {
        Element::Simple(text) => text.as_str().into(),
        Element::Composite(parts) => parts.join(delimiters.component.encode_utf8(&mut [0; 4])).into(),
        Element::Repeated { repeat } => {
            let parts: Vec<_> = repeat.iter().map(|element| joined(element, delimiters)).collect();
            parts.join(delimiters.repeat.unwrap_or('^').encode_utf8(&mut [0; 4])).into()
        }
    }
}

/// A simple element counts as a composite of one.
pub fn components(element: &Element) -> &[Text] {
    match element {
        Element::Simple(text) => std::slice::from_ref(text),
        Element::Composite(parts) => parts,
        Element::Repeated { repeat } => repeat.first().map_or(&[], components),
    }
}

pub fn repeats(element: &Element) -> &[Element] {
    if let Element::Repeated { repeat } = element { repeat } else { std::slice::from_ref(element) }
}

pub fn is_blank(element: &Element) -> bool {
    repeats(element).iter().flat_map(components).all(|text| text.trim().is_empty())
}

fn is_simple(field: &Field) -> bool {
    field.position.component.is_none() && field.kind != Kind::Composite
}

impl Elements<'_> {
    fn report(&mut self, position: Position, problem: ElementProblem, value: &str, reason: impl std::fmt::Display) {
        if self.findings.len() > MAX_VIOLATIONS {
            return;
        }
        let find = |position| self.node.fields.iter().find(|field| field.position == position);
        let whole = find(Position::of(position.element)).filter(|field| !field.name.is_empty());
        let mut path = whole.map_or(String::new(), |field| field.name.clone());
        path.extend(self.repeat.map(|repeat| format!("[{repeat}]")));
        if let Some(component) = find(position).filter(|field| position.component.is_some() && !field.name.is_empty()) {
            path.extend([if path.is_empty() { "" } else { "." }, &component.name]);
        }
        let shown = if value.is_empty() { String::new() } else { format!(" {}", quoted(value)) };
        let reference = find(position).map(|field| field.reference.clone()).unwrap_or_default();
        let element = BadElement { problem, position, repeat: self.repeat, reference, value: value.to_owned() };
        self.findings.push(Finding { path, reason: format!("{}{position}{shown} {reason}", self.node.tag), element });
    }

    /// Keeps a value that the guide has no name for under its position.
    fn keep(&mut self, position: Position, problem: ElementProblem, value: &str) {
        push_member(self.json, &position.to_string(), value);
        self.report(position, problem, value, "is not in the guide");
    }

    fn undescribed(&mut self, index: usize, problem: ElementProblem) {
        if let Some(element) = self.segment.elements.get(index).filter(|element| !self.syntax.lacks_text(element)) {
            self.keep(Position::of(index), problem, &joined(element, self.delimiters));
        }
    }

    fn missing(&mut self, field: &Field) {
        if field.usage == Usage::Required {
            self.report(field.position, ElementProblem::Missing, "", "is required");
        }
    }

    fn element(&mut self, fields: &[Field], element: Option<&Element>) {
        let first = &fields[0];
        let (is_simple, syntax) = (is_simple(first), self.syntax);
        let is_empty = |element: &Element| if is_simple { syntax.lacks_text(element) } else { is_blank(element) };
        let is_there = |element: &&Element| match first.max {
            Some(_) => !repeats(element).iter().all(is_empty),
            None => !is_empty(element),
        };
        let Some(element) = element.filter(is_there) else {
            if first.max.is_some() {
                push_member(self.json, &first.name, [(); 0]);
            }
            let own = if first.kind == Kind::Composite { &fields[..1] } else { fields };
            return own.iter().for_each(|field| self.missing(field));
        };
        let all = repeats(element);
        let count = all.iter().rposition(|element| !is_empty(element)).map_or(0, |last| last + 1);
        let whole = Position::of(first.position.element);
        let Some(max) = first.max else {
            // X12 cannot escape a separator, so in a simple element it is text.
            let is_text = is_simple && self.delimiters.edifact.is_none() && !first.name.is_empty();
            if count > 1 && !is_text {
                let text = joined(element, self.delimiters);
                push_member(self.json, &whole.to_string(), &text);
                return self.report(whole, ElementProblem::TooManyRepeats, &text, "may not repeat");
            }
            if first.position.component.is_some() {
                return self.components(fields, components(element));
            }
            if first.name.is_empty() {
                // The JSON leaves out a qualifier, but not what follows it in its element.
                let rest = components(element).iter().enumerate().skip(1).filter(|(_, text)| !text.trim().is_empty());
                return rest.for_each(|(index, text)| {
                    self.keep(Position::within(whole.element, index), ElementProblem::TooManyComponents, text);
                });
            }
            push_key(self.json, &first.name);
            return self.occurrence(fields, if is_text { element } else { &all[0] });
        };
        if count > max {
            self.report(whole, ElementProblem::TooManyRepeats, "", format_args!("may come {max} times, not {count}"));
        }
        push_key(self.json, &first.name);
        self.json.push(b'[');
        for (index, element) in all[..count].iter().enumerate() {
            self.repeat = Some(index);
            if is_empty(element) { self.json.extend(b"null,") } else { self.occurrence(fields, element) }
        }
        self.repeat = None;
        close(self.json, b']');
    }

    /// Pushes the value of a simple element or of a composite that has a name.
    fn occurrence(&mut self, fields: &[Field], element: &Element) {
        let field = &fields[0];
        let parts = components(element);
        if field.kind == Kind::Composite {
            self.json.push(b'{');
            self.components(&fields[1..], parts);
            return close(self.json, b'}');
        }
        let text = joined(element, self.delimiters);
        if self.delimiters.edifact.is_none() {
            self.value(field, &text, parts);
        } else if parts[1..].iter().all(|part| part.trim().is_empty()) {
            self.value(field, &parts[0], parts);
        } else {
            push_json(self.json, &text);
            self.json.push(b',');
            self.report(
                field.position,
                ElementProblem::TooManyComponents,
                &text,
                "has components, and the guide has none",
            );
        }
    }

    fn components(&mut self, fields: &[Field], parts: &[Text]) {
        let Position { element, component: last } = fields[fields.len() - 1].position;
        let mut fields = fields.iter().peekable();
        for index in 0..parts.len().max(last.map_or(0, |last| last + 1)) {
            let position = Position::within(element, index);
            let text = parts.get(index).filter(|text| !text.trim().is_empty());
            match (fields.next_if(|field| field.position == position), text) {
                (Some(field), _) if field.name.is_empty() => {}
                (Some(field), Some(text)) => {
                    push_key(self.json, &field.name);
                    self.value(field, text, parts);
                }
                (Some(field), None) => self.missing(field),
                (None, Some(text)) if Some(index) > last => {
                    self.keep(position, ElementProblem::TooManyComponents, text)
                }
                (None, Some(text)) => self.keep(position, ElementProblem::Unused, text),
                (None, None) => {}
            }
        }
    }

    /// `parts` are the components beside it.
    fn value(&mut self, field: &Field, text: &str, parts: &[Text]) {
        if self.syntax.is_outgoing && !field.keeps_padding() && text.trim().len() < text.len() {
            self.report(field.position, ElementProblem::Character, text, "has padding");
        }
        let text = if field.kind == Kind::Text { text } else { text.trim() };
        let is_typed = match field.kind {
            Kind::Implied(_) | Kind::Decimal => self.number(field, text),
            Kind::Date | Kind::Time => self.date(field, text, parts),
            _ => {
                self.text(field, text);
                false
            }
        };
        if !is_typed {
            push_json(self.json, text);
        }
        self.json.push(b',');
    }

    fn length(&mut self, field: &Field, text: &str, length: usize, unit: &str) {
        let (problem, bound, limit) = match field.length {
            Some((least, _)) if length < least => (ElementProblem::TooShort, "least", least),
            Some((_, most)) if length > most => (ElementProblem::TooLong, "most", most),
            _ => return,
        };
        self.report(field.position, problem, text, format_args!("has {length} {unit}, and the {bound} is {limit}"));
    }

    fn text(&mut self, field: &Field, text: &str) {
        if field.codes.is_empty() {
            self.length(field, text, text.chars().count(), "characters");
        } else if field.codes.binary_search_by(|code| code.as_str().cmp(text.trim())).is_err() {
            let more = if field.codes.len() > 12 { " …" } else { "" };
            let codes = field.codes[..field.codes.len().min(12)].join(" ");
            self.report(
                field.position,
                ElementProblem::Value,
                text,
                format_args!("is not among the codes {codes}{more}"),
            );
        }
    }

    /// Whether it pushed the value.
    fn number(&mut self, field: &Field, text: &str) -> bool {
        let parsed = match field.kind {
            Kind::Implied(places) => Digits::parse(text, &[]).map(|digits| digits.with_scale(places)),
            _ if !self.syntax.has_exponents && text.contains(['E', 'e']) => None,
            // EDIFACT allows both marks, and never groups thousands.
            _ => Digits::parse(text, if self.delimiters.edifact.is_some() { &['.', ','] } else { &['.'] }),
        };
        let Some(digits) = parsed else {
            let reason = match field.kind {
                Kind::Implied(places) => format!("is not a number of type N{places}, which has only digits"),
                _ => "is not a number".to_owned(),
            };
            self.report(field.position, ElementProblem::Character, text, reason);
            return false;
        };
        self.length(field, text, digits.length, "digits");
        if let Some(most) = field.decimals.filter(|most| digits.places() > *most) {
            self.report(
                field.position,
                ElementProblem::TooLong,
                text,
                format_args!("has more than {most} decimal places"),
            );
        }
        match self.totals.of(field) {
            Some(Ok(total)) if !total.has_value_of(&digits) => {
                self.report(field.position, ElementProblem::Value, text, format_args!("should be {total}"));
            }
            Some(Err(reason)) => self.report(field.position, ElementProblem::Value, text, reason),
            _ => {}
        }
        digits.push_json(self.json);
        true
    }

    /// Whether it pushed the value.
    fn date(&mut self, field: &Field, text: &str, parts: &[Text]) -> bool {
        let code = match field.format {
            Some(Position { element, component: Some(index) }) if element == field.position.element => {
                parts.get(index).map_or("", |code| code.trim())
            }
            format => format.map_or("", |position| position.value(self.segment)),
        };
        let forms = dates::forms(field, code);
        if let Some(iso) = forms.clone().find_map(|form| form.read(text)) {
            push_json(self.json, iso);
            return true;
        }
        let pictures: Vec<_> = forms.map(|form| form.edi).collect();
        if pictures.is_empty() {
            self.length(field, text, text.chars().count(), "characters");
        } else {
            let (problem, noun) =
                if field.kind == Kind::Time { (ElementProblem::Time, "time") } else { (ElementProblem::Date, "date") };
            self.report(
                field.position,
                problem,
                text,
                format_args!("is no {noun} of the form {}", pictures.join(" or ")),
            );
        }
        false
    }

    fn condition(&mut self, Condition { given, demand, positions, .. }: &Condition) {
        let (segment, node, syntax) = (self.segment, self.node, self.syntax);
        let is_text = |at: &Position| {
            node.fields.iter().any(|field| field.position == *at && is_simple(field) && field.max.is_none())
        };
        let is_there = |position: &Position| match (segment.elements.get(position.element), position.component) {
            (None, _) => false,
            (Some(element), None) => !is_blank(element) || !syntax.lacks_text(element) && is_text(position),
            (Some(element), Some(index)) => components(element).get(index).is_some_and(|text| !text.trim().is_empty()),
        };
        if given.as_ref().is_some_and(|it| !is_there(&it.position) || !it.codes.is_empty() && !it.holds(segment)) {
            return;
        }
        let tag = &segment.tag;
        let mut present = positions.iter().filter(|position| is_there(position));
        match (demand, present.next()) {
            (Demand::AtMostOne, Some(first)) => present.for_each(|position| {
                self.report(*position, ElementProblem::Excluded, "", format_args!("may not come with {tag}{first}"));
            }),
            (Demand::AtLeastOne, None) => {
                let others: String = positions[1..].iter().map(|other| format!("or {tag}{other} ")).collect();
                let cause = given.as_ref().map(|given| format!(" with {tag}{}", given.position)).unwrap_or_default();
                self.report(positions[0], ElementProblem::Conditional, "", format_args!("{others}is required{cause}"));
            }
            (Demand::All | Demand::AllOrNone, first) => {
                let Some(cause) = given.as_ref().map(|given| &given.position).or(first) else { return };
                for position in positions.iter().filter(|position| !is_there(position)) {
                    self.report(
                        *position,
                        ElementProblem::Conditional,
                        "",
                        format_args!("is required with {tag}{cause}"),
                    );
                }
            }
            _ => {}
        }
    }
}
