//! `msgt messages retry`, `redeliver`, `expedite`, `skip` and `purge`, and `submissions purge`.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use message_transform::{Engine, MessageDetails, MessageFilter, Remedy, State, SubmissionOutcome};
use serde_json::json;

use super::{Choice, find_message, find_submission};
use crate::print::output::{self, count};
use crate::print::report::{self, Exit, Problem};

pub fn apply(engine: &Engine, remedy: Remedy, choice: &Choice) -> Result<Exit> {
    let mut filter = choice.filter(engine)?;
    let found = engine.count_recoverable(remedy, &filter)?;
    let action = format!("{remedy} {}", count(found as usize, "message"));
    if choice.dry_run {
        return choice.print_dry_run(&action, found);
    }
    if matches!(remedy, Remedy::Skip | Remedy::Purge) {
        warn_of_tried_batches(engine, &filter)?;
    }
    if remedy != Remedy::Retry {
        choice.confirm_bulk(&action, found, &mut filter)?;
    }
    let (mut left, mut done, mut printed) = (BTreeSet::from_iter(choice.ids()), 0, Ok(()));
    let progress = report::progress(None);
    let outcome = engine.recover(remedy, &filter, |ids| {
        done += ids.len();
        ids.iter().for_each(|id| _ = left.remove(id));
        progress.set_message(format!("{done} of {found}"));
        if choice.form.json && printed.is_ok() {
            printed = output::json_lines(ids.iter().map(|id| json!({"id": id, "remedy": remedy})));
        }
    });
    drop(progress);
    let result = match remedy {
        Remedy::Skip => "skipped",
        Remedy::Purge => "purged",
        Remedy::Expedite => "ready now",
        _ => "ready again",
    };
    let summary = format!("{} {result}", count(done, "message"));
    outcome.with_context(|| format!("stopped with {summary}"))?;
    if choice.form.json { printed } else { output::line(summary) }?;

    if choice.ids().is_empty()
        && remedy.states().contains(&State::Leased)
        && filter.state.is_none_or(|it| it == State::Leased)
    {
        (filter.state, filter.limit) = (Some(State::Leased), None);
        if let leased @ 1.. = engine.count_messages(&filter)? {
            report::warning(format_args!("left alone: {} that a consumer has", count(leased as usize, "message")));
        }
    }
    let refuse = |id| match find_message(engine, id) {
        Ok(message) => Problem::new(Exit::Error, format!("message {id} {}", objection(remedy, &message))).print(),
        Err(error) => report::error(&error),
    };
    Ok(left.into_iter().map(refuse).max().unwrap_or_default())
}

/// A batch that loses a member gets a new key, so a receiver that has had part of it cannot tell the repeat.
fn warn_of_tried_batches(engine: &Engine, filter: &MessageFilter) -> Result<()> {
    for batch in engine.batches()?.iter().filter(|batch| !batch.is_open && batch.due_at.is_none()) {
        let mut members = filter.clone();
        if *members.batch.get_or_insert(batch.id) == batch.id
            && (1..batch.members).contains(&engine.count_messages(&members)?)
        {
            report::warning(format_args!(
                "batch {} has been tried, and the rest of it will go with a new key and new control numbers; also skip \
                 those that a receiver already has",
                batch.id
            ));
        }
    }
    Ok(())
}

/// Why a remedy passed over a message that was named.
fn objection(remedy: Remedy, MessageDetails { summary, submission, .. }: &MessageDetails) -> String {
    match (remedy.states(), summary.state, submission.summary.replayed_as) {
        ([wanted], state, _) if state != *wanted => format!("is {state}, not {wanted}"),
        (states, state, _) if !states.contains(&state) => format!("is already {state}"),
        (_, State::Leased, _) => "is with a consumer; try again once its lease has ended".to_owned(),
        (_, _, Some(replay)) if remedy == Remedy::Redeliver => format!("was replaced by a replay, submission {replay}"),
        _ => "does not pass the filters".to_owned(),
    }
}

pub fn purge_journal(engine: &Engine, choice: &Choice) -> Result<Exit> {
    let mut filter = choice.filter(engine)?;
    filter.journalled = true;
    for id in choice.ids() {
        if find_submission(engine, id)?.summary.outcome == SubmissionOutcome::Queued {
            let problem =
                Problem::new(Exit::Error, format!("submission {id} was queued, and goes with its last message"));
            return Err(problem.help(format!("`msgt messages purge --submission {id}` purges those")).into());
        }
    }
    let found = engine.count_submissions(&filter)?;
    let action = format!("purge {}", count(found as usize, "submission"));
    if choice.dry_run {
        return choice.print_dry_run(&action, found);
    }
    choice.confirm_bulk(&action, found, &mut filter)?;
    let purged = engine.purge_journal(&filter)?;
    match choice.form.json {
        true => output::json_lines([json!({"count": purged})]),
        false => output::line(format_args!("{} purged", count(purged as usize, "submission"))),
    }
    .map(|()| Exit::Done)
}
