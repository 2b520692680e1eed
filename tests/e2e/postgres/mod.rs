//! What is particular to the store on PostgreSQL. The queue's promises are tested in `store`.

mod connections;
mod express;
mod libpq;
mod locks;
mod migrate;
mod nodes;
mod plans;
mod schema;

use std::time::{Duration, Instant};

use message_transform::{Engine, NewMessage};
use message_transform_tests::{PostgresCluster, PostgresDatabase};

const OURS: &str = "pg_stat_activity WHERE datname = current_database() AND application_name = 'message-transform'";

fn open(url: &str) -> Engine {
    Engine::builder(url).link(message_transform_standard::library()).open().unwrap()
}

#[track_caller]
fn put(engine: &Engine, messages: impl IntoIterator<Item = NewMessage>) {
    engine.enqueue_batch(messages).into_iter().for_each(|result| drop(result.unwrap()));
}

/// Acknowledges one batch of the queue `q`, and gives its payloads.
#[track_caller]
fn take(engine: &Engine, max: usize) -> Vec<String> {
    let deliveries = engine.dequeue_batch("q", max, Duration::ZERO).unwrap().deliveries;
    let payloads = deliveries.iter().map(|each| String::from_utf8_lossy(each.messages()[0].payload()).into_owned());
    let payloads = payloads.collect();
    engine.ack_batch(deliveries).unwrap();
    payloads
}

#[track_caller]
fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(180), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn until_it_waits(database: &PostgresDatabase, event: &str) {
    let waiting = format!("SELECT pid FROM {OURS} AND '{event}' IN (wait_event_type, wait_event)");
    wait_until("it waits", || !database.sql(&waiting).is_empty());
}

/// With a standby that never comes, a commit is on disk and yet not answered.
fn restart_with_standby(cluster: &PostgresCluster, name: &str) {
    cluster.restart_with(&format!("synchronous_standby_names = '{name}'"));
}
