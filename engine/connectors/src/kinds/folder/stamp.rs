//! Tells one state of a file from another.

use std::fmt;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// Changes when a file is written to or replaced, but not when it is renamed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub modified: (i64, i64),
    pub size: u64,
    pub inode: u64,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self { modified: (file.mtime(), file.mtime_nsec()), size: file.len(), inode: file.ino() }
    }

    /// Whether this is the same file as `earlier`, and longer.
    pub fn has_outgrown(self, earlier: Self) -> bool {
        self.inode == earlier.inode && self.size > earlier.size
    }

    /// Reads what `Display` writes. A time before 1970 has a minus sign.
    pub fn parse(text: &str) -> Option<Self> {
        let (inode, rest) = text.split_once('-')?;
        let (size, rest) = rest.split_once('-')?;
        let (seconds, nanoseconds) = rest.rsplit_once('-')?;
        let modified = (seconds.parse().ok()?, nanoseconds.parse().ok()?);
        Some(Self { modified, size: size.parse().ok()?, inode: inode.parse().ok()? })
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}-{}-{}", self.inode, self.size, self.modified.0, self.modified.1)
    }
}
