//! Finding messages and submissions.

use message_transform::{Key, MessageFilter, NewMessage, RuleDefinition, Stage, State, SubmissionOutcome};

use super::{Fixture, seconds};

on_each_store!(the_envelope_is_matched_exactly, by_time_state_and_error, by_the_rule_and_revision_that_ran);

/// The ids of the messages and of the submissions that pass.
fn found(fixture: &Fixture, narrow: impl FnOnce(&mut MessageFilter)) -> (Vec<i64>, Vec<i64>) {
    let mut filter = MessageFilter::default();
    narrow(&mut filter);
    let messages: Vec<i64> = fixture.engine.messages(&filter).unwrap().iter().map(|each| each.id).collect();
    let submissions: Vec<i64> = fixture.engine.submissions(&filter).unwrap().iter().map(|each| each.id).collect();
    let counts =
        [fixture.engine.count_messages(&filter), fixture.engine.count_submissions(&filter)].map(Result::unwrap);
    assert_eq!(counts, [messages.len() as u64, submissions.len() as u64]);
    (messages, submissions)
}

fn the_envelope_is_matched_exactly(fixture: &Fixture) {
    fixture.obey_scripts();
    let senders = ["acme", "Acme", "acme ", "%", "a'\"\\", "nul\0", r"\u0000", "müller", "1", "1.0"];
    let send = |message: NewMessage| fixture.engine.enqueue(message.metadata("sender", "acme")).unwrap().submission;
    let ids = senders.map(|sender| send(NewMessage::new("q", "").sender(sender).id(sender).order_key(sender)));
    for (sender, id) in senders.into_iter().zip(ids) {
        let (value, only) = (Some(sender.to_owned()), (vec![id], vec![id]));
        assert_eq!(found(fixture, |filter| filter.sender = value.clone()), only, "{sender}");
        assert_eq!(found(fixture, |filter| filter.sender_id = value.clone()), only, "{sender}");
        assert_eq!(found(fixture, |filter| filter.order_key = value.clone()), only, "{sender}");
    }

    let id = send(NewMessage::new("q", "a in:port in:reroute").inbound_interface("Order", "1.0"));
    let [side, onward] = fixture.engine.submission(id).unwrap().messages[..] else { panic!("it has two messages") };
    assert_eq!(found(fixture, |filter| filter.interface = Some("Order".into())), (vec![side, onward], vec![id]));
    assert_eq!(found(fixture, |filter| filter.interface = Some("Rerouted".into())), (vec![onward], vec![id]));
    assert_eq!(found(fixture, |filter| filter.queue = Some("side".into())), (vec![side], vec![id]));
    assert_eq!(found(fixture, |filter| filter.submission = Some(id)), (vec![side, onward], vec![id]));
    assert_eq!(found(fixture, |filter| filter.keys.set(Key::InboundInterfaceVersion, "1").unwrap()), (vec![], vec![]));
    assert_eq!(found(fixture, |filter| filter.value_chain = Some(2)), (vec![], vec![]));
}

fn by_time_state_and_error(fixture: &Fixture) {
    fixture.obey_scripts();
    let (failed, filtered) = (fixture.put("a out:100%_wrong"), fixture.put("b in:drop"));
    fixture.clock.advance(seconds(10));
    let journalled = fixture.refused("c in:fail");
    fixture.drain("q");
    let moment = Some(fixture.engine.submission(journalled).unwrap().summary.received_at);
    assert_eq!(found(fixture, |filter| filter.since = moment), (vec![], vec![journalled]));
    assert_eq!(found(fixture, |filter| filter.until = moment), (vec![failed], vec![failed, filtered]));
    assert_eq!(found(fixture, |filter| filter.state = Some(State::Failed)), (vec![failed], vec![failed]));
    assert_eq!(found(fixture, |filter| filter.outcome = Some(SubmissionOutcome::Failed)), (vec![], vec![journalled]));
    assert_eq!(found(fixture, |filter| filter.journalled = true), (vec![], vec![filtered, journalled]));
    for (text, submissions) in [("%_WRONG", vec![failed]), ("told", vec![journalled]), ("t_ld", vec![]), ("!", vec![])]
    {
        assert_eq!(found(fixture, |filter| filter.error = Some(text.into())).1, submissions, "{text}");
    }
}

fn by_the_rule_and_revision_that_ran(fixture: &Fixture) {
    let set = |stage, config: &str| RuleDefinition::new("std.Set", stage).config(config);
    let early = fixture.put("{}");
    let first = fixture.engine.add_rule(set(Stage::Enqueue, "{fields: {a: 1}}")).unwrap();
    let (middle, journalled) = (fixture.put("{}"), fixture.refused("no JSON"));
    let second = fixture.engine.edit_rule(first.id, set(Stage::Enqueue, "{fields: {a: 2}}")).unwrap();
    let late = fixture.put("{}");
    let outgoing = fixture.engine.add_rule(set(Stage::Dequeue, "{fields: {b: 1}}")).unwrap();
    fixture.take().ack().unwrap();

    assert_eq!(
        found(fixture, |filter| filter.rule = Some(first.id)),
        (vec![middle, late], vec![middle, journalled, late])
    );
    assert_eq!(
        found(fixture, |filter| filter.revision = Some(first.revision)),
        (vec![middle], vec![middle, journalled])
    );
    assert_eq!(
        found(fixture, |filter| (filter.rule, filter.revision) = (Some(first.id), Some(second.revision))).0,
        [late]
    );
    assert_eq!(found(fixture, |filter| filter.rule = Some(outgoing.id)), (vec![early], vec![early]));
}
