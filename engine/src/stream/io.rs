//! How a running stream reaches services, counters, types, resources and its output.

use bytes::Bytes;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Job, LogLine, MarkOwner, Output, SideEffect, Target, TraceEvent};
use crate::chain::Step;
use crate::failure::Fault;
use crate::{Envelope, Failure};

/// What a class needs from the process that owns the database and the services.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    TypeSchema(String),
    ResourceFiles(String),
    /// The same `key` gets the same number. `repeatable` is false if that key will never come again.
    NextNumber {
        counter: String,
        key: String,
        repeatable: bool,
    },
    Connect {
        service: String,
        shared: bool,
    },
    Control {
        connection: u64,
        what: u32,
    },
    Call {
        connection: u64,
        function: String,
        parameters: String,
    },
    /// The calls that follow are those of a record that may yet go to the `error` port.
    StartRecord,
    UndoRecord,
    CommitServices,
    RollBackServices,
    /// The answer is empty if the key is new.
    FindMark {
        key: String,
        owner: MarkOwner,
    },
}

/// All that a stream touches outside itself: directly, or from a worker through its socket.
pub(crate) trait StreamIo {
    /// Numbers come back in decimal.
    fn ask(&mut self, request: Request) -> Result<String, Fault>;
    fn read_resource(&mut self, name: &str) -> Result<Bytes, Fault>;
    fn output(&mut self, output: Output) -> Result<(), Fault>;
    fn record(&mut self, target: Target, side_effect: SideEffect);
    fn log(&mut self, line: LogLine);
    fn observe(&mut self, event: TraceEvent);
    /// See [`LaterRules::matches`](super::LaterRules::matches).
    fn rematch(&mut self, after: u32, envelope: &Arc<Envelope>) -> Vec<u32>;
    /// Gives one of those rules when a message first reaches it. It takes the stream's next position.
    fn reach(&mut self, place: u32, job: &Job) -> Result<Arc<Step>, Box<Failure>>;
    /// Records which rule is running and on which source line, so that a crash can be attributed to them.
    fn enter(&mut self, _position: usize, _line: Option<u64>) {}
}
