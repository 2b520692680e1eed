//! The JSON forms of messages, rules and queues. Scripts rely on them: add fields, but never rename one.

pub mod exchanges;
pub mod insight;
pub mod outcomes;

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine as _;
use message_transform::{
    AuditEntry, ConnectorInfo, Enqueued, Envelope, Error, Evidence, ImportReport, Key, MessageDetails, MessageSummary,
    OutputMessage, QueueInfo, ResourceRevision, RoutingKeys, Rule, RuleRevision, Status,
};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// Bytes as the member `NAME`, or as `NAME_base64` where they are not UTF-8. For `#[serde(flatten)]`.
pub struct BytesJson<'a>(pub &'static str, pub &'a [u8]);

impl Serialize for BytesJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self(name, bytes), mut map) = (self, serializer.serialize_map(Some(1))?);
        match str::from_utf8(bytes) {
            Ok(text) => map.serialize_entry(name, text)?,
            Err(_) => {
                map.serialize_entry(&format!("{name}_base64"), &base64::prelude::BASE64_STANDARD.encode(bytes))?
            }
        }
        map.end()
    }
}

/// An envelope, for `#[serde(flatten)]`. The sender's id is `sender_id`, since `id` is ours.
#[derive(Serialize)]
pub struct EnvelopeJson<'a> {
    value_chain: i64,
    queue: &'a str,
    sender: Option<&'a str>,
    sender_id: Option<&'a str>,
    type_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    order_key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_path: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    keys: &'a RoutingKeys,
    metadata: &'a BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    references: &'a BTreeMap<String, BTreeSet<String>>,
    statuses: &'a [Status],
}

impl<'a> From<&'a Envelope> for EnvelopeJson<'a> {
    fn from(envelope: &'a Envelope) -> Self {
        Self {
            value_chain: envelope.value_chain,
            queue: &envelope.queue,
            sender: envelope.sender.as_deref(),
            sender_id: envelope.id.as_deref(),
            type_name: envelope.type_name.as_deref(),
            order_key: envelope.order_key.as_deref(),
            file_name: envelope.file_name.as_deref(),
            output_path: envelope.output_path.as_deref(),
            line: envelope.line,
            keys: &envelope.keys,
            metadata: &envelope.metadata,
            references: &envelope.references,
            statuses: &envelope.statuses,
        }
    }
}

/// A message as it is handed to a consumer.
#[derive(Serialize)]
pub struct OutputJson<'a> {
    id: &'a str,
    attempt: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<&'a str>,
    #[serde(flatten)]
    envelope: EnvelopeJson<'a>,
    #[serde(flatten)]
    payload: BytesJson<'a>,
}

impl<'a> OutputJson<'a> {
    pub fn new(message: &'a OutputMessage, attempt: u32) -> Self {
        let (envelope, payload) = (message.envelope.as_ref().into(), BytesJson("payload", message.payload()));
        Self { id: &message.id, attempt, port: message.port.as_deref(), envelope, payload }
    }
}

/// A stored message without its payload.
pub fn summary(message: &MessageSummary) -> Value {
    let own = json!({
        "id": message.id,
        "state": message.state,
        "outcome": message.outcome,
        "filtered_by": message.filtered_by,
        "attempts": message.attempts,
        "error": message.error,
        "blocked": message.blocked,
        "blocked_by": message.blocked_by,
        "batch": message.batch,
        "size": message.size,
        "submission": message.submission,
        "parent": message.parent,
        "port": message.port,
        "created_at": message.created_at,
        "due_at": message.due_at,
        "finished_at": message.finished_at,
    });
    merged(own, EnvelopeJson::from(&message.envelope))
}

/// All that is kept of a message.
pub fn details(message: &MessageDetails) -> Value {
    let entry = |entry: &AuditEntry| {
        let delivered: Vec<_> = entry.delivered.iter().map(|output| OutputJson::new(output, entry.attempt)).collect();
        json!({
            "at": entry.at,
            "attempt": entry.attempt,
            "event": entry.event,
            "actor": entry.actor,
            "filtered_by": entry.filtered_by,
            "chain": entry.chain,
            "error": entry.error,
            "log": entry.log,
            "delivered": delivered,
        })
    };
    let evidence = |it: &Evidence| merged(json!({"name": it.name, "at": it.at}), BytesJson("content", &it.content));
    let history = json!({
        "enqueue_chain": message.submission.chain,
        "enqueue_log": message.submission.log,
        "trail": message.trail.iter().map(entry).collect::<Vec<_>>(),
        "children": message.children,
        "corrected_as": message.corrected_as,
        "replayed_by": message.submission.actor,
        "replayed_as": message.submission.summary.replayed_as,
        "references": exchanges::references(message),
        "expectations": message.expectations.iter().map(exchanges::expectation).collect::<Vec<_>>(),
        "source_metadata": message.summary.envelope.source.as_deref().cloned().unwrap_or_default().metadata,
        "evidence": message.evidence.iter().map(evidence).collect::<Vec<_>>(),
    });
    let payloads = [BytesJson("payload", &message.payload), BytesJson("original", &message.submission.original)];
    payloads.into_iter().fold(merged(summary(&message.summary), history), merged)
}

