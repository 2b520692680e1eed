//! What is particular to an SQLite file.

use std::fs;
use std::path::Path;
use std::time::Duration;

use message_transform::{Engine, Error, NewMessage, RuleAction};
use tempfile::TempDir;

use super::Fixture;

fn sql(file: &Path, statements: &str) {
    rusqlite::Connection::open(file).unwrap().execute_batch(statements).unwrap();
}

#[test]
fn a_file_that_is_newer_or_not_ours_is_refused_untouched() {
    let folder = TempDir::new().unwrap();
    let file = |name| folder.path().join(name);
    drop(Engine::builder(file("newer")).open().unwrap());
    sql(&file("newer"), "PRAGMA user_version = 999");
    sql(&file("foreign"), "CREATE TABLE invoice (total)");
    fs::write(file("text"), "ValueChainId,TransformClass\n".repeat(40)).unwrap();
    for (name, cause) in
        [("newer", "newer release"), ("foreign", "not a MessageTransform"), ("text", "not a MessageTransform")]
    {
        let before = fs::read(file(name)).unwrap();
        let refusal = Engine::builder(file(name)).open().unwrap_err();
        assert!(matches!(refusal, Error::Incompatible(_)) && refusal.to_string().contains(cause), "{refusal}");
        assert_eq!(fs::read(file(name)).unwrap(), before);
    }
    assert!(matches!(Engine::builder(file("absent")).must_exist().open(), Err(Error::NotFound(_))));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}

#[test]
fn many_may_race_to_create_the_file() {
    for _ in 0..5 {
        let folder = TempDir::new().unwrap();
        let open = || Engine::builder(folder.path().join("msgt.db")).open().unwrap();
        std::thread::scope(|scope| {
            (0..6).for_each(|_| drop(scope.spawn(|| open().enqueue(NewMessage::new("q", "")).unwrap())));
        });
        assert_eq!(open().messages(&Default::default()).unwrap().len(), 6);
    }
}

#[test]
fn history_shows_what_a_replace_displaced() {
    let fixture = Fixture::on_sqlite();
    let replace =
        "INSERT OR REPLACE INTO message_transform (id, value_chain_id, transform_class, transform_on, precedence)";
    for row in [
        "NULL, 1, 'a', 'Enqueue', NULL",
        "NULL, 1, 'b', 'Enqueue', NULL",
        "2, 1, 'c', 'Enqueue', 1",
        "NULL, 1, 'd', 'Enqueue', 2",
    ] {
        fixture.sql(&format!("{replace} VALUES ({row})")).unwrap();
    }
    fixture.sql("UPDATE OR REPLACE message_transform SET precedence = 1 WHERE id = 3").unwrap();
    let history = fixture.engine.rule_history(None).unwrap();
    let outline: Vec<_> =
        history.iter().map(|each| (each.action, each.rule.id, each.rule.definition.class.as_str())).collect();
    use RuleAction::{Added, Changed, Removed};
    let expected = [
        (Added, 1, "a"),
        (Removed, 1, "a"),
        (Added, 2, "b"),
        (Changed, 2, "c"),
        (Added, 3, "d"),
        (Removed, 2, "c"),
        (Changed, 3, "d"),
    ];
    assert_eq!(outline, expected);
    assert_eq!(fixture.engine.rules().unwrap(), [history[6].rule.clone()]);
}

#[test]
fn a_backup_is_a_whole_database_and_replaces_nothing() {
    let (fixture, folder) = (Fixture::on_sqlite(), TempDir::new().unwrap());
    let copy = folder.path().join("copy.db");
    fixture.put("a");
    fixture.engine.back_up(&copy).unwrap();
    fixture.put("b");
    assert!(fixture.engine.back_up(&copy).is_err());
    let restored = Engine::builder(&copy).open().unwrap();
    assert_eq!(super::texts(&restored.dequeue("q").unwrap().unwrap()), ["a"]);
    assert!(restored.dequeue("q").unwrap().is_none());
}

#[test]
fn the_integrity_check_finds_rows_that_do_not_fit() {
    let fixture = Fixture::on_sqlite();
    fixture.engine.enqueue_batch([NewMessage::new("q", "").order_key("k"), NewMessage::new("q", "").order_key("k")]);
    fixture.sql("DELETE FROM message WHERE id = 1").unwrap();
    let found = fixture.engine.check_integrity().unwrap();
    assert_eq!(found, ["1 submissions have no message", "1 messages are out of step with their order key"]);
}

#[test]
fn large_payloads_are_stored_whole_among_small_ones() {
    let site = message_transform_tests::Site::new(&[]);
    let line = |sign: &str, length| format!("{{\"a\":\"{}\"}}\n", sign.repeat(length));
    let lines = [line("a", 1), line("b", 1 << 20), line("c", 2 << 20), line("d", 1)].concat();
    site.run(&["enqueue", "q", "--lines"], &lines);
    assert!(site.run(&["dequeue", "q", "--all"], "") == lines);
}

