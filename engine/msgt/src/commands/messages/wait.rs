//! `msgt messages wait`.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use message_transform::{Engine, MessageFilter, State};

use super::find_message;
use crate::args::filter::FilterArgs;
use crate::args::values;
use crate::json::outcomes::Outcomes;
use crate::print::output::{self, JsonFlag, count, or_blank};
use crate::print::report::{self, Exit, Problem};

/// Wait until messages are done or failed
///
/// Exits 0 if all are done, 65 if any failed, and 75 if the time ran out.
#[derive(Args)]
#[command(after_help = "Examples:
  msgt messages wait 5812 --timeout 30s
  msgt messages wait --sender acme --sender-id PO-1041
  msgt messages wait --queue outbox/Invoices")]
pub struct Wait {
    /// Which. Without ids, the filters decide
    #[arg(value_name = "ID", value_parser = values::stored_id)]
    ids: Vec<i64>,
    /// Give up after this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    form: JsonFlag,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Wait {
    pub fn run(self, engine: &Engine) -> Result<Exit> {
        let mut filter = self.filter.filter(engine)?;
        ensure!(
            filter.state.is_none() && filter.message_outcome.is_none(),
            Problem::new(Exit::Usage, "a wait takes messages in every state; leave out --state and --outcome")
        );
        self.ids.iter().try_for_each(|id| find_message(engine, *id).map(drop))?;
        filter.ids = Some(self.ids).filter(|ids| !ids.is_empty());
        let mut first = filter.clone();
        first.limit = Some(1);
        if engine.count_messages(&first)? == 0 {
            return nothing_to_wait_for(engine, first);
        }
        let is_settled = engine.wait_for(&filter, self.timeout.unwrap_or(Duration::MAX))?;

        let outcomes @ Outcomes { done, failed, unfinished } = Outcomes::count(engine, filter)?;
        match self.form.json {
            true => output::json_lines([outcomes])?,
            false => output::line(format_args!("{done} done, {failed} failed, {unfinished} unfinished"))?,
        }
        first.state = Some(State::Failed);
        if let Some(message) = engine.messages(&first)?.pop() {
            return Ok(Problem::new(
                Exit::Failed,
                format!("message {} failed: {}", message.id, or_blank(message.error)),
            )
            .print());
        }
        let late =
            || Problem::new(Exit::Retry, format!("the time ran out on {}", count(unfinished as usize, "message")));
        Ok(if is_settled { Exit::Done } else { late().print() })
    }
}

/// The Enqueue rules may have decided the outcome already.
fn nothing_to_wait_for(engine: &Engine, mut filter: MessageFilter) -> Result<Exit> {
    (filter.journalled, filter.newest_first) = (true, true);
    let Some(submission) = engine.submissions(&filter)?.pop() else {
        anyhow::bail!("no kept message passes the filters")
    };
    let text = format!("submission {} was {} on Enqueue", submission.id, submission.outcome);
    match submission.error {
        Some(error) => Err(Problem::new(Exit::Failed, format!("{text}: {error}")).into()),
        None => {
            report::note(text);
            Ok(Exit::Done)
        }
    }
}
