//! Writes the references, marks and expectations of the streams that a transaction commits.

use foldhash::HashMap;

use super::batches;
use super::expectations::{self, NewAnswer, NewExpectation};
use super::leases::Lease;
use super::marks::{self, NewMark};
use super::queues::Queue;
use super::references::{self, Reference};
use super::sql::values;
use super::tx::Tx;
use crate::stream::{SideEffect, Target};
use crate::{LeaseToken, Result};

/// What a side effect belongs to.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub queue: &'a Queue,
    pub submission: i64,
    /// A message or, if the Enqueue rules gave none, the submission.
    pub id: i64,
    pub is_dequeue: bool,
}

#[derive(Default)]
pub(super) struct Effects {
    references: Vec<Reference>,
    marks: Vec<NewMark>,
    expectations: Vec<NewExpectation>,
    answers: Vec<NewAnswer>,
    /// The members of batches of which nothing went out, each with the rule that filtered it.
    pub undelivered: HashMap<i64, Option<i64>>,
}

impl Effects {
    pub fn add(&mut self, Subject { queue, submission, id, is_dequeue }: Subject, side_effect: SideEffect) {
        match side_effect {
            SideEffect::Reference { name, value } => self.references.push((id, name, value)),
            SideEffect::Mark { key, window_ms } => {
                self.marks.push(NewMark { key, window_ms, submission, message: is_dequeue.then_some(id) });
            }
            SideEffect::Expect { awaited, within_ms } => {
                self.expectations.push(NewExpectation::new(queue, id, awaited, within_ms));
            }
            SideEffect::Answer { awaited, is_accepted, reason } => {
                self.answers.push(NewAnswer::new(queue, id, awaited, is_accepted, reason));
            }
            SideEffect::Undelivered { filtered_by } => drop(self.undelivered.insert(id, filtered_by)),
            SideEffect::Repeat { .. } => {}
        }
    }

    fn add_of_lease(&mut self, tx: &mut Tx, lease: &Lease, side_effects: Vec<(Target, SideEffect)>) -> Result<()> {
        let submissions = batches::submissions_of_members(tx, lease.batch)?;
        let subject = |id| {
            let submission = submissions.get(&id).copied().unwrap_or(lease.submission);
            Subject { queue: &lease.queue, submission, id, is_dequeue: true }
        };
        for (target, side_effect) in side_effects {
            match (target, &side_effect) {
                (Target::Message(id), _) => self.add(subject(id), side_effect),
                (_, SideEffect::Reference { .. }) if lease.batch.is_some() => {
                    submissions.keys().for_each(|id| self.add(subject(*id), side_effect.clone()));
                }
                _ => self.add(subject(lease.id), side_effect),
            }
        }
        Ok(())
    }

    /// Those that were staged under these leases.
    pub fn staged(tx: &mut Tx, leases: &[&Lease]) -> Result<Self> {
        let ids: Vec<i64> = leases.iter().map(|lease| lease.id).collect();
        let select = "SELECT message_id, effects FROM staged_effects WHERE message_id IN ?1";
        let staged = tx.rows_for(select, &ids, &[], |row| Ok((row.take::<i64>()?, row.take_json()?)))?;
        let mut staged: HashMap<_, _> = staged.into_iter().collect();
        let mut effects = Self::default();
        if !staged.is_empty() {
            tx.change_for("DELETE FROM staged_effects WHERE message_id IN ?1", &ids, &[])?;
        }
        for (lease, own) in leases.iter().filter_map(|lease| Some((lease, staged.remove(&lease.id)?))) {
            effects.add_of_lease(tx, lease, own)?;
        }
        Ok(effects)
    }

    pub fn write(self, tx: &mut Tx) -> Result<()> {
        references::add(tx, self.references)?;
        marks::write(tx, &self.marks, None)?;
        expectations::record(tx, &self.answers, &self.expectations)
    }
}

/// Keeps a Dequeue stream's side effects for its acknowledgement. False if another message has one of its marks.
pub(super) fn stage(
    tx: &mut Tx,
    lease: &Lease,
    token: LeaseToken,
    side_effects: &[(Target, SideEffect)],
) -> Result<bool> {
    if side_effects.is_empty() {
        return Ok(true);
    }
    let wanted: Vec<_> = side_effects.iter().filter(|(_, it)| matches!(it, SideEffect::Mark { .. })).cloned().collect();
    let mut effects = Effects::default();
    if !wanted.is_empty() {
        effects.add_of_lease(tx, lease, wanted)?;
    }
    if !marks::reserve(tx, token, effects.marks)? {
        return Ok(false);
    }
    let text = serde_json::to_string(side_effects).expect("side effects are plain data");
    tx.insert("staged_effects", &["message_id", "effects"], &[values![lease.id, &text]]).map(|()| true)
}
