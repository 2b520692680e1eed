//! Two nodes send batches and raise alerts while they are killed at random.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use message_transform::{
    Engine, ExpectationFilter, ExpectationState, MessageFilter, NewMessage, RuleDefinition, Stage, State,
};
use message_transform_tests::{PostgresDatabase, Server, Site};
use serde_json::{Value, json};

use super::{amount, eventually};

/// The ledger gets a line for each batch that was handed over, with its id.
const SETTINGS: &str = r#"
[[destinations]]
queue = "out"
kind = "command"
command = 'batch=$(cat) && echo "$MSGT_MESSAGE_ID $batch" >> ledger'
"#;

fn prepare(engine: &Engine) {
    let configure = |queue: &mut message_transform::QueueSettings| {
        (queue.batch_size, queue.batch_wait, queue.batch_by) =
            (Some(7), Some(Duration::from_millis(200)), vec!["sender".into()]);
        (queue.lease, queue.max_attempts, queue.backoff) = (Duration::from_millis(500), 1000, Duration::ZERO);
    };
    engine.configure_queue("out", configure).unwrap();
    // The jq program puts the stream in a worker.
    let rules = [
        ("out", Stage::Dequeue, "std.Expect", "{name: 'ack', by: ['no'], within: '100ms'}"),
        ("out", Stage::Dequeue, "std.Jq", "{program: '.no'}"),
        ("out", Stage::Dequeue, "std.Join", "{}"),
        ("in", Stage::Enqueue, "std.Fulfil", "{name: 'ack', by: ['no']}"),
    ];
    for ((queue, stage, class, config), precedence) in rules.into_iter().zip(1..) {
        let rule = RuleDefinition::new(class, stage).config(config).precedence(precedence).ports("{overdue: 'alerts'}");
        engine.add_rule(rule.matching(message_transform::Key::InboundQueueName, queue).unwrap()).unwrap();
    }
}

fn each_invoice_leaves_once_and_each_overdue_answer_alerts_once(site: &Site, database: &str) {
    site.write("msgt.toml", format!("db = '{database}'\n{SETTINGS}"));
    let engine = Engine::builder(database).link(message_transform_standard::library()).open().unwrap();
    prepare(&engine);
    let mut random = fastrand::Rng::with_seed(amount("MSGT_TEST_SEED", 1));
    let mut nodes = [Server::start(site), Server::start(site)];
    let count = 30 * amount("MSGT_TEST_KILLS", 8);
    let is_answered = |number: &u64| number.is_multiple_of(3);
    for first in (0..count).step_by(30) {
        engine.configure_queue("out", |queue| queue.paused = true).unwrap();
        let invoice = |no: u64| NewMessage::new("out", json!({"no": no}).to_string()).sender((no % 2).to_string());
        let answer = |no: u64| NewMessage::new("in", json!({"no": no}).to_string());
        let sent = (first..first + 30).map(invoice).chain((first..first + 30).filter(is_answered).map(answer));
        assert!(engine.enqueue_batch(sent).iter().all(Result::is_ok));
        engine.configure_queue("out", |queue| queue.paused = false).unwrap();
        std::thread::sleep(Duration::from_millis(random.u64(..250)));
        let victim = &mut nodes[random.usize(..2)];
        super::processes::signal(victim.id(), libc::SIGKILL);
        *victim = Server::start(site);
    }
    let (mut done, mut alerts) = (MessageFilter::default(), MessageFilter::default());
    (done.queue, done.state, alerts.queue) = (Some("out".into()), Some(State::Done), Some("alerts".into()));
    let unanswered: Vec<u64> = (0..count).filter(|number| !is_answered(number)).collect();
    eventually("all is sent", || (engine.count_messages(&done).unwrap() == count).then_some(()));
    eventually("all is reported", || {
        (engine.count_messages(&alerts).unwrap() >= unanswered.len() as u64).then_some(())
    });
    drop(nodes);

    let ledger = std::fs::read_to_string(site.path("ledger")).unwrap();
    let batch =
        |line| str::split_once(line, ' ').map(|(id, batch)| (id, serde_json::from_str(batch).unwrap())).unwrap();
    // A batch that was sent again must be the same.
    let batches: BTreeSet<(&str, Vec<u64>)> = ledger.lines().map(batch).collect();
    let by_id: BTreeMap<_, _> = batches.iter().cloned().collect();
    let mut sent: Vec<u64> = by_id.values().flatten().copied().collect();
    sent.sort_unstable();
    assert_eq!((by_id.len(), sent), (batches.len(), Vec::from_iter(0..count)));

    let alerts = crate::conformance::queued::drain(&engine, "alerts");
    let number =
        |alert: &String| serde_json::from_str::<Value>(alert).unwrap()["key"][0].as_str().unwrap().parse().unwrap();
    let mut reported: Vec<u64> = alerts.iter().map(number).collect();
    reported.sort_unstable();
    assert_eq!(reported, unanswered);
    let mut accepted = ExpectationFilter::default();
    accepted.states = vec![ExpectationState::Accepted];
    assert_eq!(engine.expectations(&accepted).unwrap().len() as u64, count / 3);
    assert_eq!(engine.check_integrity().unwrap(), [""; 0]);
}

#[test]
fn on_sqlite() {
    let site = Site::new(&[]);
    each_invoice_leaves_once_and_each_overdue_answer_alerts_once(&site, site.path("msgt.db").to_str().unwrap());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn on_postgresql() {
    let database = PostgresDatabase::create();
    each_invoice_leaves_once_and_each_overdue_answer_alerts_once(&Site::new(&[]), database.url());
}
