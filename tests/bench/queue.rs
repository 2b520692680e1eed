//! The queue on SQLite, with every commit synced.

use std::thread;
use std::time::{Duration, Instant};

use message_transform::{Engine, EngineBuilder, Isolation, NewMessage, Stage};
use rusqlite::{Connection, TransactionBehavior};
use tempfile::TempDir;

use crate::measure::{compare, rate, report, scratch_folder, spread};
use crate::workload::{ORDERS, Order, header_rules, libraries, orders};

pub const COUNT: usize = 20_000;
const SINGLES: usize = 1000;

/// An engine with the header chain at one stage.
pub struct Cycle {
    engine: Engine,
    _folders: [TempDir; 2],
}

pub fn message(order: &Order) -> NewMessage {
    NewMessage::new("q", order.text.as_bytes())
}

impl Cycle {
    fn new(stage: Stage, configure: fn(EngineBuilder) -> EngineBuilder) -> Self {
        let folder = scratch_folder();
        Self::on(configure(Engine::builder(folder.path().join("msgt.db"))), stage, folder)
    }

    pub fn on(builder: EngineBuilder, stage: Stage, folder: TempDir) -> Self {
        let libraries = libraries();
        let engine = builder.plugins(libraries.path()).open().unwrap();
        header_rules(stage).for_each(|rule| drop(engine.add_rule(rule).unwrap()));
        if stage == Stage::Dequeue {
            engine.configure_queue("q", |queue| queue.retention = Duration::ZERO).unwrap();
        }
        Self { engine, _folders: [folder, libraries] }
    }

    /// In process, with the chain on Dequeue and retention 0.
    pub fn first() -> Self {
        Self::new(Stage::Dequeue, |builder| builder)
    }

    /// Enqueues, dequeues and acknowledges, one batch after another. A backlog must be a multiple of the orders.
    pub fn round(&self, count: usize, batch: usize) -> f64 {
        self.round_of(count, batch, &message)
    }

    pub fn round_of(&self, count: usize, batch: usize, message: &impl Fn(&Order) -> NewMessage) -> f64 {
        rate(count, || {
            for sent in ORDERS.chunks(batch).cycle().take(count / batch) {
                assert!(self.engine.enqueue_batch(sent.iter().map(message)).iter().all(Result::is_ok));
                let deliveries = self.engine.dequeue_batch("q", batch, Duration::ZERO).unwrap().deliveries;
                let payloads = deliveries.iter().map(|delivery| delivery.messages()[0].payload());
                assert!(payloads.eq(sent.iter().map(|order| order.after_header.as_bytes())));
                self.engine.ack_batch(deliveries).unwrap();
            }
        })
    }

    fn fill(&self, count: usize, make: impl Fn(&Order) -> NewMessage) {
        for _ in 0..count / ORDERS.len() {
            assert!(self.engine.enqueue_batch(ORDERS.iter().map(&make)).iter().all(Result::is_ok));
        }
    }

    fn enqueue_singly(&self, threads: usize, each: usize) -> f64 {
        let enqueue = || orders(each).for_each(|order| drop(self.engine.enqueue(message(order)).unwrap()));
        rate(threads * each, || thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(enqueue)))))
    }
}

