//! `msgt enqueue`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::ProgressBar;
use message_transform::{Engine, Enqueued, Error, NewMessage, QueueName};
use message_transform_connectors::Pace;
use serde_json::{Value, json};

use crate::args::envelope::{EnvelopeArgs, QueueArgs, queue_text};
use crate::args::globals::Globals;
use crate::args::values;
use crate::input::{self, Line, Lines};
use crate::print::output::{self, count, printable};
use crate::print::report::{self, Exit, Problem};
use crate::{json, signals};

const BATCH_BYTES: usize = 16 << 20;
/// How long a batch waits for a pipe's next line, and how long in all.
const LINGER: Duration = Duration::from_millis(5);
const LONGEST_LINGER: Duration = Duration::from_millis(200);

const EXAMPLES: &str = "Examples:
  msgt enqueue inbox/Orders po-1041.json --sender acme --id PO-1041 --inbound-interface Order
  msgt enqueue inbox/Orders orders.jsonl --lines --id march
  echo '{}' | msgt enqueue outbox/Invoices --outbound --delay 5m

With --lines or several files, each message's id is --id with its place added, such as march:17.";

/// Run the Enqueue rules on messages, and store what they give
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Enqueue {
    #[command(flatten)]
    queue: QueueArgs,
    /// One message a file [default: standard input]
    #[arg(value_name = "FILE", default_value = input::STDIN, hide_default_value = true)]
    files: Vec<PathBuf>,
    /// One message a line. Empty lines are skipped
    #[arg(long)]
    lines: bool,
    /// Keep the messages from being delivered for this long
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    delay: Option<Duration>,
    /// Print each submission's outcome as a JSON object, in place of the counts
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    envelope: EnvelopeArgs,
}

/// Where a submission came from.
#[derive(Clone, Copy)]
struct InputPosition<'a> {
    file: &'a Path,
    line: Option<u64>,
}

impl std::fmt::Display for InputPosition<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&input::name(self.file))?;
        self.line.map_or(Ok(()), |line| write!(f, ", line {line}"))
    }
}

impl Enqueue {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        for file in self.files.iter().filter(|file| *file != input::STDIN) {
            let metadata = file.metadata().with_context(|| format!("cannot read {}", file.display()))?;
            ensure!(!metadata.is_dir(), "{0} is a folder; name its files, as in {0}/*", file.display());
        }
        let engine = globals.engine()?;
        self.check_queue_is_no_file(&engine)?;
        let mut run = Run {
            command: &self,
            engine,
            limit: globals.max_payload(),
            progress: report::progress(self.files.iter().map(|file| input::size(file)).sum()),
            pending: Vec::new(),
            pending_bytes: 0,
            pending_since: Instant::now(),
            storing: None,
            pace: Pace::new(super::BATCH_SIZES),
            counts: EnqueueCounts::default(),
        };
        let outcome = self.files.iter().try_for_each(|file| run.read(file));
        // What was read before an input failed is still good.
        let outcomes = [outcome, run.flush()];
        run.progress.finish_and_clear();
        let errors = outcomes.into_iter().filter_map(Result::err);
        let exit = errors.map(|error| report::error(&error)).fold(run.counts.exit, Exit::max);
        if !self.json {
            run.counts.print(self.queue.value_chain)?;
        }
        Ok(exit)
    }

    /// Where the queue was forgotten, the first file would be taken for it, and never be sent.
    fn check_queue_is_no_file(&self, engine: &Engine) -> Result<()> {
        let queue = self.queue.name();
        if !Path::new(&queue.name).is_file() || engine.queues()?.iter().any(|known| known.name == queue) {
            return Ok(());
        }
        let problem = Problem::new(Exit::Usage, format!("{} is a file, and no queue has that name", queue.name));
        Err(problem.help("the queue comes before the files; `msgt queues set` creates one of any name").into())
    }

    fn pattern(&self, file: &Path) -> NewMessage {
        // Lines are no files: with the name, `dequeue --out` would give each the name of the whole.
        let file_name = if self.lines { String::new() } else { input::file_name(file) };
        self.envelope.message(self.queue.name(), &file_name).delay(self.delay.unwrap_or_default())
    }

    /// The sender's id for one of several submissions.
    fn id_at(&self, InputPosition { file, line }: InputPosition) -> Option<String> {
        let id = self.envelope.id.as_deref().filter(|id| !id.is_empty())?;
        let file = (self.files.len() > 1).then(|| format!(":{}", file.strip_prefix(".").unwrap_or(file).display()));
        Some(format!("{id}{}{}", output::or_blank(file), output::or_blank(line.map(|line| format!(":{line}")))))
    }
}

