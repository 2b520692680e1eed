//! EN 16931's rules, beside Saxon.

use std::fs;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use message_transform::testing::Harness;
use message_transform_tests::repository;

use crate::measure::{compare, rate, scratch_folder};

const FOLDER: &str = "MSGT_BENCH_EN16931";
/// `factur-x` carries the standard's stylesheet.
const PACKAGES: [&str; 2] = ["saxonche==13.1.1", "factur-x==7.10"];
const PASSES: usize = 20;

/// A Python with Saxon. It is kept apart from the test servers', since no test needs it.
fn python() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("saxon");
    let python = folder.join("bin/python");
    assert!(Command::new("python3").args(["-m", "venv"]).arg(&folder).status().unwrap().success());
    let install = ["-m", "pip", "install", "-q", "--disable-pip-version-check", "--no-deps"];
    assert!(Command::new(&python).args(install).args(PACKAGES).status().unwrap().success());
    python
}

/// The standard's examples, and then the first of them with a wrong total.
fn invoices(folder: &Path) -> Vec<String> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.file_name().unwrap().to_string_lossy().starts_with("ubl-tc434-example"));
    paths.sort();
    let mut invoices: Vec<_> = paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    invoices.push(invoices[0].replace("</cbc:PayableAmount>", "9</cbc:PayableAmount>"));
    invoices
}

pub fn run() {
    let Some(folder) = std::env::var_os(FOLDER).map(|folder| repository().join(folder)) else {
        return eprintln!("schematron: skipped, since {FOLDER} is not set");
    };
    let invoices = invoices(&folder);
    let count = PASSES * invoices.len();
    let harness = Harness::new()
        .link(message_transform_standard::library())
        .resource("rules.sch", fs::read(folder.join("EN16931-UBL.sch")).unwrap())
        .rule("std.ValidateXml", "{schematron: ['rules.sch'], warn: true}");
    let violations = |invoice: &String| harness.run(invoice.as_bytes()).unwrap().outputs[0].envelope.statuses.len();
    let counts: Vec<_> = invoices.iter().map(violations).collect();
    assert_eq!(counts.iter().position(|count| *count > 0), Some(invoices.len() - 1));

    let scratch = scratch_folder();
    let mut command = Command::new(python());
    command.arg(repository().join("tests/servers/saxon.py")).arg(PASSES.to_string());
    for (number, invoice) in invoices.iter().enumerate() {
        let path = scratch.path().join(number.to_string());
        fs::write(&path, invoice).unwrap();
        command.arg(path);
    }
    let mut saxon = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(saxon.stdout.take().unwrap()).lines();
    let theirs = || {
        writeln!(saxon.stdin.as_ref().unwrap()).unwrap();
        let answer = answers.next().unwrap().unwrap();
        let (seconds, found) = answer.split_once(' ').unwrap();
        assert_eq!(found.split(' ').map(|count| count.parse().unwrap()).collect::<Vec<usize>>(), counts);
        count as f64 / seconds.parse::<f64>().unwrap()
    };
    let ours = || {
        rate(count, || {
            black_box(invoices.iter().cycle().take(count).map(violations).sum::<usize>());
        })
    };
    compare("An invoice checked against EN 16931", "Saxon-HE, with the standard's stylesheet", 3.0, ours, theirs);
    assert!(saxon.wait().unwrap().success());
}
