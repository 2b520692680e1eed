//! The folder source.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use message_transform_tests::{Server, Site};
use serde_json::{Value, json};

use super::{await_connectors, drop_in, names, read, serving};
use crate::cli::{add_rule, column, eventually};

fn source(options: &str) -> String {
    let folders = "input = 'in'\ndone = 'done'\nerror = 'error'\npoll = '20ms'";
    let settle = if options.contains("settle") { "" } else { "settle = '0s'" };
    format!("[[sources]]\nkind = 'folder'\nqueue = 'q'\n{folders}\n{settle}\n{options}")
}

#[track_caller]
fn await_taken(site: &Site) {
    eventually("the input folder is empty", || names(site, "in").is_empty());
}

fn payloads(site: &Site) -> String {
    site.run(&["dequeue", "q", "--all"], "")
}

#[test]
fn a_file_becomes_a_message_with_its_names_and_others_are_left() {
    let options = "name = 'ACME drop'\nsender = 'acme'\nkeys.inbound_interface = 'Order'\nprefix = 'IN_'\nsuffix = '.csv'\nexclude = ['*draft*']";
    let (site, _server, client) = serving(&["conformance-transforms"], &source(options));
    add_rule(&site, "test.Probe --on Enqueue --inbound-interface Order", "{of: 'stream'}");
    site.write("secret", "not to be read");
    std::os::unix::fs::symlink(site.path("secret"), site.path("in/IN_link.csv")).unwrap();
    fs::create_dir(site.path("in/IN_folder.csv")).unwrap();
    ["IN_draft.csv", "IN_po.txt", "po.csv", "IN_po.csv"].iter().for_each(|name| drop_in(&site, name, "a,b"));
    eventually("it is taken", || !site.path("in/IN_po.csv").exists());

    let message = client.lease("q").1;
    let seen: Value = serde_json::from_str(message["payload"].as_str().unwrap()).unwrap();
    assert_eq!(
        json!([message["sender"], seen[0], seen[1][1], seen[1][2]]),
        json!(["acme", ["po", "IN_po.csv"], "IN_", ".csv"])
    );
    assert_eq!(json!([seen[1][3]["Size"], seen[1][3]["FolderSetup"]]), json!(["3", "ACME drop"]));
    assert_eq!((names(&site, "done"), read(&site, "done/IN_po.csv")), (vec!["IN_po.csv".to_owned()], "a,b".to_owned()));
    assert_eq!(client.column("/v1/messages", "id"), json!([1]));
}

#[test]
fn a_file_that_is_still_growing_is_not_taken() {
    let (site, _server, _) = serving(&[], &source("settle = '3s'"));
    for digit in 0..10 {
        write!(fs::File::options().create(true).append(true).open(site.path("in/po")).unwrap(), "{digit}").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(400));
    }
    await_taken(&site);
    assert_eq!(payloads(&site), "0123456789\n");
}

#[test]
fn a_failed_file_has_its_reason_beside_it_and_classes_choose_the_places() {
    let site = Site::new(&["conformance-transforms"]);
    site.write("msgt.toml", source(""));
    add_rule(&site, "test.Probe --on Enqueue --precedence 1 --ports {side:'side'}", "{of: 'places'}");
    add_rule(&site, "std.Set --on Enqueue --precedence 2", "{fields: {a: 1}}");
    let _server = Server::of(&mut site.command(&["serve", "--max-payload", "20"]));
    [("good", "{}"), ("bad", "no JSON"), ("large", &"x".repeat(21))]
        .iter()
        .for_each(|(name, text)| drop_in(&site, name, text));
    await_taken(&site);
    assert_eq!([read(&site, "done/done/done.txt"), read(&site, "error/error/error.txt")], ["{}", "no JSON"]);
    assert!(read(&site, "error/error/error.txt.reason").starts_with("rule 2 (std.Set) failed"));
    assert!(read(&site, "error/large.reason").contains("limit of 20 bytes") && read(&site, "error/large").len() == 21);
}

#[test]
fn after_a_retryable_error_a_file_stays_put_and_keeps_its_order() {
    let (site, server, _) = serving(&[], &source("order_key = 'k'"));
    site.run(&["rules", "add", "later.Deployed", "--on", "Enqueue", "--no-check"], "");
    drop_in(&site, "a", "1");
    eventually("it was tried", || server.log().contains("a stays where it is"));
    drop_in(&site, "b", "2");
    assert_eq!((names(&site, "in").len(), names(&site, "error").len()), (2, 0));
    site.run(&["rules", "remove", "1"], "");
    await_taken(&site);
    assert_eq!(payloads(&site), "1\n2\n");
}

#[test]
fn a_crash_between_commit_and_move_enqueues_nothing_twice() {
    let (site, server, _) = serving(&[], &source(""));
    // With a file in the done folder's place, the server gets as far as the commit.
    fs::remove_dir(site.path("done")).unwrap();
    site.write("done", "");
    drop_in(&site, "po", "once");
    eventually("the move has failed", || server.log().contains("cannot be moved"));
    drop(server);
    fs::remove_file(site.path("done")).unwrap();
    assert_eq!((column(&site, "messages list", "id").len(), names(&site, "in").len()), (1, 1));

    let _server = Server::start(&site);
    await_taken(&site);
    assert_eq!([payloads(&site), read(&site, "done/po")], ["once\n", "once"]);
}

