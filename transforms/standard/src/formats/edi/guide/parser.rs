//! Reads a guide. Each line adds an entry or changes one, so `extends` and `like` start from a copy.

use std::rc::Rc;

use message_transform_api::did_you_mean;
use message_transform_api::prelude::*;

use super::consistency;
use super::model::{
    Condition, Demand, Field, Guide, Kind, MAX_DEPTH, MAX_ENTRIES, Node, Origin, Position, Qualifier, Total, Usage,
};
use super::outline::{self, Line};
use crate::formats::edi::standard::{Role, Standard};

const HEADINGS: [&str; 6] = ["x12", "edifact", "extends", "version", "group", "fractions"];
const CONDITIONS: [&str; 4] = ["together", "at-least-one", "at-most-one", "if"];
const SEGMENT_WORDS: [&str; 10] =
    ["required", "optional", "unused", "once", "many", "max", "when", "like", "after", "before"];
const ELEMENT_WORDS: [&str; 14] = [
    "required",
    "optional",
    "unused",
    "once",
    "many",
    "max",
    "composite",
    "codes",
    "decimals",
    "format",
    "ref",
    "default",
    "counts",
    "hash",
];
const MAX_EXTENDS: usize = 10;
/// Siblings are compared with each other, and with each segment that is read.
const MAX_SIBLINGS: usize = 1000;

/// Gives the bytes of a resource.
pub type Load<'a> = &'a dyn Fn(&str) -> TransformResult<Vec<u8>>;

pub fn parse(name: &str, load: Load) -> TransformResult<Guide> {
    let mut parser = Parser::of_file(name, &load(name)?, load, &mut Vec::new())?;
    parser.guide.name = name.to_owned();
    consistency::finish(parser.guide)
}

struct Parser {
    guide: Guide,
    /// The segments of each name that were described last, for `like`.
    described: foldhash::HashMap<String, Rc<Node>>,
    entries: usize,
}

/// The words of a line that are still to be read.
struct Words<'a> {
    origin: &'a Origin,
    rest: &'a [&'a str],
}

impl<'a> Words<'a> {
    fn after_first(line: &'a Line) -> Self {
        Self { origin: &line.origin, rest: &line.words[1..] }
    }

