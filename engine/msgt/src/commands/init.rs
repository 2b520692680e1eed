//! `msgt init`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use include_dir::{Dir, include_dir};

use super::new::{files, write};
use crate::print::report::{self, Exit, Problem};

static DEPLOYMENT: Dir = include_dir!("$CARGO_MANIFEST_DIR/kit/deployment");
const IGNORED: &str = "/msgt.db*\n/in\n/out\n";

/// Write a small working deployment: settings, rules, a table, a jq program and a test
#[derive(Args)]
#[command(after_help = "Example:\n  msgt init shop && cd shop && msgt deploy")]
pub struct Init {
    /// The folder, which is made if need be
    #[arg(default_value = ".")]
    folder: PathBuf,
}

impl Init {
    pub fn run(self) -> Result<Exit> {
        let files = files(&DEPLOYMENT);
        for path in files.iter().map(|file| self.folder.join(file.path())) {
            let taken =
                Problem::new(Exit::Usage, format!("{} is there already, so nothing was written", path.display()));
            ensure!(!path.exists(), taken.help("name another folder"));
        }
        files.iter().try_for_each(|file| write(&self.folder.join(file.path()), file.contents()))?;
        // Folders that share a database must not take each other's rules for their own.
        let settings = self.folder.canonicalize()?.join("msgt.toml");
        let name = settings.parent().and_then(Path::file_name).unwrap_or("default".as_ref()).to_string_lossy();
        let name = toml::Value::from(name.replace("${", "$${"));
        write(&settings, fs::read_to_string(&settings)?.replace(r#""default""#, &name.to_string()))?;
        let ignore_file = self.folder.join(".gitignore");
        if !ignore_file.exists() {
            write(&ignore_file, IGNORED)?;
        }
        report::note(format_args!("wrote a deployment to {}; its msgt.toml says what to try", self.folder.display()));
        Ok(Exit::Done)
    }
}
