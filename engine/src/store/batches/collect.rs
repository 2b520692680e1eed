//! Puts a queue's ready messages into batches.
//!
//! A message that is blocked by its order key may join the batch that has the one before it. If it cannot, its due time
//! becomes 1, so that it is not looked at again until that has changed.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::IN_BATCH;
use crate::clock::millis;
use crate::store::contents::ENVELOPE_OF_MESSAGE;
use crate::store::queues::{Queue, Queues};
use crate::store::sql::values;
use crate::store::tx::{Lock, Tx, index_key};
use crate::store::{Store, dependencies};
use crate::{Envelope, QueueSettings, Result};

const PAGE: usize = 1000;
/// A batch is one stream in memory, so it is full at this size. A larger message goes alone.
const MAX_BYTES: i64 = 128 << 20;

/// The messages to look at, each as one index search finds them.
const UNCOLLECTED: [&str; 3] = [
    "state = 'ready' AND blocked = 0 AND due_at IN (0, 1)",
    "state = 'waiting' AND blocked = 0",
    "state = 'ready' AND blocked = 1 AND due_at = 0",
];
/// `?2` is the time, and `?3` the limit that dependencies set.
const REST: &str = "queue_id = ?1 AND due_at <= ?2 AND id < ?3 AND batch_id IS NULL ORDER BY due_at, id";

pub(in crate::store) fn has_uncollected(tx: &mut Tx, queue: &Queue, limit: i64) -> Result<bool> {
    let firsts = UNCOLLECTED.map(|which| format!("(SELECT id FROM message WHERE {which} AND {REST} LIMIT 1)"));
    let parameters = values![queue.id, tx.now()?, limit];
    let select = format!("SELECT coalesce({}) IS NOT NULL", firsts.join(", "));
    Ok(tx.row(&select, &parameters, |row| row.take())?.unwrap_or(false))
}

/// A message that is in no batch yet.
struct Newcomer {
    id: i64,
    size: i64,
    /// When it could first have been delivered.
    ready_at: i64,
    is_flushed: bool,
    order_key: Option<String>,
    /// If it is blocked, the message before it.
    previous: Option<i64>,
    group: String,
}

struct OpenBatch {
    /// Absent until it is stored.
    id: Option<i64>,
    group: Option<String>,
    members: i64,
    bytes: i64,
    due_at: i64,
    joined: Vec<i64>,
}

impl Store {
    /// `group_of` gives what the members of a batch have in common.
    pub fn collect(&self, queue: i64, group_of: &dyn Fn(&Queue, &Envelope) -> String) -> Result<()> {
        while self.write(|tx| collect_page(tx, queue, group_of))? {}
        Ok(())
    }
}

/// Says whether there may be more.
fn collect_page(tx: &mut Tx, queue: i64, group_of: &dyn Fn(&Queue, &Envelope) -> String) -> Result<bool> {
    tx.lock([Lock::batches(queue)])?;
    let queue = Queues::default().by_id(tx, queue)?;
    if !queue.settings.has_batches() {
        return Ok(false);
    }
    let mut has_more = false;
    for which in UNCOLLECTED {
        let newcomers = newcomers(tx, &queue, which, group_of)?;
        has_more |= newcomers.len() == PAGE;
        has_more |= !newcomers.is_empty() && place(tx, &queue, &newcomers)?;
    }
    Ok(has_more)
}

fn newcomers(
    tx: &mut Tx,
    queue: &Queue,
    which: &str,
    group_of: &dyn Fn(&Queue, &Envelope) -> String,
) -> Result<Vec<Newcomer>> {
    let select = format!(
        "SELECT id, size, CASE WHEN state = 'waiting' THEN due_at WHEN entries = 0 THEN created_at ELSE ?2 END,
         entries = 0 AND id <= (SELECT flushed_id FROM queue WHERE id = ?1), order_key,
         CASE WHEN blocked = 1 THEN ({}) END, {ENVELOPE_OF_MESSAGE}
         FROM message m WHERE {which} AND {REST} LIMIT {PAGE} FOR UPDATE SKIP LOCKED",
        previous_of_key(tx)
    );
    let parameters = values![queue.id, tx.now()?, dependencies::limit(tx, queue)?];
    tx.rows(&select, &parameters, |row| {
        Ok(Newcomer {
            id: row.take()?,
            size: row.take()?,
            ready_at: row.take()?,
            is_flushed: row.take()?,
            order_key: row.take()?,
            previous: row.take()?,
            // A damaged message is set aside when its batch is claimed.
            group: index_key(&group_of(queue, &row.take_json().unwrap_or_default())).into_owned(),
        })
    })
}

