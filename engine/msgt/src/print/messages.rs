//! Where `dequeue` and `apply` put messages: standard output or a folder. It knows how many have safely arrived.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::Args;
use message_transform::OutputMessage;
use message_transform_connectors::kinds::folder::{OutFolder, verdict_on};
use message_transform_connectors::{Context, Destination, Outage, Outgoing, Verdict};

use crate::json::OutputJson;
use crate::print::output::printable;
use crate::print::report;

#[derive(Args)]
pub struct MessageOutputArgs {
    /// Write each message as a file in this folder, and print its path. No file is ever replaced
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print one JSON object a line, with the envelope
    #[arg(long)]
    pub json: bool,
}

/// Counts the bytes that the system has taken.
struct Counted {
    file: File,
    taken: u64,
    has_failed: bool,
}

impl Write for Counted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // What is left in the buffer after a failure is not acknowledged, so it must not go out later.
        if self.has_failed {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let result = self.file.write(bytes);
        self.has_failed = result.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::Interrupted);
        result.inspect(|count| self.taken += *count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct MessageWriter {
    stdout: BufWriter<Counted>,
    folder: Option<OutFolder>,
    json: bool,
}

impl MessageWriter {
    pub fn open(args: &MessageOutputArgs) -> Result<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned().context("cannot use standard output")?);
        let open = |root: &PathBuf| OutFolder::open(root).with_context(|| format!("cannot create {}", root.display()));
        let stdout = BufWriter::with_capacity(64 << 10, Counted { file, taken: 0, has_failed: false });
        Ok(Self { stdout, folder: args.out.as_ref().map(open).transpose()?, json: args.json })
    }

    /// Writes messages, each with its attempt, and says how many of them arrived whole.
    /// Files are synced first, and so is standard output if it is one.
    pub fn write<'a>(&mut self, mut messages: impl Iterator<Item = (&'a OutputMessage, u32)>) -> (usize, Result<()>) {
        let mut ends = Vec::new();
        let mut outcome = messages.try_for_each(|(message, attempt)| {
            self.write_one(message, attempt)?;
            ends.push(self.stdout.get_ref().taken + self.stdout.buffer().len() as u64);
            Ok(())
        });
        outcome = outcome.and(self.stdout.flush().context(STDOUT_FAILED));
        let Counted { file, taken, .. } = self.stdout.get_ref();
        let (arrived, synced) = match &mut self.folder {
            Some(folder) => (ends.len(), folder.sync().context("cannot sync the output folder")),
            None => (ends.partition_point(|end| end <= taken), sync_if_plain(file).context(STDOUT_FAILED)),
        };
        (if synced.is_ok() { arrived } else { 0 }, outcome.and(synced))
    }

    fn write_one(&mut self, message: &OutputMessage, attempt: u32) -> Result<()> {
        let out = &mut self.stdout;
        let Some(folder) = &mut self.folder else {
            let payload = message.payload();
            let printed = match self.json {
                true => serde_json::to_writer(&mut *out, &OutputJson::new(message, attempt)).map_err(io::Error::from),
                false => out.write_all(payload.strip_suffix(b"\n").unwrap_or(payload)),
            };
            return printed.and_then(|()| out.write_all(b"\n")).context(STDOUT_FAILED);
        };
        let path = folder.write(message).with_context(|| format!("cannot write message {} as a file", message.id))?;
        let path = path.to_string_lossy();
        // The file is the delivery. If its path cannot be printed, the flush says so afterwards.
        _ = match self.json {
            true => writeln!(out, "{}", serde_json::json!({"id": message.id, "attempt": attempt, "file": path})),
            false => writeln!(out, "{}", printable(&path)),
        };
        Ok(())
    }
}

impl Destination for MessageWriter {
    fn send(&mut self, _: &Context, batch: &[Outgoing]) -> Vec<Verdict> {
        let permanent = |reason| Verdict::Outage(Outage { reason, is_permanent: true, ..Outage::default() });
        if self.stdout.get_ref().has_failed {
            return vec![permanent(STDOUT_FAILED.to_owned())];
        }
        let (arrived, written) = self.write(batch.iter().map(|it| (it.message, it.delivery.attempt())));
        let mut verdicts = vec![Verdict::Delivered; arrived];
        if let Err(error) = written {
            let of_a_file = error.downcast_ref().filter(|_| self.folder.is_some() && !self.stdout.get_ref().has_failed);
            match (batch.get(arrived), of_a_file) {
                (Some(next), Some(cause)) => verdicts.push(verdict_on(next.message, cause)),
                (Some(_), None) => verdicts.push(permanent(format!("{error:#}"))),
                // The files are the delivery, and only their paths were not printed.
                (None, _) => report::warning(format_args!("{error:#}")),
            }
        }
        verdicts
    }

    fn check(&mut self) -> Result<()> {
        self.folder.as_mut().map_or(Ok(()), Destination::check)
    }
}

const STDOUT_FAILED: &str = "cannot write to standard output";

fn sync_if_plain(file: &File) -> io::Result<()> {
    if file.metadata()?.is_file() { file.sync_data() } else { Ok(()) }
}
