//! Opens a library and reads its descriptor. A library is never unloaded.

use std::collections::BTreeMap;
use std::mem::{MaybeUninit, offset_of};
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use message_transform_api::abi;
use parking_lot::Mutex;

use super::{Code, Export};

pub(super) const ENTRY: &str = "msgt_library_v1";
/// The prefix of the dynamic loader's errors, whose cause may lie outside the file.
pub(super) const LOADER_REFUSED: &str = "it cannot be loaded";

/// What this process has loaded, by content hash, so that the same bytes are mapped once.
static LOADED: Mutex<BTreeMap<String, Vec<Export>>> = Mutex::new(BTreeMap::new());

/// Loads the private copy of a library file.
pub(crate) fn load(copy: &Path, hash: &str, host: &'static abi::Host) -> Result<Vec<Export>, String> {
    let mut loaded = LOADED.lock();
    if let Some(exports) = loaded.get(hash) {
        return Ok(exports.clone());
    }
    let explain = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        // The copy's name tells the operator nothing, and differs at each try.
        format!("{LOADER_REFUSED}: {}", cause.replace(&format!("{}: ", copy.display()), ""))
    };
    let hidden = |_| format!("it is no transform library: it does not export `{ENTRY}`");
    // SAFETY: the operator vouches for the code in the plug-in folders, and nobody writes to our copy.
    let library =
        std::mem::ManuallyDrop::new(unsafe { Library::open(Some(copy), RTLD_NOW | RTLD_LOCAL) }.map_err(explain)?);
    // SAFETY: the ABI fixes the type of this symbol, and the library stays mapped.
    let exports = unsafe { read(*library.get::<abi::Entry>(ENTRY).map_err(hidden)?, host) }?;
    Ok(loaded.entry(hash.to_owned()).or_insert(exports).clone())
}

/// A linked library has no file to hash, so its name and version identify it.
pub(crate) fn linked_hash(library: &message_transform_api::Library) -> String {
    format!("{} {}", library.name(), library.version())
}

pub(crate) fn link(library: &message_transform_api::Library, host: &'static abi::Host) -> Result<Vec<Export>, String> {
    // SAFETY: whoever made the `Library` promised that its entry keeps to the ABI.
    unsafe { read(library.entry(), host) }
}

/// Copies a table that starts with its size: as much as both sides know, and zeros after that.
///
/// # Safety
/// `table` is null or has the size that it states, and all zeros is a valid `T`.
unsafe fn copy_table<T>(table: *const T, least: usize) -> Result<T, String> {
    // SAFETY: the caller's promise.
    unsafe {
        let size = table.cast::<usize>().as_ref().copied().unwrap_or(0);
        if size < least {
            return Err("its descriptor is missing or too short".to_owned());
        }
        let mut copy = MaybeUninit::<T>::zeroed();
        copy.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(table.cast(), size.min(size_of::<T>()));
        Ok(copy.assume_init())
    }
}

/// # Safety
/// `entry` keeps to the ABI, and stays mapped.
unsafe fn read(entry: abi::Entry, host: &'static abi::Host) -> Result<Vec<Export>, String> {
    // SAFETY: the caller's promise. The fields up to `class_count` are those of the first release.
    let library = unsafe { copy_table(entry(host), offset_of!(abi::Library, class_count) + size_of::<usize>()) }?;
    if library.host_size > host.size {
        return Err(
            "it was built for a newer ABI than this release has; upgrade, or build it with an older SDK".to_owned()
        );
    }
    if library.classes.is_null() {
        return Err("its descriptor has no classes".to_owned());
    }
    let export = |at: usize| {
        // SAFETY: the caller's promise covers the list, each table and the text that it points to.
        let (table, name, description) = unsafe {
            let table = copy_table(library.classes.add(at).read(), offset_of!(abi::Class, stream_end))?;
            (table, table.name.read(), table.description.read())
        };
        let name = name.and_then(|name| str::from_utf8(name).ok()).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| format!("its class number {} has no name", at + 1))?.to_owned();
        let description = String::from_utf8_lossy(description.unwrap_or(b"{}")).into_owned();
        // SAFETY: the caller's promise.
        let code = Some(unsafe { Code::new(table) });
        Ok(Export { name, description, runs_program: table.flags & abi::CLASS_RUNS_PROGRAM != 0, code })
    };
    (0..library.class_count).map(export).collect()
}
