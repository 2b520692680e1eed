//! Finds each segment's place in a guide, and builds the transaction's JSON in the same pass.

use message_transform_api::prelude::*;

use super::elements::{self, Finding};
use super::json::{below, close, push_key, push_member};
use super::model::{Guide, Node, Position, UNEXPECTED, Usage};
use super::totals::Totals;
use super::violation::{BadElement, ElementProblem, MAX_VIOLATIONS, Problem, SegmentProblem, Violation};
use crate::formats::edi::delimiters::Delimiters;
use crate::formats::edi::segment::{Segment, agree};
use crate::formats::{check_size, quoted};

/// One round of a loop that is still open, or the transaction itself.
struct Frame<'a> {
    node: &'a Node,
    /// Which of its parent's children it is, and how many rounds of that came before.
    child: usize,
    round: usize,
    /// The run of the latest segment. Those before it are over.
    run: usize,
    /// The object so far, without the children.
    json: Vec<u8>,
    /// For each child, its count and its objects. Variants may alternate, so each has a buffer.
    slots: Vec<(usize, Vec<u8>)>,
    unexpected: Vec<u8>,
    /// Whether the JSON has no place for it. Its segments are then kept as unexpected, and not checked.
    is_stray: bool,
    /// HL01.
    level: Option<String>,
}

impl<'a> Frame<'a> {
    fn new(node: &'a Node, json: Vec<u8>) -> Self {
        let slots = vec![(0, Vec::new()); node.children.len()];
        Self { node, child: 0, round: 0, run: 0, json, slots, unexpected: Vec::new(), is_stray: false, level: None }
    }

    fn lacks(&self, child: usize) -> bool {
        self.slots[child].0 == 0 && self.node.children[child].usage == Usage::Required && !self.is_stray
    }
}

/// Where a segment goes.
#[derive(Clone, Copy)]
struct Match {
    depth: usize,
    run: usize,
    /// None if the run has its tag, but no variant for its qualifier.
    child: Option<usize>,
}

pub struct Reader<'a> {
    guide: &'a Guide,
    delimiters: Delimiters,
    /// The transaction is first.
    frames: Vec<Frame<'a>>,
    totals: Totals<'a>,
    /// The place of the latest segment in the transaction, from 1.
    number: usize,
    /// Whether the latest HL had no place, so that its segments have none either.
    is_in_stray_level: bool,
    /// Where the latest segment went, if it had a place.
    placed: Option<&'a Node>,
    violations: Vec<Violation>,
    size: usize,
    limit: usize,
}

impl<'a> Reader<'a> {
    /// `json` is the start of the document's object.
    pub fn new(guide: &'a Guide, delimiters: Delimiters, json: Vec<u8>, limit: usize) -> Self {
        Self {
            guide,
            delimiters,
            frames: vec![Frame::new(&guide.root, json)],
            totals: Totals::new(&guide.totals),
            number: 1,
            is_in_stray_level: false,
            placed: None,
            violations: Vec::new(),
            size: 0,
            limit,
        }
    }

    /// Takes the next segment between header and trailer.
    pub fn add(&mut self, segment: &Segment) -> TransformResult {
        self.number += 1;
        self.totals.add(segment);
        self.placed = None;
        let is_level = segment.tag == "HL" && self.delimiters.edifact.is_none();
        let outside_levels = || self.frames.iter().take_while(|frame| frame.level.is_none()).count();
        let depths = match (is_level, segment.text(1)) {
            (true, "") => Some(0..outside_levels()),
            (true, parent) => {
                let is_parent = |frame: &Frame| frame.level.as_ref().is_some_and(|level| agree(level, parent));
                self.frames.iter().rposition(is_parent).map(|depth| depth..depth + 1)
            }
            (false, _) => Some(0..if self.is_in_stray_level { outside_levels() } else { self.frames.len() }),
        };
        match depths.clone().and_then(|depths| self.find(segment, depths)) {
            Some(found) => {
                self.is_in_stray_level = false;
                self.enter(segment, found);
            }
            None => {
                if depths.is_none() {
                    self.report_value(segment, Position::of(1), "names no level that is open");
                } else if is_level || !self.is_in_stray_level {
                    self.report_unplaced(segment);
                }
                self.is_in_stray_level |= is_level;
                self.keep(segment);
            }
        }
        check_size(self.size, self.limit).or_else(|error| segment.fail(error))
    }

