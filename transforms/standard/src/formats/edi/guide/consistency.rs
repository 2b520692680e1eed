//! Checks that the lines of a guide agree with each other, and derives what reading and writing need.

use std::collections::HashSet;

use message_transform_api::prelude::*;

use super::dates;
use super::elements::{self, Syntax};
use super::model::{ENVELOPE, Field, Guide, Kind, Node, Origin, Position, Qualifier, Total, UNEXPECTED, Usage};
use super::totals::Totals;
use super::violation::ElementProblem;
use crate::formats::edi::delimiters::Delimiters;
use crate::formats::edi::segment::{Element, Segment};
use crate::formats::edi::standard::Standard;

pub fn finish(mut guide: Guide) -> TransformResult<Guide> {
    let mut totals = Vec::new();
    finish_node(&mut guide.root, guide.standard, &mut totals)?;
    if guide.root.used_children().next().is_none() {
        return guide.root.origin.fail("the guide has no segments");
    }
    for (origin, total) in totals {
        if !guide.root.has_tag(&total.tag) {
            return origin.fail(format_args!("the guide has no {}", total.tag));
        }
        if !guide.totals.contains(&total) {
            guide.totals.push(total);
        }
    }
    Ok(guide)
}

fn finish_node(node: &mut Node, standard: Standard, totals: &mut Vec<(Origin, Total)>) -> TransformResult {
    node.is_level = standard == Standard::X12 && node.tag == "HL";
    drop_replaced(&mut node.children);
    if !node.is_used() {
        // Only its shape matters, which tells the segments that are refused with it.
        (node.fields, node.conditions, node.max) = (Vec::new(), Vec::new(), None);
        for child in &mut node.children {
            child.usage = Usage::Unused;
            finish_node(child, standard, totals)?;
        }
        return find_runs(node);
    }
    check_references(node)?;
    let unused = node.fields.iter().filter(|field| field.usage == Usage::Unused);
    let unused: Vec<_> = unused.map(|field| field.position).collect();
    node.fields
        .retain(|field| !unused.contains(&field.position) && !unused.contains(&Position::of(field.position.element)));
    add_implied_fields(node)?;
    for field in &mut node.fields {
        field.codes.sort();
        check_field(field)?;
        totals.extend(field.total.clone().map(|total| (field.origin.clone(), total)));
    }
    node.elements().try_for_each(check_element)?;
    check_defaults(node, standard)?;
    check_names(node)?;
    node.children.iter_mut().try_for_each(|child| finish_node(child, standard, totals))?;
    find_runs(node)
}

/// An unused segment gives up whatever a neighbour with its tag describes in its stead.
fn drop_replaced(children: &mut Vec<Node>) {
    for index in (0..children.len()).rev() {
        let (before, rest) = children.split_at_mut(index);
        let Some((node, after)) = rest.split_first_mut().filter(|(node, _)| !node.is_used()) else { continue };
        let is_kin = |other: &&Node| other.tag == node.tag;
        let neighbours = before.iter().rev().take_while(is_kin).chain(after.iter().take_while(is_kin));
        let mut is_replaced = false;
        for other in neighbours {
            match (&mut node.qualifier, &other.qualifier) {
                (None, None) => is_replaced |= other.is_used(),
                (Some(own), Some(taken)) if own.position == taken.position => {
                    own.codes.retain(|code| !taken.codes.contains(code));
                    is_replaced = own.codes.is_empty();
                }
                _ => {}
            }
        }
        if is_replaced {
            children.remove(index);
        }
    }
}

/// A condition may name an element that is `unused`, since the guide that it extends may have the condition.
fn check_references(node: &Node) -> TransformResult {
    let in_conditions = node.conditions.iter().flat_map(|condition| {
        let positions = condition.given.iter().map(|given| &given.position).chain(&condition.positions);
        positions.map(|position| (&condition.origin, position))
    });
    let in_formats = node.fields.iter().filter_map(|field| Some((&field.origin, field.format.as_ref()?)));
    for (origin, position) in in_conditions.chain(in_formats) {
        let mut known =
            node.fields.iter().map(|field| field.position).chain(node.qualifier.as_ref().map(|it| it.position));
        if !known.any(|known| known == *position || Position::of(known.element) == *position) {
            return origin.fail(format_args!("{}{position} is not described", node.tag));
        }
    }
    Ok(())
}

