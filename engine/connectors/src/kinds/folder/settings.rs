//! The options of a watched folder, and which names they select.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use glob::{MatchOptions, Pattern};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::OutFolder;
use super::archive::Archive;
use super::source::Folder;
use crate::{Kind, Open, OptionInfo, Options, Source, options};

pub const SOURCE: Kind = Kind {
    name: "folder",
    summary: "Watches a folder, and enqueues each file once it is whole. Classes see `Path`, `Size`, `LastModified` and \
        `FolderSetup` in the source's metadata. The last is the `name` that the settings give, or else the queue's.",
    options: &[
        OptionInfo::required(
            "input",
            "The folder, which is created if it is missing. Subfolders, links and names that start with a dot are left alone.",
        )
        .once_literal(),
        OptionInfo::optional("done", "`done` in `input`", "Where files go afterwards. Nothing clears it.").once_literal(),
        OptionInfo::optional("error", "`error` in `input`", "Where files go that failed.").once_literal(),
        OptionInfo::optional("include", "All", "A list of patterns for names, such as `*.csv`. Case matters.").once_literal(),
        OptionInfo::optional(
            "exclude",
            "`*.part`, `*.filepart`, `*.partial`, `*.crdownload`, `*.tmp` and `~$*`, in any case",
            "A list of patterns that replaces these. One of the default is dropped if `include`, `prefix` or `suffix` asks for it.",
        )
        .once_literal(),
        OptionInfo::optional("prefix", "", "A name must start with it.").once_literal(),
        OptionInfo::optional("suffix", "", "A name must end with it. The stream's name is what lies between.").once_literal(),
        OptionInfo::optional("settle", "`2s`", "A file is taken once its size and time have stood still this long.").once_literal(),
        OptionInfo::optional("poll", "`500ms`", "How often the folder is read.").once_literal(),
        OptionInfo::optional(
            "id",
            "`file`",
            "`content` makes the id the SHA-256 of the bytes, so that the same content under any name is a duplicate. \
             That holds across the value chain's sources and queues, unless they differ in `sender`.",
        )
        .once_literal(),
    ],
    open: Open::Source(open),
};

/// What programs call a file that they have not finished, and Office its lock files.
const UNFINISHED: [&str; 6] = ["*.part", "*.filepart", "*.partial", "*.crdownload", "*.tmp", "~$*"];

#[derive(Deserialize)]
#[serde(default)]
pub struct Settings {
    pub input: PathBuf,
    done: PathBuf,
    error: PathBuf,
    #[serde(deserialize_with = "patterns")]
    include: Option<Vec<Pattern>>,
    #[serde(deserialize_with = "patterns")]
    exclude: Option<Vec<Pattern>>,
    #[serde(skip)]
    unfinished: Vec<Pattern>,
    pub prefix: String,
    pub suffix: String,
    pub id: IdFrom,
    #[serde(deserialize_with = "options::duration")]
    pub settle: Duration,
    #[serde(deserialize_with = "options::positive_duration")]
    pub poll: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            input: PathBuf::new(),
            done: PathBuf::new(),
            error: PathBuf::new(),
            include: None,
            exclude: None,
            unfinished: Vec::new(),
            prefix: String::new(),
            suffix: String::new(),
            id: IdFrom::File,
            settle: Duration::from_secs(2),
            poll: Duration::from_millis(500),
        }
    }
}

fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Pattern>>, D::Error> {
    let texts = Vec::<String>::deserialize(deserializer)?;
    texts.iter().map(|text| Pattern::new(text).map_err(Error::custom)).collect::<Result<_, _>>().map(Some)
}

/// What makes a file the same submission as another.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdFrom {
    /// Its name, times and content.
    File,
    /// Its content alone.
    Content,
}

fn open(options: &mut Options) -> Result<Box<dyn Source>> {
    let mut settings: Settings = options.read()?;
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
    let archive = Archive::new(&input, done?, error?, &options.secrets);
    settings.input = input;
    settings.unfinished = settings.default_exclusions();
    Ok(Box::new(Folder::new(settings, archive, options)))
}

fn matches_in_any_case(pattern: &Pattern, name: &str) -> bool {
    pattern.matches_with(name, MatchOptions { case_sensitive: false, ..MatchOptions::new() })
}

impl Settings {
    fn default_exclusions(&self) -> Vec<Pattern> {
        let asked_for = || self.include.iter().flatten().map(Pattern::as_str).chain([&*self.prefix, &*self.suffix]);
        let patterns = UNFINISHED.iter().map(|text| Pattern::new(text).expect("it is valid"));
        let applies = |it: &Pattern| self.exclude.is_none() && !asked_for().any(|text| matches_in_any_case(it, text));
        patterns.filter(applies).collect()
    }

    pub fn selects(&self, name: &str) -> bool {
        let any = |patterns: &Vec<Pattern>| patterns.iter().any(|pattern| pattern.matches(name));
        !name.starts_with('.')
            && name.starts_with(&self.prefix)
            && name.ends_with(&self.suffix)
            && self.include.as_ref().is_none_or(any)
            && !self.exclude.as_ref().is_some_and(any)
            && !self.unfinished.iter().any(|pattern| matches_in_any_case(pattern, name))
    }

    /// Sources that take other files of one folder have leases of their own.
    pub fn selection(&self) -> serde_json::Value {
        let texts = |patterns: &Option<Vec<Pattern>>| {
            Some(patterns.as_ref()?.iter().map(Pattern::to_string).collect::<Vec<_>>())
        };
        serde_json::json!([self.prefix, self.suffix, texts(&self.include), texts(&self.exclude)])
    }
}
