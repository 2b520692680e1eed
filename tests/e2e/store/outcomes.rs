//! How a message came to be done, and which rule filtered it.

use message_transform::{
    MessageFilter, MessageOutcome, Remedy, ReplayOptions, RuleDefinition, Stage, SubmissionOutcome,
};

use super::Fixture;

on_each_store!(each_way_to_be_done_is_listed_and_counted, the_rule_that_dropped_the_last_record_is_named);

fn ids(fixture: &Fixture, narrow: impl FnOnce(&mut MessageFilter)) -> (Vec<i64>, Vec<i64>) {
    let mut filter = MessageFilter::default();
    narrow(&mut filter);
    let messages = fixture.engine.messages(&filter).unwrap().iter().map(|each| each.id).collect();
    (messages, fixture.engine.submissions(&filter).unwrap().iter().map(|each| each.id).collect())
}

fn each_way_to_be_done_is_listed_and_counted(fixture: &Fixture) {
    fixture.obey_scripts();
    let done = ["a", "b out:drop", "c out:port out:drop", "d", "e"].map(|payload| fixture.put(payload));
    let [_, filtered, _, skipped, cancelled] = done;
    let journalled = fixture.put("f in:drop");
    fixture.engine.recover(Remedy::Skip, &MessageFilter::of([skipped]), |_| {}).unwrap();
    fixture.engine.replay(cancelled, Some("e out:fail".into()), ReplayOptions::default()).unwrap();
    assert_eq!(fixture.drain("q"), ["a"]);

    let counts = || fixture.engine.queues().unwrap()[0].outcomes.values().copied().collect::<Vec<_>>();
    for (id, outcome) in done.into_iter().zip(MessageOutcome::ALL) {
        let summary = fixture.engine.message(id).unwrap().summary;
        assert_eq!((summary.outcome, summary.filtered_by.is_some()), (Some(*outcome), id == filtered));
        assert_eq!(ids(fixture, |filter| filter.message_outcome = Some(*outcome)), (vec![id], vec![id]), "{outcome}");
    }
    assert_eq!(counts(), [1; 5]);
    let either_stage = ids(fixture, |filter| filter.outcome = Some(SubmissionOutcome::Filtered));
    assert_eq!(either_stage, (vec![filtered], vec![journalled]));

    fixture.engine.recover(Remedy::Redeliver, &MessageFilter::of([filtered, skipped]), |_| {}).unwrap();
    let summary = fixture.engine.message(filtered).unwrap().summary;
    assert_eq!((summary.outcome, summary.filtered_by, counts()), (None, None, vec![1, 0, 1, 0, 1]));
    assert_eq!(fixture.drain("q"), ["d"]);
    assert_eq!(counts(), [2, 1, 1, 0, 1]);
}

fn the_rule_that_dropped_the_last_record_is_named(fixture: &Fixture) {
    let chain = [
        ("std.Split", "{}"),
        ("std.Filter", "{keep: '.net > 0'}"),
        ("std.Jq", "{program: '.dept = first(.refs[])'}"),
        ("std.Set", "{fields: {seen: true}}"),
    ];
    let payloads = ["[]", r#"[{"net":0}]"#, r#"[{"net":1,"refs":[]},{"net":0}]"#];
    for stage in [Stage::Dequeue, Stage::Enqueue] {
        let add = |((class, config), precedence): ((&str, &str), i64)| {
            fixture.engine.add_rule(RuleDefinition::new(class, stage).config(config).precedence(precedence)).unwrap().id
        };
        let rules: Vec<i64> = chain.into_iter().zip(1..).map(add).collect();
        for (payload, rule) in payloads.into_iter().zip(rules) {
            let id = fixture.put(payload);
            assert_eq!(fixture.drain("q"), [""; 0]);
            if stage == Stage::Enqueue {
                assert_eq!(fixture.engine.submission(id).unwrap().summary.filtered_by, Some(rule), "{payload}");
            } else {
                let message = fixture.engine.message(id).unwrap();
                assert_eq!([message.summary.filtered_by, message.trail[0].filtered_by], [Some(rule); 2], "{payload}");
            }
        }
    }
}
