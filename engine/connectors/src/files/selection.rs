//! Which files of a watched folder are taken, and what makes one a repeat.

use anyhow::Result;
use glob::{MatchOptions, Pattern};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::{OptionInfo, Options};

pub const OPTIONS: &[OptionInfo] = &[
        OptionInfo::optional("include", "All", "A list of patterns for names, such as `*.csv`. Case matters.").once_literal(),
        OptionInfo::optional(
            "exclude",
            "`*.part`, `*.filepart`, `*.partial`, `*.crdownload`, `*.tmp` and `~$*`, in any case",
            "A list of patterns that replaces these. One of the default is dropped if `include`, `prefix` or `suffix` asks for it.",
        )
        .once_literal(),
        OptionInfo::optional("prefix", "", "A name must start with it.").once_literal(),
        OptionInfo::optional("suffix", "", "A name must end with it. The stream's name is what lies between.").once_literal(),
        OptionInfo::optional(
            "id",
            "`file`",
            "`content` makes the id the SHA-256 of the bytes, so that the same content under any name is a duplicate. \
             That holds across the value chain's sources and queues, unless they differ in `sender`.",
        )
        .once_literal(),
    OptionInfo::optional(
        "subfolders",
        "`false`",
        "Also takes the files of subfolders, up to 8 deep. They keep their subfolder in `done` and `error`.",
    ),
];

/// What programs call a file that they have not finished, and Office its lock files.
const UNFINISHED: [&str; 6] = ["*.part", "*.filepart", "*.partial", "*.crdownload", "*.tmp", "~$*"];

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Selection {
    #[serde(deserialize_with = "patterns")]
    include: Option<Vec<Pattern>>,
    #[serde(deserialize_with = "patterns")]
    exclude: Option<Vec<Pattern>>,
    #[serde(skip)]
    unfinished: Vec<Pattern>,
    pub prefix: String,
    pub suffix: String,
    pub id: IdFrom,
    pub subfolders: bool,
}

fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Pattern>>, D::Error> {
    let texts = Vec::<String>::deserialize(deserializer)?;
    texts.iter().map(|text| Pattern::new(text).map_err(Error::custom)).collect::<Result<_, _>>().map(Some)
}

/// What makes a file the same submission as another.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdFrom {
    /// Its name, times and content.
    #[default]
    File,
    /// Its content alone.
    Content,
}

fn matches_in_any_case(pattern: &Pattern, name: &str) -> bool {
    pattern.matches_with(name, MatchOptions { case_sensitive: false, ..MatchOptions::new() })
}

impl Selection {
    pub fn read(options: &Options) -> Result<Self> {
        let selection: Self = options.read()?;
        Ok(Self { unfinished: selection.default_exclusions(), ..selection })
    }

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
    pub fn identity(&self) -> serde_json::Value {
        let texts = |patterns: &Option<Vec<Pattern>>| {
            Some(patterns.as_ref()?.iter().map(Pattern::to_string).collect::<Vec<_>>())
        };
        serde_json::json!([self.prefix, self.suffix, texts(&self.include), texts(&self.exclude), self.subfolders])
    }
}
