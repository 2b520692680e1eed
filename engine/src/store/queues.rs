//! Queues and their settings.

use std::sync::Arc;

use foldhash::HashMap;

use super::sql::{Row, values};
use super::tx::Tx;
use super::{Store, batches, conditions, dependencies};
use crate::clock::{duration, millis};
use crate::{Envelope, Error, MessageOutcome, QueueInfo, QueueName, QueueSettings, Result, State};

pub(super) const COLUMNS: &str = "q.id, q.value_chain_id, q.name, q.max_attempts, q.backoff_ms, q.lease_ms, \
    q.retention_ms, q.receipt_ms, q.paused, q.keep_delivered, q.required_classes, q.max_backoff_ms, q.depends_on, \
    q.batch_size, q.batch_wait_ms, q.batch_at, q.batch_zone, q.batch_by, q.alerts, q.alert_after_ms, q.expect_every_ms, \
    q.has_dependants";

#[derive(Clone)]
pub(crate) struct Queue {
    pub id: i64,
    pub name: QueueName,
    pub settings: QueueSettings,
    pub has_dependants: bool,
}

impl Queue {
    pub(super) fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            id: row.take()?,
            name: QueueName { value_chain: row.take()?, name: row.take()? },
            settings: QueueSettings {
                max_attempts: row.take()?,
                backoff: row.take()?,
                lease: row.take()?,
                retention: row.take()?,
                duplicate_window: row.take()?,
                paused: row.take()?,
                keep_delivered: row.take()?,
                required_classes: row.take_json()?,
                max_backoff: row.take()?,
                depends_on: row.take_json()?,
                batch_size: row.take()?,
                batch_wait: row.take()?,
                batch_at: row.take()?,
                batch_zone: row.take()?,
                batch_by: row.take_json()?,
                alerts: row.take()?,
                alert_after: row.take()?,
                expect_every: row.take()?,
            },
            has_dependants: row.take()?,
        })
    }

    /// Those that meet a condition on `q`.
    pub(super) fn all(tx: &mut Tx, condition: &str) -> Result<Vec<Self>> {
        tx.rows(&format!("SELECT {COLUMNS} FROM queue q WHERE {condition}"), &[], Self::read)
    }

    pub(super) fn find_or_create(tx: &mut Tx, value_chain: i64, name: &str) -> Result<Self> {
        let select = format!("SELECT {COLUMNS} FROM queue q WHERE value_chain_id = ?1 AND name = ?2");
        let key = values![value_chain, name];
        if let Some(queue) = tx.row(&select, &key, Self::read)? {
            return Ok(queue);
        }
        tx.execute("INSERT INTO queue (value_chain_id, name) VALUES (?1, ?2) ON CONFLICT DO NOTHING", &key)?;
        tx.row(&select, &key, Self::read)?.ok_or_else(|| Error::damaged("a new queue is missing"))
    }
}

/// The queues that one transaction has met.
#[derive(Default)]
pub(super) struct Queues {
    by_name: HashMap<i64, HashMap<String, Arc<Queue>>>,
    by_id: HashMap<i64, Arc<Queue>>,
}

impl Queues {
    /// The queue that an envelope names, which is created if need be.
    pub fn of(&mut self, tx: &mut Tx, envelope: &Envelope) -> Result<Arc<Queue>> {
        let known = self.by_name.entry(envelope.value_chain).or_default();
        if let Some(queue) = known.get(&envelope.queue) {
            return Ok(queue.clone());
        }
        let queue = Arc::new(Queue::find_or_create(tx, envelope.value_chain, &envelope.queue)?);
        known.insert(envelope.queue.clone(), queue.clone());
        Ok(queue)
    }

    /// Those that envelopes have named.
    pub fn named(&self) -> impl Iterator<Item = &Queue> {
        self.by_name.values().flat_map(HashMap::values).map(Arc::as_ref)
    }

    pub fn by_id(&mut self, tx: &mut Tx, id: i64) -> Result<Arc<Queue>> {
        if let Some(queue) = self.by_id.get(&id) {
            return Ok(queue.clone());
        }
        let queue = tx.row(&format!("SELECT {COLUMNS} FROM queue q WHERE id = ?1"), &values![id], Queue::read)?;
        let queue = Arc::new(queue.ok_or_else(|| Error::damaged(format!("queue {id} is missing")))?);
        Ok(self.by_id.entry(id).or_insert(queue).clone())
    }
}

impl Store {
    pub fn configure_queue(&self, name: &QueueName, change: &dyn Fn(&mut QueueSettings)) -> Result<QueueSettings> {
        self.write(|tx| configure(tx, name, change).and_then(|settings| dependencies::link(tx).map(|()| settings)))
    }

    /// By value chain and name.
    pub fn queues(&self) -> Result<Vec<QueueInfo>> {
        self.read(|tx| {
            let mut queues = Queue::all(tx, "true")?;
            queues.sort_by(|one, other| one.name.cmp(&other.name));
            let undelivered = count_undelivered(tx)?;
            queues.into_iter().map(|queue| describe(tx, queue, &undelivered)).collect()
        })
    }
}

