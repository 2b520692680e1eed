//! Tells a path that finds nothing because the value is absent from one that passes the value by.

use std::borrow::Cow;

use message_transform_api::Segment;
use message_transform_api::prelude::*;

use super::{Mask, is_alike};
use crate::json_text::Value;

/// The way to a readable value, from its last step to its first.
type Way = Vec<Segment>;

impl Mask {
    /// Names the first value of the masked document that `path` seems to be meant for, and that is still readable.
    pub(super) fn miss(&self, document: Value, path: &Path) -> Option<String> {
        let place = Path::from_iter(self.follow(document, path.segments())?.into_iter().rev());
        let place = if place == Path::default() { "the payload".to_owned() } else { place.to_string() };
        Some(format!("`{path}` leaves {place:.400} readable"))
    }

    /// Follows the steps as far as they fit, and searches from there.
    fn follow(&self, value: Value, steps: &[Segment]) -> Option<Way> {
        let (step, rest) = steps.split_first()?;
        let fits = |index: u32, key: Option<&str>| match step {
            Segment::Key(wanted) => key == Some(wanted),
            Segment::Index(wanted) => key.is_none() && index == *wanted,
            _ => key.is_none(),
        };
        // An array that is too short hides nothing.
        let mut is_found = value.is_array() && !matches!(step, Segment::Key(_));
        let way = first_way(value, |index, key, child| match (key, step) {
            _ if fits(index, key) => {
                is_found = true;
                self.follow(child, rest)
            }
            (Some(key), Segment::Key(wanted)) if is_alike(key, wanted) => self.search(child, &keys_of(rest), true),
            _ => None,
        });
        if is_found || way.is_some() { way } else { self.search(value, &keys_of(steps), true) }
    }

    /// Looks for a readable value below all of `keys`, with any other steps between them. While it
    /// `is_on_path`, a key may also be missing. A scalar that
    /// `is_on_path` stands where the object with those keys should, as an XML element with no attributes does.
    fn search(&self, value: Value, keys: &[&str], is_on_path: bool) -> Option<Way> {
        if !value.is_array() && !value.is_object() {
            let is_meant = keys.first().is_none_or(|key| is_on_path && !key.starts_with('@'));
            return (is_meant && self.is_readable(value)).then(Way::new);
        }
        first_way(value, |_, key, child| match (key, keys) {
            (None, _) => self.search(child, keys, is_on_path),
            (Some(key), [wanted, rest @ ..]) if is_alike(key, wanted) => self.search(child, rest, true),
            (Some(key), _) => match keys.iter().position(|wanted| is_on_path && is_alike(key, wanted)) {
                Some(at) => self.search(child, &keys[at + 1..], at + 1 == keys.len()),
                None => self.search(child, keys, false),
            },
        })
    }

    fn is_readable(&self, scalar: Value) -> bool {
        let text = scalar.to_text().unwrap_or(scalar.as_str().into());
        text[..self.shown_from(&text)].chars().any(|character| character != '*' && !character.is_whitespace())
    }
}

fn keys_of(steps: &[Segment]) -> Vec<&str> {
    steps.iter().filter_map(|step| if let Segment::Key(key) = step { Some(&**key) } else { None }).collect()
}

/// The first way that `find` gives for a child, with the step to that child.
fn first_way(parent: Value, mut find: impl FnMut(u32, Option<&str>, Value) -> Option<Way>) -> Option<Way> {
    (0..).zip(parent.children()).find_map(|(index, (key, child))| {
        let mut way = find(index, key.as_deref(), child)?;
        way.push(key.map(Cow::into_owned).map_or(Segment::Index(index), Segment::Key));
        Some(way)
    })
}
