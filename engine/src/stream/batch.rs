//! Takes the members of a batch through one stream, and tells their faults from those of the whole.

use std::rc::Rc;

use super::lineage::{Fate, Lineage};
use super::messages::Message;
use super::rematch::Way;
use super::state::Stream;
use crate::document::Document;
use crate::{Failure, FailureKind};

impl Stream<'_> {
    /// The message with which a member enters the chain. A stream that is no batch has one member.
    pub(super) fn start_member(&mut self, member: usize) -> Option<Box<Message>> {
        let (envelope, payload, lineage) = match member.checked_sub(1) {
            None => (&self.job.envelope, &self.job.payload, self.root.clone()),
            Some(at) => {
                let follower = self.job.followers().get(at)?;
                (&follower.envelope, &follower.payload, Lineage::of_member(member, follower.id))
            }
        };
        self.member = Some(member);
        Some(Message::new(envelope.clone(), Document::new(payload.clone(), self.limits), lineage, Way::default()))
    }

    /// Whether the next member may follow.
    ///
    /// After a member has failed for good, the others still run, so that one attempt finds all that are faulty. That
    /// is left out once services are in use, since the failure may have ended their transactions.
    pub(super) fn end_member(&mut self, lineage: Rc<Lineage>) -> bool {
        self.member = None;
        let (Some(id), true) = (self.job.stored_ids(lineage.member).0, self.job.batch.is_some()) else { return false };
        let Some(failure) = &mut self.failure else {
            if !lineage.has(Fate::Onward) && !lineage.has(Fate::Collected) {
                let is_routed = lineage.has(Fate::Port) || lineage.has(Fate::Rejected);
                let filtered_by =
                    (!is_routed && !self.steps.is_empty()).then(|| self.step_at(self.last_entered).rule.id);
                self.note_undelivered(lineage, filtered_by);
            }
            return true;
        };
        let is_permanent = failure.kind == FailureKind::Permanent;
        let is_own = is_permanent || failure.kind == FailureKind::Retryable && self.faulty_members.is_empty();
        if self.fails_whole_batch || !is_own {
            return false;
        }
        if let Some(follower) = lineage.member.checked_sub(1).map(|at| &self.job.followers()[at]) {
            failure.message = Some(follower.envelope.id.clone().unwrap_or_else(|| id.to_string()));
        }
        self.faulty_members.push((id, Failure::clone(failure)));
        let goes_on = is_permanent && !self.uses_services;
        self.failure.take_if(|_| goes_on).is_some()
    }

    /// A batch with a faulty member fails, whatever the members after it did.
    pub(super) fn end_members(&mut self) {
        self.member = None;
        if let Some((_, first)) = self.faulty_members.first() {
            self.failure = Some(Box::new(first.clone()));
            self.rematching.iter_mut().for_each(|rematching| rematching.dead_end = None);
        }
    }
}
