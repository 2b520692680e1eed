//! Cuts text into segments, by the delimiters that each interchange announces.

use std::borrow::Cow;

use encoding_rs::mem::{decode_latin1, encode_latin1_lossy};
use message_transform_api::prelude::*;

use super::delimiters::{Delimiters, EdifactMarks};
use super::segment::{Element, Segment, Text};
use super::standard::{Role, Standard};
use crate::formats::binary::refuse_binary;
use crate::formats::encoding::{Encoding, decode};
use crate::formats::lines::{count_breaks, is_break};
use crate::formats::{fail, quoted};
use crate::search::{self, Block};

/// A parsed segment takes many times the size of its text.
const MAX_SEGMENT_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Scanner<'a> {
    pub standard: Standard,
    text: &'a str,
    rest: &'a str,
    /// Whether each character of the text is a byte, to be decoded as its interchange declares.
    is_bytes: bool,
    encoding: Option<Encoding>,
    delimiters: Delimiters,
    /// The number and line of the latest segment, and an offset on that line.
    latest: (u64, u64, usize),
}

/// A payload as text.
pub(super) struct Source<'a> {
    pub text: Cow<'a, str>,
    /// Whether each character is still a byte. Each EDIFACT interchange declares its encoding, so the scanner decodes those.
    pub is_bytes: bool,
}

impl<'a> Source<'a> {
    pub fn decode(standard: Standard, bytes: &'a [u8], encoding: Option<&Encoding>) -> TransformResult<Self> {
        refuse_binary(bytes)?;
        let is_bytes = standard == Standard::Edifact && encoding.is_none() && Encoding::marked(bytes).is_none();
        let text = if is_bytes { decode_latin1(bytes) } else { decode(bytes, encoding, "encoding")? };
        Ok(Self { text, is_bytes })
    }
}

/// What may stand between segments: indentation, the marks of joined files, and the fill of a last block.
fn is_filler(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{1a}' | '\0')
}

impl<'a> Scanner<'a> {
    pub fn new(standard: Standard, text: &'a str, is_bytes: bool) -> Self {
        let delimiters = Delimiters::usual(standard);
        Self { standard, text, rest: text, is_bytes, encoding: None, delimiters, latest: (0, 1, 0) }
    }

    fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    fn take(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let character = characters.next()?;
        self.rest = characters.as_str();
        Some(character)
    }

    /// The next character that is not the break of a wrapped line.
    fn take_unwrapped(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start_matches(is_break);
        self.take()
    }

    fn take_tag(&mut self, tag: &str) -> bool {
        let before = self.rest;
        let is_there = tag.chars().all(|wanted| self.take_unwrapped() == Some(wanted));
        self.rest = if is_there { self.rest } else { before };
        is_there
    }

    /// A segment that starts here and has nothing in it yet.
    fn begin(&mut self) -> Segment {
        let ((number, line, earlier), start) = (self.latest, self.offset());
        let breaks = match self.text.as_bytes()[earlier..start] {
            [b'!'..=b'~'] => 0,
            [b'!'..=b'~', b'\n'] => 1,
            _ => count_breaks(&self.text[earlier..start]),
        };
        self.latest = (number + 1, line + breaks, start);
        Segment { number: self.latest.0, line: self.latest.1, span: start..start, ..Segment::default() }
    }

    /// The header of the next interchange, with its delimiters. `None` at the end of the text.
    pub fn header(&mut self) -> TransformResult<Option<Segment>> {
        let terminator = self.delimiters.segment;
        self.rest = self.rest.trim_start_matches(|character| is_filler(character) || character == terminator);
        if self.rest.is_empty() {
            return Ok(None);
        }
        let mut header = self.begin();
        let read = match self.standard {
            Standard::X12 => self.read_isa(&mut header),
            Standard::Edifact => self.read_unb(&mut header),
        };
        read.and_then(|()| self.delimiters.check()).map_err(|error| error.at(format_args!("line {}", header.line)))?;
        header.span.end = self.offset();
        header.delimiters = Some(Box::new(self.delimiters));
        self.encoding = self.is_bytes.then(|| self.standard.encoding(&header));
        self.decode(header).map(Some)
    }