/// `dependencies::link` must follow the last call.
pub(super) fn configure(tx: &mut Tx, name: &QueueName, change: &dyn Fn(&mut QueueSettings)) -> Result<QueueSettings> {
    let id = Queue::find_or_create(tx, name.value_chain, &name.name)?.id;
    let select = format!("SELECT {COLUMNS} FROM queue q WHERE id = ?1 FOR UPDATE");
    let queue = tx.row(&select, &values![id], Queue::read)?;
    let before = queue.ok_or_else(|| Error::damaged(format!("queue {id} is missing")))?.settings;
    let mut settings = before.clone();
    change(&mut settings);
    settings.check(name)?;
    let list = |names: &[String]| (!names.is_empty()).then(|| serde_json::json!(names).to_string());
    let (depends_on, batch_by) = (list(&settings.depends_on), list(&settings.batch_by));
    let required = serde_json::to_string(&settings.required_classes).expect("names are plain data");
    tx.execute(
        "UPDATE queue SET max_attempts = ?2, backoff_ms = ?3, lease_ms = ?4, retention_ms = ?5, receipt_ms = ?6,
         paused = ?7, keep_delivered = ?8, required_classes = ?9, max_backoff_ms = ?10, depends_on = ?11, batch_size = ?12,
         batch_wait_ms = ?13, batch_at = ?14, batch_zone = ?15, batch_by = ?16, alerts = ?17, alert_after_ms = ?18,
         expect_every_ms = ?19 WHERE id = ?1",
        &values![
            id,
            settings.max_attempts,
            millis(settings.backoff),
            millis(settings.lease),
            millis(settings.retention),
            millis(settings.duplicate_window),
            settings.paused,
            settings.keep_delivered,
            &required,
            settings.max_backoff.map(millis),
            depends_on.as_ref(),
            settings.batch_size,
            settings.batch_wait.map(millis),
            settings.batch_at.as_ref(),
            settings.batch_zone.as_ref(),
            batch_by.as_ref(),
            settings.alerts.as_ref(),
            millis(settings.alert_after),
            settings.expect_every.map(millis)
        ],
    )?;
    let batching = |it: &QueueSettings| {
        (it.batch_size, it.batch_wait, it.batch_at.clone(), it.batch_zone.clone(), it.batch_by.clone())
    };
    if batching(&before) != batching(&settings) {
        batches::dissolve_open(tx, id)?;
    }
    conditions::reconfigure(tx, id, &before, &settings)?;
    tx.wake(name);
    Ok(settings)
}

type OutcomeCounts = std::collections::HashMap<(i64, MessageOutcome), u64>;

/// Counts the done messages that were not delivered, by queue and outcome. The list of events is that of an index.
fn count_undelivered(tx: &mut Tx) -> Result<OutcomeCounts> {
    // SQLite keeps the order of a CROSS JOIN, and so starts from that index.
    let select = "SELECT m.queue_id, a.event, count(*) FROM audit_entry a CROSS JOIN message m
        WHERE a.event IN ('filtered', 'routed', 'skipped', 'cancelled') AND m.id = a.message_id AND m.entries = a.entry
        GROUP BY m.queue_id, a.event";
    let counts = tx.rows(select, &[], |row| Ok(((row.take()?, row.take::<&str>()?.parse()?), row.take()?)))?;
    Ok(counts.into_iter().collect())
}

fn describe(tx: &mut Tx, Queue { id, name, settings, .. }: Queue, undelivered: &OutcomeCounts) -> Result<QueueInfo> {
    let now = tx.now()?;
    let counts = State::ALL.iter().map(|state| (*state, 0)).collect();
    let count_of = |outcome: &MessageOutcome| (*outcome, undelivered.get(&(id, *outcome)).copied().unwrap_or(0));
    let outcomes = MessageOutcome::ALL.iter().map(count_of).collect();
    let mut info = QueueInfo { name, settings, counts, outcomes, blocked: 0, oldest_ready: None };
    let every_index_part = tx.sql.every_index_part().unwrap_or("true");
    let groups = tx.rows(
        &format!(
            "SELECT state, blocked, count(*), count(*) FILTER (WHERE due_at <= ?2) FROM message m
             WHERE queue_id = ?1 AND {every_index_part} GROUP BY state, blocked"
        ),
        &values![id, now],
        |row| Ok((row.take::<&str>()?.parse::<State>()?, row.take::<bool>()?, row.take::<u64>()?, row.take::<u64>()?)),
    )?;
    for (state, is_blocked, count, due) in groups {
        // Only a claim rewrites a message whose wait has passed.
        let ready = if state == State::Waiting { due } else { 0 };
        *info.counts.entry(state).or_default() += count - ready;
        *info.counts.entry(State::Ready).or_default() += ready;
        info.blocked += if is_blocked { count } else { 0 };
    }
    let delivered = info.counts[&State::Done].saturating_sub(info.outcomes.values().sum());
    info.outcomes.insert(MessageOutcome::Delivered, delivered);
    let since = tx.row(
        "SELECT (SELECT created_at FROM message WHERE queue_id = ?1 AND state = 'ready' AND blocked = 0 ORDER BY due_at, id LIMIT 1),
                (SELECT min(due_at) FROM message WHERE queue_id = ?1 AND state = 'waiting' AND blocked = 0 AND due_at <= ?2)",
        &values![id, now],
        |row| Ok([row.take::<Option<i64>>()?, row.take()?]),
    )?;
    info.oldest_ready = since.into_iter().flatten().flatten().min().map(|since| duration(now - since));
    Ok(info)
}
