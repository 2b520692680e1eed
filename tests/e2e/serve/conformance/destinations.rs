use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use message_transform_tests::{Server, Site};

use super::streams::{Feed, Fifo, Table, Topic};
use super::{Peer, Trial, await_none_left, kills};
use crate::cli::{add_rule, column, words};
use crate::serve::partners::{As2Partner, FileServer, Graph, Minio, OpenSsh, Vsftpd};
use crate::serve::receiver::Receiver;
use crate::serve::streams::{Lines, Sqlite, Terminal};
use crate::serve::{await_connectors, await_distinct_states, destination, distinct_states, names, numbers, read};

on_each_kind!(
    [
        folder: Folder,
        http: Http,
        command: Command,
        queue: Queue,
        tcp: Lines,
        serial: Terminal,
        sqlite_service: Table<Sqlite, false, true>
    ],
    [
        sftp: Remote<OpenSsh>,
        ftp: Remote<Vsftpd>,
        s3: Remote<Minio>,
        sharepoint: Remote<Graph>,
        as2: As2Partner,
        kafka: Topic<false, true>,
        sqs: Fifo<true>,
        websocket: Feed<true>,
        service: Table<PostgresDatabase, false, true>
    ],
    [an_outage_spends_no_attempt_and_keeps_the_order, a_test_or_a_pause_moves_nothing, split_messages_arrive_in_order],
    no_kill_loses_a_message
);

pub trait Sink: Peer {
    /// The payloads that have arrived, in order.
    fn ledger(&self, site: &Site) -> Vec<String>;

    fn set_down(&self, site: &Site, is_down: bool);
}

struct Folder;

impl Peer for Folder {
    fn new(_: &Site) -> Self {
        Self
    }

    fn table(&self) -> String {
        destination("q", "folder", "path = 'out'")
    }
}

impl Sink for Folder {
    /// File times are too coarse to tell more than that no file is older than one with a lower id.
    fn ledger(&self, site: &Site) -> Vec<String> {
        let mut files: Vec<String> = names(site, "out").into_iter().filter(|name| !name.starts_with('.')).collect();
        files.sort_by_cached_key(|name| {
            (site.path(&format!("out/{name}")).metadata().unwrap().modified().unwrap(), message_id(name))
        });
        files.iter().map(|name| read(site, &format!("out/{name}"))).collect()
    }

    fn set_down(&self, site: &Site, is_down: bool) {
        match is_down {
            true => fs::remove_dir(site.path("out")).and_then(|()| fs::write(site.path("out"), "")),
            false => fs::remove_file(site.path("out")),
        }
        .unwrap();
    }
}

fn message_id(file_name: &str) -> Vec<u64> {
    file_name.split(['.', '-']).filter_map(|part| part.parse().ok()).collect()
}

struct Remote<S>(S);

impl<S: FileServer> Peer for Remote<S> {
    fn new(site: &Site) -> Self {
        Self(S::start(site))
    }

    fn table(&self) -> String {
        self.0.destination("")
    }
}

impl<S: FileServer> Sink for Remote<S> {
    fn ledger(&self, site: &Site) -> Vec<String> {
        let mut files = self.0.files(site, "out");
        files.retain(|(name, _)| !name.starts_with('.'));
        files.sort_by_cached_key(|(name, time)| (*time, message_id(name)));
        let payloads: Vec<_> = files
            .iter()
            .map(|(name, _)| String::from_utf8(self.0.get(site, &format!("out/{name}"))).unwrap())
            .collect();
        assert_eq!(BTreeSet::from_iter(&payloads).len(), payloads.len(), "a repeat finds its file");
        payloads
    }

    fn set_down(&self, _: &Site, is_down: bool) {
        if is_down { self.0.daemon().kill() } else { self.0.daemon().restart() }
    }
}

impl Peer for As2Partner {
    fn new(site: &Site) -> Self {
        Self::start(site)
    }

    fn table(&self) -> String {
        self.destination("", "")
    }
}

impl Sink for As2Partner {
    /// A partner drops a repeat by its Message-ID.
    fn ledger(&self, site: &Site) -> Vec<String> {
        let mut ids = BTreeSet::new();
        let firsts = Self::received(site).into_iter().filter(|(facts, _)| ids.insert(facts["id"].to_string()));
        let payloads: Vec<_> = firsts.map(|(_, payload)| String::from_utf8(payload).unwrap()).collect();
        assert_eq!(BTreeSet::from_iter(&payloads).len(), payloads.len(), "a repeat keeps its Message-ID");
        payloads
    }

    fn set_down(&self, _: &Site, is_down: bool) {
        if is_down { self.0.kill() } else { self.0.restart() }
    }
}

struct Http(Receiver);

impl Peer for Http {
    fn new(_: &Site) -> Self {
        Self(Receiver::start(|_| 200))
    }

    fn table(&self) -> String {
        destination("q", "http", &format!("url = '{}'", self.0.url))
    }
}

impl Sink for Http {
    fn ledger(&self, _: &Site) -> Vec<String> {
        self.0.accepted()
    }

