//! One suite for all that a class can do, run in each way that a class can be run.

#[path = "../../fixtures/conformance-transforms/src/classes/mod.rs"]
mod classes;
mod exchange;
mod hooks;
mod manual;
mod message;
pub mod queued;
mod resources;
mod stream;
mod values;
mod warnings;

pub use classes::library;
use message_transform::testing::{Harness, Run};
use message_transform::{Error, Failure, Isolation, NewMessage, Result};
use message_transform_tests::{msgt_file, plugins};

/// Runs `test` in each mode, with a maker of harnesses that have the conformance classes.
pub fn in_each_mode(test: impl Fn(&dyn Fn() -> Harness)) {
    let folder = plugins(&["conformance-transforms"]);
    let modes: [(&str, &dyn Fn() -> Harness); _] = [
        ("linked in", &|| Harness::new().link(library())),
        ("loaded in process", &|| Harness::new().plugins(folder.path())),
        ("isolated", &|| Harness::new().plugins(folder.path()).isolation(Isolation::new().executable(msgt_file()))),
    ];
    for (mode, harness) in modes {
        println!("mode: {mode}");
        test(harness);
    }
}

/// The failure of a run that must fail.
#[track_caller]
pub fn failure(run: Result<Run>) -> Failure {
    match run {
        Err(Error::Transform(failure)) => *failure,
        other => panic!("no rule failed: {other:?}"),
    }
}

fn probe(harness: Harness, of: &str) -> Harness {
    harness.rule("test.Probe", &format!("{{of: '{of}'}}"))
}

fn submission(payload: impl Into<Vec<u8>>) -> NewMessage {
    NewMessage::new("inbox", payload)
}

fn ids(run: &Run) -> Vec<&str> {
    run.outputs.iter().map(|output| output.id.as_str()).collect()
}
