//! Finding the characters of a string by their position, without reading a long string again at each slice.

use std::cell::RefCell;
use std::ops::Range;

use ecow::EcoString;

use super::value::Outcome;

/// An index holds the offset of one character in this many.
const STRIDE: usize = 64;
/// A string of fewer bytes is quicker to read than to index.
const MIN_INDEXED: usize = 256;
const MAX_INDEXES: usize = 8;

thread_local! {
    /// The indexes of the long strings that the running program sliced last, the latest at the end.
    static INDEXES: RefCell<Vec<Index>> = RefCell::default();
}

struct Index {
    /// Holding the string keeps its address from being reused, and its bytes from being changed in place.
    text: EcoString,
    count: usize,
    offsets: Vec<usize>,
}

impl Index {
    fn new(text: &EcoString) -> Self {
        let offsets = text.char_indices().step_by(STRIDE).map(|(offset, _)| offset);
        let offsets = if text.is_ascii() { Vec::new() } else { offsets.chain([text.len()]).collect() };
        Self { text: text.clone(), count: text.chars().count(), offsets }
    }

    fn is_of(&self, text: &str) -> bool {
        std::ptr::eq(self.text.as_str(), text)
    }

    fn offset(&self, position: usize) -> usize {
        // In ASCII a character is a byte.
        let Some(&start) = self.offsets.get(position / STRIDE) else { return position };
        start + offset(&self.text[start..], position % STRIDE)
    }
}

fn offset(text: &str, position: usize) -> usize {
    text.char_indices().nth(position).map_or(text.len(), |(offset, _)| offset)
}

/// The number of characters. It makes no index, which would keep a growing string from being extended in place.
pub(super) fn count(text: &str) -> usize {
    let indexed = INDEXES.with_borrow(|indexes| Some(indexes.iter().find(|index| index.is_of(text))?.count));
    indexed.unwrap_or_else(|| text.chars().count())
}

/// The characters at the positions that `choose` gives for the string's length.
pub(super) fn slice(text: &EcoString, choose: impl FnOnce(usize) -> Outcome<Range<usize>>) -> Outcome<EcoString> {
    if text.len() < MIN_INDEXED {
        let kept = choose(text.chars().count())?;
        return Ok(text[offset(text, kept.start)..offset(text, kept.end)].into());
    }
    INDEXES.with_borrow_mut(|indexes| {
        let known = indexes.iter().position(|index| index.is_of(text));
        let index = known.map_or_else(|| Index::new(text), |at| indexes.remove(at));
        let kept = choose(index.count).map(|kept| text[index.offset(kept.start)..index.offset(kept.end)].into());
        if indexes.len() == MAX_INDEXES {
            indexes.remove(0);
        }
        indexes.push(index);
        kept
    })
}

/// Frees the strings of a program that has ended.
pub(super) fn drop_indexes() {
    INDEXES.with_borrow_mut(Vec::clear);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_slice_has_the_characters_at_its_positions(text in "[a-z]{0,600}|[aß€😀]{0,300}|ß{128}", start in 0..400usize) {
            let (text, all) = (EcoString::from(&text), text.chars().collect::<Vec<_>>());
            let start = start.min(all.len());
            for end in start..=all.len() {
                let wanted: String = all[start..end].iter().collect();
                prop_assert_eq!(slice(&text, |_| Ok(start..end)).unwrap(), wanted);
            }
            prop_assert_eq!(count(&text), all.len());
        }
    }
}
