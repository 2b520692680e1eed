//! Batches to one queue with no order key, which PostgreSQL takes in one statement a step.

use std::time::Duration;

use message_transform::{Delivery, Error, Event, Key, LeaseToken, NewMessage, RuleDefinition, Stage, State, Verdict};

use super::{Fixture, seconds, texts};

on_each_store!(
    each_submission_keeps_what_is_its_own,
    a_change_by_another_node_applies_at_the_next_call,
    each_acknowledgement_records_its_own_chain,
    only_good_tokens_acknowledge,
    the_retention_at_the_acknowledgement_counts,
    an_original_never_stands_in_for_what_a_rule_made,
    a_batch_stops_at_its_size
);

fn take_all(fixture: &Fixture) -> Vec<Delivery> {
    fixture.engine.dequeue_batch("q", 100, Duration::ZERO).unwrap().deliveries
}

fn put_all(fixture: &Fixture, messages: impl IntoIterator<Item = NewMessage>) -> Vec<Option<i64>> {
    let id = |result: Result<message_transform::Enqueued, _>| match result {
        Err(Error::Duplicate { .. }) => None,
        result => Some(result.unwrap().messages[0].id),
    };
    fixture.engine.enqueue_batch(messages).into_iter().map(id).collect()
}

fn each_submission_keeps_what_is_its_own(fixture: &Fixture) {
    fixture.set(|queue| (queue.retention, queue.duplicate_window) = (Duration::ZERO, seconds(100)));
    let message = |text| NewMessage::new("q", text);
    for has_rules in [false, true] {
        has_rules.then(|| fixture.obey_scripts());
        put_all(fixture, [message("early").id("old")]);
        fixture.clock.advance(seconds(60));
        put_all(fixture, [message("recent").id("new")]);
        fixture.clock.advance(seconds(60));
        assert_eq!(fixture.drain("q"), ["early", "recent"]);

        let ids = put_all(
            fixture,
            [
                message("a in:stamp").id("old"),
                message("repeat").id("new"),
                message("late").delay(seconds(5)),
                message("b in:reroute").sender("nul\0").id("new"),
                message("c in:log"),
                message(""),
            ],
        );
        assert_eq!(ids.iter().map(Option::is_some).collect::<Vec<_>>(), [true, false, true, true, true, true]);
        let [a, b, c] = [0, 3, 4].map(|at| fixture.engine.message(ids[at].unwrap()).unwrap());
        let stamped = if has_rules { "a in:stamp stamped" } else { "a in:stamp" };
        assert_eq!((&a.submission.original[..], a.summary.size), (&b"a in:stamp"[..], stamped.len() as u64));
        assert_eq!(b.summary.envelope.sender.as_deref(), Some("nul\0"));
        assert_eq!(b.summary.envelope.keys.get(Key::OutboundInterface), has_rules.then_some("Rerouted"));
        assert_eq!(b.submission.summary.envelope.keys.get(Key::OutboundInterface), None);
        let count = usize::from(has_rules);
        assert_eq!([a.submission.chain.len(), a.submission.log.len(), c.submission.log.len()], [count, 0, count]);

        assert_eq!(fixture.drain("q"), [stamped, "b in:reroute", "c in:log", ""]);
        fixture.clock.advance(seconds(5));
        assert_eq!(fixture.drain("q"), ["late"]);
        assert_eq!(["message", "submission", "body"].map(|table| fixture.rows_in(table)), [0; 3]);
        assert_eq!(put_all(fixture, [message("again").id("old")]), [None]);
        fixture.clock.advance(seconds(100));
    }
}

fn a_change_by_another_node_applies_at_the_next_call(fixture: &Fixture) {
    let other = fixture.other_node().open().unwrap();
    let add = |stage, prefix| {
        other.add_rule(RuleDefinition::new("test.Script", stage).config(format!("{{prefix: '{prefix}'}}"))).unwrap()
    };
    let cycle = || {
        fixture.put("a in:stamp out:stamp");
        fixture.drain("q").iter().map(|text| text.matches("stamped").count()).collect::<Vec<_>>()
    };
    assert_eq!([cycle(), cycle()], [[0], [0]]);
    add(Stage::Enqueue, "in:");
    assert_eq!(cycle(), [1]);
    fixture.put("b out:stamp");
    add(Stage::Dequeue, "out:");
    assert_eq!(fixture.drain("q"), ["b out:stamp stamped"]);
    other.configure_queue("q", |queue| queue.paused = true).unwrap();
    assert_eq!(cycle(), [0; 0]);
}

