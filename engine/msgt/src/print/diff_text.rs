//! Diffs for the terminal.

use anstyle::{AnsiColor, Style};
use anyhow::Result;

use crate::diff::Change;
use crate::print::output::{self, printable};

const MOST_CHANGES: usize = 20;
const MOST_CHARACTERS: usize = 200;
/// How much comes before the first difference, where two long values start alike.
const CONTEXT: usize = 40;

/// A `-` line and a `+` line for each change, with their styles. Unless `full`, long lists and values are cut short.
pub fn lines(changes: &[Change], full: bool) -> Vec<(Style, String)> {
    let shown = if full { changes.len() } else { changes.len().min(MOST_CHANGES) };
    let mut lines = Vec::new();
    for Change { place, before, after } in &changes[..shown] {
        let alike = before.iter().zip(after).flat_map(|(one, other)| one.chars().zip(other.chars()));
        let alike = alike.take_while(|(one, other)| one == other).count();
        let start = if alike + CONTEXT > MOST_CHARACTERS { alike - CONTEXT } else { 0 };
        let place = if place.is_empty() { String::new() } else { format!("{}: ", printable(place)) };
        for (value, sign, colour) in [(before, '-', AnsiColor::Red), (after, '+', AnsiColor::Green)] {
            let Some(value) = value else { continue };
            let value = if full { printable(value).into_owned() } else { window(value, start) };
            lines.push((colour.on_default(), format!("{sign} {place}{value}")));
        }
    }
    let more = changes.len() - shown;
    lines.extend((more > 0).then(|| (Style::new(), format!("and {more} more; --full shows all"))));
    lines
}

/// Prints the [`lines`].
pub fn print(changes: &[Change], indent: usize, full: bool) -> Result<()> {
    lines(changes, full)
        .iter()
        .try_for_each(|(style, line)| output::line(format_args!("{:indent$}{style}{line}{style:#}", "")))
}

/// A line's worth of a value, from a character on.
pub fn window(value: &str, start: usize) -> String {
    let mut rest = value.chars().skip(start);
    let seen: String = rest.by_ref().take(MOST_CHARACTERS).collect();
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), printable(&seen), mark(rest.next().is_some()))
}
