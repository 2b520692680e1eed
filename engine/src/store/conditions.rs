//! Looks for the alerts that no transaction causes, since they come with time.
//!
//! A condition has a row in `alert_state` from its alert until its end. Only the node whose statement adds or deletes
//! that row raises the alert.

use std::collections::BTreeMap;

use serde_json::json;

use super::alerts::{Alert, FLOOD, MAX_IN_FLOOD};
use super::queues::Queue;
use super::sql::values;
use super::tx::Tx;
use super::{Store, dependencies, expectations, nodes};
use crate::clock::{duration, millis, time};
use crate::{ConnectorInfo, ConnectorState, QueueSettings, Result};

/// The subject of the row that says when something last came to a queue that expects that.
const ARRIVAL: &str = "arrival";
const DOWN: &str = "down ";

enum Change {
    Began(String, Alert),
    Ended(String),
}

pub(super) fn reconfigure(tx: &mut Tx, queue: i64, before: &QueueSettings, after: &QueueSettings) -> Result<()> {
    if after.alerts.is_none() {
        return tx.change("DELETE FROM alert_state WHERE queue_id = ?1", &values![queue]);
    }
    if before.expect_every.is_some() != after.expect_every.is_some() {
        tx.change("DELETE FROM alert_state WHERE queue_id = ?1 AND subject IN ('arrival', 'silent')", &values![queue])?;
        after.expect_every.map_or(Ok(false), |_| add_row(tx, queue, ARRIVAL))?;
    }
    Ok(())
}

pub(super) fn note_arrivals<'a>(tx: &mut Tx, queues: impl Iterator<Item = &'a Queue>) -> Result<()> {
    for queue in queues.filter(|queue| queue.settings.expect_every.is_some()) {
        // Most writers leave the row alone, and so do not wait for one another.
        let update = "UPDATE alert_state SET since = ?3 WHERE queue_id = ?1 AND subject = ?2 AND since < ?3 - 100";
        let now = tx.now()?;
        tx.change(update, &values![queue.id, ARRIVAL, now])?;
    }
    Ok(())
}

fn add_row(tx: &mut Tx, queue: i64, subject: &str) -> Result<bool> {
    let insert =
        "INSERT INTO alert_state (queue_id, subject, since, events) VALUES (?1, ?2, ?3, 1) ON CONFLICT DO NOTHING";
    let now = tx.now()?;
    Ok(tx.execute(insert, &values![queue, subject, now])? > 0)
}

impl Store {
    /// The queues that have alerts or batches, and whether an expectation's alert is due.
    pub fn watched_queues(&self) -> Result<(Vec<Queue>, bool)> {
        let is_watched = "coalesce(alerts, batch_at) IS NOT NULL OR coalesce(batch_size, batch_wait_ms) IS NOT NULL";
        self.quick_read(|tx| Ok((Queue::all(tx, is_watched)?, expectations::has_due_alerts(tx)?)))
    }

    pub fn raise_expectation_alerts(&self) -> Result<()> {
        while self.write(expectations::raise_due_alerts)? {}
        Ok(())
    }

    /// It takes the write lock only if something has changed, and then looks again under it.
    pub fn review_conditions(&self, queue: &Queue) -> Result<()> {
        if self.quick_read(|tx| changes(tx, queue))?.is_empty() {
            return Ok(());
        }
        self.write(|tx| {
            tx.lock([super::tx::Lock::named(&format!("conditions {}", queue.id))])?;
            changes(tx, queue)?.into_iter().try_for_each(|change| apply(tx, queue, change))
        })
    }
}

fn changes(tx: &mut Tx, queue: &Queue) -> Result<Vec<Change>> {
    let select = "SELECT subject, since FROM alert_state WHERE queue_id = ?1";
    let rows = tx.rows(select, &values![queue.id], |row| Ok((row.take::<String>()?, row.take::<i64>()?)))?;
    let mut known: BTreeMap<String, i64> = rows.into_iter().collect();
    let now = tx.now()?;
    let long_ago = now - millis(queue.settings.alert_after);

    let mut present = BTreeMap::new();
    let silence =
        known.remove(ARRIVAL).zip(queue.settings.expect_every).filter(|(last, every)| last + millis(*every) < now);
    if let Some((last, every)) = silence {
        let text = format!("nothing has arrived for more than {}", humantime::format_duration(every));
        present.insert("silent".to_owned(), Alert { kind: "silent", text, details: json!({ "since": time(last) }) });
    }
    if let Some(alert) = blockage(tx, queue)?.map_or_else(|| standstill(tx, queue, long_ago), |it| Ok(Some(it)))? {
        present.insert(alert.kind.to_owned(), alert);
    }
    let mut connectors = nodes::connectors(tx)?;
    connectors.retain(|it| it.value_chain == queue.name.value_chain && it.queue == queue.name.name);
    let subject = |connector: &ConnectorInfo| format!("{DOWN}{} `{:.200}`", connector.direction, connector.name);
    let is_up = |own: &str| connectors.iter().any(|it| it.state == ConnectorState::Up && subject(it) == own);
    for down in connectors.iter().filter(|it| it.state == ConnectorState::Down && !is_up(&subject(it))) {
        if down.since.timestamp_millis() <= long_ago {
            let why = down.error.as_deref().unwrap_or_default();
            let text = format!("the {} `{}` is down: {why}", down.direction, down.name);
            let details = json!({ "connector": down.name, "since": down.since, "reason": why });
            present.insert(subject(down), Alert { kind: "down", text, details });
        }
    }

    let mut changes = Vec::new();
    for (subject, since) in known {
        let has_ended = match present.remove(&subject) {
            Some(_) => false,
            None if subject.starts_with(FLOOD) => since <= long_ago,
            // A node that restarts or stops has not mended its connector.
            None if subject.starts_with(DOWN) => is_up(&subject),
            None => true,
        };
        changes.extend(has_ended.then_some(Change::Ended(subject)));
    }
    changes.extend(present.into_iter().map(|(subject, alert)| Change::Began(subject, alert)));
    Ok(changes)
}

