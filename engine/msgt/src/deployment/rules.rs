//! Finds and reads the rule files of a deployment.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use message_transform::{RoutingKeys, RuleDefinition, Stage};
use toml::Value;

use super::{DeploymentFiles, Expander, one_or_many};
use crate::input;
use crate::rule_file::{self, Format, Reading, RuleFile};

type RuleKey = (i64, RoutingKeys, Stage, Option<i64>);
/// Where each rule stands in the deployment.
pub(super) type Positions = HashMap<RuleKey, usize>;

pub(super) fn key(rule: &RuleDefinition) -> RuleKey {
    (rule.value_chain, rule.keys.clone(), rule.stage, rule.precedence)
}

impl DeploymentFiles {
    pub(super) fn read_rules(&mut self, entries: &Value, expander: &Expander) {
        let mut seen = HashSet::new();
        for entry in one_or_many(entries) {
            match read_entry(entry, expander)
                .and_then(|(pattern, reading)| Ok((find(expander.folder, &pattern)?, reading)))
            {
                // Of several entries that name a file, the first says how to read it.
                Ok((files, reading)) => files
                    .into_iter()
                    .filter(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())))
                    .for_each(|file| self.read_rule_file(file, &reading, expander)),
                Err(why) => self.mistake("`rules` in the settings", why),
            }
        }
    }

    fn read_rule_file(&mut self, path: PathBuf, reading: &Reading, expander: &Expander) {
        let name = path.display().to_string();
        let bytes = match input::whole(&path, rule_file::MAX_BYTES) {
            Ok(bytes) => bytes,
            Err(error) => return self.mistake(name, format_args!("cannot be read: {error:#}")),
        };
        let format = reading.format.unwrap_or_else(|| Format::of(&path));
        let mut file = RuleFile::parse_expanding(&bytes, format, reading, &|text| expander.text(text));
        file.mistakes.sort();
        for mistake in file.mistakes {
            let separator = if mistake.line.is_some() { "," } else { ":" };
            let is_about_reading = ["--encoding", "--sheet"].iter().any(|flag| mistake.text.contains(flag));
            let advice = if is_about_reading {
                "; here, write `{ path = \"…\", encoding = \"…\", sheet = \"…\" }` in `rules`"
            } else {
                ""
            };
            self.mistakes.push(format!("{name}{separator} {mistake}{advice}"));
        }
        self.files.push(path);
        for (rule, line) in file.rules.into_iter().zip(file.lines) {
            let place = format!("{name}, line {line}");
            let first = *self.positions.entry(key(&rule)).or_insert(self.places.len());
            if first < self.places.len() {
                let why =
                    format!("it has the same key as {}; to run both, give each its own Precedence", self.place(first));
                self.mistake(place, why);
                continue;
            }
            self.doubts.extend(rule_file::doubts(&rule).map(|doubt| format!("{place}: {doubt}")));
            self.places.push((self.files.len() - 1, line));
            self.deployment.rules.push(rule);
        }
    }
}

/// An entry is a pattern, or a table with the pattern as `path` and the flags of `rules import` for reading.
fn read_entry(entry: &Value, expander: &Expander) -> Result<(String, Reading), String> {
    let Some(table) = entry.as_table() else { return Ok((expander.string(entry)?, Reading::default())) };
    let mut reading = Reading::default();
    for (name, value) in table {
        let text = expander.string(value).map_err(|why| format!("`{name}`: {why}"))?;
        match name.as_str() {
            "path" => {}
            "sheet" => reading.sheet = Some(text),
            "encoding" => {
                reading.encoding = Some(rule_file::encoding(&text).map_err(|why| format!("`encoding`: {why}"))?)
            }
            "format" => {
                reading.format = Some(clap::ValueEnum::from_str(&text, true).map_err(|why| format!("`format`: {why}"))?)
            }
            _ => return Err(format!("unknown key `{name}`: use path, format, encoding or sheet")),
        }
    }
    Ok((expander.string(table.get("path").ok_or("a table needs a `path`")?)?, reading))
}

/// The files that a pattern names, by name. A mistyped one must not pass as an order to remove their rules.
fn find(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
    let literal = Path::new(".").join(folder).join(pattern);
    let mut files = vec![literal.clone()];
    if !literal.is_file() {
        let whole = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(pattern);
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let found = glob::glob_with(&whole.to_string_lossy(), options)
            .map_err(|error| format!("`{pattern}`: {}", error.msg))?;
        files = found.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
        // Excel keeps a lock file beside an open workbook.
        files.retain(|file| !file.is_dir() && !input::file_name(file).starts_with("~$"));
    }
    if files.is_empty() {
        return Err(format!("no file matches `{pattern}`"));
    }
    let short = |file: PathBuf| {
        file.strip_prefix(".").ok().filter(|it| *it != input::STDIN).map(Path::to_owned).unwrap_or(file)
    };
    Ok(files.into_iter().map(short).collect())
}
