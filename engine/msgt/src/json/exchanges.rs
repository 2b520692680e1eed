//! The JSON forms of searches, traces, expectations and batches.

use std::collections::{BTreeMap, BTreeSet};

use message_transform::ExpectationState::{self, Open, Overdue, Rejected, Unmatched};
use message_transform::{BatchInfo, Expectation, MessageDetails, Search, TraceEntry};
use serde_json::{Value, json};

use super::merged;

/// The expectations that listings show unless asked for others.
pub const UNSETTLED: [ExpectationState; 4] = [Open, Overdue, Rejected, Unmatched];

/// All that a message can be found by: the values of each name.
pub fn references(message: &MessageDetails) -> BTreeMap<String, BTreeSet<String>> {
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, value) in message.references.iter().cloned() {
        all.entry(name).or_default().insert(value);
    }
    all
}

pub fn expectation(it: &Expectation) -> Value {
    let own = json!({
        "id": it.id,
        "name": it.name,
        "key": it.key,
        "state": it.state,
        "message": it.message,
        "opened_at": it.opened_at,
        "due_at": it.due_at,
        "answer": it.answer,
        "answered_at": it.answered_at,
        "reason": it.reason,
    });
    merged(own, &it.queue)
}

pub fn batch(BatchInfo { id, queue, first_message, members, size, is_open, due_at, .. }: &BatchInfo) -> Value {
    merged(
        json!({"id": id, "first_message": first_message, "members": members, "size": size, "open": is_open, "due_at": due_at}),
        queue,
    )
}

pub fn trace_entry(TraceEntry { at, event, queue, message, submission, text, .. }: &TraceEntry) -> Value {
    merged(json!({"at": at, "event": event, "message": message, "submission": submission, "text": text}), queue)
}

pub fn search(Search { messages, journal, before, reached, .. }: &Search) -> Value {
    json!({
        "messages": messages.iter().map(super::summary).collect::<Vec<_>>(),
        "journal": journal.iter().map(super::insight::submission).collect::<Vec<_>>(),
        "before": before,
        "reached": reached,
    })
}
