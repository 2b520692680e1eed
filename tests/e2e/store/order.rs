//! Order keys.

use std::time::Duration;

use message_transform::{Error, MessageFilter, NewMessage};

use super::{Fixture, seconds, texts};

on_each_store!(
    only_the_oldest_unfinished_message_of_a_key_is_claimed,
    split_messages_keep_their_order,
    a_retryable_error_stalls_the_rest_of_its_key,
);

fn keyed(payload: &str, key: &str) -> NewMessage {
    NewMessage::new("q", payload).order_key(key)
}

fn only_the_oldest_unfinished_message_of_a_key_is_claimed(fixture: &Fixture) {
    fixture.engine.enqueue_batch([keyed("a1", "a"), keyed("a2", "a"), keyed("b1", "b"), keyed("b2", "b")]);
    fixture.engine.enqueue(NewMessage::new("other", "a3").order_key("a")).unwrap();
    let mut heads = fixture.engine.dequeue_batch("q", 10, Duration::ZERO).unwrap().deliveries;
    assert_eq!(heads.iter().flat_map(texts).collect::<Vec<_>>(), ["a1", "b1"]);
    heads.remove(0).fail("no").unwrap();
    heads.remove(0).retry("later").unwrap();
    assert_eq!((fixture.drain("q").len(), fixture.drain("other").len()), (0, 1));
    fixture.clock.advance(seconds(13));
    assert_eq!(fixture.drain("q"), ["b1", "b2"]);
    fixture.engine.recover(message_transform::Remedy::Retry, &MessageFilter::default(), |_| {}).unwrap();
    assert_eq!(fixture.drain("q"), ["a1", "a2"]);
}

fn split_messages_keep_their_order(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.engine.enqueue_batch([keyed("a in:split", "k"), keyed("b", "k")]);
    for expected in ["a/1", "a/2", "a/3", "b"] {
        let batch = fixture.engine.dequeue_batch("q", 10, Duration::ZERO).unwrap();
        assert_eq!(batch.deliveries.iter().flat_map(texts).collect::<Vec<_>>(), [expected]);
        fixture.engine.ack_batch(batch.deliveries).unwrap();
    }
}

fn a_retryable_error_stalls_the_rest_of_its_key(fixture: &Fixture) {
    fixture.obey_scripts();
    let batch = [
        keyed("a1", "a"),
        keyed("a2 in:busy", "a"),
        keyed("b1 in:fail", "b"),
        keyed("a3 in:number", "a"),
        keyed("b2", "b"),
    ];
    let results = fixture.engine.enqueue_batch(batch);
    assert!(matches!(
        results[..],
        [Ok(_), Err(Error::Transform(_)), Err(Error::Transform(_)), Err(Error::OutOfOrder(_)), Ok(_)]
    ));
    assert_eq!((fixture.drain("q"), fixture.rows_in("counter")), (vec!["a1".to_owned(), "b2".to_owned()], 0));
}
