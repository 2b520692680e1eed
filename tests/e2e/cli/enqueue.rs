use std::io::Write;
use std::process::Stdio;

use message_transform_tests::Site;

use super::{add_rule, column, eventually, states, words};

#[test]
fn lines_lose_their_endings_and_each_has_its_own_outcome() {
    let site = Site::new(&[]);
    add_rule(&site, "std.Set --on Enqueue", "{fields: {ok: 1}}");
    let long = format!("\"{}\"", "x".repeat(600_000));
    site.write("in.jsonl", format!("\u{feff}{{\"n\":1}}\r\n\r\n{{cut\r\n{long}\r\n{{\"n\":5}}"));
    let ran = site.attempt(&words("enqueue q in.jsonl --lines --max-payload 1kB"), "");
    ran.refused(65, &["in.jsonl, line 3: rule 1 (std.Set)", "in.jsonl, line 4: the payload is over the limit"]);
    assert_eq!(ran.out, "q: 2 messages queued\n");
    assert_eq!(site.run(&words("dequeue q --all"), ""), "{\"n\":1,\"ok\":1}\n{\"n\":5,\"ok\":1}\n");
}

#[test]
fn with_an_id_a_file_can_be_sent_again_and_only_new_lines_are_queued() {
    let site = Site::new(&[]);
    let command = words("enqueue q --lines --sender acme --id march");
    site.run(&command, "a\nb\n");
    site.attempt(&command, "a\nb\nc\n").refused(65, &["duplicate: `march:2`"]);
    assert_eq!(column(&site, "dequeue q --all", "sender_id"), ["march:1", "march:2", "march:3"]);
}

#[test]
fn a_missing_file_is_found_before_anything_is_queued() {
    let site = Site::new(&[]);
    site.write("a.json", "1");
    site.attempt(&words("enqueue q a.json b.json"), "").refused(1, &["b.json"]);
    assert_eq!(site.run(&words("dequeue q"), ""), "");
}

#[test]
fn an_endless_input_is_refused_at_the_limit() {
    let site = Site::new(&[]);
    site.attempt(&words("enqueue q /dev/zero --max-payload 1MiB"), "").refused(65, &["over the limit"]);
    site.attempt(&words("enqueue q /dev/zero --max-payload 1MiB --lines"), "").refused(65, &["over the limit"]);
    assert!(states(&site).is_empty());
}

#[test]
fn a_line_from_a_slow_pipe_is_queued_without_waiting_for_more() {
    let site = Site::new(&[]);
    site.run(&words("queues set q"), "");
    let mut producer =
        site.command(&words("enqueue q --lines")).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut pipe = producer.stdin.take().unwrap();
    pipe.write_all(b"first\nsec").unwrap();
    eventually("the first line is queued", || states(&site).len() == 1);
    pipe.write_all(b"ond").unwrap();
    drop(pipe);
    assert!(producer.wait().unwrap().success());
    assert_eq!(site.run(&words("dequeue q --all"), ""), "first\nsecond\n");
}

#[test]
fn a_retryable_error_stops_an_ordered_input() {
    let site = Site::new(&["misbehaving-transforms"]);
    add_rule(&site, "test.Misbehave --on Enqueue", "{}");
    let input = format!("first\npanic\n{}", "later\n".repeat(12_000));
    site.attempt(&words("enqueue q --lines --order-key k"), input).refused(75, &["line 2"]);
    assert_eq!(site.run(&words("dequeue q --all"), ""), "first\n");
}

#[test]
fn a_file_is_not_taken_for_a_forgotten_queue() {
    let site = Site::new(&[]);
    site.write("a.json", "1");
    site.write("b.json", "2");
    site.attempt(&words("enqueue a.json b.json"), "").refused(2, &["a.json is a file"]);
    assert!(states(&site).is_empty());
    site.run(&words("queues set a.json"), "");
    site.run(&words("enqueue a.json b.json"), "");
}

#[test]
fn a_leading_dot_does_not_make_a_file_new() {
    let site = Site::new(&[]);
    site.write("a.json", "1");
    site.write("b.json", "2");
    site.run(&words("enqueue q a.json b.json --id march"), "");
    site.attempt(&words("enqueue q ./a.json ./b.json --id march"), "").refused(65, &["march:a.json", "march:b.json"]);
}

#[test]
fn what_could_be_read_in_two_ways_is_refused() {
    let site = Site::new(&[]);
    site.attempt(&words("enqueue q --lines"), "a\rb\r").refused(1, &["CR alone"]);
    site.attempt(&words("enqueue q --delay 5M"), "a").refused(2, &["minutes or months"]);
    assert!(states(&site).is_empty());
    site.run(&words("enqueue q --lines"), "a\rb\nc\rd");
    assert_eq!(column(&site, "dequeue q --all", "payload"), ["a\rb", "c\rd"]);
}

#[test]
fn batches_that_overlap_keep_their_order_and_see_earlier_marks() {
    let lines: String = (0..1500).map(|number| format!("{{\"n\":{}}}\n", number % 700)).collect();
    let site = Site::new(&[]);
    let outcomes = site.run(&words("enqueue q --lines --json"), &lines);
    let line_of = |outcome: &str| outcome.parse::<serde_json::Value>().unwrap()["line"].as_u64().unwrap();
    assert!(outcomes.lines().map(line_of).eq(1..=1500));
    assert_eq!(site.run(&words("dequeue q --all"), ""), lines);

    add_rule(&site, "std.Deduplicate --on Enqueue", "{}");
    site.run(&words("enqueue q --lines"), &lines);
    assert!(site.run(&words("dequeue q --all"), "").lines().eq(lines.lines().take(700)));
}

#[test]
fn no_batch_is_stored_behind_one_that_could_not_be() {
    let site = Site::new(&[]);
    site.run(&words("queues set q"), "");
    site.sql("CREATE TRIGGER refuse BEFORE INSERT ON message WHEN new.size = 3 BEGIN SELECT RAISE(ABORT, 'no'); END")
        .unwrap();
    let lines = format!("{}bad\n{}", "a\n".repeat(20), "b\n".repeat(2000));
    let ran = site.attempt(&words("enqueue q --lines"), lines);
    let stored = site.run(&words("dequeue q --all"), "");
    assert!(ran.status != 0 && !stored.contains('b'), "{stored}");
    assert!(
        ran.err.contains(&format!("again from standard input, line {} on", stored.lines().count() + 1)),
        "{}",
        ran.err
    );
}
