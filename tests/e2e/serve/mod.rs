//! `msgt serve`: the built program, on loopback.

mod access;
mod admin;
mod client;
mod conformance;
mod console;
mod destinations;
mod exchanges;
mod folders;
mod limits;
mod messages;
mod outages;
mod outcomes;
mod partners;
mod receiver;
mod recovery;
mod running;
mod settings;
mod streams;

use client::Client;
use message_transform_tests::{Server, Site};

/// A server with these settings and these packages' libraries, and a client for it.
fn serving(packages: &[&str], settings: &str) -> (Site, Server, Client) {
    let site = Site::new(packages);
    site.write("msgt.toml", settings);
    let server = Server::start(&site);
    let client = Client::of(&server);
    (site, server, client)
}

/// The names in one of the site's folders, in order.
fn names(site: &Site, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(site.path(folder)).into_iter().flatten();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}

fn read(site: &Site, file: &str) -> String {
    std::fs::read_to_string(site.path(file)).unwrap_or_default()
}

fn terminate(server: &Server) {
    assert!(crate::faults::processes::signal(server.id(), libc::SIGTERM));
}

fn destination(queue: &str, kind: &str, options: &str) -> String {
    format!("[[destinations]]\nqueue = '{queue}'\nkind = '{kind}'\n{options}\n")
}

fn source(queue: &str, kind: &str, options: &str) -> String {
    format!("[[sources]]\nqueue = '{queue}'\nkind = '{kind}'\n{options}\n")
}

/// Puts a whole file in the folder `in`.
fn drop_in(site: &Site, name: &str, content: &str) {
    site.write("arriving", content);
    std::fs::rename(site.path("arriving"), site.path(&format!("in/{name}"))).unwrap();
}

/// The numbers below `count`, as texts.
fn numbers(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

/// Waits until the connectors of all nodes are in these states, in any order. Gives their errors.
#[track_caller]
fn await_connectors(site: &Site, states: &[&str]) -> String {
    let errors = std::cell::RefCell::new(String::new());
    crate::cli::eventually(&format!("the connectors are {states:?}"), || {
        let listed = site.json(&["connectors", "list"]);
        errors.replace(listed.iter().filter_map(|it| it["error"].as_str()).collect());
        let mut found: Vec<&str> = listed.iter().filter_map(|it| it["state"].as_str()).collect();
        found.sort();
        found == states
    });
    errors.take()
}

/// Each state and number of attempts that the queue's messages have, such as `ready 0`.
fn distinct_states(site: &Site, queue: &str) -> Vec<String> {
    let listed = site.json(&["messages", "list", "--queue", queue]);
    let states = listed.iter().map(|it| format!("{} {}", it["state"].as_str().unwrap(), it["attempts"]));
    std::collections::BTreeSet::from_iter(states).into_iter().collect()
}

#[track_caller]
fn await_distinct_states(site: &Site, queue: &str, states: &[&str]) {
    crate::cli::eventually(&format!("the messages are {states:?}"), || distinct_states(site, queue) == states);
}
