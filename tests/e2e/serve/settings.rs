//! Variables in the settings, and reloading them.

use message_transform_tests::{Server, Site};

use super::receiver::Receiver;
use super::{await_connectors, await_distinct_states, destination, drop_in, names, read, serving};
use crate::cli::{column, eventually, words};
use crate::faults::processes::signal;
use crate::services::program::certify;

/// Sends SIGHUP, and waits until the log has `mention` once more.
#[track_caller]
fn reload(server: &Server, mention: &str) {
    let before = server.log().matches(mention).count();
    assert!(signal(server.id(), libc::SIGHUP));
    eventually(mention, || server.log().matches(mention).count() > before);
}

#[test]
fn any_text_may_hold_variables_but_a_command() {
    let site = Site::new(&[]);
    site.write("sender", "acme\n");
    let source = "[[sources]]\nkind = 'folder'\nqueue = '${QUEUE}'\ninput = '${INBOX}'\nsettle = '${WAIT}'\nsender = '${file:sender}'";
    let command = destination("${QUEUE}", "command", "command = 'x=own; echo ${x} ${MSGT_SENDER} > seen'");
    let literal = destination("other", "folder", "path = '${MSGT_UNSET}/$${QUEUE}'");
    site.write(
        "msgt.toml",
        format!("db = '${{QUEUE}}.db'\nserve.shutdown_grace = '${{WAIT}}'\n{source}\n{command}{literal}"),
    );
    let server = Server::of(site.command(&["serve"]).envs([("QUEUE", "q"), ("INBOX", "in"), ("WAIT", "0s")]));
    drop_in(&site, "po", "");
    eventually("it is delivered", || read(&site, "seen") == "own acme\n");
    assert!(site.path("q.db").exists() && site.path("${MSGT_UNSET}/${QUEUE}").is_dir());
    assert!(server.log().contains("`path` is taken as it is written: the environment variable MSGT_UNSET"));

    // Other commands use neither `[serve]` nor the connectors.
    site.attempt(&words("messages list --db q.db"), "").refused(0, &[]);
    assert!(site.attempt(&words("queues list"), "").err.contains("line 1 of the settings is taken as it is written"));
}

#[test]
fn a_secret_shows_in_no_status_log_or_test() {
    let site = Site::new(&[]);
    site.write("path", "hunter2");
    site.write("msgt.toml", destination("q", "folder", "path = 'out/${file:path}'"));
    let server = Server::start(&site);
    std::fs::remove_dir_all(site.path("out")).unwrap();
    site.write("out", "");
    site.run(&words("enqueue q"), "");
    let (status, tested) = (await_connectors(&site, &["down"]), site.attempt(&words("connectors test"), ""));
    tested.refused(1, &["out/***"]);
    assert!(![status, server.log(), tested.err].concat().contains("hunter2"));
}

#[test]
fn a_test_names_what_cannot_connect_and_a_mistyped_name_is_refused() {
    let (receiver, closed) =
        (Receiver::start(|_| 200), std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr());
    let tables = [("good", receiver.url.clone()), ("closed", format!("http://{}", closed.unwrap()))];
    let settings = tables.map(|(name, url)| destination(name, "http", &format!("name = '{name}'\nurl = '{url}'")));
    let (site, _server, client) = serving(&[], &settings.concat());
    let tested = site.attempt(&words("connectors test"), "");
    assert!(tested.status == 1 && tested.out.contains("refused") && tested.out.contains("good    ok"), "{tested:?}");
    assert_eq!(receiver.requests(), 0);
    site.attempt(&words("connectors test god"), "").refused(1, &["`good`"]);
    site.attempt(&words("connectors pause god"), "").refused(1, &["`good`"]);
    client.send("POST /v1/connectors/pause?name=god", "").refused(404, "`good`");
    client.ok("POST /v1/connectors/pause?name=good", "");
    await_connectors(&site, &["paused", "up"]);
}

#[test]
fn a_reload_drops_no_work_and_a_bad_file_changes_nothing() {
    let command = |mark: &str| {
        destination(
            "q",
            "command",
            &format!("command = 'echo {mark} $(cat) >> ledger; until [ -e go ]; do sleep 0.02; done'"),
        )
    };
    let (site, server, _) = serving(&[], &command("old"));
    site.run(&words("enqueue q --lines"), "1\n2");
    eventually("the command runs", || read(&site, "ledger") == "old 1\n");

    let source = "[[sources]]\nkind = 'folder'\nqueue = 'q'\ninput = 'in'\nsettle = '0s'\n";
    site.write("msgt.toml", format!("serve.max_requests = 9\n{source}{}", command("new")));
    reload(&server, "reloaded");
    assert!(server.log().contains("`serve.max_requests` has changed"));
    site.write("go", "");
    await_distinct_states(&site, "q", &["done 1"]);

    site.write("msgt.toml", command("bad") + "comand = 'x'");
    reload(&server, "unknown field `comand`");
    drop_in(&site, "po", "3");
    eventually("it is delivered", || read(&site, "ledger") == "old 1\nnew 2\nnew 3\n");

    site.write("msgt.toml", command("last"));
    reload(&server, "reloaded");
    assert_eq!(column(&site, "connectors list", "name"), ["command-q"]);
    drop_in(&site, "left", "4");
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(names(&site, "in").contains(&"left".to_owned()));
}

#[test]
#[ignore = "needs openssl"]
fn a_reload_renews_the_servers_certificate_and_a_destinations_authority() {
    let (receiving, sending) = (Site::new(&[]), Site::new(&[]));
    certify(&receiving, "server", "127.0.0.1");
    receiving.write("msgt.toml", "[serve]\ntls_certificate = 'server.pem'\ntls_key = 'server.key'");
    let receiver = Server::start(&receiving);
    let trust = || sending.write("trusted.pem", read(&receiving, "server.pem"));
    trust();
    let options = format!("url = '{}/v1/enqueue?queue=in'\nauthority = 'trusted.pem'", receiver.url);
    sending.write("msgt.toml", destination("q", "http", &options));
    let sender = Server::start(&sending);

    certify(&receiving, "server", "127.0.0.1");
    reload(&receiver, "reloaded");
    sending.run(&words("enqueue q"), "a");
    assert!(await_connectors(&sending, &["down"]).contains("certificate"));
    trust();
    reload(&sender, "reloaded");
    await_distinct_states(&sending, "q", &["done 1"]);
    assert_eq!(receiving.run(&words("dequeue in"), ""), "a\n");
}
