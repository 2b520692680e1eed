//! `msgt new`. See `kit/README.md` for where its files come from.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use include_dir::{Dir, File, include_dir};
use toml::{Table, Value};

use crate::print::report::{self, Exit, Problem};

static TEMPLATE: Dir = include_dir!("$CARGO_MANIFEST_DIR/kit/template");
static VENDOR: Dir = include_dir!("$CARGO_MANIFEST_DIR/kit/vendor");
const WORKSPACE: &str = include_str!("../../kit/workspace.toml");
/// The versions that this release was tested with. Cargo drops those that the new crate does not use.
const LOCK: &str = include_str!("../../kit/workspace.lock");

/// Write a Rust crate for a new transform library, with a class and its tests
#[derive(Args)]
#[command(after_help = "Example:\n  msgt new acme && cd acme && cargo test")]
pub struct New {
    /// The folder to make. Its last part names the crate and starts the names of its classes
    #[arg(value_name = "NAME")]
    folder: PathBuf,
}

impl New {
    pub fn run(self) -> Result<Exit> {
        let folder = &self.folder;
        let name = folder.file_name().and_then(|name| name.to_str()).filter(|name| is_crate_name(name));
        let name = name.ok_or_else(|| {
            Problem::new(Exit::Usage, format!("`{}` cannot name a crate", folder.display()))
                .help("use a-z, then also digits, `-` and `_`, and no name of MessageTransform's own crates")
        })?;
        fs::create_dir(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        for file in files(&TEMPLATE) {
            write(&folder.join(file.path()), text(file).replace("{{name}}", name))?;
        }
        let workspace: Table = WORKSPACE.parse()?;
        for file in files(&VENDOR) {
            let content = match file.path().ends_with(MANIFEST) {
                true => standalone(text(file).parse()?, &workspace["workspace"]).to_string().into_bytes(),
                false => file.contents().to_vec(),
            };
            write(&folder.join("vendor").join(file.path()), content)?;
        }
        write(&folder.join("Cargo.lock"), LOCK)?;
        write(&folder.join(".gitignore"), "/target\n/msgt.db*\n")?;
        report::note(format!("wrote {}; run `cargo test` there, and see its README.md", folder.display()));
        Ok(Exit::Done)
    }
}

const MANIFEST: &str = "manifest.toml";

fn is_crate_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
        && !VENDOR.contains(name.replace('_', "-"))
}

pub(super) fn files(folder: &'static Dir) -> Vec<&'static File<'static>> {
    folder.files().chain(folder.dirs().flat_map(files)).collect()
}

fn text<'a>(file: &'a File) -> &'a str {
    file.contents_utf8().expect("templates and manifests are text")
}

pub(super) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let path = if path.ends_with(MANIFEST) { &path.with_file_name("Cargo.toml") } else { path };
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// One of our manifests as a library alone, with what it inherits from the workspace filled in.
fn standalone(mut manifest: Table, workspace: &Value) -> Table {
    manifest.retain(|section, _| !matches!(section, "dev-dependencies" | "test" | "bench" | "example"));
    if let Some(lints) = manifest.get_mut("lints") {
        inherit(lints, workspace.get("lints"));
    }
    for section in ["package", "dependencies"] {
        for (name, entry) in manifest.get_mut(section).and_then(Value::as_table_mut).into_iter().flatten() {
            match workspace[section].get(name) {
                Some(Value::String(version)) if section == "dependencies" => {
                    inherit(entry, Some(&Table::from_iter([("version".to_owned(), version.as_str().into())]).into()));
                }
                shared => inherit(entry, shared),
            }
            if let Some(path) = entry.get_mut("path") {
                *path = format!("../{name}").into();
            }
        }
    }
    manifest
}

/// Puts `shared` in the place of `workspace = true`. Lists of features add up.
fn inherit(entry: &mut Value, shared: Option<&Value>) {
    let (Some(own), Some(shared)) = (entry.as_table_mut(), shared) else { return };
    if own.remove("workspace").is_none() {
        return;
    }
    let Some(shared) = shared.as_table() else { return *entry = shared.clone() };
    for (key, value) in shared {
        match (own.get_mut(key), value) {
            (Some(Value::Array(features)), Value::Array(more)) => features.extend(more.iter().cloned()),
            (Some(_), _) => {}
            (None, _) => drop(own.insert(key.clone(), value.clone())),
        }
    }
}
