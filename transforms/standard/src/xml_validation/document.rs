//! A document as XPath sees it: nodes numbered in document order, with an index by name.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use message_transform_api::prelude::*;
use quick_xml::events::{BytesStart, Event};

use crate::errors::fail;
use crate::formats::xml::entities::Entities;
use crate::formats::xml::events::{MAX_DEPTH, attributes, checked, for_each_event};
use crate::formats::xml::namespaces::{MAX_DECLARATIONS, declaration, declared_prefix};

pub(super) const XML_NAMESPACE: &str = "http://www.w3.org/XML/1998/namespace";
/// The document node, which is above the root element.
pub(super) const ROOT: NodeId = 0;
/// Keeps every offset within 32 bits.
const MAX_BYTES: usize = 1 << 31;
/// Bounds the time that looking up a name takes.
const MAX_NAMESPACE_BYTES: usize = 1000;

pub(super) type NodeId = u32;
/// An index into `Document::names`.
pub(super) type NameId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Document,
    Element,
    Attribute,
    Text,
    Comment,
    Instruction,
}

/// An element and an attribute never have the same `Name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name {
    pub kind: Kind,
    pub namespace: Arc<str>,
    pub local: String,
}

/// An element is followed by its attributes, and then by its descendants.
struct Node {
    kind: Kind,
    name: NameId,
    /// The name with the sender's prefix, in `Document::spellings`.
    spelling: u32,
    parent: NodeId,
    /// The first node that is not within this one.
    end: NodeId,
    line: u32,
    value: Range<u32>,
}

/// The nodes of one name.
#[derive(Default)]
struct Occurrences {
    in_order: Vec<NodeId>,
    by_parent: Vec<NodeId>,
}

#[derive(Default)]
pub(super) struct Document {
    nodes: Vec<Node>,
    pub names: IndexSet<Name, RandomState>,
    spellings: IndexSet<String, RandomState>,
    occurrences: Vec<Occurrences>,
    /// All text nodes in order, so that the value of an element is one slice.
    text: String,
    /// The values of attributes, comments and processing instructions.
    other_text: String,
    /// Each prefix with each URI that is declared for it anywhere.
    pub declarations: IndexSet<(String, String), RandomState>,
}

impl Document {
    pub fn parse(text: &str) -> TransformResult<Self> {
        if text.len() > MAX_BYTES {
            return fail(format!("the document is over {MAX_BYTES} bytes"));
        }
        let mut builder = Builder { may_declare: text.starts_with("<?xml"), ..Builder::default() };
        builder.add(Kind::Document, None, "");
        for_each_event(text, |event, line| {
            builder.line = line as u32;
            builder.take(event).map_err(|error| error.at(format_args!("line {line}")))
        })?;
        builder.finish()
    }

