//! Replaying submissions.

use std::ops::ControlFlow;

use message_transform::{
    Error, Event, MessageFilter, NewMessage, Remedy, ReplayOptions, Replayed, RuleDefinition, Stage, State,
};

use super::{Fixture, seconds};

on_each_store!(
    it_cancels_the_undelivered_and_reports_the_delivered,
    what_it_would_repeat_is_counted_first,
    of_many_at_once_only_one_happens,
    a_failed_replay_changes_nothing,
    port_output_is_repeated_only_on_request,
    port_output_that_is_no_repeat_is_never_withheld,
    it_is_exempt_from_receipts_and_draws_new_numbers,
    by_filter_no_order_is_doubled,
    by_filter_an_order_key_is_not_overtaken,
);

fn replay(fixture: &Fixture, id: i64, corrected: &str) -> Result<Replayed, Error> {
    fixture.engine.replay(id, Some(corrected.into()).filter(|_| !corrected.is_empty()), ReplayOptions::default())
}

/// Each submission that was taken up, with its error or else nothing.
fn replay_all(fixture: &Fixture) -> Vec<(i64, Option<Error>)> {
    let mut outcomes = Vec::new();
    let report = |submission: &message_transform::SubmissionSummary, result: Result<Replayed, Error>| {
        outcomes.push((submission.id, result.err()));
        ControlFlow::Continue(())
    };
    fixture.engine.replay_all(&MessageFilter::default(), ReplayOptions::default(), report).unwrap();
    outcomes
}

fn it_cancels_the_undelivered_and_reports_the_delivered(fixture: &Fixture) {
    fixture.obey_scripts();
    let id = fixture.engine.enqueue(NewMessage::new("q", "a in:split").order_key("k")).unwrap().submission;
    let old = fixture.engine.submission(id).unwrap().messages;
    fixture.take().ack().unwrap();
    let busy = fixture.take();
    assert!(replay(fixture, id, "b in:split").unwrap_err().is_retryable());
    fixture.clock.advance(seconds(60));

    let replayed = replay(fixture, id, "b in:split").unwrap();
    assert_eq!((&replayed.delivered[..], &replayed.cancelled[..]), (&old[..1], &old[1..]));
    assert!(busy.ack().is_err());
    assert_eq!(fixture.engine.recover(Remedy::Redeliver, &MessageFilter::default(), |_| {}).unwrap(), 0);
    assert_eq!(
        (fixture.drain("q"), fixture.events(old[2])),
        (["b/1", "b/2", "b/3"].map(String::from).into(), vec![Event::Cancelled])
    );
    let [before, after] = [id, replayed.enqueued.submission].map(|id| fixture.engine.submission(id).unwrap());
    assert_eq!((before.summary.replayed_as, after.summary.replay_of), (Some(after.summary.id), Some(id)));
    assert_eq!((&before.original[..], &after.original[..]), (&b"a in:split"[..], &b"b in:split"[..]));
}

fn what_it_would_repeat_is_counted_first(fixture: &Fixture) {
    fixture.obey_scripts();
    let (id, mut repeating) = (fixture.put("a in:split"), ReplayOptions::default());
    repeating.repeat_ports = true;
    let old = fixture.engine.submission(id).unwrap().messages;
    let repeats = |options| {
        let found = fixture.engine.count_repeats(&MessageFilter::default(), options).unwrap();
        (found.delivered, found.partly_purged)
    };
    let cure = |remedy, id| fixture.engine.recover(remedy, &MessageFilter::of([id]), |_| {}).unwrap();
    assert_eq!(repeats(repeating), (0, 0));
    fixture.take().ack().unwrap();
    cure(Remedy::Skip, old[1]);
    fixture.put("b in:port");
    fixture.drain("side");
    assert_eq!([repeats(ReplayOptions::default()), repeats(repeating)], [(2, 0), (3, 0)]);

    cure(Remedy::Purge, old[0]);
    assert_eq!(repeats(ReplayOptions::default()), (1, 1));
    assert_eq!(replay(fixture, id, "").unwrap().delivered, [old[1]]);
    fixture.put("alone");
    assert_eq!(repeats(ReplayOptions::default()), (0, 0));
    fixture.clock.advance(seconds(7 * 24 * 3600));
    assert_eq!(repeats(ReplayOptions::default()), (0, 1));
}

fn of_many_at_once_only_one_happens(fixture: &Fixture) {
    let id = fixture.put("a");
    let results: Vec<_> = std::thread::scope(|scope| {
        let threads = [(); 6].map(|()| scope.spawn(|| replay(fixture, id, "")));
        threads.map(|thread| thread.join().unwrap()).into()
    });
    let refusals = results.iter().filter_map(|result| result.as_ref().err());
    assert_eq!(refusals.filter(|error| error.to_string().contains("already replayed")).count(), 5);
    assert_eq!(fixture.drain("q"), ["a"]);
}

