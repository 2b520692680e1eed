//! No click sends an order twice, loses a correction or undoes a colleague's work.

use serde_json::json;

use super::browser::Browser;
use super::desk::{Case, Desk, run, sign_in};
use crate::serve::Client;

const CASES: &[Case] = &[
    a_routed_order_is_delivered_as_corrected,
    a_correction_warns_that_the_partner_has_resent,
    one_row_is_corrected_alone_and_a_replay_says_what_it_repeats,
    a_correction_that_fails_or_is_empty_says_so,
    a_dialog_names_its_subject_and_closes_with_its_page,
    retry_takes_only_the_messages_that_it_counted,
    a_rule_is_not_saved_by_accident,
    a_stale_restore_is_refused,
    a_deleted_rule_is_restored_once,
    a_revoked_token_ends_the_session_and_leaves_nothing,
];

#[test]
#[ignore = "needs Chromium"]
fn on_one_server() {
    run(Desk::local, CASES);
}

#[test]
#[ignore = "needs Chromium, openssl and PostgreSQL"]
fn on_two_nodes_through_https() {
    run(Desk::cluster, CASES);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_two_edits_through_two_servers_one_is_refused() {
    let (site, database) =
        (message_transform_tests::Site::new(&[]), message_transform_tests::PostgresDatabase::create());
    site.write("msgt.toml", format!("db = '{}'", database.url()));
    let servers = [(); 2].map(|()| message_transform_tests::Server::start(&site));
    let clients = servers.each_ref().map(Client::of);
    crate::cli::add_rule(&site, "std.Set --on Enqueue", "{fields: {}}");
    let mut revisions = [clients[0].ok("GET /v1/rules/1", "")["revision"].take(), json!(0)];
    for round in 0..20 {
        let lines = [
            format!("PATCH /v1/rules/1?revision={}", revisions[0]),
            format!("PUT /v1/resources/a?revision={}", revisions[1]),
        ];
        for (line, revision) in lines.iter().zip(&mut revisions) {
            let edit = |at: usize| clients[at].send(line, json!({"description": format!("{round} {at}")}).to_string());
            let mut answers =
                std::thread::scope(|scope| [0, 1].map(|at| scope.spawn(move || edit(at))).map(|it| it.join().unwrap()));
            answers.sort_by_key(|answer| answer.status);
            answers[1].refused(409, "has changed");
            let saved = answers[0].json();
            *revision = saved.get("revision").unwrap_or(&saved["resources"][0]["revision"]).clone();
        }
    }
    assert_eq!(clients[1].column("/v1/rules/history", "revision").as_array().unwrap().len(), 21);
}

/// Types a correction, and has the console say what it would do.
fn check_correction(browser: &mut Browser, button: &str, payload: &str) {
    browser.click(button);
    browser.fill("payload", payload);
    browser.click("Check");
}

fn a_routed_order_is_delivered_as_corrected(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.Route", "{routes: {erp: 'true'}}", json!({"ports": "{erp: 'erp'}"}));
    desk.open(browser, "overview", "Overview");
    for (button, verb) in [("Correct…", "Correct"), ("Correct the original…", "Replay")] {
        let id = desk.enqueue("queue=q", r#"{"net":1250}"#);
        browser.visit(&format!("messages/{id}"), "Audit trail");
        check_correction(browser, button, r#"{"net":12.50}"#);
        browser.sees(&format!("It cancels #{id}"));
        browser.click(verb);
        browser.sees(&format!("Queued 1 message in erp. Cancelled #{id}."));
        assert_eq!(desk.drain("erp"), [r#"{"net":12.50}"#]);
    }
}

fn a_correction_warns_that_the_partner_has_resent(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.Set", "{fields: {a: 1}}", json!({}));
    let [refused, _] = ["no JSON", "{}"].map(|payload| desk.enqueue("queue=q&sender=acme&id=PO-1", payload));
    desk.client.send(&format!("POST /v1/submissions/{refused}/correct"), "{}").refused(409, "duplicate");
    desk.open(browser, &format!("journal/{refused}"), "Original");
    check_correction(browser, "Correct…", r#"{"late":1}"#);
    assert_eq!(browser.tone_of("has sent this id again since"), "bad");
    browser.click("Replay");
    browser.sees("Nothing was queued");
    assert_eq!(desk.drain("q"), [r#"{"a":1}"#]);
    browser.tick("again");
    browser.click("Replay");
    browser.sees("Queued 1 message in q");
}

fn one_row_is_corrected_alone_and_a_replay_says_what_it_repeats(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.CsvToJson", "{split: true}", json!({"ports": "{error: 'errors'}"}));
    desk.enqueue("queue=q", "id,net\na,1\nb,12,50\nc,3\n");
    let ids = desk.client.column("/v1/messages", "id");
    assert_eq!(desk.drain("q").len(), 2);
    desk.open(browser, "overview", "1 message in errors");
    ["Show", &format!("#{}", ids[1])].iter().for_each(|link| browser.click(link));
    browser.sees("Line 3 has the error");
    browser.click("Replay…");
    assert_eq!(browser.tone_of(&format!("It repeats #{}, #{}", ids[0], ids[2])), "warn");
    browser.sees(&format!("It cancels #{}", ids[1]));
    browser.photograph("replay");
    browser.click("Cancel");
    check_correction(browser, "Correct…", "b,12.50");
    browser.sees("It queues 1 message in q.");
    browser.lacks("It repeats");
    browser.click("Correct");
    browser.sees("Corrected");
    assert_eq!(desk.drain("q"), [r#"{"id":"b","net":"12.50"}"#]);
}

fn a_correction_that_fails_or_is_empty_says_so(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.Round", "{paths: ['net'], places: 2}", json!({"ports": "{error: 'errors'}", "precedence": 1}));
    desk.rule("std.Filter", "{keep: '.net > 0'}", json!({}));
    let id = desk.enqueue("queue=q", r#"{"net":"n/a"}"#);
    desk.open(browser, &format!("journal/{id}"), "Original");
    check_correction(browser, "Correct…", "");
    assert_eq!(browser.tone_of("The correction is empty"), "bad");
    browser.fill("payload", r#"{"net":"still"}"#);
    browser.click("Check");
    assert_eq!(browser.tone_of("1 would fail and go to an error port"), "bad");
    browser.click("Replay");
    assert_eq!(browser.tone_of("1 failed, and went to an error port"), "bad");
    check_correction(browser, "Correct the original…", r#"{"net":0}"#);
    browser.click("Replay");
    assert_eq!(browser.tone_of("Nothing was queued"), "warn");
}

fn a_dialog_names_its_subject_and_closes_with_its_page(desk: &mut Desk, browser: &mut Browser) {
    let [first, second] = ["a", "b"].map(|payload| desk.enqueue("queue=q", payload));
    [1, 2].iter().for_each(|precedence| _ = desk.rule("std.Set", "{fields: {}}", json!({"precedence": precedence})));
    desk.open(browser, "overview", "Flow");
    for (pages, button, title) in [
        (
            [first, second].map(|id| (format!("messages/{id}"), format!("Message {id}"))),
            "Skip…",
            format!("Skip message {second}?"),
        ),
        ([1, 2].map(|id| (format!("rules/{id}"), format!("Rule {id}"))), "Delete…", "Delete rule 2?".to_owned()),
    ] {
        pages.iter().for_each(|(page, text)| browser.visit(page, text));
        browser.click(button);
        browser.sees(&title);
        browser.back();
        browser.sees(&pages[0].1);
        browser.lacks(&title);
    }
    assert_eq!(desk.client.column("/v1/messages", "state"), json!(["ready", "ready"]));
}

fn retry_takes_only_the_messages_that_it_counted(desk: &mut Desk, browser: &mut Browser) {
    (0..12).for_each(|_| _ = desk.enqueue("queue=q", ""));
    // The nine that fail later are older, so that a bound on the id would not do.
    let older: Vec<String> = (0..9).map(|_| desk.client.lease("q").0).collect();
    desk.settle("q", "fail?reason=ERP+down&", 3);
    desk.open(browser, "messages?state=failed&error=erp", "ERP down");
    browser.click("Retry all…");
    browser.sees("Retry 3 failed messages?");
    browser.sees("state “failed”, error “erp”");
    older.iter().for_each(|token| _ = desk.client.ok(&format!("POST /v1/fail?reason=ERP+down&token={token}"), ""));
    browser.click("Retry");
    browser.sees("3 messages were made ready again");
    assert_eq!(desk.client.column("/v1/queues", "failed"), json!([9]));
}

fn a_rule_is_not_saved_by_accident(desk: &mut Desk, browser: &mut Browser) {
    desk.open(browser, "rules/new", "Choose a class");
    browser.fill("config", "{fields: {}}");
    browser.fill("inbound_interface", "Order");
    browser.fill("transform_class", "std.Set");
    browser.press("Enter");
    browser.fill("inbound_interface", "");
    browser.click("Save rule");
    browser.sees("every message of every partner");
    // Enter in the question does not agree either.
    browser.press("Enter");
    browser.wait_until("!document.querySelector('dialog')");
    assert_eq!(desk.client.column("/v1/rules", "id"), json!([]));
    ["Save rule", "Save"].iter().for_each(|button| browser.click(button));
    browser.sees("Rule 1 is saved");
}

fn a_stale_restore_is_refused(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.Set", "{fields: {a: 1}}", json!({}));
    desk.client.ok("PATCH /v1/rules/1", r#"{"config": "{fields: {a: 2}}"}"#);
    desk.open(browser, "history", "Changes");
    desk.client.ok("PATCH /v1/rules/1", r#"{"description": "a colleague's"}"#);
    ["Restore…", "Restore"].iter().for_each(|button| browser.click(button));
    assert_eq!(browser.tone_of("has changed since"), "bad");
    assert_eq!(desk.client.ok("GET /v1/rules/1", "")["description"], "a colleague's");
}

fn a_deleted_rule_is_restored_once(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.Set", "{fields: {a: 1}}", json!({}));
    desk.client.ok("DELETE /v1/rules/1", "");
    desk.open(browser, "history", "Removed");
    ["Restore…", "Restore"].iter().for_each(|button| browser.click(button));
    browser.sees("Rule 1 is restored, as rule 2");
    // With another key, nothing else would keep a second copy out.
    desk.client.ok("PATCH /v1/rules/2", r#"{"precedence": 5}"#);
    browser.visit("history?rule=1", "Removed");
    ["Restore…", "Restore"].iter().for_each(|button| browser.click(button));
    assert_eq!(browser.tone_of("already restored, as rule 2"), "bad");
    assert_eq!(desk.client.column("/v1/rules", "id"), json!([2]));
}

fn a_revoked_token_ends_the_session_and_leaves_nothing(desk: &mut Desk, browser: &mut Browser) {
    let next = desk.use_token("next", "--role admin --value-chain 2");
    desk.use_token("first", "--role admin");
    desk.open(browser, "playground", "Paste or upload");
    browser.fill("payload", "a secret order");
    browser.click("Run");
    browser.sees("would be delivered");
    desk.site.run(&["tokens", "revoke", "first"], "");
    browser.wait_until("(dispatchEvent(new Event('focus')), document.body.innerText.includes('unknown or revoked'))");
    sign_in(browser, &next);
    browser.click("Playground");
    browser.sees("Paste or upload");
    browser.sees("Value chain 2");
    assert_eq!(browser.value("payload"), "");
    assert_eq!(browser.questions, 0);
}
