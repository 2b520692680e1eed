//! Several nodes on one database.

use std::collections::BTreeMap;
use std::fs::File;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use message_transform::{Engine, Error, NewMessage, RuleDefinition, Stage, State};
use message_transform_tests::{PostgresCluster, PostgresDatabase, Server, Site};

use super::{open, put, take, wait_until};

/// A running `msgt`, which is killed when this is dropped.
struct Node(Child);

impl Node {
    /// All the consumers of a site add their lines to its file `out`.
    fn consumer(site: &Site, url: &str) -> Self {
        let out = File::options().create(true).append(true).open(site.path("out")).unwrap();
        let mut command = site.command(&["--db", url, "dequeue", "q", "--follow"]);
        Self(command.stdout(out).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Sends numbered rounds for its keys until told to stop, and each again until it is accepted. Gives how many.
fn produce(engine: &Engine, sender: usize, stop: &AtomicBool) -> usize {
    let rounds = (0..).take_while(|_| !stop.load(Ordering::SeqCst)).map(|round: usize| {
        let message = |key| {
            let payload = format!("{sender}/{key} {round}");
            NewMessage::new("q", payload.clone()).id(payload).order_key(format!("{sender}/{key}"))
        };
        wait_until("a round is accepted", || {
            engine.enqueue_batch((0..KEYS).map(message)).into_iter().all(|result| match result {
                Ok(_) | Err(Error::Duplicate { .. }) => true,
                Err(error) if error.is_retryable() => false,
                Err(error) => panic!("{error}"),
            })
        });
        std::thread::sleep(Duration::from_millis(10));
    });
    rounds.count()
}

const KEYS: usize = 10;

#[test]
#[ignore = "needs PostgreSQL"]
fn three_nodes_outlast_the_death_of_one_and_a_crash_of_the_server() {
    let (site, cluster) = (Site::new(&[]), PostgresCluster::start());
    let database = cluster.database();
    let (engine, stop) = (open(database.url()), AtomicBool::new(false));
    engine.configure_queue("q", |queue| (queue.lease, queue.max_attempts) = (Duration::from_secs(2), 100)).unwrap();
    let mut nodes = Vec::from_iter((0..3).map(|_| Node::consumer(&site, database.url())));
    wait_until("all three are up", || engine.nodes().unwrap().len() == 3);
    let output = || std::fs::read_to_string(site.path("out")).unwrap();
    let progress = || {
        let goal = output().lines().count() + 500;
        wait_until("more is delivered", || output().lines().count() >= goal);
    };
    let rounds = std::thread::scope(|scope| {
        let (stop, engines) = (&stop, [0, 1].map(|sender| (sender, open(database.url()))));
        let producers = engines.map(|(sender, engine)| scope.spawn(move || produce(&engine, sender, stop)));
        let faults = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            progress();
            nodes.pop();
            progress();
            cluster.crash();
            cluster.resume();
            progress();
        }));
        stop.store(true, Ordering::SeqCst);
        faults.map(|()| producers.map(|producer| producer.join().unwrap())).unwrap()
    });
    let total = (rounds[0] + rounds[1]) * KEYS;
    wait_until("all is done", || engine.queues().unwrap()[0].counts[&State::Done] == total as u64);
    assert_eq!(database.sql("SELECT count(*) FROM message"), [total.to_string()]);

