//! Several messages that are delivered as one stream.

use std::time::Duration;

use message_transform::Stage::Dequeue;
use message_transform::{
    Delivery, Event, Key, MessageFilter, NewMessage, Remedy, ReplayOptions, RuleDefinition, State,
};

use super::{Fixture, seconds, texts};

on_each_store!(
    a_batch_is_due_by_count_age_or_flush,
    a_time_that_was_missed_is_made_up_once,
    a_retry_has_the_same_members_and_numbers_and_a_change_has_new_ones,
    a_faulty_member_is_set_aside_with_its_successors,
    a_failure_at_the_destination_is_that_of_all,
    consecutive_messages_of_an_order_key_share_a_batch,
    every_kind_of_field_keeps_batches_apart,
    only_messages_that_match_the_same_rules_share_a_batch,
    each_member_keeps_its_own_outcome_and_port_messages,
    new_settings_regroup_what_has_not_been_claimed,
);

fn join(fixture: &Fixture) {
    fixture.rule("q", Dequeue, "std.Join", "{separator: ','}", "");
}

fn put_all(fixture: &Fixture, payloads: &str) {
    let message = |payload: &str| {
        let (key, payload) = payload.split_once('/').unwrap_or(("", payload));
        NewMessage::new("q", payload).order_key(key).sender(&payload[..1])
    };
    assert!(fixture.engine.enqueue_batch(payloads.split(',').map(message)).iter().all(Result::is_ok));
}

fn key(delivery: &Delivery) -> String {
    delivery.idempotency_key(&delivery.messages()[0])
}

fn a_batch_is_due_by_count_age_or_flush(fixture: &Fixture) {
    fixture.set(|queue| {
        (queue.batch_size, queue.batch_wait, queue.batch_by) = (Some(3), Some(seconds(60)), vec!["sender".into()])
    });
    join(fixture);
    put_all(fixture, "a1,b1,a2,a3,a4");
    assert_eq!(fixture.drain("q"), ["a1,a2,a3"]);
    fixture.clock.advance(seconds(59));
    put_all(fixture, "b2,c1");
    assert_eq!((fixture.drain("q").len(), fixture.remedy(Remedy::Expedite, 2)), (0, 0));
    let open: Vec<_> =
        fixture.engine.batches().unwrap().iter().map(|it| (it.first_message, it.members, it.size)).collect();
    assert_eq!(open[..2], [(2, 2, 4), (5, 1, 2)]);
    fixture.clock.advance(seconds(1));
    assert_eq!(fixture.drain("q"), ["b1,b2", "a4"]);
    put_all(fixture, "c2");
    assert_eq!(fixture.engine.flush("q").unwrap(), 1);
    put_all(fixture, "c3");
    assert_eq!(fixture.drain("q"), ["c1,c2"]);
}

fn a_time_that_was_missed_is_made_up_once(fixture: &Fixture) {
    fixture.set(|queue| (queue.batch_at, queue.batch_zone) = (Some("0 17 * * *".into()), Some("Europe/Berlin".into())));
    join(fixture);
    put_all(fixture, "a");
    fixture.engine.enqueue(NewMessage::new("q", "late").delay(seconds(17 * 3600))).unwrap();
    fixture.clock.advance(seconds(16 * 3600 - 1));
    assert_eq!(fixture.drain("q"), [""; 0]);
    fixture.clock.advance(seconds(1));
    assert_eq!(fixture.drain("q"), ["a"]);
    fixture.clock.advance(seconds(3600));
    assert_eq!(fixture.drain("q"), [""; 0], "its delay ended after the time");
    for payload in ["b", "c", "d"] {
        put_all(fixture, payload);
        fixture.clock.advance(seconds(24 * 3600));
    }
    assert_eq!(fixture.drain("q"), ["late,b,c,d"]);
}

