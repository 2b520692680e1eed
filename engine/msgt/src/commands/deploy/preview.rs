//! Runs kept traffic through the old and the new deployment, and keeps samples of what differs.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::Result;
use clap::Args;
use message_transform::{DeploymentReport, Difference, Effect, Engine, Preview};
use serde_json::json;

use super::changes::{Summary, value_chains};
use crate::args::filter::FilterArgs;
use crate::commands::rules::preview::{self, words};
use crate::diff::{self, Change};
use crate::json;
use crate::print::diff_text;
use crate::print::output::{self, BOLD, printable};
use crate::print::report;

/// The order of columns and samples: the worst first.
pub const EFFECTS: [Effect; 5] =
    [Effect::NewlyFailed, Effect::NewlyFiltered, Effect::Changed, Effect::Mended, Effect::Unchanged];
/// Of each effect, this many partners get samples.
const MOST_PARTNERS: usize = 10;
const HEADING: &str = "Preview";

#[derive(Args)]
#[group(requires = "preview", multiple = true)]
pub struct PreviewArgs {
    /// How many of the newest submissions to run [default: 1000]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    last: Option<usize>,
    /// How many diffs to show of each kind for each partner [default: 1]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    show: Option<usize>,
    /// Exit 65 if anything newly fails or is newly filtered, and 1 if there is nothing to run
    #[arg(long, help_heading = HEADING)]
    pub strict: bool,
}

pub struct Sample {
    effect: Effect,
    pub title: String,
    pub changes: Vec<Change>,
}

pub struct Outcome {
    pub preview: Preview,
    pub samples: Vec<Sample>,
}

impl PreviewArgs {
    /// With `is_json` it prints each difference as it comes, and keeps no samples.
    pub fn run(
        &self,
        engine: &Engine,
        dry_run: &DeploymentReport,
        summaries: &[Summary],
        filter: &FilterArgs,
        full: bool,
        is_json: bool,
    ) -> Result<Outcome> {
        let mut filter = filter.filter(engine)?;
        // Another value chain's traffic would only crowd out what the change is about.
        let changed = value_chains(summaries);
        filter.value_chain = filter.value_chain.or(changed.first().copied().filter(|_| changed.len() == 1));
        filter.newest_first = true;
        filter.limit = Some(self.last.unwrap_or(1000));

        let mut shown = BTreeMap::<Effect, BTreeMap<String, usize>>::new();
        let mut samples = Vec::new();
        let mut printed = Ok(());
        let progress = report::progress(None).with_message("running the old and the new");
        let preview = engine.preview_deployment(dry_run, &filter, |difference| {
            if is_json {
                printed = progress.suspend(|| output::json_lines([json::insight::difference(&difference)]));
            } else if full || self.is_wanted(&difference, shown.entry(difference.effect).or_default()) {
                samples.push(Sample::of(&difference));
            }
            if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        samples.sort_by_key(|sample| EFFECTS.iter().position(|effect| *effect == sample.effect));
        printed.map(|()| Outcome { preview, samples })
    }

    /// `shown` counts the samples of this effect by partner.
    fn is_wanted(&self, difference: &Difference, shown: &mut BTreeMap<String, usize>) -> bool {
        let has_room = |partner: &&String| match shown.get(*partner) {
            Some(count) => *count < self.show.unwrap_or(1),
            None => shown.len() < MOST_PARTNERS && self.show != Some(0),
        };
        let partner = difference.partners.iter().find(has_room);
        partner.map(|partner| *shown.entry(partner.clone()).or_default() += 1).is_some()
    }
}

impl Sample {
    fn of(difference: &Difference) -> Self {
        let Difference { submission, effect, current, proposed, partners, .. } = difference;
        let mut names: Vec<&str> = partners.iter().take(3).map(|name| partner_text(name)).collect();
        names.extend((partners.len() > names.len()).then_some("others"));
        Self {
            effect: *effect,
            title: format!("{} for {}: {}", words(*effect), names.join(", "), preview::subject(submission)),
            changes: diff::predictions(&submission.envelope.queue, current, proposed),
        }
    }
}

fn partner_text(name: &str) -> &str {
    if name.is_empty() { "(no partner)" } else { name }
}

impl Outcome {
    pub fn header() -> Vec<String> {
        ["partner".to_owned()].into_iter().chain(EFFECTS.map(words)).collect()
    }

    /// A row for each partner, the worst affected first.
    pub fn rows(&self) -> Vec<Vec<String>> {
        let counts = |of: &BTreeMap<Effect, u64>| EFFECTS.map(|effect| of.get(&effect).copied().unwrap_or(0));
        let mut partners: Vec<_> = self.preview.partners.iter().map(|(name, of)| (name, counts(of))).collect();
        partners.sort_by_key(|(_, counts)| counts.map(|count| count == 0));
        let row = |(name, counts): (&String, [u64; 5])| {
            [partner_text(name).to_owned()].into_iter().chain(counts.map(|count| count.to_string())).collect()
        };
        partners.into_iter().map(row).collect()
    }

    pub fn print(&self, full: bool) -> Result<()> {
        for Sample { title, changes, .. } in &self.samples {
            output::line(format_args!("\n{BOLD}{}{BOLD:#}", printable(title)))?;
            diff_text::print(changes, 2, full)?;
        }
        output::line("")?;
        let header: Vec<String> = Self::header().iter().map(|name| name.to_uppercase()).collect();
        output::table(&header.iter().map(String::as_str).collect::<Vec<_>>(), self.rows())?;
        output::line(preview::totals(&self.preview))
    }

    pub fn json(&self) -> serde_json::Value {
        let partner = |(name, counts): (&String, &BTreeMap<Effect, u64>)| {
            let all: BTreeMap<_, _> = EFFECTS.iter().map(|it| (it, counts.get(it).unwrap_or(&0))).collect();
            json::merged(json!({"partner": Some(name).filter(|name| !name.is_empty())}), all)
        };
        let partners: Vec<_> = self.preview.partners.iter().map(partner).collect();
        json::merged(
            json::insight::preview(&self.preview),
            json!({"partners": partners, "stopped": self.preview.stopped}),
        )
    }
}
