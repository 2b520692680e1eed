//! Batches: several stored messages that are delivered as one stream.
//!
//! A member is `waiting` with a due time that never comes. When its batch is due, the oldest member becomes the leader:
//! an ordinary message that is claimed, retried and held on behalf of all. The followers change only when it is done
//! or failed. `collect` puts messages into batches, and `members` has all that happens to them later.

mod collect;
mod members;

pub(super) use collect::has_uncollected;
use foldhash::HashMap;
pub(super) use members::{end_followers, is_leased, remove, revive, set_aside};

use super::Store;
use super::contents::{self, Content, ContentRows};
use super::queues::Queue;
use super::sql::values;
use super::tx::{Lock, Tx};
use crate::clock::time;
use crate::{BatchInfo, LeaseToken, QueueName, Result};

/// The due time of a member, and of a batch that waits to be full. It is below the lanes of parked messages.
pub(super) const IN_BATCH: i64 = 1 << 61;

/// A batch's revision, and the id, submission and content of each follower.
pub(crate) type Followers = (i64, Vec<(i64, i64, Result<Content>)>);

/// Fixes the members of up to `max` batches that are due, and makes their leaders ready.
pub(super) fn release_due(tx: &mut Tx, queue: &Queue, max: usize) -> Result<()> {
    tx.lock([Lock::batches(queue.id)])?;
    let parameters = values![queue.id, tx.now()?, max];
    let select = "SELECT id FROM batch WHERE queue_id = ?1 AND due_at <= ?2 ORDER BY due_at, id LIMIT ?3";
    for batch in tx.rows(select, &parameters, |row| row.take::<i64>())? {
        let leader = first_member(tx, batch)?;
        tx.change(
            "UPDATE batch SET group_key = NULL, due_at = NULL, leader_id = ?2 WHERE id = ?1",
            &values![batch, leader],
        )?;
        tx.change("UPDATE message SET state = 'ready', due_at = 0 WHERE id = ?1", &values![leader])?;
    }
    Ok(())
}

/// With `=` or `min`, PostgreSQL may read every message in the order of their ids.
fn first_member_of(batch: &str) -> String {
    format!(
        "(SELECT m.id FROM message m WHERE m.batch_id BETWEEN {batch} AND {batch} ORDER BY m.batch_id, m.id LIMIT 1)"
    )
}

pub(super) fn first_member(tx: &mut Tx, batch: i64) -> Result<Option<i64>> {
    Ok(tx.row(&format!("SELECT {}", first_member_of("?1")), &values![batch], |row| row.take())?.flatten())
}

pub(super) fn first_due_at(tx: &mut Tx, queue: &Queue) -> Result<Option<i64>> {
    Ok(tx.row("SELECT min(due_at) FROM batch WHERE queue_id = ?1", &values![queue.id], |row| row.take())?.flatten())
}

pub(super) fn submissions_of_members(tx: &mut Tx, batch: Option<i64>) -> Result<HashMap<i64, i64>> {
    let Some(batch) = batch else { return Ok(HashMap::default()) };
    let select = "SELECT id, submission_id FROM message WHERE batch_id = ?1";
    Ok(tx.rows(select, &values![batch], |row| Ok((row.take()?, row.take()?)))?.into_iter().collect())
}

/// Has the messages of batches that were never claimed be collected again, under new settings.
pub(super) fn dissolve_open(tx: &mut Tx, queue: i64) -> Result<()> {
    tx.lock([Lock::batches(queue)])?;
    let delete = "DELETE FROM batch WHERE queue_id = ?1 AND due_at IS NOT NULL RETURNING id";
    let batches = tx.rows(delete, &values![queue], |row| row.take())?;
    tx.change_for(
        "UPDATE message SET state = 'ready', due_at = 0, batch_id = NULL WHERE batch_id IN ?1",
        &batches,
        &[],
    )?;
    for blocked in [0, 1] {
        let condition = format!("queue_id = ?1 AND state = 'ready' AND blocked = {blocked} AND due_at = 1");
        tx.change(&format!("UPDATE message SET due_at = 0 WHERE {condition}"), &values![queue])?;
    }
    Ok(())
}

impl Store {
    /// None if the lease has been lost, since the members may then have changed.
    pub fn followers(&self, leader: LeaseToken, batch: i64) -> Result<Option<Followers>> {
        self.read(|tx| {
            let select = "SELECT revision FROM batch WHERE id = ?1 AND (SELECT nonce FROM message WHERE id = ?2) = ?3";
            let revision = tx.row(select, &values![batch, leader.message, leader.nonce], |row| row.take())?;
            let Some(revision) = revision else { return Ok(None) };
            let select = "SELECT id, submission_id, has_body FROM message WHERE batch_id = ?1 AND id <> ?2 ORDER BY id";
            let members = tx.rows(select, &values![batch, leader.message], |row| {
                let id: i64 = row.take()?;
                Ok((id, ContentRows { submission: row.take()?, body: row.take::<bool>()?.then_some(id) }))
            })?;
            let contents = contents::read(tx, &members.iter().map(|(_, place)| *place).collect::<Vec<_>>())?;
            let followers =
                members.into_iter().zip(contents).map(|((id, place), content)| (id, place.submission, content));
            Ok(Some((revision, followers.collect())))
        })
    }

    /// Makes the queue's batches due, and those that its blocked messages will form. Says how many there are now.
    pub fn flush(&self, queue: &Queue) -> Result<u64> {
        let last = self.last_id()?;
        self.write(|tx| {
            tx.lock([Lock::batches(queue.id)])?;
            tx.wake(&queue.name);
            tx.change("UPDATE queue SET flushed_id = ?2 WHERE id = ?1", &values![queue.id, last])?;
            let update = "UPDATE batch SET group_key = NULL, due_at = CASE WHEN due_at < ?2 THEN due_at ELSE ?2 END
                WHERE queue_id = ?1 AND due_at IS NOT NULL";
            let now = tx.now()?;
            tx.execute(update, &values![queue.id, now])
        })
    }

    pub fn batches(&self) -> Result<Vec<BatchInfo>> {
        let select = format!(
            "SELECT b.id, q.value_chain_id, q.name, {}, members, bytes, group_key IS NOT NULL, due_at
             FROM batch b JOIN queue q ON q.id = b.queue_id ORDER BY b.id",
            first_member_of("b.id")
        );
        self.read(|tx| {
            tx.rows(&select, &[], |row| {
                Ok(BatchInfo {
                    id: row.take()?,
                    queue: QueueName::new(row.take()?, row.take::<&str>()?),
                    first_message: row.take()?,
                    members: row.take()?,
                    size: row.take()?,
                    is_open: row.take()?,
                    due_at: row.take::<Option<i64>>()?.filter(|at| *at < IN_BATCH).map(time),
                })
            })
        })
    }
}
