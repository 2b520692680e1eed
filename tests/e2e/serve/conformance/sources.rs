use std::cell::Cell;
use std::time::Duration;

use chrono::DateTime;
use message_transform_tests::{Server, Site};

use super::streams::{Feed, Fifo, SerialSender, Table, TcpSender, Topic};
use super::{Peer, Trial, await_none_left, kills};
use crate::cli::{add_rule, column, eventually, words};
use crate::serve::partners::{FileServer, Graph, Minio, OpenSsh, Vsftpd};
use crate::serve::streams::Sqlite;
use crate::serve::{await_connectors, drop_in, names, numbers};

on_each_kind!(
    [
        folder: Folder,
        schedule: Schedule,
        tcp: TcpSender,
        serial: SerialSender,
        sqlite_cursor: Table<Sqlite, false>,
        sqlite_outbox: Table<Sqlite, true>
    ],
    [
        sftp: Remote<OpenSsh>,
        ftp: Remote<Vsftpd>,
        s3: Remote<Minio>,
        sharepoint: Remote<Graph>,
        kafka_group: Topic<false>,
        kafka_partitions: Topic<true>,
        sqs: Fifo,
        websocket: Feed,
        service_cursor: Table<PostgresDatabase, false>,
        service_outbox: Table<PostgresDatabase, true>
    ],
    [
        a_missing_class_makes_it_wait_and_say_why,
        an_item_that_keeps_timing_out_is_journalled,
        a_test_or_a_pause_takes_nothing
    ],
    each_item_is_taken_once_whatever_node_is_killed
);

pub trait Sender: Peer {
    /// The states of its source on two nodes.
    const ON_TWO_NODES: [&str; 2] = ["standby", "up"];

    /// Makes sure that more items come. Each is JSON.
    fn offer(&self, site: &Site);

    /// Waits until the source has let go of all that was offered.
    fn await_taken(&self, site: &Site);

    /// Asserts that these are the items so far, each once and in order.
    fn check_ledger(&self, payloads: &[String]);

    /// The same, but for what a protocol without ids or acknowledgements cannot promise.
    fn check_ledger_after_kills(&self, payloads: &[String]) {
        self.check_ledger(payloads);
    }
}

struct Folder {
    offered: Cell<usize>,
}

impl Peer for Folder {
    fn new(site: &Site) -> Self {
        std::fs::create_dir(site.path("in")).unwrap();
        Self { offered: Cell::new(0) }
    }

    fn table(&self) -> String {
        let options = "input = 'in'\ndone = 'done'\nerror = 'error'\nsettle = '0s'\npoll = '20ms'";
        format!("[[sources]]\nkind = 'folder'\nqueue = 'q'\n{options}\n")
    }
}

impl Sender for Folder {
    fn offer(&self, site: &Site) {
        let first = self.offered.replace(self.offered.get() + 20);
        (first..first + 20).for_each(|number| drop_in(site, &format!("{number:06}"), &number.to_string()));
    }

    fn await_taken(&self, site: &Site) {
        await_none_left("the input folder is empty", || names(site, "in").len());
        let kept = names(site, "done").into_iter().chain(names(site, "error"));
        assert_eq!(kept.filter(|name| !name.ends_with(".reason")).count(), self.offered.get());
    }

    fn check_ledger(&self, payloads: &[String]) {
        assert_eq!(payloads, numbers(self.offered.get()));
    }
}

struct Remote<S> {
    server: S,
    offered: Cell<usize>,
}

impl<S: FileServer> Peer for Remote<S> {
    fn new(site: &Site) -> Self {
        Self { server: S::start(site), offered: Cell::new(0) }
    }

    fn table(&self) -> String {
        self.server.source("")
    }
}

impl<S: FileServer> Sender for Remote<S> {
    fn offer(&self, site: &Site) {
        let first = self.offered.replace(self.offered.get() + 20);
        (first..first + 20)
            .for_each(|number| self.server.put(site, &format!("in/{number:06}"), number.to_string().as_bytes()));
    }

    fn await_taken(&self, site: &Site) {
        await_none_left("the input folder is empty", || self.server.names(site, "in").len());
        assert_eq!(self.server.names(site, "in/done").len(), self.offered.get());
    }

    fn check_ledger(&self, payloads: &[String]) {
        assert_eq!(payloads, numbers(self.offered.get()));
    }
}

struct Schedule;

impl Peer for Schedule {
    fn new(_: &Site) -> Self {
        Self
    }

