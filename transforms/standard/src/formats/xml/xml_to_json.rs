//! `std.XmlToJson`.

use std::collections::{BTreeSet, HashMap};

use message_transform_api::prelude::*;

use super::namespaces::{self, Namespaces, other_prefix_warning};
use super::tree::Tree;
use super::{CONTENT, Element, Options, Selection, TEXT};
use crate::formats::encoding::{self, Encoding};
use crate::formats::records::{new_record, push_string};
use crate::formats::{check_size, fail};
use crate::paths::local_name;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct XmlToJson {
    lists: BTreeSet<String>,
    regroup: bool,
    namespaces: Namespaces,
    split: Split,
    encoding: Option<Encoding>,
    /// The names of `lists` by their local names.
    #[serde(skip)]
    lists_by_local_name: HashMap<String, Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(try_from = "Json")]
enum Split {
    #[default]
    No,
    ChildrenOfRoot,
    Named(String),
}

impl TryFrom<Json> for Split {
    type Error = String;

    fn try_from(option: Json) -> Result<Self, String> {
        match option {
            Json::Bool(false) | Json::Null => Ok(Split::No),
            Json::Bool(true) => Ok(Split::ChildrenOfRoot),
            Json::String(name) if super::is_name(&name) => Ok(Split::Named(name)),
            other => Err(format!("{} is neither the name of an element nor true", other.brief())),
        }
    }
}