fn a_retry_has_the_same_members_and_numbers_and_a_change_has_new_ones(fixture: &Fixture) {
    fixture.set(|queue| (queue.batch_wait, queue.backoff) = (Some(seconds(1)), Duration::ZERO));
    join(fixture);
    fixture.rule("q", Dequeue, "test.Script", "{prefix: 'b,'}", "");
    put_all(fixture, "a b,number x,c");
    fixture.clock.advance(seconds(1));
    let first = fixture.take();
    assert_eq!((texts(&first), fixture.remedy(Remedy::Skip, 3)), (vec!["a #1".to_owned()], 0));
    assert!(fixture.engine.replay(3, None, ReplayOptions::default()).unwrap_err().is_retryable());
    let first_key = key(&first);
    first.retry("down").unwrap();
    put_all(fixture, "d");
    drop(fixture.take());
    fixture.clock.advance(seconds(60));
    let third = fixture.take();
    assert_eq!((texts(&third), key(&third), third.attempt()), (vec!["a #1".to_owned()], first_key.clone(), 3));
    third.release().unwrap();

    assert_eq!(fixture.remedy(Remedy::Skip, 3), 1);
    let deliveries = fixture.engine.dequeue_batch("q", 9, Duration::ZERO).unwrap().deliveries;
    assert_eq!(deliveries.iter().flat_map(texts).collect::<Vec<_>>(), ["a #2", "d"]);
    assert!(key(&deliveries[0]) != first_key && deliveries[0].attempt() == 1);
}

fn a_faulty_member_is_set_aside_with_its_successors(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.set(|queue| (queue.batch_size, queue.max_attempts, queue.backoff) = (Some(7), 2, Duration::ZERO));
    join(fixture);
    put_all(fixture, "a out:fail,k/b,k/c out:fail,d,k/e,f out:busy,g");
    let batch = fixture.engine.dequeue_batch("q", 1, Duration::ZERO).unwrap();
    assert_eq!(
        batch.setbacks.iter().map(|it| (it.id, it.state)).collect::<Vec<_>>(),
        [(1, State::Failed), (3, State::Failed)]
    );
    assert_eq!(fixture.drain("q"), ["b,d,g"]);
    let states: Vec<_> = fixture.states().iter().map(|(state, _)| state.name()).collect();
    assert_eq!(states, ["failed", "done", "failed", "done", "ready", "failed", "done"]);
    assert_eq!(fixture.engine.message(5).unwrap().summary.blocked_by, Some(3));
    fixture.remedy(Remedy::Skip, 3);
    fixture.engine.flush("q").unwrap();
    assert_eq!(fixture.drain("q"), ["e"]);
}

fn a_failure_at_the_destination_is_that_of_all(fixture: &Fixture) {
    fixture.set(|queue| (queue.batch_size, queue.alerts) = (Some(3), Some("alerts".into())));
    join(fixture);
    put_all(fixture, "k/a,k/b,c");
    let first = fixture.take();
    let first_key = key(&first);
    first.fail("refused").unwrap();
    assert_eq!(
        (fixture.states()[..3].to_vec(), fixture.alert_kinds()),
        (vec![(State::Failed, 1); 3], vec!["failed".to_owned()])
    );
    assert!(fixture.engine.trace(1, "batch", "4").unwrap().entries.iter().any(|entry| entry.event == "alert"));
    assert_eq!(fixture.remedy(Remedy::Retry, 2), 3);
    let second = fixture.take();
    assert_eq!(key(&second), first_key);
    second.fail("refused").unwrap();

    fixture.remedy(Remedy::Purge, 1);
    assert_eq!((fixture.drain("q").len(), fixture.remedy(Remedy::Retry, 3)), (0, 2));
    assert_eq!(fixture.drain("q"), ["b,c"]);
    assert_eq!(fixture.events(3), [Event::Failed, Event::Retried, Event::Failed, Event::Retried, Event::Delivered]);
    fixture.remedy(Remedy::Redeliver, 3);
    fixture.engine.flush("q").unwrap();
    assert_eq!(fixture.drain("q"), ["c"]);
}

fn consecutive_messages_of_an_order_key_share_a_batch(fixture: &Fixture) {
    fixture.set(|queue| (queue.batch_size, queue.batch_by) = (Some(1200), vec!["sender".into()]));
    join(fixture);
    put_all(fixture, "k/a1,k/a2");
    assert_eq!(fixture.drain("q"), [""; 0]);
    put_all(fixture, "k/a3,k/b4,k/b5,k/a6");
    assert_eq!(fixture.drain("q"), ["a1,a2,a3", "b4,b5"], "they could never be full");
    fixture.set(|queue| queue.batch_wait = Some(seconds(60)));
    put_all(fixture, "k/b7");
    assert_eq!(fixture.drain("q"), [""; 0]);
    fixture.engine.flush("q").unwrap();
    assert_eq!(fixture.drain("q"), ["a6", "b7"]);

    let many: Vec<String> = (0..2500).map(|at| format!("a{at}")).collect();
    put_all(fixture, &format!("k/{}", many.join(",k/")));
    assert_eq!(fixture.drain("q"), [many[..1200].join(","), many[1200..2400].join(",")]);
}