fn each_acknowledgement_records_its_own_chain(fixture: &Fixture) {
    let add = |name| {
        let rule = RuleDefinition::new("test.Script", Stage::Dequeue).config("{prefix: 'out:'}");
        fixture.engine.add_rule(rule.matching(Key::InboundInterface, name).unwrap()).unwrap().id
    };
    let (order, invoice) = (add("Order"), add("Invoice"));
    let message = |name| NewMessage::new("q", "a").inbound_interface(name, "1");
    fixture.put("first");
    put_all(fixture, [message("Other"), message("Invoice"), message("Order").delay(seconds(9)), message("Order")]);
    let deliveries = take_all(fixture);
    let ids: Vec<i64> = deliveries.iter().map(Delivery::id).collect();
    fixture.engine.ack_batch(deliveries.into_iter().rev()).unwrap();
    for (id, rules) in ids.into_iter().zip([vec![], vec![], vec![invoice], vec![order]]) {
        let details = fixture.engine.message(id).unwrap();
        let [entry] = &details.trail[..] else { panic!("it had one attempt") };
        assert_eq!((entry.event, entry.attempt, Some(entry.at)), (Event::Delivered, 1, details.summary.finished_at));
        assert_eq!(entry.chain.iter().map(|link| link.rule).collect::<Vec<_>>(), rules);
    }
}

fn only_good_tokens_acknowledge(fixture: &Fixture) {
    for retention in [0, 100] {
        fixture.set(|queue| queue.retention = seconds(retention));
        let ack = |tokens: &[LeaseToken]| {
            let states = fixture.engine.settle_batch(tokens.iter().map(|token| (*token, Verdict::Ack))).unwrap();
            states.into_iter().map(|state| state.ok()).collect::<Vec<_>>()
        };
        let ids = put_all(fixture, ["a", "b", "c"].map(|text| NewMessage::new("q", text)));
        for nonce in [0, 1, 2] {
            assert_eq!(ack(&[format!("{}-{nonce}-0", ids[0].unwrap()).parse().unwrap()]), [None]);
        }
        let [a, b, c] = take_all(fixture).iter().map(Delivery::token).collect::<Vec<_>>()[..] else {
            panic!("it has 3")
        };
        fixture.engine.settle(b, Verdict::Release).unwrap();
        let again = fixture.take();
        assert_eq!(ack(&[a, b, c, a]), [Some(State::Done), None, Some(State::Done), None]);
        assert_eq!(fixture.engine.message(again.id()).unwrap().submission.original, &b"b"[..]);
        again.ack().unwrap();
    }
}

fn the_retention_at_the_acknowledgement_counts(fixture: &Fixture) {
    for (before, after, kept) in [(100, 0, 0), (0, 100, 1)] {
        fixture.set(|queue| queue.retention = seconds(before));
        fixture.put("a");
        let delivery = fixture.take();
        fixture.set(|queue| queue.retention = seconds(after));
        delivery.ack().unwrap();
        assert_eq!(["message", "submission", "audit_entry"].map(|table| fixture.rows_in(table)), [kept; 3]);
    }
}

fn an_original_never_stands_in_for_what_a_rule_made(fixture: &Fixture) {
    fixture.obey_scripts();
    let first = fixture.put("a in:split");
    fixture.sql(&format!("DELETE FROM body WHERE message_id = {first}")).unwrap();
    let batch = fixture.engine.dequeue_batch("q", 9, Duration::ZERO).unwrap();
    assert_eq!(batch.deliveries.iter().flat_map(texts).collect::<Vec<_>>(), ["a/2", "a/3"]);
    let [setback] = &batch.setbacks[..] else { panic!("one has no body") };
    assert!(setback.id == first && setback.reason.contains("its body is missing"), "{setback:?}");
    let unshown = fixture.engine.message(first).unwrap_err().to_string();
    assert!(unshown.contains(&format!("the body of message {first} is missing")), "{unshown}");
    fixture.sql(&format!("INSERT INTO body (message_id) VALUES ({first})")).unwrap();
}

fn a_batch_stops_at_its_size(fixture: &Fixture) {
    for letter in ["a", "b", "c", "d"] {
        fixture.put(&letter.repeat(12 << 20));
    }
    let letters = || take_all(fixture).iter().map(|delivery| texts(delivery)[0][..1].to_owned()).collect::<String>();
    assert_eq!([letters(), letters()], ["abc", "d"]);
}
