//! Private copies of libraries. Copying over a mapped file crashes the process, and `dlopen` caches by path.

use std::env::consts::DLL_SUFFIX;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tempfile::NamedTempFile;

const PREFIX: &str = "msgt-library-";

/// A copy in the temporary folder, named by its hash. It is locked while it is in use, and removed when dropped.
pub(crate) struct PrivateCopy(NamedTempFile);

impl PrivateCopy {
    pub(super) fn new(bytes: &[u8], hash: &str) -> io::Result<Self> {
        let mut file = tempfile::Builder::new().prefix(&format!("{PREFIX}{hash}-")).suffix(DLL_SUFFIX).tempfile()?;
        file.as_file().lock()?;
        file.write_all(bytes).map(|()| Self(file))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Whether the file still exists. Cleaners of the temporary folder remove old files even while they are in use.
    pub(super) fn is_in_place(&self) -> bool {
        let inode = |file: io::Result<fs::Metadata>| file.ok().map(|file| file.ino());
        inode(fs::symlink_metadata(self.path())) == inode(self.0.as_file().metadata())
    }
}

/// Removes the copies that killed processes left behind, where permissions allow.
pub(super) fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        // An empty file may have just been created by a process that has not locked it yet.
        let is_copy = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        if is_copy && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
