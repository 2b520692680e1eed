//! The comparisons with other products, which run in the program of `tests/peers`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::measure::{compare, scratch_folder};
use crate::workload::{HEADER_CHAIN, JQ_HEADER, JQ_LINES, LINE_CHAIN, ORDERS, Order, jq_config};
use crate::{chain, queue};

fn build() -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("peers");
    let mut cargo = message_transform_tests::cargo();
    cargo.args(["build", "--release", "--locked", "--manifest-path", "tests/peers/Cargo.toml", "--target-dir"]);
    assert!(cargo.arg(&target).status().unwrap().success(), "the peers build");
    target.join("release/peers")
}

/// Peers sort keys and work in floats, so that a rounding may go a cent the other way.
pub fn is_close(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => {
            found.keys().eq(expected.keys()) && found.values().zip(expected.values()).all(|(a, b)| is_close(a, b))
        }
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| is_close(a, b))
        }
        _ => found.as_f64().zip(expected.as_f64()).map_or(found == expected, |(a, b)| (a - b).abs() < 0.011),
    }
}

fn side(program: &Path, work: &str, count: usize, expected: fn(&Order) -> &String) -> impl FnMut() -> f64 {
    move || {
        let folder = scratch_folder();
        fs::write(
            folder.path().join("orders"),
            ORDERS.iter().map(|order| order.text.clone() + "\n").collect::<String>(),
        )
        .unwrap();
        let ran = Command::new(program).arg(work).arg(folder.path()).arg(count.to_string()).output().unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        let results = fs::read_to_string(folder.path().join("results")).unwrap();
        assert_eq!(results.lines().count(), ORDERS.len());
        for (result, order) in results.lines().zip(ORDERS.iter()) {
            assert!(is_close(&result.parse().unwrap(), &expected(order).parse().unwrap()), "{result}");
        }
        count as f64 / String::from_utf8_lossy(&ran.stdout).trim().parse::<f64>().unwrap()
    }
}

pub fn run() {
    let program = build();
    let header: fn(&Order) -> &String = |order| &order.after_header;
    let lines: fn(&Order) -> &String = |order| &order.after_lines;
    let (jq_header, jq_lines) = (jq_config(JQ_HEADER), jq_config(JQ_LINES));
    for (measure, target, ours) in [
        ("Header chain", 4.0, chain::side(&HEADER_CHAIN, header)),
        ("Header chain in `std.Jq`", 2.0, chain::side(&[("std.Jq", &jq_header)], |order| &order.after_jq_header)),
    ] {
        compare(measure, "`vrl`", target, ours, side(&program, "header", chain::COUNT, header));
    }
    for (measure, chain) in [("Line chain", LINE_CHAIN), ("Line chain in `std.Jq`", [("std.Jq", &jq_lines)])] {
        compare(
            measure,
            "`vrl`, in floats",
            1.5,
            chain::side(&chain, lines),
            side(&program, "lines", chain::COUNT, lines),
        );
    }
    let (cycle, apalis) = (queue::Cycle::first(), side(&program, "queue", queue::COUNT, |order| &order.text));
    compare(
        "Cycle in batches of 100",
        "`apalis-sqlite`, with no transform",
        3.0,
        || cycle.round(queue::COUNT, 100),
        apalis,
    );
}
