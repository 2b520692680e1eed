mod classes;
mod differential;
mod language;
mod modules;
mod numbers;

use message_transform::testing::Harness;
use message_transform_api::Json;

use crate::testing::{assert_fails, rule};

fn config(program: &str) -> String {
    format!("{{program: {}}}", Json::from(program))
}

fn jq(program: &str) -> Harness {
    rule("Jq", &config(program))
}

/// Each line is `program => results`, or `program !! part of the error`. The input is null.
#[track_caller]
fn check(table: &str) {
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if let Some((program, reason)) = line.split_once(" !! ") {
            assert_fails(&jq(program), "null", reason);
        } else {
            let (program, wanted) = line.split_once(" =>").unwrap();
            let run = jq(program).run("null").unwrap_or_else(|error| panic!("{program}: {error}"));
            assert_eq!(run.texts().join(" "), wanted.trim(), "{program}");
        }
    }
}
