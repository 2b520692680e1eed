//! A set of names that takes little more room than their text. A table may have a column for each tiny element.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// The names are numbered from 0, in the order that they were added.
#[derive(Default)]
pub(super) struct Names {
    text: String,
    ends: Vec<usize>,
    numbers: HashTable<u32>,
    hasher: RandomState,
}

fn name<'a>(text: &'a str, ends: &[usize], number: u32) -> &'a str {
    let start = number.checked_sub(1).map_or(0, |before| ends[before as usize]);
    &text[start..ends[number as usize]]
}

impl Names {
    pub fn get(&self, number: u32) -> &str {
        name(&self.text, &self.ends, number)
    }

    pub fn find(&self, name: &str) -> Option<u32> {
        self.numbers.find(self.hasher.hash_one(name), |number| self.get(*number) == name).copied()
    }

    /// The number of the name, which is added if it is new.
    pub fn add(&mut self, new: &str) -> u32 {
        self.find(new).unwrap_or_else(|| {
            let number = self.ends.len() as u32;
            self.text += new;
            self.ends.push(self.text.len());
            let hash = |number: &u32| self.hasher.hash_one(name(&self.text, &self.ends, *number));
            *self.numbers.insert_unique(hash(&number), number, hash).get()
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.ends.len() as u32).map(|number| self.get(number))
    }

    /// The length of all names together.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }
}
