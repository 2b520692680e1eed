//! What rematching and a large look-up table cost.

use std::fmt::Write;
use std::hint::black_box;
use std::process::Stdio;
use std::time::Duration;

use message_transform::testing::Harness;
use message_transform::{Key, NewMessage};
use message_transform_tests::Site;

use crate::chain::COUNT;
use crate::measure::{compare, memory_of, rate, report, spread, timed};
use crate::workload::{HEADER_CHAIN, ORDERS, Order, libraries, orders};

const ROWS: usize = 1_000_000;

pub fn run() {
    let measure = "Header chain with Rematch on its first and third rule";
    compare(measure, "The same rules, matched once", 0.8, header_chain(&[0, 2]), header_chain(&[]));
    load_table();
    compare("An order with eight look-ups in a million rows", "In a hundred rows", 0.5, look_ups(ROWS), look_ups(100));
}

fn header_chain(rematching: &[usize]) -> impl FnMut() -> f64 + use<> {
    let folder = libraries();
    let mut harness = Harness::new().plugins(folder.path());
    for (at, (class, config)) in HEADER_CHAIN.iter().enumerate() {
        harness = harness.rule(class, config).matching(Key::InboundInterface, "Order");
        harness = if rematching.contains(&at) { harness.rematch() } else { harness };
    }
    move || {
        let _in_use = &folder;
        let message = |order: &Order| NewMessage::new("q", order.text.as_bytes()).key(Key::InboundInterface, "Order");
        let run = |order| harness.run_message(message(order)).unwrap();
        ORDERS.iter().for_each(|order| assert_eq!(run(order).texts(), [order.after_header.as_str()]));
        rate(COUNT, || orders(COUNT).for_each(|order| drop(black_box(run(order)))))
    }
}

fn table(rows: usize) -> String {
    let mut csv = "partner,code,sku\n".to_owned();
    (0..rows).for_each(|row| {
        writeln!(csv, "{},C-{row:07},SKU-{row:07}", if row % 2 == 0 { "" } else { "harbour" }).unwrap()
    });
    csv
}

const LOOKUP: &str = "{paths: ['lines[*].code'], table: 'items.csv', fields: {partner: 'partner'}, column: 'sku'}";

/// The codes are spread over the whole table, so that the large one is not read from the processor's cache.
fn look_ups(rows: usize) -> impl FnMut() -> f64 {
    let harness = Harness::new().link(message_transform_standard::library()).rule("std.Lookup", LOOKUP);
    let harness = harness.resource("items.csv", table(rows));
    let mut random = fastrand::Rng::with_seed(1);
    let order = |_| {
        let lines = [(); 8].map(|()| format!(r#"{{"code":"C-{:07}","quantity":3}}"#, random.usize(..rows)));
        format!(r#"{{"partner":"harbour","lines":[{}]}}"#, lines.join(","))
    };
    let orders: Vec<String> = (0..20_000).map(order).collect();
    move || {
        assert_eq!(harness.run(orders[0].as_bytes()).unwrap().texts(), [orders[0].replace("C-", "SKU-")]);
        rate(orders.len(), || orders.iter().for_each(|order| drop(black_box(harness.run(order.as_bytes()).unwrap()))))
    }
}

/// A whole `msgt enqueue`, which reads the table from the database and indexes it.
fn load_table() {
    let (site, csv) = (Site::new(&[]), table(ROWS));
    site.run(&["resources", "set", "items.csv", "-"], &csv);
    site.run(&["rules", "add", "std.Lookup", "--on", "Enqueue", "--config", LOOKUP], "");
    site.write("order.json", r#"{"partner":"harbour","lines":[{"code":"C-0999998"}]}"#);
    let round = |_| {
        let (mut command, mut peak) = (site.command(&["enqueue", "q", "order.json"]), 0);
        let elapsed = timed(|| {
            let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            while let Some(bytes) = memory_of(child.id(), "VmHWM") {
                peak = bytes;
                std::thread::sleep(Duration::from_millis(1));
            }
            assert!(child.wait().unwrap().success());
        });
        assert!(site.run(&["dequeue", "q"], "").contains("SKU-0999998"));
        (elapsed.as_secs_f64(), peak as f64 / csv.len() as f64)
    };
    let (times, memory): (Vec<f64>, Vec<f64>) = (0..3).map(round).unzip();
    let ([low, median, high], memory) = (spread(times), spread(memory)[2]);
    let measure = format!("Loading a table of a million rows, {} MB", csv.len() / 1_000_000);
    report(&measure, "", &format!("{median:.1} s ({low:.1} to {high:.1})"), "3 s", median < 3.0);
    report(&measure, "The file's size", &format!("{memory:.1}x in peak memory"), "at most 4x", memory <= 4.0);
}
