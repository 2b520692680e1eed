use std::collections::BTreeSet;
use std::time::Duration;

use message_transform_tests::{Kafka, Server, Site};
use serde_json::json;

use super::{await_error, await_messages, await_payloads, await_states, enqueue, envelope};
use crate::cli::{add_rule, column, eventually, words};
use crate::serve::conformance::kills;
use crate::serve::{await_connectors, numbers, terminate};

const PRODUCE: i32 = 0;
const FETCH: i32 = 1;

fn assert_each_once(site: &Site, kafka: &Kafka, count: usize) {
    eventually("all offsets are committed", || kafka.committed() == count);
    let mut payloads = await_payloads(site, count);
    payloads.sort_by_key(|payload| payload.parse::<usize>().unwrap());
    assert_eq!(payloads, numbers(count));
}

#[test]
#[ignore = "needs librdkafka's mock cluster"]
fn keys_headers_and_tombstones_pass_through_whole() {
    let site = Site::new(&[]);
    let (kafka, out) = (Kafka::start(&site, 1), format!("msgt-test-out-{:08x}", fastrand::u32(..)));
    kafka.call("create", json!({"topic": out, "partitions": 1}));
    let headers = json!([["a", "1"], ["a", "\u{ff}"], ["a", null], ["b.c", ""]]);
    let records = json!([
        {"key": "acme", "value": "\u{0}\u{ff}", "headers": headers},
        {"key": "\u{ff}\u{0}", "value": null, "headers": []},
        {"key": "", "value": "", "headers": []},
        {"key": null, "value": "x", "headers": []},
    ]);
    for (record, compression) in records.as_array().unwrap().iter().zip(["gzip", "snappy", "lz4", "zstd"]) {
        kafka.call("produce", json!({"records": [record], "compression": compression}));
    }
    site.write("msgt.toml", kafka.source("order = 'key'") + &kafka.destination(&out, ""));
    let _server = Server::start(&site);
    await_states(&site, "done done done done");

    let mut arrived = kafka.call("consume", json!({"topic": out}));
    for record in arrived.as_array_mut().unwrap() {
        let headers = record["headers"].as_array_mut().unwrap();
        let ours = headers.split_off(headers.len() - 3);
        assert_eq!(
            ours.iter().map(|it| &it[0]).collect::<Vec<_>>(),
            ["idempotency-key", "msgt-message-id", "msgt-sender-id"]
        );
    }
    assert_eq!(arrived, records);
    let first = envelope(&site, 1);
    assert_eq!((&first["order_key"], &first["metadata"]["kafka.header.a"]), (&json!("acme"), &json!("1")));
    let source = &first["source_metadata"];
    assert_eq!(
        json!([source["GroupId"], source["Topic"], source["Partition"]]),
        json!([kafka.topic, kafka.topic, "0"])
    );
}

#[test]
#[ignore = "needs librdkafka's mock cluster"]
fn the_offset_stays_before_a_record_that_a_class_has_not_committed() {
    let site = Site::new(&["conformance-transforms"]);
    let kafka = Kafka::start(&site, 1);
    site.write("msgt.toml", kafka.source(""));
    site.run(&words("rules add test.Manual --on Enqueue"), "");
    kafka.produce(&["now", "bad", "never", "now"].map(String::from));
    let mut server = Server::start(&site);
    assert_eq!(await_payloads(&site, 2), ["now", "now"]);
    await_error(&site, "/0/2 stays where it is");
    terminate(&server);
    assert_eq!((server.wait(), kafka.committed()), (Some(0), 2));

    site.run(&words("rules remove 1"), "");
    let _server = Server::start(&site);
    eventually("all offsets are committed", || kafka.committed() == 4);
    assert_eq!(await_payloads(&site, 1), ["never"]);
    assert_eq!(column(&site, "submissions list --outcome failed", "id").len(), 1);
}

#[test]
#[ignore = "needs librdkafka's mock cluster"]
fn fetching_pauses_behind_a_waiting_record_and_goes_on_in_order() {
    let site = Site::new(&["conformance-transforms"]);
    let (kafka, count) = (Kafka::start(&site, 1), 12_000);
    site.write("msgt.toml", kafka.source("order = 'partition'"));
    site.run(&words("rules add test.Manual --on Enqueue"), "");
    kafka.produce(&numbers(count));
    let _server = Server::start(&site);
    await_error(&site, "/0/0 stays where it is");
    // Long enough to fill the backlog.
    std::thread::sleep(Duration::from_secs(8));
    site.run(&words("rules remove 1"), "");
    eventually("all offsets are committed", || kafka.committed() == count);
    let ids = column(&site, "submissions list", "sender_id");
    assert!(ids.iter().map(|id| id.split(['/', '@']).nth(2).unwrap()).eq(numbers(count)));
}

#[test]
#[ignore = "needs librdkafka's mock cluster"]
fn two_nodes_share_the_partitions_through_rebalances_and_kills() {
    let site = Site::new(&[]);
    let kafka = Kafka::start(&site, 4);
    site.write("msgt.toml", kafka.source("order = 'partition'"));
    let node = || Server::of(&mut site.command(&["serve", "-v"]));
    let (mut nodes, mut sent, mut random) = ([node(), node()], 0, fastrand::Rng::with_seed(1));
    let mut produce = |count| {
        kafka.produce(&numbers(sent + count)[sent..]);
        sent += count;
        sent
    };
    while !nodes.iter().all(|node| node.log().contains("took the record")) {
        assert!(produce(4) < 1000, "both nodes get partitions");
        std::thread::sleep(Duration::from_millis(250));
    }
    for round in 0..kills() {
        produce(200);
        std::thread::sleep(Duration::from_millis(random.u64(..100)));
        nodes[round % 2] = node();
    }
    assert_each_once(&site, &kafka, produce(4));
}

