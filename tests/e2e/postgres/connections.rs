//! Passwords, TLS, the pool, lost connections and announcements.

use std::process::Command;
use std::thread;
use std::time::Duration;

use message_transform::{Engine, Error, NewMessage};
use message_transform_tests::{PostgresCluster, PostgresDatabase, Site};
use postgres::fallible_iterator::FallibleIterator;

use super::{OURS, open, put, restart_with_standby, take, until_it_waits, wait_until};

#[test]
#[ignore = "needs PostgreSQL"]
fn no_password_is_shown_and_one_can_come_from_the_environment() {
    let (site, cluster) = (Site::new(&[]), PostgresCluster::start());
    let database = cluster.database();
    let (password, place) = database.url().strip_prefix("postgres://tester:").unwrap().split_once('@').unwrap();
    let refuse = |url: String, status, mention| {
        let ran = site.attempt(&["-vv", "--db", &url, "enqueue", "q"], "a");
        ran.refused(status, &[mention]);
        assert!(!format!("{ran:?}").contains(password), "{ran:?}");
    };
    refuse(format!("postgres://tester:{password}x@{place}"), 1, "password authentication failed");
    refuse(format!("postgres://tester:x@{password}@{place}"), 1, "%40");
    refuse(format!("postgress://tester:{password}@{place}"), 1, "starts with postgres://");
    refuse(format!("{}&sslmod=require", database.url()), 1, "`sslmod` is unknown");
    refuse(format!("{}_missing", database.url()), 1, "does not exist");
    refuse(format!("{}&sslmode=require", database.url()), 1, "TLS");
    let mut list = site.command(&["--db", &format!("postgresql://tester@{place}"), "enqueue", "q", "/dev/null"]);
    assert!(list.env("PGPASSWORD", password).output().unwrap().status.success());
    cluster.crash();
    refuse(database.url().to_owned(), 75, "127.0.0.1");
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn tls_needs_a_trusted_certificate_for_the_right_host() {
    let (folder, cluster) = (tempfile::tempdir().unwrap(), PostgresCluster::start());
    let (database, file) = (cluster.database(), |name: &str| folder.path().join(name));
    for name in ["server", "other"] {
        let options = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        );
        assert!(
            Command::new("openssl").args(options.split(' ')).current_dir(&folder).output().unwrap().status.success()
        );
    }
    for name in ["server.key", "server.crt"] {
        cluster.append(name, &std::fs::read_to_string(file(name)).unwrap());
    }
    cluster.restart_with("ssl = on");

    let trusting = |name| format!("{}&sslrootcert={}", database.url(), file(name).display());
    let engine = open(&format!("{}&sslmode=verify-full&channel_binding=require", trusting("server.crt")));
    put(&engine, [NewMessage::new("q", "x".repeat(3 << 20))]);
    assert_eq!(take(&engine, 1)[0].len(), 3 << 20);
    assert_eq!(
        database.sql(&format!("SELECT DISTINCT ssl FROM pg_stat_ssl WHERE pid IN (SELECT pid FROM {OURS})")),
        ["t"]
    );
    let misnamed = trusting("server.crt").replace("@127.0.0.1", "@localhost");
    for url in [trusting("other.crt"), misnamed, format!("{}&sslmode=require", database.url())] {
        let error = Engine::builder(url).open().unwrap_err();
        assert!(!error.is_retryable() && error.to_string().contains("certificate"), "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn callers_share_a_bounded_pool_that_heals_unnoticed() {
    let database = PostgresDatabase::create();
    let engine = open(&format!("{}&pool_size=2", database.url()));
    thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| (0..10).for_each(|_| put(&engine, [NewMessage::new("q", "a")])))));
    });
    assert!(database.sql(&format!("SELECT pid FROM {OURS}")).len() <= 2);
    let delivery = engine.dequeue("q").unwrap().unwrap();
    database.disconnect_all();
    delivery.ack().unwrap();
    assert_eq!(take(&engine, 100).len(), 79);
    drop(engine);
    wait_until("its connections close", || database.sql(&format!("SELECT pid FROM {OURS}")).is_empty());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_transaction_that_is_cut_off_before_its_commit_runs_again() {
    let database = PostgresDatabase::create();
    let (engine, mut blocker) = (open(database.url()), database.client());
    blocker.batch_execute("BEGIN; LOCK TABLE receipt IN SHARE MODE").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| put(&engine, [NewMessage::new("q", "a").id("1")]));
        let end = format!("SELECT pg_terminate_backend(pid, 60000) FROM {OURS} AND wait_event_type = 'Lock'");
        wait_until("it waits for the lock", || !database.sql(&end).is_empty());
        blocker.batch_execute("COMMIT").unwrap();
    });
    assert_eq!(take(&engine, 9), ["a"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_unknown_commit_is_reported_as_such_and_safe_to_send_again() {
    let cluster = PostgresCluster::start();
    let database = cluster.database();
    let (engine, message) = (open(database.url()), || NewMessage::new("q", "a").sender("erp").id("1"));
    restart_with_standby(&cluster, "absent");
    let error = thread::scope(|scope| {
        let sender = scope.spawn(|| engine.enqueue(message()).unwrap_err());
        until_it_waits(&database, "SyncRep");
        restart_with_standby(&cluster, "");
        sender.join().unwrap()
    });
    assert!(matches!(error, Error::CommitUnknown(_)) && error.is_retryable(), "{error:?}");
    assert!(matches!(engine.enqueue(message()), Err(Error::Duplicate { .. })));
    assert_eq!(take(&engine, 9), ["a"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn writes_are_announced_and_a_waiting_engine_listens_again_after_a_break() {
    let database = PostgresDatabase::create();
    let (engine, mut listener) = (open(database.url()), database.client());
    listener.batch_execute("LISTEN message_transform").unwrap();
    let mut hear = || listener.notifications().timeout_iter(Duration::from_secs(60)).next().unwrap().is_some();
    put(&open(database.url()), [NewMessage::new("other", "a")]);
    assert!(hear());
    database.sql("DELETE FROM message_transform");
    assert!(hear());

    let is_listening = || !database.sql(&format!("SELECT pid FROM {OURS} AND query LIKE 'LISTEN%'")).is_empty();
    assert!(!is_listening());
    assert!(engine.dequeue_wait("q", Duration::from_millis(500)).unwrap().is_none());
    wait_until("it listens", || engine.dequeue_wait("q", Duration::from_millis(500)).is_ok() && is_listening());
    database.disconnect_all();
    wait_until("it listens again", is_listening);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_application_may_call_from_its_own_async_task() {
    let database = PostgresDatabase::create();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let engine = open(database.url());
        (0..50).for_each(|_| put(&engine, [NewMessage::new("q", "a")]));
        assert_eq!(take(&engine, 100).len(), 50);
    });
}
