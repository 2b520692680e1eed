//! `msgt deploy`.

mod changes;
mod drift;
mod markdown;
mod preview;

use anyhow::Result;
use changes::{Summary, totals};
use clap::Args;
pub use drift::drift;
use message_transform::{
    DeployOptions, DeploymentRecord, DeploymentReport, Engine, Error, Finding, MessageFilter, Rule,
};
use preview::{Outcome, PreviewArgs};
use serde_json::json;

use super::rules::preview::verdict;
use crate::args::filter::FilterArgs;
use crate::args::globals::Globals;
use crate::deployment::{self, DeploymentFiles, Variables};
use crate::print::diff_text;
use crate::print::output::{self, JsonFlag, count, or_blank, printable, time};
use crate::print::report::{self, Exit, Problem};
use crate::settings::Settings;

/// Make the rules, resources, types and queue settings equal to msgt.toml and its files, all or nothing
///
/// Exits 65 if the files have a mistake.
#[derive(Args)]
#[command(after_help = r#"Examples:
  msgt deploy --dry-run
  msgt deploy --dry-run --preview --strict --markdown > preview.md
  msgt deploy --note "$(git rev-parse --short HEAD)"
  msgt deploy --undo

In msgt.toml:
  rules = ["rules/*.toml"]
  resources = "resources"
  types = { Order = "types/order.json" }

  [[queues]]
  name = "inbox/Orders"
  max_attempts = 10"#)]
pub struct Deploy {
    /// Say what would change, and save nothing
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run: also run kept traffic through the old and the new, and compare by partner
    #[arg(long, requires = "dry_run")]
    preview: bool,
    /// Also remove what no deployment made, in this one's value chains
    #[arg(long)]
    prune: bool,
    /// Take over what another deployment made, and let a rule that none made change its class
    #[arg(long)]
    replace: bool,
    /// Save rules without checking class and Config, for a library that is deployed later
    #[arg(long)]
    no_check: bool,
    /// A remark for the history, such as the commit
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Put back what the last deployment changed. With --replace, also what has been changed since
    #[arg(long, conflicts_with_all = ["prune", "note"])]
    undo: bool,
    /// List the deployments, oldest first
    #[arg(long, conflicts_with_all = ["dry_run", "prune", "replace", "no_check", "note", "undo", "markdown"])]
    history: bool,
    /// Show every diff, in full
    #[arg(long)]
    full: bool,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    form: JsonFlag,
    #[command(flatten)]
    sampling: PreviewArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Deploy {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        if self.history {
            return self.print_history(&globals.builder()?.must_exist().open()?).map(|()| Exit::Done);
        }
        let settings = globals.settings()?;
        let name = deployment::name(&settings, &Variables::new())?;
        let mut files = (!self.undo)
            .then(|| DeploymentFiles::read(&settings, &Variables::new(), globals.max_payload()))
            .transpose()?;
        files.iter_mut().for_each(|files| files.deployment.note.clone_from(&self.note));
        let scratch = tempfile::tempdir()?;
        let engine = self.open(globals, &settings, &scratch)?;

        let progress = report::progress(None).with_message("checking");
        let report = match &files {
            Some(files) => files.deploy(&engine, self.options())?,
            None => engine.undo_deployment(&name, self.options()).map_err(undo_error)?,
        };
        drop(progress);
        warn(&report, files.as_ref());

        let summaries: Vec<Summary> = report
            .changes
            .iter()
            .filter_map(|change| Summary::with_contents(change, &engine, files.as_ref()))
            .collect();
        if !self.markdown {
            self.print_changes(&report, &summaries)?;
        }
        let preview = || self.sampling.run(&engine, &report, &summaries, &self.filter, self.full, self.form.json);
        let outcome = self.preview.then(preview).transpose()?;
        match &outcome {
            _ if self.markdown => {
                output::bytes(markdown::report(&name, &summaries, outcome.as_ref(), self.full).as_bytes())
            }
            Some(outcome) if self.form.json => output::json_lines([outcome.json()]),
            Some(outcome) => outcome.print(self.full),
            None => Ok(()),
        }?;
        outcome.map_or(Ok(Exit::Done), |Outcome { preview, .. }| verdict(&preview, self.sampling.strict))
    }

