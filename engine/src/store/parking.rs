//! Messages that wait for one of their queue's destinations, and attempts that an outage gives back.
//!
//! A parked message is `waiting` with a due time that never comes. That time names the destination's lane, so the
//! index by queue, state and due time has each lane's messages together, in the order of their ids.

use super::claim::{self, Claim};
use super::queues::Queue;
use super::recover::{self, LockedMessage};
use super::settle::{FIRST_LANE, lane_due_at};
use super::sql::values;
use super::tx::Tx;
use super::{Store, batches, nodes};
use crate::{Event, Pick, Refund, Result, State};

/// The state and due time of the messages in a lane, or else of those that are ready.
fn position(lane: Option<i64>) -> (State, i64) {
    lane.map_or((State::Ready, 0), |lane| (State::Waiting, lane_due_at(lane)))
}

/// The due times of the lanes that have messages. It takes one index search for each.
fn lanes_in_use(tx: &mut Tx, queue: &Queue) -> Result<Vec<i64>> {
    let select =
        "SELECT min(due_at) FROM message WHERE queue_id = ?1 AND state = 'waiting' AND blocked = 0 AND due_at > ?2";
    let mut found = Vec::new();
    loop {
        let after = found.last().copied().unwrap_or(FIRST_LANE - 1);
        match tx.row(select, &values![queue.id, after], |row| row.take::<Option<i64>>())?.flatten() {
            Some(next) => found.push(next),
            None => return Ok(found),
        }
    }
}

impl Store {
    /// Leases up to `max` messages of a lane, or else of those that are ready.
    pub fn claim_picked(&self, queue: &Queue, lane: Option<i64>, pick: Pick, max: usize) -> Result<Claim> {
        let (state, due_at) = position(lane);
        let (after, direction) = match pick {
            Pick::Oldest => (0, ""),
            Pick::After(id) => (id, ""),
            Pick::Newest => (0, " DESC"),
        };
        let condition = format!("state = '{state}' AND due_at = ?3 AND id > ?4");
        let claim = self.write(|tx| {
            let chosen = claim::choose(tx, queue, max, &condition, direction, &values![due_at, after])?;
            claim::lease_unless_paused(tx, queue, chosen, Vec::new())
        })?;
        self.read_contents(claim)
    }

    /// Makes the messages ready that are parked for destinations which no living node runs. False if there are none.
    pub fn free_abandoned_lanes(&self, queue: &Queue) -> Result<bool> {
        let abandoned = self.quick_read(|tx| {
            let mut lanes = lanes_in_use(tx, queue)?;
            let running = if lanes.is_empty() { Vec::new() } else { nodes::connectors(tx)? };
            let own =
                running.iter().filter(|it| it.value_chain == queue.name.value_chain && it.queue == queue.name.name);
            let served: Vec<i64> = own.filter_map(|it| it.lane).map(lane_due_at).collect();
            lanes.retain(|lane| !served.contains(lane));
            Ok(lanes)
        })?;
        for lane in &abandoned {
            self.write(|tx| {
                tx.wake(&queue.name);
                tx.change(
                    "UPDATE message SET state = 'ready', due_at = 0, error = NULL
                     WHERE queue_id = ?1 AND state = 'waiting' AND blocked IN (0, 1) AND due_at = ?2",
                    &values![queue.id, *lane],
                )
            })?;
        }
        Ok(!abandoned.is_empty())
    }

    /// Gives the attempts back, and puts the messages into a lane or else makes them ready.
    pub fn refund(&self, refunds: &[Refund], lane: Option<i64>) -> Result<()> {
        let (state, due_at) = position(lane);
        self.write(|tx| {
            let ids: Vec<i64> = refunds.iter().map(|refund| refund.message).collect();
            let mut refunded = Vec::new();
            for message in LockedMessage::lock(tx, &ids)? {
                let own = refunds.iter().find(|it| (it.message, it.last_attempt) == (message.rows.id, message.attempts));
                if let (Some(refund), State::Ready | State::Waiting | State::Failed) = (own, message.state) {
                    if let Some(batch) = message.batch {
                        // Its batch has changed since, and it no longer leads.
                        if message.is_follower {
                            continue;
                        } else if message.state == State::Failed {
                            batches::revive(tx, batch, Event::Refunded)?;
                        }
                    }
                    tx.change(
                        "UPDATE message SET state = ?2, due_at = ?3, attempts = ?4, entries = entries + 1, error = NULL WHERE id = ?1",
                        &values![refund.message, state.name(), due_at, message.attempts.saturating_sub(refund.attempts)],
                    )?;
                    refunded.push(message);
                }
            }
            recover::record(tx, &refunded, Event::Refunded)
        })
    }
}
