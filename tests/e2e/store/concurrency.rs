//! Many callers, on two nodes.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use message_transform::{Error, NewMessage};

use super::{Fixture, seconds, texts};

on_each_store!(
    each_message_arrives_once_and_keys_stay_in_order,
    of_racing_duplicates_one_wins,
    a_waiting_consumer_is_woken
);

fn each_message_arrives_once_and_keys_stay_in_order(fixture: &Fixture) {
    const EACH: u32 = 40;
    let nodes = [fixture.engine.clone(), fixture.other_node().clock(fixture.clock.clone()).open().unwrap()];
    let (received, started) = (Mutex::new(BTreeMap::<String, Vec<u32>>::new()), Instant::now());
    let is_over = || received.lock().unwrap().values().map(Vec::len).sum::<usize>() >= 8 * EACH as usize;
    thread::scope(|scope| {
        for (producer, engine) in (0..8).zip(nodes.iter().cycle()) {
            let message = move |number: u32| NewMessage::new("q", number.to_string()).order_key(producer.to_string());
            scope.spawn(move || (0..EACH).for_each(|number| drop(engine.enqueue(message(number)).unwrap())));
            // A caller that fails must not take down those that share its commit.
            scope.spawn(|| {
                (0..10).for_each(|_| assert!(engine.configure_queue("bad", |queue| queue.max_attempts = 0).is_err()))
            });
        }
        for engine in nodes.iter().cycle().take(4) {
            scope.spawn(|| {
                while !is_over() && started.elapsed() < seconds(120) {
                    for delivery in engine.dequeue_batch("q", 3, Duration::from_millis(20)).unwrap().deliveries {
                        let key = delivery.messages()[0].envelope.order_key.clone().unwrap();
                        received.lock().unwrap().entry(key).or_default().push(texts(&delivery)[0].parse().unwrap());
                        delivery.ack().unwrap();
                    }
                }
            });
        }
    });
    assert_eq!(received.into_inner().unwrap().into_values().collect::<Vec<_>>(), vec![Vec::from_iter(0..EACH); 8]);
    assert_eq!(fixture.engine.queues().unwrap().len(), 1);
}

fn of_racing_duplicates_one_wins(fixture: &Fixture) {
    let nodes = [fixture.engine.clone(), fixture.other_node().clock(fixture.clock.clone()).open().unwrap()];
    thread::scope(|scope| {
        for engine in nodes.iter().cycle().take(6) {
            scope.spawn(|| {
                for number in (0..30).map(|number: u32| number.to_string()) {
                    let result = engine.enqueue(NewMessage::new("q", number.clone()).id(number));
                    assert!(matches!(result, Ok(_) | Err(Error::Duplicate { .. })), "{result:?}");
                }
            });
        }
    });
    assert_eq!(fixture.drain("q"), (0..30).map(|number| number.to_string()).collect::<Vec<_>>());
}

fn a_waiting_consumer_is_woken(fixture: &Fixture) {
    assert!(fixture.engine.dequeue_wait("q", Duration::from_millis(10)).unwrap().is_none());
    for producer in [fixture.engine.clone(), fixture.other_node().open().unwrap()] {
        thread::scope(|scope| {
            let consumer = scope.spawn(|| fixture.engine.dequeue_wait("q", seconds(120)).unwrap());
            producer.enqueue(NewMessage::new("q", "a")).unwrap();
            consumer.join().unwrap().unwrap().ack().unwrap();
        });
    }
}
