//! Reads the chosen elements of a document, with the checks of form that quick-xml leaves to its caller.

use std::borrow::Cow;

use message_transform_api::prelude::*;
use quick_xml::events::{BytesStart, Event};

use super::entities::Entities;
use super::events::{MAX_DEPTH, attributes, checked, decode_document, for_each_event};
use super::namespaces::{
    Declarations, MAX_DECLARATIONS, Namespaces, Scope, declaration, declared_prefix, other_prefix_warning,
};
use super::tree::Tree;
use crate::formats::encoding::Encoding;
use crate::formats::{VENDOR, fail, quoted};
use crate::paths::local_name;

/// The elements to keep. All else is only checked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Selection<'a> {
    Root,
    ChildrenOfRoot,
    /// The outermost elements of this name.
    Named(&'a str),
}

pub(crate) struct Options<'a> {
    pub encoding: Option<&'a Encoding>,
    pub namespaces: &'a Namespaces,
    pub selection: Selection<'a>,
    /// The option that made the selection, for errors.
    pub selected_by: &'a str,
    /// Whether a selected element takes over the `xmlns` and `xml:space` of those around it.
    pub inherits: bool,
}

/// Calls `selected` with the tree and the element's line whenever a selected element has been added to the tree.
/// Returns what `selected` left in the tree, and perhaps a warning.
pub(crate) fn read(
    bytes: &[u8],
    options: &Options,
    mut selected: impl FnMut(&mut Tree, u64) -> TransformResult,
) -> TransformResult<(Tree, Option<Status>)> {
    let text = decode_document(bytes, options.encoding)?;
    let mut reader = Reader::new(options);
    for_each_event(&text, |event, line| {
        let completed = reader.take(event, line).map_err(|error| error.at(format_args!("line {line}")))?;
        completed.map_or(Ok(()), |first_line| selected(&mut reader.tree, first_line))
    })?;
    reader.finish()
}

struct OpenElement {
    /// Where its name starts in `open_names`.
    name_at: usize,
    line: u64,
}

/// An attribute of an element that is not selected, which holds for all within it.
struct Inherited {
    depth: usize,
    name: String,
    value: String,
}

struct Reader<'a> {
    options: &'a Options<'a>,
    tree: Tree,
    open: Vec<OpenElement>,
    open_names: String,
    entities: Entities<'a>,
    scope: Scope<'a>,
    inherited: Vec<Inherited>,
    element_count: u64,
    has_selected: bool,
    /// The first element that only its prefix kept from being selected.
    passed_over: Option<String>,
    declarations: Declarations,
    /// Whether there was text outside the selected elements.
    has_stray_text: bool,
    /// The root's name, if it has attributes other than those of namespaces.
    root_with_attributes: Option<String>,
}

impl<'a> Reader<'a> {
    fn new(options: &'a Options<'a>) -> Self {
        Self {
            options,
            tree: Tree::default(),
            open: Vec::new(),
            open_names: String::new(),
            entities: Entities::default(),
            scope: Scope::new(options.namespaces),
            inherited: Vec::new(),
            element_count: 0,
            has_selected: false,
            passed_over: None,
            declarations: Declarations::default(),
            has_stray_text: false,
            root_with_attributes: None,
        }
    }

    /// Returns the first line of the selected element that `event` completes.
    fn take(&mut self, event: Event<'a>, line: u64) -> TransformResult<Option<u64>> {
        match event {
            Event::Start(tag) => self.start(&tag, line)?,
            Event::End(_) => return self.end(),
            Event::Text(text) => self.text(&text.xml10_content())?,
            Event::CData(text) => self.text(&text.xml10_content())?,
            Event::GeneralRef(name) => self.text(&self.entities.reference(&name)?)?,
            Event::DocType(doctype) => {
                // A reader of a string lends all its text.
                if let Cow::Borrowed(doctype) = doctype.into_inner() {
                    self.entities.declare(doctype)?;
                }
            }
            _ => {}
        }
        Ok(None)
    }

    fn text(&mut self, text: &str) -> TransformResult {
        if self.tree.is_open() {
            self.tree.text(text);
            return Ok(());
        }
        match &self.open[..] {
            _ if text.trim_ascii().is_empty() => Ok(()),
            [] => fail(format!("not XML: {} is outside the root element", quoted(text.trim_ascii()))),
            [_] if self.options.selection == Selection::ChildrenOfRoot => fail(format!(
                "<{}> holds text where record elements belong; set `{}` to their name",
                self.open_names, self.options.selected_by
            )),
            _ => {
                self.has_stray_text = true;
                Ok(())
            }
        }
    }

    fn start(&mut self, tag: &BytesStart, line: u64) -> TransformResult {
        let written = checked(tag.name().into_inner())?;
        let depth = self.open.len();
        if depth == 0 && self.element_count > 0 {
            return fail(format!("<{written}> is a second root element"));
        }
        if depth == MAX_DEPTH {
            return fail(format!("elements are nested more than {MAX_DEPTH} deep"));
        }
        self.element_count += 1;
        self.open.push(OpenElement { name_at: self.open_names.len(), line });
        self.open_names += written;
        if !self.options.namespaces.0.is_empty() {
            for attribute in attributes(tag) {
                let (name, source) = attribute?;
                if let Some(prefix) = declared_prefix(name) {
                    let uri = self.entities.attribute(&source)?;
                    self.declarations.add(prefix, &uri);
                    self.scope.declare(depth, prefix, &uri)?;
                }
            }
        }
        let name = self.scope.element_name(written);
        let is_selected = !self.tree.is_open() && self.selects(&name, depth);
        if is_selected || self.tree.is_open() {
            self.tree.open(&name);
        }
        if tag.attributes_raw().is_empty() && !is_selected {
            return Ok(());
        }
        self.add_attributes(tag, depth, is_selected)
    }

