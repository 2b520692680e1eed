//! Puts new messages into their queues, a bounded number at a time.

use std::sync::Arc;

use bytes::Bytes;

use super::order::OrderKeys;
use super::queues::Queue;
use super::sql::values;
use super::tx::Tx;
use crate::{Result, State};

pub(super) const MAX_ROWS: usize = 1000;
pub(super) const MAX_BYTES: usize = 8 << 20;

pub(super) struct NewRow {
    pub id: i64,
    pub queue: Arc<Queue>,
    pub submission: i64,
    pub has_siblings: bool,
    pub parent: Option<i64>,
    pub port: Option<String>,
    /// In its stored form. The caller has locked it before drawing the id.
    pub order_key: Option<String>,
    /// 0 if it is ready at once.
    pub due_at: i64,
    pub size: usize,
    pub references: Vec<(String, String)>,
    /// The envelope and the payload are as they are stored, and each absent if it equals the submission's.
    pub envelope: Option<String>,
    pub payload: Option<Bytes>,
}

impl NewRow {
    fn has_body(&self) -> bool {
        self.envelope.is_some() || self.payload.is_some()
    }
}

/// Takes rows by ascending id. `flush` must follow the last.
#[derive(Default)]
pub(super) struct Publisher {
    rows: Vec<NewRow>,
    bytes: usize,
}

impl Publisher {
    pub fn push(&mut self, tx: &mut Tx, row: NewRow) -> Result<()> {
        self.bytes += row.size;
        self.rows.push(row);
        if self.rows.len() < MAX_ROWS && self.bytes < MAX_BYTES { Ok(()) } else { self.flush(tx) }
    }

    pub fn flush(&mut self, tx: &mut Tx) -> Result<()> {
        let now = tx.now()?;
        let mut in_use =
            OrderKeys::new(self.rows.iter().map(|row| (row.queue.id, row.order_key.as_deref()))).in_use(tx)?;
        let mut messages = Vec::with_capacity(self.rows.len());
        let mut bodies = Vec::new();
        let mut woken = None;
        for row in &self.rows {
            let is_blocked = row.order_key.as_ref().is_some_and(|key| !in_use.insert((row.queue.id, key.clone())));
            let state = if row.due_at == 0 { State::Ready } else { State::Waiting };
            messages.push(values![
                row.id,
                row.queue.id,
                row.submission,
                now,
                row.size,
                state.name(),
                is_blocked,
                row.due_at,
                row.order_key.as_ref(),
                row.has_body(),
                row.has_siblings,
                row.parent,
                row.port.as_ref(),
                !row.references.is_empty(),
                row.queue.has_dependants && row.due_at == 0
            ]);
            bodies.extend(row.has_body().then(|| values![row.id, row.envelope.as_ref(), row.payload.as_deref()]));
            if woken.replace(row.queue.id) != Some(row.queue.id) {
                tx.wake(&row.queue.name);
            }
        }
        let columns = [
            "id",
            "queue_id",
            "submission_id",
            "created_at",
            "size",
            "state",
            "blocked",
            "due_at",
            "order_key",
            "has_body",
            "has_siblings",
            "parent_id",
            "port",
            "has_references",
            "is_awaited",
        ];
        tx.insert("message", &columns, &messages)?;
        tx.insert("body", &["message_id", "envelope", "stored_payload"], &bodies)?;
        let named = self.rows.iter().flat_map(|row| row.references.iter().map(|(name, value)| (row.id, name, value)));
        super::references::insert(tx, named)?;
        self.rows.clear();
        self.bytes = 0;
        Ok(())
    }
}
