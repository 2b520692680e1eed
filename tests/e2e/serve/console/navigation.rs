//! Pages stay true and in place while time passes and the user moves about.

use message_transform_tests::Server;
use serde_json::json;

use super::browser::Browser;
use super::desk::{Desk, run};
use crate::faults::processes::signal;

#[test]
#[ignore = "needs Chromium"]
fn on_one_server() {
    run(
        Desk::local,
        &[
            a_page_says_when_it_is_out_of_date,
            a_refresh_keeps_the_scroll_and_a_click,
            a_link_has_its_value_chain,
            back_keeps_filters_results_and_the_scroll,
            a_monitor_is_offered_only_what_it_may_use,
            a_network_error_can_be_retried,
        ],
    );
}

fn a_page_says_when_it_is_out_of_date(desk: &mut Desk, browser: &mut Browser) {
    desk.enqueue("queue=q", "");
    desk.open(browser, "messages/1", "Ready");
    desk.drain("q");
    browser.come_back_to_window();
    browser.sees("This has changed since it was shown");
    browser.click("Refresh");
    browser.sees("Delivered");

    browser.visit("queues", "Throughput");
    assert!(signal(desk.servers[0].id(), libc::SIGSTOP));
    browser.come_back_to_window();
    browser.sees("The server has not answered");
    assert!(signal(desk.servers[0].id(), libc::SIGCONT));
    browser.wait_until("!document.body.innerText.includes('out of date')");
}

fn a_refresh_keeps_the_scroll_and_a_click(desk: &mut Desk, browser: &mut Browser) {
    desk.enqueue("queue=q", "");
    desk.open(browser, "queues", "Throughput");
    browser.resize(390, 700);
    let scrolls = "[scrollY, document.querySelector('.table').scrollLeft]";
    browser.evaluate("document.querySelector('td button').scrollIntoView()");
    let before = browser.evaluate(scrolls);
    assert!(before[0].as_f64() > Some(0.0) && before[1].as_f64() > Some(0.0), "{before}");
    desk.enqueue("queue=q", "");
    browser.come_back_to_window();
    browser.sees("2 enqueued");
    assert_eq!(browser.evaluate(scrolls), before);

    desk.enqueue("queue=a", "");
    browser.click_slowly("Pause q", |browser| {
        browser.evaluate("performance.clearResourceTimings()");
        browser.come_back_to_window();
        browser.wait_until("performance.getEntriesByType('resource').length >= 3");
    });
    browser.sees("q is paused");
}

fn a_link_has_its_value_chain(desk: &mut Desk, browser: &mut Browser) {
    desk.enqueue("queue=first", "");
    desk.enqueue("queue=second&value_chain=2", "");
    desk.open(browser, "messages", "first");
    browser.select("chain", "2");
    browser.sees("second");
    let link = browser.evaluate("document.querySelector('td a').href");
    browser.open(link.as_str().unwrap());
    browser.sees("Message 2");
    desk.use_token("own", "--role admin");
    browser.wait_until("(dispatchEvent(new Event('focus')), document.body.innerText.includes('Access token'))");
    desk.open(browser, "messages/2?value_chain=2", "This link is for value chain 2");
}

fn back_keeps_filters_results_and_the_scroll(desk: &mut Desk, browser: &mut Browser) {
    let insert = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60)
        INSERT INTO message_transform (value_chain_id, transform_class, transform_on, inbound_interface, config)
        SELECT 1, 'std.Set', 'Enqueue', iif(i > 10, 'Order', 'Invoice') || (i * 1111), '{fields: {a: 1}}' FROM n";
    desk.site.sql(insert).unwrap();
    desk.open(browser, "rules", "60 of 60 rules");
    browser.fill("words", "order");
    browser.sees("50 of 60 rules");
    let mut scroll = json!(0);
    browser.click_slowly("std.Set #50", |browser| scroll = browser.evaluate("scrollY"));
    browser.sees("Rule 50");
    browser.back();
    browser.sees("50 of 60 rules");
    assert!(scroll.as_f64() > Some(500.0));
    assert_eq!((browser.value("words"), browser.evaluate("scrollY")), ("order".to_owned(), scroll));

    browser.click("Playground");
    browser.fill("inbound_interface", "Invoice1111");
    browser.fill("payload", "{}");
    ["Run", "std.Set #1"].iter().for_each(|control| browser.click(control));
    browser.sees("Rule 1");
    browser.back();
    browser.sees("1 message would be delivered");
    assert_eq!(browser.value("payload"), "{}");
}

fn a_monitor_is_offered_only_what_it_may_use(desk: &mut Desk, browser: &mut Browser) {
    desk.enqueue("queue=q", "");
    desk.settle("q", "fail?reason=secret&", 1);
    desk.client.ok("POST /v1/queues/pause?queue=q", "");
    desk.use_token("watcher", "--role monitor");
    browser.open(&desk.servers[0].url);
    browser.wait_until("(dispatchEvent(new Event('focus')), document.body.innerText.includes('Access token'))");
    desk.open(browser, "rules", "For admins");
    for (page, text) in [("overview", "1 in q"), ("queues", "Throughput")] {
        browser.visit(page, text);
        let controls = "[...document.querySelectorAll('a, button')].map(it => it.innerText)";
        assert_eq!(browser.evaluate(controls), json!(["Overview", "Queues", "Sign out"]));
        browser.lacks("secret");
    }
}

fn a_network_error_can_be_retried(desk: &mut Desk, browser: &mut Browser) {
    desk.open(browser, "queues", "No queues yet");
    let address = desk.servers.remove(0).address().to_owned();
    browser.click("Rules");
    browser.sees("The server cannot be reached");
    desk.servers.push(Server::of(&mut desk.site.command(&["serve", "--listen", &address])));
    browser.click("Try again");
    browser.sees("No rules yet");
}
