//! The usual jobs, from start to end.

use serde_json::json;

use super::browser::Browser;
use super::desk::{Desk, ORDER, run, sign_in};
use crate::serve::{destination, source};

#[test]
#[ignore = "needs Chromium"]
fn on_one_server() {
    run(
        Desk::local,
        &[
            an_operator_signs_in_to_empty_pages_that_say_what_to_do,
            an_integrator_explains_a_message_and_mends_a_rule,
            the_first_page_maps_the_flow_and_offers_remedies,
            the_map_follows_a_forward,
            markup_is_shown_as_text_on_every_page,
        ],
    );
}

fn an_operator_signs_in_to_empty_pages_that_say_what_to_do(desk: &mut Desk, browser: &mut Browser) {
    let token = desk.use_token("operations", "--role admin --value-chain 7");
    browser.open(&desk.servers[0].url);
    sign_in(browser, "msgt_wrong");
    browser.sees("unknown or revoked");
    assert_eq!(browser.accessibility_faults(), json!([]));
    sign_in(browser, &token);
    browser.sees("No queues yet");
    for (page, text) in [
        ("Messages", "No messages are kept"),
        ("Journal", "Nothing in the journal"),
        ("Rules", "No rules yet"),
        ("History", "No changes yet"),
    ] {
        browser.click(page);
        browser.sees(text);
    }
    browser.visit("messages/5", "here is no message 5");
    let backgrounds = ["light", "dark"].map(|scheme| {
        browser.prefer(scheme);
        browser.evaluate("getComputedStyle(document.documentElement).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
    browser.click("Sign out");
    browser.sees("Access token");
}

fn an_integrator_explains_a_message_and_mends_a_rule(desk: &mut Desk, browser: &mut Browser) {
    desk.trade();
    desk.open(browser, "playground", "Paste");
    for (name, text) in [("inbound_interface", "Order"), ("inbound_interface_version", "1.0"), ("payload", ORDER)] {
        browser.fill(name, text);
    }
    browser.click("Run");
    for text in ["1249.51", "************1111", "Inbound interface version must be 1, and is 1.0", r#""price": 4.10"#] {
        browser.sees(text);
    }
    browser.photograph("playground");
    browser.click("std.Set #3");
    browser.sees("Rule 3");
    browser.fill("inbound_interface_version", "1.0");
    browser.click("Save rule");
    browser.sees("Rule 3 is saved");
    assert_eq!(desk.client.ok("GET /v1/rules/3", "")["inbound_interface_version"], "1.0");
    ["Delete…", "Delete"].iter().for_each(|button| browser.click(button));
    browser.sees("3 of 3 rules");
}

fn the_first_page_maps_the_flow_and_offers_remedies(desk: &mut Desk, browser: &mut Browser) {
    let connectors = [
        source("inbox/Orders", "folder", "name = 'acme-orders'\ninput = 'in'"),
        destination("outbox/Acks", "folder", "name = 'acme-acks'\npath = 'out'"),
        destination("outbox/Invoices", "folder", "name = 'accounting'\npath = 'invoices'"),
    ];
    desk.restart(&connectors.concat());
    std::fs::remove_dir_all(desk.site.path("invoices")).unwrap();
    desk.site.write("invoices", "a file where the folder was");
    desk.trade();
    desk.rule(
        "std.Route",
        "{routes: {ack: 'true'}, copy: true}",
        json!({"precedence": 40, "ports": "{ack: 'outbox/Acks'}"}),
    );
    crate::serve::await_connectors(&desk.site, &["down", "up", "up"]);
    browser.open(&desk.servers[0].url);
    for text in [
        "The destination accounting",
        "2 messages in inbox/Orders",
        "acme-orders",
        "4.8/min in",
        "Port ack of std.Route",
    ] {
        browser.sees(text);
    }
    browser.resize(1280, 960);
    browser.photograph("overview");
    browser.click("Retry…");
    browser.sees("Retry 2 failed messages?");
    browser.click("Retry");
    browser.sees("2 messages were made ready again");
    assert_eq!(desk.client.column("/v1/messages?state=failed", "error"), json!(["Credit limit exceeded"]));

    ["Replay…", "Replay"].iter().for_each(|button| browser.click(button));
    assert_eq!(browser.tone_of("0 of 1 submission queued; 1 refused again"), "bad");
    desk.client.ok("DELETE /v1/rules/1", "");
    ["Replay…", "Replay"].iter().for_each(|button| browser.click(button));
    browser.sees("1 of 1 submission queued.");
    browser.lacks("1 submission in inbox/Orders");
    browser.click("Pause acme-orders");
    crate::serve::await_connectors(&desk.site, &["down", "paused", "up"]);
}

fn the_map_follows_a_forward(desk: &mut Desk, browser: &mut Browser) {
    desk.restart(&destination("inbox/Mixed", "queue", "to = 'erp/Orders'"));
    crate::serve::await_connectors(&desk.site, &["up"]);
    browser.open(&desk.servers[0].url);
    browser.sees("to erp/Orders");
    browser.sees("Forwarded from inbox/Mixed");
}

fn markup_is_shown_as_text_on_every_page(desk: &mut Desk, browser: &mut Browser) {
    const MARKUP: &str =
        "</textarea></pre><img class=planted src=x onerror=planted=1><script>planted=1</script><b class=planted>&amp;";
    let client = &desk.client;
    let config = json!({"fields": {"note": MARKUP}}).to_string();
    let rule =
        json!({"transform_class": "std.Set", "transform_on": "Enqueue", "config": config, "description": MARKUP});
    client.ok("POST /v1/rules", rule.to_string());
    client.ok(
        "POST /v1/rules?no_check=true",
        json!({"transform_class": MARKUP, "transform_on": "Enqueue", "inbound_interface": MARKUP}).to_string(),
    );
    let message =
        |payload: String| json!({"payload": payload, "queue": MARKUP, "sender": MARKUP, "metadata": {MARKUP: MARKUP}});
    let messages = [message(json!({MARKUP: MARKUP}).to_string()), message(MARKUP.to_owned())];
    client.send("POST /v1/enqueue/batch", json!({"messages": messages}).to_string());
    let queue: String = MARKUP.bytes().map(|byte| format!("%{byte:02X}")).collect();
    client.ok(&format!("POST /v1/fail?reason={queue}&token={}", client.lease(&queue).0), "");

    desk.open(browser, "playground", "Paste");
    let filtered = format!("messages?queue={queue}");
    for page in [
        "messages",
        &filtered,
        "messages/1",
        "queues",
        "overview",
        "search?text=planted",
        "journal",
        "rules",
        "rules/1",
        "rules/2",
        "history",
        "playground?message=1",
        "journal/2",
    ] {
        browser.visit(page, MARKUP);
        assert_eq!(
            browser.evaluate("[document.querySelectorAll('.planted').length, typeof planted]"),
            json!([0, "undefined"]),
            "{page}"
        );
    }
    browser.photograph("markup");
    browser.click("Correct…");
    browser.wait_until(&format!("document.querySelector('textarea').value === {}", json!(MARKUP)));
}
