//! Imports and exports whole files of rules.

use clap::ValueEnum;
use message_transform::{Error, ImportOptions};

use super::prelude::*;
use super::rules::{self, NO_CHECK};
use crate::rule_file::{self, Format, Reading, RuleFile};

pub const FILE: Content = Bytes("A rule file.");
const FORMAT: Argument = Argument::text("format", "csv, json, toml or, for reading, xlsx. The default is csv.");

/// How to read a file, and how it joins the rules in force.
pub const READING: [Argument; 5] = [
    FORMAT,
    Argument::text("encoding", "Such as windows-1252. The default is by the byte order mark, else UTF-8."),
    Argument::text("sheet", "The sheet of a workbook, where several hold rules."),
    Argument::flag("prune", "Also remove every other rule of the file's value chains."),
    Argument::flag("replace", "Let a rule change its class."),
];

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("importRules", "POST /v1/rules/import", import, Json("Imported"))
            .summary("Add or change the rules of a file, by their key, all or nothing.")
            .takes(READING)
            .takes([NO_CHECK, Argument::flag("dry_run", "Say what would change, and save nothing.")])
            .body(FILE),
        Route::new("exportRules", "GET /v1/rules/export", export, FILE)
            .summary("The rules as a file that imports as the same rules.")
            .takes([FORMAT]),
    ]
}

fn format(call: &Call) -> Result<Format> {
    let read = |text: &str| Format::from_str(text, true).or(Err("use csv, json, toml or xlsx"));
    Ok(call.arguments.read(FORMAT.name, read)?.unwrap_or_default())
}

/// The body's rules, which may have mistakes, and how to import them.
pub fn read(call: &Call) -> Result<(RuleFile, ImportOptions)> {
    let (given, mut import) = (&call.arguments, ImportOptions::default());
    let reading = Reading {
        encoding: given.read("encoding", rule_file::encoding)?,
        sheet: given.parse("sheet")?,
        ..Reading::default()
    };
    let file = RuleFile::parse(&call.body, format(call)?, &reading);
    file.rules.iter().try_for_each(|rule| rules::check_value_chain(call, rule))?;
    (import.prune, import.replace, import.unchecked) =
        (given.flag("prune")?, given.flag("replace")?, given.flag(NO_CHECK.name)?);
    Ok((file, import))
}

/// What the engine made of a file, unless it or the reader found mistakes, which are then given by line.
pub fn judged<T>(mut file: RuleFile, outcome: message_transform::Result<T>) -> Result<T> {
    if let Err(Error::RulesRefused(refusals)) = &outcome {
        file.add_refusals(refusals.clone());
    }
    file.check("the file").map_err(Problem::rules_refused)?;
    Ok(outcome?)
}

fn import(call: Call) -> Result<Reply> {
    let (file, mut import) = read(&call)?;
    import.dry_run = call.arguments.flag("dry_run")? || !file.mistakes.is_empty();
    let _editing = call.server.editing.lock();
    let outcome = call.operator().import_rules(&file.rules, import);
    let doubts = file.rules.iter().zip(&file.lines);
    let warnings: Vec<_> =
        doubts.flat_map(|(rule, line)| rule_file::doubts(rule).map(move |it| format!("line {line}: {it}"))).collect();
    let report = judged(file, outcome)?;
    let answer = json!({"changes": json::import(&report).collect::<Vec<_>>(), "unchanged": report.unchanged});
    Reply::json(json::merged(answer, (!warnings.is_empty()).then(|| json!({"warnings": warnings}))))
}

fn export(call: Call) -> Result<Reply> {
    let (mut rules, format) = (rules::visible(&call)?, format(&call)?);
    rules.sort_by_key(|rule| rule.id);
    let definitions: Vec<_> = rules.into_iter().map(|rule| rule.definition).collect();
    let media_type = match format {
        Format::Json => "application/json",
        Format::Toml => "application/toml",
        _ => "text/csv; charset=utf-8",
    };
    Reply::bytes(media_type, rule_file::write(&definitions, format).map_err(Problem::invalid)?)
}
