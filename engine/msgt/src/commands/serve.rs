//! `msgt serve`.

use anyhow::Result;
use clap::Args;

use crate::args::globals::Globals;
use crate::print::report::{self, Exit};

/// Run as a service: the HTTP API, the console, and the sources and destinations of msgt.toml
#[derive(Args)]
#[command(
    after_help = "Examples:\n  msgt serve\n  msgt --settings /etc/msgt.toml serve --listen 0.0.0.0:8470 --json-logs -v"
)]
pub struct Serve {
    /// Where to listen. Beyond loopback it takes access tokens; port 0 takes any free port [default: 127.0.0.1:8470]
    #[arg(long, env = "MSGT_LISTEN", value_name = "ADDRESS")]
    listen: Option<String>,
    /// Log one JSON object a line. With -v, every request, file and delivery is logged
    #[arg(long)]
    json_logs: bool,
}

impl Serve {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let read_settings = || globals.settings_using(&["db", "plugins", "serve"]);
        if self.json_logs {
            report::use_json();
        }
        let mut settings = read_settings()?;
        settings.serve.listen = self.listen.unwrap_or(settings.serve.listen);
        if settings.serve.json_logs {
            report::use_json();
        }
        crate::serve::run(globals.builder()?, settings, &read_settings, globals.max_payload())
    }
}
