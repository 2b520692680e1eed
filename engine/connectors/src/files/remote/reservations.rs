//! Which message may write, trust or remove the file of a name.
//!
//! A name is reserved before it is written, and for no other message until it is released. So a repeat finds what an
//! earlier try left, and never takes another message's file of the same name and bytes for its own.

use std::time::Duration;

use message_transform::Result;

use crate::Records;

/// How long a repeat can find its file.
const KEEP: Duration = Duration::from_secs(7 * 24 * 3600);
/// It stands before the owner of a name that has been released.
const RELEASED: &str = "released ";

/// A message's key has the path that it reserved last, and a path's has its owner.
pub struct Reservations {
    records: Records,
    released: Vec<(String, Vec<u8>)>,
}

fn key_of(path: &str) -> String {
    // Some servers ignore case.
    Records::key(&path.to_lowercase())
}

impl Reservations {
    pub fn new(records: Records) -> Self {
        Self { records, released: Vec::new() }
    }

    /// The path that an earlier try reserved, unless another message has had it since.
    pub fn earlier(&self, owner: &str) -> Result<Option<String>> {
        let Some(path) = self.records.get(owner)?.and_then(|path| String::from_utf8(path).ok()) else {
            return Ok(None);
        };
        let holder = self.records.get(&key_of(&path))?.unwrap_or_default();
        Ok((holder.strip_prefix(RELEASED.as_bytes()).unwrap_or(&holder) == owner.as_bytes()).then_some(path))
    }

    /// False if another message has it.
    pub fn reserve(&self, path: &str, owner: &str) -> Result<bool> {
        let holder = self.records.get(&key_of(path))?.unwrap_or_else(|| owner.into());
        let is_free = holder == owner.as_bytes() || holder.starts_with(RELEASED.as_bytes());
        Ok(is_free
            && self.records.put_if(&holder, &[(key_of(path), owner.into()), (owner.to_owned(), path.into())], KEEP)?)
    }

    /// For a name whose file can be seen, so that the server itself tells when it is free again.
    pub fn release(&mut self, path: &str, owner: &str) {
        self.released.push((key_of(path), format!("{RELEASED}{owner}").into()));
    }

    /// If this fails, the names only stay reserved for longer.
    pub fn save(self) {
        _ = self.records.put(&self.released, KEEP);
    }
}
