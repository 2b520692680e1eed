//! `msgt messages correct`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use message_transform::{Engine, Replayed};

use super::id_list;
use crate::args::values;
use crate::print::output::{self, JsonFlag, count, printable};
use crate::print::question::confirm;
use crate::print::report::{self, Exit, Problem};
use crate::{input, json};

/// Put a corrected payload in the place of one message, such as one row of a file
///
/// The rest of its submission is left alone. A record that went to an `error` port goes through the Enqueue rule that
/// failed it, and the ones after that. Any other payload is stored as it is given.
#[derive(Args)]
#[command(after_help = "Examples:
  msgt messages correct 5812 --payload row.csv --dry-run
  msgt messages correct 5812 --payload row.csv")]
pub struct Correct {
    /// The stored message. `messages show ID --payload` prints what it has now
    #[arg(value_parser = values::stored_id)]
    id: i64,
    /// The corrected payload
    #[arg(long, value_name = "FILE")]
    payload: PathBuf,
    /// Do not ask before a consumer gets a second version
    #[arg(short, long)]
    yes: bool,
    /// Say what it would queue, cancel and repeat, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    form: JsonFlag,
}

impl Correct {
    pub fn run(self, engine: &Engine, max_payload: usize) -> Result<()> {
        let payload = input::payload(&self.payload, max_payload)?;
        let plan = engine.plan_correction(self.id, payload.clone())?;
        if self.dry_run && self.form.json {
            return output::json_lines([json::insight::replay_plan(&plan)]);
        } else if self.dry_run {
            plan.error.map_or(Ok(()), |error| Err(Problem::new(Exit::Failed, error)))?;
            let queued =
                plan.queued.iter().map(|(queue, many)| format!("{} in {queue}", count(*many as usize, "message")));
            let queued = queued.collect::<Vec<_>>().join(", ");
            let others = others([("cancel", &plan.cancelled), ("repeat the delivered", &plan.delivered)]);
            return output::line(printable(&format!("would queue {queued}{others}")));
        }
        if !plan.delivered.is_empty() && !self.yes {
            confirm(&format!("give a second version of message {} to its consumer", id_list(&plan.delivered)))?;
        }
        let replayed = engine.correct(self.id, payload)?;
        let Replayed { enqueued, cancelled, delivered, rejected, .. } = &replayed;
        if *rejected > 0 {
            report::warning(format_args!("{} went to an error port", count(*rejected as usize, "new message")));
        }
        if self.form.json {
            return output::json_lines([json::insight::replayed(enqueued.submission, &Ok(replayed.clone()))]);
        }
        let queued = id_list(&enqueued.messages.iter().map(|message| message.id).collect::<Vec<_>>());
        let others = others([("cancelled", cancelled), ("already delivered", delivered)]);
        output::line(format_args!("message {} corrected: queued {queued}{others}", self.id))
    }
}

fn others(parts: [(&str, &Vec<i64>); 2]) -> String {
    parts.iter().filter(|(_, ids)| !ids.is_empty()).map(|(verb, ids)| format!("; {verb} {}", id_list(ids))).collect()
}