fn a_failed_replay_changes_nothing(fixture: &Fixture) {
    fixture.obey_scripts();
    let id = fixture.put("a");
    assert!(!replay(fixture, id, "b in:port in:fail").unwrap_err().is_retryable());
    assert!(replay(fixture, id, "b in:busy").unwrap_err().is_retryable());
    assert_eq!((fixture.states(), fixture.rows_in("submission")), (vec![(State::Ready, 0)], 1));
    assert!(replay(fixture, id, "b in:drop").unwrap().enqueued.messages.is_empty() && fixture.drain("q").is_empty());
}

fn port_output_is_repeated_only_on_request(fixture: &Fixture) {
    fixture.obey_scripts();
    let once = replay(fixture, fixture.put("a in:port"), "b in:port").unwrap();
    assert_eq!((once.withheld_ports, fixture.drain("side")), (vec!["side".to_owned()], vec!["a/side".to_owned()]));
    // Nothing but the submission remembers it now.
    let mut side = MessageFilter::default();
    side.queue = Some("side".into());
    fixture.engine.recover(Remedy::Purge, &side, |_| {}).unwrap();
    let twice = replay(fixture, once.enqueued.submission, "c in:port").unwrap();
    assert!(fixture.drain("side").is_empty());

    let mut repeating = ReplayOptions::default();
    repeating.repeat_ports = true;
    let thrice = fixture.engine.replay(twice.enqueued.submission, None, repeating).unwrap();
    fixture.engine.replay(thrice.enqueued.submission, Some("d in:port".into()), repeating).unwrap();
    assert_eq!([fixture.drain("side"), fixture.drain("q")], [["d/side"], ["d in:port"]]);
}

fn port_output_that_is_no_repeat_is_never_withheld(fixture: &Fixture) {
    fixture.obey_scripts();
    replay(fixture, fixture.refused("a in:port in:fail"), "a in:port").unwrap();
    replay(fixture, fixture.put("b in:port"), "b").unwrap();
    let refusal = replay(fixture, fixture.put("c in:port"), "d in:port in:port").unwrap_err();
    assert!(refusal.to_string().contains("got 1 and would now get 2"), "{refusal}");
    assert_eq!(fixture.drain("side"), ["a/side", "c/side"]);

    fixture.engine.add_rule(RuleDefinition::new("std.Fail", Stage::Enqueue).ports("{error: 'errors'}")).unwrap();
    replay(fixture, fixture.put("e"), "f").unwrap();
    assert_eq!(fixture.drain("errors"), ["f"]);
}

fn it_is_exempt_from_receipts_and_draws_new_numbers(fixture: &Fixture) {
    fixture.obey_scripts();
    let id = fixture.engine.enqueue(NewMessage::new("q", "a in:number").id("PO-1")).unwrap().submission;
    assert_eq!(fixture.drain("q"), ["a #1"]);
    assert!(replay(fixture, id, "a in:number in:busy").is_err());
    replay(fixture, id, "").unwrap();
    assert_eq!(fixture.drain("q"), ["a #2"]);
}

fn by_filter_no_order_is_doubled(fixture: &Fixture) {
    let wrong = fixture.engine.add_rule(RuleDefinition::new("std.Fail", Stage::Enqueue)).unwrap();
    let send = |id: &str| fixture.engine.enqueue(NewMessage::new("q", id).id(id));
    assert!(["twice", "twice", "resent", "once"].iter().all(|id| send(id).is_err()));
    fixture.engine.remove_rule(wrong.id).unwrap();
    send("resent").unwrap();

    let is_duplicate = |(_, error): &(i64, Option<Error>)| matches!(error, Some(Error::Duplicate { .. }));
    let first = replay_all(fixture);
    assert_eq!(first.iter().map(is_duplicate).collect::<Vec<_>>(), [false, true, true, false, false]);
    assert!(replay_all(fixture).iter().all(is_duplicate) && matches!(send("once"), Err(Error::Duplicate { .. })));
    assert_eq!(fixture.drain("q"), ["twice", "once", "resent"]);
    replay(fixture, first[1].0, "").unwrap();
    assert_eq!(fixture.drain("q"), ["twice"]);
}

fn by_filter_an_order_key_is_not_overtaken(fixture: &Fixture) {
    for (payload, key) in [("a", "k"), ("b", "k"), ("c", "other")] {
        fixture.engine.enqueue(NewMessage::new("q", payload).order_key(key)).unwrap();
    }
    let busy = fixture.take();
    let outcomes = replay_all(fixture);
    assert!(matches!(outcomes[..], [(_, Some(Error::System { .. })), (_, Some(Error::OutOfOrder(_))), (_, None)]));
    busy.release().unwrap();
    assert!(matches!(replay_all(fixture)[..], [(_, None), (_, None)]));
    assert_eq!(fixture.drain("q"), ["c", "a", "b"]);
}
