//! Nests segments as the option `loops` says, and notices those that fall out of their loop.

use std::collections::BTreeMap;

use message_transform_api::prelude::*;

use super::segment::Segment;

/// For each tag that opens a loop, the tags within it.
pub(super) type Loops = BTreeMap<String, Vec<String>>;

/// These start a summary or end a section. A tag of a loop that follows them, such as a total, is meant to be outside.
const SECTION_ENDS: [&str; 8] = ["CTT", "TDS", "L3", "LE", "SE", "UNS", "CNT", "UNT"];

pub(super) struct Nesting<'a> {
    loops: &'a Loops,
    /// The openers, from the outermost in.
    open: Vec<&'a String>,
    /// The loops of this section that have ended, each with the tag that ended it. The latest is last.
    ended: Vec<(&'a String, String)>,
}

pub(super) struct Placement {
    /// How many loops end before the segment.
    pub closes: usize,
    pub opens: bool,
    pub warning: Option<Status>,
}

impl<'a> Nesting<'a> {
    pub fn new(loops: &'a Loops) -> Self {
        Self { loops, open: Vec::new(), ended: Vec::new() }
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn place(&mut self, segment: &Segment) -> Placement {
        let tag = segment.tag.as_str();
        if self.loops.is_empty() {
            return Placement { closes: 0, opens: false, warning: None };
        }
        // A loop never nests in itself: its opener starts the next round.
        let outside = self.open.iter().position(|opener| *opener == tag).unwrap_or(self.open.len());
        let depth = self.open[..outside].iter().rposition(|opener| self.lists(opener, tag)).map_or(0, |at| at + 1);
        let warning = if depth == 0 { self.take_warning(segment) } else { None };
        let closes = self.open.len() - depth;
        self.ended.extend(self.open.drain(depth..).map(|opener| (opener, tag.to_owned())));
        self.ended.retain(|(opener, _)| *opener != tag && !SECTION_ENDS.contains(&tag));
        let opened = self.loops.get_key_value(tag).map(|(opener, _)| opener);
        self.open.extend(opened);
        Placement { closes, opens: opened.is_some(), warning }
    }

    fn lists(&self, opener: &str, tag: &str) -> bool {
        self.loops[opener].iter().any(|listed| listed == tag)
    }

    /// For a segment outside every loop. Each loop that ended early is reported once.
    fn take_warning(&mut self, segment: &Segment) -> Option<Status> {
        let tag = segment.tag.as_str();
        let is_resumed = |(opener, ender): &(&String, String)| *opener == tag && !self.loops.contains_key(ender);
        if let Some((opener, ender)) = self.ended.iter().find(|ended| is_resumed(ended)) {
            let reason = format!("{ender} stands between two rounds of this loop; in `loops`, list it under {opener}");
            return Some(segment.warning("OUTSIDE_LOOP", reason));
        }
        let (opener, ender) = self.ended.remove(self.ended.iter().rposition(|(opener, _)| self.lists(opener, tag))?);
        let reason = format!(
            "it is outside the loop {opener}, which {ender} ended; \
             in `loops`, list {ender} under {opener}, or {tag} under the loop that it belongs to"
        );
        Some(segment.warning("OUTSIDE_LOOP", reason))
    }
}
