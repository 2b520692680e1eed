//! What success and each kind of failure mean at each stage.

use std::sync::atomic::Ordering;
use std::time::Duration;

use message_transform::{
    Error, Event, FailureKind, Key, MessageFilter, NewMessage, RuleDefinition, Stage, State, SubmissionOutcome,
};

use super::script::COUNTED;
use super::{Rig, seconds, texts};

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

fn any_bytes_come_back_unchanged(rig: &Rig) {
    let odd = "K\u{f6}ln'\"; --\0\\";
    let sent: [&[u8]; 3] = [b"{ \"a\" : 1.50 }\n", b"\xff\0\xfe", b""];
    for (number, payload) in sent.iter().enumerate() {
        let message = NewMessage::new("q", *payload).sender(odd).id(format!("{odd}{number}")).order_key(odd);
        rig.engine.enqueue(message.metadata(odd, odd)).unwrap();
    }
    for payload in sent {
        let delivery = rig.take();
        let message = &delivery.messages()[0];
        assert_eq!((message.payload(), message.envelope.order_key.as_deref()), (payload, Some(odd)));
        assert!(rig.engine.dequeue("q").unwrap().is_none());
        delivery.ack().unwrap();
    }
    rig.put("x");
    rig.take().fail(odd).unwrap();
}

fn each_submission_of_a_batch_has_its_own_outcome(rig: &Rig) {
    rig.obey_scripts();
    let payloads = ["a in:stamp", "b in:log in:fail", "c in:busy", "d in:drop", "e in:split"];
    let results = rig.engine.enqueue_batch(payloads.map(|payload| NewMessage::new("q", payload)));
    let counts: Vec<_> =
        results.iter().map(|each| each.as_ref().map(|it| it.messages.len()).map_err(Error::is_retryable)).collect();
    assert_eq!(counts, [Ok(1), Err(false), Err(true), Ok(0), Ok(3)]);
    assert_eq!(rig.drain("q"), ["a in:stamp stamped", "e/1", "e/2", "e/3"]);

    let Err(Error::Transform(failure)) = &results[1] else { panic!("{results:?}") };
    let failed = rig.engine.submission(failure.submission.unwrap()).unwrap();
    assert_eq!((failed.summary.outcome, &failed.original[..]), (SubmissionOutcome::Failed, payloads[1].as_bytes()));
    assert!(
        failed
            .summary
            .error
            .unwrap()
            .contains("rule 1 (test.Script) failed the message and will not retry: told to fail")
    );
    assert_eq!((&*failed.chain[0].class, &*failed.log[0].text), ("test.Script", "saw b"));
    let filtered = rig.engine.submission(results[3].as_ref().unwrap().submission).unwrap();
    assert_eq!((filtered.summary.outcome, filtered.messages), (SubmissionOutcome::Filtered, vec![]));
    assert_eq!(rig.rows_in("submission"), 4);
}

fn dequeue_rules_start_from_the_stored_payload(rig: &Rig) {
    rig.obey_scripts();
    rig.set(|queue| queue.backoff = Duration::ZERO);
    let id = rig.put("a in:stamp out:stamp");
    rig.take().retry("later").unwrap();
    let again = rig.take();
    assert_eq!((again.attempt(), texts(&again)), (2, vec!["a in:stamp out:stamp stamped stamped".to_owned()]));
    let stored = rig.engine.message(id).unwrap();
    assert_eq!(stored.payload, b"a in:stamp out:stamp stamped");
    assert_eq!(stored.submission.original, b"a in:stamp out:stamp");
}

fn a_permanent_failure_takes_one_attempt(rig: &Rig) {
    rig.obey_scripts();
    let (bad, dropped) = (rig.put("a out:fail"), rig.put("b out:drop"));
    rig.put("c");
    let batch = rig.engine.dequeue_batch("q", 10, Duration::ZERO).unwrap();
    let setback = &batch.setbacks[0];
    assert_eq!(
        (setback.id, setback.state, setback.failure.as_ref().unwrap().kind),
        (bad, State::Failed, FailureKind::Permanent)
    );
    assert_eq!((&batch.filtered, texts(&batch.deliveries[0])), (&vec![dropped], vec!["c".to_owned()]));
    assert_eq!(rig.states(), [(State::Failed, 1), (State::Done, 1), (State::Leased, 1)]);
    assert_eq!(rig.events(dropped), [Event::Filtered]);

    rig.engine.remove_rule(2).unwrap();
    assert_eq!(
        rig.engine
            .recover(message_transform::Remedy::Retry, &MessageFilter::default(), |ids| assert_eq!(ids, [bad]))
            .unwrap(),
        1
    );
    assert_eq!(rig.drain("q"), ["a out:fail"]);
    assert_eq!(rig.events(bad), [Event::Failed, Event::Retried, Event::Delivered]);
}

