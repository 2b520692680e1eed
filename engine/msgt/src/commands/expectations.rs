//! `msgt expectations`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use message_transform::{Engine, Expectation, ExpectationFilter, ExpectationState};

use crate::args::envelope::queue_text;
use crate::args::globals::Globals;
use crate::json;
use crate::print::output::{self, JsonFlag, brief, count, or_blank, time};
use crate::print::question;
use crate::print::report::{Exit, Problem};

const PAGE: usize = 5000;

/// List the answers that rules expect, and close those that will not come
#[derive(Subcommand)]
pub enum Expectations {
    /// List those that are open, overdue, rejected or unmatched, oldest first
    #[command(
        after_help = "Examples:\n  msgt expectations list --overdue\n  msgt expectations list --state accepted --name 997"
    )]
    List {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        form: JsonFlag,
    },
    /// Close expectations, so that they raise no alert and are no longer listed. A late answer is still recorded
    #[command(
        after_help = "Examples:\n  msgt expectations close 17\n  msgt expectations close --overdue --name 997 --yes"
    )]
    Close {
        #[command(flatten)]
        which: Which,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct Which {
    /// Only these
    #[arg(value_name = "ID")]
    ids: Vec<i64>,
    /// Only those whose answer is overdue
    #[arg(long)]
    overdue: bool,
    /// Only those that are open, overdue, accepted, rejected, closed or unmatched. It may be repeated
    #[arg(long)]
    state: Vec<ExpectationState>,
    /// Only those with this name, such as 997
    #[arg(long)]
    name: Option<String>,
    /// Only those of this queue
    #[arg(long)]
    queue: Option<String>,
    /// Only those of this value chain [default: 1 with --queue, else all]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    value_chain: Option<i64>,
}

impl Which {
    fn filter(self) -> ExpectationFilter {
        let mut filter = ExpectationFilter::default();
        filter.ids = Some(self.ids).filter(|ids| !ids.is_empty());
        filter.states = self.state.into_iter().chain(self.overdue.then_some(ExpectationState::Overdue)).collect();
        filter.value_chain = self.value_chain.or(self.queue.as_ref().map(|_| 1));
        (filter.name, filter.queue) = (self.name, self.queue);
        filter
    }
}

impl Expectations {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let engine = globals.engine()?;
        match self {
            Expectations::List { which, form } => list(&engine, which.filter(), form.json),
            Expectations::Close { which, yes } => close(&engine, which.filter(), yes),
        }
        .map(|()| Exit::Done)
    }
}

fn list(engine: &Engine, mut filter: ExpectationFilter, as_json: bool) -> Result<()> {
    if filter.states.is_empty() && filter.ids.is_none() {
        filter.states = json::exchanges::UNSETTLED.to_vec();
    }
    filter.limit = Some(PAGE);
    loop {
        let page = engine.expectations(&filter)?;
        match as_json {
            true => output::json_lines(page.iter().map(json::exchanges::expectation))?,
            false => output::table(
                &["ID", "QUEUE", "EXPECTS", "STATE", "MESSAGE", "DUE", "ANSWER", "REASON"],
                page.iter().map(row),
            )?,
        }
        if page.len() < PAGE || output::is_closed() {
            return Ok(());
        }
        filter.after = page.last().map(|last| last.id);
    }
}

fn row(expectation: &Expectation) -> Vec<String> {
    vec![
        expectation.id.to_string(),
        queue_text(&expectation.queue),
        expectation.title(),
        expectation.state.to_string(),
        or_blank(expectation.message),
        or_blank(expectation.due_at.map(time)),
        or_blank(expectation.answer),
        brief(expectation.reason.as_deref().unwrap_or_default(), 160),
    ]
}

fn close(engine: &Engine, mut filter: ExpectationFilter, yes: bool) -> Result<()> {
    ensure!(
        filter != ExpectationFilter::default(),
        Problem::new(Exit::Usage, "say which: give ids, or a filter such as --overdue")
    );
    let named = filter.ids.clone();
    let mut found = engine.expectations(&filter)?;
    found.retain(|it| json::exchanges::UNSETTLED.contains(&it.state));
    if let Some(id) = named.iter().flatten().find(|id| found.iter().all(|it| it.id != **id)) {
        anyhow::bail!("there is no expectation {id} to close; `msgt expectations list` shows them");
    }
    if named.is_none() && !found.is_empty() && !yes {
        question::confirm(&format!("close {}", count(found.len(), "expectation")))?;
    }
    // What falls due while the question is open is left alone.
    filter.ids = Some(found.iter().map(|it| it.id).collect());
    output::line(format_args!("{} closed", count(engine.close_expectations(&filter)?.len(), "expectation")))
}
