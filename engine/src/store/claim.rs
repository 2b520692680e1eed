//! Leases messages to a consumer.

use std::sync::LazyLock;
use std::time::Duration;

use super::contents::{self, Content, ContentRows};
use super::leases::new_nonce;
use super::queues::{COLUMNS, Queue};
use super::settle::{End, Settlement};
use super::sql::{Access, Row, Value, values};
use super::tx::Tx;
use super::{Store, batches, dependencies, holds, settle};
use crate::clock::{duration, millis};
use crate::{Error, LeaseToken, QueueName, Result, State};

/// A batch takes no further message once it has this much.
pub(super) const MAX_BATCH_BYTES: u64 = 32 << 20;
/// Reading so many messages takes longer than a commit.
const LONG_READ: usize = 256;

/// What a consumer learns of a queue without taking the write lock.
pub(crate) struct QueueSnapshot {
    pub queue: Queue,
    pub generation: i64,
    pub has_holds: bool,
    /// How long until a message can be claimed, if one ever can as things stand.
    pub due_in: Option<Duration>,
    /// Whether messages are to be put into batches.
    pub has_uncollected: bool,
    first_wait_ends: Option<i64>,
    first_lease_ends: Option<i64>,
}

impl QueueSnapshot {
    /// Whether any message waits for a time or is parked.
    pub fn has_waiting(&self) -> bool {
        self.first_wait_ends.is_some()
    }
}

pub(crate) struct Claimed {
    pub token: LeaseToken,
    pub attempt: u32,
    pub submission: i64,
    /// The batch that it leads.
    pub batch: Option<i64>,
    /// An error if someone has damaged its row, which must not stop the queue.
    pub content: Result<Content>,
}

/// A message that is leased, and whose content is yet to be read.
pub(super) struct Unread {
    pub token: LeaseToken,
    pub attempt: u32,
    pub batch: Option<i64>,
    pub place: ContentRows,
}

impl Unread {
    pub fn with(self, content: Result<Content>) -> Claimed {
        let Self { token, attempt, batch, place } = self;
        Claimed { token, attempt, submission: place.submission, batch, content }
    }
}

pub(crate) struct Claim<Message = Claimed> {
    /// The queue and the generation as read within the claim, which may be long after the snapshot.
    pub queue: Queue,
    pub generation: i64,
    pub leased: Vec<Message>,
    /// Messages whose last attempt expired, with its number and the reason that they now carry.
    pub failed: Vec<(i64, u32, String)>,
}

impl Store {
    pub fn snapshot(&self, name: &QueueName) -> Result<Option<QueueSnapshot>> {
        static SELECT: LazyLock<String> = LazyLock::new(|| {
            let first = |state| {
                format!("(SELECT min(due_at) FROM message WHERE queue_id = q.id AND state = '{state}' AND blocked = 0)")
            };
            format!(
                "SELECT {COLUMNS}, (SELECT generation FROM installation), EXISTS (SELECT 1 FROM hold WHERE queue_id = q.id),
                 {}, {}, {} FROM queue q WHERE value_chain_id = ?1 AND name = ?2",
                first(State::Ready),
                first(State::Waiting),
                first(State::Leased)
            )
        });
        self.quick_read(|tx| {
            let found = tx.row(&SELECT, &values![name.value_chain, &name.name], |row| {
                let queue = Queue::read(row)?;
                let generation = row.take()?;
                let has_holds = row.take()?;
                let ready: Option<i64> = row.take()?;
                let first_wait_ends = row.take()?;
                let first_lease_ends = row.take()?;
                let snapshot = QueueSnapshot {
                    queue,
                    generation,
                    has_holds,
                    due_in: None,
                    has_uncollected: false,
                    first_wait_ends,
                    first_lease_ends,
                };
                Ok((snapshot, ready))
            })?;
            let Some((mut snapshot, mut ready)) = found else { return Ok(None) };
            let queue = &snapshot.queue;
            let awaited = dependencies::oldest_awaited(tx, queue)?;
            if let Some(awaited) = awaited.filter(|_| ready.is_some()) {
                let select = "SELECT due_at FROM message WHERE queue_id = ?1 AND state = 'ready' AND blocked = 0
                    AND due_at IN (0, 1) AND id < ?2 ORDER BY due_at, id LIMIT 1";
                ready = tx.row(select, &values![queue.id, awaited], |row| row.take())?;
            }
            let mut first_batch = None;
            if queue.settings.has_batches() {
                snapshot.has_uncollected = batches::has_uncollected(tx, queue, awaited.unwrap_or(i64::MAX))?;
                first_batch = if snapshot.has_uncollected { Some(0) } else { batches::first_due_at(tx, queue)? };
            }
            let due_at =
                [ready, first_batch, snapshot.first_wait_ends, snapshot.first_lease_ends].into_iter().flatten().min();
            let due_in = match due_at {
                Some(due_at @ 1..) => Some(duration(due_at - tx.now()?)),
                at_once_or_never => at_once_or_never.map(duration),
            };
            Ok(Some(QueueSnapshot { due_in, ..snapshot }))
        })
    }

