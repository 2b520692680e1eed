//! Writes messages as files. A file appears whole or not at all, replaces none, and stays inside the folder.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use message_transform::OutputMessage;
use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;
use tempfile::NamedTempFile;

use crate::files::names::{PART_PREFIX, PART_SUFFIX, Placement, names, subfolders};

const SWEEP_EVERY: Duration = Duration::from_secs(3600);

/// A folder that gets files.
#[derive(Clone)]
pub struct OutFolder {
    root: PathBuf,
    /// Folders whose new entries are not yet durable.
    unsynced: BTreeSet<PathBuf>,
    /// Folders that have been cleared of half-written files since `swept_since`.
    swept: BTreeSet<PathBuf>,
    swept_since: Instant,
}

impl OutFolder {
    /// Creates the folder if need be.
    pub fn open(root: &Path) -> io::Result<Self> {
        let root = std::path::absolute(root)?;
        let mut folder = Self { root, unsynced: BTreeSet::new(), swept: BTreeSet::new(), swept_since: Instant::now() };
        folder.subfolder(None)?;
        folder.sync()?;
        Ok(folder)
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// Writes one message under its file name, or else its id. The name is durable only after [`sync`](Self::sync).
    pub fn write(&mut self, message: &OutputMessage) -> io::Result<PathBuf> {
        let (subfolder, name) = (message.envelope.output_path.as_deref(), message.envelope.file_name.as_deref());
        self.copy(Placement { subfolder, name, id: &message.id }, message.payload(), None)
    }

    /// As [`write`](Self::write), for any content.
    pub(super) fn copy(
        &mut self,
        to: Placement,
        mut content: impl Read,
        mode: Option<Permissions>,
    ) -> io::Result<PathBuf> {
        let folder = self.subfolder(to.subfolder)?;
        let mut part = new_part(&folder)?;
        // Some file systems have no modes.
        _ = mode.map(|mode| part.as_file().set_permissions(mode));
        io::copy(&mut content, part.as_file_mut())?;
        part.as_file().sync_all()?;
        let path = self.rename_into(folder, to, part.path())?;
        part.disable_cleanup(true);
        Ok(path)
    }

    /// Renames a file of the same file system into the folder.
    pub(super) fn move_in(&mut self, to: Placement, file: &Path) -> io::Result<PathBuf> {
        let folder = self.subfolder(to.subfolder)?;
        self.rename_into(folder, to, file)
    }

    fn rename_into(&mut self, folder: PathBuf, to: Placement, file: &Path) -> io::Result<PathBuf> {
        for name in names(to.name, to.id) {
            let path = folder.join(name);
            match rename_unless_taken(file, &path) {
                Ok(()) => {
                    self.unsynced.insert(folder);
                    return Ok(path);
                }
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        }
        unreachable!("the names never run out")
    }

    /// Writes a hidden file and removes it.
    pub(super) fn probe(&mut self) -> io::Result<()> {
        new_part(&self.subfolder(None)?)?.write_all(b"\n")
    }

    /// Makes every file written so far survive a power cut.
    pub fn sync(&mut self) -> io::Result<()> {
        std::mem::take(&mut self.unsynced).iter().try_for_each(|folder| File::open(folder)?.sync_all())
    }

    /// Creates it if need be, and the root too, which may have been removed.
    pub(super) fn subfolder(&mut self, wanted: Option<&str>) -> io::Result<PathBuf> {
        let mut folder = self.root.clone();
        if !folder.is_dir() {
            let new = folder.ancestors().take_while(|folder| !folder.exists());
            self.unsynced.extend(new.filter_map(Path::parent).map(Path::to_owned).collect::<Vec<_>>());
            fs::create_dir_all(&folder).inspect_err(|_| self.unsynced.retain(|folder| folder.is_dir()))?;
        }
        for part in subfolders(wanted) {
            self.unsynced.insert(folder.clone());
            folder.push(part);
            // A file or a link may have the name already. A link could lead out of the folder.
            loop {
                match fs::create_dir(&folder) {
                    Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                    _ if folder.symlink_metadata()?.is_dir() => break,
                    _ => folder.as_mut_os_string().push("_"),
                }
            }
        }
        if self.swept_since.elapsed() > SWEEP_EVERY {
            (self.swept, self.swept_since) = (BTreeSet::new(), Instant::now());
        }
        if self.swept.insert(folder.clone()) {
            remove_abandoned_parts(&folder);
        }
        Ok(folder)
    }
}

/// A hidden file. Its lock shows that it is being written.
fn new_part(folder: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    let part =
        builder.prefix(PART_PREFIX).suffix(PART_SUFFIX).permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
    // The error would name the hidden file, and so differ on every try.
    let part =
        part.map_err(|error| io::Error::new(error.kind(), format!("{} in {}", error.kind(), folder.display())))?;
    _ = part.as_file().try_lock();
    Ok(part)
}

/// Removes what processes left that were killed while they wrote. An empty file may be one that is about to be locked.
fn remove_abandoned_parts(folder: &Path) {
    let is_old = |file: &fs::Metadata| file.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age.as_secs() > 60));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(|name| name.starts_with(PART_PREFIX) && name.ends_with(PART_SUFFIX))
            && entry.metadata().is_ok_and(|file| file.is_file() && (file.len() > 0 || is_old(&file)))
            && File::open(entry.path()).is_ok_and(|file| file.try_lock_shared().is_ok())
        {
            _ = fs::remove_file(entry.path());
        }
    }
}

/// Renames a file, and replaces none.
pub(super) fn rename_unless_taken(from: &Path, to: &Path) -> io::Result<()> {
    match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // NFS and others lack the flag. A link replaces nothing either.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match fs::hard_link(from, to) {
            Ok(()) => fs::remove_file(from),
            Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::CrossesDevices) => Err(error),
            // Linux lets nobody link another user's file that they may not write.
            Err(_) if to.symlink_metadata().is_ok() => Err(ErrorKind::AlreadyExists.into()),
            Err(_) => fs::rename(from, to),
        },
        renamed => Ok(renamed?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_part_that_nobody_writes_is_cleared() {
        let folder = tempfile::tempdir().unwrap();
        let mut being_written = new_part(folder.path()).unwrap();
        being_written.write_all(b"half").unwrap();
        for name in [".msgt-killed.part", "theirs.part"] {
            fs::write(folder.path().join(name), "half").unwrap();
        }
        OutFolder::open(folder.path()).unwrap();
        let exists = |name| folder.path().join(name).exists();
        assert!(being_written.path().exists() && exists("theirs.part") && !exists(".msgt-killed.part"));
    }
}
