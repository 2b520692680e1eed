//! A folder on a server whose files are taken.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use message_transform::{Engine, FilePlace, QueueName};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::left::LeftFiles;
use super::moved::MovedFiles;
use super::{Entry, Error, FileStore, Folders, Result, Stamp, join, places, tidy, unless_missing};
use crate::files::names::{MOST_SUBFOLDERS, Placement};
use crate::files::selection::{IdFrom, Selection};
use crate::files::watcher::{Content, Inbox, Listed, Skip, Timing, Watcher};
use crate::{OptionInfo, Options, Outcome, Records, Source};

pub const SOURCE_OPTIONS: &[OptionInfo] = &[
    OptionInfo::required("input", "The folder on the server, which must be there. `.` is where the login starts."),
    OptionInfo::optional(
        "after",
        "`move`",
        "Or `delete`, which still moves failures to `error`; or `leave`, which writes nothing.",
    ),
    OptionInfo::optional("done", "`done` in `input`", "Where on the server files go afterwards. Nothing clears it."),
    OptionInfo::optional("error", "`error` in `input`", "Where on the server files go that failed."),
    OptionInfo::optional(
        "settle",
        "`10s`, or `2s` for `s3` and `sharepoint`",
        "A file is taken once its size and time have stood still this long.",
    ),
    OptionInfo::optional("poll", "`5s`", "How often the folder is listed."),
];

#[derive(Deserialize)]
struct Settings {
    input: String,
    done: Option<String>,
    error: Option<String>,
    #[serde(default)]
    after: After,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum After {
    #[default]
    Move,
    Delete,
    Leave,
}

pub fn source<S: FileStore + 'static>(store: S, options: &Options) -> anyhow::Result<Box<dyn Source>> {
    let Settings { input, done, error, after } = options.read()?;
    let (input, selection) = (tidy(&input)?, Selection::read(options)?);
    let [done, error] = [("done", done), ("error", error)].map(|(name, path)| {
        let path = path.as_deref().map_or(Ok(join(&input, name)), tidy)?;
        let is_within = format!("{}/", comparable(&input)).starts_with(&format!("{}/", comparable(&path)));
        let is_alike = S::CREATES_WHOLE || path.starts_with('/') == input.starts_with('/');
        ensure!(
            is_alike || !selection.subfolders,
            "with `subfolders`, `input` and `{name}` must both start with `/`, or neither"
        );
        ensure!(!is_within, "`input` is within `{name}`, so files could be taken again and again");
        Ok(path)
    });
    let inbox = RemoteInbox {
        store,
        input,
        done: done?,
        error: error?,
        after,
        selection: selection.clone(),
        queue: options.queue.clone(),
        folders: Folders::default(),
        left: None,
        moved: MovedFiles::default(),
        to_move: BTreeMap::new(),
        problem: None,
    };
    let settle = Duration::from_secs(if S::CREATES_WHOLE { 2 } else { 10 });
    let timing = Timing { settle, poll: Duration::from_secs(5) }.read(options)?;
    Ok(Box::new(Watcher::new(inbox, selection, timing, options)))
}

/// Some servers ignore case.
fn comparable(path: &str) -> String {
    path.trim_matches('/').to_lowercase()
}

/// A file that has been read.
struct Taken {
    name: String,
    stamp: Stamp,
    version: String,
    id: String,
}

/// A file on its way out of the input folder.
struct Move {
    file: Taken,
    place: FilePlace,
    /// Why it failed, if it did.
    reason: Option<String>,
    /// Why it is still there.
    obstacle: Option<String>,
}

struct RemoteInbox<S> {
    store: S,
    input: String,
    done: String,
    error: String,
    after: After,
    selection: Selection,
    queue: QueueName,
    folders: Folders,
    left: Option<LeftFiles>,
    moved: MovedFiles,
    /// By name.
    to_move: BTreeMap<String, Move>,
    /// About a name of the last listing.
    problem: Option<String>,
}

