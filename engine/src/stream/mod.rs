//! Runs one message through a [`Chain`](crate::chain::Chain), in this process. That run is called a stream.
//!
//! A [`Task`] goes in and an [`Outcome`] comes out. `run` calls the classes' hooks, `host` answers their calls, and
//! [`StreamIo`] is their only way to anything outside the stream.

mod batch;
mod context;
mod counters;
mod fields;
mod growth;
#[allow(unsafe_code)]
mod host;
mod io;
mod lineage;
mod local_io;
mod marks;
mod messages;
mod outcome;
mod packed;
mod rematch;
#[allow(unsafe_code)]
mod run;
mod side_effects;
mod spool;
mod state;
mod stopwatch;
mod task;
mod trace;

pub(crate) use counters::{Counters, MemoryCounters};
pub(crate) use host::HOST;
pub(crate) use io::{Request, StreamIo};
pub(crate) use local_io::{LocalIo, RunContext};
pub(crate) use marks::{MarkOwner, Marks, MemoryMarks, NoMarks, Sighting};
pub(crate) use outcome::{Ending, Outcome, Output, full_id};
pub use outcome::{LogLine, OutputMessage};
pub(crate) use rematch::{DeadEnd, LaterRules};
pub(crate) use run::{configure, run};
pub(crate) use side_effects::{Awaited, SideEffect, Target};
pub(crate) use spool::{OutputLimit, Spool};
pub(crate) use task::{BatchJob, Job, Member, Task};
pub(crate) use trace::{RuleCounts, TraceEvent};
