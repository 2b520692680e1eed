//! Writes JSON piece by piece. Each value is followed by a comma, which `close` takes back.

use message_transform_api::prelude::*;

use crate::formats::records::push_json;

/// The key must need no escaping, as names and positions do not.
pub fn push_key(json: &mut Vec<u8>, key: &str) {
    json.push(b'"');
    json.extend_from_slice(key.as_bytes());
    json.extend_from_slice(b"\":");
}

pub fn push_member(json: &mut Vec<u8>, key: &str, value: impl Serialize) {
    push_key(json, key);
    push_json(json, value);
    json.push(b',');
}

pub fn close(json: &mut Vec<u8>, bracket: u8) {
    json.pop_if(|last| *last == b',');
    json.extend_from_slice(&[bracket, b',']);
}

/// The path of a member.
pub fn below(path: &str, name: &str) -> String {
    if path.is_empty() || name.is_empty() { [path, name].concat() } else { format!("{path}.{name}") }
}
