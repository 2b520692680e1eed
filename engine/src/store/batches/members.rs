//! What becomes of a batch's members: they end with their leader, come back with it, or leave the batch.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{IN_BATCH, first_member};
use crate::store::alerts;
use crate::store::audit::{self, NewEntry};
use crate::store::leases::Lease;
use crate::store::order::OrderKeys;
use crate::store::recover::{LockedMessage, discard_staged};
use crate::store::sql::values;
use crate::store::tx::{Lock, Tx};
use crate::{Event, Result, State};

/// A condition: the leader of the batch of `m` has a lease that lasts beyond `now`.
pub(in crate::store) fn is_leased(now: &str) -> String {
    format!(
        "(m.batch_id IS NOT NULL AND (SELECT 1 FROM message l WHERE l.id = (SELECT leader_id FROM batch WHERE id = m.batch_id)
         AND l.state = 'leased' AND l.due_at > {now}) IS NOT NULL)"
    )
}

/// A follower's id, the number of its audit entries, and its order key.
type Follower = (i64, i64, Option<String>);

fn followers(tx: &mut Tx, batch: i64, leader: i64) -> Result<Vec<Follower>> {
    let select = "SELECT id, entries, order_key FROM message WHERE batch_id = ?1 AND id <> ?2 FOR UPDATE";
    tx.rows(select, &values![batch, leader], |row| Ok((row.take()?, row.take()?, row.take()?)))
}

/// Makes the followers done or failed, each with an audit entry like the leader's.
pub(in crate::store) fn end_followers(
    tx: &mut Tx,
    lease: &Lease,
    state: State,
    leader: &NewEntry,
    undelivered: &HashMap<i64, Option<i64>>,
) -> Result<()> {
    let Some(batch) = lease.batch else { return Ok(()) };
    let followers = followers(tx, batch, lease.id)?;
    let now = tx.now()?;
    tx.change(
        "UPDATE message SET state = ?3, due_at = ?4, attempts = ?5, error = ?6, entries = entries + 1,
         blocked = CASE WHEN ?3 = 'done' THEN 0 ELSE blocked END WHERE batch_id = ?1 AND id <> ?2",
        &values![batch, lease.id, state.name(), now, lease.attempts, leader.error],
    )?;
    let entry = |(id, entries, _): &Follower| {
        NewEntry { message: *id, entry: entries + 1, log: None, ..*leader }.unless_undelivered(undelivered)
    };
    audit::record(tx, followers.iter().map(entry))?;
    if state == State::Done {
        tx.change("DELETE FROM batch WHERE id = ?1", &values![batch])?;
        tx.wake(&lease.queue.name);
        OrderKeys::new(followers.iter().map(|(.., key)| (lease.queue.id, key.as_deref()))).advance(tx)?;
    }
    Ok(())
}

/// Has the failed followers of a batch wait for their leader again. Gives it, and them.
pub(in crate::store) fn revive(tx: &mut Tx, batch: i64, event: Event) -> Result<Option<(i64, Vec<i64>)>> {
    let Some(leader) = first_member(tx, batch)? else { return Ok(None) };
    let followers = followers(tx, batch, leader)?;
    tx.change(
        "UPDATE message SET state = 'waiting', due_at = ?3, attempts = 0, error = NULL, entries = entries + 1
         WHERE batch_id = ?1 AND id <> ?2",
        &values![batch, leader, IN_BATCH],
    )?;
    audit::record(tx, followers.iter().map(|(id, entries, _)| NewEntry::by_operator(*id, entries + 1, 0, event)))?;
    Ok(Some((leader, followers.into_iter().map(|(id, ..)| id).collect())))
}

