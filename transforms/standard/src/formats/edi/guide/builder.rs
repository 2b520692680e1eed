//! Makes a transaction's segments from its JSON. It reports only what cannot be written at all:
//! the reader then checks the segments against the guide, as it would a partner's.

use message_transform_api::did_you_mean;
use message_transform_api::prelude::*;

use super::dates;
use super::json::below;
use super::model::{ENVELOPE, Field, Guide, Kind, Node, Position, Usage};
use super::numbers::Digits;
use super::totals::Totals;
use super::violation::MAX_VIOLATIONS;
use crate::formats::edi::delimiters::Delimiters;
use crate::formats::edi::segment::{Element, Segment};
use crate::formats::lines::is_break;
use crate::formats::quoted;

/// A path, and what is wrong there.
pub type Remark = (String, String);

#[derive(Default)]
pub struct Built<'a> {
    pub segments: Vec<Segment>,
    /// For each segment, its place in the guide and its path.
    pub sources: Vec<(&'a Node, String)>,
    pub errors: Vec<Remark>,
    /// The first simple element of X12 that holds a separator.
    pub separator: Option<Remark>,
}

struct Builder<'a> {
    guide: &'a Guide,
    delimiters: &'a Delimiters,
    totals: Totals<'a>,
    /// How many HL there are so far.
    levels: usize,
    built: Built<'a>,
}

pub fn build<'a>(guide: &'a Guide, delimiters: &'a Delimiters, document: &Json) -> Built<'a> {
    let mut builder = Builder {
        guide,
        delimiters,
        totals: Totals::new(guide.standard, &guide.totals),
        levels: 0,
        built: Built::default(),
    };
    let names = guide.root.used_children().map(|child| child.name.as_str());
    builder.check_keys(document, names.chain([ENVELOPE]), "");
    builder.children(&guide.root, document, "", None);
    builder.built
}

pub fn member<'j>(object: &'j Json, name: &str) -> Option<&'j Json> {
    object.get(name).filter(|value| is_given(value))
}

/// Null and blank text count as absent.
fn is_given(value: &Json) -> bool {
    *value != Json::Null && value.as_text().is_none_or(|text| !text.trim().is_empty())
}

/// Whether any of the values within it passes a test.
fn has_leaf(value: &Json, test: fn(&Json) -> bool) -> bool {
    match value {
        Json::Object(members) => members.iter().any(|(_, value)| has_leaf(value, test)),
        Json::Array(items) => items.iter().any(|item| has_leaf(item, test)),
        leaf => test(leaf),
    }
}

/// Whether a mapping found nothing for an optional segment. An object with no null in it, such as `{}`, is what
/// reading gives for a segment that has only its qualifier, so that one is written.
fn is_left_out(node: &Node, object: &Json) -> bool {
    let Json::Object(members) = object else { return false };
    let qualifier = node.fields.iter().find(|field| node.is_qualifier(field)).map(|field| &field.name);
    let mut values = members.iter().filter(|(key, _)| Some(key) != qualifier).map(|(_, value)| value);
    node.usage == Usage::Optional
        && (node.max.is_none() || node.qualifier.is_some() && !node.is_level)
        && !node.fields.iter().any(|field| field.total.is_some() && field.usage == Usage::Required)
        && !values.clone().any(|value| has_leaf(value, is_given))
        && values.any(|value| has_leaf(value, |leaf| !is_given(leaf)))
}

/// The fields that are members of the segment's own object.
fn own_fields(node: &Node) -> impl Iterator<Item = &Field> + Clone {
    let is_nested = |field: &Field| {
        let whole = Position::of(field.position.element);
        field.position != whole && node.fields.iter().any(|other| other.position == whole)
    };
    node.fields.iter().filter(move |field| !field.name.is_empty() && !is_nested(field))
}

/// Whether the guide alone says all that a required segment must have, as for CTT and UNS.
fn writes_itself(node: &Node) -> bool {
    let mut required =
        own_fields(node).filter(|field| field.usage == Usage::Required && !node.is_qualifier(field)).peekable();
    node.usage == Usage::Required
        && required.peek().is_some()
        && required.all(|field| field.total.is_some() || field.default.is_some())
}

impl<'a> Builder<'a> {
    fn error(&mut self, path: String, reason: String) {
        if self.built.errors.len() < MAX_VIOLATIONS {
            self.built.errors.push((path, reason));
        }
    }

