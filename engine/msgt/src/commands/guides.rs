//! `msgt guides`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Arg, Args, Subcommand};
use message_transform_api::TransformError;
use message_transform_standard::GuideSamples;

use crate::args::filter::{self, FilterArgs};
use crate::args::globals::Globals;
use crate::input;
use crate::print::output;
use crate::print::report::{self, Exit, Problem};

/// Draft the guides that EDI is checked against
#[derive(Subcommand)]
pub enum Guides {
    Infer(Infer),
}

/// Print a guide that sample files, or kept submissions, satisfy
#[derive(Args)]
#[command(after_help = "Examples:
  msgt guides infer samples/*.x12 > resources/guides/shop-850.guide
  msgt guides infer --queue inbox --since 30d --type 850 --partner SHOP")]
#[command(mut_args = refuse_filter_with_files)]
pub struct Infer {
    /// X12 or EDIFACT files, or - for standard input. With --queue instead, the originals of its submissions
    #[arg(required_unless_present = "queue")]
    files: Vec<PathBuf>,
    /// Only transactions of this type, such as 850 or ORDERS
    #[arg(long = "type", value_name = "TYPE")]
    type_name: Option<String>,
    /// Only interchanges with this sender in ISA or UNB
    #[arg(long, value_name = "ID")]
    partner: Option<String>,
    /// That of the samples, such as windows-1252 [default: what they declare, else UTF-8]
    #[arg(long)]
    encoding: Option<String>,
    /// Read at most this many submissions, from the newest
    #[arg(long, value_name = "N", default_value = "1000", conflicts_with = "files")]
    limit: usize,
    #[command(flatten)]
    filter: FilterArgs,
}

fn refuse_filter_with_files(arg: Arg) -> Arg {
    if arg.get_help_heading() == Some(filter::HEADING) { arg.conflicts_with("files") } else { arg }
}

fn problem(error: TransformError) -> Problem {
    Problem::new(Exit::Failed, error.to_string())
}

impl Guides {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let Self::Infer(infer) = self;
        let mut samples =
            GuideSamples::new(infer.type_name.as_deref(), infer.partner.as_deref(), infer.encoding.as_deref())
                .map_err(|error| Problem::new(Exit::Usage, error.to_string()))?;
        for path in &infer.files {
            let name = input::name(path);
            let is_edi = samples
                .add(&name, &input::payload(path, globals.max_payload())?)
                .map_err(problem)
                .context(name.clone())?;
            ensure!(is_edi, Problem::new(Exit::Failed, format!("{name} does not start with ISA, UNA or UNB")));
        }
        if infer.files.is_empty() {
            infer.add_submissions(&mut samples, globals)?;
        }
        output::bytes(samples.draft().map_err(problem)?.as_bytes())?;
        Ok(Exit::Done)
    }
}

impl Infer {
    /// An inbox may hold other formats and broken files, which are left out.
    fn add_submissions(&self, samples: &mut GuideSamples, globals: &Globals) -> Result<()> {
        let engine = globals.engine()?;
        let mut filter = self.filter.filter(&engine)?;
        (filter.newest_first, filter.limit) = (true, Some(self.limit));
        for submission in engine.submissions(&filter)?.iter().rev() {
            let name = format!("submission {}", submission.id);
            let original = match engine.submission(submission.id) {
                // Its retention ended since it was listed.
                Err(message_transform::Error::NotFound(_)) => continue,
                found => found?.original,
            };
            if let Err(error) = samples.add(&name, &original) {
                report::warning(format_args!("{name} is left out: {error}"));
            }
        }
        Ok(())
    }
}
