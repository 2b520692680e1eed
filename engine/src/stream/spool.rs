//! A stream's outputs: in memory while they are few, and then in a temporary file.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::sync::mpsc::{channel, sync_channel};

use super::{Job, Member, Output};
use crate::failure::Fault;
use crate::limits::Limits;
use crate::{Error, Result};

/// About what an output takes beside its payload.
const OVERHEAD: u64 = 600;

/// Once the streams of one batch hold this much in memory, each further one holds at most `SMALL_BYTES`.
const BATCH_MEMORY_BYTES: u64 = 256 << 20;
const SMALL_BYTES: u64 = 32 << 10;
/// How much passes from thread to thread at a time.
const CHUNK_BYTES: u64 = 1 << 20;

/// Bounds the memory that a stream's outputs take in the main process.
#[derive(Clone, Copy)]
pub(crate) struct OutputLimit<'a> {
    /// What the spools of the batch hold in memory so far.
    pub batch_bytes: &'a Cell<u64>,
    /// The limit on [`Spool::loaded_size`], if the caller is going to load all the outputs.
    pub max_loaded: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Spool {
    first: Vec<Output>,
    /// Each output as its length and its postcard form.
    rest: Option<Box<BufWriter<File>>>,
    count: usize,
    /// The sum of the outputs' weights.
    bytes: u64,
    payload_bytes: u64,
}

impl Spool {
    /// Outputs stay in memory until their weight reaches this.
    pub const MEMORY_BYTES: u64 = 4 << 20;

    pub fn weight(output: &Output) -> u64 {
        output.payload.len() as u64 + OVERHEAD
    }

    /// What a chain with no rule gives.
    pub fn unchanged(job: &Job) -> Self {
        let (envelope, payload) = (job.envelope.clone(), job.payload.clone());
        let mut first = vec![Output { suffix: String::new(), port: None, envelope, payload }];
        first.extend(job.followers().iter().cloned().map(|Member { id, envelope, payload, .. }| Output {
            suffix: id.to_string(),
            port: None,
            envelope,
            payload,
        }));
        Self { count: first.len(), first, ..Self::default() }
    }

    pub fn push(&mut self, output: Output) -> Result<(), Fault> {
        self.push_within(output, None)
    }

    pub fn push_within(&mut self, output: Output, limit: Option<OutputLimit>) -> Result<(), Fault> {
        let weight = Self::weight(&output);
        let is_batch_full = limit.is_some_and(|limit| limit.batch_bytes.get() > BATCH_MEMORY_BYTES);
        let has_room = if is_batch_full { self.bytes + weight <= SMALL_BYTES } else { self.bytes < Self::MEMORY_BYTES };
        self.bytes += weight;
        self.payload_bytes += output.payload.len() as u64;
        if let Some(most) = limit.and_then(|limit| limit.max_loaded).filter(|most| self.loaded_size() > *most) {
            return Err(Fault::failed(format!(
                "its outputs need more than {} MiB of memory, which is half of `--worker-memory`; \
                 raise that, or split the message on Enqueue",
                most >> 20
            )));
        }
        if self.bytes > Limits::STREAM_BYTES {
            return Err(Fault::failed(format!(
                "the stream's output is over the limit of {} bytes",
                Limits::STREAM_BYTES
            )));
        }
        if has_room && self.rest.is_none() {
            limit.iter().for_each(|limit| limit.batch_bytes.update(|bytes| bytes + weight));
            self.first.push(output);
        } else {
            let refuse = |error| Fault::retry(format!("cannot spool to {}: {error}", std::env::temp_dir().display()));
            self.spill(&output).map_err(refuse)?;
        }
        self.count += 1;
        Ok(())
    }

    fn spill(&mut self, output: &Output) -> io::Result<()> {
        let file = match &mut self.rest {
            Some(file) => file,
            none => none.insert(Box::new(BufWriter::with_capacity(1 << 16, tempfile::tempfile()?))),
        };
        let frame = postcard::to_stdvec(output).map_err(io::Error::other)?;
        file.write_all(&(frame.len() as u64).to_le_bytes())?;
        file.write_all(&frame)
    }