    /// False if it is no object.
    fn check_keys<'n>(&mut self, object: &Json, names: impl Iterator<Item = &'n str> + Clone, path: &str) -> bool {
        let Json::Object(members) = object else {
            self.error(path.to_owned(), format!("{} is not an object", object.brief()));
            return false;
        };
        for (key, _) in members.iter().filter(|(key, _)| !names.clone().any(|name| name == key)) {
            let key = format!("{key:.80}");
            self.error(
                below(path, &key),
                format!("the guide has no such name here{}", did_you_mean(&key, names.clone())),
            );
        }
        true
    }

    fn list<'j>(&mut self, value: &'j Json, path: &str) -> &'j [Json] {
        if let Json::Array(items) = value {
            return items;
        }
        self.error(path.to_owned(), format!("it may repeat, so it must be an array, not {}", value.brief()));
        &[]
    }

    /// `level` is the number of the HL that they are in.
    fn children(&mut self, node: &'a Node, object: &Json, path: &str, level: Option<usize>) {
        for child in node.used_children() {
            match member(object, &child.name) {
                Some(value) if child.max.is_some() => {
                    let path = below(path, &child.name);
                    for (index, item) in self.list(value, &path).iter().enumerate() {
                        self.segment(child, item, &format!("{path}[{index}]"), level);
                    }
                }
                Some(value) => self.segment(child, value, &below(path, &child.name), level),
                None if writes_itself(child) => {
                    self.segment(child, &Json::Object(Vec::new()), &below(path, &child.name), level);
                }
                None => {}
            }
        }
    }

    fn segment(&mut self, node: &'a Node, object: &Json, path: &str, mut level: Option<usize>) {
        let names = own_fields(node).map(|field| &*field.name).chain(node.used_children().map(|child| &*child.name));
        let errors = self.built.errors.len();
        self.check_keys(object, names, path);
        if is_left_out(node, object) {
            return;
        }
        let mut segment =
            Segment { has_separators_as_text: self.delimiters.edifact.is_none(), ..Segment::new(&node.tag, []) };
        for fields in node.elements() {
            let element = self.element(node, fields, object, path);
            segment.set(fields[0].position.element, element);
        }
        if node.is_level {
            self.levels += 1;
            segment.set(0, self.levels.to_string().as_str());
            segment.set(1, level.replace(self.levels).map(|parent| parent.to_string()).unwrap_or_default().as_str());
        }
        let is_empty = segment.elements.iter().all(Element::is_empty) && errors == self.built.errors.len();
        let (index, levels) = (self.built.segments.len(), self.levels);
        self.totals.add(&segment);
        self.built.segments.push(segment);
        self.built.sources.push((node, path.to_owned()));
        self.children(node, object, path, level);
        let is_required = |field: &Field| field.position == Position::of(3) && field.usage == Usage::Required;
        if node.is_level && node.fields.iter().any(is_required) && self.built.segments[index].text(3).is_empty() {
            self.built.segments[index].set(3, if self.levels > levels { "1" } else { "0" });
        }
        let is_alone = self.built.segments.len() == index + 1;
        if is_empty && is_alone && node.max.is_none() && !self.guide.totals.iter().any(|total| total.tag == node.tag) {
            self.built.segments.pop();
            self.built.sources.pop();
        } else if is_empty && self.delimiters.edifact.is_none() {
            self.error(path.to_owned(), format!("{} has no data, which X12 forbids", node.tag));
        }
    }

    fn element(&mut self, node: &Node, fields: &[Field], object: &Json, path: &str) -> Element {
        let first = &fields[0];
        if first.position.component.is_some() {
            return self.composite(node, fields, [object, object], path);
        }
        let value = member(object, &first.name);
        let occurrence = |builder: &mut Self, value: Option<&Json>, path: &str| match (first.kind, value) {
            (Kind::Composite, Some(value)) => {
                let names = fields[1..].iter().map(|field| &*field.name).filter(|name| !name.is_empty());
                builder.check_keys(value, names, path);
                builder.composite(node, &fields[1..], [object, value], path)
            }
            (Kind::Composite, None) => "".into(),
            _ => Element::Simple(builder.text(node, first, value, [object, object], || path.to_owned()).into()),
        };
        let path = below(path, &first.name);
        match value {
            Some(value) if first.max.is_some() => {
                let items = self.list(value, &path).iter().enumerate();
                let item = |(index, item): (usize, &Json)| {
                    occurrence(self, Some(item).filter(|it| is_given(it)), &format!("{path}[{index}]"))
                };
                Element::Repeated { repeat: items.map(item).collect() }
            }
            value => occurrence(self, value, &path),
        }
    }

    /// `objects` are that of the segment, and the one that has the components.
    fn composite(&mut self, node: &Node, fields: &[Field], objects: [&Json; 2], path: &str) -> Element {
        let mut parts = Vec::new();
        for field in fields {
            parts.resize(field.position.component.unwrap_or(0), String::new());
            let value = member(objects[1], &field.name);
            parts.push(self.text(node, field, value, objects, || below(path, &field.name)));
        }
        Element::composite(parts)
    }

    fn text(
        &mut self,
        node: &Node,
        field: &Field,
        value: Option<&Json>,
        objects: [&Json; 2],
        path: impl Fn() -> String,
    ) -> String {
        let total = self.totals.of(field).filter(|_| field.usage == Usage::Required);
        let text = match (value.filter(|_| !field.name.is_empty()), total) {
            (Some(value), _) => {
                self.format(node, field, value, objects).map_err(|why| format!("{} {why}", value.brief()))
            }
            (None, Some(total)) => total.and_then(|total| self.number(field, total)),
            (None, None) => Ok(constant(node, field).to_owned()),
        };
        let Delimiters { component, repeat, edifact, .. } = *self.delimiters;
        let is_simple = field.position.component.is_none() && field.max.is_none();
        let is_separator = |sign: char| is_simple && (sign == component || Some(sign) == repeat);
        let can_escape = self.delimiters.release().is_some();
        let is_unwritable = |sign: &char| {
            is_break(*sign)
                || self.delimiters.reserves(*sign) && !can_escape && (edifact.is_some() || !is_separator(*sign))
        };
        let text = text.and_then(|text| match text.chars().find(is_unwritable) {
            Some(sign) => Err(format!("holds {sign:?}, which cannot be escaped; change the value or the delimiters")),
            None => Ok(text),
        });
        let text = text.unwrap_or_else(|reason| {
            self.error(path(), format!("{}{} {reason}", node.tag, field.position));
            String::new()
        });
        if let Some(sign) = text.chars().find(|sign| edifact.is_none() && is_separator(*sign)) {
            let reason = || {
                format!(
                    "{}{} holds the separator {sign:?}, which not every receiver takes as text",
                    node.tag, field.position
                )
            };
            self.built.separator.get_or_insert_with(|| (path(), reason()));
        }
        text
    }

    fn number(&self, field: &Field, digits: Digits) -> Result<String, String> {
        digits.into_edi(field, self.delimiters.edifact.map_or('.', |marks| marks.decimal), self.guide.leading_zero)
    }

    fn format(&self, node: &Node, field: &Field, value: &Json, objects: [&Json; 2]) -> Result<String, String> {
        let text = value.as_text().ok_or("is neither text nor a number")?;
        let text = if field.keeps_padding() { text } else { text.trim() };
        let digits = || Digits::parse(text, &['.']).ok_or("is not a number");
        match field.kind {
            Kind::Implied(_) | Kind::Decimal => self.number(field, digits()?),
            Kind::Date | Kind::Time => {
                let format = node.fields.iter().find(|other| Some(other.position) == field.format);
                let code = format.map_or("", |format| {
                    let object = objects[usize::from(format.position.element == field.position.element)];
                    member(object, &format.name).and_then(Json::as_text).map_or(constant(node, format), str::trim)
                });
                let forms = dates::forms(field, code);
                let Some(first) = forms.clone().next() else {
                    let is_iso = text.get(..10).is_some_and(|date| dates::DATE.write(date).is_some());
                    let unknown =
                        || format!("cannot be converted to the format {}; give it as EDI has it", quoted(code));
                    return if is_iso { Err(unknown()) } else { Ok(text.to_owned()) };
                };
                let exact = forms.clone().filter(|form| form.iso.len() == text.len());
                let written = exact.chain(forms).find_map(|form| form.write(text));
                written
                    .ok_or_else(|| format!("is not of the form {}, or cannot be written as {}", first.iso, first.edi))
            }
            _ if matches!(value, Json::Number(_)) && text.contains(['e', 'E']) => {
                digits()?.into_edi(&Field::default(), '.', true)
            }
            _ => Ok(text.to_owned()),
        }
    }
}

/// What a field holds if the JSON has nothing for it: its default, or the qualifier.
fn constant<'g>(node: &'g Node, field: &'g Field) -> &'g str {
    let qualifier = node.qualifier.as_ref().filter(|it| it.position == field.position && field.name.is_empty());
    field.default.as_ref().or(qualifier.and_then(|it| it.codes.first())).map_or("", String::as_str)
}
