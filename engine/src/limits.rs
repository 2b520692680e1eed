//! Limits on the size and nesting of payloads.

use serde::{Deserialize, Serialize};

use crate::failure::Fault;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub max_payload: usize,
    pub max_depth: usize,
}

impl Limits {
    /// SQLite stores at most 10⁹ bytes in a row, envelope included.
    pub const PAYLOAD_CEILING: usize = 900 << 20;
    /// Scanning and writing recurse, and must fit a small thread's stack.
    pub const DEPTH_CEILING: usize = 1000;
    /// Stops a class that emits without end before it fills the disk.
    pub const STREAM_BYTES: u64 = 8 << 30;

    pub fn check_payload(&self, size: usize) -> Result<(), Fault> {
        if size > self.max_payload {
            return Err(Fault::failed(format!("the payload is over the limit of {} bytes", self.max_payload)));
        }
        Ok(())
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_payload: 256 << 20, max_depth: 256 }
    }
}
