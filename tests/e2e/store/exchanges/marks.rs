//! Duplicates by content.

use std::sync::Barrier;
use std::time::Duration;

use message_transform::Stage::{Dequeue, Enqueue};
use message_transform::{NewMessage, Remedy, ReplayOptions};

use super::{Fixture, seconds};

on_each_store!(
    a_repeat_is_stopped_within_its_window,
    a_replay_is_no_duplicate_of_itself,
    a_submission_that_is_not_stored_leaves_no_mark,
    nodes_that_get_one_document_at_once_queue_it_once,
    on_dequeue_the_acknowledgement_makes_the_mark,
);

fn a_repeat_is_stopped_within_its_window(fixture: &Fixture) {
    fixture.rule("q", Enqueue, "std.Deduplicate", "{window: '1h'}", "{duplicate: 'again'}");
    fixture.engine.enqueue_batch(["a", "b", "a"].map(|payload| NewMessage::new("q", payload)));
    fixture.engine.explain(NewMessage::new("q", "c")).unwrap();
    fixture.remedy(Remedy::Purge, 2);
    fixture.clock.advance(seconds(3599));
    ["b", "c"].iter().for_each(|payload| _ = fixture.put(payload));
    fixture.clock.advance(seconds(1));
    fixture.put("a");
    assert_eq!([fixture.drain("q").concat(), fixture.drain("again").concat()], ["aca", "ab"]);
    assert_eq!(fixture.rows_in("mark"), 2);
}

fn a_replay_is_no_duplicate_of_itself(fixture: &Fixture) {
    fixture.rule("q", Enqueue, "std.Deduplicate", "{by: ['po']}", "");
    fixture.rule("q", Dequeue, "std.Deduplicate", "{by: ['po']}", "");
    let replay = |id, corrected: &str| {
        fixture.engine.replay(id, Some(corrected.into()), ReplayOptions::default()).unwrap().enqueued
    };
    let (first, repeat) = (fixture.put(r#"{"po":1}"#), fixture.put(r#"{"po":1}"#));
    assert_eq!(fixture.drain("q").len(), 1);
    let second = replay(first, r#"{"po":1,"n":2}"#);
    replay(second.submission, r#"{"po":1,"n":3}"#);
    assert!(replay(repeat, r#"{"po":1}"#).messages.is_empty());
    assert_eq!(fixture.drain("q"), [r#"{"po":1,"n":3}"#]);
}

fn a_submission_that_is_not_stored_leaves_no_mark(fixture: &Fixture) {
    fixture.rule("q", Enqueue, "std.Deduplicate", "{by: ['po']}", "");
    fixture.rule("q", Enqueue, "std.Validate", "{schema: {required: ['n']}}", "");
    fixture.refused(r#"{"po":1}"#);
    // The second is refused for its id, so the third is no repeat of it, and the fourth must not pass the third.
    let sent = [("a", 1), ("a", 2), ("b", 2), ("c", 3)];
    let message = |(id, po)| NewMessage::new("q", format!(r#"{{"po":{po},"n":0}}"#)).id(id).order_key("k");
    let results = fixture.engine.enqueue_batch(sent.map(message));
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true, true]);
    assert_eq!(fixture.drain("q"), [1, 2, 3].map(|po| format!(r#"{{"po":{po},"n":0}}"#)));
}

fn nodes_that_get_one_document_at_once_queue_it_once(fixture: &Fixture) {
    fixture.rule("q", Enqueue, "std.Deduplicate", "{}", "{duplicate: 'again'}");
    let start = Barrier::new(3);
    std::thread::scope(|scope| {
        for node in 0..3 {
            let engine = fixture
                .other_node()
                .link(message_transform_standard::library())
                .clock(fixture.clock.clone())
                .fast_commits();
            let (engine, start) = (engine.open().unwrap(), &start);
            scope.spawn(move || {
                for round in 0..10 {
                    start.wait();
                    let message = |at| NewMessage::new("q", format!("{round} {at}")).id(format!("{node} {round} {at}"));
                    assert!(engine.enqueue_batch((0..5).map(message)).iter().all(Result::is_ok));
                }
            });
        }
    });
    assert_eq!((fixture.drain("q").len(), fixture.drain("again").len(), fixture.rows_in("receipt")), (50, 100, 150));
}

fn on_dequeue_the_acknowledgement_makes_the_mark(fixture: &Fixture) {
    fixture.rule("q", Dequeue, "std.Deduplicate", "{}", "");
    let [first, second, third, other] = ["a", "a", "a", "b"].map(|payload| fixture.put(payload));
    let leased = fixture.take();
    // The repeats wait to see what becomes of it, and others pass them.
    assert_eq!((leased.id(), fixture.drain("q")), (first, vec!["b".to_owned()]));
    leased.fail("refused").unwrap();
    fixture.clock.advance(seconds(1));
    let leased = fixture.take();
    assert_eq!((leased.id(), leased.attempt()), (second, 1));
    leased.ack().unwrap();
    assert_eq!(fixture.engine.dequeue_batch("q", 9, Duration::ZERO).unwrap().filtered, [third]);

    fixture.remedy(Remedy::Redeliver, other);
    fixture.take().fail("refused").unwrap();
    fixture.put("b");
    assert_eq!(fixture.drain("q"), [""; 0], "a redelivery that fails does not take the mark back");
}
