//! The commands that find and recover messages.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use message_transform_tests::Site;

use super::{add_rule, column, states, words};

#[test]
fn bulk_commands_say_how_many_and_need_a_yes() {
    let site = Site::new(&[]);
    site.run(&words("enqueue q --lines --sender acme"), "a\nb\nc\n");
    site.run(&words("enqueue q"), "d");
    for command in ["skip", "purge", "replay"] {
        site.attempt(&["messages", command], "").refused(2, &["say which"]);
        site.attempt(&["messages", command, "--sender", "acme"], "y\n")
            .refused(2, &[&format!("{command} 3 "), "--yes"]);
        site.attempt(&["messages", command, "--inbound-interface", "", "--yes"], "").refused(2, &["is empty"]);
        assert!(
            site.run(&["messages", command, "--all", "--dry-run", "--yes"], "")
                .starts_with(&format!("would {command} 4"))
        );
    }
    site.attempt(&words("messages purge --until 2025-03-01 --yes"), "").refused(2, &["with its zone"]);
    assert_eq!(states(&site), ["ready 0"; 4]);
    assert_eq!(site.run(&words("messages skip --sender acme --since 1h --limit 2 -y"), ""), "2 messages skipped\n");
    assert_eq!(column(&site, "messages redeliver 2", "id"), ["2"]);
    site.attempt(&words("messages skip 1 3 9"), "").refused(1, &["message 1 is already done", "no message 9"]);
    assert_eq!(site.run(&words("messages purge --state done -y"), ""), "2 messages purged\n");
    assert_eq!(site.run(&words("dequeue q --all"), ""), "b\nd\n");
}

#[test]
fn a_journalled_submission_is_found_corrected_and_replayed() {
    let site = Site::new(&[]);
    add_rule(&site, "std.Split --on Enqueue", "{}");
    site.attempt(&words("enqueue q --lines"), "[1,\n[]\n").refused(65, &[]);
    assert_eq!(column(&site, "submissions list --rule 1", "outcome"), ["failed", "filtered"]);
    site.attempt(&words("messages show 1"), "").refused(1, &["submissions show 1"]);
    assert_eq!(site.run(&words("submissions show 1 --original"), ""), "[1,");
    site.attempt(&words("messages replay 1"), "").refused(65, &["left as it was"]);
    site.attempt(&words("messages replay 1 2 --payload -"), "[]").refused(2, &["exactly one"]);
    assert_eq!(site.run(&words("messages replay 1 --payload -"), "[1,2]"), "submission 1 replayed as 3: queued 3, 4\n");
    site.attempt(&words("messages replay 1 --payload -"), "[1,2]").refused(1, &["already replayed"]);
    site.attempt(&words("messages replay 4"), "").refused(1, &["a message of submission 3"]);
    site.attempt(&words("messages replay 3 --payload -"), "[1]").refused(2, &["which has 2 messages"]);
    site.attempt(&words("submissions purge 3"), "").refused(1, &["was queued"]);
    assert_eq!(site.run(&words("submissions purge --all -y"), ""), "2 submissions purged\n");
    assert_eq!(site.run(&words("dequeue q --all"), ""), "1\n2\n");
}

#[test]
fn wait_exits_with_the_outcome() {
    let site = Site::new(&[]);
    add_rule(&site, "std.Fail --on Dequeue --inbound-interface Bad", "{message: 'blocked'}");
    add_rule(&site, "std.Fail --on Enqueue --inbound-interface Worse", "{message: 'refused'}");
    for name in ["Good", "Bad", "Worse"] {
        site.attempt(&["enqueue", "q", "--inbound-interface", name, "--id", name], "x");
    }
    site.attempt(&words("messages wait 1 --timeout 10ms"), "").refused(75, &["time ran out"]);
    site.attempt(&words("dequeue q --all"), "");
    assert_eq!(site.run(&words("messages wait 1"), ""), "1 done, 0 failed, 0 unfinished\n");
    site.attempt(&words("messages wait --queue q"), "").refused(65, &["blocked"]);
    site.attempt(&words("messages wait --sender-id Worse"), "").refused(65, &["refused"]);
    site.attempt(&words("messages wait --sender-id Other"), "").refused(1, &["no kept message"]);
}

