//! Watches a folder, and offers each file once it has stopped changing, oldest first.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use chrono::{DateTime, SecondsFormat, Utc};
use message_transform::{Error, NewMessage, QueueName};
use rustix::fs::Access;
use sha2::{Digest, Sha256};

use super::archive::{self, Archive, Taken};
use super::identity;
use super::settings::{IdFrom, Settings};
use super::stamp::Stamp;
use super::writers::Writers;
use crate::{Incoming, Options, Outcome, Source};

/// A batch takes no further file once it has this much.
const BATCH_BYTES: u64 = 32 << 20;
const READ_AGAIN_AFTER: Duration = Duration::from_secs(2);
/// A file that has been open and unchanged for this long is reported.
const STALLED_AFTER: Duration = Duration::from_secs(600);

/// A file that is still in the folder.
struct Sighting {
    stamp: Stamp,
    /// By this process's clock, since a file server's may differ.
    due: Instant,
    /// A second scan has seen it. The first may have missed an older file that arrived during that scan.
    is_confirmed: bool,
    /// It has an order key, so it must not be offered while an older file is unfinished.
    keeps_order: bool,
}

/// Why a file is not taken just now.
enum Skip {
    /// It is gone, or has become a newer file.
    Changed,
    BeingWritten,
    Locked,
    Unreadable(io::Error),
}

impl From<io::Error> for Skip {
    fn from(error: io::Error) -> Self {
        if error.kind() == ErrorKind::NotFound { Self::Changed } else { Self::Unreadable(error) }
    }
}

pub struct Folder {
    settings: Settings,
    queue: QueueName,
    setup_name: String,
    message: NewMessage,
    max_payload: usize,
    archive: Archive,
    writers: Writers,
    /// The folder that `writers` watches.
    watched: Option<String>,
    sightings: HashMap<OsString, Sighting>,
    /// Why some of those are still there.
    problems: BTreeMap<OsString, String>,
    /// The files of the last scan that have not had their turn, oldest first.
    line: VecDeque<OsString>,
    /// A file of the last scan has had its turn and is still to be enqueued.
    is_overtaking: bool,
    /// The files of the last poll.
    offered: Vec<Taken>,
}

impl Folder {
    pub fn new(settings: Settings, archive: Archive, options: &Options) -> Self {
        Self {
            settings,
            queue: options.queue.clone(),
            setup_name: options.name.clone().unwrap_or_else(|| options.queue.name.clone()),
            message: options.message.clone(),
            max_payload: options.environment.max_payload,
            archive,
            writers: Writers::default(),
            watched: None,
            sightings: HashMap::new(),
            problems: BTreeMap::new(),
            line: VecDeque::new(),
            is_overtaking: false,
            offered: Vec::new(),
        }
    }

    fn unreadable(&self) -> String {
        format!("cannot read the folder {}", self.settings.input.display())
    }

    fn scan(&mut self) -> io::Result<()> {
        let mut earlier = std::mem::take(&mut self.sightings);
        let due = Instant::now() + self.settings.settle;
        for entry in fs::read_dir(&self.settings.input)? {
            let entry = entry?;
            let name = entry.file_name();
            if archive::is_aside(&entry) {
                self.archive.adopt(entry.path());
            } else if self.settings.selects(&name.to_string_lossy())
                && let Some(stamp) = entry.metadata().ok().filter(Metadata::is_file).as_ref().map(Stamp::of)
                && !self.archive.is_to_move(&name, stamp)
            {
                let sighting = match earlier.remove(&name).filter(|sighting| sighting.stamp == stamp) {
                    Some(unchanged) => Sighting { is_confirmed: true, ..unchanged },
                    None => Sighting { stamp, due, is_confirmed: false, keeps_order: false },
                };
                self.sightings.insert(name, sighting);
            }
        }
        self.problems.retain(|name, _| self.sightings.get(name).is_some_and(|sighting| sighting.is_confirmed));
        let mut line: Vec<_> = self.sightings.iter().map(|(name, file)| (file.stamp.modified, name)).collect();
        line.sort_unstable();
        self.line = line.into_iter().map(|(_, name)| name.clone()).collect();
        self.is_overtaking = false;
        Ok(())
    }

