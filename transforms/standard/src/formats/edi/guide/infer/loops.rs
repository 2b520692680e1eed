//! Finds the segments, loops and variants that describe all samples, by walking through them side by side.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use message_transform_api::prelude::*;

use super::customs::{self, Reach};
use crate::formats::edi::guide::model::{MAX_DEPTH, Position};
use crate::formats::edi::segment::{Element, Segment, agree};
use crate::formats::fail;

/// How many segments ahead are compared to put two tags in order.
const LOOKAHEAD: usize = 100;
const MAX_VARIANTS: usize = 20;
const MAX_DRAFTS: usize = 2000;

/// A segment of the guide, with the samples' segments that it stands for.
pub struct Draft<'a> {
    pub segments: Vec<&'a Segment>,
    pub variant: Option<(Position, &'a str)>,
    /// How many of the enclosing rounds have it, and how many there are.
    pub seen: (usize, usize),
    pub is_list: bool,
    /// Whether only its repeats suggest that it opens a loop.
    pub is_guessed_loop: bool,
    pub children: Vec<Draft<'a>>,
}

/// One round of a loop, its opener first, and which of the enclosing rounds it is in.
type Round<'a> = (usize, &'a [Segment]);

#[derive(Default)]
pub struct Finder {
    drafts: usize,
}

impl Finder {
    pub fn block<'a>(
        &mut self,
        mut rests: Vec<&'a [Segment]>,
        depth: usize,
        is_in_level: bool,
    ) -> TransformResult<Vec<Draft<'a>>> {
        let mut drafts = Vec::new();
        while let Some(tag) = next_tag(&rests, is_in_level) {
            let (reach, _) = customs::loop_of(tag, is_in_level);
            let members = members(tag, &rests, is_in_level);
            let mut rounds = Vec::new();
            for (owner, rest) in rests.iter_mut().enumerate() {
                while rest.first().is_some_and(|first| first.tag == tag) {
                    let is_within = |next: &&Segment| match reach {
                        Reach::Level if next.tag == tag => !agree(next.text(1), rest[0].text(1)),
                        _ => members.contains(next.tag.as_str()),
                    };
                    let (round, after) = rest.split_at(1 + rest[1..].iter().take_while(is_within).count());
                    rounds.push((owner, round));
                    *rest = after;
                }
            }
            for (variant, rounds) in variants(tag, rounds) {
                self.drafts += 1;
                if self.drafts > MAX_DRAFTS || depth > MAX_DEPTH {
                    return fail(format!(
                        "the samples need over {MAX_DRAFTS} segments in a guide, or loops over {MAX_DEPTH} deep"
                    ));
                }
                let owners = rounds.chunk_by(|one, next| one.0 == next.0).count();
                let bodies = rounds.iter().map(|(_, round)| &round[1..]).collect();
                let children = self.block(bodies, depth + 1, is_in_level || reach == Reach::Level)?;
                drafts.push(Draft {
                    segments: rounds.iter().map(|(_, round)| &round[0]).collect(),
                    variant,
                    seen: (owners, rests.len()),
                    is_list: owners < rounds.len() || reach == Reach::Line || reach == Reach::Level && is_in_level,
                    is_guessed_loop: reach == Reach::Unknown && !children.is_empty(),
                    children,
                });
            }
        }
        Ok(drafts)
    }
}

/// Of the tags that samples have next, the one that is least often still to come in the others.
fn next_tag<'a>(rests: &[&'a [Segment]], is_in_level: bool) -> Option<&'a str> {
    let mut heads: IndexMap<&str, (Reach, usize)> = IndexMap::new();
    for first in rests.iter().filter_map(|rest| rest.first()) {
        // Whatever the samples say, a header comes before the lines, and those before the summary.
        let section = Some(customs::loop_of(&first.tag, true).0).filter(|reach| *reach >= Reach::Line);
        let section = section.or((first.tag == "LIN").then_some(Reach::Line));
        heads.entry(&first.tag).or_insert((section.unwrap_or(Reach::None), 0));
    }
    let is_in_section = |next: &&Segment| customs::loop_of(&next.tag, false).0 < Reach::Line;
    let windows: Vec<&'a [Segment]> = (rests.iter().filter(|rest| heads.len() > 1 && !rest.is_empty()))
        .map(|rest| &rest[..1 + rest[1..].iter().take(LOOKAHEAD).take_while(is_in_section).count()])
        .collect();
    let mut loops: HashMap<&str, HashSet<&str>> = HashMap::new();
    for window in &windows {
        // What is within a later loop is not to come here.
        let (mut ahead, mut opener) = (BTreeSet::new(), None);
        for tag in window.iter().map(|next| next.tag.as_str()) {
            if opener.is_some_and(|opener| loops[opener].contains(tag)) {
                continue;
            }
            ahead.insert(tag);
            opener = matches!(customs::loop_of(tag, is_in_level).0, Reach::Detail | Reach::Party).then_some(tag);
            if opener.is_some() {
                loops.entry(tag).or_insert_with(|| {
                    let from_opener = |all: &&'a [Segment]| Some(&all[all.iter().position(|it| it.tag == tag)?..]);
                    members(tag, &Vec::from_iter(windows.iter().filter_map(from_opener)), is_in_level)
                });
            }
        }
        for tag in ahead.into_iter().filter(|tag| *tag != window[0].tag) {
            heads.entry(tag).and_modify(|(_, waiting)| *waiting += 1);
        }
    }
    heads.into_iter().min_by_key(|(_, (section, waiting))| (*section as u8, *waiting)).map(|(tag, _)| tag)
}

/// The tags in the loop that `tag` opens: the usual ones, and those that stand between two of its rounds.
fn members<'a>(tag: &str, rests: &[&'a [Segment]], is_in_level: bool) -> HashSet<&'a str> {
    let (reach, usual) = customs::loop_of(tag, is_in_level);
    let mut members: HashSet<&str> = usual.iter().copied().collect();
    if matches!(reach, Reach::None | Reach::Summary) {
        return members;
    }
    let is_within = |next: &&Segment| match customs::loop_of(&next.tag, is_in_level).0 {
        other if other == reach => next.tag == tag || matches!(reach, Reach::Unknown | Reach::Line),
        other => other < reach,
    };
    for rest in rests.iter().filter(|rest| rest.first().is_some_and(|first| first.tag == tag)) {
        let span = &rest[..rest.iter().take_while(is_within).count()];
        let end =
            if reach >= Reach::Line { span.len() } else { span.iter().rposition(|it| it.tag == tag).unwrap_or(0) };
        members.extend(span[..end].iter().map(|next| next.tag.as_str()).filter(|next| *next != tag));
    }
    members
}

type Variant<'a> = (Option<(Position, &'a str)>, Vec<Round<'a>>);

fn variants<'a>(tag: &str, rounds: Vec<Round<'a>>) -> Vec<Variant<'a>> {
    let Some(position) = customs::qualifier(tag) else { return vec![(None, rounds)] };
    let mut by_code: IndexMap<&str, Vec<Round>> = IndexMap::new();
    for round in &rounds {
        let opener = &round.1[0];
        let code = position.value(opener);
        let repeats = matches!(opener.elements.get(position.element), Some(Element::Repeated { .. }));
        by_code.entry(code).or_default().push(*round);
        if repeats || !super::values::is_code(code) || by_code.len() > MAX_VARIANTS {
            return vec![(None, rounds)];
        }
    }
    by_code.into_iter().map(|(code, rounds)| (Some((position, code)), rounds)).collect()
}
