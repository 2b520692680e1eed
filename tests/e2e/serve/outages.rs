//! Whose fault a failure is, and what a destination that is down or slow does to the others.

use std::sync::{Arc, Mutex};

use message_transform_tests::{PostgresCluster, Server, Site};

use super::receiver::Receiver;
use super::{Client, await_connectors, await_distinct_states, destination, distinct_states, names, numbers, read};
use crate::cli::{add_rule, column, eventually, words};

fn http(receiver: &Receiver, options: &str) -> String {
    destination("q", "http", &format!("url = '{}'\n{options}", receiver.url))
}

/// A queue with two attempts and these messages.
fn backlog(settings: &str, payloads: &[String]) -> Site {
    let site = Site::new(&[]);
    site.write("msgt.toml", settings);
    site.run(&words("queues set q --max-attempts 2 --backoff 1s"), "");
    site.run(&words("enqueue q --lines"), payloads.join("\n"));
    site
}

#[test]
fn what_every_message_meets_is_an_outage() {
    for (status, workers) in [(503, 1), (302, 1), (429, 1), (500, 1), (0, 1), (403, 1), (404, 4)] {
        let receiver = Receiver::start(move |_| status);
        let site = backlog(&http(&receiver, &format!("workers = {workers}")), &numbers(20));
        let server = Server::start(&site);
        await_connectors(&site, &["down"]);
        await_distinct_states(&site, "q", &["ready 0"]);
        let page = Client::of(&server).send("GET /metrics", "").text;
        assert!(page.contains(r#"name="http-q",kind="http",direction="destination",state="down"} 1"#), "{page}");
        assert_eq!(Client::of(&server).column("/v1/connectors", "state")[0], "down");
        receiver.answer(200);
        await_distinct_states(&site, "q", &["done 1"]);
        assert_eq!(receiver.accepted().len(), 20, "{status}");
    }
}

#[test]
fn bad_messages_at_the_head_of_a_queue_do_not_stop_it() {
    let receiver = Receiver::start(|body| if body.len() == 1 && body < "7" { 500 } else { 200 });
    let site = backlog(&http(&receiver, ""), &numbers(20));
    let _server = Server::start(&site);
    await_distinct_states(&site, "q", &["done 1", "failed 2"]);
    assert_eq!((column(&site, "messages list --state failed", "id").len(), receiver.accepted().len()), (7, 13));
}

#[test]
fn a_destination_that_hangs_or_is_down_holds_up_no_other() {
    for status in [200, 401] {
        let gate = Arc::new(Mutex::new(()));
        let (closed, waiting) = (gate.lock().unwrap(), gate.clone());
        let slow = Receiver::start(move |_| if status == 200 { waiting.lock().map_or(0, |_| 200) } else { status });
        let quick = Receiver::start(|_| 200);
        let settings = http(&slow, "match.outbound_interface = 'even'\ntimeout = '5m'") + &http(&quick, "");
        let site = backlog(&settings, &numbers(600));
        add_rule(
            &site,
            "std.Jq --on Dequeue --precedence 1",
            r#"{program: '{n: ., to: (if . % 2 == 0 then "even" else "odd" end)}'}"#,
        );
        add_rule(&site, "std.Envelope --on Dequeue --precedence 2", "{fields: {outbound_interface: 'to'}}");
        add_rule(&site, "std.Jq --on Dequeue --precedence 3", "{program: '.n'}");
        let [even, odd] = [0, 1].map(|first| numbers(600).into_iter().skip(first).step_by(2).collect::<Vec<_>>());

        let _server = Server::start(&site);
        eventually("the quick one has all of its own", || quick.accepted() == odd);
        eventually("the rest is parked", || {
            column(&site, "messages list --state waiting --error parked", "id").len() >= 299
        });
        assert!(slow.requests() < 20, "a parked message is not claimed over and over");
        drop(closed);
        slow.answer(200);
        await_distinct_states(&site, "q", &["done 1"]);
        assert_eq!(slow.accepted(), even);
    }
}

#[test]
fn probes_do_not_repeat_what_a_split_message_has_sent_elsewhere() {
    let receiver = Receiver::start(|_| 401);
    let settings = http(&receiver, "match.outbound_interface = 'erp'") + &destination("q", "folder", "path = 'out'");
    let site = backlog(&settings, &[r#"[{"to":"archive"},{"to":"erp"}]"#.to_owned()]);
    add_rule(&site, "std.Jq --on Dequeue --precedence 1", "{program: '.[]'}");
    add_rule(&site, "std.Envelope --on Dequeue --precedence 2", "{fields: {outbound_interface: 'to'}}");
    let _server = Server::start(&site);
    eventually("it has been probed", || receiver.requests() > 2);
    receiver.answer(200);
    await_distinct_states(&site, "q", &["done 1"]);
    assert_eq!((names(&site, "out"), receiver.accepted().len()), (vec!["1.1.msg".to_owned()], 1));
}

#[test]
fn messages_that_are_parked_for_a_destination_that_is_removed_come_again() {
    let receiver = Receiver::start(|_| 401);
    let settings =
        destination("q", "folder", "path = 'out'\nmatch.outbound_interface = 'other'") + &http(&receiver, "");
    let site = backlog(&settings, &numbers(3));
    let mut server = Server::start(&site);
    await_distinct_states(&site, "q", &["waiting 0"]);
    super::terminate(&server);
    assert_eq!((server.wait(), site.run(&words("dequeue q --all"), "").as_str()), (Some(0), "0\n1\n2\n"));
}

/// The command waits for the file `go`. `set_away` takes the database away, or brings it back.
fn a_verdict_outlasts_the_database(db: &str, set_away: impl Fn(&Site, bool)) {
    let command = "command = 'cat >> ledger; until [ -e go ]; do sleep 0.02; done'\nworkers = 2";
    let site = backlog(&format!("db = '{db}'\n{}", destination("q", "command", command)), &numbers(1));
    site.run(&words("queues set q --max-attempts 1"), "");
    let server = Server::start(&site);
    eventually("it is sent", || read(&site, "ledger") == "0");
    set_away(&site, true);
    site.write("go", "");
    eventually("it complains", || server.log().contains("is down"));
    set_away(&site, false);
    await_distinct_states(&site, "q", &["done 1"]);
    assert_eq!(read(&site, "ledger"), "0");
}

#[test]
fn a_verdict_outlasts_sqlite() {
    a_verdict_outlasts_the_database("msgt.db", |site, is_away| {
        let refuse = "CREATE TRIGGER away BEFORE UPDATE ON message BEGIN SELECT RAISE(ABORT, 'away'); END";
        site.sql(if is_away { refuse } else { "DROP TRIGGER away" }).unwrap();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_verdict_outlasts_postgresql() {
    let cluster = PostgresCluster::start();
    let database = cluster.database();
    a_verdict_outlasts_the_database(
        database.url(),
        |_, is_away| if is_away { cluster.crash() } else { cluster.resume() },
    );
}

#[test]
fn a_following_consumer_waits_out_a_command_that_fails_for_every_message() {
    let site = backlog("", &numbers(20));
    let mut command = site.command(&["dequeue", "q", "--follow", "--quiet", "--exec", "[ -e up ]"]);
    let _consumer = crate::faults::processes::Running::start(command.stderr(std::process::Stdio::null()));
    await_connectors(&site, &["down"]);
    await_distinct_states(&site, "q", &["ready 0"]);
    site.write("up", "");
    await_distinct_states(&site, "q", &["done 1"]);
}

#[test]
fn a_receiving_server_tells_a_repeat_from_another_payload() {
    let (receiving, receiver, client) = super::serving(&[], "");
    let settings = destination("q", "http", &format!("url = '{}/v1/enqueue?queue=in'", receiver.url));
    let site = backlog(&(settings + &destination("local", "queue", "to = 'next'")), &["{}".to_owned()]);
    site.run(&words("enqueue local"), "{}");
    let _server = Server::start(&site);
    let await_both = |state| ["q", "local"].map(|queue| await_distinct_states(&site, queue, &[state]));
    await_both("done 1");
    site.run(&words("messages redeliver 1 2"), "");
    await_both("done 1");
    add_rule(&site, "std.Set --on Dequeue", "{fields: {a: 1}}");
    site.run(&words("messages redeliver 1 2"), "");
    await_both("failed 1");
    assert!(column(&site, "messages list --state failed", "error").iter().all(|error| error.contains("replay")));
    assert_eq!([distinct_states(&receiving, "in"), distinct_states(&site, "next")], [["ready 0"]; 2]);

    client.ok("POST /v1/enqueue?queue=in&id=7", "a");
    assert_eq!(client.send("POST /v1/enqueue?queue=in&id=7", "b").json()["same_payload"], false);
    receiving.attempt(&words("enqueue in --id 7"), "b").refused(65, &["payload differs"]);
}
