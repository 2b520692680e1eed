//! Notices where an operator for text gets numbers that a reader of CSV, XML or EDI left as strings.

use super::{MAX_DIGITS, Num};

/// Longer text is not even read, or extending a string in a loop would take quadratic time.
fn is_short(text: &str) -> bool {
    text.len() <= 2 * MAX_DIGITS
}

/// Whether they order one way as text and another as numbers, like `"9"` and `"10"`.
pub(crate) fn misorder(left: &str, right: &str) -> bool {
    let by_value = || Some(Num::from_text(left).ok()?.cmp(&Num::from_text(right).ok()?));
    is_short(left) && is_short(right) && left != right && by_value().is_some_and(|order| order != left.cmp(right))
}

/// Whether both are amounts like `"12.50"`. Whole numbers may be parts of a date or a code, and so may be joined.
pub(crate) fn are_amounts(left: &str, right: &str) -> bool {
    let has_places = |text: &str| text.trim().split_once('.').is_some_and(|(_, places)| !places.is_empty());
    [right, left].into_iter().all(|text| is_short(text) && has_places(text) && Num::from_text(text).is_ok())
}
