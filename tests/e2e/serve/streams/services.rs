use std::time::Duration;

use message_transform_tests::{PostgresDatabase, Server, Site};

use super::{Database, Sqlite, await_error, await_payloads, await_states, envelope};
use crate::cli::{column, eventually, words};
use crate::serve::{destination, numbers, source};

fn polling<D: Database>(table: &str, functions: &str, options: &str) -> (Site, D) {
    let site = Site::new(&["conformance-transforms"]);
    let database = D::make(&site);
    database.run(&format!("CREATE TABLE t ({table})"));
    let options = format!("service = 'erp'\nfunction = 'new'\npoll = '20ms'\n{options}");
    site.write("msgt.toml", database.service(functions) + &source("q", "service", &options));
    (site, database)
}

fn insert(database: &impl Database, rows: impl IntoIterator<Item = String>) {
    database.run(&format!("INSERT INTO t VALUES ({})", rows.into_iter().collect::<Vec<_>>().join("),(")));
}

#[test]
fn equal_cursor_values_lose_and_double_no_row_whatever_the_pages() {
    let mut random = fastrand::Rng::with_seed(1);
    for (comparison, limit) in [(">", ":limit"), (">=", ":limit"), (">", "12"), (">", "-1")] {
        let function =
            format!("new = 'SELECT * FROM t WHERE at {comparison} :cursor ORDER BY at, random() LIMIT {limit}'");
        let (site, database) = polling::<Sqlite>("n, at", &function, "cursor = 'at'\nlimit = 2\npayload = 'n'");
        // Only the cursor can tell that a row is done.
        site.run(&words("queues set q --duplicate-window 1ms"), "");
        let mut at = 1;
        for (round, some) in numbers(60).chunks(20).enumerate() {
            insert(
                &database,
                some.iter().map(|n| {
                    at += usize::from(n.ends_with('5') || random.u8(..4) == 0);
                    format!("{n}, {at}")
                }),
            );
            let mut server = Server::start(&site);
            eventually("all have come", || column(&site, "messages list", "id").len() >= 20 * (round + 1));
            crate::serve::terminate(&server);
            server.wait();
        }
        let mut payloads = await_payloads(&site, 60);
        payloads.sort_by_key(|payload| payload.parse::<usize>().unwrap());
        assert_eq!(payloads, numbers(60), "{function}");
    }
}

