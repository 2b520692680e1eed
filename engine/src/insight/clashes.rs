//! Finds rules that overlap or duplicate each other. It hashes them, so that it need not compare every pair.

use std::sync::Arc;

use foldhash::HashMap;

use super::misses::normalized;
use crate::{Finding, FindingKind, Key, RoutingKeys, Rule, RuleDefinition};

/// Each key's value as a small number. 0 is null.
type Symbols = [u32; Key::ALL.len()];

#[derive(Default)]
struct SymbolTable(HashMap<Box<str>, u32>);

impl SymbolTable {
    fn learn(&mut self, keys: &RoutingKeys) -> Symbols {
        Key::ALL.map(|key| {
            let next = self.0.len() as u32 + 1;
            keys.get(key).map_or(0, |value| *self.0.entry(value.into()).or_insert(next))
        })
    }
}

/// A mask with all bits set for each key that has a value.
fn mask_of(symbols: &Symbols) -> Symbols {
    symbols.map(|symbol| if symbol == 0 { 0 } else { u32::MAX })
}

fn masked(symbols: &Symbols, mask: &Symbols) -> Symbols {
    std::array::from_fn(|at| symbols[at] & mask[at])
}

/// For each rule, the oldest rule that it is a twin of and the oldest that it overlaps. `rules` are oldest first.
pub(crate) fn clashes(rules: &[Arc<Rule>]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for ((rule, twin), overlap) in rules.iter().zip(twins(rules)).zip(overlaps(rules)) {
        let finding =
            |kind, other: usize, text| Finding { kind, rule: rule.clone(), other: Some(rules[other].clone()), text };
        findings.extend(twin.map(|(other, field)| {
            let text = format!("it has the other's class and Config, and differs only in {field}; was a key edited?");
            finding(FindingKind::Twin, other, text)
        }));
        findings.extend(overlap.filter(|other| twin.is_none_or(|(twin, _)| twin != *other)).map(|other| {
            let both = rule.definition.precedence.map_or("neither has a Precedence".to_owned(), |precedence| {
                format!("both have Precedence {precedence}")
            });
            finding(
                FindingKind::Overlap,
                other,
                format!("one message can match both, and {both}, so the older runs first"),
            )
        }));
    }
    findings
}

/// Two rules can match one message if they agree wherever both have a value.
fn overlaps(rules: &[Arc<Rule>]) -> Vec<Option<usize>> {
    let mut table = SymbolTable::default();
    let mut peers = HashMap::<_, HashMap<Symbols, Vec<(usize, Symbols)>>>::default();
    for (at, rule) in rules.iter().enumerate() {
        let RuleDefinition { value_chain, stage, precedence, keys, .. } = &rule.definition;
        let symbols = table.learn(keys);
        let patterns = peers.entry((value_chain, stage, precedence)).or_default();
        patterns.entry(mask_of(&symbols)).or_default().push((at, symbols));
    }
    let (mut found, mut oldest) = (vec![None; rules.len()], HashMap::<Symbols, usize>::default());
    for patterns in peers.values() {
        for (mask, group) in patterns {
            // Rules of one pattern differ in a value, or they would have one key.
            for (other_mask, others) in patterns.iter().filter(|(other_mask, _)| *other_mask != mask) {
                oldest.clear();
                oldest.extend(others.iter().rev().map(|(at, symbols)| (masked(symbols, mask), *at)));
                for (at, symbols) in group {
                    let older = oldest.get(&masked(symbols, other_mask)).copied().filter(|other| other < at);
                    found[*at] = found[*at].into_iter().chain(older).min();
                }
            }
        }
    }
    found
}

