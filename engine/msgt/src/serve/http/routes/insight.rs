//! Dry runs: explain, preview and lint. They store nothing.

use std::ops::ControlFlow;

use message_transform::{Difference, Explanation, Finding, MessageFilter, Preview};

use super::enqueue::{self, PAYLOAD};
use super::messages::{self, PAGE, own_message, own_submission};
use super::prelude::*;
use super::rule_files::{self, FILE, READING};
use super::rules::{self, EDITED};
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
        Route::new("previewRule", "POST /v1/rules/preview-one", preview_rule, Json("Preview"))
            .summary("The same for one new or edited rule, following messages that are forwarded.")
            .takes(messages::selectors().filter(|it| it.name != EDITED.name).chain(PAGE).chain([EDITED]))
            .body(Json("RuleFields")),
        Route::new("previewResource", "POST /v1/resources/{name}/preview", preview_resource, Json("Preview"))
            .summary("The same for new bytes in a resource file.")
            .takes(messages::selectors().chain(PAGE))
            .body(Bytes("The file.")),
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

type Report<'a> = &'a mut dyn FnMut(Difference) -> ControlFlow<()>;

/// Answers with what `run` finds in a page of submissions.
fn previewed(
    call: &Call,
    mut page: MessageFilter,
    run: impl FnOnce(&MessageFilter, Report) -> Result<Preview>,
) -> Result<Reply> {
    page.newest_first = call.arguments.parse("newest_first")?.unwrap_or(true);
    let mut differences = Vec::new();
    let mut affected = Vec::new();
    let preview = run(&page, &mut |difference| {
        differences.extend((differences.len() < MOST_DIFFERENCES).then(|| json::insight::difference(&difference)));
        affected.push(json::insight::affected(&difference));
        ControlFlow::Continue(())
    })?;
    let details = json!({"differences": differences, "affected": affected});
    Reply::json(json::merged(json::insight::preview_by_partner(&preview), details))
}

fn preview(call: Call) -> Result<Reply> {
    let (file, import) = rule_files::read(&call)?;
    previewed(&call, messages::page(&call)?, |page, report| {
        let outcome = call.engine().preview(&file.rules, import, page, report);
        rule_files::judged(file, outcome)
    })
}

fn preview_rule(call: Call) -> Result<Reply> {
    let mut page = messages::page(&call)?;
    // Here `rule` names the edited rule, and selects nothing.
    let id = page.rule.take();
    let rule = rules::draft(&call, id)?;
    previewed(&call, page, |page, report| Ok(call.engine().preview_rule(id, rule, page, report)?))
}

fn preview_resource(mut call: Call) -> Result<Reply> {
    let name: String = call.arguments.required("name")?;
    let content = std::mem::take(&mut call.body);
    previewed(&call, messages::page(&call)?, |page, report| {
        Ok(call.engine().preview_resource(call.value_chain(), &name, content, page, report)?)
    })
}

fn findings(found: &[Finding]) -> Result<Reply> {
    Reply::list("findings", found.iter().map(json::insight::finding))
}

fn lint_file(call: Call) -> Result<Reply> {
    let (file, _) = rule_files::read(&call)?;
    let outcome = call.engine().lint_definitions(&file.rules);
    findings(&rule_files::judged(file, outcome)?)
}