    /// The latest segment's entry in the guide, and its name after those of the loops that it is in.
    pub fn latest(&self) -> Option<(&'a Node, String)> {
        let node = self.placed?;
        let loops = self.frames.iter().map(|frame| frame.node).filter(|open| !std::ptr::eq(*open, node));
        Some((node, loops.chain([node]).fold(String::new(), |path, it| below(&path, &it.name))))
    }

    /// The document, and its violations in the order of their segments.
    pub fn finish(mut self, trailer: &Segment) -> (Vec<u8>, Vec<Violation>) {
        self.number += 1;
        self.close_to(0, trailer);
        self.advance(self.guide.root.runs.len(), trailer);
        let mut json = self.frames.pop().map(|root| self.object(root)).unwrap_or_default();
        json.pop();
        (json, self.violations)
    }

    /// The nearest place ahead that has room. A full one is better than passing a required segment, or than none.
    fn find(&self, segment: &Segment, depths: std::ops::Range<usize>) -> Option<Match> {
        let mut fallback = None;
        for depth in depths.rev() {
            let frame = &self.frames[depth];
            let children = &frame.node.children;
            for (run, range) in frame.node.runs.iter().enumerate().skip(frame.run) {
                if children[range.start].tag == segment.tag {
                    let qualifier = |child: &usize| children[*child].qualifier.as_ref();
                    let variant = range.clone().find(|child| qualifier(child).is_some_and(|it| it.holds(segment)));
                    let child = variant.or_else(|| range.clone().find(|child| qualifier(child).is_none()));
                    if child.is_some_and(|child| frame.slots[child].0 < children[child].max.unwrap_or(1)) {
                        return Some(Match { depth, run, child });
                    }
                    fallback.get_or_insert(Match { depth, run, child });
                }
                if fallback.is_some() && range.clone().any(|child| frame.lacks(child)) {
                    return fallback;
                }
            }
        }
        fallback
    }

    fn enter(&mut self, segment: &Segment, Match { depth, run, child }: Match) {
        self.close_to(depth, segment);
        self.advance(run, segment);
        let parent = &mut self.frames[depth];
        let owner = parent.node;
        let index = child.unwrap_or(owner.runs[run].start);
        let node = &owner.children[index];
        let round = parent.slots[index].0;
        parent.slots[index].0 += usize::from(child.is_some());
        let is_checked = !parent.is_stray;
        let is_stray = !is_checked || child.is_none() || round > 0 && node.max.is_none();
        if let (true, None, Some(qualifier)) = (is_checked, child, &node.qualifier) {
            let variants = owner.children[owner.runs[run].clone()].iter().flat_map(|variant| &variant.qualifier);
            let codes: Vec<_> = variants.flat_map(|qualifier| &qualifier.codes).map(String::as_str).collect();
            self.report_value(segment, qualifier.position, &format!("is not among the codes {}", codes.join(" ")));
        }
        let level = node.is_level.then(|| segment.text(0).to_owned());
        self.frames.push(Frame { child: index, round, is_stray, level, ..Frame::new(node, Vec::new()) });
        if is_checked && child.is_some() && round == node.max.unwrap_or(1) {
            let problem = if node.children.is_empty() { SegmentProblem::TooMany } else { SegmentProblem::TooManyLoops };
            let times = if round == 1 { "once".to_owned() } else { format!("{round} times") };
            self.report(
                segment,
                &segment.tag,
                "",
                Problem::Segment(problem),
                format!("{} may come {times}", node.label()),
            );
        }
        if is_stray {
            self.keep(segment);
        } else {
            let mut json = Vec::with_capacity(128);
            json.push(b'{');
            for Finding { path, reason, element } in
                elements::read(node, segment, &self.delimiters, &self.totals, &mut json)
            {
                self.report(segment, &segment.tag, &path, Problem::Element(element), reason);
            }
            self.placed = Some(node);
            self.size += json.len();
            self.frames[depth + 1].json = json;
        }
        if node.children.is_empty() && !node.is_level {
            self.close_to(depth, segment);
        }
    }

