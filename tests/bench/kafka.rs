//! Orders from Kafka through the header chain to Kafka, on librdkafka's mock cluster.

use std::time::Duration;

use message_transform_tests::{Kafka, Server, Site, free_port};
use serde_json::json;

use crate::measure::{compare, memory_of, rate, report};
use crate::queue::{COUNT, Cycle};
use crate::workload::{HEADER_CHAIN, ORDERS};

const ROUND: usize = 100_000;
const BACKLOG: usize = 1_000_000;
/// The mock cluster keeps 5 MiB of a partition.
const IN_A_PARTITION: usize = 4000;

/// A site with the cycle's rules and retention, and a topic with so many orders.
fn prepared(count: usize) -> (Site, Kafka) {
    let site = Site::new(&["order-pricing"]);
    let kafka = Kafka::start_mock(&site, count / IN_A_PARTITION);
    let records: Vec<_> = ORDERS.iter().map(|order| json!({"value": order.text})).collect();
    kafka.call("produce", json!({"records": records, "times": count / ORDERS.len()}));
    kafka.call("create", json!({"topic": "out", "partitions": 1}));
    for (at, (class, config)) in HEADER_CHAIN.into_iter().enumerate() {
        site.run(&["rules", "add", class, "--on", "Dequeue", "--precedence", &at.to_string(), "--config", config], "");
    }
    site.run(&["queues", "set", "q", "--retention", "0"], "");
    (site, kafka)
}

/// Runs the server from its start until it is so.
fn serve_until(site: &Site, every: Duration, is_so: impl Fn() -> bool) -> Server {
    let server = Server::of(&mut site.command(&["serve", "--in-process"]));
    while !is_so() {
        std::thread::sleep(every);
    }
    server
}

fn pass_all(site: &Site, kafka: &Kafka, count: usize) -> Server {
    site.write("msgt.toml", kafka.source("") + &kafka.destination("out", ""));
    let arrived = || kafka.call("count", json!({"topic": "out"})).as_u64().unwrap() as usize;
    let server = serve_until(site, Duration::from_millis(50), || arrived() >= count);
    assert_eq!(arrived(), count);
    server
}

fn report_memory(measure: &str, server: &Server) {
    let megabytes = memory_of(server.id(), "VmHWM").unwrap() / 1_000_000;
    report(measure, "", &format!("{megabytes} MB at the peak"), "under 150 MB", megabytes < 150);
}

pub fn run() {
    let (site, kafka) = prepared(IN_A_PARTITION);
    pass_all(&site, &kafka, IN_A_PARTITION);
    let records = kafka.call("consume", json!({"topic": "out"}));
    let values = records.as_array().unwrap().iter().map(|record| &record["value"]);
    assert!(values.eq(ORDERS.iter().cycle().take(IN_A_PARTITION).map(|order| order.after_header.as_str())));

    let cycle = Cycle::first();
    let ours = || {
        let (site, kafka) = prepared(ROUND);
        rate(ROUND, || drop(pass_all(&site, &kafka, ROUND)))
    };
    compare("Kafka through the header chain to Kafka", "The cycle in batches of 100", 0.5, ours, || {
        cycle.round(COUNT, 100)
    });

    let (site, kafka) = prepared(BACKLOG);
    report_memory("The same with a backlog of a million in Kafka", &pass_all(&site, &kafka, BACKLOG));
    drop((site, kafka));

    let (site, kafka) = prepared(BACKLOG);
    let nowhere =
        format!("[[destinations]]\nkind = 'kafka'\nqueue = 'q'\nbrokers = '127.0.0.1:{}'\ntopic = 'out'", free_port());
    site.write("msgt.toml", kafka.source("") + &nowhere);
    let server = serve_until(&site, Duration::from_secs(1), || kafka.committed() == BACKLOG);
    report_memory("That million, with the destination down", &server);
}
