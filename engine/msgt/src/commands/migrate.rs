//! `msgt migrate`.

use anyhow::Result;
use clap::Args;

use crate::args::globals::Globals;
use crate::print::output::{self, JsonFlag};
use crate::print::report::{self, Exit};

/// Copy an SQLite database into an empty PostgreSQL one, and verify the copy
#[derive(Args)]
#[command(after_help = "Example:\n  msgt --db orders.db migrate --to postgres://msgt@db.example/orders\n\n\
    Stop everything that uses the file first. It is left as it is. PGPASSWORD keeps the password off the command line.")]
pub struct Migrate {
    /// The PostgreSQL database
    #[arg(long, value_name = "URL")]
    to: String,
    #[command(flatten)]
    form: JsonFlag,
}

impl Migrate {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let progress = report::progress(None).with_message("copying");
        let tables = globals.builder()?.migrate_to(&self.to)?.into_iter();
        drop(progress);
        match self.form.json {
            true => output::json_lines(tables.map(|(table, rows)| serde_json::json!({"table": table, "rows": rows})))?,
            false => output::table(&["TABLE", "ROWS"], tables.map(|(table, rows)| vec![table, rows.to_string()]))?,
        }
        report::note("copied and verified; from now on use only the new database, or messages go out twice");
        Ok(Exit::Done)
    }
}
