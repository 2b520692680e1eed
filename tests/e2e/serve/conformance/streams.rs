//! The other ends of brokers, connections and databases. Those with `IS_SINK` serve both directions.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use message_transform_tests::{Daemon, Kafka, Site, free_port};
use serde_json::json;

use super::destinations::Sink;
use super::sources::Sender;
use super::{Peer, await_none_left};
use crate::cli::{column, eventually};
use crate::serve::streams::{Database, Lines, Moto, Resender, Terminal, websocket_options};
use crate::serve::{destination, names, numbers, read, source};

/// Counts the numbers that were offered.
#[derive(Default)]
struct Offered(Cell<usize>);

impl Offered {
    fn more(&self) -> Vec<String> {
        let first = self.0.replace(self.0.get() + 20);
        numbers(first + 20).split_off(first)
    }

    fn all(&self) -> Vec<String> {
        numbers(self.0.get())
    }
}

fn assert_distinct(payloads: Vec<String>) -> Vec<String> {
    assert_eq!(BTreeSet::from_iter(&payloads).len(), payloads.len(), "a repeat has the same key");
    payloads
}

pub struct Topic<const IS_EXCLUSIVE: bool, const IS_SINK: bool = false>(Kafka, Offered);

impl<const IS_EXCLUSIVE: bool, const IS_SINK: bool> Peer for Topic<IS_EXCLUSIVE, IS_SINK> {
    fn new(site: &Site) -> Self {
        Self(Kafka::start(site, 1), Offered::default())
    }

    fn table(&self) -> String {
        match IS_SINK {
            true => self.0.destination(&self.0.topic, "timeout = '3s'"),
            false => self.0.source(if IS_EXCLUSIVE { "partitions = [0]" } else { "" }),
        }
    }
}

impl<const IS_EXCLUSIVE: bool> Sender for Topic<IS_EXCLUSIVE> {
    const ON_TWO_NODES: [&str; 2] = [if IS_EXCLUSIVE { "standby" } else { "up" }, "up"];

    fn offer(&self, _: &Site) {
        self.0.produce(&self.1.more());
    }

    fn await_taken(&self, _: &Site) {
        eventually("the offset is committed", || self.0.committed() == self.1.all().len());
    }

    fn check_ledger(&self, payloads: &[String]) {
        assert_eq!(payloads, self.1.all());
    }
}

impl Sink for Topic<false, true> {
    /// A consumer drops a repeat by its idempotency key.
    fn ledger(&self, _: &Site) -> Vec<String> {
        let (records, mut keys) = (self.0.call("consume", json!({})), BTreeSet::new());
        let firsts = records.as_array().unwrap().iter().filter(|record| keys.insert(record["headers"][0].to_string()));
        assert_distinct(firsts.map(|record| record["value"].as_str().unwrap().to_owned()).collect())
    }

    fn set_down(&self, _: &Site, is_down: bool) {
        self.0.set_down(is_down);
    }
}

pub struct Fifo<const IS_SINK: bool = false>(Moto, Offered);

impl<const IS_SINK: bool> Peer for Fifo<IS_SINK> {
    fn new(site: &Site) -> Self {
        Self(Moto::start(site, "q.fifo"), Offered::default())
    }

    fn table(&self) -> String {
        if IS_SINK {
            destination("q", "sqs", &self.0.options(""))
        } else {
            source("q", "sqs", &self.0.options("visibility = '2s'"))
        }
    }
}

impl Sender for Fifo {
    const ON_TWO_NODES: [&str; 2] = ["up", "up"];

    fn offer(&self, _: &Site) {
        self.1.more().iter().for_each(|body| {
            self.0.send(json!({"MessageBody": body, "MessageGroupId": "g", "MessageDeduplicationId": body}))
        });
    }

    fn await_taken(&self, _: &Site) {
        await_none_left("all are deleted", || self.0.count());
    }

    fn check_ledger(&self, payloads: &[String]) {
        assert_eq!(payloads, self.1.all());
    }
}

impl Sink for Fifo<true> {
    fn ledger(&self, _: &Site) -> Vec<String> {
        assert_distinct(self.0.take_all().iter().map(|message| message["Body"].as_str().unwrap().to_owned()).collect())
    }

