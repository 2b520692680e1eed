//! Leases, tokens, delay and pause.

use std::time::Duration;

use message_transform::{Error, Event, LeaseToken, NewMessage, RuleDefinition, Stage, State, Verdict};

use super::{Fixture, seconds, texts};

on_each_store!(
    a_token_is_good_until_settled_or_claimed_again,
    only_an_expiry_while_alone_can_fail_a_message,
    an_extended_lease_lasts,
    kept_leases_are_extended,
    a_delayed_message_blocks_nobody_and_keeps_its_place,
    a_paused_queue_accepts_but_does_not_deliver,
    a_claim_that_cannot_read_its_messages_gives_them_back,
    ids_are_never_reused,
    bad_arguments_are_refused,
);

fn a_token_is_good_until_settled_or_claimed_again(fixture: &Fixture) {
    fixture.put("a");
    fixture.put("b");
    let (first, second) = (fixture.take(), fixture.take());
    fixture.clock.advance(seconds(61));
    let again = fixture.take();
    assert_eq!((again.id(), again.attempt()), (first.id(), 2));
    assert!(matches!(first.extend(seconds(1)), Err(Error::StaleToken(1))));
    assert!(matches!(first.ack(), Err(Error::StaleToken(1))));
    second.ack().unwrap();
    let states = fixture
        .engine
        .settle_batch([(again.token(), Verdict::Ack), (again.token(), Verdict::Fail("x".into()))])
        .unwrap();
    assert!(matches!(states[..], [Ok(State::Done), Err(Error::StaleToken(1))]));
    let forged: LeaseToken = "1-0-0".parse().unwrap();
    assert!(matches!(fixture.engine.settle(forged, Verdict::Release), Err(Error::StaleToken(1))));
}

fn only_an_expiry_while_alone_can_fail_a_message(fixture: &Fixture) {
    fixture.set(|queue| queue.max_attempts = 1);
    fixture.put("poison");
    fixture.put("innocent");
    let claim = || fixture.engine.dequeue_batch("q", 10, Duration::ZERO).unwrap();
    assert_eq!(claim().deliveries.len(), 2);
    fixture.clock.advance(seconds(60));
    for expected in ["poison", "innocent"] {
        let mut alone = claim().deliveries;
        assert_eq!((alone.len(), alone[0].attempt(), &*texts(&alone[0])[0]), (1, 1, expected));
        if expected == "innocent" {
            alone.remove(0).ack().unwrap();
        }
    }
    fixture.clock.advance(seconds(60));
    let last = claim();
    assert_eq!((last.deliveries.len(), last.setbacks[0].id), (0, 1));
    assert_eq!(fixture.states(), [(State::Failed, 1), (State::Done, 1)]);
    assert_eq!(fixture.events(1), [Event::Expired, Event::Expired]);
}

fn an_extended_lease_lasts(fixture: &Fixture) {
    fixture.put("a");
    let delivery = fixture.take();
    fixture.clock.advance(seconds(59));
    delivery.extend(seconds(100)).unwrap();
    fixture.clock.advance(seconds(99));
    assert_eq!(fixture.drain("q"), [""; 0]);
    delivery.extend(Duration::MAX).unwrap();
    fixture.engine.extend(delivery.token(), None).unwrap();
    fixture.clock.advance(seconds(60));
    assert_eq!(fixture.drain("q"), ["a"]);
}

fn kept_leases_are_extended(fixture: &Fixture) {
    fixture.set(|queue| queue.lease = Duration::from_millis(100));
    let id = fixture.put("a");
    let delivery = fixture.take();
    let ends_at = || fixture.engine.message(id).unwrap().summary.due_at;
    let (_kept, first_end) = (fixture.engine.keep_leases([&delivery]), ends_at());
    fixture.clock.advance(seconds(1));
    let is_extended = (0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        ends_at() > first_end
    });
    assert!(is_extended && fixture.drain("q").is_empty());
}

fn a_delayed_message_blocks_nobody_and_keeps_its_place(fixture: &Fixture) {
    fixture.engine.enqueue(NewMessage::new("q", "late").delay(seconds(10))).unwrap();
    fixture.engine.enqueue(NewMessage::new("q", "never").delay(Duration::MAX)).unwrap();
    fixture.put("a");
    assert_eq!(fixture.drain("q"), ["a"]);
    fixture.put("b");
    fixture.clock.advance(seconds(10));
    let queue = fixture.engine.queues().unwrap().remove(0);
    assert_eq!(
        (queue.counts[&State::Ready], queue.counts[&State::Waiting], queue.oldest_ready),
        (2, 1, Some(seconds(10)))
    );
    assert_eq!(fixture.drain("q"), ["late", "b"]);
}

fn a_paused_queue_accepts_but_does_not_deliver(fixture: &Fixture) {
    fixture.set(|queue| queue.paused = true);
    fixture.put("a");
    assert_eq!(fixture.drain("q"), [""; 0]);
    fixture.set(|queue| queue.paused = false);
    assert_eq!(fixture.drain("q"), ["a"]);
}

fn a_claim_that_cannot_read_its_messages_gives_them_back(fixture: &Fixture) {
    // A rule gives each message a body.
    fixture.engine.add_rule(RuleDefinition::new("std.Set", Stage::Enqueue).config("{fields: {a: 1}}")).unwrap();
    assert!(fixture.engine.enqueue_batch((0..300).map(|_| NewMessage::new("q", "{}"))).iter().all(Result::is_ok));
    fixture.sql("ALTER TABLE body RENAME TO elsewhere").unwrap();
    for max in [1, 300] {
        assert!(fixture.engine.dequeue_batch("q", max, Duration::ZERO).is_err());
    }
    fixture.sql("ALTER TABLE elsewhere RENAME TO body").unwrap();
    let deliveries = fixture.engine.dequeue_batch("q", 300, Duration::ZERO).unwrap().deliveries;
    let found: Vec<_> = deliveries.iter().map(|delivery| (delivery.attempt(), texts(delivery))).collect();
    assert_eq!(found, vec![(1, vec![r#"{"a":1}"#.to_owned()]); 300]);
}

fn ids_are_never_reused(fixture: &Fixture) {
    fixture.set(|queue| queue.retention = Duration::ZERO);
    let first = fixture.put("a");
    fixture.drain("q");
    assert!(fixture.states().is_empty() && fixture.put("b") > first);
}

fn bad_arguments_are_refused(fixture: &Fixture) {
    let small = fixture.other_node().max_payload(4).open().unwrap();
    let results =
        small.enqueue_batch([NewMessage::new("q", "12345"), NewMessage::new("", "a"), NewMessage::new("q", "1234")]);
    assert!(matches!(results[..], [Err(Error::TooLarge(4)), Err(Error::Invalid(_)), Ok(_)]));
    assert!(fixture.engine.configure_queue("new", |queue| queue.max_attempts = 0).is_err());
    assert!(fixture.engine.dequeue("absent").unwrap().is_none() && "1-2".parse::<LeaseToken>().is_err());
    assert_eq!(fixture.engine.queues().unwrap().len(), 1);
}
