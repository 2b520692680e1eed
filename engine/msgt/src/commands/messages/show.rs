//! `msgt messages show` and `submissions show`.

use anyhow::Result;
use clap::Args;
use message_transform::{
    ChainLink, Engine, Envelope, Error, Evidence, Expectation, LogLine, MessageDetails, QueueName, SubmissionDetails,
};

use super::{id_list, outcome_text, state_text};
use crate::args::envelope::queue_text;
use crate::args::values;
use crate::json;
use crate::print::output::{self, JsonFlag, or_blank, time};
use crate::print::report::{Exit, Problem};
use crate::rule_file::Field;

/// How much of a payload is shown to people.
const SHOWN_BYTES: usize = 4000;

/// Show a message with its payload, its original and its audit trail
#[derive(Args)]
pub struct Message {
    /// The stored message. For the output 5.1, that is 5
    #[arg(value_parser = values::stored_id)]
    id: i64,
    /// Print only the payload as stored, byte for byte
    #[arg(long, conflicts_with_all = ["json", "original"])]
    payload: bool,
    /// Print only the payload as received, byte for byte
    #[arg(long, conflicts_with = "json")]
    original: bool,
    /// Print only what receivers answered for it, such as an AS2 MDN
    #[arg(long, conflicts_with_all = ["json", "original", "payload"])]
    evidence: bool,
    #[command(flatten)]
    form: JsonFlag,
}

/// Show a submission as it was received, with the Enqueue rules that ran and the messages that it became
#[derive(Args)]
pub struct Submission {
    #[arg(value_parser = values::stored_id)]
    id: i64,
    /// Print only the payload as received, byte for byte
    #[arg(long, conflicts_with = "json")]
    original: bool,
    #[command(flatten)]
    form: JsonFlag,
}

impl Message {
    pub fn run(self, engine: &Engine) -> Result<()> {
        let details = find_message(engine, self.id)?;
        match self {
            Self { payload: true, .. } => output::bytes(&details.payload),
            Self { original: true, .. } => output::bytes(&details.submission.original),
            Self { evidence: true, .. } => {
                anyhow::ensure!(!details.evidence.is_empty(), "message {} has no evidence", self.id);
                details.evidence.iter().try_for_each(|evidence| output::bytes(&evidence.content))
            }
            _ if self.form.json => output::json_lines([json::details(&details)]),
            _ => {
                show_message(&details)?;
                let line = |it: &Evidence| (output::time(it.at), format!("{}; --evidence prints it", it.name));
                let source = details.summary.envelope.source.iter().flat_map(|source| source.metadata.clone());
                let source = source.map(|(name, value)| (format!("source {name}"), value));
                output::fields(source.chain(details.evidence.iter().map(line)))
            }
        }
    }
}

impl Submission {
    pub fn run(self, engine: &Engine) -> Result<()> {
        let details = find_submission(engine, self.id)?;
        match self {
            Self { original: true, .. } => output::bytes(&details.original),
            _ if self.form.json => output::json_lines([json::insight::submission_details(&details)]),
            _ => show_submission(&details),
        }
    }
}

/// Messages and submissions draw on one series of ids, so one may be taken for the other.
pub fn find_message(engine: &Engine, id: i64) -> Result<MessageDetails> {
    engine.message(id).map_err(|error| match (&error, engine.submission(id)) {
        (Error::NotFound(_), Ok(found)) => {
            let outcome = outcome_text(found.summary.outcome, found.summary.filtered_by);
            let text = format!("there is no message {id}, but a submission that was {outcome}");
            Problem::new(Exit::Error, text).help(format!("`msgt submissions show {id}` shows it")).into()
        }
        _ => error.into(),
    })
}

pub fn find_submission(engine: &Engine, id: i64) -> Result<SubmissionDetails> {
    engine.submission(id).map_err(|error| match (&error, engine.message(id)) {
        (Error::NotFound(_), Ok(found)) => {
            let text = format!("{id} is no submission, but a message of submission {}", found.summary.submission);
            Problem::new(Exit::Error, text).into()
        }
        _ => error.into(),
    })
}

