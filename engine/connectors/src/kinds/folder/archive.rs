//! Moves the files that were taken to `done` or `error`.
//!
//! A file is renamed, so that bytes which a slow writer adds later are kept. No call renames a name only if it is
//! still one file's, and a sender may have put a newer file there. So whatever has the name is first moved aside, into
//! a hidden folder that is named for the file that was taken, and is looked at there. A scan finds what a crash left.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirEntry, File};
use std::io::{self, ErrorKind, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use message_transform::FilePlace;
use message_transform::variables::Secrets;
use rustix::fs::{Mode, OFlags, Timespec, Timestamps};
use sha2::{Digest, Sha256};

use super::OutFolder;
use super::late_writes::{self, LateWrites, Moved};
use super::out_folder::rename_unless_taken;
use super::stamp::Stamp;
use super::writers::Writers;
use crate::Outcome;
use crate::files::names::Placement;

/// A hidden folder's name is this, its stage, the file's stamp and a random ending.
const PREFIX: &str = ".msgt-taken-";
const TO_DONE: &str = "done-";
const TO_ERROR: &str = "error-";
/// The file has been copied to another file system, and is only to be deleted.
const COPIED: &str = "";
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(2);
const LOST_REASON: &str =
    "It failed, and the server stopped before it wrote why. `msgt submissions list --outcome failed` has the journal.";

/// A file that has been read.
pub struct Taken {
    pub name: OsString,
    pub stamp: Stamp,
    pub id: String,
    /// Of the bytes that were enqueued.
    pub digest: Option<String>,
    /// Holds the file's lock, and its bytes should a sender replace it.
    pub opened: Option<File>,
}

/// A file on its way out of the input folder.
struct Move {
    file: Taken,
    submission: Option<i64>,
    place: FilePlace,
    /// Why it failed, if it did.
    reason: Option<String>,
    is_copied: bool,
    due: Instant,
    error: Option<String>,
}

pub struct Archive {
    input: PathBuf,
    done: OutFolder,
    error: OutFolder,
    secrets: Secrets,
    /// The files that are still in the input folder, by name.
    to_move: HashMap<OsString, Move>,
    /// Those that are aside, by hidden folder.
    aside: BTreeMap<PathBuf, Move>,
    late_writes: LateWrites,
    /// Each file that says of another that it grew, with its text. The problem stands until that file is removed.
    reports: Vec<(PathBuf, String)>,
}

pub fn is_aside(entry: &DirEntry) -> bool {
    entry.file_name().to_string_lossy().starts_with(PREFIX) && entry.file_type().is_ok_and(|kind| kind.is_dir())
}

/// Opens a file to read it. A sender may have put a link or a pipe in its place.
pub fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// Another node may have done any step already.
pub fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Move {
    fn new(file: Taken, submission: Option<i64>, place: FilePlace, reason: Option<String>) -> Self {
        Self { file, submission, place, reason, is_copied: false, due: Instant::now(), error: None }
    }

    fn failed(&mut self, error: &io::Error, secrets: &Secrets) {
        let to = if self.reason.is_some() { "error" } else { "done" };
        let text =
            secrets.hide(&format!("{} was taken, but cannot be moved to `{to}`: {error}", self.file.name.display()));
        if self.error.is_none() {
            tracing::warn!("{text}");
        }
        // Any number of files may be stuck.
        self.file.opened = None;
        (self.error, self.due) = (Some(text), Instant::now() + TRY_AGAIN_AFTER);
    }

    /// Whether it is the file that was taken with more at its end, rather than another that was written over it.
    fn has_grown(&self, path: &Path, stamp: Stamp) -> io::Result<bool> {
        let Some(digest) = self.file.digest.as_ref().filter(|_| stamp.has_outgrown(self.file.stamp)) else {
            return Ok(stamp.has_outgrown(self.file.stamp));
        };
        let mut start = Vec::new();
        open(path)?.take(self.file.stamp.size).read_to_end(&mut start)?;
        Ok(hex::encode(Sha256::digest(start)) == *digest)
    }
}

impl Archive {
    pub fn new(input: &Path, done: OutFolder, error: OutFolder, secrets: &Secrets) -> Self {
        Self {
            input: input.to_owned(),
            done,
            error,
            secrets: secrets.clone(),
            to_move: HashMap::new(),
            aside: BTreeMap::new(),
            late_writes: LateWrites::default(),
            reports: Vec::new(),
        }
    }

    pub fn check(&mut self) -> Result<()> {
        [&mut self.done, &mut self.error].into_iter().try_for_each(|folder| {
            folder.probe().with_context(|| format!("cannot write to {}", folder.root().display()))
        })
    }

    pub fn problem(&self) -> Option<String> {
        let stuck = self.to_move.values().chain(self.aside.values()).find_map(|it| it.error.clone());
        self.reports.first().map(|(_, text)| text.clone()).or(stuck)
    }

    /// Whether it has no file left to move, to watch or to report.
    pub fn is_idle(&self) -> bool {
        self.to_move.is_empty() && self.aside.is_empty() && self.late_writes.is_empty() && self.reports.is_empty()
    }

    /// Whether the file has been dealt with, and only its move is left.
    pub fn is_to_move(&self, name: &OsStr, stamp: Stamp) -> bool {
        self.to_move.get(name).is_some_and(|it| it.file.stamp == stamp || stamp.has_outgrown(it.file.stamp))
    }

    /// Takes on a hidden folder that a crash may have left.
    pub fn adopt(&mut self, aside: PathBuf) {
        let label = aside.file_name().unwrap_or_default().to_string_lossy()[PREFIX.len()..].to_owned();
        let stage = [TO_DONE, TO_ERROR].into_iter().find(|stage| label.starts_with(stage)).unwrap_or(COPIED);
        let stamp = label[stage.len()..].rsplit_once('-').and_then(|(stamp, _)| Stamp::parse(stamp));
        if let Some(stamp) = stamp.filter(|_| !self.aside.contains_key(&aside)) {
            let file = Taken { name: label.into(), stamp, id: stamp.inode.to_string(), digest: None, opened: None };
            let reason = (stage == TO_ERROR).then(|| LOST_REASON.to_owned());
            self.aside.insert(
                aside,
                Move { is_copied: stage == COPIED, ..Move::new(file, None, FilePlace::default(), reason) },
            );
        }
    }

    /// Moves files that were stored or refused.
    pub fn put_away(&mut self, files: Vec<(Taken, &Outcome)>, writers: &Writers) {
        let moves = files.into_iter().filter_map(|(file, outcome)| match outcome.clone() {
            Outcome::Stored { submission, place } => Some(Move::new(file, submission, place, None)),
            Outcome::Refused { reason, place } => Some(Move::new(file, None, place, Some(reason))),
            _ => None,
        });
        self.carry_out(moves.collect(), Vec::new(), writers);
    }

    /// Tries again what is left, and looks for files that have grown.
    pub fn work(&mut self, writers: &Writers) {
        let now = Instant::now();
        let to_move = self.to_move.extract_if(|_, it| it.due <= now).map(|(_, it)| it).collect();
        let aside = self.aside.extract_if(.., |_, it| it.due <= now).collect();
        self.carry_out(to_move, aside, writers);
        for file in self.late_writes.take_grown() {
            self.report_growth(&file);
        }
        self.reports.retain(|(report, _)| report.parent().is_none() || report.exists());
    }

    fn carry_out(&mut self, to_move: Vec<Move>, mut aside: Vec<(PathBuf, Move)>, writers: &Writers) {
        for mut file in to_move {
            match self.set_aside(&file) {
                Ok(folder) => aside.push((folder, file)),
                Err(error) => {
                    file.failed(&error, &self.secrets);
                    self.to_move.insert(file.file.name.clone(), file);
                }
            }
        }
        let mut renamed = Vec::new();
        let mut emptied = Vec::new();
        for (mut folder, mut file) in aside {
            match self.empty(&mut folder, &mut file, writers, &mut renamed) {
                Ok(true) => emptied.push(folder),
                Ok(false) => _ = self.aside.insert(folder, file),
                Err(error) => {
                    file.failed(&error, &self.secrets);
                    self.aside.insert(folder, file);
                }
            }
        }
        // A new time makes a file that is moved back a new one. So it must not outlast a power cut that undoes the move.
        if self.done.sync().and(self.error.sync()).is_ok() {
            let now = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
            let times = Timestamps { last_access: now, last_modification: now };
            renamed.iter().for_each(|path| {
                _ = rustix::fs::utimensat(rustix::fs::CWD, path, &times, rustix::fs::AtFlags::SYMLINK_NOFOLLOW)
            });
        }
        emptied.iter().for_each(|folder| _ = fs::remove_dir(folder));
    }

    fn folder_for(&mut self, file: &Move) -> &mut OutFolder {
        if file.reason.is_some() { &mut self.error } else { &mut self.done }
    }

    fn set_aside(&mut self, file: &Move) -> io::Result<PathBuf> {
        // While there is nowhere to put it, it stays where an operator sees it.
        self.folder_for(file).subfolder(file.place.path.as_deref())?;
        let Taken { name, stamp, .. } = &file.file;
        let prefix = format!("{PREFIX}{}{stamp}-", if file.reason.is_some() { TO_ERROR } else { TO_DONE });
        let aside = tempfile::Builder::new().prefix(&prefix).tempdir_in(&self.input)?.keep();
        let moved = unless_gone(fs::rename(self.input.join(name), aside.join(name)));
        moved.inspect_err(|_| _ = fs::remove_dir(&aside)).map(|()| aside)
    }

    /// Deals with what is in a hidden folder, which may be renamed. False if it is to be looked at again.
    fn empty(
        &mut self,
        aside: &mut PathBuf,
        file: &mut Move,
        writers: &Writers,
        renamed: &mut Vec<PathBuf>,
    ) -> io::Result<bool> {
        if let Some(replaced) = file.file.opened.take().filter(|it| it.metadata().is_ok_and(|it| it.nlink() == 0)) {
            (&replaced).rewind()?;
            self.store(file, None, &replaced)?;
        }
        let entry = match fs::read_dir(&aside) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            entries => entries?.next().transpose()?,
        };
        let Some(entry) = entry else { return Ok(true) };
        let (path, stamp) = (entry.path(), Stamp::of(&entry.metadata()?));
        file.file.name = entry.file_name();
        let has_grown = file.has_grown(&path, stamp)?;
        if stamp != file.file.stamp && !has_grown {
            // A newer file goes back, as soon as its name is free.
            return match rename_unless_taken(&path, &self.input.join(&file.file.name)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
                put_back => unless_gone(put_back).map(|()| true),
            };
        }

        let content = open(&path)?;
        let is_closed = writers.is_open(&content) == Some(false);
        if !file.is_copied || has_grown {
            let (new_path, is_renamed) = self.store(file, Some(&path), &content)?;
            let moved = Moved { path: new_path.clone(), stamp: file.file.stamp, submission: file.submission };
            match has_grown {
                true => self.report_growth(&moved),
                false if is_renamed && !is_closed => self.late_writes.watch(moved),
                false => {}
            }
            if is_renamed {
                renamed.push(new_path);
                return Ok(true);
            }
            (file.is_copied, file.file.stamp, file.file.digest, file.error) = (true, stamp, None, None);
            let relabelled = self.input.join(format!("{PREFIX}{COPIED}{stamp}-{:x}", fastrand::u32(..)));
            fs::rename(&aside, &relabelled)?;
            *aside = relabelled;
        }
        // Deleting it would destroy what a writer still adds.
        let age = aside.metadata()?.modified()?.elapsed().unwrap_or_default();
        if !is_closed && age < late_writes::WATCH_FOR {
            file.due = late_writes::next_look(age);
            return Ok(false);
        }
        unless_gone(fs::remove_file(aside.join(&file.file.name))).map(|()| true)
    }

    /// Gives its new path, and whether it was renamed rather than copied. It has no `path` if it has been replaced.
    fn store(&mut self, file: &Move, path: Option<&Path>, content: &File) -> io::Result<(PathBuf, bool)> {
        let own_name = file.file.name.to_string_lossy();
        let name = file.place.name.as_deref().or(Some(&own_name));
        let to = Placement {
            subfolder: file.place.path.as_deref(),
            name,
            id: file.file.id.get(..8).unwrap_or(&file.file.id),
        };
        let folder = self.folder_for(file);
        let (stored, is_renamed) = match path.map(|path| folder.move_in(to, path)) {
            Some(Ok(moved)) => (moved, true),
            Some(Err(error)) if error.kind() != ErrorKind::CrossesDevices => return Err(error),
            _ => {
                let copy = folder.copy(to, content, Some(content.metadata()?.permissions()))?;
                folder.sync().map(|()| (copy, false))?
            }
        };
        if let Some(reason) = &file.reason {
            self.write_reason(&stored, to, reason);
        }
        Ok((stored, is_renamed))
    }

    /// The log has the reason too, so a failure to write it stops nothing.
    fn write_reason(&mut self, about: &Path, to: Placement, reason: &str) -> Option<PathBuf> {
        let name = format!("{}.reason", about.file_name().unwrap_or_default().display());
        let written = self.error.copy(Placement { name: Some(&name), ..to }, format!("{reason}\n").as_bytes(), None);
        written
            .inspect_err(|error| tracing::warn!("cannot write {name}: {}", self.secrets.hide(&error.to_string())))
            .ok()
    }

    fn report_growth(&mut self, Moved { path, stamp, submission }: &Moved) {
        let taken_as = submission.map(|id| format!(" as submission {id}")).unwrap_or_default();
        let text = self.secrets.hide(&format!(
            "{} grew after its first {} bytes were taken{taken_as}, so its sender had not finished; the whole file is {}",
            path.file_name().unwrap_or_default().display(),
            stamp.size,
            path.display()
        ));
        tracing::error!("{text}");
        let report = self.write_reason(path, Placement { subfolder: None, name: None, id: "grew" }, &text);
        let advice = report.as_ref().map(|report| format!(" (remove {} once this is dealt with)", report.display()));
        self.reports.push((report.unwrap_or_default(), text + &advice.unwrap_or_default()));
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    struct Folders {
        root: tempfile::TempDir,
        archive: Archive,
    }

    impl Folders {
        fn new() -> Self {
            let root = tempfile::tempdir().unwrap();
            let [_, done, error] =
                ["in", "done", "error"].map(|name| OutFolder::open(&root.path().join(name)).unwrap());
            let archive = Archive::new(&root.path().join("in"), done, error, &Secrets::default());
            Self { root, archive }
        }

        fn write(&self, name: &str, content: &str) -> Taken {
            let path = self.root.path().join(name);
            fs::write(&path, content).unwrap();
            let (stamp, digest) = (Stamp::of(&path.metadata().unwrap()), Some(hex::encode(Sha256::digest(content))));
            Taken { name: path.file_name().unwrap().to_owned(), stamp, id: "1".to_owned(), digest, opened: None }
        }

        /// As on a file system where writers cannot be seen.
        fn put_away(&mut self, taken: Taken) {
            let stored = Outcome::Stored { submission: Some(7), place: FilePlace::default() };
            self.archive.put_away(vec![(taken, &stored)], &Writers::default());
        }

        fn contents(&self, folder: &str) -> Vec<String> {
            let files = fs::read_dir(self.root.path().join(folder)).unwrap();
            files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap_or("a folder".to_owned())).collect()
        }
    }

    #[test]
    fn a_file_that_was_written_over_is_left_to_be_taken() {
        let mut folders = Folders::new();
        let first = folders.write("in/po", "first");
        let second = folders.write("in/po", "the second");
        folders.put_away(first);
        assert_eq!((folders.contents("in"), folders.contents("done").len()), (vec!["the second".to_owned()], 0));
        folders.put_away(second);
        assert_eq!((folders.contents("done"), folders.contents("in").len()), (vec!["the second".to_owned()], 0));
    }

    #[test]
    fn bytes_that_come_after_the_move_are_kept_and_reported() {
        let mut folders = Folders::new();
        let taken = folders.write("in/po", "A,2");
        let mut writer = File::options().append(true).open(folders.root.path().join("in/po")).unwrap();
        folders.put_away(taken);
        writer.write_all(b"50").unwrap();
        let started = Instant::now();
        while folders.archive.problem().is_none() && started.elapsed().as_secs() < 60 {
            std::thread::sleep(Duration::from_millis(20));
            folders.archive.work(&Writers::default());
        }
        assert_eq!(folders.contents("done"), ["A,250"]);
        assert!(folders.contents("error")[0].starts_with("po grew after its first 3 bytes were taken as submission 7"));
        fs::remove_file(folders.root.path().join("error/po.reason")).unwrap();
        folders.archive.work(&Writers::default());
        assert_eq!(folders.archive.problem(), None);
    }

    #[test]
    fn what_a_crash_left_aside_is_finished_and_a_newer_file_there_waits_for_its_name() {
        let mut folders = Folders::new();
        let mut leave_aside = |name: &str, stage: &str, replacement: Option<&str>| {
            let taken = folders.write(&format!("in/{name}"), name);
            let aside = format!("in/{PREFIX}{stage}{}-x", taken.stamp);
            let path = |name: &str| folders.root.path().join(name);
            fs::create_dir(path(&aside)).unwrap();
            fs::rename(path(&format!("in/{name}")), path(&format!("{aside}/{name}"))).unwrap();
            replacement.into_iter().for_each(|content| _ = folders.write(&format!("{aside}/{name}"), content));
            folders.archive.adopt(path(&aside));
        };
        leave_aside("good", TO_DONE, None);
        leave_aside("replaced", TO_DONE, Some("newer"));
        folders.write("in/replaced", "newest");
        folders.archive.work(&Writers::default());
        assert_eq!((folders.contents("done"), folders.contents("in").len()), (vec!["good".to_owned()], 2));
        fs::remove_file(folders.root.path().join("in/replaced")).unwrap();
        folders.archive.work(&Writers::default());
        assert_eq!(folders.contents("in"), ["newer"]);
    }
}
