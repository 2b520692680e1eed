//! Follows the files in the plug-in folders as they come, change and go.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use message_transform_api::abi;
use object::{Object, ObjectSymbol};
use sha2::{Digest, Sha256};

use super::loader::{ENTRY, LOADER_REFUSED};
use super::{Catalog, Export, Library, PrivateCopy, copy};
use crate::failure::Fault;
use crate::{Error, Result};

/// Reads the classes of a private copy, given its hash: in this process or in a worker.
pub(crate) type Inspect<'a> = &'a mut dyn FnMut(&Path, &str) -> Result<Vec<Export>, Fault>;

/// File metadata that changes whenever the content may have changed.
/// The change time catches a copy that keeps the modified time.
type FileStamp = (u64, u64, [i64; 4]);

/// The least wait before a file that failed for a possibly temporary reason is tried again.
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
struct LibraryFile {
    stamp: Option<FileStamp>,
    serving: Option<Arc<Library>>,
    problem: Option<String>,
    try_again: Option<Instant>,
}

impl LibraryFile {
    /// Brings it up to date, and says whether anything changed. A broken file leaves its earlier version serving.
    fn follow(&mut self, path: &Path, stamp: FileStamp, inspect: Inspect) -> bool {
        let is_lost = self.serving.take_if(|library| library.copy.iter().any(|copy| !copy.is_in_place())).is_some();
        let started = Instant::now();
        if self.stamp.replace(stamp) == Some(stamp) && !is_lost && self.try_again.is_none_or(|at| started < at) {
            return false;
        }
        let opened = open(path, stamp, self.serving.as_ref(), inspect);
        // A library that hangs on loading must not take up most of the engine's time.
        let later = Instant::now() + TRY_AGAIN_AFTER.max(started.elapsed() * 20);
        self.try_again = opened.as_ref().is_err_and(|fault| fault.code == abi::RETRY).then_some(later);
        match opened {
            Ok(library) => {
                tracing::debug!("loaded {}", path.display());
                let is_new = self.serving.replace(library.clone()).is_none_or(|old| !Arc::ptr_eq(&old, &library));
                self.problem.take().is_some() || is_new
            }
            Err(Fault { reason, .. }) if self.problem.as_ref() == Some(&reason) => is_lost,
            Err(Fault { reason, .. }) => {
                let effect = match self.serving {
                    Some(_) => "changed, but its earlier version keeps serving",
                    None => "is not loaded",
                };
                tracing::warn!("{} {effect}: {reason}", path.display());
                self.problem = Some(reason);
                true
            }
        }
    }
}

pub(crate) struct Folders {
    folders: Vec<PathBuf>,
    linked: Vec<Arc<Library>>,
    files: BTreeMap<PathBuf, LibraryFile>,
    /// The folders that could not be listed at the last look.
    unlisted: BTreeSet<PathBuf>,
}

impl Folders {
    pub fn new(folders: Vec<PathBuf>, linked: Vec<Arc<Library>>) -> Result<Self> {
        for folder in &folders {
            fs::read_dir(folder)
                .map_err(|error| Error::io(format!("read the plug-in folder {}", folder.display()), error))?;
        }
        if !folders.is_empty() {
            copy::sweep(&std::env::temp_dir());
        }
        Ok(Self { folders, linked, files: BTreeMap::new(), unlisted: BTreeSet::new() })
    }

    fn list(&mut self) -> BTreeMap<PathBuf, FileStamp> {
        let is_library = |path: &PathBuf| {
            let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            !hidden && path.extension().is_some_and(|end| end == std::env::consts::DLL_EXTENSION)
        };
        let stamped = |path: PathBuf| stamp_of(&path).map(|stamp| (path, stamp));
        let mut paths = Vec::new();
        for folder in &self.folders {
            match paths_in(folder) {
                Ok(found) => {
                    self.unlisted.remove(folder);
                    paths.extend(found);
                }
                // Keep the folder's libraries: the cause may be temporary, such as a lack of file descriptors.
                Err(error) => {
                    if self.unlisted.insert(folder.clone()) {
                        tracing::warn!("cannot read the plug-in folder {}: {error}", folder.display());
                    }
                    paths.extend(self.files.keys().filter(|path| path.parent() == Some(folder)).cloned());
                }
            }
        }
        paths.into_iter().filter(is_library).filter_map(stamped).collect()
    }

    /// Looks at the folders again, and says whether anything changed.
    pub fn scan(&mut self, inspect: Inspect) -> bool {
        let (listed, count) = (self.list(), self.files.len());
        self.files.retain(|path, _| listed.contains_key(path));
        let mut changed = self.files.len() < count;
        for (path, stamp) in listed {
            changed |= self.files.entry(path.clone()).or_default().follow(&path, stamp, inspect);
        }
        changed
    }

    pub fn catalog(&self) -> Catalog {
        let serving = self.files.values().filter_map(|known| known.serving.clone());
        let problems = self.files.iter().filter_map(|(path, known)| Some((path.clone(), known.problem.clone()?)));
        Catalog::new(self.linked.iter().cloned().chain(serving).collect(), problems.collect())
    }
}

fn paths_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// None if no file is there. An inaccessible file gets a blank stamp, and reading it then gives the error.
fn stamp_of(path: &Path) -> Option<FileStamp> {
    let file = match fs::metadata(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Some(FileStamp::default()),
        found => found.ok().filter(fs::Metadata::is_file)?,
    };
    Some((file.ino(), file.len(), [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()]))
}

fn open(
    path: &Path,
    stamp: FileStamp,
    serving: Option<&Arc<Library>>,
    inspect: Inspect,
) -> Result<Arc<Library>, Fault> {
    let bytes = fs::read(path).map_err(|error| Fault::retry(format!("it cannot be read: {error}")))?;
    if stamp_of(path) != Some(stamp) {
        return Err(Fault::retry("it is half written"));
    }
    let hash = hex::encode(Sha256::digest(&bytes));
    if let Some(same) = serving.filter(|library| library.hash == hash) {
        return Ok(same.clone());
    }
    check(&bytes).map_err(Fault::failed)?;
    let copy = PrivateCopy::new(&bytes, &hash).map_err(|error| {
        let folder = std::env::temp_dir();
        Fault::retry(format!("no private copy can be made in {} (TMPDIR): {}", folder.display(), error.kind()))
    })?;
    // A library that it depends on may be installed later.
    let exports = inspect(copy.path(), &hash)
        .map_err(|fault| if fault.reason.starts_with(LOADER_REFUSED) { Fault::retry(fault.reason) } else { fault })?;
    Ok(Arc::new(Library { name: path.display().to_string(), hash, copy: Some(copy), exports }))
}

/// Refuses a file without running any of it. The loader would map a truncated one and die of SIGBUS.
fn check(bytes: &[u8]) -> Result<(), String> {
    let file =
        object::File::parse(bytes).map_err(|error| format!("it is no shared library, or is half written ({error})"))?;
    let symbols = file.dynamic_symbols().chain(file.symbols()).filter(ObjectSymbol::is_definition);
    let names = symbols.filter_map(|symbol| Some(symbol.name().ok()?.trim_start_matches('_')));
    let entries: Vec<&str> = names.filter(|name| name.starts_with("msgt_library_v")).collect();
    match entries.first() {
        _ if entries.contains(&ENTRY) => Ok(()),
        Some(other) => Err(format!("it was built for a newer ABI (`{other}`), and this release has `{ENTRY}`")),
        None => Err(format!("it is no transform library: it does not export `{ENTRY}`")),
    }
}
