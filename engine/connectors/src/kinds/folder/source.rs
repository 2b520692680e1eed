//! A local folder whose files are taken.

use std::collections::BTreeMap;
use std::fs::{self, Metadata, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use message_transform::variables::Secrets;
use rustix::fs::Access;
use sha2::{Digest, Sha256};

use super::archive::{self, Archive, Taken};
use super::stamp::Stamp;
use super::writers::Writers;
use super::{OutFolder, identity};
use crate::files::names::MOST_SUBFOLDERS;
use crate::files::selection::{IdFrom, Selection};
use crate::files::watcher::{Content, Inbox, Listed, Skip};
use crate::{Options, Outcome};

impl From<io::Error> for Skip {
    fn from(error: io::Error) -> Self {
        if error.kind() == ErrorKind::NotFound { Self::Changed } else { Self::Unreadable(error.to_string()) }
    }
}

pub struct LocalInbox {
    input: PathBuf,
    done: OutFolder,
    error: OutFolder,
    selection: Selection,
    queue: String,
    secrets: Secrets,
    /// By subfolder. That of `input` itself has the empty path.
    archives: BTreeMap<PathBuf, Archive>,
    writers: Writers,
    /// The folder that `writers` watches.
    watched: Option<String>,
}

impl LocalInbox {
    pub fn new(input: PathBuf, done: OutFolder, error: OutFolder, selection: Selection, options: &Options) -> Self {
        Self {
            input,
            done,
            error,
            selection,
            queue: options.queue.name.clone(),
            secrets: options.secrets.clone(),
            archives: BTreeMap::new(),
            writers: Writers::default(),
            watched: None,
        }
    }

    fn archive(&mut self, subfolder: &Path) -> &mut Archive {
        let new = || Archive::new(&self.input.join(subfolder), self.done.clone(), self.error.clone(), &self.secrets);
        self.archives.entry(subfolder.to_owned()).or_insert_with(new)
    }

    fn scan(&mut self, subfolder: &Path, files: &mut Vec<Listed<Stamp>>) -> io::Result<()> {
        for entry in fs::read_dir(self.input.join(subfolder))? {
            let entry = entry?;
            let name = entry.file_name();
            if archive::is_aside(&entry) {
                self.archive(subfolder).adopt(entry.path());
            } else if self.selection.subfolders && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let is_ours = [&self.done, &self.error].iter().any(|folder| folder.root() == entry.path());
                if !is_ours && !name.as_encoded_bytes().starts_with(b".") && subfolder.iter().count() < MOST_SUBFOLDERS
                {
                    archive::unless_gone(self.scan(&subfolder.join(name), files))?;
                }
            } else if self.selection.selects(&name.to_string_lossy())
                && let Some(stamp) = entry.metadata().ok().filter(Metadata::is_file).as_ref().map(Stamp::of)
                && !self.archives.get(subfolder).is_some_and(|archive| archive.is_to_move(&name, stamp))
            {
                let modified = DateTime::from_timestamp(stamp.modified.0, stamp.modified.1 as u32).unwrap_or_default();
                files.push(Listed { name: subfolder.join(name).into(), modified, size: stamp.size, stamp });
            }
        }
        Ok(())
    }

    fn id(&self, name: &str, file: &Metadata, digest: &str, can_touch: bool) -> String {
        if self.selection.id == IdFrom::Content {
            return digest.to_owned();
        }
        // A copy can keep all else, but not the time of its birth. The status time stands in where none is kept. It
        // also does for a file that cannot be touched in `done`, so that moving it back makes it a new one.
        let born = file.created().ok().filter(|_| can_touch).map(DateTime::<Utc>::from);
        let born =
            born.map_or((file.ctime(), file.ctime_nsec()), |at| (at.timestamp(), at.timestamp_subsec_nanos().into()));
        let parts = serde_json::json!([self.queue, name, file.mtime(), file.mtime_nsec(), born, digest]);
        hex::encode(&Sha256::digest(parts.to_string())[..16])
    }
}

