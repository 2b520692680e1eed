//! Dry runs: explain, preview and lint. They store nothing.

use std::ops::ControlFlow;

use message_transform::{Explanation, Finding};

use super::enqueue::{self, PAYLOAD};
use super::messages::{self, PAGE, own_message, own_submission};
use super::prelude::*;
use super::rule_files::{self, FILE, READING};
use crate::json;

const MISSES: Argument =
    Argument::integer("misses", "The most rules to list that did not match, nearest first. The default is 50.");
/// Each has its payloads several times over. The totals count them all.
const MOST_DIFFERENCES: usize = 100;

pub fn routes() -> Vec<Route> {
    let of_message = |call: Call| explained(&call, call.engine().explain_message(own_message(&call)?)?);
    let of_submission = |call: Call| explained(&call, call.engine().explain_submission(own_submission(&call)?)?);
    let lint = |call: Call| findings(&call.engine().lint(call.scope)?);
    vec![
        Route::new("explain", "POST /v1/explain", explain, Json("Explanation"))
            .summary("Show what each rule would do to a message, and why each other one does not match.")
            .takes(enqueue::envelope().chain([QUEUE, MISSES]))
            .body(PAYLOAD),
        Route::new("explainMessage", "POST /v1/messages/{id}/explain", of_message, Json("Explanation"))
            .summary("Explain a stored message under today's rules.")
            .takes([MISSES]),
        Route::new("explainSubmission", "POST /v1/submissions/{id}/explain", of_submission, Json("Explanation"))
            .summary("Explain a submission, as it was received, under today's rules.")
            .takes([MISSES]),
        Route::new("previewRules", "POST /v1/rules/preview", preview, Json("Preview"))
            .summary("Run a page of past submissions, by default the newest, through today's rules and a file's.")
            .takes(messages::selectors().chain(PAGE).chain(READING))
            .body(FILE),
        Route::new("lintRules", "GET /v1/rules/lint", lint, List("findings", "Finding"))
            .summary("What is or may be wrong with the rules in force."),
        Route::new("lintFile", "POST /v1/rules/lint", lint_file, List("findings", "Finding"))
            .summary("The same for a file, as if it held all the rules.")
            .takes(READING)
            .body(FILE),
    ]
}

fn explained(call: &Call, explanation: Explanation) -> Result<Reply> {
    Reply::json(json::insight::explanation(&explanation, call.arguments.parse(MISSES.name)?.unwrap_or(50)))
}

fn explain(mut call: Call) -> Result<Reply> {
    let payload = std::mem::take(&mut call.body);
    let (_, message) = enqueue::submission(&call, &call.arguments, payload)?;
    explained(&call, call.engine().explain(message)?)
}

fn preview(call: Call) -> Result<Reply> {
    let ((file, import), mut page, mut differences) = (rule_files::read(&call)?, messages::page(&call)?, Vec::new());
    page.newest_first = call.arguments.parse("newest_first")?.unwrap_or(true);
    let outcome = call.engine().preview(&file.rules, import, &page, |difference| {
        differences.extend((differences.len() < MOST_DIFFERENCES).then(|| json::insight::difference(&difference)));
        ControlFlow::Continue(())
    });
    let totals = json::insight::preview(&rule_files::judged(file, outcome)?);
    Reply::json(json::merged(totals, json!({"differences": differences})))
}

fn findings(found: &[Finding]) -> Result<Reply> {
    Reply::list("findings", found.iter().map(json::insight::finding))
}

fn lint_file(call: Call) -> Result<Reply> {
    let (file, _) = rule_files::read(&call)?;
    let outcome = call.engine().lint_definitions(&file.rules);
    findings(&rule_files::judged(file, outcome)?)
}