    /// Frees the messages of the `satisfied` holds, and then leases up to `max`, oldest first.
    pub fn claim(&self, snapshot: &QueueSnapshot, max: usize, satisfied: &[holds::SatisfiedHold]) -> Result<Claim> {
        let claim = self.write(|tx| {
            let queue = &snapshot.queue;
            let mut failed = Vec::new();
            let now = tx.now()?;
            let has_passed = |end: Option<i64>| end.is_some_and(|end| end <= now);
            holds::release(tx, queue, satisfied, max)?;
            if has_passed(snapshot.first_wait_ends) {
                end_waits(tx, queue)?;
            }
            let expired =
                if has_passed(snapshot.first_lease_ends) { take_expired(tx, queue, &mut failed)? } else { None };
            let chosen = match expired {
                Some(alone) => vec![alone],
                None => choose(tx, queue, max, "state = 'ready'", "", &[])?,
            };
            lease_unless_paused(tx, queue, chosen, failed)
        })?;
        self.read_contents(claim)
    }

    /// It follows the claim's commit, so that other writers need not wait for it.
    pub(super) fn read_contents(&self, Claim { queue, generation, leased, failed }: Claim<Unread>) -> Result<Claim> {
        let places: Vec<ContentRows> = leased.iter().map(|message| message.place).collect();
        let access = if places.len() < LONG_READ { Access::QuickRead } else { Access::LongRead };
        let contents = self.run(access, |tx| contents::read(tx, &places)).inspect_err(|_| {
            // The messages are not at fault. If this fails, their leases expire.
            let release = |message: &Unread| Settlement { token: message.token, end: End::Release, log: None };
            let _ = self.settle(&leased.iter().map(release).collect::<Vec<_>>());
        })?;
        let leased = leased.into_iter().zip(contents).map(|(message, content)| message.with(content)).collect();
        Ok(Claim { queue, generation, leased, failed })
    }
}

/// It reads the queue again, whose settings may have changed while the transaction waited.
pub(super) fn lease_unless_paused(
    tx: &mut Tx,
    queue: &Queue,
    chosen: Vec<Candidate>,
    failed: Vec<(i64, u32, String)>,
) -> Result<Claim<Unread>> {
    static SELECT: LazyLock<String> =
        LazyLock::new(|| format!("SELECT {COLUMNS}, (SELECT generation FROM installation) FROM queue q WHERE id = ?1"));
    let latest = tx.row(&SELECT, &values![queue.id], |row| Ok((Queue::read(row)?, row.take()?)))?;
    let (queue, generation) = latest.ok_or_else(|| Error::damaged(format!("queue {} is missing", queue.id)))?;
    let leased = if queue.settings.paused { Vec::new() } else { lease(tx, &queue, chosen)? };
    Ok(Claim { queue, generation, leased, failed })
}

/// A message that is about to be leased.
pub(super) struct Candidate {
    id: i64,
    attempts: u32,
    /// For a leader, that of its whole batch.
    size: u64,
    batch: Option<i64>,
    place: ContentRows,
}

impl Candidate {
    const COLUMNS: &str =
        "id, attempts, CASE WHEN batch_id IS NULL THEN size ELSE (SELECT bytes FROM batch WHERE id = batch_id) END,
         batch_id, submission_id, has_body";

    fn read(row: &mut Row) -> Result<Self> {
        let id = row.take()?;
        let attempts = row.take()?;
        let size = row.take()?;
        Ok(Self {
            id,
            attempts,
            size,
            batch: row.take()?,
            place: ContentRows { submission: row.take()?, body: row.take::<bool>()?.then_some(id) },
        })
    }
}

