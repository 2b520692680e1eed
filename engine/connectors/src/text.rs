//! Durations and excerpts, as settings and messages for people have them.

use std::time::Duration;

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
    const DAY: u64 = 24 * 3600;
    // The library would spell 90 days in months of 30.44 days.
    let days = duration.as_secs() / DAY;
    let rest = duration - Duration::from_secs(days * DAY);
    match (days, humantime::format_duration(rest)) {
        (0..30, _) => humantime::format_duration(duration).to_string(),
        _ if rest.is_zero() => format!("{days}days"),
        (_, rest) => format!("{days}days {rest}"),
    }
}

/// At most `most` characters of a text, on one line.
pub fn brief(text: &str, most: usize) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let start: String = characters.by_ref().take(most).collect();
    if characters.next().is_some() { start + "…" } else { start }
}

/// Percent-encodes all but what RFC 3986 leaves unreserved.
#[cfg(feature = "http")]
pub fn encode(text: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}
