//! `msgt trace`.

use anyhow::{Result, ensure};
use clap::Args;
use message_transform::TraceEntry;

use crate::args::globals::Globals;
use crate::args::values;
use crate::json;
use crate::print::output::{self, JsonFlag, brief};
use crate::print::report::{self, Exit, Problem};

/// Show one timeline of all that has a reference, across queues
#[derive(Args)]
#[command(after_help = "Examples:\n  msgt trace po=4500012345\n  msgt trace batch=812")]
pub struct Trace {
    /// The reference. Without `NAME=`, any name will do
    #[arg(value_name = "NAME=VALUE", value_parser = values::reference)]
    reference: (String, String),
    /// The value chain
    #[arg(long, value_name = "ID", default_value = "1", allow_negative_numbers = true)]
    value_chain: i64,
    #[command(flatten)]
    form: JsonFlag,
}

impl Trace {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let (name, value) = &self.reference;
        let trace = globals.engine()?.trace(self.value_chain, name, value)?;
        let nothing = Problem::new(
            Exit::Error,
            format!(
                "nothing that is kept has the reference `{}`",
                brief(format!("{name}={value}").trim_start_matches('='), 120)
            ),
        );
        ensure!(!trace.entries.is_empty(), nothing.help("`msgt search` also reads payloads"));
        if !trace.is_complete {
            report::warning("more than 1000 messages have that reference, and only the newest are shown");
        }
        match self.form.json {
            true => output::json_lines(trace.entries.iter().map(json::exchanges::trace_entry)),
            false => output::table(&["TIME", "QUEUE", "ID", "EVENT", ""], trace.entries.iter().map(row)),
        }
        .map(|()| Exit::Done)
    }
}

fn row(TraceEntry { at, queue, message, submission, event, text, .. }: &TraceEntry) -> Vec<String> {
    let id = message.unwrap_or(*submission);
    vec![output::time(*at), queue.name.clone(), id.to_string(), (*event).to_owned(), brief(text, 400)]
}
