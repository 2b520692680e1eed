//! Where a stream learns whether a key has been seen.

use foldhash::HashSet;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{SideEffect, Target};
use crate::failure::Fault;

/// Whose stream asks. A mark does not count against the submission or the message that made it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct MarkOwner {
    pub submission: Option<i64>,
    pub message: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sighting {
    New,
    Committed,
    /// An earlier stream of the same call has made the mark, which is not stored yet.
    Uncommitted,
}

pub(crate) trait Marks: Sync {
    fn find(&self, key: &str, owner: MarkOwner) -> Result<Sighting, Fault>;

    /// Told of each stream that has succeeded.
    fn note(&self, _side_effects: &[(Target, SideEffect)]) {}
}

/// For streams that start from nothing.
pub(crate) struct NoMarks;

impl Marks for NoMarks {
    fn find(&self, _: &str, _: MarkOwner) -> Result<Sighting, Fault> {
        Ok(Sighting::New)
    }
}

/// The marks of the streams that have run so far, on top of others.
pub(crate) struct MemoryMarks<'a> {
    made: Mutex<HashSet<String>>,
    earlier: &'a dyn Marks,
}

impl<'a> MemoryMarks<'a> {
    pub fn over(earlier: &'a dyn Marks) -> Self {
        Self { made: Mutex::default(), earlier }
    }
}

impl Marks for MemoryMarks<'_> {
    fn find(&self, key: &str, owner: MarkOwner) -> Result<Sighting, Fault> {
        if self.made.lock().contains(key) { Ok(Sighting::Uncommitted) } else { self.earlier.find(key, owner) }
    }

    fn note(&self, side_effects: &[(Target, SideEffect)]) {
        for (_, side_effect) in side_effects {
            if let SideEffect::Mark { key, .. } = side_effect {
                self.made.lock().insert(key.clone());
            }
        }
    }
}
