//! Watches a folder, and offers each file once it has stopped changing, oldest first.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, SecondsFormat, Utc};
use message_transform::{Engine, Error, NewMessage, QueueName};
use serde::Deserialize;

use super::selection::Selection;
use crate::{Incoming, Options, Outcome, Source, text};

/// A batch takes no further file once it has this much, or has taken this long to read.
const BATCH_BYTES: u64 = 32 << 20;
const BATCH_TIME: Duration = Duration::from_secs(1);
const READ_AGAIN_AFTER: Duration = Duration::from_secs(2);
const SHORTEST_WAIT: Duration = Duration::from_millis(20);
/// A file that has been open or locked, and unchanged, for this long is reported.
const STALLED_AFTER: Duration = Duration::from_secs(600);
/// So is one that is read so often with another size or time than its listing has.
const MOST_MISREADS: u8 = 3;

/// A folder whose files are taken. A file's name is its path within that folder.
pub trait Inbox: Send {
    /// It changes when the file does.
    type Stamp: Clone + PartialEq + Send;
    /// What it needs to put a file away.
    type Taken: Send;

    /// Names the folder itself, whatever the settings call it.
    fn identity(&mut self) -> Result<String>;
    /// See [`Source::attach`].
    fn attach(&mut self, _engine: &Engine) {}
    /// Comes before the first listing, and again after another node may have had the folder.
    fn start(&mut self) -> Result<()> {
        Ok(())
    }
    /// The selected files that have not been taken.
    fn list(&mut self) -> Result<Vec<Listed<Self::Stamp>>>;
    /// Reads a file if it is still as it was listed. One over `limit` is not read.
    fn read(&mut self, file: &Listed<Self::Stamp>, limit: usize) -> Result<Content<Self::Taken>, Skip>;
    /// Lets go of files that were stored or refused. One that cannot be moved is tried again later, and is not listed.
    fn put_away(&mut self, files: Vec<(Self::Taken, &Outcome)>);
    /// The path or URL of the folder.
    fn place(&self) -> String;
    fn problem(&self) -> Option<String>;
    fn check(&mut self) -> Result<()>;
}

#[derive(Clone, PartialEq)]
pub struct Listed<S> {
    pub name: OsString,
    pub modified: DateTime<Utc>,
    pub size: u64,
    pub stamp: S,
}

pub struct Content<T> {
    /// It is worked out from the file alone. So after a crash, or on another node, the receipt refuses it.
    pub id: String,
    /// Absent if it is over the limit.
    pub payload: Option<Vec<u8>>,
    pub taken: T,
}

/// Why a file is not taken just now.
pub enum Skip {
    /// It is gone, or has become a newer file.
    Changed,
    BeingWritten,
    Locked,
    Unreadable(String),
    /// No file can be read.
    #[cfg_attr(not(feature = "remote"), expect(dead_code, reason = "only a server is down"))]
    Down(anyhow::Error),
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub settle: Duration,
    pub poll: Duration,
}

impl Timing {
    /// These defaults, with the options `settle` and `poll` in their place.
    pub fn read(self, options: &Options) -> Result<Self> {
        #[derive(Deserialize)]
        struct Given {
            settle: Option<toml::Value>,
            poll: Option<toml::Value>,
        }
        let Given { settle, poll } = options.read()?;
        let read = |name, given: Option<toml::Value>, default| {
            let time = given.map_or(Ok(default), |it| text::duration(it.as_str().unwrap_or_default()));
            time.map_err(anyhow::Error::msg).with_context(|| format!("`{name}`"))
        };
        let timing = Self { settle: read("settle", settle, self.settle)?, poll: read("poll", poll, self.poll)? };
        ensure!(!timing.poll.is_zero(), "`poll`: it must be more than zero");
        Ok(timing)
    }
}

/// A file that is still in the folder.
struct Sighting<S> {
    file: Listed<S>,
    /// By this process's clock, since a file server's may differ.
    due: Instant,
    /// A second scan has seen it. The first may have missed an older file that arrived during that scan.
    is_confirmed: bool,
    /// It has an order key, so it must not be offered while an older file is unfinished.
    keeps_order: bool,
    misreads: u8,
}

