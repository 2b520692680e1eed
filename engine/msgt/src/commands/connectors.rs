//! `msgt connectors`.

use anstyle::AnsiColor;
use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use message_transform::{ConnectorInfo, QueueName};
use message_transform_api::did_you_mean;
use serde_json::json;

use crate::args::envelope::queue_text;
use crate::args::globals::Globals;
use crate::json;
use crate::print::output::{self, JsonFlag, brief, printable};
use crate::print::report::{self, Exit};

/// List, test and pause sources and destinations
#[derive(Subcommand)]
pub enum Connectors {
    /// List those of every running node, with their states
    List(JsonFlag),
    /// Have those of msgt.toml connect and log in, and move no message. Exits 1 if one cannot
    Test {
        /// Only those of this name
        name: Option<String>,
        #[command(flatten)]
        form: JsonFlag,
    },
    /// Pause those of a name on every node. The pause outlasts restarts
    Pause(Name),
    /// Let paused ones work again
    Resume(Name),
}

#[derive(Args)]
pub struct Name {
    /// As `connectors list` shows it
    name: String,
    /// The value chain of its queue
    #[arg(long, value_name = "ID", default_value = "1", allow_negative_numbers = true)]
    value_chain: i64,
}

impl Connectors {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        match self {
            Connectors::List(form) => list(globals, form.json).map(|()| Exit::Done),
            Connectors::Test { name, form } => test(globals, name.as_deref(), form.json),
            Connectors::Pause(name) => set_paused(globals, &name, true),
            Connectors::Resume(name) => set_paused(globals, &name, false),
        }
    }
}

fn list(globals: &Globals, as_json: bool) -> Result<()> {
    let engine = globals.builder()?.must_exist().open()?;
    let connectors = engine.connectors()?;
    if as_json {
        return output::json_lines(connectors.iter().map(json::connector));
    }
    if connectors.is_empty() {
        report::note("no running node has a connector; `msgt serve` runs those of msgt.toml");
    }
    for (value_chain, name) in engine.paused_connectors()? {
        if !connectors.iter().any(|it| it.value_chain == value_chain && it.name == name) {
            report::note(format_args!("{name} is paused, and no node runs it"));
        }
    }
    let row = |it: &ConnectorInfo| {
        vec![
            it.name.clone(),
            format!("{} {}", it.kind, it.direction),
            queue_text(&QueueName::new(it.value_chain, &it.queue)),
            format!("{} {}", it.host, it.pid),
            it.state.to_string(),
            output::time(it.since),
            output::or_blank(it.error.as_ref().map(|error| brief(error, 200))),
        ]
    };
    output::table(&["NAME", "KIND", "QUEUE", "NODE", "STATE", "SINCE", "ERROR"], connectors.iter().map(row))
}

fn test(globals: &Globals, name: Option<&str>, as_json: bool) -> Result<Exit> {
    let mut connectors = globals.settings_using(&[])?.connectors(globals.max_payload())?;
    let names: Vec<String> = connectors.list().map(|it| it.name.clone()).collect();
    match name {
        Some(name) if !names.iter().any(|known| known == name) => {
            bail!("the settings have no connector `{name}`{}", did_you_mean(name, &names));
        }
        None if names.is_empty() => bail!("the settings have no sources or destinations"),
        _ => {}
    }
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let mut exit = Exit::Done;
    for (ConnectorInfo { name, kind, direction, queue, .. }, error) in connectors.test(name) {
        exit = exit.max(if error.is_some() { Exit::Error } else { Exit::Done });
        let (style, verdict) = match &error {
            None => (AnsiColor::Green.on_default(), "ok".into()),
            Some(error) => (AnsiColor::Red.on_default().bold(), printable(error)),
        };
        match as_json {
            true => output::json_lines([
                json!({"name": name, "kind": kind, "direction": direction, "queue": queue, "ok": error.is_none(), "error": error}),
            ]),
            false => output::line(format_args!("{:width$}  {style}{verdict}{style:#}", printable(&name))),
        }?;
    }
    Ok(exit)
}

fn set_paused(globals: &Globals, Name { name, value_chain }: &Name, paused: bool) -> Result<Exit> {
    globals.builder()?.must_exist().open()?.pause_connector(*value_chain, name, paused)?;
    let state = if paused { "pauses" } else { "resumes" };
    output::line(format_args!("{} {state} within a second", printable(name))).map(|()| Exit::Done)
}
