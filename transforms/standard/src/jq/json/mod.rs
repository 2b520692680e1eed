//! Values from JSON text and back, with every number spelt as it was.

mod compact;
mod read;
mod write;

pub(super) use read::{read, read_deferred, read_valid};
pub(super) use write::{show, write};

type Problem = Box<dyn std::error::Error>;

/// The highest nesting limit that an engine can be given.
const MAX_DEPTH: usize = 1000;
/// How deep an array that stays text may nest.
const MAX_DEFERRED_DEPTH: usize = 32;

fn too_deep() -> Problem {
    format!("it is nested more than {MAX_DEPTH} deep").into()
}
