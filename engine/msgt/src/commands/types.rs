//! `msgt types`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use message_transform::Engine;
use message_transform_api::did_you_mean;

use crate::args::globals::Globals;
use crate::input;
use crate::print::output::{self, JsonFlag, printable};
use crate::print::report::{self, Exit};

/// Register message types, each a JSON Schema
#[derive(Subcommand)]
#[command(after_help = "Example:\n  msgt types set Order order.schema.json")]
pub enum Types {
    /// Register a type, or replace its schema
    #[command(visible_alias = "add")]
    Set {
        #[command(flatten)]
        name: TypeName,
        /// The JSON Schema [default: standard input]
        #[arg(default_value = input::STDIN, hide_default_value = true)]
        file: PathBuf,
    },
    /// List the types of a value chain
    List {
        #[arg(long, value_name = "ID", default_value = "1", allow_negative_numbers = true)]
        value_chain: i64,
        #[command(flatten)]
        form: JsonFlag,
    },
    /// Print a type's schema
    Show(TypeName),
    /// Remove a type. Rules that need it can then no longer run
    Remove(TypeName),
}

#[derive(Args)]
pub struct TypeName {
    /// What classes call the type
    name: String,
    /// The value chain that owns it
    #[arg(long, value_name = "ID", default_value = "1", allow_negative_numbers = true)]
    value_chain: i64,
}

impl Types {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let engine = globals.engine()?;
        match self {
            Types::Set { name: TypeName { name, value_chain }, file } => {
                let schema = input::text_file(&file)?;
                change(&engine, || engine.set_type(value_chain, &name, &schema).with_context(|| input::name(&file)))?;
                output::line(format_args!("registered the type {}", printable(&name)))
            }
            Types::List { value_chain, form } if form.json => {
                let line =
                    |(name, schema)| serde_json::json!({"value_chain": value_chain, "name": name, "schema": schema});
                output::json_lines(engine.types(value_chain)?.into_iter().map(line))
            }
            Types::List { value_chain, .. } => {
                let row = |(name, schema): (String, String)| vec![name, output::brief(&schema, 80)];
                output::table(&["TYPE", "SCHEMA"], engine.types(value_chain)?.into_iter().map(row))
            }
            Types::Show(name) => output::bytes(format!("{}\n", name.schema(&engine)?.trim_end()).as_bytes()),
            Types::Remove(name) => {
                name.schema(&engine)?;
                change(&engine, || Ok(engine.remove_type(name.value_chain, &name.name)?))?;
                output::line(format_args!("removed the type {}", printable(&name.name)))
            }
        }?;
        Ok(Exit::Done)
    }
}

impl TypeName {
    fn schema(&self, engine: &Engine) -> Result<String> {
        let (name, mut types) = (&self.name, engine.types(self.value_chain)?);
        types.remove(name).with_context(|| format!("there is no type `{name}`{}", did_you_mean(name, types.keys())))
    }
}

/// Makes a change, and warns of each rule that it stops.
fn change(engine: &Engine, change: impl FnOnce() -> Result<()>) -> Result<()> {
    let before: std::collections::HashSet<i64> = engine.unrunnable_rules()?.iter().map(|(rule, _)| rule.id).collect();
    change()?;
    for (rule, why) in engine.unrunnable_rules()?.iter().filter(|(rule, _)| !before.contains(&rule.id)) {
        report::warning(format_args!("rule {} ({}) can no longer run: {why}", rule.id, rule.definition.class));
    }
    Ok(())
}
