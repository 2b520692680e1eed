//! What the queue makes of a stream that is matched again: its trail, its holds, and what explain and lint say.

use message_transform::{FindingKind, Key, NewMessage, RuleDefinition, Stage, State};

use super::{Fixture, seconds};

on_each_store!(
    the_column_is_kept_in_history_and_the_trail_has_the_way_taken,
    only_a_message_that_reaches_a_broken_rule_is_held,
    a_required_class_must_have_run_on_each_output,
    a_port_message_skips_only_the_rules_that_it_passed,
    explain_and_lint_follow_the_way,
);

/// Splits an array, and makes each element's `kind` its interface. These are the rules 1 and 2.
fn sort_by_kind(fixture: &Fixture, stage: Stage) {
    let split = RuleDefinition::new("std.Split", stage).config("{path: '.'}").precedence(1);
    let keys = RuleDefinition::new("std.Envelope", stage).config("{fields: {inbound_interface: 'kind'}}");
    for rule in [split, keys.precedence(2).rematch()] {
        fixture.engine.add_rule(rule).unwrap();
    }
}

fn for_kind(kind: &str, stage: Stage, class: &str, config: &str) -> RuleDefinition {
    RuleDefinition::new(class, stage).matching(Key::InboundInterface, kind).unwrap().config(config).precedence(3)
}

fn stamp(kind: &str, stage: Stage) -> RuleDefinition {
    for_kind(kind, stage, "std.Set", &format!("{{fields: {{by: '{kind}'}}}}"))
}

fn the_column_is_kept_in_history_and_the_trail_has_the_way_taken(fixture: &Fixture) {
    sort_by_kind(fixture, Stage::Enqueue);
    for kind in ["a", "b", "c"] {
        fixture.engine.add_rule(stamp(kind, Stage::Enqueue)).unwrap();
    }
    let input = r#"[{"kind":"c"},{"kind":"a"}]"#;
    let trail = |id| fixture.engine.submission(id).unwrap().chain.iter().map(|link| link.rule).collect::<Vec<_>>();
    assert_eq!(trail(fixture.put(input)), [1, 2, 3, 5]);
    assert_eq!(fixture.drain("q"), [r#"{"kind":"c","by":"c"}"#, r#"{"kind":"a","by":"a"}"#]);

    assert!(fixture.sql("UPDATE message_transform SET rematch = 2").unwrap_err().contains("rematch must be 0 or 1"));
    fixture.sql("UPDATE message_transform SET rematch = 0 WHERE id = 2").unwrap();
    assert_eq!(trail(fixture.put(input)), [1, 2]);
    let history = fixture.engine.rule_history(Some(2)).unwrap();
    assert!(history.iter().map(|it| it.rule.definition.rematch).eq([true, false]));
}

fn only_a_message_that_reaches_a_broken_rule_is_held(fixture: &Fixture) {
    sort_by_kind(fixture, Stage::Dequeue);
    let broken = for_kind("b", Stage::Dequeue, "std.Jq", "{resource: 'b.jq'}");
    fixture.engine.add_rule_unchecked(broken).unwrap();
    fixture.put(r#"[{"kind":"a"},{"kind":"b"}]"#);
    fixture.put(r#"[{"kind":"a"}]"#);
    assert_eq!(fixture.drain("q"), [r#"{"kind":"a"}"#]);
    fixture.clock.advance(seconds(60));
    assert_eq!(fixture.drain("q"), [""; 0]);
    assert_eq!(fixture.states(), [(State::Held, 0), (State::Done, 1)]);

    fixture.engine.set_resource(1, "b.jq", "2").unwrap();
    assert_eq!(fixture.drain("q"), [r#"{"kind":"a"}"#, "2"]);
}

fn a_required_class_must_have_run_on_each_output(fixture: &Fixture) {
    sort_by_kind(fixture, Stage::Dequeue);
    fixture.set(|settings| settings.required_classes = vec!["std.Set".to_owned()]);
    fixture.engine.add_rule(stamp("a", Stage::Dequeue)).unwrap();
    fixture.put(r#"[{"kind":"a"},{"kind":"b"}]"#);
    fixture.put(r#"[{"kind":"a"}]"#);
    assert_eq!(fixture.drain("q"), [r#"{"kind":"a","by":"a"}"#]);
    assert_eq!(fixture.states(), [(State::Held, 0), (State::Done, 1)]);

    fixture.engine.add_rule(stamp("b", Stage::Dequeue)).unwrap();
    assert_eq!(fixture.drain("q").len(), 2);
}

fn a_port_message_skips_only_the_rules_that_it_passed(fixture: &Fixture) {
    sort_by_kind(fixture, Stage::Dequeue);
    let route = for_kind("a", Stage::Dequeue, "std.Route", "{routes: {side: 'true'}}");
    fixture.engine.add_rule(stamp("b", Stage::Dequeue)).unwrap();
    fixture.engine.add_rule(route.ports("{side: {queue: 'side', inbound_interface: 'b'}}")).unwrap();
    fixture.put(r#"[{"kind":"b"},{"kind":"a"}]"#);
    assert_eq!(fixture.drain("q"), [r#"{"kind":"b","by":"b"}"#]);
    assert_eq!(fixture.drain("side"), [r#"{"kind":"a","by":"b"}"#]);
}

fn explain_and_lint_follow_the_way(fixture: &Fixture) {
    // On the real clock, by which the history of rules is kept.
    let engine = fixture.other_node().link(message_transform_standard::library()).open().unwrap();
    sort_by_kind(fixture, Stage::Enqueue);
    for kind in ["a", "b"] {
        engine.add_rule(stamp(kind, Stage::Enqueue)).unwrap();
    }
    let explained = || {
        let stream = engine.explain(NewMessage::new("q", r#"[{"kind":"b"}]"#)).unwrap().streams.remove(0);
        let mut misses: Vec<_> = stream.misses.iter().map(|miss| (miss.rule.id, miss.would_match_after)).collect();
        misses.sort();
        (stream.steps.iter().map(|step| step.rule.id).collect::<Vec<_>>(), misses)
    };
    assert_eq!(explained(), (vec![1, 2, 4], vec![(3, None)]));
    // The database server's clock may be a little behind ours.
    std::thread::sleep(std::time::Duration::from_millis(20));
    engine.enqueue(NewMessage::new("q", r#"[{"kind":"b"}]"#)).unwrap();
    let findings = engine.lint(None).unwrap();
    assert_eq!(findings.iter().map(|it| (it.kind, it.rule.id)).collect::<Vec<_>>(), [(FindingKind::Unused, 3)]);

    fixture.sql("UPDATE message_transform SET rematch = 0").unwrap();
    assert_eq!(explained(), (vec![1, 2], vec![(3, None), (4, Some(2))]));
}
