//! Starting, watching and stopping the service.

use message_transform_tests::{PostgresDatabase, Server, Site};
use serde_json::{Value, json};

use super::client::rest_of;
use super::{Client, read, serving, terminate};
use crate::cli::{add_rule, column, eventually};
use crate::services::program::certify;

#[test]
fn wrong_settings_are_refused_with_their_cause() {
    let site = Site::new(&[]);
    let source = "[[sources]]\nkind = 'folder'\nqueue = 'q'\n";
    let destination = "[[destinations]]\nqueue = 'q'\n";
    let folder = format!("{destination}kind = 'folder'\npath = 'out'\n");
    for (settings, mention) in [
        ("[serve]\nlistn = ''".to_owned(), "unknown field `listn`"),
        ("[serve]\nlisten = '8470'".to_owned(), "no address"),
        ("[serve]\nlisten = '0.0.0.0:0'".to_owned(), "loopback only"),
        ("[serve]\nrequest_timeout = 30".to_owned(), "with its unit"),
        ("[serve]\ntls_key = 'key.pem'".to_owned(), "both"),
        (source.to_owned(), "source 1 of the settings: missing field `input`"),
        (format!("{source}input = 'in'\nsufix = '.csv'"), "unknown field `sufix`"),
        (format!("{source}input = 'in'\ndone = 'in/.'"), "again and again"),
        (format!("{source}input = 'in'\nkeys.inbound_interface_version = 1.10"), "in quotes"),
        (source.replace("folder", "schedule") + "cron = '0 25 * * *'", "`25` is no hour"),
        (source.replace("folder", "schedule") + "cron = '@daily'\nzone = 'Europe/Berln'", "Europe/Berln"),
        (format!("{destination}kind = 'pigeon'"), "use folder, http, command, queue"),
        (format!("{destination}kind = 'command'\ncommand = ' '"), "empty"),
        (format!("{destination}kind = 'http'\nurl = 'https://localhost/${{MSGT_UNSET}}'"), "MSGT_UNSET is not set"),
        (format!("{destination}kind = 'http'\nurl = 'http://localhost/?key=a#b'"), "not like"),
        (format!("{destination}kind = 'queue'\nto = ''"), "a queue needs a name"),
        (format!("{destination}kind = 'folder'\npath = ''"), "the path is empty"),
        (folder.replace("'q'", "''"), "a queue needs a name"),
        (source.replace("'q'", "''"), "a queue needs a name"),
        (format!("{folder}match.outbound_interfac = 'x'"), "`outbound_interface`"),
        (format!("{folder}{folder}match.outbound_interface = 'x'"), "destination 2 of the settings: an earlier"),
    ] {
        site.write("msgt.toml", settings);
        site.attempt(&["serve"], "").refused(1, &[mention]);
    }
}