    fn set_down(&self, site: &Site, is_down: bool) {
        if is_down { site.write("down", "") } else { fs::remove_file(site.path("down")).unwrap() }
    }
}

pub struct Feed<const IS_SINK: bool = false>(Daemon, Offered);

impl<const IS_SINK: bool> Peer for Feed<IS_SINK> {
    fn new(site: &Site) -> Self {
        Self(Daemon::python(site, "ws.py", &[]), Offered::default())
    }

    fn table(&self) -> String {
        match IS_SINK {
            true => destination("q", "websocket", &websocket_options(&self.0, "sink", "")),
            false => source("q", "websocket", &websocket_options(&self.0, "feed", "subscribe = 'orders'")),
        }
    }
}

impl Sender for Feed {
    fn offer(&self, site: &Site) {
        fs::create_dir_all(site.path("feed")).unwrap();
        for number in self.1.more() {
            site.write("arriving", &number);
            fs::rename(site.path("arriving"), site.path(&format!("feed/{number:0>6}"))).unwrap();
        }
    }

    fn await_taken(&self, site: &Site) {
        let newest = || column(site, "messages list", "id").into_iter().max_by_key(|id| id.parse::<u64>().unwrap());
        let payload = |id: String| site.run(&["messages", "show", &id, "--payload"], "").trim().to_owned();
        eventually("the last has come", || {
            names(site, "feed").is_empty() && newest().map(payload) == self.1.all().pop()
        });
    }

    fn check_ledger(&self, payloads: &[String]) {
        assert_eq!(payloads, self.1.all());
    }

    /// Nothing is acknowledged, so a kill may lose messages.
    fn check_ledger_after_kills(&self, payloads: &[String]) {
        assert_eq!(payloads, self.1.all().into_iter().filter(|it| payloads.contains(it)).collect::<Vec<_>>());
    }
}

impl Sink for Feed<true> {
    fn ledger(&self, site: &Site) -> Vec<String> {
        std::thread::sleep(Duration::from_millis(200));
        read(site, "ledger").lines().map(str::to_owned).collect()
    }

    fn set_down(&self, _: &Site, is_down: bool) {
        if is_down { self.0.kill() } else { self.0.restart() }
    }
}

/// Sends lines, each until it is answered.
pub struct Answered<const IS_SERIAL: bool> {
    table: String,
    resender: Resender,
    offered: Offered,
}

pub type TcpSender = Answered<false>;
pub type SerialSender = Answered<true>;

const REPLIES: &str = "reply = 'OK'\nerror_reply = 'NO'";

impl<const IS_SERIAL: bool> Peer for Answered<IS_SERIAL> {
    fn new(site: &Site) -> Self {
        let ask = |stream: &mut dyn BufRead| Some(stream.lines().next()?.is_ok());
        if IS_SERIAL {
            let (terminal, is_opened) = (Terminal::plug_in(site), std::sync::Once::new());
            let resender = Resender::start(move |line| {
                is_opened.call_once(|| terminal.await_source());
                terminal.write(format!("{line}\n").as_bytes());
                terminal.read_until(b'\n', Duration::from_secs(4)).is_some()
            });
            return Self {
                table: source("q", "serial", &format!("port = 'tty'\n{REPLIES}")),
                resender,
                offered: Offered::default(),
            };
        }
        let port = free_port();
        let resender = Resender::start(move |line| {
            let sent = TcpStream::connect(("127.0.0.1", port))
                .and_then(|mut socket| writeln!(socket, "{line}").map(|()| socket));
            sent.is_ok_and(|socket| ask(&mut BufReader::new(socket)) == Some(true))
        });
        Self {
            table: source("q", "tcp", &format!("listen = {port}\n{REPLIES}")),
            resender,
            offered: Offered::default(),
        }
    }

    fn table(&self) -> String {
        self.table.clone()
    }
}

impl<const IS_SERIAL: bool> Sender for Answered<IS_SERIAL> {
    const ON_TWO_NODES: [&str; 2] = [if IS_SERIAL { "standby" } else { "down" }, "up"];

    fn offer(&self, _: &Site) {
        self.resender.add(self.offered.more());
    }

    fn await_taken(&self, _: &Site) {
        self.resender.await_all();
    }

    fn check_ledger(&self, payloads: &[String]) {
        assert_eq!(payloads, self.offered.all());
    }

