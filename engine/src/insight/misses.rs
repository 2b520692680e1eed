//! Why a rule does not match a message, and whether that looks like a mistake.

use std::sync::Arc;

use crate::{Envelope, Key, Mismatch, Miss, RoutingKeys, Rule, Slip, Stage};

/// The rules of the envelope's value chain that do not run on it at `stage`, nearest first.
pub(super) fn misses(rules: &[Arc<Rule>], stage: Stage, envelope: &Envelope) -> Vec<Miss> {
    let own = rules
        .iter()
        .filter(|rule| (rule.definition.value_chain, rule.definition.stage) == (envelope.value_chain, stage));
    let miss = |rule: &Arc<Rule>| {
        let mismatches = mismatches(&rule.definition.keys, &envelope.keys);
        let already_ran = envelope.skip_rules.contains(&rule.id);
        let runs = mismatches.is_empty() && rule.definition.enabled && !already_ran;
        (!runs).then(|| Miss { rule: rule.clone(), mismatches, already_ran })
    };
    let mut misses: Vec<Miss> = own.filter_map(miss).collect();
    misses.sort_by_cached_key(|miss| {
        let plain = miss.mismatches.iter().filter(|mismatch| mismatch.slip.is_none()).count();
        let agreeing = miss.rule.definition.keys.iter().count() - miss.mismatches.len();
        (!miss.is_near(), plain, miss.mismatches.len(), std::cmp::Reverse(agreeing))
    });
    misses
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
