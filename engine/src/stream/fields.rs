//! A message's fields, as the ABI numbers them.

use std::sync::Arc;

use message_transform_api::{Key, abi};

use super::messages::Message;
use super::{Job, full_id, packed};
use crate::Envelope;
use crate::failure::Fault;

fn routing_key(name: &str) -> Result<Key, Fault> {
    Key::named(name).ok_or_else(|| Fault::invalid(format!("`{name}` is no routing key")))
}

/// Any field but the payload, which is lent rather than copied.
pub(super) fn get(message: &mut Message, job: &Job, field: u32, name: &str) -> Result<Option<Vec<u8>>, Fault> {
    let envelope = &message.envelope;
    let text = match field {
        abi::FIELD_PACKED => return Ok(Some(packed::pack(envelope, message.document.bytes()?))),
        abi::FIELD_ID => Some(full_id(&job.root_id(), &message.lineage.suffix)),
        abi::FIELD_TYPE_NAME => envelope.type_name.clone(),
        abi::FIELD_ORDER_KEY => envelope.order_key.clone(),
        abi::FIELD_SENDER => envelope.sender.clone(),
        abi::FIELD_FILE_NAME => envelope.file_name.clone(),
        abi::FIELD_KEY => envelope.keys.get(routing_key(name)?).map(str::to_owned),
        abi::FIELD_METADATA => envelope.metadata.get(name).cloned(),
        abi::FIELD_LINE => envelope.line.map(|line| line.to_string()),
        abi::FIELD_STATUSES => Some(serde_json::to_string(&envelope.statuses).map_err(Fault::retry)?),
        abi::FIELD_REFERENCES => Some(serde_json::to_string(&envelope.references).map_err(Fault::retry)?),
        abi::FIELD_ENVELOPE => Some(envelope.to_json()),
        _ => return Err(Fault::invalid(format!("{field} is no FIELD value"))),
    };
    Ok(text.map(String::into_bytes))
}

pub(super) fn set(message: &mut Message, field: u32, name: &str, value: Option<&[u8]>) -> Result<(), Fault> {
    let bytes = value.unwrap_or_default();
    match field {
        abi::FIELD_PAYLOAD => return message.replace_document().set_bytes(bytes),
        abi::FIELD_PACKED => return unpack_into(message, bytes),
        _ => {}
    }
    let text = str::from_utf8(bytes).map_err(|_| Fault::invalid("the value is not UTF-8"))?;
    let envelope = Arc::make_mut(&mut message.envelope);
    let present = || (!text.is_empty()).then(|| text.to_owned());
    match field {
        abi::FIELD_TYPE_NAME => envelope.type_name = present(),
        abi::FIELD_ORDER_KEY => envelope.order_key = present(),
        abi::FIELD_FILE_NAME => envelope.file_name = present(),
        abi::FIELD_KEY => envelope.keys.set(routing_key(name)?, text).map_err(Fault::failed)?,
        abi::FIELD_METADATA if value.is_none() => drop(envelope.metadata.remove(name)),
        abi::FIELD_METADATA => drop(envelope.metadata.insert(name.to_owned(), text.to_owned())),
        abi::FIELD_LINE => envelope.line = value.map(|_| text.parse()).transpose().map_err(Fault::invalid)?,
        abi::FIELD_STATUSES => envelope.statuses.push(serde_json::from_str(text).map_err(Fault::invalid)?),
        _ => return Err(Fault::invalid(format!("field {field} cannot be set"))),
    }
    Ok(())
}

/// Packed bytes may come from anywhere, so they cannot change whose message it is or where it is stored.
fn unpack_into(message: &mut Message, bytes: &[u8]) -> Result<(), Fault> {
    let (packed, payload) = packed::unpack(bytes)?;
    let mut kept = Envelope { references: Default::default(), ..Envelope::clone(&message.envelope) };
    for (name, value) in packed.each_reference() {
        kept.add_reference(name, value).map_err(Fault::failed)?;
    }
    message.replace_document().set_bytes(payload)?;
    let Envelope { keys, order_key, type_name, file_name, line, metadata, statuses, .. } = packed;
    message.envelope = Arc::new(Envelope { keys, order_key, type_name, file_name, line, metadata, statuses, ..kept });
    Ok(())
}
