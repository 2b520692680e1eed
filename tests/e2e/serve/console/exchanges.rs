//! Finding an order, following it, and seeing who did what.

use serde_json::json;

use super::browser::Browser;
use super::desk::{Desk, run};
use crate::cli::{eventually, words};

#[test]
#[ignore = "needs Chromium"]
fn on_one_server() {
    run(Desk::local, &[one_box_finds_anything, overdue_answers_and_open_batches_have_their_remedies]);
}

#[test]
#[ignore = "needs Chromium, openssl and PostgreSQL"]
fn on_two_nodes_through_https() {
    run(Desk::cluster, &[one_box_finds_anything, history_and_trail_name_who_did_it]);
}

/// The senders' ids or file names of what a search finds.
fn search(browser: &mut Browser, text: &str) -> serde_json::Value {
    browser.fill("Search", text);
    browser.press("Enter");
    browser.wait_until(&format!("document.querySelector('main [name=text]').value === {}", json!(text)));
    found(browser)
}

fn found(browser: &mut Browser) -> serde_json::Value {
    browser.wait_until("[...document.querySelectorAll('tbody td:nth-child(4) > :first-child')].map(it => it.innerText)")
}

fn one_box_finds_anything(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.Set", "{fields: {a: 1}}", json!({}));
    let order = desk.enqueue("queue=orders&sender=acme&id=PO-1&reference=po%3DAB4500", r#"{"to": "Hex Bolts Ltd"}"#);
    desk.settle("orders", "ack?", 1);
    desk.enqueue("queue=invoices&sender=erp&id=INV-7&reference=po%3DAB4500", "{}");
    desk.enqueue("queue=orders&sender=globex&file_name=March.csv", "hex   bolts, and no JSON");
    desk.open(browser, "overview", "Flow");
    assert_eq!(search(browser, "inv-7"), json!(["INV-7"]));
    assert_eq!(search(browser, "march.CSV"), json!(["March.csv"]));
    browser.sees("Refused");
    assert_eq!(search(browser, &format!("#{order}")), json!(["PO-1"]));
    assert_eq!(search(browser, " HEX bolts "), json!(["March.csv", "PO-1"]));
    browser.fill("sender", "acme");
    browser.press("Enter");
    browser.wait_until("location.hash.includes('sender=acme')");
    assert_eq!(found(browser), json!(["PO-1"]));
    browser.select("since", "2999-01-01T00:00");
    browser.click("Find");
    browser.sees("Nothing was found");

    assert_eq!(search(browser, "ab 4500"), json!(["INV-7", "PO-1"]));
    browser.click("po AB4500");
    browser.sees("Trace of po=AB4500");
    browser.photograph("trace");
    let events = "[...document.querySelectorAll('.timeline > li b')].map(it => it.innerText)";
    assert_eq!(browser.evaluate(events), json!(["Received", "Queued", "Delivered", "Received", "Queued", "Ready"]));
}

fn overdue_answers_and_open_batches_have_their_remedies(desk: &mut Desk, browser: &mut Browser) {
    let expect = json!({"inbound_queue_name": "orders", "ports": "{overdue: 'alerts'}"});
    desk.rule("std.Expect", "{name: 'response', by: ['po'], within: '1ms'}", expect);
    desk.site.run(&words("queues set invoices --batch-size 100 --batch-wait 1h"), "");
    desk.enqueue("queue=orders", r#"{"po": "4500"}"#);
    (0..3).for_each(|_| _ = desk.enqueue("queue=invoices", "{}"));
    let states = || desk.client.column("/v1/expectations?id=1", "state");
    eventually("it is overdue", || states() == json!(["overdue"]));
    desk.open(browser, "messages/1", "response (4500)");
    browser.visit("overview", "response (4500)");
    browser.sees("3 messages wait in invoices");
    assert_eq!(browser.accessibility_faults(), json!([]));
    browser.photograph("exchanges");
    ["Close…", "Close"].iter().for_each(|button| browser.click(button));
    browser.sees("1 expectation closed");
    assert_eq!(states(), json!(["closed"]));
    ["Send now…", "Send now"].iter().for_each(|button| browser.click(button));
    browser.sees("1 batch of invoices is due now");
    assert_eq!(desk.drain("invoices").len(), 3);
}

fn history_and_trail_name_who_did_it(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.Set", "{fields: {}}", json!({}));
    desk.client.ok("PUT /v1/resources/items.csv", "code");
    let mut command = desk.site.command(&words("rules disable 1"));
    assert!(command.env_remove("SUDO_USER").env("USER", "root").output().unwrap().status.success());
    let id = desk.enqueue("queue=q", "{}");
    desk.open(browser, "history", "revision 1, by token colleague");
    browser.sees("revision 2, by user root");
    browser.visit("resources/items.csv", "by token colleague");
    browser.visit(&format!("messages/{id}"), "Audit trail");
    ["Skip…", "Skip"].iter().for_each(|button| browser.click(button));
    browser.sees("Skipped\nby token olga");
}
