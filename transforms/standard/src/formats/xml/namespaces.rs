//! The option `namespaces`, which makes names independent of the prefixes that a sender chose.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use message_transform_api::prelude::*;

use super::is_name;
use crate::formats::{VENDOR, fail, quoted};
use crate::paths::local_name;

/// What `describe` says of a reader's `namespaces`.
pub(crate) const OPTION: &str = "Each prefix with its URI. Names in those namespaces get these prefixes, whatever the \
                                 sender chose. The prefix `''` gives names with none.";

/// Bounds the time that looking up a prefix takes.
pub(crate) const MAX_DECLARATIONS: usize = 256;

/// Each URI by its prefix.
#[derive(Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub(crate) struct Namespaces(pub(super) BTreeMap<String, String>);

impl TryFrom<BTreeMap<String, String>> for Namespaces {
    type Error = String;

    fn try_from(uris: BTreeMap<String, String>) -> Result<Self, String> {
        for (prefix, uri) in &uris {
            let is_prefix = is_name(prefix) && !prefix.contains(':') && !matches!(prefix.as_str(), "xml" | "xmlns");
            if !is_prefix && !prefix.is_empty() {
                return Err(format!("{} cannot be a prefix; write {{prefix: 'URI'}}", quoted(prefix)));
            }
            if uri.is_empty() || !uri.chars().all(super::is_allowed) {
                return Err(format!("the prefix `{prefix}` needs a URI"));
            }
            if uris.values().filter(|other| *other == uri).count() > 1 {
                return Err(format!("{} has two prefixes", quoted(uri)));
            }
        }
        Ok(Self(uris))
    }
}

impl Namespaces {
    /// Whether `found` may be `wanted` under a prefix that the sender chose.
    pub(super) fn is_other_spelling(&self, wanted: &str, found: &str) -> bool {
        let is_listed = |name: &str| self.0.contains_key(prefix(name));
        wanted != found && local_name(wanted) == local_name(found) && !(is_listed(wanted) && is_listed(found))
    }

    /// A warning if the CSV column `found` may be `wanted` under other prefixes.
    pub(crate) fn column_warning(&self, wanted: &str, found: &str) -> Option<Status> {
        let is_alike = |(one, other): (&str, &str)| match (one.strip_prefix('@'), other.strip_prefix('@')) {
            _ if one == other => true,
            (Some(one), Some(other)) => self.is_other_spelling(one, other),
            (None, None) => self.is_other_spelling(one, other),
            _ => false,
        };
        let [one, other] =
            [wanted, found].map(|name| name.split('.').filter(|step| step.parse::<u32>().is_err()).collect::<Vec<_>>());
        let is_match = one.len() == other.len() && one.iter().copied().zip(other.iter().copied()).all(is_alike);
        (is_match && one != other).then(|| other_prefix_warning("columns", wanted, found))
    }
}

/// The prefixes and URIs that a document has declared so far, in whatever element. Only the first are kept.
#[derive(Default)]
pub(super) struct Declarations(BTreeSet<(String, String)>);

impl Declarations {
    pub fn add(&mut self, prefix: &str, uri: &str) {
        if self.0.len() < MAX_DECLARATIONS {
            self.0.insert((prefix.to_owned(), uri.to_owned()));
        }
    }

    fn uris<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(declared, _)| declared == prefix(name)).map(|(_, uri)| uri.as_str())
    }

    pub fn is_xsi(&self, name: &str) -> bool {
        prefix(name) == "xsi"
            || name.contains(':') && self.uris(name).any(|uri| uri == "http://www.w3.org/2001/XMLSchema-instance")
    }

    pub fn share_uri(&self, name: &str, other: &str) -> bool {
        self.uris(name).any(|uri| self.uris(other).any(|same| same == uri))
    }
}

pub(super) fn other_prefix_warning(option: &str, wanted: &str, found: &str) -> Status {
    let text = format!("{option}: `{wanted}` does not match <{found:.200}>; `namespaces` can set the prefix");
    Status::new(VENDOR, "OTHER_PREFIX", text)
}

fn prefix(name: &str) -> &str {
    name.split_once(':').map_or("", |(prefix, _)| prefix)
}

/// The prefix that an attribute of this name declares.
pub(crate) fn declared_prefix(attribute: &str) -> Option<&str> {
    attribute.strip_prefix("xmlns").and_then(|rest| if rest.is_empty() { Some("") } else { rest.strip_prefix(':') })
}

/// The name of the attribute that declares `prefix`.
pub(crate) fn declaration(prefix: &str) -> String {
    if prefix.is_empty() { "xmlns".to_owned() } else { format!("xmlns:{prefix}") }
}

struct Binding<'a> {
    depth: usize,
    theirs: String,
    /// `None` where an inner element gives the prefix to a namespace that is not listed.
    ours: Option<&'a str>,
}

/// What the sender's prefixes stand for at one place in a document.
pub(super) struct Scope<'a> {
    listed: &'a Namespaces,
    bindings: Vec<Binding<'a>>,
}

impl<'a> Scope<'a> {
    pub fn new(listed: &'a Namespaces) -> Self {
        Self { listed, bindings: Vec::new() }
    }

    pub fn declare(&mut self, depth: usize, theirs: &str, uri: &str) -> TransformResult {
        let ours = self.listed.0.iter().find(|(_, listed)| *listed == uri).map(|(prefix, _)| prefix.as_str());
        if ours.is_none() && !uri.is_empty() && self.listed.0.contains_key(theirs) {
            return fail(format!(
                "the document gives the prefix '{theirs}' to {}, and `namespaces` gives it to {}; list both",
                quoted(uri),
                quoted(&self.listed.0[theirs])
            ));
        }
        if ours.is_some() || self.ours(theirs).is_some() {
            self.bindings.push(Binding { depth, theirs: theirs.to_owned(), ours });
        }
        if self.bindings.len() > MAX_DECLARATIONS {
            return fail(format!("more than {MAX_DECLARATIONS} namespace declarations are in force"));
        }
        Ok(())
    }

    /// Ends the declarations of the element at `depth`.
    pub fn leave(&mut self, depth: usize) {
        while self.bindings.pop_if(|binding| binding.depth >= depth).is_some() {}
    }

    /// The listed prefix that replaces one of the sender's.
    pub fn ours(&self, theirs: &str) -> Option<&'a str> {
        self.bindings.iter().rfind(|binding| binding.theirs == theirs)?.ours
    }

    /// The listed prefixes and URIs that the element at `depth` declares.
    pub fn declared_at(&self, depth: usize) -> impl Iterator<Item = (&'a str, &'a str)> {
        let own = &self.bindings[self.bindings.partition_point(|binding| binding.depth < depth)..];
        let listed = self.listed.0.iter().map(|(prefix, uri)| (prefix.as_str(), uri.as_str()));
        listed.filter(|(prefix, _)| own.iter().any(|binding| binding.ours == Some(prefix)))
    }

    pub fn element_name<'n>(&self, name: &'n str) -> Cow<'n, str> {
        if self.bindings.is_empty() {
            return name.into();
        }
        match self.ours(prefix(name)) {
            Some("") => local_name(name).into(),
            Some(ours) if ours != prefix(name) => format!("{ours}:{}", local_name(name)).into(),
            _ => name.into(),
        }
    }

    /// An attribute with no prefix is in no namespace, whatever the default is.
    pub fn attribute_name<'n>(&self, name: &'n str) -> Cow<'n, str> {
        if prefix(name).is_empty() { name.into() } else { self.element_name(name) }
    }
}
