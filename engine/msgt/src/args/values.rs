//! Sizes, durations, ids and pairs as people type them.

use std::time::Duration;

/// `64MiB`, `500kB` or a number of bytes.
pub fn size(text: &str) -> Result<u64, String> {
    text.parse::<bytesize::ByteSize>().map(|size| size.0).map_err(|_| "write a size such as 500kB or 64MiB".to_owned())
}

/// `30s`, `5m`, `7d` or `0`.
pub fn duration(text: &str) -> Result<Duration, String> {
    const CENTURY: Duration = Duration::from_secs(36_525 * 24 * 3600);
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err("`M` may be minutes or months: write `m` or `months`".to_owned());
    }
    match humantime::parse_duration(text) {
        Ok(duration) if duration > CENTURY => Err("a duration can be at most 100 years".to_owned()),
        Ok(duration) => Ok(duration),
        Err(_) => Err("write a duration with its unit, such as 500ms, 30s, 5m, 12h or 7d".to_owned()),
    }
}

/// A duration in the form that [`duration`] reads.
pub fn duration_text(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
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
