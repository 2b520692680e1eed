//! The protocol between a parent and its worker. A frame is four bytes of length and a postcard value.

use std::ffi::OsString;
use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::failure::Fault;
use crate::limits::Limits;
use crate::plugins::Export;
use crate::stream::{Ending, Job, LogLine, Output, Request, SideEffect, Target, TraceEvent};
use crate::{Envelope, Failure};

/// Frames may change with every release, so both sides must be of the same one.
pub(super) const RELEASE: &str = env!("CARGO_PKG_VERSION");

const HEADER: usize = size_of::<u32>();
const READ_BYTES: usize = 64 << 10;
/// A buffer that has grown past this size is freed after use.
const KEPT_BYTES: usize = 4 << 20;

/// From the parent. A worker reads all of it before it writes, so neither side can block the other.
#[derive(Serialize, Deserialize)]
pub(super) struct WorkBatch {
    pub limits: Limits,
    /// Steps that the worker has not seen, each with the number by which work items refer to it.
    pub new_steps: Vec<(u64, StepPlan)>,
    pub dropped_steps: Vec<u64>,
    pub items: Vec<WorkItem>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StepPlan {
    /// JSON.
    pub rule: String,
    pub library: LibraryPlan,
}

#[derive(Serialize, Deserialize)]
pub(super) struct LibraryPlan {
    pub hash: String,
    /// Absent for a linked library.
    pub copy: Option<OsString>,
}

/// Both sides count a worker's work items from 1. Each ends with one report: `Inspected`, `Checked` or `Ended`.
#[derive(Serialize, Deserialize)]
pub(super) enum WorkItem {
    Inspect(LibraryPlan),
    Check(u64),
    /// The last part is present if the chain ends at a rule with Rematch.
    Run(Vec<u64>, Job, Option<RematchPlan>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct RematchPlan {
    /// That rule's position in the plan.
    pub position: u32,
    /// The chain's serial.
    pub chain: u64,
    /// Some rule is suspended, so the worker must ask before it runs any later one.
    pub must_ask: bool,
}

/// From a worker, about the rule at a position in the plan.
#[derive(Serialize, Deserialize)]
pub(super) enum RematchReport {
    /// A message has left it. Waits for the positions of the next rules.
    Match(u32, ChangedEnvelope),
    /// A message is the stream's first to reach it. Waits for a [`LaterStep`] or a [`Refusal`].
    Reach(u32),
    /// The same, where the worker knows the answer.
    Reached(u32),
}

#[derive(Serialize, Deserialize)]
pub(super) struct LaterStep {
    pub number: u64,
    /// As in a [`WorkBatch`].
    pub new_steps: Vec<(u64, StepPlan)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Refusal(#[serde(with = "crate::envelope::as_json")] pub Box<Failure>);

/// From the worker.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// The first frame. It keeps this variant number and shape in every release.
    Ready(String),
    /// Waits for an [`Answer`].
    Ask(Request),
    /// Waits for an [`Answer`] that says whether the outputs so far could be kept.
    Confirm,
    Output(OutputChange),
    Log(LogLine),
    Inspected(Result<Vec<Export>, String>),
    Checked(Result<Vec<String>, String>),
    Ended(Ending),
    TraceEvent(TraceEvent),
    Rematch(RematchReport),
    /// Waits for an [`Answer`] of bytes.
    ReadResource(String),
    SideEffect(Target, SideEffect),
}

pub(super) type Answer<T = String> = Result<T, Fault>;

/// An output without what it shares with its job, which the parent has.
#[derive(Serialize, Deserialize)]
pub(super) struct OutputChange {
    suffix: String,
    port: Option<String>,
    envelope: Option<ChangedEnvelope>,
    payload: Option<Bytes>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ChangedEnvelope(#[serde(with = "crate::envelope::compact")] pub Arc<Envelope>);

impl OutputChange {
    pub fn new(Output { suffix, port, envelope, payload }: Output, job: &Job) -> Self {
        let envelope = (!Arc::ptr_eq(&envelope, &job.envelope)).then_some(ChangedEnvelope(envelope));
        let payload = (!std::ptr::eq(&*payload, &*job.payload)).then_some(payload);
        Self { suffix, port, envelope, payload }
    }

    pub fn apply(self, job: &Job) -> Output {
        let envelope = self.envelope.map_or_else(|| job.envelope.clone(), |changed| changed.0);
        let payload = self.payload.unwrap_or_else(|| job.payload.clone());
        Output { suffix: self.suffix, port: self.port, envelope, payload }
    }
}

/// Makes frames in a buffer that it reuses.
#[derive(Default)]
pub(super) struct Encoder(Vec<u8>);

impl Encoder {
    pub fn write(&mut self, value: &impl Serialize, write: impl FnOnce(&[u8]) -> io::Result<()>) -> io::Result<()> {
        self.0.clear();
        self.0.extend([0; HEADER]);
        postcard::to_io(value, &mut self.0).map_err(io::Error::other)?;
        let length = u32::try_from(self.0.len() - HEADER).map_err(io::Error::other)?;
        self.0[..HEADER].copy_from_slice(&length.to_le_bytes());
        let written = write(&self.0);
        if self.0.capacity() > KEPT_BYTES {
            self.0 = Vec::new();
        }
        written
    }
}

/// Gathers bytes into frames. It grows with the bytes that arrive, never with a length that they claim.
#[derive(Default)]
pub(super) struct Decoder {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Decoder {
    /// Reads once, and returns how many bytes came.
    pub fn fill(&mut self, mut source: impl Read) -> io::Result<usize> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.buffer.len() < self.end + READ_BYTES {
            self.buffer.resize(self.end + READ_BYTES, 0);
        }
        source.read(&mut self.buffer[self.end..]).inspect(|count| self.end += count)
    }

    /// The next frame, if all of it is here.
    pub fn next<T: DeserializeOwned>(&mut self) -> postcard::Result<Option<T>> {
        let Some((length, rest)) = self.buffer[self.start..self.end].split_first_chunk() else { return Ok(None) };
        let Some(frame) = rest.get(..u32::from_le_bytes(*length) as usize) else { return Ok(None) };
        let value = postcard::from_bytes(frame)?;
        self.start += HEADER + frame.len();
        if self.buffer.len() > KEPT_BYTES {
            let rest = self.buffer[self.start..self.end].to_vec();
            *self = Self { start: 0, end: rest.len(), buffer: rest };
        }
        Ok(Some(value))
    }
}

/// For `tests/fuzz`: any bytes give frames or a refusal, and a frame is written as it is then read.
#[cfg(fuzzing)]
pub fn fuzz_frames(bytes: &[u8]) {
    fn read_all<T: Serialize + DeserializeOwned>(mut bytes: &[u8]) -> Vec<u8> {
        let mut decoder = Decoder::default();
        let mut written = Vec::new();
        while decoder.fill(&mut bytes).unwrap() > 0 {}
        while let Ok(Some(frame)) = decoder.next::<T>() {
            Encoder::default().write(&frame, |frame| io::Write::write_all(&mut written, frame)).unwrap();
        }
        written
    }
    for read in [read_all::<Report>, read_all::<WorkBatch>, read_all::<Answer>] {
        let written = read(bytes);
        assert_eq!(read(&written), written);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn frames_come_back_however_the_bytes_are_cut(texts: Vec<String>, cut in 1..40_usize) {
            let mut bytes = Vec::new();
            let mut decoder = Decoder::default();
            let mut found = Vec::<String>::new();
            for text in &texts {
                Encoder::default().write(text, |frame| io::Write::write_all(&mut bytes, frame)).unwrap();
            }
            for piece in bytes.chunks(cut) {
                decoder.fill(piece).unwrap();
                found.extend(std::iter::from_fn(|| decoder.next().unwrap()));
            }
            prop_assert_eq!(found, texts);
        }
    }

    /// As after a library filled the outbox with one byte. Statuses nest, and the parent's stack must not follow them.
    #[test]
    fn a_frame_of_ones_is_refused() {
        let mut frame = postcard::to_stdvec(&Report::Ended(Ending::default())).unwrap()[..1].to_vec();
        frame.resize(1 << 20, 1);
        let mut decoder = Decoder { buffer: [&(1_u32 << 20).to_le_bytes(), &frame[..]].concat(), start: 0, end: 0 };
        decoder.end = decoder.buffer.len();
        assert!(decoder.next::<Report>().is_err());
    }

    #[test]
    fn a_claimed_length_takes_no_memory() {
        let mut decoder = Decoder::default();
        decoder.fill(&[0xff; 10][..]).unwrap();
        assert!(decoder.next::<Report>().unwrap().is_none());
        assert_eq!(decoder.buffer.len(), READ_BYTES);
    }
}
