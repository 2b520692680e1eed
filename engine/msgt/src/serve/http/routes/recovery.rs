//! What operators do about messages and submissions that went wrong.

use std::ops::ControlFlow;

use message_transform::{MessageFilter, Remedy, ReplayOptions};

use super::enqueue::PAYLOAD;
use super::messages::{self, PAGE, own_message, own_submission, selectors};
use super::prelude::*;
use crate::json;

const ALL: Argument = Argument::flag("all", "Take them all. Without it, some other argument must select.");
const DRY_RUN: Argument = Argument::flag("dry_run", "Only count.");
const RESENT: Argument = Argument::flag("again", "Go ahead although it failed and its id has been accepted since.");
const REPEAT_PORTS: Argument =
    Argument::flag("repeat_ports", "Send to ports again what went there before, such as an acknowledgement.");
const AGAIN: Argument = Argument::flag("again", "Also take replays, and failed ones whose id has been accepted since.");

pub fn routes() -> Vec<Route> {
    let counted = |name, target, handler| {
        Route::new(name, target, handler, Json("Count")).takes(selectors().chain([ALL, DRY_RUN]))
    };
    vec![
        counted("retryMessages", "POST /v1/messages/retry", |call| recover(&call, Remedy::Retry))
            .summary("Make failed messages ready, with all their attempts."),
        counted("redeliverMessages", "POST /v1/messages/redeliver", |call| recover(&call, Remedy::Redeliver))
            .summary("Make done messages ready, to pass through today's Dequeue rules."),
        counted("expediteMessages", "POST /v1/messages/expedite", |call| recover(&call, Remedy::Expedite))
            .summary("Make waiting messages ready now."),
        counted("skipMessages", "POST /v1/messages/skip", |call| recover(&call, Remedy::Skip))
            .summary("Mark messages as done without delivering them."),
        counted("purgeMessages", "POST /v1/messages/purge", |call| recover(&call, Remedy::Purge))
            .summary("Delete messages with their audit trails."),
        counted("purgeJournal", "POST /v1/submissions/purge", purge_journal)
            .summary("Delete submissions that were filtered or failed."),
        Route::new(
            "replaySubmission",
            "POST /v1/submissions/{id}/replay",
            |call| replay_one(&call, None),
            Json("Replayed"),
        )
        .summary("Run a submission through today's Enqueue rules, and cancel its undelivered messages.")
        .takes([REPEAT_PORTS, RESENT]),
        Route::new("correctSubmission", "POST /v1/submissions/{id}/correct", correct, Json("Replayed"))
            .summary("Replay a submission with a corrected payload.")
            .takes([REPEAT_PORTS, RESENT])
            .body(PAYLOAD),
        Route::new("correctMessage", "POST /v1/messages/{id}/correct", correct_message, Json("Replayed"))
            .summary("Put a corrected payload in the place of one message, and leave the rest of its submission alone.")
            .body(PAYLOAD),
        Route::new("planReplay", "POST /v1/submissions/{id}/plan-replay", plan_replay, Json("ReplayPlan"))
            .summary("Say what a replay would queue, cancel and repeat. A payload that is not empty is its correction.")
            .takes([REPEAT_PORTS])
            .body(PAYLOAD),
        Route::new("planCorrection", "POST /v1/messages/{id}/plan-correction", plan_correction, Json("ReplayPlan"))
            .summary("The same for the correction of one message.")
            .body(PAYLOAD),
        Route::new("replaySubmissions", "POST /v1/submissions/replay", replay_page, List("results", "ReplayResult"))
            .summary("Replay a page of the submissions that have not been replayed, each with its own outcome.")
            .takes(selectors().chain(PAGE).chain([ALL, REPEAT_PORTS, AGAIN])),
    ]
}

/// Refuses a filter that takes everything by accident.
fn deliberate(call: &Call, filter: MessageFilter) -> Result<MessageFilter> {
    let selects =
        selectors().any(|selector| selector.kind != "boolean" && call.arguments.text(selector.name).is_some());
    match selects || filter.journalled || call.arguments.flag(ALL.name)? {
        true => Ok(filter),
        false => Err(Problem::invalid("nothing selects: give `id`, `queue` or the like, or else `all=true`")),
    }
}

fn recover(call: &Call, remedy: Remedy) -> Result<Reply> {
    let filter = deliberate(call, messages::filter(call)?)?;
    let count = match call.arguments.flag(DRY_RUN.name)? {
        true => call.engine().count_recoverable(remedy, &filter)?,
        false => call.operator().recover(remedy, &filter, |_| {})?,
    };
    Reply::json(json!({"count": count}))
}

fn purge_journal(call: Call) -> Result<Reply> {
    let mut filter = deliberate(&call, messages::filter(&call)?)?;
    filter.journalled = true;
    let count = match call.arguments.flag(DRY_RUN.name)? {
        true => call.engine().count_submissions(&filter)?,
        false => call.engine().purge_journal(&filter)?,
    };
    Reply::json(json!({"count": count}))
}

fn replay_options(call: &Call) -> Result<ReplayOptions> {
    let mut replay = ReplayOptions::default();
    (replay.repeat_ports, replay.again) = (call.arguments.flag(REPEAT_PORTS.name)?, call.arguments.flag(AGAIN.name)?);
    replay.unless_resent = !replay.again;
    Ok(replay)
}

fn replay_one(call: &Call, corrected: Option<Vec<u8>>) -> Result<Reply> {
    let id = own_submission(call)?;
    Reply::json(json::insight::replayed(id, &Ok(call.operator().replay(id, corrected, replay_options(call)?)?)))
}

fn correct(mut call: Call) -> Result<Reply> {
    let payload = std::mem::take(&mut call.body);
    replay_one(&call, Some(payload))
}

fn correct_message(mut call: Call) -> Result<Reply> {
    let payload = std::mem::take(&mut call.body);
    let replayed = call.operator().correct(own_message(&call)?, payload)?;
    Reply::json(json::insight::replayed(replayed.enqueued.submission, &Ok(replayed)))
}

fn plan_replay(mut call: Call) -> Result<Reply> {
    let corrected = Some(std::mem::take(&mut call.body)).filter(|payload| !payload.is_empty());
    let plan = call.engine().plan_replay(own_submission(&call)?, corrected, replay_options(&call)?)?;
    Reply::json(json::insight::replay_plan(&plan))
}

fn plan_correction(mut call: Call) -> Result<Reply> {
    let payload = std::mem::take(&mut call.body);
    Reply::json(json::insight::replay_plan(&call.engine().plan_correction(own_message(&call)?, payload)?))
}

fn replay_page(call: Call) -> Result<Reply> {
    let (page, mut results) = (deliberate(&call, messages::page(&call)?)?, Vec::new());
    call.operator().replay_all(&page, replay_options(&call)?, |submission, result| {
        let refusal = |error| Problem::from(error).with(json!({"replay_of": submission.id}));
        results.push(result.map(|replayed| json::insight::replayed(submission.id, &Ok(replayed))).map_err(refusal));
        ControlFlow::Continue(())
    })?;
    Reply::results(results)
}