/// Ends one expired lease, and gives its message to be claimed alone: it may be what killed its consumer.
/// The other expired leases stay as they are, so their tokens remain valid.
fn take_expired(tx: &mut Tx, queue: &Queue, failed: &mut Vec<(i64, u32, String)>) -> Result<Option<Candidate>> {
    let parameters = values![queue.id, tx.now()?];
    let read = |row: &mut Row| Ok((LeaseToken { message: row.take()?, nonce: row.take()?, chain: None }, row.take()?));
    while let Some((token, attempt)) = tx.row(
        "SELECT id, nonce, attempts FROM message WHERE queue_id = ?1 AND state = 'leased' AND blocked = 0 AND due_at <= ?2
         ORDER BY due_at, id LIMIT 1 FOR UPDATE SKIP LOCKED",
        &parameters,
        read,
    )? {
        let reason = "its lease expired: the consumer died or took too long".to_owned();
        let expiry = Settlement { token, end: End::Expire(reason.clone()), log: None };
        if settle::settle(tx, &[expiry])?.remove(0)? != State::Failed {
            let select = format!("SELECT {} FROM message WHERE id = ?1", Candidate::COLUMNS);
            return tx.row(&select, &values![token.message], Candidate::read);
        }
        failed.push((token.message, attempt, reason));
    }
    Ok(None)
}

fn end_waits(tx: &mut Tx, queue: &Queue) -> Result<()> {
    let parameters = values![queue.id, tx.now()?];
    let due = tx.rows(
        "SELECT id FROM message WHERE queue_id = ?1 AND state = 'waiting' AND blocked = 0 AND due_at <= ?2 FOR UPDATE SKIP LOCKED",
        &parameters,
        |row| row.take(),
    )?;
    tx.change_for("UPDATE message SET state = 'ready', due_at = 0 WHERE id IN ?1", &due, &[])
}

/// Locks the first messages that pass a condition and that may go, in a `direction`. `others` are the parameters from `?3` on.
pub(super) fn choose(
    tx: &mut Tx,
    queue: &Queue,
    max: usize,
    condition: &str,
    direction: &str,
    others: &[Value],
) -> Result<Vec<Candidate>> {
    let mut select =
        format!("SELECT {} FROM message WHERE queue_id = ?1 AND {condition} AND blocked = 0", Candidate::COLUMNS);
    let mut parameters = [&values![queue.id, max], others].concat();
    if let Some(awaited) = dependencies::oldest_awaited(tx, queue)? {
        parameters.push(awaited.into());
        // Only with the due time does the index stop at the id.
        let is_ready = if others.is_empty() { " AND due_at = 0" } else { "" };
        select += &format!("{is_ready} AND id < ?{}", parameters.len());
    }
    if queue.settings.has_batches() {
        batches::release_due(tx, queue, max)?;
        select += " AND batch_id IS NOT NULL";
    }
    select += &format!(" ORDER BY due_at{direction}, id{direction} LIMIT ?2 FOR UPDATE SKIP LOCKED");
    let mut bytes = 0;
    let fits = |Candidate { size, .. }: &Candidate| {
        bytes += size;
        bytes - size < MAX_BATCH_BYTES
    };
    Ok(tx.rows(&select, &parameters, Candidate::read)?.into_iter().take_while(fits).collect())
}

fn lease(tx: &mut Tx, queue: &Queue, chosen: Vec<Candidate>) -> Result<Vec<Unread>> {
    let ids: Vec<i64> = chosen.iter().map(|each| each.id).collect();
    let until = tx.now()? + millis(queue.settings.lease);
    let nonce = new_nonce(!queue.settings.retention.is_zero());
    tx.change_for(
        "UPDATE message SET state = 'leased', due_at = ?2, nonce = ?3, alone = ?4, attempts = attempts + 1 WHERE id IN ?1",
        &ids,
        &values![until, nonce, ids.len() == 1],
    )?;
    let leased = |Candidate { id, attempts, batch, place, .. }| Unread {
        token: LeaseToken { message: id, nonce, chain: None },
        attempt: attempts + 1,
        batch,
        place,
    };
    Ok(chosen.into_iter().map(leased).collect())
}