    fn expected<T>(&self, tag: &str) -> TransformResult<T> {
        let hint = if self.rest.chars().take(4).any(|character| character == '\0') {
            "; if it is UTF-16, set `encoding`"
        } else {
            ""
        };
        let found: String = self.rest.chars().take(20).collect();
        fail(format!("an interchange starts with {tag}, not {}{hint}", quoted(&found)))
    }

    /// Splits at separators, since senders and mail programs collapse the padding that fixes ISA's offsets.
    fn read_isa(&mut self, header: &mut Segment) -> TransformResult {
        if !self.take_tag("ISA") {
            return self.expected("ISA");
        }
        let incomplete = || TransformError::failed("ISA does not have its 16 elements and a terminator");
        let element = self.take_unwrapped().ok_or_else(incomplete)?;
        header.tag = "ISA".into();
        for _ in 0..15 {
            let (value, after) = self.rest.split_once(element).ok_or_else(incomplete)?;
            header.elements.push(value.replace(is_break, "").trim_end().into());
            self.rest = after;
        }
        let component = self.take_unwrapped().filter(|sign| !sign.is_ascii_alphanumeric()).ok_or_else(incomplete)?;
        header.elements.push(Element::Simple(component.into()));
        let is_separator = |sign: &char| !sign.is_ascii_alphanumeric() && self.standard.has_repeats(header);
        let repeat = header.text(10).parse().ok().filter(is_separator);
        let segment = self.take_terminator().ok_or_else(incomplete)?;
        self.delimiters = Delimiters { element, component, repeat, segment, edifact: None };
        Ok(())
    }

    /// A line break is the terminator only if a tag follows it. Otherwise the line was wrapped just there.
    fn take_terminator(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start_matches(' ');
        let after_breaks = self.rest.trim_ascii_start();
        if !self.rest.starts_with(is_break) {
            self.take()
        } else if after_breaks.starts_with(|next: char| !next.is_ascii_alphanumeric()) {
            self.rest = after_breaks;
            self.take()
        } else {
            let is_bare_return = self.rest.starts_with('\r') && !self.rest.trim_start_matches('\r').starts_with('\n');
            self.take().map(|_| if is_bare_return { '\r' } else { '\n' })
        }
    }

    fn read_unb(&mut self, header: &mut Segment) -> TransformResult {
        let mut delimiters = Delimiters::usual(Standard::Edifact);
        if self.take_tag("UNA") {
            delimiters = self.read_una().map_or_else(|| fail("UNA must be followed by six characters"), Ok)?;
            self.rest = self.rest.trim_start_matches(is_filler);
        } else if self.rest.starts_with("UNB\u{1d}") {
            // The defaults of syntax level B.
            (delimiters.element, delimiters.component, delimiters.segment) = ('\u{1d}', '\u{1f}', '\u{1c}');
            delimiters.edifact = Some(EdifactMarks { release: None, decimal: '.' });
        }
        // Only the version in UNB says whether this character is a repetition separator.
        self.delimiters = Delimiters { repeat: None, ..delimiters };
        self.delimiters.check().map_err(|error| error.at("UNA"))?;
        let start = self.rest;
        self.read_segment(header)?;
        if header.tag != "UNB" {
            self.rest = start;
            return self.expected("UNB");
        }
        if !self.standard.has_repeats(header) {
            return Ok(());
        }
        (self.delimiters, self.rest) = (delimiters, start);
        header.elements.clear();
        self.read_segment(header)
    }

    fn read_una(&mut self) -> Option<Delimiters> {
        let [component, element, decimal, release, repeat] = [(); 5].map(|()| self.take_unwrapped());
        let used = |sign: char| (sign != ' ').then_some(sign);
        let edifact = Some(EdifactMarks { release: used(release?), decimal: decimal? });
        let segment = self.take_terminator()?;
        Some(Delimiters { element: element?, component: component?, repeat: used(repeat?), segment, edifact })
    }

