//! `msgt init`, `deploy` and `resources`, and cases that run on a fresh clone.

use std::fs;

use message_transform_tests::{Server, Site};

use super::{column, eventually, words};
use crate::services::http;

fn initialised() -> Site {
    let site = Site::new(&[]);
    site.run(&["init"], "");
    site
}

fn edit(site: &Site, file: &str, old: &str, new: &str) {
    let text = fs::read_to_string(site.path(file)).unwrap();
    assert!(text.contains(old), "{file} has no `{old}`");
    site.write(file, text.replace(old, new));
}

#[test]
fn what_init_writes_passes_its_tests_and_deploys() {
    let site = initialised();
    assert_eq!(site.run(&words("rules test tests/orders.toml"), ""), "2 cases: 2 passed, 0 failed\n");
    site.run(&words("deploy --dry-run"), "");
    assert!(!site.path("msgt.db").exists());
    site.run(&["deploy"], "");
    site.run(&words("enqueue orders tests/orders.csv"), "");
    assert!(site.run(&words("dequeue orders --all"), "").contains(r#""net":35.70"#));
    site.attempt(&["init"], "").refused(2, &["is there already"]);
}

#[test]
fn every_mistake_is_reported_with_its_file_and_line() {
    let site = initialised();
    site.run(&["deploy"], "");
    edit(&site, "msgt.toml", "max_attempts", "max_atempts");
    edit(&site, "resources/prices.csv", "acme,007", ",007");
    edit(&site, "rules/orders.toml", "{ split = true }", "{ split = true, encoding = '${MSGT_TEST_UNSET}' }");
    site.write("rules/more.toml", "[[rules]]\nValueChainId = 1\nTransformOn = 'Dequeue'\nTransformClass = 'std.Sett'");
    site.attempt(&["deploy"], "").refused(
        65,
        &[
            "4 mistakes",
            "did you mean `max_attempts`",
            "prices.csv: line 2 and line 4 have the same key",
            "rules/orders.toml, line 8: Config",
            "rules/more.toml, line 1: no library has the class `std.Sett`",
        ],
    );
    assert_eq!(column(&site, "deploy --history", "id"), ["1"]);
}

#[test]
fn variables_differ_between_sites_and_doctor_reports_drift() {
    let site = initialised();
    edit(&site, "msgt.toml", "max_attempts = 10", "max_attempts = '${file:attempts}'");
    site.write("attempts", "7\n");
    site.run(&["deploy"], "");
    assert_eq!(column(&site, "queues list", "max_attempts"), ["7"]);
    site.run(&["doctor"], "");

    site.run(&words("queues set orders --max-attempts 8"), "");
    site.run(&words("resources set prices.csv -"), "customer,sku,price\n,007,1");
    site.run(&words("rules add std.Detect --on Dequeue --rematch"), "");
    let doctor = site.attempt(&["doctor"], "");
    for drift in [
        "not as in the files: the settings of orders",
        "not as in the files: resource prices.csv",
        "in no deployment: rule 3",
    ] {
        assert!(doctor.status == 1 && doctor.out.contains(drift), "{}", doctor.out);
    }
    assert_eq!(column(&site, "rules list", "rematch"), ["false", "false", "true"]);
    site.run(&words("deploy --prune"), "");
    site.run(&["doctor"], "");
    site.run(&words("deploy --undo"), "");
    assert_eq!(site.run(&words("resources show prices.csv"), ""), "customer,sku,price\n,007,1");
}

#[test]
fn a_variable_in_a_config_keeps_its_quotes_and_backslashes() {
    let site = initialised();
    site.write("value", r#"D:\new\"orders""#);
    let rule = |at: u32, config: &str| {
        format!(
            "[[rules]]\nValueChainId = 1\nTransformOn = 'Dequeue'\nPrecedence = {at}\nTransformClass = 'std.Set'\nConfig = {config}\n"
        )
    };
    let nested = rule(1, "{ fields = { a = '${file:value}' } }");
    site.write("rules/more.toml", nested + &rule(2, r#""{fields: {b: '${file:value}'}}""#));
    site.run(&["deploy"], "");
    site.run(&words("enqueue q"), "{}");
    assert_eq!(site.run(&words("dequeue q"), "").trim(), r#"{"a":"D:\\new\\\"orders\"","b":"D:\\new\\\"orders\""}"#);
}

#[test]
fn a_table_that_would_stop_a_rule_is_refused_and_the_trail_names_the_one_that_ran() {
    let site = initialised();
    site.run(&["deploy"], "");
    let set = |table: &str| site.attempt(&words("resources set prices.csv -"), table);
    set("customer,sku,cost\n").refused(1, &["it would stop rule 2", "has no column `price`"]);
    site.attempt(&words("resources remove prices.csv"), "").refused(1, &["it would stop rule 2"]);
    assert_eq!(set("customer,sku,price\n,007,1.00").out, "saved prices.csv in revision 2\n");
    site.run(&words("enqueue orders tests/orders.csv"), "");
    assert!(site.run(&words("messages show 1"), "").contains("order.jq, revision 1; prices.csv, revision 2"));
    assert_eq!(column(&site, "resources history prices.csv", "revision"), ["1", "2"]);
    let apply = ["apply", "std.Jq", "--config", "{resource: 'r/order.jq'}", "--resource", "r=resources", "--resource"];
    let order = r#"{"sku":"008","quantity":"2"}"#;
    assert!(site.run(&[&apply[..], &["prices.csv=resources/prices.csv"]].concat(), order).contains("6.40"));
}

/// Orders go on to the queue `erp`, where one more rule runs.
fn with_a_forward() -> Site {
    let site = initialised();
    edit(
        &site,
        "msgt.toml",
        "kind = \"folder\"\nqueue = \"orders\"\npath = \"out\"",
        "kind = 'queue'\nqueue = 'orders'\nto = 'erp'",
    );
    let rule = |queue: &str, class: &str, config: &str| {
        format!(
            "[[rules]]\nValueChainId = 1\nInboundQueueName = '{queue}'\nTransformOn = 'Enqueue'\nTransformClass = '{class}'\nConfig = {config}\n"
        )
    };
    let partner = rule("orders", "std.Envelope", "{ fields = { inbound_queue_enterprise_name = 'customer' } }");
    site.write("rules/erp.toml", partner + &rule("erp", "std.Jq", "{ program = 'select(.net > 0) | {net}' }"));
    site.run(&["deploy"], "");
    site
}

#[test]
fn a_preview_follows_forwards_and_counts_by_partner() {
    let site = with_a_forward();
    assert!(site.run(&words("explain orders tests/orders.csv"), "").contains("2 messages delivered from erp"));
    site.run(&words("enqueue orders tests/orders.csv"), "");
    edit(&site, "rules/erp.toml", ".net > 0", ".net > 30");
    let totals = site.json(&words("deploy --dry-run --preview")).pop().unwrap();
    let of =
        |at: usize, effect: &str| (totals["partners"][at]["partner"].as_str(), totals["partners"][at][effect].as_u64());
    assert_eq!([of(0, "unchanged"), of(1, "newly_filtered")], [(Some("acme"), Some(1)), (Some("globex"), Some(1))]);
    let markdown = site.attempt(&words("deploy --dry-run --preview --strict --markdown"), "");
    assert!(markdown.status == 65 && markdown.out.contains("| globex | 0 | 1 | 0 | 0 | 0 |"), "{markdown:?}");
}

#[test]
fn forwarded_traffic_is_previewed_by_itself_once_its_origin_has_gone() {
    let site = with_a_forward();
    site.run(&words("enqueue orders tests/orders.csv"), "");
    let server = Server::start(&site);
    eventually("both are forwarded", || column(&site, "messages list --queue orders --state done", "id").len() == 2);
    drop(server);
    edit(&site, "rules/erp.toml", ".net > 0", ".net > 30");
    let preview = || site.attempt(&words("deploy --dry-run --preview --strict"), "");
    assert!(preview().out.contains("1 submission: 0 unchanged"), "{:?}", preview());
    site.run(&words("messages purge --queue orders --state done --yes"), "");
    assert!(preview().status == 65 && preview().out.contains("2 submissions: 1 unchanged"), "{:?}", preview());
}

#[test]
fn a_stored_message_becomes_a_case_that_needs_neither_database_nor_service() {
    let site = with_a_forward();
    let erp = rusqlite::Connection::open(site.path("erp.db")).unwrap();
    erp.execute_batch(
        "CREATE TABLE account (name, number); INSERT INTO account VALUES ('acme', 'K1'), ('globex', 'K2')",
    )
    .unwrap();
    let service = "[[services]]\nname = 'erp'\nsqlite = 'erp.db'\nfunctions.account = 'SELECT number FROM account WHERE name = :code'";
    edit(&site, "msgt.toml", "[[sources]]", &format!("{service}\n[[sources]]"));
    edit(&site, "rules/erp.toml", "'std.Jq'", "'std.Lookup'");
    edit(
        &site,
        "rules/erp.toml",
        "program = 'select(.net > 0) | {net}'",
        "paths = ['customer'], service = 'erp', function = 'account'",
    );
    site.run(&["deploy"], "");
    site.run(&words("enqueue orders tests/orders.csv"), "");
    site.run(&words("rules test tests/stored.toml --add 2"), "");

    drop(erp);
    ["erp.db", "msgt.db"].iter().for_each(|file| fs::remove_file(site.path(file)).unwrap());
    assert_eq!(site.run(&words("rules test tests/stored.toml"), ""), "1 case: 1 passed, 0 failed\n");
    assert!(!site.path("erp.db").exists());
    edit(&site, "tests/stored.toml", r#"{"number":"K2"}"#, r#"{"number":"K3"}"#);
    assert!(
        site.attempt(&words("rules test tests/stored.toml"), "").out.contains("+ erp, message 2, customer: \"K3\"")
    );
    edit(&site, "tests/stored.toml", r#"{"code":"acme"}"#, r#"{"code":"other"}"#);
    let unanswered = site.attempt(&words("rules test tests/stored.toml --update"), "");
    assert!(
        unanswered.status == 65 && unanswered.out.contains("none for `account` of the service `erp`"),
        "{unanswered:?}"
    );
}

#[test]
fn a_services_refusal_is_recorded_as_its_answer() {
    let site = initialised();
    let (url, _requests) = http::serve(vec![http::answer(400, "text/plain", "no such article"); 2]);
    let service =
        format!("[[services]]\nname = 'erp'\nhttp = '{url}'\nfunctions.price = 'GET /{{code}}'\nread_only = ['price']");
    edit(&site, "msgt.toml", "[[sources]]", &format!("{service}\n[[sources]]"));
    site.write("rules/orders.toml", "[[rules]]\nValueChainId = 1\nTransformOn = 'Enqueue'\nTransformClass = 'std.Lookup'\nConfig = { paths = ['sku'], service = 'erp', function = 'price' }");
    site.run(&["deploy"], "");
    site.attempt(&words("enqueue orders"), r#"{"sku":"9"}"#).refused(65, &["no such article"]);
    assert!(site.run(&words("rules test tests/stored.toml --add 1"), "").contains("1 failure, 1 answer"));
    site.run(&words("rules test tests/stored.toml"), "");
}