    /// Gives the file at the head of the line its turn.
    fn offer(&mut self, name: OsString) -> Option<Incoming> {
        let Sighting { stamp, due, is_confirmed, keeps_order } = *self.sightings.get(&name)?;
        if !is_confirmed || due > Instant::now() || keeps_order && self.is_overtaking {
            self.is_overtaking = true;
            return None;
        }
        match self.read(&name, stamp) {
            Ok(item) => return Some(item),
            Err(Skip::Changed) => {}
            // It has not arrived yet, so the others do not overtake it.
            Err(Skip::BeingWritten) if due.elapsed() < STALLED_AFTER => {}
            Err(Skip::BeingWritten) => self.note_problem(name, "a program has had it open for writing for a long time"),
            Err(Skip::Locked) => {
                self.is_overtaking = true;
                if due.elapsed() >= STALLED_AFTER {
                    self.note_problem(name, "a program has had a lock on it for a long time");
                }
            }
            Err(Skip::Unreadable(error)) => {
                self.postpone(&name, READ_AGAIN_AFTER);
                self.note_problem(name, &format!("cannot read it: {error}"));
            }
        }
        None
    }

    fn postpone(&mut self, name: &OsStr, by: Duration) {
        self.sightings.get_mut(name).into_iter().for_each(|sighting| sighting.due = Instant::now() + by);
        self.is_overtaking = true;
    }

    fn note_problem(&mut self, name: OsString, why: &str) {
        let problem = format!("{} stays where it is: {why}", name.display());
        if self.problems.insert(name, problem.clone()).as_ref() != Some(&problem) {
            tracing::warn!(queue = self.queue.name, "{problem}");
        }
    }

    fn read(&mut self, name: &OsStr, stamp: Stamp) -> Result<Incoming, Skip> {
        let path = self.settings.input.join(name);
        let seems_open = self.writers.seems_open(name);
        let file = archive::open(&path)?;
        if self.writers.is_open(&file).unwrap_or(seems_open) {
            return Err(Skip::BeingWritten);
        }
        // A source with another queue or selection may want the file too.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Skip::Locked);
        }
        let is_same = |file: &Metadata| file.is_file() && Stamp::of(file) == stamp;
        let fits = stamp.size <= self.max_payload as u64;
        let mut payload = Vec::new();
        if fits && is_same(&file.metadata()?) {
            payload.reserve_exact(stamp.size as usize);
            (&file).take(stamp.size).read_to_end(&mut payload)?;
        }
        let metadata = file.metadata()?;
        if !is_same(&metadata) || !is_same(&path.symlink_metadata()?) {
            return Err(Skip::Changed);
        }

        let (text, digest) = (name.to_string_lossy(), hex::encode(Sha256::digest(&payload)));
        let can_touch = metadata.uid() == rustix::process::geteuid().as_raw()
            || rustix::fs::access(&path, Access::WRITE_OK).is_ok();
        let id = self.id(&text, &metadata, &digest, can_touch);
        let digest = fits.then_some(digest);
        self.offered.push(Taken { name: name.to_owned(), stamp, id: id.clone(), digest, opened: Some(file) });
        let message =
            if fits { Ok(self.message(&text, &metadata, payload)) } else { Err(Error::TooLarge(self.max_payload)) };
        Ok(Incoming { id, name: text.into_owned(), message, overtakes: self.is_overtaking })
    }

    /// It is worked out from the file alone. So after a crash, or on another node, the receipt refuses it.
    fn id(&self, name: &str, file: &Metadata, digest: &str, can_touch: bool) -> String {
        if self.settings.id == IdFrom::Content {
            return digest.to_owned();
        }
        // A copy can keep all else, but not the time of its birth. The status time stands in where none is kept. It
        // also does for a file that cannot be touched in `done`, so that moving it back makes it a new one.
        let born = file.created().ok().filter(|_| can_touch).map(DateTime::<Utc>::from);
        let born =
            born.map_or((file.ctime(), file.ctime_nsec()), |at| (at.timestamp(), at.timestamp_subsec_nanos().into()));
        let parts = serde_json::json!([self.queue.name, name, file.mtime(), file.mtime_nsec(), born, digest]);
        hex::encode(&Sha256::digest(parts.to_string())[..16])
    }

    fn message(&self, name: &str, file: &Metadata, payload: Vec<u8>) -> NewMessage {
        let Settings { input, prefix, suffix, .. } = &self.settings;
        let present = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let modified = DateTime::from_timestamp(file.mtime(), file.mtime_nsec() as u32).unwrap_or_default();
        let metadata = [
            ("Path", input.join(name).to_string_lossy().into_owned()),
            ("Size", file.len().to_string()),
            ("LastModified", modified.to_rfc3339_opts(SecondsFormat::Millis, true)),
            ("FolderSetup", self.setup_name.clone()),
        ];
        let mut source = message_transform::Source::default();
        (source.prefix, source.suffix) = (present(prefix), present(suffix));
        source.path = Some(input.to_string_lossy().into_owned());
        source.metadata = metadata.map(|(name, value)| (name.to_owned(), value)).into();
        self.message.clone().payload(payload).file_name(name).source(source)
    }
}

