//! Writes a copy of the database.

use std::fs::{self, File};
use std::path::Path;

use super::Store;
use crate::{Error, Result};

const PREFIX: &str = ".msgt-backup-";
const SUFFIX: &str = ".partial";

impl Store {
    /// The copy gets its name only once it is whole, and never replaces a file.
    pub fn back_up(&self, file: &Path) -> Result<()> {
        let refuse = |error| Error::io(format_args!("write {}", file.display()), error);
        if file.exists() {
            return Err(Error::Invalid(format!("{} already exists; give the backup a new name", file.display())));
        }
        let file = std::path::absolute(file).map_err(refuse)?;
        let folder = file.parent().unwrap_or(&file);
        remove_interrupted(folder);
        let partial = tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).tempfile_in(folder).map_err(refuse)?;
        // The lock shows that the backup is running. Where there are no locks, nothing is removed.
        _ = partial.as_file().lock();
        self.database.back_up(partial.path())?;
        partial.as_file().sync_all().map_err(refuse)?;
        partial.persist_noclobber(&file).map_err(|failure| refuse(failure.error))?;
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(refuse)
    }
}

/// Removes what backups that were killed have left. An empty file may be one that is about to be locked.
fn remove_interrupted(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_ours = name.starts_with(PREFIX) && name.ends_with(SUFFIX);
        let is_old =
            |file: &fs::Metadata| file.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age.as_secs() > 60));
        if is_ours
            && entry.metadata().is_ok_and(|file| file.is_file() && (file.len() > 0 || is_old(&file)))
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            _ = fs::remove_file(folder.join(name + "-journal"));
            _ = fs::remove_file(entry.path());
        }
    }
}
