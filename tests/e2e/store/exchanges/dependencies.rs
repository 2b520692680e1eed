//! Queues that wait for older messages of other queues.

use message_transform::{NewMessage, Remedy, State};

use super::{Fixture, seconds};

on_each_store!(
    a_message_waits_for_older_ones_and_says_for_which,
    delayed_and_redelivered_messages_do_not_block,
    cycles_are_refused,
);

fn a_message_waits_for_older_ones_and_says_for_which(fixture: &Fixture) {
    fixture.put("1");
    let item = fixture.put_in("items", "2");
    fixture
        .set(|queue| (queue.depends_on, queue.alerts) = (vec!["items".into(), "prices".into()], Some("alerts".into())));
    let order = fixture.put("3");
    fixture.put_in("prices", "4");
    fixture.put("5");
    assert_eq!(fixture.drain("q"), ["1"]);
    let summary = fixture.engine.message(order).unwrap().summary;
    assert_eq!((summary.state, summary.attempts, summary.blocked_by), (State::Ready, 0, Some(item)));

    fixture.engine.dequeue("items").unwrap().unwrap().fail("no such unit").unwrap();
    let alerts = [fixture.alerts(), fixture.alerts()].concat();
    let text = "q: messages wait for message 2 of `items`, which is failed: no such unit";
    assert_eq!((fixture.drain("q").len(), alerts.len(), &alerts[0]["text"]), (0, 1, &text.into()));
    fixture.remedy(Remedy::Skip, item);
    assert_eq!(fixture.drain("q"), ["3"]);
    fixture.clock.advance(seconds(300));
    assert!(fixture.alerts()[0]["text"].as_str().unwrap().starts_with("q: a message has waited for message 4,"));
    fixture.drain("prices");
    assert_eq!(fixture.drain("q"), ["5"]);
}

fn delayed_and_redelivered_messages_do_not_block(fixture: &Fixture) {
    let prepare = || {
        let done = fixture.put_in("items", "");
        fixture
            .engine
            .dequeue_batch("items", 9, seconds(0))
            .map(|batch| fixture.engine.ack_batch(batch.deliveries))
            .unwrap()
            .unwrap();
        fixture.remedy(Remedy::Redeliver, done);
        fixture.engine.enqueue(NewMessage::new("items", "").delay(seconds(9))).unwrap();
        fixture.put("order");
    };
    prepare();
    fixture.set(|queue| queue.depends_on = vec!["items".into()]);
    assert_eq!(fixture.drain("q"), ["order"]);
    prepare();
    assert_eq!(fixture.drain("q"), ["order"]);
}

fn cycles_are_refused(fixture: &Fixture) {
    let depend = |queue: &str, on: &str| fixture.engine.configure_queue(queue, |it| it.depends_on = vec![on.into()]);
    [("a", "b"), ("b", "c"), ("c", "d")].iter().for_each(|(queue, on)| drop(depend(queue, on).unwrap()));
    assert!(depend("d", "b").unwrap_err().to_string().ends_with("`b` depends on `c` depends on `d` depends on `b`"));
    assert!(depend("e", "e").is_err());
    fixture.put_in("b", "");
    fixture.put_in("d", "free");
    assert_eq!(fixture.drain("d"), ["free"]);
}
