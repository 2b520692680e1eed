//! Rule files: CSV, JSON, TOML and Excel workbooks, as people save them.
//!
//! Each format gives rows of text. `field` alone decides what that text means.

mod delimited;
mod doubts;
mod field;
mod grid;
mod save;
mod structured;
#[cfg(test)]
mod tests;
mod workbook;

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
pub use doubts::doubts;
use encoding_rs::Encoding;
pub use field::Field;
use message_transform::{RuleDefinition, Stage};
use message_transform_api::Json;
pub use save::save_rule;

use crate::input;
use crate::print::output;
use crate::print::report::{Exit, Problem};

/// The largest rule file.
pub const MAX_BYTES: usize = 128 << 20;
/// More mistakes than this are counted but not listed.
pub const MOST_LISTED: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Csv,
    Json,
    Toml,
    Xlsx,
}

impl Format {
    /// The format that a file's extension names, else CSV.
    pub fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "json" | "jsonl" | "ndjson" => Format::Json,
            "toml" => Format::Toml,
            "xlsx" | "xlsm" => Format::Xlsx,
            _ => Format::Csv,
        }
    }
}

/// How to read a rule file.
#[derive(Args, Default)]
pub struct Reading {
    /// The file's format [default: by its extension, else csv]
    #[arg(long, ignore_case = true)]
    pub format: Option<Format>,
    /// The file's encoding, such as windows-1252 [default: by its byte order mark, else UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// The sheet of a workbook, where several hold rules
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
}

pub fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("try utf-8, utf-16le, windows-1252 or shift_jis")
}

/// One thing wrong with a file.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mistake {
    /// Absent where it concerns the whole file.
    pub line: Option<u64>,
    /// Counted from 1, in a table.
    pub column: Option<usize>,
    pub text: String,
}

impl Mistake {
    fn of_file(text: impl ToString) -> Self {
        Self { line: None, column: None, text: text.to_string() }
    }

    pub fn on(line: u64, text: impl ToString) -> Self {
        Self { line: Some(line), column: None, text: text.to_string() }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.line, self.column) {
            (Some(line), Some(column)) => write!(f, "line {line}, column {column}: {}", self.text),
            (Some(line), None) => write!(f, "line {line}: {}", self.text),
            _ => f.write_str(&self.text),
        }
    }
}

type Expand<'a> = &'a dyn Fn(&str) -> Result<String, String>;

/// A rule as text.
struct Row {
    line: u64,
    values: Vec<Value>,
}

struct Value {
    field: Field,
    line: u64,
    column: Option<usize>,
    /// Absent for null. An error where the format holds something that cannot be taken as text.
    text: Result<Option<String>, String>,
}

/// The sound rules of a file, in its order, and what is wrong with the others.
#[derive(Debug, Default)]
pub struct RuleFile {
    pub rules: Vec<RuleDefinition>,
    /// Where each of the rules starts.
    pub lines: Vec<u64>,
    pub mistakes: Vec<Mistake>,
}

impl RuleFile {
    /// Reads a file, or standard input for `-`. Call [`check`](Self::check) before using its rules.
    pub fn read(path: &Path, reading: &Reading) -> Result<Self> {
        let bytes = input::whole(path, MAX_BYTES).with_context(|| format!("cannot read {}", input::name(path)))?;
        Ok(Self::parse(&bytes, reading.format.unwrap_or_else(|| Format::of(path)), reading))
    }

    /// Call [`check`](Self::check) before using its rules.
    pub fn parse(bytes: &[u8], format: Format, reading: &Reading) -> Self {
        Self::parse_expanding(bytes, format, reading, &|text| Ok(text.to_owned()))
    }

    /// The same, with each value passed through `expand`.
    pub fn parse_expanding(bytes: &[u8], format: Format, reading: &Reading, expand: Expand) -> Self {
        let mut file = Self::default();
        let mistakes = &mut file.mistakes;
        let text = || {
            let advice = "save the file as UTF-8, or name its encoding: `--encoding windows-1252`";
            match input::text(bytes, reading.encoding) {
                Ok(text) if !text.contains('\0') => Ok(text),
                Err(why) if !bytes.contains(&0) => Err(Mistake::of_file(format!("{why}; {advice}"))),
                _ => Err(Mistake::of_file(
                    "it has NUL bytes: save a spreadsheet as .xlsx or CSV, and give unmarked UTF-16 `--encoding utf-16le`",
                )),
            }
        };
        let rows = match format {
            Format::Csv => text().and_then(|text| delimited::read(&text, mistakes)),
            Format::Json => text().and_then(|text| structured::read_json(&text, mistakes)),
            Format::Toml => text().and_then(|text| structured::read_toml(&text, mistakes)),
            Format::Xlsx => workbook::read(bytes, reading.sheet.as_deref(), mistakes),
        };
        match rows {
            Ok(rows) => rows.into_iter().for_each(|row| file.add(row, expand)),
            Err(mistake) => file.mistakes.push(mistake),
        }
        file.drop_twins();
        file
    }

