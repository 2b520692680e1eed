//! Look-up tables: resources in CSV or a workbook, indexed by some of their columns.

pub(crate) mod keys;
mod read;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use message_transform_api::did_you_mean;
use message_transform_api::prelude::*;
pub(crate) use read::Reading;

use crate::errors::fail;
use crate::sheet::is_same_label;

/// Rows may fill any subset of the key columns, and a look-up tries each subset that occurs.
const MAX_KEYS: usize = 8;
/// It stands between the cells of a row. No cell may hold it.
const CELL_END: char = '\0';

/// A bit for each key column that a row fills. An empty key cell matches any value.
type Pattern = u8;

/// The cells of all rows in one string, which takes about as much memory as the file.
#[derive(Default)]
struct Rows {
    text: String,
    /// For each row, where its text ends and on which line it stands.
    ends: Vec<(u32, u32)>,
}

/// One row of a [`Table`].
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    text: &'a str,
    line: u32,
}

impl Rows {
    fn get(&self, number: u32) -> Row<'_> {
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before as usize].0);
        let (end, line) = self.ends[number as usize];
        Row { text: &self.text[start as usize..end as usize], line }
    }
}

impl<'a> Row<'a> {
    /// Its cells, and then empty ones without end.
    fn cells(self) -> impl Iterator<Item = &'a str> {
        self.text.split(CELL_END).chain(std::iter::repeat(""))
    }

    pub fn cell(self, column: usize) -> &'a str {
        self.cells().nth(column).unwrap_or_default()
    }

    fn key(self, columns: &[usize]) -> impl Iterator<Item = &'a str> {
        columns.iter().map(move |column| self.cell(*column))
    }
}

pub(crate) struct Table {
    name: String,
    /// As the header spells them. A column without a label has no values.
    labels: Vec<String>,
    key_columns: Vec<usize>,
    rows: Rows,
    index: HashTable<u32>,
    hasher: RandomState,
    /// Those that occur, the fullest first.
    patterns: Vec<Pattern>,
}

fn hash<'a>(hasher: &RandomState, key: impl Iterator<Item = &'a str>) -> u64 {
    let mut state = hasher.build_hasher();
    key.for_each(|value| value.hash(&mut state));
    state.finish()
}

impl Table {
    /// The resource `name`, for look-ups by the columns `keys`. Rules that ask for the same share it.
    pub fn open(setup: &Setup, name: &str, keys: &[&str], reading: &Reading) -> TransformResult<Arc<Self>> {
        if !(1..=MAX_KEYS).contains(&keys.len()) {
            return fail(format!("a key has 1 to {MAX_KEYS} columns"));
        }
        if let Some(at) = (0..keys.len()).find(|at| keys[..*at].iter().any(|other| is_same_label(other, keys[*at]))) {
            return fail(format!("the key names the column `{}` twice", keys[at]));
        }
        let table = setup.shared_resource(name, &format!("{keys:?} {reading:?}"), |bytes| {
            let read = read::rows(&bytes, keys, reading);
            drop(bytes);
            read.and_then(|(labels, rows)| Self::new(name, labels, rows, keys)).map_err(|error| error.at(name))
        })?;
        if table.rows.ends.is_empty() {
            setup.warn(format!("{name} has no rows"));
        }
        Ok(table)
    }

    fn new(name: &str, labels: Vec<String>, rows: Rows, keys: &[&str]) -> TransformResult<Self> {
        let mut table = Self {
            name: name.to_owned(),
            labels,
            key_columns: Vec::new(),
            index: HashTable::with_capacity(rows.ends.len()),
            rows,
            hasher: RandomState::default(),
            patterns: Vec::new(),
        };
        table.key_columns = keys.iter().map(|key| table.column(key)).collect::<TransformResult<_>>()?;
        (0..table.rows.ends.len() as u32).try_for_each(|number| table.add_to_index(number))?;
        table.patterns.sort_by_key(|pattern| Reverse(pattern.count_ones()));
        Ok(table)
    }

    fn add_to_index(&mut self, number: u32) -> TransformResult {
        let key = |number: &u32| self.rows.get(*number).key(&self.key_columns);
        let hash_of = |number: &u32| hash(&self.hasher, key(number));
        match self.index.entry(hash_of(&number), |other| key(other).eq(key(&number)), hash_of) {
            Entry::Vacant(vacant) => drop(vacant.insert(number)),
            Entry::Occupied(other) => {
                let [first, second] = [*other.get(), number].map(|number| self.rows.get(number).line);
                let key = self.describe(key(&number));
                return fail(format!("line {first} and line {second} have the same key: {key}"));
            }
        }
        let pattern = filled(key(&number));
        if !self.patterns.contains(&pattern) {
            self.patterns.push(pattern);
        }
        Ok(())
    }

    /// The position of a column, whatever the case, spacing and marks of its label.
    pub fn column(&self, label: &str) -> TransformResult<usize> {
        let found = self.labels.iter().position(|known| !known.is_empty() && is_same_label(known, label));
        found.map_or_else(
            || fail(format!("{} has no column `{label}`{}", self.name, did_you_mean(label, &self.labels))),
            Ok,
        )
    }

    pub fn label(&self, column: usize) -> &str {
        &self.labels[column]
    }

    pub fn has_labels_of(&self, other: &Self) -> bool {
        self.labels == other.labels
    }

    /// Each label with the row's value.
    pub fn members<'a>(&'a self, row: Row<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.labels.iter().map(String::as_str).zip(row.cells()).filter(|(label, _)| !label.is_empty())
    }

    /// Such as `partner "shop", code "007"`.
    pub fn describe<'a>(&self, key: impl Iterator<Item = &'a str>) -> String {
        let part = |(column, value): (&usize, &str)| format!("{} {}", self.labels[*column], Json::from(value).brief());
        self.key_columns.iter().zip(key).map(part).collect::<Vec<_>>().join(", ")
    }

    /// The most specific row for a value of each key column. It must fill every key cell that another matching row does.
    pub fn find(&self, key: &[impl AsRef<str>]) -> TransformResult<Option<Row<'_>>> {
        let values = || key.iter().map(AsRef::as_ref);
        let given = filled(values());
        let mut best: Option<(Pattern, Row)> = None;
        for &pattern in &self.patterns {
            if pattern & !given != 0 || best.is_some_and(|(fullest, _)| pattern & !fullest == 0) {
                continue;
            }
            let wanted = || values().enumerate().map(|(at, value)| if pattern >> at & 1 == 1 { value } else { "" });
            let is_wanted = |number: &u32| self.rows.get(*number).key(&self.key_columns).eq(wanted());
            let Some(number) = self.index.find(hash(&self.hasher, wanted()), is_wanted) else { continue };
            let row = self.rows.get(*number);
            if let Some((_, other)) = best.replace((pattern, row)) {
                let (first, second) = (row.line.min(other.line), row.line.max(other.line));
                return fail(format!(
                    "{}: line {first} and line {second} both match {}, and neither is more specific; add a row for that key",
                    self.name,
                    self.describe(values())
                ));
            }
        }
        Ok(best.map(|(_, row)| row))
    }
}

fn filled<'a>(key: impl Iterator<Item = &'a str>) -> Pattern {
    key.enumerate().map(|(at, value)| Pattern::from(!value.is_empty()) << at).sum()
}
