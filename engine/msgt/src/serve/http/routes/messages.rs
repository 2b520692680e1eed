//! Finds and shows messages and submissions.

use message_transform::{Engine, Key, MessageFilter};

use super::prelude::*;
use crate::args::filter::Outcome;
use crate::args::values;
use crate::json;

const DEFAULT_PAGE: usize = 100;
const LARGEST_PAGE: usize = 1000;

/// What narrows a filter.
pub fn selectors() -> impl Iterator<Item = Argument> {
    let own = [
        Argument::integer("id", "Only these.").repeated(),
        Argument::text("queue", "Only those in this queue."),
        Argument::text("state", "ready, leased, waiting, held, done or failed."),
        Argument::text(
            "outcome",
            "Of a message: delivered, filtered, routed, skipped or cancelled. Of a submission: queued, filtered or failed.",
        ),
        Argument::flag("journal", "Only submissions that were filtered or failed for good."),
        Argument::integer("submission", "Only those of this submission."),
        Argument::text("sender", "Only those from this sender."),
        Argument::text("sender_id", "Only those with this id of their sender's."),
        Argument::text("interface", "Only those with this inbound or outbound interface."),
        Argument::text("order_key", "Only those with this order key."),
        Argument::text("reference", "Only those with this reference, as NAME=VALUE or a value alone.").repeated(),
        Argument::text("contains", "Only those with this text in their payload or original. This reads them all."),
        Argument::text("file_name", "Only those with this text in their file name or source path."),
        Argument::text("metadata", "Only those with this entry of their own or their source's, as NAME=VALUE.")
            .repeated(),
        Argument::integer("batch", "Only the members of this batch."),
        Argument::text("since", "Only those stored at this time (RFC 3339) or later."),
        Argument::text("until", "Only those stored before this time."),
        Argument::text("error", "Only those whose error has this text in it."),
        Argument::integer("rule", "Only those on which this rule ran."),
        Argument::integer("revision", "Only those on which this revision of a rule ran."),
    ];
    own.into_iter().chain(Argument::keys())
}

pub const PAGE: [Argument; 4] = [
    Argument::integer("after", "Only those with a higher id."),
    Argument::integer("before", "Only those with a lower id."),
    Argument::flag("newest_first", "Start from the highest id."),
    Argument::integer("limit", "At most this many: 100 by default, and up to 1000."),
];

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("listMessages", "GET /v1/messages", list, List("messages", "Message"))
            .summary("List a page of stored messages, by id.")
            .takes(selectors().chain(PAGE)),
        Route::new("showMessage", "GET /v1/messages/{id}", show, Json("MessageDetails"))
            .summary("Show a message with its payload, its original and its audit trail."),
        Route::new("listSubmissions", "GET /v1/submissions", list_submissions, List("submissions", "Submission"))
            .summary("List a page of submissions, by id, whether they were queued or are in the journal.")
            .takes(selectors().chain(PAGE)),
        Route::new("showSubmission", "GET /v1/submissions/{id}", show_submission, Json("SubmissionDetails"))
            .summary("Show a submission as it was received."),
    ]
}

/// Confined to the caller's value chain.
pub fn filter(call: &Call) -> Result<MessageFilter> {
    let (given, mut filter) = (&call.arguments, MessageFilter::default());
    // An unset variable in a caller's script must not widen what it purges.
    if let Some(empty) = selectors().find(|selector| given.all(selector.name).any(str::is_empty)) {
        return Err(Problem::invalid(format_args!("`{}` is empty", empty.name)));
    }
    filter.value_chain = call.scope;
    filter.ids = Some(given.read_all("id", str::parse)?).filter(|ids| !ids.is_empty());
    (filter.queue, filter.state) = (given.parse("queue")?, given.parse("state")?);
    given.parse::<Outcome>("outcome")?.iter().for_each(|outcome| outcome.narrow(&mut filter));
    (filter.journalled, filter.submission) = (given.flag("journal")?, given.parse("submission")?);
    (filter.sender, filter.sender_id) = (given.parse("sender")?, given.parse("sender_id")?);
    (filter.interface, filter.order_key) = (given.parse("interface")?, given.parse("order_key")?);
    (filter.since, filter.until, filter.error) = (given.parse("since")?, given.parse("until")?, given.parse("error")?);
    (filter.rule, filter.revision) = (given.parse("rule")?, given.parse("revision")?);
    (filter.references, filter.batch) = (given.read_all("reference", values::reference)?, given.parse("batch")?);
    (filter.contains, filter.file_name) = (given.parse("contains")?, given.parse("file_name")?);
    filter.metadata = given.read_all("metadata", values::pair)?;
    (filter.after, filter.before, filter.newest_first) =
        (given.parse("after")?, given.parse("before")?, given.flag("newest_first")?);
    for key in Key::ALL {
        filter.keys.set(key, given.text(key.name()).unwrap_or_default())?;
    }
    Ok(filter)
}

pub fn page(call: &Call) -> Result<MessageFilter> {
    let mut filter = filter(call)?;
    filter.limit = Some(page_size(call)?);
    Ok(filter)
}

pub fn page_size(call: &Call) -> Result<usize> {
    Ok(call.arguments.count("limit", LARGEST_PAGE)?.unwrap_or(DEFAULT_PAGE))
}

/// The `{id}` of the path, if it is a message of the caller's. Another value chain's looks like none at all.
pub fn own_message(call: &Call) -> Result<i64> {
    own(call, "message", Engine::count_messages)
}

pub fn own_submission(call: &Call) -> Result<i64> {
    own(call, "submission", Engine::count_submissions)
}

fn own(call: &Call, noun: &str, count: fn(&Engine, &MessageFilter) -> message_transform::Result<u64>) -> Result<i64> {
    let id = call.id()?;
    let mut filter = MessageFilter::of([id]);
    filter.value_chain = call.scope;
    match count(call.engine(), &filter)? {
        0 => Err(Problem::not_found(format_args!("there is no {noun} {id}; it may have been purged"))),
        _ => Ok(id),
    }
}

fn list(call: Call) -> Result<Reply> {
    Reply::list("messages", call.engine().messages(&page(&call)?)?.iter().map(json::summary))
}

fn show(call: Call) -> Result<Reply> {
    Reply::json(json::details(&call.engine().message(own_message(&call)?)?))
}

fn list_submissions(call: Call) -> Result<Reply> {
    Reply::list("submissions", call.engine().submissions(&page(&call)?)?.iter().map(json::insight::submission))
}

fn show_submission(call: Call) -> Result<Reply> {
    Reply::json(json::insight::submission_details(&call.engine().submission(own_submission(&call)?)?))
}
