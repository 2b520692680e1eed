//! The options of a watched local folder.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::OutFolder;
use super::source::LocalInbox;
use crate::files::selection::{self, Selection};
use crate::files::watcher::{Timing, Watcher};
use crate::{Kind, Open, OptionInfo, Options, Source};

pub const SOURCE: Kind = Kind {
    name: "folder",
    summary: "Watches a folder, and enqueues each file once it is whole. Classes see `Path`, `Size`, `LastModified` and \
        `FolderSetup` in the source's metadata. The last is the `name` that the settings give, or else the queue's.",
    options: &[
        &[
            OptionInfo::required(
                "input",
                "The folder, which is created if it is missing. Links and names that start with a dot are left alone.",
            )
            .once_literal(),
            OptionInfo::optional("done", "`done` in `input`", "Where files go afterwards. Nothing clears it.")
                .once_literal(),
            OptionInfo::optional("error", "`error` in `input`", "Where files go that failed.").once_literal(),
            OptionInfo::optional(
                "settle",
                "`2s`",
                "A file is taken once its size and time have stood still this long.",
            )
            .once_literal(),
            OptionInfo::optional("poll", "`500ms`", "How often the folder is read.").once_literal(),
        ],
        selection::OPTIONS,
    ],
    open: Open::Source(open),
};

const TIMING: Timing = Timing { settle: Duration::from_secs(2), poll: Duration::from_millis(500) };

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    input: PathBuf,
    done: PathBuf,
    error: PathBuf,
}

fn open(options: &mut Options) -> Result<Box<dyn Source>> {
    let settings: Settings = options.read()?;
    ensure!(!settings.input.as_os_str().is_empty(), "missing field `input`");
    let base = &options.environment.folder;
    let create = |path: PathBuf| {
        let created = OutFolder::open(&path).and_then(|_| path.canonicalize());
        created.with_context(|| format!("cannot create {}", path.display()))
    };
    let input = create(base.join(&settings.input))?;
    let [done, error] = [("done", &settings.done), ("error", &settings.error)].map(|(name, path)| {
        let path = create(if path.as_os_str().is_empty() { input.join(name) } else { base.join(path) })?;
        ensure!(!input.starts_with(&path), "`input` is within `{name}`, so files could be taken again and again");
        Ok(OutFolder::open(&path)?)
    });
    let selection = Selection::read(options)?;
    let inbox = LocalInbox::new(input, done?, error?, selection.clone(), options);
    Ok(Box::new(Watcher::new(inbox, selection, TIMING.read(options)?, options)))
}
