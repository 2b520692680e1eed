//! The four destinations.

use message_transform_tests::{Server, Site};
use serde_json::json;

use super::{Client, destination, names, read, serving};
use crate::cli::{add_rule, eventually};
use crate::services::http::{answer, serve};

#[track_caller]
fn await_states(client: &Client, states: &[&str]) {
    eventually(&format!("the messages are {states:?}"), || client.column("/v1/messages", "state") == json!(states));
}

#[test]
fn routing_keys_choose_the_folder_and_no_name_leaves_it_or_replaces_a_file() {
    let settings = ["810", "850"]
        .map(|set| destination("q", "folder", &format!("path = 'out/{set}'\nmatch.outbound_interface = '{set}'")));
    let (site, _server, client) = serving(&[], &settings.concat());
    for (set, name, payload) in
        [("810", "a.edi", "1"), ("810", "a.edi", "2"), ("850", "../../escaped", "3"), ("997", "", "4")]
    {
        client.ok(&format!("POST /v1/enqueue?queue=q&outbound_interface={set}&file_name={name}"), payload);
    }
    await_states(&client, &["done", "done", "done", "failed"]);
    assert_eq!([read(&site, "out/810/a.edi"), read(&site, "out/810/a-2.edi")], ["1", "2"]);
    assert_eq!(names(&site, "out/850"), ["_._.._escaped"]);
    assert!(client.column("/v1/messages", "error")[3].as_str().unwrap().contains("no destination matches"));
}