/// Has `change` happen after a consumer has looked at the queue, as its claim begins by ending the messages' waits.
fn during_the_claim(fixture: &Fixture, change: &str) {
    fixture.sql("UPDATE message SET state = 'waiting', due_at = 1").unwrap();
    let trigger =
        format!("CREATE TRIGGER meanwhile AFTER UPDATE ON message WHEN OLD.state = 'waiting' BEGIN {change}; END");
    fixture.sql(&trigger).unwrap();
}

#[test]
fn a_rule_that_arrives_while_a_claim_waits_is_not_skipped() {
    Fixture::on_sqlite().run(|fixture| {
        fixture.put(r#"{"card":"4111"}"#);
        during_the_claim(
            fixture,
            "INSERT INTO message_transform (value_chain_id, transform_class, transform_on, config)
             VALUES (1, 'std.Mask', 'Dequeue', '{paths: [\"card\"]}')",
        );
        assert_eq!(fixture.drain("q"), [r#"{"card":"****"}"#]);
    });
}

#[test]
fn a_pause_that_arrives_while_a_claim_waits_is_obeyed() {
    Fixture::on_sqlite().run(|fixture| {
        fixture.put("a");
        during_the_claim(fixture, "UPDATE queue SET paused = 1");
        assert!(fixture.engine.dequeue("q").unwrap().is_none());
        assert_eq!(fixture.states(), [(message_transform::State::Ready, 0)]);
    });
}

#[test]
fn a_submission_that_the_database_refuses_fails_none_that_share_its_commit() {
    let fixture = Fixture::on_sqlite();
    let trigger = "CREATE TRIGGER refuse BEFORE INSERT ON submission WHEN NEW.stored_payload = CAST('bad' AS BLOB)
        BEGIN SELECT RAISE(ABORT, 'refused'); END";
    fixture.sql(trigger).unwrap();
    let send = |payload: &str| {
        (0..30)
            .for_each(|_| assert_eq!(fixture.engine.enqueue(NewMessage::new("q", payload)).is_err(), payload == "bad"));
    };
    std::thread::scope(|scope| {
        for payload in ["good", "bad"].repeat(4) {
            scope.spawn(move || send(payload));
        }
    });
    assert_eq!(fixture.drain("q"), ["good"; 120]);
}

#[test]
fn large_payloads_keep_their_places_among_small_ones() {
    Fixture::on_sqlite().run(|fixture| {
        let random = &mut fastrand::Rng::with_seed(1);
        // Random text does not compress.
        let payload = |at| {
            let length = if [0, 46, 47, 68, 90].contains(&at) { 1 << 20 } else { 10 };
            (0..length).map(|_| random.alphanumeric()).collect()
        };
        let payloads: Vec<String> = (0..=90).map(payload).collect();
        let results = fixture.engine.enqueue_batch(payloads.iter().map(|text| NewMessage::new("q", text.clone())));
        assert!(results.iter().all(Result::is_ok));
        assert!(fixture.drain("q") == payloads);
    });
}

#[test]
fn a_batch_that_is_refused_halfway_leaves_no_row() {
    Fixture::on_sqlite().run(|fixture| {
        fixture.sql("CREATE UNIQUE INDEX refuse ON submission (stored_payload)").unwrap();
        let results = fixture.engine.enqueue_batch((0..60).map(|at| NewMessage::new("q", (at % 30).to_string())));
        assert!(results.iter().all(Result::is_err));
        assert_eq!((fixture.rows_in("submission"), fixture.rows_in("message")), (0, 0));
    });
}

#[test]
fn a_file_that_takes_the_place_of_the_open_one_is_not_read() {
    let (folder, moved) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let open = |folder: &TempDir| Engine::builder(folder.path().join("msgt.db")).open().unwrap();
    let fill = |payload: &str| {
        let enqueued = open(&folder).enqueue_batch((0..300).map(|_| NewMessage::new("q", payload)));
        assert!(enqueued.iter().all(Result::is_ok));
    };
    fill("old");
    // It has one connection so far, and needs another for a large batch.
    let engine = open(&folder);
    for name in ["msgt.db", "msgt.db-wal", "msgt.db-shm"] {
        fs::rename(folder.path().join(name), moved.path().join(name)).unwrap();
    }
    fill("new");
    let refusal = engine.dequeue_batch("q", 300, Duration::ZERO).map(drop).unwrap_err();
    assert!(refusal.to_string().contains("was replaced while it was in use"), "{refusal}");
    drop(engine);
    for (folder, payload) in [(&moved, "old"), (&folder, "new")] {
        let delivery = open(folder).dequeue("q").unwrap().unwrap();
        assert_eq!((delivery.attempt(), delivery.messages()[0].payload()), (1, payload.as_bytes()));
    }
}
