//! `msgt rules lint`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anstyle::AnsiColor;
use anyhow::Result;
use clap::Args;
use message_transform::{Finding, Rule, RuleDefinition};
use serde_json::json;

use super::files::{checked, register_types};
use crate::args::globals::Globals;
use crate::args::values;
use crate::json;
use crate::print::output::{self, JsonFlag, count, or_blank, printable};
use crate::print::report::Exit;
use crate::rule_file::{Reading, RuleFile};

/// Find rules that cannot run, or that probably do not say what was meant
///
/// Exits 65 if a rule cannot run.
#[derive(Args)]
#[command(after_help = "Examples:\n  msgt rules lint\n  msgt rules lint rules.csv --strict")]
pub struct Lint {
    /// Check this rule file, as all the rules of its value chains, rather than the saved rules
    file: Option<PathBuf>,
    /// Only the saved rules of this value chain
    #[arg(long, value_name = "ID", allow_negative_numbers = true, conflicts_with = "file")]
    value_chain: Option<i64>,
    /// A message type for the file's rules, in place of the database and its types. Repeat it for more
    #[arg(long, value_name = "NAME=FILE", value_parser = values::pair, requires = "file")]
    schema: Vec<(String, String)>,
    /// Exit 65 on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    form: JsonFlag,
}

impl Lint {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let Some(path) = &self.file else {
            // A mistyped path must not pass as a database without faults.
            return self.print(&globals.builder()?.must_exist().open()?.lint(self.value_chain)?, &|_| None);
        };
        let (mut file, scratch) = (RuleFile::read(path, &self.reading)?, tempfile::tempdir()?);
        let db = globals.settings()?.db.unwrap_or_else(|| "msgt.db".to_owned());
        let has_database = self.schema.is_empty() && (db.contains("://") || Path::new(&db).exists());
        let engine = if has_database { globals.engine()? } else { globals.scratch_engine(&scratch)? };
        register_types(&engine, &file, self.schema.iter().map(|(name, schema)| (name, schema.into())))?;
        let outcome = engine.lint_definitions(&file.rules);
        let findings = checked(&mut file, path, outcome)?;
        let key = |rule: &RuleDefinition| (rule.value_chain, rule.keys.clone(), rule.stage, rule.precedence);
        let lines: HashMap<_, u64> = file.rules.iter().map(key).zip(file.lines.iter().copied()).collect();
        self.print(&findings, &|rule| lines.get(&key(&rule.definition)).copied())
    }

    fn print(&self, findings: &[Finding], line_of: &dyn Fn(&Rule) -> Option<u64>) -> Result<Exit> {
        let name = |rule: &Rule| match line_of(rule) {
            Some(line) => format!("line {line} ({})", rule.definition.class),
            None => format!("rule {} ({})", rule.id, rule.definition.class),
        };
        let errors = findings.iter().filter(|finding| finding.kind.is_error()).count();
        if self.form.json {
            output::json_lines(findings.iter().map(|finding| {
                let lines =
                    json!({"line": line_of(&finding.rule), "other_line": finding.other.as_deref().and_then(line_of)});
                json::merged(json::insight::finding(finding), lines)
            }))?;
        } else {
            for Finding { kind, rule, other, text, .. } in findings {
                let (label, colour) =
                    if kind.is_error() { ("error", AnsiColor::Red) } else { ("warning", AnsiColor::Yellow) };
                let (style, other) =
                    (colour.on_default().bold(), or_blank(other.as_ref().map(|it| format!(" and {}", name(it)))));
                output::line(format_args!(
                    "{style}{label}:{style:#} {}",
                    printable(&format!("{}{other}: {text}", name(rule)))
                ))?;
            }
            output::line(format_args!("{}, {}", count(errors, "error"), count(findings.len() - errors, "warning")))?;
        }
        Ok(if errors > 0 || self.strict && !findings.is_empty() { Exit::Failed } else { Exit::Done })
    }
}
