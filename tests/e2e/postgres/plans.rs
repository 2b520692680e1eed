//! The work of a cycle must not grow with what else is stored, whatever the server believes about its tables.

use std::time::Duration;

use message_transform::{MessageFilter, NewMessage, Remedy, State};
use message_transform_tests::{PostgresCluster, PostgresDatabase};

use super::{open, put, take, wait_until};

const BACKLOG: usize = 4000;

fn cycle(engine: &message_transform::Engine, name: &str) {
    let message = |at: usize| NewMessage::new("q", "a").id(format!("{name} {at}")).order_key(format!("key {}", at % 5));
    put(engine, (0..10).map(message));
    engine.dequeue("q").unwrap().unwrap().release().unwrap();
    assert_eq!(take(engine, 5).len() + take(engine, 5).len(), 10);
    // Without order keys, each step is one statement. The delay leaves a gap in the first batch's ids.
    let plain = |at: u64| NewMessage::new("q", "a").id(format!("{name} plain {at}"));
    put(engine, (0..6).map(|at| plain(at).delay(Duration::from_secs(if at == 1 { 9999 } else { 0 }))));
    assert_eq!(take(engine, 3).len() + take(engine, 3).len(), 5);
}

/// The tables and indexes of which ended connections have read more than `limit` entries, with the count.
fn reads_over(database: &PostgresDatabase, limit: usize) -> Vec<String> {
    let others = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    wait_until("the counts are in", || database.sql(others).is_empty());
    database.sql(&format!(
        "SELECT * FROM (SELECT relname, seq_tup_read FROM pg_stat_user_tables
         UNION ALL SELECT indexrelname, idx_tup_read FROM pg_stat_user_indexes) reads (name, count) WHERE count > {limit}",
    ))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cycle_reads_little_of_a_backlog() {
    for (analysed, retention) in
        ["never", "empty", "small", "full"].into_iter().flat_map(|when| [(when, 0), (when, 9999)])
    {
        let database = PostgresDatabase::create();
        let analyse_if = |now| _ = (now == analysed).then(|| database.sql("VACUUM ANALYZE"));
        let engine = open(database.url());
        engine.configure_queue("q", |queue| queue.retention = Duration::from_secs(retention)).unwrap();
        analyse_if("empty");
        cycle(&engine, "first");
        analyse_if("small");
        // From now on the engine runs on plans made for these few rows.
        cycle(&engine, "second");
        database.sql(&format!(
            "INSERT INTO message (id, queue_id, submission_id, created_at, size, due_at, blocked, has_body, has_siblings, state, order_key)
             SELECT -n, 1, -n, 0, 1, (ARRAY[9e15, 9e15, 0, 0])[n % 4 + 1], (n % 4 = 2)::int, 0, 0,
                 (ARRAY['done', 'waiting', 'ready', 'failed'])[n % 4 + 1], (ARRAY['key 1', NULL, 'stuck', NULL])[n % 4 + 1]
             FROM generate_series(1, 4 * {BACKLOG}) n;
             INSERT INTO submission (id, queue_id, received_at, outcome, envelope, stored_payload)
             SELECT -n, 1, 0, 'queued', '{{}}', '' FROM generate_series(1, 4 * {BACKLOG}) n;
             INSERT INTO body (message_id) SELECT -n FROM generate_series(1, {BACKLOG}) n;
             INSERT INTO audit_entry SELECT -n, 1, 0, 1, NULL, 'failed' FROM generate_series(1, {BACKLOG}) n;
             INSERT INTO receipt (receipt_key, expires_at) SELECT n, 9e15 FROM generate_series(1, {BACKLOG}) n"
        ));
        analyse_if("full");
        cycle(&engine, "third");
        drop(engine);
        assert_eq!(reads_over(&database, 2000), [""; 0], "analysed: {analysed}, retention: {retention}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_search_by_queue_or_state_reads_little_of_what_is_retained() {
    let database = PostgresDatabase::create();
    let engine = open(database.url());
    put(&engine, ["q", "q", "small", "small"].map(|queue| NewMessage::new(queue, "a").order_key("key")));
    let _leased = engine.dequeue("small").unwrap().unwrap();
    database.sql(&format!(
        "INSERT INTO message (id, queue_id, submission_id, created_at, size, due_at, blocked, has_body, has_siblings, state)
         SELECT -n, 1, -n, 0, 1, 9e15, 0, 0, 0, 'done' FROM generate_series(1, 10 * {BACKLOG}) n;
         INSERT INTO submission (id, queue_id, received_at, outcome, envelope, stored_payload)
         SELECT -n, 1, 0, 'queued', '{{}}', '' FROM generate_series(1, 10 * {BACKLOG}) n;
         ANALYZE"
    ));
    for (queue, state, count) in [
        (Some("small"), None, 2),
        (Some("q"), Some(State::Ready), 2),
        (None, Some(State::Ready), 3),
        (None, Some(State::Leased), 1),
        (Some("q"), Some(State::Failed), 0),
    ] {
        let mut filter = MessageFilter::default();
        (filter.queue, filter.state, filter.limit) = (queue.map(str::to_owned), state, Some(50));
        assert_eq!(engine.messages(&filter).unwrap().len(), count);
        assert_eq!(engine.count_messages(&filter).unwrap(), count as u64);
    }
    assert!(!engine.wait_for(&MessageFilter::default(), Duration::ZERO).unwrap());
    drop((_leased, engine));
    assert_eq!(reads_over(&database, 2000), [""; 0]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_bulk_remedy_reads_each_message_a_few_times() {
    const COUNT: usize = 30_000;
    // Another test's open transaction would keep dead index entries from being passed over.
    let cluster = PostgresCluster::start();
    for (remedy, preparation) in [(Remedy::Skip, "ANALYZE"), (Remedy::Purge, "")] {
        let database = cluster.database();
        let engine = open(database.url());
        put(&engine, [NewMessage::new("q", "a").order_key("key")]);
        database.sql(&format!(
            "INSERT INTO submission (id, queue_id, received_at, outcome, envelope, stored_payload)
             SELECT n, queue_id, 0, outcome, envelope, '' FROM submission, generate_series(2, {COUNT}) n;
             INSERT INTO message (id, queue_id, submission_id, created_at, size, due_at, blocked, has_body, has_siblings, state, order_key)
             SELECT n, queue_id, n, 0, 0, 0, 1, 0, 0, state, order_key FROM message, generate_series(2, {COUNT}) n;
             SELECT setval('id_series', {COUNT}); {preparation}"
        ));
        let mut filter = MessageFilter::default();
        (filter.queue, filter.order_key) = (Some("q".to_owned()), Some("key".to_owned()));
        assert_eq!(engine.recover(remedy, &filter, |_| {}).unwrap(), COUNT as u64);
        drop(engine);
        // Reading all that remain for each page would read each one 15 times.
        assert_eq!(reads_over(&database, 8 * COUNT), [""; 0], "{remedy:?}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_busy_engine_vacuums_its_messages() {
    let database = PostgresDatabase::create();
    let engine = open(database.url());
    database.sql(
        "ALTER TABLE message SET (autovacuum_enabled = off);
         INSERT INTO message (id, queue_id, submission_id, created_at, size, due_at, blocked, has_body, has_siblings, state)
         SELECT -n, 1, -n, 0, 1, 0, 0, 0, 0, 'ready' FROM generate_series(1, 20000) n; DELETE FROM message",
    );
    wait_until("it has vacuumed", || {
        (0..50).for_each(|_| put(&engine, [NewMessage::new("q", "a")]));
        database.sql("SELECT vacuum_count FROM pg_stat_user_tables WHERE relname = 'message'") != ["0"]
    });
}
