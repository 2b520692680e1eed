//! Takes submissions.

use std::collections::BTreeMap;

use base64::Engine as _;
use message_transform::{Enqueued, Key, NewMessage, QueueName};
use message_transform_connectors::origin;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::MAX_BATCH;
use super::prelude::*;
use crate::args::values;

pub const PAYLOAD: Content = Bytes("The payload, which is taken as it is.");

/// One Network's arguments, each with ours.
const ONE_NETWORK: [(Argument, &str); 6] = [
    (Argument::text("QueueName", "The queue.").required(), "queue"),
    (Argument::text("Sender", "Who sends it.").required(), "sender"),
    (Argument::text("InboundInterface", "A routing key.").required(), "inbound_interface"),
    (Argument::text("InboundInterfaceVersion", "A routing key.").required(), "inbound_interface_version"),
    (Argument::text("Id", "The sender's id for it."), "id"),
    (Argument::text("InboundQueueEnterpriseName", "A routing key."), "inbound_queue_enterprise_name"),
];

/// All of an envelope but its queue.
pub fn envelope() -> impl Iterator<Item = Argument> {
    let own = [
        Argument::text("sender", "Who sends it. A token that is pinned to a sender implies it."),
        Argument::text("id", "The sender's id for it. A repeat is refused as a duplicate."),
        Argument::flag("outbound", "The queue fills the outbound routing keys rather than the inbound ones."),
        Argument::text("order_key", "Messages of one queue that share it are delivered strictly in order."),
        Argument::text("delay", "Keeps it from being delivered for this long, such as 90s."),
        Argument::text("type_name", "The name of its type."),
        Argument::text("file_name", "A name for it, should it become a file."),
        Argument::text("metadata", "An entry, as NAME=VALUE.").repeated(),
        Argument::text("reference", "A value by which it can be found, as NAME=VALUE.").repeated(),
    ];
    own.into_iter().chain(Argument::keys())
}

/// What a message of a batch may say, as the query may for all of them.
fn batch_envelope() -> Vec<Argument> {
    envelope().chain([Argument { is_required: false, ..QUEUE }]).collect()
}

pub fn routes() -> Vec<Route> {
    let one_network = Route::new("enqueueOneNetwork", "POST /oms/rest/queue/enqueue", one_network, Json("Enqueued"))
        .summary("Enqueue as a sender to One Network does. Other arguments are ignored.")
        .takes(ONE_NETWORK.map(|(theirs, _)| theirs));
    let routes = [
        Route::new("enqueue", "POST /v1/enqueue", enqueue, Json("Enqueued"))
            .summary("Run the Enqueue rules on one submission. It is on disk by the time of the answer.")
            .takes(envelope().chain([QUEUE]))
            .body(PAYLOAD),
        Route::new("enqueueBatch", "POST /v1/enqueue/batch", batch, List("results", "EnqueueResult"))
            .summary("Enqueue many in one commit, each with its own outcome. The query holds what they share.")
            .takes(batch_envelope().into_iter().filter(|argument| argument.name != "id"))
            .body(List("messages", "NewMessage")),
        Route { ignores_other_arguments: true, ..one_network }.body(PAYLOAD),
    ];
    routes.map(|route| route.role(Role::Produce)).into()
}

/// The submission that `arguments` describe, if the caller may make it.
pub fn submission(call: &Call, arguments: &Arguments, payload: Vec<u8>) -> Result<(QueueName, NewMessage)> {
    let (queue, text) = (call.queue_in(arguments)?, |name| arguments.text(name).unwrap_or_default());
    let sender = match call.grant().and_then(|grant| grant.sender.as_deref()) {
        Some(own) if ![own, ""].contains(&text("sender")) => {
            return Err(Problem::forbidden(format_args!("the token is for the sender `{own}`")));
        }
        own => own.unwrap_or(text("sender")),
    };
    // Rules tell queues apart by these keys, so naming another would be as good as sending to it.
    for key in [Key::InboundQueueName, Key::OutboundQueueName].map(Key::name) {
        if !text(key).is_empty() && call.grant().is_some_and(|grant| !grant.covers(text(key))) {
            return Err(Problem::forbidden(format_args!("`{key}` names a queue that the token is not for")));
        }
    }
    let mut message = NewMessage::new(&queue, payload)
        .sender(sender)
        .id(text("id"))
        .order_key(text("order_key"))
        .type_name(text("type_name"))
        .file_name(text("file_name"))
        .delay(arguments.duration("delay")?.unwrap_or_default());
    message = Key::ALL.into_iter().fold(message, |message, key| message.key(key, text(key.name())));
    if let Some(address) = call.ends.map(|ends| ends.local) {
        message = message.source(origin([
            ("BindAddress", address.ip().to_canonical().to_string()),
            ("BindPort", address.port().to_string()),
        ]));
    }
    let metadata = arguments.read_all("metadata", values::pair)?;
    message = metadata.into_iter().fold(message, |message, (name, value)| message.metadata(name, value));
    let references = arguments.read_all("reference", values::pair)?;
    message = references.iter().fold(message, |message, (name, value)| message.reference(name, value));
    Ok((queue, if arguments.flag("outbound")? { message.outbound() } else { message }))
}