    fn selects(&mut self, name: &str, depth: usize) -> bool {
        let is_selected = match self.options.selection {
            Selection::Root => true,
            Selection::ChildrenOfRoot => depth == 1,
            Selection::Named(wanted) => {
                if self.passed_over.is_none() && self.options.namespaces.is_other_spelling(wanted, name) {
                    self.passed_over = Some(name.to_owned());
                }
                name == wanted
            }
        };
        self.has_selected |= is_selected;
        is_selected
    }

    fn add_attributes(&mut self, tag: &BytesStart, depth: usize, is_selected: bool) -> TransformResult {
        let mut names: Vec<Cow<str>> = Vec::new();
        for attribute in attributes(tag) {
            let (written, source) = attribute?;
            if declared_prefix(written).is_some_and(|prefix| self.scope.ours(prefix).is_some()) {
                continue;
            }
            let name = self.scope.attribute_name(written);
            let value = self.entities.attribute(&source)?;
            match declared_prefix(written) {
                Some(prefix) => self.declarations.add(prefix, &value),
                None if depth == 0 && !self.declarations.is_xsi(written) => {
                    self.root_with_attributes = Some(tag.name().into_inner().to_owned());
                }
                None => {}
            }
            // The value of `xsi:type` is a name too.
            let is_type = written.ends_with(":type") && self.declarations.is_xsi(written);
            let value = match is_type.then(|| self.scope.element_name(value.trim_ascii())) {
                Some(renamed) if renamed != value.trim_ascii() => renamed,
                _ => Cow::from(&*value),
            };
            self.add_attribute(depth, &name, &value)?;
            names.push(name);
        }
        for (prefix, uri) in self.scope.declared_at(depth).collect::<Vec<_>>() {
            let name = declaration(prefix);
            if !names.iter().any(|own| *own == name) {
                self.add_attribute(depth, &name, uri)?;
                names.push(name.into());
            }
        }
        names.sort_unstable();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            let hint =
                if self.options.namespaces.0.is_empty() { "" } else { ", perhaps through a prefix of `namespaces`" };
            return fail(format!(
                "in <{}>: the attribute {} is repeated{hint}",
                tag.name().into_inner(),
                quoted(&pair[0])
            ));
        }
        for (at, Inherited { name, value, .. }) in self.inherited.iter().enumerate().filter(|_| is_selected) {
            let is_overridden = self.inherited[at + 1..].iter().any(|inner| inner.name == *name);
            if !is_overridden && names.binary_search(&name.into()).is_err() {
                self.tree.attribute(name, value);
            }
        }
        Ok(())
    }

    fn add_attribute(&mut self, depth: usize, name: &str, value: &str) -> TransformResult {
        if self.tree.is_open() {
            self.tree.attribute(name, value);
        } else if self.options.inherits && (name == "xml:space" || declared_prefix(name).is_some()) {
            if self.inherited.len() == MAX_DECLARATIONS {
                return fail(format!("more than {MAX_DECLARATIONS} namespace declarations are in force"));
            }
            self.inherited.push(Inherited { depth, name: name.to_owned(), value: value.to_owned() });
        }
        Ok(())
    }

    fn end(&mut self) -> TransformResult<Option<u64>> {
        let line = self.open.pop().inspect(|it| self.open_names.truncate(it.name_at)).map(|element| element.line);
        let depth = self.open.len();
        self.scope.leave(depth);
        while self.inherited.pop_if(|inherited| inherited.depth >= depth).is_some() {}
        if !self.tree.is_open() {
            return Ok(None);
        }
        self.tree.close()?;
        Ok(line.filter(|_| !self.tree.is_open()))
    }

    fn finish(self) -> TransformResult<(Tree, Option<Status>)> {
        if let Some(OpenElement { line, name_at }) = self.open.last() {
            return fail(format!("line {line}: <{}> is never closed", &self.open_names[*name_at..]));
        }
        if self.element_count == 0 {
            return fail("not XML: there is no root element");
        }
        let Selection::Named(wanted) = self.options.selection else { return Ok((self.tree, None)) };
        let option = self.options.selected_by;
        if let Some(found) =
            self.passed_over.as_ref().filter(|found| self.has_selected && self.declarations.share_uri(wanted, found))
        {
            return fail(format!(
                "{option}: the document has <{wanted}> also as <{found:.200}>; `namespaces` can set the prefix"
            ));
        }
        // An empty root is a batch with no records, unless it looks like a record or a message itself.
        let root = self.root_with_attributes.filter(|_| !self.has_selected);
        let is_record = root.as_ref().is_some_and(|root| local_name(root).eq_ignore_ascii_case(local_name(wanted)));
        if !self.has_selected
            && (self.element_count > 1 || self.passed_over.is_some() || self.has_stray_text || is_record)
        {
            let hint = self.passed_over.map(|found| format!(", but <{found:.200}>; `namespaces` can set the prefix"));
            return fail(format!("{option}: the document has no <{wanted}>{}", hint.unwrap_or_default()));
        }
        let lone_root = |root| {
            Status::new(
                VENDOR,
                "NO_RECORDS",
                format!("{option}: the document has no <{wanted}>, but only <{root:.200}>"),
            )
        };
        let passed_over = self.passed_over.map(|found| other_prefix_warning(option, wanted, &found));
        Ok((self.tree, passed_over.or(root.map(lone_root))))
    }
}
