//! Finds each segment's place in a guide, and builds the transaction's JSON in the same pass.

use message_transform_api::prelude::*;

use super::elements::{self, Finding, Syntax};
use super::json::{below, close, push_key, push_member};
use super::model::{Guide, Kind, Node, Position, UNEXPECTED, Usage};
use super::totals::Totals;
use super::violation::{BadElement, ElementProblem, MAX_VIOLATIONS, Problem, SegmentProblem, Violation};
use crate::formats::edi::segment::{Element, Segment, agree};
use crate::formats::{check_size, quoted};

/// The most characters of HL01.
const MAX_LEVEL_ID: usize = 12;
const HL04: Position = Position::of(3);

/// An HL whose level is still open.
struct Level {
    /// HL01.
    id: String,
    /// HL04, which says whether it has children.
    child_code: String,
    has_children: bool,
    /// Its place in the transaction, and its number and line in the file.
    place: (usize, u64, u64),
}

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
    level: Option<Level>,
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
    syntax: Syntax,
    /// The transaction is first.
    frames: Vec<Frame<'a>>,
    totals: Totals<'a>,
    /// The place of the latest segment in the transaction, from 1.
    number: usize,
    /// Whether the latest HL had no place, so that its segments have none either.
    is_in_stray_level: bool,
    /// Where the latest segment went, if it had a place.
    placed: Option<&'a Node>,
    /// Each HL01 so far, without zeros in front of a number.
    level_ids: foldhash::HashSet<String>,
    violations: Vec<Violation>,
    size: usize,
    limit: usize,
}

impl<'a> Reader<'a> {
    /// `json` is the start of the document's object.
    pub fn new(guide: &'a Guide, syntax: Syntax, json: Vec<u8>, limit: usize) -> Self {
        Self {
            guide,
            syntax,
            frames: vec![Frame::new(&guide.root, json)],
            totals: Totals::new(guide.standard, &guide.totals),
            number: 1,
            is_in_stray_level: false,
            placed: None,
            level_ids: Default::default(),
            violations: Vec::new(),
            size: 0,
            limit,
        }
    }

