//! Dependencies between queues. The messages of a queue that has dependants are flagged as awaited, so that one index
//! search finds the oldest that is unfinished. A dependant's claim takes only what is older than that.

use std::collections::{BTreeMap, BTreeSet};

use super::batches::IN_BATCH;
use super::queues::Queue;
use super::sql::values;
use super::tx::{Lock, Tx};
use crate::{Error, QueueName, QueueSettings, Result};

/// The oldest unfinished message that the queue's newer ones must wait for.
pub(super) fn oldest_awaited(tx: &mut Tx, queue: &Queue) -> Result<Option<i64>> {
    if queue.settings.depends_on.is_empty() {
        return Ok(None);
    }
    let names: Vec<&str> = queue.settings.depends_on.iter().map(String::as_str).collect();
    // With `=` or `min`, PostgreSQL may read every message in the order of their ids.
    let oldest = tx.rows(
        "SELECT (SELECT m.id FROM message m WHERE m.queue_id BETWEEN q.id AND q.id AND m.is_awaited = 1
         AND m.state <> 'done' ORDER BY m.queue_id, m.id LIMIT 1) FROM queue q WHERE value_chain_id = ?1 AND name IN ?2",
        &values![queue.name.value_chain, &names],
        |row| row.take::<Option<i64>>(),
    )?;
    Ok(oldest.into_iter().flatten().min())
}

/// The id below which the queue's messages may go.
pub(super) fn limit(tx: &mut Tx, queue: &Queue) -> Result<i64> {
    Ok(oldest_awaited(tx, queue)?.unwrap_or(i64::MAX))
}

/// Refuses a cycle, and flags the queues that have dependants, after settings have changed.
pub(super) fn link(tx: &mut Tx) -> Result<()> {
    tx.lock([Lock::named("dependencies")])?;
    let queues = Queue::all(tx, "depends_on IS NOT NULL OR has_dependants = 1")?;
    refuse_cycles(queues.iter().map(|queue| (&queue.name, &queue.settings)))?;
    let mut awaited: BTreeSet<QueueName> = queues.iter().flat_map(|it| needs(&it.name, &it.settings)).collect();
    for queue in queues.iter().filter(|queue| queue.has_dependants && !awaited.remove(&queue.name)) {
        tx.change("UPDATE queue SET has_dependants = 0 WHERE id = ?1", &values![queue.id])?;
    }
    for name in awaited {
        let id = Queue::find_or_create(tx, name.value_chain, &name.name)?.id;
        tx.change("UPDATE queue SET has_dependants = 1 WHERE id = ?1", &values![id])?;
        let every_index_part = tx.sql.every_index_part().unwrap_or("true");
        let update = format!(
            "UPDATE message AS m SET is_awaited = 1 WHERE queue_id = ?1 AND {every_index_part}
             AND state IN ('ready', 'leased', 'waiting', 'held', 'failed')
             AND NOT (state = 'waiting' AND attempts = 0 AND due_at < {IN_BATCH})
             AND (SELECT 1 FROM audit_entry WHERE message_id = m.id AND event = 'redelivered' LIMIT 1) IS NULL"
        );
        tx.change(&update, &values![id])?;
    }
    Ok(())
}

fn needs(queue: &QueueName, settings: &QueueSettings) -> Vec<QueueName> {
    settings.depends_on.iter().map(|name| QueueName::new(queue.value_chain, name)).collect()
}

pub(crate) fn refuse_cycles<'a>(queues: impl Iterator<Item = (&'a QueueName, &'a QueueSettings)>) -> Result<()> {
    let graph: BTreeMap<QueueName, Vec<QueueName>> = queues.map(|(name, it)| (name.clone(), needs(name, it))).collect();
    // What remains once the queues that wait for nothing are taken away, again and again, leads into a cycle.
    let mut rest: BTreeSet<&QueueName> = graph.keys().collect();
    let next = |rest: &BTreeSet<&QueueName>, name: &QueueName| graph[name].iter().find(|it| rest.contains(it));
    loop {
        let waiting: BTreeSet<&QueueName> = rest.iter().copied().filter(|name| next(&rest, name).is_some()).collect();
        if std::mem::replace(&mut rest, waiting).len() == rest.len() {
            break;
        }
    }
    let mut path = Vec::new();
    for name in std::iter::successors(rest.first().copied(), |name| next(&rest, name)) {
        path.push(name.name.as_str());
        if let Some(start) = path[..path.len() - 1].iter().position(|earlier| *earlier == name.name) {
            let cycle = path[start..].join("` depends on `");
            return Err(Error::Invalid(format!("these queues would wait for each other for ever: `{cycle}`")));
        }
    }
    Ok(())
}
