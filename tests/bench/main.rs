//! The benchmark. `docs/benchmarks.md` gives its method.
//!
//! `cargo bench --bench bench` runs every group; name groups after `--` to run only those.

mod chain;
mod command_line;
mod connectors;
mod deployment;
mod exchanges;
mod growth;
mod guides;
mod http;
mod insight;
mod kafka;
mod matching;
mod measure;
mod peers;
mod pgmq;
mod postgresql;
mod program;
mod queue;
mod schematron;
mod sftp;
mod workload;
mod xml;

// For the engine's own file that `matching` compiles.
use message_transform::{RoutingKeys, Rule};

const GROUPS: &[(&str, fn())] = &[
    ("chain", chain::run),
    ("matching", matching::run),
    ("queue", queue::run),
    ("backlog", queue::run_backlog),
    ("postgresql", postgresql::run),
    ("peers", peers::run),
    ("program", program::run),
    ("command-line", command_line::run),
    ("xml", xml::run),
    ("guides", guides::run),
    ("schematron", schematron::run),
    ("insight", insight::run),
    ("exchanges", exchanges::run),
    ("growth", growth::run),
    ("deployment", deployment::run),
    ("http", http::run),
    ("connectors", connectors::run),
    ("sftp", sftp::run),
    ("kafka", kafka::run),
];

fn main() {
    message_transform::run_worker_if_asked(&[]);
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names: Vec<&str> = GROUPS.iter().map(|(name, _)| *name).collect();
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the groups are {}", names.join(", "));
    measure::print_header();
    for (_, run) in GROUPS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|each| each == name)) {
        run();
    }
}
