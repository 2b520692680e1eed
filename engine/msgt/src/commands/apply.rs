//! `msgt apply`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use message_transform::{Error, Failure, FailureKind, OutputMessage, Stage};

use crate::args::config::ConfigArgs;
use crate::args::envelope::EnvelopeArgs;
use crate::args::globals::Globals;
use crate::args::values;
use crate::print::messages::{MessageOutputArgs, MessageWriter};
use crate::print::output;
use crate::print::report::{self, Exit, Problem};
use crate::{input, resource_files};

const EXAMPLES: &str = r#"Examples:
  echo '{"net":12.50}' | msgt apply std.Set --config "{fields: {currency: 'EUR'}}"
  msgt apply std.CsvToJson orders.csv --config '{split: true}' --out orders/
  msgt --plugins target/debug apply acme.AddTax order.json --config-file tax.json5"#;

/// Run one class on a payload, with no database
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Apply {
    /// The class, as `msgt classes` lists it
    class: String,
    /// The payload [default: standard input]
    #[arg(default_value = input::STDIN, hide_default_value = true)]
    file: PathBuf,
    #[command(flatten)]
    config: ConfigArgs,
    /// Bind ports, as a rule would: "{error: 'errors'}". What goes to them is printed on standard error, or with --json
    #[arg(long, value_name = "TEXT")]
    ports: Option<String>,
    /// The stage that the class sees
    #[arg(long, value_name = "STAGE", default_value = "Enqueue")]
    on: Stage,
    /// A message type and the file of its JSON Schema, which may be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = values::pair)]
    schema: Vec<(String, String)>,
    /// A resource and its file or folder, which may be repeated
    #[arg(long, value_name = "NAME=PATH", value_parser = values::pair)]
    resource: Vec<(String, String)>,
    #[command(flatten)]
    sink: MessageOutputArgs,
    #[command(flatten)]
    envelope: EnvelopeArgs,
}

impl Apply {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let config = self.config.text()?;
        let mut harness = globals.harness(1)?.stage(self.on).rule(&self.class, &config.unwrap_or_default());
        harness = self.ports.iter().fold(harness, |harness, ports| harness.ports(ports));
        for (name, file) in &self.schema {
            harness = harness.message_type(name, &input::text_file(file.as_ref())?);
        }
        for (name, path) in &self.resource {
            let files = resource_files::read(name, path.as_ref(), globals.max_payload())?;
            harness = files.into_iter().fold(harness, |harness, (name, content)| harness.resource(&name, content));
        }
        let payload = input::payload(&self.file, globals.max_payload())?;
        let message = self.envelope.message("apply".into(), &input::file_name(&self.file)).payload(payload);
        let run = match harness.run_message(message) {
            Err(Error::Transform(failure)) => return Err(problem(&failure).into()),
            run => run?,
        };
        let is_result = |message: &OutputMessage| message.port.is_none() || self.sink.json;
        let (results, aside): (Vec<_>, Vec<_>) = run.outputs.into_iter().partition(is_result);
        MessageWriter::open(&self.sink)?.write(results.iter().map(|message| (message, 1))).1?;
        for message in &aside {
            let (port, payload) = (output::or_blank(message.port.as_ref()), String::from_utf8_lossy(message.payload()));
            report::note(format_args!("to the port `{port}`: {payload}"));
        }
        if results.is_empty() && aside.is_empty() {
            report::note(format_args!("{} gave no message", self.class));
        }
        Ok(Exit::Done)
    }
}

/// A failure without the rule and the retry, since there is neither here.
fn problem(failure: &Failure) -> Problem {
    let Failure { class, reason, .. } = failure;
    let line = output::or_blank(failure.line.map(|line| format!("line {line}: ")));
    match failure.kind {
        FailureKind::Unavailable => Problem::new(Exit::Error, format!("{class} cannot run: {reason}"))
            .help("`msgt classes` lists the classes; `msgt classes CLASS` describes a Config"),
        FailureKind::Permanent => Problem::new(Exit::Failed, format!("{class} failed: {line}{reason}")),
        FailureKind::Crashed => Problem::new(Exit::Retry, format!("{class} crashed: {line}{reason}")),
        _ => Problem::new(Exit::Retry, format!("{class} failed, and a queue would retry: {line}{reason}")),
    }
}
