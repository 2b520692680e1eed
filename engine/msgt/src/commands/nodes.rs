//! `msgt nodes`.

use anyhow::Result;
use clap::Args;
use message_transform::NodeInfo;

use crate::args::globals::Globals;
use crate::print::output::{self, JsonFlag};
use crate::print::report::{self, Exit};

/// List the running `serve` and `dequeue --follow` processes, with their libraries
#[derive(Args)]
pub struct Nodes {
    #[command(flatten)]
    form: JsonFlag,
}

impl Nodes {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let nodes = globals.builder()?.must_exist().open()?.nodes()?;
        if self.form.json {
            return output::json_lines(nodes).map(|()| Exit::Done);
        }
        if nodes.is_empty() {
            report::note("no node is running");
        }
        let header = ["HOST", "PID", "ROLE", "VERSION", "STATE", "LIBRARIES"];
        output::table(&header, nodes.into_iter().map(row)).map(|()| Exit::Done)
    }
}

fn row(node: NodeInfo) -> Vec<String> {
    let (state, since) = if node.alive { ("up", node.started_at) } else { ("SILENT", node.seen_at) };
    let state = format!("{state} since {}", since.format("%F %TZ"));
    // A linked library has a version in place of a hash, and that is the node's own.
    let loaded = node.libraries.iter().filter(|(_, hash)| hash.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let libraries: Vec<String> = loaded.map(|(name, hash)| format!("{name} {hash:.12}")).collect();
    vec![node.host, node.pid.to_string(), node.role, node.version, state, libraries.join(", ")]
}