    fn node(&self, node: NodeId) -> &Node {
        &self.nodes[node as usize]
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn kind(&self, node: NodeId) -> Kind {
        self.node(node).kind
    }

    pub fn line(&self, node: NodeId) -> u32 {
        self.node(node).line
    }

    pub fn end(&self, node: NodeId) -> NodeId {
        self.node(node).end
    }

    pub fn parent(&self, node: NodeId) -> Option<NodeId> {
        (node != ROOT).then(|| self.node(node).parent)
    }

    pub fn name_id(&self, node: NodeId) -> NameId {
        self.node(node).name
    }

    pub fn name(&self, node: NodeId) -> Option<&Name> {
        self.names.get_index(self.name_id(node) as usize)
    }

    /// The name as it was written.
    pub fn spelling(&self, node: NodeId) -> &str {
        self.spellings.get_index(self.node(node).spelling as usize).map_or("", String::as_str)
    }

    /// XPath's string value.
    pub fn value(&self, node: NodeId) -> &str {
        let Node { kind, value, .. } = self.node(node);
        let is_text = matches!(kind, Kind::Document | Kind::Element | Kind::Text);
        &(if is_text { &self.text } else { &self.other_text })[value.start as usize..value.end as usize]
    }

    pub fn attributes(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        (node + 1..self.end(node)).take_while(|next| self.kind(*next) == Kind::Attribute)
    }

    pub fn children(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let within = move |next: NodeId| (next < self.end(node)).then_some(next);
        std::iter::successors(within(node + 1), move |child| within(self.end(*child)))
            .filter(|child| self.kind(*child) != Kind::Attribute)
    }

    /// The first element that starts after `node` does.
    pub fn next_element(&self, node: NodeId) -> Option<NodeId> {
        (node + 1..self.len() as NodeId).find(|next| self.kind(*next) == Kind::Element)
    }

    pub fn root_element(&self) -> NodeId {
        self.children(ROOT).find(|child| self.kind(*child) == Kind::Element).unwrap_or(ROOT)
    }

    /// The children or attributes of `parent` that have this name.
    pub fn named_children(&self, parent: NodeId, name: NameId) -> &[NodeId] {
        let all = &self.occurrences[name as usize].by_parent;
        let rest = &all[all.partition_point(|node| self.node(*node).parent < parent)..];
        &rest[..rest.partition_point(|node| self.node(*node).parent == parent)]
    }

    pub fn named_within(&self, nodes: Range<NodeId>, name: NameId) -> &[NodeId] {
        let all = &self.occurrences[name as usize].in_order;
        let rest = &all[all.partition_point(|node| *node < nodes.start)..];
        &rest[..rest.partition_point(|node| *node < nodes.end)]
    }

    /// Such as `/Invoice/cac:InvoiceLine[2]/@id`. Only an element with namesakes beside it gets a position.
    pub fn path(&self, node: NodeId) -> String {
        let Some(parent) = self.parent(node) else { return "/".to_owned() };
        let above = if parent == ROOT { String::new() } else { self.path(parent) };
        let name = self.spelling(node);
        match self.kind(node) {
            Kind::Attribute => format!("{above}/@{name:.200}"),
            Kind::Element => match self.named_children(parent, self.name_id(node)) {
                [_] => format!("{above}/{name:.200}"),
                several => format!("{above}/{name:.200}[{}]", several.partition_point(|other| *other <= node)),
            },
            _ => self.path(parent),
        }
    }
}

#[derive(Default)]
struct Builder<'a> {
    document: Document,
    open: Vec<NodeId>,
    /// The declarations in force: the depth of the element, and the index in `Document::declarations`.
    scope: Vec<(usize, usize)>,
    /// The URI of each of `Document::declarations`, for its names to share.
    uris: Vec<Arc<str>>,
    entities: Entities<'a>,
    line: u32,
    has_root: bool,
    may_declare: bool,
}

