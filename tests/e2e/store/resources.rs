//! Resources: their history, and what a change does to the rules that read them.

use std::collections::BTreeMap;

use message_transform::{ChainLink, Engine, Error, NewMessage, ResourceRevision, RuleDefinition, Stage, State};

use super::{Fixture, seconds};
use crate::conformance::library;

on_each_store!(
    another_node_sees_a_change_at_its_next_call_and_the_trail_names_it,
    a_change_that_would_stop_a_rule_is_refused,
    a_rule_whose_resource_is_missing_holds_its_messages,
    a_folder_is_replaced_as_a_whole,
    history_is_bounded,
    value_chains_are_kept_apart,
    changes_at_the_same_time_each_get_a_revision,
);

fn node(fixture: &Fixture) -> Engine {
    fixture.other_node().link(library()).clock(fixture.clock.clone()).open().unwrap()
}

fn reading(stage: Stage, config: &str) -> RuleDefinition {
    RuleDefinition::new("test.Resources", stage).config(config)
}

fn outline(files: message_transform::Result<Vec<ResourceRevision>>) -> Vec<String> {
    let line = |file: ResourceRevision| {
        format!("{} {}{}", file.revision, file.name, if file.sha256.is_some() { "" } else { " removed" })
    };
    files.unwrap().into_iter().map(line).collect()
}

fn another_node_sees_a_change_at_its_next_call_and_the_trail_names_it(fixture: &Fixture) {
    let node = node(fixture);
    fixture.engine.set_resource(1, "out", "!").unwrap();
    // It asks for a file that is not there yet.
    node.add_rule(reading(Stage::Enqueue, "{list: 'in'}")).unwrap();
    node.add_rule(reading(Stage::Dequeue, "{text: 'out'}")).unwrap();
    let revisions = |chain: &[ChainLink]| chain[0].resources.clone();
    for (content, expected, revision) in
        [(None, "!", None), (Some("a"), "in=a;!", Some(2)), (Some("b"), "in=b;!", Some(3))]
    {
        content.iter().for_each(|content| drop(fixture.engine.set_resource(1, "in", *content).unwrap()));
        let id = node.enqueue(NewMessage::new("q", "")).unwrap().submission;
        let delivery = node.dequeue("q").unwrap().unwrap();
        assert_eq!(super::texts(&delivery), [expected]);
        delivery.ack().unwrap();
        let message = node.message(id).unwrap();
        assert_eq!(revisions(&message.submission.chain), revision.map(|it| ("in".into(), it)).into_iter().collect());
        assert_eq!(revisions(&message.trail[0].chain), BTreeMap::from([("out".into(), 1)]));
    }
}

fn a_change_that_would_stop_a_rule_is_refused(fixture: &Fixture) {
    let node = node(fixture);
    let mut rule = reading(Stage::Enqueue, "{text: 'notes/a'}");
    assert!(node.add_rule(rule.clone()).unwrap_err().to_string().contains("there is no resource `notes/a`"));
    node.set_resource(1, "notes/a", "good").unwrap();
    node.add_rule(rule.clone()).unwrap();
    for refused in [
        node.set_resource(1, "notes/a", [0xff]),
        node.remove_resource(1, "notes/a"),
        node.remove_resource(1, "notes"),
        node.set_resource(1, "notes", "a file in place of the folder"),
        node.set_resource_folder(1, "notes", [("b".into(), vec![])]),
    ] {
        assert!(matches!(&refused, Err(Error::Invalid(why)) if why.contains("would stop rule 1")), "{refused:?}");
    }
    assert_eq!(outline(node.resource_history(1, None)), ["1 notes/a"]);
    rule.enabled = false;
    node.edit_rule(1, rule).unwrap();
    assert_eq!(outline(node.remove_resource(1, "notes")), ["2 notes/a removed"]);
}

fn a_rule_whose_resource_is_missing_holds_its_messages(fixture: &Fixture) {
    let node = node(fixture);
    node.add_rule_unchecked(reading(Stage::Dequeue, "{text: 'a', shared: 'b'}")).unwrap();
    fixture.put("x");
    for name in ["a", "b"] {
        assert!(node.dequeue("q").unwrap().is_none());
        assert_eq!(fixture.states(), [(State::Held, 0)]);
        assert!(node.unrunnable_rules().unwrap()[0].1.contains(&format!("there is no resource `{name}`")));
        node.set_resource(1, name, "y").unwrap();
    }
    assert!(super::texts(&node.dequeue("q").unwrap().unwrap())[0].starts_with("xy"));
}

