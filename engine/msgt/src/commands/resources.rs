//! `msgt resources`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use message_transform::ResourceRevision;

use crate::args::globals::Globals;
use crate::print::output::{self, JsonFlag, printable};
use crate::print::report::Exit;
use crate::{json, resource_files};

/// Keep the tables, jq modules, templates and other files that rules read
#[derive(Args)]
#[command(after_help = "Examples:
  msgt resources set items.csv export/items.csv
  msgt resources show items.csv --revision 7")]
pub struct Resources {
    #[command(subcommand)]
    action: Action,
    /// The value chain that owns them
    #[arg(long, global = true, value_name = "ID", default_value = "1", allow_negative_numbers = true)]
    value_chain: i64,
}

#[derive(Subcommand)]
enum Action {
    /// Add or replace a file or a folder, unless that would stop a rule
    Set {
        /// What rules call it, such as items.csv or tables/items.csv
        name: String,
        /// A file, a folder, or - for standard input
        path: PathBuf,
    },
    /// List the files in force
    List(JsonFlag),
    /// Print a file
    Show {
        name: String,
        /// As it was in this revision
        #[arg(long, value_name = "N")]
        revision: Option<i64>,
    },
    /// List the kept changes, oldest first
    History {
        /// Only those of this file or folder
        name: Option<String>,
        #[command(flatten)]
        form: JsonFlag,
    },
    /// Remove a file or a folder, unless that would stop a rule
    Remove { name: String },
}

impl Resources {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let Self { action, value_chain } = self;
        let engine = globals.engine()?;
        match action {
            Action::Set { name, path } => {
                print_changes(&name, &resource_files::save(&engine, value_chain, &name, &path, globals.max_payload())?)
            }
            Action::List(form) => list(&engine.resources(value_chain)?, form),
            Action::Show { name, revision } => output::bytes(&engine.resource(value_chain, &name, revision)?),
            Action::History { name, form } => list(&engine.resource_history(value_chain, name.as_deref())?, form),
            Action::Remove { name } => print_changes(&name, &engine.remove_resource(value_chain, &name)?),
        }?;
        Ok(Exit::Done)
    }
}

fn print_changes(name: &str, changes: &[ResourceRevision]) -> Result<()> {
    if changes.is_empty() {
        return output::line(format_args!("{} is unchanged", printable(name)));
    }
    changes.iter().try_for_each(|ResourceRevision { name, revision, sha256, .. }| {
        let verb = if sha256.is_some() { "saved" } else { "removed" };
        output::line(format_args!("{verb} {} in revision {revision}", printable(name)))
    })
}

fn list(files: &[ResourceRevision], form: JsonFlag) -> Result<()> {
    if form.json {
        return output::json_lines(files.iter().map(json::resource));
    }
    let row = |ResourceRevision { name, revision, at, size, sha256, actor, .. }: &ResourceRevision| {
        let hash = sha256.as_ref().map_or("removed".to_owned(), |hash| format!("{hash:.12}"));
        vec![
            name.clone(),
            revision.to_string(),
            output::time(*at),
            size.to_string(),
            hash,
            actor.clone().unwrap_or_default(),
        ]
    };
    output::table(&["NAME", "REVISION", "TIME", "BYTES", "SHA-256", "BY"], files.iter().map(row))
}
