//! The built `msgt` on files, with its default settings, beside the programs that a script would use.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use message_transform_tests::{PostgresCluster, msgt_file};
use tempfile::TempDir;

use crate::measure::{compare, rate, report, scratch_folder};
use crate::peers::is_close;
use crate::pgmq;
use crate::workload::{HEADER_CHAIN, JQ_HEADER, JQ_LINES, Order, jq_config, orders};

const COUNT: usize = 20_000;

fn lines(text: impl Fn(&Order) -> String) -> String {
    orders(COUNT).map(|order| text(order) + "\n").collect()
}

/// Runs a command in a folder, with its output going to the file `out` there.
fn run_in(folder: &Path, command: &mut Command) {
    let command = command.current_dir(folder).env_remove("MSGT_DB").env_remove("MSGT_PLUGINS");
    let ran = command.stdout(File::create(folder.join("out")).unwrap()).output().unwrap();
    assert!(ran.status.success(), "{command:?}: {}", String::from_utf8_lossy(&ran.stderr));
}

fn msgt(folder: &Path, arguments: &str) {
    run_in(folder, Command::new(msgt_file()).args(arguments.split(' ')));
}

fn output(folder: &Path) -> String {
    fs::read_to_string(folder.join("out")).unwrap()
}

/// A new folder with the file `input`.
fn folder_with(input: &str) -> TempDir {
    let folder = scratch_folder();
    // Synced, or the first commit would wait for it.
    fs::write(folder.path().join("input"), input)
        .and_then(|()| File::open(folder.path().join("input"))?.sync_all())
        .unwrap();
    folder
}

/// The same, with a database that has these rules on Enqueue.
fn site(input: &str, chain: &[(&str, &str)]) -> TempDir {
    let folder = folder_with(input);
    let rule = |(at, (class, config)): (usize, &(&str, &str))| {
        format!("1,Enqueue,{at},{class},\"{}\"\n", config.replace('"', "\"\""))
    };
    let rules: String = chain.iter().enumerate().map(rule).collect();
    fs::write(
        folder.path().join("rules.csv"),
        format!("ValueChainId,TransformOn,Precedence,TransformClass,Config\n{rules}"),
    )
    .unwrap();
    msgt(folder.path(), "rules import rules.csv");
    folder
}

/// Enqueues the orders with ids into a new database, and dequeues them into a file. Gives the rate and the database's size.
fn cycle(chain: &[(&str, &str)], retention: &str, expected: &str) -> (f64, u64) {
    let folder = site(&lines(|order| order.text.clone()), chain);
    let folder = folder.path();
    msgt(folder, &format!("queues set q --retention {retention}"));
    let rate = rate(COUNT, || {
        msgt(folder, "enqueue q input --lines --sender acme --id march");
        msgt(folder, "dequeue q --all");
    });
    assert!(output(folder) == expected);
    (rate, folder.join("msgt.db").metadata().unwrap().len())
}

fn jq(program: &str, expected: &str) -> f64 {
    let folder = folder_with(&lines(|order| order.text.clone()));
    let rate = rate(COUNT, || run_in(folder.path(), Command::new("jq").args(["-c", program, "input"])));
    let found = output(folder.path());
    assert_eq!(found.lines().count(), COUNT);
    let agree = |(found, wanted): (&str, &str)| is_close(&found.parse().unwrap(), &wanted.parse().unwrap());
    assert!(found.lines().zip(expected.lines()).take(1000).all(agree));
    rate
}

fn cycles() {
    let version = String::from_utf8(Command::new("jq").arg("--version").output().unwrap().stdout).unwrap();
    let beside = format!("{}, which only maps", version.trim().replace('-', " "));
    let (config, priced) = (jq_config(JQ_LINES), lines(|order| order.after_lines.clone()));
    let in_floats = JQ_LINES.replace("round(2)", ". * 100 | round / 100");
    let ours = || cycle(&[("std.Jq", &config)], "7d", &priced);
    let measure = "`msgt enqueue --lines` and `dequeue --all`, with the line chain in `std.Jq`";
    compare(measure, &beside, 3.0, || ours().0, || jq(&in_floats, &priced));
    let share = ours().1 as f64 / lines(|order| order.text.clone()).len() as f64;
    report(
        "The database afterwards, with the originals",
        "The input",
        &format!("{share:.2}x"),
        "at most 1.5x",
        share <= 1.5,
    );

    // The fifth rule of the header chain, which lowers the address, is from another library.
    let edited =
        lines(|order| order.after_header.replace(r#""buyer"#, r#""Buyer"#).replace("example.com", "Example.COM"));
    let (four_edits, _) = JQ_HEADER.rsplit_once(" | ").unwrap();
    let ours = || cycle(&HEADER_CHAIN[..4], "0s", &edited).0;
    let measure = "The same with four standard edits and retention 0";
    compare(measure, &beside, 3.0, ours, || jq(four_edits, &edited));
    let cluster = PostgresCluster::start();
    cluster.restart_with("fsync = on");
    let database = cluster.database();
    compare(measure, "pgmq, which only queues", 3.0, ours, pgmq::side(&database, COUNT));
}

fn large_file() {
    let all: Vec<&str> = orders(COUNT).map(|order| order.text.as_str()).collect();
    let (input, config) = (format!(r#"{{"orders":[{}]}}"#, all.join(",")), jq_config(JQ_LINES));
    let priced = lines(|order| order.after_lines.clone());
    let on = |cores: &str| {
        let folder = site(&input, &[("std.Split", "{path: 'orders'}"), ("std.Jq", &config)]);
        let mut command = Command::new("taskset");
        command.args(["-c", cores]).arg(msgt_file()).args(["enqueue", "q", "input"]);
        let rate = rate(COUNT, || run_in(folder.path(), &mut command));
        msgt(folder.path(), "dequeue q --all");
        assert!(output(folder.path()) == priced);
        rate
    };
    compare("One file of 20 MB, split, mapped and enqueued on two cores", "On one", 1.6, || on("0,1"), || on("0"));
}

fn xml() {
    let elements = |members: &serde_json::Value| -> String {
        let texts = members.as_object().unwrap().iter().filter(|(_, value)| !value.is_array());
        texts.map(|(key, value)| format!("<{key}>{}</{key}>", value.to_string().trim_matches('"'))).collect()
    };
    let input = lines(|order| {
        let order: serde_json::Value = order.text.parse().unwrap();
        let line = |line| format!("\n  <item kind=\"goods\">{}</item>", elements(line));
        format!(
            "<order>{}{}\n</order>",
            elements(&order),
            order["lines"].as_array().unwrap().iter().map(line).collect::<String>()
        )
    });
    let folder = folder_with(&format!("<orders>\n{input}</orders>"));
    let folder = folder.path();
    let ours = || {
        let rate = rate(COUNT, || msgt(folder, "apply std.XmlToJson input"));
        assert_eq!(output(folder).matches(r#""sku":"SKU-"#).count(), 8 * COUNT);
        rate
    };
    let theirs = || rate(COUNT, || run_in(folder, Command::new("xmllint").args(["--noout", "input"])));
    let measure = format!("`msgt apply std.XmlToJson` on {} MB of orders", input.len() / 1_000_000);
    compare(&measure, "`xmllint --noout`, which only parses", 1.0, ours, theirs);
}

pub fn run() {
    cycles();
    large_file();
    xml();
}
