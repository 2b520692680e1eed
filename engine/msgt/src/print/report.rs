//! Errors and remarks on standard error, and the exit status.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};

use anstyle::AnsiColor;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle, WeakProgressBar};
use message_transform::Error;

use crate::print::output::printable;

/// How a command ended. Of several outcomes the greatest counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    #[default]
    Done,
    Retry,
    Error,
    Failed,
    Usage,
}

impl Exit {
    /// The status for an error of the engine's.
    pub fn of(error: &Error) -> Self {
        match error {
            _ if error.is_retryable() => Exit::Retry,
            Error::Transform(_) | Error::Duplicate { .. } | Error::TooLarge(_) | Error::RulesRefused(_) => Exit::Failed,
            _ => Exit::Error,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Error => 1,
            Exit::Usage => 2,
            Exit::Failed => 65,
            Exit::Retry => 75,
        })
    }
}

/// An error that knows its exit status, and perhaps what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Problem {
    exit: Exit,
    text: String,
    help: Option<String>,
}

impl Problem {
    pub fn new(exit: Exit, text: impl Display) -> Self {
        Self { exit, text: text.to_string(), help: None }
    }

    pub fn help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    /// Prints it, for a command that goes on afterwards.
    pub fn print(&self) -> Exit {
        say("error", AnsiColor::Red, &self.text, self.help.as_deref());
        self.exit
    }
}

/// Prints an error with its causes.
pub fn error(error: &anyhow::Error) -> Exit {
    let (exit, help) = match (error.downcast_ref::<Problem>(), error.downcast_ref::<Error>()) {
        (Some(problem), _) => (problem.exit, problem.help.clone()),
        (_, Some(error @ Error::TooLarge(_))) => (Exit::of(error), Some("`--max-payload` raises the limit".to_owned())),
        (_, Some(error)) => (Exit::of(error), None),
        _ => (Exit::Error, None),
    };
    Problem { exit, text: format!("{error:#}"), help }.print()
}

pub fn warning(text: impl Display) {
    say("warning", AnsiColor::Yellow, &text.to_string(), None);
}

static QUIET: AtomicBool = AtomicBool::new(false);

/// Leaves out notes and progress from now on.
pub fn be_quiet() {
    QUIET.store(true, Ordering::Relaxed);
}

/// A remark for people that is no result.
pub fn note(text: impl Display) {
    if !QUIET.load(Ordering::Relaxed) {
        say("note", AnsiColor::Cyan, &text.to_string(), None);
    }
}

static PROGRESS: LazyLock<Mutex<WeakProgressBar>> = LazyLock::new(Mutex::default);

/// Shows progress until it is dropped, if standard error is a terminal. `bytes` is the size of the job, if known.
pub fn progress(bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match bytes {
        _ if QUIET.load(Ordering::Relaxed) => return ProgressBar::hidden(),
        Some(bytes) => (ProgressBar::new(bytes), "{wide_bar} {bytes}/{total_bytes}, {eta} left, {msg}"),
        None => (ProgressBar::new_spinner(), "{spinner} {msg} ({elapsed})"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(std::time::Duration::from_millis(200));
    }
    *PROGRESS.lock().expect("no holder panics") = bar.downgrade();
    bar
}

static JSON: AtomicBool = AtomicBool::new(false);

/// Makes every remark from now on one JSON object on a line.
pub fn use_json() {
    JSON.store(true, Ordering::Relaxed);
}

pub fn is_json() -> bool {
    JSON.load(Ordering::Relaxed)
}

/// Adds the time and the level to an object, and prints it.
pub fn say_json(level: &str, mut object: serde_json::Value) {
    (object["time"], object["level"]) = (serde_json::json!(chrono::Utc::now()), level.into());
    _ = std::io::stderr().write_all(format!("{object}\n").as_bytes());
}

pub fn say(label: &str, colour: AnsiColor, text: &str, help: Option<&str>) {
    if is_json() {
        return say_json(label, serde_json::json!({"message": text, "help": help}));
    }
    let (style, help_style) = (colour.on_default().bold(), AnsiColor::Cyan.on_default().bold());
    // Further lines are indented, so that a sender's text cannot pass for a message of ours.
    let indented = |text: &str| text.trim_end().lines().map(printable).collect::<Vec<_>>().join("\n  ");
    let mut all = format!("{style}{label}:{style:#} {}\n", indented(text));
    if let Some(help) = help {
        all += &format!("  {help_style}help:{help_style:#} {}\n", indented(help));
    }
    // With standard error gone there is nobody to tell, and the work goes on.
    let write = || drop(anstream::stderr().write_all(all.as_bytes()));
    let bar = PROGRESS.lock().expect("no holder panics").upgrade();
    match bar {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}