#[test]
fn http_retries_under_one_idempotency_key_and_fails_on_a_refusal() {
    let plain = |status| answer(status, "text/plain", "key hunter2 says no");
    let later = plain(500).replacen("\r\n", "\r\nretry-after: 3600\r\n", 1);
    let (url, requests) = serve([plain(500), plain(408), plain(302), plain(201), plain(422), later]);
    let site = Site::new(&[]);
    site.write("msgt.toml", destination("q", "http", &format!("url = '{url}/orders'\nheaders.X-Key = '${{KEY}}'")));
    site.run(&["queues", "set", "q", "--backoff", "0s"], "");
    let server = Server::of(site.command(&["serve"]).env("KEY", "hunter2"));
    let client = Client::of(&server);

    client.ok("POST /v1/enqueue?queue=q&sender=a%0D%0AX-Evil:%20%C3%A9", r#"{"net":12.50}"#);
    await_states(&client, &["done"]);
    client.ok("POST /v1/enqueue?queue=q", "refused");
    client.ok("POST /v1/enqueue?queue=q", "put off");
    await_states(&client, &["done", "failed", "waiting"]);

    let requests: Vec<String> = requests.try_iter().collect();
    for part in [
        "POST /orders ",
        "x-key: hunter2\n",
        "content-type: application/json\n",
        "msgt-sender: a%0D%0AX-Evil:%20%C3%A9\n",
        "\n\n{\"net\":12.50}",
    ] {
        assert!(requests[3].contains(part), "{part} is not in {}", requests[3]);
    }
    let keys = requests.iter().map(|request| request.lines().find(|line| line.starts_with("idempotency-key")).unwrap());
    assert_eq!(keys.collect::<Vec<_>>().chunk_by(PartialEq::eq).map(<[_]>::len).collect::<Vec<_>>(), [4, 1, 1]);
    assert_eq!(client.column("/v1/messages", "error")[1], "HTTP 422 Unprocessable Entity: key *** says no");
    let due: chrono::DateTime<chrono::Utc> =
        serde_json::from_value(client.column("/v1/messages", "due_at")[2].take()).unwrap();
    assert!((due - chrono::Utc::now()).num_minutes() > 50);
}

#[test]
fn a_short_retry_after_does_not_cut_the_backoff() {
    let (url, _requests) = serve([answer(500, "", "").replacen("\r\n", "\r\nretry-after: 1\r\n", 1)]);
    let site = Site::new(&[]);
    site.write("msgt.toml", destination("q", "http", &format!("url = '{url}'")));
    site.run(&["queues", "set", "q", "--backoff", "1h"], "");
    site.run(&["enqueue", "q"], "{}");
    let server = Server::start(&site);
    let client = Client::of(&server);
    await_states(&client, &["waiting"]);
    let due: chrono::DateTime<chrono::Utc> =
        serde_json::from_value(client.column("/v1/messages", "due_at")[0].take()).unwrap();
    assert!((due - chrono::Utc::now()).num_minutes() > 50);
}

#[test]
fn no_part_of_a_secret_is_kept_from_a_refusal() {
    let (url, _requests) = serve([answer(403, "application/json", r#"["v1", "acme-1\/key", "written-out"]"#)]);
    let options = "headers = {X-Key = '${KEY}', Authorization = 'Bearer written-out'}";
    let site = Site::new(&[]);
    site.write("msgt.toml", destination("q", "http", &format!("url = '{url}/v${{V}}/${{WHO}}'\n{options}")));
    let server = Server::of(site.command(&["serve"]).envs([("V", "1"), ("WHO", "acme"), ("KEY", "acme-1/key")]));
    let client = Client::of(&server);
    client.ok("POST /v1/enqueue?queue=q", "");
    await_states(&client, &["failed"]);
    assert_eq!(client.column("/v1/messages", "error")[0], r#"HTTP 403 Forbidden: ["v1", "***", "***"]"#);
}

#[test]
fn a_commands_exit_status_settles_the_message() {
    let command = "command = 'status=$(cat); echo $MSGT_SENDER >> seen; exit $status'";
    let (site, _server, client) = serving(&[], &destination("q", "command", command));
    client.ok("POST /v1/queues/set?queue=q&backoff=1h", "");
    ["0", "65", "1"]
        .iter()
        .for_each(|status| _ = client.ok(&format!("POST /v1/enqueue?queue=q&sender=s{status}"), status));
    await_states(&client, &["done", "failed", "waiting"]);
    assert_eq!(read(&site, "seen"), "s0\ns65\ns1\n");
}

#[test]
fn each_destination_runs_as_many_at_once_as_it_has_workers() {
    let together = "touch at/$MSGT_MESSAGE_ID; until [ $(ls at | wc -l) = 3 ]; do sleep 0.02; done";
    let alone = "mkdir busy || exit 65; sleep 0.1; rmdir busy";
    let settings = [
        destination("q", "command", &format!("command = '{together}'\nworkers = 3\nmatch.inbound_interface = 'wide'")),
        destination("q", "command", &format!("command = '{alone}'")),
    ];
    let (site, _server, client) = serving(&[], &settings.concat());
    std::fs::create_dir(site.path("at")).unwrap();
    for interface in ["wide", "narrow"] {
        let batch = json!({"messages": vec![json!({"payload": ""}); 3]}).to_string();
        client.ok(&format!("POST /v1/enqueue/batch?queue=q&inbound_interface={interface}"), batch);
    }
    await_states(&client, &["done"; 6]);
}

#[test]
fn forwarding_runs_the_next_queues_rules_and_a_retry_doubles_nothing() {
    let (site, _server, client) = serving(&[], &destination("a", "queue", "to = 'b'\nkeys.outbound_interface = '850'"));
    add_rule(&site, "std.Set --on Enqueue --inbound-queue-name b", "{fields: {in: 'b'}}");
    client.ok("POST /v1/enqueue?queue=a&sender=acme&id=PO-1&inbound_interface=Order", "{}");
    await_states(&client, &["done", "ready"]);
    // As if the server had died before the acknowledgement.
    site.sql("UPDATE message SET state = 'ready', due_at = 0 WHERE id = 1").unwrap();
    await_states(&client, &["done", "ready"]);
    let message = client.lease("b").1;
    let seen = [&message["payload"], &message["sender"], &message["metadata"]["forwarded_id"]];
    assert_eq!(seen, [r#"{"in":"b"}"#, "acme", "PO-1"]);
    assert_eq!([&message["keys"]["inbound_interface"], &message["keys"]["outbound_interface"]], ["Order", "850"]);
}

#[test]
fn forwarding_keeps_the_path_the_source_and_the_line() {
    let source = "[[sources]]\nkind = 'folder'\nqueue = 'a'\ninput = 'in'\nsuffix = '.csv'\nsettle = '0s'\n";
    let (site, _server, client) =
        serving(&["conformance-transforms"], &(destination("a", "queue", "to = 'b'") + source));
    add_rule(&site, "std.CsvToJson --on Enqueue --inbound-queue-name a", "{split: true}");
    add_rule(&site, "test.Probe --on Dequeue --inbound-queue-name a --ports {side:'side'}", "{of: 'places'}");
    add_rule(&site, "test.Probe --on Dequeue --inbound-queue-name b", "{of: 'stream'}");
    super::drop_in(&site, "po.csv", "sku\nA");
    eventually("it is forwarded", || client.column("/v1/messages?queue=b", "line") == json!([2]));
    assert_eq!(client.column("/v1/messages?queue=b", "output_path"), json!(["output"]));
    assert!(client.lease("b").1["payload"].as_str().unwrap().contains("FolderSetup"));
}

#[test]
fn queues_that_forward_in_a_circle_fail_the_message() {
    let (_site, _server, client) =
        serving(&[], &[destination("a", "queue", "to = 'b'"), destination("b", "queue", "to = 'a'")].concat());
    client.ok("POST /v1/enqueue?queue=a", "");
    eventually("it has failed", || client.column("/v1/messages?state=failed&error=circle", "id") == json!([17]));
}
