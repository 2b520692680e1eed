//! `msgt rules test`.

use std::path::{Path, PathBuf};

use anstyle::AnsiColor;
use anyhow::{Context, Result, ensure};
use chrono::DateTime;
use clap::Args;
use message_transform::{Engine, ImportOptions};
use serde_json::json;
use toml_edit::{DocumentMut, Item};

use super::cases::CaseFile;
use super::files::{checked, register_types};
use super::replace::replace;
use crate::args::globals::Globals;
use crate::input;
use crate::print::diff_text;
use crate::print::output::{self, JsonFlag, count, printable};
use crate::print::report::{Exit, Problem};
use crate::rule_file::{Reading, RuleFile};

/// 2025-01-01T00:00:00Z.
const DEFAULT_NOW: DateTime<chrono::Utc> = DateTime::from_timestamp_nanos(1_735_689_600_000_000_000);

/// Run a file of cases against a rule file, with a fixed clock and without the database
///
/// Exits 65 if a case fails.
#[derive(Args)]
#[command(after_help = r#"Examples:
  msgt rules test cases.toml
  msgt rules test cases.toml --update

A file of cases:
  rules = "rules.csv"

  [[case]]
  name = "an order is stamped"
  queue = "inbox/Orders"
  keys = { inbound_interface = "Order" }
  input = '{"net": 12.50}'
  output = '{"net": 12.50, "source": "erp"}'"#)]
pub struct Test {
    /// The cases, in TOML
    file: PathBuf,
    /// The rule file [default: the one that the cases name]
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Rewrite each case that fails to expect what came
    #[arg(long)]
    update: bool,
    /// Show every difference, in full
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    form: JsonFlag,
}

impl Test {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let is_piped = self.update && self.file == Path::new(input::STDIN);
        ensure!(!is_piped, Problem::new(Exit::Usage, "--update needs a file to rewrite"));
        let (text, name) = (input::text_file(&self.file)?, input::name(&self.file));
        let file: CaseFile =
            toml::from_str(&text).map_err(|error| Problem::new(Exit::Failed, format!("{name}: {error}")))?;
        ensure!(!file.cases.is_empty(), Problem::new(Exit::Failed, format!("{name} has no [[case]]")));
        let (folder, limit, scratch) =
            (self.file.parent().unwrap_or(Path::new("")), globals.max_payload(), tempfile::tempdir()?);
        let engine = globals.scratch_engine(&scratch)?;
        self.load_rules(&engine, &file, folder)?;

        let (mut document, mut failed) = (text.parse::<DocumentMut>()?, 0);
        for (at, case) in file.cases.iter().enumerate() {
            let now = case.now.or(file.now).map_or(DEFAULT_NOW, |now| now.0);
            let run = || {
                let got = engine.simulate(case.message(folder, limit)?, now)?;
                anyhow::Ok((case.differences(&got, folder, limit)?, got))
            };
            let (changes, got) = run().with_context(|| format!("{name}, case `{}`", case.name))?;
            if self.form.json {
                output::json_lines([json!({"case": case.name, "passed": changes.is_empty(), "changes": changes})])?;
            } else if !changes.is_empty() {
                let (label, style) =
                    (if self.update { "updated" } else { "failed" }, AnsiColor::Red.on_default().bold());
                output::line(format_args!("{style}{label}:{style:#} {} (- expected, + came)", printable(&case.name)))?;
                diff_text::print(&changes, 2, self.full)?;
            }
            if !changes.is_empty() {
                failed += 1;
                let table = document["case"].get_mut(at).and_then(Item::as_table_like_mut);
                case.update(table.context("a case is no table")?, &got);
            }
        }
        if self.update && failed > 0 {
            replace(&self.file, &document.to_string()).with_context(|| format!("cannot write {name}"))?;
        }
        if !self.form.json {
            let (cases, verb) = (file.cases.len(), if self.update { "updated" } else { "failed" });
            output::line(format_args!("{}: {} passed, {failed} {verb}", count(cases, "case"), cases - failed))?;
        }
        Ok(if failed > 0 && !self.update { Exit::Failed } else { Exit::Done })
    }

    fn load_rules(&self, engine: &Engine, cases: &CaseFile, folder: &Path) -> Result<()> {
        let path = self.rules.clone().or_else(|| cases.rules.as_ref().map(|rules| folder.join(rules)));
        let missing = || {
            Problem::new(Exit::Usage, "the cases name no rule file")
                .help("add `rules = \"rules.csv\"`, or give --rules")
        };
        let path = path.ok_or_else(missing)?;
        let mut file = RuleFile::read(&path, &self.reading)?;
        register_types(engine, &file, cases.types.iter().map(|(name, schema)| (name, folder.join(schema))))?;
        let outcome = engine.import_rules(&file.rules, ImportOptions::default());
        checked(&mut file, &path, outcome).map(drop)
    }
}