fn outcome(result: message_transform::Result<Enqueued>) -> Result<Value> {
    Ok(json::enqueued(&Ok(result?)))
}

fn enqueue(mut call: Call) -> Result<Reply> {
    let payload = std::mem::take(&mut call.body);
    let (queue, mut message) = submission(&call, &call.arguments, payload)?;
    if let (Some(key), None | Some("")) = (call.headers.get("idempotency-key"), call.arguments.text("id")) {
        let key = key.to_str().map_err(|_| Problem::invalid("`Idempotency-Key` is not ASCII"))?;
        // It is meant to be quoted, and often is not.
        message = message.id(key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(key));
    }
    Reply::json(outcome(call.server.node.enqueue(queue, message))?)
}

fn one_network(mut call: Call) -> Result<Reply> {
    for (name, _) in &mut call.arguments.0 {
        if let Some((_, ours)) = ONE_NETWORK.iter().find(|(theirs, _)| theirs.name == name) {
            *name = (*ours).to_owned();
        }
    }
    enqueue(call)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Batch<'a> {
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
}

/// The members of a batch's message that are no arguments.
#[derive(Deserialize)]
struct Contents {
    payload: Option<String>,
    payload_base64: Option<String>,
    metadata: Option<BTreeMap<String, String>>,
    references: Option<BTreeMap<String, Vec<String>>>,
}

fn batch(call: Call) -> Result<Reply> {
    let (Batch { messages }, known) = (call.json()?, batch_envelope());
    if messages.len() > MAX_BATCH {
        return Err(Problem::too_large(format_args!("a batch can have at most {MAX_BATCH} messages")));
    }
    let read = |(at, message): (usize, &RawValue)| {
        batch_submission(&call, &known, message.get()).map_err(|problem| problem.within(format_args!("messages[{at}]")))
    };
    let submissions = messages.into_iter().enumerate().map(read).collect::<Result<_>>()?;
    Reply::results(call.server.node.enqueue_batch(submissions).into_iter().map(outcome).collect())
}

fn batch_submission(call: &Call, known: &[Argument], object: &str) -> Result<(QueueName, NewMessage)> {
    let unreadable = |why| Problem::invalid(format_args!("{why:.300}"));
    let mut own: Arguments = serde_json::from_str(object).map_err(unreadable)?;
    let Contents { payload, payload_base64, metadata, references } =
        serde_json::from_str(object).map_err(unreadable)?;
    let payload = match (payload, payload_base64) {
        (Some(text), None) => text.into_bytes(),
        (None, Some(encoded)) => base64::prelude::BASE64_STANDARD.decode(encoded).map_err(Problem::invalid)?,
        _ => return Err(Problem::invalid("give one of `payload` and `payload_base64`")),
    };
    own.0.retain(|(name, value)| {
        !value.is_empty() && !["payload", "payload_base64", "metadata", "references"].contains(&name.as_str())
    });
    own.check(known)?;
    // Text may start so too, and only the JSON can tell.
    if own.0.iter().any(|(_, value)| value.starts_with(['{', '['])) {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(object).map_err(unreadable)?;
        let is_nested = |name: &String| members.get(name).is_some_and(|value| value.get().starts_with(['{', '[']));
        if let Some((name, _)) = own.0.iter().find(|(name, _)| is_nested(name)) {
            return Err(Problem::invalid(format_args!("`{name}` must be text, and not an object or a list")));
        }
    }
    let (queue, mut message) = submission(call, &Arguments([call.arguments.0.clone(), own.0].concat()), payload)?;
    for (name, values) in references.into_iter().flatten() {
        message = values.iter().fold(message, |message, value| message.reference(&name, value));
    }
    Ok((queue, metadata.into_iter().flatten().fold(message, |message, (name, value)| message.metadata(name, value))))
}
