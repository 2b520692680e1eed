//! The queue on a PostgreSQL server of its own on this machine, with default settings and every commit synced.

use std::cell::Cell;

use message_transform::{Engine, MessageFilter, NewMessage, Remedy, Stage};
use message_transform_tests::{PostgresCluster, PostgresDatabase};

use crate::measure::{compare, rate, report, scratch_folder, spread, timed};
use crate::pgmq;
use crate::queue::{COUNT, Cycle, message};
use crate::workload::{ORDERS, Order};

fn cycle(database: &PostgresDatabase) -> Cycle {
    Cycle::on(Engine::builder(database.url()), Stage::Dequeue, scratch_folder())
}

/// The least that a durable queue can do: one table with its primary key, and three statements that each commit.
fn bare_loop(database: &PostgresDatabase) -> impl FnMut() -> f64 {
    let mut client = database.client();
    let table = "CREATE TABLE message (id bigserial PRIMARY KEY, leased_until timestamptz NOT NULL DEFAULT '-infinity',
        payload bytea NOT NULL); SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off";
    client.batch_execute(table).unwrap();
    let [insert, claim, delete] = [
        "INSERT INTO message (payload) SELECT unnest($1::bytea[])",
        "UPDATE message SET leased_until = now() + '60 s' WHERE id = ANY(ARRAY(SELECT id FROM message
         WHERE leased_until < now() ORDER BY id LIMIT 100 FOR UPDATE SKIP LOCKED)) RETURNING id, payload",
        "DELETE FROM message WHERE id = ANY($1)",
    ]
    .map(|sql| client.prepare(sql).unwrap());
    move || {
        rate(COUNT, || {
            for sent in ORDERS.chunks(100).cycle().take(COUNT / 100) {
                let payloads: Vec<&[u8]> = sent.iter().map(|order| order.text.as_bytes()).collect();
                client.execute(&insert, &[&payloads]).unwrap();
                let claimed = client.query(&claim, &[]).unwrap();
                assert!(claimed.iter().map(|row| row.get::<_, &[u8]>(1)).eq(payloads));
                let ids: Vec<i64> = claimed.iter().map(|row| row.get(0)).collect();
                assert_eq!(client.execute(&delete, &[&ids]).unwrap(), 100);
            }
        })
    }
}

/// Starts each round without the dead rows of the last, which would slow the bare loop more and more.
fn vacuumed(database: &PostgresDatabase, mut round: impl FnMut() -> f64) -> impl FnMut() -> f64 {
    let mut client = database.client();
    move || {
        client.batch_execute("VACUUM").unwrap();
        round()
    }
}

/// How many seconds a remedy takes for `count` messages of one order key.
fn remedy_time(cluster: &PostgresCluster, remedy: Remedy, count: usize) -> f64 {
    let database = cluster.database();
    let engine = Engine::builder(database.url()).open().unwrap();
    for _ in 0..count / 1000 {
        let results = engine.enqueue_batch((0..1000).map(|_| NewMessage::new("q", "a").order_key("acme")));
        assert!(results.iter().all(Result::is_ok));
    }
    let mut filter = MessageFilter::default();
    (filter.queue, filter.order_key) = (Some("q".to_owned()), Some("acme".to_owned()));
    timed(|| assert_eq!(engine.recover(remedy, &filter, |_| {}).unwrap(), count as u64)).as_secs_f64()
}

fn report_growth(cluster: &PostgresCluster, verb: &str, remedy: Remedy) {
    let ratio = |_| remedy_time(cluster, remedy, 100_000) / remedy_time(cluster, remedy, 10_000);
    let [low, median, high] = spread((0..3).map(ratio).collect());
    let measure = format!("Time to {verb} 100,000 messages of one order key, on PostgreSQL");
    report(&measure, "10,000", &format!("{median:.1}x ({low:.1} to {high:.1})"), "at most 15x", median <= 15.0);
}

pub fn run() {
    let cluster = PostgresCluster::start();
    cluster.restart_with("fsync = on");
    let (first, bare, long) = (cluster.database(), cluster.database(), cluster.database());
    let ours = cycle(&first);
    let measure = "Cycle in batches of 100, on PostgreSQL";
    let (our_round, their_round) = (vacuumed(&first, || ours.round(COUNT, 100)), vacuumed(&bare, bare_loop(&bare)));
    compare(measure, "A bare SQL loop on the same server", 0.7, our_round, their_round);

    let (named, theirs) = (cluster.database(), cluster.database());
    let ours = Cycle::on(Engine::builder(named.url()), Stage::Enqueue, scratch_folder());
    let sent = Cell::new(0);
    // No batch has a key twice, since a claim takes one message of each.
    let with_id = |order: &Order| {
        let number = sent.replace(sent.get() + 1);
        message(order).sender("acme").id(format!("PO-{number}")).order_key(format!("shop {}", number % 1000))
    };
    let our_round = vacuumed(&named, || ours.round_of(COUNT / 2, 100, &with_id));
    let measure = "The same with the chain on Enqueue, ids, order keys and default retention";
    compare(measure, "pgmq's plain cycle on the same server", 1.5, our_round, pgmq::side(&theirs, COUNT / 2));

    let ours = cycle(&long);
    let rates: Vec<f64> = (0..1_000_000 / COUNT).map(|_| ours.round(COUNT, 100)).collect();
    let tenths: Vec<f64> = rates.chunks(rates.len() / 10).map(|tenth| spread(tenth.to_vec())[1]).collect();
    let [low, median, high] = spread(tenths[1..].iter().map(|rate| rate / tenths[0]).collect());
    let (measure, result) =
        ("Each further 100,000 of a million, on PostgreSQL", format!("{median:.2}x ({low:.2} to {high:.2})"));
    report(measure, "The first 100,000", &result, "none under 0.7x", low >= 0.7);

    report_growth(&cluster, "skip", Remedy::Skip);
    report_growth(&cluster, "purge", Remedy::Purge);
}