fn every_kind_of_field_keeps_batches_apart(fixture: &Fixture) {
    let fields = ["outbound_interface", "InboundInterfaceVersion", "metadata.a", "references.po", "type_name"];
    fixture.set(|queue| (queue.batch_size, queue.batch_by) = (Some(9), fields.map(str::to_owned).into()));
    let plain = || NewMessage::new("q", "");
    let keyed =
        [Key::OutboundInterface, Key::InboundInterfaceVersion, Key::InboundInterface].map(|key| plain().key(key, "1"));
    fixture.engine.enqueue_batch(keyed.into_iter().chain([
        plain().metadata("a", "1"),
        plain().reference("po", "1"),
        plain().type_name("A"),
        plain(),
    ]));
    assert!(fixture.engine.batches().unwrap().iter().map(|batch| batch.members).eq([1, 1, 2, 1, 1, 1]));
}

fn only_messages_that_match_the_same_rules_share_a_batch(fixture: &Fixture) {
    fixture.set(|queue| queue.batch_wait = Some(seconds(1)));
    let stamp = |interface| {
        let rule = RuleDefinition::new("test.Script", Dequeue).config("{prefix: '+'}");
        fixture.engine.add_rule(rule.matching(Key::InboundInterface, interface).unwrap()).unwrap()
    };
    stamp("A");
    for interface in ["A", "B", "C", "A"] {
        fixture.engine.enqueue(NewMessage::new("q", "+stamp").inbound_interface(interface, "1")).unwrap();
    }
    assert_eq!(fixture.engine.batches().unwrap().len(), 2);
    stamp("C");
    fixture.clock.advance(seconds(1));
    let mut batches = Vec::new();
    while let Some(delivery) = fixture.engine.dequeue("q").unwrap() {
        batches.push((
            delivery.messages().iter().map(|it| it.id.clone()).collect::<Vec<_>>().join(","),
            texts(&delivery).remove(0),
        ));
        delivery.ack().unwrap();
    }
    batches.sort();
    let wanted = [("1,4", "+stamp stamped"), ("2", "+stamp"), ("3", "+stamp stamped")];
    assert_eq!(batches, wanted.map(|(ids, text)| (ids.to_owned(), text.to_owned())));
}

fn each_member_keeps_its_own_outcome_and_port_messages(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.set(|queue| queue.batch_size = Some(4));
    join(fixture);
    put_all(fixture, "a out:drop,b out:port,c out:port out:drop,d");
    let delivery = fixture.take();
    assert_eq!(
        (texts(&delivery), delivery.messages()[0].envelope.references["batch"].len()),
        (vec!["b out:port,d".to_owned()], 1)
    );
    delivery.ack().unwrap();
    assert_eq!(
        [1, 2, 3, 4].map(|id| fixture.events(id)[0]),
        [Event::Filtered, Event::Delivered, Event::Routed, Event::Delivered]
    );
    let mut filter = MessageFilter::default();
    filter.queue = Some("side".into());
    let families: Vec<_> =
        fixture.engine.messages(&filter).unwrap().iter().map(|it| (it.parent, it.submission)).collect();
    assert_eq!(families, [(Some(2), 2), (Some(3), 3)]);
    assert_eq!(
        fixture.engine.trace(1, "batch", "5").unwrap().entries.iter().filter(|it| it.event == "delivered").count(),
        2
    );
}

fn new_settings_regroup_what_has_not_been_claimed(fixture: &Fixture) {
    fixture.set(|queue| queue.batch_size = Some(2));
    join(fixture);
    put_all(fixture, "k/a,k/b,k/c,d");
    fixture.take().release().unwrap();
    fixture.set(|queue| queue.batch_size = None);
    assert_eq!(fixture.drain("q"), ["a,d", "b", "c"]);
    for (change, reason) in [
        (
            (|queue| queue.batch_by = vec!["sender".into()]) as fn(&mut message_transform::QueueSettings),
            "needs `batch_size`",
        ),
        (|queue| (queue.batch_size, queue.batch_by) = (Some(1), vec!["partner".into()]), "no field to batch by"),
        (|queue| queue.batch_at = Some("17:00".into()), "five fields"),
        (|queue| (queue.batch_at, queue.batch_zone) = (Some("@daily".into()), Some("Berlin".into())), "no time zone"),
    ] {
        assert!(fixture.engine.configure_queue("q", change).unwrap_err().to_string().contains(reason), "{reason}");
    }
}