    fn next(&mut self) -> Option<&'a str> {
        self.rest.split_off_first().copied()
    }

    fn next_if(&mut self, is_wanted: impl Fn(&str) -> bool) -> Option<&'a str> {
        self.rest.first().filter(|word| is_wanted(word))?;
        self.next()
    }

    fn value<T>(&mut self, wanted: &str, read: impl FnOnce(&'a str) -> Option<T>) -> TransformResult<T> {
        let Some(word) = self.next() else { return self.origin.fail(format_args!("{wanted} must follow")) };
        read(word).map_or_else(|| self.origin.fail(format_args!("`{word:.80}` is not {wanted}")), Ok)
    }

    fn name(&mut self, keywords: &[&str]) -> TransformResult<&'a str> {
        self.value("a name, such as `ship_to`", |word| {
            let is_name = word.starts_with(|first: char| first.is_alphabetic() || first == '_')
                && word.chars().all(|sign| sign.is_alphanumeric() || sign == '_');
            (is_name && !keywords.contains(&word)).then_some(word)
        })
    }

    fn position(&mut self) -> TransformResult<Position> {
        self.value("a position, such as 03 or 02.1", Position::parse)
    }

    /// Up to the next lengths, or the next word that is a keyword or may be a mistyped one.
    fn codes(&mut self) -> Vec<String> {
        let is_code = |word: &str| {
            let lower = word.bytes().filter(u8::is_ascii_lowercase).count();
            let is_word = word.len() > 1 && lower == word.len() || word.len() > 3 && lower == word.len() - 1;
            // MAX and REF may well be codes.
            let is_keyword = (word.len() > 3 || lower > 0)
                && SEGMENT_WORDS.iter().chain(&ELEMENT_WORDS).any(|keyword| keyword.eq_ignore_ascii_case(word));
            !is_word && !is_keyword && lengths(word).is_none()
        };
        std::iter::from_fn(|| self.next_if(is_code)).map(str::to_owned).collect()
    }

    /// `01`, or `01=ST` and any more codes.
    fn qualifier(&mut self) -> TransformResult<Qualifier> {
        let (position, first) = self.value("a position with any codes, such as 01=ST", |word| {
            let (position, code) = word.split_once('=').map_or((word, None), |(left, code)| (left, Some(code)));
            Position::parse(position).zip((code != Some("")).then_some(code))
        })?;
        let codes = first.map(|first| [vec![first.to_owned()], self.codes()].concat()).unwrap_or_default();
        Ok(Qualifier { position, codes })
    }

    /// Reads a word that segments and elements share. False if it is none of them.
    fn usage(&mut self, word: &str, usage: &mut Usage, max: &mut Option<usize>) -> TransformResult<bool> {
        match word {
            "required" => *usage = Usage::Required,
            "optional" => *usage = Usage::Optional,
            "unused" => *usage = Usage::Unused,
            "once" => *max = None,
            "many" => *max = Some(usize::MAX),
            "max" => *max = Some(self.value("a count from 1", |word| word.parse().ok().filter(|count| *count > 0))?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn end(&mut self) -> TransformResult {
        self.next().map_or(Ok(()), |word| self.unknown(word, &[]))
    }

    fn unknown<T>(&self, word: &str, known: &[&str]) -> TransformResult<T> {
        self.origin.fail(format_args!("`{word:.80}` means nothing here{}", did_you_mean(word, known)))
    }
}

fn refuse_children(line: &Line) -> TransformResult {
    match line.children.first() {
        Some(child) => child.origin.fail(format_args!("nothing can be indented under `{:.80}`", line.words[0])),
        None => Ok(()),
    }
}

fn is_code(word: &&str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
}

impl Parser {
    /// `extending` has the guides that are being read, and wait for this one.
    fn of_file(name: &str, bytes: &[u8], load: Load, extending: &mut Vec<String>) -> TransformResult<Self> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let lines = outline::read(name, &text)?;
        let start = "a guide starts with `x12 TYPE`, `edifact TYPE` or `extends GUIDE`";
        let Some((first, lines)) = lines.split_first() else {
            return Origin { file: name.into(), line: 1 }.fail(start);
        };
        let mut words = Words::after_first(first);
        let mut parser = match first.words[0].to_lowercase().as_str() {
            "x12" => Self::new(Standard::X12, &mut words)?,
            "edifact" => Self::new(Standard::Edifact, &mut words)?,
            "extends" => {
                let general = words.value("the name of a resource", Some)?;
                extending.push(name.to_owned());
                if extending.iter().any(|earlier| earlier == general) || extending.len() > MAX_EXTENDS {
                    return first.origin.fail(format_args!("guides extend in a circle, or over {MAX_EXTENDS} deep"));
                }
                let place = format!("{name}, line {}", first.origin.line);
                Self::of_file(general, &load(general).map_err(|error| error.at(place))?, load, extending)?
            }
            _ => return first.origin.fail(start),
        };
        words.end()?;
        refuse_children(first)?;
        let (headings, body) =
            lines.split_at(lines.iter().take_while(|line| HEADINGS.contains(&line.words[0])).count());
        headings.iter().try_for_each(|line| parser.heading(line))?;
        let mut root = std::mem::take(&mut parser.guide.root);
        root.origin = first.origin.clone();
        parser.body(&mut root, body)?;
        parser.guide.root = root;
        Ok(parser)
    }

    fn new(standard: Standard, words: &mut Words) -> TransformResult<Self> {
        let type_name = words.value("a type, such as 850 or ORDERS", |word| Some(word).filter(is_code))?.to_owned();
        let (name, version, group, root, totals) = Default::default();
        let leading_zero = standard == Standard::Edifact;
        let guide = Guide { name, standard, type_name, version, group, leading_zero, root, totals };
        Ok(Self { guide, described: Default::default(), entries: 0 })
    }

    fn heading(&mut self, line: &Line) -> TransformResult {
        let mut words = Words::after_first(line);
        let guide = &mut self.guide;
        match line.words[0] {
            "version" => {
                let standard = guide.standard;
                let read = |word: &str| is_version(standard, word).then(|| word.to_owned());
                guide.version = words.value("a version, such as 004010 or D96A", read)?;
            }
            "group" => guide.group = words.value("a code, such as PO", |word| Some(word).filter(is_code))?.to_owned(),
            "fractions" => {
                let read = |word| matches!(word, "0.5" | ".5").then_some(word == "0.5");
                guide.leading_zero = words.value("`0.5` or `.5`", read)?;
            }
            word => return line.origin.fail(format_args!("`{word}` can only be on the first line")),
        }
        words.end()?;
        refuse_children(line)
    }

    fn count(&mut self, entries: usize, origin: &Origin) -> TransformResult {
        self.entries += entries;
        if self.entries > MAX_ENTRIES {
            return origin.fail(format_args!("a guide may have {MAX_ENTRIES} segments, elements and conditions"));
        }
        Ok(())
    }

    /// The lines under a segment, or those of the transaction itself.
    fn body(&mut self, node: &mut Node, lines: &[Line]) -> TransformResult {
        let mut names = Vec::new();
        let mut positions = Vec::new();
        for line in lines {
            let first = line.words[0];
            let is_element = first.starts_with(|sign: char| sign.is_ascii_digit());
            self.count(1, &line.origin)?;
            if (is_element || CONDITIONS.contains(&first)) && node.tag.is_empty() {
                return line.origin.fail("it must be indented under its segment");
            } else if is_element {
                self.element(node, line, &mut positions)?;
            } else if CONDITIONS.contains(&first) {
                node.conditions.push(condition(line)?);
            } else if HEADINGS.contains(&first) {
                return line.origin.fail(format_args!("`{first}` must come before the segments"));
            } else {
                self.segment(node, line, &mut names)?;
            }
        }
        Ok(())
    }

    fn tag(&self, word: &str, origin: &Origin) -> TransformResult<String> {
        if let Err(why) = self.guide.standard.check_tag(word) {
            let hint = did_you_mean(word, HEADINGS.iter().chain(&CONDITIONS));
            return origin.fail(format_args!("`{word:.80}` {why}{hint}"));
        }
        if self.guide.standard.role(word) != Role::Data {
            return origin.fail(format_args!("{word} belongs to the envelopes, which a guide leaves out"));
        }
        Ok(word.to_owned())
    }

    /// `names` has those of the lines before it in the same block.
    fn segment(&mut self, parent: &mut Node, line: &Line, names: &mut Vec<String>) -> TransformResult {
        let origin = &line.origin;
        let tag = self.tag(line.words[0], origin)?;
        let mut words = Words::after_first(line);
        let name = words.name(&SEGMENT_WORDS)?.to_owned();
        if names.contains(&name) {
            return origin.fail(format_args!("`{name}` is the name of an earlier segment here too"));
        }
        let siblings = &mut parent.children;
        if siblings.len() == MAX_SIBLINGS {
            return origin.fail(format_args!("a loop may have {MAX_SIBLINGS} segments"));
        }
        let index_of = |siblings: &[Node], name: &str| siblings.iter().position(|sibling| sibling.name == name);
        let mut place = index_of(siblings, &name);
        let mut node = match place {
            Some(index) => siblings.remove(index),
            None => Node { tag: tag.clone(), name: name.clone(), ..Node::default() },
        };
        if node.tag != tag {
            return origin.fail(format_args!("`{name}` is {}, not {tag}", node.tag));
        }
        node.origin = origin.clone();
        while let Some(word) = words.next() {
            match word {
                _ if words.usage(word, &mut node.usage, &mut node.max)? => {}
                "when" => node.qualifier = Some(words.qualifier()?),
                "like" => self.copy(words.name(&[])?, siblings, &mut node)?,
                "after" | "before" => {
                    let other = words.value("the name of a segment beside it", |other| index_of(siblings, other))?;
                    place = Some(other + usize::from(word == "after"));
                }
                _ => return words.unknown(word, &SEGMENT_WORDS),
            }
        }
        // Among inherited segments, a new name may be a mistyped one. So only a variant finds its place by itself.
        let is_all_new = siblings.len() == names.len();
        let place = place.or(is_all_new.then_some(siblings.len()));
        let Some(place) = place.or_else(|| node.qualifier.as_ref().and_then(|_| end_of_only_run(siblings, &tag)))
        else {
            let hint = did_you_mean(&name, siblings.iter().map(|sibling| &sibling.name));
            return origin.fail(format_args!("`{name}` is new, so it needs `after NAME` or `before NAME`{hint}"));
        };
        self.body(&mut node, &line.children)?;
        self.described.insert(name.clone(), Rc::new(node.clone()));
        siblings.insert(place, node);
        names.push(name);
        Ok(())
    }

    /// Gives `node` the contents of the segment beside it that has this name, or else of the latest anywhere.
    fn copy(&mut self, name: &str, siblings: &[Node], node: &mut Node) -> TransformResult {
        let latest = self.described.get(name).cloned();
        let model = siblings.iter().find(|sibling| sibling.name == name).or(latest.as_deref());
        let Some(model) = model.filter(|model| model.tag == node.tag) else {
            return node.origin.fail(format_args!("no {} above is called `{name}`", node.tag));
        };
        self.count(size(model), &node.origin)?;
        if depth(model) > MAX_DEPTH {
            return node.origin.fail(format_args!("loops may nest {MAX_DEPTH} deep"));
        }
        node.fields.clone_from(&model.fields);
        // The codes and default of the model's qualifier are those of another variant.
        let qualifier = model.qualifier.as_ref().map(|it| (it.position.element, it.position.component.unwrap_or(0)));
        for field in &mut node.fields {
            if qualifier == Some((field.position.element, field.position.component.unwrap_or(0))) {
                (field.codes, field.default) = (Vec::new(), None);
            }
        }
        node.conditions.clone_from(&model.conditions);
        node.children.clone_from(&model.children);
        Ok(())
    }

    /// `positions` has those of the lines before it in the same block.
    fn element(&mut self, node: &mut Node, line: &Line, positions: &mut Vec<Position>) -> TransformResult {
        let mut words = Words { origin: &line.origin, rest: &line.words };
        let position = words.position()?;
        if positions.contains(&position) {
            return line.origin.fail(format_args!("{}{position} is described twice", node.tag));
        }
        positions.push(position);
        let found = node.fields.binary_search_by_key(&position, |field| field.position);
        let index = found.unwrap_or_else(|index| {
            node.fields.insert(index, Field { position, ..Field::default() });
            index
        });
        let field = &mut node.fields[index];
        field.origin = line.origin.clone();
        // A line that changes an element need not repeat its name. A new one may be called `format` or `ref`.
        let keywords =
            if found.is_ok() { &ELEMENT_WORDS[..] } else { &["required", "optional", "unused", "composite"] };
        let is_name = |word: &&str| {
            !keywords.contains(word) && kind(word).is_none() && !word.starts_with(|sign: char| sign.is_ascii_digit())
        };
        if words.rest.first().is_some_and(is_name) {
            field.name = words.name(&[])?.to_owned();
        }
        let is_typed = self.attributes(field, &mut words)? || found.is_ok();
        if field.usage != Usage::Unused && (field.name.is_empty() || !is_typed) {
            return line.origin.fail("an element needs a name and a type: AN, ID, R, N0 to N9, DT, TM or composite");
        }
        let mut keeps_codes = line.words.contains(&"codes");
        for child in &line.children {
            let mut words = Words::after_first(child);
            if child.words[0] == "codes" {
                let codes = &mut node.fields[index].codes;
                if !std::mem::replace(&mut keeps_codes, true) {
                    codes.clear();
                }
                codes.extend(words.codes());
                words.end()?;
                refuse_children(child)?;
            } else if Position::parse(child.words[0]).is_some_and(|at| at.element == position.element && at > position)
            {
                self.count(1, &child.origin)?;
                self.element(node, child, positions)?;
            } else {
                return child.origin.fail("only `codes` and its own components can be indented under an element");
            }
        }
        Ok(())
    }

    /// Whether a type is among them.
    fn attributes(&self, field: &mut Field, words: &mut Words) -> TransformResult<bool> {
        let mut is_typed = false;
        while let Some(word) = words.next() {
            match word {
                _ if words.usage(word, &mut field.usage, &mut field.max)? => {}
                "codes" if words.next_if(|word| word == "any").is_some() => field.codes.clear(),
                "codes" => {
                    field.codes = words.codes();
                    if field.codes.is_empty() {
                        return words.origin.fail("`codes` needs codes in upper case, or `any`");
                    }
                }
                "decimals" => field.decimals = Some(words.value("a count", |word| word.parse().ok())?),
                "format" => field.format = Some(words.position()?),
                "ref" => {
                    let read = |word: &str| word.parse::<u16>().ok().filter(|number| *number < 10_000);
                    field.reference = words.value("a number of up to four digits", read)?.to_string();
                }
                "default" => field.default = Some(words.value("a value", Some)?.to_owned()),
                "counts" | "hash" => {
                    let tag = self.tag(words.value("a tag", Some)?, words.origin)?;
                    field.total = Some(Total { tag, hashed: (word == "hash").then(|| words.position()).transpose()? });
                }
                _ if word.starts_with(|sign: char| sign.is_ascii_digit()) => match lengths(word) {
                    Some(lengths) => field.length = Some(lengths),
                    None => return words.origin.fail(format_args!("`{word:.80}` is not two lengths, such as 1/35")),
                },
                _ if word.contains("..") => {
                    return words.origin.fail("write an..35 as `AN 1/35`, and n..15 as `R 1/15`");
                }
                _ => {
                    field.kind = kind(word).map_or_else(|| words.unknown(word, &ELEMENT_WORDS), Ok)?;
                    is_typed = true;
                }
            }
        }
        Ok(is_typed)
    }
}

/// The index after the segments with this tag, if they all stand together.
fn end_of_only_run(siblings: &[Node], tag: &str) -> Option<usize> {
    let first = siblings.iter().position(|sibling| sibling.tag == tag)?;
    let end = first + siblings[first..].iter().take_while(|sibling| sibling.tag == tag).count();
    siblings[end..].iter().all(|sibling| sibling.tag != tag).then_some(end)
}

fn size(node: &Node) -> usize {
    let fields: usize = node.fields.iter().map(|field| 1 + field.codes.len() / 20).sum();
    1 + fields + node.conditions.len() + node.children.iter().map(size).sum::<usize>()
}

fn depth(node: &Node) -> usize {
    1 + node.children.iter().map(depth).max().unwrap_or(0)
}

pub fn is_version(standard: Standard, word: &str) -> bool {
    let digits = word.bytes().take_while(u8::is_ascii_digit).count();
    is_code(&word) && if standard == Standard::X12 { digits >= 6 } else { word.len() >= 2 }
}

fn kind(word: &str) -> Option<Kind> {
    Some(match word.as_bytes() {
        b"AN" => Kind::Text,
        b"ID" => Kind::Code,
        b"R" => Kind::Decimal,
        b"N" => Kind::Implied(0),
        [b'N', places @ b'0'..=b'9'] => Kind::Implied(usize::from(places - b'0')),
        b"DT" => Kind::Date,
        b"TM" => Kind::Time,
        b"composite" => Kind::Composite,
        _ => return None,
    })
}

fn lengths(word: &str) -> Option<(usize, usize)> {
    let (least, most) = word.split_once('/')?;
    let (least, most) = (least.parse::<u16>().ok()?.into(), most.parse().ok()?);
    (1..=most).contains(&least).then_some((least, most))
}

fn condition(line: &Line) -> TransformResult<Condition> {
    refuse_children(line)?;
    let mut words = Words::after_first(line);
    let (given, demand) = match line.words[0] {
        "together" => (None, Demand::AllOrNone),
        "at-least-one" => (None, Demand::AtLeastOne),
        "at-most-one" => (None, Demand::AtMostOne),
        _ => {
            let given = words.qualifier()?;
            words.value("`then`", |word| (word == "then").then_some(()))?;
            let is_any = words.next_if(|word| word == "at-least-one").is_some();
            (Some(given), if is_any { Demand::AtLeastOne } else { Demand::All })
        }
    };
    let mut positions = Vec::new();
    while !words.rest.is_empty() || positions.len() < if given.is_some() { 1 } else { 2 } {
        let position = words.position()?;
        if positions.contains(&position) {
            return line.origin.fail(format_args!("it names {position} twice"));
        }
        positions.push(position);
    }
    Ok(Condition { origin: line.origin.clone(), given, demand, positions })
}
