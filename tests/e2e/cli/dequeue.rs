use std::fs::{self, File};
use std::io::Read;
use std::process::{Child, Command, Stdio};

use message_transform_tests::Site;

use super::{add_rule, column, eventually, states, words};

fn site_with(lines: &str) -> Site {
    let site = Site::new(&[]);
    site.run(&words("enqueue q --lines"), lines);
    site
}

fn signal(child: &Child, name: &str) {
    assert!(Command::new("kill").args(["-s", name, &child.id().to_string()]).status().unwrap().success());
}

/// Starts a consumer whose handler waits for the file `go`.
fn busy_consumer(site: &Site) -> Child {
    let handler = "touch started; until [ -e go ] || [ ! -e started ]; do sleep 0.05; done";
    let mut command = site.command(&["dequeue", "q", "--all", "--exec", handler]);
    let consumer = command.stderr(File::create(site.path("said")).unwrap()).spawn().unwrap();
    eventually("the handler starts", || site.path("started").exists());
    consumer
}

fn ask_to_stop(site: &Site, consumer: &Child) {
    signal(consumer, "TERM");
    eventually("it hears the signal", || fs::read_to_string(site.path("said")).unwrap().contains("stopping"));
}

#[test]
fn max_counts_attempts_and_a_failure_blocks_nothing() {
    let site = site_with("{}\nbroken\n{}\n{}");
    add_rule(&site, "std.Set --on Dequeue", "{fields: {a: 1}}");
    let ran = site.attempt(&words("dequeue q --max 3"), "");
    ran.refused(65, &["rule 1 (std.Set) failed message 2 and will not retry", "help: `msgt messages show 2`"]);
    assert_eq!(ran.out, "{\"a\":1}\n{\"a\":1}\n");
    assert_eq!(states(&site), ["done 1", "failed 1", "done 1", "ready 0"]);
}

#[test]
fn the_last_attempt_exits_65() {
    let site = site_with("1");
    site.run(&words("queues set q --max-attempts 2 --backoff 0s"), "");
    let command = ["dequeue", "q", "--exec", "echo no route >&2; exit 3"];
    site.attempt(&command, "").refused(75, &["no route"]);
    site.attempt(&command, "").refused(65, &["no route"]);
    assert!(column(&site, "messages list", "error")[0].ends_with("exit status: 3: no route"));
    site.run(&words("messages retry 1"), "");
    assert_eq!(site.run(&words("dequeue q"), ""), "1\n");
}

