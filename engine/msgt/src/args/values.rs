//! Sizes, durations, ids and pairs as people type them.

pub use message_transform_connectors::text::{duration, duration_text};

/// `64MiB`, `500kB` or a number of bytes.
pub fn size(text: &str) -> Result<u64, String> {
    text.parse::<bytesize::ByteSize>().map(|size| size.0).map_err(|_| "write a size such as 500kB or 64MiB".to_owned())
}

/// The id of a stored message or submission.
pub fn stored_id(text: &str) -> Result<i64, String> {
    text.parse().map_err(|_| match text.split_once('.').map(|(stem, _)| stem.parse::<i64>()) {
        Some(Ok(stem)) => format!("that is one output of message {stem}, and only the whole is stored: write {stem}"),
        _ => "write the number that `msgt messages list` shows; its `--sender-id` finds a sender's own id".to_owned(),
    })
}

/// `NAME=VALUE`.
pub fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("write NAME=VALUE".to_owned()),
    }
}

/// `NAME=VALUE`, or a value alone, which gives an empty name.
pub fn reference(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').unwrap_or(("", text));
    match value.trim() {
        "" => Err("write NAME=VALUE, such as po=4500012345".to_owned()),
        value => Ok((name.trim().to_owned(), value.to_owned())),
    }
}