pub struct Watcher<I: Inbox> {
    inbox: I,
    selection: Selection,
    timing: Timing,
    queue: QueueName,
    setup_name: String,
    message: NewMessage,
    max_payload: usize,
    sightings: HashMap<OsString, Sighting<I::Stamp>>,
    /// Why some of those are still there.
    problems: BTreeMap<OsString, String>,
    /// The files of the last scan that have not had their turn, oldest first.
    line: VecDeque<OsString>,
    /// A file of the last scan has had its turn and is still to be enqueued.
    is_overtaking: bool,
    /// The files of the last poll.
    offered: Vec<(OsString, I::Taken)>,
}

impl<I: Inbox> Watcher<I> {
    pub fn new(inbox: I, selection: Selection, timing: Timing, options: &Options) -> Self {
        Self {
            inbox,
            selection,
            timing,
            queue: options.queue.clone(),
            setup_name: options.name.clone().unwrap_or_else(|| options.queue.name.clone()),
            message: options.message.clone(),
            max_payload: options.environment.max_payload,
            sightings: HashMap::new(),
            problems: BTreeMap::new(),
            line: VecDeque::new(),
            is_overtaking: false,
            offered: Vec::new(),
        }
    }

    fn scan(&mut self) -> Result<()> {
        let files = self.inbox.list().with_context(|| format!("cannot read the folder {}", self.inbox.place()))?;
        let mut earlier = std::mem::take(&mut self.sightings);
        let due = Instant::now() + self.timing.settle;
        for file in files {
            let sighting = match earlier.remove(&file.name).filter(|sighting| sighting.file == file) {
                Some(unchanged) => Sighting { is_confirmed: true, ..unchanged },
                None => Sighting { file, due, is_confirmed: false, keeps_order: false, misreads: 0 },
            };
            // A listing that changes between its pages may repeat a file.
            self.sightings.entry(sighting.file.name.clone()).or_insert(sighting);
        }
        self.problems.retain(|name, _| self.sightings.get(name).is_some_and(|sighting| sighting.is_confirmed));
        let mut line: Vec<_> = self.sightings.iter().map(|(name, it)| (it.file.modified, name)).collect();
        line.sort_unstable();
        self.line = line.into_iter().map(|(_, name)| name.clone()).collect();
        self.is_overtaking = false;
        Ok(())
    }

    /// Gives the file at the head of the line its turn. Gives the item with its size, if it can be taken.
    fn offer(&mut self, name: OsString) -> Result<Option<(Incoming, u64)>> {
        let Some(sighting) = self.sightings.get_mut(&name) else { return Ok(None) };
        let is_stalled = sighting.due.elapsed() >= STALLED_AFTER;
        if !sighting.is_confirmed || sighting.due > Instant::now() || sighting.keeps_order && self.is_overtaking {
            self.is_overtaking = true;
            return Ok(None);
        }
        match self.inbox.read(&sighting.file, self.max_payload) {
            Ok(Content { id, payload, taken }) => {
                let file = sighting.file.clone();
                let message =
                    payload.map(|payload| self.message(&file, payload)).ok_or(Error::TooLarge(self.max_payload));
                let item =
                    Incoming { id, name: name.to_string_lossy().into_owned(), message, overtakes: self.is_overtaking };
                self.offered.push((name, taken));
                return Ok(Some((item, file.size)));
            }
            Err(Skip::Changed) if sighting.misreads < MOST_MISREADS => sighting.misreads += 1,
            Err(Skip::Changed) => {
                self.note_problem(name, "whenever it is read, its size or time is not that of the listing")
            }
            // It has not arrived yet, so the others do not overtake it.
            Err(Skip::BeingWritten) if !is_stalled => {}
            Err(Skip::BeingWritten) => self.note_problem(name, "a program has had it open for writing for a long time"),
            Err(Skip::Locked) => {
                self.is_overtaking = true;
                if is_stalled {
                    self.note_problem(name, "a program has had a lock on it for a long time");
                }
            }
            Err(Skip::Unreadable(why)) => {
                self.postpone(&name, READ_AGAIN_AFTER);
                self.note_problem(name, &format!("cannot read it: {why}"));
            }
            Err(Skip::Down(error)) => {
                self.line.clear();
                return Err(error.context(format!("cannot read {}", name.display())));
            }
        }
        Ok(None)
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

    fn message(&self, file: &Listed<I::Stamp>, payload: Vec<u8>) -> NewMessage {
        let present = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let path = Path::new(&self.inbox.place()).join(&file.name);
        let metadata = [
            ("Path", path.to_string_lossy().into_owned()),
            ("Size", file.size.to_string()),
            ("LastModified", file.modified.to_rfc3339_opts(SecondsFormat::Millis, true)),
            ("FolderSetup", self.setup_name.clone()),
        ];
        let mut source = message_transform::Source::default();
        source.prefix = present(&self.selection.prefix);
        source.suffix = present(&self.selection.suffix);
        source.path = path.parent().map(|folder| folder.to_string_lossy().into_owned());
        source.metadata = metadata.map(|(name, value)| (name.to_owned(), value)).into();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        self.message.clone().payload(payload).file_name(name).source(source)
    }
}

impl<I: Inbox> Source for Watcher<I> {
    fn attach(&mut self, engine: &Engine) {
        self.inbox.attach(engine);
    }

