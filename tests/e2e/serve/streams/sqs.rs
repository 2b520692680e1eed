use message_transform_tests::{Server, Site};
use serde_json::json;

use super::{Moto, await_error, await_payloads, await_states, enqueue, envelope};
use crate::cli::{add_rule, eventually, words};
use crate::serve::{destination, numbers, read, source};

#[test]
#[ignore = "needs moto"]
fn attributes_and_groups_pass_through() {
    let site = Site::new(&[]);
    let [inbox, outbox] = ["in.fifo", "out.fifo"].map(|name| Moto::start(&site, name));
    site.write("msgt.toml", source("q", "sqs", &inbox.options("")) + &destination("q", "sqs", &outbox.options("")));
    let attributes = json!({
        "buyer": {"DataType": "String", "StringValue": "Müller"},
        "total": {"DataType": "Number", "StringValue": "12.50"},
        "seal": {"DataType": "Binary", "BinaryValue": "AP8="},
    });
    inbox.send(json!({"MessageBody": "é", "MessageGroupId": "acme", "MessageDeduplicationId": "1", "MessageAttributes": attributes}));
    let _server = Server::start(&site);
    await_states(&site, "done");

    let (stored, arrived) = (envelope(&site, 1), outbox.take_all().remove(0));
    assert_eq!(json!([stored["order_key"], stored["metadata"]["sqs.attribute.total"]]), json!(["acme", "12.50"]));
    assert_eq!(stored["source_metadata"]["QueueUrl"], inbox.url);
    assert_eq!(json!([arrived["Body"], arrived["Attributes"]["MessageGroupId"]]), json!(["é", "acme"]));
    assert_eq!(
        arrived["Attributes"]["MessageDeduplicationId"],
        arrived["MessageAttributes"]["idempotency-key"]["StringValue"]
    );
    attributes
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(name, value)| assert_eq!(arrived["MessageAttributes"][name], *value));
}

#[test]
#[ignore = "needs moto"]
fn a_message_stays_hidden_during_slow_rules() {
    let site = Site::new(&[]);
    let moto = Moto::start(&site, "in");
    site.write("msgt.toml", source("q", "sqs", &moto.options("visibility = '2s'")));
    site.run(&words("queues set q --max-attempts 1"), "");
    add_rule(&site, "std.Jq --on Enqueue --timeout 5s", "{program: 'until(false; .)'}");
    let _server = Server::start(&site);
    moto.send(json!({"MessageBody": "1"}));
    eventually("it is extended", || read(&site, "requests").contains("ChangeMessageVisibilityBatch"));
    eventually("it is deleted", || {
        assert!(moto.take_all().is_empty(), "no other consumer gets it");
        moto.count() == 0
    });
}

#[test]
#[ignore = "needs moto"]
fn a_message_stays_until_a_class_commits_it_and_its_delete_succeeds() {
    let site = Site::new(&["conformance-transforms"]);
    let moto = Moto::start(&site, "in");
    site.write("msgt.toml", source("q", "sqs", &moto.options("")));
    site.run(&words("rules add test.Manual --on Enqueue"), "");
    site.write("flaky", "");
    moto.send(json!({"MessageBody": "now"}));
    let _server = Server::start(&site);
    await_error(&site, "cannot be deleted: DeleteMessageBatch: InternalError");
    std::fs::remove_file(site.path("flaky")).unwrap();
    eventually("it is deleted", || moto.count() == 0);

    moto.send(json!({"MessageBody": "never"}));
    await_error(&site, "stays where it is");
    assert_eq!((moto.count(), await_payloads(&site, 1)), (1, vec!["now".to_owned()]));
    site.run(&words("rules remove 1"), "");
    assert_eq!(await_payloads(&site, 1), ["never"]);
}

#[test]
#[ignore = "needs moto"]
fn each_entry_has_its_own_verdict_and_what_sqs_cannot_carry_fails() {
    let site = Site::new(&[]);
    let moto = Moto::start(&site, "out");
    site.write("msgt.toml", destination("q", "sqs", &moto.options("")));
    site.run(&words("queues set q --backoff 1h"), "");
    enqueue(&site, &[b"\xff", b"a\x1cb", b"", &vec![b'x'; 1 << 20]]);
    site.run(&words("enqueue q --lines"), numbers(40).join("\n"));
    let server = Server::start(&site);
    let failed = "failed failed failed failed";
    let errors = await_states(&site, &format!("{failed}{}", " done".repeat(40)));
    for (error, mention) in errors.iter().zip(["UTF-8", "U+001C at byte 1", "empty", "carries 1048576"]) {
        assert!(error.contains(mention), "{error}");
    }
    assert!(read(&site, "requests").contains("SendMessageBatch 10") && moto.take_all().len() == 40);

    site.write("flaky", "");
    site.run(&words("enqueue q --lines"), "a\nb\nc");
    await_states(&site, &format!("{failed}{} waiting done done", " done".repeat(40)));
    assert_eq!(moto.take_all().iter().map(|it| it["Body"].as_str().unwrap()).collect::<Vec<_>>(), ["b", "c"]);
    drop(server);
}
