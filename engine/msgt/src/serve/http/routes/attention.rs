//! What needs an operator: failed and held messages and refused submissions, grouped by cause.

use std::collections::BTreeMap;

use message_transform::chrono::{DateTime, Utc};
use message_transform::{MessageFilter, QueueName, State, SubmissionOutcome};
use serde::Serialize;

use super::prelude::*;

/// Of each kind, this many of the newest are grouped.
const MOST_GROUPED: usize = 1000;

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("attention", "GET /v1/attention", attention, Json("Attention"))
            .summary("Count each queue's refused submissions. For an admin, also group what went wrong by its cause.")
            .role(Role::Monitor),
    ]
}

/// One message or submission that went wrong.
struct Case {
    kind: &'static str,
    id: i64,
    queue: QueueName,
    error: String,
    at: DateTime<Utc>,
}

#[derive(Serialize)]
struct Cause {
    kind: &'static str,
    #[serde(flatten)]
    queue: QueueName,
    /// That of the newest.
    error: String,
    at: DateTime<Utc>,
    ids: Vec<i64>,
}

fn attention(call: Call) -> Result<Reply> {
    let counts = call.engine().count_refused()?.into_iter().filter(|(queue, _)| call.reaches_queue(queue));
    let refused: Vec<_> = counts.map(|(queue, count)| json::merged(json!({"count": count}), queue)).collect();
    // An error may quote a payload, which only an admin may read.
    if call.grant().is_some_and(|grant| grant.role != Role::Admin) {
        return Reply::json(json!({"refused": refused, "causes": [], "complete": false}));
    }

    let mut newest = MessageFilter::default();
    newest.value_chain = call.scope;
    newest.newest_first = true;
    newest.limit = Some(MOST_GROUPED);
    let mut refusals = newest.clone();
    refusals.journalled = true;
    refusals.outcome = Some(SubmissionOutcome::Failed);
    let journal = if refused.is_empty() { Vec::new() } else { call.engine().submissions(&refusals)? };
    let mut is_complete = journal.len() < MOST_GROUPED;
    let open = journal.into_iter().filter(|it| it.replayed_as.is_none()).map(|it| Case {
        kind: "refused",
        id: it.id,
        queue: (&it.envelope).into(),
        error: it.error.unwrap_or_default(),
        at: it.received_at,
    });
    let mut cases: Vec<Case> = open.collect();
    for state in [State::Failed, State::Held] {
        newest.state = Some(state);
        let messages = call.engine().messages(&newest)?;
        is_complete &= messages.len() < MOST_GROUPED;
        cases.extend(messages.into_iter().map(|it| Case {
            kind: state.name(),
            id: it.id,
            queue: (&it.envelope).into(),
            error: it.error.unwrap_or_default(),
            at: it.finished_at.unwrap_or(it.created_at),
        }));
    }
    Reply::json(json!({"refused": refused, "causes": grouped(cases), "complete": is_complete}))
}

/// The largest group first. The cases of each kind come newest first.
fn grouped(cases: Vec<Case>) -> Vec<Cause> {
    let mut causes = BTreeMap::new();
    for Case { kind, id, queue, error, at } in cases {
        let key = (kind, queue.clone(), pattern(&error));
        causes.entry(key).or_insert(Cause { kind, queue, error, at, ids: Vec::new() }).ids.push(id);
    }
    let mut causes: Vec<Cause> = causes.into_values().collect();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.ids.len()));
    causes
}

/// An error without what differs from message to message: its name, quoted values, and words with digits.
fn pattern(error: &str) -> String {
    let of_rule =
        error.strip_prefix("rule ").and_then(|rest| Some((rest.split_once(' ')?.0, rest.split_once(": ")?.1)));
    let (rule, reason) = of_rule.unwrap_or(("", error));
    let unquoted = reason.split(['`', '"']).step_by(2);
    let words = unquoted.flat_map(str::split_whitespace).filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    [rule].into_iter().chain(words).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::pattern;

    #[test]
    fn errors_share_a_pattern_if_only_their_values_differ() {
        let of = |rule: u8, id: &str, reason: &str| {
            pattern(&format!("rule {rule} (std.Round) failed message {id} and will not retry: {reason}"))
        };
        assert_eq!(of(1, "a.csv", "line 7: `n/a` is no number"), of(1, "b.csv", "line 12: `to do` is no number"));
        assert_ne!(of(1, "a.csv", "net is missing"), of(2, "a.csv", "net is missing"));
        assert_ne!(of(1, "a.csv", "net is missing"), of(1, "a.csv", "tax is missing"));
        assert_eq!(pattern("The ERP has no article M8-40"), pattern("The ERP has no article M6-25"));
    }
}