    /// About how much memory the outputs take once they are loaded, and their payloads copied for a consumer.
    pub fn loaded_size(&self) -> u64 {
        self.bytes + self.payload_bytes
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// The output, if there is just one.
    pub fn only(&self) -> Option<&Output> {
        self.first.first().filter(|_| self.count == 1)
    }

    /// Gives each output in order. It can be called again.
    pub fn for_each(&mut self, mut take: impl FnMut(&Output) -> Result<()>) -> Result<()> {
        self.first.iter().try_for_each(&mut take)?;
        let Some(file) = &mut self.rest else { return Ok(()) };
        let unreadable = |error| Error::io("read a stream's spooled output", error);
        file.rewind().map_err(unreadable)?;
        let mut reader = BufReader::with_capacity(1 << 16, file.get_ref());
        let mut frame = Vec::new();
        let mut next = || -> io::Result<Output> {
            let mut length = [0; 8];
            reader.read_exact(&mut length)?;
            frame.resize(u64::from_le_bytes(length) as usize, 0);
            reader.read_exact(&mut frame)?;
            postcard::from_bytes(&frame).map_err(io::Error::other)
        };
        (self.first.len()..self.count).try_for_each(|_| take(&next().map_err(unreadable)?))
    }

    /// As `for_each`, with what `prepare` makes of each output. Where they are many, another thread reads and prepares
    /// them meanwhile.
    pub fn for_each_with<T: Send>(
        &mut self,
        prepare: impl Fn(&Output) -> T + Sync,
        mut take: impl FnMut(&Output, T) -> Result<()>,
    ) -> Result<()> {
        if self.rest.is_none() {
            return self.for_each(|output| take(output, prepare(output)));
        }
        std::thread::scope(|scope| {
            let ((sender, chunks), (give_back, taken)) = (sync_channel(1), channel::<Vec<Output>>());
            let prepare = &prepare;
            let reader = std::thread::Builder::new().spawn_scoped(scope, move || {
                let send = |chunk| sender.send(chunk).map_err(|_| Error::damaged("nothing takes the outputs"));
                let (mut chunk, mut bytes) = (<(Vec<Output>, Vec<T>)>::default(), 0);
                self.for_each(|output| {
                    chunk.extend([(output.clone(), prepare(output))]);
                    bytes += Self::weight(output);
                    if bytes < CHUNK_BYTES {
                        return Ok(());
                    }
                    bytes = 0;
                    // Memory is freed fastest by the thread that allocated it.
                    taken.try_iter().for_each(drop);
                    send(std::mem::take(&mut chunk))
                })?;
                send(chunk)
            });
            let reader = reader.map_err(|error| Error::io("start a thread", error))?;
            for (outputs, prepared) in chunks {
                outputs.iter().zip(prepared).try_for_each(|(output, prepared)| take(output, prepared))?;
                let _ = give_back.send(outputs);
            }
            reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    pub fn into_vec(mut self) -> Result<Vec<Output>> {
        if self.rest.is_none() {
            return Ok(self.first);
        }
        let mut all = Vec::with_capacity(self.count);
        self.for_each(|output| {
            all.push(output.clone());
            Ok(())
        })?;
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_a_full_batch_only_small_outputs_stay_in_memory() {
        let limit = OutputLimit { batch_bytes: &Cell::new(BATCH_MEMORY_BYTES + 1), max_loaded: None };
        let mut spool = Spool::default();
        for size in [10, 100_000, 20] {
            let output = Output {
                suffix: String::new(),
                port: None,
                envelope: Default::default(),
                payload: vec![0; size].into(),
            };
            spool.push_within(output, Some(limit)).unwrap();
        }
        assert_eq!(spool.first.len(), 1);
        let sizes: Vec<_> = spool.into_vec().unwrap().iter().map(|output| output.payload.len()).collect();
        assert_eq!(sizes, [10, 100_000, 20]);
    }

    #[test]
    fn what_spills_comes_back_in_order_and_again() {
        let mut spool = Spool::default();
        for number in 0..100_u8 {
            let suffix = format!(".{number}");
            let payload = vec![number; 100_000].into();
            spool.push(Output { suffix, port: None, envelope: Default::default(), payload }).unwrap();
        }
        assert!(spool.first.len() < 50);
        spool.for_each(|_| Ok(())).unwrap();
        let found: Vec<_> =
            spool.into_vec().unwrap().into_iter().map(|output| (output.suffix, output.payload[9])).collect();
        assert_eq!(found, (0..100).map(|number| (format!(".{number}"), number)).collect::<Vec<_>>());
    }
}