fn retries_back_off_and_end(rig: &Rig) {
    rig.obey_scripts();
    rig.set(|queue| (queue.max_attempts, queue.backoff) = (3, seconds(100)));
    let id = rig.put("a out:busy");
    for (attempt, wait) in [(1, 100), (2, 200)] {
        assert_eq!(rig.drain("q"), [""; 0]);
        rig.clock.advance(seconds(wait - 1));
        assert_eq!((rig.drain("q").len(), rig.states()), (0, vec![(State::Waiting, attempt)]));
        rig.clock.advance(seconds(wait / 4 + 1));
        assert_eq!(rig.states(), [(State::Ready, attempt)]);
    }
    rig.drain("q");
    assert_eq!(rig.states(), [(State::Failed, 3)]);
    assert_eq!(rig.events(id), [Event::Deferred, Event::Deferred, Event::Failed]);
}

fn keys_changed_on_enqueue_decide_the_dequeue_match(rig: &Rig) {
    rig.obey_scripts();
    for stage in [Stage::Enqueue, Stage::Dequeue] {
        let rule = RuleDefinition::new("test.Script", stage).config("{prefix: 'late:'}");
        rig.engine.add_rule(rule.matching(Key::OutboundInterface, "Rerouted").unwrap()).unwrap();
    }
    rig.put("a in:reroute late:stamp");
    rig.put("b out:reroute late:stamp");
    assert_eq!(rig.drain("q"), ["a in:reroute late:stamp stamped", "b out:reroute late:stamp"]);
}

fn a_missing_class_holds_messages_in_their_order(rig: &Rig) {
    let rule = RuleDefinition::new("acme.Later", Stage::Dequeue).matching(Key::InboundInterface, "Order").unwrap();
    let id = rig.engine.add_rule_unchecked(rule.clone()).unwrap().id;
    for (payload, version) in [("1", "1"), ("2", "2"), ("3", "1")] {
        rig.engine.enqueue(NewMessage::new("q", payload).inbound_interface("Order", version)).unwrap();
    }
    rig.put("free");
    assert_eq!(rig.drain("q"), ["free"]);
    rig.clock.advance(seconds(3600));
    assert_eq!((rig.drain("q").len(), &rig.states()[..3]), (0, &[(State::Held, 0); 3][..]));
    assert!(rig.engine.message(1).unwrap().summary.error.unwrap().contains("no library has the class `acme.Later`"));

    rig.put("4");
    let mut refused = RuleDefinition::new("test.Script", Stage::Dequeue).config("{prefx: 'x'}");
    refused.keys = rule.keys;
    rig.engine.edit_rule_unchecked(id, refused.clone()).unwrap();
    assert!(rig.engine.dequeue_batch("q", 10, Duration::ZERO).unwrap().deliveries.pop().unwrap().release().is_ok());
    rig.engine.edit_rule(id, refused.config("{prefix: 'x'}")).unwrap();
    assert_eq!(rig.drain("q"), ["1", "2", "3", "4"]);
    assert_eq!((rig.rows_in("hold"), rig.events(1)), (0, vec![Event::Held, Event::Delivered]));
}