/// Takes unfinished messages out of their batches. The caller then gives them their new state.
///
/// The rest of a batch that has been claimed is due again with all its attempts, unless it has failed.
pub(in crate::store) fn remove(tx: &mut Tx, messages: &[LockedMessage]) -> Result<()> {
    let mut by_batch = BTreeMap::<i64, Vec<&LockedMessage>>::new();
    for message in messages.iter().filter(|message| message.state != State::Done) {
        message.batch.iter().for_each(|batch| by_batch.entry(*batch).or_default().push(message));
    }
    for (batch, leaving) in by_batch {
        tx.lock([Lock::batches(leaving[0].queue)])?;
        let ids: Vec<i64> = leaving.iter().map(|message| message.rows.id).collect();
        tx.change_for("UPDATE message SET batch_id = NULL WHERE id IN ?1", &ids, &[])?;
        let Some(first) = first_member(tx, batch)? else {
            tx.change("DELETE FROM batch WHERE id = ?1", &values![batch])?;
            continue;
        };
        let was_claimed = tx.row(
            "UPDATE batch SET members = members - ?2, bytes = bytes - ?3, revision = revision + 1 WHERE id = ?1
             RETURNING leader_id IS NOT NULL",
            &values![batch, ids.len(), leaving.iter().map(|message| message.size).sum::<i64>()],
            |row| row.take::<bool>(),
        )?;
        if was_claimed != Some(true) {
            continue;
        }
        let head = LockedMessage::lock(tx, &[first])?;
        if head.iter().any(|head| head.state == State::Failed) {
            tx.change("UPDATE batch SET leader_id = ?2 WHERE id = ?1", &values![batch, first])?;
            continue;
        }
        discard_staged(tx, &head)?;
        tx.change(
            "UPDATE message SET state = 'waiting', due_at = ?2, attempts = 0, nonce = 0, has_staged = 0, log = NULL,
             error = NULL WHERE id = ?1",
            &values![first, IN_BATCH],
        )?;
        let now = tx.now()?;
        tx.change("UPDATE batch SET leader_id = NULL, due_at = ?2 WHERE id = ?1", &values![batch, now])?;
    }
    Ok(())
}

/// Ends a batch's lease without these members, and without those that follow them by order key.
///
/// Each that has a reason fails. The others are collected again.
pub(in crate::store) fn set_aside(
    tx: &mut Tx,
    lease: &Lease,
    members: &[(i64, Option<String>)],
    attempt: &NewEntry,
) -> Result<()> {
    let reasons: HashMap<i64, Option<&str>> = members.iter().map(|(id, reason)| (*id, reason.as_deref())).collect();
    let select = "SELECT id, order_key FROM message WHERE batch_id = ?1 ORDER BY batch_id, id";
    let all = tx.rows(select, &values![lease.batch], |row| Ok((row.take::<i64>()?, row.take::<Option<String>>()?)))?;
    let mut stopped = foldhash::HashSet::default();
    let leaves = |(id, key): &(i64, Option<String>)| {
        let leaves = reasons.contains_key(id) || key.as_ref().is_some_and(|key| stopped.contains(key));
        stopped.extend(key.clone().filter(|_| leaves));
        leaves.then_some(*id)
    };
    let ids: Vec<i64> = all.iter().filter_map(leaves).collect();
    let leaving = LockedMessage::lock(tx, &ids)?;
    remove(tx, &leaving)?;
    tx.change_for("UPDATE message SET state = 'ready', due_at = 0, attempts = 0, nonce = 0 WHERE id IN ?1", &ids, &[])?;
    let (now, mut log) = (tx.now()?, attempt.log);
    for message in &leaving {
        let (id, Some(Some(reason))) = (message.rows.id, reasons.get(&message.rows.id)) else { continue };
        tx.change(
            "UPDATE message SET state = 'failed', due_at = ?2, attempts = ?3, entries = entries + 1, error = ?4 WHERE id = ?1",
            &values![id, now, lease.attempts, *reason],
        )?;
        let entry =
            NewEntry { message: id, entry: message.entries + 1, error: Some(reason), log: log.take(), ..*attempt };
        audit::record(tx, [entry])?;
        alerts::message_failed(tx, &lease.queue, id, None, reason)?;
    }
    tx.wake(&lease.queue.name);
    Ok(())
}