type Outcomes = Vec<Result<Enqueued, Error>>;

struct Run<'a> {
    command: &'a Enqueue,
    engine: Engine,
    limit: usize,
    progress: ProgressBar,
    pending: Vec<(InputPosition<'a>, NewMessage)>,
    pending_bytes: usize,
    pending_since: Instant,
    /// The batch that another thread is storing, so that the rules need not wait for the disk.
    storing: Option<(Vec<InputPosition<'a>>, JoinHandle<Outcomes>)>,
    pace: Pace,
    counts: EnqueueCounts,
}

impl<'a> Run<'a> {
    fn read(&mut self, file: &'a Path) -> Result<()> {
        let (pattern, position) = (self.command.pattern(file), InputPosition { file, line: None });
        if self.command.lines {
            return self.read_lines(file, &pattern);
        }
        check_for_signal(position)?;
        match input::payload(file, self.limit) {
            Ok(payload) => self.add(position, &pattern, payload),
            Err(error) if error.is::<Error>() => self.refuse_as_too_large(position),
            Err(error) => Err(error.context(format!("stopped before {position}"))),
        }
    }

    fn read_lines(&mut self, file: &'a Path, pattern: &NewMessage) -> Result<()> {
        signals::watch();
        let mut lines = Lines::open(file, self.limit).with_context(|| format!("cannot read {}", input::name(file)))?;
        loop {
            let position = InputPosition { file, line: Some(lines.number + 1) };
            check_for_signal(position)?;
            let patience = if self.pending.is_empty() { LONGEST_LINGER } else { LINGER };
            match lines.next(patience).with_context(|| format!("cannot read {position}"))? {
                Line::Text(line) if line.trim_ascii().is_empty() => self.counts.empty_lines += 1,
                Line::Text(line) => self.add(position, pattern, line)?,
                Line::Pending => self.flush()?,
                Line::End => return Ok(()),
                Line::TooLong => {
                    self.refuse_as_too_large(position)?;
                    // In a stream, the end of that line may never come.
                    ensure!(input::size(file).is_some(), "stopped: nothing after {position} was read");
                }
            }
        }
    }

    fn refuse_as_too_large(&mut self, position: InputPosition) -> Result<()> {
        self.flush()?;
        self.record(vec![(position, Err(Error::TooLarge(self.limit)))])
    }

    fn add(&mut self, position: InputPosition<'a>, pattern: &NewMessage, payload: Vec<u8>) -> Result<()> {
        if self.pending.is_empty() {
            self.pending_since = Instant::now();
        }
        self.pending_bytes += payload.len();
        let message = self.command.id_at(position).into_iter().fold(pattern.clone().payload(payload), NewMessage::id);
        self.pending.push((position, message));
        let is_full = self.pending.len() >= self.pace.size() || self.pending_bytes >= BATCH_BYTES;
        if !is_full && self.pending_since.elapsed() <= LONGEST_LINGER {
            return Ok(());
        }
        // Large files are in memory one at a time.
        self.submit(self.pending_bytes < 2 * BATCH_BYTES)
    }

    /// Stores and reports all that has been read.
    fn flush(&mut self) -> Result<()> {
        if self.pending.is_empty() { self.finish_storing() } else { self.submit(false) }
    }

    /// Runs the rules on the pending messages, and stores them once the batch before is stored.
    fn submit(&mut self, may_go_on: bool) -> Result<()> {
        // Until now a signal could simply end the process, even while it waited for a whole file from a pipe.
        signals::watch();
        let (positions, messages): (Vec<InputPosition>, Vec<NewMessage>) = self.pending.drain(..).unzip();
        let started = Instant::now();
        let prepared = self.engine.prepare_enqueue(messages);
        let line_ends = if self.command.lines { positions.len() } else { 0 };
        self.progress.inc((std::mem::take(&mut self.pending_bytes) + line_ends) as u64);
        if !may_go_on || !prepared.lets_rules_go_on() {
            self.finish_storing()?;
            let outcomes = prepared.store();
            self.pace.record(positions.len(), started.elapsed());
            return self.record(positions.into_iter().zip(outcomes).collect());
        }
        let (give_turn, turn) = channel();
        let store = move || {
            prepared.compress();
            turn.recv().map(|()| prepared.store()).unwrap_or_default()
        };
        let thread = std::thread::Builder::new().spawn(store).context("cannot start a thread")?;
        // If the batch before says to stop, this one never gets its turn.
        self.finish_storing()?;
        let _ = give_turn.send(());
        self.pace.record(positions.len(), started.elapsed());
        self.storing = Some((positions, thread));
        Ok(())
    }

    fn finish_storing(&mut self) -> Result<()> {
        let Some((positions, thread)) = self.storing.take() else { return Ok(()) };
        let outcomes = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.record(positions.into_iter().zip(outcomes).collect())
    }

    /// Reports outcomes. An error means that the rest of the input must not be tried.
    fn record(&mut self, results: Vec<(InputPosition, Result<Enqueued, Error>)>) -> Result<()> {
        let is_ordered = self.command.envelope.order_key.as_ref().is_some_and(|key| !key.is_empty());
        let after_last_accepted = results.iter().rposition(|(_, result)| result.is_ok()).map_or(0, |at| at + 1);
        let (mut lines, mut stop) = (Vec::new(), None);
        for (at, (position, result)) in results.into_iter().enumerate() {
            lines.extend(self.command.json.then(|| outcome_json(position, &result)));
            match result {
                Ok(enqueued) => self.counts.accept(enqueued),
                Err(_) if stop.is_some() => {}
                Err(error) => {
                    self.counts.refuse(position, &error);
                    let stops_the_rest =
                        matches!(error, Error::System { .. } | Error::Invalid(_)) || is_ordered && error.is_retryable();
                    stop = (stops_the_rest && at >= after_last_accepted).then(|| (position, Exit::of(&error)));
                }
            }
        }
        self.progress.set_message(format!("{} accepted", self.counts.accepted));
        output::json_lines(lines)?;
        match stop.filter(|_| self.command.lines || self.command.files.len() > 1) {
            Some((position, exit)) => {
                Err(Problem::new(exit, format!("stopped: send the input again from {position} on")).into())
            }
            None => Ok(()),
        }
    }
}

fn check_for_signal(next: InputPosition) -> Result<()> {
    ensure!(!signals::should_stop(), Problem::new(Exit::Retry, format!("stopped by a signal before {next}")));
    Ok(())
}

fn outcome_json(position: InputPosition, result: &Result<Enqueued, Error>) -> Value {
    json::merged(json::enqueued(result), json!({"file": position.file.to_string_lossy(), "line": position.line}))
}

#[derive(Default)]
struct EnqueueCounts {
    by_queue: BTreeMap<Arc<str>, usize>,
    accepted: usize,
    filtered: usize,
    refused: usize,
    empty_lines: usize,
    exit: Exit,
}

impl EnqueueCounts {
    fn accept(&mut self, enqueued: Enqueued) {
        self.accepted += 1;
        self.filtered += usize::from(enqueued.messages.is_empty());
        for message in enqueued.messages {
            *self.by_queue.entry(message.queue).or_default() += 1;
        }
    }

    fn refuse(&mut self, position: InputPosition, error: &Error) {
        let problem = Problem::new(Exit::of(error), format!("{position}: {error}"));
        let help = match error {
            _ if self.refused > 0 => None,
            Error::TooLarge(_) => Some("`--max-payload` raises the limit".to_owned()),
            Error::Transform(failure) if failure.is_retryable() => Some("it is not queued; send it again".to_owned()),
            Error::Transform(failure) => {
                failure.submission.map(|id| format!("it is not queued, but the journal keeps it as submission {id}"))
            }
            _ => None,
        };
        self.exit = self.exit.max(help.into_iter().fold(problem, Problem::help).print());
        self.refused += 1;
    }

    fn print(&self, value_chain: i64) -> Result<()> {
        for (queue, messages) in &self.by_queue {
            let queue = queue_text(&QueueName::new(value_chain, &**queue));
            output::line(format_args!("{}: {} queued", printable(&queue), count(*messages, "message")))?;
        }
        if self.filtered > 0 {
            output::line(format_args!("{} filtered by the rules: nothing queued", count(self.filtered, "submission")))?;
        }
        if self.empty_lines > 0 {
            report::note(format_args!("{} skipped", count(self.empty_lines, "empty line")));
        }
        match (self.accepted, self.refused) {
            (0, 0) if self.exit == Exit::Done => report::note("nothing was queued"),
            (0, 0 | 1) | (_, 0) => {}
            (accepted, refused) => report::note(format_args!("{refused} of {} refused", accepted + refused)),
        }
        Ok(())
    }
}