fn a_node_that_lacks_a_class_leaves_the_message(rig: &Rig) {
    rig.engine.add_rule(RuleDefinition::new("std.Set", Stage::Dequeue).config("{fields: {a: 1}}")).unwrap();
    rig.put("{}");
    let bare = rig.other_node().clock(rig.clock.clone()).open().unwrap();
    assert!(bare.dequeue("q").unwrap().is_none());
    assert_eq!(rig.states(), [(State::Held, 0)]);
    assert_eq!(rig.drain("q"), [r#"{"a":1}"#]);
}

fn a_required_class_keeps_raw_data_back(rig: &Rig) {
    rig.set(|queue| queue.required_classes = vec!["std.Mask".to_owned()]);
    let mask = RuleDefinition::new("std.Mask", Stage::Dequeue).config("{paths: ['card']}");
    let id = rig.engine.add_rule(mask.clone().matching(Key::InboundQueueName, "Q").unwrap()).unwrap().id;
    rig.put(r#"{"card":"42"}"#);
    assert_eq!((rig.drain("q").len(), rig.states()), (0, vec![(State::Held, 0)]));
    rig.engine.edit_rule(id, mask).unwrap();
    assert_eq!(rig.drain("q"), [r#"{"card":"**"}"#]);
}

fn the_trail_has_chain_log_and_what_went_out(rig: &Rig) {
    rig.obey_scripts();
    rig.set(|queue| (queue.keep_delivered, queue.backoff) = (true, Duration::ZERO));
    let id = rig.put("a out:log out:split");
    rig.take().release().unwrap();
    rig.take().retry("no answer").unwrap();
    let token = rig.take().token().to_string();
    rig.other_node().open().unwrap().settle(token.parse().unwrap(), message_transform::Verdict::Ack).unwrap();

    let trail = rig.engine.message(id).unwrap().trail;
    let outline: Vec<_> = trail.iter().map(|entry| (entry.attempt, entry.event, entry.error.as_deref())).collect();
    assert_eq!(outline, [(1, Event::Deferred, Some("no answer")), (2, Event::Delivered, None)]);
    for entry in trail {
        let ids: Vec<_> = entry.delivered.iter().map(|message| message.id.as_str()).collect();
        assert_eq!((ids, entry.delivered[2].payload()), (vec!["1.1", "1.2", "1.3"], &b"a/3"[..]));
        assert_eq!((entry.chain[0].rule, entry.chain[0].revision, &*entry.log[0].text), (2, 2, "saw a"));
    }
    assert_eq!(rig.rows_in("chain"), 2);
}

fn a_receipt_refuses_repeats_for_its_own_window(rig: &Rig) {
    rig.obey_scripts();
    rig.set(|queue| (queue.retention, queue.duplicate_window) = (Duration::ZERO, seconds(100)));
    let message = |payload: &str| NewMessage::new("q", payload).id("PO-1".repeat(2000));
    let is_duplicate = |message| matches!(rig.engine.enqueue(message), Err(Error::Duplicate { .. }));
    assert!(!is_duplicate(message("a in:fail")) && !is_duplicate(message("a in:busy")));
    let twice = rig.engine.enqueue_batch([message("a in:drop"), message("b")]);
    assert!(twice[0].is_ok() && matches!(twice[1], Err(Error::Duplicate { .. })));
    assert!(!is_duplicate(message("c").sender("acme")));
    assert_eq!(rig.drain("q"), ["c"]);

    rig.clock.advance(seconds(99));
    assert!(is_duplicate(message("d in:count")) && is_duplicate(message("d").sender("acme")));
    assert_eq!(COUNTED.load(Ordering::SeqCst), 0, "a duplicate runs no class");
    assert!(!is_duplicate(NewMessage::new(message_transform::QueueName::new(2, "q"), "e").id("PO-1".repeat(2000))));
    rig.clock.advance(seconds(1));
    assert!(!is_duplicate(message("f")) && is_duplicate(message("g")));
}

fn a_retry_draws_the_same_number(rig: &Rig) {
    rig.obey_scripts();
    rig.set(|queue| queue.backoff = Duration::ZERO);
    rig.put("a out:number out:busy-once");
    rig.put("b out:number");
    rig.put("c in:number");
    assert_eq!(rig.drain("q"), ["b #3", "c #1", "a #2"]);
}

fn a_stream_that_spools_arrives_whole(rig: &Rig) {
    rig.obey_scripts();
    assert!(rig.engine.enqueue(NewMessage::new("q", "a in:flood in:fail")).is_err());
    assert_eq!(rig.states(), []);
    rig.put("a in:flood");
    let numbers: Vec<usize> =
        rig.drain("q").iter().map(|text| text.split(' ').next().unwrap().parse().unwrap()).collect();
    assert_eq!(numbers, Vec::from_iter(0..2500));
}

fn a_damaged_message_does_not_stop_its_queue(rig: &Rig) {
    for damage in ["UPDATE submission SET envelope = '[7'", "DELETE FROM submission"] {
        let (damaged, sound) = (rig.put("a"), rig.put("b"));
        rig.sql(&format!("{damage} WHERE id = {damaged}")).unwrap();
        let batch = rig.engine.dequeue_batch("q", 10, Duration::ZERO).unwrap();
        assert_eq!((batch.setbacks[0].id, batch.setbacks[0].state), (damaged, State::Failed));
        assert_eq!(batch.deliveries.iter().flat_map(texts).collect::<Vec<_>>(), ["b"]);
        // The rig checks at the end that every message has its submission.
        rig.sql(&format!(
            "INSERT INTO submission (id, queue_id, received_at, outcome, envelope, payload)
             SELECT {damaged}, queue_id, received_at, outcome, envelope, payload FROM submission WHERE id = {sound}
             ON CONFLICT DO NOTHING"
        ))
        .unwrap();
    }
}
