//! Every page works for everyone: on a phone, by keyboard and with assistive technology.

use serde_json::json;

use super::browser::Browser;
use super::desk::{Desk, run};

/// Each page of a working day, with some text that it shows.
const PAGES: &[(&str, &str)] = &[
    ("queues", "Throughput"),
    ("overview", "Flow"),
    ("messages?state=failed", "Credit limit"),
    ("journal", "globex"),
    ("journal/34", "Original"),
    ("rules", "4 of 4"),
    ("rules/2", "History"),
    ("rules/2?revision=2", "As it was"),
    ("rules/import", "Rule file"),
    ("resources", "items.csv"),
    ("resources/items.csv", "Rows"),
    ("search?text=po-104", "PO-1041"),
    ("trace?reference=po=4500012345", "Received"),
    ("history", "Changes"),
    ("playground", "Paste"),
    ("playground?message=1", "On Dequeue"),
    ("messages/1", "Audit trail"),
];

#[test]
#[ignore = "needs Chromium and axe-core"]
fn every_page_passes_an_accessibility_check() {
    run(Desk::local, &[|desk, browser| check_pages(desk, browser, 1280, "light"), by_keyboard_alone]);
}

#[test]
#[ignore = "needs Chromium and axe-core"]
fn every_page_fits_a_phone() {
    run(Desk::local, &[|desk, browser| check_pages(desk, browser, 360, "dark")]);
}

fn check_pages(desk: &mut Desk, browser: &mut Browser, width: u32, scheme: &str) {
    desk.trade();
    desk.enqueue("queue=inbox/Orders&reference=po%3D4500012345", "{}");
    desk.client.ok("PUT /v1/resources/items.csv", "code,sku\n007,A-1\n");
    desk.open(browser, "overview", "Flow");
    browser.resize(width, 800);
    let mut faults = Vec::new();
    let mut check = |browser: &mut Browser, page: &str| {
        browser.photograph(&format!("{width}-{}", page.replace(['/', '?'], "-")));
        browser.prefer(scheme);
        let found = (browser.accessibility_faults(), browser.evaluate("document.documentElement.scrollWidth"));
        faults.extend((found != (json!([]), json!(width))).then(|| format!("{page}: {found:?}")));
    };
    for (page, text) in PAGES {
        browser.visit(page, text);
        check(browser, page);
    }
    browser.click("Correct…");
    browser.sees("Upload…");
    check(browser, "dialog");
    assert!(faults.is_empty(), "{faults:#?}");
}

fn by_keyboard_alone(desk: &mut Desk, browser: &mut Browser) {
    desk.trade();
    desk.open(browser, "overview", "Flow");
    browser.tab_to("Queues");
    browser.tab_to("Pause inbox/Orders");
    browser.wait_until("document.activeElement.innerText === 'Resume'");
    ["Messages", "#33", "Skip…"].iter().for_each(|control| browser.tab_to(control));
    browser.sees("Skip message 33?");
    browser.press("Escape");
    browser.wait_until("document.activeElement.innerText === 'Skip…'");
    ["Skip…", "Skip"].iter().for_each(|control| browser.tab_to(control));
    browser.sees("Message 33 was skipped");
    browser.tab_to("Rules");
    browser.sees("4 of 4 rules");
    ["/", "l", "e", "g"].iter().for_each(|key| browser.press(key));
    browser.sees("1 of 4 rules");
    ["std.Set #3", "Preview"].iter().for_each(|control| browser.tab_to(control));
    browser.sees("none would change");
}
