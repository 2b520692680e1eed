//! `msgt backup`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::args::globals::Globals;
use crate::print::output;
use crate::print::report::{self, Exit};

/// Write a consistent copy of the database, while work goes on
#[derive(Args)]
#[command(
    after_help = "Example:\n  msgt backup \"orders-$(date +%F).db\"\n\nThe copy is a database: use it with --db. \
    To put it in the original's place, stop all that uses that, and remove its -wal and -shm files first."
)]
pub struct Backup {
    /// The copy, which must not exist yet
    file: PathBuf,
}

impl Backup {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let engine = globals.builder()?.must_exist().open()?;
        let progress = report::progress(None).with_message("copying");
        engine.back_up(&self.file)?;
        drop(progress);
        output::line(format_args!("wrote {}", self.file.display())).map(|()| Exit::Done)
    }
}
