//! A throwaway PostgreSQL server on a free port of this machine.

use std::fs::{File, Permissions};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::PostgresDatabase;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// Obeys `start` and `crash` until the end of its input, which comes however the tests end, and then cleans up.
const SUPERVISOR: &str = r#"
server=
while read -r word; do
    if [ "$word" = start ]; then
        "$1/postgres" -D data -p "$2" -h 127.0.0.1 &
        server=$!
    else
        kill -QUIT "$server"; wait; server=
        echo crashed
    fi
done
[ -z "$server" ] || kill -QUIT "$server"
wait
rm -rf "$PWD"
"#;

const SETTINGS: &str = "fsync = off\nmax_connections = 300\ntimezone = UTC\nunix_socket_directories = ''";

/// A server of a test's own, for one that must crash or configure it. Others use [`PostgresDatabase::create`].
pub struct PostgresCluster {
    pub(crate) url: String,
    folder: PathBuf,
    supervisor: Child,
}

impl PostgresCluster {
    /// Makes one and starts it.
    pub fn start() -> Self {
        // Another process may take the free port before the server does.
        create().or_else(|_| create()).unwrap_or_else(|log| panic!("PostgreSQL did not start: {log}"))
    }

    /// A new database on it.
    pub fn database(&self) -> PostgresDatabase {
        PostgresDatabase::on(&self.url)
    }

    /// Adds lines to a private file in the data folder, such as `postgresql.conf`. The next start reads them.
    pub fn append(&self, name: &str, lines: &str) {
        let (path, owner) = (self.folder.join("data").join(name), self.folder.metadata().expect("the folder exists"));
        let written =
            File::options().create(true).append(true).open(&path).and_then(|mut file| writeln!(file, "{lines}"));
        let owned = written.and_then(|()| chown(&path, Some(owner.uid()), None));
        owned.and_then(|()| std::fs::set_permissions(&path, Permissions::from_mode(0o600))).expect("it is written");
    }

    /// Ends the server at once, with no checkpoint.
    pub fn crash(&self) {
        self.order("crash", "crashed").expect("the server ends");
    }

    /// Starts it after a crash, and waits until it has recovered.
    pub fn resume(&self) {
        self.order("start", "ready to accept connections").expect("the server starts");
    }

    /// Crashes it, and starts it with one more line in `postgresql.conf`.
    pub fn restart_with(&self, setting: &str) {
        self.crash();
        self.append("postgresql.conf", setting);
        self.resume();
    }

    /// An error is the log.
    fn order(&self, word: &str, sign: &str) -> Result<(), String> {
        let read_log = || std::fs::read_to_string(self.folder.join("log")).unwrap_or_default();
        let (seen, deadline) = (read_log().len(), Instant::now() + Duration::from_secs(120));
        writeln!(self.supervisor.stdin.as_ref().expect("it is piped"), "{word}").expect("the supervisor lives");
        loop {
            match read_log().split_off(seen) {
                news if news.contains(sign) => return Ok(()),
                news if Instant::now() > deadline || word == "start" && news.contains("is shut down") => {
                    return Err(news);
                }
                _ => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    }
}

impl Drop for PostgresCluster {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.supervisor.wait();
    }
}

/// The folder of the server's programs. Debian keeps them off the PATH.
fn programs() -> PathBuf {
    let debian = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = std::env::split_paths(&path).chain(debian.map(|version| version.path().join("bin")));
    folders.find(|folder| folder.join("initdb").exists()).expect("install PostgreSQL, or set MSGT_TEST_POSTGRES")
}

fn create() -> Result<PostgresCluster, String> {
    let (folder, programs) = (TempDir::new().expect("a temporary folder").keep(), programs());
    let password = format!("{:032x}", fastrand::u128(..));
    std::fs::write(folder.join("password"), &password).expect("the password is written");
    let log = File::create(folder.join("log")).expect("the log is made");
    let read_log = || std::fs::read_to_string(folder.join("log")).unwrap_or_default();
    let is_root = folder.metadata().expect("the folder exists").uid() == 0;
    if is_root {
        for path in [folder.clone(), folder.join("password")] {
            chown(path, Some(NOBODY), Some(NOBODY)).expect("root can give a file away");
        }
    }
    let command = |program: &Path| {
        let (mut command, log) = (Command::new(program), || log.try_clone().expect("the log is open"));
        command.current_dir(&folder).env("LC_ALL", "C").stdout(log()).stderr(log());
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };

    let options = "-D data -U tester -A scram-sha-256 --pwfile password -E UTF8 --no-sync".split(' ');
    if !command(&programs.join("initdb")).args(options).status().expect("initdb starts").success() {
        return Err(read_log());
    }
    let port = free_port().to_string();
    let mut shell = command(Path::new("sh"));
    // In a group of its own, so that it outlives a Ctrl-C.
    shell.args(["-c", SUPERVISOR, "sh"]).arg(&programs).arg(&port).stdin(Stdio::piped()).process_group(0);
    let url = format!("postgres://tester:{password}@127.0.0.1:{port}/postgres");
    let cluster = PostgresCluster { url, supervisor: shell.spawn().expect("sh starts"), folder };
    cluster.append("postgresql.conf", SETTINGS);
    cluster.order("start", "ready to accept connections").map(|()| cluster)
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).expect("a free port").port()
}
