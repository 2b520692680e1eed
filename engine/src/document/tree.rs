//! The lazy tree: reading it, and writing it out.
//!
//! A node is a span of text until somebody steps into it; only then does it get child nodes. Whatever
//! was not edited is written by copying its span, so numbers and escapes keep their spelling.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use bytes::Bytes;
use message_transform_api::{Path, Segment};

use super::{Step, scan};
use crate::failure::Fault;
use crate::limits::Limits;

pub(crate) type NodeId = u32;
pub(crate) const ROOT: NodeId = 0;

/// A run of text or of links. Text offsets past the end of the source lie in the added text.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    pub fn of(range: Range<usize>) -> Self {
        Self { start: range.start as u32, len: range.len() as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Node {
    /// With its quotes. Empty for an element or the root.
    pub key: Span,
    pub value: Span,
    pub parent: NodeId,
    /// Its children, in `links`, where `spare` more fit behind them.
    pub children: Span,
    pub spare: u32,
    pub key_escaped: bool,
    pub expanded: bool,
    /// Only the first byte of `value` is still valid, and the content is in the children.
    pub edited: bool,
    pub removed: bool,
    /// `value` has overridden members, which `children` leaves out.
    pub hides_duplicates: bool,
}

#[derive(Clone)]
pub(crate) struct Tree {
    pub(super) source: Bytes,
    pub(super) added: Vec<u8>,
    pub(super) nodes: Vec<Node>,
    pub(super) links: Vec<NodeId>,
    pub(super) limits: Limits,
    /// Whether it was edited since it was last written.
    pub(super) changed: bool,
    /// At most this many bytes were added by edits. One value in `added` may be set in many places.
    pub(super) growth: usize,
}

fn child_node(parent: NodeId, offset: usize, child: scan::Child) -> Node {
    let span = |range: Range<usize>| Span::of(range.start + offset..range.end + offset);
    Node { key: span(child.key), key_escaped: child.key_escaped, value: span(child.value), parent, ..Node::default() }
}

fn slice<'a>(source: &'a [u8], added: &'a [u8], span: Span) -> &'a [u8] {
    match (span.start as usize).checked_sub(source.len()) {
        Some(start) => &added[start..][..span.len as usize],
        None => &source[span.range()],
    }
}

impl Tree {
    /// Validates all of `source`, and in the same pass finds the root's children.
    pub(super) fn parse(source: Bytes, limits: Limits, what: &str) -> Result<Self, Fault> {
        let after_mark = if source.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        let mut nodes = Vec::with_capacity(16);
        nodes.push(Node::default());
        let root =
            scan::whole(&source, after_mark, limits.max_depth, |child| nodes.push(child_node(ROOT, 0, child)))
                .map_err(|problem| Fault::failed(format!("{what} {}", problem.explain(&source, limits.max_depth))))?;
        nodes[0].value = Span::of(root);
        let mut tree =
            Self { source, added: Vec::new(), nodes, links: Vec::with_capacity(24), limits, changed: false, growth: 0 };
        tree.adopt(ROOT, 1);
        Ok(tree)
    }

    pub(super) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id as usize]
    }

    pub(super) fn text(&self, span: Span) -> &[u8] {
        slice(&self.source, &self.added, span)
    }

    pub(super) fn children(&self, id: NodeId) -> &[NodeId] {
        &self.links[self.node(id).children.range()]
    }

    /// The first byte of the value, which tells its kind.
    pub fn first_byte(&self, id: NodeId) -> u8 {
        self.text(self.node(id).value)[0]
    }

    /// The key without quotes or escapes.
    pub(super) fn key(&self, id: NodeId) -> Cow<'_, [u8]> {
        let quoted = self.text(self.node(id).key);
        // A key with half a surrogate pair has no text, so it stays as it is spelt.
        match self.node(id).key_escaped.then(|| serde_json::from_slice::<String>(quoted)) {
            Some(Ok(key)) => key.into_bytes().into(),
            _ => quoted[1..quoted.len() - 1].into(),
        }
    }

    pub(super) fn expand(&mut self, id: NodeId) {
        let Node { value, expanded: false, .. } = *self.node(id) else { return };
        let (first, nodes) = (self.nodes.len(), &mut self.nodes);
        let text = slice(&self.source, &self.added, value);
        scan::children(text, 0, usize::MAX, |child| nodes.push(child_node(id, value.start as usize, child)))
            .expect("all text was validated when it came in");
        self.adopt(id, first);
    }

    /// Makes the nodes from `first` on the children of `id`. Of duplicate keys only the last is one.
    fn adopt(&mut self, id: NodeId, first: usize) {
        let all = first as NodeId..self.nodes.len() as NodeId;
        let start = self.links.len();
        if self.first_byte(id) == b'{' && self.may_have_duplicates(all.clone()) {
            let mut seen = HashSet::new();
            let kept: Vec<NodeId> = all.clone().rev().filter(|child| seen.insert(self.key(*child))).collect();
            self.links.extend(kept.iter().rev());
        } else {
            self.links.extend(all.clone());
        }
        let children = Span::of(start..self.links.len());
        let node = self.node_mut(id);
        (node.children, node.spare, node.expanded) = (children, 0, true);
        node.hides_duplicates = (children.len as usize) < all.len();
    }

    /// Rules out duplicate keys in a small object without hashing.
    fn may_have_duplicates(&self, members: Range<NodeId>) -> bool {
        let members = &self.nodes[members.start as usize..members.end as usize];
        let same = |a: &Node, b: &Node| a.key.len == b.key.len && self.text(a.key) == self.text(b.key);
        members.len() > 24
            || members.iter().enumerate().any(|(at, a)| a.key_escaped || members[..at].iter().any(|b| same(a, b)))
    }

    pub(super) fn member(&self, object: NodeId, key: &str) -> Option<NodeId> {
        self.children(object).iter().copied().find(|id| {
            let node = self.node(*id);
            (node.key_escaped || node.key.len as usize == key.len() + 2) && *self.key(*id) == *key.as_bytes()
        })
    }

    /// Whether `step` can go into this node, which is then expanded.
    pub(super) fn enter(&mut self, id: NodeId, step: Step) -> bool {
        let fits = self.first_byte(id) == if matches!(step, Step::Key(_)) { b'{' } else { b'[' };
        if fits {
            self.expand(id);
        }
        fits
    }

    /// The one child that `step` names in a node that it has entered.
    pub(super) fn child(&self, id: NodeId, step: Step) -> Option<NodeId> {
        match step {
            Step::Key(key) => self.member(id, key),
            Step::Index(index) => self.children(id).get(index as usize).copied(),
            Step::Each => None,
        }
    }

    /// The one node that a path without `[*]` leads to.
    pub fn find(&mut self, from: NodeId, steps: &[Step]) -> Option<NodeId> {
        steps.iter().try_fold(from, |id, step| self.enter(id, *step).then(|| self.child(id, *step))?)
    }

    /// Shows `found` every node that a path leads to, in document order.
    ///
    /// Before an edit, objects on the way drop their overridden members even if nothing is found:
    /// a value that a rule hides could otherwise get past in an earlier duplicate.
    pub fn select(&mut self, from: NodeId, steps: &[Step], to_edit: bool, found: &mut impl FnMut(NodeId)) {
        let Some((&step, rest)) = steps.split_first() else { return found(from) };
        if !self.enter(from, step) {
            return;
        }
        if to_edit && self.node(from).hides_duplicates {
            self.mark_edited(from);
        }
        if let Step::Each = step {
            for link in self.node(from).children.range() {
                self.select(self.links[link], rest, to_edit, found);
            }
        } else if let Some(child) = self.child(from, step) {
            self.select(child, rest, to_edit, found);
        }
    }

    /// The node and its parents, without the root.
    pub(super) fn lineage(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), |id| Some(self.node(*id).parent)).take_while(|id| *id != ROOT)
    }

    /// Whether `id` is still part of the document.
    pub fn holds(&self, id: NodeId) -> bool {
        (id as usize) < self.nodes.len() && self.lineage(id).all(|id| !self.node(id).removed)
    }

    /// The path from the root to `id` and on by `steps`, as people write it.
    pub fn describe(&self, id: NodeId, steps: &[Step]) -> String {
        let segment = |id: NodeId| match self.node(id).key.len {
            0 => Segment::Index(
                self.children(self.node(id).parent).iter().take_while(|other| **other != id).count() as u32
            ),
            _ => Segment::Key(String::from_utf8_lossy(&self.key(id)).into_owned()),
        };
        let upwards: Vec<Segment> = self.lineage(id).map(segment).collect();
        upwards.into_iter().rev().chain(steps.iter().map(Segment::from)).collect::<Path>().to_string()
    }

    /// The JSON text of a node. It is lent from the source or from `scratch`, never from the added
    /// text, which an edit could move while a library passes the same bytes back in.
    pub fn json<'a>(&'a self, id: NodeId, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        if let Some(text) = self.source.get(self.node(id).value.range()).filter(|_| !self.node(id).edited) {
            return text;
        }
        scratch.clear();
        self.write_node(id, scratch);
        scratch
    }

    pub(super) fn write(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.source.len() + self.added.len() + 64);
        self.write_node(ROOT, &mut out);
        out
    }

    fn write_node(&self, id: NodeId, out: &mut Vec<u8>) {
        if !self.node(id).edited {
            return out.extend_from_slice(self.text(self.node(id).value));
        }
        let is_object = self.first_byte(id) == b'{';
        out.push(self.first_byte(id));
        for (at, child) in self.children(id).iter().enumerate() {
            if at > 0 {
                out.push(b',');
            }
            if is_object {
                out.extend_from_slice(self.text(self.node(*child).key));
                out.push(b':');
            }
            self.write_node(*child, out);
        }
        out.push(if is_object { b'}' } else { b']' });
    }
}

impl From<&Step<'_>> for Segment {
    fn from(step: &Step) -> Self {
        match *step {
            Step::Key(key) => Segment::Key(key.to_owned()),
            Step::Index(index) => Segment::Index(index),
            Step::Each => Segment::Each,
        }
    }
}
