use super::{Matcher, Rule, RuleDefinition};
use crate::{Key, RoutingKeys, Stage};

fn random_keys(random: &mut fastrand::Rng, density: f32) -> RoutingKeys {
    let mut keys = RoutingKeys::default();
    for key in Key::ALL {
        let values = if key.is_integer() { ["1", "2", "-1"] } else { ["1", "1.0", "%"] };
        if random.f32() < density {
            keys.set(key, values[random.usize(..3)]).unwrap();
        }
    }
    keys
}

#[test]
fn the_matcher_agrees_with_a_naive_scan() {
    let mut matched = 0;
    for seed in 0..20 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let stage = |random: &mut fastrand::Rng| if random.bool() { Stage::Enqueue } else { Stage::Dequeue };
        let mut rules: Vec<Rule> = (1..300)
            .map(|id| {
                let mut definition = RuleDefinition::new("any", stage(random));
                (definition.value_chain, definition.enabled) = (random.i64(1..3), random.f32() < 0.9);
                (definition.keys, definition.precedence) =
                    (random_keys(random, 0.2), random.bool().then(|| random.i64(-2..3)));
                Rule { id, revision: id, definition }
            })
            .collect();
        let by_id = rules.clone();
        rules.sort_by_key(Rule::run_order);
        let matcher = Matcher::new(&rules);
        for _ in 0..100 {
            let value_chain = random.i64(1..4);
            let stage = stage(random);
            let keys = random_keys(random, 0.7);
            let mut wanted: Vec<&Rule> = by_id.iter().collect();
            wanted.retain(|Rule { definition: rule, .. }| {
                (rule.enabled, rule.value_chain, rule.stage) == (true, value_chain, stage)
                    && Key::ALL.iter().all(|key| rule.keys.get(*key).is_none() || rule.keys.get(*key) == keys.get(*key))
            });
            wanted.sort_by_key(|rule| rule.definition.precedence.unwrap_or(i64::MAX));
            let found: Vec<&Rule> =
                matcher.matches(value_chain, stage, &keys).iter().map(|at| &rules[*at as usize]).collect();
            assert_eq!(found, wanted, "seed {seed}");
            matched += found.len();
        }
    }
    assert!(matched > 2000, "the cases are too sparse to show anything: {matched}");
}
