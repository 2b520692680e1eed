//! A message's ancestry within its stream. Its id comes from that, and so does what became of a record.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

/// What became of a message, or of those that were made from it.
#[derive(Clone, Copy)]
pub(super) enum Fate {
    Onward = 1,
    Port = 2,
    /// It left by the port `error`, or by another with an error status.
    Rejected = 4,
    /// A class that may emit at the stream's end has taken it.
    Collected = 8,
}

/// It outlives its message, so no id is given twice.
#[derive(Default)]
pub(super) struct Lineage {
    /// See `Output::suffix`.
    pub suffix: String,
    /// Which of a batch's members it comes from. The first is 0.
    pub member: usize,
    /// The suffix of the first output that came of it, unless that was rejected.
    pub first_output: OnceCell<String>,
    parent: Option<Rc<Lineage>>,
    children: Cell<u64>,
    fates: Cell<u8>,
    is_rejected_itself: Cell<bool>,
}

impl Lineage {
    pub fn of_member(member: usize, id: i64) -> Rc<Self> {
        let mut lineage = Self::default();
        (lineage.suffix, lineage.member) = (id.to_string(), member);
        Rc::new(lineage)
    }

    pub fn child(self: &Rc<Self>) -> Rc<Self> {
        self.children.update(|count| count + 1);
        let mut child = Self::default();
        child.suffix = format!("{}.{}", self.suffix, self.children.get());
        (child.member, child.parent) = (self.member, Some(self.clone()));
        Rc::new(child)
    }

    fn with_ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |lineage| lineage.parent.as_deref())
    }

    pub fn note(&self, fate: Fate) {
        self.is_rejected_itself.update(|it| it || matches!(fate, Fate::Rejected));
        for lineage in self.with_ancestors().take_while(|lineage| !lineage.has(fate)) {
            lineage.fates.update(|fates| fates | fate as u8);
            if matches!(fate, Fate::Onward | Fate::Port) {
                lineage.first_output.get_or_init(|| self.suffix.clone());
            }
        }
    }

    pub fn has(&self, fate: Fate) -> bool {
        self.fates.get() & fate as u8 != 0
    }

    /// Whether it was rejected, in whole or in part or within a larger record, and nothing else came of it.
    /// `result_is_rejected` says that an aggregate was, which may hold any record that gave no output.
    pub fn is_rejected(&self, result_is_rejected: bool) -> bool {
        let is_within = || self.with_ancestors().any(|lineage| lineage.is_rejected_itself.get());
        self.first_output.get().is_none() && (result_is_rejected || self.has(Fate::Rejected) || is_within())
    }
}

/// A class may make each message from the one before, and dropping such a line must not recurse.
impl Drop for Lineage {
    fn drop(&mut self) {
        let mut next = self.parent.take();
        while let Some(mut lineage) = next.and_then(Rc::into_inner) {
            next = lineage.parent.take();
        }
    }
}
