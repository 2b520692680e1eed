//! Why a rule does not match a message, and whether that looks like a mistake.

use std::sync::Arc;

use crate::runner::Plan;
use crate::{Envelope, Key, Mismatch, Miss, RoutingKeys, Rule, Slip, Stage};

/// What a traced stream shows of its way. Rules are given by their position in the plan.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Course {
    /// The rules of its chain and those that it reached behind a Rematch, ascending.
    pub taken: Vec<u32>,
    /// The keys with which messages left those rules, ascending by rule.
    pub departures: Vec<(u32, RoutingKeys)>,
}

/// The rules of a stream's value chain and stage that it did not take.
#[derive(Clone)]
pub(super) struct Untaken {
    /// The positions of those behind a Rematch that match, although no message got to them.
    pub matching: Vec<u32>,
    /// Nearest first.
    pub misses: Arc<[Miss]>,
}

/// A match that was made when a message left a rule, or that would have been if the rule had Rematch.
struct LaterMatch<'a> {
    rule: &'a Rule,
    keys: &'a RoutingKeys,
    /// The rules that it decides on: those behind `rule`, up to the next matching one with Rematch.
    scope: std::ops::RangeInclusive<u32>,
}

pub(super) fn untaken(plan: &Plan, stage: Stage, envelope: &Envelope, course: &Course) -> Untaken {
    let later_matches = course.departures.iter().map(|(after, keys)| {
        let next = plan.next_rules(stage, Some(*after), &Envelope { keys: keys.clone(), ..envelope.clone() });
        let scope = after + 1..=plan.ending_rematch(&next).unwrap_or(u32::MAX);
        LaterMatch { rule: &plan.rules[*after as usize], keys, scope }
    });
    let (made, not_made): (Vec<_>, Vec<_>) = later_matches.partition(|later| later.rule.definition.rematch);

    let (mut matching, mut misses) = (Vec::new(), Vec::new());
    for (at, rule) in (0..).zip(&plan.rules) {
        let wanted = &rule.definition;
        if (wanted.value_chain, wanted.stage) != (envelope.value_chain, stage)
            || course.taken.binary_search(&at).is_ok()
        {
            continue;
        }
        let deciding = made.iter().filter(|later| later.scope.contains(&at));
        let nearest = deciding.map(|later| mismatches(&wanted.keys, later.keys)).min_by_key(|found| distance(found));
        // No match decided on it if the stream ended earlier. The last keys that are known then stand in.
        let last_known = || made.iter().rfind(|later| *later.scope.start() <= at).map_or(&envelope.keys, |it| it.keys);
        let mismatches = nearest.unwrap_or_else(|| mismatches(&wanted.keys, last_known()));
        let already_ran = envelope.skip_rules.contains(&rule.id);
        let may_run = wanted.enabled && !already_ran;
        if may_run && mismatches.is_empty() {
            matching.push(at);
            continue;
        }
        let would_match = |later: &&LaterMatch| {
            may_run && later.scope.contains(&at) && wanted.keys.iter().all(|(key, it)| later.keys.get(key) == Some(it))
        };
        let would_match_after = not_made.iter().find(would_match).map(|later| later.rule.id);
        misses.push(Miss { rule: rule.clone(), mismatches, already_ran, would_match_after });
    }
    misses.sort_by_cached_key(|miss| {
        let agreeing = miss.rule.definition.keys.iter().count() - miss.mismatches.len();
        (!miss.is_near(), distance(&miss.mismatches), std::cmp::Reverse(agreeing))
    });
    Untaken { matching, misses: misses.into() }
}

/// How many fields differ by more than a slip, and how many differ at all.
fn distance(mismatches: &[Mismatch]) -> (usize, usize) {
    (mismatches.iter().filter(|mismatch| mismatch.slip.is_none()).count(), mismatches.len())
}

