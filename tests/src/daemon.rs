//! Runs somebody else's server on loopback, and stops, freezes and restarts it.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::Site;

/// A port below those that the system gives to connections, so that it is still free after a restart.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || 20_000 + ((std::process::id() * 97 + TAKEN.fetch_add(1, Ordering::SeqCst)) % 12_000) as u16;
    std::iter::repeat_with(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("it has no end")
}

/// A program that `tests/servers/install` has installed, such as `python/bin/python`.
pub fn installed(program: &str) -> Command {
    let path = crate::repository().join("target/servers").join(program);
    assert!(path.exists(), "{} is missing: run tests/servers/install", path.display());
    Command::new(path)
}

/// One of the scripts in `tests/servers`.
pub fn python_script(name: &str) -> Command {
    let mut command = installed("python/bin/python");
    command.arg(crate::repository().join("tests/servers").join(name));
    command
}

/// It is killed when this is dropped.
pub struct Daemon {
    /// Where it listens.
    pub port: u16,
    log: PathBuf,
    process: Mutex<(Command, Option<Child>)>,
}

impl Daemon {
    /// Starts the command for a port in the site's folder, and returns once it listens.
    pub fn start(site: &Site, command: impl FnOnce(u16) -> Command) -> Self {
        let port = free_port();
        let (mut command, log) = (command(port), site.path(&format!("server-{port}.log")));
        let file = || File::options().create(true).append(true).open(&log).expect("the log opens");
        command.current_dir(site.path("")).stdin(Stdio::null()).stdout(file()).stderr(file());
        let daemon = Self { port, log, process: Mutex::new((command, None)) };
        daemon.restart();
        daemon
    }

    /// The same for a script that takes the port first.
    pub fn python(site: &Site, script: &str, arguments: &[&str]) -> Self {
        Self::start(site, |port| {
            let mut command = python_script(script);
            command.arg(port.to_string()).args(arguments);
            command
        })
    }

    /// Posts JSON, and gives that of the answer, which must be a success.
    #[track_caller]
    pub fn post(&self, path: &str, headers: &[(&str, &str)], body: &Value) -> Value {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let request = agent.post(format!("http://127.0.0.1:{}/{path}", self.port));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let answer = request.send(body.to_string()).expect("it succeeds").into_body().into_reader();
        serde_json::from_reader(std::io::BufReader::new(answer)).unwrap_or_default()
    }

    /// Kills it if it runs, and starts it again.
    pub fn restart(&self) {
        self.kill();
        let (command, child) = &mut *self.process.lock().expect("no test has failed");
        let (child, started) = (child.insert(command.spawn().expect("the server is installed")), Instant::now());
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            assert!(
                child.try_wait().is_ok_and(|end| end.is_none()) && started.elapsed().as_secs() < 60,
                "it did not start"
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Its connections stay open, and nothing answers.
    pub fn freeze(&self) {
        self.signal("-STOP");
    }

    /// Also the processes that serve its connections.
    pub fn kill(&self) {
        self.freeze();
        self.signal("-KILL");
        _ = self.process.lock().map(|mut process| process.1.take().map(|mut child| child.wait()));
    }

    fn signal(&self, name: &str) {
        let Some(first) = self.process.lock().ok().and_then(|process| process.1.as_ref().map(Child::id)) else {
            return;
        };
        let (mut family, mut at) = (vec![first.to_string()], 0);
        while let Some(id) = family.get(at) {
            let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap_or_default();
            family.extend(children.split_whitespace().map(str::to_owned));
            at += 1;
        }
        Command::new("kill").arg(name).args(family).output().expect("kill runs");
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.process.clear_poison();
        self.kill();
        if std::thread::panicking() {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            eprintln!(
                "the end of the other server's log:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]
            );
        }
    }
}
