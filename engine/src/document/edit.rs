//! Changing the lazy tree: set, remove and rename.

use smallvec::SmallVec;

use super::tree::{Node, Span};
use super::{NodeId, ROOT, Step, Tree, scan};
use crate::failure::Fault;

impl Tree {
    /// Sets every place that the path names, creating parents. The root itself is the document's to replace.
    pub fn set(&mut self, from: NodeId, steps: &[Step], json: &[u8], only_missing: bool) -> Result<(), Fault> {
        let max_depth = self.limits.max_depth;
        let too_deep = scan::Problem { at: 0, kind: scan::ProblemKind::TooDeep };
        let room = max_depth.checked_sub(self.lineage(from).count() + steps.len()).ok_or(too_deep);
        let value = room.and_then(|room| scan::whole(json, 0, room, drop)).map_err(|problem| {
            Fault::failed(format!("{}: the value {}", self.describe(from, steps), problem.explain(json, max_depth)))
        })?;
        let value = self.add_text(&[&json[value]])?;
        self.set_below(from, steps, value, only_missing)
    }

    fn set_below(&mut self, id: NodeId, steps: &[Step], value: Span, only_missing: bool) -> Result<(), Fault> {
        let Some((&step, rest)) = steps.split_first() else {
            if !only_missing {
                self.replace(id, value);
            }
            return Ok(());
        };
        if !self.enter(id, step) {
            let wanted = if matches!(step, Step::Key(_)) { "an object" } else { "an array" };
            return Err(self.cannot_set(id, steps, &format!("is {}, not {wanted}", self.kind_name(id))));
        }
        if let Step::Each = step {
            return self
                .node(id)
                .children
                .range()
                .try_for_each(|link| self.set_below(self.links[link], rest, value, only_missing));
        }
        if let Some(child) = self.child(id, step) {
            return self.set_below(child, rest, value, only_missing);
        }
        // An array that is not there has no elements to set.
        if rest.iter().any(|step| matches!(step, Step::Each)) {
            return Ok(());
        }
        let count = self.node(id).children.len;
        if matches!(step, Step::Index(index) if index > count)
            || rest.iter().any(|step| matches!(step, Step::Index(1..)))
        {
            return Err(self.cannot_set(id, steps, "would get an array with a gap"));
        }
        let first_value = match rest.first() {
            None => value,
            Some(Step::Key(_)) => self.add_text(&[b"{}"])?,
            Some(_) => self.add_text(&[b"[]"])?,
        };
        let child = self.append(id, step, first_value)?;
        if rest.is_empty() { Ok(()) } else { self.set_below(child, rest, value, only_missing) }
    }

    fn kind_name(&self, id: NodeId) -> &'static str {
        match self.first_byte(id) {
            b'{' => "an object",
            b'[' => "an array",
            b'"' => "a string",
            b'n' => "null",
            b't' | b'f' => "a boolean",
            _ => "a number",
        }
    }

    fn cannot_set(&self, id: NodeId, steps: &[Step], why: &str) -> Fault {
        let holder = if id == ROOT { "the payload".to_owned() } else { self.describe(id, &[]) };
        Fault::failed(format!("cannot set {}: {holder} {why}", self.describe(id, steps)))
    }

    pub fn remove(&mut self, from: NodeId, steps: &[Step]) -> Result<(), Fault> {
        // Last first, so that emptying an array shifts nothing.
        for id in self.targets(from, steps).into_iter().rev() {
            if id == ROOT {
                return Err(Fault::invalid("the whole document cannot be removed"));
            }
            let parent = self.node(id).parent;
            let range = self.node(parent).children.range();
            let siblings = &mut self.links[range];
            let at = siblings.iter().rposition(|other| *other == id).expect("a node is among its parent's children");
            siblings.copy_within(at + 1.., at);
            self.node_mut(id).removed = true;
            self.node_mut(parent).children.len -= 1;
            self.node_mut(parent).spare += 1;
            self.mark_edited(parent);
        }
        Ok(())
    }

    pub fn rename(&mut self, from: NodeId, steps: &[Step], key: &str) -> Result<(), Fault> {
        for id in self.targets(from, steps) {
            let parent = self.node(id).parent;
            let refuse =
                |why: &str| Fault::failed(format!("cannot rename {} to `{key}`: {why}", self.describe(id, &[])));
            if self.node(id).key.len == 0 {
                return Err(refuse("only a member of an object has a key"));
            }
            match self.member(parent, key) {
                Some(holder) if holder == id => continue,
                Some(_) => return Err(refuse("that key is taken, and its value would be lost")),
                None => {}
            }
            let quoted = self.add_key(key)?;
            self.growth += quoted.0.len as usize;
            let node = self.node_mut(id);
            (node.key, node.key_escaped) = quoted;
            self.mark_edited(parent);
        }
        Ok(())
    }

    fn targets(&mut self, from: NodeId, steps: &[Step]) -> SmallVec<[NodeId; 4]> {
        let mut targets = SmallVec::new();
        self.select(from, steps, true, &mut |id| targets.push(id));
        targets
    }

    fn replace(&mut self, id: NodeId, value: Span) {
        let Node { key, key_escaped, parent, children, .. } = *self.node(id);
        for link in children.range() {
            self.node_mut(self.links[link]).removed = true;
        }
        self.growth += value.len as usize;
        *self.node_mut(id) = Node { key, key_escaped, parent, value, ..Node::default() };
        self.mark_edited(parent);
    }

    fn append(&mut self, parent: NodeId, step: Step, value: Span) -> Result<NodeId, Fault> {
        let (key, key_escaped) = if let Step::Key(key) = step { self.add_key(key)? } else { Default::default() };
        self.growth += key.len as usize + value.len as usize + ":,".len();
        let id = self.nodes.len() as NodeId;
        self.nodes.push(Node { key, key_escaped, value, parent, ..Node::default() });
        let Node { mut children, mut spare, .. } = *self.node(parent);
        if spare == 0 {
            let start = self.links.len() as u32;
            self.links.extend_from_within(children.range());
            (children.start, spare) = (start, children.len / 2 + 2);
            self.links.resize(self.links.len() + spare as usize, ROOT);
        }
        self.links[children.range().end] = id;
        let node = self.node_mut(parent);
        (node.children, node.spare) = (Span { len: children.len + 1, ..children }, spare - 1);
        self.mark_edited(parent);
        Ok(id)
    }

    pub(super) fn mark_edited(&mut self, mut id: NodeId) {
        self.changed = true;
        // The root is its own parent, so this ends there at the latest.
        while !std::mem::replace(&mut self.node_mut(id).edited, true) {
            id = self.node(id).parent;
        }
    }

    /// Stores a key with its quotes, and says whether it needed an escape.
    fn add_key(&mut self, key: &str) -> Result<(Span, bool), Fault> {
        if key.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
            return Ok((self.add_text(&[serde_json::Value::from(key).to_string().as_bytes()])?, true));
        }
        Ok((self.add_text(&[b"\"", key.as_bytes(), b"\""])?, false))
    }

    fn add_text(&mut self, parts: &[&[u8]]) -> Result<Span, Fault> {
        let start = self.source.len() + self.added.len();
        let len = parts.iter().map(|part| part.len()).sum::<usize>();
        // Replaced values stay in `added`, so it may be three times the limit. That keeps every offset within 32 bits.
        self.limits.check_payload(len.max((self.added.len() + len) / 3))?;
        self.added.reserve(if self.added.is_empty() { len.max(256) } else { len });
        parts.iter().for_each(|part| self.added.extend_from_slice(part));
        Ok(Span::of(start..start + len))
    }
}
