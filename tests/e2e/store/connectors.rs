//! What the store does for connectors, and for operators after an outage or a restore.

use message_transform::{
    ConnectorInfo, Direction, Error, Event, MessageFilter, NewMessage, Pick, QueueName, Refund, Remedy, SourceItem,
    SourceLease, State,
};

use super::{Fixture, seconds, texts};

on_each_store!(
    a_duplicate_says_whether_its_payload_differs,
    an_id_that_is_drawn_again_gets_another_key,
    max_backoff_bounds_the_wait_and_an_operator_can_end_it,
    counters_and_ids_move_on_and_not_back,
    a_source_has_one_holder_and_a_former_one_stores_nothing,
    parked_messages_keep_their_order_and_are_freed_with_their_destination,
    a_refund_revives_only_a_message_that_has_not_moved_on,
);

fn a_duplicate_says_whether_its_payload_differs(fixture: &Fixture) {
    let send = |id: &str, payloads: &[&str]| {
        let results = fixture.engine.enqueue_batch(payloads.iter().map(|text| NewMessage::new("q", *text).id(id)));
        let comparison = |result| match result {
            Err(Error::Duplicate { same_payload, .. }) => format!("{same_payload:?}"),
            other => other.map(|_| "queued".to_owned()).unwrap(),
        };
        results.into_iter().map(comparison).collect::<Vec<_>>()
    };
    assert_eq!(send("1", &["a", "a", "b"]), ["queued", "Some(true)", "Some(false)"]);
    assert_eq!(send("1", &["b", "a"]), ["Some(false)", "Some(true)"]);
    // As a receipt of format 1.
    fixture.sql("UPDATE receipt SET payload_hash = NULL").unwrap();
    assert_eq!(send("1", &["a"]), ["None"]);
}

fn an_id_that_is_drawn_again_gets_another_key(fixture: &Fixture) {
    fixture.set(|queue| queue.retention = seconds(0));
    let cycle = || {
        let id = fixture.put("a");
        let key = |delivery: &message_transform::Delivery| delivery.idempotency_key(&delivery.messages()[0]);
        let first = fixture.take();
        let first_key = key(&first);
        first.release().unwrap();
        let again = fixture.take();
        assert_eq!(key(&again), first_key);
        again.ack().unwrap();
        (id, first_key)
    };
    let before = cycle();
    // As after a restore, on whichever database this is.
    let rewound = fixture.sql("UPDATE id_series SET last_id = 0");
    rewound.or_else(|_| fixture.sql("SELECT setval('id_series', 1, false)")).unwrap();
    let after = cycle();
    assert!(before.0 == after.0 && before.1 != after.1, "{before:?} {after:?}");
}

fn max_backoff_bounds_the_wait_and_an_operator_can_end_it(fixture: &Fixture) {
    fixture.set(|queue| (queue.max_attempts, queue.max_backoff) = (9, Some(seconds(15))));
    let id = fixture.put("a");
    for _ in 0..4 {
        assert_eq!(fixture.take().retry("no").unwrap(), State::Waiting);
        fixture.clock.advance(seconds(9));
        assert!(fixture.engine.dequeue("q").unwrap().is_none());
        fixture.clock.advance(seconds(6));
    }
    fixture.take().retry("no").unwrap();
    assert_eq!(fixture.engine.recover(Remedy::Expedite, &MessageFilter::default(), |_| {}).unwrap(), 1);
    assert_eq!((fixture.events(id).pop(), fixture.take().attempt()), (Some(Event::Expedited), 6));
}

fn counters_and_ids_move_on_and_not_back(fixture: &Fixture) {
    fixture.engine.set_counter(1, "invoices", 41, false).unwrap();
    let refusal = fixture.engine.set_counter(1, "invoices", 40, false).unwrap_err();
    assert!(refusal.to_string().contains("would repeat"), "{refusal}");
    fixture.engine.set_counter(2, "invoices", 7, false).unwrap();
    assert!(fixture.engine.counters().unwrap().into_values().eq([41, 7]));
    fixture.engine.set_counter(1, "invoices", 40, true).unwrap();
    assert!(fixture.engine.counters().unwrap().into_values().eq([40, 7]));
    let before = fixture.put("a");
    assert_eq!((fixture.engine.skip_ids(1000).unwrap(), fixture.put("b")), (before + 1000, before + 1001));
}

fn a_source_has_one_holder_and_a_former_one_stores_nothing(fixture: &Fixture) {
    let [first, second] = [1, 2].map(|fence| SourceLease { name: "folder".to_owned(), fence });
    let offer = |lease| {
        let item = SourceItem { message: NewMessage::new("q", "a"), is_last_attempt: false, overtakes: false };
        fixture.engine.enqueue_from_source(vec![item], Some(lease)).remove(0)
    };
    let node = fixture.engine.register_node("serve").unwrap();
    assert_eq!(fixture.engine.acquire_source(node.id(), &first).unwrap(), Some(None));
    fixture.engine.save_cursor(&first, "17").unwrap();
    offer(&first).unwrap();
    assert_eq!(fixture.engine.acquire_source(7, &second).unwrap(), None);

    drop(node);
    assert_eq!(fixture.engine.acquire_source(7, &second).unwrap(), Some(Some("17".to_owned())));
    assert!(offer(&first).unwrap_err().is_retryable() && fixture.engine.save_cursor(&first, "18").is_err());
    assert_eq!((fixture.engine.holds_source(&first).unwrap(), fixture.states().len()), (false, 1));
}

fn parked_messages_keep_their_order_and_are_freed_with_their_destination(fixture: &Fixture) {
    let (queue, lane) = (QueueName::new(1, "q"), 5);
    let node = fixture.engine.register_node("serve").unwrap();
    let mut destination = ConnectorInfo::new("erp", "http", Direction::Destination, &queue);
    destination.lane = Some(lane);
    node.report_connectors(vec![destination]).unwrap();
    let ids = ["a", "b", "c"].map(|payload| fixture.put(payload));
    let tokens = [(); 3].map(|()| fixture.take().token());
    fixture.engine.park(&[tokens[2], tokens[0], tokens[1]], lane, "erp is down").unwrap();
    fixture.clock.advance(seconds(10));
    assert!(fixture.engine.dequeue("q").unwrap().is_none());
    assert_eq!(fixture.states(), [(State::Waiting, 0); 3]);

    for (pick, wanted) in [(Pick::Oldest, "a"), (Pick::After(ids[0]), "b"), (Pick::Newest, "c")] {
        let delivery = fixture.engine.dequeue_picked(&queue, Some(lane), pick, 1).unwrap().deliveries.remove(0);
        assert_eq!(texts(&delivery), [wanted]);
        fixture.engine.park(&[delivery.token()], lane, "erp is down").unwrap();
    }
    drop(node);
    assert_eq!(fixture.drain("q"), ["a", "b", "c"]);
}

fn a_refund_revives_only_a_message_that_has_not_moved_on(fixture: &Fixture) {
    fixture.set(|queue| queue.max_attempts = 1);
    let ids = ["a", "b"].map(|payload| fixture.put(payload));
    assert_eq!(fixture.take().retry("500").unwrap(), State::Failed);
    fixture.take().ack().unwrap();
    fixture.engine.refund(&ids.map(|message| Refund { message, last_attempt: 1, attempts: 1 }), None).unwrap();
    assert_eq!(fixture.states(), [(State::Ready, 0), (State::Done, 1)]);
    assert_eq!(fixture.events(ids[0]), [Event::Failed, Event::Refunded]);
}