/// With the time, since an object that is uploaded again keeps its entity tag.
fn version(file: &Listed<Stamp>) -> String {
    format!("{} {} {}", file.size, file.stamp.version, file.modified.timestamp_millis())
}

/// Whether a name from the server stays in its folder, and can be sent back as it came.
fn is_usable(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_control() || matches!(c, '/' | '\\' | '\u{fffd}'))
}

impl<S: FileStore> RemoteInbox<S> {
    fn scan(&mut self, subfolder: &str, depth: usize, files: &mut Vec<Listed<Stamp>>) -> Result<()> {
        let folder = join(&self.input, subfolder);
        for (own, entry) in self.store.list(&folder)? {
            let name = join(subfolder, &own);
            let is_ours =
                || [&self.done, &self.error].iter().any(|it| comparable(it) == comparable(&join(&folder, &own)));
            match entry {
                Entry::Folder
                    if !self.selection.subfolders || own.starts_with('.') || depth == MOST_SUBFOLDERS || is_ours() => {}
                Entry::File(..) if !self.selection.selects(&own) => {}
                _ if !is_usable(&own) => {
                    self.problem = Some(format!(
                        "{name:?} stays where it is: its name is not UTF-8, or has a slash or a control character"
                    ));
                }
                Entry::Folder => match self.scan(&name, depth + 1, files) {
                    Err(Error::NotFound) => {}
                    Err(Error::Refused(why)) => self.problem = Some(format!("cannot read the subfolder {name}: {why}")),
                    other => other?,
                },
                Entry::File(stamp, modified) => {
                    let is_to_move = self.to_move.get(&name).is_some_and(|it| it.file.stamp == stamp);
                    let file = Listed { name: name.clone().into(), modified, size: stamp.size, stamp };
                    if !is_to_move && !self.left.as_mut().is_some_and(|left| left.has(&name, &version(&file))) {
                        files.push(file);
                    }
                }
            }
        }
        Ok(())
    }

    /// Tries each of these moves, until the server is down.
    fn carry_out(&mut self, names: Vec<String>) -> Result<()> {
        for name in names {
            let Some(mut file) = self.to_move.remove(&name) else { continue };
            let Err(error) = self.let_go(&file) else { continue };
            // A folder may have been removed.
            self.folders = Folders::default();
            if !matches!(error, Error::Down(_)) {
                let advice = "`after = \"leave\"` suits a server that may only be read";
                file.obstacle = Some(format!("{name} was taken, but cannot be moved or deleted: {error}; {advice}"));
            }
            self.to_move.insert(name, file);
            if let Error::Down(_) = error {
                return Err(error);
            }
        }
        Ok(())
    }

    fn let_go(&mut self, Move { file, place, reason, .. }: &Move) -> Result<()> {
        let path = join(&self.input, &file.name);
        let changed = || {
            tracing::warn!(
                "{} changed after it was taken, and is taken again; raise `settle` if its sender had paused",
                file.name
            )
        };
        match self.store.stat(&path) {
            Err(Error::NotFound) => return Ok(()),
            Ok(stamp) if stamp != file.stamp => {
                changed();
                return Ok(());
            }
            other => other?,
        };
        if self.after == After::Delete && reason.is_none() {
            return self.store.delete(&path, &file.stamp);
        }
        let (subfolder, own) = file.name.rsplit_once('/').unwrap_or(("", &file.name));
        let to = Placement {
            subfolder: place.path.as_deref().or(Some(subfolder)),
            name: place.name.as_deref().or(Some(own)),
            id: &file.id[..8],
        };
        let (folder, targets) = places::<S>(if reason.is_some() { &self.error } else { &self.done }, to);
        self.folders.make(&mut self.store, &folder)?;
        for target in targets {
            match self.store.rename(&path, &target, &file.stamp) {
                Err(Error::Exists) => continue,
                other => other?,
            }
            if !S::CREATES_WHOLE {
                self.moved.watch(path, target.clone(), file.stamp.size);
            }
            // The log and the journal have the reason too.
            let write = |reason| self.store.create(&format!("{target}.reason"), format!("{reason}\n").as_bytes());
            return reason.as_ref().map(write).map_or(Ok(None), unless_missing).map(drop);
        }
        Err(Error::Exists)
    }

