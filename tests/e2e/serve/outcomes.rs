//! Listings, `show` and the metrics tell a message that a rule filtered from one that was delivered.

use serde_json::json;

use super::serving;
use crate::cli::{add_rule, column, words};

#[test]
fn an_order_that_vanished_is_found_with_its_rule() {
    let (site, _server, client) = serving(&[], "");
    add_rule(&site, "std.Jq --on Dequeue", "{program: '.dept = first(.refs[])'}");
    site.run(&["enqueue", "q", "--lines"], [r#"{"refs":[]}"#, r#"{"refs":[7]}"#, "{}"].join("\n"));
    site.run(&words("messages skip 3"), "");
    assert_eq!(client.ok("POST /v1/dequeue?queue=q&max=1", "")["filtered"], json!([1]));
    site.run(&words("dequeue q"), "");

    assert_eq!(column(&site, "messages list", "outcome"), ["filtered", "delivered", "skipped"]);
    assert_eq!(column(&site, "messages list --outcome filtered", "filtered_by"), ["1"]);
    for command in ["messages list --outcome filtered", "messages show 1"] {
        assert!(site.run(&words(command), "").contains("done (filtered by rule 1)"), "{command}");
    }
    site.attempt(&words("messages list --outcome lost"), "").refused(2, &["delivered", "queued"]);
    for (outcome, id) in [("filtered", 1), ("delivered", 2), ("skipped", 3)] {
        assert_eq!(client.ok(&format!("GET /v1/messages?outcome={outcome}"), "")["messages"][0]["id"], id);
    }
    assert_eq!(client.ok("GET /v1/messages/1", "")["trail"][0]["filtered_by"], 1);

    let metrics = client.send("GET /metrics", "").text;
    for sample in [
        r#"msgt_done_messages{value_chain="1",queue="q",outcome="filtered"} 1"#,
        r#"msgt_done_messages{value_chain="1",queue="q",outcome="skipped"} 1"#,
        r#"msgt_done_messages{value_chain="1",queue="q",outcome="delivered"} 1"#,
        r#"msgt_rule_runs_total{value_chain="1",rule="1",class="std.Jq",stage="Dequeue",outcome="filtered"} 1"#,
    ] {
        assert!(metrics.contains(sample), "{sample} is not in {metrics}");
    }
}