/// Each database finds it with one index search in only one of these forms.
fn previous_of_key(tx: &Tx) -> String {
    let is_before = match tx.sql.every_index_part() {
        Some(_) => "p.order_key IS NOT NULL AND (p.order_key, p.id) < (m.order_key, m.id)",
        None => "p.order_key = m.order_key AND p.id < m.id",
    };
    format!(
        "SELECT p.id FROM message p WHERE p.queue_id = ?1 AND p.state <> 'done' AND {is_before}
         ORDER BY p.order_key DESC, p.id DESC LIMIT 1"
    )
}

/// Says whether blocked messages are to be looked at again.
fn place(tx: &mut Tx, queue: &Queue, newcomers: &[Newcomer]) -> Result<bool> {
    let now = tx.now()?;
    let most = i64::from(queue.settings.batch_size.unwrap_or(QueueSettings::MAX_BATCH_SIZE));
    let due_at = due_time(&queue.settings)?;
    let mut batches = open_batches(tx, queue, newcomers)?;
    let mut open: HashMap<String, usize> =
        batches.iter().enumerate().filter_map(|(at, it)| Some((it.group.clone()?, at))).collect();
    let mut batch_of = batches_of_previous(tx, newcomers, &batches)?;
    let mut passed_over = Vec::new();
    let mut last_of_key = BTreeMap::new();
    for newcomer in newcomers {
        let close = |batches: &mut [OpenBatch], at: usize| {
            batches[at].due_at = batches[at].due_at.min(now);
            batches[at].group.take();
        };
        let mut fitting = open.get(&newcomer.group).copied().filter(|at| batches[*at].group.is_some());
        if let Some(full) = fitting.take_if(|at| batches[*at].bytes + newcomer.size > MAX_BYTES) {
            close(&mut batches, full);
        }
        if newcomer.previous.is_some_and(|previous| fitting.is_none() || batch_of.get(&previous) != fitting.as_ref()) {
            passed_over.push(newcomer.id);
            continue;
        }
        let at = fitting.unwrap_or_else(|| {
            let group = Some(newcomer.group.clone());
            batches.push(OpenBatch {
                id: None,
                group,
                members: 0,
                bytes: 0,
                due_at: due_at(newcomer.ready_at),
                joined: Vec::new(),
            });
            open.insert(newcomer.group.clone(), batches.len() - 1);
            batches.len() - 1
        });
        let batch = &mut batches[at];
        (batch.members, batch.bytes) = (batch.members + 1, batch.bytes + newcomer.size);
        batch.joined.push(newcomer.id);
        batch_of.insert(newcomer.id, at);
        if newcomer.is_flushed {
            batch.due_at = batch.due_at.min(now);
        }
        if batch.members >= most {
            close(&mut batches, at);
        }
        if let Some(key) = &newcomer.order_key {
            let (last, count, batch) = last_of_key.entry(key).or_insert((0, 0, at));
            (*last, *count, *batch) = (newcomer.id, *count + 1, at);
        }
    }
    tx.change_for("UPDATE message SET due_at = 1 WHERE id IN ?1", &passed_over, &[])?;
    save(tx, queue, &batches)?;
    let is_passed_over = |it: &&Newcomer| passed_over.binary_search(&it.id).is_ok();
    close_untimed(tx, &newcomers.iter().filter(is_passed_over).filter_map(|it| it.previous).collect::<Vec<_>>())?;
    let mut has_more = false;
    for (key, (last, count, _)) in last_of_key.into_iter().filter(|(_, (.., at))| batches[*at].group.is_some()) {
        // The number doubles while they join, so no more are looked at in vain than have joined.
        has_more |= reconsider(tx, queue, key, last, 2 * count)?;
    }
    Ok(has_more)
}

/// Makes the batches of these messages due if they only wait to be full, since they hold up messages that cannot join.
fn close_untimed(tx: &mut Tx, messages: &[i64]) -> Result<()> {
    let select = "SELECT batch_id FROM message WHERE id IN ?1";
    let batches: Vec<i64> =
        tx.rows_for(select, messages, &[], |row| row.take::<Option<i64>>())?.into_iter().flatten().collect();
    let parameters = values![tx.now()?, IN_BATCH];
    tx.change_for(
        "UPDATE batch SET group_key = NULL, due_at = ?2 WHERE id IN ?1 AND due_at + 0 = ?3",
        &batches,
        &parameters,
    )
}

