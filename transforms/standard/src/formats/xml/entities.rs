//! Expands references, within bounds. Nothing outside the document is ever read.

use std::borrow::Cow;
use std::cell::Cell;

use message_transform_api::prelude::*;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::BytesRef;

use super::is_allowed;
use crate::formats::fail;

/// How many bytes the entities of a DOCTYPE may add to a document, the references within them included.
const MAX_EXPANSION: usize = 1 << 20;
const MAX_DEPTH: usize = 16;

#[derive(Default)]
pub(crate) struct Entities<'a> {
    /// Sorted by name, each with its value as written, or `None` if it is external.
    declared: Vec<(&'a str, Option<&'a str>)>,
    has_doctype: bool,
    expanded: Cell<usize>,
}

/// Where a reference stands. In an attribute, tabs and line breaks read as spaces.
#[derive(Clone, Copy, PartialEq)]
enum Within {
    Text,
    Attribute,
}

impl<'a> Entities<'a> {
    /// Takes the general entities from the text of a DOCTYPE.
    pub fn declare(&mut self, doctype: &'a str) -> TransformResult {
        if std::mem::replace(&mut self.has_doctype, true) {
            return fail("not XML: there is a second DOCTYPE");
        }
        let mut rest = doctype;
        let after = |text: &'a str, end| text.split_once::<&str>(end).map_or("", |(_, after)| after);
        while let Some(start) = rest.find(['<', '"', '\'']) {
            rest = &rest[start..];
            if let Some(declaration) = rest.strip_prefix("<!ENTITY")
                && let Some((name, definition)) = declaration.trim_start().split_once(char::is_whitespace)
            {
                self.declared.push((name, literal(definition.trim_start()).map(|(value, _)| value)));
                rest = definition;
            } else if let Some(comment) = rest.strip_prefix("<!--") {
                rest = after(comment, "-->");
            } else if let Some(instruction) = rest.strip_prefix("<?") {
                rest = after(instruction, "?>");
            } else {
                rest = literal(rest).map_or(&rest[1..], |(_, after)| after);
            }
        }
        // The first declaration of a name holds.
        self.declared.sort_unstable_by_key(|(name, _)| (*name, name.as_ptr()));
        self.declared.dedup_by_key(|(name, _)| *name);
        Ok(())
    }

    /// The value of `&name;` in an element's text.
    pub fn reference(&self, name: &str) -> TransformResult<String> {
        let mut text = String::new();
        self.push_reference(name, &mut text, Within::Text, 0).map(|()| text)
    }

    /// The value of an attribute that is written as `source`.
    pub fn attribute<'s>(&self, source: &'s str) -> TransformResult<Cow<'s, str>> {
        if !source.contains(['&', '\t', '\r', '\n']) {
            return Ok(source.into());
        }
        let mut value = String::new();
        self.push_expanded(&source.replace("\r\n", "\n"), &mut value, Within::Attribute, 0).map(|()| value.into())
    }

    fn push_reference(&self, name: &str, text: &mut String, within: Within, depth: usize) -> TransformResult {
        if name.starts_with('#') {
            return character(name).map(|character| text.push(character));
        }
        if let Some(value) = resolve_predefined_entity(name) {
            *text += value;
            return Ok(());
        }
        let written = match self.declared.binary_search_by_key(&name, |(name, _)| name).map(|at| self.declared[at].1) {
            Ok(Some(written)) => written,
            Ok(None) => return fail(format!("&{name}; is an external entity, and those are never read")),
            Err(_) => return fail(format!("the entity &{name:.40}; is not declared; a plain & is written &amp;")),
        };
        self.expanded.set(self.expanded.get() + written.len());
        if depth == MAX_DEPTH || self.expanded.get() > MAX_EXPANSION {
            return fail(format!("entity expansion is limited to {MAX_EXPANSION} bytes and {MAX_DEPTH} levels"));
        }
        let replacement = replacement_text(written)?;
        if replacement.contains('<') {
            return fail(format!("the entity &{name}; holds markup"));
        }
        self.push_expanded(&replacement, text, within, depth + 1)
    }

    fn push_expanded(&self, mut source: &str, text: &mut String, within: Within, depth: usize) -> TransformResult {
        let normal = |character| match character {
            '\t' | '\r' | '\n' if within == Within::Attribute => ' ',
            other => other,
        };
        while let Some((before, reference)) = source.split_once('&') {
            let Some((name, after)) = reference.split_once(';') else { return fail("a plain & is written &amp;") };
            text.extend(before.chars().map(normal));
            self.push_reference(name, text, within, depth)?;
            source = after;
        }
        text.extend(source.chars().map(normal));
        Ok(())
    }
}

/// The character of a reference such as `#38`.
fn character(name: &str) -> TransformResult<char> {
    match BytesRef::new(name).resolve_char_ref() {
        Ok(Some(character)) if is_allowed(character) => Ok(character),
        _ => fail(format!("&{name:.40}; is no character that XML allows")),
    }
}

/// An entity's value with its character references decoded. XML 1.0 (section 4.5) reads the result again where the
/// entity is used, so `&#38;#38;` ends as `&`.
fn replacement_text(written: &str) -> TransformResult<String> {
    let written = written.replace("\r\n", "\n").replace('\r', "\n");
    let mut rest = written.as_str();
    let mut text = String::new();
    while let Some(start) = rest.find("&#") {
        let Some((name, after)) = rest[start + 1..].split_once(';') else { break };
        text += &rest[..start];
        text.push(character(name)?);
        rest = after;
    }
    Ok(text + rest)
}

/// The quoted text at the start, and what follows it.
fn literal(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|quote| matches!(quote, '"' | '\''))?;
    text[1..].split_once(quote)
}
