//! Decides which messages share a batch, and makes one job of a batch that has been claimed.

use sha2::{Digest, Sha256};

use super::Inner;
use crate::runner::Plan;
use crate::store::{End, Queue, QueueSnapshot};
use crate::stream::{BatchJob, Job, Member};
use crate::{Envelope, LeaseToken, QueueName, Result, Stage};

fn matching_rules(plan: &Plan, envelope: &Envelope) -> Vec<i64> {
    plan.matches(Stage::Dequeue, envelope).into_iter().map(|at| plan.rules[at as usize].id).collect()
}

impl Inner {
    /// Puts the messages that a snapshot has found ready into batches.
    pub(super) fn collect(&self, snapshot: &QueueSnapshot) -> Result<()> {
        if !snapshot.has_uncollected {
            return Ok(());
        }
        let plan = self.plan_for(snapshot.generation)?;
        self.store.collect(snapshot.queue.id, &|queue, envelope| {
            let fields: Vec<_> = queue.settings.batch_by.iter().map(|field| envelope.values_of(field).ok()).collect();
            serde_json::json!([fields, matching_rules(&plan, envelope)]).to_string()
        })
    }

    /// The same for a queue, which it gives if it exists.
    pub(crate) fn collect_in(&self, name: &QueueName) -> Result<Option<Queue>> {
        self.store.snapshot(name)?.map(|snapshot| self.collect(&snapshot).map(|()| snapshot.queue)).transpose()
    }

    /// Adds a batch's followers to the job of its leader. Gives how the lease ends instead, if it cannot run as it is.
    pub(super) fn add_followers(&self, plan: &Plan, token: LeaseToken, id: i64, job: &mut Job) -> Result<Option<End>> {
        let Some((revision, stored)) = self.store.followers(token, id)? else { return Ok(Some(End::Release)) };
        let rules = matching_rules(plan, &job.envelope);
        let (mut followers, mut leaving) = (Vec::with_capacity(stored.len()), Vec::new());
        for (id, submission, content) in stored {
            match content {
                Ok(it) if it.envelope == job.envelope || matching_rules(plan, &it.envelope) == rules => {
                    followers.push(Member { id, submission, envelope: it.envelope, payload: it.payload });
                }
                // The rules have changed since it joined.
                Ok(_) => leaving.push((id, None)),
                Err(damage) => leaving.push((id, Some(damage.to_string()))),
            }
        }
        // Keys and control numbers come from the salt, so they change with the members.
        let digest = Sha256::digest([job.salt, id, revision].map(i64::to_le_bytes).as_flattened());
        job.salt = i64::from_le_bytes(*digest.first_chunk().expect("a digest has 32 bytes"));
        job.batch = Some(BatchJob { id, followers });
        Ok((!leaving.is_empty()).then_some(End::SetAside(leaving)))
    }
}
