//! One file a command group.

mod apply;
mod backup;
mod classes;
mod completions;
mod connectors;
mod counters;
mod deploy;
mod dequeue;
mod doctor;
mod enqueue;
mod expectations;
mod explain;
mod guides;
mod init;
mod messages;
mod migrate;
mod new;
mod nodes;
mod queues;
mod resources;
mod rules;
mod serve;
mod tokens;
mod trace;
mod types;

use anyhow::Result;
use clap::Subcommand;

use crate::args::globals::Globals;
use crate::print::report::Exit;

/// How many messages of `enqueue` and `dequeue` share a commit.
const BATCH_SIZES: std::ops::RangeInclusive<usize> = 16..=4096;

#[derive(Subcommand)]
pub enum Command {
    Enqueue(enqueue::Enqueue),
    Dequeue(dequeue::Dequeue),
    Explain(explain::Explain),
    #[command(subcommand)]
    Rules(rules::Rules),
    Init(init::Init),
    Deploy(deploy::Deploy),
    Resources(resources::Resources),
    #[command(subcommand)]
    Guides(guides::Guides),
    #[command(subcommand)]
    Queues(queues::Queues),
    #[command(subcommand)]
    Messages(messages::Messages),
    #[command(subcommand)]
    Submissions(messages::Submissions),
    Search(messages::Search),
    Trace(trace::Trace),
    #[command(subcommand)]
    Expectations(expectations::Expectations),
    #[command(subcommand)]
    Types(types::Types),
    #[command(subcommand)]
    Counters(counters::Counters),
    Serve(serve::Serve),
    #[command(subcommand)]
    Connectors(connectors::Connectors),
    #[command(subcommand)]
    Tokens(tokens::Tokens),
    Apply(apply::Apply),
    Classes(classes::Classes),
    New(new::New),
    Backup(backup::Backup),
    Migrate(migrate::Migrate),
    Nodes(nodes::Nodes),
    Doctor(doctor::Doctor),
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        match self {
            Command::Enqueue(command) => command.run(globals),
            Command::Dequeue(command) => command.run(globals),
            Command::Rules(command) => command.run(globals),
            Command::Init(command) => command.run(),
            Command::Deploy(command) => command.run(globals),
            Command::Resources(command) => command.run(globals),
            Command::Guides(command) => command.run(globals),
            Command::Queues(command) => command.run(globals),
            Command::Explain(command) => command.run(globals),
            Command::Submissions(command) => command.run(globals),
            Command::Messages(command) => command.run(globals),
            Command::Search(command) => command.run(globals),
            Command::Trace(command) => command.run(globals),
            Command::Expectations(command) => command.run(globals),
            Command::Types(command) => command.run(globals),
            Command::Counters(command) => command.run(globals),
            Command::Serve(command) => command.run(globals),
            Command::Connectors(command) => command.run(globals),
            Command::Tokens(command) => command.run(globals),
            Command::Apply(command) => command.run(globals),
            Command::Classes(command) => command.run(globals),
            Command::New(command) => command.run(),
            Command::Backup(command) => command.run(globals),
            Command::Migrate(command) => command.run(globals),
            Command::Nodes(command) => command.run(globals),
            Command::Doctor(command) => command.run(globals),
            Command::Completions(command) => command.run(),
        }
    }
}
