//! Expectations and their answers.

use message_transform::ExpectationState::{self, Accepted, Closed, Open, Overdue, Rejected, Unmatched};
use message_transform::Stage::{self, Dequeue, Enqueue};
use message_transform::{ExpectationFilter, NewMessage, QueueName, Remedy, ReplayOptions};

use super::{Fixture, seconds};

on_each_store!(
    what_is_overdue_or_rejected_gives_one_alert,
    an_answer_before_the_acknowledgement_counts_and_an_older_one_does_not,
    an_answer_is_for_one_document,
    an_answer_with_a_shorter_key_is_for_all_that_have_none,
    a_replay_closes_what_it_cancels_and_an_operator_the_rest,
);

fn prepare(fixture: &Fixture, stage: Stage) {
    fixture.rule("q", stage, "std.Expect", "{name: 'ack', by: ['to', 'no'], within: '1h'}", "{overdue: 'alerts'}");
    fixture.rule(
        "in",
        Enqueue,
        "std.Fulfil",
        "{name: 'ack', by: ['to', 'no'], status: 'ok', rejected: ['false'], reason: 'why'}",
        "",
    );
    fixture.rule("all", Enqueue, "std.Fulfil", "{name: 'ack', by: ['to']}", "{unmatched: 'alerts'}");
}

fn send(fixture: &Fixture, number: u32) -> i64 {
    let message = NewMessage::new("q", format!(r#"{{"to":"A","no":{number}}}"#));
    fixture.engine.enqueue(message.reference("no", &number.to_string())).unwrap().submission
}

fn answer(fixture: &Fixture, number: u32, is_accepted: bool) {
    fixture.put_in("in", &format!(r#"{{"to":"A","no":{number},"ok":{is_accepted},"why":"because"}}"#));
}

fn states(fixture: &Fixture) -> Vec<ExpectationState> {
    fixture.engine.expectations(&ExpectationFilter::default()).unwrap().iter().map(|it| it.state).collect()
}

fn what_is_overdue_or_rejected_gives_one_alert(fixture: &Fixture) {
    prepare(fixture, Dequeue);
    let ids = [1, 2, 3].map(|number| send(fixture, number));
    fixture.take().release().unwrap();
    assert_eq!(states(fixture), []);
    fixture.drain("q");
    answer(fixture, 1, true);
    answer(fixture, 2, false);
    answer(fixture, 2, false);
    let alerts = fixture.alerts();
    assert_eq!((alerts.len(), &alerts[0]["text"]), (1, &"q: the answer ack (A, 2) rejects message 2: because".into()));
    assert_eq!(states(fixture), [Accepted, Rejected, Open]);

    fixture.clock.advance(seconds(3600));
    assert_eq!(fixture.engine.count_expectations().unwrap()[&(QueueName::from("q"), Overdue)], 1);
    ids.iter().for_each(|id| _ = fixture.remedy(Remedy::Redeliver, *id));
    fixture.drain("q");
    let alerts = fixture.alerts();
    assert_eq!((alerts.len(), &alerts[0]["key"][1], &alerts[0]["references"]["no"][0]), (1, &"3".into(), &"3".into()));
    answer(fixture, 3, false);
    answer(fixture, 1, false);
    assert_eq!(states(fixture), [Rejected; 3]);
    assert_eq!(fixture.alerts().iter().map(|alert| &alert["message"]).collect::<Vec<_>>(), [3, 1]);
    answer(fixture, 1, true);
    answer(fixture, 1, false);
    assert_eq!(fixture.alerts().len(), 0);

    fixture.clock.advance(seconds(91 * 24 * 3600));
    fixture.put_in("other", "");
    assert_eq!(fixture.rows_in("expectation"), 0);
}

fn an_answer_before_the_acknowledgement_counts_and_an_older_one_does_not(fixture: &Fixture) {
    prepare(fixture, Dequeue);
    fixture.engine.configure_queue("in", |queue| (queue.alerts, queue.paused) = (Some("alerts".into()), true)).unwrap();
    answer(fixture, 1, true);
    [1, 2, 3].iter().for_each(|number| _ = send(fixture, *number));
    let leased = [fixture.take(), fixture.take(), fixture.take()];
    answer(fixture, 2, true);
    answer(fixture, 3, false);
    fixture.engine.ack_batch(leased).unwrap();
    assert_eq!(states(fixture), [Unmatched, Open, Accepted, Rejected]);
    assert_eq!(fixture.alert_kinds(), ["rejected"]);
    fixture.clock.advance(seconds(300));
    assert_eq!(fixture.alert_kinds(), ["unmatched"]);
}

fn an_answer_is_for_one_document(fixture: &Fixture) {
    prepare(fixture, Dequeue);
    [1, 1, 2, 2].iter().for_each(|number| _ = send(fixture, *number));
    let [first, again, second, third] = [(); 4].map(|()| fixture.take());
    first.ack().unwrap();
    [1, 2].iter().for_each(|number| answer(fixture, *number, false));
    [again, second, third].into_iter().for_each(|delivery| delivery.ack().unwrap());
    assert_eq!(states(fixture), [Rejected, Open, Rejected, Open]);
}

fn an_answer_with_a_shorter_key_is_for_all_that_have_none(fixture: &Fixture) {
    prepare(fixture, Enqueue);
    [1, 2, 11].iter().for_each(|number| _ = send(fixture, *number));
    fixture.put(r#"{"to":"AB","no":1}"#);
    answer(fixture, 1, false);
    fixture.put_in("all", r#"{"to":"A"}"#);
    assert_eq!(states(fixture), [Rejected, Accepted, Accepted, Open]);
    fixture.put_in("all", r#"{"to":"A"}"#);
    assert_eq!(states(fixture), [Accepted, Accepted, Accepted, Open], "a later answer replaces an earlier");
    let mut filter = ExpectationFilter::default();
    for (name, count) in [("ack", 4), ("ac", 0)] {
        filter.name = Some(name.to_owned());
        assert_eq!(fixture.engine.expectations(&filter).unwrap().len(), count);
    }
}

fn a_replay_closes_what_it_cancels_and_an_operator_the_rest(fixture: &Fixture) {
    prepare(fixture, Enqueue);
    fixture.engine.explain(NewMessage::new("q", r#"{"to":"A","no":9}"#)).unwrap();
    let first = send(fixture, 1);
    fixture.engine.replay(first, Some(r#"{"to":"A","no":2}"#.into()), ReplayOptions::default()).unwrap();
    assert_eq!(states(fixture), [Closed, Open]);
    assert_eq!(fixture.engine.close_expectations(&ExpectationFilter::default()).unwrap().len(), 1);
    fixture.clock.advance(seconds(3600));
    answer(fixture, 2, false);
    assert_eq!((states(fixture), fixture.alerts()), (vec![Closed, Rejected], vec![]));
}