fn mismatches(rule: &RoutingKeys, message: &RoutingKeys) -> Vec<Mismatch> {
    let mismatch = |(key, wanted): (Key, &str)| {
        let found = message.get(key);
        let slip = match found {
            Some(found) => slip(wanted, found).filter(|_| !key.is_integer()),
            None => (message.get(opposite(key)) == Some(wanted)).then_some(Slip::Direction),
        };
        Mismatch { key, wanted: wanted.to_owned(), found: found.map(str::to_owned), slip }
    };
    rule.iter().filter(|(key, wanted)| message.get(*key) != Some(wanted)).map(mismatch).collect()
}

fn opposite(key: Key) -> Key {
    Key::ALL[(key as usize + Key::ALL.len() / 2) % Key::ALL.len()]
}

/// How two unequal values differ, if it looks like a mistake.
fn slip(one: &str, other: &str) -> Option<Slip> {
    if one.to_lowercase() == other.to_lowercase() {
        return Some(Slip::Case);
    }
    let (plain, other_plain) = (normalized(one), normalized(other));
    if plain == other_plain {
        let is_number = number(one).is_some() && one.trim() != other.trim();
        return Some(if is_number { Slip::Number } else { Slip::Punctuation });
    }
    // `Partner1` and `Partner2` are two partners, and `DE` and `DK` two countries.
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    let is_word = |text: &str| (4..100).contains(&text.chars().filter(|c| c.is_alphabetic()).count());
    let is_typo = is_word(&plain)
        && digits(&plain) == digits(&other_plain)
        && plain.len().abs_diff(other_plain.len()) <= char::MAX.len_utf8()
        && strsim::osa_distance(&plain, &other_plain) == 1;
    is_typo.then_some(Slip::Spelling)
}

/// Normalises a value by removing differences of case, punctuation and redundant zeros.
pub(super) fn normalized(value: &str) -> String {
    number(value)
        .unwrap_or_else(|| value.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect())
}

/// The shortest spelling of a number or a dotted version.
fn number(value: &str) -> Option<String> {
    let parts = value.trim().trim_start_matches(['v', 'V']).split(['.', ',']);
    let part =
        |part: &str| (!part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())).then(|| part.to_owned());
    let mut parts: Vec<String> = parts.map(part).collect::<Option<_>>()?;
    parts[0] = format!("{:0>1}", parts[0].trim_start_matches('0'));
    while parts.len() > 1 && parts.last().is_some_and(|last| last.bytes().all(|byte| byte == b'0')) {
        parts.pop();
    }
    Some(parts.join("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_are_told_from_values_that_are_meant_to_differ() {
        for (one, other, wanted) in [
            ("acme", "Acme", Some(Slip::Case)),
            ("MÜLLER", "müller", Some(Slip::Case)),
            ("1", "1.0", Some(Slip::Number)),
            ("004010", "4010", Some(Slip::Number)),
            ("v2", "2.0.0", Some(Slip::Number)),
            ("1,5", "1.5", Some(Slip::Number)),
            ("1 ", "1", Some(Slip::Punctuation)),
            ("Acme\u{a0}", "Acme", Some(Slip::Punctuation)),
            ("Purchase Order", "purchase_order", Some(Slip::Punctuation)),
            ("inbox/Order", "inbox/Orders", Some(Slip::Spelling)),
            ("Invoice", "Invocie", Some(Slip::Spelling)),
            ("1.0", "10", None),
            ("1.1", "1.10", None),
            ("1.01", "1.1", None),
            ("Partner1", "Partner2", None),
            ("DE", "DK", None),
            ("Order", "Invoice", None),
        ] {
            assert_eq!(slip(one, other), wanted, "{one} and {other}");
        }
    }

    #[test]
    fn every_key_has_its_opposite() {
        for key in Key::ALL {
            assert_eq!(opposite(key).name().split_once('_').unwrap().1, key.name().split_once('_').unwrap().1);
            assert_ne!(opposite(key), key);
        }
    }
}
