//! The runnable examples of the formats do what their pages show.

use std::fs;

use message_transform_tests::{Site, repository};

fn example_file(example: &str, name: &str) -> String {
    fs::read_to_string(repository().join("examples").join(example).join(name)).unwrap()
}

/// Runs each `$ msgt` line of the example's README. Where the page shows output, it must match, with `#` for a digit.
fn follow_readme(example: &str) -> Site {
    let site = Site::new(&[]);
    site.copy(&format!("examples/{example}"));
    let (page, mut compared) = (example_file(example, "README.md"), 0);
    for step in page.split("$ msgt ").skip(1) {
        let (command, shown) = step.split("```").next().and_then(|step| step.split_once('\n')).unwrap();
        let printed = site.run(&command.split(' ').collect::<Vec<_>>(), "");
        if !shown.is_empty() {
            let mut pattern = shown.chars();
            let mask = |got: char| if pattern.next() == Some('#') && got.is_ascii_digit() { '#' } else { got };
            assert_eq!(printed.chars().map(mask).collect::<String>(), shown, "msgt {command}");
            compared += 1;
        }
    }
    assert!(compared > 0, "the page shows output");
    site
}

#[test]
fn an_850_becomes_a_priced_order_and_gets_its_997() {
    let site = follow_readme("x12-order");
    site.run(&["enqueue", "inbox/Orders", "orders.x12"], "");
    assert_eq!(site.json(&["dequeue", "inbox/Orders"])[0]["type_name"], "850");
    let answer = site.run(&["dequeue", "outbox/Acks"], "");
    assert!(answer.ends_with("GE*1*2~IEA*1*000000002~\n"), "the counters outlast a process: {answer}");
}

#[test]
fn bad_rows_go_to_the_error_queue_with_their_lines() {
    let site = follow_readme("partner-csv");
    site.run(&["enqueue", "inbox/Deliveries", "deliveries.csv"], "");
    let errors = site.json(&["dequeue", "inbox/Deliveries/errors", "--all"]);
    let reasons = ["(std.CsvToJson): line 3: 7 values", "(std.Time): line 4: Due", "(std.Validate): line 5: Quantity"];
    assert_eq!(errors.len(), reasons.len());
    for (error, reason) in errors.iter().zip(reasons) {
        assert!(error["statuses"].to_string().contains(reason), "{error}");
    }
}

#[test]
fn an_invoice_leaves_as_edifact_and_keeps_its_number_on_a_retry() {
    let site = follow_readme("edifact-invoice");
    site.run(&["queues", "set", "outbox/Invoices", "--backoff", "0s"], "");
    site.run(&["enqueue", "outbox/Invoices", "invoice.json", "--outbound"], "");
    site.attempt(&["dequeue", "outbox/Invoices", "--exec", "cat > first.edi; exit 1"], "");
    assert!(fs::read_to_string(site.path("first.edi")).unwrap().ends_with("UNZ+1+2'\n"));
    let retried = &site.json(&["dequeue", "outbox/Invoices"])[0];
    assert_eq!(retried["attempt"], 2);
    assert!(retried["payload"].as_str().unwrap().ends_with("UNZ+1+2'\n"), "{retried}");
}
