//! Marks, by which classes know a key that they have seen.
//!
//! A stream reads them without a lock, so the write of its result looks again. On Dequeue a mark is reserved before the
//! hand-over, and made by the acknowledgement.

use foldhash::{HashMap, HashSet};

use super::Store;
use super::sql::values;
use super::submit::Submission;
use super::tx::{Lock, Tx};
use crate::failure::Fault;
use crate::queue::order_key;
use crate::stream::{MarkOwner, Marks, SideEffect, Sighting};
use crate::{Error, LeaseToken, Result};

const CONFLICT: &str = "another submission with the same content was stored at the same time; send this one again";

/// Whether a submission was refused because its rules have to run again.
pub(crate) fn is_mark_conflict(error: &Error) -> bool {
    matches!(error, Error::System { reason, .. } if reason == CONFLICT)
}

/// A mark that is in force, or a reservation whose lease lasts.
struct Stored {
    submission: i64,
    message: Option<i64>,
    is_reserved: bool,
}

impl Stored {
    fn belongs_to(&self, owner: MarkOwner) -> bool {
        owner.submission == Some(self.submission) && (self.message.is_none() || self.message == owner.message)
    }
}

pub(super) struct NewMark {
    pub key: String,
    pub window_ms: i64,
    pub submission: i64,
    pub message: Option<i64>,
}

fn find(tx: &mut Tx, keys: &Vec<&str>) -> Result<HashMap<String, Stored>> {
    let rows = tx.rows(
        "SELECT mark_key, submission_id, message_id, lease_id IS NOT NULL, expires_at FROM mark WHERE mark_key IN ?1
         AND (lease_id IS NULL OR lease_nonce = (SELECT nonce FROM message WHERE id = lease_id))",
        &values![keys],
        |row| {
            let key: String = row.take()?;
            Ok((
                key,
                Stored { submission: row.take()?, message: row.take()?, is_reserved: row.take()? },
                row.take::<i64>()?,
            ))
        },
    )?;
    let now = if rows.is_empty() { 0 } else { tx.now()? };
    Ok(rows.into_iter().filter_map(|(key, stored, expires_at)| (expires_at > now).then_some((key, stored))).collect())
}

fn lock_and_find(tx: &mut Tx, keys: &Vec<&str>) -> Result<HashMap<String, Stored>> {
    tx.lock(keys.iter().map(|key| Lock::named(key)))?;
    find(tx, keys)
}

impl Store {
    fn committed_mark(&self, key: &str) -> Result<Option<Stored>> {
        Ok(self.quick_read(|tx| find(tx, &vec![key]))?.remove(key).filter(|stored| !stored.is_reserved))
    }

    /// The submission that has made this mark.
    pub fn mark_maker(&self, key: &str) -> Result<Option<i64>> {
        Ok(self.committed_mark(key)?.map(|stored| stored.submission))
    }
}

impl Marks for Store {
    fn find(&self, key: &str, owner: MarkOwner) -> Result<Sighting, Fault> {
        let is_seen = self.committed_mark(key).map_err(Fault::retry)?.is_some_and(|stored| !stored.belongs_to(owner));
        Ok(if is_seen { Sighting::Committed } else { Sighting::New })
    }
}

