//! Finds the nodes of a step, before its predicates.

use std::ops::Range;

use super::sequence::{Item, Sequence};
use super::syntax::{Axis, NodeTest, Program};
use crate::xml_validation::document::{Document, Kind, NameId, NodeId, ROOT};

impl Axis {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "child" => Axis::Child,
            "attribute" => Axis::Attribute,
            "self" => Axis::Itself,
            "descendant" => Axis::Descendant,
            "descendant-or-self" => Axis::DescendantOrSelf,
            "following" => Axis::Following,
            "following-sibling" => Axis::FollowingSibling,
            "parent" => Axis::Parent,
            "ancestor" => Axis::Ancestor,
            "ancestor-or-self" => Axis::AncestorOrSelf,
            "preceding" => Axis::Preceding,
            "preceding-sibling" => Axis::PrecedingSibling,
            _ => return None,
        })
    }
}

pub(super) struct Navigator<'a> {
    document: &'a Document,
    /// For each name of the program, the same name in the document.
    names: Vec<Option<NameId>>,
}

impl<'a> Navigator<'a> {
    pub fn new(document: &'a Document, program: &Program) -> Self {
        let mut names = vec![None; program.names.len()];
        for (id, name) in document.names.iter().enumerate() {
            if let Some(index) = program.names.get_index_of(name) {
                names[index] = Some(id as NameId);
            }
        }
        Self { document, names }
    }

    pub fn passes(&self, node: NodeId, test: &NodeTest) -> bool {
        let name = |kind: &Kind| self.document.name(node).filter(|name| name.kind == *kind);
        match test {
            NodeTest::Any => true,
            NodeTest::Kind(kind) => self.document.kind(node) == *kind,
            NodeTest::Name(index) => self.names[*index] == Some(self.document.name_id(node)),
            NodeTest::Namespace(kind, namespace) => name(kind).is_some_and(|name| *name.namespace == **namespace),
            NodeTest::Local(kind, local) => name(kind).is_some_and(|name| name.local == *local),
        }
    }

    /// Adds the nodes to `found`, nearest first. Returns how many it looked at.
    pub fn select(&self, from: NodeId, axis: Axis, test: &NodeTest, found: &mut Sequence) -> usize {
        let document = self.document;
        let name = match test {
            NodeTest::Name(index) if self.names[*index].is_none() => return 0,
            NodeTest::Name(index) => self.names[*index],
            _ => None,
        };
        let mut visited = 0;
        let mut add = |nodes: &mut dyn Iterator<Item = NodeId>| {
            let is_wanted = |node: &NodeId| axis == Axis::ParentsOfNamed || self.passes(*node, test);
            found.extend(nodes.inspect(|_| visited += 1).filter(is_wanted).map(Item::Node));
        };
        let is_content = |node: &NodeId| document.kind(*node) != Kind::Attribute;
        let within = |nodes: Range<NodeId>| {
            let (named, all) = name.map_or((&[][..], nodes.clone()), |name| (document.named_within(nodes, name), 0..0));
            named.iter().copied().chain(all)
        };
        let below = from + 1..document.end(from);
        let ancestors = |first| std::iter::successors(first, |node| document.parent(*node));
        let siblings = || {
            let parent = document.parent(from).filter(|_| is_content(&from));
            parent.into_iter().flat_map(|parent| document.children(parent))
        };
        match (axis, name) {
            (Axis::Child | Axis::Attribute, Some(name)) => {
                let named = document.named_children(from, name).iter().copied();
                add(&mut named.filter(|node| is_content(node) == (axis == Axis::Child)));
            }
            (Axis::Child, _) => add(&mut document.children(from)),
            (Axis::Attribute, _) => add(&mut document.attributes(from)),
            (Axis::Itself, _) => add(&mut std::iter::once(from)),
            (Axis::Descendant, _) => add(&mut within(below).filter(is_content)),
            (Axis::DescendantOrSelf, _) => add(&mut std::iter::once(from).chain(within(below).filter(is_content))),
            (Axis::ParentsOfNamed, _) => add(&mut within(below).filter_map(|node| document.parent(node))),
            (Axis::Following, _) => add(&mut within(below.end..document.end(ROOT)).filter(is_content)),
            (Axis::FollowingSibling, _) => add(&mut siblings().filter(|node| *node > from)),
            (Axis::Parent, _) => add(&mut document.parent(from).into_iter()),
            (Axis::Ancestor, _) => add(&mut ancestors(document.parent(from))),
            (Axis::AncestorOrSelf, _) => add(&mut ancestors(Some(from))),
            (Axis::Preceding, _) => {
                add(&mut within(ROOT..from).rev().filter(|node| is_content(node) && document.end(*node) <= from));
            }
            (Axis::PrecedingSibling, _) => {
                add(&mut siblings().take_while(|node| *node < from).collect::<Vec<_>>().into_iter().rev());
            }
        }
        visited
    }
}
