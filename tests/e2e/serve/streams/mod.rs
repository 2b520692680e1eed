//! Kafka, SQS, TCP, WebSocket, serial lines and services: what each does beyond the conformance suite.

mod kafka;
mod peers;
mod serial;
mod services;
mod sqs;
mod tcp;
mod websocket;

use message_transform_tests::{Site, repository};
pub use peers::{Database, Lines, Moto, Resender, Sqlite, Terminal, websocket_options};
use serde_json::Value;

use crate::cli::{add_rule, column, eventually};

/// Waits until there are so many messages, and gives what `dequeue` says of each.
#[track_caller]
fn await_messages(site: &Site, count: usize) -> Vec<Value> {
    eventually(&format!("{count} messages have come"), || {
        column(site, "messages list --state ready", "id").len() >= count
    });
    let messages = site.json(&["dequeue", "q", "--all"]);
    assert_eq!(messages.len(), count, "{messages:?}");
    messages
}

#[track_caller]
fn await_payloads(site: &Site, count: usize) -> Vec<String> {
    await_messages(site, count).iter().map(|message| message["payload"].as_str().unwrap().to_owned()).collect()
}

/// The envelope of a stored message.
fn envelope(site: &Site, id: usize) -> Value {
    site.json(&["messages", "show", &id.to_string()]).remove(0)
}

#[track_caller]
fn await_error(site: &Site, mention: &str) {
    eventually(&format!("a connector's error has `{mention}`"), || {
        column(site, "connectors list", "error").concat().contains(mention)
    });
}

/// Waits until the messages have these states, and gives their errors.
#[track_caller]
fn await_states(site: &Site, states: &str) -> Vec<String> {
    let listed = |member| {
        let mut messages = site.json(&["messages", "list", "--queue", "q"]);
        messages.sort_by_key(|message| message["id"].as_i64());
        messages.iter().map(|message| message[member].as_str().unwrap_or_default().to_owned()).collect::<Vec<_>>()
    };
    eventually(&format!("the messages are {states}"), || listed("state").join(" ") == states);
    listed("error")
}

fn enqueue(site: &Site, payloads: &[&[u8]]) {
    payloads.iter().for_each(|payload| drop(site.run(&["enqueue", "q"], payload)));
}

#[test]
fn a_class_sees_the_servers_address_and_a_port_messages_parent() {
    let (site, server, client) = super::serving(&[], "");
    add_rule(&site, "std.Jq --on Enqueue --ports {error:'rejected'}", r#"{program: 'error("no")'}"#);
    add_rule(&site, "std.Jq --on Dequeue", "{program: '$message.source.metadata'}");
    client.ok("POST /v1/enqueue?queue=q&file_name=orders.json", "1");
    let seen: Value = serde_json::from_str(&column(&site, "dequeue rejected", "payload")[0]).unwrap();
    let text = |name: &str| seen[name].as_str().unwrap();
    assert_eq!(format!("{}:{}", text("BindAddress"), text("BindPort")), server.address());
    assert_eq!((text("ParentStreamName"), text("ParentStreamId").len()), ("orders.json", 36));
}

#[test]
#[ignore = "needs a build with Kafka"]
fn every_table_of_the_manual_opens() {
    let manual = std::fs::read_to_string(repository().join("docs/streams.md")).unwrap();
    let tables: Vec<&str> = manual.split("```toml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(tables.len() >= 6);
    for table in tables {
        let site = Site::new(&[]);
        ["kafka.secret", "ca.pem", "feed.token"].iter().for_each(|file| site.write(file, "made-up"));
        site.write("msgt.toml", table);
        // No connector has that name, so all are opened and none connects.
        let ran = site.attempt(&["connectors", "test", "nobody"], "");
        assert!(ran.err.contains("nobody"), "{table}{}", ran.err);
    }
}

#[test]
fn mistakes_in_a_table_are_named() {
    let site = Site::new(&[]);
    let functions = "[[services]]\nname = 'erp'\nsqlite = 'erp.db'\n[services.functions]
        loose = 'SELECT * FROM t WHERE id > :cursor'\nall = 'SELECT * FROM t ORDER BY id'\n";
    for (kind, options, mention) in [
        ("tcp", "listen = 'tcp://x:1'", "not like host:2575"),
        ("tcp", "listen = 1\ndelimiter = '\\r'", "double quotes"),
        ("tcp", "listen = 1\nframing = 'mllp'\nlength_bytes = 2", "only for the framing `length`"),
        ("tcp", "listen = 1\nerror_reply = 'NO'", "needs a `reply`"),
        ("tcp", "listen = 1\nmax_frame = 'big'", "`max_frame`"),
        ("websocket", "path = '/v1/enqueue'", "answers itself"),
        ("websocket", "path = '/ws'\nsubscribe = 'x'", "does not go with `path`"),
        ("websocket", "url = 'https://localhost'", "not like wss://"),
        ("serial", "port = 'tty'\nparity = 'mark'", "none, odd or even"),
        ("sqs", "url = 'http://localhost'", "`url` is not like"),
        ("service", "service = 'erq'\nfunction = 'all'", "`erp`"),
        ("service", "service = 'erp'\nfunction = 'all'", "either `cursor` or `mark`"),
        ("service", "service = 'erp'\nfunction = 'all'\ncursor = 'id'", "WHERE id > :cursor"),
        ("service", "service = 'erp'\nfunction = 'loose'\ncursor = 'id'", "ORDER BY id"),
    ] {
        site.write("msgt.toml", functions.to_owned() + &super::source("q", kind, options));
        let ran = site.attempt(&["connectors", "test"], "");
        assert!(ran.status != 0 && ran.err.contains(mention), "{options}: {}", ran.err);
    }
}
