//! `msgt rules preview`.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use message_transform::{Difference, Effect, Engine, ImportOptions, QueueName, SubmissionSummary};

use super::files::checked;
use super::text::print_change;
use crate::args::envelope::queue_text;
use crate::args::filter::FilterArgs;
use crate::diff;
use crate::json;
use crate::print::diff_text;
use crate::print::output::{self, BOLD, JsonFlag, count, or_blank, printable};
use crate::print::report::{self, Exit};
use crate::rule_file::{Reading, RuleFile};

/// Run past submissions through the current rules and through those of a file, and compare. Saves nothing
#[derive(Args)]
#[command(after_help = "Examples:
  msgt rules preview rules.csv
  msgt rules preview rules.csv --prune --queue inbox/Orders --last 10000")]
pub struct Preview {
    /// A rule file, as for `rules import`
    file: PathBuf,
    /// How many of the newest submissions to run
    #[arg(long, value_name = "N", default_value = "1000")]
    last: usize,
    /// As if every other rule of the file's value chains were removed
    #[arg(long)]
    prune: bool,
    /// Let a rule change its class
    #[arg(long)]
    replace: bool,
    /// How many diffs to show of each kind
    #[arg(long, value_name = "N", default_value = "3")]
    show: usize,
    /// Show every diff, in full
    #[arg(long)]
    full: bool,
    /// Exit 65 if anything newly fails or is newly filtered, and 1 if there is nothing to run
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    form: JsonFlag,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Preview {
    pub fn run(self, engine: &Engine) -> Result<Exit> {
        let (mut file, mut import, mut filter) =
            (RuleFile::read(&self.file, &self.reading)?, ImportOptions::default(), self.filter.filter(engine)?);
        (import.prune, import.replace, import.dry_run) = (self.prune, self.replace, true);
        let outcome = engine.import_rules(&file.rules, import);
        let report = checked(&mut file, &self.file, outcome)?;
        if !self.form.json {
            report.added.iter().try_for_each(|rule| print_change(None, Some(rule)))?;
            report.changed.iter().try_for_each(|(before, after)| print_change(Some(before), Some(after)))?;
            report.removed.iter().try_for_each(|rule| print_change(Some(rule), None))?;
        }
        // Another value chain's traffic would only crowd out what the file is about.
        let first = file.rules.first().map(|rule| rule.value_chain);
        filter.value_chain =
            filter.value_chain.or(first.filter(|id| file.rules.iter().all(|rule| rule.value_chain == *id)));
        (filter.newest_first, filter.limit) = (true, Some(self.last));

        let (mut shown, mut printed) = (BTreeMap::<Effect, usize>::new(), Ok(()));
        let progress = report::progress(None).with_message("running both sets of rules");
        let preview = engine.preview(&file.rules, import, &filter, |difference| {
            let shown = shown.entry(difference.effect).and_modify(|shown| *shown += 1).or_insert(1);
            if self.form.json || self.full || *shown <= self.show {
                printed = progress.suspend(|| self.print(&difference));
            }
            if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        drop(progress);
        printed?;

        match self.form.json {
            true => output::json_lines([json::insight::preview(&preview)])?,
            false => output::line(format_args!("\n{}", totals(&preview)))?,
        }
        verdict(&preview, self.strict)
    }

    fn print(&self, difference: &Difference) -> Result<()> {
        if self.form.json {
            return output::json_lines([json::insight::difference(difference)]);
        }
        let Difference { submission, effect, current, proposed, .. } = difference;
        output::line(format_args!("\n{BOLD}{}:{BOLD:#} {}", words(*effect), printable(&subject(submission))))?;
        diff_text::print(&diff::predictions(&submission.envelope.queue, current, proposed), 2, self.full)
    }
}

pub fn words(effect: Effect) -> String {
    effect.name().replace('_', " ")
}

pub fn subject(SubmissionSummary { id, envelope, .. }: &SubmissionSummary) -> String {
    let senders_id = or_blank(envelope.id.as_ref().map(|id| format!(" ({id})")));
    format!("submission {id}{senders_id} to {}", queue_text(&QueueName::from(envelope)))
}

fn examined(preview: &message_transform::Preview) -> usize {
    preview.counts.values().sum::<u64>() as usize
}

pub fn totals(preview: &message_transform::Preview) -> String {
    let counts: Vec<_> = preview.counts.iter().map(|(effect, number)| format!("{number} {}", words(*effect))).collect();
    format!("{}: {}", count(examined(preview), "submission"), counts.join(", "))
}

/// Why the preview shows less than it seems to.
pub fn caveat(preview: &message_transform::Preview) -> Option<String> {
    if examined(preview) == 0 {
        return Some("no kept submission passes the filters, so this shows nothing".to_owned());
    }
    let stopped = count(preview.stopped as usize, "unchanged submission");
    let reason = &preview.first_stop.as_ref()?.reason;
    Some(format!("both sets of rules stop {stopped}, so later rules were not tried: {reason}"))
}

/// Prints the caveat, and gives the exit status.
pub fn verdict(preview: &message_transform::Preview, strict: bool) -> Result<Exit> {
    if let Some(text) = caveat(preview) {
        // A check in CI must not pass on a mistyped database or queue.
        ensure!(!strict || examined(preview) > 0, text);
        report::warning(text);
    }
    let is_harmful = preview.counts[&Effect::NewlyFailed] + preview.counts[&Effect::NewlyFiltered] > 0;
    Ok(if strict && is_harmful { Exit::Failed } else { Exit::Done })
}
