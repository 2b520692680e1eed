//! Turns segments into bytes.

use message_transform_api::prelude::*;

use super::delimiters::Delimiters;
use super::isa;
use super::segment::{Element, Segment};
use super::standard::{Level, Role, Standard};
use crate::formats::encoding::Encoding;
use crate::formats::lines::{LineEnding, is_break};
use crate::formats::{fail, quoted};

pub(super) struct Printer<'a> {
    pub standard: Standard,
    /// If absent, each interchange is written in the encoding that it declares.
    pub encoding: Option<&'a Encoding>,
    pub line_ending: LineEnding,
    /// Whether to write UNA even for the usual delimiters.
    pub una: bool,
    /// Whether it answers a sender, whose own names and delimiters must go back as they came.
    pub is_reply: bool,
}

impl Printer<'_> {
    /// Each segment that has delimiters starts an interchange, or a fragment with no envelope.
    pub fn print(&self, segments: &[Segment]) -> TransformResult<Vec<u8>> {
        let mut text = String::new();
        let mut bytes = Vec::new();
        for interchange in segments.chunk_by(|_, next| next.delimiters.is_none()) {
            let header = &interchange[0];
            let is_enveloped = self.standard.role(&header.tag) == Role::Opens(Level::Interchange);
            let declared = if is_enveloped { self.standard.encoding(header) } else { Encoding::default() };
            let encoding = self.encoding.unwrap_or(&declared);
            // A delimiter may be any byte, such as 0x85, also one that is no character of the encoding.
            let superset = encoding.superset();
            let delimiters = header.delimiters.as_deref().copied().unwrap_or(Delimiters::usual(self.standard));
            let mut delimiters = delimiters.map(|sign| superset.character_or_byte(sign));
            let mut usual = Delimiters::usual(self.standard);
            if !is_enveloped || !self.standard.has_repeats(header) {
                (delimiters.repeat, usual.repeat) = (None, None);
            }
            delimiters.check().map_err(|error| error.at("delimiters"))?;
            if is_enveloped {
                self.check_single_bytes(&delimiters, encoding)?;
            }
            let can_write = |character| {
                encoding.holds(character)
                    || (self.is_reply || delimiters.reserves(character)) && superset.holds(character)
            };
            if let Some(marks) = delimiters.edifact.filter(|_| self.una || delimiters != usual) {
                let Delimiters { component, element, repeat, .. } = delimiters;
                text += "UNA";
                text.extend([component, element, marks.decimal, marks.release.unwrap_or(' '), repeat.unwrap_or(' ')]);
                self.end_segment(&delimiters, &mut text);
            }
            for segment in interchange {
                let start = text.len();
                self.push_segment(segment, &delimiters, &superset, &mut text)?;
                if let Some(character) = text[start..].chars().find(|character| !can_write(*character)) {
                    let hint =
                        if self.encoding.is_none() { "; UNB can declare another, such as UNOC or UNOW" } else { "" };
                    return segment.fail(format_args!("the encoding {} has no {character:?}{hint}", encoding.name()));
                }
            }
            if self.encoding.is_none() {
                bytes.extend(superset.encode(std::mem::take(&mut text), false)?);
            }
        }
        self.encoding.map_or(Ok(bytes), |encoding| encoding.superset().encode(text, false))
    }

    /// Receivers take the delimiters from ISA or UNA by their offsets, before they decode anything.
    fn check_single_bytes(&self, delimiters: &Delimiters, encoding: &Encoding) -> TransformResult {
        let is_exempt = self.is_reply || self.standard == Standard::Edifact && self.encoding.is_some();
        match delimiters.reserved().find(|sign| !is_exempt && isa::length(&sign.to_string(), encoding) > 1) {
            Some(sign) => fail(format!(
                "delimiters: {sign:?} takes several bytes in {}; change it, or set a single-byte `encoding`",
                encoding.name()
            )),
            None => Ok(()),
        }
    }

    fn push_segment(
        &self,
        segment: &Segment,
        delimiters: &Delimiters,
        encoding: &Encoding,
        text: &mut String,
    ) -> TransformResult {
        let is_isa = self.standard == Standard::X12 && segment.tag == "ISA";
        let elements = without_trailing(&segment.elements, Element::is_empty);
        if is_isa && elements.len() > isa::WIDTHS.len() {
            return segment.fail("it has more than 16 elements");
        }
        *text += &segment.tag;
        for index in 0..if is_isa { isa::WIDTHS.len() } else { elements.len() } {
            text.push(delimiters.element);
            let pushed = match elements.get(index).filter(|_| !is_isa) {
                None => isa::element(segment, index, delimiters, encoding, self.is_reply).map(|value| *text += &value),
                Some(Element::Simple(value)) if segment.has_separators_as_text => {
                    push_value(value, &Delimiters { component: delimiters.element, repeat: None, ..*delimiters }, text)
                }
                Some(element) => push_element(element, delimiters, text),
            };
            pushed.or_else(|error| segment.fail(format_args!("{}{:02}: {error}", segment.tag, index + 1)))?;
        }
        self.end_segment(delimiters, text);
        Ok(())
    }

    fn end_segment(&self, delimiters: &Delimiters, text: &mut String) {
        match (is_break(delimiters.segment), self.line_ending) {
            (true, LineEnding::Lf | LineEnding::Crlf) => {}
            _ => text.push(delimiters.segment),
        }
        *text += self.line_ending.as_str();
    }
}

/// Both standards leave out trailing separators.
fn without_trailing<T>(items: &[T], is_empty: impl Fn(&T) -> bool) -> &[T] {
    &items[..items.iter().rposition(|item| !is_empty(item)).map_or(0, |last| last + 1)]
}

fn push_element(element: &Element, delimiters: &Delimiters, text: &mut String) -> TransformResult {
    match element {
        Element::Simple(value) => push_value(value, delimiters, text),
        Element::Composite(values) => {
            without_trailing(values, |value| value.is_empty()).iter().enumerate().try_for_each(|(index, value)| {
                text.extend((index > 0).then_some(delimiters.component));
                push_value(value, delimiters, text)
            })
        }
        Element::Repeated { repeat } => {
            without_trailing(repeat, Element::is_empty).iter().enumerate().try_for_each(|(index, element)| {
                match (index, delimiters.repeat) {
                    (0, _) => {}
                    (_, Some(separator)) => text.push(separator),
                    (_, None) => {
                        return fail("a repeat needs `delimiters.repeat`, and X12 from 00402 or EDIFACT syntax 4");
                    }
                }
                push_element(element, delimiters, text)
            })
        }
    }
}

fn push_value(value: &str, delimiters: &Delimiters, text: &mut String) -> TransformResult {
    for character in value.chars() {
        if is_break(character) {
            return fail(format!("{} holds a line break, which a reader would drop", quoted(value)));
        }
        if delimiters.reserves(character) {
            let Some(release) = delimiters.release() else {
                let advice = "change the value or the document's `delimiters`";
                return fail(format!(
                    "{} holds the delimiter {character:?}, which cannot be escaped; {advice}",
                    quoted(value)
                ));
            };
            text.push(release);
        }
        text.push(character);
    }
    Ok(())
}