impl<'a> Builder<'a> {
    fn take(&mut self, event: Event<'a>) -> TransformResult {
        let may_declare = std::mem::take(&mut self.may_declare);
        match event {
            Event::Start(tag) => self.start(&tag)?,
            Event::End(_) => self.end(),
            Event::Text(text) if text.contains("]]>") => return fail("not XML: ]]> in text is written ]]&gt;"),
            Event::Text(text) => self.text(&text.xml10_content())?,
            Event::CData(text) => self.text(&text.xml10_content())?,
            Event::GeneralRef(name) => self.text(&self.entities.reference(&name)?)?,
            Event::Comment(text) if text.contains("--") => return fail("not XML: a comment cannot hold --"),
            Event::Comment(text) => self.add(Kind::Comment, None, &text.xml10_content()),
            Event::PI(instruction) => {
                self.add(
                    Kind::Instruction,
                    Some((Arc::default(), instruction.target())),
                    instruction.content().trim_ascii_start(),
                );
            }
            Event::Decl(_) if !may_declare => return fail("not XML: nothing may come before <?xml, not even a space"),
            Event::DocType(doctype) => {
                if let Cow::Borrowed(doctype) = doctype.into_inner() {
                    self.entities.declare(doctype)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// `name` is the namespace and the spelling.
    fn add(&mut self, kind: Kind, name: Option<(Arc<str>, &str)>, value: &str) {
        let document = &mut self.document;
        let id = document.nodes.len() as NodeId;
        let (name, spelling) = name.map_or((NameId::MAX, u32::MAX), |(namespace, spelling)| {
            let local = spelling.split_once(':').map_or(spelling, |(_, local)| local);
            let (name, is_new) = document.names.insert_full(Name { kind, namespace, local: local.into() });
            document.occurrences.extend(is_new.then(Occurrences::default));
            document.occurrences[name].in_order.push(id);
            let known = document.spellings.get_index_of(spelling);
            (name as NameId, known.unwrap_or_else(|| document.spellings.insert_full(spelling.into()).0) as u32)
        });
        let is_text = matches!(kind, Kind::Document | Kind::Element | Kind::Text);
        let buffer = if is_text { &mut document.text } else { &mut document.other_text };
        let start = buffer.len() as u32;
        *buffer += value;
        let value = start..buffer.len() as u32;
        let parent = self.open.last().copied().unwrap_or(ROOT);
        document.nodes.push(Node { kind, name, spelling, parent, end: id + 1, line: self.line, value });
    }

    fn text(&mut self, text: &str) -> TransformResult {
        let Some(&parent) = self.open.last() else {
            return match text.trim_ascii() {
                "" => Ok(()),
                stray => fail(format!("not XML: \"{stray:.80}\" is outside the root element")),
            };
        };
        match self.document.nodes.last_mut() {
            Some(last) if last.kind == Kind::Text && last.parent == parent => {
                self.document.text += text;
                last.value.end = self.document.text.len() as u32;
            }
            _ if text.is_empty() => {}
            _ => self.add(Kind::Text, None, text),
        }
        Ok(())
    }

    fn namespace(&self, kind: Kind, spelling: &str) -> TransformResult<Arc<str>> {
        let prefix = match spelling.split_once(':') {
            Some(("xml", _)) => return Ok(XML_NAMESPACE.into()),
            Some((prefix, _)) => prefix,
            None if kind == Kind::Attribute => return Ok(Arc::default()),
            None => "",
        };
        match self.scope.iter().rfind(|(_, index)| self.document.declarations[*index].0 == prefix) {
            Some((_, index)) => Ok(Arc::clone(&self.uris[*index])),
            None if prefix.is_empty() => Ok(Arc::default()),
            None => fail(format!("the prefix of {spelling:.200} is not declared")),
        }
    }

    fn start(&mut self, tag: &BytesStart) -> TransformResult {
        let spelling = checked(tag.name().into_inner())?;
        let depth = self.open.len();
        if depth == 0 && std::mem::replace(&mut self.has_root, true) {
            return fail(format!("<{spelling:.200}> is a second root element"));
        }
        if depth == MAX_DEPTH {
            return fail(format!("elements are nested more than {MAX_DEPTH} deep"));
        }
        let outer = self.scope.len();
        let mut plain = Vec::new();
        for attribute in attributes(tag) {
            let (name, source) = attribute?;
            if source.contains('<') {
                return fail(format!("not XML: in the attribute {name:.200}, a plain < is written &lt;"));
            }
            let value = self.entities.attribute(&source)?.into_owned();
            match declared_prefix(name) {
                Some(_) if value.len() > MAX_NAMESPACE_BYTES => {
                    return fail(format!("a namespace is over the limit of {MAX_NAMESPACE_BYTES} bytes"));
                }
                Some(prefix) => {
                    let (index, is_new) = self.document.declarations.insert_full((prefix.into(), value));
                    self.uris.extend(is_new.then(|| self.document.declarations[index].1.as_str().into()));
                    self.scope.push((depth, index));
                }
                None => plain.push((name, value)),
            }
        }
        if self.scope.len() > MAX_DECLARATIONS {
            return fail(format!("more than {MAX_DECLARATIONS} namespace declarations are in force"));
        }
        let mut prefixes: Vec<_> =
            self.scope[outer..].iter().map(|(_, index)| &self.document.declarations[*index].0).collect();
        prefixes.sort_unstable();
        if let Some(pair) = prefixes.windows(2).find(|pair| pair[0] == pair[1]) {
            return fail(format!("in <{spelling:.200}>: the attribute {:.200} is repeated", declaration(pair[0])));
        }
        let element = self.document.len() as NodeId;
        self.add(Kind::Element, Some((self.namespace(Kind::Element, spelling)?, spelling)), "");
        self.open.push(element);
        for (name, value) in plain {
            self.add(Kind::Attribute, Some((self.namespace(Kind::Attribute, name)?, name)), &value);
            let added = self.document.len() as NodeId - 1;
            if !self.document.named_within(element..added, self.document.name_id(added)).is_empty() {
                return fail(format!("in <{spelling:.200}>: the attribute {name:.200} is repeated"));
            }
        }
        Ok(())
    }

    /// Ends the innermost open element, or else the document.
    fn end(&mut self) {
        let end = self.document.len() as NodeId;
        let node = &mut self.document.nodes[self.open.pop().unwrap_or(ROOT) as usize];
        node.end = end;
        node.value.end = self.document.text.len() as u32;
        while self.scope.pop_if(|(depth, _)| *depth >= self.open.len()).is_some() {}
    }

    fn finish(mut self) -> TransformResult<Document> {
        if let Some(&open) = self.open.last() {
            let name = self.document.spelling(open);
            return fail(format!("line {}: <{name:.200}> is never closed", self.document.line(open)));
        }
        if !self.has_root {
            return fail("not XML: there is no root element");
        }
        self.end();
        let Document { nodes, occurrences, .. } = &mut self.document;
        for Occurrences { in_order, by_parent } in occurrences {
            by_parent.clone_from(in_order);
            by_parent.sort_by_key(|node| nodes[*node as usize].parent);
        }
        Ok(self.document)
    }
}
