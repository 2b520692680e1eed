//! `msgt dequeue`.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args};
use message_transform::{Batch, Delivery, Engine, MessageFilter, QueueName, State};
use message_transform_connectors::kinds::command::ShellCommand;
use message_transform_connectors::{Consumer, Destination, Halt, Observer};
use parking_lot::Mutex;

use crate::args::envelope::{QueueArgs, queue_hint, queue_text};
use crate::args::globals::Globals;
use crate::args::values;
use crate::print::messages::{MessageOutputArgs, MessageWriter};
use crate::print::output::count;
use crate::print::report::{self, Exit, Problem};
use crate::signals;

/// How long `--follow` waits for a database that it cannot open yet.
const OPEN_AGAIN_AFTER: Duration = Duration::from_secs(1);

const EXAMPLES: &str = r#"Examples:
  msgt dequeue inbox/Orders --all --json > orders.jsonl
  msgt dequeue outbox/Invoices --max 100 --out invoices/
  msgt dequeue inbox/Orders --follow --exec './book-order "$MSGT_SENDER"'"#;

/// Run the Dequeue rules on messages, hand them over, and acknowledge them
#[derive(Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("amount").args(["max", "all"]))]
pub struct Dequeue {
    #[command(flatten)]
    queue: QueueArgs,
    /// Attempt at most this many messages [default: 1]
    #[arg(long, value_name = "N")]
    max: Option<usize>,
    /// Attempt all that are due
    #[arg(long)]
    all: bool,
    /// Keep waiting for more, until SIGTERM or Ctrl-C
    #[arg(short, long, conflicts_with = "wait")]
    follow: bool,
    /// When none is due, wait this long for one
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    wait: Option<Duration>,
    /// Run a shell command on each, with the payload on standard input and the envelope in MSGT_* variables.
    /// Exit 0 acknowledges, 65 fails, and anything else retries
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["out", "json"])]
    #[arg(value_parser = command_text)]
    exec: Option<String>,
    /// Kill the command after this long, and retry the message
    #[arg(long, value_name = "DURATION", requires = "exec", value_parser = values::duration)]
    exec_timeout: Option<Duration>,
    #[command(flatten)]
    sink: MessageOutputArgs,
}

/// An unset shell variable would otherwise acknowledge every message.
fn command_text(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("the command is empty") } else { Ok(text.to_owned()) }
}

impl Dequeue {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let engine = self.open(globals)?;
        let consumer = self.consumer()?;
        let is_endless = self.follow && self.max.is_none();
        let observer = Arc::new(Attempts(Mutex::new(Tally { is_endless, ..Tally::default() })));
        signals::watch();
        let ended = consumer.run(&engine, observer.clone(), &signals::SHUTDOWN);
        let tally = observer.0.lock();
        let exit = match ended {
            Ok(()) if tally.attempted == 0 && !signals::should_stop() => {
                return explain_nothing(&engine, &self.queue.name());
            }
            Ok(()) => Exit::Done,
            Err(Halt::Outage(why)) => {
                Problem::new(Exit::Retry, why).help("what was not handed over is still in the queue").print()
            }
            Err(ref halt @ (Halt::Store(ref error) | Halt::Unsettled(ref error))) => {
                Problem::new(Exit::of(error), halt).print()
            }
        };
        if tally.filtered > 0 {
            report::note(format_args!("the rules sent nothing onward for {}", count(tally.filtered, "message")));
        }
        Ok(exit.max(tally.exit()))
    }

    /// With `--follow`, it waits while the database fails for what may pass, such as a full disk.
    fn open(&self, globals: &Globals) -> Result<Engine> {
        let (builder, mut last_warning) = (globals.builder()?, String::new());
        loop {
            match builder.clone().open() {
                Err(error) if self.follow && error.is_retryable() => {
                    if std::mem::replace(&mut last_warning, error.to_string()) != last_warning {
                        report::warning(format_args!("{error}; trying again"));
                    }
                }
                opened => return Ok(opened?),
            }
            std::thread::sleep(OPEN_AGAIN_AFTER);
        }
    }

    fn consumer(&self) -> Result<Consumer> {
        let (kind, destination, batch_sizes): (_, Box<dyn Destination>, _) = match self.exec.clone() {
            // A command is slow beside a commit, and what it has done should be acknowledged at once.
            Some(text) => ("command", Box::new(ShellCommand { text, timeout: self.exec_timeout, folder: None }), 1..=1),
            None => {
                let kind = if self.sink.out.is_some() { "folder" } else { "stdout" };
                (kind, Box::new(MessageWriter::open(&self.sink)?), super::BATCH_SIZES)
            }
        };
        Ok(Consumer {
            queue: self.queue.name(),
            kind,
            destination,
            batch_sizes,
            max_attempts: self.max.or((!self.all && !self.follow).then_some(1)),
            patience: (!self.follow).then(|| self.wait.unwrap_or_default()),
        })
    }
}

