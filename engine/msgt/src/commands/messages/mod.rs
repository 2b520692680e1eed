//! `msgt messages` and `msgt submissions`.

mod choice;
mod correct;
mod list;
mod remedy;
mod replay;
mod search;
mod show;
mod wait;

use anyhow::Result;
use choice::Choice;
use clap::Subcommand;
use message_transform::{MessageSummary, Remedy};
pub use search::Search;
pub use show::{find_message, find_submission};

use crate::args::globals::Globals;
use crate::print::report::Exit;

/// Find stored messages, and recover those that went wrong
#[derive(Subcommand)]
pub enum Messages {
    /// List messages, oldest first
    #[command(after_help = "Examples:
  msgt messages list --state failed
  msgt messages list --outcome filtered
  msgt messages list --reference po=4500012345
  msgt messages list --sender acme --sender-id PO-1041
  msgt messages list --queue inbox/Orders --since 2h --rule 12")]
    List(list::List),
    Show(show::Message),
    /// Make failed messages ready again, with all their attempts
    #[command(
        after_help = "Examples:\n  msgt messages retry 5812\n  msgt messages retry --queue outbox/Invoices --error timeout"
    )]
    Retry(Choice),
    /// Make done messages ready again, to pass through today's Dequeue rules
    #[command(after_help = "Examples:\n  msgt messages redeliver 5812\n  msgt messages redeliver --revision 31")]
    Redeliver(Choice),
    /// Make waiting messages ready now, without their delay or backoff
    #[command(
        after_help = "Examples:\n  msgt messages expedite 5812\n  msgt messages expedite --queue outbox/Invoices"
    )]
    Expedite(Choice),
    Replay(replay::Replay),
    Correct(correct::Correct),
    /// Mark messages as done without delivering them
    #[command(after_help = "Examples:\n  msgt messages skip 5812\n  msgt messages skip --state failed --sender acme")]
    Skip(Choice),
    /// Delete messages, with their audit trails and originals
    #[command(
        after_help = "Examples:\n  msgt messages purge 5812\n  msgt messages purge --state done --until 30d --yes"
    )]
    Purge(Choice),
    Wait(wait::Wait),
}

/// Find what was handed in, also where the rules filtered or failed it
#[derive(Subcommand)]
pub enum Submissions {
    /// List submissions, oldest first
    #[command(
        after_help = "Examples:\n  msgt submissions list --outcome failed\n  msgt submissions list --revision 31"
    )]
    List(list::List),
    Show(show::Submission),
    Replay(replay::Replay),
    /// Delete submissions that the rules filtered or failed
    Purge(Choice),
}

impl Messages {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let engine = &globals.engine()?;
        match self {
            Messages::List(list) => list.messages(engine).map(|()| Exit::Done),
            Messages::Show(show) => show.run(engine).map(|()| Exit::Done),
            Messages::Retry(choice) => remedy::apply(engine, Remedy::Retry, &choice),
            Messages::Redeliver(choice) => remedy::apply(engine, Remedy::Redeliver, &choice),
            Messages::Replay(replay) => replay.run(engine, globals.max_payload()),
            Messages::Correct(correct) => correct.run(engine, globals.max_payload()).map(|()| Exit::Done),
            Messages::Expedite(choice) => remedy::apply(engine, Remedy::Expedite, &choice),
            Messages::Skip(choice) => remedy::apply(engine, Remedy::Skip, &choice),
            Messages::Purge(choice) => remedy::apply(engine, Remedy::Purge, &choice),
            Messages::Wait(wait) => wait.run(engine),
        }
    }
}

impl Submissions {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let engine = &globals.engine()?;
        match self {
            Submissions::List(list) => list.submissions(engine).map(|()| Exit::Done),
            Submissions::Show(show) => show.run(engine).map(|()| Exit::Done),
            Submissions::Replay(replay) => replay.run(engine, globals.max_payload()),
            Submissions::Purge(choice) => remedy::purge_journal(engine, &choice),
        }
    }
}

fn state_text(message: &MessageSummary) -> String {
    match message.outcome {
        Some(outcome) => format!("{} ({})", message.state, outcome_text(outcome, message.filtered_by)),
        None => match (message.blocked_by, message.batch) {
            (Some(other), _) => format!("{} (blocked by {other})", message.state),
            (None, Some(batch)) => format!("{} (in batch {batch})", message.state),
            (None, None) => message.state.to_string(),
        },
    }
}

/// Such as `delivered` or `filtered by rule 3`.
fn outcome_text(outcome: impl std::fmt::Display, filtered_by: Option<i64>) -> String {
    filtered_by.map_or_else(|| outcome.to_string(), |rule| format!("{outcome} by rule {rule}"))
}

/// The first 20 ids, for people.
fn id_list(ids: &[i64]) -> String {
    let shown: Vec<String> = ids.iter().take(20).map(i64::to_string).collect();
    let more = if ids.len() > shown.len() { format!(" and {} more", ids.len() - shown.len()) } else { String::new() };
    shown.join(", ") + &more
}
