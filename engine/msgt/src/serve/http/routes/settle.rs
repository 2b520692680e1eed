//! Ends and extends leases, by their tokens.

use std::collections::HashMap;

use message_transform::{Error, LeaseToken, MessageFilter, QueueName, Verdict};
use serde::Deserialize;

use super::MAX_BATCH;
use super::prelude::*;

const TOKEN: Argument = Argument::text("token", "The delivery's token.").required();
const REASON: Argument = Argument::text("reason", "Why, for the audit trail.");
const AFTER: Argument = Argument::text("after", "The wait, such as 5m, in place of the queue's backoff.");
const VERDICT: Argument = Argument::text("verdict", "").required();

pub fn routes() -> Vec<Route> {
    let routes = [
        Route::new("ack", "POST /v1/ack", |call| one(call, "ack"), Json("Settled"))
            .summary("Say that a delivery is dealt with.")
            .takes([TOKEN]),
        Route::new("retry", "POST /v1/retry", |call| one(call, "retry"), Json("Settled"))
            .summary("Ask for another attempt. The message fails if this was its last.")
            .takes([TOKEN, REASON, AFTER]),
        Route::new("fail", "POST /v1/fail", |call| one(call, "fail"), Json("Settled"))
            .summary("Fail a delivery for good.")
            .takes([TOKEN, REASON]),
        Route::new("release", "POST /v1/release", |call| one(call, "release"), Json("Settled"))
            .summary("Hand a delivery back untried, at no cost of an attempt.")
            .takes([TOKEN]),
        Route::new("extend", "POST /v1/extend", extend, Json("Settled"))
            .summary("Keep a lease for longer.")
            .takes([TOKEN, Argument::text("by", "It ends this long from now. The default is the queue's lease.")]),
        Route::new("settle", "POST /v1/settle", batch, List("results", "SettleResult"))
            .summary("End many leases in one commit, each with its own outcome.")
            .body(List("verdicts", "Verdict")),
    ];
    routes.map(|route| route.role(Role::Consume)).into()
}

fn verdict(word: &str, arguments: &Arguments) -> Result<(LeaseToken, Verdict)> {
    let given = arguments.text("reason").filter(|reason| !reason.is_empty());
    // PostgreSQL's text can hold no NUL.
    let reason = format!("{:.4000}", given.unwrap_or("the consumer gave no reason")).replace('\0', " ");
    let verdict = match (word, arguments.duration("after")?) {
        ("ack", _) => Verdict::Ack,
        ("retry", None) => Verdict::Retry(reason),
        ("retry", Some(after)) => Verdict::RetryAfter(after, reason),
        ("fail", _) => Verdict::Fail(reason),
        ("release", _) => Verdict::Release,
        _ => return Err(Problem::invalid("`verdict` must be ack, retry, fail or release")),
    };
    Ok((arguments.required("token")?, verdict))
}

/// The queue of each of these messages that the caller may reach. To the caller, any other's token is simply stale.
fn queues_of(call: &Call, tokens: impl Iterator<Item = LeaseToken>) -> Result<HashMap<i64, QueueName>> {
    let mut filter = MessageFilter::default();
    filter.ids = Some(tokens.map(|token| token.message()).collect());
    let messages = call.engine().messages(&filter)?.into_iter();
    Ok(messages
        .map(|it| (it.id, QueueName::from(&it.envelope)))
        .filter(|(_, queue)| call.reaches_queue(queue))
        .collect())
}

fn settle(call: &Call, verdicts: Vec<(LeaseToken, Verdict)>) -> Result<Vec<Result<Value>>> {
    let queues = queues_of(call, verdicts.iter().map(|(token, _)| *token))?;
    let own = verdicts
        .iter()
        .filter_map(|(token, verdict)| Some((queues.get(&token.message())?.clone(), *token, verdict.clone())));
    let mut states = call.server.node.settle(&own.collect::<Vec<_>>())?.into_iter();
    let result = |id: i64| {
        let state = queues.get(&id).and_then(|_| states.next()).unwrap_or(Err(Error::StaleToken(id)))?;
        Ok(json!({"id": id, "state": state}))
    };
    Ok(verdicts.iter().map(|(token, _)| token.message()).map(result).collect())
}

fn one(call: Call, word: &str) -> Result<Reply> {
    Reply::json(settle(&call, vec![verdict(word, &call.arguments)?])?.swap_remove(0)?)
}

fn extend(call: Call) -> Result<Reply> {
    let token: LeaseToken = call.arguments.required("token")?;
    if queues_of(&call, [token].into_iter())?.is_empty() {
        return Err(Error::StaleToken(token.message()).into());
    }
    call.engine().extend(token, call.arguments.duration("by")?)?;
    Reply::json(json!({"id": token.message(), "state": "leased"}))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Batch {
    verdicts: Vec<Arguments>,
}

fn batch(call: Call) -> Result<Reply> {
    let Batch { verdicts } = call.json()?;
    if verdicts.len() > MAX_BATCH {
        return Err(Problem::too_large(format_args!("a batch can have at most {MAX_BATCH} verdicts")));
    }
    let read = |(at, mut arguments): (usize, Arguments)| {
        arguments.0.retain(|(_, value)| !value.is_empty());
        let checked = arguments.check(&[TOKEN, VERDICT, REASON, AFTER]);
        let verdict = checked.and_then(|()| verdict(arguments.text("verdict").unwrap_or_default(), &arguments));
        verdict.map_err(|problem| problem.within(format_args!("verdicts[{at}]")))
    };
    Reply::results(settle(&call, verdicts.into_iter().enumerate().map(read).collect::<Result<_>>()?)?)
}