/// Messages wait for one in another queue that needs an operator.
fn blockage(tx: &mut Tx, queue: &Queue) -> Result<Option<Alert>> {
    let Some(awaited) = dependencies::oldest_awaited(tx, queue)? else { return Ok(None) };
    tx.row(
        "SELECT state, (SELECT name FROM queue WHERE id = m.queue_id), error FROM message m
         WHERE id = ?2 AND state IN ('failed', 'held') AND (SELECT id FROM message WHERE queue_id = ?1 AND state = 'ready'
         AND blocked = 0 AND due_at = 0 AND id > ?2 ORDER BY due_at, id LIMIT 1) IS NOT NULL",
        &values![queue.id, awaited],
        |row| {
            let (state, other, why): (&str, &str, Option<&str>) = (row.take()?, row.take()?, row.take()?);
            let text = format!("messages wait for message {awaited} of `{other}`, which is {state}: {}", why.unwrap_or_default());
            Ok(Alert { kind: "blocked", text, details: json!({ "message": awaited, "reason": why }) })
        },
    )
}

/// A message or a batch has been ready or held since `long_ago`.
fn standstill(tx: &mut Tx, queue: &Queue, long_ago: i64) -> Result<Option<Alert>> {
    if queue.settings.paused {
        return Ok(None);
    }
    let first = |state: &str| {
        format!(
            "(SELECT coalesce((SELECT recorded_at FROM audit_entry WHERE message_id = m.id AND entry = m.entries), created_at)
             FROM message m WHERE queue_id = ?1 AND state = '{state}' AND blocked = 0 ORDER BY due_at, id LIMIT 1)"
        )
    };
    let select = format!(
        "SELECT {}, {}, (SELECT min(due_at) FROM message WHERE queue_id = ?1 AND state = 'waiting' AND blocked = 0),
         (SELECT min(due_at) FROM batch WHERE queue_id = ?1)",
        first("held"),
        first("ready")
    );
    let times = tx.row(&select, &values![queue.id], |row| {
        Ok([row.take::<Option<i64>>()?, row.take()?, row.take()?, row.take()?])
    })?;
    let oldest = times.into_iter().flatten().enumerate().filter_map(|(at, since)| Some((since?, at == 0))).min();
    let Some((since, is_held)) = oldest.filter(|(since, _)| *since <= long_ago) else { return Ok(None) };
    let select =
        "SELECT id FROM message WHERE queue_id = ?1 AND state = 'ready' AND blocked = 0 ORDER BY due_at, id LIMIT 1";
    let first_ready = tx.row(select, &values![queue.id], |row| row.take::<i64>())?;
    let what = match dependencies::oldest_awaited(tx, queue)?.filter(|awaited| first_ready > Some(*awaited)) {
        _ if is_held => "been held for a rule that cannot run".to_owned(),
        Some(awaited) => format!("waited for message {awaited}, in a queue that this depends on,"),
        None => "been due, and nothing has taken it,".to_owned(),
    };
    let text = format!("a message has {what} for more than {}", humantime::format_duration(queue.settings.alert_after));
    Ok(Some(Alert { kind: "stuck", text, details: json!({ "since": time(since) }) }))
}

fn apply(tx: &mut Tx, queue: &Queue, change: Change) -> Result<()> {
    let subject = match change {
        Change::Began(subject, alert) => {
            return if add_row(tx, queue.id, &subject)? { alert.raise(tx, queue) } else { Ok(()) };
        }
        Change::Ended(subject) => subject,
    };
    let delete = "DELETE FROM alert_state WHERE queue_id = ?1 AND subject = ?2 RETURNING since, events";
    let ended = tx.row(delete, &values![queue.id, &subject], |row| Ok((row.take::<i64>()?, row.take::<i64>()?)))?;
    let Some((since, events)) = ended else { return Ok(()) };
    if let Some(connector) = subject.strip_prefix(DOWN) {
        let name = connector.split_once(' ').map(|(_, name)| name.trim_matches('`'));
        Alert { kind: "up", text: format!("the {connector} is up again"), details: json!({ "connector": name }) }
            .raise(tx, queue)
    } else if let Some(kind) = subject.strip_prefix(FLOOD).filter(|_| events > MAX_IN_FLOOD) {
        let (more, span) =
            (events - MAX_IN_FLOOD, humantime::format_duration(duration((tx.now()? - since) / 1000 * 1000)));
        let what = if kind == "failed" { "failed" } else { "refused" };
        let text = format!("{more} more {what} in the last {span}, with no alert of their own");
        Alert { kind: "summary", text, details: json!({ "of": kind, "count": more, "since": time(since) }) }
            .raise(tx, queue)
    } else {
        Ok(())
    }
}