    fn read_whole(&mut self, path: &str, stamp: &Stamp) -> Result<Vec<u8>> {
        let payload = self.store.read(path, stamp)?;
        let is_whole = payload.len() as u64 == stamp.size && self.store.stat(path)? == *stamp;
        if is_whole { Ok(payload) } else { Err(Error::NotFound) }
    }
}

impl<S: FileStore> Inbox for RemoteInbox<S> {
    type Stamp = Stamp;
    type Taken = Taken;

    fn identity(&mut self) -> anyhow::Result<String> {
        Ok(self.place())
    }

    fn attach(&mut self, engine: &Engine) {
        let subject = serde_json::json!(["left", self.queue, self.place()]).to_string();
        self.left = (self.after == After::Leave).then(|| LeftFiles::new(Records::new(engine, &subject)));
    }

    fn start(&mut self) -> anyhow::Result<()> {
        Ok(self.left.as_mut().map_or(Ok(()), LeftFiles::load)?)
    }

    fn list(&mut self) -> anyhow::Result<Vec<Listed<Stamp>>> {
        self.carry_out(self.to_move.keys().cloned().collect())?;
        self.moved.return_grown(&mut self.store)?;
        self.problem = None;
        let mut files = Vec::new();
        self.scan("", 0, &mut files)?;
        self.left.as_mut().map_or(Ok(()), LeftFiles::save)?;
        Ok(files)
    }

    fn read(&mut self, file: &Listed<Stamp>, limit: usize) -> std::result::Result<Content<Taken>, Skip> {
        let name = file.name.to_string_lossy().into_owned();
        let path = join(&self.input, &name);
        let payload = (file.size <= limit as u64).then(|| self.read_whole(&path, &file.stamp)).transpose();
        let payload = payload.map_err(|error| match error {
            Error::NotFound | Error::Exists => Skip::Changed,
            Error::Refused(why) => Skip::Unreadable(why),
            Error::Down(_) => Skip::Down(error.into()),
        })?;
        let digest = hex::encode(Sha256::digest(payload.as_deref().unwrap_or_default()));
        let version = version(file);
        let id = match self.selection.id {
            IdFrom::Content => digest,
            IdFrom::File => {
                Records::key(&serde_json::json!([self.queue.name, self.place(), name, version, digest]).to_string())
            }
        };
        Ok(Content { id: id.clone(), payload, taken: Taken { name, stamp: file.stamp.clone(), version, id } })
    }

    /// What fails here is tried again, and reported, with the next listing.
    fn put_away(&mut self, files: Vec<(Taken, &Outcome)>) {
        if let Some(left) = &mut self.left {
            files.iter().for_each(|(file, _)| left.add(&file.name, &file.version));
            return drop(left.save());
        }
        let names = files.iter().map(|(file, _)| file.name.clone()).collect();
        for (file, outcome) in files {
            let (place, reason) = match outcome.clone() {
                Outcome::Stored { place, .. } => (place, None),
                Outcome::Refused { place, reason } => (place, Some(reason)),
                _ => continue,
            };
            self.to_move.insert(file.name.clone(), Move { file, place, reason, obstacle: None });
        }
        _ = self.carry_out(names);
    }

    fn place(&self) -> String {
        join(&self.store.url(), self.input.trim_start_matches('/'))
    }

    fn problem(&self) -> Option<String> {
        self.to_move
            .values()
            .find_map(|file| file.obstacle.clone())
            .or_else(|| self.moved.problem())
            .or_else(|| self.problem.clone())
    }

    fn check(&mut self) -> anyhow::Result<()> {
        let listed = self.store.list(&self.input);
        listed.map(drop).map_err(|error| anyhow::anyhow!("cannot read the folder {}: {error}", self.place()))
    }
}
