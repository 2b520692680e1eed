//! Finds the places in a guide that can take a segment which was meant for a later place.

use super::model::{Guide, Node, Usage};

const MAX_WARNINGS: usize = 10;

/// A loop, and the first of its runs that are still to come.
type Rest<'a> = (&'a Node, usize);

pub fn warnings(guide: &Guide) -> Vec<String> {
    let mut warnings = Vec::new();
    visit(&guide.root, &mut Vec::new(), &mut warnings);
    warnings
}

fn visit<'a>(node: &'a Node, rests: &mut Vec<Rest<'a>>, warnings: &mut Vec<String>) {
    for (index, range) in node.runs.iter().enumerate() {
        rests.push((node, index + 1));
        let run = &node.children[range.clone()];
        for child in run {
            if let Some(later) = (warnings.len() < MAX_WARNINGS).then(|| rival(child, run, rests)).flatten() {
                warnings.push(format!(
                    "{}: {} that is meant as `{}` can be taken for `{}` ({}); tell them apart with `when`, \
                     or require a segment between them",
                    later.origin, later.tag, later.name, child.name, child.origin
                ));
            }
            if child.is_used() {
                visit(child, rests, warnings);
            }
        }
        rests.pop();
    }
}

/// A later place for the same segments, with nothing required on the way to it.
fn rival<'a>(node: &Node, run: &[Node], rests: &[Rest<'a>]) -> Option<&'a Node> {
    // A level's place follows from its parent.
    if node.is_level || node.comes_exactly_once() {
        return None;
    }
    let ahead = rests.iter().rev().flat_map(|&(owner, next)| owner.runs[next..].iter().map(move |it| (owner, it)));
    for (owner, range) in ahead {
        let later = &owner.children[range.clone()];
        // An unused place gives way to a required one.
        let is_open = |other: &Node| other.is_used() && (node.is_used() || other.usage != Usage::Required);
        let found = later.iter().find(|other| other.tag == node.tag && is_open(other) && takes(node, run, other));
        if found.is_some() || later.iter().any(|other| other.usage == Usage::Required) {
            return found;
        }
    }
    None
}

/// Whether `node`, among the variants in `run`, takes some of the segments that `other` describes.
fn takes(node: &Node, run: &[Node], other: &Node) -> bool {
    match (&node.qualifier, &other.qualifier) {
        (_, None) => true,
        (Some(own), Some(wanted)) => own.position != wanted.position || own.shares_code_with(wanted),
        (None, Some(wanted)) => {
            let variants = run.iter().flat_map(|it| &it.qualifier).filter(|it| it.position == wanted.position);
            wanted.codes.iter().any(|code| !variants.clone().any(|variant| variant.codes.contains(code)))
        }
    }
}
