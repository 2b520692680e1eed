//! Sends messages in batches, within the limits of SQS.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ATTRIBUTE, ATTRIBUTE_TYPE, Attribute, Cause, Failure, MOST_ENTRIES, Queue};
use crate::{Context, Destination, DestinationFactory, Options, Outgoing, Records, Verdict};

const LARGEST_MESSAGE: usize = 1 << 20;
/// SQS takes 1 MiB, but its imitations may keep to this earlier limit.
const BATCH_BYTES: usize = 256 << 10;
const MOST_ATTRIBUTES: usize = 10;

#[derive(Deserialize)]
struct Settings {
    group: Option<String>,
}

#[derive(Clone)]
struct Sqs {
    queue: Queue,
    group: String,
}

pub(super) fn open(options: &mut Options) -> Result<DestinationFactory> {
    let group = options.read::<Settings>()?.group.unwrap_or_else(|| options.queue.name.clone());
    let destination = Sqs { queue: Queue::open(options)?, group };
    Ok(Box::new(move || Box::new(destination.clone())))
}

/// SQS takes the characters of XML.
fn is_forbidden(c: char) -> bool {
    matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}')
}

fn body(payload: &[u8]) -> Result<&str, String> {
    const ADVICE: &str = "encode it first, as with std.Base64";
    let text = str::from_utf8(payload).map_err(|_| format!("SQS carries only UTF-8 text: {ADVICE}"))?;
    match text.char_indices().find(|(_, c)| is_forbidden(*c)) {
        Some((at, c)) => Err(format!("SQS cannot carry the character U+{:04X} at byte {at}: {ADVICE}", u32::from(c))),
        None if text.is_empty() => Err("SQS cannot carry an empty payload".to_owned()),
        None => Ok(text),
    }
}

/// The text if SQS takes it as an id, and else its hash.
fn as_id(text: &str) -> String {
    let is_fit = (1..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic());
    if is_fit { text.to_owned() } else { Records::key(text) }
}

fn attributes(outgoing: &Outgoing) -> Result<BTreeMap<String, Attribute>, String> {
    let metadata = &outgoing.message.envelope.metadata;
    let attribute = |data_type: &str, value: String| {
        let (string_value, binary_value) =
            if data_type.starts_with("Binary") { (None, Some(value)) } else { (Some(value), None) };
        Attribute { data_type: data_type.to_owned(), string_value, binary_value }
    };
    let mut attributes = BTreeMap::new();
    for (name, value) in metadata.iter().filter_map(|(entry, value)| Some((entry.strip_prefix(ATTRIBUTE)?, value))) {
        let data_type = metadata.get(&format!("{ATTRIBUTE_TYPE}{name}")).map_or("String", String::as_str);
        attributes.insert(name.to_owned(), attribute(data_type, value.clone()));
    }
    if attributes.len() > MOST_ATTRIBUTES {
        return Err(format!("SQS carries {MOST_ATTRIBUTES} attributes, and it has {}", attributes.len()));
    }
    for (name, value) in outgoing.labels().filter(|(_, value)| !value.contains(is_forbidden)) {
        if attributes.len() < MOST_ATTRIBUTES || attributes.contains_key(name) {
            attributes.insert(name.to_owned(), attribute("String", value));
        }
    }
    Ok(attributes)
}

fn verdict(result: Result<(), Failure>) -> Verdict {
    match result {
        Ok(()) => Verdict::Delivered,
        Err(Failure { reason, cause: Cause::Outage }) => Verdict::outage(reason),
        Err(Failure { reason, cause: Cause::Unknown }) => Verdict::retry(reason),
        Err(Failure { reason, cause: Cause::Content }) => Verdict::Refused(reason),
    }
}

impl Sqs {
    /// With its size as SQS counts it.
    fn entry(&self, outgoing: &Outgoing) -> Result<(Value, usize), String> {
        let (body, attributes) = (body(outgoing.message.payload())?, attributes(outgoing)?);
        let size_of = |(name, it): (&String, &Attribute)| {
            let binary = it.binary_value.as_ref().map_or(0, |text| text.len() * 3 / 4);
            name.len() + it.data_type.len() + it.string_value.as_ref().map_or(binary, String::len)
        };
        let size = body.len() + attributes.iter().map(size_of).sum::<usize>();
        if size > LARGEST_MESSAGE {
            return Err(format!("with its attributes it has {size} bytes, and SQS carries {LARGEST_MESSAGE}"));
        }
        let mut entry = json!({"MessageBody": body, "MessageAttributes": attributes});
        if self.queue.is_fifo() {
            entry["MessageGroupId"] = json!(as_id(outgoing.message.envelope.order_key.as_ref().unwrap_or(&self.group)));
            entry["MessageDeduplicationId"] = json!(as_id(&outgoing.idempotency_key()));
        }
        Ok((entry, size))
    }

    /// Sends as many as fit one request.
    fn send_group(&mut self, context: &Context, group: &[Outgoing]) -> Vec<Verdict> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for outgoing in group.iter().take(MOST_ENTRIES) {
            match self.entry(outgoing) {
                Err(reason) if entries.is_empty() => return vec![Verdict::Refused(reason)],
                Ok((entry, size)) if entries.is_empty() || bytes + size <= BATCH_BYTES => {
                    entries.push(entry);
                    bytes += size;
                }
                _ => break,
            }
        }
        let group = &group[..entries.len()];
        match self.queue.call_batch("SendMessageBatch", entries) {
            Ok(results) => results.into_iter().map(verdict).collect(),
            // Any one of them may be the cause.
            Err(Failure { cause: Cause::Content, .. }) if group.len() > 1 => {
                context.in_turn(group, |one| self.send_group(context, std::slice::from_ref(one)).swap_remove(0))
            }
            Err(failure) => vec![verdict(Err(failure))],
        }
    }
}

impl Destination for Sqs {
    fn send(&mut self, context: &Context, batch: &[Outgoing]) -> Vec<Verdict> {
        context.in_groups(batch, |group| self.send_group(context, group))
    }

    fn check(&mut self) -> Result<()> {
        self.queue.check()
    }
}