    /// Moves the innermost frame on to a run, and reports what is missing on the way.
    fn advance(&mut self, to: usize, next: &Segment) {
        let depth = self.frames.len() - 1;
        let node = self.frames[depth].node;
        let from = std::mem::replace(&mut self.frames[depth].run, to);
        for index in node.runs[from..to].iter().cloned().flatten() {
            if self.frames[depth].lacks(index) {
                let child = &node.children[index];
                let reason = format!("{} is missing", child.label());
                self.report(next, &child.tag, &child.name, Problem::Segment(SegmentProblem::Missing), reason);
            }
        }
    }

    /// Ends the loops within the frame at `depth`.
    fn close_to(&mut self, depth: usize, next: &Segment) {
        while let Some(innermost) = self.frames[depth + 1..].last() {
            self.advance(innermost.node.runs.len(), next);
            let Some(frame) = self.frames.pop().filter(|frame| !frame.is_stray) else { continue };
            let (child, json) = (frame.child, self.object(frame));
            let parent = self.frames.len() - 1;
            match &mut self.frames[parent].slots[child].1 {
                objects if objects.is_empty() => *objects = json,
                objects => objects.extend_from_slice(&json),
            }
        }
    }

    fn object(&mut self, Frame { node, mut json, slots, unexpected, .. }: Frame) -> Vec<u8> {
        let children =
            node.children.iter().zip(slots).map(|(child, (_, objects))| (&*child.name, child.max.is_some(), objects));
        for (name, is_list, objects) in children.chain([(UNEXPECTED, !unexpected.is_empty(), unexpected)]) {
            if is_list || !objects.is_empty() {
                self.size += name.len() + 3;
                push_key(&mut json, name);
                json.extend(is_list.then_some(b'['));
                json.extend_from_slice(&objects);
            }
            if is_list {
                close(&mut json, b']');
            }
        }
        close(&mut json, b'}');
        json
    }

    /// Keeps a segment that has no place, so that `warn` loses nothing.
    fn keep(&mut self, segment: &Segment) {
        let Some(Frame { unexpected: json, .. }) = self.frames.iter_mut().rfind(|frame| !frame.is_stray) else {
            return;
        };
        let before = json.len();
        json.push(b'{');
        push_member(json, "tag", &segment.tag);
        push_member(json, "elements", &segment.elements);
        close(json, b'}');
        self.size += json.len() - before;
    }

    fn report_unplaced(&mut self, segment: &Segment) {
        let tag = &segment.tag;
        let is_passed = |frame: &Frame| frame.node.children.iter().any(|child| child.tag == *tag && !child.is_level);
        let (problem, reason) = if self.frames.iter().any(is_passed) {
            (SegmentProblem::OutOfOrder, "is out of order")
        } else if self.guide.root.has_tag(tag) {
            (SegmentProblem::Misplaced, "does not belong here")
        } else {
            (SegmentProblem::Unknown, "is not in the guide")
        };
        self.report(segment, tag, "", Problem::Segment(problem), format!("{tag} {reason}"));
    }

    fn report_value(&mut self, segment: &Segment, position: Position, reason: &str) {
        let value = position.value(segment).to_owned();
        let reason = format!("{}{position} {} {reason}", segment.tag, quoted(&value));
        let problem = if value.is_empty() { ElementProblem::Missing } else { ElementProblem::Value };
        let element = BadElement { problem, position, repeat: None, reference: String::new(), value };
        self.report(segment, &segment.tag, "", Problem::Element(element), reason);
    }

    /// `name` is a path within the innermost frame.
    fn report(&mut self, at: &Segment, tag: &str, name: &str, problem: Problem, reason: String) {
        if self.violations.len() == MAX_VIOLATIONS {
            return;
        }
        let step = |path: String, Frame { node, round, .. }: &Frame| {
            let path = below(&path, &node.name);
            if node.max.is_some() { format!("{path}[{round}]") } else { path }
        };
        let path = below(&self.frames.iter().fold(String::new(), step), name);
        let place = if at.number == 0 { String::new() } else { at.place() };
        self.violations.push(Violation { place, path, reason, tag: tag.to_owned(), number: self.number, problem });
    }
}
