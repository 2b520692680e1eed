//! References, searches, expectations and batches, by HTTP and by command.

use serde_json::json;

use super::serving;
use crate::cli::{add_rule, words};

#[test]
fn an_invoice_is_followed_through_its_batch_to_its_answer() {
    let (site, _server, client) = serving(&[], "");
    add_rule(&site, "std.Expect --on Dequeue", "{name: 'ack', by: ['no'], within: '1ms'}");
    let queue = client.ok("POST /v1/queues/set?queue=q&batch_wait=3600&batch_by=sender&depends_on=items", "");
    assert_eq!([&queue["batch_wait_ms"], &queue["depends_on"]], [&json!(3_600_000), &json!(["items"])]);
    client.send("POST /v1/queues/set?queue=items&depends_on=q", "").refused(400, "for ever");
    client.send("POST /v1/queues/set?queue=q&batch_size=many", "").refused(400, "`batch_size` is `many`");
    client.ok("POST /v1/enqueue?queue=q&reference=po%3DA7", r#"{"no":1}"#);
    let second = json!({"payload": r#"{"no":2,"note":"Dock 4"}"#, "references": {"po": ["B8", "B9"]}});
    client.ok("POST /v1/enqueue/batch?queue=q", json!({"messages": [second]}).to_string());

    assert_eq!(client.column("/v1/batches", "members"), json!([2]));
    assert!(site.run(&words("messages list --reference po=b9"), "").contains("waiting (in batch 3)"));
    assert_eq!(client.ok("GET /v1/search?text=dock", "")["messages"][0]["references"], json!({"po": ["B8", "B9"]}));
    assert_eq!(client.ok("POST /v1/queues/flush?queue=q", "")["count"], 1);
    client.ok(&format!("POST /v1/release?token={}", client.lease("q").0), "");
    site.attempt(&words("messages skip --reference po=A7"), "").refused(2, &["batch 3 has been tried"]);
    assert_eq!(site.run(&words("dequeue q"), "").lines().count(), 2);

    assert_eq!(client.column("/v1/expectations", "key"), json!([["1"], ["2"]]));
    assert!(
        client
            .send("GET /metrics", "")
            .text
            .contains(r#"msgt_expectations{value_chain="1",queue="q",state="overdue"} 2"#)
    );
    assert_eq!(client.ok("GET /v1/messages/1", "")["expectations"][0]["state"], "overdue");
    let trace = client.ok("GET /v1/trace?reference=A7", "");
    let events: Vec<_> = trace["entries"].as_array().unwrap().iter().map(|entry| &entry["event"]).collect();
    assert_eq!(events, ["received", "queued", "delivered", "expected", "overdue"]);
    client.send("POST /v1/expectations/close", "").refused(400, "say which");
    assert_eq!(client.ok("POST /v1/expectations/close?id=1", "")["count"], 1);
    site.attempt(&words("expectations close --overdue"), "").refused(2, &["close 1 expectation", "--yes"]);
    assert_eq!(site.run(&words("expectations close 2"), ""), "1 expectation closed\n");
    site.attempt(&words("trace po=none"), "").refused(1, &["msgt search"]);

    let lifted = site.run(&words("queues set q --batch-wait 0"), "");
    assert!(!lifted.contains("Batch") && lifted.contains("items"), "{lifted}");
}
