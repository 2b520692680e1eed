//! What each release stored opens whole: this one must say of it all that the transcript from `tests/frozen/make` has.

use std::fs;
use std::path::Path;

use message_transform::Engine;
use message_transform_tests::{PostgresDatabase, Site, repository};
use serde_json::Value;

/// Later releases may add fields. An age is all that may differ.
fn has_all_of(found: &Value, frozen: &Value) -> bool {
    match (found, frozen) {
        (Value::Object(found), Value::Object(frozen)) => frozen.iter().all(|(key, value)| {
            found.get(key).is_some_and(|found| key == "oldest_ready_ms" || has_all_of(found, value))
        }),
        (Value::Array(found), Value::Array(frozen)) => {
            found.len() == frozen.len() && found.iter().zip(frozen).all(|(found, frozen)| has_all_of(found, frozen))
        }
        _ => found == frozen,
    }
}

fn follow_transcript(folder: &Path, site: &Site, database: &str) {
    let transcript = fs::read_to_string(folder.join("transcript.txt")).unwrap();
    let parse = |lines: &str| lines.lines().map(|line| line.parse::<Value>().unwrap()).collect::<Value>();
    for exchange in transcript.strip_prefix("$ ").unwrap().split("\n$ ") {
        let (command, rest) = exchange.split_once('\n').unwrap();
        let (lines, status) = rest.rsplit_once("? ").unwrap();
        let ran = site.attempt(&command.split(' ').chain(["--json", "--db", database]).collect::<Vec<_>>(), "");
        assert_eq!(ran.status.to_string(), status.trim(), "{command}: {}", ran.err);
        assert!(has_all_of(&parse(&ran.out), &parse(lines)), "{command} gave\n{}and not\n{lines}", ran.out);
    }
    let checks = site.attempt(&["doctor", "--json", "--db", database], "").out;
    assert!(parse(&checks).as_array().unwrap().iter().any(|check| check["check"] == "database" && check["ok"] == true));
}

#[test]
fn version_1_opens_whole() {
    let folder = repository().join("tests/frozen/v1");
    let site = Site::new(&["conformance-transforms"]);
    for name in ["msgt.db", "message.packed"] {
        site.write(name, fs::read(folder.join(name)).unwrap());
    }
    follow_transcript(&folder, &site, "msgt.db");
}

#[test]
fn a_broken_view_of_the_users_own_does_not_stop_an_upgrade() {
    let site = Site::new(&[]);
    site.write("msgt.db", fs::read(repository().join("tests/frozen/v1/msgt.db")).unwrap());
    site.sql("CREATE TABLE mine (n); CREATE VIEW report AS SELECT n FROM mine; DROP TABLE mine").unwrap();
    assert!(!site.json(&["messages", "list"]).is_empty());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn version_1_opens_whole_on_postgresql() {
    let folder = repository().join("tests/frozen/v1/postgres");
    let database = PostgresDatabase::create();
    database.sql(&fs::read_to_string(folder.join("dump.sql")).unwrap());
    let version = "SELECT version FROM message_transform_schema";
    assert_eq!(database.sql(version), ["2"]);
    follow_transcript(&folder, &Site::new(&["conformance-transforms"]), database.url());

    let fresh = PostgresDatabase::create();
    Engine::builder(fresh.url()).open().unwrap();
    assert_eq!(database.sql(version), fresh.sql(version));
}
