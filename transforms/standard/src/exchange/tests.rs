use message_transform::NewMessage;

use crate::testing::{assert_config_refused, assert_fails, rule, statuses};

#[test]
fn a_repeat_is_known_by_its_values_however_they_are_written() {
    let chain = rule("Split", "{}").rule("std.Deduplicate", "{by: ['po']}").ports("{duplicate: 'again'}");
    let run = chain.run(r#"[{"po":7},{"po":"7 ","n":2},{"po":"07"}]"#).unwrap();
    assert_eq!(
        (run.texts(), run.port("duplicate")),
        (vec![r#"{"po":7}"#.to_owned(), r#"{"po":"07"}"#.to_owned()], vec![r#"{"po":"7 ","n":2}"#.to_owned()])
    );
    assert_eq!(statuses(&run), ["7 has been seen before"]);
    assert!(chain.run(r#"[{"po":7}]"#).unwrap().texts().is_empty());
}

#[test]
fn senders_and_queues_keep_apart_unless_the_rule_has_a_name() {
    for (config, passed) in [("{}", 3), ("{name: 'orders'}", 1)] {
        let chain = rule("Deduplicate", config);
        let sent = [("q", "a"), ("q", "b"), ("r", "a"), ("q", "a")];
        let runs = sent.map(|(queue, sender)| chain.run_message(NewMessage::new(queue, "x").sender(sender)).unwrap());
        assert_eq!(runs.iter().map(|run| run.outputs.len()).sum::<usize>(), passed, "{config}");
    }
}

#[test]
fn a_record_that_is_rejected_later_is_not_seen() {
    let chain = rule("Split", "{}").rule("std.Deduplicate", "{by: ['po']}");
    let chain = chain.rule("std.Validate", "{schema: {required: ['n']}}").ports("{error: 'bad'}");
    assert_eq!(chain.run(r#"[{"po":1},{"po":1,"n":1},{"po":2}]"#).unwrap().texts(), [r#"{"po":1,"n":1}"#]);
    assert_eq!(chain.run(r#"[{"po":1,"n":1},{"po":2,"n":2}]"#).unwrap().texts(), [r#"{"po":2,"n":2}"#]);
}

#[test]
fn expectations_and_answers_have_their_values() {
    let expect = rule("Expect", "{name: 'response', by: ['to', 'po'], within: '1h'}");
    assert_eq!(expect.run(r#"{"to":"A","po":7}"#).unwrap().expectations, ["expect response [A, 7]"]);
    assert_fails(&expect, r#"{"to":"A","po":" "}"#, "po has no value");

    let fulfil = rule("Fulfil", "{name: 'response', by: ['po'], status: 'ok', rejected: ['false'], reason: 'why'}");
    let answer = |payload: &str| fulfil.run(payload).unwrap().expectations;
    assert_eq!(answer(r#"{"po":7,"ok":true}"#), ["accepted response [7]"]);
    assert_eq!(answer(r#"{"po":7,"ok":false,"why":"sold out"}"#), ["rejected response [7]: sold out"]);
    assert_fails(&fulfil, r#"{"po":7}"#, "ok has no value");
}

#[test]
fn slips_are_named() {
    assert_config_refused("Deduplicate", "{window: '3M'}", "minutes or months");
    assert_config_refused("Deduplicate", "{window: 90}", "with its unit");
    assert_config_refused("Expect", "{name: 'a', by: [], within: '1h'}", "at least one path");
    assert_config_refused("Fulfil", "{name: 'a', by: ['a'], status: 'b'}", "both `status` and `rejected`");
}
