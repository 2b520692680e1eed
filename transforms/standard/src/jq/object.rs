//! The members of an object, in their order.

use std::hash::BuildHasher;

use ecow::EcoString;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::value::Value;

/// Among so few keys, comparing is quicker than hashing.
const MAX_UNINDEXED: usize = 16;

type Member = (EcoString, Value);

#[derive(Clone, Debug, Default)]
pub(super) struct Map {
    members: Vec<Member>,
    /// The positions by key. It is present if there are more than `MAX_UNINDEXED`.
    index: Option<Box<(RandomState, HashTable<usize>)>>,
}

impl Map {
    pub fn with_capacity(count: usize) -> Self {
        Self { members: Vec::with_capacity(count), index: None }
    }

    #[inline]
    pub fn position(&self, key: &str) -> Option<usize> {
        match self.index.as_deref() {
            None => self.members.iter().position(|(own, _)| own == key),
            Some((hasher, table)) => table.find(hasher.hash_one(key), |at| self.members[*at].0 == key).copied(),
        }
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.position(key).map(|at| &self.members[at].1)
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.members.iter().map(|(_, value)| value)
    }

    /// The value of a key, which is added last with null if it is new.
    pub fn entry(&mut self, key: &EcoString) -> &mut Value {
        let at = self.position(key).unwrap_or_else(|| self.push(key.clone(), Value::Null));
        &mut self.members[at].1
    }

    /// A key that it has already keeps its position.
    #[inline]
    pub fn insert(&mut self, key: EcoString, value: Value) {
        match self.position(&key) {
            Some(at) => self.members[at].1 = value,
            None => _ = self.push(key, value),
        }
    }

    /// Adds a key that it does not have, and gives its position.
    #[inline(always)]
    pub fn push(&mut self, key: EcoString, value: Value) -> usize {
        self.members.push((key, value));
        if self.members.len() > MAX_UNINDEXED {
            self.index_the_rest();
        }
        self.members.len() - 1
    }

    fn index_the_rest(&mut self) {
        let (hasher, table) = &mut **self.index.get_or_insert_default();
        let hash = |at: &usize| hasher.hash_one(self.members[*at].0.as_str());
        for at in table.len()..self.members.len() {
            table.insert_unique(hash(&at), at, hash);
        }
    }

    /// Removes the members at positions for which `stays` is false. It may change the others.
    pub fn retain(&mut self, mut stays: impl FnMut(usize, &mut Value) -> bool) {
        let mut removed = Vec::new();
        let mut at = 0;
        self.members.retain_mut(|(_, value)| {
            let is_kept = stays(at, value);
            removed.extend((!is_kept && self.index.is_some()).then_some(at));
            at += 1;
            is_kept
        });
        if let Some((_, table)) = self.index.as_deref_mut().filter(|_| !removed.is_empty()) {
            table.retain(|at| removed.binary_search(at).map_err(|before| *at -= before).is_err());
        }
        self.index.take_if(|_| self.members.len() <= MAX_UNINDEXED);
    }
}

impl std::ops::Deref for Map {
    type Target = [Member];

    fn deref(&self) -> &[Member] {
        &self.members
    }
}

/// The order does not count.
impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().all(|(key, value)| other.get(key) == Some(value))
    }
}

impl Extend<Member> for Map {
    fn extend<I: IntoIterator<Item = Member>>(&mut self, members: I) {
        members.into_iter().for_each(|(key, value)| self.insert(key, value));
    }
}

impl FromIterator<Member> for Map {
    fn from_iter<I: IntoIterator<Item = Member>>(members: I) -> Self {
        let members = members.into_iter();
        let mut map = Self::with_capacity(members.size_hint().0);
        map.extend(members);
        map
    }
}

impl IntoIterator for Map {
    type Item = Member;
    type IntoIter = std::vec::IntoIter<Member>;

    fn into_iter(self) -> Self::IntoIter {
        self.members.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn it_agrees_with_another_ordered_map(changes in prop::collection::vec((0..60_usize, 0..12_usize), 0..200)) {
            let (mut ours, mut theirs) = (Map::default(), indexmap::IndexMap::<EcoString, Value>::new());
            for (at, (number, how)) in changes.into_iter().enumerate() {
                if how == 0 {
                    let stays = |position: usize| position % (number + 2) != 1;
                    ours.retain(|position, _| stays(position));
                    let mut positions = 0..;
                    theirs.retain(|_, _| positions.next().is_some_and(stays));
                } else {
                    ours.insert(number.to_string().into(), at.into());
                    theirs.insert(number.to_string().into(), at.into());
                }
                prop_assert!(ours.iter().map(|(key, value)| (key, value)).eq(&theirs));
                prop_assert!((0..60).map(|key| key.to_string()).all(|key| ours.position(&key) == theirs.get_index_of(key.as_str())));
            }
        }
    }
}
