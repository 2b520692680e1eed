//! What a command is to change, and the question that comes before changing many.

use anyhow::{Result, ensure};
use clap::Args;
use message_transform::{Engine, MessageFilter};

use crate::args::filter::FilterArgs;
use crate::args::values;
use crate::print::output::{self, JsonFlag};
use crate::print::question;
use crate::print::report::{Exit, Problem};

#[derive(Args)]
pub struct Choice {
    /// Which. Without ids, the filters decide
    #[arg(value_name = "ID", value_parser = values::stored_id)]
    ids: Vec<i64>,
    /// Take all that there are, with no filter
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// At most this many, oldest first
    #[arg(long, value_name = "N", conflicts_with = "ids")]
    limit: Option<usize>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Say how many, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub form: JsonFlag,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Choice {
    /// The ids that were named, in order and once each.
    pub fn ids(&self) -> Vec<i64> {
        let mut ids = self.ids.clone();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    pub fn filter(&self, engine: &Engine) -> Result<MessageFilter> {
        let mut filter = self.filter.filter(engine)?;
        filter.ids = Some(self.ids()).filter(|ids| !ids.is_empty());
        let is_narrowed = self.all || filter != MessageFilter::default();
        ensure!(is_narrowed, Problem::new(Exit::Usage, "say which: give ids, a filter such as --queue, or --all"));
        // What arrives while the question is open must not take the place of what was counted.
        (filter.limit, filter.before) = (self.limit, Some(newest_id(engine)? + 1));
        Ok(filter)
    }

    /// Says what a dry run would do. `action` reads like `purge 3 messages`.
    pub fn print_dry_run(&self, action: &str, count: u64) -> Result<Exit> {
        match self.form.json {
            true => output::json_lines([serde_json::json!({"count": count})]),
            false => output::line(format_args!("would {action}")),
        }
        .map(|()| Exit::Done)
    }

    /// Asks before `count` are changed by filter, and holds the filter to that many.
    pub fn confirm_bulk(&self, action: &str, count: u64, filter: &mut MessageFilter) -> Result<()> {
        if !self.ids.is_empty() {
            return Ok(());
        }
        filter.limit = Some(count as usize);
        if count == 0 { Ok(()) } else { self.confirm(action) }
    }

    pub fn confirm(&self, action: &str) -> Result<()> {
        if self.yes { Ok(()) } else { question::confirm(action) }
    }
}

/// Messages and submissions draw on one series of ids.
fn newest_id(engine: &Engine) -> Result<i64> {
    let mut newest = MessageFilter::default();
    (newest.newest_first, newest.limit) = (true, Some(1));
    let message = engine.messages(&newest)?.pop().map(|message| message.id);
    Ok(message.max(engine.submissions(&newest)?.pop().map(|submission| submission.id)).unwrap_or(0))
}
