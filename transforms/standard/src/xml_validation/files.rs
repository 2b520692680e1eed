//! Finds the files that an option names, and those that they refer to.

use std::borrow::Cow;

use message_transform_api::prelude::*;
use percent_encoding::percent_decode_str;

use crate::errors::fail;
use crate::formats::xml::events::decode_document;

/// What errors call a schema that is written in the Config.
const INLINE: &str = "(Config)";

/// The value of `xsd` or an item of `schematron`: a file, a folder, or the schema itself.
pub(super) struct Files<'a> {
    setup: &'a Setup,
    given: &'a str,
}

fn has_extension(name: &str, wanted: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case(wanted))
}

impl<'a> Files<'a> {
    pub fn new(setup: &'a Setup, given: &'a str) -> Self {
        Self { setup, given: given.trim_start().trim_end_matches('/') }
    }

    fn is_inline(&self) -> bool {
        self.given.starts_with('<')
    }

    /// The top folder of the name. No reference leaves it.
    pub fn resource(&self) -> &str {
        if self.is_inline() { INLINE } else { self.given.split('/').next().unwrap_or_default() }
    }

    fn list(&self, name: &str, extension: &str) -> TransformResult<Vec<String>> {
        if self.is_inline() {
            return Ok(vec![INLINE.to_owned()]);
        }
        let names = self.setup.resource_files(name)?.into_iter().map(|file| file.name);
        Ok(names.filter(|name| name == self.given || has_extension(name, extension)).collect())
    }

    /// The file that is named, or those of the folder that have this extension.
    pub fn named(&self, extension: &str) -> TransformResult<Vec<String>> {
        let names = self.list(self.given, extension)?;
        if names.is_empty() && self.setup.resource_files(self.given)?.is_empty() {
            // Reading it gives the engine's error for a missing resource.
            self.bytes(self.given)?;
        }
        if names.is_empty() { fail(format!("{} has no .{extension} file", self.given)) } else { Ok(names) }
    }

    /// Those, and the others of the resource that have the extension.
    pub fn reachable(&self, extension: &str) -> TransformResult<Vec<String>> {
        self.list(self.resource(), extension)
    }

    /// The name of the file that `reference` in the file `from` stands for.
    pub fn resolve(&self, from: &str, reference: &str) -> TransformResult<String> {
        let outside =
            || fail(format!("{reference} is outside the resource {}; keep the files in one folder", self.resource()));
        let decoded = percent_decode_str(reference).decode_utf8_lossy();
        let mut parts: Vec<&str> = from.split('/').collect();
        parts.pop();
        for part in decoded.split(['/', '\\']) {
            match part {
                _ if parts.is_empty() || part.is_empty() || part.contains(':') => return outside(),
                "." => {}
                ".." => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        Ok(parts.join("/"))
    }

    pub fn bytes(&self, name: &str) -> TransformResult<Vec<u8>> {
        if self.is_inline() { Ok(self.given.into()) } else { self.setup.resource(name) }
    }

    pub fn text(&self, name: &str) -> TransformResult<String> {
        decode_document(&self.bytes(name)?, None).map(Cow::into_owned).map_err(|error| error.at(name))
    }
}
