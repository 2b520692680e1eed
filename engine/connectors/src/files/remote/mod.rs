//! Folders on a server. A protocol implements [`FileStore`], and gets a source and a destination from here.

mod destination;
mod inbox;
mod left;
#[cfg(any(feature = "ftp", feature = "sftp"))]
pub mod login;
mod moved;
mod reservations;
#[cfg(any(feature = "ftp", feature = "sftp"))]
pub mod session;
#[cfg(test)]
mod tests;
#[cfg(any(feature = "s3", feature = "sharepoint"))]
pub mod web;

use std::collections::HashSet;
use std::io::ErrorKind;
use std::time::Duration;

use chrono::{DateTime, Utc};
pub use destination::{DESTINATION_OPTIONS, destination};
pub use inbox::{SOURCE_OPTIONS, source};

use crate::{OptionInfo, Options, Outage, options};

pub const TIMEOUT: &[OptionInfo] = &[OptionInfo::optional(
    "timeout",
    "`60s`",
    "How long the server may take over one step, such as a part of a file.",
)];

pub fn timeout(options: &Options) -> anyhow::Result<Duration> {
    options::timeout(options, Duration::from_secs(60))
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no such file or folder")]
    NotFound,
    #[error("the name is taken")]
    Exists,
    /// The server refuses this, and may do other things.
    #[error("{0}")]
    Refused(String),
    /// The connection or the login has failed. What was asked may have been done.
    #[error("{}", .0.reason)]
    Down(Outage),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn down(reason: impl ToString) -> Self {
        Self::Down(Outage { reason: reason.to_string(), ..Outage::default() })
    }
}

impl From<message_transform::Error> for Error {
    fn from(error: message_transform::Error) -> Self {
        Self::down(error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::down("the server did not answer within `timeout`"),
            ErrorKind::UnexpectedEof => Self::down("the server closed the connection"),
            _ => Self::down(error),
        }
    }
}

/// Tells one state of a file from another.
#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    pub size: u64,
    /// Its time of change as the server spells it, or its entity tag.
    pub version: String,
}

/// What a listing says of a name. Links and devices are left out.
#[derive(Debug, PartialEq)]
pub enum Entry {
    File(Stamp, DateTime<Utc>),
    Folder,
}

/// A server with files. Paths have `/` between their parts, and the empty path is where the login starts.
///
/// It connects when it is first used, and again after it has been [`Error::Down`].
pub trait FileStore: Send {
    /// Whether [`create`](Self::create) shows a file only once it is whole.
    const CREATES_WHOLE: bool = false;
    /// The characters that its names cannot have, beyond the usual.
    const FORBIDDEN: &[char] = &[];

    /// Names the server and the account, without any secret.
    fn url(&self) -> String;
    /// All that is directly in a folder.
    fn list(&mut self, folder: &str) -> Result<Vec<(String, Entry)>>;
    fn stat(&mut self, path: &str) -> Result<Stamp>;
    /// At most the bytes that `stamp` counts. They may be fewer, or of another version.
    fn read(&mut self, path: &str, stamp: &Stamp) -> Result<Vec<u8>>;
    /// Writes a new file, and replaces none.
    fn create(&mut self, path: &str, content: &[u8]) -> Result<()>;
    /// Replaces no file. Where the store can, it does so only if the file still has `stamp`.
    fn rename(&mut self, from: &str, to: &str, stamp: &Stamp) -> Result<()>;
    /// Where the store can, only if the file still has `stamp`.
    fn delete(&mut self, path: &str, stamp: &Stamp) -> Result<()>;
    /// Its parent is there. An error other than an outage is ignored, since the folder may be there too.
    fn make_folder(&mut self, path: &str) -> Result<()>;
}

/// Stops a listing that has no end.
pub fn check_count(entries: usize) -> Result<()> {
    const MOST: usize = 2_000_000;
    if entries > MOST {
        Err(Error::down(format!("a folder has more than the limit of {MOST} entries")))
    } else {
        Ok(())
    }
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || folder.ends_with('/') || name.is_empty() {
        [folder, name].concat()
    } else {
        format!("{folder}/{name}")
    }
}

/// A folder of the settings, without `.` and surplus slashes.
fn tidy(path: &str) -> anyhow::Result<String> {
    anyhow::ensure!(!path.contains(char::is_control), "{path:?} has a control character");
    let root = if path.starts_with('/') { "/" } else { "" };
    Ok(path.split('/').filter(|part| *part != ".").fold(root.to_owned(), |folder, part| join(&folder, part)))
}

/// Gives `None` where the server has no such file, or will not say.
fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error @ Error::Down(_)) => Err(error),
        other => Ok(other.ok()),
    }
}

/// For a store that would replace a file.
#[cfg(any(feature = "ftp", feature = "s3", feature = "sftp"))]
pub fn check_is_free(store: &mut impl FileStore, path: &str) -> Result<()> {
    unless_missing(store.stat(path))?.map_or(Ok(()), |_| Err(Error::Exists))
}

/// The folders that have been made, so that each costs one request.
#[derive(Default)]
struct Folders(HashSet<String>);

impl Folders {
    const MOST: usize = 10_000;

    /// Makes a folder and those above it. Gives whether that is the first time.
    fn make(&mut self, store: &mut impl FileStore, path: &str) -> Result<bool> {
        if self.0.contains(path) {
            return Ok(false);
        }
        for end in path
            .match_indices('/')
            .map(|(at, _)| at)
            .chain([path.len()])
            .filter(|end| !matches!(&path[..*end], "" | "/"))
        {
            unless_missing(store.make_folder(&path[..end]))?;
        }
        if self.0.len() == Self::MOST {
            self.0.clear();
        }
        Ok(self.0.insert(path.to_owned()))
    }
}

/// The folder and the names in it that a file is offered, in turn.
fn places<S: FileStore>(root: &str, to: super::names::Placement) -> (String, impl Iterator<Item = String> + use<S>) {
    /// A server that has every name is not asked for ever.
    const MOST_NAMES: usize = 1000;
    let allowed = |name: String| name.replace(S::FORBIDDEN, "_");
    let folder =
        super::names::subfolders(to.subfolder).fold(root.to_owned(), |folder, part| join(&folder, &allowed(part)));
    let parent = folder.clone();
    (folder, super::names::names(to.name, to.id).take(MOST_NAMES).map(move |name| join(&parent, &allowed(name))))
}