fn a_folder_is_replaced_as_a_whole(fixture: &Fixture) {
    let engine = &fixture.engine;
    let set = |files: &[(&str, &str)]| {
        engine.set_resource_folder(1, "x", files.iter().map(|(path, text)| (path.to_string(), text.as_bytes().into())))
    };
    assert_eq!(outline(set(&[("a", "1"), ("b", ""), ("c/d", "3")])), ["1 x/a", "1 x/b", "1 x/c/d"]);
    engine.set_resource(1, "x.y", "beside it").unwrap();
    assert_eq!(outline(set(&[("b", ""), ("c", "4")])), ["3 x/a removed", "3 x/c", "3 x/c/d removed"]);
    assert_eq!(outline(set(&[("b", ""), ("c", "4")])), [""; 0]);
    for refused in [set(&[]), set(&[("a", ""), ("a", "")]), set(&[("../a", "")]), engine.set_resource(1, "x/c/d", "")] {
        assert!(matches!(refused, Err(Error::Invalid(_))), "{refused:?}");
    }
    for name in ["", "/a", "a/", "a\\b", "a\0", " a", &"a".repeat(501)] {
        assert!(matches!(engine.set_resource(1, name, ""), Err(Error::Invalid(_))), "{name}");
    }
    assert_eq!(outline(engine.resources(1)), ["2 x.y", "1 x/b", "3 x/c"]);
    assert_eq!(engine.resource(1, "x/b", None).unwrap(), b"");
    assert_eq!(engine.resource(1, "x/a", Some(1)).unwrap(), b"1");
    for (name, revision) in [("x", None), ("x/a", None), ("x/a", Some(3)), ("x/a", Some(2))] {
        assert!(matches!(engine.resource(1, name, revision), Err(Error::NotFound(_))));
    }
}

fn history_is_bounded(fixture: &Fixture) {
    let engine = &fixture.engine;
    engine.set_resource(1, "rare", "").unwrap();
    (2..=13_u8).for_each(|number| drop(engine.set_resource(1, "often", [number]).unwrap()));
    let kept: Vec<String> = (4..=13).map(|revision| format!("{revision} often")).collect();
    assert_eq!(outline(engine.resource_history(1, Some("often"))), kept);
    assert_eq!(engine.resource(1, "often", Some(4)).unwrap(), [4]);
    engine.remove_resource(1, "often").unwrap();
    for (days, rows) in [(89, 12), (2, 3)] {
        fixture.clock.advance(seconds(days * 24 * 3600));
        engine.set_resource(1, "new", days.to_string()).unwrap();
        assert_eq!(fixture.rows_in("resource_revision"), rows);
    }
    assert_eq!(outline(engine.resources(1)), ["16 new", "1 rare"]);
}

fn value_chains_are_kept_apart(fixture: &Fixture) {
    let node = node(fixture);
    node.set_resource(2, "a", "two").unwrap();
    assert!(node.add_rule(reading(Stage::Enqueue, "{text: 'a'}")).is_err());
    assert!(matches!(node.remove_resource(1, "a"), Err(Error::NotFound(_))));
    assert!(node.resource(1, "a", Some(1)).is_err() && node.resource_history(1, None).unwrap().is_empty());
    assert_eq!(outline(node.set_resource(1, "a", "one")), ["1 a"]);
    node.add_rule(reading(Stage::Enqueue, "{list: ''}")).unwrap();
    node.enqueue(NewMessage::new("q", "")).unwrap();
    assert_eq!(fixture.drain("q"), ["a=one;"]);
    assert_eq!(outline(node.remove_resource(2, "a")), ["2 a removed"]);
}

fn changes_at_the_same_time_each_get_a_revision(fixture: &Fixture) {
    std::thread::scope(|scope| {
        for name in ["a", "b", "c"] {
            let node = node(fixture);
            scope.spawn(move || (0..3_u8).for_each(|number| drop(node.set_resource(1, name, [number]).unwrap())));
        }
    });
    let history = fixture.engine.resource_history(1, None).unwrap();
    assert!(history.iter().map(|file| file.revision).eq(1..=9));
}
