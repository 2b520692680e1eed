//! Submits each message to another queue of its value chain, whose Enqueue rules then run on it.

use anyhow::Result;
use message_transform::{
    Enqueued, Envelope, Error, FailureKind, Key, NewMessage, OutputMessage, QueueName, RoutingKeys,
};
use serde::Deserialize;

use crate::{Context, Destination, DestinationFactory, Kind, Open, OptionInfo, Options, Outgoing, Verdict, options};

pub(crate) const DESTINATION: Kind = Kind {
    name: "queue",
    summary: "Forwards each message to another queue, whose Enqueue rules run on it.",
    options: &[&[
        OptionInfo::required("to", "A queue of the same value chain.").once_literal(),
        OptionInfo::optional("keys", "", "Routing keys that replace the message's.").once_literal(),
        OptionInfo::optional("outbound", "The message's", "Whether the new queue fills the Outbound keys.")
            .once_literal(),
    ]],
    open: Open::Destination { open, batch: 64 },
};

/// The metadata entry that counts forwards, so that queues in a circle fail a message rather than fill the disk.
const HOPS: &str = "forwarded_hops";
const MOST_HOPS: u32 = 16;
/// The metadata entry that keeps the sender's id, whose place the idempotency key takes.
const FIRST_ID: &str = "forwarded_id";
/// The metadata entry with the id of the stored message that was forwarded.
const ORIGIN: &str = "forwarded_from";

#[derive(Clone, Deserialize)]
pub(crate) struct Forward {
    #[serde(deserialize_with = "options::queue_name")]
    pub to: String,
    outbound: Option<bool>,
    #[serde(default, deserialize_with = "options::keys")]
    keys: RoutingKeys,
}

fn open(options: &mut Options) -> Result<DestinationFactory> {
    let forward: Forward = options.read()?;
    Ok(Box::new(move || Box::new(forward.clone())))
}

pub(crate) fn hops(envelope: &Envelope) -> u32 {
    envelope.metadata.get(HOPS).and_then(|hops| hops.parse().ok()).unwrap_or(0)
}

pub(crate) fn origin(envelope: &Envelope) -> Option<i64> {
    envelope.metadata.get(ORIGIN)?.parse().ok()
}

/// Why a message is not forwarded again.
pub(crate) fn circle(envelope: &Envelope) -> Option<String> {
    let hops = hops(envelope);
    (hops >= MOST_HOPS).then(|| format!("it has been forwarded {hops} times: the destinations may form a circle"))
}

impl Destination for Forward {
    fn send(&mut self, context: &Context, batch: &[Outgoing]) -> Vec<Verdict> {
        let queue = QueueName::new(batch[0].message.envelope.value_chain, &self.to);
        context.in_groups(batch, |group| {
            if let Some(reason) = circle(&group[0].message.envelope) {
                return vec![Verdict::Refused(reason)];
            }
            let together = group.iter().take_while(|it| hops(&it.message.envelope) < MOST_HOPS);
            let submission = |it: &Outgoing| {
                self.submission(it.message, &it.idempotency_key()).metadata(ORIGIN, it.delivery.id().to_string())
            };
            let results = context.enqueue(&queue, together.map(submission).collect());
            group.iter().zip(results).map(|(outgoing, result)| self.verdict(outgoing, result)).collect()
        })
    }

    /// There is nothing to connect to.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Forward {
    pub(crate) fn submission(&self, message: &OutputMessage, idempotency_key: &str) -> NewMessage {
        let envelope = &message.envelope;
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        let mut new = NewMessage::new(QueueName::new(envelope.value_chain, &self.to), message.payload())
            .id(idempotency_key)
            .sender(text(&envelope.sender))
            .order_key(text(&envelope.order_key))
            .type_name(text(&envelope.type_name))
            .file_name(text(&envelope.file_name))
            .output_path(text(&envelope.output_path));
        new = envelope.line.into_iter().fold(new, NewMessage::line);
        new = envelope.source.as_deref().cloned().into_iter().fold(new, NewMessage::source);
        new = envelope.metadata.iter().fold(new, |new, (name, value)| new.metadata(name, value));
        for (name, values) in &envelope.references {
            new = values.iter().fold(new, |new, value| new.reference(name, value));
        }
        new = envelope.id.iter().filter(|_| hops(envelope) == 0).fold(new, |new, id| new.metadata(FIRST_ID, id));
        let filled_by_queue = match self.outbound.unwrap_or(envelope.outbound) {
            true => {
                new = new.outbound();
                [Key::OutboundQueueName, Key::OutboundQueueValueChainId]
            }
            false => [Key::InboundQueueName, Key::InboundQueueValueChainId],
        };
        let keys = envelope.keys.iter().filter(|(key, _)| !filled_by_queue.contains(key)).chain(self.keys.iter());
        keys.fold(new, |new, (key, value)| new.key(key, value)).metadata(HOPS, (hops(envelope) + 1).to_string())
    }

    fn verdict(&self, outgoing: &Outgoing, result: message_transform::Result<Enqueued>) -> Verdict {
        let Err(error) = result else { return Verdict::Delivered };
        let reason = format!("{}: {error}", self.to);
        match error {
            Error::Duplicate { same_payload: Some(false), .. } => Verdict::differs(&self.to, outgoing),
            Error::Duplicate { .. } => {
                let id = &outgoing.message.id;
                tracing::warn!(queue = self.to, "message {id} was forwarded before, and is not enqueued again");
                Verdict::Delivered
            }
            // The rule that cannot run may match only some messages.
            Error::Transform(failure) if failure.kind == FailureKind::Unavailable => Verdict::doubtful_outage(reason),
            Error::Transform(failure) if failure.is_retryable() => {
                Verdict::Rejected { reason, is_final: false, retry_after: failure.retry_after }
            }
            Error::OutOfOrder(_) => Verdict::retry(reason),
            Error::System { .. } | Error::CommitUnknown(_) => Verdict::outage(reason),
            _ => Verdict::Refused(reason),
        }
    }
}
