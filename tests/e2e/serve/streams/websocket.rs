use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use message_transform_tests::{Daemon, Server, Site, python_script};

use super::{await_error, await_payloads, await_states, enqueue, envelope, websocket_options};
use crate::cli::{add_rule, column, words};
use crate::serve::conformance::kills;
use crate::serve::{await_connectors, destination, numbers, read, serving, source};

fn client(server: &Server, token: &str, messages: &[&str]) -> Command {
    let mut command = python_script("ws.py");
    command.arg(format!("ws://{}/ws/orders", server.address())).arg(token).args(messages).stdout(Stdio::piped());
    command
}

fn answers(server: &Server, token: &str, messages: &[&str]) -> String {
    String::from_utf8(client(server, token, messages).output().unwrap().stdout).unwrap()
}

#[test]
#[ignore = "needs Python's websockets"]
fn a_served_path_answers_each_message_by_its_outcome() {
    let (site, server, _) = serving(&[], &source("q", "websocket", "path = '/ws/orders'\nmax_frame = 100"));
    add_rule(&site, "std.Jq --on Enqueue", "{program: '.'}");
    let said = answers(&server, "", &["1", "{", &"2".repeat(101)]);
    assert!(
        said.starts_with("{\"status\":\"stored\",\"number\":1,\"submission\":1}\n{\"status\":\"failed\",\"number\":2,"),
        "{said}"
    );
    assert!(said.ends_with("closed 1009\n"), "{said}");
    assert_eq!(envelope(&site, 1)["source_metadata"]["LocalPort"], server.address().rsplit(':').next().unwrap());

    site.run(&words("rules add later.Deployed --on Enqueue --no-check --precedence 5"), "");
    let said = answers(&server, "", &["3", "4"]);
    assert!(said.starts_with("{\"status\":\"retry\"") && said.ends_with("}\nclosed 1013\n"), "{said}");
    assert_eq!(await_payloads(&site, 1), ["1"]);
}

#[test]
#[ignore = "needs Python's websockets"]
fn a_served_path_takes_a_produce_token_for_its_queue_for_as_long_as_that_holds() {
    let site = Site::new(&[]);
    site.write("msgt.toml", source("q", "websocket", "path = '/ws/orders'"));
    let token = |flags: &str| site.run(&words(&format!("tokens create {flags}")), "").trim().to_owned();
    let strangers =
        ["a --role consume", "b --role produce --queue other", "c --role produce --value-chain 2"].map(token);
    let (own, server) = (token("acme --role produce --queue q --sender acme"), Server::start(&site));
    assert_eq!(answers(&server, "", &["1"]), "refused 401\n");
    strangers.iter().for_each(|stranger| assert_eq!(answers(&server, stranger, &["1"]), "refused 403\n"));

    let mut sender = client(&server, &own, &["1", "-", "2"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(sender.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.next().unwrap().contains("stored"));
    site.run(&words("tokens revoke acme"), "");
    std::thread::sleep(Duration::from_millis(1100));
    writeln!(sender.stdin.take().unwrap()).unwrap();
    assert_eq!(said.next().unwrap(), "closed 1008");
    sender.wait().unwrap();
    assert_eq!(column(&site, "messages list", "sender"), ["acme"]);
}

#[test]
#[ignore = "needs Python's websockets"]
fn no_kill_loses_a_message_that_was_answered() {
    let (site, sent) = (Site::new(&[]), numbers(2000));
    site.write("msgt.toml", source("q", "websocket", "path = '/ws/orders'"));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..kills() {
        let server = Server::start(&site);
        let mut sender = client(&server, "", &sent.iter().map(String::as_str).collect::<Vec<_>>()).spawn().unwrap();
        let mut stored = BufReader::new(sender.stdout.take().unwrap())
            .lines()
            .filter(|line| line.as_ref().unwrap().contains("stored"));
        let before = stored.by_ref().take(random.usize(1..30)).count();
        drop(server);
        let (answered, payloads) = (before + stored.count(), column(&site, "dequeue q --all", "payload"));
        sender.wait().unwrap();
        assert!((answered..=answered + 1).contains(&payloads.len()) && payloads == sent[..payloads.len()]);
    }
}

#[test]
#[ignore = "needs Python's websockets"]
fn a_client_notices_a_silent_server_and_subscribes_again() {
    let site = Site::new(&[]);
    let peer = Daemon::python(&site, "ws.py", &[]);
    site.write(
        "msgt.toml",
        source("q", "websocket", &websocket_options(&peer, "feed", "subscribe = 'orders'\ntimeout = '1s'")),
    );
    site.write("feed/1.bin", "one");
    let _server = Server::start(&site);
    assert_eq!(await_payloads(&site, 1), ["one"]);
    peer.freeze();
    await_error(&site, "answer");
    peer.kill();
    site.write("feed/2", "two");
    peer.restart();
    assert_eq!(await_payloads(&site, 1), ["two"]);
    await_connectors(&site, &["up"]);
}

#[test]
#[ignore = "needs Python's websockets"]
fn neither_a_greeting_nor_a_late_reply_is_credited() {
    let site = Site::new(&[]);
    let peer = Daemon::python(&site, "ws.py", &[]);
    site.write(
        "msgt.toml",
        destination(
            "q",
            "websocket",
            &websocket_options(&peer, "ack", "reply = 'OK'\nerror_reply = 'NO'\ntimeout = '1s'"),
        ),
    );
    site.run(&words("queues set q --backoff 1h"), "");
    enqueue(&site, &[b"slow", b"bad", b"\xff"]);
    let _server = Server::start(&site);
    await_states(&site, "waiting failed done");
    assert_eq!(read(&site, "ledger"), "slow\nbad\nbinary ff\n");
}