#[test]
fn a_new_file_under_an_old_name_is_new_unless_the_id_is_its_content() {
    for (id, wanted) in [("file", "same\nsame\nother\nsame\n"), ("content", "same\nother\n")] {
        let (site, _server, _) = serving(&[], &source(&format!("id = '{id}'")));
        for content in ["same", "same", "other"] {
            site.write("arriving", content);
            // As a copy that keeps the times does.
            fs::File::open(site.path("arriving")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
            fs::rename(site.path("arriving"), site.path("in/po")).unwrap();
            await_taken(&site);
        }
        assert_eq!(names(&site, "done").len(), 3);
        fs::rename(site.path("done/po"), site.path("in/po")).unwrap();
        await_taken(&site);
        assert_eq!(payloads(&site), wanted, "{id}");
    }
}

#[test]
fn a_file_that_is_replaced_while_it_is_enqueued_is_not_lost() {
    let (site, _server, _) = serving(&["misbehaving-transforms"], &source(""));
    add_rule(&site, "test.Gate --on Enqueue", &json!({"path": site.path("gate")}).to_string());
    drop_in(&site, "po", "first");
    crate::faults::at_gate(&site.path("gate"));
    drop_in(&site, "po", "second");
    site.write("gate", "");
    eventually("both are done", || column(&site, "messages list", "id").len() == 2);
    await_taken(&site);
    assert_eq!([payloads(&site), read(&site, "done/po")], ["first\nsecond\n", "first"]);
}

#[test]
fn a_file_that_is_open_for_writing_is_not_taken_however_long_its_writer_pauses() {
    let (site, _server, _) = serving(&[], &source("order_key = 'k'"));
    let mut upload = fs::File::create(site.path("in/slow")).unwrap();
    upload.write_all(b"A,2").unwrap();
    drop_in(&site, "whole", "B,1");
    eventually("the other is taken", || names(&site, "in") == ["slow"]);
    upload.write_all(b"50").unwrap();
    drop(upload);
    await_taken(&site);
    assert_eq!(payloads(&site), "B,1\nA,250\n");
}

/// With `done` on this file system, and on another.
#[test]
fn a_file_keeps_its_mode_and_bytes_that_come_while_it_is_enqueued_are_kept_and_reported() {
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    for done in ["done", elsewhere.path().to_str().unwrap()] {
        let settings = source("").replace("'done'", &format!("'{done}'"));
        let (site, _server, _) = serving(&["misbehaving-transforms"], &settings);
        add_rule(&site, "test.Gate --on Enqueue", &json!({"path": site.path("gate")}).to_string());
        drop_in(&site, "po", "A,2");
        crate::faults::at_gate(&site.path("gate"));
        fs::set_permissions(site.path("in/po"), fs::Permissions::from_mode(0o600)).unwrap();
        fs::File::options().append(true).open(site.path("in/po")).unwrap().write_all(b"50").unwrap();
        site.write("gate", "");
        await_taken(&site);
        let kept = format!("{done}/po");
        assert_eq!(
            (read(&site, &kept).as_str(), site.path(&kept).metadata().unwrap().mode() & 0o777),
            ("A,250", 0o600)
        );
        assert!(read(&site, "error/po.reason").contains("grew after its first 3 bytes were taken as submission 1"));
        eventually("the status has it", || await_connectors(&site, &["up"]).contains("po grew"));
        assert_eq!((site.attempt(&["doctor"], "").status, payloads(&site).as_str()), (1, "A,2\n"));
    }
}

#[test]
fn unfinished_files_are_left_unless_the_settings_ask_for_them() {
    let unfinished = ["A.TMP", "b.partial", "c.Part", "~$a.xlsx"];
    for (options, left) in
        [("", &unfinished[..]), ("include = ['*.xlsx', '*.partial', 'z']", &["A.TMP", "c.Part", "~$a.xlsx"])]
    {
        let (site, _server, _) = serving(&[], &source(options));
        unfinished.iter().chain(&["z"]).for_each(|name| drop_in(&site, name, ""));
        eventually("the last is taken", || names(&site, "in") == left);
    }
}

#[test]
fn no_file_passes_one_that_is_retried_if_a_rule_gives_it_an_order_key() {
    let (site, server, _) = serving(&["misbehaving-transforms"], &source(""));
    site.run(&["queues", "set", "q", "--max-attempts", "1000"], "");
    add_rule(&site, "test.Misbehave --on Enqueue --precedence 1", "{}");
    add_rule(&site, "std.Envelope --on Enqueue --precedence 2", "{values: {order_key: 'k'}}");
    drop_in(&site, "a", "panic");
    eventually("it was tried", || server.log().contains("a stays where it is"));
    ["b", "c"].iter().for_each(|name| drop_in(&site, name, name));
    let tries = server.log().matches("a stays").count();
    eventually("it was tried again", || server.log().matches("a stays").count() > tries + 1);
    assert!(await_connectors(&site, &["up"]).contains("asked to panic") && names(&site, "in").len() == 3);
    site.run(&["rules", "remove", "1"], "");
    await_taken(&site);
    assert_eq!(payloads(&site), "panic\nb\nc\n");
}

#[test]
fn two_nodes_with_a_folder_each_both_work() {
    let (site, _server, _) = serving(&[], &source("name = 'drop'"));
    let other = Site::new(&[]);
    other.write("msgt.toml", format!("db = '{}'\n{}", site.path("msgt.db").display(), source("name = 'drop'")));
    let _other_server = Server::start(&other);
    for (site, content) in [(&site, "1"), (&other, "2")] {
        drop_in(site, "po", content);
        await_taken(site);
    }
    assert_eq!((await_connectors(&site, &["up", "up"]), payloads(&site).as_str()), (String::new(), "1\n2\n"));
}
