//! Deployments: all or nothing, who owns what, and undoing.

use std::ops::ControlFlow;

use message_transform::{
    DeployOptions, Deployment, Effect, Error, ImportOptions, MessageFilter, QueueSettings, RuleDefinition, Stage,
};

use super::Fixture;

on_each_store!(
    every_kind_of_item_is_deployed_and_undone,
    a_deployment_with_mistakes_changes_nothing_and_names_them_all,
    only_what_it_made_is_removed,
    an_undo_does_not_overwrite_a_later_change_unasked,
    a_rule_stays_its_own_when_its_key_is_edited_or_a_file_is_pruned,
    an_initial_resource_is_added_and_never_overwritten,
    a_preview_sees_a_changed_resource,
    deployments_at_the_same_time_leave_one_of_them_whole,
);

const USUAL: fn() -> DeployOptions = DeployOptions::default;

fn with(change: impl FnOnce(&mut DeployOptions)) -> DeployOptions {
    let mut options = USUAL();
    change(&mut options);
    options
}

/// Its one rule replaces each payload with `version`.
fn deployment(version: u32) -> Deployment {
    let mut deployment = Deployment::new("shop");
    deployment
        .rules
        .push(RuleDefinition::new("std.Jq", Stage::Enqueue).config(format!("{{resource: '{version}.jq'}}")));
    deployment.resources.insert((1, format!("{version}.jq")), b"include \"common\"; version".to_vec());
    deployment.resources.insert((1, "common.jq".into()), format!("def version: {version};").into());
    deployment.types.insert((1, "Order".into()), format!(r#"{{"minimum":{version}}}"#));
    let mut settings = QueueSettings::default();
    settings.max_attempts = 10 + version;
    deployment.queues.insert("q".into(), settings);
    deployment
}

/// What a message becomes, the resources, the types, and the queue's attempts.
fn state(fixture: &Fixture) -> String {
    fixture.put("0");
    let names: Vec<_> = fixture.engine.resources(1).unwrap().into_iter().map(|file| file.name).collect();
    let types: Vec<_> = fixture.engine.types(1).unwrap().into_values().collect();
    let attempts = fixture.engine.queues().unwrap()[0].settings.max_attempts;
    format!("{} [{}] [{}] {attempts}", fixture.drain("q")[0], names.join(" "), types.join(" "))
}

fn deployed(version: u32) -> String {
    format!(r#"{version} [{version}.jq common.jq] [{{"minimum":{version}}}] {}"#, 10 + version)
}

const EMPTY: &str = "0 [] [] 5";

fn mistakes<T: std::fmt::Debug>(result: message_transform::Result<T>) -> Vec<(Option<usize>, String)> {
    match result {
        Err(Error::DeploymentRefused(mistakes)) => mistakes,
        other => panic!("it was not refused: {other:?}"),
    }
}

fn every_kind_of_item_is_deployed_and_undone(fixture: &Fixture) {
    let engine = &fixture.engine;
    assert_eq!(engine.deploy(&deployment(1), with(|it| it.dry_run = true)).unwrap().changes.len(), 5);
    assert_eq!(state(fixture), EMPTY);
    for version in 1..=3 {
        assert_eq!(engine.deploy(&deployment(version), USUAL()).unwrap().id, Some(version.into()));
        assert_eq!(state(fixture), deployed(version));
    }
    let again = engine.deploy(&deployment(3), USUAL()).unwrap();
    assert_eq!((again.id, again.changes.len(), again.unchanged), (None, 0, 5));
    for wanted in [deployed(2), deployed(1), EMPTY.to_owned()] {
        engine.undo_deployment("shop", USUAL()).unwrap();
        assert_eq!(state(fixture), wanted);
    }
    assert!(matches!(engine.undo_deployment("shop", USUAL()), Err(Error::NotFound(_))));
    assert!(engine.deployments().unwrap().iter().all(|record| record.undone_at.is_some()));
}

fn a_deployment_with_mistakes_changes_nothing_and_names_them_all(fixture: &Fixture) {
    fixture.engine.deploy(&deployment(1), USUAL()).unwrap();
    let by_hand = RuleDefinition::new("std.Jq", Stage::Dequeue).config("{resource: '1.jq'}");
    fixture.engine.add_rule(by_hand).unwrap();
    let mut bad = deployment(2);
    bad.rules.push(RuleDefinition::new("std.Sett", Stage::Enqueue).precedence(1));
    bad.resources.insert((1, "../up".into()), Vec::new());
    bad.types.insert((1, "Bad".into()), "{".into());
    let found = mistakes(fixture.engine.deploy(&bad, USUAL()));
    let wanted =
        [(None, "rule 2 (std.Jq) could no longer run"), (None, "`../up`"), (None, "`Bad`"), (Some(1), "std.Sett")];
    assert_eq!(found.len(), wanted.len(), "{found:?}");
    assert!(
        found.iter().zip(wanted).all(|((at, why), (position, part))| *at == position && why.contains(part)),
        "{found:?}"
    );
    assert_eq!(state(fixture), deployed(1));
}

fn only_what_it_made_is_removed(fixture: &Fixture) {
    let engine = &fixture.engine;
    let rule = |precedence| RuleDefinition::new("std.Detect", Stage::Dequeue).precedence(precedence);
    let of = |name: &str, precedence| {
        let mut deployment = Deployment::new(name);
        deployment.rules.push(rule(precedence));
        deployment
    };
    let precedences = || engine.rules().unwrap().iter().filter_map(|it| it.definition.precedence).collect::<Vec<_>>();
    engine.add_rule(rule(1)).unwrap();
    engine.set_resource(1, "prices.csv", "").unwrap();
    engine.deploy(&of("yard", 2), USUAL()).unwrap();
    engine.deploy(&of("shop", 3), USUAL()).unwrap();
    assert_eq!(engine.deploy(&of("shop", 4), USUAL()).unwrap().unmanaged.len(), 1);
    assert_eq!((precedences(), engine.resources(1).unwrap().len()), (vec![1, 2, 4], 1));
    assert!(mistakes(engine.deploy(&of("shop", 2), USUAL()))[0].1.contains("belongs to the deployment `yard`"));

    engine.deploy(&of("shop", 4), with(|it| it.prune = true)).unwrap();
    assert_eq!((precedences(), engine.resources(1).unwrap().len()), (vec![2, 4], 0));
    engine.undo_deployment("shop", USUAL()).unwrap();
    assert_eq!((precedences(), engine.resources(1).unwrap().len()), (vec![1, 2, 4], 1));
}

fn an_undo_does_not_overwrite_a_later_change_unasked(fixture: &Fixture) {
    let engine = &fixture.engine;
    (1..=2).for_each(|version| drop(engine.deploy(&deployment(version), USUAL()).unwrap()));
    engine.set_resource(1, "common.jq", "def version: 7;").unwrap();
    assert!(mistakes(engine.undo_deployment("shop", USUAL()))[0].1.contains("`common.jq` has changed since"));
    engine.undo_deployment("shop", with(|it| it.replace = true)).unwrap();
    assert_eq!(state(fixture), deployed(1));
}

fn a_rule_stays_its_own_when_its_key_is_edited_or_a_file_is_pruned(fixture: &Fixture) {
    let engine = &fixture.engine;
    engine.deploy(&deployment(1), USUAL()).unwrap();
    let mut prune = ImportOptions::default();
    (prune.prune, prune.dry_run) = (true, true);
    assert_eq!(engine.import_rules(&[RuleDefinition::new("std.Detect", Stage::Dequeue)], prune).unwrap().removed, []);
    let mut rule = engine.rules().unwrap().remove(0);
    rule.definition.precedence = Some(56);
    engine.edit_rule(rule.id, rule.definition).unwrap();
    assert!(mistakes(engine.undo_deployment("shop", USUAL()))[0].1.contains("rule 1 (std.Jq) has changed since"));
    engine.undo_deployment("shop", with(|it| it.replace = true)).unwrap();
    assert_eq!(state(fixture), EMPTY);
}

fn an_initial_resource_is_added_and_never_overwritten(fixture: &Fixture) {
    let mut deployment = deployment(1);
    deployment.initial_resources.insert("common.jq".into());
    fixture.engine.deploy(&deployment, USUAL()).unwrap();
    fixture.engine.set_resource(1, "common.jq", "def version: 7;").unwrap();
    assert!(fixture.engine.deploy(&deployment, with(|it| it.prune = true)).unwrap().changes.is_empty());
    assert!(state(fixture).starts_with("7 "));
    deployment.resources.remove(&(1, "common.jq".into()));
    assert!(mistakes(fixture.engine.deploy(&deployment, USUAL()))[0].1.contains("this deployment removes `common.jq`"));
}

fn a_preview_sees_a_changed_resource(fixture: &Fixture) {
    fixture.engine.deploy(&deployment(1), USUAL()).unwrap();
    fixture.put("0");
    for (module, effect) in [
        ("1 ", Effect::Unchanged),
        ("2", Effect::Changed),
        ("empty", Effect::NewlyFiltered),
        ("error", Effect::NewlyFailed),
    ] {
        let mut proposed = deployment(1);
        proposed.resources.insert((1, "common.jq".into()), format!("def version: {module};").into());
        let report = fixture.engine.deploy(&proposed, with(|it| it.dry_run = true)).unwrap();
        let preview =
            fixture.engine.preview_deployment(&report, &MessageFilter::default(), |_| ControlFlow::Continue(()));
        assert_eq!(preview.unwrap().counts[&effect], 1, "{module}");
    }
}

fn deployments_at_the_same_time_leave_one_of_them_whole(fixture: &Fixture) {
    std::thread::scope(|scope| {
        for version in 1..=3 {
            let node = fixture.other_node().link(message_transform_standard::library()).open().unwrap();
            scope.spawn(move || node.deploy(&deployment(version), USUAL()).unwrap());
        }
    });
    assert!([1, 2, 3].map(deployed).contains(&state(fixture)));
    assert_eq!(fixture.engine.deployments().unwrap().len(), 3);
}
