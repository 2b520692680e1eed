//! Typing is never lost, and what it would do can be seen before it is saved.

use serde_json::json;

use super::browser::Browser;
use super::desk::{Desk, run};

#[test]
#[ignore = "needs Chromium"]
fn on_one_server() {
    run(
        Desk::local,
        &[
            a_refused_save_shows_within_the_window,
            a_conflict_shows_both_versions_and_keeps_the_typing,
            a_draft_is_not_dropped_unasked,
            a_doubtful_key_gets_a_warning_and_a_large_precedence_keeps_its_digits,
            a_rule_is_previewed_by_partner_before_it_is_saved,
        ],
    );
}

#[test]
#[ignore = "needs Chromium, openssl and PostgreSQL"]
fn on_two_nodes_through_https() {
    run(
        Desk::cluster,
        &[a_conflict_shows_both_versions_and_keeps_the_typing, a_rule_is_previewed_by_partner_before_it_is_saved],
    );
}

fn a_refused_save_shows_within_the_window(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.Set", "{fields: {}}", json!({}));
    desk.open(browser, "rules/1", "Rule 1");
    browser.resize(1280, 600);
    browser.fill("config", "{feilds: {}}");
    browser.click("Save rule");
    assert_eq!(browser.tone_of("did you mean fields"), "bad");
}

fn a_conflict_shows_both_versions_and_keeps_the_typing(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.Set", "{fields: {}}", json!({}));
    desk.open(browser, "rules/1", "Rule 1");
    browser.fill("config", "{fields: {mine: 1}}");
    desk.client.ok("PATCH /v1/rules/1", r#"{"config": "{fields: {theirs: 1}}", "precedence": 7}"#);
    browser.click("Save rule");
    browser.sees("Rule 1 was changed meanwhile");
    browser.sees("{fields: {theirs: 1}}\t{fields: {mine: 1}}");
    browser.photograph("conflict");
    browser.click("Cancel");
    assert_eq!(browser.value("config"), "{fields: {mine: 1}}");
    ["Save rule", "Save my fields over theirs"].iter().for_each(|button| browser.click(button));
    browser.sees("Rule 1 is saved");
    let saved = desk.client.ok("GET /v1/rules/1", "");
    assert_eq!((&saved["config"], &saved["precedence"]), (&json!("{fields: {mine: 1}}"), &json!(7)));

    browser.fill("description", "still wanted");
    desk.client.ok("DELETE /v1/rules/1", "");
    ["Save rule", "Save as a new rule"].iter().for_each(|button| browser.click(button));
    browser.sees("Rule 2 is saved");
    assert_eq!(desk.client.column("/v1/rules", "description"), json!(["still wanted"]));
}

fn a_draft_is_not_dropped_unasked(desk: &mut Desk, browser: &mut Browser) {
    let id = desk.enqueue("queue=q", "1250");
    desk.open(browser, "rules", "No rules yet");
    browser.click("New rule");
    browser.fill("config", "typed");
    browser.agrees = false;
    browser.click("Queues");
    browser.back();
    while browser.questions < 2 || browser.evaluate("location.hash.includes('rules/new')") != true {
        browser.sees("New rule");
    }
    browser.evaluate("location.reload()");
    assert_eq!(browser.value("config"), "typed");
    assert_eq!(browser.questions, 3);

    browser.agrees = true;
    browser.visit(&format!("messages/{id}"), "Audit trail");
    browser.click("Correct…");
    browser.fill("payload", "12.50");
    browser.agrees = false;
    (0..3).for_each(|_| browser.press("Escape"));
    assert_eq!(browser.value("payload"), "12.50");
    assert_eq!(browser.questions, 7);
}

fn a_doubtful_key_gets_a_warning_and_a_large_precedence_keeps_its_digits(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.Set", "{fields: {}}", json!({"precedence": 9_007_199_254_740_993_i64}));
    desk.open(browser, "rules", "9007199254740993");
    browser.click("std.Set #1");
    assert_eq!(browser.value("precedence"), "9007199254740993");
    browser.fill("inbound_interface", "*");
    browser.sees("is no wildcard");
    browser.click("Save rule");
    assert_eq!(browser.tone_of("is no wildcard"), "warn");
    browser.sees("Save rule 1 all the same?");
}

fn a_rule_is_previewed_by_partner_before_it_is_saved(desk: &mut Desk, browser: &mut Browser) {
    for (sender, net) in [("acme", "12.50"), ("acme", "0"), ("globex", "\"n/a\""), ("initech", "1")] {
        desk.enqueue(&format!("queue=q&sender={sender}&inbound_interface=Order"), format!(r#"{{"net":{net}}}"#));
    }
    desk.open(browser, "rules/new", "Choose a class");
    browser.fill("transform_class", "std.Jq");
    browser.fill("config", "{program: 'select(.net != 0) | .net |= (if . > 1 then . + 1 else . end)'}");
    browser.click("Preview");
    assert_eq!(browser.tone_of("Of 4 kept submissions, 1 would fail, 1 would vanish, 1 would change."), "bad");
    let cells =
        "[...document.querySelectorAll('tbody tr')].map(row => [...row.cells].map(it => it.innerText).join(' '))";
    assert_eq!(browser.evaluate(cells), json!(["acme 0 1 1 0 0", "globex 1 0 0 0 0", "initech 0 0 0 0 1"]));
    browser.sees("13.5");
    browser.photograph("preview");
    browser.fill("inbound_interface", "Invoice");
    browser.sees("The draft has changed");
    browser.click("Preview");
    browser.sees("none would change");
    assert_eq!(desk.client.column("/v1/rules", "id"), json!([]));
}
