//! `msgt completions`.

use anyhow::Result;
use clap::{Args, CommandFactory};

use crate::print::output;
use crate::print::report::Exit;

/// Print the completion script for a shell
#[derive(Args)]
#[command(after_help = "Example:\n  msgt completions bash > ~/.local/share/bash-completion/completions/msgt")]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "msgt", &mut script);
        output::bytes(&script).map(|()| Exit::Done)
    }
}
