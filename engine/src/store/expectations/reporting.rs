//! Raises an alert when an expectation is overdue, when it is first rejected, and when an answer matches nothing.

use serde_json::json;

use super::{KEPT_MILLIS, PAGE, listing};
use crate::store::alerts::{self, Alert};
use crate::store::queues::Queues;
use crate::store::sql::values;
use crate::store::tx::Tx;
use crate::{Envelope, Expectation, ExpectationState, Result};

pub(in crate::store) fn has_due_alerts(tx: &mut Tx) -> Result<bool> {
    let first = tx.row("SELECT min(alert_at) FROM expectation WHERE alert_at IS NOT NULL", &[], |row| {
        row.take::<Option<i64>>()
    })?;
    first.flatten().map_or(Ok(false), |at| Ok(at <= tx.now()?))
}

/// Raises a page of them, and says whether there may be more.
pub(in crate::store) fn raise_due_alerts(tx: &mut Tx) -> Result<bool> {
    let now = tx.now()?;
    let select = format!(
        "SELECT {}, queue_id, alert FROM expectation WHERE alert_at <= ?1 ORDER BY alert_at LIMIT ?2 FOR UPDATE SKIP LOCKED",
        listing::COLUMNS
    );
    let due = tx.rows(&select, &values![now, PAGE], |row| {
        Ok((listing::read(row, now)?, row.take::<i64>()?, row.take_json::<Envelope>()?))
    })?;
    let ids: Vec<i64> = due.iter().map(|(expectation, ..)| expectation.id).collect();
    tx.change_for(
        "UPDATE expectation SET state = CASE state WHEN 'open' THEN 'overdue' ELSE state END, alert_at = NULL,
         alert = CASE state WHEN 'open' THEN alert END, expires_at = ?2 WHERE id IN ?1",
        &ids,
        &values![now + KEPT_MILLIS],
    )?;
    let mut queues = Queues::default();
    let mut raised = Vec::new();
    for (expectation, queue, envelope) in due {
        let queue = queues.by_id(tx, queue)?;
        raised.extend(describe(&expectation).into_submission(tx, &queue, envelope)?);
    }
    alerts::publish(tx, raised).map(|()| ids.len() == PAGE)
}

fn describe(expectation: &Expectation) -> Alert {
    let Expectation { id, name, key, state, message, due_at, answer, reason, .. } = expectation;
    let (title, sent) = (expectation.title(), message.unwrap_or_default());
    let why = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let text = match state {
        ExpectationState::Rejected => format!("the answer {title} rejects message {sent}{why}"),
        ExpectationState::Unmatched => format!("the answer {title} matches nothing that was sent{why}"),
        _ => format!("the answer {title} to message {sent} is overdue"),
    };
    let details = json!({
        "expectation": id, "name": name, "key": key, "message": message, "due_at": due_at, "answer": answer, "reason": reason,
    });
    Alert { kind: state.name(), text, details }
}
