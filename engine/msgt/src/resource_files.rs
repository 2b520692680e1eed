//! Reads a resource from the disk: one file, or the files of a folder.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use message_transform::{Engine, ResourceRevision};

use crate::input;

/// A link to a folder above would otherwise be followed for ever.
const MAX_DEPTH: usize = 32;

/// What editors, spreadsheets and version control leave beside files.
fn is_stray(name: &str) -> bool {
    name.starts_with(['.', '#'])
        || name.starts_with("~$")
        || name.ends_with('~')
        || name.eq_ignore_ascii_case("Thumbs.db")
}

/// Each file with its name. That is `name` for a file, and `name/` and the path within it for those of a folder.
pub fn read(name: &str, path: &Path, limit: usize) -> Result<Vec<(String, Vec<u8>)>> {
    let cannot_read = || format!("cannot read {}", input::name(path));
    if !path.is_dir() {
        return Ok(vec![(name.to_owned(), input::whole(path, limit).with_context(cannot_read)?)]);
    }
    ensure!(name.matches('/').count() < MAX_DEPTH, "{} lies more than {MAX_DEPTH} folders deep", path.display());
    let mut files = Vec::new();
    for entry in path.read_dir().with_context(cannot_read)? {
        let path = entry.with_context(cannot_read)?.path();
        let own = path.file_name().and_then(|own| own.to_str());
        let own = own.with_context(|| format!("the name of {} is not UTF-8", path.display()))?;
        if !is_stray(own) {
            files.extend(read(&if name.is_empty() { own.to_owned() } else { format!("{name}/{own}") }, &path, limit)?);
        }
    }
    Ok(files)
}

/// Makes a file or a folder the resource `name`.
pub fn save(engine: &Engine, value_chain: i64, name: &str, path: &Path, limit: usize) -> Result<Vec<ResourceRevision>> {
    let mut files = read("", path, limit)?;
    Ok(match path.is_dir() {
        true => engine.set_resource_folder(value_chain, name, files),
        false => engine.set_resource(value_chain, name, files.remove(0).1),
    }?)
}
