//! `msgt rules import` and `export`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use message_transform::{Engine, Error, ImportReport};

use super::edit::CheckFlag;
use super::replace::replace;
use super::text::print_change;
use crate::args::globals::Globals;
use crate::print::output::{self, JsonFlag, count};
use crate::print::report;
use crate::rule_file::{self, Format, Reading, RuleFile};
use crate::{input, json};

/// Add or change the rules of a file, by their key, all or nothing
#[derive(Args)]
#[command(after_help = "Examples:
  msgt rules import rules.csv
  msgt rules import rules.xlsx --prune --dry-run

A CSV file:
  ValueChainId,InboundInterface,TransformOn,Precedence,TransformClass,Config
  1,Order,Enqueue,10,std.Set,\"{fields: {source: 'erp'}}\"")]
pub struct Import {
    /// A CSV, JSON, TOML or .xlsx file, or - for standard input
    file: PathBuf,
    /// Say what would change, and save nothing
    #[arg(long)]
    dry_run: bool,
    /// Also remove every other rule of the file's value chains
    #[arg(long)]
    prune: bool,
    /// Let a rule change its class
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    check: CheckFlag,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    form: JsonFlag,
}

/// What the engine made of a file's sound rules, unless the file or the engine has found mistakes.
pub fn checked<T>(file: &mut RuleFile, path: &Path, outcome: Result<T, Error>) -> Result<T> {
    if let Err(Error::RulesRefused(refusals)) = &outcome {
        file.add_refusals(refusals.clone());
    }
    file.check(&input::name(path)).map_err(|problem| problem.help("no rule was saved"))?;
    Ok(outcome?)
}

/// Gives every value chain of a file these message types, each with the file of its JSON Schema.
pub fn register_types<'a>(
    engine: &Engine,
    file: &RuleFile,
    types: impl Iterator<Item = (&'a String, PathBuf)>,
) -> Result<()> {
    let value_chains: BTreeSet<i64> = file.rules.iter().map(|rule| rule.value_chain).collect();
    for (name, schema) in types {
        let schema = input::text_file(&schema)?;
        let register = |value_chain: &i64| engine.set_type(*value_chain, name, &schema);
        value_chains.iter().try_for_each(register).with_context(|| format!("the type `{name}`"))?;
    }
    Ok(())
}

impl Import {
    pub fn run(self, engine: &Engine) -> Result<()> {
        let mut file = RuleFile::read(&self.file, &self.reading)?;
        let progress = report::progress(None).with_message(format!("checking {}", count(file.rules.len(), "rule")));
        let mut import = message_transform::ImportOptions::default();
        (import.unchecked, import.replace, import.prune) = (self.check.no_check, self.replace, self.prune);
        // The sound rows of a bad file are still checked, so that one run shows every mistake.
        import.dry_run = self.dry_run || !file.mistakes.is_empty();
        let outcome = engine.import_rules(&file.rules, import);
        drop(progress);
        let report = checked(&mut file, &self.file, outcome)?;
        for (rule, line) in file.rules.iter().zip(&file.lines) {
            rule_file::doubts(rule).for_each(|doubt| report::warning(format_args!("line {line}: {doubt}")));
        }
        self.print(&report)
    }

    fn print(&self, report: &ImportReport) -> Result<()> {
        if self.form.json {
            return output::json_lines(json::import(report));
        }
        let ImportReport { added, changed, unchanged, removed, .. } = report;
        json::changes(report).try_for_each(|(before, after)| print_change(before, after))?;
        let removed = if self.prune { format!(", {} removed", removed.len()) } else { String::new() };
        let saved = if self.dry_run { " (a dry run: nothing was saved)" } else { "" };
        output::line(format_args!(
            "{} added, {} changed, {unchanged} unchanged{removed}{saved}",
            added.len(),
            changed.len()
        ))
    }
}

/// Write the rules as a file that imports as the same rules, in the same run order
#[derive(Args)]
#[command(after_help = "Examples:\n  msgt rules export rules.csv\n  msgt rules export --format toml")]
pub struct Export {
    /// The file, which is replaced [default: standard output]
    file: Option<PathBuf>,
    /// The file's format [default: by its extension, else csv]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Only the rules of this value chain
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    value_chain: Option<i64>,
}

impl Export {
    pub fn run(self, globals: &Globals) -> Result<()> {
        // Before the engine opens: closing a file drops all of this process's locks on it.
        if let Some(file) = self.file.as_deref().filter(|file| is_database(file)) {
            bail!("{} is a database, which the export would replace; `--db` names the one to read", file.display());
        }
        // A mistyped database would replace the file with no rules.
        let mut rules = globals.builder()?.must_exist().open()?.rules()?;
        rules.retain(|rule| self.value_chain.is_none_or(|wanted| wanted == rule.definition.value_chain));
        // Import gives ids in file order, and ids break ties.
        rules.sort_by_key(|rule| rule.id);
        let rules: Vec<_> = rules.into_iter().map(|rule| rule.definition).collect();
        let text = rule_file::write(&rules, self.format.or(self.file.as_deref().map(Format::of)).unwrap_or_default())?;
        let Some(file) = self.file.filter(|file| file != input::STDIN) else { return output::bytes(text.as_bytes()) };
        replace(&file, &text).with_context(|| format!("cannot write {}", file.display()))?;
        output::line(format_args!("wrote {} to {}", count(rules.len(), "rule"), file.display()))
    }
}

fn is_database(file: &Path) -> bool {
    let mut start = [0; 16];
    file.is_file()
        && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"SQLite format 3\0"
}