    fn options(&self) -> DeployOptions {
        let mut options = DeployOptions::default();
        options.dry_run = self.dry_run;
        options.prune = self.prune;
        options.replace = self.replace;
        options.unchecked = self.no_check;
        options
    }

    /// Only a real deployment creates a database.
    fn open(&self, globals: &Globals, settings: &Settings, scratch: &tempfile::TempDir) -> Result<Engine> {
        let builder = globals.builder()?;
        let opened = if self.dry_run || self.undo { builder.must_exist().open() } else { builder.open() };
        let engine = match opened {
            Err(Error::NotFound(why)) if !self.preview && !self.undo => {
                report::note(format_args!("{why}, so this compares with an empty one"));
                globals.scratch_engine(scratch)?
            }
            opened => opened?,
        };
        if self.preview {
            engine.follow_forwards(settings.forwards(globals.max_payload())?);
        } else if self.filter.filter(&engine)? != MessageFilter::default() {
            return Err(Problem::new(
                Exit::Usage,
                "filters choose the traffic for --preview; a deployment is always whole",
            )
            .into());
        }
        Ok(engine)
    }

    fn print_changes(&self, report: &DeploymentReport, summaries: &[Summary]) -> Result<()> {
        if self.form.json {
            return output::json_lines(summaries);
        }
        for summary in summaries {
            output::line(printable(&summary.heading()))?;
            diff_text::print(&summary.changes, 2, self.full)?;
        }
        let remark = match (report.id, self.dry_run) {
            (Some(id), true) => format!(" (a dry run of undoing deployment {id}: nothing was saved)"),
            (None, true) => " (a dry run: nothing was saved)".to_owned(),
            (Some(id), false) if self.undo => format!(" (deployment {id} is undone)"),
            (Some(id), false) => format!(" (deployment {id})"),
            (None, false) => String::new(),
        };
        output::line(format_args!("{}, {} unchanged{remark}", totals(summaries), report.unchanged))
    }

    fn print_history(&self, engine: &Engine) -> Result<()> {
        let records = engine.deployments()?;
        let summaries = |record: &DeploymentRecord| record.changes.iter().filter_map(Summary::of).collect::<Vec<_>>();
        if self.form.json {
            return output::json_lines(records.iter().map(|record @ DeploymentRecord { id, name, note, .. }| {
                let (deployed_at, undone_at) = (record.deployed_at, record.undone_at);
                json!({"id": id, "name": name, "note": note, "deployed_at": deployed_at, "undone_at": undone_at, "changes": summaries(record)})
            }));
        }
        let row = |record: &DeploymentRecord| {
            vec![
                record.id.to_string(),
                record.name.clone(),
                time(record.deployed_at),
                totals(&summaries(record)),
                or_blank(record.undone_at.map(time)),
                or_blank(record.note.as_ref()),
            ]
        };
        output::table(&["ID", "NAME", "TIME", "CHANGES", "UNDONE", "NOTE"], records.iter().map(row))
    }
}

fn undo_error(error: Error) -> anyhow::Error {
    match error {
        Error::DeploymentRefused(mistakes) => {
            deployment::refusal(&mistakes.into_iter().map(|(_, why)| why).collect::<Vec<_>>()).into()
        }
        Error::NotFound(why) => Problem::new(Exit::Error, why).help("`msgt deploy --history` lists them").into(),
        error => error.into(),
    }
}

fn warn(report: &DeploymentReport, files: Option<&DeploymentFiles>) {
    files.iter().flat_map(|files| &files.doubts).for_each(report::warning);
    let name = |rule: &Rule| {
        let place = files.and_then(|files| files.place_of(rule)).unwrap_or_else(|| format!("rule {}", rule.id));
        format!("{place} ({})", rule.definition.class)
    };
    for Finding { rule, other, text, .. } in &report.warnings {
        let other = or_blank(other.as_ref().map(|other| format!(" and {}", name(other))));
        report::warning(format_args!("{}{other}: {text}", name(rule)));
    }
    if !report.unmanaged.is_empty() {
        let rules = count(report.unmanaged.len(), "rule");
        report::note(format_args!("left alone: {rules} that no deployment made; --prune removes what none made"));
    }
}
