//! What is particular to a PostgreSQL service.

use std::net::TcpListener;
use std::time::Duration;

use message_transform::FailureKind::{Permanent, Retryable};
use message_transform::Service;
use message_transform_tests::PostgresDatabase;

use super::{refused, rows};

#[test]
#[ignore = "needs PostgreSQL"]
fn every_type_goes_in_and_comes_out_exactly() {
    let database = PostgresDatabase::create();
    database.sql("CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN price AS numeric CHECK (VALUE >= 0)");
    let long = "123456789012345678901234567890123456789.012345678901234567890";
    for (of, value, wanted) in [
        ("numeric", long, long),
        ("numeric", r#""12.50""#, "12.50"),
        ("price", "0.10", "0.10"),
        ("int2", "-7", "-7"),
        ("int8", "9223372036854775807", "9223372036854775807"),
        ("float8", "0.1", "0.1"),
        ("bool", "true", "true"),
        ("char(3)", r#""é""#, r#""é  ""#),
        ("bytea", r#""/wA=""#, r#""/wA=""#),
        ("date", r#""2025-07-15""#, r#""2025-07-15""#),
        ("timestamptz", r#""2025-07-15T09:00:00.5-05:00""#, r#""2025-07-15T14:00:00.5+00:00""#),
        ("uuid", r#""A0EEBC999C0B4EF8BB6D6BB9BD380A11""#, r#""a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11""#),
        ("mood", r#""calm""#, r#""calm""#),
        ("jsonb", r#"{"a":[1.50,null]}"#, r#"{"a":[1.50,null]}"#),
        ("text[]", r#"["a,b","\"}\\",null,"NULL"]"#, r#"["a,b","\"}\\",null,"NULL"]"#),
        ("numeric[]", "[1.10,2]", "[1.10,2]"),
        ("int4[]", "[]", "[]"),
        ("date", "null", "null"),
    ] {
        let service = Service::postgres(database.url()).function("f", format!("SELECT :v::{of} AS v"));
        assert_eq!(rows(&service, &format!("f {{v: {value}}}")), format!(r#"[{{"v":{wanted}}}]"#), "{of}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn anonymous_records_come_out_as_to_json_gives_them() {
    let database = PostgresDatabase::create();
    database.sql("CREATE TABLE t (n int)");
    let service = |sql| Service::postgres(database.url()).function("f", sql);
    for (sql, wanted) in [
        ("SELECT array_agg(x) FROM (SELECT 1) x", r#"[{"array_agg":[{"?column?":1}]}]"#),
        (
            r#"SELECT x AS "a""b", n FROM (SELECT n, 1.50 AS net FROM generate_series(1, :n) n) x ORDER BY n DESC; -- end"#,
            r#"[{"a\"b":{"n":2,"net":1.50},"n":2},{"a\"b":{"n":1,"net":1.50},"n":1}]"#,
        ),
        (
            "INSERT INTO t VALUES (:n) RETURNING (n, 'a'), NULL::record AS none",
            r#"[{"row":{"f1":2,"f2":"a"},"none":null}]"#,
        ),
        ("SELECT '=r/tester'::aclitem AS acl", r#"[{"acl":"=r/tester"}]"#),
    ] {
        assert_eq!(rows(&service(sql), "f {n: 2}"), wanted, "{sql}");
    }
    let nested = service("WITH gone AS (DELETE FROM t RETURNING n) SELECT gone FROM gone");
    refused(&nested, "f", Retryable, "put the column `gone` in to_json()");
    assert_eq!(database.sql("SELECT n FROM t"), ["2"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_that_never_answers_is_passed_over() {
    let (database, silent) = (PostgresDatabase::create(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = database.url().replace('@', &format!("@{},", silent.local_addr().unwrap()));
    let service = Service::postgres(format!("{url}&connect_timeout=3")).function("f", "SELECT 1 AS n");
    assert_eq!(rows(&service, "f"), r#"[{"n":1}]"#);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn many_rows_keep_their_order_up_to_the_limit() {
    let database = PostgresDatabase::create();
    let service = Service::postgres(database.url())
        .function("many", "SELECT n, n * 1.00 AS d, NULL::date AS none FROM generate_series(1, 2500) n")
        .function("huge", "SELECT repeat('x', 1000000) FROM generate_series(1, 20)");
    let wanted: Vec<_> = (1..=2500).map(|n| format!(r#"{{"n":{n},"d":{n}.00,"none":null}}"#)).collect();
    refused(&service, "huge", Permanent, "over the limit");
    assert_eq!(rows(&service, "try huge; many"), format!("error\n[{}]", wanted.join(",")));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_write_whose_rows_cannot_be_given_is_not_kept() {
    let database = PostgresDatabase::create();
    database.sql("CREATE TABLE t (n int)");
    let insert = "INSERT INTO t SELECT generate_series(1, 20) RETURNING repeat('x', 1000000)";
    let service = Service::postgres(database.url()).function("add", insert);
    assert_eq!(rows(&service, "try add; connect; try own add"), "error\nerror");
    assert_eq!(database.sql("SELECT count(*) FROM t"), ["0"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lost_connection_is_replaced_and_never_half_committed() {
    let database = PostgresDatabase::create();
    database.sql("CREATE TABLE t (n int)");
    let service = Service::postgres(database.url())
        .function("add", "INSERT INTO t VALUES (:n)")
        .function("die", "SELECT pg_terminate_backend(pg_backend_pid())");
    rows(&service, "add {n: 1}");
    database.disconnect_all();
    rows(&service, "add {n: 2}");
    refused(&service, "add {n: 3}; try die; try add {n: 4}", Retryable, "lost earlier");
    rows(&service, "add {n: 5}");
    assert_eq!(database.sql("SELECT n FROM t ORDER BY n"), ["1", "2", "5"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_changed_table_costs_at_most_one_retry() {
    let database = PostgresDatabase::create();
    database.sql("CREATE TABLE t AS SELECT 1 AS a");
    let service = Service::postgres(database.url()).function("f", "SELECT * FROM t");
    rows(&service, "f");
    database.sql("ALTER TABLE t ADD b int");
    refused(&service, "f", Retryable, "SQLSTATE 0A000");
    assert_eq!(rows(&service, "f"), r#"[{"a":1,"b":null}]"#);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn slowness_a_wrong_password_and_missing_tls_are_retried() {
    let database = PostgresDatabase::create();
    let at = |url: &str| Service::postgres(url).function("slow", "SELECT pg_sleep(600)");
    refused(&at(database.url()).timeout(Duration::from_secs(1)), "slow", Retryable, "time");
    let wrong = refused(&at(database.url()).password("hunter2"), "slow", Retryable, "password authentication failed");
    assert!(!wrong.contains("hunter2"));
    refused(&at(&format!("{}&sslmode=require", database.url())), "slow", Retryable, "TLS");
}

#[test]
fn a_server_that_never_answers_times_out() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let service = Service::postgres(format!("postgres://u@{}/d", silent.local_addr().unwrap()));
    refused(&service.timeout(Duration::from_millis(10)), "f", Retryable, "time");
}
