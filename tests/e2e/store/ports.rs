//! Port messages in the queue.

use std::time::Duration;

use message_transform::{Event, NewMessage, RuleDefinition, Stage};

use super::{Fixture, seconds};

on_each_store!(
    on_enqueue_they_commit_with_the_stream,
    on_dequeue_only_the_acknowledgement_publishes_them,
    a_message_that_goes_only_to_ports_is_done,
    they_skip_the_rules_that_already_ran,
);

fn on_enqueue_they_commit_with_the_stream(fixture: &Fixture) {
    fixture.obey_scripts();
    assert!(fixture.engine.enqueue(NewMessage::new("q", "a in:port in:busy")).is_err());
    let enqueued = fixture.engine.enqueue(NewMessage::new("q", "b in:port").delay(seconds(5))).unwrap();
    assert_eq!(enqueued.messages.iter().map(|message| &*message.queue).collect::<Vec<_>>(), ["side", "q"]);
    assert_eq!((fixture.drain("side"), fixture.drain("q")), (vec!["b/side".to_owned()], vec![]));
}

fn on_dequeue_only_the_acknowledgement_publishes_them(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.set(|queue| (queue.backoff, queue.retention) = (Duration::ZERO, Duration::ZERO));
    let parent = fixture.put("a out:port");
    fixture.take().retry("again").unwrap();
    fixture.take().release().unwrap();
    let abandoned = fixture.take();
    fixture.clock.advance(seconds(60));
    let last = fixture.take();
    assert!(abandoned.ack().is_err() && fixture.drain("side").is_empty());
    last.ack().unwrap();

    fixture.clock.advance(seconds(1));
    fixture.put("purges the parent");
    let child = fixture.engine.dequeue("side").unwrap().unwrap();
    let stored = fixture.engine.message(child.id()).unwrap();
    assert_eq!((stored.summary.parent, stored.summary.port.as_deref()), (Some(parent), Some("side")));
    assert_eq!((&stored.payload[..], &stored.submission.original[..]), (&b"a/side"[..], &b"a out:port"[..]));
    assert_eq!((fixture.drain("side").len(), fixture.rows_in("staged")), (0, 0));
    assert!(fixture.engine.message(parent).is_err());
}

fn a_message_that_goes_only_to_ports_is_done(fixture: &Fixture) {
    fixture.obey_scripts();
    let id = fixture.put("a out:port out:drop");
    assert_eq!((fixture.drain("q"), fixture.drain("side")), (vec![], vec!["a/side".to_owned()]));
    assert_eq!((fixture.events(id), fixture.engine.message(id).unwrap().children.len()), (vec![Event::Routed], 1));
}

fn they_skip_the_rules_that_already_ran(fixture: &Fixture) {
    let failing = RuleDefinition::new("std.Fail", Stage::Dequeue).ports("{error: 'q'}");
    fixture.engine.add_rule(failing.precedence(1)).unwrap();
    fixture.engine.add_rule(RuleDefinition::new("std.Set", Stage::Dequeue).config("{fields: {seen: true}}")).unwrap();
    fixture.put("{}");
    assert_eq!(fixture.drain("q"), [r#"{"seen":true}"#]);
}
