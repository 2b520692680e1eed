//! How a message came to be done, and which rule filtered it.

use message_transform::{
    MessageFilter, MessageOutcome, Remedy, ReplayOptions, RuleDefinition, Stage, SubmissionOutcome,
};

use super::Rig;

on_each_store!(each_way_to_be_done_is_listed_and_counted, the_rule_that_dropped_the_last_record_is_named);

fn ids(rig: &Rig, narrow: impl FnOnce(&mut MessageFilter)) -> (Vec<i64>, Vec<i64>) {
    let mut filter = MessageFilter::default();
    narrow(&mut filter);
    let messages = rig.engine.messages(&filter).unwrap().iter().map(|each| each.id).collect();
    (messages, rig.engine.submissions(&filter).unwrap().iter().map(|each| each.id).collect())
}

fn each_way_to_be_done_is_listed_and_counted(rig: &Rig) {
    rig.obey_scripts();
    let done = ["a", "b out:drop", "c out:port out:drop", "d", "e"].map(|payload| rig.put(payload));
    let [_, filtered, _, skipped, cancelled] = done;
    let journalled = rig.put("f in:drop");
    rig.engine.recover(Remedy::Skip, &MessageFilter::of([skipped]), |_| {}).unwrap();
    rig.engine.replay(cancelled, Some("e out:fail".into()), ReplayOptions::default()).unwrap();
    assert_eq!(rig.drain("q"), ["a"]);

    let counts = || rig.engine.queues().unwrap()[0].outcomes.values().copied().collect::<Vec<_>>();
    for (id, outcome) in done.into_iter().zip(MessageOutcome::ALL) {
        let summary = rig.engine.message(id).unwrap().summary;
        assert_eq!((summary.outcome, summary.filtered_by.is_some()), (Some(*outcome), id == filtered));
        assert_eq!(ids(rig, |filter| filter.message_outcome = Some(*outcome)), (vec![id], vec![id]), "{outcome}");
    }
    assert_eq!(counts(), [1; 5]);
    let either_stage = ids(rig, |filter| filter.outcome = Some(SubmissionOutcome::Filtered));
    assert_eq!(either_stage, (vec![filtered], vec![journalled]));

    rig.engine.recover(Remedy::Redeliver, &MessageFilter::of([filtered, skipped]), |_| {}).unwrap();
    let summary = rig.engine.message(filtered).unwrap().summary;
    assert_eq!((summary.outcome, summary.filtered_by, counts()), (None, None, vec![1, 0, 1, 0, 1]));
    assert_eq!(rig.drain("q"), ["d"]);
    assert_eq!(counts(), [2, 1, 1, 0, 1]);
}

fn the_rule_that_dropped_the_last_record_is_named(rig: &Rig) {
    let chain = [
        ("std.Split", "{}"),
        ("std.Filter", "{keep: '.net > 0'}"),
        ("std.Jq", "{program: '.dept = first(.refs[])'}"),
        ("std.Set", "{fields: {seen: true}}"),
    ];
    let payloads = ["[]", r#"[{"net":0}]"#, r#"[{"net":1,"refs":[]},{"net":0}]"#];
    for stage in [Stage::Dequeue, Stage::Enqueue] {
        let add = |((class, config), precedence): ((&str, &str), i64)| {
            rig.engine.add_rule(RuleDefinition::new(class, stage).config(config).precedence(precedence)).unwrap().id
        };
        let rules: Vec<i64> = chain.into_iter().zip(1..).map(add).collect();
        for (payload, rule) in payloads.into_iter().zip(rules) {
            let id = rig.put(payload);
            assert_eq!(rig.drain("q"), [""; 0]);
            if stage == Stage::Enqueue {
                assert_eq!(rig.engine.submission(id).unwrap().summary.filtered_by, Some(rule), "{payload}");
            } else {
                let message = rig.engine.message(id).unwrap();
                assert_eq!([message.summary.filtered_by, message.trail[0].filtered_by], [Some(rule); 2], "{payload}");
            }
        }
    }
}