    fn add(&mut self, Row { line, values }: Row, expand: Expand) {
        let (mut rule, known) = (RuleDefinition::new("", Stage::Enqueue), self.mistakes.len());
        for field in Field::REQUIRED.into_iter().filter(|field| values.iter().all(|value| value.field != *field)) {
            self.mistakes.push(Mistake::on(line, format!("{field} is missing")));
        }
        for Value { field, line, column, text } in values {
            let expand =
                |text: String| expand_value(field, &text, expand).map_err(|why| format!("cannot be filled in: {why}"));
            let text = text.and_then(|text| text.map(expand).transpose());
            if let Err(why) = text.and_then(|text| field.set(&mut rule, text.as_deref())) {
                self.mistakes.push(Mistake { line: Some(line), column, text: format!("{field} {why}") });
            }
        }
        if self.mistakes.len() == known {
            self.rules.push(rule);
            self.lines.push(line);
        }
    }

    fn drop_twins(&mut self) {
        let mut first_lines = HashMap::new();
        for (rule, line) in std::mem::take(&mut self.rules).into_iter().zip(std::mem::take(&mut self.lines)) {
            let key = (rule.value_chain, rule.keys.clone(), rule.stage, rule.precedence);
            if let Some(first) = first_lines.get(&key) {
                let text = format!("it has the same key as line {first}; to run both, give each its own Precedence");
                self.mistakes.push(Mistake::on(line, text));
            } else {
                first_lines.insert(key, line);
                self.rules.push(rule);
                self.lines.push(line);
            }
        }
    }

    /// Counts the engine's reasons, each with the position of its rule, among the file's mistakes.
    pub fn add_refusals(&mut self, refusals: Vec<(usize, String)>) {
        let mistake = |(at, text): (usize, String)| Mistake { line: self.lines.get(at).copied(), column: None, text };
        self.mistakes.extend(refusals.into_iter().map(mistake));
    }

    /// Every mistake, as one error that calls the file `name`.
    pub fn check(&mut self, name: &str) -> Result<(), Problem> {
        self.mistakes.sort();
        let text = match self.mistakes.as_slice() {
            [] => return Ok(()),
            [only] => format!("{name}: {only}"),
            several => {
                let listed: String = several.iter().take(MOST_LISTED).map(|mistake| format!("\n{mistake}")).collect();
                let more = several.len().checked_sub(MOST_LISTED).filter(|more| *more > 0);
                let more = output::or_blank(more.map(|more| format!("\nand {more} more")));
                format!("{name} has {} mistakes:{listed}{more}", several.len())
            }
        };
        Err(Problem::new(Exit::Failed, text))
    }
}

/// Within JSON each string is expanded by itself, so that a variable's quotes and backslashes stay text.
fn expand_value(field: Field, text: &str, expand: Expand) -> Result<String, String> {
    fn expand_json(json: Json, expand: Expand) -> Result<Json, String> {
        Ok(match json {
            Json::String(text) => Json::String(expand(&text)?),
            Json::Array(items) => {
                Json::Array(items.into_iter().map(|it| expand_json(it, expand)).collect::<Result<_, _>>()?)
            }
            Json::Object(members) => {
                let member = |(name, value): (String, Json)| Ok((expand(&name)?, expand_json(value, expand)?));
                Json::Object(members.into_iter().map(member).collect::<Result<_, String>>()?)
            }
            other => other,
        })
    }
    let expanded = expand(text);
    if expanded.as_deref() == Ok(text) || !matches!(field, Field::Config | Field::Ports) {
        return expanded;
    }
    Json::from_json5(text).map_or(expanded, |json| Ok(expand_json(json, expand)?.to_string()))
}

/// Rules as a file that reads back as the same rules, in the same order.
pub fn write(rules: &[RuleDefinition], format: Format) -> Result<String> {
    match format {
        Format::Csv => delimited::write(rules),
        Format::Json => Ok(structured::write_json(rules)),
        Format::Toml => Ok(structured::write_toml(rules)),
        Format::Xlsx => Err(Problem::new(Exit::Usage, "workbooks are read, but not written")
            .help("export CSV, which a spreadsheet opens")
            .into()),
    }
}
