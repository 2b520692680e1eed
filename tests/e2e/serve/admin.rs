//! Rules, queues and types.

use serde_json::json;

use super::serving;

#[test]
fn a_rule_is_added_edited_removed_and_brought_back() {
    let (_site, _server, client) = serving(&[], "");
    let add = |members: &str| client.send("POST /v1/rules", format!(r#"{{"transform_class": "std.Set", {members}}}"#));
    add(r#""config": "{}""#).refused(400, "`transform_on` is missing");
    add(r#""transform_on": "Enqueue", "confg": """#).refused(400, "`Config`");
    add(r#""transform_on": "Enqueue", "config": "{feilds: {}}""#).refused(422, "`fields`");
    let rule =
        add(r#""TransformOn": "Enqueue", "inbound_interface_version": 1.10, "config": {"fields": {"fee":0.10}}"#)
            .json();
    assert_eq!(rule["inbound_interface_version"], "1.10");

    let edit = format!("PATCH /v1/rules/1?revision={}", rule["revision"]);
    client.ok(&edit, r#"{"inbound_interface_version": null, "precedence": 5}"#);
    client.send(&edit, r#"{"precedence": 6}"#).refused(409, "has changed");
    client.ok("POST /v1/enqueue?queue=q", "{}");
    assert_eq!(client.lease("q").1["payload"], r#"{"fee":0.10}"#);

    client.ok("DELETE /v1/rules/1", "");
    client.send("GET /v1/rules/1", "").refused(404, "no rule 1");
    assert_eq!(client.column("/v1/rules/history?rule=1", "action"), json!(["added", "changed", "removed"]));
    let back = client.ok(&format!("POST /v1/rules/1/revert?to={}", rule["revision"]), "");
    assert_eq!((&back["id"], &back["inbound_interface_version"]), (&json!(2), &json!("1.10")));
    client.ok("PATCH /v1/rules/2", back.to_string());
}

#[test]
fn a_file_of_rules_is_imported_whole_or_not_at_all() {
    let (_site, _server, client) = serving(&[], "");
    let sound = "ValueChainId;TransformOn;TransformClass;Config\n1;Enqueue;std.Set;{fields: {a: 1}}\n";
    client.send("POST /v1/rules/import", format!("{sound}1;Dequeue;std.Sett;\n")).refused(422, "line 3");
    assert_eq!(client.ok("POST /v1/rules/import?dry_run=true", sound)["changes"][0]["action"], "added");
    assert_eq!(client.column("/v1/rules", "id"), json!([]));
    client.ok("POST /v1/rules/import", sound);
    for format in ["csv", "json", "toml"] {
        let file = client.send(&format!("GET /v1/rules/export?format={format}"), "").text;
        assert_eq!(
            client.ok(&format!("POST /v1/rules/import?format={format}"), file),
            json!({"changes": [], "unchanged": 1})
        );
    }
}

#[test]
fn a_table_is_replaced_while_messages_flow_unless_that_would_stop_a_rule() {
    let (site, _server, client) = serving(&[], "");
    let put = |table: &str| client.send("PUT /v1/resources/tables%2Fitems.csv", table);
    put("code,sku\n7,A");
    let config = "{paths: ['id'], table: 'tables/items.csv', column: 'sku'}";
    site.run(&["rules", "add", "std.Lookup", "--on", "Enqueue", "--config", config], "");
    for (table, status, sku) in
        [("code,sku\n7,B", 200, "B"), ("code,sku\n7,C\n7,D", 400, "B"), ("sku;code\nE;7", 200, "E")]
    {
        assert_eq!(put(table).status, status);
        client.ok("POST /v1/enqueue?queue=q", r#"{"id":7}"#);
        assert_eq!(client.lease("q").1["payload"], json!({"id": sku}).to_string());
    }
    assert_eq!(client.column("/v1/resources?history=true", "revision"), json!([1, 2, 3]));
    assert_eq!(client.send("GET /v1/resources/tables%2Fitems.csv?revision=1", "").text, "code,sku\n7,A");
    client.send("DELETE /v1/resources/tables", "").refused(400, "it would stop rule 1");
}

#[test]
fn a_queue_is_configured_and_paused() {
    let (_site, _server, client) = serving(&[], "");
    client.send("POST /v1/queues/pause?queue=q", "").refused(404, "no queue");
    let queue = client.ok("POST /v1/queues/set?queue=q&lease=5m&max_attempts=9", "");
    assert_eq!([&queue["lease_ms"], &queue["max_attempts"], &queue["backoff_ms"]], [300_000, 9, 10_000]);
    client.ok("POST /v1/queues/pause?queue=q", "");
    client.ok("POST /v1/enqueue?queue=q", "x");
    assert_eq!(client.ok("POST /v1/dequeue?queue=q", "")["deliveries"], json!([]));
    client.ok("POST /v1/queues/resume?queue=q", "");
    assert_eq!(client.lease("q").1["payload"], "x");
}

#[test]
fn types_are_kept_and_classes_name_no_path() {
    let (_site, _server, client) = serving(&["order-pricing"], "");
    client.send("PUT /v1/types/Order", r#"{"type": 5}"#).refused(400, "");
    client.ok("PUT /v1/types/a%2Fb", r#"{"type": "object"}"#);
    assert_eq!(client.column("/v1/types", "name"), json!(["a/b"]));
    client.ok("DELETE /v1/types/a%2Fb", "");
    assert_eq!(client.column("/v1/types", "name"), json!([]));
    let libraries = client.column("/v1/classes", "library").to_string();
    assert!(libraries.contains("order_pricing") && !libraries.contains('/'), "{libraries}");
}

#[test]
fn of_edits_that_race_from_one_revision_only_one_is_saved() {
    let (_site, _server, client) = serving(&[], "");
    let rule = json!({"transform_class": "std.Jq", "transform_on": "Enqueue", "config": "{program: '.'}"});
    let line = format!("PATCH /v1/rules/1?revision={}", client.ok("POST /v1/rules", rule.to_string())["revision"]);
    let edit = |number: u8| {
        let body = json!({"precedence": number}).to_string();
        client.begin(&line, &format!("content-length: {}\r\n\r\n{body}", body.len()))
    };
    let mut statuses = [1, 2, 3, 4, 5, 6].map(edit).map(|it| super::client::rest_of(it)[9..12].to_owned());
    statuses.sort();
    assert_eq!(statuses, ["200", "409", "409", "409", "409", "409"]);
}