    fn set_down(&self, _: &Site, is_down: bool) {
        self.0.answer(if is_down { 401 } else { 200 });
    }
}

struct Command;

impl Peer for Command {
    fn new(_: &Site) -> Self {
        Self
    }

    fn table(&self) -> String {
        destination("q", "command", r#"command = '[ ! -e down ] && echo "$(cat)" >> ledger'"#)
    }
}

impl Sink for Command {
    fn ledger(&self, site: &Site) -> Vec<String> {
        read(site, "ledger").lines().map(str::to_owned).collect()
    }

    fn set_down(&self, site: &Site, is_down: bool) {
        if is_down { site.write("down", "") } else { fs::remove_file(site.path("down")).unwrap() }
    }
}

struct Queue;

impl Peer for Queue {
    fn new(_: &Site) -> Self {
        Self
    }

    fn table(&self) -> String {
        destination("q", "queue", "to = 'next'")
    }
}

impl Sink for Queue {
    fn ledger(&self, site: &Site) -> Vec<String> {
        let payloads = column(site, "dequeue next --all", "payload");
        assert_eq!(BTreeSet::from_iter(&payloads).len(), payloads.len(), "receipts refuse a repeat");
        payloads
    }

    fn set_down(&self, site: &Site, is_down: bool) {
        let missing_class = "rules add later.Deployed --on Enqueue --inbound-queue-name next --no-check";
        site.run(&words(if is_down { missing_class } else { "rules remove 1" }), "");
    }
}

fn enqueue(site: &Site, payloads: &[String]) {
    site.run(&words("enqueue q --lines"), payloads.join("\n"));
}

fn an_outage_spends_no_attempt_and_keeps_the_order(Trial { site, peer }: &Trial<impl Sink>) {
    // Long enough that no message is tried twice before the outage is noticed.
    site.run(&words("queues set q --max-attempts 1"), "");
    let _server = Server::start(site);
    peer.set_down(site, true);
    enqueue(site, &numbers(20));
    assert_ne!(await_connectors(site, &["down"]), "");
    await_distinct_states(site, "q", &["ready 0"]);
    assert!(site.attempt(&["doctor"], "").out.contains("the destination it on"));

    peer.set_down(site, false);
    await_distinct_states(site, "q", &["done 1"]);
    assert_eq!(await_connectors(site, &["up"]), "");
    // After a run of five, a probe may take one message out of turn.
    let mut ledger = peer.ledger(site);
    let first = ledger.remove(0);
    assert_eq!(ledger, numbers(20).into_iter().filter(|number| *number != first).collect::<Vec<_>>());
}

fn a_test_or_a_pause_moves_nothing(Trial { site, peer }: &Trial<impl Sink>) {
    let server = Server::start(site);
    site.run(&words("connectors pause it"), "");
    await_connectors(site, &["paused"]);
    enqueue(site, &numbers(3));
    assert_eq!(column(site, "connectors test it", "ok"), ["true"]);
    // A claim that was waiting when the pause came takes them and hands them back. A kill would leave them leased.
    std::thread::sleep(Duration::from_millis(500));
    await_distinct_states(site, "q", &["ready 0"]);
    drop(server);

    let _server = Server::start(site);
    await_connectors(site, &["paused"]);
    std::thread::sleep(Duration::from_millis(500));
    await_distinct_states(site, "q", &["ready 0"]);
    site.run(&words("connectors resume it"), "");
    await_distinct_states(site, "q", &["done 1"]);
    assert_eq!(peer.ledger(site), numbers(3));
}

fn split_messages_arrive_in_order(Trial { site, peer }: &Trial<impl Sink>) {
    add_rule(site, "std.Jq --on Dequeue --inbound-queue-name q", "{program: '.[]'}");
    enqueue(site, &numbers(30).chunks(10).map(|ten| format!("[{}]", ten.join(","))).collect::<Vec<_>>());
    let _server = Server::start(site);
    await_distinct_states(site, "q", &["done 1"]);
    assert_eq!(peer.ledger(site), numbers(30));
}

fn no_kill_loses_a_message(Trial { site, peer }: &Trial<impl Sink>) {
    site.run(&words("queues set q --lease 2s --max-attempts 1000"), "");
    let (mut random, sent) = (fastrand::Rng::with_seed(1), numbers(40 * kills()));
    for round in sent.chunks(40) {
        enqueue(site, round);
        let _doomed = [(); 2].map(|()| Server::start(site));
        std::thread::sleep(Duration::from_millis(random.u64(..40)));
    }
    let _server = Server::start(site);
    let done = || site.json(&["queues", "list"]).iter().find(|it| it["queue"] == "q").unwrap()["done"].as_u64();
    await_none_left("all are done", || sent.len() - done().unwrap() as usize);
    assert!(distinct_states(site, "q").iter().all(|state| state.starts_with("done")));
    assert_eq!(BTreeSet::from_iter(peer.ledger(site)), BTreeSet::from_iter(sent));
    assert_eq!(site.attempt(&["doctor"], "").status, 0);
}
