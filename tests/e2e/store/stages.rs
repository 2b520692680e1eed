//! What success and each kind of failure mean at each stage.

use std::sync::atomic::Ordering;
use std::time::Duration;

use message_transform::{
    Error, Event, FailureKind, Key, MessageFilter, NewMessage, RuleDefinition, Stage, State, SubmissionOutcome,
};

use super::script::COUNTED;
use super::{Fixture, seconds, texts};

on_each_store!(
    any_bytes_come_back_unchanged,
    each_submission_of_a_batch_has_its_own_outcome,
    dequeue_rules_start_from_the_stored_payload,
    a_permanent_failure_takes_one_attempt,
    retries_back_off_and_end,
    keys_changed_on_enqueue_decide_the_dequeue_match,
    a_missing_class_holds_messages_in_their_order,
    a_node_that_lacks_a_class_leaves_the_message,
    a_required_class_keeps_raw_data_back,
    the_trail_has_chain_log_and_what_went_out,
    a_receipt_refuses_repeats_for_its_own_window,
    a_retry_draws_the_same_number,
    a_stream_that_spools_arrives_whole,
    a_damaged_message_does_not_stop_its_queue,
);

fn any_bytes_come_back_unchanged(fixture: &Fixture) {
    let odd = "K\u{f6}ln'\"; --\0\\";
    let sent: [&[u8]; 3] = [b"{ \"a\" : 1.50 }\n", b"\xff\0\xfe", b""];
    for (number, payload) in sent.iter().enumerate() {
        let message = NewMessage::new("q", *payload).sender(odd).id(format!("{odd}{number}")).order_key(odd);
        fixture.engine.enqueue(message.metadata(odd, odd)).unwrap();
    }
    for payload in sent {
        let delivery = fixture.take();
        let message = &delivery.messages()[0];
        assert_eq!((message.payload(), message.envelope.order_key.as_deref()), (payload, Some(odd)));
        assert!(fixture.engine.dequeue("q").unwrap().is_none());
        delivery.ack().unwrap();
    }
    fixture.put("x");
    fixture.take().fail(odd).unwrap();
}

fn each_submission_of_a_batch_has_its_own_outcome(fixture: &Fixture) {
    fixture.obey_scripts();
    let payloads = ["a in:stamp", "b in:log in:fail", "c in:busy", "d in:drop", "e in:split"];
    let results = fixture.engine.enqueue_batch(payloads.map(|payload| NewMessage::new("q", payload)));
    let counts: Vec<_> =
        results.iter().map(|each| each.as_ref().map(|it| it.messages.len()).map_err(Error::is_retryable)).collect();
    assert_eq!(counts, [Ok(1), Err(false), Err(true), Ok(0), Ok(3)]);
    assert_eq!(fixture.drain("q"), ["a in:stamp stamped", "e/1", "e/2", "e/3"]);

    let Err(Error::Transform(failure)) = &results[1] else { panic!("{results:?}") };
    let failed = fixture.engine.submission(failure.submission.unwrap()).unwrap();
    assert_eq!((failed.summary.outcome, &failed.original[..]), (SubmissionOutcome::Failed, payloads[1].as_bytes()));
    assert!(
        failed
            .summary
            .error
            .unwrap()
            .contains("rule 1 (test.Script) failed the message and will not retry: told to fail")
    );
    assert_eq!((&*failed.chain[0].class, &*failed.log[0].text), ("test.Script", "saw b"));
    let filtered = fixture.engine.submission(results[3].as_ref().unwrap().submission).unwrap();
    assert_eq!((filtered.summary.outcome, filtered.messages), (SubmissionOutcome::Filtered, vec![]));
    assert_eq!(fixture.rows_in("submission"), 4);
}

fn dequeue_rules_start_from_the_stored_payload(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.set(|queue| queue.backoff = Duration::ZERO);
    let id = fixture.put("a in:stamp out:stamp");
    fixture.take().retry("later").unwrap();
    let again = fixture.take();
    assert_eq!((again.attempt(), texts(&again)), (2, vec!["a in:stamp out:stamp stamped stamped".to_owned()]));
    let stored = fixture.engine.message(id).unwrap();
    assert_eq!(stored.payload, b"a in:stamp out:stamp stamped");
    assert_eq!(stored.submission.original, b"a in:stamp out:stamp");
}

