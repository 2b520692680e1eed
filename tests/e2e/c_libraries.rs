//! Libraries in C, built against today's header and against the one of the first release.

use std::collections::BTreeSet;
use std::process::Command;

use message_transform::testing::Harness;
use message_transform::{FailureKind, Service};
use message_transform_tests::repository;
use tempfile::TempDir;

use crate::conformance::{failure, library};

const HEADERS: [&str; 2] = ["transform-api/include", "tests/frozen/v1"];

/// Runs `test` on the library built against each header, with a maker of harnesses that have it.
fn with_each_header(source: &str, test: impl Fn(&dyn Fn() -> Harness)) {
    for header in HEADERS {
        let (folder, mut cc) = (TempDir::new().unwrap(), Command::new("cc"));
        cc.args("-std=c11 -pedantic -Wall -Wextra -Wconversion -Werror -shared -fPIC -fvisibility=hidden".split(' '));
        cc.args(["-pthread", "-I", header, source, "-o"]).arg(folder.path().join("libc_example.so"));
        assert!(cc.current_dir(repository()).status().expect("a C compiler runs").success());
        println!("header: {header}");
        test(&|| Harness::new().link(library()).plugins(folder.path()));
    }
}

#[test]
fn the_example_works_in_a_chain_with_rust() {
    with_each_header("transforms/examples/c/numbering.c", |harness| {
        let chain = harness().rule("test.Lines", "").rule("example.NumberRecords", "n").ports("{error: 'e'}");
        let run = chain.run("{\"p\":1.50}\n[]\n{}").unwrap();
        assert_eq!(run.texts(), [r#"{"p":1.50,"n":1}"#, r#"{"n":2}"#, r#"{"count":2}"#]);
        assert!(run.outputs[1].envelope.statuses[0].text.ends_with("the payload is an array, not an object"));
        assert_eq!(failure(chain.run("{}\n!")).reason, "line 2: unreadable");
        assert!(failure(harness().rule("example.NumberRecords", "").run("{}")).reason.contains("must be the key"));
    });
}

#[test]
fn wrong_and_stale_handles_and_arguments_give_errors() {
    let database = tempfile::NamedTempFile::new().unwrap();
    with_each_header("tests/fixtures/boundary.c", |harness| {
        let harness = harness().service("erp", Service::sqlite(database.path()).function("echo", "SELECT :v AS v"));
        let harness = harness.message_type("Order", r#"{"properties": {"lines": {"type": "array"}}}"#);
        let harness = harness.resource("notes/a", "text").rule("c.Boundary", "").ports("{side: 's', error: 'e'}");
        // The second stream tries a handle of the first.
        for _ in 0..2 {
            let run = harness.run(r#"{"lines":[1.50]}"#).unwrap();
            assert_eq!((run.texts(), run.outputs.len()), (vec![r#"{"lines[*]":[[[1.50]]]}"#.to_owned()], 3));
            assert!(run.outputs[1].envelope.statuses[0].text.contains("wrong or stale"));
        }
    });
}

#[test]
fn tables_of_other_sizes_load_and_any_code_is_understood() {
    with_each_header("tests/fixtures/boundary.c", |harness| {
        let harness = harness().rule("c.Longer", "").rule("c.Shorter", "");
        assert_eq!(harness.run("0").unwrap().texts(), ["0"]);
        for code in ["1", "2", "3", "4", "5", "9"] {
            let failure = failure(harness.run(code));
            assert_eq!(failure.kind == FailureKind::Permanent, ["1", "3"].contains(&code));
            assert_eq!(failure.reason, format!("the class returned code {code} and gave no reason"));
        }
    });
}

#[test]
fn every_constant_of_the_first_release_keeps_its_value() {
    let [now, frozen] = HEADERS.map(|folder| {
        let header = std::fs::read_to_string(repository().join(folder).join("message_transform.h")).unwrap();
        header.lines().filter(|line| line.starts_with("#define")).map(str::to_owned).collect::<BTreeSet<_>>()
    });
    assert!(frozen.len() > 50 && frozen.is_subset(&now), "{:?}", frozen.difference(&now));
}

#[test]
#[ignore = "needs valgrind"]
fn the_boundary_is_clean_under_valgrind() {
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--quiet", "--error-exitcode=9", "--leak-check=full", "--show-leak-kinds=definite"]);
    valgrind.arg("--errors-for-leak-kinds=definite").arg(std::env::current_exe().unwrap());
    // All of the conformance suite would take minutes. These are the parts that lend, keep and free the most.
    let tests = ["c_libraries::", "conformance::message::what_is_gone", "conformance::hooks::a_", "bad_records_go"];
    let output = valgrind.args(tests).env("RUST_BACKTRACE", "0").output();
    let output = output.expect("valgrind runs");
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && report.contains("handles_and_arguments_give_errors ... ok"), "{report}");
}
