//! Rematching, in this process and in a worker: the way that each record takes, and the order of hooks.

use message_transform::testing::Harness;
use message_transform::{Isolation, Key, NewMessage, Rule, RuleDefinition, Stage};
use message_transform_tests::{Site, msgt_file};

fn both_ways(plugins: &std::path::Path) -> [Harness; 2] {
    let harness = || Harness::new().plugins(plugins).link(message_transform_standard::library());
    [harness(), harness().isolation(Isolation::new().executable(msgt_file()))]
}

/// What a rule of the model does to a record, apart from adding its own number to the record's way.
struct Modelled {
    wants: Option<&'static str>,
    rematch: bool,
    /// It sets the interface to the record's entry at this index.
    sets: Option<usize>,
}

const INTERFACES: [&str; 3] = ["a", "b", "c"];

/// Goes through the rules one by one, and compares with the interface as it was at the last Rematch.
fn naive_way(rules: &[Modelled], entries: &[&str]) -> Vec<usize> {
    let (mut matched, mut current) = (None, None);
    let mut way = Vec::new();
    for (number, rule) in rules.iter().enumerate() {
        if rule.wants.is_none() || rule.wants == matched {
            way.push(number);
            current = rule.sets.map(|at| entries[at]).or(current);
            matched = if rule.rematch { current } else { matched };
        }
    }
    way
}

#[test]
fn each_record_takes_the_way_that_a_naive_scan_finds() {
    let mut ways = std::collections::BTreeSet::new();
    for seed in 0..8 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let rule = |_| Modelled {
            wants: (random.f32() < 0.7).then(|| INTERFACES[random.usize(..3)]),
            rematch: random.f32() < 0.4,
            sets: random.bool().then(|| random.usize(..4)),
        };
        let mut rules: Vec<Modelled> = (0..14).map(rule).collect();
        rules[0] = Modelled { wants: None, rematch: true, sets: Some(0) };
        let records: Vec<[&str; 4]> = (0..30).map(|_| [(); 4].map(|()| INTERFACES[random.usize(..3)])).collect();
        let input = serde_json::json!(records.iter().map(|it| serde_json::json!({"entries": it})).collect::<Vec<_>>());

        let plugins = message_transform_tests::plugins(&[]);
        for mut harness in both_ways(plugins.path()) {
            harness = harness.rule("std.Split", "{path: '.'}");
            for (number, Modelled { wants, rematch, sets }) in rules.iter().enumerate() {
                let narrowed = |harness: Harness| {
                    wants.iter().fold(harness, |it, wanted| it.matching(Key::InboundInterface, wanted))
                };
                let fields = sets.map(|at| format!("inbound_interface: 'entries[{at}]'")).unwrap_or_default();
                harness = narrowed(harness.rule("std.Jq", &format!("{{program: '.way += [{number}]'}}")));
                harness = narrowed(harness.rule("std.Envelope", &format!("{{fields: {{{fields}}}}}")));
                harness = if *rematch { harness.rematch() } else { harness };
            }
            let texts = harness.run(input.to_string()).unwrap().texts();
            let way = |text: &String| serde_json::from_str::<serde_json::Value>(text).unwrap()["way"].to_string();
            let wanted: Vec<_> =
                records.iter().map(|it| serde_json::json!(naive_way(&rules, it)).to_string()).collect();
            assert_eq!(texts.iter().map(way).collect::<Vec<_>>(), wanted, "seed {seed}");
            ways.extend(wanted);
        }
    }
    assert!(ways.len() > 40, "the cases are too alike to show anything: {}", ways.len());
}

#[test]
fn later_rules_start_when_reached_and_end_in_run_order() {
    let plugins = message_transform_tests::plugins(&["conformance-transforms"]);
    for harness in both_ways(plugins.path()) {
        let hooks = |harness: Harness, name: &str| {
            harness.rule("test.Hooks", &format!("{{name: '{name}'}}")).matching(Key::InboundInterface, name)
        };
        let harness =
            harness.rule("std.Split", "{path: '.'}").rule("std.Envelope", "{fields: {inbound_interface: '.'}}");
        let run = ["a", "b", "c"].into_iter().fold(harness.rematch(), hooks).run(r#"["c","a","c"]"#).unwrap();
        let log: Vec<&str> = run.log.iter().map(|line| line.text.as_str()).collect();
        let of = |hook: &str| log.iter().filter_map(|line| line.strip_suffix(hook)).collect::<String>();
        assert_eq!([of(".start"), of(".end"), of(".commit")], ["ca", "ac", "ac"], "{log:?}");
    }
}

#[test]
fn a_crash_behind_a_rematch_is_blamed_on_its_rule() {
    let site = Site::new(&["misbehaving-transforms"]);
    let isolation = Isolation::new().executable(msgt_file());
    let engine = message_transform::Engine::builder(site.path("msgt.db")).link(message_transform_standard::library());
    let engine = engine.plugins(site.plugins()).isolation(isolation).open().unwrap();
    let add = |rule: RuleDefinition| engine.add_rule(rule).unwrap();
    add(RuleDefinition::new("std.Detect", Stage::Enqueue).precedence(1).rematch());
    add(RuleDefinition::new("std.Set", Stage::Enqueue)
        .matching(Key::InboundInterface, "json")
        .unwrap()
        .config("{fields: {a: 1}}"));
    let Rule { id, .. } =
        add(RuleDefinition::new("test.Misbehave", Stage::Enqueue).matching(Key::InboundInterface, "text").unwrap());
    let results = engine.enqueue_batch(["{}", "segfault", "fine"].map(|payload| NewMessage::new("q", payload)));
    assert!(results[0].is_ok() && results[2].is_ok());
    let Err(message_transform::Error::Transform(failure)) = &results[1] else { panic!("{results:?}") };
    assert!(failure.rule == id && failure.reason.contains("SIGSEGV"), "{failure}");
}