#[test]
fn split_messages_have_ids_of_their_own() {
    let site = Site::new(&[]);
    add_rule(&site, "std.CsvToJson --on Dequeue", "{split: true}");
    site.run(&words("enqueue q"), "a,b\n1,2\n3,4\n");
    assert_eq!(column(&site, "dequeue q", "id"), ["1.1", "1.2"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_acknowledges_nothing_and_spends_no_attempt() {
    let site = site_with("1\n2");
    let output = site.command(&words("dequeue q --all")).stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(75));
    assert!(String::from_utf8_lossy(&output.stderr).contains("No space left"));
    assert_eq!(states(&site), ["ready 0", "ready 0"]);
}

#[test]
fn a_closed_pipe_acknowledges_only_what_was_written_whole() {
    let site = site_with(&format!("first\n{}\nlast", "x".repeat(3 << 20)));
    let mut consumer =
        site.command(&words("dequeue q --all")).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    consumer.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
    assert_eq!(consumer.wait().unwrap().code(), Some(75));
    assert_eq!(states(&site), ["done 1", "ready 0", "ready 0"]);
}

#[test]
fn files_stay_in_the_folder_and_replace_nothing() {
    let site = Site::new(&[]);
    for (name, payload) in [("po.json", "1"), ("po.json", "2"), ("../up.json", "3"), ("", "4")] {
        site.run(&["enqueue", "q", "--file-name", name], payload);
    }
    site.run(&words("dequeue q --all --out deep/out"), "");
    let read = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry.unwrap();
        format!("{}={}", entry.file_name().display(), fs::read_to_string(entry.path()).unwrap())
    };
    let mut files: Vec<String> = fs::read_dir(site.path("deep/out")).unwrap().map(read).collect();
    files.sort();
    assert_eq!(files, ["4.msg=4", "_._up.json=3", "po-2.json=2", "po.json=1"]);
}

#[test]
fn a_handler_gets_the_envelope_as_text() {
    let site = Site::new(&[]);
    site.run(&["enqueue", "q", "--sender", "$(touch run); x", "--inbound-interface", "Order"], "payload");
    let handler = r#"echo "$MSGT_MESSAGE_ID|$MSGT_SENDER|$MSGT_INBOUND_INTERFACE|${MSGT_ORDER_KEY-none}|$(cat)""#;
    assert_eq!(site.run(&["dequeue", "q", "--exec", handler], ""), "1|$(touch run); x|Order|none|payload\n");
    assert!(!site.path("run").exists());
}

#[test]
fn a_handler_can_fail_for_good_or_run_out_of_time() {
    let site = site_with("1\n2");
    site.attempt(&["dequeue", "q", "--exec", "exit 65"], "").refused(65, &["will not retry"]);
    site.attempt(&["dequeue", "q", "--exec", "sleep 600", "--exec-timeout", "100ms"], "").refused(75, &["100ms"]);
    assert_eq!(states(&site), ["failed 1", "waiting 1"]);
}

#[test]
fn the_lease_outlives_a_slow_handler() {
    let site = site_with("1");
    site.run(&words("queues set q --lease 3s"), "");
    let mut consumer = busy_consumer(&site);
    std::thread::sleep(std::time::Duration::from_millis(3500));
    assert_eq!(site.run(&words("dequeue q"), ""), "");
    site.write("go", "");
    assert!(consumer.wait().unwrap().success());
    assert_eq!(states(&site), ["done 1"]);
}

#[test]
fn one_signal_finishes_the_message_in_flight() {
    let site = site_with("1\n2");
    let mut consumer = busy_consumer(&site);
    ask_to_stop(&site, &consumer);
    site.write("go", "");
    assert!(consumer.wait().unwrap().success());
    assert_eq!(states(&site), ["done 1", "ready 0"]);
}

#[test]
fn a_second_signal_releases_it() {
    let site = site_with("1");
    let mut consumer = busy_consumer(&site);
    ask_to_stop(&site, &consumer);
    signal(&consumer, "INT");
    consumer.wait().unwrap();
    assert_eq!(states(&site), ["ready 0"]);
}

#[test]
fn follow_delivers_what_arrives_until_it_is_stopped() {
    let site = site_with("1");
    let mut command = site.command(&words("dequeue q --follow"));
    let mut consumer = command.stdout(File::create(site.path("got")).unwrap()).stderr(Stdio::null()).spawn().unwrap();
    site.run(&words("enqueue q --delay 200ms"), "2");
    eventually("both arrive", || fs::read_to_string(site.path("got")).unwrap() == "1\n2\n");
    signal(&consumer, "TERM");
    assert!(consumer.wait().unwrap().success());
    assert_eq!(states(&site), ["done 1", "done 1"]);
}

#[test]
fn claiming_ahead_misses_no_message_that_its_order_key_still_blocks() {
    let site = Site::new(&[]);
    let engine = message_transform::Engine::builder(site.path("msgt.db")).open().unwrap();
    let message = |at: usize| message_transform::NewMessage::new("q", at.to_string()).order_key((at % 700).to_string());
    assert!(engine.enqueue_batch((0..2800).map(message)).iter().all(Result::is_ok));
    let first = site.run(&words("dequeue q --max 1000"), "");
    assert_eq!(first.lines().count(), 1000);
    let all = first + &site.run(&words("dequeue q --all"), "");
    let mut all: Vec<usize> = all.lines().map(|line| line.parse().unwrap()).collect();
    all.sort_by_key(|at| at % 700);
    assert!(all.into_iter().eq((0..700).flat_map(|key| (key..2800).step_by(700))));
}
