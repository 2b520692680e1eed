//! Writes a drafted guide's lines.

use std::collections::{HashMap, HashSet};

use super::loops::Draft;
use super::{Sample, customs, values};
use crate::formats::edi::guide::elements::{components, is_blank, joined, repeats};
use crate::formats::edi::guide::model::{Field, Position, Total};
use crate::formats::edi::guide::numbers::Digits;
use crate::formats::edi::guide::totals::Totals;
use crate::formats::edi::segment::Element;
use crate::formats::edi::standard::Standard;

/// Fewer rounds than this say little about what is required.
const FEW: usize = 3;
const HASH_DIGITS: usize = 10;

pub struct Text<'a> {
    pub standard: Standard,
    pub samples: &'a [Sample],
    pub text: String,
    /// Whether a number had a zero before its point.
    pub has_leading_zero: bool,
}

impl Text<'_> {
    fn line(&mut self, depth: usize, words: &str, doubts: &[String]) {
        let line = format!("{}{words}", "  ".repeat(depth));
        self.text += &if doubts.is_empty() {
            format!("{line}\n")
        } else {
            format!("{line:50} # unsure: {}\n", doubts.join("; "))
        };
    }

    pub fn block(&mut self, drafts: &[Draft], depth: usize) {
        let plain_name = |draft: &Draft| {
            let tag = &draft.segments[0].tag;
            draft.variant.map_or(tag.to_string(), |(_, code)| format!("{tag}_{code}")).to_lowercase()
        };
        let (mut uses, mut places) = (HashMap::new(), HashMap::new());
        drafts.iter().for_each(|draft| *places.entry(plain_name(draft)).or_insert(0) += 1);
        for draft in drafts {
            let (tag, name) = (&draft.segments[0].tag, plain_name(draft));
            let earlier = uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            let mut words = if *earlier == 1 { format!("{tag} {name}") } else { format!("{tag} {name}_no{earlier}") };
            let (seen, of) = draft.seen;
            words += if seen == of { " required" } else { "" };
            words += if draft.is_list { " many" } else { "" };
            words.extend(draft.variant.map(|(position, code)| format!(" when {position}={code}")));
            let doubts = [
                (places[&name] > 1).then(|| format!("the samples have it in {} places, so map each", places[&name])),
                (seen == of && of < FEW).then(|| format!("required by {seen} of {of}")),
                draft.is_guessed_loop.then(|| "a loop, since these segments repeat together".to_owned()),
            ];
            self.line(depth, &words, &Vec::from_iter(doubts.into_iter().flatten()));
            let count = draft.segments.iter().map(|segment| segment.elements.len()).max().unwrap_or(0);
            (if tag == "HL" { 2 } else { 0 }..count.min(99)).for_each(|index| self.element(draft, index, depth + 1));
            self.block(&draft.children, depth + 1);
        }
    }

    fn element(&mut self, draft: &Draft, index: usize, depth: usize) {
        let all = draft.segments.iter().filter_map(|segment| segment.elements.get(index));
        let syntax = &self.samples[0].syntax;
        let written: Vec<&Element> = all.filter(|element| !syntax.lacks_text(element)).collect();
        let elements: Vec<&Element> = written.iter().copied().filter(|element| !is_blank(element)).collect();
        let occurrences: Vec<_> = elements.iter().flat_map(|it| repeats(it)).filter(|it| !is_blank(it)).collect();
        let used = |element: &&Element| components(element).iter().rposition(|part| !part.trim().is_empty());
        let last = occurrences.iter().filter_map(used).max().unwrap_or(0);
        let is_list = elements.iter().any(|element| repeats(element).len() > 1);
        let whole = Position::of(index);
        let of = draft.segments.len();
        // X12 cannot escape a separator, so one may just as well be text.
        let is_doubtful = self.standard == Standard::X12 && written.iter().any(|it| !matches!(it, Element::Simple(_)));
        let has_components = written.iter().flat_map(|it| repeats(it)).any(|it| components(it).len() > 1);
        let has_only_empty_parts = last == 0 && (has_components || !is_list);
        if is_doubtful && (has_only_empty_parts || occurrences.iter().any(|it| looks_like_text(components(it)))) {
            let texts: Vec<_> = written.iter().map(|it| joined(it, &syntax.delimiters).into_owned()).collect();
            let doubt = Some("it holds a separator, and may be a composite");
            return self.field(draft, whole, &texts, (texts.len() == of, false), depth, doubt);
        }
        let doubt = is_doubtful.then_some("it may be part of a text that holds a separator");
        let part = |element: &Element, component: usize| {
            components(element).get(component).map(ToString::to_string).unwrap_or_default()
        };
        let column = |component| {
            Vec::from_iter(occurrences.iter().map(|it| part(it, component)).filter(|it| !it.trim().is_empty()))
        };
        if last == 0 {
            return self.field(draft, whole, &column(0), (elements.len() == of, is_list), depth, doubt);
        }
        if is_list {
            let usage = if elements.len() == of { " required" } else { "" };
            self.line(depth, &format!("{whole} {} composite{usage} many", name(draft, whole)), &[]);
        }
        for component in 0..=last.min(98) {
            let values = column(component);
            let is_required = values.len() == if is_list { occurrences.len() } else { of };
            self.field(
                draft,
                Position::within(index, component),
                &values,
                (is_required, false),
                depth + usize::from(is_list),
                doubt,
            );
        }
    }

    fn field(
        &mut self,
        draft: &Draft,
        position: Position,
        values: &[String],
        (is_required, is_list): (bool, bool),
        depth: usize,
        doubt: Option<&str>,
    ) {
        let is_qualifier =
            |(own, _): (Position, _)| own.element == position.element && position.component.unwrap_or(0) == 0;
        if values.is_empty() || draft.variant.is_some_and(is_qualifier) {
            return;
        }
        let tag = draft.segments[0].tag.as_str();
        let marks = if self.standard == Standard::X12 { &['.'][..] } else { &['.', ','] };
        let mut guess = values::guess(values, customs::kind(self.standard, tag, position), marks);
        let format = Position::within(0, 2);
        let dates = draft.segments.iter().map(|segment| (position.value(segment), format.value(segment)));
        if tag == "DTM" && position == Position::within(0, 1) && values::are_coded_dates(dates) {
            guess = values::Guess { kind: format!("DT format {format}"), codes: Vec::new(), doubt: None };
        } else if tag == "DTM" && position == format && values.iter().all(|code| values::is_code(code)) {
            guess = values::Guess { kind: "ID 1/3".to_owned(), codes: Vec::new(), doubt: None };
        } else if tag == "HL" && position == Position::of(3) {
            guess = if self.samples.iter().all(has_true_child_codes) {
                values::Guess { kind: "ID 1/1".to_owned(), codes: vec!["0".to_owned(), "1".to_owned()], doubt: None }
            } else {
                let doubt = Some("it does not always say whether the level has children; ID would check that");
                values::Guess { kind: "AN".to_owned(), codes: Vec::new(), doubt }
            };
        }
        let is_number = guess.kind.starts_with("R ") || guess.kind.starts_with("N0 ");
        self.has_leading_zero |=
            is_number && values.iter().any(|value| value.trim_start_matches('-').starts_with("0."));
        let total = self.total(draft, position).filter(|_| is_number);
        // The samples bear a total out.
        let doubts = [doubt, guess.doubt.filter(|_| total.is_none())];
        let mut words = format!("{position} {} ", name(draft, position));
        words += &match total {
            Some(Total { tag, hashed: Some(hashed) }) => format!("R 1/{HASH_DIGITS} hash {tag} {hashed}"),
            Some(Total { tag, hashed: None }) => format!("{} counts {tag}", guess.kind),
            None => guess.kind,
        };
        words += if is_required { " required" } else { "" };
        words += if is_list { " many" } else { "" };
        words.extend((!guess.codes.is_empty()).then(|| format!(" codes {}", guess.codes.join(" "))));
        self.line(depth, &words, &Vec::from_iter(doubts.into_iter().flatten().map(str::to_owned)));
    }

    /// The total that this element holds in every sample.
    fn total(&self, draft: &Draft, position: Position) -> Option<Total> {
        let tag = draft.segments[0].tag.as_str();
        let (tags, hashed) = match (tag, position.element, draft.variant) {
            ("CTT", 0, _) | ("CNT", 0, Some((_, "2"))) => (&customs::COUNTED[..], None),
            ("CTT", 1, _) => (&customs::HASHED[..], Some(Position::of(1))),
            _ => return None,
        };
        tags.iter().map(|tag| Total { tag: (*tag).to_owned(), hashed }).find(|total| {
            let field = Field { total: Some(total.clone()), length: Some((1, HASH_DIGITS)), ..Field::default() };
            let holds = |sample: &Sample| {
                let mut totals = Totals::new(self.standard, std::slice::from_ref(total));
                sample.body.iter().all(|segment| {
                    totals.add(segment);
                    let is_own = segment.tag == tag && draft.variant.is_none_or(|(at, code)| at.value(segment) == code);
                    !is_own
                        || position.value(segment).is_empty()
                        || Digits::parse(position.value(segment), &[]).is_some_and(
                            |value| matches!(totals.of(&field), Some(Ok(total)) if total.has_value_of(&value)),
                        )
                })
            };
            self.samples.iter().flat_map(|sample| &sample.body).any(|it| it.tag == total.tag)
                && self.samples.iter().all(holds)
        })
    }
}