    /// A line has no id, so one whose answer was lost is queued again.
    fn check_ledger_after_kills(&self, payloads: &[String]) {
        self.check_ledger(&payloads.chunk_by(PartialEq::eq).map(|same| same[0].clone()).collect::<Vec<_>>());
    }
}

impl Peer for Lines {
    fn new(_: &Site) -> Self {
        Self::start(|_| None)
    }

    fn table(&self) -> String {
        destination("q", "tcp", &format!("connect = '127.0.0.1:{}'", self.port))
    }
}

impl Sink for Lines {
    fn ledger(&self, _: &Site) -> Vec<String> {
        self.received()
    }

    fn set_down(&self, _: &Site, is_down: bool) {
        if is_down { self.close() } else { self.listen() }
    }
}

impl Peer for Terminal {
    fn new(site: &Site) -> Self {
        Self::plug_in(site)
    }

    fn table(&self) -> String {
        destination("q", "serial", "port = 'tty'")
    }
}

impl Sink for Terminal {
    fn ledger(&self, _: &Site) -> Vec<String> {
        std::iter::from_fn(|| self.read_until(b'\n', Duration::from_millis(300)))
            .map(|line| String::from_utf8(line).unwrap())
            .collect()
    }

    fn set_down(&self, site: &Site, is_down: bool) {
        let [from, to] = if is_down { ["tty", "away"] } else { ["away", "tty"] };
        fs::rename(site.path(from), site.path(to)).unwrap();
    }
}

/// Its rows share a cursor value in sevens, and a page has five.
pub struct Table<D, const IS_OUTBOX: bool, const IS_SINK: bool = false>(D, Offered);

impl<D: Database, const IS_OUTBOX: bool, const IS_SINK: bool> Peer for Table<D, IS_OUTBOX, IS_SINK> {
    fn new(site: &Site) -> Self {
        let database = D::make(site);
        database.run("CREATE TABLE t (id integer PRIMARY KEY, at integer, body text, idempotency_key text UNIQUE)");
        Self(database, Offered::default())
    }

    fn table(&self) -> String {
        let service = self.0.service(
            "new = 'SELECT * FROM t WHERE at > :cursor ORDER BY at, id LIMIT :limit'
             all = 'SELECT * FROM t ORDER BY id LIMIT :limit'
             drop = 'DELETE FROM t WHERE id = :id'
             add = 'INSERT INTO t SELECT CAST(CAST(:msgt_payload AS text) AS integer), count(*), \
                    :msgt_payload, :msgt_idempotency_key FROM t WHERE true ON CONFLICT DO NOTHING'",
        );
        let reading = if IS_OUTBOX { "function = 'all'\nmark = 'drop'" } else { "function = 'new'\ncursor = 'at'" };
        match IS_SINK {
            true => service + &destination("q", "service", "service = 'erp'\nfunction = 'add'"),
            false => {
                service
                    + &source(
                        "q",
                        "service",
                        &format!("service = 'erp'\n{reading}\npayload = 'body'\nlimit = 5\npoll = '20ms'"),
                    )
            }
        }
    }
}

impl<D: Database, const IS_OUTBOX: bool> Sender for Table<D, IS_OUTBOX> {
    fn offer(&self, _: &Site) {
        let rows: Vec<_> = self.1.more().iter().map(|id| format!("({id}, 1 + {id} / 7, '{id}')")).collect();
        self.0.run(&format!("INSERT INTO t (id, at, body) VALUES {}", rows.join(",")));
    }

    fn await_taken(&self, site: &Site) {
        eventually("all are taken", || match IS_OUTBOX {
            true => self.0.run("SELECT id FROM t").is_empty(),
            false => column(site, "submissions list", "id").len() >= self.1.all().len(),
        });
    }

    fn check_ledger(&self, payloads: &[String]) {
        assert_eq!(payloads, self.1.all());
    }
}

impl<D: Database> Sink for Table<D, false, true> {
    fn ledger(&self, _: &Site) -> Vec<String> {
        self.0.run("SELECT body FROM t ORDER BY at")
    }

    fn set_down(&self, _: &Site, is_down: bool) {
        self.0.run(if is_down { "ALTER TABLE t RENAME TO away" } else { "ALTER TABLE away RENAME TO t" });
    }
}
