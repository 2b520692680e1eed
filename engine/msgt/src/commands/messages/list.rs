//! `msgt messages list` and `submissions list`.

use anyhow::Result;
use clap::Args;
use message_transform::{Engine, MessageFilter, MessageSummary, QueueName, SubmissionOutcome, SubmissionSummary};

use super::{outcome_text, state_text};
use crate::args::envelope::queue_text;
use crate::args::filter::FilterArgs;
use crate::json;
use crate::print::output::{self, JsonFlag, brief, or_blank, time};
use crate::print::report;

/// Listings go page by page, so that memory does not grow with the queue.
const PAGE: usize = 5000;

#[derive(Args)]
pub struct List {
    /// At most this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Start from the newest
    #[arg(long)]
    newest_first: bool,
    #[command(flatten)]
    form: JsonFlag,
    #[command(flatten)]
    filter: FilterArgs,
}

impl List {
    pub fn messages(&self, engine: &Engine) -> Result<()> {
        self.each_page(engine, |filter| {
            let page = engine.messages(filter)?;
            if filter.after.or(filter.before).is_none() {
                mention_journal(engine, filter.clone(), page.is_empty())?;
            }
            match self.form.json {
                true => output::json_lines(page.iter().map(json::summary))?,
                false => message_table(&page)?,
            }
            Ok(page.iter().map(|message| message.id).collect())
        })
    }

    pub fn submissions(&self, engine: &Engine) -> Result<()> {
        self.each_page(engine, |filter| {
            let page = engine.submissions(filter)?;
            match self.form.json {
                true => output::json_lines(page.iter().map(json::insight::submission))?,
                false => submission_table(&page)?,
            }
            Ok(page.iter().map(|submission| submission.id).collect())
        })
    }

    /// `print` gives the ids that it printed.
    fn each_page(&self, engine: &Engine, print: impl Fn(&MessageFilter) -> Result<Vec<i64>>) -> Result<()> {
        let (mut filter, mut left) = (self.filter.filter(engine)?, self.limit.unwrap_or(usize::MAX));
        filter.newest_first = self.newest_first;
        while left > 0 && !output::is_closed() {
            filter.limit = Some(left.min(PAGE));
            let ids = print(&filter)?;
            *(if self.newest_first { &mut filter.before } else { &mut filter.after }) = ids.last().copied();
            left = if ids.len() < PAGE { 0 } else { left - PAGE };
        }
        Ok(())
    }
}

/// An order that the Enqueue rules refused or filtered is no message, but is what the user is looking for.
fn mention_journal(engine: &Engine, mut filter: MessageFilter, found_nothing: bool) -> Result<()> {
    (filter.journalled, filter.limit) = (true, Some(1));
    if filter.outcome == Some(SubmissionOutcome::Failed) {
        report::note("`--state failed` finds failed messages, and `msgt submissions list` what failed on Enqueue");
    } else if filter.outcome == Some(SubmissionOutcome::Filtered) {
        if engine.count_submissions(&filter)? > 0 {
            report::note("`msgt submissions list --outcome filtered` finds what the Enqueue rules filtered");
        }
    } else if found_nothing && engine.count_submissions(&filter)? > 0 {
        report::note("no message passes, but `msgt submissions list` finds what the Enqueue rules failed or filtered");
    }
    Ok(())
}

pub fn message_table(messages: &[MessageSummary]) -> Result<()> {
    let header = ["ID", "QUEUE", "STATE", "ATTEMPTS", "CREATED", "SENDER", "SENDER'S ID", "ERROR"];
    output::table(&header, messages.iter().map(message_row))
}

pub fn submission_table(submissions: &[SubmissionSummary]) -> Result<()> {
    let header = ["ID", "QUEUE", "OUTCOME", "RECEIVED", "SENDER", "SENDER'S ID", "REPLAY", "ERROR"];
    output::table(&header, submissions.iter().map(submission_row))
}

fn short(text: &Option<String>, most: usize) -> String {
    brief(text.as_deref().unwrap_or_default(), most)
}

fn message_row(message: &MessageSummary) -> Vec<String> {
    vec![
        message.id.to_string(),
        queue_text(&QueueName::from(&message.envelope)),
        state_text(message),
        message.attempts.to_string(),
        time(message.created_at),
        short(&message.envelope.sender, 30),
        short(&message.envelope.id, 40),
        short(&message.error, 160),
    ]
}

fn submission_row(submission: &SubmissionSummary) -> Vec<String> {
    let replay = [("of", submission.replay_of), ("as", submission.replayed_as)];
    vec![
        submission.id.to_string(),
        queue_text(&QueueName::from(&submission.envelope)),
        outcome_text(submission.outcome, submission.filtered_by),
        time(submission.received_at),
        short(&submission.envelope.sender, 30),
        short(&submission.envelope.id, 40),
        replay.map(|(word, id)| or_blank(id.map(|id| format!("{word} {id}")))).join(" ").trim().to_owned(),
        short(&submission.error, 160),
    ]
}
