//! `msgt`: a durable message queue whose messages are rewritten by rules.

mod args;
mod commands;
mod deployment;
mod diff;
mod input;
mod json;
mod print;
mod resource_files;
mod rule_file;
mod serve;
mod settings;
mod signals;

use std::process::ExitCode;

use args::globals;
use clap::{CommandFactory, FromArgMatches, Parser};
use print::{logging, report};

const AFTER_HELP: &str = "\
Examples:
  msgt init && msgt deploy
  msgt rules import rules.csv
  msgt enqueue inbox/Orders order.json --inbound-interface Order
  msgt dequeue inbox/Orders --all

Exit status: 0 done, 1 other error, 2 wrong usage, 65 failed and not worth retrying, 75 worth retrying.";

/// A durable message queue whose messages are rewritten by rules
#[derive(Parser)]
#[command(name = "msgt", bin_name = "msgt", version, max_term_width = 110, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    globals: globals::Globals,
}

fn main() -> ExitCode {
    message_transform::run_worker_if_asked(&[message_transform_standard::library()]);
    message_transform::cron::use_time_zones(message_transform_standard::time_zone);
    let matches = globals::plugins_at_each_level(Cli::command()).get_matches();
    let Cli { command, mut globals } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    globals.gather_plugins(&matches);
    logging::start(globals.verbose, globals.quiet);
    command.run(&globals).unwrap_or_else(|error| report::error(&error)).into()
}
