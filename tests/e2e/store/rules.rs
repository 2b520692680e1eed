//! The rule table, through the engine and through a user's own SQL.

use message_transform::{Error, ImportOptions, Key, RuleAction, RuleDefinition, Stage};

use super::{Fixture, seconds};

on_each_store!(
    direct_sql_takes_effect_at_the_next_call_and_is_recorded,
    the_table_refuses_what_makes_no_sense,
    every_column_comes_back,
    an_import_is_all_or_nothing,
    an_import_merges_by_key,
    types_are_checked_and_kept_per_value_chain,
);

const INSERT: &str = "INSERT INTO message_transform (value_chain_id, transform_class, transform_on, config)";

fn set(value: u32) -> RuleDefinition {
    RuleDefinition::new("std.Set", Stage::Enqueue).config(format!("{{fields: {{a: {value}}}}}"))
}

fn direct_sql_takes_effect_at_the_next_call_and_is_recorded(fixture: &Fixture) {
    for statement in [
        "SELECT 1",
        &format!("{INSERT} VALUES (1, 'std.Set', 'Enqueue', '{{fields: {{a: 1}}}}')"),
        "UPDATE message_transform SET config = '{fields: {a: 2}}'",
        "DELETE FROM message_transform",
    ] {
        fixture.sql(statement).unwrap();
        fixture.put("{}");
    }
    assert_eq!(fixture.drain("q"), ["{}", r#"{"a":1}"#, r#"{"a":2}"#, "{}"]);
    let history = fixture.engine.rule_history(Some(1)).unwrap();
    let outline: Vec<_> = history.into_iter().map(|entry| (entry.action, entry.rule.definition)).collect();
    assert_eq!(outline, [(RuleAction::Added, set(1)), (RuleAction::Changed, set(2)), (RuleAction::Removed, set(2))]);
    assert_eq!(fixture.engine.add_rule(set(3)).unwrap().id, 2);
}

fn the_table_refuses_what_makes_no_sense(fixture: &Fixture) {
    fixture.engine.remove_rule(fixture.engine.add_rule(set(1)).unwrap().id).unwrap();
    fixture.engine.add_rule(set(1)).unwrap();
    for statement in [
        &format!("{INSERT} VALUES (1, 'std.Remove', 'Enqueue', NULL)"),
        &format!("{INSERT} VALUES (1, 'std.Remove', 'Sometimes', NULL)"),
        &format!("{INSERT} VALUES (NULL, 'std.Remove', 'Dequeue', NULL)"),
        "INSERT INTO message_transform (id, value_chain_id, transform_class, transform_on) VALUES (1, 1, 'a', 'Dequeue')",
        "UPDATE message_transform SET id = 9",
        "UPDATE message_transform SET inbound_interface = ''",
        "UPDATE message_transform SET precedence = 'first'",
    ] {
        assert!(fixture.sql(statement).is_err(), "{statement}");
    }
    assert!(fixture.engine.add_rule(set(2)).unwrap_err().to_string().contains("rule 2 (std.Set) has the same key"));
    assert_eq!(fixture.engine.rule_history(None).unwrap().len(), 3);
}

fn every_column_comes_back(fixture: &Fixture) {
    let mut rule = set(1).precedence(-7).ports("{error: 'errors'}");
    (rule.value_chain, rule.timeout, rule.enabled, rule.description) =
        (9, Some(seconds(2)), false, Some("why".to_owned()));
    for (number, key) in Key::ALL.into_iter().enumerate() {
        rule.keys.set(key, &format!("0{number}")).unwrap();
    }
    let id = fixture.engine.add_rule(rule.clone()).unwrap().id;
    assert_eq!(fixture.engine.rule(id).unwrap().definition, rule);
    assert_eq!(rule.keys.get(Key::InboundInterfaceVersion), Some("04"));
}

fn an_import_is_all_or_nothing(fixture: &Fixture) {
    let rules =
        [set(1), RuleDefinition::new("std.Sett", Stage::Dequeue), set(2), set(3).precedence(1).config("{feilds: {}}")];
    let Err(Error::RulesRefused(refusals)) = fixture.engine.import_rules(&rules, ImportOptions::default()) else {
        panic!()
    };
    assert_eq!(refusals.iter().map(|(at, _)| *at).collect::<Vec<_>>(), [1, 2, 3]);
    assert!(refusals[0].1.contains("did you mean `std.Set`") && refusals[2].1.contains("`fields`"), "{refusals:?}");
    assert_eq!(fixture.engine.rule_history(None).unwrap(), []);
}

fn an_import_merges_by_key(fixture: &Fixture) {
    let mut foreign = set(1);
    foreign.value_chain = 2;
    fixture
        .engine
        .import_rules(&[set(1), set(1).precedence(1), set(1).precedence(2), foreign], ImportOptions::default())
        .unwrap();
    let (proposed, mut import) = ([set(2), set(1).precedence(1), set(1).precedence(3)], ImportOptions::default());
    import.prune = true;
    for dry_run in [true, false] {
        import.dry_run = dry_run;
        let report = fixture.engine.import_rules(&proposed, import).unwrap();
        assert_eq!((report.added.len(), report.changed[0].0.id, report.unchanged, report.removed[0].id), (1, 1, 1, 3));
    }
    assert_eq!(fixture.engine.rules().unwrap().iter().map(|rule| rule.id).collect::<Vec<_>>(), [2, 5, 1, 4]);

    let (other_class, mut import) = ([RuleDefinition::new("std.Fail", Stage::Enqueue)], ImportOptions::default());
    assert!(fixture.engine.import_rules(&other_class, import).unwrap_err().to_string().contains("--replace"));
    import.replace = true;
    assert_eq!(fixture.engine.import_rules(&other_class, import).unwrap().changed[0].1.id, 1);
}

fn types_are_checked_and_kept_per_value_chain(fixture: &Fixture) {
    assert!(fixture.engine.set_type(1, "Order", r#"{"type": 7}"#).is_err());
    fixture.engine.set_type(1, "Order", "{}").unwrap();
    fixture.engine.set_type(1, "Order", "true").unwrap();
    assert_eq!((&*fixture.engine.types(1).unwrap()["Order"], fixture.engine.types(2).unwrap().len()), ("true", 0));
    assert!(fixture.engine.remove_type(2, "Order").is_err() && fixture.engine.remove_type(1, "Order").is_ok());
}