#[test]
fn a_query_that_would_pass_over_rows_stops_the_source() {
    for (query, rows, mention) in [
        ("at > :cursor ORDER BY at LIMIT 2", "1, 1),(2, 1),(3, 1),(4, 2", "and more may"),
        ("at > :cursor ORDER BY at DESC", "1, 1),(2, 2", "do not ascend"),
        ("at > :cursor ORDER BY at", "1, 1),(1, 1", "tell them apart"),
        ("at > :cursor OR true ORDER BY at", "1, null", "null in the cursor"),
        ("at + 0 > :cursor ORDER BY at", "1, 1.5", "AS REAL"),
    ] {
        let (site, database) =
            polling::<Sqlite>("id, at", &format!("new = 'SELECT * FROM t WHERE {query}'"), "cursor = 'at'");
        insert(&database, [rows.to_owned()]);
        let _server = Server::start(&site);
        await_error(&site, mention);
        assert_eq!(column(&site, "messages list", "id").len(), 0);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cursor_of_two_columns_keeps_every_digit() {
    let function = "new = 'SELECT * FROM t WHERE (at, id) > (:at, :id) ORDER BY at, id LIMIT :limit'";
    let options = "cursor = ['at', 'id']\nstart = ['2026-01-01', 0]\nlimit = 2";
    let (site, database) = polling::<PostgresDatabase>("id bigint, at timestamp, total numeric", function, options);
    let row = |id: u64| format!("{}, '2026-05-01 08:00:00.000001', 12.50", (1 << 60) + id);
    insert(&database, (1..=5).map(row).chain(["1, '2025-01-01', 0".to_owned()]));
    let _server = Server::start(&site);
    assert_eq!(
        await_payloads(&site, 5)[4],
        r#"{"id":1152921504606846981,"at":"2026-05-01T08:00:00.000001","total":12.50}"#
    );
    assert_eq!(envelope(&site, 1)["source_metadata"]["Service"], "erp");
    database.disconnect_all();
    database.run("UPDATE t SET total = 0");
    insert(&database, [row(6)]);
    assert!(await_payloads(&site, 1)[0].contains("6982"));
}

#[test]
fn an_outbox_keeps_a_row_that_a_class_has_not_committed_and_may_use_a_key_again() {
    let functions = "new = 'SELECT * FROM t ORDER BY id'\nsent = 'DELETE FROM t WHERE id = :id'";
    let (site, database) =
        polling::<Sqlite>("id integer PRIMARY KEY, body", functions, "mark = 'sent'\npayload = 'body'");
    site.run(&words("rules add test.Manual --on Enqueue"), "");
    let _server = Server::start(&site);
    for _ in 0..2 {
        insert(&database, ["1, 'now'".to_owned()]);
        assert_eq!(await_payloads(&site, 1), ["now"]);
        eventually("it is marked", || database.run("SELECT id FROM t").is_empty());
    }
    insert(&database, ["1, 'never'", "2, 'bad'", "3, 'now'"].map(String::from));
    await_error(&site, "the row 1 of `new` stays where it is");
    eventually("the others are marked", || database.run("SELECT body FROM t") == ["never"]);
    for _ in 0..2 {
        assert_eq!(await_payloads(&site, 1), ["now"]);
        eventually("it is marked", || database.run("SELECT id FROM t") == ["1"]);
        insert(&database, ["3, 'now'".to_owned()]);
    }
    database.run("UPDATE t SET body = 'now'");
    await_payloads(&site, 2);
}

#[test]
fn a_row_that_was_queued_and_not_marked_is_known_after_a_late_one_has_displaced_it() {
    let functions = "new = 'SELECT * FROM t ORDER BY id LIMIT :limit'\nsent = 'DELETE FROM t WHERE id = :id'";
    let (site, database) = polling::<Sqlite>("id", functions, "mark = 'sent'\npayload = 'id'\nlimit = 1");
    database.run("CREATE TRIGGER stuck BEFORE DELETE ON t BEGIN SELECT RAISE(ABORT, 'stuck'); END");
    insert(&database, ["7".to_owned()]);
    let server = Server::start(&site);
    await_error(&site, "stuck");
    drop(server);
    database.run("DROP TRIGGER stuck");
    insert(&database, ["5".to_owned()]);
    let _server = Server::start(&site);
    eventually("both are marked", || database.run("SELECT id FROM t").is_empty());
    assert_eq!(await_payloads(&site, 2), ["7", "5"]);
}

#[test]
fn no_row_with_an_order_key_passes_one_that_cannot_be_queued() {
    let function = "new = 'SELECT * FROM t WHERE id > :cursor ORDER BY id'";
    let (site, database) = polling::<Sqlite>("id, body", function, "cursor = 'id'\npayload = 'body'\norder_key = 'k'");
    insert(&database, ["1, 1", "2, 2", "3, null", "4, 4"].map(String::from));
    let _server = Server::start(&site);
    await_error(&site, "its payload is null");
    assert_eq!(await_payloads(&site, 2), ["1", "2"]);
    database.run("UPDATE t SET body = id");
    assert_eq!(await_payloads(&site, 2), ["3", "4"]);
}

#[test]
fn a_mark_that_takes_no_row_out_does_not_queue_it_again() {
    let functions = "new = 'SELECT * FROM t ORDER BY id'\nsent = 'UPDATE t SET sent = random() WHERE id = :id'";
    let (site, database) = polling::<Sqlite>("id, sent", functions, "mark = 'sent'");
    insert(&database, ["7, null".to_owned()]);
    for _ in 0..2 {
        let _server = Server::start(&site);
        await_error(&site, "still gives the row 7");
        std::thread::sleep(Duration::from_millis(300));
    }
    assert_eq!(await_payloads(&site, 1), [r#"{"id":7,"sent":null}"#]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_batch_shares_a_transaction_and_only_the_bad_message_fails() {
    let (site, database) = (Site::new(&[]), PostgresDatabase::create());
    database.run(
        "CREATE TABLE t (n int UNIQUE DEFERRABLE INITIALLY DEFERRED, total numeric CHECK (total > 0), sender text)",
    );
    let service = database.service("add = 'INSERT INTO t VALUES (:n, :total, :msgt_sender)'");
    site.write("msgt.toml", service + &destination("q", "service", "service = 'erp'\nfunction = 'add'"));
    let order = |n: &str, total: &str| format!(r#"{{"n":{n},"total":{total}}}"#);
    let mut orders: Vec<_> = numbers(30).iter().map(|n| order(n, "12.50")).collect();
    orders.splice(
        6..6,
        [order("99", "-1"), order("98", "1"), order("98", "2"), "[]".to_owned(), r#"{"n":97}"#.to_owned()],
    );
    site.run(&words("enqueue q --lines --sender acme"), orders.join("\n"));
    let _server = Server::start(&site);
    let errors =
        await_states(&site, &format!("{}failed done failed failed failed{}", "done ".repeat(6), " done".repeat(24)));
    for (at, mention) in [(6, "check"), (8, "unique"), (9, "no JSON object"), (10, "`total` is missing")] {
        assert!(errors[at].contains(mention), "{errors:?}");
    }
    assert_eq!(database.run("SELECT count(*), sum(total), min(sender) FROM t"), ["31|376.00|acme"]);
}