/// The least that a durable queue can do: one table with no index, and three commits.
fn bare_loop(count: usize, batch: usize) -> impl FnMut() -> f64 {
    let folder = scratch_folder();
    let mut db = Connection::open(folder.path().join("bare.db")).unwrap();
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         CREATE TABLE message (id INTEGER PRIMARY KEY, leased_until INTEGER NOT NULL DEFAULT 0, payload BLOB NOT NULL)",
    )
    .unwrap();
    db.set_transaction_behavior(TransactionBehavior::Immediate);
    let commit = move |db: &mut Connection, sql: &str, work: &mut dyn FnMut(&mut rusqlite::Statement)| {
        let _in_use = &folder;
        let transaction = db.transaction().unwrap();
        work(&mut transaction.prepare_cached(sql).unwrap());
        transaction.commit().unwrap();
    };
    const CLAIM: &str = "UPDATE message SET leased_until = unixepoch() + 60 WHERE id IN
        (SELECT id FROM message WHERE leased_until < unixepoch() ORDER BY id LIMIT ?1) RETURNING id, payload";
    move || {
        rate(count, || {
            for sent in ORDERS.chunks(batch).cycle().take(count / batch) {
                commit(&mut db, "INSERT INTO message (payload) VALUES (?1)", &mut |insert| {
                    sent.iter().for_each(|order| assert_eq!(insert.execute([order.text.as_bytes()]).unwrap(), 1));
                });
                let mut claimed: Vec<(i64, Vec<u8>)> = Vec::new();
                commit(&mut db, CLAIM, &mut |claim| {
                    let rows = claim.query_map([batch as i64], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
                    claimed.extend(rows.map(Result::unwrap));
                });
                assert!(
                    claimed.iter().map(|(_, payload)| &payload[..]).eq(sent.iter().map(|order| order.text.as_bytes()))
                );
                commit(&mut db, "DELETE FROM message WHERE id = ?1", &mut |delete| {
                    claimed.iter().for_each(|(id, _)| assert_eq!(delete.execute([id]).unwrap(), 1));
                });
            }
        })
    }
}

pub fn run() {
    let (first, bare) = (Cycle::first(), "A bare `rusqlite` loop");
    compare("Cycle in batches of 100", bare, 0.7, || first.round(COUNT, 100), bare_loop(COUNT, 100));
    let keeping = Cycle::new(Stage::Enqueue, |builder| builder);
    let measure = "Cycle with default retention and the chain on Enqueue";
    compare(measure, bare, 0.45, || keeping.round(COUNT, 100), bare_loop(COUNT, 100));
    compare(
        "Cycle, one at a time",
        "The bare loop, one at a time",
        0.85,
        || first.round(SINGLES, 1),
        bare_loop(SINGLES, 1),
    );
    let isolated = Cycle::new(Stage::Dequeue, |builder| builder.isolation(Isolation::new()));
    compare(
        "Cycle with isolated workers",
        "In process",
        0.7,
        || isolated.round(COUNT, 100),
        || first.round(COUNT, 100),
    );

    let shared = Cycle::first();
    let (many, one) = (|| shared.enqueue_singly(32, SINGLES / 4), || shared.enqueue_singly(1, SINGLES));
    compare("32 threads enqueuing single messages", "One thread", 6.0, many, one);
    let stored = shared.engine.queues().unwrap()[0].counts.values().sum::<u64>() as usize;
    assert_eq!(stored, (crate::measure::ROUNDS + 1) * (32 * (SINGLES / 4) + SINGLES));
    wake_up(&first.engine);
}

/// From the start of an enqueue until a consumer that was waiting has the message, so with both their commits.
fn wake_up(engine: &Engine) {
    let waits = orders(201).map(|order| {
        thread::scope(|scope| {
            let consumer = scope.spawn(|| (engine.dequeue_wait("q", Duration::from_secs(60)).unwrap(), Instant::now()));
            thread::sleep(Duration::from_millis(3));
            let sent = Instant::now();
            engine.enqueue(message(order)).unwrap();
            let (delivery, received) = consumer.join().unwrap();
            delivery.unwrap().ack().unwrap();
            (received - sent).as_secs_f64() * 1000.0
        })
    });
    let [low, median, high] = spread(waits.collect());
    report("Waking a waiting consumer", "", &format!("{median:.1} ms ({low:.1} to {high:.1})"), "5 ms", median <= 5.0);
}

pub fn run_backlog() {
    let (large, small) = (Cycle::first(), Cycle::first());
    let a_year = Duration::from_secs(365 * 24 * 3600);
    large.fill(50_000, |order| message(order).delay(a_year).order_key(&order.text[..20]));
    large.fill(50_000, |order| message(order).order_key(&order.text[..20]));
    large.fill(1_000_000, message);
    small.fill(10_000, message);
    let measure = "Cycle with a backlog of a million, and 100,000 waiting or blocked ahead";
    compare(measure, "A backlog of 10,000", 0.8, || large.round(COUNT, 100), || small.round(COUNT, 100));
}
