//! The elements of a rule file, with its includes in place.

use std::rc::Rc;

use message_transform_api::prelude::*;

use crate::errors::fail;
use crate::xml_validation::document::{Document, Kind, NodeId};
use crate::xml_validation::files::Files;

pub(super) const SCHEMATRON: &str = "http://purl.oclc.org/dsdl/schematron";
pub(super) const XSLT: &str = "http://www.w3.org/1999/XSL/Transform";
/// These two end includes that go in a circle or multiply.
const MAX_DEPTH: usize = 64;
const MAX_INCLUDES: usize = 1000;

pub(super) enum Content {
    Element(Element),
    Text(String),
}

pub(super) struct Element {
    pub namespace: String,
    pub name: String,
    attributes: Vec<(String, String)>,
    pub content: Vec<Content>,
    file: Rc<str>,
    line: u32,
}

impl Element {
    pub fn is(&self, namespace: &str, name: &str) -> bool {
        self.namespace == namespace && self.name == name
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn required(&self, name: &str) -> TransformResult<&str> {
        self.attribute(name).map_or_else(|| self.refuse(format!("<{}> needs the attribute `{name}`", self.name)), Ok)
    }

    pub fn children(&self) -> impl Iterator<Item = &Element> {
        self.content.iter().filter_map(|content| if let Content::Element(child) = content { Some(child) } else { None })
    }

    /// The children that are Schematron's elements of this name.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &Element> {
        self.children().filter(move |child| child.is(SCHEMATRON, name))
    }

    pub fn refuse<T>(&self, reason: impl AsRef<str>) -> TransformResult<T> {
        fail(format!("{}, line {}: {}", self.file, self.line, reason.as_ref()))
    }

    pub fn unsupported<T>(&self) -> TransformResult<T> {
        self.refuse(format!("<{}> is not supported here", self.name))
    }

    /// Refuses what would otherwise be passed over. Only the elements of other vocabularies are ignored.
    pub fn allow_only(&self, names: &[&str]) -> TransformResult {
        let is_ours = |child: &&Element| matches!(&*child.namespace, SCHEMATRON | XSLT | "");
        let is_allowed = |child: &Element| match &*child.namespace {
            SCHEMATRON => names.contains(&&*child.name) || matches!(&*child.name, "title" | "p"),
            XSLT => names.contains(&&*format!("xsl:{}", child.name)),
            _ => false,
        };
        self.children().filter(is_ours).find(|child| !is_allowed(child)).map_or(Ok(()), Element::unsupported)
    }

    pub fn forbid(&self, attribute: &str) -> TransformResult {
        self.attribute(attribute)
            .map_or(Ok(()), |_| self.refuse(format!("the attribute `{attribute}` is not supported")))
    }
}

pub(super) struct Reader<'a> {
    files: &'a Files<'a>,
    includes: usize,
    /// The prefixes and URIs that the files declare as XML does.
    pub declarations: Vec<(String, String)>,
}

impl<'a> Reader<'a> {
    pub fn new(files: &'a Files<'a>) -> Self {
        Self { files, includes: 0, declarations: Vec::new() }
    }

    /// The root element of a file, or the one with this `id`.
    pub fn read(&mut self, file: &str, id: Option<&str>, depth: usize) -> TransformResult<Element> {
        let document = Document::parse(&self.files.text(file)?).map_err(|error| error.at(file))?;
        self.declarations.extend(document.declarations.iter().cloned());
        let is_id =
            |node: &NodeId| matches!(document.spelling(*node), "id" | "xml:id") && Some(document.value(*node)) == id;
        let found = match id {
            Some(_) => (0..document.len() as NodeId).find(is_id).and_then(|id| document.parent(id)),
            None => Some(document.root_element()),
        };
        let Some(node) = found else {
            return fail(format!("{file} has no element with the id {}", id.unwrap_or_default()));
        };
        self.element(&document, node, &file.into(), depth)
    }

    fn element(&mut self, document: &Document, node: NodeId, file: &Rc<str>, depth: usize) -> TransformResult<Element> {
        let (namespace, name) =
            document.name(node).map(|name| (name.namespace.to_string(), name.local.clone())).unwrap_or_default();
        let attribute = |node| (document.spelling(node).to_owned(), document.value(node).to_owned());
        let attributes = document.attributes(node).map(attribute).collect();
        let mut element =
            Element { namespace, name, attributes, content: Vec::new(), file: file.clone(), line: document.line(node) };
        if depth > MAX_DEPTH || self.includes > MAX_INCLUDES {
            return element.refuse("includes go in a circle, or there are too many, or elements are nested too deep");
        }
        for child in document.children(node) {
            match document.kind(child) {
                Kind::Text => element.content.push(Content::Text(document.value(child).to_owned())),
                Kind::Element => {
                    let child = self.element(document, child, file, depth + 1)?;
                    if child.is(SCHEMATRON, "include") {
                        element.content.push(Content::Element(self.include(&child, depth)?));
                    } else if child.is(SCHEMATRON, "extends") && child.attribute("href").is_some() {
                        element.content.extend(self.include(&child, depth)?.content);
                    } else {
                        element.content.push(Content::Element(child));
                    }
                }
                _ => {}
            }
        }
        Ok(element)
    }

    fn include(&mut self, include: &Element, depth: usize) -> TransformResult<Element> {
        self.includes += 1;
        let href = include.required("href")?.trim();
        let (path, id) = href.split_once('#').map_or((href, None), |(path, id)| (path, Some(id)));
        let file = match path {
            "" => include.file.to_string(),
            _ => self.files.resolve(&include.file, path).or_else(|error| include.refuse(error.to_string()))?,
        };
        let included = self.read(&file, id, depth + 1)?;
        match &*included.namespace {
            SCHEMATRON | XSLT => Ok(included),
            _ => included.refuse(format!("<{}> is not in the namespace {SCHEMATRON}", included.name)),
        }
    }
}