/// Adds the qualifier and HL's numbers, where the guide gives them no name.
fn add_implied_fields(node: &mut Node) -> TransformResult {
    let mut implied = Vec::new();
    if node.is_level {
        if let Some(field) = node.fields.iter().find(|field| field.position.element < 2) {
            return field.origin.fail("leave out HL01 and HL02: they are the nesting of the levels");
        }
        implied.extend([0, 1].map(Position::of));
    }
    if let Some(Qualifier { position, codes }) = &mut node.qualifier {
        let element = position.element;
        let own = || node.fields.iter().filter(|field| field.position.element == element);
        if own().any(|field| field.position.component.is_some()) {
            position.component.get_or_insert(0);
        }
        if codes.is_empty() || own().any(|field| field.max.is_some()) || node.is_level && element < 2 {
            return node.origin.fail("`when` needs an element that does not repeat and its codes, such as 01=ST");
        }
        match node.fields.iter_mut().find(|field| field.position == *position) {
            Some(field) => {
                field.usage = Usage::Required;
                // `when` chooses the variant, and `codes` may allow fewer.
                let is_allowed = |code: &&String| field.codes.is_empty() || field.codes.contains(code);
                field.codes = codes.iter().filter(is_allowed).cloned().collect();
                match &field.codes[..] {
                    [] => return field.origin.fail(format_args!("`when` has none of its codes: {}", codes.join(" "))),
                    [only] if field.default.is_none() => field.default = Some(only.clone()),
                    _ => {}
                }
            }
            None if codes.len() == 1 => implied.push(*position),
            None => return node.origin.fail(format_args!("`when` has several codes, so describe {position} below it")),
        }
    }
    let origin = &node.origin;
    node.fields.extend(implied.into_iter().map(|position| Field {
        origin: origin.clone(),
        position,
        ..Field::default()
    }));
    node.fields.sort_by_key(|field| field.position);
    Ok(())
}

fn check_field(field: &Field) -> TransformResult {
    let is_number = matches!(field.kind, Kind::Decimal | Kind::Implied(_));
    let allows = |length| field.length.is_none_or(|(least, most)| (least..=most).contains(&length));
    let misfit = field.codes.iter().find(|code| !allows(code.chars().count()));
    field.origin.fail(match field {
        Field { position: Position { component: Some(_), .. }, max, kind, .. }
            if max.is_some() || *kind == Kind::Composite =>
        {
            "a component can neither repeat nor be a composite".to_owned()
        }
        Field { kind: Kind::Composite, .. } if field.length.is_some() || field.default.is_some() => {
            "lengths and defaults belong to a composite's components".to_owned()
        }
        _ if !field.codes.is_empty() && !matches!(field.kind, Kind::Code | Kind::Text) => {
            "`codes` needs the type ID or AN".to_owned()
        }
        _ if field.decimals.is_some() && field.kind != Kind::Decimal => "`decimals` needs the type R".to_owned(),
        _ if field.format.is_some() && field.kind != Kind::Date => "`format` needs the type DT".to_owned(),
        _ if field.total.is_some() && (!is_number || matches!(field.kind, Kind::Implied(1..))) => {
            "a total needs the type N0 or R".to_owned()
        }
        Field { kind: Kind::Date, format: None, .. } if !allows(6) && !allows(8) => {
            "a date has 6 or 8 digits, unless it has `format`".to_owned()
        }
        Field { kind: Kind::Time, .. } if dates::forms(field, "").next().is_none() => {
            "a time has 4, 6, 7 or 8 digits".to_owned()
        }
        Field { default: Some(default), codes, .. } if !codes.is_empty() && !codes.contains(default) => {
            format!("the default {default} is not among the codes")
        }
        Field { default: Some(_), usage: Usage::Optional, .. } => "`default` needs `required`".to_owned(),
        _ => match misfit {
            Some(code) => format!("the code {code} does not have the element's length"),
            None => return Ok(()),
        },
    })
}

