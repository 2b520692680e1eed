//! A payload that the host owns: its bytes, and a JSON tree that grows only where a class looks.

mod edit;
mod scan;
#[cfg(test)]
mod tests;
mod text;
mod tree;

use std::ops::AddAssign;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
pub(crate) use text::{JsonText, Members};
pub(crate) use tree::{NodeId, ROOT, Tree};

use crate::failure::Fault;
use crate::limits::Limits;

/// One step of a path.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step<'a> {
    Key(&'a str),
    Index(u32),
    Each,
}

/// How often whole payloads were parsed and written.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cost {
    pub parses: u64,
    pub writes: u64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        (self.parses, self.writes) = (self.parses + other.parses, self.writes + other.writes);
    }
}

pub(crate) struct Document {
    /// The payload, unless the tree has changed since.
    bytes: Bytes,
    tree: Option<Tree>,
    limits: Limits,
    pub cost: Cost,
}

impl Clone for Document {
    fn clone(&self) -> Self {
        Self { bytes: self.bytes.clone(), tree: self.tree.clone(), limits: self.limits, cost: Cost::default() }
    }
}

impl Document {
    pub fn new(bytes: Bytes, limits: Limits) -> Self {
        Self { bytes, tree: None, limits, cost: Cost::default() }
    }

    pub fn tree(&mut self) -> Result<&mut Tree, Fault> {
        Ok(match &mut self.tree {
            Some(tree) => tree,
            empty => {
                self.cost.parses += 1;
                empty.insert(Tree::parse(self.bytes.clone(), self.limits, "the payload")?)
            }
        })
    }

    /// No less than the size of the payload, found without writing it.
    pub fn size_bound(&self) -> usize {
        self.tree.as_ref().map_or(self.bytes.len(), |tree| tree.source.len() + tree.growth)
    }

    /// The payload as it stands. The bytes stay where they are until the next change.
    pub fn bytes(&mut self) -> Result<&Bytes, Fault> {
        if let Some(tree) = self.tree.as_mut().filter(|tree| tree.changed) {
            let written = tree.write();
            self.limits.check_payload(written.len())?;
            (self.bytes, tree.changed) = (written.into(), false);
            self.cost.writes += 1;
        }
        Ok(&self.bytes)
    }

    pub fn set_bytes(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.limits.check_payload(bytes.len())?;
        (self.bytes, self.tree) = (Bytes::copy_from_slice(bytes), None);
        Ok(())
    }

    /// Replaces the payload, which need not have been JSON.
    pub fn set_json(&mut self, json: &[u8]) -> Result<(), Fault> {
        self.limits.check_payload(json.len())?;
        let bytes = Bytes::copy_from_slice(json);
        (self.tree, self.bytes) = (Some(Tree::parse(bytes.clone(), self.limits, "the value")?), bytes);
        self.cost.parses += 1;
        Ok(())
    }
}
