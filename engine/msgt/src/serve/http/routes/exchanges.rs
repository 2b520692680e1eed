//! Searches, traces, expectations and batches.

use std::time::Duration;

use message_transform::ExpectationFilter;

use super::messages::{self, PAGE};
use super::prelude::*;
use crate::args::values;

/// How long one call of a search reads.
const SEARCH_TIME: Duration = Duration::from_secs(2);

const WHICH: [Argument; 4] = [
    Argument::integer("id", "Only these.").repeated(),
    Argument::text("state", "open, overdue, accepted, rejected, closed or unmatched.").repeated(),
    Argument::text("name", "Only those with this name, such as 997."),
    Argument::text("queue", "Only those of this queue."),
];

pub fn routes() -> Vec<Route> {
    let text = Argument::text("text", "An id, a reference's value, a file name or any text.").required();
    let [after, before, _, limit] = PAGE;
    vec![
        Route::new("search", "GET /v1/search", search, Json("Search"))
            .summary("Look for a text in messages and the journal, newest first. The answer says how to go on.")
            .takes(messages::selectors().chain([text, before, limit])),
        Route::new("trace", "GET /v1/trace", trace, Json("Trace"))
            .summary("One timeline of all that has a reference.")
            .takes([Argument::text("reference", "NAME=VALUE, or a value under any name.").required()]),
        Route::new("listExpectations", "GET /v1/expectations", list, List("expectations", "Expectation"))
            .summary("List a page of expectations, by id. Without `state` or `id`, those that are neither accepted nor closed.")
            .takes(WHICH.into_iter().chain([after, limit])),
        Route::new("closeExpectations", "POST /v1/expectations/close", close, Json("Count"))
            .summary("Close expectations, so that they raise no alert.")
            .takes(WHICH),
        Route::new("listBatches", "GET /v1/batches", batches, List("batches", "Batch"))
            .summary("List the batches that have not left yet.")
            .role(Role::Monitor),
        Route::new("flushQueue", "POST /v1/queues/flush", flush, Json("Count"))
            .summary("Make a queue's open batches due now.")
            .takes([QUEUE]),
    ]
}

fn search(call: Call) -> Result<Reply> {
    let text: String = call.arguments.required("text")?;
    Reply::json(json::exchanges::search(&call.engine().search(&text, &messages::page(&call)?, SEARCH_TIME)?))
}

fn trace(call: Call) -> Result<Reply> {
    let (name, value) = call.arguments.read("reference", values::reference)?.unwrap_or_default();
    let trace = call.engine().trace(call.value_chain(), &name, &value)?;
    let entries: Vec<_> = trace.entries.iter().map(json::exchanges::trace_entry).collect();
    Reply::json(json!({"entries": entries, "complete": trace.is_complete}))
}

fn filter(call: &Call) -> Result<ExpectationFilter> {
    let (given, mut filter) = (&call.arguments, ExpectationFilter::default());
    filter.ids = Some(given.read_all("id", str::parse)?).filter(|ids| !ids.is_empty());
    filter.states = given.read_all("state", str::parse)?;
    (filter.name, filter.queue) = (given.parse("name")?, given.parse("queue")?);
    Ok(filter)
}

fn list(call: Call) -> Result<Reply> {
    let mut filter = filter(&call)?;
    if filter.states.is_empty() && filter.ids.is_none() {
        filter.states = json::exchanges::UNSETTLED.to_vec();
    }
    (filter.value_chain, filter.after, filter.limit) =
        (call.scope, call.arguments.parse("after")?, Some(messages::page_size(&call)?));
    Reply::list("expectations", call.engine().expectations(&filter)?.iter().map(json::exchanges::expectation))
}

fn close(call: Call) -> Result<Reply> {
    let mut filter = filter(&call)?;
    if filter == ExpectationFilter::default() {
        return Err(Problem::invalid("say which: give `id`, or a filter such as `state`"));
    }
    filter.value_chain = call.scope;
    Reply::json(json!({"count": call.engine().close_expectations(&filter)?.len()}))
}

fn batches(call: Call) -> Result<Reply> {
    let batches = call.engine().batches()?;
    Reply::list("batches", batches.iter().filter(|batch| call.reaches_queue(&batch.queue)).map(json::exchanges::batch))
}

fn flush(call: Call) -> Result<Reply> {
    Reply::json(json!({"count": call.engine().flush(call.queue()?)?}))
}