/// Composites hold codes and numbers, unlike a sentence, an address on the web or a time of day.
fn looks_like_text(parts: &[impl std::ops::Deref<Target = str>]) -> bool {
    let is_coded = |sign: char| sign.is_ascii_uppercase() || sign.is_ascii_digit() || matches!(sign, '.' | '-');
    let is_time = parts.iter().all(|part| part.len() <= 2 && part.parse::<u8>().is_ok());
    parts.iter().any(|part| part.contains(' ')) || parts.len() > 1 && (is_time || !parts[0].chars().all(is_coded))
}

/// Whether each HL04 says rightly if its level has children.
fn has_true_child_codes(sample: &Sample) -> bool {
    let mut levels = sample.body.iter().filter(|segment| segment.tag == "HL");
    let parents: HashSet<_> = levels.clone().map(|level| level.text(1).trim_start_matches('0')).collect();
    levels.all(|level| {
        let wanted = if parents.contains(level.text(0).trim_start_matches('0')) { "1" } else { "0" };
        level.elements.get(3).is_none_or(|code| sample.syntax.lacks_text(code) || *code == wanted.into())
    })
}

fn name(draft: &Draft, position: Position) -> String {
    format!("{}{position}", draft.segments[0].tag).to_lowercase().replace('.', "_")
}