/// Reports each attempt that goes wrong, and counts them for the exit status.
struct Attempts(Mutex<Tally>);

impl Observer for Attempts {
    fn claimed(&self, _: &QueueName, batch: &Batch) {
        self.0.lock().note_undelivered(batch);
    }

    fn settled(
        &self,
        _: &QueueName,
        delivery: &Delivery,
        state: message_transform::Result<State>,
        reason: Option<&str>,
    ) {
        self.0.lock().note_settled(delivery, state, reason.unwrap_or_default());
    }

    fn abandoned(&self, delivery: &Delivery) {
        self.0.lock().note_unfinished(delivery.id());
    }
}

#[derive(Default)]
struct Tally {
    /// A service that is stopped has done its job, whatever became of single messages.
    is_endless: bool,
    attempted: usize,
    filtered: usize,
    has_failed: bool,
    /// The messages that were attempted and are still to be delivered.
    unfinished: HashSet<i64>,
}

impl Tally {
    fn exit(&self) -> Exit {
        match self {
            Self { is_endless: true, .. } => Exit::Done,
            Self { has_failed: true, .. } => Exit::Failed,
            _ if !self.unfinished.is_empty() => Exit::Retry,
            _ => Exit::Done,
        }
    }

    fn note_undelivered(&mut self, batch: &Batch) {
        self.attempted += batch.len();
        self.filtered += batch.filtered.len();
        batch.filtered.iter().for_each(|id| _ = self.unfinished.remove(id));
        for setback in &batch.setbacks {
            let text = match &setback.failure {
                Some(failure) => failure.to_string(),
                None => describe(setback.id, setback.state, &setback.reason),
            };
            self.note_setback(setback.id, setback.attempt, setback.state, text);
        }
    }

    fn note_settled(&mut self, delivery: &Delivery, state: message_transform::Result<State>, reason: &str) {
        let id = delivery.id();
        match state {
            Ok(State::Done) => _ = self.unfinished.remove(&id),
            Ok(state) => self.note_setback(id, delivery.attempt(), state, describe(id, state, reason)),
            Err(stale) => {
                report::warning(format_args!("message {id} may be delivered twice: {stale}"));
                self.note_unfinished(id);
            }
        }
    }

    fn note_unfinished(&mut self, id: i64) {
        if !self.is_endless {
            self.unfinished.insert(id);
        }
    }

    fn note_setback(&mut self, id: i64, attempt: u32, state: State, text: String) {
        let help = match state {
            State::Failed => format!("`msgt messages show {id}` shows it; `msgt messages retry {id}` tries it again"),
            State::Held => format!("message {id} is held, and goes on by itself once this is mended"),
            _ => format!("that was attempt {attempt} of message {id}, and another follows"),
        };
        Problem::new(Exit::Failed, text).help(help).print();
        if state == State::Failed { self.has_failed = true } else { self.note_unfinished(id) }
    }
}

fn describe(id: i64, state: State, reason: &str) -> String {
    match state {
        State::Failed => format!("message {id} failed and will not retry: {reason}"),
        State::Held => format!("message {id} cannot go out: {reason}"),
        _ => format!("message {id} failed: {reason}"),
    }
}

/// Says why nothing came, where the reason is not simply an empty queue.
fn explain_nothing(engine: &Engine, queue: &QueueName) -> Result<Exit> {
    let any_in = |state| {
        let mut filter = MessageFilter::default();
        (filter.value_chain, filter.queue) = (Some(queue.value_chain), Some(queue.name.clone()));
        (filter.state, filter.limit) = (Some(state), Some(1));
        engine.messages(&filter).map(|mut found| found.pop())
    };
    if let Some(held) = any_in(State::Held)? {
        report::note(format_args!("message {} is held: {}", held.id, held.error.unwrap_or_default()));
    // Counting every queue is slow on a large database, so the usual case of a drained queue avoids it.
    } else if any_in(State::Ready)?.is_some() || any_in(State::Done)?.is_none() {
        let (queues, name) = (engine.queues()?, queue_text(queue));
        match queues.iter().find(|known| known.name == *queue) {
            None => report::note(format_args!("there is no queue {name} yet{}", queue_hint(queue, &queues))),
            Some(known) if known.settings.paused => report::note(format_args!("{name} is paused")),
            Some(known) if known.blocked > 0 => {
                report::note(format_args!("{} of {name} wait behind an older one with their order key", known.blocked));
            }
            Some(_) => {}
        }
    }
    Ok(Exit::Done)
}
