//! `msgt dequeue`.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};
use message_transform::{Batch, Delivery, Engine, LeaseToken, MessageFilter, QueueName, State, Verdict};

use crate::args::envelope::{QueueArgs, queue_hint, queue_text};
use crate::args::globals::Globals;
use crate::args::values;
use crate::pace::Pace;
use crate::print::messages::{MessageOutputArgs, MessageWriter};
use crate::print::output::count;
use crate::print::report::{self, Exit, Problem};
use crate::shell::ShellCommand;
use crate::signals;

/// How long a wait for messages goes without looking for a signal.
const TICK: Duration = Duration::from_millis(200);

/// How long `--follow` waits after the database has let it down.
const PAUSE: Duration = Duration::from_secs(1);
/// How often it repeats one warning meanwhile.
const REMIND_EVERY: Duration = Duration::from_secs(60);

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

enum Consumer {
    MessageWriter(MessageWriter),
    Command(ShellCommand),
}

impl Dequeue {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let (builder, queue) = (globals.builder()?, self.queue.name());
        let engine = self.outlast(|| Ok(builder.clone().open()?))?;
        let mut consumer = match self.exec.clone() {
            Some(text) => Consumer::Command(ShellCommand { text, timeout: self.exec_timeout, folder: None }),
            None => Consumer::MessageWriter(MessageWriter::open(&self.sink)?),
        };
        let mut tally = Tally { is_endless: self.follow && self.max.is_none(), ..Tally::default() };
        signals::watch();
        let register = || Ok(engine.register_node(format!("dequeue {}", queue.name))?);
        let _node = self.follow.then(|| self.outlast(register)).transpose()?;
        let exit = match self.outlast(|| self.consume(&engine, &mut consumer, &mut tally)) {
            Ok(()) if tally.attempted == 0 && !signals::should_stop() => return explain_nothing(&engine, &queue),
            Ok(()) => Exit::Done,
            Err(error) => report::error(&error),
        };
        if tally.filtered > 0 {
            report::note(format_args!("the rules sent nothing onward for {}", count(tally.filtered, "message")));
        }
        Ok(exit.max(tally.exit()))
    }

    /// With `--follow`, repeats `work` while it fails for what may pass, such as a full disk, or until a signal.
    fn outlast<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let mut said: Option<(String, Instant)> = None;
        loop {
            let text = match work() {
                Err(error) if self.follow && may_pass(&error) && !signals::should_stop() => format!("{error:#}"),
                outcome => return outcome,
            };
            if said.as_ref().is_none_or(|(last, at)| *last != text || at.elapsed() > REMIND_EVERY) {
                report::warning(format_args!("{text}; trying again"));
                said = Some((text, Instant::now()));
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn consume(&self, engine: &Engine, consumer: &mut Consumer, tally: &mut Tally) -> Result<()> {
        let most = self.max.unwrap_or(if self.all || self.follow { usize::MAX } else { 1 });
        let patience = if self.follow { Duration::MAX } else { self.wait.unwrap_or_default() };
        let (queue, mut pace, mut idle_since) = (self.queue.name(), Pace::default(), Instant::now());
        while tally.attempted < most && !signals::should_stop() {
            // A command is slow beside a commit, and what it has done should be acknowledged at once.
            let size = if matches!(consumer, Consumer::Command(_)) { 1 } else { pace.size() };
            let (wait, started) = (patience.saturating_sub(idle_since.elapsed()).min(TICK), Instant::now());
            let batch = engine.dequeue_batch(&queue, size.min(most - tally.attempted), wait)?;
            if batch.is_empty() && wait.is_zero() {
                break;
            } else if batch.is_empty() {
                continue;
            }
            let attempted = batch.len();
            tally.note_undelivered(&batch);
            match consumer {
                Consumer::MessageWriter(sink) => self.write(engine, sink, &batch.deliveries, tally)?,
                Consumer::Command(command) => {
                    batch.deliveries.iter().try_for_each(|delivery| self.execute(engine, command, delivery, tally))?;
                }
            }
            pace.record(attempted, started.elapsed());
            idle_since = Instant::now();
        }
        Ok(())
    }

    fn write(
        &self,
        engine: &Engine,
        sink: &mut MessageWriter,
        deliveries: &[Delivery],
        tally: &mut Tally,
    ) -> Result<()> {
        let _kept = engine.keep_leases(deliveries);
        let (arrived, written) =
            sink.write(deliveries.iter().map(|delivery| (delivery.messages(), delivery.attempt())));
        let verdict = |at: usize| if at < arrived { Verdict::Ack } else { Verdict::Release };
        let verdicts = deliveries.iter().enumerate().map(|(at, delivery)| (delivery.token(), verdict(at)));
        let states = self.settle(engine, &verdicts.collect::<Vec<_>>())?;
        deliveries.iter().zip(states).for_each(|(delivery, state)| tally.note_settled(delivery, state, ""));
        written.map_err(|error| {
            Problem::new(Exit::Retry, format!("{error:#}")).help("what was not written is still in the queue").into()
        })
    }

    fn execute(&self, engine: &Engine, command: &ShellCommand, delivery: &Delivery, tally: &mut Tally) -> Result<()> {
        let _kept = engine.keep_leases([delivery]);
        let run =
            |message| self.outlast(|| command.run(message, delivery.attempt()).context("cannot start the command"));
        let mut verdicts = delivery.messages().iter().map(run);
        let outcome = verdicts.find(|verdict| !matches!(verdict, Ok(Verdict::Ack))).unwrap_or(Ok(Verdict::Ack));
        let verdict = outcome.as_ref().map_or(Verdict::Release, Verdict::clone);
        let reason = if let Verdict::Retry(reason) | Verdict::Fail(reason) = &verdict { reason.as_str() } else { "" };
        let state = self.settle(engine, &[(delivery.token(), verdict.clone())])?.remove(0);
        tally.note_settled(delivery, state, reason);
        outcome.map(drop).map_err(|error| Problem::new(Exit::Retry, format!("{error:#}")).into())
    }

    /// Tokens outlive an outage, so waiting for its end spares the consumer a repeat.
    fn settle(
        &self,
        engine: &Engine,
        verdicts: &[(LeaseToken, Verdict)],
    ) -> Result<Vec<message_transform::Result<State>>> {
        self.outlast(|| Ok(engine.settle_batch(verdicts.iter().cloned())?))
            .context("messages were handed over but cannot be settled, and will come again")
    }
}

fn may_pass(error: &anyhow::Error) -> bool {
    let lacks_room = |error: &io::Error| matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    error.downcast_ref().is_some_and(message_transform::Error::is_retryable)
        || error.downcast_ref().is_some_and(lacks_room)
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

    /// `reason` is empty where the consumer found no fault with the message.
    fn note_settled(&mut self, delivery: &Delivery, state: message_transform::Result<State>, reason: &str) {
        let id = delivery.id();
        match state {
            Ok(State::Done) => _ = self.unfinished.remove(&id),
            Ok(state) if !reason.is_empty() => {
                self.note_setback(id, delivery.attempt(), state, describe(id, state, reason))
            }
            Ok(_) => self.note_unfinished(id),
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
