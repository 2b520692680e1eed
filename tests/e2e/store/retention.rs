//! What is kept, and for how long.

use std::time::Duration;

use message_transform::{NewMessage, State};

use super::{Fixture, seconds};

on_each_store!(
    retention_0_keeps_only_the_receipt,
    normal_work_purges_all_but_the_failed,
    the_original_lasts_as_long_as_its_last_message,
    the_purge_catches_up,
);

fn rows(fixture: &Fixture) -> [i64; 5] {
    ["submission", "message", "body", "audit_entry", "receipt"].map(|table| fixture.rows_in(table))
}

/// Work on another queue, after a wait.
fn work_after(fixture: &Fixture, wait: Duration) {
    fixture.clock.advance(wait);
    fixture.engine.configure_queue("other", |queue| queue.retention = Duration::ZERO).unwrap();
    fixture.engine.enqueue(NewMessage::new("other", "")).unwrap();
    fixture.drain("other");
}

fn retention_0_keeps_only_the_receipt(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.set(|queue| queue.retention = Duration::ZERO);
    fixture.engine.enqueue(NewMessage::new("q", "a in:split").id("1")).unwrap();
    fixture.put("unchanged");
    assert_eq!(rows(fixture), [2, 4, 3, 0, 1]);
    fixture.drain("q");
    assert_eq!(rows(fixture), [0, 0, 0, 0, 1]);
}

fn normal_work_purges_all_but_the_failed(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.set(|queue| {
        (queue.retention, queue.duplicate_window, queue.keep_delivered) = (seconds(100), seconds(200), true)
    });
    let payloads = ["a in:stamp", "b out:fail", "c in:fail", "d in:drop"];
    fixture.engine.enqueue_batch(payloads.map(|payload| NewMessage::new("q", payload).id(payload)));
    fixture.drain("q");
    work_after(fixture, seconds(99));
    assert_eq!(rows(fixture), [4, 2, 1, 2, 3]);
    work_after(fixture, seconds(1));
    assert_eq!(
        (rows(fixture), fixture.rows_in("delivered"), fixture.states()),
        ([1, 1, 0, 1, 3], 0, vec![(State::Failed, 1)])
    );
    work_after(fixture, seconds(100));
    assert_eq!(rows(fixture), [1, 1, 0, 1, 0]);
}

fn the_original_lasts_as_long_as_its_last_message(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.set(|queue| queue.retention = seconds(10));
    let submission = fixture.put("a in:split");
    fixture.take().ack().unwrap();
    work_after(fixture, seconds(10));
    assert_eq!(fixture.engine.submission(submission).unwrap().messages.len(), 2);
    fixture.drain("q");
    work_after(fixture, seconds(10));
    assert_eq!(rows(fixture), [0; 5]);
}

fn the_purge_catches_up(fixture: &Fixture) {
    fixture.engine.enqueue_batch((0..2500).map(|_| NewMessage::new("q", "")));
    fixture.drain("q");
    work_after(fixture, seconds(7 * 24 * 3600));
    assert!(fixture.rows_in("message") > 0, "one call does a bounded amount");
    work_after(fixture, Duration::ZERO);
    assert_eq!(rows(fixture), [0; 5]);
}
