//! Results on standard output: lines, tables and JSON lines.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::Style;
use anyhow::{Context, Result};
use chrono::{DateTime, SecondsFormat, Utc};
pub use message_transform_connectors::text::brief;
use serde::Serialize;

pub const BOLD: Style = Style::new().bold();

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Whether the reader, such as `head`, has seen enough. That is no error, and stops no work but a listing.
pub fn is_closed() -> bool {
    IS_CLOSED.load(Ordering::Relaxed)
}

fn written(result: io::Result<()>) -> Result<()> {
    if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        IS_CLOSED.store(true, Ordering::Relaxed);
        return Ok(());
    }
    result.context("cannot write to standard output")
}

/// Prints bytes as they are.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    written(out.write_all(bytes).and_then(|()| out.flush()))
}

/// Prints a line for people. Its styles reach a terminal only. Users' text must pass through [`printable`] first.
pub fn line(text: impl Display) -> Result<()> {
    written(anstream::stdout().write_all(format!("{text}\n").as_bytes()))
}

/// Prints one JSON object a line.
pub fn json_lines<T: Serialize>(values: impl IntoIterator<Item = T>) -> Result<()> {
    let mut lines = Vec::new();
    for value in values {
        serde_json::to_writer(&mut lines, &value)?;
        lines.push(b'\n');
    }
    bytes(&lines)
}

/// Prints aligned columns. With no rows it prints nothing.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell).into_owned()).collect::<Vec<_>>()));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    match table.trim_fmt().split_once('\n') {
        Some((header, rows)) => line(format_args!("{BOLD}{header}{BOLD:#}\n{rows}")),
        None => Ok(()),
    }
}

/// Prints a name and a value a line, leaving out empty values.
pub fn fields<N: AsRef<str>>(fields: impl IntoIterator<Item = (N, String)>) -> Result<()> {
    let fields: Vec<_> = fields.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    let width = fields.iter().map(|(name, _)| name.as_ref().chars().count()).max().unwrap_or(0);
    fields.iter().try_for_each(|(name, value)| {
        let value = value.lines().map(printable).collect::<Vec<_>>().join(&format!("\n{:width$}  ", ""));
        line(format_args!("{BOLD}{:width$}{BOLD:#}  {value}", printable(name.as_ref())))
    })
}

/// Text with its control characters spelt out, so that it cannot drive a terminal or break a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// `1 rule`, `2 rules`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A value, or nothing.
pub fn or_blank(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A time for people: UTC, to the second.
pub fn time(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// The flag of every command that lists or reports.
#[derive(clap::Args)]
pub struct JsonFlag {
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
}
