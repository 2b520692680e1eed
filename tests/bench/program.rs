//! The built `msgt`, as a user runs it.

use std::fmt::Write;

use message_transform_tests::Site;

use crate::measure::{report, spread, time_and_peak, timed};
use crate::workload::{HEADER_CHAIN, ORDERS};

fn add_rule(site: &Site, interface: &str, precedence: usize, class: &str, config: &str) {
    let config = config.replace('\'', "''");
    site.sql(&format!(
        "INSERT INTO message_transform (value_chain_id, inbound_interface, precedence, transform_class, transform_on, config)
         VALUES (1, '{interface}', {precedence}, '{class}', 'Enqueue', '{config}')"
    ))
    .unwrap();
}

fn new_site(packages: &[&str]) -> Site {
    let site = Site::new(packages);
    site.run(&["queues", "set", "q", "--max-attempts", "5"], "");
    site
}

pub fn run() {
    one_message();
    large_file();
}

/// Five of the rules match, and one of those is in a library, so a worker has to start.
fn one_message() {
    let site = new_site(&["order-pricing"]);
    for (number, (class, config)) in HEADER_CHAIN.iter().cycle().take(1000).enumerate() {
        add_rule(&site, &format!("Order{}", number / 5), number, class, config);
    }
    let enqueue = || drop(site.run(&["enqueue", "q", "--inbound-interface", "Order7"], &ORDERS[0].text));
    let [low, median, high] = spread((0..31).map(|_| timed(enqueue).as_secs_f64() * 1000.0).collect());
    assert_eq!(site.run(&["dequeue", "q"], "").trim_end(), ORDERS[0].after_header);
    let result = format!("{median:.0} ms ({low:.0} to {high:.0})");
    report("`msgt enqueue` of one message, with 1,000 rules", "", &result, "30 ms", median <= 30.0);
}

/// Gives the seconds, and the peak memory as a multiple of the file's size.
fn split_and_enqueue(rows: usize) -> (f64, f64) {
    let (site, mut csv) = (new_site(&[]), "order,line,sku,description,quantity,unit,price,due\n".to_owned());
    for row in 0..rows {
        let description = "Hexagon socket head cap screw, zinc plated, M8 x 40";
        writeln!(
            csv,
            "PO-{:07},{},SKU-{row:07},\"{description}\",{},EA,{}.50,2025-07-15",
            row / 8,
            row % 8,
            row % 499,
            row % 97
        )
        .unwrap();
    }
    site.write("rows.csv", &csv);
    add_rule(&site, "Rows", 1, "std.CsvToJson", "{split: true}");
    add_rule(&site, "Rows", 2, "std.Set", "{fields: {source: 'erp'}}");
    let (elapsed, peak) = time_and_peak(site.command(&["enqueue", "q", "rows.csv", "--inbound-interface", "Rows"]));
    let last = site.json(&["messages", "show", &rows.to_string()]).remove(0)["payload"].to_string();
    assert!(last.contains(&format!("SKU-{:07}", rows - 1)) && last.contains("erp"), "{last}");
    (elapsed, peak / csv.len() as f64)
}

fn large_file() {
    let rounds: Vec<_> = (0..3).map(|_| (split_and_enqueue(1_000_000), split_and_enqueue(100_000))).collect();
    let measure = "A CSV of a million rows, split, edited and enqueued";
    let [low, median, high] = spread(rounds.iter().map(|((_, memory), _)| *memory).collect());
    report(
        measure,
        "The file's size",
        &format!("{median:.2}x in peak memory ({low:.2} to {high:.2})"),
        "at most 3x",
        median <= 3.0,
    );
    let [low, median, high] = spread(rounds.iter().map(|((whole, _), (tenth, _))| whole / tenth).collect());
    let seconds = spread(rounds.iter().map(|((whole, _), _)| *whole).collect())[1];
    let result = format!("{seconds:.1} s, {median:.1}x the time ({low:.1} to {high:.1})");
    report(measure, "A tenth of it", &result, "at most 12x", median <= 12.0);
}