    // A message may come again, but none comes before the one ahead of it has come.
    let mut next = BTreeMap::<String, usize>::new();
    for (key, round) in output().lines().filter_map(|line| line.split_once(' ')) {
        let (next, round) = (next.entry(key.to_owned()).or_default(), round.parse::<usize>().unwrap());
        assert!(round <= *next, "{key}: {round} came before {next}");
        *next += usize::from(round == *next);
    }
    assert_eq!(Vec::from_iter(next.into_values()), rounds.map(|rounds| [rounds; KEYS]).as_flattened());
    assert!(nodes.iter_mut().all(|node| node.0.try_wait().unwrap().is_none()));
    wait_until("both report again", || {
        database.sql("SELECT pid FROM node WHERE seen_at > extract(epoch FROM pg_postmaster_start_time()) * 1000").len()
            == 2
    });
    assert_eq!(engine.check_integrity().unwrap(), [""; 0]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_consumer_waits_for_the_server_to_start_and_to_take_its_acknowledgement() {
    let (site, cluster) = (Site::new(&[]), PostgresCluster::start());
    let database = cluster.database();
    let engine = open(database.url());
    engine.configure_queue("q", |queue| queue.lease = Duration::from_secs(3600)).unwrap();
    put(&engine, [NewMessage::new("q", "order")]);
    let read = |name| std::fs::read_to_string(site.path(name)).unwrap_or_default();
    let complaints = || read("errors").matches("trying").count();

    cluster.crash();
    let book = "cat >> booked; while [ -e booked ] && [ ! -e gate ]; do sleep 0.02; done";
    let mut command = site.command(&["--db", database.url(), "dequeue", "q", "--follow", "--exec", book]);
    let _node = Node(command.stderr(File::create(site.path("errors")).unwrap()).spawn().unwrap());
    wait_until("it cannot connect", || complaints() > 0);
    cluster.resume();
    wait_until("the command runs", || read("booked") == "order");

    cluster.crash();
    let before = complaints();
    site.write("gate", "");
    wait_until("it cannot acknowledge", || complaints() > before);
    cluster.resume();
    wait_until("it is done", || database.sql("SELECT state, attempts FROM message") == ["done|1"]);
    assert_eq!(read("booked"), "order");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_list_of_nodes_shows_libraries_and_silence() {
    let (site, database) = (Site::new(&["order-pricing"]), PostgresDatabase::create());
    let (engine, node) = (open(database.url()), Node::consumer(&site, database.url()));
    let registration = engine.register_node("billing").unwrap();
    wait_until("both are up", || engine.nodes().unwrap().len() == 2);
    let pid = node.0.id();
    drop(node);
    database.sql(&format!("UPDATE node SET seen_at = seen_at - 60000 WHERE pid = {pid}"));
    drop(registration);

    let classes = site.json(&["classes"]);
    let hash = classes.iter().find(|class| class["library"].as_str().unwrap().contains("order_pricing")).unwrap();
    let hash = hash["library_hash"].as_str().unwrap();
    let [listed] = &site.json(&["--db", database.url(), "nodes"])[..] else { panic!("one node is left") };
    assert_eq!((&listed["pid"], &listed["role"], &listed["alive"]), (&pid.into(), &"dequeue q".into(), &false.into()));
    assert!(listed["libraries"].as_object().unwrap().values().any(|value| value == hash));
    let table = site.run(&["--db", database.url(), "nodes"], "");
    assert!(table.contains("SILENT") && table.contains(&hash[..12]), "{table}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_that_lacks_a_class_leaves_its_messages_to_one_that_has_it() {
    const COUNT: usize = 50;
    let database = PostgresDatabase::create();
    let (able, lacking) = (open(database.url()), Engine::builder(database.url()).open().unwrap());
    able.add_rule(RuleDefinition::new("std.Set", Stage::Dequeue).config("{fields: {a: 1}}")).unwrap();
    put(&lacking, (0..COUNT).map(|at| NewMessage::new("q", format!("{{\"n\":{at}}}"))));
    for at in 0..COUNT {
        assert_eq!(take(&lacking, 100), [""; 0]);
        assert_eq!(take(&able, 1), [format!("{{\"n\":{at},\"a\":1}}")]);
    }
    // Passing the whole backlog to and fro at each claim would leave over a thousand entries.
    let entries: usize = database.sql("SELECT count(*) FROM audit_entry WHERE event = 'held'")[0].parse().unwrap();
    assert!(entries <= 2 * COUNT, "{entries}");
    assert_eq!(database.sql("SELECT max(attempts) FROM message"), ["1"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lease_taken_on_one_node_is_acknowledged_on_another() {
    let database = PostgresDatabase::create();
    let (one, other) = (open(database.url()), open(database.url()));
    put(&one, [NewMessage::new("q", "a")]);
    let token = one.dequeue("q").unwrap().unwrap().token().to_string();
    assert_eq!(other.settle(token.parse().unwrap(), message_transform::Verdict::Ack).unwrap(), State::Done);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_nodes_on_one_folder_enqueue_each_file_once() {
    const FILES: usize = 60;
    let (site, database) = (Site::new(&[]), PostgresDatabase::create());
    let source = "[[sources]]\nkind = 'folder'\nqueue = 'q'\ninput = 'in'\ndone = 'done'\nerror = 'error'";
    site.write("msgt.toml", format!("db = '{}'\n{source}\npoll = '5ms'\nsettle = '0s'", database.url()));
    let (_servers, engine) = ([Server::start(&site), Server::start(&site)], open(database.url()));
    assert_eq!(Vec::from_iter(engine.nodes().unwrap().into_iter().map(|node| node.role)), ["serve", "serve"]);
    let names = Vec::from_iter((0..FILES).map(|number| format!("{number:02}")));
    for name in &names {
        site.write("arriving", name);
        std::fs::rename(site.path("arriving"), site.path(&format!("in/{name}"))).unwrap();
    }
    let files_in = |folder| std::fs::read_dir(site.path(folder)).unwrap().count();
    wait_until("all are taken", || files_in("in") == 0);
    let mut payloads = take(&engine, 2 * FILES);
    payloads.sort();
    assert_eq!((payloads, files_in("error")), (names, 0));
}