#[test]
fn metrics_count_by_queue_and_by_rule() {
    let (site, _server, client) = serving(&["order-pricing"], "");
    add_rule(&site, "example.LowerCase --on Enqueue", "{paths: ['a']}");
    add_rule(&site, "std.Fail --on Dequeue --inbound-interface bad", "{message: 'no'}");
    let queue = "a%22b%5C";
    for (interface, payload, status) in
        [("good", "{}", 200), ("bad", "{}", 200), ("good", "{}", 200), ("good", "{", 422)]
    {
        assert_eq!(
            client.send(&format!("POST /v1/enqueue?queue={queue}&inbound_interface={interface}"), payload).status,
            status
        );
    }
    client.ok(&format!("POST /v1/ack?token={}", client.lease(queue).0), "");
    client.ok(&format!("POST /v1/dequeue?queue={queue}"), "");

    let page = client.send("GET /metrics", "").text;
    let value = |name: &str, labels: &str| {
        let sample = page.lines().find(|line| line.starts_with(&format!("msgt_{name}{{")) && line.contains(labels));
        sample
            .unwrap_or_else(|| panic!("no {name} {labels} in {page}"))
            .rsplit(' ')
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    for (name, labels, wanted) in [
        ("messages", r#"{value_chain="1",queue="a\"b\\",state="ready"}"#, 1.0),
        ("submissions_total", r#"outcome="queued""#, 3.0),
        ("submissions_total", r#"outcome="failed""#, 1.0),
        ("attempts_total", r#"outcome="delivered""#, 1.0),
        ("attempts_total", r#"outcome="failed""#, 1.0),
        ("enqueue_seconds_bucket", r#"le="+Inf""#, 4.0),
        ("rule_runs_total", r#"rule="1",class="example.LowerCase",stage="Enqueue",outcome="passed""#, 3.0),
        ("rule_runs_total", r#"rule="2",class="std.Fail",stage="Dequeue",outcome="failed""#, 1.0),
        ("rule_seconds_count", r#"rule="1""#, 4.0),
        ("http_requests_total", r#"operation="enqueue",status="422""#, 1.0),
    ] {
        assert_eq!(value(name, labels), wanted, "{name} {labels}");
    }
    assert!(value("oldest_ready_seconds", "") > 0.0 && value("rule_seconds_sum", r#"rule="1""#) > 0.0);
    let slots = client.column("/v1/throughput", "slots")[0].take();
    let total = |member: &str| slots.as_array().unwrap().iter().map(|slot| slot[member].as_u64().unwrap()).sum::<u64>();
    assert_eq!(["enqueued", "done", "failed"].map(total), [3, 1, 2]);
}

#[test]
fn json_logs_have_one_object_a_line_and_no_token() {
    let site = Site::new(&[]);
    let token = site.run(&["tokens", "create", "t", "--role", "admin"], "");
    let mut server = Server::of(&mut site.command(&["serve", "--json-logs", "-v"]));
    Client::of(&server).bearing(&token).ok("POST /v1/enqueue?queue=q", "");
    terminate(&server);
    assert_eq!(server.wait(), Some(0));
    let lines: Vec<Value> = server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines.iter().any(|line| line["operation"] == "enqueue" && line["status"] == 200 && line["time"].is_string())
    );
    assert!(!server.log().contains(token.trim()));
}

#[test]
fn a_signal_lets_work_in_flight_finish_and_ends_long_polls() {
    let command = "touch started; until [ -e gate ]; do sleep 0.02; done; cat > delivered";
    let settings = format!("[[destinations]]\nkind = 'command'\nqueue = 'out'\ncommand = '{command}'");
    let (site, mut server, client) = serving(&["misbehaving-transforms"], &settings);
    add_rule(&site, "test.Gate --on Enqueue --inbound-queue-name in", &json!({"path": site.path("gate")}).to_string());
    let poll = client.begin("POST /v1/dequeue?queue=empty&wait=300", "\r\n");
    client.ok("POST /v1/enqueue?queue=out", "first");
    let enqueue = client.begin("POST /v1/enqueue?queue=in", "\r\n");
    crate::faults::at_gate(&site.path("gate"));
    eventually("the command runs", || site.path("started").exists());

    terminate(&server);
    assert!(rest_of(poll).contains(r#""deliveries":[]"#));
    site.write("gate", "");
    assert!(rest_of(enqueue).starts_with("HTTP/1.1 200"));
    assert_eq!((server.wait(), read(&site, "delivered").as_str()), (Some(0), "first"));
    assert_eq!(column(&site, "messages list", "state"), ["done", "ready"]);
}

#[test]
fn work_that_outlasts_the_grace_is_handed_back() {
    let settings = "serve.shutdown_grace = '0s'\n[[destinations]]\nkind = 'command'\nqueue = 'q'\ncommand = 'touch started; sleep 100'";
    let (site, mut server, client) = serving(&[], settings);
    client.ok("POST /v1/enqueue?queue=q", "");
    eventually("the command runs", || site.path("started").exists());
    terminate(&server);
    assert_eq!(server.wait(), Some(75));
    assert_eq!(
        [column(&site, "messages list", "state"), column(&site, "messages list", "attempts")],
        [["ready"], ["0"]]
    );
}

#[test]
#[ignore = "needs openssl"]
fn one_server_delivers_to_another_over_tls_only_if_it_trusts_it() {
    let receiving = Site::new(&[]);
    certify(&receiving, "server", "127.0.0.1");
    certify(&receiving, "other", "127.0.0.1");
    receiving.write("msgt.toml", "[serve]\ntls_certificate = 'server.pem'\ntls_key = 'other.key'");
    receiving.attempt(&["serve"], "").refused(1, &["does not belong"]);
    receiving.write("msgt.toml", "[serve]\ntls_certificate = 'server.pem'\ntls_key = 'server.key'");
    let receiver = Server::start(&receiving);
    assert!(receiver.url.starts_with("https://"));

    for (trusted, connector, message) in [("other.pem", "down", "ready 0"), ("server.pem", "up", "done 1")] {
        let site = Site::new(&[]);
        site.write(
            "msgt.toml",
            format!("[[destinations]]\nkind = 'http'\nqueue = 'q'\nurl = '{}/v1/enqueue?queue=in'", receiver.url),
        );
        site.run(&["queues", "set", "q", "--max-attempts", "1"], "");
        site.run(&["enqueue", "q"], trusted);
        let _sender = Server::of(
            site.command(&["serve"]).env_remove("SSL_CERT_DIR").env("SSL_CERT_FILE", receiving.path(trusted)),
        );
        super::await_connectors(&site, &[connector]);
        super::await_distinct_states(&site, "q", &[message]);
    }
    assert_eq!(receiving.run(&["dequeue", "in", "--all"], ""), "server.pem\n");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_nodes_on_postgresql_share_tokens_and_leases() {
    let (site, database) = (Site::new(&[]), PostgresDatabase::create());
    site.write("msgt.toml", format!("db = '{}'", database.url()));
    let token = site.run(&["tokens", "create", "t", "--role", "admin"], "");
    let mut servers = [(); 2].map(|()| Server::start(&site));
    let [one, other] = servers.each_ref().map(|server| Client::of(server).bearing(&token));
    let leased = std::thread::scope(|scope| {
        let poll = scope.spawn(|| other.ok("POST /v1/dequeue?queue=q&wait=100", ""));
        one.ok("POST /v1/enqueue?queue=q", "x");
        poll.join().unwrap()
    });
    one.ok(&format!("POST /v1/ack?token={}", leased["deliveries"][0]["token"].as_str().unwrap()), "");
    // PostgreSQL's text can hold no NUL, which a caller can send.
    for line in [
        "POST /v1/enqueue?queue=q&sender=%00&id=%00&order_key=%00",
        "GET /v1/messages?queue=%00",
        "DELETE /v1/types/%00",
    ] {
        assert!(one.send(line, "").status < 500, "{line}");
    }
    site.run(&["tokens", "revoke", "t"], "");
    eventually("it is refused", || other.send("GET /v1/queues", "").status == 401);
    for server in &mut servers {
        terminate(server);
        assert_eq!(server.wait(), Some(0), "{}", server.log());
    }
}
