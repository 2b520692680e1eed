//! Traces, searches, references and batches.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use message_transform::{Engine, MessageFilter, NewMessage, RuleDefinition, Stage};
use message_transform_tests::Site;
use serde_json::json;
use tempfile::TempDir;

use crate::measure::{compare, rate, report, scratch_folder, spread, time_and_peak};
use crate::queue::{COUNT, Cycle, message};
use crate::workload::{ORDERS, Order};

const LOOK_UPS: usize = 1000;

pub fn run() {
    let (large, small) = (Kept::new(1_000_000), Kept::new(10_000));
    // First, since it brings the file into the system's cache, as the small one is.
    large.text_search();
    compare("A trace among a million kept messages", "Among 10,000", 0.5, || large.traces(), || small.traces());
    compare("A search by reference among a million", "Among 10,000", 0.5, || large.searches(), || small.searches());
    drop((large, small));
    references();
    batch();
}

/// Delivered orders, each with a number of its own as a reference.
struct Kept {
    engine: Engine,
    count: usize,
    _folder: TempDir,
}

/// Neighbours' numbers are far apart, as those of many partners are.
fn order_number(at: usize) -> String {
    format!("45{:08}", at * 61_803_399 % 100_000_000)
}

impl Kept {
    fn new(count: usize) -> Self {
        let folder = scratch_folder();
        let engine = Engine::builder(folder.path().join("msgt.db")).open().unwrap();
        for first in (0..count).step_by(10 * ORDERS.len()) {
            let numbered = |(at, order)| message(order).reference("po", &order_number(at));
            let orders = (first..first + 10 * ORDERS.len()).zip(ORDERS.iter().cycle());
            assert!(engine.enqueue_batch(orders.map(numbered)).iter().all(Result::is_ok));
            engine.ack_batch(engine.dequeue_batch("q", usize::MAX, Duration::ZERO).unwrap().deliveries).unwrap();
        }
        Self { engine, count, _folder: folder }
    }

    fn look_up(&self, find: impl Fn(&str)) -> f64 {
        rate(LOOK_UPS, || (0..LOOK_UPS).for_each(|_| find(&order_number(fastrand::usize(..self.count)))))
    }

    fn traces(&self) -> f64 {
        self.look_up(|number| assert_eq!(self.engine.trace(1, "po", number).unwrap().entries.len(), 3))
    }

    fn searches(&self) -> f64 {
        let all = MessageFilter::default();
        self.look_up(|number| assert_eq!(self.engine.search(number, &all, Duration::MAX).unwrap().messages.len(), 1))
    }

    fn text_search(&self) {
        self.engine.enqueue(NewMessage::new("q", "for Dock Seven")).unwrap();
        let search = || {
            assert_eq!(
                self.engine.search("dock seven", &MessageFilter::default(), Duration::MAX).unwrap().messages.len(),
                1
            )
        };
        let bytes = ORDERS.iter().map(|order| order.text.len()).sum::<usize>() * (self.count / ORDERS.len());
        let [low, median, high] = spread((0..5).map(|_| rate(bytes, search) / 1e6).collect());
        let result = format!("{median:.0} MB a second ({low:.0} to {high:.0})");
        report("A search for a text in a million kept messages", "", &result, "300 MB", median >= 300.0);

        let write =
            || rate(500, || ORDERS[..500].iter().for_each(|order| drop(self.engine.enqueue(message(order)).unwrap())));
        let while_searching = || {
            let is_done = AtomicBool::new(false);
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    while !is_done.load(Ordering::Relaxed) {
                        search()
                    }
                });
                let rate = write();
                is_done.store(true, Ordering::Relaxed);
                rate
            })
        };
        compare("Single enqueues during that search", "With no search", 0.7, while_searching, write);
    }
}

fn references() {
    let (with, without, sent) = (Cycle::first(), Cycle::first(), Cell::new(0));
    let numbered = |order: &Order| {
        sent.update(|sent| sent + 1);
        message(order).reference("po", &order_number(sent.get())).reference("customer", &(sent.get() % 500).to_string())
    };
    let measure = "Cycle in batches of 100, with two references a message";
    compare(measure, "With none", 0.75, || with.round_of(COUNT, 100, &numbered), || without.round(COUNT, 100));
}

/// The seconds and peak memory of `msgt dequeue`, which writes invoices of one order key as one interchange.
fn send_batch(count: usize) -> (f64, f64) {
    let site = Site::new(&[]);
    let engine = Engine::builder(site.path("msgt.db")).link(message_transform_standard::library()).open().unwrap();
    engine.configure_queue("q", |queue| queue.batch_size = Some(count as u32)).unwrap();
    let writer =
        RuleDefinition::new("std.JsonToX12", Stage::Dequeue).config("{control_numbers: true, expect_ack: '4h'}");
    engine.add_rule(writer).unwrap();
    let invoice = |number: usize| {
        let segments = [
            json!({"tag": "ISA", "elements": ["00", "", "00", "", "ZZ", "MILL", "ZZ", "SHOP", "", "", "U", "00401", "", "0", "P"]}),
            json!({"tag": "GS", "elements": ["IN", "MILL", "SHOP", "", "", "", "X", "004010"]}),
            json!({"tag": "ST", "elements": ["810"]}),
            json!({"tag": "BIG", "elements": ["20250306", number]}),
            json!({"tag": "IT1", "elements": [1, 3, "EA", "12.50"]}),
        ];
        NewMessage::new("q", json!({"segments": segments}).to_string()).order_key("SHOP")
    };
    assert!(engine.enqueue_batch((0..count).map(invoice)).iter().all(Result::is_ok));
    let measured = time_and_peak(site.command(&["--in-process", "dequeue", "q", "--out", "out"]));
    let file = site.path("out").read_dir().unwrap().next().unwrap().unwrap().path();
    assert!(std::fs::read_to_string(file).unwrap().ends_with(&format!("GE*{count}*1~IEA*1*000000001~")));
    assert_eq!(engine.count_expectations().unwrap().into_values().sum::<u64>(), count as u64);
    measured
}

fn batch() {
    let rounds: Vec<_> = (0..3).map(|_| (send_batch(100_000), send_batch(10_000))).collect();
    let measure = "A batch of 100,000 invoices as one interchange, each with its expectation";
    let row = |figure: fn(&(f64, f64)) -> f64, unit: &str, what: &str| {
        let [low, median, high] = spread(rounds.iter().map(|(whole, tenth)| figure(whole) / figure(tenth)).collect());
        let whole = spread(rounds.iter().map(|(whole, _)| figure(whole)).collect())[1];
        let result = format!("{whole:.1} {unit}, {median:.1}x the {what} ({low:.1} to {high:.1})");
        report(measure, "A tenth of it", &result, "at most 12x", median <= 12.0);
    };
    row(|(seconds, _)| *seconds, "s", "time");
    row(|(_, bytes)| bytes / 1e6, "MB", "peak memory");
}