fn a_permanent_failure_takes_one_attempt(fixture: &Fixture) {
    fixture.obey_scripts();
    let (bad, dropped) = (fixture.put("a out:fail"), fixture.put("b out:drop"));
    fixture.put("c");
    let batch = fixture.engine.dequeue_batch("q", 10, Duration::ZERO).unwrap();
    let setback = &batch.setbacks[0];
    assert_eq!(
        (setback.id, setback.state, setback.failure.as_ref().unwrap().kind),
        (bad, State::Failed, FailureKind::Permanent)
    );
    assert_eq!((&batch.filtered, texts(&batch.deliveries[0])), (&vec![dropped], vec!["c".to_owned()]));
    assert_eq!(fixture.states(), [(State::Failed, 1), (State::Done, 1), (State::Leased, 1)]);
    assert_eq!(fixture.events(dropped), [Event::Filtered]);

    fixture.engine.remove_rule(2).unwrap();
    assert_eq!(
        fixture
            .engine
            .recover(message_transform::Remedy::Retry, &MessageFilter::default(), |ids| assert_eq!(ids, [bad]))
            .unwrap(),
        1
    );
    assert_eq!(fixture.drain("q"), ["a out:fail"]);
    assert_eq!(fixture.events(bad), [Event::Failed, Event::Retried, Event::Delivered]);
}

fn retries_back_off_and_end(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.set(|queue| (queue.max_attempts, queue.backoff) = (3, seconds(100)));
    let id = fixture.put("a out:busy");
    for (attempt, wait) in [(1, 100), (2, 200)] {
        assert_eq!(fixture.drain("q"), [""; 0]);
        fixture.clock.advance(seconds(wait - 1));
        assert_eq!((fixture.drain("q").len(), fixture.states()), (0, vec![(State::Waiting, attempt)]));
        fixture.clock.advance(seconds(wait / 4 + 1));
        assert_eq!(fixture.states(), [(State::Ready, attempt)]);
    }
    fixture.drain("q");
    assert_eq!(fixture.states(), [(State::Failed, 3)]);
    assert_eq!(fixture.events(id), [Event::Deferred, Event::Deferred, Event::Failed]);
}

fn keys_changed_on_enqueue_decide_the_dequeue_match(fixture: &Fixture) {
    fixture.obey_scripts();
    for stage in [Stage::Enqueue, Stage::Dequeue] {
        let rule = RuleDefinition::new("test.Script", stage).config("{prefix: 'late:'}");
        fixture.engine.add_rule(rule.matching(Key::OutboundInterface, "Rerouted").unwrap()).unwrap();
    }
    fixture.put("a in:reroute late:stamp");
    fixture.put("b out:reroute late:stamp");
    assert_eq!(fixture.drain("q"), ["a in:reroute late:stamp stamped", "b out:reroute late:stamp"]);
}

fn a_missing_class_holds_messages_in_their_order(fixture: &Fixture) {
    let rule = RuleDefinition::new("acme.Later", Stage::Dequeue).matching(Key::InboundInterface, "Order").unwrap();
    let id = fixture.engine.add_rule_unchecked(rule.clone()).unwrap().id;
    for (payload, version) in [("1", "1"), ("2", "2"), ("3", "1")] {
        fixture.engine.enqueue(NewMessage::new("q", payload).inbound_interface("Order", version)).unwrap();
    }
    fixture.put("free");
    assert_eq!(fixture.drain("q"), ["free"]);
    fixture.clock.advance(seconds(3600));
    assert_eq!((fixture.drain("q").len(), &fixture.states()[..3]), (0, &[(State::Held, 0); 3][..]));
    assert!(
        fixture.engine.message(1).unwrap().summary.error.unwrap().contains("no library has the class `acme.Later`")
    );

    fixture.put("4");
    let mut refused = RuleDefinition::new("test.Script", Stage::Dequeue).config("{prefx: 'x'}");
    refused.keys = rule.keys;
    fixture.engine.edit_rule_unchecked(id, refused.clone()).unwrap();
    assert!(fixture.engine.dequeue_batch("q", 10, Duration::ZERO).unwrap().deliveries.pop().unwrap().release().is_ok());
    fixture.engine.edit_rule(id, refused.config("{prefix: 'x'}")).unwrap();
    assert_eq!(fixture.drain("q"), ["1", "2", "3", "4"]);
    assert_eq!((fixture.rows_in("hold"), fixture.events(1)), (0, vec![Event::Held, Event::Delivered]));
}

