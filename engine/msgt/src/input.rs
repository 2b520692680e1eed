//! Reads files and standard input, never past a limit.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use encoding_rs::{Encoding, UTF_8};
use rustix::event::{PollFd, PollFlags, poll};

use crate::print::report::{Exit, Problem};

/// The path that stands for standard input.
pub const STDIN: &str = "-";

/// What to call an input in a message.
pub fn name(path: &Path) -> String {
    if path == STDIN { "standard input".to_owned() } else { path.display().to_string() }
}

/// The name that a message from this input carries.
pub fn file_name(path: &Path) -> String {
    path.file_name().filter(|_| path != STDIN).unwrap_or_default().to_string_lossy().into_owned()
}

fn open(path: &Path) -> io::Result<File> {
    if path == STDIN { io::stdin().as_fd().try_clone_to_owned().map(File::from) } else { File::open(path) }
}

/// The size of an input that is a plain file.
pub fn size(path: &Path) -> Option<u64> {
    let metadata = if path == STDIN { open(path).and_then(|file| file.metadata()) } else { path.metadata() };
    metadata.ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len())
}

/// All of an input, or `None` as soon as it proves longer than `limit`.
fn bounded(path: &Path, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let (file, size) = (open(path)?, size(path).unwrap_or(0));
    if size > limit as u64 {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    Ok(Some(bytes).filter(|bytes| bytes.len() <= limit))
}

/// A whole input as one payload.
pub fn payload(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let bytes = bounded(path, limit).with_context(|| format!("cannot read {}", name(path)))?;
    bytes.ok_or(message_transform::Error::TooLarge(limit)).with_context(|| name(path))
}

/// A whole input that is no payload, such as a rule file. The caller names it in the error.
pub fn whole(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let refusal =
        || Problem::new(Exit::Failed, format!("it is over the limit of {}", bytesize::ByteSize(limit as u64)));
    Ok(bounded(path, limit)?.ok_or_else(refusal)?)
}

/// Decodes by the byte order mark, else by `encoding`, else as UTF-8.
pub fn text(bytes: &[u8], encoding: Option<&'static Encoding>) -> Result<String, Problem> {
    let (text, used, is_malformed) = encoding.unwrap_or(UTF_8).decode(bytes);
    if is_malformed {
        let line = text.split('\u{fffd}').next().map_or(0, |before| before.matches('\n').count()) + 1;
        return Err(Problem::new(Exit::Failed, format!("line {line} is not valid in the encoding {}", used.name())));
    }
    Ok(text.into_owned())
}

/// A whole text file, such as a Config or a schema.
pub fn text_file(path: &Path) -> Result<String> {
    whole(path, 16 << 20)
        .and_then(|bytes| Ok(text(&bytes, None)?))
        .with_context(|| format!("cannot read {}", name(path)))
}

/// What [`Lines::next`] found.
pub enum Line {
    /// A line without its ending.
    Text(Vec<u8>),
    /// A line over the limit. The next call passes over the rest of it.
    TooLong,
    /// No whole line has arrived yet.
    Pending,
    End,
}

/// The lines of an input, which may be a pipe that delivers them now and then.
pub struct Lines {
    reader: BufReader<File>,
    limit: usize,
    line: Vec<u8>,
    is_skipping: bool,
    /// Of the line that was given last.
    pub number: u64,
}

impl Lines {
    pub fn open(path: &Path, limit: usize) -> io::Result<Self> {
        let reader = BufReader::with_capacity(256 << 10, open(path)?);
        Ok(Self { reader, limit, line: Vec::new(), is_skipping: false, number: 0 })
    }

    fn has_input(&self, patience: Duration) -> io::Result<bool> {
        let patience = patience.try_into().expect("a short wait");
        match poll(&mut [PollFd::new(self.reader.get_ref(), PollFlags::IN)], Some(&patience)) {
            Err(rustix::io::Errno::INTR) => Ok(false),
            ready => Ok(ready? > 0),
        }
    }

    /// Waits for more input for at most `patience` at a time.
    pub fn next(&mut self, patience: Duration) -> io::Result<Line> {
        // Room for a byte order mark and CR LF, which are not part of the payload.
        let room = self.limit.saturating_add(5);
        loop {
            if self.reader.buffer().is_empty() && !self.has_input(patience)? {
                return Ok(Line::Pending);
            }
            let mut arrived = self.reader.fill_buf()?;
            let taken = arrived.read_until(b'\n', &mut self.line)?;
            self.reader.consume(taken);
            let is_whole = taken == 0 || self.line.ends_with(b"\n");
            if taken == 0 && self.line.is_empty() {
                return Ok(Line::End);
            } else if self.is_skipping {
                self.line.clear();
                self.is_skipping = !is_whole;
            } else if is_whole || self.line.len() > room {
                self.is_skipping = !is_whole;
                return self.finish_line();
            }
        }
    }

    fn finish_line(&mut self) -> io::Result<Line> {
        let mut line = std::mem::take(&mut self.line);
        self.number += 1;
        match Encoding::for_bom(&line) {
            Some((encoding, mark)) if encoding == UTF_8 => drop(line.drain(..mark)),
            Some(_) if self.number == 1 => {
                return Err(io::Error::new(ErrorKind::InvalidData, "--lines cannot split UTF-16; save it as UTF-8"));
            }
            _ => {}
        }
        if self.number == 1 && !self.is_skipping && !line.ends_with(b"\n") && line.trim_ascii().contains(&b'\r') {
            let why = "its lines end in CR alone; save it with LF or CR LF, or leave out --lines for one message";
            return Err(io::Error::new(ErrorKind::InvalidData, why));
        }
        for ending in *b"\n\r" {
            line.pop_if(|last| *last == ending);
        }
        Ok(if self.is_skipping || line.len() > self.limit { Line::TooLong } else { Line::Text(line) })
    }
}
