//! Makes a case of a stored submission.

use anyhow::{Context, Result};
use message_transform::{Engine, Error, Key, SubmissionDetails};
use toml_edit::{ArrayOfTables, Datetime, DocumentMut, InlineTable, Item, Table, Value, value};

use super::cases::payload_value;

/// The submission with this id, or that of the message with it.
pub fn find(engine: &Engine, id: i64) -> Result<SubmissionDetails> {
    match engine.submission(id) {
        Err(Error::NotFound(_)) => Ok(engine.message(id)?.submission),
        found => Ok(found?),
    }
}

/// Appends a case that expects nothing yet. With `needs_id` it has an id even if the sender gave none, so that the
/// idempotency keys in its calls are the same on every run.
pub fn append(
    document: &mut DocumentMut,
    submission: &SubmissionDetails,
    name: Option<&str>,
    needs_id: bool,
) -> Result<()> {
    let SubmissionDetails { summary, original, .. } = submission;
    let envelope = &summary.envelope;
    let mut case = Table::new();
    case["name"] = value(name.map_or_else(|| format!("submission {}", summary.id), str::to_owned));
    let received_at = summary.received_at.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true);
    case["now"] = value(received_at.parse::<Datetime>()?);
    case["queue"] = value(&envelope.queue);

    let text = |text: &Option<String>| text.as_ref().map(Value::from);
    let table = |table: InlineTable| (!table.is_empty()).then(|| Value::from(table));
    let is_filled_by_queue = |key: Key, text: &str| match (key, envelope.outbound) {
        (Key::InboundQueueName, false) | (Key::OutboundQueueName, true) => text == envelope.queue,
        (Key::InboundQueueValueChainId, false) | (Key::OutboundQueueValueChainId, true) => {
            text == envelope.value_chain.to_string()
        }
        _ => false,
    };
    let keys = envelope.keys.iter().filter(|(key, text)| !is_filled_by_queue(*key, text));
    let source = envelope.source.as_ref().map(|source| anyhow::Ok(toml::Value::try_from(source)?.to_string().parse()?));
    let parts = [
        ("value_chain", (envelope.value_chain != 1).then(|| envelope.value_chain.into())),
        ("outbound", envelope.outbound.then(|| true.into())),
        ("sender", text(&envelope.sender)),
        ("id", text(&envelope.id).or_else(|| needs_id.then(|| summary.id.to_string().into()))),
        ("order_key", text(&envelope.order_key)),
        ("type_name", text(&envelope.type_name)),
        ("file_name", text(&envelope.file_name)),
        ("output_path", text(&envelope.output_path)),
        ("line", envelope.line.and_then(|line| i64::try_from(line).ok()).map(Value::from)),
        ("keys", table(keys.map(|(key, text)| (key.name(), text)).collect())),
        ("metadata", table(envelope.metadata.iter().collect())),
        ("source", source.transpose()?),
        ("input", Some(payload_value(original))),
    ];
    case.extend(parts.into_iter().filter_map(|(name, part)| Some((name, Item::Value(part?)))));
    let cases = document.entry("case").or_insert(ArrayOfTables::new().into());
    cases.as_array_of_tables_mut().context("--add needs a file whose cases are written as [[case]]")?.push(case);
    Ok(())
}
