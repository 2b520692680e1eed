//! The flags that pick stored messages and submissions.

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use message_transform::{Engine, MessageFilter, MessageOutcome, QueueName, State, SubmissionOutcome};

use crate::args::envelope::{KeyArgs, queue_hint, queue_text};
use crate::args::values;
use crate::print::report::{self, Exit, Problem};

pub const HEADING: &str = "Filters";

#[derive(Args)]
pub struct FilterArgs {
    /// Only those in this queue
    #[arg(long, help_heading = HEADING)]
    queue: Option<String>,
    /// Only those of this value chain [default: 1 with --queue, else all]
    #[arg(long, value_name = "ID", allow_negative_numbers = true, help_heading = HEADING)]
    value_chain: Option<i64>,
    /// Only those that are ready, leased, waiting, held, done or failed; for submissions, those with such a message
    #[arg(long, help_heading = HEADING)]
    state: Option<State>,
    /// Only messages that were delivered, filtered, routed, skipped or cancelled, or submissions that the Enqueue rules queued, filtered or failed
    #[arg(long, help_heading = HEADING)]
    outcome: Option<Outcome>,
    /// Only those from this sender
    #[arg(long, help_heading = HEADING)]
    sender: Option<String>,
    /// Only those with this id of their sender's
    #[arg(long, value_name = "ID", help_heading = HEADING)]
    sender_id: Option<String>,
    /// Only those with this inbound or outbound interface
    #[arg(long, help_heading = HEADING)]
    interface: Option<String>,
    /// Only those with this order key
    #[arg(long, value_name = "KEY", help_heading = HEADING)]
    order_key: Option<String>,
    /// Only those with this reference. Without `NAME=`, any name will do
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::reference, help_heading = HEADING)]
    reference: Vec<(String, String)>,
    /// Only those with this text in their payload or original, in any case. This reads them all
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new(), help_heading = HEADING)]
    contains: Option<String>,
    /// Only those with this text in their file name or source path
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new(), help_heading = HEADING)]
    file_name: Option<String>,
    /// Only those with this entry in their own or their source's metadata
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::pair, help_heading = HEADING)]
    metadata: Vec<(String, String)>,
    /// Only the members of this batch
    #[arg(long, value_name = "ID", help_heading = HEADING)]
    batch: Option<i64>,
    /// Only those of this submission
    #[arg(long, value_name = "ID", value_parser = values::stored_id, help_heading = HEADING)]
    submission: Option<i64>,
    /// Only those stored since this time (2025-03-01T09:00:00Z), or within this long (2h)
    #[arg(long, value_name = "TIME", value_parser = moment, help_heading = HEADING)]
    since: Option<DateTime<Utc>>,
    /// Only those stored before this time, or more than this long ago
    #[arg(long, value_name = "TIME", value_parser = moment, help_heading = HEADING)]
    until: Option<DateTime<Utc>>,
    /// Only those whose error has this text in it
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new(), help_heading = HEADING)]
    error: Option<String>,
    /// Only those that this rule ran on
    #[arg(long, value_name = "ID", help_heading = HEADING)]
    rule: Option<i64>,
    /// Only those that this revision of a rule ran on, as `rules history` numbers them
    #[arg(long, value_name = "N", help_heading = HEADING)]
    revision: Option<i64>,
    #[command(flatten)]
    keys: KeyArgs,
}

/// The outcome of a submission or of a message. `filtered` counts as a submission's, which stands for both.
#[derive(Clone, Copy)]
pub enum Outcome {
    Submission(SubmissionOutcome),
    Message(MessageOutcome),
}

impl std::str::FromStr for Outcome {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Submission).or_else(|_| text.parse().map(Self::Message)).map_err(|_| {
            format!("`{text}` is no outcome: use delivered, filtered, routed, skipped, cancelled, queued or failed")
        })
    }
}

impl Outcome {
    pub fn narrow(self, filter: &mut MessageFilter) {
        match self {
            Self::Submission(outcome) => filter.outcome = Some(outcome),
            Self::Message(outcome) => filter.message_outcome = Some(outcome),
        }
    }
}

/// A time with its zone, or a duration before now.
fn moment(text: &str) -> Result<DateTime<Utc>, &'static str> {
    let ago = || Some(Utc::now() - values::duration(text.trim_end_matches("ago").trim()).ok()?);
    text.parse()
        .ok()
        .or_else(ago)
        .ok_or("write a time with its zone, such as 2025-03-01T09:00:00Z, or a duration such as 2h")
}

fn warn_if_unknown(engine: &Engine, queue: QueueName) -> Result<()> {
    let mut any = MessageFilter::default();
    (any.value_chain, any.queue, any.limit) = (Some(queue.value_chain), Some(queue.name.clone()), Some(1));
    // Listing the queues counts all their messages.
    if engine.count_messages(&any)? == 0 {
        let known = engine.queues()?;
        if known.iter().all(|other| other.name != queue) {
            report::warning(format_args!("there is no queue {}{}", queue_text(&queue), queue_hint(&queue, &known)));
        }
    }
    Ok(())
}

impl FilterArgs {
    /// It warns of a queue that does not exist.
    pub fn filter(&self, engine: &Engine) -> Result<MessageFilter> {
        let mut filter = MessageFilter::default();
        filter.value_chain = self.value_chain.or(self.queue.as_ref().map(|_| 1));
        if let Some((value_chain, name)) = filter.value_chain.zip(self.queue.as_ref()) {
            warn_if_unknown(engine, QueueName::new(value_chain, name))?;
        }
        (filter.queue, filter.state) = (self.queue.clone(), self.state);
        self.outcome.iter().for_each(|outcome| outcome.narrow(&mut filter));
        (filter.sender, filter.sender_id) = (self.sender.clone(), self.sender_id.clone());
        (filter.interface, filter.order_key) = (self.interface.clone(), self.order_key.clone());
        (filter.submission, filter.since, filter.until) = (self.submission, self.since, self.until);
        (filter.error, filter.rule, filter.revision) = (self.error.clone(), self.rule, self.revision);
        (filter.references, filter.batch) = (self.reference.clone(), self.batch);
        (filter.contains, filter.file_name) = (self.contains.clone(), self.file_name.clone());
        filter.metadata.clone_from(&self.metadata);
        for (key, value) in &self.keys.0 {
            // As from a variable that is not set: it would take every message.
            ensure!(
                !value.is_empty(),
                Problem::new(Exit::Usage, format!("--{} is empty", key.name().replace('_', "-")))
            );
            filter.keys.set(*key, value)?;
        }
        Ok(filter)
    }
}