/// Reads a segment that has only the defaults.
fn check_defaults(node: &Node, standard: Standard) -> TransformResult {
    let defaults = node.fields.iter().filter_map(|field| Some((field, field.default.as_ref()?)));
    let mut segment = Segment::new(&node.tag, []);
    for (Field { position, .. }, default) in defaults.clone() {
        let mut parts = elements::components(&segment.element(position.element)).to_vec();
        parts.resize(position.component.unwrap_or(0), Default::default());
        parts.push(default.into());
        segment.set(position.element, Element::Composite(parts));
    }
    let syntax = Syntax::outgoing(standard, None, Delimiters::usual(standard));
    for finding in elements::read(node, &segment, &syntax, &Totals::new(standard, &[]), &mut Vec::new()) {
        let field = defaults.clone().find(|(field, _)| field.position == finding.element.position);
        if let Some((field, _)) = field.filter(|_| finding.element.problem != ElementProblem::Excluded) {
            return field.origin.fail(format_args!("the default of {}", finding.reason));
        }
    }
    Ok(())
}

fn check_element(fields: &[Field]) -> TransformResult {
    match fields {
        [only @ Field { kind: Kind::Composite, .. }] => only.origin.fail("a composite needs components, such as 02.1"),
        [first, _, ..] if first.position.component.is_none() && first.kind != Kind::Composite => {
            first.origin.fail("it has components, so its type must be `composite`")
        }
        _ => Ok(()),
    }
}

/// The keys of each object must differ.
fn check_names(node: &Node) -> TransformResult {
    fn distinct<'a>(names: impl Iterator<Item = (&'a Origin, &'a String)>, reserved: &[&str]) -> TransformResult {
        let mut seen = HashSet::new();
        for (origin, name) in names.filter(|(_, name)| !name.is_empty()) {
            if reserved.contains(&name.as_str()) {
                return origin.fail(format_args!("the name `{name}` is reserved"));
            }
            if !seen.insert(name) {
                return origin.fail(format_args!("`{name}` names something else in the same object too"));
            }
        }
        Ok(())
    }
    let mut own = Vec::new();
    for fields in node.elements() {
        let (outer, inner) = fields.split_at(if fields[0].kind == Kind::Composite { 1 } else { fields.len() });
        own.extend(outer.iter().map(|field| (&field.origin, &field.name)));
        distinct(inner.iter().map(|field| (&field.origin, &field.name)), &[])?;
    }
    own.extend(node.used_children().map(|child| (&child.origin, &child.name)));
    let reserved = if node.tag.is_empty() { &[UNEXPECTED, ENVELOPE, "segments"][..] } else { &[UNEXPECTED] };
    distinct(own.into_iter(), reserved)
}

/// A run has any number of variants, and at most one segment with no qualifier.
fn find_runs(node: &mut Node) -> TransformResult {
    let mut start = 0;
    for (index, child) in node.children.iter().enumerate() {
        let run = &node.children[start..index];
        let is_second_general = child.qualifier.is_none() && run.iter().any(|other| other.qualifier.is_none());
        if run.first().is_some_and(|first| first.tag != child.tag || is_second_general) {
            node.runs.push(start..index);
            start = index;
        }
        let overlaps = |other: &&Node| match (&other.qualifier, &child.qualifier) {
            (Some(one), Some(own)) => one.shares_code_with(own),
            _ => false,
        };
        if let Some(other) = node.children[start..index].iter().find(overlaps) {
            return child.origin.fail(format_args!("`{}` has the same qualifier", other.name));
        }
    }
    node.runs.extend((start < node.children.len()).then_some(start..node.children.len()));
    Ok(())
}
