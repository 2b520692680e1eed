//! Retry, redeliver, skip, purge and wait.

use std::time::Duration;

use fastrand::Rng;
use message_transform::{Event, MessageFilter, NewMessage, Remedy, ReplayOptions, RuleDefinition, Stage, State};

use super::{Fixture, seconds, texts};

on_each_store!(
    redelivery_takes_todays_rules_and_its_old_place_in_line,
    skip_and_purge_free_an_order_key,
    a_running_lease_is_left_alone,
    bulk_work_goes_by_pages_and_keeps_to_its_limit,
    waiting_ends_with_the_outcome,
    order_keys_hold_through_any_mix_of_remedies,
);

fn cure(fixture: &Fixture, remedy: Remedy, ids: &[i64]) -> Vec<i64> {
    let (filter, mut done) = (MessageFilter::of(ids.iter().copied()), Vec::new());
    let foretold = fixture.engine.count_recoverable(remedy, &filter).unwrap();
    assert_eq!(fixture.engine.recover(remedy, &filter, |ids| done.extend(ids)).unwrap(), foretold);
    done
}

fn put_in_line(fixture: &Fixture, payload: &str) -> i64 {
    fixture.engine.enqueue(NewMessage::new("q", payload).order_key("k")).unwrap().submission
}

fn redelivery_takes_todays_rules_and_its_old_place_in_line(fixture: &Fixture) {
    let ids = [r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":3}"#].map(|payload| put_in_line(fixture, payload));
    (0..2).for_each(|_| fixture.take().ack().unwrap());
    fixture.engine.add_rule(RuleDefinition::new("std.Rename", Stage::Dequeue).config("{fields: {n: 'm'}}")).unwrap();
    assert_eq!(cure(fixture, Remedy::Redeliver, &ids), ids[..2]);
    let first = fixture.take();
    assert_eq!((texts(&first), first.attempt()), (vec![r#"{"m":1}"#.to_owned()], 1));
    assert!(fixture.engine.dequeue("q").unwrap().is_none());
    first.ack().unwrap();
    assert_eq!(fixture.drain("q"), [r#"{"m":2}"#, r#"{"m":3}"#]);
    assert_eq!(fixture.events(ids[0]), [Event::Delivered, Event::Redelivered, Event::Delivered]);
}

fn skip_and_purge_free_an_order_key(fixture: &Fixture) {
    fixture.obey_scripts();
    let [skipped, purged, behind, _] =
        ["a out:fail", "b out:fail", "c", "d"].map(|payload| put_in_line(fixture, payload));
    assert!(fixture.drain("q").is_empty());
    assert_eq!(cure(fixture, Remedy::Skip, &[behind]), [behind]);
    assert!(fixture.drain("q").is_empty() && fixture.events(purged).is_empty());
    assert_eq!(cure(fixture, Remedy::Skip, &[skipped, behind]), [skipped]);
    assert!(fixture.drain("q").is_empty());
    assert_eq!(cure(fixture, Remedy::Purge, &[purged]), [purged]);
    assert_eq!(fixture.drain("q"), ["d"]);
    assert_eq!(fixture.events(skipped), [Event::Failed, Event::Skipped]);
    assert!(fixture.engine.submission(purged).is_err());
}

fn a_running_lease_is_left_alone(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.set(|queue| queue.keep_delivered = true);
    let ids = [fixture.put("a out:port"), fixture.put("b out:port")];
    let deliveries = [fixture.take(), fixture.take()];
    assert!(Remedy::ALL.iter().all(|remedy| cure(fixture, *remedy, &ids).is_empty()));
    fixture.clock.advance(seconds(60));
    assert_eq!([cure(fixture, Remedy::Skip, &ids[..1]), cure(fixture, Remedy::Purge, &ids[1..])].concat(), ids);
    assert!(deliveries.into_iter().all(|delivery| delivery.ack().is_err()));
    assert_eq!(
        (fixture.rows_in("staged"), fixture.rows_in("delivered"), fixture.states()),
        (0, 0, vec![(State::Done, 1)])
    );
}

fn bulk_work_goes_by_pages_and_keeps_to_its_limit(fixture: &Fixture) {
    fixture.obey_scripts();
    let (filtered, _) = (fixture.put("a in:drop"), fixture.put("b in:flood"));
    let (mut filter, mut pages) = (MessageFilter::default(), Vec::new());
    (filter.limit, filter.newest_first) = (Some(2100), true);
    fixture.engine.recover(Remedy::Skip, &filter, |ids| pages.push(ids.len())).unwrap();
    assert_eq!(pages, [1000, 1000, 100]);
    assert_eq!(fixture.states().iter().position(|(state, _)| *state == State::Done), Some(400));

    let all = MessageFilter::default();
    assert_eq!(fixture.engine.recover(Remedy::Purge, &all, |_| _ = fixture.put("meanwhile")).unwrap(), 2500);
    assert_eq!((fixture.engine.purge_journal(&all).unwrap(), fixture.engine.submission(filtered).is_ok()), (1, false));
    assert_eq!(["message", "submission", "body", "audit_entry"].map(|table| fixture.rows_in(table)), [3, 3, 0, 0]);
}

fn waiting_ends_with_the_outcome(fixture: &Fixture) {
    let (filter, _) = (MessageFilter::of([fixture.put("a")]), fixture.put("b"));
    assert!(!fixture.engine.wait_for(&filter, Duration::from_millis(20)).unwrap());
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| fixture.engine.wait_for(&filter, seconds(60)).unwrap());
        fixture.take().fail("no").unwrap();
        assert!(waiter.join().unwrap());
    });
}

fn order_keys_hold_through_any_mix_of_remedies(fixture: &Fixture) {
    fixture.obey_scripts();
    let (mut random, mut held, mut claims) = (Rng::with_seed(6), Vec::new(), 0);
    for _ in 0..400 {
        let stored = fixture.engine.messages(&MessageFilter::default()).unwrap();
        let some: Vec<_> = random.choose_multiple(&stored, 2);
        match random.u8(..12) {
            0..2 => {
                let payload = ["a", "b in:split", "c out:fail", "d out:port"][random.usize(..4)];
                fixture
                    .engine
                    .enqueue(NewMessage::new("q", payload).order_key(["x", "y", ""][random.usize(..3)]))
                    .unwrap();
            }
            2..5 => {
                let batch = fixture.engine.dequeue_batch("q", 2, Duration::ZERO).unwrap();
                for delivery in &batch.deliveries {
                    let now = fixture.engine.messages(&MessageFilter::default()).unwrap();
                    let own = &delivery.messages()[0].envelope;
                    let mut line =
                        now.iter().filter(|it| it.envelope.queue == "q" && it.envelope.order_key == own.order_key);
                    let head = line.find(|it| it.state != State::Done).map(|it| it.id);
                    assert!(own.order_key.is_none() || head == Some(delivery.id()));
                    claims += usize::from(own.order_key.is_some());
                }
                held.extend(batch.deliveries);
            }
            5..7 => held.drain(..).for_each(|delivery| _ = delivery.ack()),
            7 => fixture.clock.advance(seconds(40)),
            8 => some.iter().for_each(|it| _ = fixture.engine.replay(it.submission, None, ReplayOptions::default())),
            _ => _ = cure(fixture, Remedy::ALL[random.usize(..4)], &some.iter().map(|it| it.id).collect::<Vec<_>>()),
        }
        assert_eq!(fixture.engine.check_integrity().unwrap(), [""; 0]);
    }
    assert!(claims > 20, "too few to show anything: {claims}");
}
