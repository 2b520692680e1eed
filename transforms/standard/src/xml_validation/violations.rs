//! What the checks of one document find.

use std::collections::BTreeSet;
use std::fmt;

use message_transform_api::prelude::*;

use super::document::{Document, NodeId};
use crate::errors::VENDOR;

/// Errors and warnings are counted apart, so that warnings never crowd out an error.
pub(super) const MAX_OF_EACH: usize = 100;
const MAX_TEXT: usize = 2000;
/// The flags that fail no message.
const WARNINGS: [&str; 4] = [WARNING, "warn", "information", "info"];
/// The flag of a violation that comes with none.
pub(super) const ERROR: &str = "error";
pub(super) const WARNING: &str = "warning";

fn is_warning(flag: &str) -> bool {
    WARNINGS.iter().any(|warning| flag.eq_ignore_ascii_case(warning))
}

pub(super) struct Violation {
    id: String,
    flag: String,
    text: String,
    /// The path and the line.
    place: Option<(String, u32)>,
}

impl Violation {
    pub fn is_warning(&self) -> bool {
        is_warning(&self.flag)
    }

    fn placed_text(&self) -> String {
        self.place.as_ref().map_or(self.text.clone(), |(path, line)| format!("line {line}, {path}: {}", self.text))
    }

    pub fn status(&self) -> Status {
        let mut status = Status::new(VENDOR, &self.id, self.placed_text());
        status.parameters.push(self.flag.clone());
        status.parameters.extend(self.place.iter().flat_map(|(path, line)| [path.clone(), line.to_string()]));
        status
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}) {}", self.id, self.flag, self.placed_text())
    }
}

/// One line for the log: the first violation, and the ids of the others.
pub(super) fn summary(violations: &[Violation]) -> Option<String> {
    let (first, others) = violations.split_first()?;
    let ids = Vec::from_iter(others.iter().map(|other| &*other.id).collect::<BTreeSet<_>>()).join(", ");
    Some(if others.is_empty() { first.to_string() } else { format!("{first}; and {} more: {ids}", others.len()) })
}

#[derive(Default)]
pub(super) struct Violations {
    kept: Vec<Violation>,
    errors: usize,
    warnings: usize,
}

impl Violations {
    pub fn add(&mut self, id: &str, flag: &str, text: &str, place: Option<(&Document, NodeId)>) {
        let count = if is_warning(flag) { &mut self.warnings } else { &mut self.errors };
        *count += 1;
        if *count <= MAX_OF_EACH {
            let place = place.map(|(document, node)| (document.path(node), document.line(node).max(1)));
            self.kept.push(Violation { id: id.into(), flag: flag.into(), text: format!("{text:.MAX_TEXT$}"), place });
        }
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    pub fn into_list(mut self) -> Vec<Violation> {
        for (count, flag) in [(self.errors, ERROR), (self.warnings, WARNING)] {
            if count > MAX_OF_EACH {
                let text = format!("only the first {MAX_OF_EACH} {flag}s are listed");
                self.kept.push(Violation { id: "TOO_MANY".into(), flag: flag.into(), text, place: None });
            }
        }
        self.kept
    }
}
