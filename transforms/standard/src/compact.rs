//! Tells whether a valid array or object is written just as its values would be.

use crate::search::Block;

/// Deeper values are not looked into.
pub(crate) const MAX_DEPTH: usize = 32;
/// Among more keys in one object, looking for a repeated one would take too long.
const MAX_KEYS: usize = 64;

/// The length of the array or object at the start of `text`, if it has no white space, escape, exponent or repeated key, and no
/// number that may be too long. It may also give nothing for one that has none of those.
pub(crate) fn compact_length(text: &[u8]) -> Option<usize> {
    text.first().filter(|first| matches!(first, b'[' | b'{'))?;
    // The keys of the open objects, and for each open array or object where its own start.
    let (mut keys, mut firsts, mut depth) = (Vec::with_capacity(16), [0; MAX_DEPTH + 1], 0);
    // What the block before left: whether it ended in a string or in a digit, and where its last string started.
    let (mut in_string, mut after_digit, mut last_string) = (0, 0, 0);
    for start in (0..text.len()).step_by(Block::BYTES) {
        let block = Block::at(text, start);
        let quotes = block.any_of([b'"']);
        // A byte is in a string if the quotes up to it are an odd number. An escaped one ends the search before it counts.
        let inside = [1, 2, 4, 8].into_iter().fold(quotes ^ in_string, |bits, by| bits ^ bits << by) & 0xffff;
        let digits = block.within(b'0', b'9') & !inside;
        let exponents = block.any_of([b'e', b'E']) & (digits << 1 | after_digit);
        let faults = block.any_of([b'\\']) | block.within(0, b' ') & !inside | exponents | u32::from(digits == 0xffff);
        let openings = quotes & inside;
        let string_before =
            |offset: u32| (openings & ((1 << offset) - 1)).checked_ilog2().map(|at| start + at as usize);
        let mut events = block.any_of([b':', b'[', b']', b'{', b'}']) & !inside | faults;
        while events != 0 {
            let offset = events.trailing_zeros();
            events &= events - 1;
            let at = start + offset as usize;
            match *text.get(at)? {
                b':' => {
                    let (key, own) = (&text[string_before(offset).unwrap_or(last_string)..at], &keys[firsts[depth]..]);
                    if own.len() == MAX_KEYS || own.contains(&key) {
                        return None;
                    }
                    keys.push(key);
                }
                b'[' | b'{' => {
                    depth += 1;
                    *firsts.get_mut(depth)? = keys.len();
                }
                b']' | b'}' if depth == 1 => return Some(at + 1),
                b']' | b'}' => {
                    keys.truncate(firsts[depth]);
                    depth -= 1;
                }
                _ => return None,
            }
        }
        (in_string, after_digit, last_string) = (inside >> 15, digits >> 15, string_before(16).unwrap_or(last_string));
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use message_transform_api::Json;

    use super::*;
    use crate::testing::seeded;

    fn arrays() -> impl Strategy<Value = String> {
        let scalar = r#"true|false|null|-?(0|[1-9][0-9]{0,4})(\.[0-9]{1,3})?|"[a-e :,\[\]{}é1]{0,20}""#;
        let value = prop_oneof![20 => scalar, 1 => r#"1[eE]\+?[0-9]| 1|"a\\("|/|u0061)""#];
        let value = value.prop_recursive(3, 30, 5, |inner| {
            let members = prop::collection::vec(("[a-z]|key[0-9]|long_key_[0-9]{9}", inner.clone()), 0..6);
            let member = |(key, value): &(String, String)| format!("\"{key}\":{value}");
            prop_oneof![
                prop::collection::vec(inner, 0..5).prop_map(|all| format!("[{}]", all.join(","))),
                members.prop_map(move |all| format!("{{{}}}", all.iter().map(member).collect::<Vec<_>>().join(","))),
            ]
        });
        prop::collection::vec(value, 0..4).prop_map(|all| format!("[{}]", all.join(",")))
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn it_takes_just_the_arrays_that_would_be_written_alike(array in arrays()) {
            let found = compact_length(format!("{array},\"next\": [1e1]}}").as_bytes());
            let is_alike = array.parse::<Json>().unwrap().to_string() == array;
            let may_be_refused = array.contains('\\') || array.contains("1e") || array.contains("1E");
            prop_assert!(found.is_none_or(|length| length == array.len() && is_alike));
            prop_assert!(found.is_some() || !is_alike || may_be_refused);
        }
    }
}