fn a_node_that_lacks_a_class_leaves_the_message(fixture: &Fixture) {
    fixture.engine.add_rule(RuleDefinition::new("std.Set", Stage::Dequeue).config("{fields: {a: 1}}")).unwrap();
    fixture.put("{}");
    let bare = fixture.other_node().clock(fixture.clock.clone()).open().unwrap();
    assert!(bare.dequeue("q").unwrap().is_none());
    assert_eq!(fixture.states(), [(State::Held, 0)]);
    assert_eq!(fixture.drain("q"), [r#"{"a":1}"#]);
}

fn a_required_class_keeps_raw_data_back(fixture: &Fixture) {
    fixture.set(|queue| queue.required_classes = vec!["std.Mask".to_owned()]);
    let mask = RuleDefinition::new("std.Mask", Stage::Dequeue).config("{paths: ['card']}");
    let id = fixture.engine.add_rule(mask.clone().matching(Key::InboundQueueName, "Q").unwrap()).unwrap().id;
    fixture.put(r#"{"card":"42"}"#);
    assert_eq!((fixture.drain("q").len(), fixture.states()), (0, vec![(State::Held, 0)]));
    fixture.engine.edit_rule(id, mask).unwrap();
    assert_eq!(fixture.drain("q"), [r#"{"card":"**"}"#]);
}

fn the_trail_has_chain_log_and_what_went_out(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.set(|queue| (queue.keep_delivered, queue.backoff) = (true, Duration::ZERO));
    let id = fixture.put("a out:log out:split");
    fixture.take().release().unwrap();
    fixture.take().retry("no answer").unwrap();
    let token = fixture.take().token().to_string();
    fixture.other_node().open().unwrap().settle(token.parse().unwrap(), message_transform::Verdict::Ack).unwrap();

    let trail = fixture.engine.message(id).unwrap().trail;
    let outline: Vec<_> = trail.iter().map(|entry| (entry.attempt, entry.event, entry.error.as_deref())).collect();
    assert_eq!(outline, [(1, Event::Deferred, Some("no answer")), (2, Event::Delivered, None)]);
    for entry in trail {
        let ids: Vec<_> = entry.delivered.iter().map(|message| message.id.as_str()).collect();
        assert_eq!((ids, entry.delivered[2].payload()), (vec!["1.1", "1.2", "1.3"], &b"a/3"[..]));
        assert_eq!((entry.chain[0].rule, entry.chain[0].revision, &*entry.log[0].text), (2, 2, "saw a"));
    }
    assert_eq!(fixture.rows_in("chain"), 2);
}

fn a_receipt_refuses_repeats_for_its_own_window(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.set(|queue| (queue.retention, queue.duplicate_window) = (Duration::ZERO, seconds(100)));
    let message = |payload: &str| NewMessage::new("q", payload).id("PO-1".repeat(2000));
    let is_duplicate = |message| matches!(fixture.engine.enqueue(message), Err(Error::Duplicate { .. }));
    assert!(!is_duplicate(message("a in:fail")) && !is_duplicate(message("a in:busy")));
    let twice = fixture.engine.enqueue_batch([message("a in:drop"), message("b")]);
    assert!(twice[0].is_ok() && matches!(twice[1], Err(Error::Duplicate { .. })));
    assert!(!is_duplicate(message("c").sender("acme")));
    assert_eq!(fixture.drain("q"), ["c"]);

    fixture.clock.advance(seconds(99));
    assert!(is_duplicate(message("d in:count")) && is_duplicate(message("d").sender("acme")));
    assert_eq!(COUNTED.load(Ordering::SeqCst), 0, "a duplicate runs no class");
    assert!(!is_duplicate(NewMessage::new(message_transform::QueueName::new(2, "q"), "e").id("PO-1".repeat(2000))));
    fixture.clock.advance(seconds(1));
    assert!(!is_duplicate(message("f")) && is_duplicate(message("g")));
}

fn a_retry_draws_the_same_number(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.set(|queue| queue.backoff = Duration::ZERO);
    fixture.put("a out:number out:busy-once");
    fixture.put("b out:number");
    fixture.put("c in:number");
    assert_eq!(fixture.drain("q"), ["b #3", "c #1", "a #2"]);
}

fn a_stream_that_spools_arrives_whole(fixture: &Fixture) {
    fixture.obey_scripts();
    assert!(fixture.engine.enqueue(NewMessage::new("q", "a in:flood in:fail")).is_err());
    assert_eq!(fixture.states(), []);
    fixture.put("a in:flood");
    let numbers: Vec<usize> =
        fixture.drain("q").iter().map(|text| text.split(' ').next().unwrap().parse().unwrap()).collect();
    assert_eq!(numbers, Vec::from_iter(0..2500));
}

fn a_damaged_message_does_not_stop_its_queue(fixture: &Fixture) {
    for damage in ["UPDATE submission SET envelope = '[7'", "DELETE FROM submission"] {
        let (damaged, sound) = (fixture.put("a"), fixture.put("b"));
        fixture.sql(&format!("{damage} WHERE id = {damaged}")).unwrap();
        let batch = fixture.engine.dequeue_batch("q", 10, Duration::ZERO).unwrap();
        assert_eq!((batch.setbacks[0].id, batch.setbacks[0].state), (damaged, State::Failed));
        assert_eq!(batch.deliveries.iter().flat_map(texts).collect::<Vec<_>>(), ["b"]);
        // The fixture checks at the end that every message has its submission.
        fixture
            .sql(&format!(
                "INSERT INTO submission (id, queue_id, received_at, outcome, envelope, stored_payload)
             SELECT {damaged}, queue_id, received_at, outcome, envelope, stored_payload FROM submission WHERE id = {sound}
             ON CONFLICT DO NOTHING"
            ))
            .unwrap();
    }
}
