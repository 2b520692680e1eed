//! `msgt rules`.

mod answers;
mod case_runner;
mod cases;
mod edit;
mod files;
mod history;
mod lint;
mod new_case;
pub(super) mod preview;
mod replace;
mod test;
pub(super) mod text;

use anyhow::Result;
use clap::{Args, Subcommand};
use message_transform::{Engine, Rule, Stage};

use crate::args::globals::Globals;
use crate::json;
use crate::print::output::{self, JsonFlag, brief, or_blank};
use crate::print::report::Exit;
use crate::rule_file::Field;

/// Register, list and change rules
#[derive(Subcommand)]
pub enum Rules {
    Import(files::Import),
    Export(files::Export),
    Preview(preview::Preview),
    Lint(lint::Lint),
    Test(test::Test),
    List(List),
    /// Show all of one rule
    Show {
        id: i64,
        #[command(flatten)]
        form: JsonFlag,
    },
    Add(edit::Add),
    Edit(edit::Edit),
    /// Delete a rule. `rules revert` brings it back
    Remove {
        id: i64,
    },
    /// Let a disabled rule match again
    Enable {
        id: i64,
        #[command(flatten)]
        check: edit::CheckFlag,
    },
    /// Keep a rule, but have it match nothing
    Disable {
        id: i64,
    },
    History(history::History),
    Diff(history::Diff),
    Revert(history::Revert),
}

impl Rules {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        // Lint and test can do without the database.
        let engine = || globals.engine();
        match self {
            Rules::Preview(command) => return command.run(&engine()?),
            Rules::Lint(command) => return command.run(globals),
            Rules::Test(command) => return command.run(globals),
            Rules::Import(command) => command.run(&engine()?),
            Rules::Export(command) => command.run(globals),
            Rules::List(command) => command.run(&engine()?),
            Rules::Show { id, form } => show(&engine()?.rule(id)?, form.json),
            Rules::Add(command) => command.run(&engine()?),
            Rules::Edit(command) => command.run(&engine()?),
            Rules::Remove { id } => text::print_change(Some(&engine()?.remove_rule(id)?), None),
            Rules::Enable { id, check } => check.change(&engine()?, id, |rule| rule.enabled = true),
            Rules::Disable { id } => edit::CheckFlag::default().change(&engine()?, id, |rule| rule.enabled = false),
            Rules::History(command) => command.run(&engine()?),
            Rules::Diff(command) => command.run(&engine()?),
            Rules::Revert(command) => command.run(&engine()?),
        }?;
        Ok(Exit::Done)
    }
}

/// List rules by value chain and stage, in the order in which they run
#[derive(Args)]
pub struct List {
    /// Only those of this value chain
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    value_chain: Option<i64>,
    /// Only those of this stage
    #[arg(long, value_name = "STAGE")]
    on: Option<Stage>,
    /// Only those that run this class
    #[arg(long)]
    class: Option<String>,
    #[command(flatten)]
    form: JsonFlag,
}

impl List {
    fn run(self, engine: &Engine) -> Result<()> {
        let mut rules = engine.rules()?;
        rules.retain(|Rule { definition: rule, .. }| {
            self.value_chain.is_none_or(|wanted| wanted == rule.value_chain)
                && self.on.is_none_or(|wanted| wanted == rule.stage)
                && self.class.as_ref().is_none_or(|wanted| *wanted == rule.class)
        });
        rules.sort_by_key(|rule| (rule.definition.value_chain, rule.definition.stage));
        if self.form.json {
            return output::json_lines(rules.iter().map(json::rule));
        }
        let row = |Rule { id, definition: rule, .. }: &Rule| {
            vec![
                id.to_string(),
                rule.value_chain.to_string(),
                format!("{}{}", rule.stage, if rule.enabled { "" } else { " (disabled)" }),
                or_blank(rule.precedence),
                format!("{}{}", rule.class, if rule.rematch { " (rematch)" } else { "" }),
                text::matches(rule),
                brief(rule.config.as_deref().unwrap_or_default(), 60),
            ]
        };
        output::table(&["ID", "VALUE CHAIN", "ON", "PRECEDENCE", "CLASS", "MATCHES", "CONFIG"], rules.iter().map(row))
    }
}

fn show(rule: &Rule, json: bool) -> Result<()> {
    if json {
        return output::json_lines([json::rule(rule)]);
    }
    let identity = [(Field::Id, rule.id.to_string()), (Field::Revision, rule.revision.to_string())];
    let fields = identity.into_iter().chain(Field::all().map(|field| (field, or_blank(field.get(&rule.definition)))));
    output::fields(fields.map(|(field, value)| (field.to_string(), value)))
}
