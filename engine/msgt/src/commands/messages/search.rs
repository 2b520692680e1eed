//! `msgt search`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::list::{message_table, submission_table};
use crate::args::filter::FilterArgs;
use crate::args::globals::Globals;
use crate::args::values;
use crate::json;
use crate::print::output::{self, JsonFlag};
use crate::print::report::{self, Exit};

/// Find an id, a reference, a file name or any text, in messages and the journal, newest first
#[derive(Args)]
#[command(after_help = "Examples:\n  msgt search 4500012345\n  msgt search 'dock 7' --queue inbox/Orders --since 7d")]
pub struct Search {
    /// What to look for. Its case does not matter
    text: String,
    /// Stop at this many
    #[arg(long, value_name = "N", default_value = "50", value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Stop after about this long
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::duration)]
    timeout: Duration,
    /// Go on from where an earlier search stopped
    #[arg(long, value_name = "ID")]
    before: Option<i64>,
    #[command(flatten)]
    form: JsonFlag,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Search {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let engine = globals.engine()?;
        let mut filter = self.filter.filter(&engine)?;
        (filter.limit, filter.before) = (Some(self.limit as usize), self.before);
        let search = engine.search(&self.text, &filter, self.timeout)?;
        if self.form.json {
            return output::json_lines([json::exchanges::search(&search)]).map(|()| Exit::Done);
        }
        message_table(&search.messages)?;
        if !search.journal.is_empty() {
            output::line(if search.messages.is_empty() { "In the journal:" } else { "\nIn the journal:" })?;
            submission_table(&search.journal)?;
        }
        match search.before.zip(search.reached) {
            Some((before, reached)) => report::note(format_args!(
                "the text of what was stored up to {} has not been read; add `--before {before}` to go on",
                output::time(reached)
            )),
            None if search.messages.is_empty() && search.journal.is_empty() => {
                report::note("nothing that is kept has that")
            }
            None => {}
        }
        Ok(Exit::Done)
    }
}
