//! A deployment's changes and preview as a comment for a pull request.

use super::changes::{Summary, totals};
use super::preview::{Outcome, Sample};
use crate::commands::rules::preview;
use crate::diff::Change;
use crate::print::diff_text;
use crate::print::output::{count, printable};

/// Each of the three lists ends at this size, since GitHub takes comments of up to 65,536 characters.
const SECTION_BYTES: usize = 20_000;

pub fn report(name: &str, summaries: &[Summary], outcome: Option<&Outcome>, full: bool) -> String {
    let mut page = format!("## Deployment {}\n\n{}.\n", escaped(name), totals(summaries));
    if let Some(outcome) = outcome {
        page += &format!("\n### Kept traffic\n\n{}.\n", preview::totals(&outcome.preview));
        page.extend(preview::caveat(&outcome.preview).map(|text| format!("\n> **Warning:** {}\n", escaped(&text))));
        let row = |cells: &Vec<String>| {
            format!("| {} |\n", cells.iter().map(|it| escaped(it)).collect::<Vec<_>>().join(" | "))
        };
        let (header, rows) = (Outcome::header(), outcome.rows());
        if !rows.is_empty() {
            page += &format!("\n{}|---{}|\n", row(&header), "|--:".repeat(header.len() - 1));
            page += &section(rows.iter().map(row), "partner", full);
        }
        let sample = |Sample { title, changes, .. }: &Sample| entry(title, changes, full);
        page += &section(outcome.samples.iter().map(sample), "sample", full);
    }
    if !summaries.is_empty() {
        page += "\n### Changes\n";
        page += &section(summaries.iter().map(|it| entry(&it.heading(), &it.changes, full)), "change", full);
    }
    page
}

fn section(mut parts: impl ExactSizeIterator<Item = String>, noun: &str, full: bool) -> String {
    let mut text = String::new();
    while let Some(part) = parts.next() {
        if !full && text.len() + part.len() > SECTION_BYTES {
            return format!("{text}\nNot shown: {}. `--full` shows all.\n", count(parts.len() + 1, noun));
        }
        text += &part;
    }
    text
}

/// Every line of a diff starts with a sign or a word and has no line break, so no payload can end the block.
fn entry(title: &str, changes: &[Change], full: bool) -> String {
    let lines: String = diff_text::lines(changes, full).into_iter().map(|(_, line)| line + "\n").collect();
    let block = if lines.is_empty() { lines } else { format!("\n```diff\n{lines}```\n") };
    format!("\n**{}**\n{block}", escaped(title.trim_end()))
}

/// Names and ids come from partners, and must not become markup, links or mentions.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => format!("\\{c}"),
        '@' | '#' => format!("{c}&#8203;"),
        _ => c.to_string(),
    };
    printable(text).chars().map(escape).collect()
}