/// A rule, with the names of the table's columns. `rules import` reads it.
pub fn rule(rule: &Rule) -> Value {
    let definition = &rule.definition;
    let mut form = json!({
        "id": rule.id,
        "revision": rule.revision,
        "value_chain_id": definition.value_chain,
        "transform_class": definition.class,
        "transform_on": definition.stage,
        "precedence": definition.precedence,
        "config": definition.config,
        "ports": definition.ports,
        "timeout_ms": definition.timeout.map(milliseconds),
        "enabled": definition.enabled,
        "description": definition.description,
        "rematch": definition.rematch,
    });
    for key in Key::ALL {
        let text = definition.keys.get(key);
        form[key.name()] =
            if key.is_integer() { json!(text.and_then(|id| id.parse::<i64>().ok())) } else { json!(text) };
    }
    form
}

/// A resource file as one change left it.
pub fn resource(
    ResourceRevision { value_chain, name, revision, at, size, sha256, actor, .. }: &ResourceRevision,
) -> Value {
    json!({"value_chain": value_chain, "name": name, "revision": revision, "at": at, "size": size, "sha256": sha256, "actor": actor})
}

/// A rule as one change left it.
pub fn revision(revision: &RuleRevision) -> Value {
    merged(rule(&revision.rule), json!({"action": revision.action, "at": revision.at, "actor": revision.actor}))
}

/// Each rule that an import touched, before and after.
pub fn changes(report: &ImportReport) -> impl Iterator<Item = (Option<&Rule>, Option<&Rule>)> {
    (report.added.iter().map(|rule| (None, Some(rule))))
        .chain(report.changed.iter().map(|(before, after)| (Some(before), Some(after))))
        .chain(report.removed.iter().map(|rule| (Some(rule), None)))
}

/// What an import did, a change at a time.
pub fn import(report: &ImportReport) -> impl Iterator<Item = Value> {
    changes(report).map(|(before, after)| {
        let action = if before.is_none() { "added" } else { after.map_or("removed", |_| "changed") };
        json!({"action": action, "before": before.map(rule), "after": after.map(rule)})
    })
}

/// A queue with its settings, and a count for each state.
pub fn queue(queue: &QueueInfo) -> Value {
    let settings = &queue.settings;
    let own = json!({
        "value_chain": queue.name.value_chain,
        "queue": queue.name.name,
        "blocked": queue.blocked,
        "oldest_ready_ms": queue.oldest_ready.map(milliseconds),
        "paused": settings.paused,
        "max_attempts": settings.max_attempts,
        "backoff_ms": milliseconds(settings.backoff),
        "max_backoff_ms": settings.max_backoff.map(milliseconds),
        "lease_ms": milliseconds(settings.lease),
        "retention_ms": milliseconds(settings.retention),
        "duplicate_window_ms": milliseconds(settings.duplicate_window),
        "keep_delivered": settings.keep_delivered,
        "required_classes": settings.required_classes,
        "depends_on": settings.depends_on,
        "batch_size": settings.batch_size,
        "batch_wait_ms": settings.batch_wait.map(milliseconds),
        "batch_at": settings.batch_at,
        "batch_zone": settings.batch_zone,
        "batch_by": settings.batch_by,
        "alerts": settings.alerts,
        "alert_after_ms": milliseconds(settings.alert_after),
        "expect_every_ms": settings.expect_every.map(milliseconds),
    });
    merged(own, &queue.counts)
}

fn milliseconds(duration: std::time::Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// An object with the members of another added.
pub fn merged(mut object: Value, more: impl Serialize) -> Value {
    if let (Value::Object(members), Value::Object(more)) = (&mut object, json!(more)) {
        members.extend(more);
    }
    object
}

/// What became of a submission.
pub fn enqueued(result: &Result<Enqueued, Error>) -> Value {
    match result {
        Ok(Enqueued { submission, messages, .. }) => json!({
            "outcome": if messages.is_empty() { "filtered" } else { "queued" },
            "submission": submission,
            "messages": messages.iter().map(|it| json!({"id": it.id, "queue": it.queue})).collect::<Vec<_>>(),
        }),
        Err(error @ Error::Duplicate { same_payload, .. }) => {
            json!({"outcome": "duplicate", "submission": null, "error": error.to_string(), "same_payload": same_payload})
        }
        Err(error) => json!({
            "outcome": if error.is_retryable() { "retry" } else { "failed" },
            "submission": if let Error::Transform(failure) = error { failure.submission } else { None },
            "error": error.to_string(),
        }),
    }
}

/// An access token, without its secret.
pub fn access_token(token: &message_transform::AccessToken) -> Value {
    json!({
        "name": token.name,
        "value_chain": token.grant.value_chain,
        "role": token.grant.role,
        "sender": token.grant.sender,
        "queues": token.grant.queues,
        "created_at": token.created_at,
        "revoked_at": token.revoked_at,
    })
}

/// Each counter, with the last number that it gave.
pub fn counters(counters: BTreeMap<(i64, String), u64>) -> impl Iterator<Item = Value> {
    counters
        .into_iter()
        .map(|((value_chain, name), last)| json!({"value_chain": value_chain, "name": name, "last": last}))
}

/// A source or destination on one node.
pub fn connector(connector: &ConnectorInfo) -> Value {
    let ConnectorInfo { name, kind, direction, value_chain, queue, state, since, error, host, pid, .. } = connector;
    json!({
        "name": name,
        "kind": kind,
        "direction": direction,
        "value_chain": value_chain,
        "queue": queue,
        "forwards_to": connector.forwards_to,
        "state": state,
        "since": since,
        "error": error,
        "host": host,
        "pid": pid,
    })
}
