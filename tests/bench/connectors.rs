//! How often `msgt serve` syncs while its connectors work off a backlog. `strace` counts the calls.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use message_transform_tests::{Server, Site, msgt_file};

use crate::measure::report;
use crate::workload::ORDERS;

const MESSAGES: usize = 500;

pub fn run() {
    folder_to_folder();
    to_http();
}

/// Counts from the server's start to its exit.
fn report_syncs(measure: &str, most: usize, site: &Site, arrived: impl Fn() -> usize) {
    let mut command = Command::new("strace");
    command.args(["-f", "--seccomp-bpf", "-o", "calls", "-e", "trace=fsync,fdatasync,syncfs,sync,sync_file_range"]);
    let mut server = Server::of(command.arg(msgt_file()).arg("serve").current_dir(site.path("")).env_remove("MSGT_DB"));
    while arrived() < MESSAGES {
        std::thread::sleep(Duration::from_millis(20));
    }
    site.run(&["messages", "wait", "--queue", "q"], "");
    let process = site.json(&["nodes"]).remove(0)["pid"].to_string();
    assert!(Command::new("kill").arg(process).status().unwrap().success());
    assert_eq!((server.wait(), arrived()), (Some(0), MESSAGES));
    let calls = std::fs::read_to_string(site.path("calls")).unwrap();
    let syncs = calls.lines().filter(|line| line.contains("sync") && line.contains('(')).count();
    report(measure, "", &format!("{syncs} syncs"), &format!("at most {most}"), syncs <= most);
}

fn folder_to_folder() {
    let site = Site::new(&[]);
    let source = "[[sources]]\nkind = 'folder'\nqueue = 'q'\ninput = 'in'";
    site.write("msgt.toml", format!("{source}\n[[destinations]]\nkind = 'folder'\nqueue = 'q'\npath = 'out'"));
    std::fs::create_dir(site.path("in")).unwrap();
    ORDERS[..MESSAGES].iter().enumerate().for_each(|(at, order)| site.write(&format!("in/{at}.json"), &order.text));
    let is_whole = |file: &std::fs::DirEntry| file.path().extension().is_some_and(|it| it == "json");
    let arrived = || std::fs::read_dir(site.path("out")).unwrap().flatten().filter(is_whole).count();
    report_syncs("500 files from folder to folder", 1500, &site, arrived);
}

fn to_http() {
    let (site, listener) = (Site::new(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    site.write("msgt.toml", format!("[[destinations]]\nkind = 'http'\nqueue = 'q'\nurl = '{url}'"));
    let lines: Vec<&str> = ORDERS[..MESSAGES].iter().map(|order| order.text.as_str()).collect();
    site.run(&["enqueue", "q", "--lines"], lines.join("\n"));
    let received = Arc::new(AtomicUsize::new(0));
    let counter = received.clone();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten().map(BufReader::new) {
            let mut head = String::new();
            while socket.read_line(&mut head).unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            socket.by_ref().take(length.unwrap()).read_to_string(&mut head).unwrap();
            counter.fetch_add(1, Ordering::SeqCst);
            socket.get_mut().write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n").unwrap();
        }
    });
    report_syncs("500 messages to HTTP, with one worker", 100, &site, || received.load(Ordering::SeqCst));
}
