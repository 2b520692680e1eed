//! Resources, rule files and payloads.

use serde_json::json;

use super::browser::Browser;
use super::desk::{Desk, run};

#[test]
#[ignore = "needs Chromium"]
fn on_one_server() {
    run(
        Desk::local,
        &[
            a_table_is_uploaded_previewed_edited_and_restored,
            rules_are_imported_exported_and_filtered_by_partner,
            a_payload_is_shown_at_its_error_and_in_its_encoding,
            edi_is_shown_a_segment_a_line_with_its_guides_names,
        ],
    );
}

fn a_table_is_uploaded_previewed_edited_and_restored(desk: &mut Desk, browser: &mut Browser) {
    let content = |desk: &Desk| desk.client.send("GET /v1/resources/items.csv", "").text;
    desk.open(browser, "resources", "No resources yet");
    browser.click("New resource");
    browser.upload("items.csv", "\u{feff}code;sku\r\n007;\"A;1\"\r\n8;B\r\n");
    browser.click("Save resource");
    browser.sees("007\tA;1");
    desk.rule("std.Jq", r#"{program: 'lookup("items.csv"; {code: .code})'}"#, json!({}));
    desk.enqueue("queue=q", r#"{"code": "007"}"#);

    browser.fill("payload", "code;sku\n007;Z\n");
    browser.click("Preview");
    browser.sees("1 would change");
    browser.photograph("resource");
    desk.client.ok("PUT /v1/resources/items.csv", "code;sku\r\n007;theirs\r\n");
    browser.click("Save resource");
    browser.sees("007;theirs");
    browser.click("Save mine over it");
    browser.sees("007\tZ");
    assert_eq!(content(desk), "code;sku\r\n007;Z\r\n");
    ["Revision 1", "Restore…", "Restore"].iter().for_each(|control| browser.click(control));
    browser.sees("Revision 4.");
    assert_eq!(content(desk), "\u{feff}code;sku\r\n007;\"A;1\"\r\n8;B\r\n");
}

fn rules_are_imported_exported_and_filtered_by_partner(desk: &mut Desk, browser: &mut Browser) {
    desk.enqueue("queue=q&inbound_queue_enterprise_name=acme", "{}");
    let rule = |partner: &str| format!("1,Enqueue,std.Set,{partner},{{fields: {{a: 1}}}}\n");
    let header = "ValueChainId,TransformOn,TransformClass,InboundQueueEnterpriseName,Config\n";
    desk.rule("std.Set", "{fields: {}}", json!({"inbound_interface": "Old"}));
    desk.open(browser, "rules/import", "Import rules");
    browser.upload("mine.csv", header.to_owned() + &["acme", "acme-us", "", "*"].map(rule).concat());
    browser.click("Preview");
    browser.sees("1 would change");
    browser.tick("prune");
    browser.click("Check and import…");
    browser.sees("Import: 4 added, 0 changed, 1 removed, 0 unchanged?");
    browser.sees("is no wildcard");
    browser.click("Import");
    browser.fill("partner", "acme");
    browser.sees("2 of 4 rules: 1 for acme, and 1 general");
    ["Export…", "Download"].iter().for_each(|button| browser.click(button));
    assert_eq!(browser.downloaded("rules.csv"), desk.client.send("GET /v1/rules/export", "").text.as_bytes());
}

fn a_payload_is_shown_at_its_error_and_in_its_encoding(desk: &mut Desk, browser: &mut Browser) {
    desk.rule("std.CsvToJson", "{encoding: 'windows-1252'}", json!({}));
    let file = [&b"name,net\r\n"[..], &b"M\xfcller,1\r\n".repeat(700), b"one,too,many\r\n"].concat();
    desk.enqueue("queue=q&file_name=orders.csv", &file);
    desk.open(browser, "journal/1", "Line 702 has the error");
    let marked = "(it => [it.dataset.number, it.innerText.trim()])(document.querySelector('.marked'))";
    assert_eq!(browser.evaluate(marked), json!(["702", "one,too,many"]));
    browser.sees("It is not UTF-8");
    browser.select("Encoding", "windows-1252");
    browser.sees("Müller,1");
    browser.photograph("payload");
    browser.click("Download");
    assert_eq!(browser.downloaded("orders.csv"), file);

    browser.click("Playground");
    browser.upload("again.csv", b"name\r\nM\xfcller\r\n");
    browser.click("Run");
    browser.sees("Müller");
}

fn edi_is_shown_a_segment_a_line_with_its_guides_names(desk: &mut Desk, browser: &mut Browser) {
    let guide = "edifact ORDERS\nFTX note\n  01 kind ID\n  04 text AN\nLIN lines many\n  01 line AN\n  QTY ordered\n    01.1 kind ID\n    01.2 amount R\n";
    desk.client.ok("PUT /v1/resources/orders.guide", guide);
    desk.rule("std.EdifactToJson", "{guide: 'orders.guide'}", json!({}));
    let head = "UNA:+.? 'UNB+UNOB:3+ACME+US+250301:0900+1'UNH+1+ORDERS:D:96A:UN'";
    desk.enqueue("queue=q", format!("{head}FTX+AAI+++it?'s late'LIN+1'QTY+21:ten'UNT+5+1'UNZ+1+1'"));
    desk.open(browser, "journal/1", "lines.ordered kind: 21 · amount: ten");
    browser.photograph("edi");
    let rows = "[...document.querySelectorAll('.lines > span')].map(it => it.innerText.trim())";
    assert_eq!(browser.evaluate(rows)[3], "FTX+AAI+++it?'s late'\nnote kind: AAI · text: it's late");
    assert_eq!(browser.evaluate("document.querySelector('.marked').firstChild.data"), "QTY+21:ten'");
    browser.click("Exact text");
    assert_eq!(browser.evaluate(&format!("{rows}.length")), 1);
}
