//! Rules and their changes, for people.

use anstyle::AnsiColor;
use anyhow::Result;
use message_transform::{Rule, RuleDefinition};

use crate::print::output::{self, printable};
use crate::rule_file::Field;

/// The keys that narrow a rule.
pub fn matches(rule: &RuleDefinition) -> String {
    let keys: Vec<String> = rule.keys.iter().map(|(key, value)| format!("{}={value}", Field::Key(key))).collect();
    if keys.is_empty() { "every message".to_owned() } else { keys.join(", ") }
}

/// The fields that differ.
pub fn changed_fields(before: Option<&RuleDefinition>, after: Option<&RuleDefinition>) -> impl Iterator<Item = Field> {
    Field::all().filter(move |field| before.and_then(|it| field.get(it)) != after.and_then(|it| field.get(it)))
}

/// Each field that differs, as it was and as it is.
pub fn print_diff(before: Option<&RuleDefinition>, after: Option<&RuleDefinition>) -> Result<()> {
    for field in changed_fields(before, after) {
        for (rule, sign, colour) in [(before, '-', AnsiColor::Red), (after, '+', AnsiColor::Green)] {
            let (Some(value), style) = (rule.and_then(|rule| field.get(rule)), colour.on_default()) else { continue };
            for line in format!("{field}: {value}").lines() {
                output::line(format_args!("  {style}{sign} {}{style:#}", printable(line)))?;
            }
        }
    }
    Ok(())
}

/// One line for a rule that was added, changed or removed, and for a changed one its diff.
pub fn print_change(before: Option<&Rule>, after: Option<&Rule>) -> Result<()> {
    let (verb, Rule { id, definition: rule, .. }) = match (before, after) {
        (Some(before), Some(after)) if before.definition == after.definition => ("unchanged", after),
        (Some(_), Some(after)) => ("changed", after),
        (None, Some(after)) => ("added", after),
        (Some(before), None) => ("removed", before),
        (None, None) => return Ok(()),
    };
    // A dry run gives no ids.
    let id = if *id == 0 { String::new() } else { format!(" {id}") };
    output::line(printable(&format!("{verb} rule{id}: {} on {} for {}", rule.class, rule.stage, matches(rule))))?;
    before.zip(after).map_or(Ok(()), |(before, after)| print_diff(Some(&before.definition), Some(&after.definition)))
}