impl Source for Folder {
    fn lease_name(&mut self) -> Result<Option<String>> {
        let folder = identity::name_of(&self.settings.input).with_context(|| self.unreadable())?;
        // A node on standby watches too, so that it knows the open files when it takes over.
        if self.watched.as_ref() != Some(&folder) {
            (self.writers, self.watched) = (Writers::watch(&self.settings.input), Some(folder.clone()));
        }
        self.writers.update();
        Ok(Some(serde_json::json!(["folder", folder, self.queue, self.settings.selection()]).to_string()))
    }

    fn start(&mut self, _: Option<&str>) -> Result<()> {
        self.line.clear();
        Ok(())
    }

    fn poll(&mut self, max: usize) -> Result<Vec<Incoming>> {
        if self.line.is_empty() {
            self.scan().with_context(|| self.unreadable())?;
            self.archive.work(&self.writers);
        }
        self.offered.clear();
        let mut items = Vec::new();
        while items.len() < max
            && self.offered.iter().map(|taken| taken.stamp.size).sum::<u64>() < BATCH_BYTES
            && let Some(name) = self.line.pop_front()
        {
            items.extend(self.offer(name));
        }
        Ok(items)
    }

    /// A file that cannot be moved is tried again later, and holds up no other.
    fn settle(&mut self, outcomes: &[Outcome]) -> Result<()> {
        let mut finished = Vec::new();
        for (taken, outcome) in std::mem::take(&mut self.offered).into_iter().zip(outcomes) {
            self.problems.remove(&taken.name);
            match outcome {
                Outcome::Stored { .. } | Outcome::Refused { .. } => {
                    self.sightings.remove(&taken.name);
                    finished.push((taken, outcome));
                }
                Outcome::Retry { after, reason } => {
                    self.postpone(&taken.name, *after);
                    self.problems.insert(taken.name, reason.clone());
                }
                Outcome::OutOfOrder => {
                    self.sightings.get_mut(&taken.name).into_iter().for_each(|sighting| sighting.keeps_order = true);
                    self.is_overtaking = true;
                }
                Outcome::Unavailable => self.line.clear(),
            }
        }
        self.archive.put_away(finished, &self.writers);
        Ok(())
    }

    fn idle_time(&self) -> Duration {
        let needs_only_a_second_scan = |file: &Sighting| !file.is_confirmed && file.due <= Instant::now();
        match self.sightings.values().any(needs_only_a_second_scan) {
            true => self.settings.poll.min(Duration::from_millis(20)),
            false => self.settings.poll,
        }
    }

    fn problem(&self) -> Option<String> {
        self.archive.problem().or_else(|| self.problems.values().next().cloned())
    }

    fn check(&mut self) -> Result<()> {
        let input = &self.settings.input;
        let access = rustix::fs::access(input, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK);
        access.with_context(|| format!("cannot take files from {}", input.display()))?;
        self.archive.check()
    }
}