    /// The next segment within an interchange. `None` at the end of the text.
    pub fn segment(&mut self) -> TransformResult<Option<Segment>> {
        self.next_segment(false)
    }

    /// As `segment`, but one that is no part of an envelope may come without its elements.
    pub fn outline(&mut self) -> TransformResult<Option<Segment>> {
        self.next_segment(true)
    }

    fn next_segment(&mut self, is_outline: bool) -> TransformResult<Option<Segment>> {
        let terminator = self.delimiters.segment;
        self.rest = self.rest.trim_start_matches(|character| is_filler(character) || character == terminator);
        if self.rest.is_empty() {
            return Ok(None);
        }
        let mut segment = self.begin();
        if self.read_plain(&mut segment, is_outline).is_some() {
            return Ok(Some(segment));
        }
        self.read_segment(&mut segment).or_else(|error| segment.fail(error))?;
        segment.span.end = self.offset();
        self.decode(segment).map(Some)
    }

    /// Reads the usual segment, which is ASCII on one line with no release character or repeat, by cutting it.
    fn read_plain(&mut self, segment: &mut Segment, is_outline: bool) -> Option<()> {
        let Delimiters { element, component, repeat, segment: terminator, .. } = self.delimiters;
        // A delimiter that is not ASCII is no byte of such a segment.
        let byte = |mark: Option<char>| mark.filter(char::is_ascii).map_or(0xff, |mark| mark as u8);
        let stops = [byte(Some(terminator)), byte(repeat), byte(self.delimiters.release()), b'\r', b'\n'];
        let rest = self.rest;
        let end = search::first(rest.as_bytes(), 0, |block| block.any_of(stops) | block.within(0x80, 0xff));
        let after =
            rest[end..].strip_prefix(terminator).filter(|_| end <= MAX_SEGMENT_BYTES && terminator.is_ascii())?;
        // It ends at the terminator at the latest.
        let next = |from, mark| search::first(rest.as_bytes(), from, |block: Block| block.any_of([mark, stops[0]]));
        let (element, mut start) = (byte(Some(element)), 0);
        let mut part = || {
            let text = (start <= end).then(|| &rest[start..next(start, element)])?;
            start += text.len() + 1;
            Some(text)
        };
        segment.tag = part()?.into();
        let is_data = || {
            self.standard.role(&segment.tag) == Role::Data
                && !self.standard.header_extensions().contains(&&*segment.tag)
        };
        if !is_outline || !is_data() {
            let has_components = next(0, byte(Some(component))) < end;
            segment.elements.reserve(8);
            while let Some(text) = part() {
                let is_composite = has_components && text.contains(component);
                segment.elements.push(if is_composite {
                    Element::composite(text.split(component))
                } else {
                    text.into()
                });
            }
        }
        // It has no line break to count, unless that is its terminator.
        self.latest.2 += end;
        self.rest = after;
        segment.span.end = self.offset();
        Some(())
    }

    fn read_segment(&mut self, segment: &mut Segment) -> TransformResult {
        let Delimiters { element, component, repeat, segment: terminator, .. } = self.delimiters;
        let mut value = Text::new();
        let mut components = Vec::new();
        let mut repeats = Vec::new();
        let mut is_tag = true;
        let indentation = self.indentation();
        loop {
            let next = self.take();
            let is_end = next.is_none_or(|next| next == terminator || is_break(next) && is_break(terminator));
            match next.filter(|_| !is_end) {
                Some(next) if is_break(next) => self.skip_indentation(indentation),
                Some(next) if Some(next) == self.delimiters.release() => {
                    value.push(self.take_released().unwrap_or(next))
                }
                Some(next) if next != element && (is_tag || next != component && Some(next) != repeat) => {
                    value.push(next)
                }
                Some(next) if next == component => components.push(std::mem::take(&mut value)),
                Some(next) if Some(next) == repeat => repeats.push(occurrence(&mut components, &mut value)),
                _ if std::mem::take(&mut is_tag) => segment.tag = std::mem::take(&mut value),
                _ if repeats.is_empty() => segment.elements.push(occurrence(&mut components, &mut value)),
                _ => {
                    repeats.push(occurrence(&mut components, &mut value));
                    segment.elements.push(Element::Repeated { repeat: std::mem::take(&mut repeats) });
                }
            }
            if is_end {
                return Ok(());
            }
            if self.offset() - segment.span.start > MAX_SEGMENT_BYTES {
                return fail(format!("there is no terminator {terminator:?} within {MAX_SEGMENT_BYTES} bytes"));
            }
        }
    }

