//! The messages that the engine itself puts in a queue.

use message_transform::{ConnectorInfo, ConnectorState, Direction, NewMessage, QueueName, Remedy};

use super::{Fixture, seconds};

on_each_store!(
    failures_are_reported_and_a_flood_becomes_a_summary,
    alerts_raise_no_alerts,
    a_stuck_queue_and_a_silent_feed_are_reported_once,
    a_connector_is_reported_down_and_up_once_by_two_nodes,
);

fn with_alerts(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.set(|queue| (queue.alerts, queue.max_attempts) = (Some("alerts".into()), 1));
}

fn failures_are_reported_and_a_flood_becomes_a_summary(fixture: &Fixture) {
    with_alerts(fixture);
    fixture.engine.enqueue(NewMessage::new("q", "a").sender("acme").reference("po", "7")).unwrap();
    fixture.take().retry("the ERP is down").unwrap();
    let alert = fixture.alerts().remove(0);
    assert_eq!(
        [&alert["text"], &alert["sender"], &alert["references"]["po"][0]],
        ["q: message 1 failed: the ERP is down", "acme", "7"]
    );
    assert!(fixture.engine.trace(1, "po", "7").unwrap().entries.iter().any(|entry| entry.event == "alert"));

    fixture.engine.enqueue_batch((0..25).map(|_| NewMessage::new("q", "in:fail")));
    assert_eq!(fixture.alert_kinds(), ["refused"; 10]);
    fixture.clock.advance(seconds(300));
    let alerts = fixture.alerts();
    assert_eq!(
        (alerts.len(), &alerts[0]["text"]),
        (1, &"q: 15 more refused in the last 5m, with no alert of their own".into())
    );
    fixture.refused("in:fail");
    assert_eq!(fixture.alert_kinds(), ["refused"]);
}

fn alerts_raise_no_alerts(fixture: &Fixture) {
    with_alerts(fixture);
    fixture.engine.configure_queue("alerts", |queue| queue.alerts = Some("q".into())).unwrap();
    fixture.refused("in:fail");
    fixture.engine.dequeue("alerts").unwrap().unwrap().fail("the webhook is gone").unwrap();
    assert_eq!(fixture.states().len(), 1);
    assert!(fixture.engine.configure_queue("q", |queue| queue.alerts = Some("q".into())).is_err());
}

fn a_stuck_queue_and_a_silent_feed_are_reported_once(fixture: &Fixture) {
    with_alerts(fixture);
    fixture.set(|queue| queue.expect_every = Some(seconds(3600)));
    let after = |time| {
        fixture.clock.advance(seconds(time));
        fixture.alert_kinds().join(" ")
    };
    for _ in 0..2 {
        fixture.put("a");
        assert_eq!([after(299), after(1), after(300)], ["", "stuck", ""]);
        fixture.drain("q");
        assert_eq!([after(3000), after(1), after(9999)], ["", "silent", ""]);
    }
    fixture.remedy(Remedy::Redeliver, 1);
    assert_eq!(after(1), "", "it has only just become ready");
    fixture.set(|queue| (queue.batch_wait, queue.expect_every) = (Some(seconds(1000)), None));
    assert_eq!([after(1), after(1299), after(1)], ["", "", "stuck"]);
}

fn a_connector_is_reported_down_and_up_once_by_two_nodes(fixture: &Fixture) {
    with_alerts(fixture);
    let nodes = [(); 2].map(|()| fixture.engine.register_node("test").unwrap());
    let report = |states: [ConnectorState; 2], since: &str| {
        for (node, state) in nodes.iter().zip(states) {
            let mut connector = ConnectorInfo::new("erp", "http", Direction::Destination, &QueueName::from("q"));
            (connector.state, connector.since, connector.error) =
                (state, since.parse().unwrap(), Some("refused".into()));
            node.report_connectors(vec![connector]).unwrap();
        }
        fixture.alerts().iter().map(|alert| alert["text"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let ([up, down], [just_now, long_ago]) =
        ([ConnectorState::Up, ConnectorState::Down], ["2024-12-31T23:59:00Z", "2024-12-31T23:00:00Z"]);
    assert_eq!([report([down, down], just_now), report([up, down], long_ago)], [[""; 0]; 2]);
    assert_eq!(report([down, down], long_ago), ["q: the destination `erp` is down: refused"]);
    assert_eq!(report([down, down], just_now), [""; 0], "a restart mends nothing");
    assert_eq!(report([down, up], just_now), ["q: the destination `erp` is up again"]);
}
