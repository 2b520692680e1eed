//! Payloads that are stored compressed read as they came, wherever they are read.

use message_transform::{MessageFilter, RuleDefinition, Stage, State};

use super::Fixture;

on_each_store!(a_changed_message_and_its_original_come_back, a_damaged_payload_fails_only_its_own_message);

fn order(number: usize) -> String {
    let line = |at| format!(r#"{{"line":{at},"description":"Hexagon socket head cap screw","price":12.50}}"#);
    format!(r#"{{"number":"PO-{number}","lines":[{}]}}"#, (0..40).map(line).collect::<Vec<_>>().join(","))
}

fn renamed(order: &str) -> String {
    order.replace(r#""number""#, r#""their_reference""#)
}

fn rename_on_enqueue(fixture: &Fixture) {
    let rule = RuleDefinition::new("std.Rename", Stage::Enqueue).config("{fields: {number: 'their_reference'}}");
    fixture.engine.add_rule(rule).unwrap();
}

fn a_changed_message_and_its_original_come_back(fixture: &Fixture) {
    let unchanged = fixture.put(&order(1));
    rename_on_enqueue(fixture);
    let changed = [2, 3].map(|number| fixture.put(&order(number)));
    let large = |table, bytes| fixture.rows_in(&format!("{table} WHERE length(stored_payload) > {bytes}"));
    assert_eq!((large("submission", order(1).len() / 3), large("body", 0), large("body", 100)), (0, 2, 0));

    let details = fixture.engine.message(changed[1]).unwrap();
    assert_eq!((details.payload, details.submission.original), (renamed(&order(3)).into(), order(3).into()));
    for (text, wanted) in
        [("PO-1", vec![unchanged]), ("their_reference", changed.into()), (r#""number":"PO-3"#, vec![changed[1]])]
    {
        let mut filter = MessageFilter::default();
        filter.contains = Some(text.to_owned());
        let messages: Vec<i64> = fixture.engine.messages(&filter).unwrap().iter().map(|each| each.id).collect();
        let submissions: Vec<i64> = fixture.engine.submissions(&filter).unwrap().iter().map(|each| each.id).collect();
        assert_eq!((&messages, &submissions), (&wanted, &wanted), "{text}");
    }
    assert_eq!(fixture.drain("q"), [order(1), renamed(&order(2)), renamed(&order(3))]);
}

fn a_damaged_payload_fails_only_its_own_message(fixture: &Fixture) {
    rename_on_enqueue(fixture);
    let [first, second, _] = [1, 2, 3].map(|number| fixture.put(&order(number)));
    let cut = "SET stored_payload = substr(stored_payload, 1, 20)";
    fixture
        .sql(&format!("UPDATE submission {cut} WHERE id = {first}; UPDATE body {cut} WHERE message_id = {second}"))
        .unwrap();
    assert_eq!(fixture.drain("q"), [renamed(&order(3))]);
    assert_eq!(fixture.states(), [(State::Failed, 1), (State::Failed, 1), (State::Done, 1)]);
}