    /// Within a segment, after a line break. A line may have been wrapped just before a space of the data,
    /// so spaces are indentation only where they repeat that of the segment's first line.
    fn skip_indentation(&mut self, own: &str) {
        let is_indented = !own.is_empty() && self.rest.starts_with(own);
        let is_tab = |tab| tab == '\t' && !self.delimiters.reserves(tab);
        self.rest = self.rest.trim_start_matches(|next| is_tab(next) || is_indented && next == ' ');
    }

    /// The spaces and tabs between the start of the line and here, if there is nothing else.
    fn indentation(&self) -> &'a str {
        let before = &self.text[..self.offset()];
        let earlier = before.trim_end_matches([' ', '\t']);
        if earlier.ends_with(is_break) { &before[earlier.len()..] } else { "" }
    }

    /// The character after a release character, if it needs releasing. Before any other, the sender meant
    /// a question mark. `*` counts in every version, since some senders release it regardless.
    fn take_released(&mut self) -> Option<char> {
        let before = self.rest;
        let next = if is_break(self.delimiters.segment) { self.take() } else { self.take_unwrapped() };
        let released = next.filter(|next| !is_break(*next) && (self.delimiters.reserves(*next) || *next == '*'));
        self.rest = if released.is_some() { self.rest } else { before };
        released
    }

    fn decode(&self, mut segment: Segment) -> TransformResult<Segment> {
        let Some(encoding) = self.encoding.as_ref().filter(|_| !self.text[segment.span.clone()].is_ascii()) else {
            return Ok(segment);
        };
        // The values, since a wrapped line may break within a character.
        let values = segment.values().collect::<Vec<_>>().join(" ");
        let misdecoded = encoding.utf8_warning(&encode_latin1_lossy(&values));
        segment.misdecoded = misdecoded.map(|status| Box::new(segment.warning(&status.code, &status.text)));
        if segment.elements.iter_mut().all(|element| decode_element(element, encoding)) {
            return Ok(segment);
        }
        segment.fail(format_args!(
            "the bytes are not {}, as UNB declares; set `encoding` to the sender's, such as utf-8",
            encoding.name()
        ))
    }
}

fn occurrence(components: &mut Vec<Text>, last: &mut Text) -> Element {
    let last = std::mem::take(last);
    if components.is_empty() {
        return Element::Simple(last);
    }
    components.push(last);
    Element::Composite(std::mem::take(components))
}

/// Whether all of it could be decoded.
fn decode_element(element: &mut Element, encoding: &Encoding) -> bool {
    let decode = |value: &mut Text| {
        let decoded = encoding.try_decode(&encode_latin1_lossy(value)).map(Text::from);
        decoded.map(|text| *value = text).is_some()
    };
    match element {
        Element::Simple(value) => decode(value),
        Element::Composite(values) => values.iter_mut().all(decode),
        Element::Repeated { repeat } => repeat.iter_mut().all(|element| decode_element(element, encoding)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn cutting_gives_what_reading_each_character_gives(text in "[A-C1*>+: ]{0,40}[?^é\\n]?[a*:]{0,3}[~'\\n]Z[~']", is_x12: bool) {
            let scanner = Scanner::new(if is_x12 { Standard::X12 } else { Standard::Edifact }, &text, false);
            let (mut cutter, mut reader, mut cut, mut read) = (scanner.clone(), scanner, Segment::default(), Segment::default());
            if cutter.read_plain(&mut cut, false).is_some() {
                reader.read_segment(&mut read).unwrap();
                prop_assert_eq!((cut.tag, cut.elements, cutter.rest), (read.tag, read.elements, reader.rest));
            }
        }
    }
}