impl MessageTransform for XmlToJson {
    fn describe() -> Description {
        Description::new(
            "Reads XML as JSON, with every value a string. Attributes are `@name`, text beside them is `#text`, \
             and mixed or interleaved content is the array `#content`.",
        )
        .option(
            "lists",
            "Names of elements that are arrays even where there is only one. A prefix is part of the name.",
        )
        .option("regroup", "Gathers interleaved elements by name, which loses their order, and needs no `#content`.")
        .option("namespaces", namespaces::OPTION)
        .option(
            "split",
            "Gives a message for each element of this name, at any depth, or with `true` for each child of the root. \
             The rest of the document is left behind.",
        )
        .option("encoding", encoding::READ_OPTION)
        .example(
            Example::new("{lists: ['line']}", r#"<po><dock>007</dock><line no="1">R&amp;D</line></po>"#)
                .gives(r##"{"po":{"dock":"007","line":[{"@no":"1","#text":"R&D"}]}}"##),
        )
        .example(
            Example::new("{}", "<note>Stack <b>two</b> high</note>")
                .gives(r##"{"note":{"#content":["Stack ",{"b":"two"}," high"]}}"##),
        )
        .example(
            Example::new("{namespaces: {po: 'urn:po'}}", r#"<a:po xmlns:a="urn:po"><a:no>7</a:no></a:po>"#)
                .gives(r#"{"po:po":{"@xmlns:po":"urn:po","po:no":"7"}}"#),
        )
        .example(
            Example::new("{split: 'po'}", r#"<all><head/><po no="7"/><po no="8"/></all>"#)
                .gives(r#"{"po":{"@no":"7"}}"#)
                .gives(r#"{"po":{"@no":"8"}}"#),
        )
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        for name in &self.lists {
            self.lists_by_local_name.entry(local_name(name).to_owned()).or_default().push(name.clone());
        }
        Ok(())
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        let selection = match &self.split {
            Split::No => Selection::Root,
            Split::ChildrenOfRoot => Selection::ChildrenOfRoot,
            Split::Named(name) => Selection::Named(name),
        };
        let (encoding, namespaces) = (self.encoding.as_ref(), &self.namespaces);
        let options = Options { encoding, namespaces, selection, selected_by: "split", inherits: true };
        if selection != Selection::Root {
            return self.split(message, context, &options);
        }
        let (tree, _) = message.read_bytes(|bytes| super::read(bytes, &options, |_, _| Ok(())))?;
        let (json, warnings) = (self.convert(&tree, context.max_payload()))
            .or_else(|error| fail(format!("{error}; `split` gives a message for each element of a name")))?;
        // `set_bytes` makes a copy, and all three need not be in memory at once.
        drop(tree);
        message.set_bytes(json)?;
        warnings.into_iter().try_for_each(|status| message.add_status(Severity::Warning, status))
    }
}

impl XmlToJson {
    fn split(
        &self,
        message: &mut Message,
        context: &mut MessageTransformContext,
        options: &Options,
    ) -> TransformResult {
        let limit = context.max_payload();
        let mut first_warning = None;
        let emit = |tree: &mut Tree, line| {
            let (json, warnings) = self.convert(tree, limit).map_err(|error| error.at(format_args!("line {line}")))?;
            tree.clear();
            let mut record = new_record(context, line, &json)?;
            drop(json);
            for status in warnings {
                first_warning.get_or_insert_with(|| status.clone());
                record.add_status_quietly(Severity::Warning, status)?;
            }
            context.emit(record)
        };
        let (_, passed_over) = message.read_bytes(|bytes| super::read(bytes, options, emit))?;
        for status in first_warning.into_iter().chain(passed_over) {
            context.log(Level::Warning, status.to_string());
        }
        message.discard()
    }

    /// The JSON for the tree's one element, and warnings about it.
    fn convert(&self, tree: &Tree, limit: usize) -> TransformResult<(Vec<u8>, Vec<Status>)> {
        let mut writer = Writer { options: self, json: Vec::new(), limit, spellings: HashMap::new() };
        tree.elements().try_for_each(|element| writer.alone(element, false))?;
        let warnings = self.lists.iter().filter_map(|wanted| {
            let found = writer.spellings.get(wanted.as_str()).filter(|found| **found != wanted)?;
            Some(other_prefix_warning("lists", wanted, found))
        });
        let warnings = warnings.collect();
        Ok((writer.json, warnings))
    }
}

struct Writer<'a> {
    options: &'a XmlToJson,
    json: Vec<u8>,
    limit: usize,
    /// For each name of `lists` that was met: itself, or else its first spelling with another prefix.
    spellings: HashMap<&'a str, &'a str>,
}

/// `keeps_space` is the `xml:space` in force.
impl<'a> Writer<'a> {
    /// Writes an object with the element as its only member.
    fn alone(&mut self, element: Element<'a>, keeps_space: bool) -> TransformResult {
        self.note(element.name);
        self.json.push(b'{');
        self.key("", element.name);
        self.value(element, keeps_space)?;
        self.json.push(b'}');
        Ok(())
    }

    fn value(&mut self, element: Element<'a>, keeps_space: bool) -> TransformResult {
        if element.is_leaf() && element.attributes().next().is_none() {
            push_string(&mut self.json, element.text);
        } else {
            self.json.push(b'{');
            self.members(element, keeps_space)?;
            self.json.push(b'}');
        }
        check_size(self.json.len(), self.limit)
    }

    fn members(&mut self, element: Element<'a>, mut keeps_space: bool) -> TransformResult {
        for (name, value) in element.attributes() {
            self.key("@", name);
            push_string(&mut self.json, value);
            if name == "xml:space" {
                keeps_space = value == "preserve";
            }
        }
        if element.is_leaf() {
            if !element.text.is_empty() {
                self.key("", TEXT);
                push_string(&mut self.json, element.text);
            }
            return Ok(());
        }
        if keeps_space && element.texts().any(|text| !text.is_empty()) {
            self.in_order(element, true, keeps_space)
        } else if element.is_plain_record() {
            self.by_name(element.children(), keeps_space)
        } else if element.has_text() || !self.options.regroup {
            self.in_order(element, element.has_text(), keeps_space)
        } else {
            self.by_name(element.groups().iter().flat_map(|(_, elements)| elements), keeps_space)
        }
    }

    fn in_order(&mut self, element: Element<'a>, with_text: bool, keeps_space: bool) -> TransformResult {
        let piece = |writer: &mut Self, text: &str| {
            if with_text && !text.is_empty() {
                writer.separate();
                push_string(&mut writer.json, text);
            }
        };
        self.key("", CONTENT);
        self.json.push(b'[');
        piece(self, element.text);
        for child in element.children() {
            self.separate();
            self.alone(child, keeps_space)?;
            piece(self, child.tail);
        }
        self.json.push(b']');
        Ok(())
    }

    /// Elements of one name come together.
    fn by_name(&mut self, mut elements: impl Iterator<Item = Element<'a>>, keeps_space: bool) -> TransformResult {
        let (mut next, mut is_in_list) = (elements.next(), false);
        while let Some(element) = next {
            next = elements.next();
            let has_more = next.is_some_and(|next| next.name == element.name);
            if is_in_list {
                self.json.push(b',');
            } else {
                self.note(element.name);
                self.key("", element.name);
                is_in_list = has_more || self.options.lists.contains(element.name);
                self.json.extend(is_in_list.then_some(b'['));
            }
            self.value(element, keeps_space)?;
            if is_in_list && !has_more {
                self.json.push(b']');
                is_in_list = false;
            }
        }
        Ok(())
    }

    /// No XML name has a character that JSON must escape.
    fn key(&mut self, mark: &str, name: &str) {
        self.separate();
        self.json.push(b'"');
        self.json.extend(mark.bytes());
        self.json.extend_from_slice(name.as_bytes());
        self.json.extend_from_slice(b"\":");
    }

    fn separate(&mut self) {
        if !matches!(self.json.last(), Some(b'{' | b'[' | b':')) {
            self.json.push(b',');
        }
    }

    fn note(&mut self, name: &'a str) {
        if self.options.lists.is_empty() {
            return;
        }
        for wanted in self.options.lists_by_local_name.get(local_name(name)).into_iter().flatten() {
            if wanted == name {
                self.spellings.insert(wanted, name);
            } else if !self.options.lists.contains(name) && self.options.namespaces.is_other_spelling(wanted, name) {
                self.spellings.entry(wanted).or_insert(name);
            }
        }
    }
}
