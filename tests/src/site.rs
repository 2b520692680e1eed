//! Runs the built program as a user would.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// An empty working folder, so with a database of its own, and a plug-in folder.
pub struct Site {
    folder: TempDir,
    plugins: TempDir,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    /// The exit status, or -1 after a signal.
    pub status: i32,
    /// Standard output.
    pub out: String,
    /// Standard error.
    pub err: String,
}

impl Site {
    /// A site with the cdylibs of these packages.
    pub fn new(packages: &[&str]) -> Self {
        Self { folder: TempDir::new().expect("a temporary folder"), plugins: crate::plugins(packages) }
    }

    /// A path in the working folder. The database is `msgt.db`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The plug-in folder.
    pub fn plugins(&self) -> &std::path::Path {
        self.plugins.path()
    }

    /// Writes a file in the working folder.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().expect("it is in the folder")).expect("its folder is made");
        std::fs::write(path, content).expect("the file is written");
    }

    /// Copies an example into the working folder, without what a run of it leaves behind.
    pub fn copy(&self, folder: &str) {
        let (root, mut pending) = (crate::repository().join(folder), vec![PathBuf::new()]);
        while let Some(within) = pending.pop() {
            for entry in root.join(&within).read_dir().expect("the folder is there").flatten() {
                let name = within.join(entry.file_name());
                match name.to_str().expect("names are text") {
                    "in" | "out" | "target" => {}
                    name if name.contains(".db") => {}
                    _ if entry.path().is_dir() => pending.push(name),
                    name => self.write(name, std::fs::read(entry.path()).expect("the file is read")),
                }
            }
        }
    }

    /// `msgt` with these arguments, not yet started.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(crate::msgt_file());
        command.args(arguments).current_dir(self.folder.path()).env_remove("MSGT_DB");
        command.env("MSGT_PLUGINS", self.plugins.path()).env("TMPDIR", self.folder.path());
        // No test may reach for a cloud's metadata address.
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command
    }

    /// Runs `msgt` with `input` on standard input.
    pub fn attempt(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
        let mut file = tempfile::tempfile().expect("a temporary file");
        file.write_all(input.as_ref()).and_then(|()| file.rewind()).expect("the input is written");
        let output = self.command(arguments).stdin(file).output().expect("msgt starts");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { status: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
    }

    /// Runs `msgt`, which must succeed, and gives its standard output.
    #[track_caller]
    pub fn run(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> String {
        let ran = self.attempt(arguments, input);
        assert_eq!(ran.status, 0, "msgt {arguments:?}: {}", ran.err);
        ran.out
    }

    /// Runs `msgt` with `--json`, and gives its lines.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Vec<Value> {
        let out = self.run(&[arguments, &["--json"]].concat(), "");
        out.lines().map(|line| serde_json::from_str(line).expect("a JSON line")).collect()
    }

    /// Runs SQL on the database, as a user's own client would.
    pub fn sql(&self, statements: &str) -> rusqlite::Result<()> {
        rusqlite::Connection::open(self.path("msgt.db"))?.execute_batch(statements)
    }
}

impl Ran {
    /// Asserts the exit status, and that standard error has each of `mentions`.
    #[track_caller]
    pub fn refused(&self, status: i32, mentions: &[&str]) {
        assert_eq!(self.status, status, "{}", self.err);
        for mention in mentions {
            assert!(self.err.contains(mention), "`{mention}` is not in: {}", self.err);
        }
    }
}