#[test]
fn replaying_a_file_says_what_it_repeats_and_asks() {
    let site = Site::new(&[]);
    add_rule(&site, "std.Split --on Enqueue", "{}");
    site.run(&words("enqueue q"), "[1,2,3]");
    site.run(&words("dequeue q --max 2"), "");
    site.attempt(&words("messages replay 1"), "").refused(2, &["repeating 2 messages already delivered"]);
    assert_eq!(column(&site, "messages replay --state ready --dry-run", "delivered"), ["2"]);
    site.run(&words("messages purge 1 2"), "");
    site.attempt(&words("messages replay 1"), "").refused(2, &["has since been purged"]);
    site.attempt(&words("messages replay 1 --yes"), "").refused(0, &["repeated too"]);
}

#[test]
fn a_search_that_cannot_succeed_says_why() {
    let site = Site::new(&[]);
    add_rule(&site, "std.Fail --on Enqueue", "{}");
    site.attempt(&words("enqueue orders --id PO-1"), "");
    for command in ["messages show", "messages purge", "messages wait", "explain --message"] {
        site.attempt(&words(&format!("{command} 5.1")), "").refused(2, &["one output of message 5"]);
        site.attempt(&words(&format!("{command} PO-1")), "").refused(2, &["`--sender-id` finds"]);
    }
    for command in ["messages list", "submissions list", "messages retry"] {
        site.attempt(&words(&format!("{command} --queue ordres")), "").refused(0, &["did you mean `orders`?"]);
    }
    site.attempt(&words("messages list --sender-id PO-1"), "").refused(0, &["`msgt submissions list` finds"]);
    assert_eq!(site.attempt(&words("messages list --queue orders --sender-id PO-2"), "").err, "");
}

#[test]
fn on_a_terminal_only_a_yes_goes_ahead_and_only_for_what_was_counted() {
    let site = Site::new(&[]);
    let purge = |answer: &str, meanwhile: &dyn Fn()| {
        // `script`, of util-linux, gives a command a terminal.
        let mut child = Command::new("script")
            .args(["-qec", r#""$MSGT" messages purge --state ready --db msgt.db"#, "/dev/null"])
            .env("MSGT", message_transform_tests::msgt_file())
            .current_dir(site.path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut screen, mut question) = (BufReader::new(child.stdout.take().unwrap()), Vec::new());
        screen.read_until(b'?', &mut question).unwrap();
        assert_eq!(String::from_utf8_lossy(&question), "This will purge 2 messages. Go ahead?");
        meanwhile();
        child.stdin.as_mut().unwrap().write_all(answer.as_bytes()).unwrap();
        std::io::read_to_string(screen).unwrap();
        child.wait().unwrap().code()
    };
    site.run(&words("enqueue q --lines"), "a\nb\n");
    assert_eq!([purge("\n", &|| {}), purge("no\n", &|| {})], [Some(1); 2]);
    let traffic = || {
        site.run(&words("dequeue q"), "");
        site.run(&words("enqueue q"), "c");
    };
    assert_eq!(purge("Y\n", &traffic), Some(0));
    assert_eq!(site.run(&words("dequeue q --all"), ""), "c\n");
}

#[test]
fn one_row_of_a_file_is_corrected_alone() {
    let site = Site::new(&[]);
    super::add_rule(&site, "std.CsvToJson --on Enqueue --ports {error:'errors'}", "{split: true}");
    site.run(&["enqueue", "q"], "id,net\na,1\nb,12,50\n");
    site.run(&words("dequeue q --all"), "");
    site.write("row.csv", "b,12.50\r\n");
    assert_eq!(
        site.run(&words("messages correct 2 --payload row.csv --dry-run"), ""),
        "would queue 1 message in q; cancel 2\n"
    );
    let mut command = site.command(&words("messages correct 2 --payload row.csv"));
    assert_eq!(
        command.env_remove("SUDO_USER").env("USER", "olga").output().unwrap().stdout,
        b"message 2 corrected: queued 3; cancelled 2\n"
    );
    assert!(site.run(&words("messages show 3"), "").contains("corrected, by user olga"));
    assert_eq!(site.run(&words("dequeue q --all"), ""), "{\"id\":\"b\",\"net\":\"12.50\"}\n");
    site.attempt(&words("messages correct 2 --payload row.csv"), "").refused(1, &["already corrected, as message 3"]);
    site.attempt(&words("messages correct 1 --payload row.csv"), "").refused(2, &["a second version of message 1"]);
}
