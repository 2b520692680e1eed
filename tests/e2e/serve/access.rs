//! Who may do what. The routes come from the OpenAPI document, so a new one fails here until it has a line below.

use std::collections::BTreeSet;

use message_transform_tests::{Server, Site};
use serde_json::{Value, json};

use super::client::rest_of;
use super::{Client, serving};
use crate::cli::{column, eventually, words};

const RULE: &str =
    r#"{"value_chain_id":1,"transform_class":"std.Set","transform_on":"Dequeue","config":"{fields:{}}"}"#;

/// Each operation, the role that it takes beside admin, and a query and body that aim it at value chain 1.
/// There, rule 1, the type, queue `q` and messages 1 to 3 all have the word `classified` in them.
const CALLS: &[(&str, &str, &str, &str)] = &[
    ("health", "public", "", ""),
    ("ready", "public", "", ""),
    ("openapi", "public", "", ""),
    ("session", "any", "", ""),
    ("enqueue", "produce", "queue=q&id=classified", "{}"),
    ("enqueueBatch", "produce", "queue=q", r#"{"messages":[{"payload":"{}"}]}"#),
    ("enqueueOneNetwork", "produce", "QueueName=q&Sender=s&InboundInterface=i&InboundInterfaceVersion=1", "{}"),
    ("dequeue", "consume", "queue=q&max=100", ""),
    ("extend", "consume", "token=LEASE&by=1d", ""),
    ("ack", "consume", "token=LEASE", ""),
    ("retry", "consume", "token=LEASE", ""),
    ("fail", "consume", "token=LEASE", ""),
    ("release", "consume", "token=LEASE", ""),
    ("settle", "consume", "", r#"{"verdicts":[{"token":"LEASE","verdict":"ack"}]}"#),
    ("metrics", "monitor", "", ""),
    ("listQueues", "monitor", "", ""),
    ("throughput", "monitor", "", ""),
    ("attention", "monitor", "", ""),
    ("setQueue", "admin", "queue=q&max_attempts=9", ""),
    ("resumeQueue", "admin", "queue=q", ""),
    ("pauseQueue", "admin", "queue=q", ""),
    ("listConnectors", "monitor", "", ""),
    ("pauseConnector", "admin", "name=erp", ""),
    ("resumeConnector", "admin", "name=erp2", ""),
    ("search", "admin", "text=was", ""),
    ("trace", "admin", "reference=1", ""),
    ("listExpectations", "admin", "", ""),
    ("closeExpectations", "admin", "state=open", ""),
    ("listBatches", "monitor", "", ""),
    ("flushQueue", "admin", "queue=batched", ""),
    ("listCounters", "admin", "", ""),
    ("setCounter", "admin", "name=classified&last=9", ""),
    ("listMessages", "admin", "id=1&id=2&id=3", ""),
    ("showMessage", "admin", "", ""),
    ("waitForMessages", "admin", "id=1&id=2&id=3", ""),
    ("listSubmissions", "admin", "", ""),
    ("showSubmission", "admin", "", ""),
    ("explain", "admin", "queue=q", "{}"),
    ("explainMessage", "admin", "", ""),
    ("explainSubmission", "admin", "", ""),
    ("previewRules", "admin", "format=json", RULE),
    ("previewRule", "admin", "rule=1", r#"{"precedence":7}"#),
    ("previewResource", "admin", "", "own"),
    ("lintRules", "admin", "", ""),
    ("lintFile", "admin", "format=json", RULE),
    ("retryMessages", "admin", "id=1", ""),
    ("expediteMessages", "admin", "all=true", ""),
    ("skipMessages", "admin", "all=true", ""),
    ("redeliverMessages", "admin", "all=true", ""),
    ("planReplay", "admin", "", ""),
    ("planCorrection", "admin", "", "{}"),
    ("replaySubmission", "admin", "", ""),
    ("correctSubmission", "admin", "", "{}"),
    ("correctMessage", "admin", "", "{}"),
    ("replaySubmissions", "admin", "all=true", ""),
    ("purgeMessages", "admin", "all=true", ""),
    ("purgeJournal", "admin", "all=true", ""),
    ("listRules", "admin", "", ""),
    ("showRule", "admin", "", ""),
    ("ruleHistory", "admin", "rule=1", ""),
    ("ruleChanges", "admin", "", ""),
    ("ruleWarnings", "admin", "rule=1", "{}"),
    ("listPorts", "admin", "", ""),
    ("exportRules", "admin", "", ""),
    ("addRule", "admin", "", RULE),
    ("editRule", "admin", "", r#"{"precedence":7}"#),
    ("revertRule", "admin", "to=1", ""),
    ("removeRule", "admin", "", ""),
    ("importRules", "admin", "format=json&prune=true", RULE),
    ("listClasses", "admin", "", ""),
    ("listTypes", "admin", "", ""),
    ("removeType", "admin", "", ""),
    ("setType", "admin", "", "{}"),
    ("listResources", "admin", "history=true", ""),
    ("nameSegments", "admin", "guide=Order", "ISA"),
    ("showResource", "admin", "", ""),
    ("removeResource", "admin", "", ""),
    ("setResource", "admin", "", "own"),
];

struct Estate {
    site: Site,
    client: Client,
    owner: Client,
    lease: String,
    _server: Server,
}

impl Estate {
    fn new() -> Self {
        let site = Site::new(&[]);
        let token = site.run(&words("tokens create owner --role admin"), "");
        site.sql("INSERT INTO paused_connector VALUES (1, 'erp'), (1, 'erp2')").unwrap();
        site.run(&words("counters set classified 1"), "");
        let server = Server::start(&site);
        let (client, owner) = (Client::of(&server), Client::of(&server).bearing(&token));
        let rule =
            json!({"transform_class": "std.Set", "transform_on": "Enqueue", "config": "{fields: {classified: 1}}"});
        owner.ok("POST /v1/rules", rule.to_string());
        owner.ok("PUT /v1/types/Order", r#"{"title": "classified"}"#);
        owner.ok("PUT /v1/resources/Order", "classified");
        owner.ok("PUT /v1/resources/classified", "");
        for queue in ["q", "q", "q", "classified"] {
            owner.ok(&format!("POST /v1/enqueue?queue={queue}&sender=classified"), r#"{"was":"classified"}"#);
        }
        owner.send("POST /v1/enqueue?queue=q&sender=classified", "classified").refused(422, "");
        owner.ok(&format!("POST /v1/fail?token={}", owner.lease("q").0), "");
        owner.ok("POST /v1/messages/skip?queue=classified", "");
        owner.ok("POST /v1/queues/set?queue=q&lease=1h", "");
        let expect = json!({"transform_class": "std.Expect", "transform_on": "Enqueue", "inbound_queue_name": "batched",
            "config": "{name: 'classified', by: ['was'], within: '1h'}"});
        owner.ok("POST /v1/rules", expect.to_string());
        owner.ok("POST /v1/queues/set?queue=batched&batch_size=9", "");
        owner.ok("POST /v1/enqueue?queue=batched&sender=classified&reference=po%3D1", r#"{"was":"classified"}"#);
        owner.ok("GET /v1/batches", "");
        Self { lease: owner.lease("q").0, site, client, owner, _server: server }
    }

    fn holder(&self, flags: &str) -> Client {
        self.client.bearing(
            &self.site.run(&[&["tokens", "create", &format!("holder {flags}")], &words(flags)[..]].concat(), ""),
        )
    }

    /// Each operation's role, request line and body.
    fn calls(&self) -> Vec<(&'static str, String, String)> {
        let paths = self.client.document()["paths"].as_object().unwrap();
        let operations: Vec<_> = paths
            .iter()
            .flat_map(|(path, methods)| methods.as_object().unwrap().iter().map(move |(method, it)| (path, method, it)))
            .collect();
        let documented: BTreeSet<&str> =
            operations.iter().map(|(.., it)| it["operationId"].as_str().unwrap()).collect();
        assert_eq!(documented, CALLS.iter().map(|call| call.0).collect());
        let call = |&(name, role, query, body): &(&str, &'static str, &str, &str)| {
            let (path, method, operation) = operations.iter().find(|(.., it)| it["operationId"] == name).unwrap();
            let mut roles: Vec<&Value> =
                operation["security"].as_array().unwrap().iter().map(|it| &it["token"][0]).collect();
            roles.retain(|documented| role != "any" && (role == "admin" || *documented != "admin"));
            assert_eq!(roles, Vec::from_iter(Some(role).filter(|role| !["public", "any"].contains(role))), "{name}");
            let line =
                format!("{} {}?{query}", method.to_uppercase(), path.replace("{id}", "1").replace("{name}", "Order"));
            (role, line.replace("LEASE", &self.lease), body.replace("LEASE", &self.lease))
        };
        CALLS.iter().map(call).collect()
    }

    /// All that value chain 1 has, but for what changes with time.
    fn holdings(&self) -> Vec<Value> {
        let mut queues = self.owner.ok("GET /v1/queues", "");
        queues["queues"].as_array_mut().unwrap().iter_mut().for_each(|queue| _ = queue["oldest_ready_ms"].take());
        let listings =
            ["messages", "submissions", "rules/history", "types", "resources", "counters", "expectations", "batches"]
                .map(|what| self.owner.ok(&format!("GET /v1/{what}"), ""));
        [&listings[..], &[queues]].concat()
    }
}

#[test]
fn every_route_takes_its_role_and_no_other() {
    let estate = Estate::new();
    let holders =
        ["produce", "consume", "monitor", "admin"].map(|role| (role, estate.holder(&format!("--role {role}"))));
    let (calls, before) = (estate.calls(), estate.holdings());
    let is_allowed = |needed: &str, held: &str| ["public", "any", held].contains(&needed) || held == "admin";
    for (needed, line, body) in calls.iter().filter(|(needed, ..)| *needed != "public") {
        estate.client.send(line, body).refused(401, "send a token");
        estate.client.bearing("msgt_wrong").send(line, body).refused(401, "unknown");
        for (_, holder) in holders.iter().filter(|(held, _)| !is_allowed(needed, held)) {
            holder.send(line, body).refused(403, needed);
        }
    }
    assert_eq!(estate.holdings(), before);
    for (needed, line, body) in &calls {
        for (held, holder) in holders.iter().filter(|(held, _)| is_allowed(needed, held)) {
            let answer = holder.send(line, body);
            // Earlier calls have used up the lease, the id and the one replay. Otherwise these lines are sound.
            assert!(
                [200, 207, 409].contains(&answer.status) || answer.text.contains("replayed"),
                "{held}: {line}: {}",
                answer.text
            );
        }
    }
}

#[test]
fn no_route_shows_or_touches_another_value_chain() {
    let estate = Estate::new();
    let (stranger, before) = (estate.holder("--role admin --value-chain 2"), estate.holdings());
    for (_, line, body) in estate.calls().into_iter().filter(|(needed, ..)| *needed != "public") {
        stranger.send(&format!("{line}&value_chain=1"), &body).refused(403, "value chain 2");
        let answer = stranger.send(&line.replace("classified", "own"), &body);
        assert!(
            !answer.text.contains("classified") && answer.status != 400 && answer.status < 500,
            "{line}: {}",
            answer.text
        );
        assert_eq!(estate.holdings(), before, "{line}");
    }
    // A file that is the stranger's own gets past the first check, and must see nothing either.
    for target in ["preview?format=json", "lint?format=json", "import?format=json&prune=true&dry_run=true"] {
        let answer = stranger.ok(&format!("POST /v1/rules/{target}"), RULE.replace(":1,", ":2,"));
        assert!(!answer.to_string().contains("classified"), "{answer}");
    }
    let own = stranger.ok("POST /v1/rules", RULE.replace(":1,", ":2,"));
    stranger.send(&format!("PATCH /v1/rules/{}", own["id"]), r#"{"value_chain_id": 1}"#).refused(403, "value chain 2");
    stranger
        .send("POST /v1/enqueue/batch?queue=q", r#"{"messages":[{"payload":"","value_chain":1}]}"#)
        .refused(400, "unknown");
    assert_eq!(estate.holdings(), before);
}

#[test]
fn a_pinned_token_keeps_to_its_sender_and_queues() {
    let estate = Estate::new();
    let producer = estate.holder("--role produce --sender acme --queue own");
    for query in ["queue=q", "queue=own&sender=other", "queue=own&inbound_queue_name=q"] {
        producer.send(&format!("POST /v1/enqueue?{query}"), "{}").refused(403, "token");
    }
    for member in [r#""queue":"q""#, r#""sender":"other""#] {
        let batch = format!(r#"{{"messages":[{{"payload":"{{}}",{member}}}]}}"#);
        producer.send("POST /v1/enqueue/batch?queue=own", batch).refused(403, "messages[0]");
    }
    let line = "POST /oms/rest/queue/enqueue?InboundInterface=i&InboundInterfaceVersion=1";
    producer.send(&format!("{line}&QueueName=own&Sender=other"), "{}").refused(403, "sender");
    producer.send(&format!("{line}&QueueName=q&Sender=acme"), "{}").refused(403, "queue");
    producer.ok("POST /v1/enqueue?queue=own", "{}");

    let consumer = estate.holder("--role consume --queue own");
    consumer.send("POST /v1/dequeue?queue=q", "").refused(403, "queue");
    consumer.send(&format!("POST /v1/ack?token={}", estate.lease), "").refused(409, "stale");
    assert_eq!(consumer.lease("own").1["sender"], "acme");
    let monitor = estate.holder("--role monitor --queue own");
    assert_eq!(monitor.column("/v1/queues", "queue"), json!(["own"]));
    assert!(!monitor.send("GET /metrics", "").text.contains("classified"));
    estate.site.attempt(&words("tokens create t --role admin --queue q"), "").refused(1, &["cannot be pinned"]);
}

#[test]
fn the_first_token_closes_the_server_and_revoking_the_last_does_not_open_it() {
    let (site, _server, client) = serving(&[], "");
    let status = |client: &Client| client.send("GET /v1/queues", "").status;
    assert_eq!(status(&client), 200);
    let token = site.run(&words("tokens create first --role admin"), "");
    eventually("it is closed", || status(&client) == 401);
    assert_eq!(status(&client.bearing(&token).with("host", "queue.example")), 200);
    site.attempt(&words("tokens create first --role admin"), "").refused(1, &["already has"]);
    let stored = ["msgt.db", "msgt.db-wal"].map(|file| std::fs::read(site.path(file)).unwrap()).concat();
    assert!(!String::from_utf8_lossy(&stored).contains(&token[5..40]));

    site.run(&words("tokens revoke first"), "");
    eventually("it is refused", || status(&client.bearing(&token)) == 401);
    assert_eq!(status(&client), 401);
    assert_ne!(column(&site, "tokens list", "revoked_at"), ["null"]);
}

#[test]
fn a_long_poll_ends_with_the_access_that_it_began_under() {
    let (site, _server, client) = serving(&[], "");
    let waiting = |headers: &str| {
        let poll = client.begin("POST /v1/dequeue?queue=q&wait=100", &format!("{headers}\r\n"));
        // Nothing shows that a poll has begun, so a later one is waited out.
        let later = client.begin("POST /v1/dequeue?queue=other&wait=0.3", &format!("{headers}\r\n"));
        assert!(rest_of(later).starts_with("HTTP/1.1 200"));
        poll
    };
    let anonymous = waiting("");
    let token = site.run(&words("tokens create reader --role consume"), "");
    assert!(rest_of(anonymous).starts_with("HTTP/1.1 401"));

    let revoked = waiting(&format!("authorization: Bearer {}\r\n", token.trim()));
    site.run(&words("tokens revoke reader"), "");
    eventually("it is refused", || client.bearing(&token).send("GET /v1/session", "").status == 401);
    site.run(&words("enqueue q"), "classified");
    assert!(rest_of(revoked).starts_with("HTTP/1.1 401"));
    eventually("it is ready", || column(&site, "messages list", "state") == ["ready"]);
    assert_eq!(column(&site, "messages list", "attempts"), ["0"]);
}

#[test]
fn basic_authentication_takes_the_token_as_its_password() {
    let site = Site::new(&[]);
    let token = site.run(&words("tokens create old --role produce"), "");
    let mut server = Server::start(&site);
    let challenges = |line| {
        let headers = Client::of(&server).send(line, "").headers;
        json!(headers.get_all("www-authenticate").iter().map(|it| it.to_str().unwrap()).collect::<Vec<_>>())
    };
    assert_eq!(challenges("POST /v1/enqueue?queue=q"), json!([r#"Basic realm="msgt""#, r#"Bearer realm="msgt""#]));
    assert_eq!(challenges("GET /v1/session"), json!([r#"Bearer realm="msgt""#]));
    server.url = format!("http://anyone:{}@{}", token.trim(), server.address());
    assert_eq!(Client::of(&server).ok("GET /v1/session", "")["token"]["name"], "old");
}

#[test]
fn without_tokens_other_sites_and_hosts_are_refused() {
    let (_site, server, client) = serving(&[], "");
    for (name, value) in [
        ("origin", "https://elsewhere.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("host", "rebound.example"),
        ("host", "localhost.example:8470"),
    ] {
        client.with(name, value).send("POST /v1/enqueue?queue=q", "").refused(403, "forbidden");
    }
    client.with("host", "rebound.example").send("GET /", "").refused(403, "localhost");
    assert_eq!(client.column("/v1/messages", "id"), json!([]));
    for (name, value) in [("origin", server.url.as_str()), ("sec-fetch-site", "same-origin"), ("host", "[::1]:8470")] {
        client.with(name, value).ok("POST /v1/enqueue?queue=q&value_chain=7", "");
    }
    assert_eq!(client.ok("GET /v1/session", "")["value_chains"], json!([7]));
}
