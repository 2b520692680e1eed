//! Values from JSON text and back, with every number spelt as it was.

mod read;
mod write;

pub(super) use read::{read, read_deferred, read_valid};
pub(super) use write::{show, write};

use crate::compact::MAX_DEPTH as MAX_DEFERRED_DEPTH;

type Problem = Box<dyn std::error::Error>;

/// The highest nesting limit that an engine can be given.
const MAX_DEPTH: usize = 1000;

fn too_deep() -> Problem {
    format!("it is nested more than {MAX_DEPTH} deep").into()
}
