//! `msgt counters`.

use anyhow::Result;
use clap::Subcommand;

use crate::args::globals::Globals;
use crate::json;
use crate::print::output::{self, JsonFlag, printable};
use crate::print::question;
use crate::print::report::{self, Exit};

/// List and set control numbers, and move ids on after a restore
#[derive(Subcommand)]
pub enum Counters {
    /// List the counters, each with the last number that it gave
    List(JsonFlag),
    /// Have a counter go on after a number. It is created if need be
    #[command(after_help = "Example:\n  msgt counters set invoices 4100    # the next is 4101")]
    Set {
        /// The counter, as `counters list` shows it
        name: String,
        /// The last number that counts as used
        last: u64,
        /// The counter's value chain
        #[arg(long, value_name = "ID", default_value = "1", allow_negative_numbers = true)]
        value_chain: i64,
        /// Go back without asking, although numbers are then given twice
        #[arg(long, visible_alias = "yes")]
        force: bool,
    },
    /// Leave out ids of messages, such as those that were used between a backup and its restore
    #[command(after_help = "Example:\n  msgt counters skip-ids 1000000")]
    SkipIds {
        /// How many to leave out
        #[arg(value_parser = clap::value_parser!(u64).range(1..))]
        count: u64,
    },
}

impl Counters {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        match self {
            Counters::List(form) => list(globals, form.json),
            Counters::Set { name, last, value_chain, force } => {
                let engine = globals.engine()?;
                let present = engine.counters()?.remove(&(value_chain, name.clone()));
                let asked = present.filter(|present| *present > last && !force && question::can_ask());
                if let Some(present) = asked {
                    question::confirm(&format!(
                        "set `{}` back from {present} to {last}, and give numbers twice",
                        printable(&name)
                    ))?;
                }
                engine.set_counter(value_chain, &name, last, force || asked.is_some())?;
                // A mistyped name would otherwise pass for the counter that was meant.
                if present.is_none() {
                    report::warning(format_args!("there was no counter `{name}`, so it has been created"));
                }
                output::line(format_args!("{} gives {} next", printable(&name), last + 1))
            }
            Counters::SkipIds { count } => {
                let last = globals.builder()?.must_exist().open()?.skip_ids(count)?;
                output::line(format_args!("new messages get ids above {last}"))
            }
        }
        .map(|()| Exit::Done)
    }
}

fn list(globals: &Globals, as_json: bool) -> Result<()> {
    let counters = globals.builder()?.must_exist().open()?.counters()?;
    if as_json {
        return output::json_lines(json::counters(counters));
    }
    if counters.is_empty() {
        report::note("no class has drawn a number yet");
    }
    let rows = counters.into_iter().map(|((chain, name), last)| vec![name, chain.to_string(), last.to_string()]);
    output::table(&["COUNTER", "VALUE CHAIN", "LAST NUMBER"], rows)
}