fn envelope_fields(envelope: &Envelope) -> [(&'static str, String); 11] {
    [
        ("Queue", queue_text(&QueueName::from(envelope))),
        ("Sender", or_blank(envelope.sender.as_ref())),
        ("Sender's id", or_blank(envelope.id.as_ref())),
        ("Order key", or_blank(envelope.order_key.as_ref())),
        ("Type", or_blank(envelope.type_name.as_ref())),
        ("File name", or_blank(envelope.file_name.as_ref())),
        ("Source line", or_blank(envelope.line)),
        ("Keys", lines(envelope.keys.iter().map(|(key, value)| format!("{}={value}", Field::Key(key))))),
        ("Metadata", lines(envelope.metadata.iter().map(|(name, value)| format!("{name}={value}")))),
        (
            "References",
            lines(envelope.references.iter().flat_map(|(name, all)| all.iter().map(move |it| format!("{name}={it}")))),
        ),
        ("Statuses", lines(envelope.statuses.iter().map(|status| format!("{:?}: {status}", status.severity)))),
    ]
}

fn by(actor: &Option<String>) -> String {
    or_blank(actor.as_ref().map(|actor| format!(", by {actor}")))
}

/// The first entry of every audit trail.
fn arrival(submission: &SubmissionDetails) -> (String, String) {
    let work = work(&submission.chain, &submission.log);
    (
        time(submission.summary.received_at),
        lines([format!("received{}", by(&submission.actor))].into_iter().chain(work)),
    )
}

fn show_submission(details: &SubmissionDetails) -> Result<()> {
    let summary = &details.summary;
    let own = [
        ("Submission", summary.id.to_string()),
        ("Outcome", outcome_text(summary.outcome, summary.filtered_by)),
        ("Error", or_blank(summary.error.as_ref())),
    ];
    let family = [
        ("Replay of", or_blank(summary.replay_of)),
        ("Replayed as", or_blank(summary.replayed_as)),
        ("Messages", id_list(&details.messages)),
        ("Original", excerpt(&details.original)),
    ];
    output::fields(own.into_iter().chain(envelope_fields(&summary.envelope)).chain(family))?;
    output::line("")?;
    output::fields([arrival(details)])
}

fn show_message(details: &MessageDetails) -> Result<()> {
    let MessageDetails { summary, payload, submission, trail, children, .. } = details;
    let original = Some(&submission.original).filter(|original| *original != payload);
    let own = [
        ("Message", summary.id.to_string()),
        ("State", state_text(summary)),
        ("Attempts", summary.attempts.to_string()),
        ("Error", or_blank(summary.error.as_ref())),
        ("Created", time(summary.created_at)),
        ("Due", or_blank(summary.due_at.map(time))),
    ];
    let family = [
        ("Submission", summary.submission.to_string()),
        ("Replay of", or_blank(submission.summary.replay_of)),
        ("Replayed as", or_blank(submission.summary.replayed_as)),
        ("Corrected as", or_blank(details.corrected_as)),
        ("Parent", or_blank(summary.parent)),
        ("Port", or_blank(summary.port.as_ref())),
        ("Children", id_list(children)),
        ("Batch", or_blank(summary.batch)),
        ("Expectations", lines(details.expectations.iter().map(expectation))),
        ("Payload", excerpt(payload)),
        ("Original", or_blank(original.map(|original| excerpt(original)))),
    ];
    let mut envelope = summary.envelope.clone();
    envelope.references = json::exchanges::references(details);
    output::fields(own.into_iter().chain(envelope_fields(&envelope)).chain(family))?;
    let entries = trail.iter().map(|entry| {
        let attempt = or_blank(Some(entry.attempt).filter(|it| *it > 0).map(|attempt| format!(" (attempt {attempt})")));
        let error = or_blank(entry.error.as_ref().map(|error| format!(": {error}")));
        let delivered =
            entry.delivered.iter().map(|output| format!("  sent {}: {}", output.id, excerpt(output.payload())));
        let heading = format!("{}{}{attempt}{error}", outcome_text(entry.event, entry.filtered_by), by(&entry.actor));
        (time(entry.at), lines([heading].into_iter().chain(work(&entry.chain, &entry.log)).chain(delivered)))
    });
    output::line("")?;
    output::fields([arrival(submission)].into_iter().chain(entries))
}

fn expectation(it: &Expectation) -> String {
    let more = match (it.answer.filter(|_| it.message.is_some()), it.due_at) {
        (Some(answer), _) => format!(" by {answer}"),
        (None, due_at) => or_blank(due_at.map(|at| format!(", due {}", time(at)))),
    };
    format!("{}: {}{more}{}", it.title(), it.state, or_blank(it.reason.as_ref().map(|reason| format!(": {reason}"))))
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.collect::<Vec<_>>().join("\n")
}

/// The rules of a chain, and what they logged.
fn work(chain: &[ChainLink], log: &[LogLine]) -> impl Iterator<Item = String> {
    let link = |link: &ChainLink| {
        let is_hash = link.library_hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        let library = if is_hash { format!("library {:.12}", link.library_hash) } else { link.library_hash.clone() };
        let resources: String =
            link.resources.iter().map(|(name, revision)| format!("; {name}, revision {revision}")).collect();
        format!("  rule {}, revision {}: {} ({library}{resources})", link.rule, link.revision, link.class)
    };
    chain
        .iter()
        .map(link)
        .chain(log.iter().map(|line| format!("  {:?} from rule {}: {}", line.level, line.rule, line.text)))
}

fn excerpt(payload: &[u8]) -> String {
    match payload.get(..SHOWN_BYTES).filter(|start| start.len() < payload.len()) {
        Some(start) => format!("{}… ({} bytes in all)", String::from_utf8_lossy(start), payload.len()),
        None if payload.is_empty() => "(empty)".to_owned(),
        None => String::from_utf8_lossy(payload).into_owned(),
    }
}
