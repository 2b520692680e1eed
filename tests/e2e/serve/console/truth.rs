//! What a page says is so, and nothing is cut off without a way on.

use serde_json::json;

use super::browser::Browser;
use super::desk::{Desk, run};

#[test]
#[ignore = "needs Chromium"]
fn outcomes_are_told_as_they_are() {
    run(
        Desk::local,
        &[
            an_empty_list_says_that_it_is_filtered,
            only_a_delivered_message_is_green,
            a_queue_that_refused_everything_says_so,
            the_playground_tells_of_every_failure,
            the_playground_runs_the_bytes_that_were_pasted_and_drops_old_results,
            a_trail_leads_to_the_revision_that_ran,
        ],
    );
}

#[test]
#[ignore = "needs Chromium"]
fn long_things_have_a_way_on() {
    run(Desk::local, &[a_long_diff_shows_what_differs, history_lint_and_misses_go_on, a_long_payload_goes_on]);
}

fn an_empty_list_says_that_it_is_filtered(desk: &mut Desk, browser: &mut Browser) {
    desk.enqueue("queue=q", "");
    desk.settle("q", "fail?reason=no&", 1);
    desk.open(browser, "messages?state=failed&error=other", "Nothing passes this filter");
    browser.lacks("Nothing has failed");
    browser.click("Clear");
    browser.sees("#1");
}

fn only_a_delivered_message_is_green(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.Filter", "{keep: '. != 1'}", json!({"transform_on": "Dequeue"}));
    ["1", "2", "3", "4"].iter().for_each(|payload| _ = desk.enqueue("queue=q", payload));
    desk.client.ok("POST /v1/messages/skip?id=2", "");
    desk.client.ok("POST /v1/submissions/3/replay", "");
    desk.drain("q");
    desk.open(browser, "messages", "#5");
    let badges = "[...document.querySelectorAll('td .badge')].map(it => `${it.innerText} ${it.classList[1]}`)";
    let wanted = ["Delivered good", "Delivered good", "Cancelled plain", "Skipped plain", "Filtered warn"];
    assert_eq!(browser.evaluate(badges), json!(wanted));
}

fn a_queue_that_refused_everything_says_so(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.Fail", "{message: 'no such partner'}", json!({}));
    (0..2).for_each(|_| _ = desk.enqueue("queue=q", ""));
    desk.open(browser, "queues", "Throughput");
    browser.click("2\nrefused");
    browser.sees("no such partner");
}

fn the_playground_tells_of_every_failure(desk: &mut Desk, browser: &mut Browser) {
    let round = "{paths: ['net'], places: 2}";
    desk.rule("std.Round", round, json!({"inbound_interface": "Order", "ports": "{error: 'inbox/errors'}"}));
    desk.rule("std.CsvToJson", "{split: true}", json!({"inbound_interface": "File"}));
    desk.rule("std.Round", round, json!({"inbound_interface": "File", "transform_on": "Dequeue"}));
    desk.open(browser, "playground", "Paste or upload");
    browser.fill("inbound_interface", "Order");
    browser.fill("payload", r#"{"net": "n/a"}"#);
    browser.click("Run");
    assert_eq!(browser.tone_of("1 message would fail and go to inbox/errors"), "bad");
    browser.lacks("would be delivered");

    browser.fill("inbound_interface", "File");
    browser.fill("payload", &format!("net\n{}thirtieth\n", "1\n".repeat(29)));
    browser.click("Run");
    assert_eq!(browser.tone_of("1 message would be stopped. 29 messages would be delivered."), "bad");
    browser.wait_until("/What fails[^]*thirtieth[^]*On Enqueue/.test(document.body.innerText)");
}

fn the_playground_runs_the_bytes_that_were_pasted_and_drops_old_results(desk: &mut Desk, browser: &mut Browser) {
    desk.open(browser, "playground", "Paste or upload");
    for (pasted, size) in [("a\r\nb\r\n", "6 bytes"), ("a\r\nb\nc\rd", "8 bytes")] {
        browser.paste("payload", pasted);
        browser.click("Run");
        browser.wait_until(&format!("document.querySelector('[aria-live] .payload').innerText.includes('{size}')"));
    }
    browser.fill("queue", &"q".repeat(1001));
    browser.sees("The message has changed since this run");
    browser.click("Run");
    assert_eq!(browser.tone_of("is no queue name"), "bad");
    browser.lacks("would be delivered");
}

fn a_trail_leads_to_the_revision_that_ran(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.Set", "{fields: {fee: 'then'}}", json!({}));
    desk.enqueue("queue=q", "{}");
    desk.client.ok("PATCH /v1/rules/1", r#"{"config": "{fields: {fee: 'now'}}"}"#);
    desk.open(browser, "messages/1", "Audit trail");
    browser.click("std.Set #1");
    browser.sees("Rule 1, as of revision 1");
    browser.sees("{fields: {fee: 'then'}}");
    browser.back();
    browser.click("Explain");
    browser.sees("two separate runs");
    browser.click("See what a replay would give.");
    browser.sees("as a replay would run it");
    browser.lacks("\"then\"");
}

fn a_long_diff_shows_what_differs(desk: &mut Desk, browser: &mut Browser) {
    let config = |end: &str| json!({"fields": {"note": "x".repeat(3000) + end}}).to_string();
    desk.rule("std.Set", &config("1250"), json!({}));
    desk.client.ok("PATCH /v1/rules/1", json!({"config": config("12.50")}).to_string());
    desk.open(browser, "history", "xxx12.50");
    browser.sees("xxx1250");
    browser.click("Show whole");
    browser.sees("Before");
}

fn history_lint_and_misses_go_on(desk: &mut Desk, browser: &mut Browser) {
    let insert = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 310)
        INSERT INTO message_transform (value_chain_id, transform_class, transform_on, precedence, inbound_interface)
        SELECT 1, 'acme.Missing' || i, 'Enqueue', i, 'order' FROM n";
    desk.site.sql(insert).unwrap();
    desk.open(browser, "history", "revision 310");
    for newest in [260, 210, 160, 110, 60, 10] {
        browser.click("Older");
        browser.sees(&format!("revision {newest},"));
    }
    browser.sees("revision 1,");
    browser.visit("rules", "310 findings");
    // On a slow machine lint comes late, and folded.
    browser.evaluate("document.querySelector('details')?.toggleAttribute('open')");
    (0..2).for_each(|_| browser.click("Show more"));
    browser.sees("acme.Missing310 #310");
    browser.visit("playground", "Paste or upload");
    browser.fill("inbound_interface", "Order");
    ["Run", "Show them all"].iter().for_each(|button| browser.click(button));
    (0..6).for_each(|_| browser.click("Show more"));
    browser.wait_until("document.querySelectorAll('.miss').length === 310");
}

fn a_long_payload_goes_on(desk: &mut Desk, browser: &mut Browser) {
    let lines: String = (1..=20_000).map(|number| format!("row number {number}.\n")).collect();
    desk.enqueue("queue=q", lines);
    desk.open(browser, "messages/1", "row number 300.");
    browser.click("Later");
    browser.sees("row number 301.");
    browser.fill("Go to line", "20000");
    browser.press("Enter");
    browser.sees("row number 20000.");
}
