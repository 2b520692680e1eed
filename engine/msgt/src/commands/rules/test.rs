//! `msgt rules test`.

use std::path::{Path, PathBuf};

use anstyle::AnsiColor;
use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use message_transform::{Fate, Prediction};
use serde_json::json;
use toml_edit::{DocumentMut, Item, TableLike};

use super::answers::{self, Calls};
use super::case_runner::CaseRunner;
use super::cases::{Case, CaseFile};
use super::new_case;
use super::replace::replace;
use crate::args::globals::Globals;
use crate::args::values;
use crate::diff::Change;
use crate::input;
use crate::print::diff_text;
use crate::print::output::{self, JsonFlag, count, printable};
use crate::print::report::{self, Exit, Problem};
use crate::rule_file::Reading;

/// Run files of cases against the deployment or a rule file, with a fixed clock and without the database
///
/// Exits 65 if a case fails.
#[derive(Args)]
#[command(after_help = r#"Examples:
  msgt rules test tests/*.toml
  msgt rules test cases.toml --update
  msgt rules test cases.toml --add 5812 --name "an order without lines"

A file of cases:
  [[case]]
  name = "an order is priced"
  queue = "inbox/Orders"
  keys = { inbound_interface = "Order" }
  input = '{"sku": "007"}'
  answers = [{ service = "erp", function = "price", rows = '[{"price": 12.50}]' }]
  output = '{"sku": "007", "price": 12.50}'"#)]
pub struct Test {
    /// The cases, in TOML
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The rule file [default: the one that the cases name, else the deployment of msgt.toml]
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Rewrite each case that fails to expect what came
    #[arg(long)]
    update: bool,
    /// Call the real services, as a dry run does. With --update, write their answers into the cases
    #[arg(long)]
    live: bool,
    /// Add a case for this stored message or submission, with the real services' answers and what comes of it now
    #[arg(long, value_name = "ID", value_parser = values::stored_id, conflicts_with_all = ["update", "json"])]
    add: Option<i64>,
    /// The name of the added case
    #[arg(long, requires = "add")]
    name: Option<String>,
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
        let is_piped = (self.update || self.add.is_some()) && self.files.iter().any(|file| file == input::STDIN);
        ensure!(!is_piped, Problem::new(Exit::Usage, "--update needs a file to rewrite, and so does --add"));
        if let Some(id) = self.add {
            let [file] = self.files.as_slice() else { bail!(Problem::new(Exit::Usage, "--add takes one file")) };
            return self.add_case(globals, file, id).map(|()| Exit::Done);
        }
        let (mut cases, mut failed, mut updated) = (0, 0, 0);
        for file in &self.files {
            for verdict in self.run_file(globals, file)? {
                cases += 1;
                failed += usize::from(verdict == Verdict::Failed);
                updated += usize::from(verdict == Verdict::Updated);
            }
        }
        if !self.form.json {
            let mut totals = format!("{}: {} passed", count(cases, "case"), cases - failed - updated);
            totals.extend(self.update.then(|| format!(", {updated} updated")));
            totals.extend((!self.update || failed > 0).then(|| format!(", {failed} failed")));
            output::line(totals)?;
        }
        Ok(if failed > 0 { Exit::Failed } else { Exit::Done })
    }

    fn run_file(&self, globals: &Globals, path: &Path) -> Result<Vec<Verdict>> {
        let (text, name) = (input::text_file(path)?, input::name(path));
        let file = parse(&text, &name)?;
        let runner = CaseRunner::open(globals, &file, path, self.rules.as_deref(), &self.reading, self.live)?;
        let mut document = text.parse::<DocumentMut>()?;
        let mut verdicts = Vec::new();
        let mut has_called_unasked = false;
        for (at, case) in file.cases.iter().enumerate() {
            let (mut changes, got, calls) =
                runner.run(case).with_context(|| format!("{name}, case `{}`", case.name))?;
            has_called_unasked |= !self.live && !calls.recorded.is_empty();
            let has_new_answers =
                self.live && self.update && calls.recorded != case.answers.clone().unwrap_or_default();
            let verdict = match &calls.unanswered {
                // What came is no result, and --update must not keep it.
                Some(call) => {
                    let after = Some(format!("none for {call}; --live --update records it"));
                    changes = vec![Change { place: "answers".to_owned(), before: None, after }];
                    Verdict::Failed
                }
                None if changes.is_empty() && !has_new_answers => Verdict::Passed,
                None if self.update => Verdict::Updated,
                None => Verdict::Failed,
            };
            self.print(&name, case, verdict, &changes)?;
            if verdict == Verdict::Updated {
                let got = (!changes.is_empty()).then_some(&got);
                write_back(table_of(&mut document, at)?, case, got, has_new_answers.then_some(&calls));
            }
            verdicts.push(verdict);
        }
        if has_called_unasked {
            report::warning(format_args!(
                "{name} calls real services, since it gives no `answers`; --live --update records them"
            ));
        }
        if verdicts.contains(&Verdict::Updated) {
            replace(path, &document.to_string()).with_context(|| format!("cannot write {name}"))?;
        }
        Ok(verdicts)
    }

    fn print(&self, file: &str, case: &Case, verdict: Verdict, changes: &[Change]) -> Result<()> {
        if self.form.json {
            let passed = changes.is_empty();
            return output::json_lines([
                json!({"file": file, "case": case.name, "passed": passed, "changes": changes}),
            ]);
        }
        let label = match verdict {
            Verdict::Passed => return Ok(()),
            Verdict::Updated => "updated",
            Verdict::Failed => "failed",
        };
        let name = if self.files.len() > 1 { format!("{file}, {}", case.name) } else { case.name.clone() };
        let style = AnsiColor::Red.on_default().bold();
        output::line(format_args!("{style}{label}:{style:#} {} (- expected, + came)", printable(&name)))?;
        diff_text::print(changes, 2, self.full)
    }

    fn add_case(&self, globals: &Globals, path: &Path, id: i64) -> Result<()> {
        let submission = new_case::find(&globals.builder()?.must_exist().open()?, id)?;
        let name = input::name(path);
        let text = if path.exists() { input::text_file(path)? } else { String::new() };
        let mut document = text.parse().map_err(|error| Problem::new(Exit::Failed, format!("{name}: {error}")))?;
        new_case::append(&mut document, &submission, self.name.as_deref(), !globals.settings()?.services.is_empty())?;
        let file = parse(&document.to_string(), &name)?;
        let at = file.cases.len() - 1;
        let case = &file.cases[at];
        let (_, got, calls) =
            CaseRunner::open(globals, &file, path, self.rules.as_deref(), &self.reading, true)?.run(case)?;
        if let Some(stop) = got.stops.iter().find(|stop| stop.fate == Fate::Retried) {
            bail!(Problem::new(Exit::Retry, &stop.reason).help("no case was added, since this is no final result; for a call that cannot be made, write a case with `answers`"));
        }
        write_back(table_of(&mut document, at)?, case, Some(&got), Some(&calls));
        path.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| replace(path, &document.to_string()))
            .with_context(|| format!("cannot write {name}"))?;
        let (messages, failures) = (count(got.deliveries.len(), "message"), count(got.stops.len(), "failure"));
        let answers = count(calls.recorded.len(), "answer");
        output::line(printable(&format!("added `{}` to {name}: {messages}, {failures}, {answers}", case.name)))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passed,
    Failed,
    Updated,
}

fn parse(text: &str, name: &str) -> Result<CaseFile> {
    let file: CaseFile =
        toml::from_str(text).map_err(|error| Problem::new(Exit::Failed, format!("{name}: {error}")))?;
    ensure!(!file.cases.is_empty(), Problem::new(Exit::Failed, format!("{name} has no [[case]]")));
    Ok(file)
}

fn table_of(document: &mut DocumentMut, at: usize) -> Result<&mut dyn TableLike> {
    document["case"].get_mut(at).and_then(Item::as_table_like_mut).context("a case is no table")
}

fn write_back(table: &mut dyn TableLike, case: &Case, got: Option<&Prediction>, calls: Option<&Calls>) {
    match calls.map(|calls| calls.recorded.as_slice()) {
        Some([]) => drop(table.remove("answers")),
        Some(recorded) => drop(table.insert("answers", answers::to_toml(recorded).into())),
        None => {}
    }
    got.into_iter().for_each(|got| case.update(table, got));
}