/// Twins do the same, and their keys differ in one part: the Precedence, the stage, or a field that one leaves open
/// or spells another way. Rules that do the same for two different partners are no twins.
fn twins(rules: &[Arc<Rule>]) -> Vec<Option<(usize, &'static str)>> {
    #[derive(Default)]
    struct Group {
        oldest: Option<usize>,
        by_normalized: HashMap<Option<String>, usize>,
    }
    let mut table = SymbolTable::default();
    let mut deeds = HashMap::default();
    let mut families = HashMap::<_, Group>::default();
    let twin = |(at, rule): (usize, _)| {
        let rule: &Arc<Rule> = rule;
        let RuleDefinition { value_chain, stage, precedence, keys, class, config, ports, rematch, .. } =
            &rule.definition;
        let deed = *deeds.entry((value_chain, class, config, ports)).or_insert(at);
        let symbols = table.learn(keys);
        let mut kin = Vec::new();
        let mut join = |part: &'static str, rest, value: Option<&str>| {
            let family = families.entry((deed, part, rest)).or_default();
            let oldest = *family.oldest.get_or_insert(at);
            let normalized = value.map(normalized);
            let open = if normalized.is_none() { Some(oldest) } else { family.by_normalized.get(&None).copied() };
            let alike = *family.by_normalized.entry(normalized).or_insert(at);
            kin.extend(open.into_iter().chain([alike]).filter(|other| *other != at).map(|other| (other, part)));
        };
        // A rule that chooses the next ones may well run twice, as before and after a file is unpacked.
        if !rematch {
            join("precedence", (symbols, Some(*stage), None), None);
        }
        join("transform_on", (symbols, None, *precedence), None);
        for key in Key::ALL {
            let mut others = symbols;
            others[key as usize] = 0;
            join(key.name(), (others, Some(*stage), *precedence), keys.get(key));
        }
        kin.into_iter().min()
    };
    rules.iter().enumerate().map(twin).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stage;

    fn random_rules(random: &mut fastrand::Rng) -> Vec<Arc<Rule>> {
        let mut rules = Vec::<Arc<Rule>>::new();
        for id in 1..120 {
            let mut definition = RuleDefinition::new(["A", "B"][random.usize(..2)], Stage::Enqueue);
            definition.stage = if random.bool() { Stage::Enqueue } else { Stage::Dequeue };
            (definition.value_chain, definition.precedence) =
                (random.i64(1..3), random.bool().then(|| random.i64(1..3)));
            for key in [Key::InboundInterface, Key::InboundQueueName, Key::OutboundInterface] {
                definition.keys.set(key, ["", "x", "X", "y", "z"][random.usize(..5)]).unwrap();
            }
            if rules.iter().all(|rule| rule.definition.key() != definition.key()) {
                rules.push(Arc::new(Rule { id, revision: id, definition }));
            }
        }
        rules
    }

    #[test]
    fn agrees_with_comparing_every_pair() {
        let (mut overlapping, mut twinned) = (0, 0);
        for seed in 0..20 {
            let rules = random_rules(&mut fastrand::Rng::with_seed(seed));
            let overlaps = overlaps(&rules);
            let twins = twins(&rules);
            for (at, rule) in rules.iter().map(|rule| &rule.definition).enumerate() {
                let values = |other: &RuleDefinition| {
                    Key::ALL.map(|key| (rule.keys.get(key), other.keys.get(key).map(str::to_owned)))
                };
                let oldest = |test: &dyn Fn(&RuleDefinition) -> bool| {
                    rules[..at]
                        .iter()
                        .position(|other| other.definition.value_chain == rule.value_chain && test(&other.definition))
                };
                let overlap = oldest(&|other| {
                    (rule.stage, rule.precedence) == (other.stage, other.precedence)
                        && values(other).iter().all(|(a, b)| a.is_none() || b.is_none() || *a == b.as_deref())
                });
                let twin = oldest(&|other| {
                    let differing: Vec<_> = values(other).into_iter().filter(|(a, b)| *a != b.as_deref()).collect();
                    let others =
                        usize::from(rule.stage != other.stage) + usize::from(rule.precedence != other.precedence);
                    rule.class == other.class
                        && differing.len() + others == 1
                        && differing
                            .iter()
                            .all(|(a, b)| a.zip(b.as_ref()).is_none_or(|(a, b)| a.eq_ignore_ascii_case(b)))
                });
                assert_eq!(
                    (overlaps[at], twins[at].map(|(other, _)| other)),
                    (overlap, twin),
                    "seed {seed}, rule {at}"
                );
                (overlapping, twinned) = (overlapping + overlap.iter().count(), twinned + twin.iter().count());
            }
        }
        assert!(overlapping > 200 && twinned > 100, "the cases are too sparse: {overlapping}, {twinned}");
    }
}