impl Inbox for LocalInbox {
    type Stamp = Stamp;
    /// With its subfolder.
    type Taken = (PathBuf, Taken);

    fn identity(&mut self) -> Result<String> {
        let folder = identity::name_of(&self.input)?;
        // A node on standby watches too, so that it knows the open files when it takes over.
        if self.watched.as_ref() != Some(&folder) {
            self.writers = Writers::watch(&self.input);
            self.watched = Some(folder.clone());
        }
        self.writers.update();
        Ok(folder)
    }

    fn list(&mut self) -> Result<Vec<Listed<Stamp>>> {
        let mut files = Vec::new();
        self.scan(Path::new(""), &mut files)?;
        self.archives.values_mut().for_each(|archive| archive.work(&self.writers));
        self.archives.retain(|subfolder, archive| subfolder.as_os_str().is_empty() || !archive.is_idle());
        Ok(files)
    }

    fn read(&mut self, Listed { name, stamp, .. }: &Listed<Stamp>, limit: usize) -> Result<Content<Self::Taken>, Skip> {
        let path = self.input.join(name);
        let seems_open = self.writers.seems_open(name);
        let file = archive::open(&path)?;
        if self.writers.is_open(&file).unwrap_or(seems_open) {
            return Err(Skip::BeingWritten);
        }
        // A source with another queue or selection may want the file too.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Skip::Locked);
        }
        let is_same = |file: &Metadata| file.is_file() && Stamp::of(file) == *stamp;
        let fits = stamp.size <= limit as u64;
        let mut payload = Vec::new();
        if fits && is_same(&file.metadata()?) {
            payload.reserve_exact(stamp.size as usize);
            (&file).take(stamp.size).read_to_end(&mut payload)?;
        }
        let metadata = file.metadata()?;
        if !is_same(&metadata) || !is_same(&path.symlink_metadata()?) {
            return Err(Skip::Changed);
        }

        let digest = hex::encode(Sha256::digest(&payload));
        let can_touch = metadata.uid() == rustix::process::geteuid().as_raw()
            || rustix::fs::access(&path, Access::WRITE_OK).is_ok();
        let id = self.id(&name.to_string_lossy(), &metadata, &digest, can_touch);
        let subfolder = Path::new(name).parent().unwrap_or(Path::new("")).to_owned();
        let name = path.file_name().unwrap_or_default().to_owned();
        let taken = Taken { name, stamp: *stamp, id: id.clone(), digest: fits.then_some(digest), opened: Some(file) };
        Ok(Content { id, payload: fits.then_some(payload), taken: (subfolder, taken) })
    }

    fn put_away(&mut self, files: Vec<(Self::Taken, &Outcome)>) {
        let mut by_subfolder = BTreeMap::<PathBuf, Vec<(Taken, Outcome)>>::new();
        for ((subfolder, taken), outcome) in files {
            let mut outcome = outcome.clone();
            if let Outcome::Stored { place, .. } | Outcome::Refused { place, .. } = &mut outcome {
                place.path.get_or_insert_with(|| subfolder.to_string_lossy().into_owned());
            }
            by_subfolder.entry(subfolder).or_default().push((taken, outcome));
        }
        for (subfolder, files) in by_subfolder {
            let writers = std::mem::take(&mut self.writers);
            let (files, outcomes): (Vec<_>, Vec<_>) = files.into_iter().unzip();
            self.archive(&subfolder).put_away(files.into_iter().zip(&outcomes).collect(), &writers);
            self.writers = writers;
        }
    }

    fn place(&self) -> String {
        self.input.to_string_lossy().into_owned()
    }

    fn problem(&self) -> Option<String> {
        self.archives.values().find_map(Archive::problem)
    }

    fn check(&mut self) -> Result<()> {
        let access = rustix::fs::access(&self.input, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK);
        access.with_context(|| format!("cannot take files from {}", self.input.display()))?;
        self.archive(Path::new("")).check()
    }
}