    fn table(&self) -> String {
        "[[sources]]\nkind = 'schedule'\nqueue = 'q'\ncron = '* * * * * *'\nzone = 'Asia/Kolkata'\n".to_owned()
    }
}

impl Sender for Schedule {
    fn offer(&self, _: &Site) {
        std::thread::sleep(Duration::from_millis(1100));
    }

    fn await_taken(&self, site: &Site) {
        let now = chrono::Utc::now();
        let is_later = |id: &String| DateTime::parse_from_rfc3339(id.split_once('@').unwrap().1).unwrap() > now;
        eventually("it has caught up", || column(site, "submissions list", "sender_id").iter().any(is_later));
    }

    fn check_ledger(&self, payloads: &[String]) {
        let second = |payload: &String| {
            let time = payload.strip_prefix(r#"{"scheduled_at":""#).and_then(|rest| rest.strip_suffix("\"}")).unwrap();
            assert!(time.ends_with("+05:30"), "{time}");
            DateTime::parse_from_rfc3339(time).unwrap().timestamp()
        };
        let seconds: Vec<i64> = payloads.iter().map(second).collect();
        assert!(seconds.len() > 1 && seconds.windows(2).all(|pair| pair[1] == pair[0] + 1), "{seconds:?}");
    }
}

fn check_all_arrived(Trial { site, peer }: &Trial<impl Sender>) {
    peer.await_taken(site);
    peer.check_ledger(&column(site, "dequeue q --all", "payload"));
}

fn a_missing_class_makes_it_wait_and_say_why(trial @ Trial { site, peer }: &Trial<impl Sender>) {
    site.run(&words("rules add later.Deployed --on Enqueue --no-check"), "");
    let _server = Server::start(site);
    peer.offer(site);
    assert!(await_connectors(site, &["down"]).contains("later.Deployed"));
    peer.offer(site);
    assert_eq!(column(site, "submissions list", "id").len(), 0);
    site.run(&words("rules remove 1"), "");
    check_all_arrived(trial);
    assert_eq!(await_connectors(site, &["up"]), "");
}

fn an_item_that_keeps_timing_out_is_journalled(Trial { site, peer }: &Trial<impl Sender>) {
    // The first file, and every firing of an even second.
    let program = r#"if . == 0 or (.scheduled_at? // "" | test("[02468][+]")) then until(false; .) else . end"#;
    add_rule(site, "std.Jq --on Enqueue --timeout 1s", &serde_json::json!({"program": program}).to_string());
    let _server = Server::start(site);
    peer.offer(site);
    let errors = || column(site, "submissions list --outcome failed", "error");
    eventually("it is journalled, and others pass", || {
        !errors().is_empty() && !column(site, "messages list", "id").is_empty()
    });
    assert!(errors()[0].contains("timeout") && errors()[0].contains("last attempt"), "{:?}", errors());
}

fn a_test_or_a_pause_takes_nothing(trial @ Trial { site, peer }: &Trial<impl Sender>) {
    let _server = Server::start(site);
    peer.offer(site);
    peer.await_taken(site);
    site.run(&words("connectors pause it"), "");
    await_connectors(site, &["paused"]);
    // A listener first reads what is on its way.
    std::thread::sleep(Duration::from_secs(1));
    let taken = column(site, "messages list", "id");
    peer.offer(site);
    assert_eq!(column(site, "connectors test", "ok"), ["true"]);
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(column(site, "messages list", "id"), taken);
    site.run(&words("connectors resume it"), "");
    check_all_arrived(trial);
}

fn each_item_is_taken_once_whatever_node_is_killed<S: Sender>(Trial { site, peer }: &Trial<S>) {
    add_rule(site, "std.Envelope --on Enqueue", "{values: {order_key: 'k'}}");
    let mut random = fastrand::Rng::with_seed(1);
    let mut holder = Server::start(site);
    for _ in 0..kills() {
        await_connectors(site, &["up"]);
        let successor = Server::start(site);
        await_connectors(site, &S::ON_TWO_NODES);
        peer.offer(site);
        std::thread::sleep(Duration::from_millis(random.u64(..80)));
        holder = successor;
    }
    // What falls due while no node runs is not lost either.
    drop(holder);
    peer.offer(site);
    let _server = Server::start(site);
    peer.await_taken(site);
    peer.check_ledger_after_kills(&column(site, "dequeue q --all", "payload"));
}
