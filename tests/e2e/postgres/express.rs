//! The steps that are one statement each: that they are, and what becomes of them when they wait or are cut off.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::Duration;

use message_transform::{Engine, Error, NewMessage, RuleDefinition, Stage, Verdict};
use message_transform_tests::{PostgresCluster, PostgresDatabase, Site};

use super::{OURS, open, put, restart_with_standby, take, until_it_waits};

/// An engine that has prepared the statements of a cycle, and deletes what is done.
fn warm(database: &PostgresDatabase) -> Engine {
    let engine = open(database.url());
    engine.configure_queue("q", |queue| queue.retention = Duration::ZERO).unwrap();
    for _ in 0..2 {
        put(&engine, [NewMessage::new("q", "a")]);
        assert_eq!(take(&engine, 9), ["a"]);
    }
    engine
}

/// Whether no contents were read after the claim.
fn claim_came_last(database: &PostgresDatabase) -> bool {
    database.sql(&format!("SELECT left(query, 6) FROM {OURS} ORDER BY query_start DESC LIMIT 1")) == ["WITH q"]
}

/// From now on the table `seen` gets each statement that writes a message.
fn record_writes(database: &PostgresDatabase) {
    database.sql(
        "CREATE TABLE seen (xid xid8, statement text);
         CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN INSERT INTO seen VALUES (pg_current_xact_id(), current_query()); RETURN NULL; END';
         CREATE TRIGGER see AFTER INSERT OR UPDATE OR DELETE ON message FOR EACH ROW EXECUTE FUNCTION see()",
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_variable_turns_them_off() {
    let (site, database) = (Site::new(&[]), PostgresDatabase::create());
    drop(warm(&database));
    record_writes(&database);
    for (variable, is_used) in [("MSGT_TEST_UNUSED", "t"), ("MSGT_TEST_NO_EXPRESS", "f")] {
        for arguments in [&["enqueue", "q", "/dev/null"][..], &["dequeue", "q"]] {
            let output = site.command(arguments).env("MSGT_DB", database.url()).env(variable, "1").output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        let used = database.sql("SELECT bool_or(statement LIKE 'WITH%') FROM seen; TRUNCATE seen");
        assert_eq!(used, [is_used], "{variable}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_usual_cycle_is_three_statements_that_write() {
    let database = PostgresDatabase::create();
    let engine = warm(&database);
    record_writes(&database);
    let cycle = || {
        put(&engine, (0..5).map(|at| NewMessage::new("q", format!("{{\"n\":{at}}}"))));
        assert_eq!(take(&engine, 9).len(), 5);
        let kinds = database.sql("SELECT left(statement, 4) FROM seen GROUP BY xid, statement");
        database.sql("TRUNCATE seen");
        kinds
    };
    assert_eq!(cycle(), ["WITH"; 3]);
    engine.configure_queue("q", |queue| queue.retention = Duration::from_secs(9999)).unwrap();
    engine.add_rule(RuleDefinition::new("std.Set", Stage::Enqueue).config("{fields: {a: 1}}")).unwrap();
    assert_eq!(cycle(), ["WITH"; 3]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_a_run_of_small_new_originals_comes_with_its_claim() {
    let database = PostgresDatabase::create();
    let engine = warm(&database);
    let send = |queue: &str, texts: &[&str]| put(&engine, texts.iter().map(|text| NewMessage::new(queue, *text)));
    let comes_with_claim = |expected: &[(&str, u32)]| {
        let deliveries = engine.dequeue_batch("q", 9999, Duration::ZERO).unwrap().deliveries;
        let found: Vec<_> = deliveries.iter().map(|each| (each.messages()[0].payload(), each.attempt())).collect();
        assert!(found.into_iter().eq(expected.iter().map(|(text, attempt)| (text.as_bytes(), *attempt))));
        let has_come = claim_came_last(&database);
        engine.ack_batch(deliveries).unwrap();
        has_come
    };
    send("q", &["a", "", "c"]);
    assert!(comes_with_claim(&[("a", 1), ("", 1), ("c", 1)]));

    [("q", "a"), ("other", "b"), ("q", "c")].into_iter().for_each(|(queue, text)| send(queue, &[text]));
    assert!(!comes_with_claim(&[("a", 1), ("c", 1)]));

    send("q", &["a", "b"]);
    database.sql("UPDATE message SET attempts = 1 WHERE id = (SELECT max(id) FROM message)");
    assert!(!comes_with_claim(&[("a", 1), ("b", 2)]));

    send("q", &["a"; 2000]);
    assert!(!comes_with_claim(&[("a", 1); 2000]));

    let large = "x".repeat(300_000);
    send("q", &[&large]);
    assert!(!comes_with_claim(&[(&large, 1)]));

    engine.add_rule(RuleDefinition::new("std.Set", Stage::Enqueue).config("{fields: {a: 1}}")).unwrap();
    send("q", &[r#"{"a":1}"#, "{}"]);
    assert!(!comes_with_claim(&[(r#"{"a":1}"#, 1); 2]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn on_a_unix_socket_no_contents_are_sent_before_the_claim_commits() {
    let (cluster, sockets) = (PostgresCluster::start(), tempfile::tempdir_in("/tmp").unwrap());
    std::fs::set_permissions(&sockets, Permissions::from_mode(0o777)).unwrap();
    let folder = sockets.path().to_str().unwrap();
    cluster.restart_with(&format!("unix_socket_directories = '{folder}'"));
    let database = cluster.database();
    for (host, comes_with_claim) in [("127.0.0.1".to_owned(), true), (folder.replace('/', "%2F"), false)] {
        let engine = open(&database.url().replace("127.0.0.1", &host));
        put(&engine, [NewMessage::new("q", "a")]);
        let delivery = engine.dequeue("q").unwrap().unwrap();
        assert_eq!((delivery.messages()[0].payload(), claim_came_last(&database)), (&b"a"[..], comes_with_claim));
        delivery.ack().unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_acknowledgement_spares_a_message_that_changed_hands_while_it_waited() {
    let database = PostgresDatabase::create();
    let (engine, mut rival) = (warm(&database), database.client());
    put(&engine, ["a", "b"].map(|text| NewMessage::new("q", text)));
    let deliveries = engine.dequeue_batch("q", 9, Duration::ZERO).unwrap().deliveries;
    let lost = deliveries[1].id();
    rival.batch_execute(&format!("BEGIN; UPDATE message SET nonce = 2 WHERE id = {lost}")).unwrap();
    let states = thread::scope(|scope| {
        let acknowledger =
            scope.spawn(|| engine.settle_batch(deliveries.iter().map(|each| (each.token(), Verdict::Ack))).unwrap());
        until_it_waits(&database, "Lock");
        rival.batch_execute("COMMIT").unwrap();
        acknowledger.join().unwrap()
    });
    assert!(matches!(states[..], [Ok(_), Err(Error::StaleToken(_))]), "{states:?}");
    assert_eq!(database.sql("SELECT id FROM message UNION ALL SELECT id FROM submission"), vec![lost.to_string(); 2]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_that_the_server_ends_before_its_commit_runs_again() {
    let database = PostgresDatabase::create();
    let (engine, mut blocker) = (warm(&database), database.client());
    put(&engine, [NewMessage::new("q", "b")]);
    let delivery = engine.dequeue("q").unwrap().unwrap();
    blocker.batch_execute("BEGIN; SELECT FROM message FOR UPDATE").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| delivery.ack().unwrap());
        until_it_waits(&database, "Lock");
        database.sql(&format!("SELECT pg_terminate_backend(pid, 60000) FROM {OURS}"));
        blocker.batch_execute("COMMIT").unwrap();
    });
    assert_eq!(database.sql("SELECT count(*) FROM message"), ["0"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_that_is_cut_off_in_its_commit_is_reported_and_not_run_again() {
    let cluster = PostgresCluster::start();
    let database = cluster.database();
    let engine = warm(&database);
    let cut_off_by = |cut: &dyn Fn()| {
        let error = thread::scope(|scope| {
            let sender = scope.spawn(|| engine.enqueue(NewMessage::new("q", "no id")).unwrap_err());
            until_it_waits(&database, "SyncRep");
            cut();
            sender.join().unwrap()
        });
        assert!(matches!(error, Error::CommitUnknown(_)), "{error:?}");
        database.sql("SELECT count(*) FROM message")
    };
    restart_with_standby(&cluster, "absent");
    assert_eq!(cut_off_by(&|| database.disconnect_all()), ["1"]);
    assert_eq!(cut_off_by(&|| restart_with_standby(&cluster, "")), ["2"]);
}