    fn lease_name(&mut self) -> Result<Option<String>> {
        let folder = self.inbox.identity().with_context(|| format!("cannot read the folder {}", self.inbox.place()))?;
        Ok(Some(serde_json::json!(["folder", folder, self.queue, self.selection.identity()]).to_string()))
    }

    fn start(&mut self, _: Option<&str>) -> Result<()> {
        self.line.clear();
        self.inbox.start()
    }

    fn poll(&mut self, max: usize) -> Result<Vec<Incoming>> {
        if self.line.is_empty() {
            self.scan()?;
        }
        self.offered.clear();
        let started = Instant::now();
        let mut items = Vec::new();
        let mut bytes = 0;
        while items.len() < max
            && bytes < BATCH_BYTES
            && (items.is_empty() || started.elapsed() < BATCH_TIME)
            && let Some(name) = self.line.pop_front()
        {
            match self.offer(name) {
                Ok(Some((item, size))) => {
                    items.push(item);
                    bytes += size;
                }
                Ok(None) => {}
                // What has been read is still worth having, and the next scan meets the outage again.
                Err(_) if !items.is_empty() => break,
                Err(error) => return Err(error),
            }
        }
        Ok(items)
    }

    fn settle(&mut self, outcomes: &[Outcome]) -> Result<()> {
        let mut finished = Vec::new();
        for ((name, taken), outcome) in std::mem::take(&mut self.offered).into_iter().zip(outcomes) {
            self.problems.remove(&name);
            match outcome {
                Outcome::Stored { .. } | Outcome::Refused { .. } => {
                    self.sightings.remove(&name);
                    finished.push((taken, outcome));
                }
                Outcome::Retry { after, reason } => {
                    self.postpone(&name, *after);
                    self.problems.insert(name, reason.clone());
                }
                Outcome::OutOfOrder => {
                    self.sightings.get_mut(&name).into_iter().for_each(|sighting| sighting.keeps_order = true);
                    self.is_overtaking = true;
                }
                Outcome::Unavailable => self.line.clear(),
            }
        }
        self.inbox.put_away(finished);
        Ok(())
    }

    /// A file that is about to have settled does not wait for the next poll.
    fn idle_time(&self) -> Duration {
        let now = Instant::now();
        let waiting = self.sightings.values().filter(|file| !file.is_confirmed || file.due > now);
        waiting.map(|file| file.due.duration_since(now).max(SHORTEST_WAIT)).fold(self.timing.poll, Duration::min)
    }

    fn problem(&self) -> Option<String> {
        self.inbox.problem().or_else(|| self.problems.values().next().cloned())
    }

    fn check(&mut self) -> Result<()> {
        self.inbox.check()
    }
}