    /// Takes the next segment between header and trailer, and gives its place in the guide if it has one.
    pub fn add(&mut self, segment: &Segment) -> TransformResult<Option<&'a Node>> {
        self.number += 1;
        self.totals.add(segment);
        self.placed = None;
        let is_level = segment.tag == "HL" && self.syntax.delimiters.edifact.is_none();
        let outside_levels = || self.frames.iter().take_while(|frame| frame.level.is_none()).count();
        let depths = match (is_level, segment.text(1)) {
            (true, "") => Some(0..outside_levels()),
            (true, parent) => {
                let mut open = self.frames.iter_mut().enumerate().rev();
                open.find_map(|(depth, frame)| {
                    frame.level.as_mut().filter(|level| agree(&level.id, parent))?.has_children = true;
                    Some(depth..depth + 1)
                })
            }
            (false, _) => Some(0..if self.is_in_stray_level { outside_levels() } else { self.frames.len() }),
        };
        let found = depths.clone().and_then(|depths| self.find(segment, depths));
        let node = found.and_then(|found| Some(&self.frames[found.depth].node.children[found.child?]));
        match found {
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
        check_size(self.size, self.limit).or_else(|error| segment.fail(error))?;
        Ok(node)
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
        // A place that the segment may be meant for though it has no room, and the depths that it overrules.
        let mut refusal: Option<(Match, usize)> = None;
        for depth in depths.rev() {
            let frame = &self.frames[depth];
            let children = &frame.node.children;
            for (run, range) in frame.node.runs.iter().enumerate().skip(frame.run) {
                if children[range.start].tag == segment.tag {
                    let qualifier = |child: &usize| children[*child].qualifier.as_ref();
                    let variant = range.clone().find(|child| qualifier(child).is_some_and(|it| it.holds(segment)));
                    let child = variant.or_else(|| range.clone().find(|child| qualifier(child).is_none()));
                    let found = Match { depth, run, child };
                    if let Some(index) = child {
                        let node = &children[index];
                        if !node.is_used() {
                            refusal.get_or_insert((found, depth + 1));
                        } else if frame.slots[index].0 < node.max.unwrap_or(1) {
                            let refusal = refusal.filter(|(_, overruled)| depth < *overruled && !frame.lacks(index));
                            return Some(refusal.map_or(found, |(refused, _)| refused));
                        } else if !node.comes_exactly_once() && refusal.is_none() {
                            refusal = Some((found, depth));
                        }
                    }
                    fallback.get_or_insert(found);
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
        let is_stray = !is_checked || child.is_none() || !node.is_used() || round > 0 && node.max.is_none();
        let variants = owner.children[owner.runs[run].clone()].iter().filter(|variant| variant.is_used());
        let variants = variants.flat_map(|variant| &variant.qualifier);
        let qualifier =
            variants.clone().next().filter(|_| child.is_none() || !node.is_used() && node.qualifier.is_none());
        if let Some(qualifier) = qualifier.filter(|_| is_checked) {
            let codes: Vec<_> = variants.flat_map(|qualifier| &qualifier.codes).map(String::as_str).collect();
            self.report_value(segment, qualifier.position, &format!("is not among the codes {}", codes.join(" ")));
        } else if is_checked && !node.is_used() {
            let (name, label) = if child.is_some() { (&*node.name, node.label()) } else { ("", node.tag.clone()) };
            let problem = Problem::Segment(SegmentProblem::Misplaced);
            self.report(segment, &segment.tag, name, problem, format!("{label} is unused in the guide"));
        }
        let level = node.is_level.then(|| Level {
            id: segment.text(0).to_owned(),
            child_code: HL04.value(segment).to_owned(),
            has_children: false,
            place: (self.number, segment.number, segment.line),
        });
        self.frames.push(Frame { child: index, round, is_stray, level, ..Frame::new(node, Vec::new()) });
        if is_checked && child.is_some() && node.is_used() && round == node.max.unwrap_or(1) {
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
            if node.is_level {
                self.check_level_id(segment);
            }
            let mut json = Vec::with_capacity(128);
            json.push(b'{');
            for Finding { path, reason, element } in
                elements::read(node, segment, &self.syntax, &self.totals, &mut json)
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

    fn check_level_id(&mut self, segment: &Segment) {
        let id = segment.text(0);
        let is_number = id.bytes().all(|byte| byte.is_ascii_digit());
        let (problem, reason) = if id.is_empty() {
            (ElementProblem::Missing, "names no level".to_owned())
        } else if id.chars().count() > MAX_LEVEL_ID {
            (ElementProblem::TooLong, format!("has more than {MAX_LEVEL_ID} characters"))
        } else if !self.level_ids.insert(if is_number { id.trim_start_matches('0') } else { id }.to_owned()) {
            (ElementProblem::Value, "is that of an earlier level".to_owned())
        } else {
            return;
        };
        self.report_element(segment, Position::of(0), problem, &reason);
    }

    /// Checks HL04 of the innermost frame, which is about to end.
    fn check_child_code(&mut self) {
        let Some(Frame { node, level: Some(level), is_stray: false, .. }) = self.frames.last() else { return };
        let (code, wanted) = (&level.child_code, if level.has_children { "1" } else { "0" });
        if code.is_empty() || code == wanted || self.violations.len() == MAX_VIOLATIONS {
            return;
        }
        let field = node.fields.iter().find(|field| field.position == HL04 && field.kind != Kind::Text);
        // A code that the guide lacks has been reported.
        if field.is_some_and(|field| field.codes.is_empty() || field.codes.contains(code)) {
            let (own, number, line) = level.place;
            let segment = Segment { number, line, ..Segment::new("HL", ["", "", "", code]) };
            let has = if level.has_children { "has" } else { "has no" };
            let place = self.violations.partition_point(|violation| violation.number <= own);
            self.report_value(&segment, HL04, &format!("should be {wanted}, since the level {has} children"));
            self.violations[place..].rotate_right(1);
            self.violations[place].number = own;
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
            self.check_child_code();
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
        let is_passed = |frame: &Frame| frame.node.used_children().any(|child| child.tag == *tag && !child.is_level);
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
        let is_missing = segment.elements.get(position.element).is_none_or(|element| match element {
            Element::Repeated { .. } => false,
            _ => position.value(segment).is_empty(),
        });
        self.report_element(
            segment,
            position,
            if is_missing { ElementProblem::Missing } else { ElementProblem::Value },
            reason,
        );
    }

    fn report_element(&mut self, segment: &Segment, position: Position, problem: ElementProblem, reason: &str) {
        let value = match segment.elements.get(position.element) {
            Some(all @ Element::Repeated { .. }) => elements::joined(all, &self.syntax.delimiters).into_owned(),
            _ => position.value(segment).to_owned(),
        };
        let reason = format!("{}{position} {} {reason}", segment.tag, quoted(&value));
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