#[test]
#[ignore = "needs librdkafka's mock cluster"]
fn a_lost_leader_a_failed_fetch_and_lost_brokers_repeat_and_lose_nothing() {
    let site = Site::new(&[]);
    let kafka = Kafka::start_mock(&site, 1);
    site.write("msgt.toml", kafka.source("timeout = '1s'"));
    kafka.mock("partition_set_leader", json!([kafka.topic, 0, 1]));
    kafka.mock("push_request_errors", json!([FETCH, 2, 29, 56]));
    kafka.produce(&numbers(10));
    let server = Server::start(&site);
    eventually("the first are committed", || kafka.committed() == 10);

    kafka.mock("broker_set_down", json!([1]));
    kafka.mock("partition_set_leader", json!([kafka.topic, 0, 2]));
    kafka.produce(&numbers(20)[10..]);
    eventually("the new leader is read", || column(&site, "messages list", "id").len() == 20);
    assert!(!server.log().contains("accepted before"));

    kafka.set_down(true);
    assert!(await_connectors(&site, &["down"]).contains("no broker answers"));
    kafka.set_down(false);
    kafka.produce(&numbers(30)[20..]);
    assert_each_once(&site, &kafka, 30);
    await_connectors(&site, &["up"]);
}

#[test]
#[ignore = "needs librdkafka's mock cluster"]
fn a_topic_that_is_made_anew_is_not_taken_for_duplicates() {
    let site = Site::new(&[]);
    for _ in 0..2 {
        let mut kafka = Kafka::start_mock(&site, 1);
        kafka.topic = "orders".to_owned();
        kafka.call("create", json!({"partitions": 1}));
        kafka.produce(&numbers(3));
        site.write("msgt.toml", kafka.source(""));
        let _server = Server::start(&site);
        await_messages(&site, 3);
    }
}

#[test]
#[ignore = "needs librdkafka's mock cluster"]
fn records_that_retention_took_unread_are_logged() {
    let site = Site::new(&[]);
    let kafka = Kafka::start_mock(&site, 1);
    site.write("msgt.toml", kafka.source("partitions = 0"));
    kafka.produce(&numbers(1));
    let server = Server::start(&site);
    eventually("it is committed", || kafka.committed() == 1);
    drop(server);
    // The mock cluster keeps 5 MiB.
    kafka.call("produce", json!({"records": [{"value": "x".repeat(500_000)}], "times": 15}));
    let server = Server::start(&site);
    eventually("it says so", || server.log().contains("some may never be read"));
}

#[test]
#[ignore = "needs librdkafka's mock cluster"]
fn only_the_record_that_a_broker_refuses_fails_and_a_retry_doubles_none() {
    let site = Site::new(&[]);
    let kafka = Kafka::start_mock(&site, 1);
    site.write(
        "msgt.toml",
        kafka.destination(&kafka.topic, "properties = { message.max.bytes = 2000, linger.ms = 100 }"),
    );
    add_rule(&site, "std.Envelope --on Dequeue", "{values: {type_name: 'Order'}}");
    enqueue(&site, &[b"0", b"1", b"2", b"3", &[b'4'; 3000]]);
    // The first goes alone. The batch of the others is too large, and then so is its first record by itself.
    kafka.mock("push_request_errors", json!([PRODUCE, 5, 6, 7, 0, 10, 10]));
    let _server = Server::start(&site);
    let errors = await_states(&site, "done failed done done failed");
    assert!(errors[1].contains("too large") && errors[4].contains("message.max.bytes"), "{errors:?}");
    assert_eq!(kafka.values(), ["0", "2", "3"]);
    assert_eq!(BTreeSet::from_iter(column(&site, "messages list", "attempts")), ["1".to_owned()].into());
}

#[test]
#[ignore = "needs librdkafka's mock cluster"]
fn properties_are_checked_and_a_failed_login_names_its_cause() {
    let site = Site::new(&[]);
    let kafka = Kafka::start_mock(&site, 1);
    let sasl = "security.protocol = 'SASL_PLAINTEXT', sasl.mechanism = 'SCRAM-SHA-512', sasl.username = 'u', sasl.password = 'hunter22'";
    for (properties, mention) in [
        ("acks = 1", "set by this kind"),
        ("'sasl.pasword' = 'hunter22'", "No such configuration property"),
        ("security.protocol = 'SSL', ssl.ca.location = 'ca.pem'", "cannot read"),
        ("security.protocol = 'SSL'", "ssl://127.0.0.1"),
        (sasl, "SASL"),
    ] {
        let more = format!("timeout = '1s'\nproperties = {{ {properties} }}");
        for table in [kafka.source(&more), kafka.destination(&kafka.topic, &more)] {
            site.write("msgt.toml", table);
            let ran = site.attempt(&["connectors", "test"], "");
            let said = ran.out + &ran.err;
            assert!(ran.status != 0 && said.contains(mention) && !said.contains("hunter22"), "{properties}: {said}");
        }
    }
}
