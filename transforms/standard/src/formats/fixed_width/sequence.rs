//! Checks the order of the records in a file, and counts them for its trailers.

use message_transform_api::prelude::*;

use super::field::Field;
use super::layout::{HEADER, Layout, RecordType, TRAILER};
use crate::formats::fail;

pub(super) struct Sequence<'a> {
    layout: &'a Layout,
    /// How many records of each type have passed.
    counts: Vec<i64>,
    /// From the outermost in.
    open: Vec<Batch<'a>>,
    /// The batch that the latest record closed.
    closed: Option<Batch<'a>>,
}

struct Batch<'a> {
    opener: &'a RecordType,
    closer: &'a RecordType,
    counts_before: Vec<i64>,
}

impl<'a> Sequence<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        Self { layout, counts: vec![0; layout.records.len()], open: Vec::new(), closed: None }
    }

    /// How many so far in the file, if the layout has this type.
    fn total(&self, name: &str) -> Option<i64> {
        self.layout.position(name).map(|index| self.counts[index])
    }

    /// What a field of the latest record must say, if it is a count.
    pub fn count(&self, field: &Field) -> Option<i64> {
        let before = |index: usize| self.closed.as_ref().map_or(0, |batch| batch.counts_before[index]);
        let indexes = field.counted().iter().filter_map(|name| self.layout.position(name));
        indexes.map(|index| self.counts[index] - before(index)).reduce(|sum, count| sum + count)
    }

    pub fn add(&mut self, index: usize) -> TransformResult {
        let record = &self.layout.records[index];
        self.check_file_order(record)?;
        self.closed = None;
        if let Some(opener) = &record.closes {
            if !self.is_open(opener) {
                return fail(format!("there is no `{opener}` for this `{}` to close", record.name));
            }
            self.closed = self.open.pop_if(|batch| batch.opener.name == *opener);
            if self.closed.is_none() {
                return self.check_closed();
            }
        } else if self.is_open(&record.name) {
            return self.check_closed();
        }
        self.check_in_batch(record)?;
        if let Some(closer) = self.layout.closer_of(&record.name) {
            self.open.push(Batch { opener: record, closer, counts_before: self.counts.clone() });
        }
        self.counts[index] += 1;
        Ok(())
    }

    pub fn finish(&self) -> TransformResult {
        self.check_closed()?;
        match [HEADER, TRAILER].into_iter().find(|name| self.total(name) == Some(0)) {
            Some(name) => fail(format!("the {name} record is missing, so the file may be incomplete")),
            None => Ok(()),
        }
    }

    fn is_open(&self, opener: &str) -> bool {
        self.open.iter().any(|batch| batch.opener.name == opener)
    }

    fn check_closed(&self) -> TransformResult {
        self.open.last().map_or(Ok(()), |Batch { opener, closer, .. }| {
            let opener = &opener.name;
            let closer = &closer.name;
            fail(format!("the `{closer}` of the latest `{opener}` is missing, so its batch may be incomplete"))
        })
    }

    fn check_file_order(&self, record: &RecordType) -> TransformResult {
        const ADVICE: &str = "for several batches, give the trailer `closes: 'header'`";
        let is_header = record.name == HEADER;
        let trailer = self.layout.position(TRAILER).map(|index| &self.layout.records[index]);
        let is_after_trailer = match trailer.and_then(|trailer| trailer.closes.as_deref()) {
            Some(opener) => !self.is_open(opener) && record.name != opener && record.closes.is_none(),
            None => true,
        };
        match (self.total(HEADER), self.total(TRAILER)) {
            (_, Some(1..)) if is_after_trailer && is_header => fail(format!("a record follows the trailer; {ADVICE}")),
            (_, Some(1..)) if is_after_trailer => fail("a record follows the trailer"),
            (Some(1..), _) if is_header && self.layout.closer_of(HEADER).is_none() => fail("there is a second header"),
            (Some(0), _) if !is_header => fail("the header must come first"),
            _ => Ok(()),
        }
    }

    /// A record outside the batches that count its type would be in no count.
    fn check_in_batch(&self, record: &RecordType) -> TransformResult {
        let closers = self.layout.records.iter().filter(|closer| closer.counts(&record.name));
        let mut openers = closers.filter_map(|closer| closer.closes.as_ref());
        let is_within =
            |opener: &String| *opener == record.name || record.closes.as_ref() == Some(opener) || self.is_open(opener);
        match openers.clone().next() {
            Some(opener) if !openers.any(is_within) => {
                fail(format!("this `{}` is outside a batch: a `{opener}` must come before it", record.name))
            }
            _ => Ok(()),
        }
    }
}