fn due_time(settings: &QueueSettings) -> Result<impl Fn(i64) -> i64> {
    let (schedule, wait) = (settings.batch_schedule()?, settings.batch_wait);
    Ok(move |ready_at| {
        let firing = schedule.as_ref().and_then(|(cron, zone)| {
            cron.next_after(jiff::Timestamp::from_millisecond(ready_at).ok()?, zone).map(|at| at.as_millisecond())
        });
        firing.into_iter().chain(wait.map(|wait| ready_at + millis(wait))).min().unwrap_or(IN_BATCH)
    })
}

fn open_batches(tx: &mut Tx, queue: &Queue, newcomers: &[Newcomer]) -> Result<Vec<OpenBatch>> {
    let mut groups: Vec<&str> = newcomers.iter().map(|it| it.group.as_str()).collect();
    groups.dedup();
    let select = "SELECT id, group_key, members, bytes, due_at FROM batch WHERE queue_id = ?1 AND group_key IN ?2";
    tx.rows(select, &values![queue.id, &groups], |row| {
        let (id, group) = (row.take()?, row.take()?);
        Ok(OpenBatch { id, group, members: row.take()?, bytes: row.take()?, due_at: row.take()?, joined: Vec::new() })
    })
}

/// By message, the place of its batch in `batches`.
fn batches_of_previous(tx: &mut Tx, newcomers: &[Newcomer], batches: &[OpenBatch]) -> Result<HashMap<i64, usize>> {
    let places: HashMap<Option<i64>, usize> = batches.iter().enumerate().map(|(at, batch)| (batch.id, at)).collect();
    let ids: Vec<i64> = newcomers.iter().filter_map(|it| it.previous).collect();
    let found = tx
        .rows_for("SELECT id, batch_id FROM message WHERE id IN ?1", &ids, &[], |row| Ok((row.take()?, row.take()?)))?;
    Ok(found.into_iter().filter_map(|(id, batch)| Some((id, *places.get(&batch)?))).collect())
}

fn save(tx: &mut Tx, queue: &Queue, batches: &[OpenBatch]) -> Result<()> {
    let new_count = batches.iter().filter(|batch| batch.id.is_none()).count();
    let mut new_ids = if new_count == 0 { Vec::new() } else { tx.sql.new_ids(new_count)? }.into_iter();
    for OpenBatch { id, group, members, bytes, due_at, joined } in batches {
        let id = id.or_else(|| new_ids.next());
        tx.change(
            "INSERT INTO batch (id, queue_id, group_key, members, bytes, due_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id)
             DO UPDATE SET group_key = excluded.group_key, members = excluded.members, bytes = excluded.bytes, due_at = excluded.due_at",
            &values![id, queue.id, group.as_ref(), *members, *bytes, *due_at],
        )?;
        let update = "UPDATE message SET state = 'waiting', due_at = ?2, batch_id = ?3, attempts = 0 WHERE id IN ?1";
        tx.change_for(update, joined, &values![IN_BATCH, id])?;
        if *due_at <= tx.now()? {
            tx.wake(&queue.name);
        }
    }
    Ok(())
}

/// Has the next `count` messages of an order key be looked at again. False if none of them had been passed over.
fn reconsider(tx: &mut Tx, queue: &Queue, key: &str, after: i64, count: usize) -> Result<bool> {
    let is_after = match tx.sql.every_index_part() {
        Some(_) => "order_key <= ?2 AND (order_key, id) > (?2, ?3)",
        None => "order_key = ?2 AND id > ?3",
    };
    let select = format!(
        "SELECT id, state = 'ready' AND due_at = 1 FROM message WHERE queue_id = ?1 AND state <> 'done' AND {is_after}
         ORDER BY order_key, id LIMIT ?4"
    );
    let next =
        tx.rows(&select, &values![queue.id, key, after, count], |row| Ok((row.take::<i64>()?, row.take::<bool>()?)))?;
    let ids: Vec<i64> =
        next.into_iter().take_while(|(_, was_passed_over)| *was_passed_over).map(|(id, _)| id).collect();
    tx.change_for("UPDATE message SET due_at = 0 WHERE id IN ?1 AND state = 'ready'", &ids, &[])
        .map(|()| !ids.is_empty())
}
