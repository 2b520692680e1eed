//! A record's key and headers as metadata, and back.

use std::collections::BTreeMap;
use std::ffi::CStr;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};

pub const TOMBSTONE: &str = "kafka.tombstone";
const KEY: &str = "kafka.key";
const HEADER: &str = "kafka.header";

/// Its value may be null.
pub type Header = (String, Option<Vec<u8>>);

/// What an entry's name gains for the value, and its text.
fn encode(value: Option<&[u8]>) -> (&'static str, String) {
    match value.map(|bytes| str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or(bytes)) {
        Some(Ok(text)) => ("", text.to_owned()),
        Some(Err(bytes)) => ("_base64", BASE64_STANDARD.encode(bytes)),
        None => ("_null", String::new()),
    }
}

fn decode(entry: &str, form: &str, text: &str) -> Result<Option<Vec<u8>>, String> {
    match form {
        "" => Ok(Some(text.into())),
        "_base64" => {
            BASE64_STANDARD.decode(text).map(Some).map_err(|_| format!("the metadata `{entry}` is not Base64"))
        }
        "_null" => Ok(None),
        _ => Err(format!("the metadata `{entry}` names neither a key nor a header")),
    }
}

pub fn to_metadata(key: Option<&[u8]>, headers: &[Header]) -> Vec<(String, String)> {
    let mut counts = BTreeMap::<&str, usize>::new();
    let key = key.map(|key| encode(Some(key))).map(|(form, text)| (format!("{KEY}{form}"), text));
    let headers = headers.iter().map(|(name, value)| {
        let count = *counts.entry(name).and_modify(|count| *count += 1).or_insert(1);
        let (number, (form, text)) =
            (if count > 1 { count.to_string() } else { String::new() }, encode(value.as_deref()));
        (format!("{HEADER}{number}{form}.{name}"), text)
    });
    key.into_iter().chain(headers).collect()
}

/// The headers come sorted by name. Those of one name keep their order.
pub fn from_metadata(metadata: &BTreeMap<String, String>) -> Result<(Option<Vec<u8>>, Vec<Header>), String> {
    let (mut key, mut headers) = (None, BTreeMap::new());
    for (entry, text) in metadata {
        // `kafka.key` sorts first, so one that a rule set wins over a binary one from a source.
        if let Some(form) = entry.strip_prefix(KEY) {
            key = key.or(decode(entry, form, text)?);
        } else if let Some((form, name)) = entry.strip_prefix(HEADER).and_then(|rest| rest.split_once('.')) {
            let (number, form) = form.split_at(form.find(|c: char| !c.is_ascii_digit()).unwrap_or(form.len()));
            headers.entry((name, number.parse().unwrap_or(1_u64))).or_insert(decode(entry, form, text)?);
        }
    }
    Ok((key, headers.into_iter().map(|((name, _), value)| (name.to_owned(), value)).collect()))
}

/// The library's own reader panics at a name that is not UTF-8.
#[allow(unsafe_code)]
pub fn headers_of(message: &BorrowedMessage) -> Vec<Header> {
    let header = |at| {
        let (mut list, mut name, mut value, mut size) = (std::ptr::null_mut(), std::ptr::null(), std::ptr::null(), 0);
        // SAFETY: the message has more than `at` headers, so both calls succeed. The name ends in a NUL, the value is
        // null or has `size` bytes, and the message owns both until they are copied.
        unsafe {
            rdkafka::bindings::rd_kafka_message_headers(message.ptr(), &mut list);
            rdkafka::bindings::rd_kafka_header_get_all(list, at, &mut name, &mut value, &mut size);
            let value = (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast::<u8>(), size).to_vec());
            (CStr::from_ptr(name).to_string_lossy().into_owned(), value)
        }
    };
    (0..message.headers().map_or(0, Headers::count)).map(header).collect()
}
