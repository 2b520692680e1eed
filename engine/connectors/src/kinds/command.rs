//! Hands a message to a shell command. The message is never part of the command's text.

use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use message_transform::{Key, OutputMessage};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;

use crate::text::{brief, duration_text};
use crate::{Context, Destination, DestinationFactory, Kind, Open, OptionInfo, Options, Outgoing, Verdict, options};

pub(super) const DESTINATION: Kind = Kind {
    name: "command",
    summary: "Runs a shell command on each message, as `msgt dequeue --exec` does.",
    options: &[&[
        OptionInfo::required(
            "command",
            "It runs in `sh`, in the folder of the settings. The shell expands its variables.",
        )
        .literal(),
        OptionInfo::optional(
            "timeout",
            "`5m`",
            "After this it is killed with its children, and the message is retried.",
        )
        .once_literal(),
    ]],
    open: Open::Destination { open, batch: 1 },
};

/// The exit status by which a command says that trying again will not help.
const FAILED: i32 = 65;
/// Linux takes 128 KiB a variable.
const LONGEST_VARIABLE: usize = 100 << 10;
/// How much of its standard error is kept, to find its last line in.
const TAIL: usize = 2000;
const TICK: Duration = Duration::from_millis(50);

#[derive(Deserialize)]
struct Settings {
    command: String,
    #[serde(default = "default_timeout", deserialize_with = "options::positive_duration")]
    timeout: Duration,
}

fn default_timeout() -> Duration {
    Duration::from_secs(300)
}

fn open(options: &mut Options) -> Result<DestinationFactory> {
    let Settings { command, timeout } = options.read()?;
    // A shell given nothing exits 0, which would acknowledge every message.
    ensure!(!command.trim().is_empty(), "the command is empty");
    let folder = std::path::absolute(options.environment.folder.join("."))?;
    let command = ShellCommand { text: command, timeout: Some(timeout), folder: Some(folder) };
    Ok(Box::new(move || Box::new(command.clone())))
}

/// Exit 0 acknowledges a message, 65 fails it, and anything else retries it.
#[derive(Clone)]
pub struct ShellCommand {
    /// What `sh -c` is given.
    pub text: String,
    /// After this the command and its children are killed, and the message is retried.
    pub timeout: Option<Duration>,
    /// Where it runs, if not where this process does.
    pub folder: Option<std::path::PathBuf>,
}

impl Destination for ShellCommand {
    fn send(&mut self, context: &Context, batch: &[Outgoing]) -> Vec<Verdict> {
        context.in_turn(batch, |Outgoing { delivery, message }| {
            let verdict = self.run(context, message, delivery.attempt());
            // One payload may be too large for the temporary folder, or one envelope for the environment.
            verdict.unwrap_or_else(|error| Verdict::doubtful_outage(format!("cannot start the command: {error}")))
        })
    }

    /// Has the shell read the command without running it.
    fn check(&mut self) -> Result<()> {
        let output = Command::new("sh").args(["-n", "-c", &self.text]).stdin(Stdio::null()).output()?;
        ensure!(output.status.success(), "{}", brief(&String::from_utf8_lossy(&output.stderr), 300));
        Ok(())
    }
}

impl ShellCommand {
    /// Runs the command to its end. An error means that it could not be started.
    fn run(&self, context: &Context, message: &OutputMessage, attempt: u32) -> io::Result<Verdict> {
        let mut command = Command::new("sh");
        for (name, value) in variables(message, attempt) {
            match value {
                Some(value) if value.contains('\0') || value.len() > LONGEST_VARIABLE => {
                    return Ok(Verdict::Refused(format!("{name} cannot be set: it has a NUL or is over 100 KiB")));
                }
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        // Through a pipe, a command would read half a payload as a whole one if this process were killed.
        let mut payload = tempfile::tempfile()?;
        payload.write_all(message.payload())?;
        payload.rewind()?;
        // In a group of its own, Ctrl-C lets it finish, and a kill reaches its children.
        let mut child =
            command.arg("-c").arg(&self.text).stdin(payload).stderr(Stdio::piped()).process_group(0).spawn()?;
        let last_line = relay(child.stderr.take().expect("it was piped"));
        Ok(match self.wait(context, child)? {
            Err(verdict) => verdict,
            Ok(status) if status.success() => Verdict::Delivered,
            Ok(status) => {
                let reason = format!("the command ended with {status}{}", last_line());
                if status.code() == Some(FAILED) { Verdict::Refused(reason) } else { Verdict::retry(reason) }
            }
        })
    }

    /// How it ended by itself, or why it was killed.
    fn wait(&self, context: &Context, mut child: Child) -> io::Result<Result<ExitStatus, Verdict>> {
        let (group, started) = (Pid::from_child(&child), Instant::now());
        let (sender, ended) = mpsc::channel();
        std::thread::spawn(move || sender.send(child.wait()));
        let verdict = loop {
            if let Ok(status) = ended.recv_timeout(TICK) {
                return status.map(Ok);
            } else if context.is_abandoning() {
                break Verdict::Abandoned;
            } else if let Some(timeout) = self.timeout.filter(|timeout| started.elapsed() > *timeout) {
                break Verdict::retry(format!("the command was stopped after {}", duration_text(timeout)));
            }
        };
        _ = kill_process_group(group, Signal::KILL);
        _ = ended.recv_timeout(Duration::from_secs(1));
        Ok(Err(verdict))
    }
}

/// Passes the command's standard error on. The result gives its last line, for the message's record.
fn relay(mut from: ChildStderr) -> impl FnOnce() -> String {
    let (tail, (alive, closed)) = (Arc::new(Mutex::new(Vec::new())), mpsc::channel::<()>());
    let kept = tail.clone();
    std::thread::spawn(move || {
        let (_alive, mut chunk) = (alive, [0; 4096]);
        while let Ok(count @ 1..) = from.read(&mut chunk) {
            _ = io::stderr().write_all(&chunk[..count]);
            let mut kept = kept.lock().expect("no holder panics");
            kept.extend(&chunk[..count]);
            let surplus = kept.len().saturating_sub(TAIL);
            kept.drain(..surplus);
        }
    });
    move || {
        // A child left in the background may keep the pipe open for ever.
        _ = closed.recv_timeout(Duration::from_secs(1));
        let tail = tail.lock().expect("no holder panics");
        let text = String::from_utf8_lossy(&tail);
        text.trim().lines().last().map(|line| format!(": {}", brief(line, 300))).unwrap_or_default()
    }
}

/// Absent values are listed too, so that none is inherited from an outer `msgt dequeue --exec`.
fn variables(message: &OutputMessage, attempt: u32) -> impl Iterator<Item = (String, Option<String>)> {
    let envelope = &message.envelope;
    let fields = [
        ("message_id", Some(message.id.clone())),
        ("attempt", Some(attempt.to_string())),
        ("value_chain", Some(envelope.value_chain.to_string())),
        ("queue", Some(envelope.queue.clone())),
        ("sender", envelope.sender.clone()),
        ("sender_id", envelope.id.clone()),
        ("order_key", envelope.order_key.clone()),
        ("type_name", envelope.type_name.clone()),
        ("file_name", envelope.file_name.clone()),
        ("metadata", serde_json::to_string(&envelope.metadata).ok()),
        ("statuses", serde_json::to_string(&envelope.statuses).ok()),
    ];
    let keys = Key::ALL.map(|key| (key.name(), envelope.keys.get(key).map(str::to_owned)));
    fields.into_iter().chain(keys).map(|(name, value)| (format!("MSGT_{}", name.to_uppercase()), value))
}