/// Refuses each submission whose stream was wrong about a mark, and those after it that share an order key with it.
/// Gives their places.
pub(super) fn check(tx: &mut Tx, submissions: &mut [Submission], refusals: &mut [Option<Error>]) -> Result<Vec<usize>> {
    let keys =
        submissions.iter().flat_map(|each| &each.side_effects).filter_map(|(_, side_effect)| match side_effect {
            SideEffect::Mark { key, .. } | SideEffect::Repeat { key } => Some(key.as_str()),
            _ => None,
        });
    let keys: Vec<&str> = keys.collect();
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let stored = lock_and_find(tx, &keys)?;
    let (mut made, mut deferred, mut refused) = (HashSet::default(), HashSet::default(), Vec::new());
    for (at, (submission, refusal)) in submissions.iter_mut().zip(refusals).enumerate().filter(|(_, it)| it.1.is_none())
    {
        let owner = MarkOwner { submission: submission.replay_of, message: None };
        let is_seen = |key: &String| made.contains(key) || stored.get(key).is_some_and(|it| !it.belongs_to(owner));
        let was_wrong = submission.side_effects.iter().any(|(_, side_effect)| match side_effect {
            SideEffect::Mark { key, .. } => is_seen(key),
            SideEffect::Repeat { key } => !is_seen(key),
            _ => false,
        });
        let mut order_keys = Vec::new();
        if was_wrong || !deferred.is_empty() {
            order_keys.extend(order_key(&submission.envelope));
            submission.outputs.for_each(|output| {
                order_keys.extend(order_key(&output.envelope));
                Ok(())
            })?;
        }
        if was_wrong || order_keys.iter().any(|key| deferred.contains(key)) {
            deferred.extend(order_keys);
            *refusal = Some(Error::System { reason: CONFLICT.to_owned(), retryable: true });
            refused.push(at);
            continue;
        }
        for (_, side_effect) in &submission.side_effects {
            if let SideEffect::Mark { key, .. } = side_effect {
                made.insert(key.clone());
            }
        }
    }
    Ok(refused)
}

/// Keeps other leases from these marks while this one lasts. False, and nothing is reserved, if one has come first.
pub(super) fn reserve(tx: &mut Tx, lease: LeaseToken, mut marks: Vec<NewMark>) -> Result<bool> {
    if marks.is_empty() {
        return Ok(true);
    }
    let stored = lock_and_find(tx, &marks.iter().map(|mark| mark.key.as_str()).collect())?;
    let is_taken = |mark: &NewMark| {
        let owner = MarkOwner { submission: Some(mark.submission), message: mark.message };
        stored.get(&mark.key).is_some_and(|stored| !stored.belongs_to(owner))
    };
    if marks.iter().any(is_taken) {
        return Ok(false);
    }
    // What an earlier delivery has marked stays so, whatever becomes of this one.
    let earlier: Vec<NewMark> = marks.extract_if(.., |mark| stored.contains_key(&mark.key)).collect();
    write(tx, &earlier, None)?;
    // A reservation ends with its lease, however short the window is.
    marks.iter_mut().for_each(|mark| mark.window_ms = mark.window_ms.max(30 * 24 * 3600 * 1000));
    write(tx, &marks, Some(lease)).map(|()| true)
}

/// With a lease they are only reserved.
pub(super) fn write(tx: &mut Tx, marks: &[NewMark], lease: Option<LeaseToken>) -> Result<()> {
    if marks.is_empty() {
        return Ok(());
    }
    let now = tx.now()?;
    let mut seen = HashSet::default();
    let marks: Vec<&NewMark> = marks.iter().filter(|mark| seen.insert(&mark.key)).collect();
    let keys: Vec<&str> = marks.iter().map(|mark| mark.key.as_str()).collect();
    tx.lock(keys.iter().map(|key| Lock::named(key)))?;
    tx.change("DELETE FROM mark WHERE mark_key IN ?1", &values![&keys])?;
    let (lease_id, nonce) = lease.map(|lease| (lease.message, lease.nonce)).unzip();
    let rows = marks.iter().map(|it| values![&it.key, now + it.window_ms, it.submission, it.message, lease_id, nonce]);
    let columns = ["mark_key", "expires_at", "submission_id", "message_id", "lease_id", "lease_nonce"];
    tx.insert("mark", &columns, &rows.collect::<Vec<_>>())
}

/// Gives a submission's marks to its replay, whose messages are then no duplicates of the old ones.
pub(super) fn hand_over(tx: &mut Tx, old: i64, new: i64) -> Result<()> {
    tx.change("UPDATE mark SET submission_id = ?2, message_id = NULL WHERE submission_id = ?1", &values![old, new])
}
